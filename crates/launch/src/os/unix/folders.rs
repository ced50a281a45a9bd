//! The folders that hold the probe and captures.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::Result;
use nix::unistd::geteuid;

/// The folders to try if the user's cache folder cannot be used, best first.
pub fn fallback_caches() -> impl Iterator<Item = PathBuf> {
    let named = ["XDG_RUNTIME_DIR", "TMPDIR"].into_iter().filter_map(env::var_os);
    let named = named.map(PathBuf::from).filter(|path| path.is_absolute());
    let shared = named.chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    shared.map(|folder| folder.join(format!("gpulap-{}", geteuid())))
}

/// Makes a file, or a folder and all its contents, accessible only to the owner.
pub fn make_private(path: &Path) -> io::Result<()> {
    if !path.is_dir() {
        return fs::set_permissions(path, Permissions::from_mode(0o600));
    }
    fs::set_permissions(path, Permissions::from_mode(0o700))?;
    fs::read_dir(path)?.try_for_each(|entry| make_private(&entry?.path()))
}

/// Refuses a folder from which the system would not load a library.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn ensure_executable(folder: &Path) -> Result<()> {
    #[cfg(target_os = "linux")]
    {
        use nix::sys::statvfs::{FsFlags, statvfs};
        let is_noexec = statvfs(folder)?.flags().contains(FsFlags::ST_NOEXEC);
        anyhow::ensure!(!is_noexec, "it is mounted noexec");
    }
    Ok(())
}
