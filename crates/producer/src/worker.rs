//! A background thread that runs periodically, and that also takes requests.
//!
//! Only such threads touch the disk or poll a driver, and they block all signals. The program's
//! threads send them requests and wait with a timeout, so `exit` from a signal handler cannot
//! deadlock.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// A handle to the thread. The thread ends soon after the handle is dropped.
pub struct Worker<R> {
    requests: Sender<(R, Option<Sender<()>>)>,
    thread: JoinHandle<()>,
}

impl<R: Send + 'static> Worker<R> {
    /// Calls `work` with each request, and with `None` after each `period` without one.
    pub fn spawn(
        name: &str,
        period: Duration,
        mut work: impl FnMut(Option<R>) + Send + 'static,
    ) -> io::Result<Self> {
        let (requests, inbox) = mpsc::channel::<(R, Option<Sender<()>>)>();
        let run = move || {
            loop {
                match inbox.recv_timeout(period) {
                    Ok((request, done)) => {
                        work(Some(request));
                        done.map(|done| done.send(()));
                    }
                    Err(RecvTimeoutError::Timeout) => work(None),
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        };
        let spawn = || thread::Builder::new().name(name.into()).spawn(run);
        Ok(Self { requests, thread: gpulap_os::with_signals_blocked(spawn)? })
    }

    /// Sends a request without waiting for it.
    pub fn send(&self, request: R) {
        let _ = self.requests.send((request, None));
    }

    /// Sends a request, and returns whether it was carried out within `timeout`.
    pub fn send_and_wait(&self, request: R, timeout: Duration) -> bool {
        if gpulap_os::are_other_threads_killed() {
            return false;
        }
        let (done, reply) = mpsc::channel();
        self.requests.send((request, Some(done))).is_ok() && reply.recv_timeout(timeout).is_ok()
    }

    /// Ends the thread, and waits for that.
    pub fn join(self) {
        drop(self.requests);
        let _ = self.thread.join();
    }
}
