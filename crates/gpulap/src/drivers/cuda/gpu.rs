//! The context, which every object keeps alive, and the conversion of CUDA's errors.

use std::fmt::Display;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gpulap_cuda::ask;
use gpulap_cuda::driver::{Driver, Handle};

use super::physical::{self, Attribute};
use crate::drivers::Usage;
use crate::{Capabilities, Error, ErrorKind, Result};

pub(super) struct Gpu {
    pub driver: &'static Driver,
    pub device: i32,
    pub context: Handle,
    pub capabilities: Capabilities,
    /// Whether this holds a reference to the device's primary context.
    is_retained: bool,
    objects: AtomicU64,
    reserved_bytes: AtomicU64,
}

impl Gpu {
    /// Uses the caller's context, or else the primary one, which CUDA's runtime API uses too.
    pub fn new(
        driver: &'static Driver,
        device: i32,
        wrapped: Option<Handle>,
        capabilities: Capabilities,
    ) -> Result<Self> {
        // SAFETY: the output pointer is valid.
        let retain = || ask(|out| unsafe { driver.cuDevicePrimaryCtxRetain(out, device) });
        let context = wrapped.map_or_else(retain, Ok);
        let context =
            context.map_err(|it| to_error(format_args!("open {}", capabilities.name), it))?;
        let is_retained = wrapped.is_none();
        let (objects, reserved_bytes) = Default::default();
        Ok(Self { driver, device, context, capabilities, is_retained, objects, reserved_bytes })
    }

    pub fn attribute(&self, which: Attribute) -> u32 {
        physical::attribute(self.driver, self.device, which)
    }

    /// Calls the driver in the context. An error reads "cannot `doing`".
    #[inline]
    pub fn call<T>(
        &self,
        doing: impl Display,
        work: impl FnOnce(&Driver) -> gpulap_cuda::Result<T>,
    ) -> Result<T> {
        // SAFETY: the context lives as long as this does.
        let outcome = unsafe { with_context(self.driver, self.context, || work(self.driver)) };
        outcome.map_err(|cause| to_error(doing, cause))
    }

    /// Like [`Self::call`], for creating an object. Each is counted until [`Self::destroy`].
    pub fn create<T: Default>(
        &self,
        doing: impl Display,
        bytes: u64,
        work: impl FnOnce(&Driver, *mut T) -> gpulap_cuda::Result<()>,
    ) -> Result<T> {
        let made = self.call(doing, |driver| ask(|out| work(driver, out)))?;
        self.objects.fetch_add(1, Relaxed);
        self.reserved_bytes.fetch_add(bytes, Relaxed);
        Ok(made)
    }

    /// Destroys an object. Errors are ignored, as they occur only in a context that is lost.
    pub fn destroy(&self, bytes: u64, work: impl FnOnce(&Driver) -> gpulap_cuda::Result<()>) {
        let _ = self.call("destroy an object", work);
        self.objects.fetch_sub(1, Relaxed);
        self.reserved_bytes.fetch_sub(bytes, Relaxed);
    }

    pub fn usage(&self) -> Usage {
        Usage {
            reserved_bytes: self.reserved_bytes.load(Relaxed),
            objects: self.objects.load(Relaxed),
        }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if self.is_retained {
            // SAFETY: every object of the context held this `Gpu`, so none is left.
            let _ = unsafe { self.driver.cuDevicePrimaryCtxRelease_v2(self.device) };
        }
    }
}

/// Makes a context current during `work`, and then restores the calling thread's context.
///
/// # Safety
///
/// The context is alive.
#[inline]
pub(super) unsafe fn with_context<T>(
    driver: &Driver,
    context: Handle,
    work: impl FnOnce() -> gpulap_cuda::Result<T>,
) -> gpulap_cuda::Result<T> {
    // SAFETY: the caller promises the context, and what is pushed is popped.
    unsafe {
        if ask(|out| driver.cuCtxGetCurrent(out))? == context {
            return work();
        }
        driver.cuCtxPushCurrent_v2(context)?;
        let outcome = work();
        let _ = ask(|out| driver.cuCtxPopCurrent_v2(out));
        outcome
    }
}

#[cold]
pub(super) fn to_error(doing: impl Display, cause: gpulap_cuda::Error) -> Error {
    let kind = match cause.code {
        Some(2) => ErrorKind::OutOfMemory,
        Some(200 | 209 | 218 | 222 | 300) => ErrorKind::InvalidKernel,
        None | Some(701 | 720 | 801 | 912) => ErrorKind::Unsupported,
        // After a kernel's fault, every call in the context fails in the same way.
        Some(214 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721) => ErrorKind::DeviceLost,
        _ => ErrorKind::Driver,
    };
    Error::new(kind, format!("cannot {doing}: {cause}"))
}
