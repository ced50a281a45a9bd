//! Runs a sweep as heats and a final.
//!
//! The fastest of many points partly owes its place to luck, so the best few are measured again.
//! Under a budget, points come in a random order and in small heats, which are timed only briefly.

use std::time::{Duration, Instant};

use crate::{Benchmark, Outcome, Report, Variant};

const POINTS_IN_A_HEAT: usize = 16;
const HEAT_TIME: Duration = Duration::from_millis(500);
const MAX_FINALISTS: usize = 4;

/// The rest of a budget is left for timing the last heat, and for the final.
const SHARE_FOR_ENTERING: f64 = 0.75;

pub(super) struct Heats {
    began: Instant,
    budget: Option<Duration>,
    entered: usize,
    /// The result of each point in its heat.
    outcomes: Vec<Outcome>,
    /// The best points so far, from the best on, with their positions in `outcomes`.
    leaders: Vec<(usize, Variant)>,
}

impl Heats {
    pub fn new(budget: Option<Duration>) -> Self {
        Self {
            began: Instant::now(),
            budget,
            entered: 0,
            outcomes: Vec::new(),
            leaders: Vec::new(),
        }
    }

    /// Divides the points into heats. A restarted worker gets the same order.
    pub fn plan<'p, T>(&self, points: &'p [T]) -> Vec<Vec<&'p T>> {
        let mut order = Vec::from_iter(points);
        if self.budget.is_some() {
            fastrand::Rng::with_seed(0).shuffle(&mut order);
        }
        let size = self.budget.map_or(usize::MAX, |_| POINTS_IN_A_HEAT);
        order.chunks(size).map(Vec::from).collect()
    }

    /// At least one point is tried, however small the budget.
    pub fn is_over(&self) -> bool {
        let is_spent = |budget: Duration| self.began.elapsed() > budget.mul_f64(SHARE_FOR_ENTERING);
        self.entered > 0 && self.budget.is_some_and(is_spent)
    }

    /// Counts one more point, if there is time for it.
    pub fn enter(&mut self) -> bool {
        let has_time = !self.is_over();
        self.entered += usize::from(has_time);
        has_time
    }

    pub fn shorten(&self, benchmark: &mut Benchmark<'_>) {
        benchmark.min_time(Duration::ZERO).max_time(HEAT_TIME);
    }

    /// `entrants` follow the baseline in the report.
    pub fn add(&mut self, report: &Report, entrants: Vec<Variant>) {
        for (outcome, variant) in report.variants[1..].iter().zip(entrants) {
            self.leaders.push((self.outcomes.len(), variant));
            self.outcomes.push(outcome.clone());
        }
        let speedup = |position: usize| self.outcomes[position].speedup;
        let value = |position| speedup(position).map_or(0.0, |speedup| speedup.value);
        self.leaders.retain(|&(position, _)| value(position) > 1.0);
        self.leaders.sort_by(|a, b| value(b.0).total_cmp(&value(a.0)));
        self.leaders.truncate(MAX_FINALISTS);
        let lead = self.leaders.first().and_then(|it| speedup(it.0)).map_or(0.0, |it| it.low);
        self.leaders.retain(|it| speedup(it.0).is_some_and(|speedup| speedup.high >= lead));
    }

    /// A lone point has not been picked from among others.
    pub fn needs_final(&self) -> bool {
        self.budget.is_some() || !self.leaders.is_empty() && self.outcomes.len() > 1
    }

    pub fn finalists(&self) -> impl Iterator<Item = &Variant> {
        self.leaders.iter().map(|(_, variant)| variant)
    }

    /// Ranks the last measurement, and adds the points that were not in it.
    pub fn complete(mut self, report: &mut Report, points: usize) {
        let median = |outcome: &Outcome| {
            outcome.times.as_ref().map_or(f64::INFINITY, |times| times.median_ns.value)
        };
        let speedup = |outcome: &Outcome| outcome.speedup.map_or(0.0, |speedup| speedup.value);
        let (was_repeated, finalists) = (self.needs_final(), self.leaders.len());
        report.variants[1..].sort_by(|a, b| median(a).total_cmp(&median(b)));
        self.outcomes.retain(|it| report.variants[1..].iter().all(|last| last.name != it.name));
        self.outcomes.sort_by(|a, b| speedup(b).total_cmp(&speedup(a)));
        report.variants.extend(self.outcomes);
        report.variants[1..].sort_by_key(|outcome| outcome.times.is_none());
        if was_repeated && finalists > 0 {
            let subject = match finalists {
                1 => "The best point was measured again, and comes".into(),
                _ => format!("The best {finalists} points were measured again, and come"),
            };
            report.notes.push(format!("{subject} first."));
        }
        if self.entered < points {
            report.warnings.push(format!(
                "The budget ran out after {} of {points} points, which were picked at random. Raise \
                 --budget, or narrow the sweep.",
                self.entered
            ));
        }
    }
}
