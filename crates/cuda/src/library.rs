//! Tables of functions that are looked up by name, and their errors.

use std::ffi::{CStr, c_char, c_void};

/// Anything that is only passed on.
pub type Pointer = *mut c_void;

/// A call that failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{function} failed: {reason}")]
pub struct Error {
    /// Its name.
    pub function: &'static str,
    /// What it returned; `None` if this version of the library lacks it.
    pub code: Option<u32>,
    /// The library's name for that code.
    pub reason: String,
}

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Makes a call that has an output parameter, and returns that.
pub fn ask<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut answer = T::default();
    call(&raw mut answer).map(|()| answer)
}

/// A C string; empty for null.
///
/// # Safety
///
/// It is null or terminated.
pub unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller promises it.
    let found = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) });
    found.map(|it| it.to_string_lossy().into()).unwrap_or_default()
}

/// Defines a table with a method for each function, under its C name. The table needs a method
/// `describe`, which names an error code.
macro_rules! functions {
    ($(#[$about:meta])* $table:ident { $($name:ident($($parameter:ident: $type:ty),*);)* }) => {
        $(#[$about])*
        #[expect(non_snake_case, reason = "they are NVIDIA's names")]
        pub struct $table {
            $($name: Option<unsafe extern "C" fn($($type),*) -> u32>,)*
        }

        #[expect(non_snake_case, reason = "they are NVIDIA's names")]
        #[allow(clippy::too_many_arguments)]
        impl $table {
            /// The library is never unloaded: NVIDIA's have threads and exit handlers.
            ///
            /// # Safety
            ///
            /// The file is that library.
            unsafe fn load(file: &std::ffi::OsStr) -> Result<Self, String> {
                // SAFETY: the caller promises the file, whose symbols have their headers' types.
                unsafe {
                    let library = libloading::Library::new(file).map_err(|it| it.to_string())?;
                    let library = std::mem::ManuallyDrop::new(library);
                    Ok(Self {
                        $($name: library.get(stringify!($name).as_bytes()).ok().map(|it| *it),)*
                    })
                }
            }

            $(
                /// # Safety
                ///
                /// As NVIDIA documents it.
                #[inline]
                pub unsafe fn $name(&self, $($parameter: $type),*) -> Result<()> {
                    // SAFETY: the caller promises valid arguments.
                    match self.$name.map(|function| unsafe { function($($parameter),*) }) {
                        Some(0) => Ok(()),
                        code => Err(self.failure(stringify!($name), code)),
                    }
                }
            )*

            #[cold]
            fn failure(&self, function: &'static str, code: Option<u32>) -> $crate::Error {
                let words = |code| self.describe(code).unwrap_or_else(|| format!("error {code}"));
                let reason = code.map_or_else(|| "this version lacks it".into(), words);
                $crate::Error { function, code, reason }
            }
        }
    };
}
