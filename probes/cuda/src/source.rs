//! Flushes CUPTI's records periodically, and notices when the program takes CUPTI over.
//!
//! A takeover shows when CUPTI stops reading our clock, or keeps our buffers.

use std::time::{Duration, Instant};
use std::{mem, thread};

use gpulap_cuda::ask;
use gpulap_cuda::driver::Handle;
use gpulap_producer::Source;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::Dropped;
use parking_lot::Mutex;

use crate::buffers::Delivered;
use crate::recorder::{Flush, Recorder};
use crate::{Probe, clock};

/// CUPTI by itself hands over only full buffers, so a killed program would leave nothing.
const FLUSH_PERIOD_NS: u64 = 75_000_000;

/// How often a drain polls.
const DRAIN_INTERVAL: Duration = Duration::from_millis(2);

/// Also hands over records that are incomplete.
const FORCED: u32 = 1;

struct State {
    recorder: Recorder,
    /// Kept, since new memory would cost CUPTI's own thread a page fault for every 50 records.
    delivered: Delivered,
    flushed_ns: u64,
    dropped: u64,
    /// Whether the program has replaced our callbacks with its own.
    is_taken_over: bool,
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
            is_taken_over: false,
        };
        Self { probe, state: state.into() }
    }

    /// Flushes, unless the program has taken CUPTI over.
    fn flush(&self, state: &mut State, flags: u32) {
        state.flushed_ns = now_ns();
        if !state.is_taken_over && clock::is_replaced(&self.probe.cupti) {
            self.note_takeover(state);
        }
        if !state.is_taken_over {
            // SAFETY: this thread is in no callback of CUPTI's.
            let _ = unsafe { self.probe.cupti.cuptiActivityFlushAll(flags) };
        }
    }

    fn note_takeover(&self, state: &mut State) {
        state.is_taken_over = true;
        self.probe.session.sink.warn_of(
            "cupti",
            "The program uses CUPTI itself, as torch.profiler does, and CUPTI serves one client. \
             The program got the data from then on, so its later CUDA work is missing here. Switch \
             its profiler off to record all of it.",
        );
    }

    fn record(&self, state: &mut State, flush: Flush) {
        let Probe { buffers, cupti, session, .. } = self.probe;
        buffers.exchange(&mut state.delivered);
        state.recorder.add(state.delivered.activities.drain(..), flush, state.is_taken_over);
        // SAFETY: the answer is a number.
        let count =
            || ask(|out| unsafe { cupti.cuptiActivityGetNumDroppedRecords(Handle(0), 0, out) });
        let by_cupti = if state.is_taken_over { 0 } else { count().unwrap_or(0) as u64 };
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
        state.recorder.identify_devices();
        if now_ns() >= state.flushed_ns + FLUSH_PERIOD_NS {
            self.flush(state, 0);
            self.record(state, Flush::Periodic);
        }
    }

    fn drain(&self, limit: Duration) {
        let state = &mut *self.state.lock();
        let began = Instant::now();
        let has_lent_buffers =
            |state: &State| !state.is_taken_over && self.probe.buffers.oldest_lent_ns().is_some();
        state.recorder.identify_devices();
        self.flush(state, 0);
        while has_lent_buffers(state) && began.elapsed() < limit {
            thread::sleep(DRAIN_INTERVAL);
            self.flush(state, 0);
        }
        self.record(state, Flush::Periodic);
        self.flush(state, FORCED);
        self.record(state, Flush::Last);
        self.probe.counters.write_remaining(self.probe);
        if has_lent_buffers(state) {
            // Our buffers have gone to someone else's callback.
            self.note_takeover(state);
        }
    }

    fn oldest_pending_ns(&self) -> Option<u64> {
        let state = self.state.lock();
        let lent_ns = self.probe.buffers.oldest_lent_ns().into_iter();
        lent_ns.chain([state.flushed_ns]).min().filter(|_| !state.is_taken_over)
    }
}
