//! Blocking waits for timepoints.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::{DeferScope, Status, Timepoint};
use crate::Result;

/// A thread that waits in the driver checks this often whether a semaphore has failed.
const WAIT_SLICE: Duration = Duration::from_millis(20);

type Timepoints<'a> = SmallVec<[&'a Timepoint; 4]>;

/// Blocks until all of `timepoints` are reached, or one has failed.
///
/// After `timeout` it fails with [`ErrorKind::TimedOut`](crate::ErrorKind::TimedOut).
pub fn wait_all<'a>(
    timepoints: impl IntoIterator<Item = &'a Timepoint>,
    timeout: Option<Duration>,
) -> Result<()> {
    let _span = tracing::trace_span!("wait_all").entered();
    let mut left = Timepoints::from_iter(timepoints);
    let mut waiter = Waiter::new(timeout);
    loop {
        DeferScope::run_deferred();
        let mut on_device = None;
        let mut failure = None;
        left.retain(|timepoint| match timepoint.status() {
            Status::Ended(outcome) => {
                failure = failure.take().or(outcome.err());
                false
            }
            Status::InFlight(signal) => {
                on_device = Some(signal);
                true
            }
            Status::Queued | Status::Unknown => true,
        });
        match (failure, on_device) {
            (Some(cause), _) => return Err(cause),
            _ if left.is_empty() => return Ok(()),
            // Waiting in the driver avoids waking a second thread.
            (None, Some(signal)) => {
                signal.device.wait(signal.point, waiter.remaining(&left)?.min(WAIT_SLICE))?;
            }
            (None, None) => waiter.park(&left, is_in_flight)?,
        }
    }
}

/// Blocks until one of `timepoints` is reached or has failed, and returns its index.
///
/// After `timeout` it fails with [`ErrorKind::TimedOut`](crate::ErrorKind::TimedOut).
pub fn wait_any<'a>(
    timepoints: impl IntoIterator<Item = &'a Timepoint>,
    timeout: Option<Duration>,
) -> Result<usize> {
    let _span = tracing::trace_span!("wait_any").entered();
    let all = Timepoints::from_iter(timepoints);
    let mut waiter = Waiter::new(timeout);
    ensure!(!all.is_empty(), InvalidArgument, "a wait for any of no timepoints would never end");
    loop {
        DeferScope::run_deferred();
        for (position, timepoint) in all.iter().enumerate() {
            if timepoint.is_reached()? {
                return Ok(position);
            }
        }
        waiter.park(&all, |_| false)?;
    }
}

impl Timepoint {
    /// Blocks until the timepoint is reached, or the work that signals it is in flight.
    pub(crate) fn wait_until_started(&self) -> Result<()> {
        let mut waiter = Waiter::new(None);
        loop {
            DeferScope::run_deferred();
            match self.status() {
                Status::Ended(outcome) => return outcome,
                Status::InFlight(_) => return Ok(()),
                Status::Queued | Status::Unknown => waiter.park(&[self], is_in_flight)?,
            }
        }
    }
}

fn is_in_flight(status: &Status) -> bool {
    matches!(status, Status::InFlight(_))
}

struct Waiter {
    /// The deadline and the timeout. `None` if there is no timeout, or it overflows the clock.
    deadline: Option<(Instant, Duration)>,
    /// Whether the time has run out, and the device has had its last poll.
    expired: bool,
}

impl Waiter {
    fn new(timeout: Option<Duration>) -> Self {
        let deadline = timeout.and_then(|it| Some((Instant::now().checked_add(it)?, it)));
        Self { deadline, expired: false }
    }

    /// Returns how much longer the wait may block.
    fn remaining(&mut self, left: &[&Timepoint]) -> Result<Duration> {
        let Some((deadline, timeout)) = self.deadline else { return Ok(Duration::MAX) };
        ensure!(!self.expired, TimedOut, "after {timeout:?}, it is still waiting for {left:?}");
        let remaining = deadline.saturating_duration_since(Instant::now());
        self.expired = remaining.is_zero();
        Ok(remaining)
    }

    /// Sleeps until a status changes, unless one is already `Ended` or accepted by `suffices`.
    fn park(&mut self, timepoints: &[&Timepoint], suffices: fn(&Status) -> bool) -> Result<()> {
        let remaining = self.remaining(timepoints)?;
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let must_sleep = timepoints.iter().all(|Timepoint { timeline, value }| {
            let status = timeline.listen(*value, &waker, suffices);
            let sleeps = !matches!(status, Status::Ended(_)) && !suffices(&status);
            if let (true, Status::InFlight(signal)) = (sleeps, status) {
                signal.wake_watcher();
            }
            sleeps
        });
        if must_sleep {
            thread::park_timeout(remaining.min(Duration::from_secs(3600)));
        }
        timepoints
            .iter()
            .for_each(|Timepoint { timeline, value }| timeline.unlisten(*value, &waker));
        Ok(())
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
