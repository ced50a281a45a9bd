//! The short form of an explanation, for a terminal.

use std::io::{self, Write};

use gpulap_report::Screen;
use gpulap_report::output::{Cell, Column, Table, units};

use crate::{Bound, Explained, Explanation, Finding, Kind, Limit, Line, TimeSource};

/// The table has the costliest lines, and those of the findings.
const HOT_LINES: usize = 8;
const MIN_LINE_SHARE: f64 = 0.01;

/// A number with as many digits as matter: `32`, `2.5`.
pub(crate) fn figure(value: f64) -> String {
    let decimals = usize::from(value < 10.0 && (value - value.round()).abs() >= 0.05);
    format!("{value:.decimals$}")
}

/// A count to three significant digits: `512`, `16.8M`.
pub(crate) fn count(value: f64) -> String {
    let scales = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e4, "k")];
    let Some((scale, suffix)) = scales.into_iter().find(|(scale, _)| value >= *scale) else {
        return format!("{value:.0}");
    };
    let scaled = value / if suffix == "k" { 1e3 } else { scale };
    let decimals = usize::from(scaled < 99.95) + usize::from(scaled < 9.995);
    format!("{scaled:.decimals$}{suffix}")
}

pub(crate) fn kind_name(kind: Kind) -> String {
    serde_json::json!(kind).as_str().unwrap_or_default().replace('_', " ")
}

fn time(ns: f64) -> String {
    units::time(ns.round() as u64)
}

impl Explained {
    /// Writes the kernel's summary, and then what each edit changes.
    pub fn write_summary(&self, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
        self.baseline.write_summary(screen, out)?;
        for edit in &self.edits {
            writeln!(out)?;
            screen.write_line(&format!("{} is {}.", edit.name, edit.verdict_text), out)?;
            for change in self.changes(edit) {
                screen.write_line(&format!("  {change}"), out)?;
            }
            if let Some(explanation) = &edit.explanation {
                writeln!(out)?;
                explanation.write_summary(screen, out)?;
            }
        }
        self.baseline
            .warnings
            .iter()
            .try_for_each(|warning| screen.write_line(&format!("Warning: {warning}"), out))
    }
}

impl Explanation {
    /// The answer in a sentence or two.
    pub(crate) fn headline(&self) -> String {
        let bound = match self.bound {
            Some(Bound::Memory) => "It is bound by memory.",
            Some(Bound::Compute) => "It is bound by arithmetic.",
            None => "",
            Some(Bound::Latency) => "It is bound by latency: it reaches neither peak.",
            Some(Bound::Launch) => "It is bound by its launch.",
        };
        let floor = self.floor_ns.map_or("unknown".into(), time);
        let headline = format!(
            "{} takes {}, and its floor is {floor}. {bound}",
            self.kernel,
            time(self.time_ns)
        );
        headline.trim_end().into()
    }

    fn write_summary(&self, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
        let mut lines = vec![self.headline()];
        lines.extend(
            self.limits
                .iter()
                .filter(|it| it.is_memory() || it.share >= 0.005)
                .map(|it| self.limit_in_words(it)),
        );
        lines.extend(self.traffic_in_words());
        lines.extend([self.workgroups_in_words(), String::new()]);
        lines.extend(
            self.findings
                .iter()
                .zip(1..)
                .flat_map(|(finding, rank)| finding_in_words(finding, rank)),
        );
        if self.findings.is_empty() {
            lines.push(self.without_findings().into());
        }
        let tried = self
            .what_ifs
            .iter()
            .filter_map(|it| Some(format!("  {:>8}  if {}", time(it.time_ns?), it.text)));
        let tried: Vec<_> = tried.collect();
        if !tried.is_empty() && !self.at_floor {
            lines.extend([String::new(), "Measured with one cost taken away:".into()]);
            lines.extend(tried);
        }
        lines.push(String::new());
        lines.iter().try_for_each(|line| screen.write_line(line, out))?;

        let rows = self.hot_lines();
        if !rows.is_empty() {
            Table::begin(&columns(), &rows, screen, out)?;
            writeln!(out)?;
        }
        self.method().iter().chain(&self.notes).try_for_each(|line| screen.write_line(line, out))
    }

