//! Whether the shader clock keeps step with timestamps, wherever on the device it is read.

use super::elapsed;
use super::sampler::ClockReadings;

/// Either clock may move in steps of up to a microsecond.
const STEPS_NS: f64 = 2000.0;

#[derive(Clone, Copy)]
pub(super) struct Timestamps {
    pub bits: u32,
    pub tick_ns: f64,
}

impl Timestamps {
    /// Whether a steady clock could have given the `middle` reading between the other two.
    ///
    /// Each reading was certainly made between its timestamps. So a disturbed trial only proves
    /// less, and never rejects a good clock.
    pub fn agree_with(self, [first, middle, last]: [ClockReadings; 3]) -> bool {
        let ns = |ticks| Some(elapsed([first.before, ticks], self.bits)? as f64 * self.tick_ns);
        let since_first = |reading: ClockReadings| elapsed([first.shader, reading.shader], 64);
        let agrees = || {
            let fraction = since_first(middle)? as f64 / since_first(last)? as f64;
            let earliest_ns = fraction * ns(last.before)?;
            let latest_ns = (1.0 - fraction) * ns(first.after)? + fraction * ns(last.after)?;
            Some(
                earliest_ns <= ns(middle.after)? + STEPS_NS
                    && latest_ns >= ns(middle.before)? - STEPS_NS,
            )
        };
        agrees() == Some(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The clock ticks every 10 ns, and the timestamps wrap during the trial.
    fn agrees(error_ns: i64, width_ns: u64) -> bool {
        let reading = |ns: u64, error_ns| ClockReadings {
            before: (ns - 100) % (1 << 24),
            shader: ns.saturating_add_signed(error_ns) / 10,
            after: (ns + width_ns) % (1 << 24),
        };
        let readings =
            [reading(15_000_000, 0), reading(16_000_000, error_ns), reading(18_000_000, 0)];
        Timestamps { bits: 24, tick_ns: 1.0 }.agree_with(readings)
    }

    #[test]
    fn a_clock_is_wrong_only_if_it_is_off_by_more_than_the_timestamps_can_explain() {
        assert!(agrees(0, 3000) && agrees(1000, 3000) && agrees(0, 900_000));
        assert!(!agrees(20_000, 3000) && !agrees(-20_000, 3000) && !agrees(-2_000_000, 3000));
    }
}
