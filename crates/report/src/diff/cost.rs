//! What something cost in each recording, and the uncertainty of the ratio of two such costs.

use gpulap_stats::{BlockMeans, Estimate, SumNoise, ratio_between_runs};
use gpulap_trace::read::Execution;
use gpulap_trace::record::Shape;

use crate::view::total::Total;

/// Clocks and the placement of memory differ between runs, which no single run can show.
const ASSUMED_NOISE: f64 = 1.02;

/// A software device shares its cores with everything else on the machine.
const ASSUMED_SOFTWARE_NOISE: f64 = 1.5;

/// A few runs can agree more closely than this by chance.
const LEAST_MEASURED_NOISE: f64 = 1.005;

/// A 99% interval extends this many standard errors to each side.
const STANDARD_ERRORS: f64 = 2.58;

/// A recording that has this many times the other's dispatches has done more work.
const MORE_WORK: f64 = 1.01;

/// Mean grids that are this many times apart belong to different problems.
const OTHER_GRIDS: f64 = 1.1;

/// How much two runs of the same program are assumed to differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Noise {
    /// By this factor, beyond what the one recording of each side shows within itself.
    Assumed(f64),
    /// As far as each side's recordings differ from one another.
    Measured,
}

impl Noise {
    pub(super) fn of(recordings: usize, is_software: bool) -> Self {
        match (recordings > 2, is_software) {
            (true, _) => Self::Measured,
            (false, true) => Self::Assumed(ASSUMED_SOFTWARE_NOISE),
            (false, false) => Self::Assumed(ASSUMED_NOISE),
        }
    }
}

/// The dispatches of a kernel, or of a rank, in one recording.
#[derive(Clone, Debug, Default)]
pub(super) struct Cost {
    total: Total,
    workgroups: f64,
    pub(super) course: BlockMeans,
}

impl Cost {
    #[inline]
    pub(super) fn add(&mut self, execution: &Execution, shape: &Shape) {
        self.total.add(execution);
        self.workgroups += shape.groups.iter().map(|&axis| f64::from(axis)).product::<f64>();
        if let Ok(duration_ns) = execution.duration_ns() {
            self.course.add(duration_ns);
        }
    }

    pub(super) fn count(&self) -> u64 {
        self.total.count
    }

    pub(super) fn timed(&self) -> u64 {
        self.total.timed().count
    }

    pub(super) fn is_partly_timed(&self) -> bool {
        (1..self.count()).contains(&self.timed())
    }

    /// The time of all its dispatches. Untimed ones count at the mean of the others, or losing
    /// times would look like a gain.
    pub(super) fn ns(&self) -> f64 {
        if self.total.is_estimate() {
            self.total.ns() as f64
        } else {
            self.total.timed().ns as f64 * self.count() as f64 / self.timed().max(1) as f64
        }
    }

    /// How far off [`Self::ns`] may be, because some dispatches stand for others.
    fn sampling_margin_ns(&self) -> f64 {
        let sums = self.total.timed();
        let timed = sums.count.max(1) as f64;
        let untimed = (self.count() - sums.count) as f64;
        let deviation_ns = if sums.count < BlockMeans::MIN_SAMPLES {
            sums.ns as f64 / timed
        } else {
            sums.deviation_ns()
        };
        let margin_ns = STANDARD_ERRORS * deviation_ns * (untimed * (1.0 + untimed / timed)).sqrt();
        // A kernel's first executions are always timed, so they are no random sample of the rest.
        let sampled_ns = self.total.interval_ns().map_or(0, |[low, high]| (high - low) / 2);
        margin_ns.max(sampled_ns as f64)
    }

    fn noise_beside(&self, new: &Self) -> SumNoise {
        let noise = self.course.sum_noise(&new.course);
        // An outlier in the run that has more dispatches may be just those dispatches, and not a
        // stall.
        let does_more = |a: &Self, b: &Self| a.count() as f64 > b.count() as f64 * MORE_WORK;
        SumNoise {
            old_excess: if does_more(self, new) { 0.0 } else { noise.old_excess },
            new_excess: if does_more(new, self) { 0.0 } else { noise.new_excess },
            ..noise
        }
    }
}

/// One thing's old and new costs, in the order of the recordings. A side that lacks it has none.
pub(super) type Costs<'a> = [&'a [Cost]; 2];

/// Whether a kernel was given different problems, so that the time of a dispatch is not comparable.
/// A new grid alone may be the edit, and a new count alone may be a longer run, but both together
/// mean other inputs.
pub(super) fn has_other_problems(costs: Costs<'_>) -> bool {
    let [(old_count, old_grid), (new_count, new_grid)] = costs.map(|runs| {
        let count = runs.iter().map(Cost::count).sum::<u64>() as f64;
        (count / runs.len() as f64, runs.iter().map(|run| run.workgroups).sum::<f64>() / count)
    });
    let are_apart = |a: f64, b: f64, factor: f64| a.max(b) > a.min(b) * factor;
    are_apart(old_count, new_count, MORE_WORK) && are_apart(old_grid, new_grid, OTHER_GRIDS)
}

