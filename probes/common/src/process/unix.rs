//! On Linux and macOS.

use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

/// The files of the program and of its loaded libraries.
#[cfg(target_os = "linux")]
pub fn loaded_files() -> Vec<PathBuf> {
    use std::ffi::{CStr, OsStr, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;

    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the C library passes a valid description, and our own pointer.
        let (name, files) = unsafe { ((*info).dlpi_name, &mut *all.cast::<Vec<PathBuf>>()) };
        // SAFETY: a name that is not null is a C string.
        let name = if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } };
        let path = if name.is_empty() { c"/proc/self/exe" } else { name };
        files.push(OsStr::from_bytes(path.to_bytes()).into());
        0
    }
    let mut files = Vec::<PathBuf>::new();
    // SAFETY: `visit` is given the type that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut files).cast()) };
    files
}

/// None, since only ELF files give the sizes of the arrays in them.
#[cfg(not(target_os = "linux"))]
pub fn loaded_files() -> Vec<PathBuf> {
    Vec::new()
}

/// Reads from within one page, and returns how much: nothing if the page is not readable.
pub fn memory_reader() -> io::Result<impl FnMut(*const u8, &mut [u8]) -> io::Result<usize>> {
    let (mut reader, writer) = io::pipe()?;
    Ok(move |from: *const u8, to: &mut [u8]| {
        // SAFETY: the kernel checks the address. An empty pipe takes a page without blocking. The
        // raw call keeps a sanitizer in the program from objecting to the length.
        #[cfg(target_os = "linux")]
        let written = unsafe { libc::syscall(libc::SYS_write, writer.as_raw_fd(), from, to.len()) };
        // SAFETY: as above, but the raw call is not public here.
        #[cfg(not(target_os = "linux"))]
        let written = unsafe { libc::write(writer.as_raw_fd(), from.cast(), to.len()) };
        let written = usize::try_from(written).unwrap_or(0);
        reader.read_exact(&mut to[..written]).map(|()| written)
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::ptr;

    use super::*;
    use crate::copy_readable;

    #[test]
    fn a_copy_stops_where_the_memory_does() {
        const MAPPED: usize = 128 << 10;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANON;
        // SAFETY: a new mapping, whose second half is then made unreadable.
        let last_bytes = unsafe {
            let start = libc::mmap(ptr::null_mut(), MAPPED, access, kind, -1, 0).cast::<u8>();
            assert_eq!(
                libc::mprotect(start.add(MAPPED / 2).cast(), MAPPED / 2, libc::PROT_NONE),
                0
            );
            start.add(MAPPED / 2 - 24).write_bytes(7, 24);
            start.add(MAPPED / 2 - 24)
        };
        let mut copy = [0; 64];
        assert_eq!(copy_readable(last_bytes, &mut copy).unwrap(), 24);
        assert_eq!(copy[..25], [[7; 24].as_slice(), &[0]].concat());
    }

    #[test]
    fn the_program_and_its_libraries_are_listed() {
        let files = loaded_files();
        assert_eq!(files[0], PathBuf::from("/proc/self/exe"));
        assert!(files.iter().any(|file| file.to_string_lossy().contains("libc.")));
    }
}
