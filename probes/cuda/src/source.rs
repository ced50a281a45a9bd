//! Has CUPTI hand over its records on a timer, and notices when the program takes CUPTI over.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use gpulap_cuda::cupti::MULTIPLE_SUBSCRIBERS;
use gpulap_cuda::driver::Handle;
use gpulap_cuda::{Pointer, ask};
use gpulap_producer::Source;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::Dropped;
use parking_lot::Mutex;

use crate::buffers::Delivered;
use crate::recorder::{Patience, Recorder};
use crate::{Probe, clock};

/// CUPTI by itself hands over only full buffers, so a killed program would leave nothing.
const FLUSH_PERIOD_NS: u64 = 75_000_000;

/// How often a drain looks again.
const DRAIN_INTERVAL: Duration = Duration::from_millis(2);

/// Also hands over records that are incomplete.
const FORCED: u32 = 1;

struct State {
    recorder: Recorder,
    /// Kept, since new memory would cost CUPTI's own thread a page fault for every 50 records.
    delivered: Delivered,
    flushed_ns: u64,
    dropped: u64,
    /// The program has put its own callbacks in the place of ours.
    is_displaced: bool,
}

pub struct Flusher {
    probe: &'static Probe,
    state: Mutex<State>,
}

impl Flusher {
    pub fn new(probe: &'static Probe) -> Self {
        let state = State {
            recorder: Recorder::new(probe),
            delivered: Delivered::default(),
            flushed_ns: now_ns(),
            dropped: 0,
            is_displaced: false,
        };
        Self { probe, state: state.into() }
    }

    /// Once the program has CUPTI, it is left alone there.
    fn flush(&self, state: &mut State, flags: u32) {
        state.flushed_ns = now_ns();
        if !state.is_displaced && clock::is_replaced(&self.probe.cupti) {
            self.give_way(state);
        }
        if !state.is_displaced {
            // SAFETY: this thread is in no callback of CUPTI's.
            let _ = unsafe { self.probe.cupti.cuptiActivityFlushAll(flags) };
        }
    }

    /// Asking could make the program's own subscription fail, so this is for the very end.
    fn has_another_subscriber(&self) -> bool {
        unsafe extern "C" fn ignore(_: Pointer, _: u32, _: u32, _: Pointer) {}
        let cupti = &self.probe.cupti;
        // SAFETY: no callback is enabled, and the subscription ends at once.
        let tried = unsafe {
            ask(|out| cupti.cuptiSubscribe(out, ignore, ptr::null_mut()))
                .and_then(|it| cupti.cuptiUnsubscribe(it))
        };
        !self.probe.is_subscribed.load(Relaxed)
            && tried.is_err_and(|error| error.code == Some(MULTIPLE_SUBSCRIBERS))
    }

    fn give_way(&self, state: &mut State) {
        state.is_displaced = true;
        self.probe.session.sink.warn_of(
            "cupti",
            "The program uses CUPTI itself, as torch.profiler does, and CUPTI serves one client. \
             The program got the data from then on, so its later CUDA work is missing here. Switch \
             its profiler off to record all of it.",
        );
    }

    fn record(&self, state: &mut State, patience: Patience) {
        let Probe { buffers, cupti, session, .. } = self.probe;
        buffers.exchange(&mut state.delivered);
        state.recorder.add(state.delivered.activities.drain(..), patience, state.is_displaced);
        // SAFETY: the answer is a number.
        let count =
            || ask(|out| unsafe { cupti.cuptiActivityGetNumDroppedRecords(Handle(0), 0, out) });
        let by_cupti = if state.is_displaced { 0 } else { count().unwrap_or(0) as u64 };
        let dispatches = mem::take(&mut state.delivered.dropped) + by_cupti;
        if dispatches > 0 {
            state.dropped += dispatches;
            session.sink.catalog(&Dropped { dispatches, blocks: 0 });
            let text = format!(
                "{} CUDA records came faster than they could be taken, and are counted as dropped dispatches.",
                state.dropped
            );
            session.sink.warn_of("cuda dropped", text);
        }
    }
}

impl Source for Flusher {
    fn collect(&self) {
        let state = &mut *self.state.lock();
        state.recorder.look_at_devices();
        if now_ns() >= state.flushed_ns + FLUSH_PERIOD_NS {
            self.flush(state, 0);
            self.record(state, Patience::OneMoreRound);
        }
    }

    fn drain(&self, limit: Duration) {
        let (state, began) = (&mut *self.state.lock(), Instant::now());
        let is_owed =
            |state: &State| !state.is_displaced && self.probe.buffers.oldest_lent_ns().is_some();
        state.recorder.look_at_devices();
        let is_shared = self.has_another_subscriber();
        self.flush(state, 0);
        while is_owed(state) && began.elapsed() < limit {
            thread::sleep(DRAIN_INTERVAL);
            self.flush(state, 0);
        }
        self.record(state, Patience::None);
        self.flush(state, FORCED);
        self.record(state, Patience::GivenUp);
        self.probe.counters.write_the_rest(self.probe);
        if is_owed(state) {
            // Our buffers have gone to someone else's callback.
            self.give_way(state);
        } else if is_shared && !state.is_displaced {
            let text = "The program uses CUPTI itself, and CUPTI serves one client. This recording \
                        has what gpulap got; any work that is missing here went to the program.";
            self.probe.session.sink.warn_of("cupti", text);
        }
    }

    fn oldest_pending_ns(&self) -> Option<u64> {
        let state = self.state.lock();
        let lent_ns = self.probe.buffers.oldest_lent_ns().into_iter();
        lent_ns
            .chain(state.recorder.oldest_held_ns())
            .chain([state.flushed_ns])
            .min()
            .filter(|_| !state.is_displaced)
    }
}
