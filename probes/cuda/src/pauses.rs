//! Switches CUPTI's records off while the recording is paused.
//!
//! Callbacks stay on once they are on. If one is switched off while a thread is in that call, CUPTI
//! gives all of the thread's later calls the same correlation.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;

use gpulap_cuda::cupti::activity::kind;
use gpulap_cuda::cupti::explain;
use gpulap_producer::Session;
use gpulap_trace::host::now_ns;
use gpulap_trace::options::Timing;
use gpulap_trace::record::Families;
use parking_lot::Mutex;

use crate::{Probe, clock, may_have_peers, warn_of_failure};

/// The records from before any older pause have long been collected.
const MAX_REMEMBERED: usize = 64;

/// The host times of the latest pauses.
#[derive(Default)]
pub struct Pauses(Mutex<VecDeque<Range<u64>>>);

impl Pauses {
    fn begin(&self) {
        let mut pauses = self.0.lock();
        if pauses.len() == MAX_REMEMBERED {
            pauses.pop_front();
        }
        pauses.push_back(now_ns()..u64::MAX);
    }

    fn end(&self) {
        self.0.lock().back_mut().into_iter().for_each(|pause| pause.end = pause.end.min(now_ns()));
    }

    pub fn latest(&self) -> Vec<Range<u64>> {
        self.0.lock().iter().cloned().collect()
    }
}

impl Probe {
    /// The kinds of record that a pause switches off.
    fn work_kinds(&self) -> impl Iterator<Item = u32> {
        let options = &self.session.options;
        let has = |family| options.families.contains(family);
        let kernels =
            if options.timing == Timing::Isolated { kind::KERNEL } else { kind::CONCURRENT_KERNEL };
        // Unlike on other APIs, timing a copy costs next to nothing.
        let has_transfers = has(Families::DEVICE) || !options.families_are_named;
        let kinds = [
            (kernels, has(Families::DISPATCH)),
            (kind::MEMCPY, has_transfers),
            (kind::MEMCPY_BETWEEN_PEERS, has_transfers && may_have_peers()),
            (kind::MEMSET, has_transfers),
        ];
        kinds.into_iter().filter_map(|(kind, is_wanted)| is_wanted.then_some(kind))
    }

    /// Switches the records of work on or off.
    fn switch(&self, is_on: bool) {
        if is_on {
            self.subscription.enable(self, self.calls.recorded_events());
        } else {
            self.pauses.begin();
        }
        // SAFETY: CUPTI has our buffers.
        let switched = self.work_kinds().try_for_each(|kind| unsafe {
            if is_on {
                self.cupti.cuptiActivityEnable(kind)
            } else {
                self.cupti.cuptiActivityDisable(kind)
            }
        });
        if is_on {
            self.pauses.end();
        }
        if let (Err(error), true) = (switched, is_on) {
            warn_of_failure(self.session, &explain(&error));
        }
    }

    /// Keeps CUPTI's records on for as long as the session is not paused.
    pub(crate) fn follow_pauses(&'static self) {
        // `None` until the first call.
        let is_on = Cell::new(None);
        self.session.on_pause(move |is_paused| {
            // Once CUPTI serves the program, its records are no longer ours to switch.
            let is_ours = || !self.subscription.is_programs() && !clock::is_replaced(&self.cupti);
            match is_on.get() {
                None if is_paused => is_on.set(Some(false)),
                Some(false) if !is_ours() => warn_of_lost_resume(self.session),
                Some(true) if !is_ours() => {}
                _ => {
                    self.switch(!is_paused);
                    is_on.set(Some(!is_paused));
                }
            }
        });
    }
}

fn warn_of_lost_resume(session: &Session) {
    session.sink.warn_of(
        "cuda resume",
        "Recording could not be resumed, because the program uses CUPTI itself, as torch.profiler \
         does. Its CUDA work after the pause is missing. Switch its profiler off to record that.",
    );
}
