//! The Python package within a CUDA program, which checks its own results.

use std::env;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use gpulap_cuda_tests::{Mocks, TRITON_PYTHON};
use gpulap_harness::{PRODUCTS, cases, missing, output, workspace_root};

cases![cuda_starts_before_a_block, cuda_starts_in_a_block, functions_are_compared];

fn run(mocks: &Mocks, function: &str) -> Result<()> {
    let python =
        env::var_os(TRITON_PYTHON).ok_or_else(|| missing(format!("{TRITON_PYTHON} is not set")))?;
    let site = tempfile::tempdir()?;
    let mut program = Command::new(python);
    program
        .arg(workspace_root().join("tests/cuda/programs/python/package.py"))
        .arg(mocks.launcher())
        .arg(function);
    program.envs(
        ["LD_LIBRARY_PATH", "CUDA_HOME", "XDG_CACHE_HOME"].map(|it| (it, mocks.driver_folder())),
    );
    output(program.envs(PRODUCTS.link_python_package(site.path())?), Duration::from_secs(120))
        .map(drop)
}

fn cuda_starts_before_a_block(mocks: &Mocks) -> Result<()> {
    run(mocks, "before")
}

fn cuda_starts_in_a_block(mocks: &Mocks) -> Result<()> {
    run(mocks, "within")
}

fn functions_are_compared(mocks: &Mocks) -> Result<()> {
    run(mocks, "compared")
}
