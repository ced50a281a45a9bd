//! The median of repeated measurements, and how far it can be trusted.

/// A value, and the bounds between which the true one very likely lies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The best guess.
    pub value: f64,
    /// The lower bound.
    pub low: f64,
    /// The upper bound.
    pub high: f64,
}

impl Estimate {
    /// Widens the interval to at least `factor` times the value in each direction.
    pub fn at_least_within(self, factor: f64) -> Self {
        Self {
            low: self.low.min(self.value / factor),
            high: self.high.max(self.value * factor),
            ..self
        }
    }

    /// The distance between the bounds, as a fraction of the value.
    pub(crate) fn relative_width(self) -> f64 {
        if self.low == self.high { 0.0 } else { (self.high - self.low) / self.value }
    }
}

/// Samples in ascending order. There is at least one.
#[derive(Clone, Debug)]
pub struct Sorted(Vec<f64>);

impl Sorted {
    /// `None` if there are no samples.
    pub fn new(samples: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut samples: Vec<f64> = samples.into_iter().collect();
        samples.sort_unstable_by(f64::total_cmp);
        (!samples.is_empty()).then_some(Self(samples))
    }

    /// The value below which this fraction of the samples lies, interpolated between neighbours.
    pub fn quantile(&self, fraction: f64) -> f64 {
        let position = fraction * (self.0.len() - 1) as f64;
        let [low, high] = [position.floor(), position.ceil()].map(|at| self.0[at as usize]);
        if low == high { low } else { low + (high - low) * position.fract() }
    }

    /// The median, with a confidence interval whose bounds are two of the samples.
    ///
    /// The interval is valid for any distribution, if the samples are independent. With too few
    /// samples for that confidence, the bounds are 0 and infinity.
    pub fn median(&self, confidence: f64) -> Estimate {
        let value = self.quantile(0.5);
        let last = self.0.len() - 1;
        match ranks_beyond(self.0.len(), confidence) {
            Some(rank) => Estimate { value, low: self.0[rank], high: self.0[last - rank] },
            None => Estimate { value, low: 0.0, high: f64::INFINITY },
        }
    }

    /// Counts the samples that are more than three interquartile ranges beyond the quartiles.
    ///
    /// The margin is at least 1% of the median, since a coarse clock can make that range 0.
    pub fn outliers(&self) -> usize {
        let [low, median, high] = [0.25, 0.5, 0.75].map(|fraction| self.quantile(fraction));
        let margin = (3.0 * (high - low)).max(0.01 * median);
        self.0.iter().filter(|&&sample| sample < low - margin || sample > high + margin).count()
    }
}

/// How many of `count` sorted samples lie outside the interval at each end. The number of samples
/// below the true median is binomial, like the heads in `count` tosses of a coin.
fn ranks_beyond(count: usize, confidence: f64) -> Option<usize> {
    // In logarithms, since 2 to the power of minus `count` may be too small for a float.
    let mut log_chance = -(count as f64) * std::f64::consts::LN_2;
    let mut tail = 0.0;
    let unlikely = (0..count / 2).take_while(|&heads| {
        tail += log_chance.exp();
        log_chance += ((count - heads) as f64 / (heads + 1) as f64).ln();
        tail <= (1.0 - confidence) / 2.0
    });
    unlikely.last()
}

/// How much slower the last third of `samples` is than the first, as a fraction, if the two surely
/// differ by more than 2%.
pub fn drift(samples: &[f64]) -> Option<f64> {
    const MIN_RATIO: f64 = 1.02;
    let third = samples.len() / 3;
    let median = |part: &[f64]| Some(Sorted::new(part.iter().copied())?.median(0.99));
    let first = median(&samples[..third])?;
    let last = median(&samples[samples.len() - third..])?;
    let is_sure = last.low > first.high * MIN_RATIO || first.low > last.high * MIN_RATIO;
    is_sure.then(|| last.value / first.value - 1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranks_are_those_of_the_binomial_table() {
        let ranks = [5, 6, 20, 100, 10_000].map(|count| ranks_beyond(count, 0.95));
        assert_eq!(ranks, [None, Some(0), Some(5), Some(39), Some(4901)]);
    }

    #[test]
    fn one_slow_sample_is_an_outlier_and_moves_nothing() {
        let sorted = Sorted::new([5.0, 5.0, 5.01, 90.0, 5.0, 5.0, 5.0, 5.0, 5.0]).unwrap();
        assert_eq!((sorted.median(0.95).value, sorted.outliers()), (5.0, 1));
    }

    #[test]
    fn only_a_lasting_change_is_drift() {
        let ramp: Vec<f64> = (0..90).map(|n| if n < 45 { 100.0 } else { 110.0 }).collect();
        assert!((drift(&ramp).unwrap() - 0.1).abs() < 1e-9);
        let noise: Vec<f64> = (0..90).map(|n| if n % 2 == 0 { 100.0 } else { 110.0 }).collect();
        assert_eq!((drift(&noise), drift(&[1.0, 9.0])), (None, None));
    }
}
