//! The thread that retires a hardware queue's jobs when no caller does.
//!
//! Waking it for each submission would cost more than the submission. So a caller that waits
//! retires jobs itself, and the watcher polls every 5 ms unless a waiter wakes it.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::Scheduler;
use super::in_flight::HardwareQueue;
use crate::drivers::Point;
use crate::sync::DeviceProgress;

const PERIOD: Duration = Duration::from_millis(5);

/// After this many idle periods, the watcher sleeps until a job is submitted.
const IDLE_PERIODS: u32 = 200;

/// How long the watcher waits in the driver before it checks whether the device has been lost.
const WAIT_SLICE: Duration = Duration::from_millis(100);

impl HardwareQueue {
    pub(super) fn wake(&self, tick: u64) {
        let mut state = self.state.lock();
        if state.awaited_tick < tick {
            state.awaited_tick = tick;
            self.changed.notify_one();
        }
    }

    pub(super) fn join_watcher(&self) {
        let mut state = self.state.lock();
        state.closing = true;
        let watcher = state.watcher.take();
        drop(state);
        self.changed.notify_one();
        // The watcher has no result, and a panic has already been printed.
        let _ = watcher.map(JoinHandle::join);
    }
}

impl Scheduler {
    /// Starts the watcher. If that fails, the next submission tries again.
    pub(super) fn spawn_watcher(self: &Arc<Self>, timeline: usize) -> Option<JoinHandle<()>> {
        let scheduler = Arc::clone(self);
        let builder = thread::Builder::new();
        builder.name("gpulap-watch".into()).spawn(move || scheduler.watch(timeline)).ok()
    }

    fn watch(&self, timeline: usize) {
        let queue = &self.hardware_queues[timeline];
        let mut idle_periods = 0;
        loop {
            let mut state = queue.state.lock();
            let oldest = state.in_flight.front().map(|submission| submission.tick);
            idle_periods = if oldest.is_some() { 0 } else { idle_periods + 1 };
            match oldest {
                None if state.closing => return,
                Some(tick) if tick <= state.awaited_tick => {
                    drop(state);
                    if self.wait(Point { timeline, tick }, WAIT_SLICE).is_err() {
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
