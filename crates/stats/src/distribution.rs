//! Percentiles of any number of samples in bounded memory.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;

/// How a set of samples is spread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spread {
    /// The smallest sample; always exact.
    pub min: u64,
    /// The middle sample, or the mean of the middle two, rounded down.
    pub median: u64,
    /// The smallest sample that is no less than 95% of all.
    pub p95: u64,
    /// The largest sample; always exact.
    pub max: u64,
}

/// Collects samples. Percentiles are exact up to [`Self::EXACT_SAMPLES`], and within 0.1% beyond.
#[derive(Debug, Default)]
pub struct Distribution {
    samples: Vec<u64>,
    /// The samples that have been moved out of `samples`.
    binned: Option<Box<Binned>>,
}

#[derive(Debug)]
struct Binned {
    histogram: Histogram<u64>,
    min: u64,
    max: u64,
}

impl Distribution {
    /// How many samples are kept one by one.
    pub const EXACT_SAMPLES: usize = 1 << 16;

    /// Adds a sample.
    #[inline]
    pub fn add(&mut self, sample: u64) {
        if self.samples.len() == Self::EXACT_SAMPLES {
            self.bin();
        }
        self.samples.push(sample);
    }

    /// The spread of the samples; `None` if there are none.
    pub fn spread(mut self) -> Option<Spread> {
        if self.binned.is_some() {
            return Some(self.bin().spread());
        }
        let last = self.samples.len().checked_sub(1)?;
        let p95_rank = (self.samples.len() * 95).div_ceil(100) - 1;
        let mut ranked = |rank| *self.samples.select_nth_unstable(rank).1;
        let median = ranked(last / 2).midpoint(ranked(last.div_ceil(2)));
        Some(Spread { min: ranked(0), median, p95: ranked(p95_rank), max: ranked(last) })
    }

    /// Returns each distinct sample with its count, in ascending order.
    pub fn counts(&self) -> Vec<(u64, u64)> {
        let bins = self.binned.iter().flat_map(|binned| {
            let bins = binned.histogram.iter_recorded();
            bins.map(|bin| (binned.middle_of(bin.value_iterated_to()), bin.count_at_value()))
        });
        let mut counts = BTreeMap::new();
        for (sample, count) in self.samples.iter().map(|&sample| (sample, 1)).chain(bins) {
            *counts.entry(sample).or_default() += count;
        }
        counts.into_iter().collect()
    }

    /// Binning many samples at once keeps the histogram in the cache, and out of the caller's loop.
    #[cold]
    fn bin(&mut self) -> &Binned {
        let binned = self.binned.get_or_insert_with(|| {
            let histogram = Histogram::new(3).expect("three significant digits are supported");
            Box::new(Binned { histogram, min: u64::MAX, max: 0 })
        });
        for sample in self.samples.drain(..) {
            binned.min = binned.min.min(sample);
            binned.max = binned.max.max(sample);
            if binned.histogram.record(sample).is_err() {
                binned.histogram.saturating_record(sample);
            }
        }
        binned
    }
}

impl Binned {
    fn middle_of(&self, bin: u64) -> u64 {
        self.histogram.median_equivalent(bin).clamp(self.min, self.max)
    }

    fn spread(&self) -> Spread {
        let quantile = |quantile| self.middle_of(self.histogram.value_at_quantile(quantile));
        Spread { min: self.min, median: quantile(0.5), p95: quantile(0.95), max: self.max }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spread_of(samples: impl IntoIterator<Item = u64>) -> Option<Spread> {
        let mut distribution = Distribution::default();
        samples.into_iter().for_each(|sample| distribution.add(sample));
        distribution.spread()
    }

    #[test]
    fn few_samples_give_exact_percentiles() {
        assert_eq!(spread_of([]), None);
        assert_eq!(spread_of([7]), Some(Spread { min: 7, median: 7, p95: 7, max: 7 }));
        let spread = spread_of((1..=100).rev().map(|n| n * 1_000_002));
        let exact =
            Spread { min: 1_000_002, median: 50_500_101, p95: 95_000_190, max: 100_000_200 };
        assert_eq!(spread, Some(exact));
    }

    #[test]
    fn many_samples_stay_within_a_thousandth() {
        let spread = spread_of((1..=300_000).map(|n| n * 1001)).unwrap();
        assert_eq!((spread.min, spread.max), (1001, 300_300_000));
        assert!(spread.median.abs_diff(150_150_000) <= 150_150, "{spread:?}");
        assert!(spread.p95.abs_diff(285_285_000) <= 285_285, "{spread:?}");
    }

    #[test]
    fn counts_join_the_binned_samples_and_the_rest() {
        let mut distribution = Distribution::default();
        (0..100_000).for_each(|n| distribution.add(if n % 4 == 0 { 900 } else { 7 }));
        assert_eq!(distribution.counts(), [(7, 75_000), (900, 25_000)]);
    }

    #[test]
    fn the_largest_numbers_are_binned_too() {
        let samples = (0..=Distribution::EXACT_SAMPLES as u64).map(|n| u64::MAX - n);
        assert_eq!(spread_of(samples).unwrap().max, u64::MAX);
    }
}
