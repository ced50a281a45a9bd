//! On Windows.

use std::path::PathBuf;
use std::{io, ptr};

use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

/// None, since only ELF files give the sizes of the arrays in them.
pub fn loaded_files() -> Vec<PathBuf> {
    Vec::new()
}

/// Reads from within one page, and returns how much: nothing if the page is not readable.
pub fn memory_reader() -> io::Result<impl FnMut(*const u8, &mut [u8]) -> io::Result<usize>> {
    Ok(|from: *const u8, to: &mut [u8]| {
        // SAFETY: the kernel checks the source, and the size is that of the target.
        let is_read = unsafe {
            let own = GetCurrentProcess();
            let target = to.as_mut_ptr().cast();
            ReadProcessMemory(own, from.cast(), target, to.len(), ptr::null_mut()) != 0
        };
        Ok(if is_read { to.len() } else { 0 })
    })
}
