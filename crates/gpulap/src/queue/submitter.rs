//! Submits jobs, both for the caller's queues and for the runtime's internal ones.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Affinity;
use crate::commands::{List, SubmitTarget};
use crate::device_core::Core;
use crate::drivers::Work;
use crate::hook::Hooked;
use crate::profile::Observers;
use crate::schedule::{Job, PendingQueue};
use crate::sync::DeferScope;
use crate::{Buffer, CommandBuffer, Commands, Device, LaneKind, QueueId, Result, Timepoint};

/// The submitting side of a queue. Dropping it closes the queue.
pub(crate) struct Submitter {
    pub observers: Arc<Observers>,
    pub core: Arc<Core>,
    pub pending: Arc<PendingQueue>,
    pub lane: usize,
    dispatches: AtomicU64,
    /// Whether this is one of the caller's queues. Hooks are not told about internal ones.
    is_callers: bool,
}

impl Submitter {
    /// `affinity` must contain at least one of the device's lanes.
    pub fn new(device: &Device, affinity: Affinity) -> Self {
        let core = device.core();
        let lanes = core.capabilities.lanes.iter().enumerate();
        let mut allowed = lanes.filter(|&(number, _)| affinity.contains(number)).peekable();
        // The most capable lanes are listed first.
        let kind = allowed.peek().map(|(_, lane)| lane.kind);
        let best: Vec<usize> =
            allowed.filter(|(_, it)| Some(it.kind) == kind).map(|it| it.0).collect();
        let number = core.queues_made.fetch_add(1, Relaxed);
        Self::on_lane(core, device.observers(), best[number % best.len()], true)
    }

    /// Creates an internal queue for the steps of one operation.
    pub fn for_steps(core: &Arc<Core>, observers: &Arc<Observers>, lane: usize) -> Self {
        Self::on_lane(core, observers, lane, false)
    }

    fn on_lane(
        core: &Arc<Core>,
        observers: &Arc<Observers>,
        lane: usize,
        is_callers: bool,
    ) -> Self {
        let pending =
            PendingQueue::open(&core.scheduler, core.capabilities.lanes[lane].hardware_queue);
        Self {
            observers: Arc::clone(observers),
            core: Arc::clone(core),
            pending,
            lane,
            dispatches: AtomicU64::new(0),
            is_callers,
        }
    }

    /// Submits a job. If it holds buffers, the caller must hold a guard from
    /// [`PendingQueue::prepare`].
    pub fn submit(&self, job: Box<Job>) -> Timepoint {
        self.pending.submit(job, &DeferScope::begin())
    }

    /// Submits a job that runs a list. If `reusable` is given, the list is that command buffer's.
    pub fn execute(
        &self,
        mut job: Box<Job>,
        list: &Arc<List>,
        table: &[&Buffer],
        reusable: Option<&CommandBuffer>,
    ) -> Result<Timepoint> {
        let core = &self.core;
        ensure!(list.device_id == core.id, InvalidArgument, "the commands are another device's");
        let lane = self.lane_for(list)?;
        let hardware_queue = core.capabilities.lanes[lane].hardware_queue;
        let target = SubmitTarget { core, pending: &self.pending, lane, hardware_queue };
        let (timer, hooks) = self.observers.current();
        let index = self.dispatches.fetch_add(list.own_dispatches, Relaxed);

        let _preparing = self.pending.prepare();
        let loaded = match hooks.filter(|_| list.own_dispatches > 0) {
            None => target.load(&mut job, list, table, reusable, timer, None),
            Some(hooks) => {
                Hooked::expand(hooks, &target, (list, table), index).and_then(|(list, hooked)| {
                    target.load(&mut job, &list, &[], None, timer, Some(Arc::new(hooked)))
                })
            }
        };
        if loaded.is_err() {
            // Undo the count of a rejected submission, unless another thread has added to it since.
            let counted = index + list.own_dispatches;
            let _ = self.dispatches.compare_exchange(counted, index, Relaxed, Relaxed);
        }
        loaded.map(|()| self.submit(job))
    }

    /// Submits a copy, with no waits or signals.
    pub fn copy(&self, source: &Buffer, target: &Buffer) -> Result<Timepoint> {
        let mut commands = Commands::new(&self.core);
        commands.copy(source, target)?;
        self.execute(Box::default(), &commands.into_list(), &[], None)
    }

    /// Fails if the queue's lane cannot run transfers.
    pub fn ensure_can_transfer(&self) -> Result<()> {
        let lane = self.lane;
        let kind = self.core.capabilities.lanes[self.lane].kind;
        ensure!(
            kind != LaneKind::Sparse,
            Unsupported,
            "the queue is on lane {lane}, which only binds memory; use a compute or transfer lane"
        );
        Ok(())
    }

    /// Returns the queue's lane, or a compute lane if the list needs a built-in kernel.
    fn lane_for(&self, list: &List) -> Result<usize> {
        let lane = self.lane;
        let lanes = &self.core.capabilities.lanes;
        if lanes[lane].kind == LaneKind::Compute || list.work.is_empty() {
            return Ok(lane);
        }
        self.ensure_can_transfer()?;
        ensure!(
            list.own_dispatches == 0,
            Unsupported,
            "the queue is on lane {lane}, which only transfers; dispatch on a compute lane"
        );
        const FIRST_COMPUTE_LANE: usize = 0;
        Ok(if list.work.intersects(Work::KERNELS | Work::TIMESTAMPS | Work::IMAGES) {
            FIRST_COMPUTE_LANE
        } else {
            lane
        })
    }
}

impl Drop for Submitter {
    fn drop(&mut self) {
        let observers = self.is_callers.then(|| Arc::clone(&self.observers));
        let id = QueueId(self.pending.id);
        self.pending.close(move || observers.iter().for_each(|it| it.queue_destroyed(id)));
    }
}
