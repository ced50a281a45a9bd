//! Asynchronous copies, which go to a copy engine and through no queue.
//!
//! No packet can be put behind such a copy. So a timed copy completes a signal of ours, whose
//! handler then completes the program's.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};

use gpulap_os::now_ns;
use parking_lot::Mutex;

use crate::runtime::{Pointer, SUCCESS, Signal, Status, Waiter, ask};
use crate::tracker::{GIVE_UP_AT, Take};
use crate::{Agent, Clock, Interceptor, Ticks, Transfer, Untimed};

const CONDITION_LESS: u32 = 2;

/// With this many waiting, the program's own thread collects.
const COLLECT_AT: usize = 8192;

type Outcome = Arc<OnceLock<Result<Ticks, Untimed>>>;

struct Entry {
    bytes: u64,
    submitted_ns: u64,
    outcome: Outcome,
    /// The tool's.
    note: u64,
}

#[derive(Default)]
pub(crate) struct Copies {
    /// By agent.
    waiting: Mutex<BTreeMap<usize, VecDeque<Entry>>>,
    /// Held while collecting, which keeps transfers in order.
    collecting: Mutex<()>,
    idle: Mutex<Vec<Signal>>,
    are_timed: OnceLock<bool>,
}

/// What the handler of a timed copy owns.
struct Watch {
    context: &'static Interceptor,
    ours: Signal,
    /// Empty if the runtime refused the copy.
    theirs: Mutex<Option<Signal>>,
    outcome: Outcome,
}

impl Copies {
    pub(crate) fn are_timed(&self, context: &Interceptor) -> bool {
        *self.are_timed.get_or_init(|| {
            context.call_tool(|tool| tool.times_transfers()) == Some(true)
                // SAFETY: the runtime is open.
                && unsafe { (context.runtime.async_copy_enable)(true) } == SUCCESS
        })
    }

    /// Calls `start`, which starts a copy with the signal that it is given.
    pub(crate) fn copy(
        &self,
        context: &'static Interceptor,
        agent: Option<&Agent>,
        bytes: u64,
        theirs: Option<Signal>,
        start: impl FnOnce(Option<Signal>) -> Status,
    ) -> Status {
        let submitted_ns = now_ns();
        let outcome = Outcome::default();
        // The runtime may return from an empty copy without touching the signal.
        let is_wanted =
            agent.is_some() && bytes > 0 && context.is_timing() && self.are_timed(context);
        let watch = theirs.filter(|_| is_wanted).and_then(|it| self.watch(context, it, &outcome));
        if watch.is_none() {
            context.program_times.forget(theirs);
            outcome
                .get_or_init(|| Err(if is_wanted { Untimed::NoSignal } else { Untimed::Skipped }));
        }
        let status = start(watch.as_ref().map_or(theirs, |watch| Some(watch.ours)));
        match (status, agent) {
            (SUCCESS, Some(agent)) => self.add(context, agent, bytes, submitted_ns, outcome),
            _ => watch.into_iter().for_each(|watch| watch.cancel()),
        }
        status
    }

    /// Reports a copy that has been started, and that cannot be timed.
    pub(crate) fn add_untimed(&self, context: &Interceptor, agent: &Agent, bytes: u64) {
        let reason = if self.are_timed(context) { Untimed::SharedSignal } else { Untimed::Skipped };
        let outcome = Arc::new(Err(reason).into());
        self.add(context, agent, bytes, now_ns(), outcome);
    }

    /// Registers the handler before the copy starts. If that failed afterwards, nothing would
    /// complete the program's signal.
    fn watch(
        &self,
        context: &'static Interceptor,
        theirs: Signal,
        outcome: &Outcome,
    ) -> Option<Arc<Watch>> {
        let runtime = &context.runtime;
        let idle = self.idle.lock().pop();
        let ours = idle.or_else(|| runtime.new_signal(Waiter::Handler))?;
        let outcome = Arc::clone(outcome);
        let watch = Arc::new(Watch { context, ours, theirs: Mutex::new(Some(theirs)), outcome });
        let data = Arc::into_raw(Arc::clone(&watch)).cast_mut();
        // SAFETY: the signal is ours. The reference goes to the handler, or else comes back.
        unsafe {
            (runtime.signal_store)(ours, 1);
            if (runtime.signal_async_handler)(ours, CONDITION_LESS, 1, on_end, data.cast())
                != SUCCESS
            {
                drop(Arc::from_raw(data));
                self.idle.lock().push(ours);
                return None;
            }
        }
        context.program_times.substitute(theirs, ours);
        Some(watch)
    }

