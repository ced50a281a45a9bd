//! Borrows from the pointers that Vulkan passes.

use std::ffi::{CStr, c_char};
use std::slice;

/// An array. With a count of 0, Vulkan allows any pointer.
///
/// # Safety
///
/// Unless it is null or `count` is 0, `start` points to `count` items that outlive the borrow.
pub unsafe fn array<'a, T>(start: *const T, count: impl TryInto<usize>) -> &'a [T] {
    match count.try_into() {
        // SAFETY: the caller promises this.
        Ok(count @ 1..) if !start.is_null() => unsafe { slice::from_raw_parts(start, count) },
        _ => &[],
    }
}

/// An array of results.
///
/// # Safety
///
/// As for [`array()`], and nothing else uses the items.
pub unsafe fn array_mut<'a, T>(start: *mut T, count: u32) -> &'a mut [T] {
    match count as usize {
        // SAFETY: the caller promises this.
        count @ 1.. if !start.is_null() => unsafe { slice::from_raw_parts_mut(start, count) },
        _ => &mut [],
    }
}

/// A string, which is empty if the pointer is null.
///
/// # Safety
///
/// Unless it is null, `start` is a C string that outlives the borrow.
pub unsafe fn text<'a>(start: *const c_char) -> &'a CStr {
    // SAFETY: the caller promises this.
    if start.is_null() { c"" } else { unsafe { CStr::from_ptr(start) } }
}
