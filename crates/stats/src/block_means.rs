//! Compares two runs of a series, given only one run of each.
//!
//! Neighbouring samples are not independent, and a series has phases that every run repeats. So the
//! runs are cut into blocks, each block's mean is divided by that of the same block in the other
//! run, and the spread of those ratios measures the noise.

use crate::compare::RATIO_CONFIDENCE;
use crate::runs::student_99;
use crate::{Estimate, Sorted};

/// A series is stored as at most this many sums.
const PARTS: usize = 512;

/// A run is cut into this many blocks. At [`RATIO_CONFIDENCE`], two at each end may be outliers.
const BLOCKS: usize = 20;
const TRIMMED_BLOCKS: usize = 2;

/// If the ratio of the trimmed sums is this many times off the median ratio, a phase has changed.
const PHASE_RATIO: f64 = 1.25;

/// The fewest blocks whose minimum and maximum form an interval with that confidence.
const ENOUGH_BLOCKS: usize = 11;

/// The median size of the difference between two normal samples, in their standard deviations.
const MEDIAN_STEP: f64 = 0.954;

/// A block that is this many standard deviations off is more than jitter.
const OUTLYING: f64 = 3.0;

/// How far the sums of two runs can be trusted, in fractions of those sums.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SumNoise {
    /// Jitter moves the ratio of the sums by less than this, 99 times in 100.
    pub margin: f64,
    /// How much of the old sum a passing disturbance may have caused.
    pub old_excess: f64,
    /// How much of the new sum a passing disturbance may have caused.
    pub new_excess: f64,
}

/// A series of any length, as the sums of consecutive parts.
#[derive(Clone, Debug, Default)]
pub struct BlockMeans {
    /// Each sum covers 2 to the power of `doublings` samples, but the last may cover fewer.
    sums: Vec<f64>,
    doublings: u32,
    count: u64,
}

/// The mean sample in the same part of both runs.
struct Pair {
    old: f64,
    new: f64,
}

impl Pair {
    fn sum(pairs: &[Self]) -> Self {
        Self { old: pairs.iter().map(|it| it.old).sum(), new: pairs.iter().map(|it| it.new).sum() }
    }

    fn ratio(&self) -> f64 {
        self.new / self.old
    }

    /// The smaller mean, so that a disturbance in one run does not increase the pair's weight.
    fn weight(&self) -> f64 {
        self.old.min(self.new)
    }
}

impl BlockMeans {
    /// The noise of fewer samples than this cannot be estimated.
    pub const MIN_SAMPLES: u64 = 3;

    /// Appends a sample.
    #[inline]
    pub fn add(&mut self, sample: u64) {
        if self.count >> self.doublings == PARTS as u64 {
            self.sums = self.sums.chunks(2).map(|two| two.iter().sum()).collect();
            self.doublings += 1;
        }
        match self.sums.get_mut((self.count >> self.doublings) as usize) {
            Some(sum) => *sum += sample as f64,
            None => self.sums.push(sample as f64),
        }
        self.count += 1;
    }

    /// How many times as large the samples of `new` typically are. `None` if either has too few.
    pub fn ratio_to(&self, new: &Self) -> Option<Estimate> {
        if self.count.min(new.count) < Self::MIN_SAMPLES {
            return None;
        }
        let mut blocks = self.paired_blocks(new);
        let parts = blocks.len();
        let ratios = Sorted::new(blocks.iter().map(Pair::ratio))?;
        let ratio = ratios.median(RATIO_CONFIDENCE);
        if parts >= ENOUGH_BLOCKS {
            // The median would miss a phase of under half of the run, however much it changed.
            blocks.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
            let value = Pair::sum(&blocks[TRIMMED_BLOCKS..blocks.len() - TRIMMED_BLOCKS]).ratio();
            let is_phase = (value / ratio.value).max(ratio.value / value) > PHASE_RATIO;
            let by_sum = Estimate { value, low: value / PHASE_RATIO, high: value * PHASE_RATIO };
            return Some(if is_phase { by_sum } else { ratio });
        }
        // Few blocks understate the noise. This widening is near that of a test on the range.
        let widening = (ENOUGH_BLOCKS as f64 / parts as f64).powi(2);
        let margin = (ratios.quantile(1.0) / ratios.quantile(0.0)).powf(widening / 2.0);
        Some(Estimate { low: ratio.value / margin, high: ratio.value * margin, ..ratio })
    }

