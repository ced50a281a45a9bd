//! Lets a measured launch have the GPU to itself, because the profiler would count any other
//! launch as part of it.
//!
//! This is not an ordinary lock. A launch can block until another thread has made its own, so
//! every wait has a timeout. A launch that stops waiting goes ahead, and invalidates the reading.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// How long a launch that is to be measured waits for those that are under way.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// How long anything waits for a measured launch, whose kernel runs several times.
const MEASURE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
struct State {
    /// Launches that are in progress, besides the exclusive one.
    others: u32,
    exclusive: Option<ExclusiveLaunch>,
}

struct ExclusiveLaunch {
    correlation: u32,
    /// Nothing waits for it past this time.
    deadline: Instant,
    /// Another launch has stopped waiting for it.
    is_overlapped: bool,
}

#[derive(Default)]
pub struct LaunchLock {
    state: Mutex<State>,
    changed: Condvar,
}

impl LaunchLock {
    /// Begins a launch, and returns whether it is exclusive, which it can be only if it `wants` to
    /// be.
    pub fn enter(&self, correlation: u32, wants: bool) -> bool {
        let mut state = self.lock_after_waiting_for(|_| true);
        if let Some(exclusive) = &mut state.exclusive {
            exclusive.is_overlapped = true;
        } else if wants {
            let deadline = Instant::now() + MEASURE_TIMEOUT;
            state.exclusive = Some(ExclusiveLaunch { correlation, deadline, is_overlapped: false });
            self.changed.wait_while_for(&mut state, |state| state.others > 0, DRAIN_TIMEOUT);
            if state.others == 0 {
                return true;
            }
            state.exclusive = None;
            self.changed.notify_all();
        }
        state.others += 1;
        false
    }

    /// Whether no other launch has overlapped the exclusive one so far.
    pub fn has_stayed_exclusive(&self) -> bool {
        self.state.lock().exclusive.as_ref().is_some_and(|exclusive| !exclusive.is_overlapped)
    }

    /// Ends a launch, for which `enter` returned `was_exclusive`.
    pub fn leave(&self, was_exclusive: bool) {
        let mut state = self.state.lock();
        if was_exclusive {
            state.exclusive = None;
        } else {
            state.others = state.others.saturating_sub(1);
        }
        self.changed.notify_all();
    }

    /// Waits while the exclusive launch has a correlation id that `is_awaited` accepts.
    pub fn wait_for(&self, is_awaited: impl Fn(u32) -> bool) {
        drop(self.lock_after_waiting_for(is_awaited));
    }

    fn lock_after_waiting_for(&self, is_awaited: impl Fn(u32) -> bool) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        while let Some(ExclusiveLaunch { correlation, deadline, .. }) = state.exclusive
            && is_awaited(correlation)
            && Instant::now() < deadline
        {
            self.changed.wait_until(&mut state, deadline);
        }
        state
    }
}
