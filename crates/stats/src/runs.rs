//! Compares repeated runs, whose spread shows how far runs differ by chance.

use crate::Estimate;

/// Student's t for a two-sided interval of 99%, by degrees of freedom.
const STUDENT_99: [(usize, f64); 12] = [
    (1, 63.66),
    (2, 9.925),
    (3, 5.841),
    (4, 4.604),
    (5, 4.032),
    (6, 3.707),
    (7, 3.499),
    (8, 3.355),
    (10, 3.169),
    (14, 2.977),
    (20, 2.845),
    (40, 2.704),
];

/// The half-width of a 99% interval, in standard errors. Between table rows, the wider is used.
pub(crate) fn student_99(degrees_of_freedom: usize) -> f64 {
    let row = STUDENT_99.iter().rfind(|&&(degrees, _)| degrees <= degrees_of_freedom);
    row.map_or(f64::INFINITY, |&(_, factor)| factor)
}

/// Estimates the ratio of `new` to `old`, with a 99% interval. Each value is from a separate run,
/// and one below 1 is raised to 1. Returns `None` unless each side has a value, and both together
/// have three.
pub fn ratio_between_runs(old: &[f64], new: &[f64]) -> Option<Estimate> {
    if old.is_empty() || new.is_empty() || old.len() + new.len() < 3 {
        return None;
    }
    // Noise scales with the value, so both sides share one variance of their logarithms.
    let [(old_mean, old_squares), (new_mean, new_squares)] = [old, new].map(|values| {
        let logarithms = || values.iter().map(|value| value.max(1.0).ln());
        let mean = logarithms().sum::<f64>() / values.len() as f64;
        (mean, logarithms().map(|it| (it - mean).powi(2)).sum::<f64>())
    });
    let degrees_of_freedom = old.len() + new.len() - 2;
    let variance = (old_squares + new_squares) / degrees_of_freedom as f64;
    let standard_error = (variance / old.len() as f64 + variance / new.len() as f64).sqrt();
    let margin = (student_99(degrees_of_freedom) * standard_error).exp();
    let value = (new_mean - old_mean).exp();
    Some(Estimate { value, low: value / margin, high: value * margin })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_misses_the_truth_about_once_in_a_hundred() {
        let mut random = fastrand::Rng::with_seed(1);
        for (old_runs, new_runs) in [(2, 2), (3, 3), (5, 1), (10, 10)] {
            let mut runs = |count, ns: f64| {
                let mut noise = || (0..12).map(|_| random.f64() - 0.5).sum::<f64>() * 0.03;
                Vec::from_iter((0..count).map(|_| ns * noise().exp()))
            };
            let misses = (0..5000).filter(|_| {
                let ratio = ratio_between_runs(&runs(old_runs, 1e4), &runs(new_runs, 1.2e4));
                ratio.is_some_and(|it| !(it.low..it.high).contains(&1.2))
            });
            let misses = misses.count();
            assert!((25..=75).contains(&misses), "{old_runs} and {new_runs} runs: {misses}");
        }
        assert_eq!(ratio_between_runs(&[1.0], &[2.0]), None);
    }
}
