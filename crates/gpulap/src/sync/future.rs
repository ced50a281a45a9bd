//! Awaiting a timepoint.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::Mutex;

use super::{Status, Timepoint};
use crate::Result;

/// The future of a [`Timepoint`]. It needs no particular executor, and never blocks one.
#[must_use = "a future does nothing unless it is awaited"]
pub struct Reached {
    timepoint: Timepoint,
    task: Arc<Task>,
    /// Wakes `task`. Each future has its own, so removing it affects no other future.
    listener: Waker,
}

struct Task(Mutex<Waker>);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        let waker = self.0.lock().clone();
        waker.wake();
    }
}

impl IntoFuture for Timepoint {
    type Output = Result<()>;
    type IntoFuture = Reached;

    fn into_future(self) -> Reached {
        let task = Arc::new(Task(Mutex::new(Waker::noop().clone())));
        Reached { timepoint: self, listener: Waker::from(Arc::clone(&task)), task }
    }
}

impl Future for Reached {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.task.0.lock().clone_from(context.waker());
        let Timepoint { timeline, value } = &self.timepoint;
        match timeline.listen(*value, &self.listener, |_| false) {
            Status::Ended(outcome) => return Poll::Ready(outcome),
            Status::InFlight(signal) => signal.wake_watcher(),
            Status::Queued | Status::Unknown => {}
        }
        Poll::Pending
    }
}

impl Drop for Reached {
    fn drop(&mut self) {
        self.timepoint.timeline.unlisten(self.timepoint.value, &self.listener);
    }
}

impl fmt::Debug for Reached {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Reached").field(&self.timepoint).finish()
    }
}
