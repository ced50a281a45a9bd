//! Lets the collector's thread poll a device's timer.

use std::sync::Arc;
use std::time::Duration;

use gpulap_producer::Source;
use gpulap_vulkan_timing::Timer;

pub struct TimerSource(pub Arc<Timer>);

impl Source for TimerSource {
    fn collect(&self) {
        self.0.collect();
    }

    fn drain(&self, limit: Duration) {
        self.0.drain(limit);
    }

    fn oldest_pending_ns(&self) -> Option<u64> {
        self.0.oldest_pending_ns()
    }
}
