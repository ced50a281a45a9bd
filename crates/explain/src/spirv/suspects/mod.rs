//! Looks for flaws in a kernel's counts, and says for each what to change to measure its cost.
//!
//! A suspect is *evident* if the counts alone make it a flaw on any GPU. Others are only worth a
//! measurement. So the thresholds here decide what is tried, and the what-ifs what is reported.

mod arithmetic;
mod atomics;
mod control;
mod division;
mod grid;
mod latency;
mod memory;

use gpulap::{KernelResources, Result};
use gpulap_bench::unstable::Replay;
use gpulap_spirv::analysis::{Analysis, WhatIf};
pub(super) use grid::tail;

use super::profile::Profile;
use super::rows::Places;
use crate::summary::figure;
use crate::{Explanation, Kind};

/// Of each kind, this many suspects are tried.
const MAX_OF_A_KIND: usize = 2;

pub(super) struct Suspect {
    pub kind: Kind,
    /// The instruction that stands for it in the source.
    pub position: Option<usize>,
    /// The evidence, and the usual remedy.
    pub text: String,
    pub is_evident: bool,
    /// The what-if takes away more than any real fix could.
    pub is_bound: bool,
    pub remedy: Option<Remedy>,
}

/// A what-if that stands for a fix.
pub(super) struct Remedy {
    /// The change, in words that follow "if".
    pub description: String,
    /// The first of these that suits the code is made.
    pub changes: Vec<WhatIf>,
    pub estimate: Estimate,
}

impl Remedy {
    fn new(description: String, change: WhatIf) -> Option<Self> {
        Some(Self { description, changes: vec![change], estimate: Estimate::Saves(1.0) })
    }
}

/// How the time of a fixed kernel follows from that of a what-if.
#[derive(Clone, Copy)]
pub(super) enum Estimate {
    /// The fix saves this share of what the what-if saves.
    Saves(f64),
    /// The what-if does the kernel's work this many times over.
    Repeats(u32),
    /// The what-if does nothing. If it is nearly as slow, starting workgroups hides all the work.
    /// The fix leaves these shares of the workgroups and of the subgroups.
    Starts { workgroups: f64, subgroups: f64 },
}

impl Estimate {
    pub fn fixed_ns(self, explanation: &Explanation, what_if_ns: f64) -> f64 {
        let Explanation { time_ns, launch_ns, .. } = *explanation;
        match self {
            Self::Saves(share) => time_ns - share * (time_ns - what_if_ns),
            Self::Starts { workgroups, .. }
                if what_if_ns - launch_ns >= 0.7 * (time_ns - launch_ns) =>
            {
                launch_ns + workgroups * (what_if_ns - launch_ns)
            }
            Self::Starts { subgroups, .. } => launch_ns + subgroups * (time_ns - launch_ns),
            Self::Repeats(copies) => launch_ns + (what_if_ns - launch_ns) / f64::from(copies),
        }
    }
}

pub(super) fn find(
    replay: &mut Replay<'_>,
    analysis: &Analysis<'_>,
    profile: &Profile<'_>,
    places: &Places,
    resources: KernelResources,
) -> Result<Vec<Suspect>> {
    let by_kind = [
        memory::uncoalesced(profile, places),
        memory::bank_conflicts(profile),
        atomics::atomics(profile, places),
        memory::redundant_loads(profile, places),
        memory::narrow_loads(profile, places),
        memory::spills(profile, places, resources),
        control::divergence(profile, places),
        control::barriers(profile, places),
        grid::small_grid(profile, replay),
        grid::small_workgroup(profile, replay, analysis),
        latency::chained_loads(profile, analysis),
        latency::largest_buffer(profile),
        arithmetic::arithmetic(profile, places),
        division::integer_division(profile, places, replay, analysis)?,
    ];
    Ok(by_kind.into_iter().flat_map(|suspects| suspects.into_iter().take(MAX_OF_A_KIND)).collect())
}

/// Groups items by a key. The items of each group, and the groups, come in descending weight.
fn grouped<K: PartialEq>(
    items: impl Iterator<Item = usize>,
    key: impl Fn(usize) -> K,
    weight: impl Fn(usize) -> f64,
) -> Vec<Vec<usize>> {
    let mut groups: Vec<(K, Vec<usize>)> = Vec::new();
    for item in items {
        let own = key(item);
        match groups.iter_mut().find(|(key, _)| *key == own) {
            Some((_, group)) => group.push(item),
            None => groups.push((own, vec![item])),
        }
    }
    let mut groups: Vec<_> = groups.into_iter().map(|(_, group)| group).collect();
    groups.iter_mut().for_each(|group| group.sort_by(|&a, &b| weight(b).total_cmp(&weight(a))));
    let total = |group: &[usize]| group.iter().map(|&item| weight(item)).sum::<f64>();
    groups.sort_by(|a, b| total(b).total_cmp(&total(a)));
    groups
}

/// Says where some instructions are: `at a.comp:3`, or `at a.comp:3 and 5 other lines`.
fn at(places: &Places, positions: impl Iterator<Item = usize>) -> String {
    let mut locations = Vec::new();
    for location in positions.map(|position| places.location(position)) {
        if !locations.contains(&location) {
            locations.push(location);
        }
    }
    match &locations[..] {
        [] => String::new(),
        [only] => format!("at {only}"),
        [first, second] => format!("at {first} and {second}"),
        [first, others @ ..] => format!("at {first} and {} other lines", others.len()),
    }
}
