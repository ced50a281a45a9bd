//! The thread that moves one device's finished work into the recording.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use gpulap_trace::host::now_ns;

use crate::{Worker, guard};

/// How often a source is polled.
const POLL_PERIOD: Duration = Duration::from_millis(25);

/// How long unfinished work may delay the program's exit, or the destruction of its device.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// How much longer it may take to encode the work that has finished by then.
const ENCODE_TIMEOUT: Duration = Duration::from_secs(5);

/// A submit call has this long to hand over its work.
const SUBMIT_GRACE_NS: u64 = 100_000_000;

/// A device or driver that must be polled for results. Only the collector's thread calls it.
pub trait Source: Send + Sync + 'static {
    /// Records the work that has finished, without waiting.
    fn collect(&self);

    /// Records all work, and waits no longer than `timeout` for what has not finished.
    fn drain(&self, timeout: Duration);

    /// The host time at which the oldest work that is not yet recorded was submitted.
    fn oldest_pending_ns(&self) -> Option<u64>;
}

enum Request {
    Drain,
    Resume,
}

/// Polls a [`Source`] until it is dropped.
pub struct Collector {
    worker: Worker<Request>,
    collected_until_ns: Arc<AtomicU64>,
}

impl Collector {
    pub(crate) fn spawn(source: Arc<dyn Source>) -> io::Result<Self> {
        let collected_until_ns = Arc::<AtomicU64>::default();
        let progress = Arc::clone(&collected_until_ns);
        let collect = move |source: &dyn Source| {
            let began_ns = now_ns().saturating_sub(SUBMIT_GRACE_NS);
            source.collect();
            progress
                .fetch_max(source.oldest_pending_ns().unwrap_or(began_ns).min(began_ns), Release);
        };
        let mut is_drained = false;
        let work = move |request| match request {
            None if is_drained => {}
            None => _ = guard(|| collect(&*source)),
            Some(Request::Resume) => is_drained = false,
            Some(Request::Drain) => {
                is_drained = true;
                guard(|| source.drain(DRAIN_TIMEOUT));
            }
        };
        Worker::spawn("gpulap-collect", POLL_PERIOD, work)
            .map(|worker| Self { worker, collected_until_ns })
    }

    /// All work that was submitted before this host time is recorded.
    pub(crate) fn collected_until_ns(&self) -> u64 {
        self.collected_until_ns.load(Acquire)
    }

    /// Drains the source and stops polling it, because its driver may be about to unload.
    /// Returns whether the drain ended in time.
    pub(crate) fn drain(&self) -> bool {
        self.worker.send_and_wait(Request::Drain, DRAIN_TIMEOUT + ENCODE_TIMEOUT)
    }

    pub(crate) fn resume(&self) {
        self.worker.send(Request::Resume);
    }
}
