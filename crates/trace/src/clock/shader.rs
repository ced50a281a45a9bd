//! The shader clock's rate and origin, fitted to the timestamps around its samples.

use super::counter::{Counter, is_zero, signed_difference};
use super::drift::{Bracket, Drift, Segment};
use super::{Epoch, is_plausible_tick, valid_bits};
use crate::record::ShaderClockSample;

/// Turns shader ticks into the nominal time of the device's timestamp counter.
#[derive(Debug)]
pub(super) struct ShaderClock {
    origin_ticks: u64,
    pub(super) tick_ns: f64,
    drift: Drift,
}

/// Whether all three readings were written, and in order.
pub(super) fn is_usable(sample: &ShaderClockSample) -> bool {
    let bits = valid_bits(sample.bits);
    sample.shader_ticks != 0
        && !is_zero(sample.before_ticks, bits)
        && !is_zero(sample.after_ticks, bits)
        && signed_difference(sample.after_ticks, sample.before_ticks, bits) >= 0
}

impl ShaderClock {
    /// `None` unless the usable `samples` show a clock that runs forwards.
    pub(super) fn fit(
        samples: &[&ShaderClockSample],
        counter: &Counter,
        epoch: Epoch,
    ) -> Option<Self> {
        let origin_ticks = samples.first()?.shader_ticks;
        let bracket = |sample: &&ShaderClockSample| {
            let bits = valid_bits(sample.bits);
            let near_ns = epoch.rebase(sample.collected_ns) as f64;
            let low = counter.nominal_ns(sample.before_ticks, bits, near_ns);
            let ticks = signed_difference(sample.after_ticks, sample.before_ticks, bits).max(1);
            let at = signed_difference(sample.shader_ticks, origin_ticks, 64) as f64;
            Bracket { at, low, high: low + ticks as f64 * counter.tick_ns }
        };
        let mut brackets: Vec<_> = samples.iter().map(bracket).collect();
        let tick_ns = Some(slope(&brackets)).filter(|&slope| is_plausible_tick(slope))?;
        brackets.iter_mut().for_each(|bracket| bracket.at *= tick_ns);
        Some(Self { origin_ticks, tick_ns, drift: Drift::through(brackets) })
    }

    #[inline]
    pub(super) fn nominal_ns(&self, ticks: u64, last: &mut Segment) -> f64 {
        self.drift
            .apply(signed_difference(ticks, self.origin_ticks, 64) as f64 * self.tick_ns, last)
    }
}

/// Least squares through the brackets' middles, each trusted by the inverse square of its width.
fn slope(brackets: &[Bracket]) -> f64 {
    let weighted_sum = |term: &dyn Fn(&Bracket) -> f64| -> f64 {
        brackets.iter().map(|bracket| term(bracket) / bracket.width().powi(2)).sum()
    };
    let weight = weighted_sum(&|_| 1.0);
    let mean_at = weighted_sum(&|bracket| bracket.at) / weight;
    let mean_middle = weighted_sum(&Bracket::middle) / weight;
    weighted_sum(&|bracket| (bracket.at - mean_at) * (bracket.middle() - mean_middle))
        / weighted_sum(&|bracket| (bracket.at - mean_at).powi(2))
}
