//! Checks whether both sides did the same work, without which their times mean little.

use super::cost::Cost;
use super::{KernelDiff, Side};
use crate::output::units::counted;

/// Programs vary a little by themselves. A difference in this share of the time is worth saying.
const NOTABLE_SHARE: f64 = 0.01;

/// How the work that the new side did differs from the old side's.
#[derive(Debug, Default)]
pub(super) struct Workloads {
    vanished: u64,
    appeared: u64,
    recounted: u64,
    /// About what the dispatches that are gone took, as a share of the old total.
    pub(super) dropped_share: f64,
    /// What the added ones take, as a share of the same.
    added_share: f64,
    /// Whether some added dispatches may be untimed, so that their cost is unknown.
    pub(super) adds_untimed: bool,
}

impl Workloads {
    pub(super) fn of(kernels: &[KernelDiff], old_total_ns: u64) -> Self {
        let mut workloads = Self::default();
        for kernel in kernels {
            let [old_share, new_share] =
                kernel.totals_ns().map(|ns| ns as f64 / old_total_ns.max(1) as f64);
            let dropped = surplus(kernel.old.as_ref(), kernel.new.as_ref());
            let added = surplus(kernel.new.as_ref(), kernel.old.as_ref());
            workloads.dropped_share += dropped * old_share;
            workloads.added_share += added * new_share;
            let mut new_costs = kernel.new.iter().flat_map(|side| &side.costs);
            workloads.adds_untimed |= added > 0.0 && new_costs.any(Cost::is_partly_timed);
            match (&kernel.old, &kernel.new) {
                (None, _) => workloads.appeared += 1,
                (_, None) => workloads.vanished += 1,
                _ => workloads.recounted += u64::from(dropped + added > 0.0),
            }
        }
        workloads
    }

    pub(super) fn differ(&self) -> bool {
        self.dropped_share + self.added_share >= NOTABLE_SHARE
    }

    pub(super) fn in_words(&self) -> String {
        let changes = [
            (self.vanished, "vanished"),
            (self.appeared, "appeared"),
            (self.recounted, "ran more or less often"),
        ];
        let changes = changes.into_iter().filter(|&(count, _)| count > 0);
        let changes =
            changes.map(|(n, what)| format!("{} {what}", counted(n, "kernel", "kernels")));
        let mut words = format!("The workloads differ: {}.", Vec::from_iter(changes).join(", "));
        if self.recounted > 0 {
            words += " A kernel whose count changed may also have had other inputs.";
        }
        words
    }
}

/// The fraction of `side`'s dispatches that `other` lacks, unless its runs vary by as much.
fn surplus(side: Option<&Side>, other: Option<&Side>) -> f64 {
    let counts = |side: Option<&Side>| {
        Vec::from_iter(side.iter().flat_map(|side| &side.costs).map(|cost| cost.count()))
    };
    let fewest = counts(side).into_iter().min().unwrap_or(0);
    let most_of_other = counts(other).into_iter().max().unwrap_or(0);
    match side {
        Some(side) if fewest > most_of_other => {
            1.0 - other.map_or(0, |other| other.count) as f64 / side.count as f64
        }
        _ => 0.0,
    }
}
