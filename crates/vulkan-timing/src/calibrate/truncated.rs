//! A shader clock that gives only the low 32 bits of the timestamp counter, as lavapipe's does.
//!
//! At a nanosecond a tick, it wraps every 4.3 s. Kernels are instrumented to count through a wrap,
//! which keeps durations right. This module restores the upper bits of their readings.

use gpulap_spirv::clock::LOW_CLOCK_SLACK;

use super::sampler::ClockReadings;

/// Relates such a clock to the host's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TruncatedClock {
    origin_ticks: u64,
    origin_ns: u64,
    tick_ns: f64,
}

impl TruncatedClock {
    /// Detects a truncated clock from readings that were taken shortly before the host time
    /// `at_ns`.
    pub fn recognize(
        readings: ClockReadings,
        at_ns: u64,
        tick_ns: f64,
        is_software: bool,
    ) -> Option<Self> {
        let ClockReadings { before, shader, after } = readings;
        // A full counter looks the same until it passes 2³², and Turnip's restarts at each suspend.
        if u32::try_from(before).is_ok() && !is_software {
            return None;
        }
        let between = (before..=after).contains(&Self::widen(shader, before));
        let clock = Self { origin_ticks: after, origin_ns: at_ns, tick_ns };
        (u32::try_from(shader).is_ok() && between).then_some(clock)
    }

    /// Roughly what the timestamp counter read at a host time.
    pub fn ticks_at(&self, host_ns: u64) -> u64 {
        self.origin_ticks + (host_ns.saturating_sub(self.origin_ns) as f64 / self.tick_ns) as u64
    }

    /// The first count with the low bits of `reading` that is not clearly before `earliest`.
    pub fn widen(reading: u64, earliest: u64) -> u64 {
        let floor = earliest.saturating_sub(LOW_CLOCK_SLACK);
        floor + u64::from(reading.wrapping_sub(floor) as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WRAP: u64 = 1 << 32;

    #[test]
    fn a_reading_lands_just_after_the_earliest_time_even_across_a_wrap() {
        assert_eq!(TruncatedClock::widen(5, 8 * WRAP - 10), 8 * WRAP + 5);
        assert_eq!(TruncatedClock::widen(WRAP - 20, 8 * WRAP + 10), 8 * WRAP - 20);
        assert_eq!(TruncatedClock::widen(3 << 30, 8 * WRAP), 8 * WRAP + (3 << 30));
    }

    #[test]
    fn only_the_low_bits_of_the_timestamps_are_recognized() {
        let recognized = |shader| {
            let readings = ClockReadings { before: 9 * WRAP + 100, shader, after: 9 * WRAP + 200 };
            TruncatedClock::recognize(readings, 0, 1.0, false).is_some()
        };
        assert!(recognized(150));
        assert!(!recognized(9 * WRAP + 150));
        assert!(!recognized(250));
    }

    #[test]
    fn a_young_counter_is_whole_unless_the_device_is_software() {
        let readings = ClockReadings { before: 100, shader: 150, after: 200 };
        let recognized = |is_software| TruncatedClock::recognize(readings, 0, 1.0, is_software);
        assert!(recognized(false).is_none() && recognized(true).is_some());
    }
}
