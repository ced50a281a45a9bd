//! Runs the tests of the Python package, on the products of a debug build.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use gpulap_harness::{Products, Profile, workspace_root};
use gpulap_tools::cache::Cache;
use gpulap_tools::system::Run;

/// What the manual's notebook imports.
pub const FOR_TOUR: [&str; 2] = ["polars", "wgpu==0.33.0"];
const FOR_TESTS: [&str; 7] =
    ["pytest", "numpy", "pyarrow", "duckdb", "distributed", "nbclient", "ipykernel"];

/// `arguments` are for pytest, and `variables` choose the device.
pub fn test(arguments: &[OsString], variables: &[(&str, OsString)]) -> Result<()> {
    let tools = Cache::open()?.python(&[&FOR_TESTS[..], &FOR_TOUR].concat())?;
    let products = Products::build(Profile::Debug)?;
    let built = products.folder().to_owned();
    let sources = workspace_root().join("python");
    // The package as a wheel would install it.
    let site = tempfile::tempdir()?;
    let package = site.path().join("gpulap");
    fs::create_dir(&package)?;
    for entry in fs::read_dir(sources.join("gpulap"))? {
        let entry = entry?;
        symlink(entry.path(), package.join(entry.file_name()))?;
    }
    symlink(products.library("gpulap_python"), package.join("_native.abi3.so"))?;
    symlink(sources.join("pytest_gpulap"), site.path().join("pytest_gpulap"))?;

    let path = env::var_os("PATH").unwrap_or_default();
    let path =
        env::join_paths([built.clone(), tools.clone()].into_iter().chain(env::split_paths(&path)))?;
    let mut pytest = Command::new(tools.join("python"));
    pytest.args(["-m", "pytest", "--quiet"]).args(arguments).current_dir(workspace_root());
    pytest
        .env("PYTHONPATH", site.path())
        .env("GPULAP_COMMAND", built.join("gpulap"))
        .env("PATH", path);
    pytest.envs(variables.iter().cloned()).run()
}
