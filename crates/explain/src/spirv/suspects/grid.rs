//! Flaws in how a kernel's work is divided among workgroups.

use std::time::Duration;

use gpulap::DeviceKind;
use gpulap_bench::unstable::Replay;
use gpulap_spirv::analysis::{Analysis, WhatIf};

use super::{Estimate, Remedy, Suspect, figure};
use crate::findings::Candidate;
use crate::spirv::profile::Profile;
use crate::spirv::rows::Places;
use crate::{Explanation, Kind};

/// The largest GPUs are full with this many invocations.
const FULL_INVOCATIONS: u64 = 1 << 19;

/// No recent desktop GPU is full with fewer workgroups than this.
const FEW_WORKGROUPS: u64 = 64;

/// Starting workgroups may limit a grid of this many, if each issues less than this weight.
const MANY_WORKGROUPS: u64 = 4096;
const SHORT_WORKGROUP: f64 = 1024.0;
const USUAL_WORKGROUP: u32 = 256;

/// An invocation's work cannot be split into parts with less weight than this.
const LEAST_WORK: f64 = 16.0;

/// A repeated grid may take about this long.
const MAX_REPEATED_TIME: Duration = Duration::from_millis(500);
const MAX_COPIES: u64 = 256;

/// A workgroup is evidently too long if it does this many times the mean work, and more than a
/// device that runs this many at once would leave to each.
const UNEVEN: f64 = 4.0;
const TYPICAL_CONCURRENCY: f64 = 512.0;

/// A tail of less than this share of the time is the usual end of a dispatch.
const LONG_TAIL: f64 = 0.2;

/// The loop for which `weight` is largest, as the place for a flaw of the whole grid.
fn heaviest_loop(profile: &Profile<'_>, weight: impl Fn(usize) -> f64) -> Option<usize> {
    let weights: Vec<f64> = (0..profile.outline.loops.len())
        .map(|number| profile.blocks_of_loop(number).map(&weight).sum())
        .collect();
    let most = weights.iter().copied().fold(0.0, f64::max);
    let heaviest = weights.iter().position(|&own| own == most && own > 0.0)?;
    Some(profile.outline.loops[heaviest].position)
}

pub(super) fn small_grid(profile: &Profile<'_>, replay: &Replay<'_>) -> Vec<Suspect> {
    let capabilities = replay.device().capabilities();
    let workgroups = profile.launch.workgroups();
    let invocations = profile.invocations();
    let work = profile.all_totals().active / invocations as f64;
    let copies = (FULL_INVOCATIONS / invocations).min((work / LEAST_WORK) as u64).min(MAX_COPIES);
    if copies < 4 {
        return Vec::new();
    }
    let affordable = match capabilities.kind {
        DeviceKind::Software => 2,
        _ => MAX_REPEATED_TIME.div_duration_f64(replay.kernel_wait()) as u64,
    };
    let copies = copies
        .min(affordable)
        .min((capabilities.limits.grid[2] / profile.launch.grid[2]).into()) as u32;
    let plural = if workgroups == 1 { "" } else { "s" };
    vec![Suspect {
        kind: Kind::SmallGrid,
        position: heaviest_loop(profile, |block| profile.issued([block])),
        text: format!(
            "The grid has only {workgroups} workgroup{plural} of {}, which cannot fill the device, while each invocation runs about {} \
             instructions. Split the work among more workgroups.",
            profile.launch.workgroup_invocations(),
            figure(work.round())
        ),
        is_evident: workgroups < FEW_WORKGROUPS && work >= 16.0 * LEAST_WORK,
        is_bound: true,
        remedy: (copies >= 2).then(|| Remedy {
            description: format!("{copies} copies of the grid ran as one dispatch"),
            changes: vec![WhatIf::Replicated(copies)],
            estimate: Estimate::Repeats(copies),
        }),
    }]
}

