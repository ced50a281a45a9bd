//! The driver functions with which a capture inspects the program's launch.

use std::ops::Range;
use std::sync::OnceLock;

use crate::driver::{Driver, FILE, Handle, driver};
use crate::{Pointer, Result};

/// `CU_POINTER_ATTRIBUTE_RANGE_START_ADDR`: the start of an allocation, or of a reserved range.
pub const RANGE_START: u32 = 11;

/// `CU_STREAM_CAPTURE_MODE_RELAXED`.
pub const RELAXED: u32 = 2;

/// `CUDA_ERROR_INVALID_VALUE`.
const INVALID_VALUE: u32 = 1;

functions! {
    /// That part of NVIDIA's driver.
    Inspector {
        cuKernelGetFunction(function: *mut Handle, kernel: Handle);
        cuFuncGetModule(module: *mut Handle, function: Handle);
        cuMemGetAddressRange_v2(start: *mut u64, bytes: *mut usize, address: u64);
        cuPointerGetAttribute(answer: Pointer, attribute: u32, address: u64);
        cuStreamQuery(stream: Handle);
        cuThreadExchangeStreamCaptureMode(mode: *mut u32);
    }
}

/// The functions, or why the driver cannot be loaded.
pub fn inspector() -> Result<&'static Inspector, &'static str> {
    static TABLE: OnceLock<Result<Inspector, String>> = OnceLock::new();
    // SAFETY: that is the driver's name.
    TABLE.get_or_init(|| unsafe { Inspector::load(FILE.as_ref()) }).as_ref().map_err(|it| &**it)
}

impl Inspector {
    fn describe(&self, code: u32) -> Option<String> {
        driver().ok()?.describe(code)
    }
}

impl Driver {
    /// Where each of a function's parameters lies in their block. It needs CUDA 12.4.
    ///
    /// # Safety
    ///
    /// The function is alive.
    pub unsafe fn parameters(&self, function: Handle) -> Result<Vec<Range<u32>>> {
        let mut ranges = Vec::new();
        let mut offset = 0;
        let mut bytes = 0;
        loop {
            // SAFETY: the caller promises the function, and each answer has room.
            match unsafe {
                self.cuFuncGetParamInfo(function, ranges.len(), &mut offset, &mut bytes)
            } {
                Ok(()) => ranges.push(offset as u32..(offset + bytes) as u32),
                Err(error) if error.code == Some(INVALID_VALUE) => return Ok(ranges),
                Err(error) => return Err(error),
            }
        }
    }
}
