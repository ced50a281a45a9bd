//! Warnings about what makes a comparison unreliable.

use std::collections::BTreeSet;

use gpulap_trace::read::Recording;
use gpulap_trace::record::Device;

use super::{Diff, KernelDiff};
use crate::Summary;
use crate::output::units::counted;

impl Diff {
    /// Explains why no kernel is in both recordings, if that is so.
    pub(super) fn mismatch(&self) -> Option<String> {
        let lack = |summary: &Summary| match summary.dispatches {
            0 if summary.is_cut() => "has no dispatch that started between --from and --until",
            0 => "has no dispatch. Check that its program ran on the GPU",
            _ => "has no kernel that matches --kernel. `gpulap report` lists its kernels",
        };
        if self.kernels.iter().all(|kernel| kernel.old.is_none()) {
            Some(format!("The old recording {}.", lack(&self.old.summary)))
        } else if self.kernels.iter().all(|kernel| kernel.new.is_none()) {
            Some(format!("The new recording {}.", lack(&self.new.summary)))
        } else {
            self.kernels.iter().all(|kernel| kernel.sides().is_none()).then(|| {
                "The recordings share no kernel, by name or by id. Check that they are of the \
                 same program."
                    .into()
            })
        }
    }

    pub(super) fn half_timed(&self) -> Option<String> {
        let count = self.kernels.iter().filter(|kernel| kernel.is_half_timed()).count() as u64;
        (count > 0).then(|| {
            format!(
                "The totals leave out {} that only one recording timed. Record both runs with the \
                 same --kernel.",
                counted(count, "kernel", "kernels")
            )
        })
    }

    pub(super) fn other_timing(&self) -> Option<String> {
        let methods = self.kernels.iter().filter_map(|kernel| {
            let (old, new) = kernel.sides()?;
            old.timing.zip(new.timing).filter(|(old, new)| old != new)
        });
        let methods: Vec<_> = methods.collect();
        let (old, new) = methods.first()?;
        Some(format!(
            "The timing methods differ for {} ({old}, then {new}), which alone changes their \
             times. Record both runs with the same --timing.",
            counted(methods.len() as u64, "kernel", "kernels")
        ))
    }
}

/// Why the totals cannot be compared, so that a regression could be missed or invented.
pub(super) fn incomparable(
    [old, new]: [&[Recording]; 2],
    [old_summaries, new_summaries]: [&[Summary]; 2],
    kernels: &[KernelDiff],
) -> Option<String> {
    const INCOMPLETE: &str = "is incomplete. Record a run that ends by itself, or pass --duration";
    let old_ranks = BTreeSet::from_iter(old.iter().flat_map(Recording::ranks));
    let lost_times = |kernel: &KernelDiff| {
        kernel.is_half_timed() && kernel.new.as_ref().is_some_and(|new| new.total_ns.is_none())
    };
    let mut sides = kernels.iter().flat_map(|kernel| kernel.old.iter().chain(&kernel.new));
    let (which, lack) = if !new_summaries.iter().all(Summary::is_whole) {
        ("new", INCOMPLETE)
    } else if !old_summaries.iter().all(Summary::is_whole) {
        ("old", INCOMPLETE)
    } else if new.iter().any(|recording| !old_ranks.is_subset(&recording.ranks())) {
        ("new", "lacks ranks that the old one has. Record the whole job")
    } else if sides.any(|side| side.estimated && side.total_ns.is_none()) {
        return Some(
            "Sampling passed over every dispatch of a kernel. Record with a smaller --sample."
                .into(),
        );
    } else if kernels.iter().any(lost_times) {
        (
            "new",
            "has no times for kernels that the old one timed. Pass the --kernel that it was made with",
        )
    } else {
        return None;
    };
    let article = if old.len() + new.len() > 2 { "One" } else { "The" };
    Some(format!("{article} {which} recording {lack}."))
}

pub(super) fn devices(recordings: &[Recording]) -> impl Iterator<Item = &Device> {
    recordings.iter().flat_map(|it| it.queues.iter().map(|queue| &it.devices[queue.device].record))
}

pub(super) fn other_devices(old: &[Recording], new: &[Recording]) -> Option<String> {
    let differing = |what: &str, name: fn(&Device) -> &str| {
        let names = |side| Vec::from_iter(BTreeSet::from_iter(devices(side).map(name)));
        let [old, new] = [old, new].map(|side| names(side).join(" and "));
        (old != new && !old.is_empty() && !new.is_empty()).then(|| {
            format!("The {what} differ ({old}, then {new}), which alone may change the times.")
        })
    };
    differing("devices", |device| &device.name)
        .or_else(|| differing("devices' drivers", |device| &device.driver))
}
