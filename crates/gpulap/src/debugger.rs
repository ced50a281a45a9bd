//! Captures for an external debugger.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use gpulap_debugger::Debugger;

use crate::device_core::Core;
use crate::{CaptureTo, Device, Error, ErrorKind, Result};

/// A debugger's capture in progress. Dropping it ends the capture too, but hides any error.
///
/// ```no_run
/// # let device = gpulap::Device::open("default")?;
/// # let queue = device.queue();
/// let capture = device.debugger_capture(gpulap::CaptureTo::File("fill.rdc".into()))?;
/// queue.fill(&device.buffer(4)?, 7_u32).submit()?;
/// assert!(capture.finish()?.is_some_and(|file| file.exists()));
/// # Ok::<(), gpulap::Error>(())
/// ```
#[must_use = "the capture ends when this is dropped"]
pub struct DebuggerCapture {
    device: Device,
    capture: ActiveCapture,
}

impl DebuggerCapture {
    pub(crate) fn begin(device: &Device, to: &CaptureTo) -> Result<Self> {
        device.wait_idle()?;
        Ok(Self { device: device.clone(), capture: ActiveCapture::start(device.core(), to)? })
    }

    /// Waits for the work, ends the capture and returns its file, unless it went to Xcode.
    pub fn finish(mut self) -> Result<Option<PathBuf>> {
        // Errors are ignored, because a capture of failed work is what a debugger is for.
        let _ = self.device.wait_idle();
        self.capture.stop()
    }
}

impl Drop for DebuggerCapture {
    fn drop(&mut self) {
        let _ = self.device.wait_idle();
    }
}

impl fmt::Debug for DebuggerCapture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("DebuggerCapture").field(&self.device).finish()
    }
}

/// A capture that ends when dropped. It keeps the driver's device alive, but not its scheduler.
pub(crate) struct ActiveCapture {
    debugger: Box<dyn Debugger>,
    is_stopped: bool,
    _core: Arc<Core>,
}

impl ActiveCapture {
    pub fn start(core: &Arc<Core>, to: &CaptureTo) -> Result<Self> {
        let mut debugger = core.native.debugger_target().connect().map_err(translate)?;
        let file = match to {
            CaptureTo::Tool => None,
            CaptureTo::File(path) => Some(path.as_path()),
        };
        debugger.start(file).map_err(translate)?;
        Ok(Self { debugger, is_stopped: false, _core: Arc::clone(core) })
    }

    fn stop(&mut self) -> Result<Option<PathBuf>> {
        self.is_stopped = true;
        self.debugger.stop().map_err(translate)
    }
}

impl Drop for ActiveCapture {
    fn drop(&mut self) {
        if !self.is_stopped
            && let Err(error) = self.stop()
        {
            tracing::warn!(%error, "a debugger's capture was lost");
        }
    }
}

fn translate(error: gpulap_debugger::Error) -> Error {
    use gpulap_debugger::Error::{Absent, Busy, Extension, Failed, File, Refused};
    match error {
        Absent { reason, remedy } => Error::missing(reason, remedy),
        Busy => Error::new(ErrorKind::Busy, error.to_string()),
        Refused { reason, remedy } => Error::missing(reason, remedy),
        Extension { .. } => Error::new(ErrorKind::InvalidArgument, error.to_string()),
        Failed => Error::new(ErrorKind::Driver, error.to_string()),
        File { path, cause } => Error::io(format_args!("create {}", path.display()), cause),
    }
}
