//! Lets a thread make any call while some stream is being recorded into a graph.

use gpulap_cuda::inspect::{Inspector, RELAXED, inspector};

/// While this lives, the thread is in the relaxed capture mode. In another mode, a wait or an
/// allocation would invalidate a graph that some stream is recording.
pub struct Relaxed {
    inspector: &'static Inspector,
    earlier_mode: u32,
}

impl Relaxed {
    pub fn enter() -> Result<Self, String> {
        let inspector = inspector()?;
        let mut earlier_mode = RELAXED;
        // SAFETY: it swaps a number.
        let swapped = unsafe { inspector.cuThreadExchangeStreamCaptureMode(&mut earlier_mode) };
        swapped.map_err(|error| error.to_string())?;
        Ok(Self { inspector, earlier_mode })
    }
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        // SAFETY: it swaps a number.
        let _ = unsafe { self.inspector.cuThreadExchangeStreamCaptureMode(&mut self.earlier_mode) };
    }
}
