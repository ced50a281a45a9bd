//! An operation that has been submitted.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::drivers::NativeCommands;
use crate::memory::BufferUse;
use crate::sync::{DeferScope, Status};
use crate::{Error, Result, Semaphore, Timepoint};

/// Lives as long as a submission is pending, and receives its dispatch times when it ends.
pub(crate) trait Completion: Send + Sync {
    /// `times` has the nanoseconds of each dispatch. An error fails the operation.
    fn complete(&self, times: &[Option<u64>]) -> Result<()>;

    /// Keeps the caller's objects alive until no lock is held, since they may own the queue.
    fn defer_drop(&self, _turn: &DeferScope) {}
}

/// A driver's commands for one execution.
pub(crate) struct DeviceWork {
    pub hardware_queue: usize,
    pub natives: SmallVec<[Arc<dyn NativeCommands>; 2]>,
    pub completions: SmallVec<[Arc<dyn Completion>; 2]>,
}

impl DeviceWork {
    pub(super) fn complete(&self, times: &[Option<u64>]) -> Result<()> {
        self.completions.iter().try_for_each(|completion| completion.complete(times))
    }
}

/// What an operation does.
#[derive(Default)]
pub(crate) enum Task {
    /// The operation only passes its waits on to its signals.
    #[default]
    Nothing,
    Device(DeviceWork),
    Host(Box<dyn FnOnce() -> Result<()> + Send>),
    /// The driver rejected the submission.
    Refused(Error),
}

impl Task {
    /// Drops the task. The caller's objects may own this queue, so they go once no lock is held.
    pub(super) fn discard(self, scope: &DeferScope) {
        match self {
            Self::Host(never_run) => scope.defer(move || drop(never_run)),
            Self::Device(work) => work.completions.iter().for_each(|it| it.defer_drop(scope)),
            Self::Nothing | Self::Refused(_) => {}
        }
    }
}

pub(crate) struct Signal {
    pub timepoint: Timepoint,
    /// Keeps a caller's semaphore from counting as abandoned.
    pub _semaphore: Option<Semaphore>,
}

/// It is kept in a box, because it is large and changes hands a dozen times.
#[derive(Default)]
pub(crate) struct Job {
    pub task: Task,
    /// Once the job is sequenced, its last wait is the end of the previous job on the queue.
    pub waits: SmallVec<[Timepoint; 2]>,
    pub signals: SmallVec<[Signal; 2]>,
    pub uses: SmallVec<[BufferUse; 4]>,
    pub labels: Option<Arc<[String]>>,
}

impl Job {
    /// Releases the job's buffers, and only then signals that it has ended.
    pub(super) fn end(mut self: Box<Self>, outcome: Result<()>, scope: &DeferScope) {
        let Self { task, waits, signals, uses, .. } = &mut *self;
        std::mem::take(task).discard(scope);
        uses.clear();
        // A wait that was left to the device may have failed since.
        let failure = waits.iter().find_map(|wait| match wait.status() {
            Status::Ended(Err(cause)) => Some(cause),
            _ => None,
        });
        let failure = outcome.err().or(failure);
        // The queue's own signal is the last, and is what most callers wait for.
        for Signal { timepoint: Timepoint { timeline, value }, .. } in signals {
            match &failure {
                Some(cause) => timeline.fail(cause.clone(), scope),
                None => drop(timeline.reach(*value, scope)),
            }
        }
    }
}
