//! Takes operations from their submission to their end.
//!
//! A [`PendingQueue`] holds a queue's operations until the device can wait for all that they wait
//! for. So a driver never sees a wait before its signal, which could block a hardware queue that
//! lanes share, and work that depends on a failure never starts. The [`Scheduler`] then tracks them
//! while they are in flight, and *retires* them once the device has run them.
//!
//! Locks are taken in this order: `retiring`, a pending queue, a hardware queue's `ticks`, its
//! `state`; and then, one at a time, timelines, buffers and pools.

mod in_flight;
mod job;
mod pending;
mod watcher;
mod workers;

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
pub(crate) use job::{Completion, DeviceWork, Job, Signal, Task};
use parking_lot::{Condvar, Mutex, ReentrantMutex, RwLock};
pub(crate) use pending::PendingQueue;

use self::in_flight::HardwareQueue;
use self::workers::Workers;
pub(crate) use self::workers::catch_panic;
use crate::drivers::{NativeDevice, Point};
use crate::sync::{DeferScope, DeviceSignal};
use crate::{Error, Timepoint};

/// Schedules one device's operations.
pub(crate) struct Scheduler {
    device_id: u64,
    native: Arc<dyn NativeDevice>,
    hardware_queues: Box<[HardwareQueue]>,
    /// Held while jobs are retired, so that they end in order. The flag detects reentry.
    retiring: ReentrantMutex<Cell<bool>>,
    lost: OnceLock<Error>,
    /// The imported timelines, keyed by the other device's id and hardware queue.
    imported: RwLock<HashMap<(u64, usize), usize>>,
    /// Every queue that is open or still has work.
    queues: Mutex<HashMap<u64, Arc<PendingQueue>>>,
    queue_ended: Condvar,
    workers: Workers,
}

impl Scheduler {
    pub fn new(device_id: u64, native: Arc<dyn NativeDevice>) -> Arc<Self> {
        let lanes = &native.capabilities().lanes;
        let count = lanes.iter().map(|lane| lane.hardware_queue + 1).max().unwrap_or(0);
        Arc::new(Self {
            device_id,
            hardware_queues: (0..count).map(|_| HardwareQueue::default()).collect(),
            native,
            retiring: ReentrantMutex::default(),
            lost: OnceLock::new(),
            imported: RwLock::default(),
            queues: Mutex::default(),
            queue_ended: Condvar::new(),
            workers: Workers::default(),
        })
    }

    /// Returns the cause if the device is lost.
    pub fn lost(&self) -> Option<&Error> {
        self.lost.get()
    }

    /// Lets this device wait for `other` without the host. Returns whether it now can.
    pub fn link(&self, other: &Self) -> bool {
        let mut imported = self.imported.write();
        (0..other.hardware_queues.len()).all(|queue| {
            let key = (other.device_id, queue);
            let known = imported.get(&key).copied();
            let timeline = known.or_else(|| self.native.import_timeline(&*other.native, queue));
            timeline.map(|timeline| imported.insert(key, timeline)).is_some()
        })
    }

    /// Returns the point that this device must wait for, or `None` if it cannot wait directly.
    fn translate(&self, signal: &DeviceSignal) -> Option<Point> {
        let DeviceSignal { device, point } = signal;
        if device.device_id() == self.device_id {
            return Some(*point);
        }
        let timeline = *self.imported.read().get(&(device.device_id(), point.timeline))?;
        Some(Point { timeline, tick: point.tick })
    }

    /// Returns the end of each queue's work, except parked jobs.
    pub fn tails(&self) -> Vec<Timepoint> {
        self.queues().iter().map(|queue| queue.tail()).collect()
    }

    /// Cancels the parked jobs, waits for all others, and joins the threads.
    ///
    /// Every queue must be closed, and this must not be one of the scheduler's own threads.
    pub fn close(&self) {
        let cause = error!(Cancelled, "the device was closed while this waited for a semaphore");
        self.queues().iter().for_each(|queue| queue.cancel(&cause));
        self.hardware_queues.iter().for_each(|queue| queue.wake(u64::MAX));
        self.queue_ended.wait_while(&mut self.queues.lock(), |queues| !queues.is_empty());
        self.workers.join();
        self.hardware_queues.iter().for_each(HardwareQueue::join_watcher);
    }

    /// Whether calling [`Self::close`] here could deadlock by waiting for this thread.
    pub fn is_busy_on_this_thread() -> bool {
        DeferScope::is_active() || workers::is_worker()
    }

    fn queues(&self) -> Vec<Arc<PendingQueue>> {
        self.queues.lock().values().cloned().collect()
    }
}