    fn limit_in_words(&self, limit: &Limit) -> String {
        let rate = limit.amount as f64 * 1e9 / self.time_ns;
        let (amount, rate, peak) = if limit.is_memory() {
            (
                units::size(limit.amount),
                units::rate(rate as u64),
                units::rate(limit.peak_per_second as u64),
            )
        } else {
            let is_flop = !matches!(limit.resource, "transcendental" | "integer_dot");
            let show =
                |rate| units::flops(rate).replace("FLOP", if is_flop { "FLOP" } else { "OP" });
            (
                format!("{} operations", count(limit.amount as f64)),
                show(rate),
                show(limit.peak_per_second),
            )
        };
        format!(
            "  {}: {amount} at {rate}, {:.0}% of the peak of {peak}{}",
            limit.resource.replace('_', " "),
            100.0 * limit.share,
            if limit.beaten { ", so this is no floor" } else { "" }
        )
    }

    fn traffic_in_words(&self) -> Option<String> {
        let counts = &self.counts;
        let mut parts = vec![
            format!("loads {}", units::size(counts.loaded_bytes?)),
            format!("stores {}", units::size(counts.stored_bytes?)),
        ];
        let others = [("atomics", counts.atomics), ("barriers", counts.barriers)];
        parts.extend(others.into_iter().filter_map(|(name, it)| {
            Some(format!("{} {name}", count(it.filter(|&it| it > 0)? as f64)))
        }));
        parts.extend(
            counts
                .active_lanes
                .zip(self.subgroup_size)
                .map(|(active, all)| format!("{} of {all} lanes active", figure(active))),
        );
        Some(format!("  work: {}", parts.join(", ")))
    }

    fn workgroups_in_words(&self) -> String {
        let workgroups = &self.workgroups;
        let mut parts = vec![workgroups.count.to_string()];
        parts.extend(workgroups.concurrent.map(|concurrent| format!("{concurrent} at once")));
        parts.extend(workgroups.waves.map(|waves| format!("{waves:.2} waves")));
        parts.extend(workgroups.tail_share.map(|share| format!("a tail of {:.0}%", 100.0 * share)));
        parts.extend(
            workgroups
                .imbalance
                .filter(|&it| it >= 1.1)
                .map(|it| format!("the busiest does {} times the mean", figure(it))),
        );
        parts.extend(self.registers.map(|registers| format!("{registers} registers")));
        format!("  workgroups: {}", parts.join(", "))
    }

