//! The kernels that cost most just now, in a recording that is still growing.

use std::cmp::Reverse;
use std::convert::Infallible;
use std::io::{self, Write};
use std::time::Duration;

use foldhash::HashMap;
use gpulap_trace::read::{Action, Recording, Stream};

use super::total::Total;
use crate::Screen;
use crate::output::text::shorten;
use crate::output::units::{counted, fraction, time};
use crate::output::{Cell, Column, Table};

/// A program can make up names for ever, so later ones share a row.
const MAX_NAMES: usize = 10_000;
const OTHERS: &str = "(others)";

/// Totals by kernel name: of the current lap, and of all laps.
#[derive(Default)]
pub struct Leaderboard {
    standings: HashMap<String, Standing>,
    /// Every process that has written last is paused.
    is_paused: bool,
}

#[derive(Default)]
struct Standing {
    lap: Total,
    all: Total,
}

struct Row<'a> {
    name: &'a str,
    standing: &'a Standing,
    /// The lap's total over all kernels.
    lap_ns: u64,
    lap_length: Duration,
}

impl Leaderboard {
    /// Adds work that it has not seen before.
    pub fn add(&mut self, news: &Recording) {
        if !news.streams.is_empty() {
            let is_paused = |it: &Stream| it.pauses.last().is_some_and(|it| it.until_ns.is_none());
            self.is_paused = news.streams.iter().all(is_paused);
        }
        let mut totals = vec![Total::default(); news.kernels.len()];
        let Ok(_) = news.for_each_work(|work| {
            for execution in &work.executions {
                if let Action::Dispatch(kernel) = execution.action {
                    totals[kernel].add(execution);
                }
            }
            Ok::<_, Infallible>(())
        });
        for (kernel, total) in news.kernels.iter().zip(totals).filter(|it| it.1.count > 0) {
            let has_row =
                self.standings.len() < MAX_NAMES || self.standings.contains_key(&kernel.name);
            let name = if has_row { &kernel.name } else { OTHERS };
            let standing = self.standings.entry(name.into()).or_default();
            standing.lap.absorb(&total);
            standing.all.absorb(&total);
        }
    }

    /// Whether nothing has run in this lap.
    pub fn is_idle(&self) -> bool {
        self.standings.values().all(|standing| standing.lap.count == 0)
    }

    /// Begins the next lap.
    pub fn next_lap(&mut self) {
        self.standings.values_mut().for_each(|standing| standing.lap = Total::default());
    }

    /// Writes at most `lines` lines, none wider than the screen: a headline, and the lap's
    /// costliest kernels.
    pub fn write(
        &self,
        lap_length: Duration,
        lines: usize,
        screen: Screen,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut sum = Standing::default();
        for standing in self.standings.values() {
            sum.lap.absorb(&standing.lap);
            sum.all.absorb(&standing.all);
        }
        let headline = if self.is_paused && sum.lap.count == 0 {
            let so_far = counted(sum.all.count, "dispatch", "dispatches");
            format!("gpulap: recording is paused; {so_far} so far")
        } else {
            format!(
                "gpulap: {} took {} in the last {:.0} s; {} so far",
                counted(sum.lap.count, "dispatch", "dispatches"),
                time(sum.lap.ns()),
                lap_length.as_secs_f64(),
                sum.all.count
            )
        };
        writeln!(out, "{}", shorten(&headline, screen.width.unwrap_or(usize::MAX)))?;

        let lap_ns = sum.lap.ns();
        let rows = self.standings.iter();
        let mut rows: Vec<_> =
            rows.map(|(name, standing)| Row { name, standing, lap_ns, lap_length }).collect();
        rows.sort_by_key(|row| (Reverse((row.standing.lap.ns(), row.standing.all.ns())), row.name));
        rows.truncate(lines.saturating_sub(2));
        if !rows.is_empty() {
            Table::begin(&columns(), &rows, screen, out)?;
        }
        Ok(())
    }
}

fn columns<'a>() -> Vec<Column<Row<'a>>> {
    type Of<'a> = Column<Row<'a>>;
    vec![
        Of::table("Kernel", |row| Cell::text(row.name)).names(),
        Of::table("Share", |row| Cell::Share(fraction(row.standing.lap.ns(), row.lap_ns))),
        Of::table("Per second", |row| {
            Cell::Count((row.standing.lap.count as f64 / row.lap_length.as_secs_f64()).round() as _)
        }),
        Of::table("Mean", |row| {
            let Standing { lap, .. } = row.standing;
            (lap.ns() > 0).then(|| Cell::Time(lap.ns() / lap.count)).into()
        }),
        Of::table("Count so far", |row| Cell::Count(row.standing.all.count)).spare(),
        Of::table("Total so far", |row| row.standing.all.cell()).spare(),
    ]
}
