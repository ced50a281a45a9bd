//! Takes operations from their submission to their end.
//!
//! An [`Order`] holds a queue's operations until the device could wait for all that they wait for.
//! So a driver never sees a wait before its signal, and work that depends on a failure never
//! starts. The [`Scheduler`] then keeps them, as *flights*, until the device has run them.
//!
//! Locks are taken in this order: landing, an order, a hardware queue's ticks, its flights; then,
//! one at a time, timelines, buffers and pools.

mod flights;
mod job;
mod order;
mod watcher;
mod workers;

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
pub(crate) use job::{Completion, DeviceWork, Job, Signal, Task};
pub(crate) use order::Order;
use parking_lot::{Condvar, Mutex, ReentrantMutex, RwLock};

use self::flights::HardwareQueue;
use self::workers::Workers;
pub(crate) use self::workers::catching;
use crate::drivers::{NativeDevice, Point};
use crate::sync::{Promise, Turn};
use crate::{Error, Timepoint};

/// One device's operations.
pub(crate) struct Scheduler {
    device_id: u64,
    native: Arc<dyn NativeDevice>,
    hardware_queues: Box<[HardwareQueue]>,
    /// Held while flights end, so that they end in order. True while they do.
    landing: ReentrantMutex<Cell<bool>>,
    lost: OnceLock<Error>,
    /// For another device's id and hardware queue, the timeline that stands for it here.
    imported: RwLock<HashMap<(u64, usize), usize>>,
    /// Every queue that is open or still has work.
    orders: Mutex<HashMap<u64, Arc<Order>>>,
    order_ended: Condvar,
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
            landing: ReentrantMutex::default(),
            lost: OnceLock::new(),
            imported: RwLock::default(),
            orders: Mutex::default(),
            order_ended: Condvar::new(),
            workers: Workers::default(),
        })
    }

    /// Why the device has stopped working, if it has.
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

    /// What this device must wait for, if it can wait for a promise by itself.
    fn translate(&self, promise: &Promise) -> Option<Point> {
        let Promise { device, point } = promise;
        if device.device_id() == self.device_id {
            return Some(*point);
        }
        let timeline = *self.imported.read().get(&(device.device_id(), point.timeline))?;
        Some(Point { timeline, tick: point.tick })
    }

    /// The end of each queue's work, less what has been set aside.
    pub fn tails(&self) -> Vec<Timepoint> {
        self.orders().iter().map(|order| order.tail()).collect()
    }

    /// Cancels what has been set aside, waits for all else, and ends the threads.
    ///
    /// Every queue has been closed. This is not one of the scheduler's own threads.
    pub fn close(&self) {
        let cause = error!(Cancelled, "the device was closed while this waited for a semaphore");
        self.orders().iter().for_each(|order| order.cancel(&cause));
        self.hardware_queues.iter().for_each(|queue| queue.urge(u64::MAX));
        self.order_ended.wait_while(&mut self.orders.lock(), |orders| !orders.is_empty());
        self.workers.join();
        self.hardware_queues.iter().for_each(HardwareQueue::join_watcher);
    }

    /// Whether [`Self::close`] could wait for this very thread.
    pub fn is_busy_on_this_thread() -> bool {
        Turn::is_active() || workers::is_worker()
    }

    fn orders(&self) -> Vec<Arc<Order>> {
        self.orders.lock().values().cloned().collect()
    }
}
