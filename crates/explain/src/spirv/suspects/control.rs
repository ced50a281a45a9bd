//! Flaws in a kernel's control flow: divergence and barriers.

use gpulap_spirv::analysis::{BlockCount, WhatIf, Work};

use super::{Remedy, Suspect, at, figure, grouped};
use crate::Kind;
use crate::spirv::profile::Profile;
use crate::spirv::rows::Places;

/// Divergence that wastes this share of all issued instructions is evident, and a third of that is
/// worth a try.
const EVIDENT_WASTE: f64 = 0.25;

/// Barriers are evidently too many from this number in each invocation, with at most this weight of
/// instructions to each.
const MANY_BARRIERS: f64 = 4.0;
const LITTLE_WORK: f64 = 24.0;

fn lanes(count: BlockCount) -> f64 {
    count.invocations as f64 / count.subgroups.max(1) as f64
}

/// A branch or a loop within which fewer lanes are active than before it.
struct Divergent {
    position: usize,
    lanes_before: f64,
    lanes_within: f64,
    /// The weight that is issued within it.
    issued: f64,
    change: WhatIf,
}

impl Divergent {
    fn wasted(&self) -> f64 {
        self.issued * (1.0 - self.lanes_within / self.lanes_before).max(0.0)
    }
}

fn divergent_branch(profile: &Profile<'_>, number: usize) -> Divergent {
    let outline = profile.outline;
    let branch = &outline.branches[number];
    let header = &outline.blocks[branch.header];
    let mut sides = branch.sides.clone();
    let mut blocks = [&branch.blocks[..], &branch.called_blocks].concat();
    // After an early return, the rest of the kernel is the other side, except where lanes rejoin.
    if branch.has_other_exits && header.function == 0 && header.innermost_loop.is_none() {
        sides = vec![branch.merge];
        blocks = (branch.merge..outline.blocks.len())
            .filter(|&block| outline.blocks[block].function == 0)
            .filter(|&block| lanes(profile.block(block)) <= lanes(profile.block(branch.merge)))
            .collect();
    }
    let mut within = BlockCount::default();
    for side in sides.into_iter().map(|block| profile.block(block)) {
        within.invocations += side.invocations;
        within.subgroups += side.subgroups;
    }
    Divergent {
        position: branch.position,
        lanes_before: lanes(profile.block(branch.header)),
        lanes_within: lanes(within),
        issued: profile.issued(blocks),
        change: WhatIf::UniformBranch(number),
    }
}

fn divergent_loop(profile: &Profile<'_>, number: usize) -> Option<Divergent> {
    let own = &profile.outline.loops[number];
    Some(Divergent {
        position: own.position,
        lanes_before: lanes(profile.block(own.entry?)),
        lanes_within: lanes(profile.block(own.header)),
        issued: profile.issued(profile.blocks_of_loop(number)),
        change: WhatIf::UniformLoop(number),
    })
}

pub(super) fn divergence(profile: &Profile<'_>, places: &Places) -> Vec<Suspect> {
    let outline = profile.outline;
    let all = profile.all_issued();
    let branches = (0..outline.branches.len()).map(|number| divergent_branch(profile, number));
    let loops = (0..outline.loops.len()).filter_map(|number| divergent_loop(profile, number));
    let is_notable = |it: &Divergent| {
        it.lanes_before > 0.0 && all > 0.0 && it.wasted() >= EVIDENT_WASTE / 3.0 * all
    };
    let mut found: Vec<_> = branches.chain(loops).filter(is_notable).collect();
    found.sort_by(|a, b| b.wasted().total_cmp(&a.wasted()));

    let suspect = |divergent: Divergent| {
        let is_loop = matches!(divergent.change, WhatIf::UniformLoop(_));
        let (cause, remedy, construct) = if is_loop {
            (
                "run this loop for different numbers of iterations",
                "Sort or bin the work by its length, or let a subgroup share each item.",
                "loop",
            )
        } else {
            (
                "take different sides of this branch",
                "Give a whole subgroup the same kind of work, or spread the work over all its lanes.",
                "branch",
            )
        };
        Suspect {
            kind: Kind::Divergence,
            position: Some(divergent.position),
            text: format!(
                "The lanes of a subgroup {cause}, so only {} of {} are active in {:.0}% of the kernel's instructions. {remedy}",
                figure(divergent.lanes_within),
                figure(divergent.lanes_before),
                100.0 * divergent.issued / all
            ),
            is_evident: divergent.wasted() >= EVIDENT_WASTE * all,
            is_bound: false,
            remedy: Remedy::new(
                format!(
                    "no subgroup diverged in the {construct} at {}",
                    places.location(divergent.position)
                ),
                divergent.change,
            ),
        }
    };
    found.into_iter().map(suspect).collect()
}

/// The barriers of one loop are taken together, since each would wait in the others' place.
pub(super) fn barriers(profile: &Profile<'_>, places: &Places) -> Vec<Suspect> {
    let outline = profile.outline;
    let runs = |position: usize| profile.runs(position).unwrap_or_default();
    let barriers = (0..outline.statements.len())
        .filter(|&it| outline.statements[it].work == Work::Barrier && runs(it).invocations > 0);
    let all = profile.all_issued();
    let suspect = |group: Vec<usize>| {
        let each = group.iter().map(|&it| runs(it).invocations as f64).sum::<f64>()
            / profile.invocations() as f64;
        let work = all / group.iter().map(|&it| runs(it).subgroups as f64).sum::<f64>();
        let times =
            if figure(each) == "1" { "once".into() } else { format!("{} times", figure(each)) };
        Suspect {
            kind: Kind::Barriers,
            position: Some(group[0]),
            text: format!(
                "Each invocation waits at a barrier here {times}, for about {} instructions of work to each wait. Use subgroup \
                 operations within a subgroup, or do more work between barriers.",
                figure(work.round())
            ),
            is_evident: each >= MANY_BARRIERS && work <= LITTLE_WORK,
            is_bound: true,
            remedy: Remedy::new(
                format!("the barriers {} were gone", at(places, group.iter().copied())),
                WhatIf::NoBarriers(group),
            ),
        }
    };
    // In a workgroup of one subgroup, a barrier costs nothing.
    if profile.counts.subgroups_per_workgroup < 2 {
        return Vec::new();
    }
    grouped(barriers, |it| outline.loop_of(it), |it| runs(it).invocations as f64)
        .into_iter()
        .map(suspect)
        .collect()
}
