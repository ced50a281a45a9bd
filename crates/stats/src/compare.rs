//! Times several candidates in interleaved rounds, until it is clear how they compare.

use std::time::Duration;

use crate::{Estimate, Sorted};

/// The confidence of a median's interval.
pub const MEDIAN_CONFIDENCE: f64 = 0.95;

/// The confidence of a ratio's interval. It is higher, since a verdict rests on it.
pub const RATIO_CONFIDENCE: f64 = 0.999;

/// An interval is tight when it is narrower than this fraction of its value.
const TIGHT: f64 = 0.01;

/// Two candidates are the same if the whole interval of their ratio is within this factor of 1.
const SAME_WITHIN: f64 = 1.01;

/// A candidate is faster or slower if the whole interval is beyond this factor. Smaller differences
/// can come from where the driver places the code.
const DIFFERS_BEYOND: f64 = 1.005;

/// The stopping rule is first tested after this many rounds. Ten or fewer cannot give a verdict.
const MIN_ROUNDS: usize = 12;

/// This limit bounds the memory for samples, and the time to sort them.
const MAX_ROUNDS: usize = 100_000;

/// How a candidate compares with the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// It is surely faster.
    Faster,
    /// It is surely slower.
    Slower,
    /// It is surely within 1%.
    Same,
    /// The interval is too wide to decide.
    Inconclusive,
}

impl Comparison {
    /// Classifies a [`speedup`].
    pub fn of(speedup: Estimate) -> Self {
        match speedup {
            Estimate { low, high, .. } if low >= 1.0 / SAME_WITHIN && high <= SAME_WITHIN => {
                Self::Same
            }
            Estimate { low, .. } if low > DIFFERS_BEYOND => Self::Faster,
            Estimate { high, .. } if high < 1.0 / DIFFERS_BEYOND => Self::Slower,
            _ => Self::Inconclusive,
        }
    }
}

/// Estimates a candidate's speedup: the median over the rounds of baseline time / candidate time.
///
/// Anything that slows a whole round cancels out. Returns `None` if there are no rounds.
pub fn speedup(baseline: &[f64], candidate: &[f64]) -> Option<Estimate> {
    let ratio = |(&baseline, &candidate): (&f64, &f64)| {
        if baseline == candidate { 1.0 } else { baseline / candidate }
    };
    Some(Sorted::new(baseline.iter().zip(candidate).map(ratio))?.median(RATIO_CONFIDENCE))
}

/// A source of samples: a device, or a fake one in tests.
pub trait Sampler {
    /// The error of taking a sample.
    type Error;

    /// Times one candidate once.
    fn sample(&mut self, candidate: usize) -> Result<f64, Self::Error>;

    /// The time since some fixed moment.
    fn now(&self) -> Duration;
}

/// How long to sample.
#[derive(Clone, Copy, Debug)]
pub struct TimeBudget {
    /// Sampling goes on for this long, even if the result is clear sooner.
    pub min: Duration,
    /// No round starts after this long, even if the result is unclear.
    pub max: Duration,
}

/// Returns each candidate's times, one for every round. The first candidate is the baseline.
///
/// Each round has a random order, so that no candidate gains from its position. The stopping rule
/// depends only on the widths of the intervals, and not on which candidate is faster.
pub fn sample_interleaved<T: Sampler>(
    sampler: &mut T,
    candidates: usize,
    budget: TimeBudget,
    random: &mut fastrand::Rng,
) -> Result<Vec<Vec<f64>>, T::Error> {
    let began = sampler.now();
    let mut times = vec![Vec::new(); candidates];
    let mut order: Vec<usize> = (0..candidates).collect();
    let mut next_test = MIN_ROUNDS;
    for round in 1..=MAX_ROUNDS {
        random.shuffle(&mut order);
        for &candidate in &order {
            times[candidate].push(sampler.sample(candidate)?);
        }
        let elapsed = sampler.now() - began;
        if elapsed >= budget.max.max(budget.min) {
            break;
        }
        if elapsed >= budget.min && round >= next_test {
            if is_clear(&times) {
                break;
            }
            // Every test is another chance to stop by luck, so the tests get rarer.
            next_test = round + round / 2;
        }
    }
    Ok(times)
}

/// Whether an interval is narrow enough to stop sampling.
pub fn is_tight(median: Estimate) -> bool {
    median.relative_width() <= TIGHT
}

