//! The thread that moves one device's finished work into the recording.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::guard;
use crate::worker::Worker;

/// With the writer's period, this keeps finished work within 250 ms of the disk.
const PERIOD: Duration = Duration::from_millis(25);

/// How long unfinished work may hold up the program's exit, or the destruction of its device.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

/// Encoding what has finished by then may take a while more.
const ENCODING_LIMIT: Duration = Duration::from_secs(5);

/// Something whose results have to be fetched. Only one thread calls it.
pub trait Source: Send + Sync + 'static {
    /// Records what has finished, without waiting.
    fn collect(&self);

    /// Records everything, waiting for unfinished work no longer than `limit`.
    fn drain(&self, limit: Duration);
}

enum Request {
    Drain,
    Resume,
}

/// Polls a [`Source`] until it is dropped.
pub struct Collector(Worker<Request>);

impl Collector {
    pub(crate) fn spawn(source: Arc<dyn Source>) -> io::Result<Self> {
        let mut paused = false;
        let work = move |request| match request {
            None if paused => {}
            None => drop(guard(|| source.collect())),
            Some(Request::Resume) => paused = false,
            Some(Request::Drain) => {
                paused = true;
                guard(|| source.drain(DRAIN_LIMIT));
            }
        };
        Worker::spawn("gpulap-collect", PERIOD, work).map(Self)
    }

    /// Drains the source, and then leaves it alone: its driver may be about to go away.
    /// Returns whether that was done in time.
    pub(crate) fn drain(&self) -> bool {
        self.0.ask(Request::Drain, DRAIN_LIMIT + ENCODING_LIMIT)
    }

    pub(crate) fn resume(&self) {
        self.0.tell(Request::Resume);
    }
}