pub(super) fn small_workgroup(
    profile: &Profile<'_>,
    replay: &Replay<'_>,
    analysis: &Analysis<'_>,
) -> Vec<Suspect> {
    let invocations = profile.launch.workgroup_invocations();
    let workgroups = profile.launch.workgroups();
    let lanes = profile.counts.subgroup_size;
    let is_evident = 2 * invocations <= lanes && workgroups >= FEW_WORKGROUPS;
    let remedy = format!("Use workgroups of {USUAL_WORKGROUP}, or give each more work.");
    let share = |of: u32| (f64::from(invocations) / f64::from(of)).min(1.0);
    let text = if is_evident {
        format!(
            "A workgroup of {invocations} fills only that many of a subgroup's {lanes} lanes. {remedy}"
        )
    } else if workgroups >= MANY_WORKGROUPS
        && profile.all_issued() < SHORT_WORKGROUP * workgroups as f64
    {
        format!(
            "Its {workgroups} workgroups of {invocations} are so short that starting them takes much of the time. {remedy}"
        )
    } else {
        return Vec::new();
    };
    let merged = merged(replay, analysis);
    vec![Suspect {
        kind: Kind::SmallWorkgroup,
        position: None,
        text,
        is_evident,
        is_bound: merged.is_none(),
        remedy: merged.or(Some(Remedy {
            description: "its workgroups did nothing".into(),
            changes: vec![WhatIf::NoWork],
            estimate: Estimate::Starts {
                workgroups: share(USUAL_WORKGROUP),
                subgroups: share(lanes),
            },
        })),
    }]
}

/// The real fix for small workgroups, if the kernel and its grid allow it.
fn merged(replay: &Replay<'_>, analysis: &Analysis<'_>) -> Option<Remedy> {
    let limits = &replay.device().capabilities().limits;
    let launch = analysis.launch();
    let invocations = launch.workgroup_invocations();
    let most = (USUAL_WORKGROUP.min(limits.workgroup_invocations) / invocations)
        .min(limits.workgroup_size[0] / launch.workgroup_size[0]);
    // A much smaller factor would show only a part of the gain.
    let mut factors = ((most / 2).max(2)..=most).rev();
    let factor = factors.find(|&factor| launch.grid[0].is_multiple_of(factor))?;
    let change = WhatIf::Merged(factor);
    change.apply(analysis).ok()?;
    Remedy::new(format!("each workgroup had {} invocations", factor * invocations), change)
}

/// Unlike the other flaws, a tail needs no what-if: `fixed_ns` comes from the timeline.
pub(in crate::spirv) fn tail(
    explanation: &Explanation,
    profile: &Profile<'_>,
    places: &Places,
    fixed_ns: Option<f64>,
) -> Option<Candidate> {
    let workgroups = &explanation.workgroups;
    let count = workgroups.count as f64;
    let imbalance = workgroups.imbalance.unwrap_or(1.0);
    let is_evident = imbalance >= UNEVEN && imbalance >= count / TYPICAL_CONCURRENCY * 2.0;
    let tail_share = workgroups.tail_share.filter(|&share| share >= LONG_TAIL);
    let ending = tail_share.map(|share| {
        format!(
            ", so the device is less than half full for the last {:.0}% of the time",
            100.0 * share
        )
    });
    let ending = ending.unwrap_or_default();
    let (position, text) = match &profile.busiest {
        Some((number, own)) if is_evident || tail_share.is_some() => {
            let excess = |block: usize| {
                let subgroups = own.blocks[block].unwrap_or_default().subgroups as f64
                    - profile.block(block).subgroups as f64 / count;
                subgroups * f64::from(profile.outline.block_weight(block))
            };
            let text = format!(
                "Workgroup {number} does {} times the mean work{ending}. Split the long pieces of work, or start them first.",
                figure(imbalance)
            );
            (heaviest_loop(profile, excess), text)
        }
        _ => {
            let waves = workgroups.waves.filter(|&waves| waves > 1.0 && tail_share.is_some())?;
            let text = format!(
                "The grid is {waves:.2} waves of {} workgroups{ending}. Choose a grid that ends with a full wave, or use more and \
                 smaller workgroups.",
                workgroups.concurrent?
            );
            (None, text)
        }
    };
    let location = position.map(|position| places.location(position)).unwrap_or_default();
    Some(Candidate { kind: Kind::Tail, location, text, is_evident, fixed_ns, is_bound: false })
}
