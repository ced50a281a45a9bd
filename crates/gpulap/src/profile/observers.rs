//! Who is watching a device's dispatches: a profile, hooks, or nobody.

use std::cmp::Reverse;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use foldhash::HashMap;
use gpulap_producer::Producer;
use gpulap_trace::options::Options;
use gpulap_trace::record::Families;
use gpulap_trace::write::Sink;
use parking_lot::Mutex;

use crate::commands::List;
use crate::device::Core;
use crate::drivers::NativeProfiler;
use crate::hook::Hooks;
use crate::recording::KernelStatistics;
use crate::{Features, Hook, QueueId, Result};

/// Times dispatches, for one profile or for hooks.
pub(crate) struct Timer {
    pub id: u64,
    pub native: Arc<dyn NativeProfiler>,
    /// By a kernel's id. One id may have several names.
    statistics: Mutex<HashMap<u64, Vec<KernelStatistics>>>,
}

impl Timer {
    fn new(native: Arc<dyn NativeProfiler>) -> Arc<Self> {
        Arc::new(Self { id: crate::unique_id(), native, statistics: Mutex::default() })
    }

    /// Adds the times of a list's dispatches.
    pub fn count(&self, list: &List, times: &[Option<u64>]) {
        let mut statistics = self.statistics.lock();
        for (kernel, &time) in list.dispatched().zip(times) {
            let kernel = &list.kernels.items[kernel];
            let named = statistics.entry(kernel.id()).or_default();
            let position =
                named.iter().position(|it| it.name == kernel.name()).unwrap_or_else(|| {
                    named.push(KernelStatistics::new(kernel.name(), kernel.id()));
                    named.len() - 1
                });
            named[position].add(time);
        }
    }

    pub fn statistics(&self) -> Vec<KernelStatistics> {
        let mut all: Vec<_> = self.statistics.lock().values().flatten().cloned().collect();
        all.sort_by(|a, b| (Reverse(a.total), &a.name).cmp(&(Reverse(b.total), &b.name)));
        all
    }
}

#[derive(Default)]
pub(crate) struct Observers {
    /// Spares each submission the lock while nobody is watching.
    any: AtomicBool,
    state: Mutex<State>,
    /// Held while a timer is made, which waits for the device.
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
    /// Who must see work that is submitted now.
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

    /// Returns the id by which to remove it.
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

    /// What `change` returns is dropped with no lock held: a hook may own anything.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) {
        let mut state = self.state.lock();
        let _replaced = change(&mut state);
        self.any.store(state.profile.is_some() || state.hooks.is_some(), Release);
        drop(state);
    }
}
