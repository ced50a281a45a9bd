//! The thread that keeps a stream on disk up to date.

use std::io;
use std::time::Duration;

use crate::Worker;

/// Together with the collector's period, this puts work on disk within 250 ms of its end.
const PERIOD: Duration = Duration::from_millis(100);

/// How long the program may be kept waiting for the disk, at its start or its end.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// What the thread does after the flush that it is asked for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AfterFlush {
    Continue,
    /// The process is ending, and must not do so in the middle of a periodic write.
    Pause,
}

/// A handle to the thread.
pub struct Writer(Worker<AfterFlush>);

impl Writer {
    /// Starts a thread that calls `flush` every 100 ms.
    pub fn spawn(flush: impl Fn() + Send + 'static) -> io::Result<Self> {
        let mut state = AfterFlush::Continue;
        let work = move |request: Option<AfterFlush>| {
            if request.is_some() || state == AfterFlush::Continue {
                flush();
            }
            state = request.unwrap_or(state);
        };
        Worker::spawn("gpulap-write", PERIOD, work).map(Self)
    }

    /// Ends the thread, and waits for that.
    pub fn join(self) {
        self.0.join();
    }

    pub(crate) fn flush(&self, after: AfterFlush) {
        self.0.send_and_wait(after, FLUSH_TIMEOUT);
    }

    pub(crate) fn resume(&self) {
        self.0.send(AfterFlush::Continue);
    }
}
