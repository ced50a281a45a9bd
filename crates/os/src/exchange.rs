//! Swapping two folders' names.

use std::path::Path;
use std::{fs, io};

/// Swaps the names of two folders in one step, which no crash can interrupt.
///
/// Windows and network file systems cannot do that. There it takes three renames through the name
/// `NEW.old`, and nothing has the name `old` between the first two.
pub fn exchange_folders(new: &Path, old: &Path) -> io::Result<()> {
    #[cfg(unix)]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        use rustix::io::Errno;
        match renameat_with(CWD, new, CWD, old, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
            exchanged => return Ok(exchanged?),
        }
    }
    let aside = new.with_added_extension("old");
    fs::rename(old, &aside)?;
    fs::rename(new, old).inspect_err(|_| drop(fs::rename(&aside, old)))?;
    fs::rename(aside, new)
}
