//! The thread that ends a hardware queue's flights when no caller does.
//!
//! Waking it for each submission would cost more than the submission. So it only looks now and
//! then, unless it is urged.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::Scheduler;
use super::flights::HardwareQueue;
use crate::drivers::Point;
use crate::sync::DeviceProgress;

const PERIOD: Duration = Duration::from_millis(5);

/// After this many periods without a flight, it sleeps until there is one.
const IDLE_PERIODS: u32 = 200;

/// How long it waits in the driver before it looks whether the device has been lost elsewhere.
const SLICE: Duration = Duration::from_millis(100);

impl HardwareQueue {
    pub(super) fn urge(&self, tick: u64) {
        let mut state = self.state.lock();
        if state.urged < tick {
            state.urged = tick;
            self.changed.notify_one();
        }
    }

    pub(super) fn join_watcher(&self) {
        let mut state = self.state.lock();
        state.closing = true;
        let watcher = state.watcher.take();
        drop(state);
        self.changed.notify_one();
        // It has nothing to hand back, not even a panic.
        let _ = watcher.map(JoinHandle::join);
    }
}

impl Scheduler {
    /// If no thread can be had, the next flight tries again.
    pub(super) fn spawn_watcher(self: &Arc<Self>, timeline: usize) -> Option<JoinHandle<()>> {
        let (scheduler, builder) = (Arc::clone(self), thread::Builder::new());
        builder.name("gpulap-watch".into()).spawn(move || scheduler.watch(timeline)).ok()
    }

    fn watch(&self, timeline: usize) {
        let (queue, mut idle_periods) = (&self.hardware_queues[timeline], 0);
        loop {
            let mut state = queue.state.lock();
            let oldest = state.flights.front().map(|flight| flight.tick);
            idle_periods = if oldest.is_some() { 0 } else { idle_periods + 1 };
            match oldest {
                None if state.closing => return,
                Some(tick) if tick <= state.urged => {
                    drop(state);
                    if self.wait(Point { timeline, tick }, SLICE).is_err() {
                        thread::sleep(PERIOD);
                    }
                }
                None if idle_periods > IDLE_PERIODS => {
                    state.dormant = true;
                    queue.changed.wait(&mut state);
                    (state.dormant, idle_periods) = (false, 0);
                }
                _ => {
                    queue.changed.wait_for(&mut state, PERIOD);
                    drop(state);
                    self.poll_queue(timeline);
                }
            }
        }
    }
}
