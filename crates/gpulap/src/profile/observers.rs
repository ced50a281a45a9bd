//! The profile and the hooks that observe a device's dispatches.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use gpulap_producer::Producer;
use gpulap_trace::options::Options;
use gpulap_trace::record::Families;
use gpulap_trace::write::Sink;
use parking_lot::Mutex;

use crate::commands::Timer;
use crate::device_core::Core;
use crate::drivers::NativeProfiler;
use crate::hook::Hooks;
use crate::{Features, Hook, QueueId, Result};

#[derive(Default)]
pub(crate) struct Observers {
    /// Whether there is any observer. Without one, a submission need not take the lock.
    any: AtomicBool,
    state: Mutex<State>,
    /// Held while a timer is created, which waits for the device.
    starting: Mutex<()>,
}

#[derive(Default)]
struct State {
    profile: Option<Arc<Timer>>,
    hooks: Option<Hooks>,
    /// Times dispatches for the hooks while there is no profile.
    hooks_timer: Option<Arc<Timer>>,
}

impl Observers {
    /// Returns the timer and the hooks for work that is submitted now.
    #[inline]
    pub fn current(&self) -> (Option<Arc<Timer>>, Option<Hooks>) {
        if !self.any.load(Acquire) {
            return (None, None);
        }
        let state = self.state.lock();
        (state.profile.as_ref().or(state.hooks_timer.as_ref()).cloned(), state.hooks.clone())
    }

    pub fn begin_profile<T>(
        &self,
        core: &Core,
        start: impl FnOnce() -> Result<(Arc<dyn NativeProfiler>, T)>,
    ) -> Result<(Arc<Timer>, T)> {
        let _starting = self.starting.lock();
        ensure!(
            self.state.lock().profile.is_none(),
            Busy,
            "{} is being profiled already, and profiles do not nest; end that one first",
            core.name
        );
        let (native, rest) = start()?;
        let timer = Timer::new(native);
        self.change(|state| state.profile.replace(Arc::clone(&timer)));
        Ok((timer, rest))
    }

    pub fn end_profile(&self) {
        self.change(|state| state.profile.take());
    }

    /// Installs a hook, and returns the id that removes it.
    pub fn add_hook(&self, core: &Core, hook: Arc<dyn Hook>) -> Result<u64> {
        let _starting = self.starting.lock();
        let mut timer = self.state.lock().hooks_timer.clone();
        if timer.is_none() && core.capabilities.features.contains(Features::TIMESTAMPS) {
            let options = Options { families: Families::DISPATCH, ..Options::default() };
            let producer = Arc::new(Producer::new(Sink::discarding(), options));
            timer = Some(Timer::new(core.native.profile(producer)?));
        }
        let id = crate::unique_id();
        self.change(|state| {
            let earlier = state.hooks.as_deref().unwrap_or_default().iter().cloned();
            state.hooks_timer = timer;
            state.hooks.replace(earlier.chain([(id, hook)]).collect())
        });
        Ok(id)
    }

    pub fn remove_hook(&self, id: u64) {
        self.change(|state| {
            let before = state.hooks.take();
            let left: Hooks =
                before.iter().flat_map(|all| all.iter()).filter(|it| it.0 != id).cloned().collect();
            state.hooks = (!left.is_empty()).then_some(left);
            (before, state.hooks_timer.take_if(|_| state.hooks.is_none()))
        });
    }

    pub fn queue_destroyed(&self, queue: QueueId) {
        for (_, hook) in self.current().1.iter().flat_map(|hooks| hooks.iter()) {
            // No operation is left to fail, and the panic has been printed.
            let _ = panic::catch_unwind(AssertUnwindSafe(|| hook.queue_destroyed(queue)));
        }
    }

    /// Changes the state. The result is dropped after unlocking, as a hook may own anything.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) {
        let mut state = self.state.lock();
        let _replaced = change(&mut state);
        self.any.store(state.profile.is_some() || state.hooks.is_some(), Release);
        drop(state);
    }
}