    /// How far the sums of this series and `new` can be trusted. A sum counts every sample, so
    /// unlike [`Self::ratio_to`] it misses no change, but one stall can move it.
    pub fn sum_noise(&self, new: &Self) -> SumNoise {
        let blocks = self.paired_blocks(new);
        let whole = Pair::sum(&blocks);
        let Some(ratios) = Sorted::new(blocks.iter().map(Pair::ratio)) else {
            return SumNoise::default();
        };
        if self.count.min(new.count) < Self::MIN_SAMPLES {
            // With so few samples, a change cannot be distinguished from a disturbance.
            let excess = |ratio: f64| (1.0 - ratio.recip()).max(0.0);
            let ratio = whole.ratio();
            return SumNoise {
                margin: 0.0,
                old_excess: excess(ratio.recip()),
                new_excess: excess(ratio),
            };
        }
        let usual = ratios.quantile(0.5);
        let mut residuals: Vec<_> = blocks.iter().map(|it| it.new - usual * it.old).collect();
        let count = residuals.len();
        if count < ENOUGH_BLOCKS {
            let variance = residuals.iter().map(|it| it * it).sum::<f64>() / (count - 1) as f64;
            let margin = student_99(count - 1) * (variance * count as f64).sqrt() / whole.new;
            return SumNoise { margin, ..SumNoise::default() };
        }
        // The steps between neighbours show jitter, and their median is blind to phases and stalls.
        let steps = Sorted::new(residuals.windows(2).map(|two| (two[1] - two[0]).abs()));
        let deviation = steps.map_or(0.0, |steps| steps.quantile(0.5)) / MEDIAN_STEP;
        let outlying = |residual: f64| (residual - OUTLYING * deviation).max(0.0);
        residuals.sort_by(f64::total_cmp);
        let lowest = residuals[..TRIMMED_BLOCKS].iter().map(|&residual| outlying(-residual));
        let highest =
            residuals[count - TRIMMED_BLOCKS..].iter().map(|&residual| outlying(residual));
        SumNoise {
            // A median is worth about half as many samples as a mean.
            margin: student_99(count / 2) * deviation * (count as f64).sqrt() / whole.new,
            old_excess: lowest.sum::<f64>() / usual / whole.old,
            new_excess: highest.sum::<f64>() / whole.new,
        }
    }

    /// Cuts both series into up to [`BLOCKS`] blocks, and pairs them up.
    fn paired_blocks(&self, new: &Self) -> Vec<Pair> {
        let parts = self.sums.len().min(new.sums.len());
        let pair = |part| Pair { old: self.mean(part, parts), new: new.mean(part, parts) };
        blocks(&Vec::from_iter((0..parts).map(pair))).map(Pair::sum).collect()
    }

    /// The mean sample in one of `parts` equal parts. It is at least 1, so it can be a divisor.
    fn mean(&self, part: usize, parts: usize) -> f64 {
        let [first, end] = [part, part + 1].map(|edge| edge * self.sums.len() / parts);
        let samples_before = |edge: usize| ((edge as u64) << self.doublings).min(self.count);
        let samples = samples_before(end) - samples_before(first);
        (self.sums[first..end].iter().sum::<f64>() / samples as f64).max(1.0)
    }
}

