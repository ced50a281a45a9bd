//! Explains a SPIR-V kernel, with no hardware counters and no privileges.
//!
//! Its blocks are counted and its requests traced first. Those counts suggest flaws, and each
//! suspect brings a what-if. The what-ifs and the clocked copies are then all timed in turns with
//! the kernel itself.

mod clocks;
mod copies;
mod counting;
mod decompiled;
mod patterns;
mod profile;
mod rows;
mod suspects;
mod unique;
mod work;

use gpulap::{DeviceKind, Result};
use gpulap_bench::unstable::{Recipe, Replay, with_accesses};
use gpulap_spirv::analysis::{Analysis, Launch};
pub use work::Work;

use self::clocks::Clocks;
use self::copies::{Copies, Plan};
use self::profile::Profile;
use self::rows::Places;
use self::suspects::{Remedy, Suspect};
use crate::findings::{self, Candidate};
use crate::{Explanation, WhatIf, floor};

pub(crate) fn explain(replay: &mut Replay<'_>, recipe: &Recipe) -> Result<Explanation> {
    let explained =
        with_analysis(replay, |replay, analysis| explain_with(replay, recipe, analysis))?;
    explained.or_else(|problem| {
        let mut explanation = Explanation::alone(replay)?;
        floor::fill_in(&mut explanation, replay.device(), replay.mode(), &Default::default(), &[]);
        explanation.notes.push(format!("Nothing was counted, because {problem}."));
        Ok(explanation)
    })
}

/// A result, or why the kernel's code does not allow one.
type Possible<T> = std::result::Result<T, String>;

fn with_analysis<'a, T>(
    replay: &mut Replay<'a>,
    work: impl FnOnce(&mut Replay<'a>, &Analysis<'_>) -> Result<Possible<T>>,
) -> Result<Possible<T>> {
    let kernel = replay.variant().kernel().clone();
    let ranges = replay.ranges();
    let mut overlapping = Vec::new();
    for (first, (memory, range)) in ranges.iter().enumerate() {
        for (second, (other_memory, other)) in ranges.iter().enumerate().take(first) {
            if memory == other_memory && range.start < other.end && other.start < range.end {
                overlapping.push((first, second));
            }
        }
    }
    let launch = Launch {
        grid: replay.variant().grid(),
        workgroup_size: kernel.workgroup_size(),
        overlapping,
    };
    let done = with_accesses(&kernel, &replay.views(), |accesses| {
        Ok(work(replay, &Analysis::new(accesses, launch)?))
    });
    done.unwrap_or_else(|problem| Ok(Err(problem.to_string())))
}

fn explain_with(
    replay: &mut Replay<'_>,
    recipe: &Recipe,
    analysis: &Analysis<'_>,
) -> Result<Possible<Explanation>> {
    let profile = match Profile::with_patterns(replay, analysis)? {
        Ok(profile) => profile,
        Err(problem) => return Ok(Err(problem)),
    };
    let places = Places::new(recipe, replay.variant().kernel(), analysis.outline());
    let unique_bytes = unique::by_place(replay, &profile, &places)?;
    let resources = replay.variant().kernel().resources();
    let suspects = suspects::find(replay, analysis, &profile, &places, resources)?;

    let mut copies = Copies::default();
    let clocks = Clocks::plan(&mut copies, replay, analysis, &profile, &places);
    let plan = |suspect: &Suspect| {
        suspect.remedy.as_ref().map(|it| copies.add_what_if(analysis, &it.changes))
    };
    let what_ifs: Vec<Option<Plan>> = suspects.iter().map(plan).collect();
    let copies = copies.build(replay).time(replay)?;

    let device = replay.device();
    let mut explanation = Explanation::timed(replay, &copies.timings, resources);
    rows::fill_in(&mut explanation, &profile, &places, &unique_bytes);
    floor::fill_in(&mut explanation, device, replay.mode(), &profile.demand(), &[]);
    let without_tail_ns = clocks.fill_in(&mut explanation, replay, &copies, &profile, &places)?;

    let mut candidates = Vec::new();
    for (suspect, plan) in suspects.into_iter().zip(what_ifs) {
        let mut fixed_ns = None;
        if let Some((Remedy { description, estimate, .. }, plan)) = suspect.remedy.zip(plan) {
            let time_ns = copies.time_ns(plan);
            fixed_ns = time_ns.as_ref().ok().map(|&ns| estimate.fixed_ns(&explanation, ns));
            explanation.what_ifs.push(WhatIf {
                text: description,
                time_ns: time_ns.clone().ok(),
                problem: time_ns.err(),
            });
        }
        let location =
            suspect.position.map(|position| places.location(position)).unwrap_or_default();
        let Suspect { kind, text, is_evident, is_bound, .. } = suspect;
        candidates.push(Candidate { kind, location, text, is_evident, fixed_ns, is_bound });
    }
    candidates.extend(suspects::tail(&explanation, &profile, &places, without_tail_ns));
    findings::fill_in(
        &mut explanation,
        candidates,
        device.capabilities().kind != DeviceKind::Software,
    );
    Ok(Ok(explanation))
}
