//! Under `gpulap record`, a device records itself, because no probe can see Direct3D 12 or Metal.

use std::collections::VecDeque;
use std::env;
use std::sync::Arc;
use std::time::Duration;

use gpulap_producer::{Collector, Session, Source};
use gpulap_trace::host::now_ns;
use gpulap_trace::options::Timing;
use gpulap_trace::settings::{Settings, VULKAN_LAYER_NAME};
use parking_lot::{Condvar, Mutex};

use super::native;
use crate::Capabilities;
use crate::drivers::journal::Journal;

pub(super) struct Recorder {
    pub journal: Arc<Journal>,
    session: &'static Session,
    in_flight: Arc<InFlight>,
    collector: Arc<Collector>,
}

/// The batches that have been submitted and not yet written. The scheduler writes each as it ends.
#[derive(Default)]
struct InFlight {
    /// Oldest first, which is also the order in which they end.
    submitted_ns: Mutex<VecDeque<u64>>,
    written: Condvar,
}

/// Counts one batch as in flight until it is dropped.
pub(super) struct InFlightGuard(Arc<InFlight>);

impl Recorder {
    /// Returns `None` unless a recording is wanted that the Vulkan layer will not make.
    pub fn start(capabilities: &Capabilities) -> Option<Self> {
        let layers = env::var("VK_INSTANCE_LAYERS").unwrap_or_default();
        let has_layer =
            native::BACKEND == wgpu::Backend::Vulkan && layers.contains(VULKAN_LAYER_NAME);
        if has_layer || Settings::output_from(env::var_os).is_none() {
            return None;
        }
        let session = Session::get();
        if !matches!(session.options.timing, Timing::Auto | Timing::Timestamp) {
            let device = &capabilities.uri;
            session.sink.warn(format!("{device} has only timestamps, whatever --timing says."));
        }
        let journal = Arc::new(Journal::new(capabilities, Arc::clone(session)));
        let in_flight = Arc::<InFlight>::default();
        let collector = session.add_source(in_flight.clone())?;
        Some(Self { journal, session, in_flight, collector })
    }

    /// Returns `None` if a batch that is submitted now is not to be recorded.
    pub fn begin_batch(&self) -> Option<InFlightGuard> {
        if !self.session.accepts_work() {
            return None;
        }
        self.in_flight.submitted_ns.lock().push_back(now_ns());
        Some(InFlightGuard(Arc::clone(&self.in_flight)))
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.session.remove_source(&self.collector, || {});
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        self.0.submitted_ns.lock().pop_front();
        self.0.written.notify_all();
    }
}

impl Source for InFlight {
    fn collect(&self) {}

    fn drain(&self, timeout: Duration) {
        let mut in_flight = self.submitted_ns.lock();
        if self.written.wait_while_for(&mut in_flight, |it| !it.is_empty(), timeout).timed_out() {
            Session::get().sink.stop("the program ended while its GPU work was running".into());
        }
    }

    fn oldest_pending_ns(&self) -> Option<u64> {
        self.submitted_ns.lock().front().copied()
    }
}
