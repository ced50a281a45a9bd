//! One verdict on a variant that was judged on several captures.

use std::collections::BTreeSet;

use crate::{Outcome, Report, Verdict};

/// A variant's result on all captures together.
#[derive(Debug)]
pub struct Combined {
    /// The variant's name.
    pub name: String,
    /// It is wrong if it is wrong on any capture, and faster only if it is slower on none.
    pub verdict: Verdict,
    /// Whether it is right on all. `None` if it could not be checked, or built, for some.
    pub outputs_match: Option<bool>,
    /// The geometric mean of its speedups, if it has one on each capture.
    pub speedup: Option<f64>,
    /// The positions of the captures on which it is wrong.
    pub wrong_on: Vec<usize>,
}

impl Combined {
    /// Combines the variants of these reports by name, in their first order.
    pub fn of(reports: &[&Report]) -> Vec<Self> {
        let mut seen = BTreeSet::new();
        let candidates = reports.iter().flat_map(|report| report.variants.iter().skip(1));
        let names = candidates.map(|outcome| &outcome.name).filter(|name| seen.insert(*name));
        let combine = |name: &String| {
            let in_each = reports
                .iter()
                .map(|report| report.variants.iter().skip(1).find(|it| it.name == *name));
            Self::new(name, &Vec::from_iter(in_each))
        };
        names.map(combine).collect()
    }

    fn new(name: &str, outcomes: &[Option<&Outcome>]) -> Self {
        let verdicts = Vec::from_iter(outcomes.iter().map(|it| it.map(|outcome| outcome.verdict)));
        let wrong_on =
            Vec::from_iter((0..outcomes.len()).filter(|&it| verdicts[it] == Some(Verdict::Wrong)));
        let is_right =
            outcomes.iter().all(|it| it.is_some_and(|it| it.outputs_match == Some(true)));
        let logarithms = outcomes.iter().map(|it| Some((*it)?.speedup?.value.ln()));
        let mean = logarithms.sum::<Option<f64>>().map(|sum| sum / outcomes.len() as f64);
        Self {
            name: name.into(),
            verdict: verdict(&verdicts),
            outputs_match: if wrong_on.is_empty() { is_right.then_some(true) } else { Some(false) },
            speedup: mean.map(f64::exp),
            wrong_on,
        }
    }
}

/// `None` stands for a capture for which the variant could not be built.
fn verdict(verdicts: &[Option<Verdict>]) -> Verdict {
    let has = |verdict| verdicts.contains(&Some(verdict));
    match (has(Verdict::Faster), has(Verdict::Slower)) {
        _ if has(Verdict::Wrong) => Verdict::Wrong,
        _ if has(Verdict::Inconclusive) || verdicts.contains(&None) => Verdict::Inconclusive,
        (true, true) => Verdict::Inconclusive,
        (true, false) => Verdict::Faster,
        (false, true) => Verdict::Slower,
        (false, false) => Verdict::Same,
    }
}

#[cfg(test)]
mod tests {
    use Verdict::*;

    use super::*;

    #[test]
    fn only_a_gain_with_no_loss_and_no_doubt_is_faster() {
        let beside_faster = |other| verdict(&[Some(Faster), other]);
        let others = [Some(Same), Some(Slower), Some(Inconclusive), None, Some(Wrong)];
        assert_eq!(
            others.map(beside_faster),
            [Faster, Inconclusive, Inconclusive, Inconclusive, Wrong]
        );
    }
}
