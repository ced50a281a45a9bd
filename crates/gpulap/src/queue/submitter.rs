//! Submitting to a queue, for the caller's queues and the runtime's own alike.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Affinity;
use crate::commands::{List, Target};
use crate::device_core::Core;
use crate::drivers::Work;
use crate::hook::Hooked;
use crate::profile::Observers;
use crate::schedule::{Job, Order};
use crate::sync::Turn;
use crate::{Buffer, CommandBuffer, Commands, Device, LaneKind, QueueId, Result, Timepoint};

/// Dropping it closes the queue.
pub(crate) struct Submitter {
    pub observers: Arc<Observers>,
    pub core: Arc<Core>,
    pub order: Arc<Order>,
    pub lane: usize,
    dispatches: AtomicU64,
    /// Hooks are told of the caller's queues only.
    is_callers: bool,
}

impl Submitter {
    /// `affinity` has one of the device's lanes at least.
    pub fn new(device: &Device, affinity: Affinity) -> Self {
        let core = device.core();
        let lanes = core.capabilities.lanes.iter().enumerate();
        let mut allowed = lanes.filter(|&(number, _)| affinity.contains(number)).peekable();
        // Lanes are listed with the most able first.
        let kind = allowed.peek().map(|(_, lane)| lane.kind);
        let best: Vec<usize> =
            allowed.filter(|(_, it)| Some(it.kind) == kind).map(|it| it.0).collect();
        let turn = core.queues_made.fetch_add(1, Relaxed);
        Self::on_lane(core, device.observers(), best[turn % best.len()], true)
    }

    /// A queue for the steps of one of this one's operations.
    pub fn for_steps(core: &Arc<Core>, observers: &Arc<Observers>, lane: usize) -> Self {
        Self::on_lane(core, observers, lane, false)
    }

    fn on_lane(
        core: &Arc<Core>,
        observers: &Arc<Observers>,
        lane: usize,
        is_callers: bool,
    ) -> Self {
        let order = Order::open(&core.scheduler, core.capabilities.lanes[lane].hardware_queue);
        Self {
            observers: Arc::clone(observers),
            core: Arc::clone(core),
            order,
            lane,
            dispatches: AtomicU64::new(0),
            is_callers,
        }
    }

    /// Submits a job that holds no buffers, or whose preparation the caller has announced.
    pub fn submit(&self, job: Job) -> Timepoint {
        self.order.submit(job, &Turn::begin())
    }

    /// Submits a job that runs a list, which is `reusable`'s if there is one.
    pub fn execute(
        &self,
        mut job: Job,
        list: &Arc<List>,
        table: &[&Buffer],
        reusable: Option<&CommandBuffer>,
    ) -> Result<Timepoint> {
        let core = &self.core;
        ensure!(list.device_id == core.id, InvalidArgument, "the commands are another device's");
        let lane = self.lane_for(list)?;
        let hardware_queue = core.capabilities.lanes[lane].hardware_queue;
        let target = Target { core, order: &self.order, lane, hardware_queue };
        let (timer, hooks) = self.observers.current();
        let index = self.dispatches.fetch_add(list.own_dispatches, Relaxed);

        let _preparing = self.order.prepare();
        let loaded = match hooks.filter(|_| list.own_dispatches > 0) {
            None => target.load(&mut job, list, table, reusable, timer, None),
            Some(hooks) => {
                Hooked::expand(hooks, &target, (list, table), index).and_then(|(list, hooked)| {
                    target.load(&mut job, &list, &[], None, timer, Some(Arc::new(hooked)))
                })
            }
        };
        if loaded.is_err() {
            // Unless another thread has counted on from it, a refused submission leaves no gap.
            let counted = index + list.own_dispatches;
            let _ = self.dispatches.compare_exchange(counted, index, Relaxed, Relaxed);
        }
        loaded.map(|()| self.submit(job))
    }

    /// Submits a copy, with no waits or signals.
    pub fn copy(&self, source: &Buffer, target: &Buffer) -> Result<Timepoint> {
        let mut commands = Commands::new(&self.core);
        commands.copy(source, target)?;
        self.execute(Job::default(), &commands.into_list(), &[], None)
    }

    /// Refuses a queue that cannot even copy.
    pub fn ensure_can_transfer(&self) -> Result<()> {
        let (lane, kind) = (self.lane, self.core.capabilities.lanes[self.lane].kind);
        ensure!(
            kind != LaneKind::Sparse,
            Unsupported,
            "the queue is on lane {lane}, which only binds memory; use a compute or transfer lane"
        );
        Ok(())
    }

    /// The queue's own lane, unless that cannot run a built-in kernel which the list needs.
    fn lane_for(&self, list: &List) -> Result<usize> {
        let (lane, lanes) = (self.lane, &self.core.capabilities.lanes);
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
        Ok(if list.work.intersects(Work::KERNELS | Work::TIMESTAMPS) {
            FIRST_COMPUTE_LANE
        } else {
            lane
        })
    }
}

impl Drop for Submitter {
    fn drop(&mut self) {
        let observers = self.is_callers.then(|| Arc::clone(&self.observers));
        let id = QueueId(self.order.id);
        self.order.close(move || observers.iter().for_each(|it| it.queue_destroyed(id)));
    }
}
