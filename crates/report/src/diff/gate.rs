//! `--fail-above`: whether anything got slower by more than a limit.
//!
//! The check fails on what is certainly over the limit. It passes only if the total is certainly
//! within twice the limit. So noise can make it undecided, but cannot make it pass.

use gpulap_stats::{BlockMeans, Estimate};
use serde::Serialize;

use super::cost::Noise;
use super::{Diff, KernelDiff, Verdict};
use crate::output::name::shorten_names;
use crate::output::units::{self, change, counted};

/// This many kernels are named in a sentence, each in this many columns.
const NAMED: usize = 3;
const NAME_WIDTH: usize = 48;

/// A noisy kernel prevents a pass only if it may have added this share of the total.
const NOTABLE_SHARE: f64 = 0.01;

/// The outcome of the check.
#[derive(Debug, Serialize)]
pub struct Gate {
    /// The limit.
    pub fail_above_percent: f64,
    /// How it went.
    pub outcome: Outcome,
    /// Why, in a sentence or two that may quote untrusted text.
    pub reason: String,
}

/// How the check went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Nothing looks slower by more than the limit, and the noise could not hide twice as much.
    Passed,
    /// Something is certainly slower by more than the limit.
    Failed,
    /// The recordings cannot tell.
    Undecided,
}

impl Gate {
    pub(super) fn of(diff: &Diff, percent: f64) -> Self {
        let check = Check { diff, percent, limit: 1.0 + percent / 100.0 };
        let (outcome, reason) = if let Some(mismatch) = diff.mismatch() {
            (Outcome::Undecided, mismatch)
        } else if let Some(regression) = check.sure_regression() {
            (Outcome::Failed, regression)
        } else if let Some(reason_for_doubt) = check.reason_for_doubt() {
            (Outcome::Undecided, reason_for_doubt)
        } else {
            (Outcome::Passed, check.reason_for_pass())
        };
        Self { fail_above_percent: percent, outcome, reason }
    }
}

struct Check<'a> {
    diff: &'a Diff,
    percent: f64,
    limit: f64,
}