/// How many times as long all of `parts` now take together. `None` if they took no time before.
pub(super) fn total_ratio(parts: &[Costs<'_>], noise: Noise) -> Option<Estimate> {
    if !parts.iter().flat_map(|[old, _]| *old).any(|cost| cost.ns() > 0.0) {
        return None;
    }
    if let Noise::Assumed(factor) = noise {
        return ratio_within_runs(parts, factor);
    }
    measured_ratio([0, 1].map(|side| {
        let runs = parts.iter().map(|part| part[side].len()).max().unwrap_or(0);
        let mut totals = vec![Measurement::default(); runs];
        for part in parts {
            for (total, run) in totals.iter_mut().zip(Measurement::of_each(part[side])) {
                total.ns += run.ns;
                total.steady_ns += run.steady_ns;
            }
        }
        totals
    }))
}

/// How many times as long a dispatch takes on average, with the noise measured between the runs.
pub(super) fn measured_mean_ratio(costs: Costs<'_>) -> Option<Estimate> {
    measured_ratio(costs.map(|runs| {
        let timed =
            runs.iter().zip(Measurement::of_each(runs)).filter(|(cost, _)| cost.timed() > 0);
        let mean = |(cost, run): (&Cost, Measurement)| Measurement {
            ns: run.ns / cost.count() as f64,
            steady_ns: run.steady_ns / cost.count() as f64,
        };
        timed.map(mean).collect()
    }))
}

/// A time from one of several runs.
#[derive(Clone, Copy, Default)]
struct Measurement {
    ns: f64,
    /// The time without the stalls that comparison with another run reveals.
    steady_ns: f64,
}

impl Measurement {
    fn of_each(runs: &[Cost]) -> impl Iterator<Item = Self> {
        runs.iter().zip(runs.iter().cycle().skip(1)).map(|(run, next)| {
            let can_tell = run.timed().min(next.timed()) >= BlockMeans::MIN_SAMPLES;
            let excess = if can_tell { next.noise_beside(run).new_excess } else { 0.0 };
            Self { ns: run.ns(), steady_ns: run.ns() * (1.0 - excess) }
        })
    }
}

/// One stall among a few runs would dominate their spread, so the spread is taken without stalls.
/// But what looks like a stall may be the change itself, so the bounds allow for either side's
/// stalls being real.
fn measured_ratio(sides: [Vec<Measurement>; 2]) -> Option<Estimate> {
    let [old, new] =
        sides.each_ref().map(|runs| Vec::from_iter(runs.iter().map(|it| it.steady_ns)));
    let steady = ratio_between_runs(&old, &new)?.at_least_within(LEAST_MEASURED_NOISE);
    let [old_stalls, new_stalls] = sides.map(|runs| {
        let sum = |pick: fn(&Measurement) -> f64| runs.iter().map(pick).sum::<f64>().max(1.0);
        sum(|it| it.ns) / sum(|it| it.steady_ns)
    });
    Some(Estimate {
        value: steady.value * new_stalls / old_stalls,
        low: steady.low / old_stalls,
        high: steady.high * new_stalls,
    })
}

/// The bounds allow for jitter, for sampling, and for a stall in either run.
fn ratio_within_runs(parts: &[Costs<'_>], assumed: f64) -> Option<Estimate> {
    let nothing = Cost::default();
    let mut old_ns = 0.0;
    let mut new_ns = 0.0;
    let mut least_old_ns = 0.0;
    let mut least_new_ns = 0.0;
    let mut variance = 0.0_f64;
    for part in parts {
        let [old, new] = part.map(|costs| costs.first().unwrap_or(&nothing));
        let noise = old.noise_beside(new);
        old_ns += old.ns();
        new_ns += new.ns();
        least_old_ns += old.ns() * (1.0 - noise.old_excess);
        least_new_ns += new.ns() * (1.0 - noise.new_excess);
        let sampling_ns = old.sampling_margin_ns().hypot(new.sampling_margin_ns());
        // The spread between blocks includes the sampling error too, unless that lies in a few long
        // dispatches.
        variance += (noise.margin * new.ns()).max(sampling_ns).powi(2);
    }
    let margin_ns = variance.sqrt();
    (old_ns > 0.0).then(|| Estimate {
        value: new_ns / old_ns,
        low: (least_new_ns - margin_ns).max(0.0) / old_ns / assumed,
        high: (new_ns + margin_ns) / least_old_ns * assumed,
    })
}
