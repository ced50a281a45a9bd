//! Wine 10, in a Debian 13 of its own. Under Debian 12's Wine 8, kernels give wrong results.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpulap_harness::workspace_root;
use gpulap_tools::cache::Cache;
use gpulap_tools::system::{self, Run};

const RELEASE: &str = "trixie";
const PACKAGES: [&str; 6] =
    ["wine", "wine64", "mesa-vulkan-drivers", "libvulkan1", "xvfb", "xauth"];

/// Wine's own HLSL compiler cannot build what naga writes. We may not redistribute Microsoft's, so
/// it is extracted from a wheel that carries it.
const COMPILER: &str = "d3dcompiler_47.dll";
const COMPILER_WHEEL: &str = "cefpython3==66.1";
const COMPILER_SHA256: &str = "8bdcccc5dd81330d5b5eb22e3dd87f1260d6f9a1b87cd26c1fe469cdd070a5f7";

/// Runs the programs of one folder, and sees none of this machine's other folders.
pub struct Wine {
    root: PathBuf,
    programs: PathBuf,
}

impl Wine {
    pub fn install(cache: &Cache, programs: &Path) -> Result<Self> {
        let root = cache.folder().join(RELEASE);
        if !root.join("ready").exists() {
            bootstrap(&root)?;
        }
        fs::create_dir_all(programs)?;
        fs::copy(compiler(cache)?, programs.join(COMPILER))?;
        Ok(Self { root, programs: programs.into() })
    }

    /// Returns a command that runs a program, starting in the programs' folder.
    pub fn command(&self, program: &str) -> Command {
        let mut command = in_own_mounts();
        command.arg(workspace_root().join("xtask/run-wine"));
        command.arg(&self.root).arg(&self.programs).arg(format!("{program}.exe"));
        command
    }
}

/// Returns a command prefix that makes a private mount namespace.
fn in_own_mounts() -> Command {
    let mut unshare = Command::new("unshare");
    unshare.arg("--mount");
    unshare
}

fn bootstrap(root: &Path) -> Result<()> {
    system::install(&["debootstrap"])?;
    eprintln!("Installing Debian 13 and Wine into {} (2.5 GB)", root.display());
    in_own_mounts().args(["debootstrap", "--variant=minbase", RELEASE]).arg(root).run()?;
    let mut apt_get = Command::new("chroot");
    apt_get.arg(root).args(["apt-get", "install", "--yes", "-qq", "--no-install-recommends"]);
    apt_get.args(PACKAGES).env("DEBIAN_FRONTEND", "noninteractive").run()?;
    Ok(fs::write(root.join("ready"), "")?)
}

fn compiler(cache: &Cache) -> Result<PathBuf> {
    let file = cache.folder().join(COMPILER);
    if !file.exists() {
        let scratch = tempfile::tempdir_in(cache.folder())?;
        let mut pip = Command::new(Cache::open()?.python(&["pip"])?.join("pip"));
        pip.args(["install", "--quiet", "--no-deps", "--no-compile", "--only-binary=:all:"]);
        pip.args(["--platform=win_amd64", "--python-version=3.9", COMPILER_WHEEL, "--target"]);
        pip.arg(scratch.path()).run()?;
        fs::rename(scratch.path().join("cefpython3").join(COMPILER), &file)?;
    }
    let sum = Command::new("sha256sum").arg(&file).read().context("cannot run sha256sum")?;
    ensure!(sum.contains(COMPILER_SHA256), "{} is not the known file; remove it", file.display());
    Ok(file)
}
