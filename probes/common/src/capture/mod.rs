//! The probes' side of `gpulap capture`.

pub mod progress;

use std::sync::LazyLock;
use std::{env, fs};

pub use gpulap_capture::{CaptureRequest, Wanted};

/// Why a dispatch cannot be captured. It completes the sentence "it was not captured because".
pub type Refusal = String;

/// The reason that is recorded when a snapshot starts, in case the program ends before it is done.
pub const UNFINISHED: &str = "the program ended before its snapshot was written";

/// The dispatches that this process was asked to capture, if any.
pub fn request() -> Option<&'static CaptureRequest> {
    static REQUEST: LazyLock<Option<CaptureRequest>> =
        LazyLock::new(|| CaptureRequest::from_variables(env::var_os));
    REQUEST.as_ref()
}

/// Records why an execution has no snapshot. The record is ignored if a snapshot is written later.
pub fn record_failure(wanted: Wanted, kernel: &str, reason: &str) {
    if let Some(request) = request() {
        let _ = fs::write(request.failure_file(wanted), format!("{kernel}: {reason}"));
    }
}
