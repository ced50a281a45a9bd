//! The thread that moves one device's finished work into the recording.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use gpulap_trace::host::now_ns;
use gpulap_trace::period::Period;

use crate::{Worker, guard};

/// How often a source is polled.
const POLL_PERIOD: Duration = Duration::from_millis(25);

/// How long unfinished work may delay the program's exit, or the destruction of its device.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// How much longer it may take to encode the work that has finished by then.
const ENCODE_TIMEOUT: Duration = Duration::from_secs(5);

/// A submit call that began within the recorded period has this long to hand over its work.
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
    is_done: Arc<AtomicBool>,
}

impl Collector {
    pub(crate) fn spawn(source: Arc<dyn Source>, period: Period) -> io::Result<Self> {
        let is_done = Arc::<AtomicBool>::default();
        let done = Arc::clone(&is_done);
        let collect = move |source: &dyn Source| {
            source.collect();
            let is_past = |ns| period.has_ended_by(ns);
            if is_past(now_ns().saturating_sub(SUBMIT_GRACE_NS))
                && source.oldest_pending_ns().is_none_or(is_past)
            {
                done.store(true, Release);
            }
        };
        let mut is_paused = false;
        let work = move |request| match request {
            None if is_paused => {}
            None => _ = guard(|| collect(&*source)),
            Some(Request::Resume) => is_paused = false,
            Some(Request::Drain) => {
                is_paused = true;
                guard(|| source.drain(DRAIN_TIMEOUT));
            }
        };
        Worker::spawn("gpulap-collect", POLL_PERIOD, work).map(|worker| Self { worker, is_done })
    }

    /// Whether the recorded period is over, and all work that was submitted in it is recorded.
    pub(crate) fn is_done(&self) -> bool {
        self.is_done.load(Acquire)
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
