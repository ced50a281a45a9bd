//! The few things that a probe asks of the operating system.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::io;

pub use system::loaded_files;

/// No supported system has smaller pages.
const MIN_PAGE_BYTES: usize = 4096;

/// Copies memory into `to`, as far as it is readable. Returns how many bytes that was.
///
/// Use this to copy a structure of unknown size. The operating system does the reading, so running
/// past the structure's end is neither undefined behaviour nor a fault.
pub fn copy_readable(from: *const u8, to: &mut [u8]) -> io::Result<usize> {
    let mut read = system::memory_reader()?;
    let mut copied = 0;
    while copied < to.len() {
        let at = from.wrapping_add(copied);
        let wanted = (to.len() - copied).min(MIN_PAGE_BYTES - at.addr() % MIN_PAGE_BYTES);
        match read(at, &mut to[copied..copied + wanted])? {
            0 => break,
            bytes => copied += bytes,
        }
    }
    Ok(copied)
}
