//! Semaphores, and the timepoints at which they reach a value.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{DeferScope, Status, Timeline, wait_all};
use crate::{Error, Result};

/// A timeline semaphore: a value that only rises, which operations and threads signal and await.
///
/// It belongs to no device, and a wait may be submitted before its signal. Clones share the value.
/// Once all clones are dropped and no operation is left to signal it, remaining waiters fail with
/// [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
///
/// ```
/// # fn main() -> gpulap::Result<()> {
/// let queue = gpulap::Device::open("default")?.queue();
/// let go = gpulap::Semaphore::new(0);
/// let done = queue.barrier().after(&go.at(1)).submit()?;
/// assert!(!done.is_reached()?);
/// go.signal(1)?;
/// done.wait()
/// # }
/// ```
#[derive(Clone)]
pub struct Semaphore(Arc<Signaller>);

/// The right to signal a timeline. Dropping it cancels the waiters.
struct Signaller(Arc<Timeline>);

impl Drop for Signaller {
    fn drop(&mut self) {
        if Arc::strong_count(&self.0) > 1 {
            let cause = error!(Cancelled, "a semaphore was dropped before it was signalled");
            self.0.fail(cause, &DeferScope::begin());
        }
    }
}

impl Semaphore {
    /// Creates a semaphore with this value.
    pub fn new(value: u64) -> Self {
        Self(Arc::new(Signaller(Arc::new(Timeline::starting_at(value)))))
    }

    /// Returns the timepoint at which the semaphore reaches or passes `value`.
    pub fn at(&self, value: u64) -> Timepoint {
        Timepoint { timeline: Arc::clone(self.timeline()), value }
    }

    /// Returns the current value, or the cause if the semaphore has failed. This does not block.
    pub fn value(&self) -> Result<u64> {
        self.timeline().refresh();
        self.timeline().value()
    }

    /// Raises the value from the host. `value` must be above the current one.
    pub fn signal(&self, value: u64) -> Result<()> {
        let before = self.timeline().reach(value, &DeferScope::begin())?;
        must_rise(before, value)
    }

    /// Fails every wait for a value that has not been reached, and all work that depends on one.
    ///
    /// The waiters get `cause`, unless the semaphore has failed before.
    pub fn fail(&self, cause: Error) {
        self.timeline().fail(cause, &DeferScope::begin());
    }

    /// Fails if an operation could not raise the semaphore to `value`.
    pub(crate) fn check_signal(&self, value: u64) -> Result<()> {
        self.timeline().value().map_or(Ok(()), |present| must_rise(present, value))
    }

    fn timeline(&self) -> &Arc<Timeline> {
        &self.0.0
    }
}

fn must_rise(present: u64, value: u64) -> Result<()> {
    ensure!(
        value > present,
        InvalidArgument,
        "a semaphore at {present} cannot be signalled to {value}; its value must rise"
    );
    Ok(())
}

impl Default for Semaphore {
    fn default() -> Self {
        Self::new(0)
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Semaphore").field(&self.timeline().value()).finish()
    }
}

/// The end of an operation, or a [`Semaphore`] reaching a value.
///
/// Wait for it, `.await` it on any executor, or put an operation [after](crate::Operation::after)
/// it. If it fails, all of those get the cause.
///
/// ```
/// use std::time::Duration;
///
/// let semaphore = gpulap::Semaphore::new(0);
/// let [soon, late] = [semaphore.at(1), semaphore.at(2)];
/// semaphore.signal(1)?;
/// assert_eq!(gpulap::wait_any([&late, &soon], None)?, 1);
/// let error = late.wait_timeout(Duration::ZERO).unwrap_err();
/// assert_eq!(error.kind(), gpulap::ErrorKind::TimedOut);
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone)]
pub struct Timepoint {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) value: u64,
}

impl Timepoint {
    /// Whether the timepoint is reached. Returns the cause if it has failed. This does not block.
    pub fn is_reached(&self) -> Result<bool> {
        if let Status::InFlight(signal) = self.status() {
            signal.device.poll();
        }
        match self.status() {
            Status::Ended(outcome) => outcome.map(|()| true),
            _ => Ok(false),
        }
    }

    /// Blocks until the timepoint is reached.
    pub fn wait(&self) -> Result<()> {
        wait_all([self], None)
    }

    /// Like [`Self::wait`], but may fail with [`ErrorKind::TimedOut`](crate::ErrorKind::TimedOut).
    pub fn wait_timeout(&self, timeout: Duration) -> Result<()> {
        wait_all([self], Some(timeout))
    }

    pub(crate) fn status(&self) -> Status {
        self.timeline.status(self.value)
    }

    pub(crate) fn is_on(&self, timeline: &Arc<Timeline>) -> bool {
        Arc::ptr_eq(&self.timeline, timeline)
    }
}

impl fmt::Debug for Timepoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Timepoint");
        fields.field("value", &self.value).field("now", &self.timeline.value()).finish()
    }
}
