//! The wheel, which holds the Python package beside the files of the archive.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{ffi::OsStr, fs};

use anyhow::Result;
use gpulap_harness::workspace_root;
use gpulap_tools::system::Run;

use super::{GLIBC, VERSION, smoke_test};
use crate::python::{FOR_TOUR, path_with};

const RUN_NOTEBOOK: &str = "import json, sys
for cell in json.load(open(sys.argv[1]))['cells']:
    if cell['cell_type'] == 'code':
        exec(''.join(cell['source']))";

/// Moves the files of `prefix` into a wheel in `output`.
pub fn pack(prefix: &Path, tools: &Path, output: &Path) -> Result<PathBuf> {
    // `pyproject.toml` names this folder.
    let data = workspace_root().join("target/wheel-data");
    let _ = fs::remove_dir_all(&data);
    fs::create_dir_all(data.join("data"))?;
    Command::new("mv").arg(prefix.join("bin")).arg(data.join("scripts")).run()?;
    Command::new("mv").arg(prefix.join("share")).arg(data.join("data/share")).run()?;

    let [major, minor] = GLIBC;
    let platform = format!("manylinux_{major}_{minor}");
    let mut maturin = Command::new(tools.join("maturin"));
    maturin
        .args(["build", "--release", "--zig", "--compatibility", &platform, "--out"])
        .arg(output);
    maturin.arg(format!("--target={ARCH}-unknown-linux-gnu"));
    maturin.env("PATH", path_with(&[tools])?).current_dir(workspace_root()).run()?;
    Ok(output
        .join(format!("gpulap-{VERSION}-cp310-abi3-manylinux2014_{ARCH}.{platform}_{ARCH}.whl")))
}

/// Installs a wheel or a URL into a new environment elsewhere, and runs the manual's notebook there.
pub fn install_and_try(package: &OsStr, tools: &Path) -> Result<()> {
    let elsewhere = tempfile::tempdir()?;
    let environment = elsewhere.path().join("venv");
    let bin = environment.join("bin");
    Command::new(tools.join("python")).args(["-m", "venv"]).arg(&environment).run()?;
    let pip = ["install", "--quiet", "--disable-pip-version-check"];
    Command::new(bin.join("pip")).args(pip).arg(package).args(FOR_TOUR).run()?;
    let mut tour = Command::new(bin.join("python"));
    tour.args(["-c", RUN_NOTEBOOK]).arg(workspace_root().join("docs/tour.ipynb"));
    tour.env("PATH", path_with(&[&bin])?).current_dir(&elsewhere).run()?;
    // Only a release has the manual, and runs on an old glibc.
    if Path::new(package).is_file() { smoke_test(&environment) } else { Ok(()) }
}
