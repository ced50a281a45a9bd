//! Which CUPTI is used, and what happens without one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use gpulap_cuda_tests::Mocks;
use gpulap_harness::{Program, cases, compile, expect_equal};

use crate::kernels::TWO_KERNELS;

cases![flag_comes_first, loaded_copy, beside_cuda_libraries, toolkits, cannot_trace];

/// Puts a copy of the mock CUPTI into a folder, which it makes.
pub fn copy_into(mocks: &Mocks, folder: &Path) -> Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let copy = folder.join(mocks.cupti().file_name().context("not a file")?);
    fs::copy(mocks.cupti(), &copy)?;
    Ok(copy)
}

/// Checks that `two_kernels` is recorded through this copy, though there is a toolkit's too.
pub fn expect_used(program: Program, flags: &[&str], copy: &Path) -> Result<()> {
    let outcome = program.record(flags)?;
    let used = outcome.finished.stderr.lines().filter_map(|it| it.strip_prefix("mock CUPTI: "));
    let used: Result<Vec<_>, _> = used.map(fs::canonicalize).collect();
    expect_equal(used?, vec![copy.canonicalize()?])?;
    outcome.expect_exactly(&TWO_KERNELS)
}

/// Has the program, but not gpulap, start with a library loaded.
pub fn with_loaded(mocks: &Mocks, library: &Path) -> Program {
    let program = Program::new(mocks, "two_kernels").0;
    let mut env = Command::new("env");
    env.arg(format!("LD_PRELOAD={}", library.display()));
    env.arg(program.get_program()).args(program.get_args());
    env.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Program(env)
}

fn flag_comes_first(mocks: &Mocks) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let copy = copy_into(mocks, folder.path())?;
    for path in [&copy, folder.path()] {
        let flag = format!("--cupti={}", path.display());
        expect_used(with_loaded(mocks, &mocks.cupti()), &[&flag], &copy)?;
    }
    Ok(())
}

fn loaded_copy(mocks: &Mocks) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let copy = copy_into(mocks, folder.path())?;
    expect_used(with_loaded(mocks, &copy), &[], &copy)
}

fn beside_cuda_libraries(mocks: &Mocks) -> Result<()> {
    let wheel = if mocks.major() == 12 { "nvidia/cuda_cupti/lib" } else { "nvidia/cu13/lib" };
    for (runtime, cupti) in [("lib", "lib"), ("nvidia/cuda_runtime/lib", wheel)] {
        let root = tempfile::tempdir()?;
        let folder = root.path().join(runtime);
        let copy = copy_into(mocks, &root.path().join(cupti))?;
        fs::create_dir_all(&folder)?;
        let runtime = folder.join(format!("libcudart.so.{}", mocks.major()));
        let empty = ["-shared", "-xc", "/dev/null"];
        compile(Command::new("cc").arg("-o").arg(&runtime), &folder, &[], &empty)?;
        expect_used(with_loaded(mocks, &runtime), &[], &copy)?;
    }
    Ok(())
}

fn toolkits(mocks: &Mocks) -> Result<()> {
    for (variable, inside) in [("CUDA_HOME", "extras/CUPTI/lib64"), ("CUDA_PATH", "lib64")] {
        let toolkit = tempfile::tempdir()?;
        let copy = copy_into(mocks, &toolkit.path().join(inside))?;
        expect_used(without_home(mocks).variable(variable, toolkit.path()), &[], &copy)?;
    }
    Ok(())
}

fn cannot_trace(mocks: &Mocks) -> Result<()> {
    let outcome = Program::new(mocks, "two_kernels").pretending("cannot_trace").record(&[])?;
    outcome.expect_warning(&["CUPTI_ERROR_NOT_INITIALIZED", "does not suit the driver"])
}

fn without_home(mocks: &Mocks) -> Program {
    let mut program = Program::new(mocks, "two_kernels");
    program.0.env_remove("CUDA_HOME");
    program
}

pub mod without_a_toolkit {
    use std::env;

    use super::*;

    cases![system_search, none_at_all, newer_than_the_driver];

    fn system_search(mocks: &Mocks) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let copy = copy_into(mocks, folder.path())?;
        let path = env::join_paths([mocks.driver_folder(), folder.path()])?;
        expect_used(without_home(mocks).variable("LD_LIBRARY_PATH", path), &[], &copy)
    }

    fn none_at_all(mocks: &Mocks) -> Result<()> {
        without_home(mocks).record(&[])?.expect_warning(&["nvidia-cuda-cupti"])
    }

    fn newer_than_the_driver(mocks: &Mocks) -> Result<()> {
        let outcome = Program::new(mocks, "two_kernels").pretending("older_driver").record(&[])?;
        expect_equal(outcome.summary.dispatches, 0)?;
        outcome.expect_warning(&["nvidia-cuda-cupti"])
    }
}
