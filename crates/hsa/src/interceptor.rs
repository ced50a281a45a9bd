//! One loading of a tool into the runtime.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{self, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{process, ptr, thread};

use parking_lot::{Mutex, RwLock};

use crate::agents::Agents;
use crate::copies::Copies;
use crate::kernels::Kernels;
use crate::program_times::ProgramTimes;
use crate::queues::Queues;
use crate::release::Release;
use crate::runtime::{Handle, Runtime};
use crate::table::Tables;
use crate::tracker::Take;
use crate::{Agent, ApiTable, Declined, Missed, Queue, Record, Tool, hooks};

const DEFAULT_EXIT_WAIT: Duration = Duration::from_secs(2);

/// How often a drain polls.
const DRAIN_INTERVAL: Duration = Duration::from_micros(200);

/// The runtime's functions take no data of ours. Each is leaked, as a hook may still be running.
static CURRENT: AtomicPtr<Interceptor> = AtomicPtr::new(ptr::null_mut());

/// Intercepts the program's calls to the runtime, and reports them to a [`Tool`].
///
/// It has no thread. To get dispatches soon after they end, call [`Self::collect`] from one of
/// yours. A program may exit without shutting the runtime down, so call [`Self::drain`] at exit.
pub struct Interceptor {
    pub(crate) runtime: Runtime,
    pub(crate) kernels: Kernels,
    pub(crate) queues: Queues,
    pub(crate) copies: Copies,
    pub(crate) program_times: ProgramTimes,
    pub(crate) vendor_packets: AtomicU64,
    pub(crate) release: Release,
    tool: RwLock<Option<Arc<dyn Tool>>>,
    is_timing: AtomicBool,
    exit_wait: Mutex<Duration>,
    agents: OnceLock<Agents>,
    reported: Mutex<Missed>,
    /// A read lock is held whenever we call the runtime from outside its own calls.
    is_loaded: RwLock<bool>,
    /// A forked child has no use of the runtime, and may have inherited our locks held.
    pid: u32,
}

