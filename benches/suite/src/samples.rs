//! Samples of one measurement, from several runs of a program.

/// One list of samples for each run.
#[derive(Default)]
pub struct Samples(pub Vec<Vec<f64>>);

/// How many times as long as its baseline a program takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub median: f64,
    /// The least and the greatest median of one round.
    pub rounds: [f64; 2],
}

impl Samples {
    pub fn median(&self) -> f64 {
        quantile(self.0.concat(), 0.5)
    }

    /// Subtracts from each sample the one that was paired with it.
    pub fn less(&self, others: &Self) -> Self {
        let pairs = self.0.concat().into_iter().zip(others.0.concat());
        Self(vec![pairs.map(|(own, other)| own - other).collect()])
    }

    /// Divides each sample by the baseline's from the same round and turn.
    pub fn over(&self, baseline: &Self) -> Ratio {
        let divide = |(own, others): (&Vec<f64>, &Vec<f64>)| {
            own.iter().zip(others).map(|(own, other)| own / other).collect()
        };
        let ratios = Self(self.0.iter().zip(&baseline.0).map(divide).collect());
        let rounds = [0.0, 1.0].map(|end| quantile(ratios.medians(), end));
        Ratio { median: ratios.median(), rounds }
    }

    fn medians(&self) -> Vec<f64> {
        self.0.iter().filter(|run| !run.is_empty()).map(|run| quantile(run.clone(), 0.5)).collect()
    }

    /// Describes the interquartile range and the range of the runs' medians, in percent.
    pub fn spread(&self) -> String {
        let width = |values: Vec<f64>, low, high| {
            100.0 * (quantile(values.clone(), high) - quantile(values, low)) / self.median()
        };
        let within = width(self.0.concat(), 0.25, 0.75);
        let between = width(self.medians(), 0.0, 1.0);
        format!("n={}, IQR {within:.1}%, rounds {between:.1}% apart", self.0.concat().len())
    }
}

/// Interpolates a quantile. Without values the result is NaN, which meets no target.
fn quantile(mut values: Vec<f64>, fraction: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let Some(last) = values.len().checked_sub(1) else { return f64::NAN };
    let position = fraction * last as f64;
    let low = values[position.floor() as usize];
    let high = values[position.ceil() as usize];
    low + (high - low) * position.fract()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_pooled_and_compared() {
        let samples = Samples(vec![vec![99.0, 98.0, 97.0], vec![101.0, 102.0, 900.0]]);
        assert_eq!(samples.median(), 100.0);
        assert_eq!(samples.spread(), "n=6, IQR 3.5%, rounds 4.0% apart");
    }

    #[test]
    fn a_change_in_the_machines_speed_cancels_out_of_a_ratio() {
        let baseline = Samples(vec![vec![4.0, 8.0, 16.0], vec![32.0, 4.0], vec![1.0]]);
        let slower = Samples(vec![vec![5.0, 10.0, 20.0], vec![48.0, 6.0]]);
        assert_eq!(slower.over(&baseline), Ratio { median: 1.25, rounds: [1.25, 1.5] });
    }

    #[test]
    fn no_samples_have_no_median() {
        assert!(Samples(Vec::new()).median().is_nan());
    }
}