fn is_clear(times: &[Vec<f64>]) -> bool {
    let median =
        |times: &Vec<f64>| Some(Sorted::new(times.iter().copied())?.median(MEDIAN_CONFIDENCE));
    let ratios = times.iter().skip(1).map(|candidate| speedup(&times[0], candidate));
    times.iter().map(median).chain(ratios).all(|estimate| estimate.is_some_and(is_tight))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use fastrand::Rng;

    use super::*;

    const BUDGET: TimeBudget =
        TimeBudget { min: Duration::from_millis(100), max: Duration::from_secs(1) };

    /// Each sample takes about a millisecond, times the candidate's factor.
    struct FakeClock {
        factors: Vec<f64>,
        noise: fn(&mut Rng, f64) -> f64,
        random: Rng,
        now_ms: f64,
    }

    impl Sampler for FakeClock {
        type Error = Infallible;

        fn sample(&mut self, candidate: usize) -> Result<f64, Infallible> {
            let ms = self.factors[candidate] * (self.noise)(&mut self.random, self.now_ms);
            self.now_ms += ms;
            Ok(ms)
        }

        fn now(&self) -> Duration {
            Duration::from_secs_f64(self.now_ms / 1e3)
        }
    }

    fn normal(random: &mut Rng) -> f64 {
        (0..12).map(|_| random.f64()).sum::<f64>() - 6.0
    }

    /// Models of noise. Each has a median of 1, except the last two, which change over time.
    const NOISES: [fn(&mut Rng, f64) -> f64; 6] = [
        |random, _| 1.0 + 0.002 * normal(random),
        |random, _| 1.0 + 0.02 * normal(random),
        |random, _| (0.3 * normal(random)).exp(),
        |random, _| 1.0 + 0.01 * normal(random) * if random.f64() < 0.1 { 9.0 } else { 1.0 },
        |random, now_ms| (1.0 + now_ms / 2000.0) * (1.0 + 0.005 * normal(random)),
        |random, now_ms| {
            (1.0 + f64::from(u8::from(now_ms % 40.0 < 20.0))) * (1.0 + 0.005 * normal(random))
        },
    ];

    fn run(seed: u64, factors: &[f64], noise: fn(&mut Rng, f64) -> f64) -> (Vec<Vec<f64>>, f64) {
        let mut random = Rng::with_seed(seed);
        let mut clock =
            FakeClock { factors: factors.into(), noise, random: random.fork(), now_ms: 0.0 };
        let Ok(times) = sample_interleaved(&mut clock, factors.len(), BUDGET, &mut random);
        (times, clock.now_ms)
    }

    fn count(
        trials: u64,
        factor: f64,
        noise: fn(&mut Rng, f64) -> f64,
        wanted: &[Comparison],
    ) -> usize {
        let verdict = |seed| {
            let (times, _) = run(seed, &[1.0, factor], noise);
            Comparison::of(speedup(&times[0], &times[1]).unwrap())
        };
        (0..trials).map(verdict).filter(|verdict| wanted.contains(verdict)).count()
    }

    #[test]
    fn a_candidate_never_differs_from_itself_more_than_once_in_a_hundred() {
        for noise in NOISES {
            assert!(count(200, 1.0, noise, &[Comparison::Faster, Comparison::Slower]) <= 2);
        }
    }

    #[test]
    fn three_percent_is_found_through_noise_drift_and_bursts() {
        for noise in [0, 1, 3, 4, 5].map(|at| NOISES[at]) {
            assert_eq!(count(30, 0.97, noise, &[Comparison::Faster]), 30);
            assert_eq!(count(30, 1.03, noise, &[Comparison::Slower]), 30);
        }
    }

    #[test]
    fn equals_are_the_same_when_quiet_and_inconclusive_when_not() {
        assert_eq!(count(30, 1.0, NOISES[0], &[Comparison::Same]), 30);
        assert_eq!(count(30, 1.0, NOISES[2], &[Comparison::Inconclusive]), 30);
    }

    #[test]
    fn the_interval_holds_the_true_median_as_often_as_it_says() {
        for noise in &NOISES[..4] {
            let holds = |&seed: &u64| {
                let median = Sorted::new(run(seed, &[1.0], *noise).0.remove(0))
                    .unwrap()
                    .median(MEDIAN_CONFIDENCE);
                (median.low..=median.high).contains(&1.0)
            };
            let held = (0..300).filter(holds).count();
            assert!((273..=297).contains(&held), "{held} of 300");
        }
    }

    #[test]
    fn sampling_stops_early_when_tight_and_at_the_limit_when_not() {
        assert!((100.0..102.0).contains(&run(0, &[1.0], NOISES[0]).1));
        assert!((1000.0..1005.0).contains(&run(0, &[1.0], NOISES[2]).1));
    }

    #[test]
    fn too_few_rounds_give_no_verdict() {
        assert_eq!(
            Comparison::of(speedup(&[9.0; 10], &[1.0; 10]).unwrap()),
            Comparison::Inconclusive
        );
        assert_eq!(
            Comparison::of(speedup(&[9.0; MIN_ROUNDS], &[1.0; MIN_ROUNDS]).unwrap()),
            Comparison::Faster
        );
    }
}
