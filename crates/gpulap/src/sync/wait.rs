//! Blocking until timepoints come.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::{Status, Timepoint, Turn};
use crate::Result;

/// A thread that waits in the driver looks this often whether a semaphore has failed meanwhile.
const SLICE: Duration = Duration::from_millis(20);

type Few<'a> = SmallVec<[&'a Timepoint; 4]>;

/// Blocks until all of `timepoints` have come, or one has failed.
///
/// After `timeout` it fails with [`ErrorKind::TimedOut`](crate::ErrorKind::TimedOut).
pub fn wait_all<'a>(
    timepoints: impl IntoIterator<Item = &'a Timepoint>,
    timeout: Option<Duration>,
) -> Result<()> {
    let _span = tracing::trace_span!("wait_all").entered();
    let (mut left, mut waiter) = (Few::from_iter(timepoints), Waiter::new(timeout));
    loop {
        Turn::settle();
        let (mut on_device, mut failure) = (None, None);
        left.retain(|timepoint| match timepoint.status() {
            Status::Ended(outcome) => {
                failure = failure.take().or(outcome.err());
                false
            }
            Status::Promised(promise) => {
                on_device = Some(promise);
                true
            }
            Status::Announced | Status::Unknown => true,
        });
        match (failure, on_device) {
            (Some(cause), _) => return Err(cause),
            _ if left.is_empty() => return Ok(()),
            // Waiting in the driver spares waking a second thread.
            (None, Some(promise)) => {
                promise.device.wait(promise.point, waiter.patience(&left)?.min(SLICE))?;
            }
            (None, None) => waiter.park(&left, is_promised)?,
        }
    }
}

/// Blocks until one of `timepoints` has come or failed, and returns its position.
///
/// After `timeout` it fails with [`ErrorKind::TimedOut`](crate::ErrorKind::TimedOut).
pub fn wait_any<'a>(
    timepoints: impl IntoIterator<Item = &'a Timepoint>,
    timeout: Option<Duration>,
) -> Result<usize> {
    let _span = tracing::trace_span!("wait_any").entered();
    let (all, mut waiter) = (Few::from_iter(timepoints), Waiter::new(timeout));
    ensure!(!all.is_empty(), InvalidArgument, "a wait for any of no timepoints would never end");
    loop {
        Turn::settle();
        for (position, timepoint) in all.iter().enumerate() {
            if timepoint.is_reached()? {
                return Ok(position);
            }
        }
        waiter.park(&all, |_| false)?;
    }
}

impl Timepoint {
    /// Blocks until it has come, or the work that brings it is on a device.
    pub(crate) fn wait_until_started(&self) -> Result<()> {
        let mut waiter = Waiter::new(None);
        loop {
            Turn::settle();
            match self.status() {
                Status::Ended(outcome) => return outcome,
                Status::Promised(_) => return Ok(()),
                Status::Announced | Status::Unknown => waiter.park(&[self], is_promised)?,
            }
        }
    }
}

fn is_promised(status: &Status) -> bool {
    matches!(status, Status::Promised(_))
}

struct Waiter {
    /// `None` if there is none, or it lies beyond the clock's range.
    deadline: Option<(Instant, Duration)>,
    /// The time has run out, and the device has had a last look.
    expired: bool,
}

impl Waiter {
    fn new(timeout: Option<Duration>) -> Self {
        let deadline = timeout.and_then(|it| Some((Instant::now().checked_add(it)?, it)));
        Self { deadline, expired: false }
    }

    /// How much longer it may block.
    fn patience(&mut self, left: &[&Timepoint]) -> Result<Duration> {
        let Some((deadline, timeout)) = self.deadline else { return Ok(Duration::MAX) };
        ensure!(!self.expired, TimedOut, "after {timeout:?}, it is still waiting for {left:?}");
        let patience = deadline.saturating_duration_since(Instant::now());
        self.expired = patience.is_zero();
        Ok(patience)
    }

    /// Sleeps until a status changes, unless one has ended or `suffices` already.
    fn park(&mut self, timepoints: &[&Timepoint], suffices: fn(&Status) -> bool) -> Result<()> {
        let patience = self.patience(timepoints)?;
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let must_sleep = timepoints.iter().all(|Timepoint { timeline, value }| {
            let status = timeline.listen(*value, &waker, suffices);
            let sleeps = !matches!(status, Status::Ended(_)) && !suffices(&status);
            if let (true, Status::Promised(promise)) = (sleeps, status) {
                promise.wake_watcher();
            }
            sleeps
        });
        if must_sleep {
            thread::park_timeout(patience.min(Duration::from_secs(3600)));
        }
        timepoints.iter().for_each(|Timepoint { timeline, value }| timeline.forget(*value, &waker));
        Ok(())
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
