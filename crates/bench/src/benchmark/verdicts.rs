//! Turns times into verdicts, and warns about the times where the user should act.
//!
//! People stop reading warnings that every run prints. So noise, drift and a difference from the
//! captured program are mentioned only when they put the result in doubt. The report's fields hold
//! them in any case.

use gpulap::DeviceKind;

use super::Benchmark;
use crate::variant::Role;
use crate::{Outcome, Report, Verdict};

/// Drift below this fraction is common on a healthy GPU.
const NOTABLE_DRIFT: f64 = 0.05;

impl Benchmark<'_> {
    pub(super) fn compare_times(&self, report: &mut Report) {
        if let Some(baseline) = report.variants[0].times.clone() {
            let outcomes = report.variants.iter_mut().zip(&self.variants);
            let candidates = outcomes.filter(|(_, (_, role))| *role == Role::Candidate);
            candidates.for_each(|(outcome, _)| outcome.compare_with(&baseline));
        }
        let is_timed = report.variants.iter().any(|outcome| outcome.times.is_some());
        if is_timed && self.device.capabilities().kind == DeviceKind::Software {
            // No other warning about these times would matter.
            report.warnings.push(format!(
                "{} runs on the CPU, so these are not a GPU's times. Measure on a GPU.",
                report.device
            ));
            return;
        }
        let warnings = [
            noise_warning(&report.variants),
            drift_warning(&report.variants),
            self.replay_warning(report),
        ];
        report.warnings.extend(warnings.into_iter().flatten());
    }

    /// Warns that a result may not hold in the captured program, if the replay differs from it.
    fn replay_warning(&self, report: &Report) -> Option<String> {
        let origin = &self.workload.captured.as_ref()?.manifest.origin;
        let has_gain = report.variants.iter().any(|outcome| outcome.verdict == Verdict::Faster);
        let is_baseline_wrong = report.variants[0].verdict == Verdict::Wrong;
        if origin.device != report.device && (has_gain || is_baseline_wrong) {
            return Some(format!(
                "The capture was made on another device, {}. Confirm the result there.",
                origin.device
            ));
        }
        let program_ns = origin.duration_ns? as f64;
        let replay_ns = report.variants[0].times.as_ref()?.median_ns.value;
        if !has_gain || !is_unlike(replay_ns, program_ns, report.empty_ns?) {
            return None;
        }
        Some(format!(
            "The baseline takes {:.1} µs here and took {:.1} µs in the program, where other work may \
             overlap it or the cache may hold other data. Confirm the gain in the program.",
            replay_ns / 1e3,
            program_ns / 1e3
        ))
    }
}

/// Names the variants that are undecided because of noise, and that may yet be the fastest.
fn noise_warning(variants: &[Outcome]) -> Option<String> {
    let is_noisy = |outcome: &Outcome| outcome.times.as_ref().is_some_and(|it| !it.is_tight());
    let faster = variants.iter().filter(|outcome| outcome.verdict == Verdict::Faster);
    let best = faster.filter_map(|outcome| Some(outcome.speedup?.value)).fold(1.0, f64::max);
    let undecided = names(variants, |outcome| {
        outcome.verdict == Verdict::Inconclusive
            && outcome.outputs_match.is_some()
            && outcome.speedup.is_some_and(|speedup| speedup.high > best)
            && (is_noisy(outcome) || is_noisy(&variants[0]))
    })?;
    Some(format!("The times are too noisy for a verdict on {undecided}. Sample for longer."))
}

/// Drift cancels out of a speedup, so it matters only where the times themselves are the result.
fn drift_warning(variants: &[Outcome]) -> Option<String> {
    if variants.iter().any(|outcome| outcome.speedup.is_some()) {
        return None;
    }
    let drift = |outcome: &Outcome| outcome.times.as_ref().and_then(|it| it.drift).unwrap_or(0.0);
    let drifting = names(variants, |outcome| drift(outcome).abs() > NOTABLE_DRIFT)?;
    Some(format!(
        "The times of {drifting} drifted during the run, as when a device changes its clocks or \
         has other work. Measure again on an idle device."
    ))
}

/// Lists the variants to which a condition applies. Returns `None` if there are none.
fn names(variants: &[Outcome], applies: impl Fn(&Outcome) -> bool) -> Option<String> {
    let names: Vec<&str> = variants.iter().filter(|it| applies(it)).map(|it| &*it.name).collect();
    if names.is_empty() { None } else { Some(names.join(", ")) }
}

/// A replay's time includes a barrier, which the program's time may not.
fn is_unlike(replay_ns: f64, program_ns: f64, barrier_ns: f64) -> bool {
    const MARGIN: f64 = 0.15;
    let usual = program_ns * (1.0 - MARGIN)..=program_ns * (1.0 + MARGIN) + barrier_ns;
    !usual.contains(&replay_ns)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Times;

    /// Compares variants 1, 2, … with variant 0. `time` returns a variant's sample in a round.
    fn measured(count: usize, time: impl Fn(usize, usize) -> f64) -> Vec<Outcome> {
        let outcome = |variant: usize| Outcome {
            outputs_match: Some(true),
            times: Times::new((0..60).map(|round| time(variant, round)).collect(), &[0.0]),
            ..Outcome::new(variant.to_string(), Verdict::Baseline)
        };
        let mut outcomes: Vec<Outcome> = (0..count).map(outcome).collect();
        let baseline = outcomes[0].times.clone().unwrap();
        outcomes[1..].iter_mut().for_each(|outcome| outcome.compare_with(&baseline));
        outcomes
    }

    #[test]
    fn noise_is_a_warning_only_if_it_hides_the_fastest_variant() {
        let noisy = |means: &[f64]| {
            let time = |it: usize, round: usize| means[it] * [0.9, 1.1][(round + it) % 2];
            noise_warning(&measured(means.len(), time))
        };
        assert!(noisy(&[100.0, 100.0]).unwrap().contains("verdict on 1."));
        assert_eq!([noisy(&[100.0]), noisy(&[100.0, 200.0])], [None, None]);
        assert_eq!(noisy(&[100.0, 100.0, 50.0]), None);
    }

    #[test]
    fn drift_is_a_warning_only_if_it_is_large_and_nothing_is_compared() {
        let drifting = |count, late_ns| {
            drift_warning(&measured(count, |_, round| if round < 30 { 100.0 } else { late_ns }))
        };
        assert!(drifting(1, 110.0).is_some() && drifting(1, 90.0).is_some());
        assert_eq!([drifting(1, 103.0), drifting(2, 110.0)], [None, None]);
    }

    #[test]
    fn a_replay_may_differ_from_its_program_by_15_percent_and_a_barrier() {
        let verdicts = [840.0, 860.0, 1340.0, 1360.0].map(|ns| is_unlike(ns, 1000.0, 200.0));
        assert_eq!(verdicts, [true, false, false, true]);
    }
}
