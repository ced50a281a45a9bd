//! A diff's columns, and its four formats.

use std::io::{self, Write};

use gpulap_stats::Estimate;

use super::cost::Noise;
use super::{Diff, KernelDiff, LineDiff, Outcome, Side};
use crate::Screen;
use crate::output::{Cell, Column, Table, markdown, write_csv, write_json_rows};

/// How a diff is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people: rounded, shortened and explained.
    #[default]
    Table,
    /// The rows, both runs' summaries and the gate.
    Json,
    /// The table, for a pull request.
    Markdown,
    /// The rows only.
    Csv,
}

impl Diff {
    /// CSV has no place for the warnings, so the caller should show them some other way.
    pub fn write(&self, format: Format, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
        match &self.lines {
            Some(lines) => {
                self.write_rows("lines", &LineDiff::columns(), lines, format, screen, out)
            }
            None => self.write_rows("kernels", &columns(), &self.kernels, format, screen, out),
        }
    }

    fn write_rows<R>(
        &self,
        rows_field: &str,
        columns: &[Column<R>],
        rows: &[R],
        format: Format,
        screen: Screen,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        match format {
            Format::Json => write_json_rows(rows_field, columns, rows, self, out),
            Format::Csv => write_csv(columns, rows, screen, out),
            Format::Table => {
                if !rows.is_empty() {
                    Table::begin(columns, rows, screen, out)?;
                    writeln!(out)?;
                }
                self.prose().try_for_each(|line| screen.write_line(&line, out))
            }
            Format::Markdown => {
                self.prose().try_for_each(|line| markdown::write_paragraph(&line, out))?;
                markdown::write_table(columns, rows, out)
            }
        }
    }

    /// The gate's outcome with its reason, if there is a gate.
    pub fn gate_in_words(&self) -> Option<String> {
        let gate = self.gate.as_ref()?;
        let outcome = match gate.outcome {
            Outcome::Passed => "Passed",
            Outcome::Failed => "Failed",
            Outcome::Undecided => "Undecided",
        };
        Some(format!("{outcome}. {}", gate.reason))
    }

    /// What the table's columns mean, unless they are empty.
    pub(super) fn legend(&self) -> Option<String> {
        let source = match self.noise {
            Noise::Assumed(factor) => format!(
                "One run a side cannot show how runs differ, so that is assumed to be {:.0}%.",
                (factor - 1.0) * 100.0
            ),
            Noise::Measured => format!(
                "It is measured between {} old and {} new runs, and the figures are their means.",
                self.old.recordings, self.new.recordings
            ),
        };
        let subject = match self.lines {
            Some(_) => "all of a line's kernels take",
            None => "a dispatch takes",
        };
        self.kernels.iter().any(|kernel| kernel.ratio.is_some()).then(|| {
            format!(
                "Change is how much longer {subject}. Noise is the largest change that chance \
                 could explain. {source}"
            )
        })
    }

    fn prose(&self) -> impl Iterator<Item = String> {
        let warnings = self.warnings.iter().map(|warning| format!("Warning: {warning}"));
        [self.headline()]
            .into_iter()
            .chain(self.legend())
            .chain(warnings)
            .chain(self.gate_in_words())
    }
}

/// The columns of [`Diff::kernels`].
pub fn columns() -> Vec<Column<KernelDiff>> {
    type Of = Column<KernelDiff>;
    vec![
        Of::field("name", |row| Cell::text(row.name())).shown("Kernel").names(),
        Of::field("verdict", |row| Cell::text(row.verdict().name())).shown("Verdict"),
        Of::field("change", |row| change(row.ratio.map(|ratio| ratio.value))).shown("Change"),
        Of::field("change_low", |row| change(row.ratio.map(|ratio| ratio.low))),
        Of::field("change_high", |row| change(row.ratio.map(|ratio| ratio.high))),
        Of::table("Noise", |row| noise(row.ratio)),
        Of::field("old_median_ns", |row| of(&row.old, median)).shown("Old median"),
        Of::field("new_median_ns", |row| of(&row.new, median)).shown("New median"),
        Of::field("median_change", |row| change(row.ratio_of(|side| side.median_ns))),
        Of::field("old_count", |row| Cell::Count(count(&row.old))),
        Of::field("new_count", |row| Cell::Count(count(&row.new))),
        Of::field("count_change", |row| change(row.ratio_of(|side| Some(side.count)))),
        Of::table("Count", |row| Cell::Recount(count(&row.old), count(&row.new))),
        Of::field("old_total_ns", |row| of(&row.old, total)).shown("Old total").spare(),
        Of::field("new_total_ns", |row| of(&row.new, total)).shown("New total").spare(),
        Of::field("total_change", |row| change(row.ratio_of(|side| side.total_ns)))
            .shown("Total change")
            .spare(),
        Of::field("old_name", |row| of(&row.old, |side| Some(Cell::text(&side.name)))),
        Of::table("Was", |row| {
            let renamed = row.sides().filter(|(old, new)| old.name != new.name);
            renamed.map(|(old, _)| Cell::text(&old.name)).into()
        })
        .names()
        .spare(),
        Of::field("matched_by", |row| {
            let by = |(old, new): (&Side, &Side)| {
                if old.name == new.name {
                    "name"
                } else if old.ids.is_disjoint(&new.ids) {
                    "order"
                } else {
                    "id"
                }
            };
            row.sides().map(by).map(Cell::text).into()
        }),
        Of::field("old_id", |row| of(&row.old, |side| Some(Cell::text(&side.id)))),
        Of::field("new_id", |row| of(&row.new, |side| Some(Cell::text(&side.id)))),
        Of::field("old_timing", |row| of(&row.old, |side| side.timing.map(Cell::text))),
        Of::field("new_timing", |row| of(&row.new, |side| side.timing.map(Cell::text))),
        Of::field("estimated", |row| {
            Cell::Flag(row.old.iter().chain(&row.new).any(|side| side.estimated))
        }),
    ]
}

fn of(side: &Option<Side>, cell: fn(&Side) -> Option<Cell<'_>>) -> Cell<'_> {
    side.as_ref().and_then(cell).into()
}

fn count(side: &Option<Side>) -> u64 {
    side.as_ref().map_or(0, |side| side.count)
}

fn median(side: &Side) -> Option<Cell<'_>> {
    side.median_ns.map(Cell::Time)
}

fn total(side: &Side) -> Option<Cell<'_>> {
    side.total_ns.map(if side.estimated { Cell::EstimatedTime } else { Cell::Time })
}

pub(super) fn change(ratio: Option<f64>) -> Cell<'static> {
    ratio.map(|ratio| Cell::Change(ratio - 1.0)).into()
}

/// How far the interval extends towards no change. A larger change than this is significant.
pub(super) fn noise(ratio: Option<Estimate>) -> Cell<'static> {
    let reach = ratio.map(|it| if it.value < 1.0 { it.high - it.value } else { it.value - it.low });
    reach.map(Cell::Share).into()
}
