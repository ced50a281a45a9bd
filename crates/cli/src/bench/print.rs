//! A benchmark's result as a table, JSON or CSV.

use std::io::{self, Write};
use std::time::Duration;

use gpulap_bench::unstable::{LeftOut, VariantSet};
use gpulap_bench::{
    BufferPart, Check, Difference, Estimate, Mismatch, Mode, Outcome, Report, Times,
};
use gpulap_explain::Work;
use gpulap_report::output::{self, Cell, Column, SCHEMA, Table, units};
use gpulap_report::{Format, Screen};
use serde_json::{Value, json};

use super::findings;
use crate::console;
use crate::launch::as_argument;

pub struct Results {
    pub report: Report,
    pub left_out: Vec<LeftOut>,
    /// What a captured dispatch took in its program.
    pub program_time: Option<Duration>,
    /// The work of one dispatch of each variant.
    pub work: Vec<Work>,
    pub variants: VariantSet,
    /// The name of the best right variant, if any is faster than the baseline.
    pub best: Option<String>,
}

pub struct Row<'a> {
    outcome: &'a Outcome,
    work: Work,
    /// Set if there are several.
    pub capture: &'a str,
}

impl<'a> Row<'a> {
    pub fn on(self, capture: &'a str) -> Self {
        Self { capture, ..self }
    }

    fn timed(&self, cell: impl FnOnce(&Times) -> Cell<'static>) -> Cell<'static> {
        self.outcome.times.as_ref().map(cell).into()
    }

    fn time(&self, ns: impl FnOnce(&Times) -> f64) -> Cell<'static> {
        self.timed(|times| Cell::Time(ns(times).round() as u64))
    }

    /// The median's interval. With too few samples for one, the minimum and maximum stand in.
    fn bounds(times: &Times) -> [f64; 2] {
        let Estimate { low, high, .. } = times.median_ns;
        [low.max(times.min_ns), high.min(times.max_ns)]
    }

    fn speedup(&self, pick: fn(Estimate) -> f64) -> Cell<'static> {
        finite(self.outcome.speedup.map(pick))
    }

    fn error(error: Option<f64>) -> Cell<'static> {
        let text = |error: f64| if error == 0.0 { "0".into() } else { format!("{error:.1e}") };
        error.map(text).map(Cell::text).into()
    }

    fn checks(&self) -> Vec<String> {
        self.outcome.checks.iter().map(Check::to_string).collect()
    }

    /// A kernel that beats the peak shows that the peak is too low, or that it skips counted work.
    fn compute_share(&self) -> Cell<'static> {
        let share = self.per_second(self.work.flops_floor_ns).map(|ns| ns / 1e9);
        share.filter(|&share| share <= 1.0).map(Cell::Share).into()
    }

    fn per_second(&self, amount: Option<f64>) -> Option<f64> {
        let rate = amount? * 1e9 / self.outcome.times.as_ref()?.median_ns.value;
        rate.is_finite().then_some(rate)
    }
}

/// JSON has no infinity.
fn finite(number: Option<f64>) -> Cell<'static> {
    number.filter(|it| it.is_finite()).map(Cell::Number).into()
}

