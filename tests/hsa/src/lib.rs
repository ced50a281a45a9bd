//! Builds the simulated HSA runtime and the programs that run on it, for tests and benchmarks.

#![forbid(unsafe_code)]

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use gpulap_harness::{Scenarios, compile};
use serde::Deserialize;
use tempfile::TempDir;

/// Where the system keeps AMD's headers. Debian 12 has those of ROCm 5.2.
pub const SYSTEM_HEADERS: &str = "/usr/include/hsa";
/// The variable that names the folder with the headers of ROCm 6.3.
pub const ROCM_6_HEADERS: &str = "GPULAP_ROCM_6_HEADERS";

/// The real runtime's name, so that one program runs on either.
const RUNTIME: &str = "libhsa-runtime64.so.1";
const SCENARIOS: &str = "scenarios";
const LAUNCHER: &str = "liblauncher.so";
const ROCTX: &str = "libroctx64.so.4";
const NEIGHBOUR: &str = "libneighbour.so";

/// The simulator and its programs, compiled against one release's headers.
pub struct Simulator {
    folder: TempDir,
}

/// What the `flood` scenario prints.
#[derive(Debug, Deserialize)]
pub struct Flood {
    /// The CPU time of the thread that submits.
    pub thread_ns: u64,
    /// The CPU time of all threads, until the runtime has shut down.
    pub process_ns: u64,
    /// The most memory held up to a tenth of the dispatches.
    pub early_peak_bytes: u64,
    /// The most memory held in the whole run.
    pub peak_bytes: u64,
}

impl Flood {
    /// How many dispatches it submits.
    pub const DISPATCHES: u64 = 1_000_000;
}

impl Simulator {
    /// Compiles it all into a temporary folder.
    pub fn build(headers: &Path) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let compile = |product: &str, sources: &[&str], flags: &[&str]| {
            let mut compiler = compiler(headers);
            compiler.args(["-o", product]).current_dir(&folder);
            compile(&mut compiler, env!("CARGO_MANIFEST_DIR").as_ref(), sources, flags)
        };
        let soname = format!("-Wl,-soname,{RUNTIME}");
        let sources = ["simulator", "../harness/c/faults.c"];
        compile(RUNTIME, &sources, &["-shared", "-fvisibility=hidden", &soname, "-ldl"])?;
        let sources = ["programs", "../harness/c/scenario.c"];
        compile(LAUNCHER, &sources, &["-shared", RUNTIME])?;
        let sources = [&sources[..], &["programs/scenarios", "../harness/c/launching.c"]].concat();
        compile(SCENARIOS, &sources, &[RUNTIME, "-ldl"])?;
        compile(ROCTX, &["roctx"], &["-shared", &format!("-Wl,-soname,{ROCTX}")])?;
        compile(NEIGHBOUR, &["neighbour"], &["-shared"])?;
        Ok(Self { folder })
    }

    /// A folder for `LD_LIBRARY_PATH` in which the runtime's file has a release's number, such as
    /// 70200, as in AMD's packages.
    pub fn numbered(&self, number: u32) -> Result<TempDir> {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join(format!("{RUNTIME}.18.{number}"));
        std::fs::copy(self.folder.path().join(RUNTIME), &file)?;
        std::os::unix::fs::symlink(file, folder.path().join(RUNTIME))?;
        Ok(folder)
    }

    /// The library through which a Python program launches.
    pub fn launcher(&self) -> PathBuf {
        self.folder.path().join(LAUNCHER)
    }

    /// A tool for `HSA_TOOLS_LIB` that has nothing to do with gpulap.
    pub fn neighbour(&self) -> PathBuf {
        self.folder.path().join(NEIGHBOUR)
    }
}

impl Scenarios for Simulator {
    fn scenario(&self, name: &str) -> Command {
        let mut program = Command::new(self.folder.path().join(SCENARIOS));
        program.arg(name).env("LD_LIBRARY_PATH", self.folder.path());
        program
    }
}

/// The C compiler, set up for any of this crate's C and C++ files.
pub fn compiler(headers: &Path) -> Command {
    let mut compiler = Command::new("cc");
    // Without that macro, AMD's headers look for each other where only AMD's source tree has them.
    compiler.args(["-O2", "-fPIC", "-pthread", "-fno-exceptions", "-DAMD_INTERNAL_BUILD"]);
    compiler.arg("-isystem").arg(headers);
    compiler
}
