//! Unpacks the probe library that is embedded in this crate.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::io::Write;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::{fs, io};

use anyhow::{Result, bail, ensure};
use gpulap_os::private_folder;
use gpulap_trace::settings::VULKAN_LAYER_NAME;
use tempfile::NamedTempFile;

use crate::os;

/// Whether gpulap has a probe for this operating system.
pub const EXISTS: bool = cfg!(any(target_os = "linux", windows));

static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe"));
const FOLDER_PREFIX: &str = "gpulap-probe-";

/// Refuses `what`, which needs the probe, on a system that has none.
pub fn require(what: &str) -> Result<()> {
    ensure!(EXISTS, "{what} needs gpulap's Vulkan layer, which is only for Linux and Windows");
    Ok(())
}

pub fn library_name() -> String {
    format!("{DLL_PREFIX}gpulap_probe{DLL_SUFFIX}")
}

/// Returns a private folder that holds the library and its layer manifest.
pub fn unpack() -> Result<PathBuf> {
    ensure!(!LIBRARY.is_empty(), "this build has no probe; build it with the default features");
    let mut problems = Vec::new();
    for cache in caches() {
        match unpack_in(&cache) {
            Ok(folder) => return Ok(folder),
            Err(problem) => problems.push(format!("{}: {problem}", cache.display())),
        }
    }
    bail!(
        "cannot unpack the probe library ({}); set XDG_CACHE_HOME to a folder that only you can \
         write to, and that programs can run from",
        problems.join("; ")
    )
}

/// Whether any version of gpulap unpacked its probe there.
pub fn is_folder(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(FOLDER_PREFIX.as_bytes()))
}

/// The folders in which to try to unpack the probe, best first.
fn caches() -> impl Iterator<Item = PathBuf> {
    gpulap_os::cache_folder()
        .map(|cache| cache.join("gpulap"))
        .into_iter()
        .chain(os::fallback_caches())
}

fn unpack_in(cache: &Path) -> Result<PathBuf> {
    let name = format!("{FOLDER_PREFIX}{}", env!("GPULAP_PROBE_HASH"));
    // The cache itself must be private too. As a mere parent, it could be a sticky shared folder.
    let folder = private_folder(&private_folder(cache)?.join(name))?;
    let is_split = folder.as_os_str().as_encoded_bytes().contains(&os::LIST_SEPARATOR);
    ensure!(!is_split, "a layer path cannot hold {:?}", char::from(os::LIST_SEPARATOR));
    os::ensure_executable(&folder)?;
    install(&folder, &library_name(), LIBRARY)?;
    install(&folder, "layer.json", manifest().as_bytes())?;
    Ok(folder)
}

/// Renames the file into place, so that a program which is loading it never sees half of it.
fn install(folder: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    let path = folder.join(name);
    let is_there = || fs::read(&path).is_ok_and(|found| found == contents);
    if is_there() {
        return Ok(());
    }
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    // The ranks of a job get here at once. Over NFS, replacing a library that another host has
    // loaded would crash its program, so the first copy stays unless it is damaged.
    if let Err(refused) = file.persist_noclobber(&path)
        && !is_there()
    {
        refused.file.persist(&path)?;
    }
    Ok(())
}

fn manifest() -> String {
    let manifest = serde_json::json!({
        "file_format_version": "1.1.2",
        "layer": {
            "name": VULKAN_LAYER_NAME,
            "type": "GLOBAL",
            "library_path": format!(".{MAIN_SEPARATOR}{}", library_name()),
            "api_version": "1.4.341",
            "implementation_version": "1",
            "description": "Records compute work for gpulap",
        },
    });
    format!("{manifest:#}\n")
}
