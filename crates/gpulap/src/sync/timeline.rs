//! A rising value, with the pending signals that will raise it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::DeferScope;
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

/// A signal that comes when work which is in flight on a device completes.
#[derive(Clone)]
pub(crate) struct DeviceSignal {
    pub device: Arc<dyn DeviceProgress>,
    pub point: Point,
}

impl DeviceSignal {
    pub fn wake_watcher(&self) {
        self.device.wake_watcher(self.point);
    }
}

/// How close a timeline is to a value. The status moves through these in order, and may skip some.
pub(crate) enum Status {
    /// No operation that will signal the value has been sequenced.
    Unknown,
    /// An operation that will signal the value has been sequenced in a queue.
    Queued,
    /// That operation is in flight, so its device can wait for it directly.
    InFlight(DeviceSignal),
    Ended(Result<()>),
}

#[derive(Default)]
pub(crate) struct Timeline(Mutex<State>);

#[derive(Default)]
struct State {
    value: u64,
    queued: u64,
    /// Sorted by value.
    signals: VecDeque<(u64, DeviceSignal)>,
    /// The failure of every value that had not been reached yet.
    failure: Option<Error>,
    /// Wakers by value. Each is woken once, at the next change of that value's status.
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
        match self.signals.get(self.signals_below(value)) {
            Some((_, signal)) => Status::InFlight(signal.clone()),
            None if self.queued >= value => Status::Queued,
            None => Status::Unknown,
        }
    }

    /// How many signals have a lower value. The latest values are the ones most asked about.
    fn signals_below(&self, value: u64) -> usize {
        match self.signals.back() {
            Some((last, _)) if *last < value => self.signals.len(),
            _ if self.signals.iter().rev().nth(1).is_some_and(|it| it.0 < value) => {
                self.signals.len() - 1
            }
            _ => self.signals.partition_point(|(signalled, _)| *signalled < value),
        }
    }

    /// Wakes the listeners of the values above `from`, up to and including `to`.
    fn wake(&mut self, from: u64, to: u64, scope: &DeferScope) {
        if from < to && !self.listeners.is_empty() {
            let woken = self.listeners.extract_if(from + 1..=to, |_, _| true);
            woken.flat_map(|(_, wakers)| wakers).for_each(|waker| scope.wake(waker));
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

    /// Returns the status. Unless it is `Ended` or `suffices` accepts it, a change wakes `waker`.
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

    /// Removes one listener.
    pub fn unlisten(&self, value: u64, waker: &Waker) {
        let mut state = self.0.lock();
        if let Some(listeners) = state.listeners.get_mut(&value) {
            listeners.retain(|listener| !listener.will_wake(waker));
            if listeners.is_empty() {
                state.listeners.remove(&value);
            }
        }
    }

    /// Polls the devices whose work will raise the timeline.
    pub fn refresh(&self) {
        let mut devices = SmallVec::<[Arc<dyn DeviceProgress>; 2]>::new();
        for (_, DeviceSignal { device, .. }) in &self.0.lock().signals {
            if !devices.iter().any(|known| Arc::ptr_eq(known, device)) {
                devices.push(Arc::clone(device));
            }
        }
        devices.iter().for_each(|device| device.poll());
    }

    pub fn mark_queued(&self, value: u64, scope: &DeferScope) {
        let mut state = self.0.lock();
        let before = state.queued;
        state.queued = before.max(value);
        state.wake(before, value, scope);
    }

    pub fn add_signal(&self, value: u64, signal: DeviceSignal, scope: &DeferScope) {
        let mut state = self.0.lock();
        if state.value < value && state.failure.is_none() {
            let at = state.signals_below(value.saturating_add(1));
            let covered = at.checked_sub(1).map_or(state.value, |before| state.signals[before].0);
            state.signals.insert(at, (value, signal));
            state.wake(covered, value, scope);
        }
    }

    /// Raises the value to at least `value`. Returns the previous value, or the timeline's failure.
    pub fn reach(&self, value: u64, scope: &DeferScope) -> Result<u64> {
        let mut state = self.0.lock();
        let before = state.failure.clone().map_or(Ok(state.value), Err)?;
        state.value = before.max(value);
        while state.signals.pop_front_if(|(signalled, _)| *signalled <= value).is_some() {}
        state.wake(before, value, scope);
        Ok(before)
    }

    /// Fails the timeline. The first failure wins.
    pub fn fail(&self, cause: Error, scope: &DeferScope) {
        let mut state = self.0.lock();
        state.failure.get_or_insert(cause);
        state.signals.clear();
        state.wake(0, u64::MAX, scope);
    }
}
