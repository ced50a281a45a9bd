//! A wheel that holds no Python: pip only copies its files into the environment.

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use gpulap_harness::workspace_root;
use gpulap_tools::system::Run;

use super::{GLIBC, VERSION};

/// Each extra, the suffix of NVIDIA's package names for it, and their versions.
const EXTRAS: [(&str, &str, &str); 2] = [("cu12", "-cu12", "12.*"), ("cu13", "", "13.*")];

/// Moves the files of `prefix` into a wheel in `output`.
pub fn pack(prefix: &Path, tools: &Path, output: &Path) -> Result<PathBuf> {
    let root = prefix.with_file_name("wheel");
    let [major, minor] = GLIBC;
    let [data, about] = ["data", "dist-info"].map(|it| root.join(format!("gpulap-{VERSION}.{it}")));
    fs::create_dir_all(data.join("data"))?;
    fs::rename(prefix.join("bin"), data.join("scripts"))?;
    fs::rename(prefix.join("share"), data.join("data/share"))?;

    let tag = format!("py3-none-manylinux_{major}_{minor}_{ARCH}");
    let format = "Wheel-Version: 1.0\nGenerator: cargo xtask dist\nRoot-Is-Purelib: false";
    fs::create_dir(&about)?;
    fs::write(about.join("WHEEL"), format!("{format}\nTag: {tag}\n"))?;
    fs::write(about.join("METADATA"), metadata()?)?;
    // This adds the list of files and their hashes.
    Command::new(tools.join("wheel")).arg("pack").arg(root).arg("--dest-dir").arg(output).run()?;
    Ok(output.join(format!("gpulap-{VERSION}-{tag}.whl")))
}

fn metadata() -> Result<String> {
    let mut lines = vec![
        "Metadata-Version: 2.4".into(),
        "Name: gpulap".into(),
        format!("Version: {VERSION}"),
        "Summary: Lap times for GPU kernels".into(),
        format!("License-Expression: {}", env!("CARGO_PKG_LICENSE")),
        "Description-Content-Type: text/markdown".into(),
    ];
    for (extra, ending, releases) in EXTRAS {
        lines.push(format!("Provides-Extra: {extra}"));
        lines.extend(["cupti", "nvrtc"].map(|part| {
            format!("Requires-Dist: nvidia-cuda-{part}{ending}=={releases}; extra == \"{extra}\"")
        }));
    }
    Ok(lines.join("\n") + "\n\n" + &fs::read_to_string(workspace_root().join("README.md"))?)
}
