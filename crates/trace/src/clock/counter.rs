//! Counters that wrap.

/// `later - earlier` on a counter of 1 to 64 bits. A difference in the upper half is negative.
pub(crate) fn signed_difference(later: u64, earlier: u64, bits: u32) -> i64 {
    let unused = 64 - bits;
    (later.wrapping_sub(earlier) << unused) as i64 >> unused
}

/// Whether a counter of 1 to 64 bits reads zero, which is what an unwritten reading looks like.
pub(crate) fn is_zero(ticks: u64, bits: u32) -> bool {
    ticks << (64 - bits) == 0
}

/// A timestamp counter, pinned to the host's clock at one reading.
#[derive(Clone, Copy, Debug)]
pub(super) struct Counter {
    pub(super) ticks: u64,
    pub(super) bits: u32,
    pub(super) host_ns: f64,
    pub(super) tick_ns: f64,
}

impl Counter {
    /// The host time of a reading if neither clock drifts, taking the wrap nearest to `near_ns`.
    pub(super) fn nominal_ns(&self, ticks: u64, bits: u32, near_ns: f64) -> f64 {
        let bits = bits.min(self.bits);
        let nearest_to_pin =
            self.host_ns + signed_difference(ticks, self.ticks, bits) as f64 * self.tick_ns;
        if bits == 64 {
            return nearest_to_pin;
        }
        let period_ns = (1_u64 << bits) as f64 * self.tick_ns;
        nearest_to_pin + ((near_ns - nearest_to_pin) / period_ns).round() * period_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_survives_the_wrap_and_keeps_its_sign() {
        let last = (1 << 36) - 1;
        assert_eq!(signed_difference(4, last, 36), 5);
        assert_eq!(signed_difference(last, 4, 36), -5);
        assert_eq!(signed_difference(4, u64::MAX, 64), 5);
    }

    #[test]
    fn the_host_time_tells_how_often_a_counter_has_wrapped() {
        let counter = Counter { ticks: 200, bits: 8, host_ns: 1000.0, tick_ns: 2.0 };
        assert_eq!(counter.nominal_ns(210, 8, 1100.0), 1020.0);
        assert_eq!(counter.nominal_ns(210, 8, 2500.0), 1020.0 + 3.0 * 512.0);
    }
}
