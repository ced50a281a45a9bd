//! The machine's CUDA toolkit and Python, and our programs for them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};
use gpulap_harness::{Products, output};
use tempfile::TempDir;

use crate::cache::client_source;
use crate::system::on_path;

/// The folder of the programs' sources, among the clients or among a bundle's products.
pub const SOURCES: &str = "cuda";
const COMPILE_LIMIT: Duration = Duration::from_secs(120);

/// Compiles and starts the CUDA test programs.
pub struct Cuda {
    sources: PathBuf,
    built: TempDir,
}

impl Cuda {
    /// Finds the sources, in the bundle if there is one.
    pub fn new(products: &Products) -> Result<Self> {
        let bundled = products.folder().join(SOURCES);
        let sources = if bundled.is_dir() { bundled } else { client_source(SOURCES) };
        Ok(Self { sources, built: tempfile::tempdir()? })
    }

    /// Compiles `NAME.cu` for this machine's GPU.
    pub fn compile(&self, name: &str) -> Result<PathBuf> {
        self.compile_with(name, &["-ldl"])
    }

    /// Like [`Self::compile`], for a program that also calls the driver API.
    pub fn compile_with_driver(&self, name: &str) -> Result<PathBuf> {
        self.nvcc(&format!("{name}.cu"), &["-arch=native", "-lcuda"])
    }

    /// Like [`Self::compile`], with these flags.
    pub fn compile_with(&self, name: &str, flags: &[&str]) -> Result<PathBuf> {
        self.nvcc(&format!("{name}.cu"), &[&["-arch=native"], flags].concat())
    }

    /// Compiles the kernels of `NAME.cu` alone, to `ptx`, `cubin` or `fatbin`.
    pub fn compile_to(&self, name: &str, kind: &str) -> Result<PathBuf> {
        let made = self.nvcc(&format!("{name}.cu"), &["-arch=native", &format!("-{kind}")])?;
        let named = made.with_extension(kind);
        Ok(fs::rename(made, &named).map(|()| named)?)
    }

    /// The path of one of the sources.
    pub fn source(&self, file: &str) -> PathBuf {
        self.sources.join(file)
    }

    /// Compiles the baseline, a library for `CUDA_INJECTION64_PATH`.
    pub fn bare_cupti(&self) -> Result<PathBuf> {
        let nvcc = tool("nvcc")?.canonicalize()?;
        let toolkit = nvcc.ancestors().nth(2).unwrap_or(Path::new("/")).display();
        let extras = format!("{toolkit}/extras/CUPTI");
        let folders = [
            format!("-I{extras}/include"),
            format!("-L{extras}/lib64"),
            format!("-Xlinker=-rpath={toolkit}/lib64:{extras}/lib64"),
        ];
        let flags = ["-shared", "-Xcompiler=-fPIC", "-cudart=none", "-lcupti"];
        self.nvcc("bare_cupti.c", &[&flags[..], &folders.each_ref().map(String::as_str)].concat())
    }

    fn nvcc(&self, source: &str, flags: &[&str]) -> Result<PathBuf> {
        // Use a new folder, since two checks may compile one source at once.
        let folder = tempfile::tempdir_in(&self.built)?.keep();
        let product = folder.join(source).with_extension("");
        let mut nvcc = Command::new(tool("nvcc")?);
        nvcc.arg(self.source(source)).args(["-O2", "-o"]).arg(&product).args(flags);
        output(&mut nvcc, COMPILE_LIMIT)?;
        Ok(product)
    }

    /// A command that runs one of the scripts.
    pub fn python(&self, script: &str, arguments: &[&str]) -> Command {
        let mut python = Command::new(env::var_os("GPULAP_PYTHON").unwrap_or("python3".into()));
        python.arg(self.source(script)).args(arguments);
        python.env("PYTHONDONTWRITEBYTECODE", "1");
        // Many scripts run at once, so none may take every core or most of the GPU's memory.
        python.env("OMP_NUM_THREADS", "1").env("TORCHINDUCTOR_COMPILE_THREADS", "1");
        python.env("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
        python
    }
}

/// Finds one of NVIDIA's programs by `GPULAP_<NAME>`, on the path, or in the usual toolkit.
pub fn tool(name: &str) -> Result<PathBuf> {
    let variable = format!("GPULAP_{}", name.to_uppercase());
    let usual = Some(Path::new("/usr/local/cuda/bin").join(name)).filter(|path| path.is_file());
    let found = env::var_os(&variable).map(PathBuf::from).or(on_path(name).ok()).or(usual);
    found.with_context(|| format!("this needs {name}: put it on the path, or set {variable}"))
}