/// Cuts by weight and not by count, so that a short but costly phase gets its share of the blocks.
fn blocks(mut pairs: &[Pair]) -> impl Iterator<Item = &[Pair]> {
    (1..=BLOCKS.min(pairs.len())).rev().map(move |left| {
        let share = pairs.iter().map(Pair::weight).sum::<f64>() / left as f64;
        let most = pairs.len() - (left - 1);
        let mut taken = 0.0;
        let fits = |pair: &&Pair| {
            taken += pair.weight();
            taken - pair.weight() / 2.0 <= share
        };
        let length = pairs[..most].iter().take_while(fits).count().max(1);
        let (block, rest) = pairs.split_at(length);
        pairs = rest;
        block
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(samples: impl IntoIterator<Item = u64>) -> BlockMeans {
        let mut series = BlockMeans::default();
        samples.into_iter().for_each(|sample| series.add(sample));
        series
    }

    #[test]
    fn phases_that_both_runs_share_are_not_noise() {
        let run = |scale: u64| series((0..5000).map(|n| scale * (1 + n % 7) * (1 + n / 1000)));
        let Estimate { low, high, .. } = run(100).ratio_to(&run(110)).unwrap();
        assert!((low - 1.1).abs() < 1e-9 && (high - 1.1).abs() < 1e-9, "{low} to {high}");
    }

    #[test]
    fn a_short_phase_counts_by_its_cost() {
        let run = |first| series((0..400).map(|n| if n < 40 { first } else { 10 }));
        assert_eq!(run(10_000).ratio_to(&run(20_000)).unwrap().low, 2.0);
    }

    #[test]
    fn a_minor_phase_that_becomes_the_major_one_is_seen() {
        let run = |last| series((0..2700).map(|n| if n < 2200 { 10 } else { last }));
        assert!(run(10).ratio_to(&run(1000)).unwrap().low > 5.0);
        assert!(run(1000).ratio_to(&run(10)).unwrap().high < 0.2);
    }

    #[test]
    fn one_stall_moves_nothing() {
        let stalled = series((0..100).map(|n| if n == 0 { 1_000_000 } else { 50 }));
        let ratio = series([50; 100]).ratio_to(&stalled);
        assert_eq!(ratio, Some(Estimate { value: 1.0, low: 1.0, high: 1.0 }));
    }

    #[test]
    fn a_stall_is_a_doubtful_part_of_a_sum_but_a_long_phase_is_not() {
        let (steady, stalled) =
            (series([50; 100]), series((0..100).map(|n| 50 + 5000 * u64::from(n == 7))));
        assert_eq!(steady.sum_noise(&stalled), SumNoise { new_excess: 0.5, ..SumNoise::default() });
        assert_eq!(stalled.sum_noise(&steady), SumNoise { old_excess: 0.5, ..SumNoise::default() });
        let phased = series((0..100).map(|n| if n < 40 { 100 } else { 50 }));
        assert!(steady.sum_noise(&phased).new_excess < 0.08);
    }

    #[test]
    fn runs_may_differ_in_length_but_not_be_too_short() {
        assert_eq!(series([10; 7]).ratio_to(&series(vec![30; 100_001])).unwrap().value, 3.0);
        assert_eq!(series([0; 3]).ratio_to(&series([0; 3])).unwrap().value, 1.0);
        assert_eq!(series([10; 2]).ratio_to(&series([30; 100])), None);
    }

    #[test]
    fn noise_alone_is_seldom_a_change_and_hides_no_large_one() {
        const TRIALS: usize = 1000;
        let mut random = fastrand::Rng::with_seed(1);
        for count in [3, 4, 6, 10, 11, 20, 200] {
            let mut run = |ns: u64| series((0..count).map(|_| ns + random.u64(..ns / 10)));
            let mut rises = |ns| {
                (0..TRIALS).filter(|_| run(1000).ratio_to(&run(ns)).unwrap().low > 1.0).count()
            };
            let (false_alarms, found) = (rises(1000), rises(4000));
            assert!(false_alarms <= 5 && found == TRIALS, "{count}: {false_alarms}, {found}");
        }
    }
}
