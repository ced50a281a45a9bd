//! A stream that the runtime or the caller owns.

use std::sync::Arc;

use gpulap_cuda::driver::Handle;

use super::gpu::Gpu;
use crate::Result;

const NON_BLOCKING: u32 = 1;

pub(super) struct Stream {
    /// `None` if the caller owns the stream.
    owner: Option<Arc<Gpu>>,
    pub raw: Handle,
}

impl Stream {
    /// Creates a stream that does not synchronize with the program's default stream.
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        // SAFETY: the output pointer is valid.
        let raw = gpu.create("create a stream", 0, |driver, out| unsafe {
            driver.cuStreamCreate(out, NON_BLOCKING)
        })?;
        Ok(Self { owner: Some(Arc::clone(gpu)), raw })
    }

    pub fn wrap(raw: Handle) -> Self {
        Self { owner: None, raw }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(gpu) = &self.owner {
            // SAFETY: we own the stream, and nothing is submitted to it any more.
            gpu.destroy(0, |driver| unsafe { driver.cuStreamDestroy_v2(self.raw) });
        }
    }
}
