//! A rising value, with all that is known of its future.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Turn;
use crate::drivers::Point;

use crate::{Error, Result};

/// A device's progress through its submitted work. The scheduler implements this.
pub(crate) trait DeviceProgress: Send + Sync {
    fn device_id(&self) -> u64;

    /// Retires the submissions that have completed, without blocking.
    fn poll(&self);

    /// Blocks in the driver until `point` or the timeout, and retires what has completed.
    fn wait(&self, point: Point, timeout: Duration) -> Result<()>;

    /// Wakes the watcher thread, so that it retires `point` as soon as that completes.
    fn wake_watcher(&self, point: Point);
}

/// Work that a device has been given, and whose end will raise a timeline.
#[derive(Clone)]
pub(crate) struct Promise {
    pub device: Arc<dyn DeviceProgress>,
    pub point: Point,
}

impl Promise {
    pub fn wake_watcher(&self) {
        self.device.wake_watcher(self.point);
    }
}

/// How near a timeline is to some value. A value passes through these in order, or skips some.
pub(crate) enum Status {
    /// Nothing is on its way to signal it.
    Unknown,
    /// An operation that will signal it has its place in a queue.
    Announced,
    /// That operation is on the device, which can therefore wait for it.
    Promised(Promise),
    Ended(Result<()>),
}

#[derive(Default)]
pub(crate) struct Timeline(Mutex<State>);

#[derive(Default)]
struct State {
    value: u64,
    announced: u64,
    /// By rising value.
    promises: VecDeque<(u64, Promise)>,
    /// It holds for every value that had not been reached.
    failure: Option<Error>,
    /// Each is woken once, at the next change in its value's status.
    listeners: BTreeMap<u64, SmallVec<[Waker; 1]>>,
}

impl State {
    fn status(&self, value: u64) -> Status {
        if self.value >= value {
            return Status::Ended(Ok(()));
        }
        if let Some(failure) = &self.failure {
            return Status::Ended(Err(failure.clone()));
        }
        match self.promises.get(self.promises.partition_point(|(promised, _)| *promised < value)) {
            Some((_, promise)) => Status::Promised(promise.clone()),
            None if self.announced >= value => Status::Announced,
            None => Status::Unknown,
        }
    }

    /// Wakes those who listen for a value above `from`, up to `to`.
    fn wake(&mut self, from: u64, to: u64, turn: &Turn) {
        if from < to && !self.listeners.is_empty() {
            let woken = self.listeners.extract_if(from + 1..=to, |_, _| true);
            woken.flat_map(|(_, wakers)| wakers).for_each(|waker| turn.wake(waker));
        }
    }
}

impl Timeline {
    pub fn starting_at(value: u64) -> Self {
        Self(Mutex::new(State { value, ..State::default() }))
    }

    /// The value as last seen by the host.
    pub fn value(&self) -> Result<u64> {
        let state = self.0.lock();
        state.failure.clone().map_or(Ok(state.value), Err)
    }

    pub fn status(&self, value: u64) -> Status {
        self.0.lock().status(value)
    }

    /// The status. Unless it has ended or `suffices`, `waker` is woken when it changes.
    pub fn listen(
        &self,
        value: u64,
        waker: &Waker,
        suffices: impl FnOnce(&Status) -> bool,
    ) -> Status {
        let mut state = self.0.lock();
        let status = state.status(value);
        if !matches!(status, Status::Ended(_)) && !suffices(&status) {
            let listeners = state.listeners.entry(value).or_default();
            if !listeners.iter().any(|listener| listener.will_wake(waker)) {
                listeners.push(waker.clone());
            }
        }
        status
    }

    /// Takes back one listener.
    pub fn forget(&self, value: u64, waker: &Waker) {
        let mut state = self.0.lock();
        if let Some(listeners) = state.listeners.get_mut(&value) {
            listeners.retain(|listener| !listener.will_wake(waker));
            if listeners.is_empty() {
                state.listeners.remove(&value);
            }
        }
    }

    /// Asks the devices that will raise it how far they have got.
    pub fn refresh(&self) {
        let mut devices = SmallVec::<[Arc<dyn DeviceProgress>; 2]>::new();
        for (_, Promise { device, .. }) in &self.0.lock().promises {
            if !devices.iter().any(|known| Arc::ptr_eq(known, device)) {
                devices.push(Arc::clone(device));
            }
        }
        devices.iter().for_each(|device| device.poll());
    }

    pub fn announce(&self, value: u64, turn: &Turn) {
        let mut state = self.0.lock();
        let before = state.announced;
        state.announced = before.max(value);
        state.wake(before, value, turn);
    }

    pub fn promise(&self, value: u64, promise: Promise, turn: &Turn) {
        let mut state = self.0.lock();
        if state.value < value && state.failure.is_none() {
            let at = state.promises.partition_point(|(promised, _)| *promised <= value);
            let covered = at.checked_sub(1).map_or(state.value, |before| state.promises[before].0);
            state.promises.insert(at, (value, promise));
            state.wake(covered, value, turn);
        }
    }

    /// Raises it to `value` at least. Returns the value before, or why it can no longer rise.
    pub fn reach(&self, value: u64, turn: &Turn) -> Result<u64> {
        let mut state = self.0.lock();
        let before = state.failure.clone().map_or(Ok(state.value), Err)?;
        state.value = before.max(value);
        while state.promises.pop_front_if(|(promised, _)| *promised <= value).is_some() {}
        state.wake(before, value, turn);
        Ok(before)
    }

    /// The first failure wins.
    pub fn fail(&self, cause: Error, turn: &Turn) {
        let mut state = self.0.lock();
        state.failure.get_or_insert(cause);
        state.promises.clear();
        state.wake(0, u64::MAX, turn);
    }
}
