//! Questions about paths that recording and capturing share.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Whether anything has this name, even a broken symbolic link.
pub fn is_taken(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

pub(crate) fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}
