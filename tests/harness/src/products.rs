//! The programs and libraries that this workspace builds.

use std::env::{self, consts};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;

/// The rest of the workspace is only for Linux.
const PACKAGES: &[&str] = if cfg!(target_os = "linux") {
    &["--workspace"]
} else {
    &["--package=gpulap-cli", "--package=gpulap-fault-layer"]
};

/// The checkout that this was built from.
pub fn workspace_root() -> &'static Path {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest.ancestors().nth(2).unwrap_or(manifest)
}

/// Cargo, in the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // Build scripts that watch these would run again each time the caller changed.
    let describes_caller = |name: &str| {
        ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.starts_with(prefix))
    };
    for (name, _) in env::vars_os().filter(|(name, _)| describes_caller(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    cargo.current_dir(workspace_root());
    cargo
}

/// Where Cargo builds.
pub fn target_folder() -> Result<PathBuf> {
    let metadata = cargo().args(["metadata", "--no-deps", "--format-version=1"]).output()?;
    let metadata: serde_json::Value = serde_json::from_slice(&metadata.stdout)?;
    Ok(metadata["target_directory"].as_str().context("no target folder")?.into())
}

/// A Cargo profile.
#[derive(Clone, Copy, Debug)]
pub enum Profile {
    /// Quick to build.
    Debug,
    /// Fit to measure.
    Release,
}

/// A folder of built programs and libraries.
#[derive(Clone, Debug)]
pub struct Products(PathBuf);

impl Products {
    /// Names a folder that has everything built already, as a bundle does.
    pub const PREBUILT: &str = "GPULAP_PREBUILT";

    /// Builds the workspace, unless [`Self::PREBUILT`] is set.
    ///
    /// Building all of it keeps the features of shared dependencies the same for every caller.
    pub fn build(profile: Profile) -> Result<Self> {
        if let Some(folder) = env::var_os(Self::PREBUILT) {
            return Ok(Self(std::path::absolute(folder)?));
        }
        let (name, folder) = match profile {
            Profile::Debug => ("dev", "debug"),
            Profile::Release => ("release", "release"),
        };
        let mut build = cargo();
        // Without them, wgpu keeps the findings of a validation layer from the tests.
        build.args(["build", "--config=profile.release.package.wgpu-hal.debug-assertions=true"]);
        let built = build.args(["--profile", name]).args(PACKAGES).status();
        ensure!(built.context("cannot run cargo")?.success(), "the build failed");
        Ok(Self(target_folder()?.join(folder)))
    }

    /// Where they are.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// A command that runs one of the programs.
    pub fn command(&self, program: &str) -> Command {
        Command::new(self.0.join(program))
    }

    /// The file of a dynamic library, by its crate's name.
    pub fn library(&self, name: &str) -> PathBuf {
        self.0.join(format!("{}{name}{}", consts::DLL_PREFIX, consts::DLL_SUFFIX))
    }

    /// Lays the Python package out in `folder` as a wheel would. Returns the variables that find it.
    #[cfg(unix)]
    pub fn link_python_package(&self, folder: &Path) -> Result<[(&'static str, PathBuf); 2]> {
        use std::os::unix::fs::symlink;

        let (sources, package) = (workspace_root().join("python"), folder.join("gpulap"));
        fs::create_dir(&package)?;
        for entry in fs::read_dir(sources.join("gpulap"))? {
            let entry = entry?;
            symlink(entry.path(), package.join(entry.file_name()))?;
        }
        symlink(self.library("gpulap_python"), package.join("_native.abi3.so"))?;
        symlink(sources.join("pytest_gpulap"), folder.join("pytest_gpulap"))?;
        Ok([("PYTHONPATH", folder.into()), ("GPULAP_COMMAND", self.0.join("gpulap"))])
    }

    /// Writes into `folder` the manifest that makes a library a Vulkan layer.
    pub fn write_layer_manifest(&self, library: &str, layer: &str, folder: &Path) -> Result<()> {
        let manifest = json!({
            "file_format_version": "1.1.0",
            "layer": {
                "name": layer,
                "type": "GLOBAL",
                "library_path": self.library(library),
                "api_version": "1.4.0",
                "implementation_version": "1",
                "description": library,
            },
        });
        Ok(fs::write(folder.join(format!("{layer}.json")), manifest.to_string())?)
    }
}
