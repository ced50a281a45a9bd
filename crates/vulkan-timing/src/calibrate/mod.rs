//! Takes the samples that tie the shader clock to timestamps, and timestamps to the host.

mod rate;
mod sampler;
mod trial;
mod truncated;
mod verify;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ash::vk;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{ClockSample, ClockSource};
use parking_lot::Mutex;
use rate::ShaderRate;
pub(crate) use rate::elapsed;
pub(crate) use sampler::ClockSampler;
pub(crate) use trial::Trials;
pub(crate) use truncated::TruncatedClock;

use crate::Timer;

/// Clocks drift by a few parts in a million, so samples this far apart hold them to a microsecond.
const BUSY_INTERVAL: Duration = Duration::from_nanos(gpulap_producer::CLOCK_SAMPLE_PERIOD_NS);
const IDLE_INTERVAL: Duration = Duration::from_secs(10);

/// Of this many calls, the one with the narrowest bracket is kept.
const DRIVER_ATTEMPTS: usize = 3;

/// The host time at which something was last done.
#[derive(Default)]
struct LastTime(AtomicU64);

impl LastTime {
    /// Whether `interval` has passed. If so, the time is reset to now.
    fn is_due(&self, interval: Duration) -> bool {
        let last = self.0.load(Relaxed);
        let now = now_ns();
        u128::from(now.saturating_sub(last)) >= interval.as_nanos()
            && self.0.compare_exchange(last, now, Relaxed, Relaxed).is_ok()
    }
}

/// Keeps a device's clocks sampled while the program runs.
#[derive(Default)]
pub(crate) struct Calibration {
    read_device_clock: Option<vk::PFN_vkGetCalibratedTimestampsKHR>,
    last_driver_sample: LastTime,
    last_command_sample: LastTime,
    last_shader_sample: LastTime,
    pub shader_rate: Mutex<ShaderRate>,
}

impl Calibration {
    pub fn new(read_device_clock: Option<vk::PFN_vkGetCalibratedTimestampsKHR>) -> Self {
        Self { read_device_clock, ..Self::default() }
    }

    /// Whether the next resolve pass on this family should hold a [`ClockSampler`].
    pub fn shader_sample_due(&self, timer: &Timer, family: u32) -> bool {
        timer.timestamp_bits(family) > 0 && self.last_shader_sample.is_due(BUSY_INTERVAL)
    }

    /// Occasionally keeps a timestamp that the program's work wrote, to check or replace the
    /// driver's calibration.
    pub fn offer_timestamp(&self, timer: &Timer, family: u32, ticks: u64, bracket: [u64; 2]) {
        if ticks != 0 && self.last_command_sample.is_due(BUSY_INTERVAL) {
            write_sample(timer, ClockSource::Command, timer.timestamp_bits(family), ticks, bracket);
        }
    }

    pub fn sample_driver_if_due(&self, timer: &Timer, busy: bool) {
        if self.last_driver_sample.is_due(if busy { BUSY_INTERVAL } else { IDLE_INTERVAL }) {
            self.sample_driver(timer);
        }
    }

    /// Asks the driver for the device's time, between two readings of the host's own clock.
    pub fn sample_driver(&self, timer: &Timer) {
        let Some(read) = self.read_device_clock.filter(|_| !timer.is_lost()) else { return };
        let attempt = || {
            let domain =
                vk::CalibratedTimestampInfoKHR::default().time_domain(vk::TimeDomainKHR::DEVICE);
            let mut ticks = 0;
            let mut deviation = 0;
            let before = now_ns();
            // SAFETY: the extension is enabled, and there is room for the one result asked for.
            let result =
                unsafe { read(timer.gpu.device.handle(), 1, &domain, &mut ticks, &mut deviation) };
            result.result_with_success((ticks, [before, now_ns()])).ok()
        };
        let attempts = (0..DRIVER_ATTEMPTS).filter_map(|_| attempt());
        if let Some((ticks, bracket)) = attempts.min_by_key(|(_, [before, after])| after - before) {
            let bits = timer.gpu.families.iter().map(|&family| timer.timestamp_bits(family)).max();
            write_sample(timer, ClockSource::Driver, bits.unwrap_or(0), ticks, bracket);
        }
    }
}

fn write_sample(timer: &Timer, source: ClockSource, bits: u32, ticks: u64, bracket: [u64; 2]) {
    if ticks != 0 && bits != 0 {
        timer.producer.sink.catalog(&ClockSample::new(timer.index, source, ticks, bits, bracket));
    }
}
