//! Jobs that are on the device.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use smallvec::SmallVec;

use super::{Job, Scheduler, Signal, Task};
use crate::drivers::{Batch, Measurement, Point};
use crate::sync::{DeviceProgress, Promise, Turn};
use crate::{Error, ErrorKind, Result};

pub(super) type Points = SmallVec<[Point; 2]>;

pub(super) struct Flight {
    pub tick: u64,
    /// What the device waited for first, and so has ended when this has.
    after: Points,
    measurement: Option<Box<dyn Measurement>>,
    job: Job,
}

#[derive(Default)]
pub(super) struct HardwareQueue {
    /// The last tick submitted. Held while submitting.
    ticks: Mutex<u64>,
    pub state: Mutex<QueueState>,
    /// Wakes the watcher.
    pub changed: Condvar,
}

#[derive(Default)]
pub(super) struct QueueState {
    /// By rising tick.
    pub flights: VecDeque<Flight>,
    /// Someone who is not in the driver waits for the ticks up to this one.
    pub urged: u64,
    pub watcher: Option<JoinHandle<()>>,
    /// The watcher sleeps until it is woken.
    pub dormant: bool,
    pub closing: bool,
}

impl Scheduler {
    /// Hands a job to the device. Returns it if the driver refuses.
    pub(super) fn launch(
        self: &Arc<Self>,
        mut job: Job,
        mut waits: Points,
        spare_queue: usize,
        turn: &Turn,
    ) -> Option<Job> {
        // The latest on each timeline covers the others.
        waits.sort_unstable_by_key(|point| (point.timeline, u64::MAX - point.tick));
        waits.dedup_by_key(|point| point.timeline);
        let (timeline, commands) = match (&job.task, &waits[..]) {
            (Task::Device(work), _) => (work.hardware_queue, &work.natives[..]),
            // It ends when its one wait does, which the device need not know.
            (_, &[point]) if point.timeline < self.hardware_queues.len() => {
                let flight =
                    Flight { tick: point.tick, after: Points::new(), measurement: None, job };
                self.board(point.timeline, flight, turn);
                return None;
            }
            _ => (spare_queue, &[][..]),
        };
        waits.retain(|point| point.timeline != timeline);

        let mut ticks = self.hardware_queues[timeline].ticks.lock();
        let point = Point { timeline, tick: *ticks + 1 };
        let labels = job.labels.as_deref().unwrap_or_default();
        // SAFETY: the commands were encoded for this hardware queue, and the flight keeps all that
        // they use. The lock makes this the queue's only submitter, and the tick its next.
        match unsafe { self.native.submit(&Batch { point, waits: &waits, commands, labels }) } {
            Ok(measurement) => {
                *ticks = point.tick;
                self.board(
                    timeline,
                    Flight { tick: point.tick, after: waits, measurement, job },
                    turn,
                );
                None
            }
            Err(cause) => {
                let (scheduler, noted) = (Arc::clone(self), cause.clone());
                turn.later(move || scheduler.note(&noted));
                std::mem::replace(&mut job.task, Task::Refused(cause)).discard(turn);
                Some(job)
            }
        }
    }

    fn board(self: &Arc<Self>, timeline: usize, flight: Flight, turn: &Turn) {
        let queue = &self.hardware_queues[timeline];
        let mut state = queue.state.lock();
        let point = Point { timeline, tick: flight.tick };
        for Signal { timepoint, .. } in &flight.job.signals {
            let promise = Promise { device: self.clone(), point };
            timepoint.timeline.promise(timepoint.value, promise, turn);
        }
        let position = match state.flights.back() {
            Some(last) if last.tick > point.tick => {
                state.flights.partition_point(|earlier| earlier.tick <= point.tick)
            }
            _ => state.flights.len(),
        };
        state.flights.insert(position, flight);
        if state.watcher.is_none() {
            state.watcher = self.spawn_watcher(timeline);
        } else if state.dormant || state.urged >= point.tick {
            queue.changed.notify_one();
        }
    }

    pub(super) fn poll_queue(&self, timeline: usize) {
        if self.hardware_queues[timeline].state.lock().flights.is_empty() {
            // Another thread may have taken the last, and not have ended it yet.
            drop(self.landing.lock());
            return;
        }
        match self.lost().map_or_else(|| self.native.reached(timeline), |it| Err(it.clone())) {
            Ok(tick) => self.land(Point { timeline, tick }, &Ok(())),
            Err(cause) => self.note(&cause),
        }
    }

    /// If an error means that the device is lost, fails all that is pending.
    fn note(&self, cause: &Error) {
        if cause.kind() == ErrorKind::DeviceLost {
            let _turn = Turn::begin();
            let cause = self.lost.get_or_init(|| cause.clone());
            for timeline in 0..self.hardware_queues.len() {
                self.land(Point { timeline, tick: u64::MAX }, &Err(cause.clone()));
            }
            self.orders().iter().for_each(|order| order.cancel(cause));
        }
    }

    fn land(&self, point: Point, outcome: &Result<()>) {
        let turn = Turn::begin();
        let landing = self.landing.lock();
        // A hook that is being told of a time may look at a semaphore.
        if !landing.replace(true) {
            self.end_flights(point, outcome, &turn);
            landing.set(false);
        }
    }

    fn end_flights(&self, point: Point, outcome: &Result<()>, turn: &Turn) {
        let queue = &self.hardware_queues[point.timeline];
        let next = || queue.state.lock().flights.pop_front_if(|flight| flight.tick <= point.tick);
        while let Some(Flight { after, measurement, job, .. }) = next() {
            // Whoever sees this end must also see the end of all that it waited for.
            for &earlier in after.iter().filter(|it| it.timeline < self.hardware_queues.len()) {
                // Later work will not wait for it. A driver's validation must be shown why.
                let _ = self.native.reached(earlier.timeline);
                self.end_flights(earlier, outcome, turn);
            }
            let times = measurement.map(|measurement| measurement.finish(outcome.is_ok()));
            let mut outcome = outcome.clone();
            if let Task::Device(work) = &job.task {
                outcome = outcome.and(work.complete(&times.unwrap_or_default()));
            }
            job.end(outcome, turn);
        }
    }
}

impl DeviceProgress for Scheduler {
    fn device_id(&self) -> u64 {
        self.device_id
    }

    fn wait(&self, point: Point, timeout: Duration) -> Result<()> {
        let is_in_hook = self.landing.is_owned_by_current_thread();
        ensure!(!is_in_hook, Busy, "a hook cannot wait for its device while it is told of a time");
        match self.lost().map_or_else(|| self.native.wait(point, timeout), |it| Err(it.clone())) {
            Ok(true) => self.land(point, &Ok(())),
            Ok(false) => {}
            Err(cause) if cause.kind() == ErrorKind::DeviceLost => self.note(&cause),
            Err(cause) => return Err(cause),
        }
        Ok(())
    }

    fn poll(&self) {
        (0..self.hardware_queues.len()).for_each(|timeline| self.poll_queue(timeline));
    }

    fn wake_watcher(&self, point: Point) {
        self.hardware_queues[point.timeline].urge(point.tick);
    }
}
