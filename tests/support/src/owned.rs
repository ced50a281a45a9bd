//! A handle that destroys itself.

use std::ops::Deref;

use ash::vk;

use crate::Gpu;

type Destroy<H> = unsafe fn(&ash::Device, H, Option<&vk::AllocationCallbacks<'_>>);

pub(crate) struct Owned<'g, H: Copy> {
    pub gpu: &'g Gpu,
    handle: H,
    destroy: Destroy<H>,
}

impl Gpu {
    /// Takes over a handle that this device has just made.
    pub(crate) fn own<H: Copy>(&self, handle: H, destroy: Destroy<H>) -> Owned<'_, H> {
        Owned { gpu: self, handle, destroy }
    }
}

impl<H: Copy> Deref for Owned<'_, H> {
    type Target = H;

    fn deref(&self) -> &H {
        &self.handle
    }
}

impl<H: Copy> Drop for Owned<'_, H> {
    fn drop(&mut self) {
        // SAFETY: the borrowed device made the handle, and nothing else destroys it.
        unsafe { (self.destroy)(&self.gpu.device, self.handle, None) }
    }
}
