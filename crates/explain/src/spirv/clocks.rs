//! Finds where a kernel's time goes, by loop, by line and by workgroup.
//!
//! Reading a clock changes the compiled code. So each of the three is a copy of its own, and is used
//! only if it runs much like the kernel. What no clock has measured is shared out by an estimate.

use gpulap::{Features, Result};
use gpulap_bench::unstable::Replay;
use gpulap_spirv::access::Target;
use gpulap_spirv::analysis::{Analysis, Region, SpanClock, TimelineClock, Work};

use super::copies::{Copies, Plan, Timed};
use super::profile::Profile;
use super::rows::Places;
use crate::{ClockedPass, Explanation, Loop, TimeSource, workgroups};

/// Each clocked region takes a register.
const MAX_LOOPS: usize = 6;
const MAX_LINES: usize = 10;

/// An inner loop is clocked only if it has more iterations than this.
const MIN_ITERATIONS: u64 = 16;

/// Lines are clocked only if that many cover this share of the estimated time.
const MIN_LINE_COVERAGE: f64 = 0.7;

/// A copy that is slower than this, or has more registers than this, is too unlike the kernel.
const MAX_SLOWDOWN: f64 = 1.25;
const MAX_REGISTER_GROWTH: f64 = 1.5;
const FEW_REGISTERS: u32 = 32;

/// Below this much, the time that a probe adds is the latency of its last store.
const NEGLIGIBLE_NS: f64 = 1e3;

/// The device's clock is read as 32 bits, which may wrap in a longer dispatch.
const MAX_TIMELINE_NS: f64 = 4e8;

/// In the estimate, what these cost beside one arithmetic instruction.
const SECTOR_COST: f64 = 4.0;
const BANK_PASS_COST: f64 = 2.0;
const BARRIER_COST: f64 = 8.0;

/// A clocked copy, with the loops or places that it clocks.
struct Clocked {
    plan: Plan,
    clock: SpanClock,
    numbers: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Clocks {
    loops: Option<Clocked>,
    lines: Option<Clocked>,
    timeline: Option<(Plan, TimelineClock)>,
}

/// The estimated cost of all executions of an instruction.
fn cost(profile: &Profile<'_>, position: usize) -> f64 {
    let statement = &profile.outline.statements[position];
    let mut each = f64::from(statement.weight);
    if statement.work == Work::Barrier {
        each += BARRIER_COST;
    }
    for site in profile.sites_at(position) {
        let pattern = profile.patterns.of([site]);
        let is_shared = profile.outline.sites[site].site.target == Target::Shared;
        each += pattern.units as f64 / pattern.requests.max(1) as f64
            * if is_shared { BANK_PASS_COST } else { SECTOR_COST };
    }
    each * profile.runs(position).unwrap_or_default().subgroups as f64
}

fn loop_cost(profile: &Profile<'_>, costs: &[f64], number: usize) -> f64 {
    profile
        .blocks_of_loop(number)
        .flat_map(|block| &costs[profile.outline.blocks[block].positions.clone()])
        .sum()
}

/// The indices of the largest few of some costs.
fn costliest(costs: impl Iterator<Item = f64>, most: usize) -> Vec<(usize, f64)> {
    let mut ranked: Vec<_> = costs.enumerate().filter(|(_, cost)| *cost > 0.0).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.truncate(most);
    ranked
}

impl Clocks {
    pub fn plan(
        copies: &mut Copies,
        replay: &Replay<'_>,
        analysis: &Analysis<'_>,
        profile: &Profile<'_>,
        places: &Places,
    ) -> Self {
        if !replay.device().capabilities().features.contains(Features::SHADER_CLOCK) {
            return Self::default();
        }
        let outline = profile.outline;
        let costs: Vec<f64> =
            (0..outline.statements.len()).map(|position| cost(profile, position)).collect();
        let mut add = |ranked: Vec<(usize, f64)>, region: &dyn Fn(usize) -> Region| {
            let numbers: Vec<usize> = ranked.into_iter().map(|(number, _)| number).collect();
            let regions: Vec<Region> = numbers.iter().map(|&number| region(number)).collect();
            let clock = SpanClock::new(analysis, &regions).ok().filter(|_| !regions.is_empty())?;
            Some(Clocked {
                plan: copies.add_clocked(&clock.code, clock.log_words()),
                clock,
                numbers,
            })
        };
        // Compilers unroll a short inner loop and mix its instructions, which a probe would prevent.
        let can_be_clocked = |number: usize| {
            let own = &outline.loops[number];
            let is_long = |entry| {
                profile.block(own.header).subgroups
                    > MIN_ITERATIONS * profile.block(entry).subgroups
            };
            own.entry.is_some_and(|entry| own.parent.is_none() || is_long(entry))
        };
        let of_loops = (0..outline.loops.len())
            .map(|it| if can_be_clocked(it) { loop_cost(profile, &costs, it) } else { 0.0 });
        let loops = add(costliest(of_loops, MAX_LOOPS), &Region::Loop);

        let of_places =
            places.all.iter().map(|(_, positions)| positions.iter().map(|&it| costs[it]).sum());
        let mut ranked = costliest(of_places, MAX_LINES);
        if ranked.iter().map(|(_, cost)| cost).sum::<f64>()
            < MIN_LINE_COVERAGE * costs.iter().sum::<f64>()
        {
            ranked.clear();
        }
        let lines = add(ranked, &|place| Region::Statements(places.all[place].1.clone()));

        let timeline = TimelineClock::new(analysis, profile.counts.subgroups_per_workgroup).ok();
        let timeline =
            timeline.map(|clock| (copies.add_clocked(&clock.code, clock.log_words()), clock));
        Self { loops, lines, timeline }
    }

