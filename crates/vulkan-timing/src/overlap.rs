//! Detects when two executions of one command buffer may overlap, and so corrupt each other's
//! times.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ash::prelude::VkResult;
use parking_lot::Mutex;

use crate::gpu::Gpu;
use crate::signal::{Signal, Signals};

/// How far a submission has got.
#[derive(Clone, Copy)]
pub(crate) enum Progress {
    Planned,
    Submitted(Signal),
    /// It has been collected, or the submit call failed.
    Retired,
}

/// The progress of a submission, as others that share a command buffer with it can see it.
pub(crate) struct SubmissionState {
    pub queue: u32,
    pub signals: Arc<Signals>,
    /// Locked while a fence is read, so that it is not reset and reused meanwhile.
    pub progress: Mutex<Progress>,
}

impl SubmissionState {
    fn is_retired(&self) -> bool {
        matches!(*self.progress.lock(), Progress::Retired)
    }

    pub fn has_finished(&self, gpu: &Gpu) -> VkResult<bool> {
        match *self.progress.lock() {
            Progress::Planned => Ok(false),
            // SAFETY: the signal is this queue's, and stays submitted while the lock is held.
            Progress::Submitted(signal) => unsafe { self.signals.is_signalled(gpu, signal) },
            Progress::Retired => Ok(true),
        }
    }
}

/// One execution of a simultaneous-use command buffer.
pub(crate) struct PendingRun {
    state: Arc<SubmissionState>,
    pub concurrent: AtomicBool,
}

/// A command buffer's executions that may still be pending, queue by queue.
#[derive(Default)]
pub(crate) struct PendingRuns(Mutex<Vec<VecDeque<Arc<PendingRun>>>>);

impl PendingRuns {
    /// Adds an execution. If one on another queue has not finished, both are reported as untimed.
    /// They write to the same memory, and we cannot know whether a semaphore keeps them apart.
    pub fn add(&self, gpu: &Gpu, state: &Arc<SubmissionState>) -> Arc<PendingRun> {
        let this =
            Arc::new(PendingRun { state: Arc::clone(state), concurrent: AtomicBool::new(false) });
        let mut queues = self.0.lock();
        for pending_runs in queues.iter_mut() {
            let elsewhere = pending_runs[0].state.queue != state.queue;
            let done = |earlier: &mut Arc<PendingRun>| {
                if elsewhere {
                    earlier.state.has_finished(gpu) == Ok(true)
                } else {
                    earlier.state.is_retired()
                }
            };
            while pending_runs.pop_front_if(done).is_some() {}
            if elsewhere && !pending_runs.is_empty() {
                this.concurrent.store(true, Relaxed);
                // Those before a marked one were marked with it.
                let mut newest_first = pending_runs.iter().rev();
                while newest_first.next().is_some_and(|one| !one.concurrent.swap(true, Relaxed)) {}
            }
        }
        queues.retain(|pending_runs| !pending_runs.is_empty());
        match queues.iter_mut().find(|pending_runs| pending_runs[0].state.queue == state.queue) {
            Some(pending_runs) => pending_runs.push_back(Arc::clone(&this)),
            None => queues.push(VecDeque::from([Arc::clone(&this)])),
        }
        this
    }
}
