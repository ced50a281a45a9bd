//! Builds the mock CUDA driver, the mock CUPTI and the programs that run on them.

#![forbid(unsafe_code)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use anyhow::{Context, Result};
use gpulap_harness::{PRODUCTS, Scenarios, compile};
use tempfile::TempDir;

/// A release of CUDA: its major and minor numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}

/// Each version that is tested, and the variable that names the folder with its headers.
pub const RELEASES: [(Version, &str); 4] = [
    (Version(12, 0), "GPULAP_CUDA_12_0_HEADERS"),
    (Version(12, 9), "GPULAP_CUDA_12_HEADERS"),
    (Version(13, 0), "GPULAP_CUDA_13_HEADERS"),
    (Version(13, 5), "GPULAP_CUDA_13_5_HEADERS"),
];

/// The variable that names a Python which has Triton and NumPy.
pub const TRITON_PYTHON: &str = "GPULAP_TRITON_PYTHON";

const DRIVER: &str = "libcuda.so.1";
const SCENARIOS: &str = "scenarios";

/// The mocks and their programs, compiled against one release's headers.
pub struct Mocks {
    folder: TempDir,
    version: Version,
}

impl Mocks {
    /// Compiles it all into a temporary folder.
    pub fn build(headers: &Path, version: Version) -> Result<Self> {
        let mocks = Self { folder: tempfile::tempdir()?, version };
        let build = |product: &Path, sources: &[&str], flags: &[&str]| {
            let name = product.file_name().context("not a file")?.display();
            let mut compiler = compiler(headers);
            compiler.arg(format!("-Wl,-soname,{name}")).arg("-o").arg(product);
            compile(compiler.current_dir(&mocks.folder), home(), sources, flags)
        };
        fs::create_dir(mocks.folder.path().join("lib64"))?;
        build(DRIVER.as_ref(), &["driver", "../harness/c/faults.c"], &["-shared", "-ldl"])?;
        // Two copies may be loaded, and each must call its own functions.
        build(&mocks.cupti(), &["cupti"], &["-shared", "-Wl,-Bsymbolic", DRIVER, "-ldl"])?;
        let programs = ["programs", "../harness/c/scenario.c"];
        build(&mocks.launcher(), &programs, &["-shared", DRIVER])?;
        let programs =
            [&programs[..], &["programs/scenarios", "../harness/c/launching.c"]].concat();
        build(SCENARIOS.as_ref(), &programs, &[DRIVER, "-ldl"])?;
        Ok(mocks)
    }

    /// The folder of the mock driver.
    pub fn driver_folder(&self) -> &Path {
        self.folder.path()
    }

    /// A command of gpulap's that finds the mock driver and CUPTI, and has a cache of its own.
    pub fn gpulap(&self, arguments: &[&str]) -> Command {
        let mut gpulap = PRODUCTS.command("gpulap");
        let variables = ["LD_LIBRARY_PATH", "CUDA_HOME", "XDG_CACHE_HOME"];
        gpulap.args(arguments).envs(variables.map(|name| (name, self.driver_folder())));
        gpulap
    }

    /// The version of CUDA.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Its major number.
    pub fn major(&self) -> u32 {
        self.version.0
    }

    /// Compiles `kernels/NAME.c`, with this `EDIT`, into what the mock driver takes for a cubin.
    pub fn cubin(&self, name: &str, edit: &str) -> Result<PathBuf> {
        let folder = tempfile::tempdir_in(&self.folder)?.keep();
        let cubin = folder.join(format!("{edit}.cubin"));
        let flags = ["-shared", "-fPIC", "-nostdlib", &format!("-DEDIT={edit}")];
        let source = format!("kernels/{name}.c");
        compile(Command::new("cc").arg("-o").arg(&cubin), home(), &[&source], &flags)?;
        Ok(cubin)
    }

    /// The library through which a Python program launches.
    pub fn launcher(&self) -> PathBuf {
        self.folder.path().join("liblauncher.so")
    }

    /// The mock CUPTI, which scenarios have as their toolkit's.
    pub fn cupti(&self) -> PathBuf {
        self.folder.path().join(format!("lib64/libcupti.so.{}", self.major()))
    }
}

impl Scenarios for Mocks {
    fn scenario(&self, name: &str) -> Command {
        let folder = self.folder.path();
        let mut program = Command::new(folder.join(SCENARIOS));
        program.arg(name).env("LD_LIBRARY_PATH", folder).env("OWN_CUPTI", self.cupti());
        program.env("CUDA_HOME", folder).env_remove("CUDA_PATH");
        program
    }
}

/// The C compiler, set up for any of this crate's C files.
pub fn compiler(headers: &Path) -> Command {
    let mut compiler = Command::new("cc");
    compiler.args(["-fPIC", "-pthread", "-D_GNU_SOURCE", "-isystem"]).arg(headers);
    compiler.arg("-I").arg(home().join("shims"));
    compiler
}

fn home() -> &'static Path {
    env!("CARGO_MANIFEST_DIR").as_ref()
}