pub fn columns<'a>() -> Vec<Column<Row<'a>>> {
    type Of<'a> = Column<Row<'a>>;
    vec![
        Of::field("name", |row| Cell::text(&row.outcome.name)).shown("Variant").names(),
        Of::field("outputs_match", |row| row.outcome.outputs_match.map(Cell::Flag).into()),
        Of::field("median_ns", |row| row.time(|it| it.median_ns.value)).shown("Median"),
        Of::field("ci_low_ns", |row| row.time(|it| Row::bounds(it)[0])),
        Of::field("ci_high_ns", |row| row.time(|it| Row::bounds(it)[1])),
        Of::table("±", |row| {
            row.timed(|times| {
                let median = times.median_ns.value;
                let [low, high] = Row::bounds(times);
                Cell::Share((median - low).max(high - median) / median.max(1.0))
            })
        }),
        Of::field("samples", |row| {
            Cell::Count(row.outcome.times.as_ref().map_or(0, |it| it.samples_ns.len() as u64))
        }),
        Of::field("verdict", |row| Cell::text(row.outcome.verdict.to_string())),
        Of::table("Verdict", |row| Cell::text(row.outcome.verdict_in_words())),
        Of::table("Error", |row| Row::error(row.outcome.max_error)).spare(),
        Of::table("Allowed", |row| Row::error(row.outcome.allowed_error)).spare(),
        Of::field("speedup", |row| row.speedup(|it| it.value)),
        Of::field("speedup_low", |row| row.speedup(|it| it.low)),
        Of::field("speedup_high", |row| row.speedup(|it| it.high)),
        Of::field("bytes_per_second", |row| {
            row.per_second(row.work.bytes).map(|it| Cell::Rate(it as u64)).into()
        })
        .shown("Rate")
        .spare(),
        Of::field("bandwidth_share", |row| {
            let rates = row.per_second(row.work.bytes).zip(row.work.copy_bytes_per_second);
            rates.map(|(rate, copy)| Cell::Share(rate / copy)).into()
        })
        .shown("Of copy")
        .spare(),
        Of::field("flops_per_second", |row| {
            row.per_second(row.work.flops).map(Cell::Number).into()
        }),
        Of::table("Compute", |row| {
            row.per_second(row.work.flops).map(|it| Cell::text(units::flops(it))).into()
        })
        .spare(),
        Of::table("Of peak", |row| row.compute_share()).spare(),
        Of::field("min_ns", |row| row.time(|it| it.min_ns)).shown("Min").spare(),
        Of::field("p25_ns", |row| row.time(|it| it.p25_ns)),
        Of::field("p75_ns", |row| row.time(|it| it.p75_ns)),
        Of::field("max_ns", |row| row.time(|it| it.max_ns)).shown("Max").spare(),
        Of::field("outliers", |row| row.timed(|it| Cell::Count(it.outliers as u64))),
        Of::table("Outliers", |row| {
            row.timed(|it| Cell::text(format!("{} of {}", it.outliers, it.samples_ns.len())))
        })
        .spare(),
        Of::field("cpu_ns", |row| row.time(|it| it.cpu_ns)).shown("CPU").spare(),
        Of::field("drift", |row| row.timed(|it| it.drift.map(Cell::Share).into()))
            .shown("Drift")
            .spare(),
        Of::field("reason", |row| row.outcome.reason.map(|it| Cell::text(it.to_string())).into()),
        Of::field("checks", |row| Cell::text(row.checks().join(" "))),
        Of::field("max_error", |row| finite(row.outcome.max_error)),
        Of::field("allowed_error", |row| finite(row.outcome.allowed_error)),
        Of::field("compute_share", |row| row.compute_share()),
    ]
}