    fn add(
        &self,
        context: &Interceptor,
        agent: &Agent,
        bytes: u64,
        submitted_ns: u64,
        outcome: Outcome,
    ) {
        let note = context.call_tool(|tool| tool.transfer_started()).unwrap_or(0);
        let mut all = self.waiting.lock();
        let waiting = all.entry(agent.index).or_default();
        waiting.push_back(Entry { bytes, submitted_ns, outcome, note });
        // Whoever is collecting may be a callback on this very thread.
        if waiting.len().is_multiple_of(COLLECT_AT) && !self.collecting.is_locked() {
            drop(all);
            self.collect(context, Take::Ended);
        }
    }

    /// Reports copies to the tool. Returns when the oldest remaining copy was started.
    pub(crate) fn collect(&self, context: &Interceptor, take: Take) -> Option<u64> {
        let _collecting = self.collecting.lock();
        let mut all = self.waiting.lock();
        let ended = all.iter_mut().map(|(&agent, waiting)| (agent, pop(waiting, take)));
        let ended = Vec::from_iter(ended.filter(|(_, transfers)| !transfers.is_empty()));
        let oldest_ns =
            all.values().filter_map(|waiting| Some(waiting.front()?.submitted_ns)).min();
        drop(all);
        for (agent, transfers) in ended {
            let agent = &context.agents()[agent];
            let clock = Clock::read(&context.runtime);
            context.call_tool(|tool| tool.transferred(agent, &transfers, &clock));
        }
        oldest_ns
    }

    pub(crate) fn release(&self, context: &Interceptor) {
        for signal in self.idle.lock().drain(..) {
            // SAFETY: the signal is ours, and no copy has it.
            unsafe { (context.runtime.signal_destroy)(Some(signal)) };
        }
    }
}

fn pop(waiting: &mut VecDeque<Entry>, take: Take) -> Vec<Transfer> {
    let mut transfers = Vec::new();
    while let Some(&Entry { bytes, submitted_ns, ref outcome, note }) = waiting.front() {
        let gives_up = take == Take::All || waiting.len() >= GIVE_UP_AT;
        let time = outcome.get().copied().or(gives_up.then_some(Err(Untimed::Unfinished)));
        let Some(time) = time else { break };
        transfers.push(Transfer { bytes, submitted_ns, time, note });
        waiting.pop_front();
    }
    transfers
}

impl Watch {
    /// Makes the handler run with nothing to do, since it cannot be unregistered.
    fn cancel(&self) {
        let theirs = self.theirs.lock().take();
        theirs.inspect(|&theirs| self.context.program_times.settle(theirs, self.ours, None));
        // SAFETY: the signal is ours until the handler has run.
        unsafe { (self.context.runtime.signal_store)(self.ours, 0) };
    }
}

unsafe extern "C" fn on_end(_: i64, data: Pointer) -> bool {
    // SAFETY: this is the reference that was registered, and the handler runs once.
    let watch = unsafe { Arc::from_raw(data.cast::<Watch>()) };
    let Watch { context, ours, .. } = *watch;
    if let Some(theirs) = watch.theirs.lock().take() {
        // SAFETY: the copy has completed our signal.
        let read =
            |out: Pointer| unsafe { (context.runtime.get_async_copy_time)(Some(ours), out.cast()) };
        let ticks = ask([0; 2], read).map(|[start, end]| Ticks { start, end });
        context.program_times.settle(theirs, ours, ticks);
        watch.outcome.get_or_init(|| ticks.ok_or(Untimed::Unreadable));
        // SAFETY: the program keeps its signal until the copy has completed it, which this does.
        unsafe { (context.runtime.signal_subtract)(theirs, 1) };
    }
    context.copies.idle.lock().push(ours);
    false
}
