//! The packages of a release: a tar archive, and a Python wheel with the same files and the package.

mod notices;
mod wheel;

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpulap_harness::{Summary, target_folder, workspace_root};
use gpulap_tools::cache::Cache;
use gpulap_tools::system::{self, Run};

use crate::DEMO_DISPATCHES;
use crate::python::path_with;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The oldest glibc that Rust's standard library runs on.
const GLIBC: [u32; 2] = [2, 17];
/// Zig links against any release of glibc, whichever this machine has.
const TOOLS: [&str; 3] = ["cargo-zigbuild==0.24.1", "ziglang==0.15.2", "maturin"];

/// Each shell looks for its script here, under `share`.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/gpulap"),
    ("zsh", "zsh/site-functions/_gpulap"),
    ("fish", "fish/vendor_completions.d/gpulap.fish"),
];

pub fn run(output: Option<PathBuf>) -> Result<()> {
    system::install(&[system::TO_RUN, &["binutils"]].concat())?;
    let output = std::path::absolute(output.unwrap_or(target_folder()?.join("dist")))?;
    fs::create_dir_all(&output).with_context(|| format!("cannot make {}", output.display()))?;
    let tools = Cache::open()?.python(&TOOLS)?;
    let stage = tempfile::tempdir()?;

    let name = format!("gpulap-{VERSION}-{ARCH}-linux");
    let prefix = stage.path().join(&name);
    install(&build(&tools)?, &prefix)?;
    let archive = output.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.args(["--create", "--gzip", "--owner=0", "--group=0", "--sort=name", "--file"]);
    tar.arg(&archive).arg(&name).current_dir(&stage).run()?;
    let wheel = wheel::pack(&prefix, &tools, &output)?;

    let elsewhere = tempfile::tempdir()?;
    Command::new("tar").arg("-xf").arg(&archive).current_dir(&elsewhere).run()?;
    smoke_test(&elsewhere.path().join(name))?;
    wheel::install_and_try(wheel.as_os_str(), &tools)?;

    for package in [archive, wheel] {
        let megabytes = package.metadata()?.len() as f64 / 1e6;
        println!("{} ({megabytes:.1} MB) installs, and records the demo", package.display());
    }
    Ok(())
}

/// Has pip build and install the last commit, as it would for a user who has only the repository.
pub fn try_git_url() -> Result<()> {
    system::install(system::TO_RUN)?;
    let url = format!("git+file://{}", workspace_root().display());
    wheel::install_and_try(url.as_ref(), &Cache::open()?.python(&["pip"])?)?;
    println!("{url} installs, and runs the notebook");
    Ok(())
}

fn build(tools: &Path) -> Result<PathBuf> {
    let target = format!("{ARCH}-unknown-linux-gnu");
    let [major, minor] = GLIBC;
    let mut cargo = gpulap_harness::cargo();
    cargo
        .args(["zigbuild", "--locked", "--release", "--package=gpulap-cli"])
        .env("PATH", path_with(&[tools])?);
    cargo.arg(format!("--target={target}.{major}.{minor}"));
    cargo.env("CARGO_PROFILE_RELEASE_STRIP", "symbols").run()?;
    Ok(target_folder()?.join(target).join("release/gpulap"))
}

/// Lays the files out as under `/usr/local`.
fn install(program: &Path, prefix: &Path) -> Result<()> {
    let destination = |path: &str| -> Result<PathBuf> {
        let path = prefix.join(path);
        fs::create_dir_all(path.parent().context("it has no folder")?)?;
        Ok(path)
    };
    fs::copy(program, destination("bin/gpulap")?)?;
    Command::new(program).args(["man", "-o"]).arg(destination("share/man/man1")?).run()?;
    for (shell, path) in COMPLETIONS {
        let script = fs::File::create(destination(&format!("share/{path}"))?)?;
        Command::new(program).args(["completions", shell]).stdout(script).run()?;
    }
    fs::write(destination("share/doc/gpulap/THIRD-PARTY-LICENSES")?, notices::gather()?)?;
    let mut copy = Command::new("cp");
    copy.args(["-R", "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs"]);
    copy.args(["LICENSE-APACHE", "LICENSE-MIT"]);
    copy.arg(prefix.join("share/doc/gpulap")).current_dir(workspace_root()).run()
}

/// Records the demo with an installed copy, which has no checkout and a cache of its own.
fn smoke_test(prefix: &Path) -> Result<()> {
    let program = prefix.join("bin/gpulap");
    let home = tempfile::tempdir()?;
    let gpulap = |arguments: &[&str]| {
        let mut command = Command::new(&program);
        command.args(arguments).current_dir(&home).env("XDG_CACHE_HOME", home.path());
        command
    };
    gpulap(&["record", "--quiet", "-o", "demo.lap", "--"]).arg(&program).arg("demo").run()?;
    let report = gpulap(&["report", "--format=json", "demo.lap"]).read().context("no report")?;
    let summary: Summary = serde_json::from_str(&report)?;
    ensure!(summary.dispatches - summary.untimed == DEMO_DISPATCHES, "it recorded {summary:?}");
    ensure!(prefix.join("share/man/man1/gpulap.1").is_file(), "{prefix:?} has no manual");

    let mut symbols = Command::new("sh");
    symbols.args(["-c", r#"objdump -T "$0" gpulap/gpulap-probe-*/*.so"#]).arg(&program);
    let symbols = symbols.current_dir(&home).read().context("cannot list the symbols")?;
    let needed = newest_glibc(&symbols);
    ensure!(needed.is_some_and(|it| it <= GLIBC), "it needs glibc {needed:?}, not {GLIBC:?}");
    Ok(())
}

fn newest_glibc(symbols: &str) -> Option<[u32; 2]> {
    let version = |after: &str| {
        let mut numbers = after.split(|it: char| !it.is_ascii_digit()).map(str::parse);
        Some([numbers.next()?.ok()?, numbers.next()?.ok()?])
    };
    symbols.split("GLIBC_").skip(1).filter_map(version).max()
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_of_glibc_compare_as_numbers() {
        let symbols = "(GLIBC_2.9) pipe2\n(GLIBC_2.28) statx\n(GLIBC_2.3.4) x\n(GLIBC_PRIVATE) y";
        assert_eq!(super::newest_glibc(symbols), Some([2, 28]));
    }
}
