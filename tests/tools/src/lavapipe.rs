//! The two software drivers that we test on.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::cache::Cache;

/// A build of lavapipe.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Lavapipe {
    /// The system's lavapipe.
    System,
    /// The newest from conda-forge, with its loader and validation layer. It has shader objects.
    Current,
}

impl Lavapipe {
    /// Returns the variables that make this lavapipe a program's only driver.
    pub fn variables(self, cache: &Cache) -> Result<Vec<(&'static str, OsString)>> {
        let mut variables = vec![("VK_DRIVER_FILES", self.manifests(cache)?)];
        if let Self::Current = self {
            let mesa = cache.mesa()?;
            variables.extend([
                ("VK_ADD_LAYER_PATH", mesa.join("share/vulkan/explicit_layer.d").into()),
                // The validation layer needs the C++ library that came with it.
                ("LD_LIBRARY_PATH", mesa.join("lib").into()),
            ]);
        }
        Ok(variables)
    }

    /// Returns a list of driver manifests that has only this lavapipe's.
    pub fn manifests(self, cache: &Cache) -> Result<OsString> {
        match self {
            Self::System => manifests_in(Path::new("/usr")),
            Self::Current => manifests_in(&cache.mesa()?),
        }
    }
}

fn manifests_in(prefix: &Path) -> Result<OsString> {
    let folder = prefix.join("share/vulkan/icd.d");
    let names = [format!("lvp_icd.{}.json", std::env::consts::ARCH), "lvp_icd.json".into()];
    let manifest = names.iter().find_map(|name| fs::canonicalize(folder.join(name)).ok());
    let mut list =
        manifest.with_context(|| format!("no lavapipe in {}", folder.display()))?.into_os_string();
    // Given one file and no list, ncnn opens the driver itself and bypasses every layer.
    list.push(":");
    Ok(list)
}
