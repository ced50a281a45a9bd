//! The symbols that the program and its libraries export.

use std::ffi::{CStr, c_void};
use std::mem;

/// The address of one of the program's symbols.
pub fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    if address.is_null() {
        // SAFETY: it always succeeds. The program must not find our error as its own.
        unsafe { libc::dlerror() };
        return None;
    }
    Some(address)
}

/// One of the program's functions.
///
/// # Safety
///
/// `F` is the pointer type of the function that has this name.
pub unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the caller promises the type.
    symbol(name).map(|address| unsafe { mem::transmute_copy(&address) })
}
