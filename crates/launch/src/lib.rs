//! Starts a program with gpulap's probe loaded into it, to [`record()`] or [`capture()`] it.
//!
//! The probe library is embedded in this crate. It is unpacked into a cache folder and named in the
//! program's environment. The launcher and the probe share nothing but files.
//!
//! This crate is internal to gpulap and has no stable API. It prints nothing, and does not assume
//! that it runs in the `gpulap` executable: see [`Caller`].

mod background;
mod capture;
pub mod diagnosis;
pub mod doctor;
mod inject;
mod launcher;
mod os;
mod own;
mod paths;
mod probe;
mod record;

use std::path::PathBuf;
use std::sync::Arc;

pub use background::{BackgroundThread, StopSignal};
pub use capture::{CaptureOptions, Captured, MAX_CAPTURES, Target, capture};
pub use launcher::StartError;
pub use os::LIST_SEPARATOR;
pub use own::OwnRecorder;
pub use paths::is_taken;
pub use probe::EXISTS as HAS_PROBE;
pub use record::bounds::Bounds;
pub use record::folder::Existing;
pub use record::pause::{Switch, switch};
pub use record::replace::{Replacement, ReplacementReport};
pub use record::{FolderContents, RecordOptions, Recorded, record};

/// What this crate needs from the program that uses it.
#[derive(Clone)]
pub struct Caller {
    /// An executable that calls [`serve_if_helper`] as it starts, such as `gpulap`.
    pub helper: PathBuf,
    /// Whether this crate may take over the process's signals for good, and pass them on to the
    /// program. That is only for a process that has started no thread, and exits afterwards.
    pub relays_signals: bool,
    /// Receives each message for the user, from any thread. A message may have several lines.
    pub notify: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Caller {
    fn say(&self, message: &str) {
        (self.notify)(message);
    }
}

/// If this process was started as a [helper](Caller::helper), does that job and exits.
pub fn serve_if_helper() {
    #[cfg(unix)]
    os::serve_if_signal_monitor();
    gpulap_bench::unstable::serve_replay_request();
}