impl Interceptor {
    /// Puts hooks into the runtime's table, unless its layout is unknown.
    ///
    /// # Safety
    ///
    /// Call it from the library's `OnLoad`, once in each call, with that call's table. The
    /// library's `OnUnload` must call [`Self::unload`].
    pub unsafe fn load(
        table: *mut ApiTable,
        tool: Arc<dyn Tool>,
    ) -> Result<&'static Self, Declined> {
        // SAFETY: the runtime is inside `hsa_init`, where only tools touch the table, in turn.
        let tables = unsafe { Tables::of(table) }?;
        let runtime = Runtime::read(&tables)?;
        let release = Release::of(&runtime, table.cast(), tables.amd_slots());
        let interceptor = Box::leak(Box::new(Self {
            runtime,
            kernels: Kernels::default(),
            queues: Queues::default(),
            copies: Copies::default(),
            program_times: ProgramTimes::default(),
            vendor_packets: AtomicU64::new(0),
            release,
            tool: RwLock::new(Some(tool)),
            is_timing: AtomicBool::new(true),
            exit_wait: Mutex::new(DEFAULT_EXIT_WAIT),
            agents: OnceLock::new(),
            reported: Mutex::default(),
            is_loaded: RwLock::new(true),
            pid: process::id(),
        }));
        CURRENT.store(interceptor, Ordering::Release);
        hooks::install(&tables);
        Ok(interceptor)
    }

    /// The interceptor that this library loaded last.
    pub fn current() -> Option<&'static Self> {
        // SAFETY: the pointer is null, or was leaked by `load`.
        unsafe { CURRENT.load(Acquire).as_ref() }
    }

    /// Sends all later callbacks to another tool, or with `None` to no tool. Returns the previous
    /// tool.
    ///
    /// The new tool is told about the queues and dispatches that began under the old one, with the
    /// old one's notes. Without a tool, packets pass unchanged. A callback may call this. Callbacks
    /// that other threads have begun may still be running when it returns.
    pub fn set_tool(&self, tool: Option<Arc<dyn Tool>>) -> Option<Arc<dyn Tool>> {
        std::mem::replace(&mut self.tool.write(), tool)
    }

    /// Switches the timing of later dispatches and copies on or off. It is on at first.
    ///
    /// While it is off, the tool is still told of each, as [`Untimed::Skipped`](crate::Untimed).
    pub fn set_timing(&self, is_on: bool) {
        self.is_timing.store(is_on, Relaxed);
    }

    /// Sets how long unfinished work may delay [`Self::unload`], or the destruction of its queue.
    /// The default is 2 s.
    pub fn set_exit_wait(&self, limit: Duration) {
        *self.exit_wait.lock() = limit;
    }

    /// Reports all that has ended to the tool, without waiting.
    ///
    /// Returns when the oldest work that is left was submitted, in nanoseconds of
    /// `CLOCK_MONOTONIC`. Do not call it from a callback of the tool.
    pub fn collect(&self) -> Option<u64> {
        self.while_loaded(|| self.take(Take::Ended))?
    }

    /// Shows each queue's oldest dispatch that has not been reported. In a hang, that is the cause.
    pub fn for_each_oldest(&self, visit: impl FnMut(&Queue, &Record)) {
        self.while_loaded(|| self.queues.for_each_oldest(visit));
    }

    /// Reports everything, and waits for unfinished work no longer than `limit`.
    ///
    /// Do not call it from a callback of the tool.
    pub fn drain(&self, limit: Duration) {
        self.while_loaded(|| {
            self.suspect_hidden_queues();
            drain_with(limit, |take| self.take(take));
        });
    }

    /// Drains for up to the [exit wait](Self::set_exit_wait) and frees what it holds. After that
    /// it does not call the runtime.
    pub fn unload(&self) {
        if self.is_inherited() {
            return;
        }
        self.drain(self.exit_wait());
        if std::mem::take(&mut *self.is_loaded.write()) {
            self.queues.release(self);
            self.copies.release(self);
        }
    }

    /// The runtime's agents. They are asked for on first use, so there are none after `unload`
    /// unless there were before.
    pub fn agents(&self) -> &[Agent] {
        let known = self.agents.get().or_else(|| self.while_loaded(|| self.agents_by_handle()));
        known.map_or(&[], |agents| &agents.all)
    }

    /// For the hooks, inside which the runtime is open.
    pub(crate) fn agents_by_handle(&self) -> &Agents {
        self.agents.get_or_init(|| Agents::of(&self.runtime))
    }

    /// The first of these agents that is a GPU. A copy between two CPUs has none.
    pub(crate) fn first_gpu(&self, agents: &[Handle]) -> Option<&Agent> {
        let known = self.agents_by_handle();
        agents.iter().filter_map(|&agent| known.get(agent)).find(|agent| agent.is_gpu)
    }

    /// Calls the tool. Returns `None` if there is no tool, or if it panicked.
    pub(crate) fn call_tool<T>(&self, call: impl FnOnce(&dyn Tool) -> T) -> Option<T> {
        let tool = self.tool.read().clone()?;
        panic::catch_unwind(AssertUnwindSafe(|| call(&*tool))).ok()
    }

    pub(crate) fn is_timing(&self) -> bool {
        self.is_timing.load(Relaxed)
    }

    pub(crate) fn exit_wait(&self) -> Duration {
        *self.exit_wait.lock()
    }

    /// A newer runtime may both create queues and write to them in ways that no hook sees.
    fn suspect_hidden_queues(&self) {
        let has_no_queue = !self.queues.has_adopted_any()
            && self.queues.plain.missed(&self.runtime).plain_queues == 0;
        if !self.release.is_reviewed() && has_no_queue && self.kernels.has_learned_any() {
            self.queues.plain.suspect_unknown();
        }
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.pid != process::id()
    }

    fn while_loaded<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let is_loaded = (!self.is_inherited()).then(|| self.is_loaded.read())?;
        is_loaded.then(work)
    }

    fn take(&self, take: Take) -> Option<u64> {
        let oldest_ns = [self.queues.collect(take), self.copies.collect(self, take)];
        let mut reported = self.reported.lock();
        let vendor_packets = self.vendor_packets.load(Relaxed);
        let missed = Missed { vendor_packets, ..self.queues.plain.missed(&self.runtime) };
        if *reported != missed {
            *reported = missed;
            // Load the agents now: if the tool asked first, it would take the lock that we already
            // hold.
            self.agents_by_handle();
            self.call_tool(|tool| tool.missed(&missed));
        }
        oldest_ns.into_iter().flatten().min()
    }
}

/// Collects until nothing is left. Past `limit`, takes the rest as unfinished.
pub(crate) fn drain_with(limit: Duration, collect: impl Fn(Take) -> Option<u64>) {
    let began = Instant::now();
    while collect(Take::Ended).is_some() {
        if began.elapsed() >= limit {
            collect(Take::All);
            return;
        }
        thread::sleep(DRAIN_INTERVAL);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Otherwise it would give up at once on what another thread has just submitted.
    #[test]
    fn a_drain_gives_up_only_at_its_limit() {
        for (left, gives_up) in [(None, false), (Some(7), true)] {
            let gave_up = Cell::new(false);
            drain_with(Duration::from_millis(1), |take| {
                gave_up.set(take == Take::All);
                left
            });
            assert_eq!(gave_up.get(), gives_up);
        }
    }
}
