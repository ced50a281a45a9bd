//! Estimates the shader clock's rate, for callers that want durations while the program runs.

use super::sampler::ClockReadings;

/// A running least-squares fit of timestamps to the shader clock, in which each sample is trusted
/// by the inverse square of its bracket's width.
#[derive(Default)]
pub(crate) struct ShaderRate {
    last: Option<Sample>,
    weight: f64,
    mean_ticks: f64,
    mean_ns: f64,
    variance: f64,
    covariance: f64,
}

/// Readings, and how far both clocks have advanced since the first.
#[derive(Clone, Copy)]
struct Sample {
    readings: ClockReadings,
    host_ns: u64,
    shader_ticks: f64,
    device_ns: f64,
}

impl ShaderRate {
    /// Adds readings that were taken near `host_ns`, with timestamps of 1 to 64 `bits`.
    pub fn add(&mut self, readings: ClockReadings, host_ns: u64, bits: u32, tick_ns: f64) {
        let Some(width) = elapsed([readings.before, readings.after], bits) else { return };
        let (shader_ticks, device_ns) = self.last.map_or((0.0, 0.0), |last| {
            let shader = readings.shader.wrapping_sub(last.readings.shader) as i64;
            let ticks = signed_difference(readings.before, last.readings.before, bits);
            let ns = ticks as f64 * tick_ns;
            // The host's clock tells how often the timestamps have wrapped meanwhile.
            let period_ns = f64::from(bits).exp2() * tick_ns;
            let wraps = ((host_ns as f64 - last.host_ns as f64 - ns) / period_ns).round();
            (last.shader_ticks + shader as f64, last.device_ns + ns + wraps * period_ns)
        });
        self.last = Some(Sample { readings, host_ns, shader_ticks, device_ns });

        let width_ns = width.max(1) as f64 * tick_ns;
        let middle_ns = device_ns + width_ns / 2.0;
        let weight = width_ns.powi(-2);
        let from_mean = shader_ticks - self.mean_ticks;
        self.weight += weight;
        self.mean_ticks += from_mean * (weight / self.weight);
        self.mean_ns += (middle_ns - self.mean_ns) * (weight / self.weight);
        self.variance += weight * from_mean * (shader_ticks - self.mean_ticks);
        self.covariance += weight * from_mean * (middle_ns - self.mean_ns);
    }

    /// The length of a shader tick, once the clock has been seen to run forwards.
    pub fn tick_ns(&self) -> Option<f64> {
        Some(self.covariance / self.variance).filter(|&ns| ns.is_finite() && ns > 0.0)
    }
}

/// The ticks between two readings of a counter of 1 to 64 bits, unless they are in the wrong order.
pub(crate) fn elapsed([start, end]: [u64; 2], bits: u32) -> Option<u64> {
    signed_difference(end, start, bits).try_into().ok()
}

fn signed_difference(later: u64, earlier: u64, bits: u32) -> i64 {
    let unused = 64 - bits.clamp(1, 64);
    (later.wrapping_sub(earlier) << unused) as i64 >> unused
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_survives_wrapping_timestamps_and_a_disturbed_sample() {
        let mut rate = ShaderRate::default();
        assert_eq!(rate.tick_ns(), None);
        for (ns, width) in [(1_000, 10), (3_000_000, 10), (4_000_000, 900_000), (90_000_000, 10)] {
            let [before, after] = [ns, ns + width].map(|ticks| ticks % (1 << 24));
            rate.add(ClockReadings { before, shader: ns / 40, after }, ns, 24, 1.0);
        }
        assert!((rate.tick_ns().unwrap() - 40.0).abs() < 1e-3);
    }
}