    /// Sets the times of loops, lines and workgroups. Returns the kernel's time without its tail.
    pub fn fill_in(
        &self,
        explanation: &mut Explanation,
        replay: &Replay<'_>,
        copies: &Timed,
        profile: &Profile<'_>,
        places: &Places,
    ) -> Result<Option<f64>> {
        let mut shares = |name, clocked: &Option<Clocked>| -> Result<Vec<(usize, f64)>> {
            let Some(Clocked { plan, clock, numbers }) = clocked else { return Ok(Vec::new()) };
            let log = usable_log(explanation, replay, copies, name, *plan, clock.log_words())?;
            let shares = log.and_then(|log| clock.shares(&log)).unwrap_or_default();
            Ok(numbers.iter().copied().zip(shares).collect())
        };
        let of_loops = shares("loops", &self.loops)?;
        let of_lines = shares("lines", &self.lines)?;
        share_out(explanation, profile, places, &of_loops, &of_lines);

        let Some((plan, clock)) = &self.timeline else {
            explanation.notes.push(
                "This device has no shader clock, so there is no timeline of workgroups.".into(),
            );
            return Ok(None);
        };
        let log = usable_log(explanation, replay, copies, "workgroups", *plan, clock.log_words())?;
        let Some(log) = log.filter(|_| explanation.time_ns < MAX_TIMELINE_NS) else {
            return Ok(None);
        };
        let remaining =
            workgroups::fill_in(&mut explanation.workgroups, &clock.workgroups(&log), clock.period);
        let Explanation { time_ns, launch_ns, .. } = *explanation;
        Ok(remaining.map(|share| launch_ns + (time_ns - launch_ns) * share))
    }
}

/// Reports how a clocked copy ran, and returns its log if that was much like the kernel.
fn usable_log(
    explanation: &mut Explanation,
    replay: &Replay<'_>,
    copies: &Timed,
    pass: &'static str,
    plan: Plan,
    words: usize,
) -> Result<Option<Vec<u32>>> {
    let (Ok(copy), Ok(time_ns)) = (copies.built.get(plan), copies.time_ns(plan)) else {
        return Ok(None);
    };
    let registers = copies.built.registers(plan);
    let needs_more_registers = registers.zip(explanation.registers).is_some_and(|(own, usual)| {
        own > FEW_REGISTERS && f64::from(own) > MAX_REGISTER_GROWTH * f64::from(usual)
    });
    let slowdown = time_ns / explanation.time_ns;
    let used = !needs_more_registers
        && (slowdown <= MAX_SLOWDOWN || time_ns - explanation.time_ns < NEGLIGIBLE_NS);
    explanation.clocks.push(ClockedPass { pass, slowdown, registers, used });
    used.then(|| replay.log(copy, words)).transpose()
}

/// Gives each loop and line its share of the time, from the shares that were clocked.
fn share_out(
    explanation: &mut Explanation,
    profile: &Profile<'_>,
    places: &Places,
    of_loops: &[(usize, f64)],
    of_lines: &[(usize, f64)],
) {
    let outline = profile.outline;
    let positions = 0..outline.statements.len();
    let costs: Vec<f64> = positions.clone().map(|position| cost(profile, position)).collect();

    // Each instruction belongs to the innermost clocked loop around it, or else to the rest.
    let clocked = |innermost| {
        outline
            .enclosing_loops(innermost)
            .find_map(|it| of_loops.iter().position(|own| own.0 == it))
    };
    let part = |innermost| clocked(innermost).unwrap_or(of_loops.len());
    let mut own_shares: Vec<f64> = of_loops.iter().map(|&(_, share)| share).chain([1.0]).collect();
    for &(number, share) in of_loops {
        own_shares[part(outline.loops[number].parent)] -= share;
    }
    let parts: Vec<usize> = positions.map(|position| part(outline.loop_of(position))).collect();
    let by_loops = spread(&costs, &parts, &own_shares);

    for (number, own) in outline
        .loops
        .iter()
        .enumerate()
        .filter(|(_, own)| profile.block(own.header).invocations > 0)
    {
        let clocked = of_loops.iter().find(|own| own.0 == number).map(|own| own.1);
        explanation.loops.push(Loop {
            location: places.location(own.position),
            executions: profile.counts.blocks[own.header].map(|count| count.invocations),
            time_share: clocked.unwrap_or_else(|| loop_cost(profile, &by_loops, number)),
            time_source: if clocked.is_some() { TimeSource::Clock } else { TimeSource::Estimate },
        });
    }

    let mut shares = by_loops;
    if !of_lines.is_empty() {
        let mut parts = vec![of_lines.len(); shares.len()];
        for (part, &(place, _)) in of_lines.iter().enumerate() {
            places.all[place].1.iter().for_each(|&position| parts[position] = part);
        }
        let measured = || of_lines.iter().map(|&(_, share)| share);
        let own_shares: Vec<f64> = measured().chain([1.0 - measured().sum::<f64>()]).collect();
        shares = spread(&costs, &parts, &own_shares);
    }
    for line in &mut explanation.lines {
        let place = places.all.binary_search_by(|(location, _)| location.cmp(&line.location));
        line.time_share = place
            .ok()
            .map(|place| places.all[place].1.iter().map(|&position| shares[position]).sum());
    }
    explanation.line_times =
        Some(if of_lines.is_empty() { TimeSource::Estimate } else { TimeSource::Clock });
}

/// Spreads each part's share over its instructions by their costs, so that all add up to 1.
fn spread(costs: &[f64], parts: &[usize], shares: &[f64]) -> Vec<f64> {
    let mut part_costs = vec![0.0; shares.len()];
    costs.iter().zip(parts).for_each(|(cost, &part)| part_costs[part] += cost);
    let share = |(&cost, &part): (&f64, &usize)| {
        if cost > 0.0 { shares[part].max(0.0) * cost / part_costs[part] } else { 0.0 }
    };
    let spread: Vec<f64> = costs.iter().zip(parts).map(share).collect();
    // A coarse clock may see no time pass in the parts that have costs.
    let spread = if spread.iter().any(|&share| share > 0.0) { spread } else { costs.into() };
    let all: f64 = spread.iter().sum();
    spread.into_iter().map(|share| if all > 0.0 { share / all } else { 0.0 }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parts_share_goes_to_its_instructions_by_their_costs() {
        assert_eq!(spread(&[1.0, 3.0, 9.0], &[0, 0, 1], &[0.5, 0.5]), [0.125, 0.375, 0.5]);
        assert_eq!(spread(&[2.0, 0.0], &[0, 1], &[0.5, 0.5]), [1.0, 0.0]);
        assert_eq!(spread(&[2.0, 0.0], &[0, 1], &[0.0, 1.0]), [1.0, 0.0]);
    }
}