impl Results {
    pub fn rows(&self) -> Vec<Row<'_>> {
        self.report
            .variants
            .iter()
            .zip(&self.work)
            .map(|(outcome, &work)| Row { outcome, work, capture: "" })
            .collect()
    }

    pub fn print(&self, format: Format) -> io::Result<()> {
        let rows = self.rows();
        let screen = console::screen(io::stdout());
        let out = &mut io::stdout().lock();
        self.say_what_was_left_out();
        match format {
            Format::Table => {
                Table::begin(&columns(), &rows, screen, out)?;
                writeln!(out)?;
                let lines = self.notes().into_iter().chain(self.problems());
                lines.into_iter().try_for_each(|line| screen.write_line(&line, out))
            }
            Format::Json => {
                findings::wrong(&self.report).iter().for_each(|line| console::say(line));
                output::write_json(&self.json(&rows), out)
            }
            Format::Csv => {
                self.problems().for_each(|line| console::say(&line));
                output::write_csv(&columns(), &rows, screen, out)
            }
        }
    }

    /// Prints the command that runs a variant in the captured program.
    pub fn print_replacement(&self, name: Option<&String>) -> io::Result<()> {
        let Some(flag) = name.and_then(|name| self.variants.replacement(name)) else {
            return Ok(());
        };
        let command = format!("gpulap record --replace {} -- PROGRAM", as_argument(flag.as_ref()));
        let screen = Screen { width: None, ..console::screen(io::stdout()) };
        screen.write_line(&format!("To run the best in your program: {command}"), &mut io::stdout())
    }

    pub fn best_as_json(&self, name: Option<&String>) -> Value {
        name.map(|name| json!({ "name": name, "replace": self.variants.replacement(name) })).into()
    }

    pub fn say_what_was_left_out(&self) {
        for LeftOut { name, error, .. } in self.left_out.iter().filter(|it| it.was_named) {
            console::say_in_lines(&format!("{name} was left out: {error}"));
        }
    }

    /// What was checked, and how the times were taken.
    pub fn notes(&self) -> Vec<String> {
        [findings::checked(&self.report), self.method()].concat()
    }

    fn copy_bytes_per_second(&self) -> Option<f64> {
        self.work.iter().find_map(|work| work.copy_bytes_per_second)
    }

    fn method(&self) -> Vec<String> {
        let Report { device, mode, batch, empty_ns, .. } = &self.report;
        let Some(empty) = empty_ns.map(|ns| units::time(ns.round() as u64)) else {
            return Vec::new();
        };
        let cache = if *mode == Mode::Batch { "warm" } else { "cold" };
        let dispatches = if *batch == 1 { "dispatch" } else { "dispatches" };
        let mut lines = vec![
            format!("{device}, mode {mode}: {cache} cache, {batch} {dispatches} per batch."),
            format!("Times are for one dispatch and its barrier. An empty dispatch takes {empty}."),
        ];
        if let Some(time) = self.program_time {
            let time = units::time(time.as_nanos() as u64);
            lines.push(format!("In the program, the baseline took {time}."));
        }
        lines.extend(self.copy_bytes_per_second().map(|rate| {
            format!("The device copies at {}, reads and writes together.", units::rate(rate as u64))
        }));
        lines
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        let left_out = self.left_out.iter().map(|LeftOut { name, error, .. }| {
            // A compiler's first error is the one that matters.
            format!("{name} was left out: {}", error.lines().take(2).collect::<Vec<_>>().join(" "))
        });
        let warnings = self.report.warnings.iter().map(|warning| format!("Warning: {warning}"));
        findings::wrong(&self.report).into_iter().chain(left_out).chain(warnings)
    }

    pub fn json<'a>(&self, rows: &[Row<'a>]) -> Value {
        let report = &self.report;
        let columns = columns();
        let variant = |row: &Row<'a>| {
            let mut object = output::to_object(&columns, row);
            object
                .insert("mismatches".into(), row.outcome.mismatches.iter().map(mismatch).collect());
            object.insert("checks".into(), row.checks().into());
            object.insert("explanation".into(), row.outcome.explanation.clone().into());
            Value::Object(object)
        };
        json!({
            "schema": SCHEMA,
            "device": report.device,
            "mode": report.mode.to_string(),
            "batch": report.batch,
            "copies": report.copies,
            "empty_ns": report.empty_ns.map(|ns| ns.round() as u64),
            "copy_bytes_per_second": self.copy_bytes_per_second().map(|rate| rate as u64),
            "variants": rows.iter().map(variant).collect::<Value>(),
            "left_out": self.left_out,
            "warnings": report.warnings,
            "parts": report.parts.iter().map(part).collect::<Value>(),
            "other_inputs": report.other_inputs,
            "notes": report.notes,
            "best": self.best_as_json(self.best.as_ref()),
        })
    }
}

fn part(part: &BufferPart) -> Value {
    json!({
        "index": part.index,
        "offset": part.offset,
        "type": part.element.to_string(),
        "type_source": part.source.to_string(),
        "elements": part.elements,
        "written": part.written,
    })
}

pub fn mismatch(mismatch: &Mismatch) -> Value {
    // The numbers are text, since JSON has no NaN and rounds large integers.
    let difference = |Difference { position, expected, found, .. }: &Difference| json!({ "position": position, "expected": expected.to_string(), "found": found.to_string() });
    json!({
        "index": mismatch.index,
        "type": mismatch.element.to_string(),
        "elements": mismatch.elements,
        "differing": mismatch.differing,
        "first": difference(&mismatch.first),
        "worst": difference(&mismatch.worst),
    })
}
