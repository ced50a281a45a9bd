//! Follows one queue's dispatches until they end, with a pooled signal for each.
//!
//! Signals are polled. A handler for each would wake a thread, and a process has only a few
//! thousand interrupts.

use std::collections::VecDeque;
use std::{mem, panic};

use parking_lot::Mutex;

use crate::runtime::{Signal, Waiter, ask};
use crate::tool::Completion;
use crate::{Clock, Interceptor, Queue, Record, Ticks, Untimed};

/// With this many waiting, the program's own thread collects, so that the pool stays small.
const COLLECT_AT: usize = 8192;

/// With this many waiting, the oldest is abandoned, since it may be a kernel that never ends.
pub(crate) const GIVE_UP_AT: usize = 1 << 17;

/// Records are handed to the tool this many at a time, and their signals reused at once.
const CHUNK: usize = 512;

/// Our signals that a dispatch's packets must complete.
#[derive(Clone, Copy)]
pub(crate) struct Signals {
    /// The dispatch's own, if it is timed.
    pub(crate) timing: Option<Signal>,
    /// The signal of a barrier behind the tool's packets, if the tool waits for them.
    pub(crate) closing: Option<Signal>,
}

impl Signals {
    fn all(self) -> impl Iterator<Item = Signal> {
        self.timing.into_iter().chain(self.closing)
    }
}

struct Entry {
    record: Record,
    signals: Signals,
    completion: Option<Completion>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Entry>,
    /// Each has the value 1.
    idle: Vec<Signal>,
    /// The device may still complete these.
    abandoned: Vec<Signal>,
}

#[derive(Default)]
pub(crate) struct Tracker {
    state: Mutex<State>,
    /// Held while collecting, which keeps records in order.
    finished: Mutex<Vec<Record>>,
}

/// How much to take.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Take {
    Ended,
    All,
}

impl Tracker {
    pub(crate) fn add(
        &self,
        context: &Interceptor,
        queue: &Queue,
        mut record: Record,
        completion: Option<Completion>,
    ) -> Signals {
        let mut state = self.state.lock();
        if state.waiting.len() >= COLLECT_AT && state.waiting.len().is_multiple_of(CHUNK) {
            drop(state);
            if let Some(mut finished) = self.finished.try_lock() {
                self.take(context, queue, Take::Ended, &mut finished);
            }
            state = self.state.lock();
        }
        let mut new_signal =
            || state.idle.pop().or_else(|| context.runtime.new_signal(Waiter::Nobody));
        let mut timing = None;
        if record.time != Err(Untimed::Skipped) {
            timing = new_signal();
            record.time = Err(timing.map_or(Untimed::NoSignal, |_| Untimed::Unfinished));
        }
        let signals = Signals { timing, closing: completion.as_ref().and_then(|_| new_signal()) };
        match (record.packet.packet().completion_signal(), timing) {
            (Some(theirs), Some(ours)) => context.program_times.substitute(theirs, ours),
            (theirs, _) => context.program_times.forget(theirs),
        }
        state.waiting.push_back(Entry { record, signals, completion });
        signals
    }

    /// Reports dispatches to the tool. Returns when the oldest that is left was submitted.
    pub(crate) fn collect(&self, context: &Interceptor, queue: &Queue, take: Take) -> Option<u64> {
        self.take(context, queue, take, &mut self.finished.lock());
        self.state.lock().waiting.front().map(|entry| entry.record.submitted_ns)
    }

    pub(crate) fn oldest(&self) -> Option<Record> {
        self.state.lock().waiting.front().map(|entry| entry.record.clone())
    }

    fn take(&self, context: &Interceptor, queue: &Queue, take: Take, finished: &mut Vec<Record>) {
        // No more than are there now, so that a busy queue cannot starve the others.
        let mut left = self.state.lock().waiting.len();
        while left > 0 {
            let mut signals = Vec::new();
            for (mut entry, has_ended) in self.pop(context, take, left.min(CHUNK)) {
                entry.finish(context, queue, has_ended);
                signals.extend(entry.signals.all().map(|signal| (signal, has_ended)));
                finished.push(entry.record);
            }
            if finished.is_empty() {
                return;
            }
            self.put_back(signals);
            left -= finished.len();
            let clock = Clock::read(&context.runtime);
            context.call_tool(|tool| tool.finished(queue, finished, &clock));
            finished.clear();
        }
    }

    fn put_back(&self, signals: Vec<(Signal, bool)>) {
        let State { idle, abandoned, .. } = &mut *self.state.lock();
        for (signal, has_ended) in signals {
            if has_ended { &mut *idle } else { &mut *abandoned }.push(signal);
        }
    }

    /// The oldest entries, each with whether it has ended.
    fn pop(&self, context: &Interceptor, take: Take, most: usize) -> Vec<(Entry, bool)> {
        let waiting = &mut self.state.lock().waiting;
        let mut popped = Vec::new();
        while let Some(entry) = waiting.front().filter(|_| popped.len() < most) {
            // SAFETY: the signal is ours, and live.
            let is_done = |signal| unsafe { (context.runtime.signal_load)(signal) } <= 0;
            let has_ended = entry.signals.all().all(is_done);
            if !has_ended && take == Take::Ended && waiting.len() < GIVE_UP_AT {
                break;
            }
            popped.extend(waiting.pop_front().map(|entry| (entry, has_ended)));
        }
        popped
    }

    /// Destroys the idle signals, and the abandoned ones too if the queue is gone.
    pub(crate) fn release(&self, context: &Interceptor, queue_is_gone: bool) {
        let State { idle, abandoned, .. } = &mut *self.state.lock();
        if queue_is_gone {
            idle.append(abandoned);
        }
        for signal in idle.drain(..) {
            // SAFETY: the signal is ours, and nothing else refers to it.
            unsafe { (context.runtime.signal_destroy)(Some(signal)) };
        }
    }
}

impl Entry {
    /// Reads the dispatch's times and calls its completion. If it has ended, its signals are reset.
    fn finish(&mut self, context: &Interceptor, queue: &Queue, has_ended: bool) {
        let Self { record, signals, completion } = self;
        let runtime = &context.runtime;
        if let Some(ours) = signals.timing {
            if has_ended {
                // SAFETY: the signal is live, and was completed on this agent.
                let times = ask([0; 2], |out| unsafe {
                    (runtime.get_dispatch_time)(queue.agent.handle, Some(ours), out.cast())
                });
                record.time =
                    times.map(|[start, end]| Ticks { start, end }).ok_or(Untimed::Unreadable);
            }
            if let Some(theirs) = record.packet.packet().completion_signal() {
                context.program_times.settle(theirs, ours, record.time.ok());
            }
        }
        let completion = completion.take().filter(|_| signals.closing.is_some());
        if !has_ended {
            // It may own memory that the device will yet write.
            return mem::forget(completion);
        }
        if let Some(Completion(call)) = completion {
            let _ = panic::catch_unwind(panic::AssertUnwindSafe(|| call(record)));
        }
        // SAFETY: the signals are live, and the device is done with them.
        signals.all().for_each(|ours| unsafe { (runtime.signal_store)(ours, 1) });
    }
}
