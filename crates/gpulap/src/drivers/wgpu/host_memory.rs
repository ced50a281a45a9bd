//! Memory that stays mapped for as long as the runtime holds it.
//!
//! wgpu frees every buffer of a device that is destroyed or lost, even one that is mapped. So wgpu
//! gets only an alias of a mapped buffer, whose destruction frees nothing.

use std::ptr::NonNull;
use std::sync::Arc;

use wgpu::hal::{self, Device as _};
use wgpu::wgc;

use super::native;

pub(super) type HalBuffer = <native::Api as hal::Api>::Buffer;

/// Owns a mapped buffer. The alias shares the ownership, so the buffer outlives the device's use.
pub(super) struct HostMemory {
    /// `None` only during `drop`.
    buffer: Option<HalBuffer>,
    /// A `wgpu::Device` would be a cycle: it owns the queue, whose submissions own the alias.
    device: Arc<wgc::device::Device>,
    pub start: NonNull<u8>,
}

// SAFETY: the pointer is only handed out, and the runtime guards its use.
unsafe impl Send for HostMemory {}
// SAFETY: as above.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    /// Takes ownership of `buffer`, and returns the owner and an alias for wgpu.
    ///
    /// # Safety
    ///
    /// `buffer` is `device`'s, has `bytes` allocated, and is mapped at `start`.
    pub unsafe fn share(
        device: Arc<wgc::device::Device>,
        buffer: HalBuffer,
        bytes: u64,
        start: NonNull<u8>,
    ) -> (Arc<Self>, HalBuffer) {
        let memory = Arc::new(Self { buffer: Some(buffer), device, start });
        let buffer = memory.buffer.as_ref().expect("it has not been dropped");
        let held = Arc::clone(&memory);
        // SAFETY: the buffer lives until `held` is dropped.
        let alias = unsafe { native::alias(buffer, bytes, Box::new(move || drop(held))) };
        (memory, alias)
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: the buffer is this device's, and its alias is gone. That also ends the mapping.
        // A lost device still frees its buffers.
        unsafe {
            let device = Arc::clone(&self.device).as_hal::<native::Api>();
            if let (Some(device), Some(buffer)) = (device, self.buffer.take()) {
                device.destroy_buffer(buffer);
            }
        }
    }
}
