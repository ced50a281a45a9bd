//! One measured figure, with its baseline, other tools' figures and its targets.

use super::samples::Ratio;

pub const COLUMNS: [&str; 6] = ["Measurement", "gpulap", "Baseline", "Others", "Result", "Target"];

/// Spells out the short name of a baseline or a tool, so that a table needs no key.
fn label(name: &str) -> &str {
    match name {
        "plain" => "unprofiled",
        "bare" => "minimal tracer",
        "logger" => "llama.cpp's profiler",
        "raw" => "direct calls",
        "raw, from a slice" => "direct calls from a slice",
        "raw with events" => "direct calls with events",
        other => other,
    }
}

#[must_use]
pub struct Figure {
    what: String,
    unit: &'static str,
    ours: f64,
    /// The same work without gpulap.
    baseline: Option<(String, f64)>,
    /// The same work with other tools.
    peers: Vec<(String, f64)>,
    targets: Vec<Target>,
}

struct Target {
    reached: String,
    wanted: String,
    is_met: bool,
}

impl Figure {
    pub fn new(what: impl Into<String>, ours: f64, unit: &'static str) -> Self {
        let (baseline, peers, targets) = Default::default();
        Self { what: what.into(), unit, ours, baseline, peers, targets }
    }

    pub fn baseline(self, name: &str, value: f64) -> Self {
        Self { baseline: Some((name.into(), value)), ..self }
    }

    pub fn peer(mut self, name: &str, value: f64) -> Self {
        self.peers.push((name.into(), value));
        self
    }

    pub fn at_most(self, most: f64) -> Self {
        let reached = self.amount(self.ours);
        let is_met = self.ours <= most;
        let wanted = format!("at most {most} {}", self.unit).trim_end().into();
        self.target(reached, wanted, is_met)
    }

    pub fn at_least(self, least: f64) -> Self {
        let reached = self.amount(self.ours);
        let wanted = format!("at least {least} {}", self.unit).trim_end().into();
        let is_met = self.ours >= least;
        self.target(reached, wanted, is_met)
    }

    /// In this method and the next ones, `name` refers to the baseline or to another tool.
    pub fn at_most_times(self, most: f64, name: &str) -> Self {
        let ratio = self.ours / self.value_of(name);
        let reached = format!("{} × {}", number(ratio), label(name));
        self.target(reached, format!("at most {most} ×"), ratio <= most)
    }

    /// Like [`Self::at_most_times`], for a ratio that was measured in pairs.
    pub fn with_ratio(self, ratio: Ratio, most: f64, name: &str) -> Self {
        let [median, least, greatest] =
            [ratio.median, ratio.rounds[0], ratio.rounds[1]].map(number);
        let reached = format!("{median} × {}, {least} to {greatest} by round", label(name));
        self.target(reached, format!("at most {most} ×"), ratio.median <= most)
    }

    pub fn at_most_over(self, most: f64, name: &str) -> Self {
        let extra = self.ours - self.value_of(name);
        self.with_extra(extra, most, name)
    }

    /// Like [`Self::at_most_over`], for a difference that was measured in pairs.
    pub fn with_extra(self, extra: f64, most: f64, name: &str) -> Self {
        let sign = if extra < 0.0 { '−' } else { '+' };
        let amount = self.amount(extra.abs());
        let wanted = format!("at most + {most} {}", self.unit);
        self.target(format!("{} {sign} {amount}", label(name)), wanted, extra <= most)
    }

    /// Requires the figure to be within this fraction of the named value, either way.
    pub fn within(self, part: f64, name: &str) -> Self {
        let ratio = self.ours / self.value_of(name);
        let wanted = format!("1 ± {} ×", (part * 1e3).round() / 1e3);
        let reached = format!("{} × {}", number(ratio), label(name));
        self.target(reached, wanted, (ratio - 1.0).abs() <= part)
    }

    pub fn misses(&self) -> usize {
        self.targets.iter().filter(|target| !target.is_met).count()
    }

    /// Returns the figure's row under [`COLUMNS`]. A result that misses its target is bold.
    pub fn cells(&self) -> [String; 6] {
        let named = |others: &[(String, f64)]| {
            let cell =
                |(name, value): &(String, f64)| format!("{}: {}", label(name), self.amount(*value));
            others.iter().map(cell).collect::<Vec<_>>().join("; ")
        };
        let each = |text: fn(&Target) -> String| Vec::from_iter(self.targets.iter().map(text));
        let reached = each(|it| {
            if it.is_met { it.reached.clone() } else { format!("**{} (missed)**", it.reached) }
        });
        [
            self.what.clone(),
            self.amount(self.ours),
            named(self.baseline.as_slice()),
            named(&self.peers),
            reached.join("; "),
            each(|it| it.wanted.clone()).join("; "),
        ]
    }

    fn target(mut self, reached: String, wanted: String, is_met: bool) -> Self {
        self.targets.push(Target { reached, wanted, is_met });
        self
    }

    /// A value that was not measured is NaN, and so meets no target.
    fn value_of(&self, name: &str) -> f64 {
        self.baseline.iter().chain(&self.peers).find(|it| it.0 == name).map_or(f64::NAN, |it| it.1)
    }

    fn amount(&self, value: f64) -> String {
        format!("{} {}", number(value), self.unit).trim_end().into()
    }
}

/// Four digits are more than runs can reproduce, and distinguish 1.051 from a target of 1.05.
fn number(value: f64) -> String {
    if !value.is_finite() {
        return "(not measured)".into();
    }
    let decimals = [1e3, 1e2, 1e1].iter().filter(|&&power| value.abs() < power).count();
    format!("{value:.*}", if value.fract() == 0.0 { 0 } else { decimals })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missed_target_is_bold() {
        let figure = Figure::new("Record", 2.4, "µs").baseline("raw", 2.0).peer("wgpu", 30.25);
        let figure = figure.at_most_times(1.15, "raw").at_most_over(0.5, "raw");
        let result = "**1.200 × direct calls (missed)**; direct calls + 0.400 µs";
        let target = "at most 1.15 ×; at most + 0.5 µs";
        let cells = ["Record", "2.400 µs", "direct calls: 2 µs", "wgpu: 30.25 µs", result, target];
        assert_eq!((figure.cells(), figure.misses()), (cells.map(String::from), 1));
    }

    #[test]
    fn a_minimum_is_met_at_that_value() {
        let misses = |percent| Figure::new("Caught", percent, "%").at_least(99.0).misses();
        assert_eq!([98.9, 99.0, f64::NAN].map(misses), [1, 0, 1]);
    }

    #[test]
    fn what_was_not_measured_meets_no_target() {
        let figure = Figure::new("Record", 2.0, "µs").baseline("raw", f64::NAN);
        let figure = figure.within(0.03, "raw").at_most_over(1.0, "raw").at_most_times(1.0, "wgpu");
        assert_eq!((figure.misses(), &*figure.cells()[2]), (3, "direct calls: (not measured) µs"));
    }
}
