//! Windows.

mod program;
mod signals;

use std::path::{Path, PathBuf};
use std::{env, io, iter};

use anyhow::Result;
pub use program::Program;
pub use signals::{Signals, next_interruption};

/// The separator between the entries of `PATH` and similar variables.
pub const LIST_SEPARATOR: u8 = b';';

/// Does nothing: a file inherits its folder's access rules, and a user's own folders are private.
pub fn make_private(_: &Path) -> io::Result<()> {
    Ok(())
}

/// The folders to try if the user's cache folder cannot be used.
pub fn fallback_caches() -> impl Iterator<Item = PathBuf> {
    iter::once(env::temp_dir().join("gpulap"))
}

/// Does nothing: a library can be loaded from any folder.
pub fn ensure_executable(_: &Path) -> Result<()> {
    Ok(())
}
