//! The runtimes that ours is compared with. Neither is part of the default build.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use gpulap_harness::{Products, cargo};

use crate::cache::Cache;
use crate::system::{self, Run};

/// IREE's wheels on PyPI.
pub const IREE_PACKAGES: &[&str] = &["iree-base-compiler==3.14.0", "iree-base-runtime==3.14.0"];
/// The length of IREE's chain of dispatches.
pub const IREE_DISPATCHES: u32 = 1000;

/// The program that runs a chain of dispatches on wgpu. `products` are those of a release build.
pub fn wgpu(products: &Products) -> Result<PathBuf> {
    const PEER: &str = "gpulap-wgpu-peer";
    if !system::is_bundled() {
        cargo().args(["build", "--release", "--features=peer", "--package", PEER]).run()?;
    }
    Ok(products.folder().join(PEER))
}

/// IREE's benchmark program, and a chain of dispatches that is compiled for it.
pub struct Iree {
    /// The path of `iree-benchmark-module`.
    pub program: PathBuf,
    /// The compiled chain.
    pub module: PathBuf,
}

/// Installs IREE and compiles the chain, unless the cache has both.
pub fn iree(cache: &Cache) -> Result<Iree> {
    let folder = cache.folder().join("iree/bin");
    let iree =
        Iree { program: folder.join("iree-benchmark-module"), module: folder.join("chain.vmfb") };
    if system::is_bundled() || iree.module.exists() {
        return Ok(iree);
    }
    let bin = cache.python(IREE_PACKAGES)?;
    let source = folder.join("chain.mlir");
    // The program that the wheel puts on the path is only a Python wrapper.
    let mut python = Command::new(bin.join("python"));
    python.args(["-c", "import iree._runtime_libs as libs; print(libs.__path__[0])"]);
    let native = PathBuf::from(python.read().context("IREE's wheel has changed")?);
    fs::create_dir_all(&folder)?;
    fs::copy(native.join("iree-benchmark-module"), &iree.program)?;
    fs::write(&source, chain_source()?)?;
    let mut compiler = Command::new(bin.join("iree-compile"));
    compiler.arg(source).args(["--iree-hal-target-device=vulkan", "-o"]).arg(&iree.module).run()?;
    Ok(iree)
}

impl Iree {
    /// Returns the command that runs the benchmark, which prints Google Benchmark's JSON.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(format!("--module={}", self.module.display()));
        command.args([
            "--device=vulkan",
            "--function=chain",
            "--input=256xf32=0",
            "--time_unit=ns",
        ]);
        command.args([
            "--benchmark_format=json",
            "--benchmark_repetitions=5",
            "--benchmark_min_time=5x",
        ]);
        command
    }
}

/// Each step is a dispatch of its own, which the compiler may not fuse with the next.
fn chain_source() -> Result<String> {
    const T: &str = "tensor<256xf32>";
    let mut source = format!("func.func @chain(%v0: {T}) -> {T} {{\n");
    for step in 0..IREE_DISPATCHES {
        writeln!(
            source,
            "  %v{next} = flow.dispatch.region -> ({T}) {{
    %half = arith.constant dense<0.5> : {T}
    %one = arith.constant dense<1.0> : {T}
    %halved = arith.mulf %v{step}, %half : {T}
    %sum = arith.addf %halved, %one : {T}
    flow.return %sum : {T}
  }}",
            next = step + 1
        )?;
    }
    Ok(format!("{source}  return %v{IREE_DISPATCHES} : {T}\n}}\n"))
}

/// Writes the same random `f32` matrices into `folder` each time, and returns IREE's flags for
/// them.
pub fn iree_inputs(folder: &Path, shapes: &[[usize; 2]]) -> Result<Vec<String>> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut flags = Vec::new();
    for (index, [rows, columns]) in shapes.iter().enumerate() {
        let file = folder.join(format!("input{index}.bin"));
        let values = (0..rows * columns).flat_map(|_| (0.3 * (random.f32() - 0.5)).to_le_bytes());
        fs::write(&file, values.collect::<Vec<u8>>())?;
        flags.push(format!("--input={rows}x{columns}xf32=@{}", file.display()));
    }
    Ok(flags)
}
