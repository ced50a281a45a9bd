//! The runtime's system clock, and the host's.

use std::time::Duration;

use gpulap_os::now_ns;

use crate::runtime::{Runtime, ask};

const TIMESTAMP: u32 = 2;
const TIMESTAMP_FREQUENCY: u32 = 3;

/// When something ran, on the runtime's system clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticks {
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
}

/// A reading of the system clock between two readings of `CLOCK_MONOTONIC`, which relates the two.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Clock {
    /// The reading; 0 if the runtime would not give one.
    pub ticks: u64,
    /// Nanoseconds in a tick; 0 if the runtime would not tell.
    pub tick_ns: f64,
    /// The host time before the reading.
    pub before_ns: u64,
    /// The host time after it.
    pub after_ns: u64,
}

impl Clock {
    pub(crate) fn read(runtime: &Runtime) -> Self {
        // SAFETY: both attributes are 64-bit numbers.
        let info = |name| ask(0_u64, |out| unsafe { (runtime.system_get_info)(name, out) });
        let frequency = info(TIMESTAMP_FREQUENCY).filter(|&hertz| hertz > 0);
        let tick_ns = frequency.map_or(0.0, |hertz| 1e9 / hertz as f64);
        let before_ns = now_ns();
        let ticks = info(TIMESTAMP).unwrap_or(0);
        Self { ticks, tick_ns, before_ns, after_ns: now_ns() }
    }

    /// How long something took.
    pub fn duration(&self, ticks: Ticks) -> Duration {
        let ns = ticks.end.saturating_sub(ticks.start) as f64 * self.tick_ns;
        Duration::from_nanos(ns.round() as u64)
    }

    /// What `CLOCK_MONOTONIC` read, in nanoseconds, when the system clock read `ticks`.
    pub fn host_ns(&self, ticks: u64) -> u64 {
        let later_ns = ticks.wrapping_sub(self.ticks) as i64 as f64 * self.tick_ns;
        self.before_ns.midpoint(self.after_ns).saturating_add_signed(later_ns.round() as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_on_either_side_of_the_reading_become_host_times() {
        let clock = Clock { ticks: 500, tick_ns: 10.0, before_ns: 9_000, after_ns: 9_200 };
        assert_eq!([400, 510].map(|ticks| clock.host_ns(ticks)), [8_100, 9_200]);
        assert_eq!(clock.duration(Ticks { start: 400, end: 510 }), Duration::from_nanos(1_100));
    }
}
