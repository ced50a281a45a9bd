//! Lets an external debugger capture the wanted submissions, in place of our own snapshot.
//!
//! The debugger's layer is loaded below this one, through an explicit copy of its manifest. As an
//! implicit layer, it would see each submission before we could start its capture.

use gpulap_debugger::{Debugger, Target};
use gpulap_probe_common::capture::{CaptureRequest, Wanted};
use parking_lot::Mutex;

use super::{progress, record_failure};

pub struct External {
    request: &'static CaptureRequest,
    target: Target,
    /// The running capture, with the name of the first wanted kernel.
    in_progress: Mutex<Option<(Box<dyn Debugger>, String)>>,
}

impl External {
    pub fn new(request: &'static CaptureRequest, target: Target) -> Self {
        Self { request, target, in_progress: Mutex::default() }
    }

    /// A wanted execution is about to be submitted. One capture holds them all.
    pub fn before_submit(&self, wanted: Wanted, kernel: &str) {
        if wanted != self.request.first(0) {
            return;
        }
        let started = self.target.connect().and_then(|mut debugger| {
            debugger.start(Some(&self.request.debugger_file())).map(|()| debugger)
        });
        match started {
            Ok(debugger) => {
                record_failure(
                    wanted,
                    kernel,
                    "the program ended before the debugger had written its file",
                );
                *self.in_progress.lock() = Some((debugger, kernel.into()));
            }
            Err(error) => record_failure(wanted, kernel, &error.to_string()),
        }
    }

    /// Ends the capture if it has all that is wanted.
    pub fn after_submit(&self) {
        if progress::is_over() {
            self.stop();
        }
    }

    /// Ends the capture, which waits for the device.
    pub fn stop(&self) {
        let in_progress = self.in_progress.lock().take();
        if let Some((mut debugger, kernel)) = in_progress
            && let Err(error) = debugger.stop()
        {
            record_failure(self.request.first(0), &kernel, &error.to_string());
        }
    }
}
