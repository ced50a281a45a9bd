//! Lets the collector's thread poll the interceptor.

use std::sync::Arc;
use std::time::Duration;

use gpulap_hsa::Interceptor;
use gpulap_producer::Source;
use gpulap_trace::host::now_ns;
use parking_lot::Mutex;

use crate::recorder::Recorder;

/// A dispatch that has waited this long may be hung.
const LINGERING_NS: u64 = 50_000_000;

pub struct Finished {
    interceptor: &'static Interceptor,
    recorder: Arc<Recorder>,
    oldest_pending_ns: Mutex<Option<u64>>,
}

impl Finished {
    pub fn new(interceptor: &'static Interceptor, recorder: Arc<Recorder>) -> Self {
        Self { interceptor, recorder, oldest_pending_ns: Mutex::default() }
    }
}

impl Source for Finished {
    fn collect(&self) {
        *self.oldest_pending_ns.lock() = self.interceptor.collect();
        self.interceptor.for_each_oldest(|queue, record| {
            if record.submitted_ns() + LINGERING_NS < now_ns() {
                self.recorder.announce(queue, record);
            }
        });
    }

    fn drain(&self, limit: Duration) {
        self.interceptor.drain(limit);
    }

    fn oldest_pending_ns(&self) -> Option<u64> {
        *self.oldest_pending_ns.lock()
    }
}
