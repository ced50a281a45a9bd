//! A thread that runs for as long as the program does.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// A thread that is told to stop, and is joined, when this handle is dropped.
pub struct BackgroundThread(Option<(Sender<()>, JoinHandle<()>)>);

/// Tells a [`BackgroundThread`] when to stop.
pub struct StopSignal(Receiver<()>);

impl BackgroundThread {
    /// Runs `work` on a new thread.
    pub fn spawn(work: impl FnOnce(StopSignal) + Send + 'static) -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let thread = thread::Builder::new().spawn(move || work(StopSignal(receiver)))?;
        Ok(Self(Some((sender, thread))))
    }
}

impl Drop for BackgroundThread {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

impl StopSignal {
    /// Sleeps for `time` and returns true, or returns false as soon as the thread is to stop.
    pub fn sleep(&self, time: Duration) -> bool {
        self.0.recv_timeout(time) == Err(RecvTimeoutError::Timeout)
    }
}
