//! The machine's own programs and packages.

use std::env;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpulap_harness::{Products, workspace_root};

/// The Debian packages that any of our Vulkan programs needs: the loader, lavapipe and glslang.
pub const TO_RUN: &[&str] = &["libvulkan1", "mesa-vulkan-drivers", "glslang-tools"];
/// The additional packages that the tests need.
pub const TO_TEST: &[&str] = &[
    "vulkan-validationlayers",
    "spirv-tools",
    "renderdoccmd",
    "spirv-cross",
    "openmpi-bin",
    "chromium",
];
/// The packages that build the simulated HSA runtime. AMD's real runtime comes with its headers.
pub const FOR_HSA: &[&str] = &["libhsa-runtime-dev", "g++"];

/// Runs a command to completion.
pub trait Run {
    /// Runs the command with our standard streams. A failing status is an error.
    fn run(&mut self) -> Result<()>;
    /// Runs the command quietly, and returns its standard output if it succeeds.
    fn read(&mut self) -> Option<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let words = [self.get_program()].into_iter().chain(self.get_args().take(1));
        let name = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let status = self.status().with_context(|| format!("cannot run `{name}`"))?;
        ensure!(status.success(), "`{name}` failed ({status})");
        Ok(())
    }

    fn read(&mut self) -> Option<String> {
        let output = self.output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

/// Whether we run from a bundle, which brings everything and installs nothing.
pub fn is_bundled() -> bool {
    env::var_os(Products::PREBUILT).is_some()
}

/// While the result lives, no other task of this checkout installs with this tool.
pub fn exclusively(tool: &str) -> Result<Option<File>> {
    if is_bundled() {
        return Ok(None);
    }
    let folder = workspace_root().join("target/locks");
    let file = fs::create_dir_all(&folder).and_then(|()| File::create(folder.join(tool)));
    let locked = file.and_then(|file| file.lock().map(|()| Some(file)));
    locked.with_context(|| format!("cannot lock a file in {}", folder.display()))
}

/// Installs those of these Debian packages that are missing. On other systems, names them.
pub fn install(packages: &[&str]) -> Result<()> {
    if is_bundled() {
        return Ok(());
    }
    if Command::new("apt-get").arg("--version").read().is_none() {
        eprintln!("This needs your system's equivalents of Debian's {}.", packages.join(", "));
        return Ok(());
    }
    let _alone = exclusively("apt")?;
    let missing: Vec<&str> = packages.iter().copied().filter(|it| !is_installed(it)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let list = missing.join(" ");
    eprintln!("Installing the missing system packages: {list}");
    // One unreachable source fails the update, though the others may have all that we need.
    if let Err(error) = apt_get().arg("update").run() {
        eprintln!("warning: {error:#}");
    }
    let installed = apt_get().args(["install", "--no-install-recommends"]).args(missing).run();
    installed.with_context(|| format!("as root, run `apt-get install {list}`"))
}

/// Returns the folder of the programs that `package.json` lists, and installs any that are missing.
pub fn node_tools() -> Result<PathBuf> {
    let npm = || {
        let mut npm = Command::new("npm");
        npm.current_dir(workspace_root());
        npm
    };
    if npm().arg("--version").read().is_none() {
        install(&["nodejs", "npm"])?;
    }
    let _alone = exclusively("npm")?;
    if npm().arg("ls").read().is_none() {
        eprintln!("Installing what package.json lists into node_modules");
        npm().args(["ci", "--silent", "--ignore-scripts", "--no-audit", "--no-fund"]).run()?;
    }
    Ok(workspace_root().join("node_modules/.bin"))
}

fn is_installed(package: &str) -> bool {
    let mut query = Command::new("dpkg-query");
    let states = query.args(["--show", "--showformat=${db:Status-Status}\n", package]).read();
    states.is_some_and(|states| states.lines().any(|state| state == "installed"))
}

/// Finds a program on `PATH`.
pub fn on_path(program: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).map(|folder| folder.join(program)).find(|it| it.is_file());
    found.with_context(|| format!("{program} is not installed"))
}

/// Whether this process runs as root.
pub fn is_root() -> bool {
    Command::new("id").arg("-u").read().is_some_and(|id| id == "0")
}

fn apt_get() -> Command {
    let mut command = Command::new(if is_root() { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--yes", "-qq"]);
    command
}