impl Check<'_> {
    fn sure_regression(&self) -> Option<String> {
        let percent = self.percent;
        let regressed = self.kernels(|kernel| kernel.ratio.is_some_and(|it| it.low > self.limit));
        if !regressed.is_empty() {
            let count = counted(regressed.len() as u64, "kernel is", "kernels are");
            return Some(format!("{count} over {percent}% slower: {}.", self.named(&regressed)));
        }
        // A run that was cut short has less work, and would make the other look slow.
        let sums = self.sums().chain(self.workers());
        let mut sums = sums.filter(|_| self.diff.incomparable.is_none());
        let (subject, ratio) = sums.find(|(_, ratio)| ratio.low > self.limit)?;
        Some(format!("{subject} take over {percent}% longer: {}.", with_interval(ratio)))
    }

    /// Why the check cannot pass, although nothing is certainly over the limit.
    fn reason_for_doubt(&self) -> Option<String> {
        let Self { diff, percent, limit } = *self;
        if let Some(incomparable) = &diff.incomparable {
            return Some(incomparable.clone());
        }
        if diff.workloads.differ() && diff.workloads.dropped_share > limit - 1.0 {
            return Some(format!(
                "The workloads differ: work that took about {} of the old time is gone, which could hide \
                 a slowdown. If that is on purpose, pick what to compare with --kernel, or make \
                 the new run the baseline.",
                units::percent(diff.workloads.dropped_share)
            ));
        }
        if diff.workloads.adds_untimed {
            return Some(
                "Dispatches were added to a kernel that was only partly timed, so their cost is \
                 unknown. Record without --sample."
                    .into(),
            );
        }
        if diff.total.is_none() || diff.kernels.iter().all(|kernel| kernel.ratio.is_none()) {
            return Some(format!(
                "No kernel was timed {} times on comparable work on both sides, so the noise is unknown. Record \
                 longer runs, or several a side.",
                BlockMeans::MIN_SAMPLES
            ));
        }
        let remedy = match diff.noise {
            Noise::Assumed(_) => {
                "Pass three or more runs a side with --old and --new, which measures the noise."
            }
            Noise::Measured => "Record more runs, or raise --fail-above.",
        };
        let may_be_over = |ratio: &Estimate| ratio.value > limit || ratio.high > 2.0 * limit - 1.0;
        // Among many workers, one will have a wide interval by chance.
        let slow_worker = || self.workers().find(|(_, ratio)| ratio.value > 2.0 * limit - 1.0);
        let slow_sum = self.sums().find(|(_, ratio)| may_be_over(ratio));
        if let Some((subject, ratio)) = slow_sum.or_else(slow_worker) {
            let ratio = with_interval(ratio);
            return Some(format!("{subject} may take over {percent}% longer: {ratio}. {remedy}"));
        }
        let suspects = self.kernels(|kernel| {
            // By the median, which a stall does not move unless the kernel hardly ever runs.
            let ratio =
                kernel.ratio_of(|side| side.median_ns).unwrap_or(1.0).min(seen_ratio(kernel));
            let added_ns = (ratio - 1.0) * kernel.totals_ns()[0] as f64;
            let is_notable = added_ns > NOTABLE_SHARE * diff.old.total_ns as f64;
            let is_far_over = ratio > 2.0 * limit - 1.0 && is_notable;
            is_far_over || (seen_ratio(kernel) > limit && kernel.verdict() == Verdict::Slower)
        });
        (!suspects.is_empty()).then(|| {
            let count = counted(suspects.len() as u64, "kernel", "kernels");
            format!("{count} may be over {percent}% slower: {}. {remedy}", self.named(&suspects))
        })
    }

    fn reason_for_pass(&self) -> String {
        let mut words = format!("Nothing is surely over {}% slower.", self.percent);
        if let Some(total) = self.diff.total {
            words += &format!(" All kernels together: {}.", with_interval(total));
        }
        let unsure = self.kernels(|kernel| seen_ratio(kernel) > self.limit);
        if !unsure.is_empty() {
            words += &format!(" Too noisy or too few to tell: {}.", self.named(&unsure));
        }
        words
    }

    /// The totals that are judged, each with the subject of a sentence about it.
    fn sums(&self) -> impl Iterator<Item = (String, Estimate)> {
        let Diff { total, slowest_rank, .. } = *self.diff;
        let sums = [("All kernels together", total), ("The slowest rank's kernels", slowest_rank)];
        sums.into_iter().filter_map(|(subject, ratio)| Some((subject.into(), ratio?)))
    }

    /// The total of each rank or device, with the subject of a sentence about it.
    fn workers(&self) -> impl Iterator<Item = (String, Estimate)> {
        self.diff.workers.iter().map(|&(worker, ratio)| (worker.kernels(), ratio))
    }

    fn kernels(&self, picked: impl Fn(&KernelDiff) -> bool) -> Vec<usize> {
        (0..self.diff.kernels.len()).filter(|&at| picked(&self.diff.kernels[at])).collect()
    }

    fn named(&self, positions: &[usize]) -> String {
        let kernels = &self.diff.kernels;
        let short =
            shorten_names(&Vec::from_iter(kernels.iter().map(KernelDiff::name)), NAME_WIDTH);
        let name =
            |&at: &usize| format!("{} ({})", short[at], change(seen_ratio(&kernels[at]) - 1.0));
        let names = Vec::from_iter(positions.iter().take(NAMED).map(name)).join(", ");
        match positions.len().saturating_sub(NAMED) {
            0 => names,
            more => format!("{names} and {more} more"),
        }
    }
}

fn seen_ratio(kernel: &KernelDiff) -> f64 {
    let typical = kernel.ratio.map(|ratio| ratio.value);
    typical.or_else(|| kernel.ratio_of(|side| side.median_ns)).unwrap_or(1.0)
}

fn with_interval(ratio: Estimate) -> String {
    let [value, low, high] = [ratio.value, ratio.low, ratio.high].map(|it| change(it - 1.0));
    format!("{value} ({low} to {high})")
}
