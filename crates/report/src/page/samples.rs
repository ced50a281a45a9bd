//! Reduces any number of durations to few enough bins for a histogram.

use foldhash::HashMap;
use serde::{Serialize, Serializer};

/// Durations that agree in this many leading bits count as one: a bin is under 0.4% wide.
const FINEST_BITS: u32 = 9;

/// Bins are widened until no more than this many are written.
const MAX_BINS: usize = 512;

/// Durations, each with how often it or one very like it was seen.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    /// By bin: the first duration in it, and the count.
    bins: HashMap<u64, (u64, u64)>,
}

impl Samples {
    /// Adds `count` durations of this length.
    #[inline]
    pub fn add(&mut self, ns: u64, count: u64) {
        self.bins.entry(leading(ns, FINEST_BITS)).or_insert((ns, 0)).1 += count;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bins.is_empty()
    }

    /// Shortest first.
    fn pairs(&self) -> Vec<(u64, u64)> {
        let mut pairs: Vec<_> = self.bins.values().copied().collect();
        pairs.sort_unstable();
        let mut bits = FINEST_BITS;
        while pairs.len() > MAX_BINS {
            bits -= 1;
            let alike = pairs.chunk_by(|a, b| leading(a.0, bits) == leading(b.0, bits));
            pairs = alike.map(|bin| (bin[0].0, bin.iter().map(|pair| pair.1).sum())).collect();
        }
        pairs
    }
}

/// `ns` with all but its first `bits` significant bits cleared.
fn leading(ns: u64, bits: u32) -> u64 {
    let dropped = (u64::BITS - ns.leading_zeros()).saturating_sub(bits);
    ns >> dropped << dropped
}

/// From durations and their counts.
impl FromIterator<(u64, u64)> for Samples {
    fn from_iter<I: IntoIterator<Item = (u64, u64)>>(pairs: I) -> Self {
        let mut samples = Self::default();
        pairs.into_iter().for_each(|(ns, count)| samples.add(ns, count));
        samples
    }
}

impl Serialize for Samples {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.pairs().serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_that_differ_by_a_percent_stay_apart() {
        let samples = Samples::from_iter([(10_100, 1), (10_000, 2), (10_001, 1)]);
        assert_eq!(samples.pairs(), [(10_000, 3), (10_100, 1)]);
    }

    #[test]
    fn a_wide_spread_gives_few_bins_and_loses_no_count() {
        let pairs = Samples::from_iter((0..100_000).map(|n: u64| (n.pow(3), 1))).pairs();
        assert!((MAX_BINS / 4..=MAX_BINS).contains(&pairs.len()), "{}", pairs.len());
        assert_eq!(pairs.iter().map(|pair| pair.1).sum::<u64>(), 100_000);
    }
}
