//! Windows.

use std::io;
pub use std::os::windows::io::AsHandle as Stream;
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use windows_sys::Win32::System::Console::{ENABLE_VIRTUAL_TERMINAL_PROCESSING, GetConsoleMode};

/// Does nothing: Windows has no such limit.
pub fn survive_file_size_limit() {}

/// Does nothing: a temporary file already has the permissions of any other new file.
pub fn use_default_permissions(_: &mut tempfile::Builder<'_, '_>) {}

/// Converts an absolute path to the path of a `file:` URL, before escaping.
pub fn url_path(path: &Path) -> Vec<u8> {
    format!("/{}", path.display()).replace('\\', "/").into()
}

/// Standard error, when it is a console that understands escape codes. It has no job control.
pub struct Terminal(());

impl Terminal {
    /// The console's mode is left as it is, since the program shares it.
    pub fn open() -> Option<Self> {
        let mut mode = 0;
        // SAFETY: a handle that is not a console's is refused, and the pointer is to a local.
        unsafe { GetConsoleMode(io::stderr().as_raw_handle(), &mut mode) };
        (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING != 0).then_some(Self(()))
    }

    pub fn is_in_foreground(&self) -> bool {
        true
    }

    pub fn wants_suspension(&self) -> bool {
        false
    }

    pub fn suspend(&self) {}
}
