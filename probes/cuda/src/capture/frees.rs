//! Keeps other threads from freeing memory while a snapshot reads it.
//!
//! Each wait is bounded, since the kernel may itself be waiting for the thread that is held.

use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// `cuMemFreeHost`, `cuMemFree`, `cuMemHostUnregister`, `cuIpcCloseMemHandle`, `cuMemUnmap`, and
/// both forms of `cuMemFreeAsync`.
pub const CALLS: [u32; 7] = [38, 245, 302, 330, 552, 600, 601];

/// The timeout is shorter than the wait for a stream, so a kernel that needs the blocked thread
/// ends in time.
pub static FREES: Gate = Gate::new(Duration::from_secs(30));

pub struct Gate {
    state: Mutex<State>,
    changed: Condvar,
    timeout: Duration,
}

struct State {
    /// The thread of each open snapshot, and when its hold expires.
    holders: Vec<(ThreadId, Instant)>,
    /// Frees that have been let through, and have not returned.
    in_progress: usize,
}

/// Other threads' frees wait while it lives.
pub struct Hold<'a>(&'a Gate, ThreadId);

impl Gate {
    const fn new(timeout: Duration) -> Self {
        let state = Mutex::new(State { holders: Vec::new(), in_progress: 0 });
        Self { state, changed: Condvar::new(), timeout }
    }

    /// Waits for the frees that are under way.
    pub fn hold(&self) -> Hold<'_> {
        let thread = thread::current().id();
        let deadline = Instant::now() + self.timeout;
        let mut state = self.state.lock();
        state.holders.push((thread, deadline));
        self.changed.wait_while_until(&mut state, |state| state.in_progress > 0, deadline);
        Hold(self, thread)
    }

    /// Call this when a free is entered.
    pub fn enter(&self) {
        let mut state = self.state.lock();
        while let Some(deadline) = state.deadline_of_others() {
            self.changed.wait_until(&mut state, deadline);
        }
        state.in_progress += 1;
    }

    /// Call this when the free is about to return.
    pub fn leave(&self) {
        let mut state = self.state.lock();
        state.in_progress = state.in_progress.saturating_sub(1);
        self.changed.notify_all();
    }
}

impl State {
    fn deadline_of_others(&self) -> Option<Instant> {
        let others = self.holders.iter().filter(|(holder, _)| *holder != thread::current().id());
        others.map(|&(_, deadline)| deadline).find(|&deadline| Instant::now() < deadline)
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let Self(gate, thread) = *self;
        gate.state.lock().holders.retain(|&(holder, _)| holder != thread);
        gate.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHORT: Duration = Duration::from_millis(100);
    const LONG: Duration = Duration::from_secs(60);

    /// Checks that `waiter`, on another thread, returns after `release` and well before a timeout.
    fn assert_waits(waiter: impl FnOnce() + Send, release: impl FnOnce()) {
        let began = Instant::now();
        thread::scope(|scope| {
            let waiter = scope.spawn(waiter);
            thread::sleep(SHORT);
            assert!(!waiter.is_finished());
            release();
        });
        assert!(began.elapsed() < LONG / 2);
    }

    #[test]
    fn a_free_waits_for_a_snapshot_and_a_snapshot_for_a_free() {
        let gate = Gate::new(LONG);
        let hold = gate.hold();
        assert_waits(|| gate.enter(), || drop(hold));
        assert_waits(|| drop(gate.hold()), || gate.leave());
    }

    #[test]
    fn a_snapshot_does_not_hold_its_own_thread() {
        let (gate, began) = (Gate::new(LONG), Instant::now());
        let _hold = gate.hold();
        gate.enter();
        assert!(began.elapsed() < LONG / 2);
    }

    #[test]
    fn both_waits_time_out() {
        let (gate, began) = (Gate::new(SHORT), Instant::now());
        let hold = gate.hold();
        thread::scope(|scope| _ = scope.spawn(|| gate.enter()));
        drop((hold, gate.hold()));
        assert!((2 * SHORT..LONG).contains(&began.elapsed()));
    }
}