    fn without_findings(&self) -> &'static str {
        match (self.at_floor, self.bound) {
            (true, Some(Bound::Launch)) => {
                "There is nothing to gain inside this kernel. Only fewer dispatches would be faster."
            }
            (true, _) => {
                "There is nothing to gain: the kernel is at its floor. Only less work would be faster."
            }
            (false, _) if self.lines.is_empty() && self.floor_ns.is_none() => {
                "Too little is known about this kernel to look for flaws."
            }
            (false, _) => "No flaw was found whose fix alone would gain much.",
        }
    }

    fn hot_lines(&self) -> Vec<Row> {
        let mut ranked: Vec<&Line> =
            self.lines.iter().filter(|line| line.time_share >= Some(MIN_LINE_SHARE)).collect();
        ranked.sort_by(|a, b| b.time_share.unwrap_or(0.0).total_cmp(&a.time_share.unwrap_or(0.0)));
        ranked.truncate(HOT_LINES);
        let is_shown = |line: &&Line| {
            ranked.iter().any(|hot| hot.location == line.location)
                || self.findings.iter().any(|it| it.location == line.location)
        };
        let shown: Vec<&Line> = self.lines.iter().filter(is_shown).collect();
        let is_one_file = shown.iter().all(|line| line.location.file == shown[0].location.file);
        let row = |line: &&Line| {
            let location = &line.location;
            let text =
                location.file.as_ref().and_then(|file| self.sources.get(file)).zip(location.line);
            Row {
                place: location
                    .line
                    .filter(|_| is_one_file)
                    .map_or_else(|| location.to_string(), |number| number.to_string()),
                source: text
                    .and_then(|(text, number)| text.lines().nth(number as usize - 1))
                    .map(|text| text.trim().replace('\t', " ")),
                line: (*line).clone(),
            }
        };
        shown.iter().map(row).collect()
    }

    fn method(&self) -> Vec<String> {
        let cache = if self.mode == "batch" { "warm" } else { "cold" };
        let mut lines = vec![format!(
            "{}, {cache} cache. An empty dispatch takes {}.",
            self.device,
            time(self.launch_ns)
        )];
        let dropped = self.clocks.iter().find(|clock| clock.pass == "lines" && !clock.used);
        lines.extend(self.line_times.map(|source| match (source, dropped) {
            (TimeSource::Clock, _) => "Time is by the subgroups' clock. A share of it is not a gain, since waits overlap.".into(),
            (TimeSource::Samples, _) => "Time is by PC sampling. A share of it is not a gain, since waits overlap.".into(),
            (TimeSource::Estimate, Some(clock)) => format!(
                "Time is estimated from the counts, since clocking the lines changed the kernel too much ({:.2} times its time{}).",
                clock.slowdown,
                clock.registers.map(|registers| format!(", {registers} registers")).unwrap_or_default()
            ),
            (TimeSource::Estimate, None) => "Time is estimated from the counts.".into(),
        }));
        let sampled = self.traced_share.filter(|&share| share < 1.0);
        lines.extend(sampled.map(|share| {
            format!("Sectors and banks are from {}% of the accesses.", figure(100.0 * share))
        }));
        lines
    }
}

fn finding_in_words(finding: &Finding, rank: u32) -> [String; 2] {
    let gain = match (finding.gain, finding.gain_is_bound) {
        (Some(gain), true) => format!("up to {gain:.2}x"),
        (Some(gain), false) => format!("about {gain:.2}x"),
        (None, _) => "gain not measured".into(),
    };
    [
        format!("{rank}. {}: {}, {gain}", finding.location, kind_name(finding.kind)),
        format!("   {}", finding.text),
    ]
}

struct Row {
    place: String,
    source: Option<String>,
    line: Line,
}

fn columns() -> Vec<Column<Row>> {
    fn counted(value: Option<u64>) -> Cell<'static> {
        value.filter(|&value| value > 0).map(Cell::Count).into()
    }
    fn sized(bytes: Option<u64>) -> Cell<'static> {
        bytes.filter(|&bytes| bytes > 0).map(Cell::Size).into()
    }
    fn excess(ratio: Option<f64>) -> Cell<'static> {
        ratio.map(|ratio| Cell::text(format!("{ratio:.1}x"))).into()
    }
    fn stall(line: &Line) -> Cell<'static> {
        let most = line.stalls.iter().max_by(|a, b| a.1.total_cmp(b.1));
        most.map(|(reason, share)| Cell::text(format!("{reason} {:.0}%", 100.0 * share))).into()
    }
    type Of = Column<Row>;
    vec![
        Of::table("Line", |row| Cell::text(&row.place)),
        Of::table("Time", |row| row.line.time_share.map(Cell::Share).into()),
        Of::table("Runs", |row| counted(row.line.executions)).optional().spare(),
        Of::table("Loaded", |row| sized(row.line.loaded_bytes)).optional(),
        Of::table("Stored", |row| sized(row.line.stored_bytes)).optional(),
        Of::table("Unique", |row| sized(row.line.unique_bytes)).optional().spare(),
        Of::table("Sectors", |row| excess(row.line.sector_ratio)).optional(),
        Of::table("Banks", |row| excess(row.line.bank_conflict_ratio)).optional(),
        Of::table("Stall", |row| stall(&row.line)).optional(),
        Of::table("Source", |row| row.source.as_deref().map(Cell::text).into())
            .optional()
            .elastic(),
    ]
}
