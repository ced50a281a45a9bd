//! Makes a huge allocation a crash. libFuzzer sees one only with a sanitizer, or once it is filled.

use std::alloc::{GlobalAlloc, Layout, System};

/// No input of a few kilobytes needs a larger allocation than this.
const MAX_BYTES: usize = 128 << 20;

struct Capped;

#[global_allocator]
static HEAP: Capped = Capped;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > MAX_BYTES {
            std::alloc::handle_alloc_error(layout);
        }
        // SAFETY: the caller promises the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller promises the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}
