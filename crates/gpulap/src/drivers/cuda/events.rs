//! A pool of events, and waiting for them.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use gpulap_cuda::driver::Handle;
use parking_lot::Mutex;

use super::gpu::Gpu;
use crate::Result;

const DISABLE_TIMING: u32 = 2;

/// A wait polls without a pause for this long.
const SPIN: Duration = Duration::from_millis(1);
/// After that, a wait sleeps for the elapsed time divided by this, up to `SPIN`.
const BACKOFF_DIVISOR: u32 = 32;

pub(super) struct Events {
    gpu: Arc<Gpu>,
    flags: u32,
    spare: Mutex<Vec<Handle>>,
}

/// An event that returns to its pool when dropped.
pub(super) struct Event {
    pool: Arc<Events>,
    pub raw: Handle,
}

impl Events {
    pub fn new(gpu: &Arc<Gpu>, is_timed: bool) -> Arc<Self> {
        let flags = if is_timed { 0 } else { DISABLE_TIMING };
        Arc::new(Self { gpu: Arc::clone(gpu), flags, spare: Mutex::default() })
    }

    pub fn take(self: &Arc<Self>) -> Result<Event> {
        let spare = self.spare.lock().pop();
        // SAFETY: the output pointer is valid.
        let create = || unsafe {
            self.gpu
                .create("create an event", 0, |driver, out| driver.cuEventCreate(out, self.flags))
        };
        Ok(Event { raw: spare.map_or_else(create, Ok)?, pool: Arc::clone(self) })
    }

    pub fn trim(&self) {
        for event in std::mem::take(&mut *self.spare.lock()) {
            // SAFETY: a spare event has no other user.
            self.gpu.destroy(0, |driver| unsafe { driver.cuEventDestroy_v2(event) });
        }
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.trim();
    }
}

impl Event {
    pub fn has_happened(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        self.pool.gpu.call("wait for the device", |driver| unsafe { driver.has_happened(self.raw) })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.pool.spare.lock().push(self.raw);
    }
}

/// Polls until `is_done` or the timeout. None of CUDA's own waits has a timeout.
pub(super) fn poll(timeout: Duration, mut is_done: impl FnMut() -> Result<bool>) -> Result<bool> {
    let began = Instant::now();
    while !is_done()? {
        match began.elapsed() {
            waited if waited >= timeout => return Ok(false),
            waited if waited < SPIN => thread::yield_now(),
            waited => thread::sleep((waited / BACKOFF_DIVISOR).min(SPIN).min(timeout - waited)),
        }
    }
    Ok(true)
}
