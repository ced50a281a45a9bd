//! Jobs that are in flight on the device, and their retirement.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use smallvec::SmallVec;

use super::{Job, Scheduler, Signal, Task};
use crate::drivers::{Batch, Measurement, Point};
use crate::sync::{DeferScope, DeviceProgress, DeviceSignal};
use crate::{Error, ErrorKind, Result};

pub(super) type Points = SmallVec<[Point; 2]>;

pub(super) struct InFlight {
    pub tick: u64,
    /// The points that the device waited for first, which have completed once this job has.
    after: Points,
    measurement: Option<Box<dyn Measurement>>,
    job: Box<Job>,
}

#[derive(Default)]
pub(super) struct HardwareQueue {
    /// The last submitted tick. The lock is held during a submission.
    ticks: Mutex<u64>,
    pub state: Mutex<QueueState>,
    /// Wakes the watcher.
    pub changed: Condvar,
}

#[derive(Default)]
pub(super) struct QueueState {
    /// Sorted by tick.
    pub in_flight: VecDeque<InFlight>,
    /// The highest tick that a waiter outside the driver needs retired promptly.
    pub awaited_tick: u64,
    pub watcher: Option<JoinHandle<()>>,
    /// Whether the watcher is asleep until it is woken.
    pub dormant: bool,
    pub closing: bool,
}

impl Scheduler {
    /// Submits a job to the device. Returns the job if the driver rejects it.
    pub(super) fn launch(
        self: &Arc<Self>,
        mut job: Box<Job>,
        mut waits: Points,
        default_queue: usize,
        scope: &DeferScope,
    ) -> Option<Box<Job>> {
        // The latest point on each timeline covers the earlier ones.
        waits.sort_unstable_by_key(|point| (point.timeline, u64::MAX - point.tick));
        waits.dedup_by_key(|point| point.timeline);
        let (timeline, commands) = match (&job.task, &waits[..]) {
            (Task::Device(work), _) => (work.hardware_queue, &work.natives[..]),
            // An empty job ends together with its only wait, so it needs no submission.
            (_, &[point]) if point.timeline < self.hardware_queues.len() => {
                let submission =
                    InFlight { tick: point.tick, after: Points::new(), measurement: None, job };
                self.track(point.timeline, submission, scope);
                return None;
            }
            _ => (default_queue, &[][..]),
        };
        waits.retain(|point| point.timeline != timeline);

        let mut ticks = self.hardware_queues[timeline].ticks.lock();
        let point = Point { timeline, tick: *ticks + 1 };
        let labels = job.labels.as_deref().unwrap_or_default();
        // SAFETY: the commands were encoded for this hardware queue, and the job keeps alive all
        // that they use. The lock makes this the queue's only submitter, and the tick its next.
        match unsafe { self.native.submit(&Batch { point, waits: &waits, commands, labels }) } {
            Ok(measurement) => {
                *ticks = point.tick;
                self.track(
                    timeline,
                    InFlight { tick: point.tick, after: waits, measurement, job },
                    scope,
                );
                None
            }
            Err(cause) => {
                let scheduler = Arc::clone(self);
                let error = cause.clone();
                scope.defer(move || scheduler.check_for_loss(&error));
                std::mem::replace(&mut job.task, Task::Refused(cause)).discard(scope);
                Some(job)
            }
        }
    }

    fn track(self: &Arc<Self>, timeline: usize, submission: InFlight, scope: &DeferScope) {
        let queue = &self.hardware_queues[timeline];
        let mut state = queue.state.lock();
        let point = Point { timeline, tick: submission.tick };
        for Signal { timepoint, .. } in &submission.job.signals {
            let signal = DeviceSignal { device: self.clone(), point };
            timepoint.timeline.add_signal(timepoint.value, signal, scope);
        }
        let position = match state.in_flight.back() {
            Some(last) if last.tick > point.tick => {
                state.in_flight.partition_point(|earlier| earlier.tick <= point.tick)
            }
            _ => state.in_flight.len(),
        };
        state.in_flight.insert(position, submission);
        if state.watcher.is_none() {
            state.watcher = self.spawn_watcher(timeline);
        } else if state.dormant || state.awaited_tick >= point.tick {
            queue.changed.notify_one();
        }
    }

    pub(super) fn poll_queue(&self, timeline: usize) {
        if self.hardware_queues[timeline].state.lock().in_flight.is_empty() {
            // Another thread may have taken the last job and still be retiring it.
            drop(self.retiring.lock());
            return;
        }
        match self.lost().map_or_else(|| self.native.reached(timeline), |it| Err(it.clone())) {
            Ok(tick) => self.retire(Point { timeline, tick }, &Ok(())),
            Err(cause) => self.check_for_loss(&cause),
        }
    }

    /// If an error means that the device is lost, fails all that is pending.
    fn check_for_loss(&self, cause: &Error) {
        if cause.kind() == ErrorKind::DeviceLost {
            let _turn = DeferScope::begin();
            let cause = self.lost.get_or_init(|| cause.clone());
            for timeline in 0..self.hardware_queues.len() {
                self.retire(Point { timeline, tick: u64::MAX }, &Err(cause.clone()));
            }
            self.queues().iter().for_each(|queue| queue.cancel(cause));
        }
    }

    fn retire(&self, point: Point, outcome: &Result<()>) {
        let scope = DeferScope::begin();
        let retiring = self.retiring.lock();
        // A hook's `completed` may query a semaphore, which would enter here again.
        if !retiring.replace(true) {
            self.retire_through(point, outcome, &scope);
            retiring.set(false);
        }
    }

    fn retire_through(&self, point: Point, outcome: &Result<()>, scope: &DeferScope) {
        let queue = &self.hardware_queues[point.timeline];
        let next = || {
            queue.state.lock().in_flight.pop_front_if(|submission| submission.tick <= point.tick)
        };
        while let Some(InFlight { after, measurement, job, .. }) = next() {
            // Anyone who sees this job end must also see the end of all that it waited for.
            for &earlier in after.iter().filter(|it| it.timeline < self.hardware_queues.len()) {
                // Later work skips this wait, so validation must see the host observe it.
                let _ = self.native.reached(earlier.timeline);
                self.retire_through(earlier, outcome, scope);
            }
            let times = measurement.map(|measurement| measurement.finish(outcome.is_ok()));
            let mut outcome = outcome.clone();
            if let Task::Device(work) = &job.task {
                outcome = outcome.and(work.complete(&times.unwrap_or_default()));
            }
            job.end(outcome, scope);
        }
    }
}

impl DeviceProgress for Scheduler {
    fn device_id(&self) -> u64 {
        self.device_id
    }

    fn wait(&self, point: Point, timeout: Duration) -> Result<()> {
        let is_in_hook = self.retiring.is_owned_by_current_thread();
        ensure!(!is_in_hook, Busy, "a hook cannot wait for its device inside Hook::completed");
        match self.lost().map_or_else(|| self.native.wait(point, timeout), |it| Err(it.clone())) {
            Ok(true) => self.retire(point, &Ok(())),
            Ok(false) => {}
            Err(cause) if cause.kind() == ErrorKind::DeviceLost => self.check_for_loss(&cause),
            Err(cause) => return Err(cause),
        }
        Ok(())
    }

    fn poll(&self) {
        (0..self.hardware_queues.len()).for_each(|timeline| self.poll_queue(timeline));
    }

    fn wake_watcher(&self, point: Point) {
        self.hardware_queues[point.timeline].wake(point.tick);
    }
}
