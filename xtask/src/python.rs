//! Runs the tests of the Python package, on the products of a debug build.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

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
    let site = tempfile::tempdir()?;
    let mut pytest = Command::new(tools.join("python"));
    pytest.args(["-m", "pytest", "--quiet"]).args(arguments).current_dir(workspace_root());
    pytest.env("PATH", path_with(&[products.folder(), &tools])?);
    pytest.envs(products.link_python_package(site.path())?).envs(variables.iter().cloned()).run()
}

/// The search path, with these folders in front.
pub fn path_with(first: &[&Path]) -> Result<OsString> {
    let path = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths(first.iter().map(PathBuf::from).chain(env::split_paths(&path)))?)
}
