//! The times of a group of commands, and the columns that show them.

use gpulap_stats::{Distribution, Spread};
use gpulap_trace::read::Execution;

use super::total::Total;
use crate::output::{Cell, Column};
use crate::summary::Methods;

#[derive(Default)]
pub(crate) struct Tally {
    total: Total,
    untimed: u64,
    methods: Methods,
    durations: Distribution,
}

impl Tally {
    #[inline]
    pub(crate) fn add(&mut self, execution: &Execution) {
        self.total.add(execution);
        match execution.duration_ns() {
            Ok(duration_ns) => {
                self.methods.insert(Methods::of(execution.flags));
                self.durations.add(duration_ns);
            }
            Err(_) => self.untimed += 1,
        }
    }

    pub(crate) fn durations(&self) -> &Distribution {
        &self.durations
    }

    pub(crate) fn finish(self) -> Times {
        let Self { total, untimed, methods, durations } = self;
        Times { total, untimed, methods, spread: durations.spread() }
    }
}

pub(crate) struct Times {
    pub(crate) total: Total,
    pub(crate) untimed: u64,
    pub(crate) methods: Methods,
    spread: Option<Spread>,
}

impl Times {
    pub(crate) fn any_timed(&self) -> bool {
        self.spread.is_some()
    }

    pub(crate) fn median_ns(&self) -> Option<u64> {
        self.spread.map(|spread| spread.median)
    }

    fn spread_cell(&self, pick: fn(Spread) -> u64) -> Cell<'static> {
        self.spread.map(pick).map(Cell::Time).into()
    }
}

pub(crate) fn amount_columns<R: AsRef<Times>>() -> [Column<R>; 3] {
    [
        Column::field("count", |row: &R| Cell::Count(row.as_ref().total.count)).shown("Count"),
        Column::field("total_ns", |row: &R| row.as_ref().total.cell()),
        // A total of nothing reads better as a blank than as 0.
        Column::table("Total", |row: &R| {
            row.as_ref().spread.map(|_| row.as_ref().total.cell()).into()
        }),
    ]
}

pub(crate) fn spread_columns<R: AsRef<Times>>() -> [Column<R>; 5] {
    [
        Column::field("median_ns", |row: &R| row.as_ref().spread_cell(|s| s.median))
            .shown("Median"),
        Column::field("min_ns", |row: &R| row.as_ref().spread_cell(|s| s.min)),
        Column::field("p95_ns", |row: &R| row.as_ref().spread_cell(|s| s.p95)).shown("p95"),
        Column::field("max_ns", |row: &R| row.as_ref().spread_cell(|s| s.max)).shown("Max"),
        Column::field("untimed", |row: &R| Cell::Count(row.as_ref().untimed)),
    ]
}
