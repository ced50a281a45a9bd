//! What a benchmark has found.

use std::fmt;

use gpulap_stats::Sorted;
use gpulap_stats::compare::{self, Comparison, MEDIAN_CONFIDENCE};

use crate::{BufferPart, Check, Mismatch, Mode};

/// What a [`Benchmark`](crate::Benchmark) has found. It prints as one line for each variant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The hardware's name.
    pub device: String,
    /// Where the inputs were when a kernel began.
    pub mode: Mode,
    /// The dispatches in each timed batch.
    pub batch: u32,
    /// How many copies of the inputs a batch went through.
    pub copies: u64,
    /// The time of an empty kernel, measured in the same way: the cost of a launch and a barrier.
    pub empty_ns: Option<f64>,
    /// The bytes per second that the device reads and writes in a copy, if that was measured.
    pub copy_bytes_per_second: Option<f64>,
    /// The baseline, and then the others in the order given.
    pub variants: Vec<Outcome>,
    /// Problems that the user should act on, in sentences.
    pub warnings: Vec<String>,
    /// The type that each part of the inputs was compared as, and how much of it is written.
    pub parts: Vec<BufferPart>,
    /// On how many sets of other values the variants were compared with the baseline.
    pub other_inputs: usize,
    /// What the checks could not see, in sentences.
    pub notes: Vec<String>,
}

/// The result for one variant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// Its name.
    pub name: String,
    /// How it compares with the baseline.
    pub verdict: Verdict,
    /// Whether its outputs are right. `None` if nothing could be checked.
    pub outputs_match: Option<bool>,
    /// Each output that is wrong.
    pub mismatches: Vec<Mismatch>,
    /// Its times. A wrong variant is not timed.
    pub times: Option<Times>,
    /// How many times faster it is than the baseline, with a confidence of 99.9%.
    pub speedup: Option<Estimate>,
    /// The check that it has failed, if it is wrong.
    pub reason: Option<Check>,
    /// When and where it failed that, in words that follow "is wrong".
    pub explanation: Option<String>,
    /// The checks that it went through.
    pub checks: Vec<Check>,
    /// The error of the element that is furthest off if it is wrong, and otherwise of the one that
    /// comes closest to its limit on the given inputs. It is infinite for an unexpected NaN.
    pub max_error: Option<f64>,
    /// The limit for that element.
    pub allowed_error: Option<f64>,
}

/// How a variant compares with the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// It is compared with nothing.
    Baseline,
    /// It is surely faster, by more than 0.5%.
    Faster,
    /// It is surely slower, by more than 0.5%.
    Slower,
    /// It is surely within 1%.
    Same,
    /// The noise is too large to decide, or its outputs could not be checked.
    Inconclusive,
    /// Its outputs are wrong.
    Wrong,
}

/// A value, and the bounds between which the true one very likely lies.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The best guess.
    pub value: f64,
    /// The lower bound; 0 if there were too few samples.
    pub low: f64,
    /// The upper bound; infinite if there were too few samples.
    pub high: f64,
}

impl Estimate {
    /// This is not a `From`, because that would put the internal type into the public API.
    fn of(gpulap_stats::Estimate { value, low, high }: gpulap_stats::Estimate) -> Self {
        Self { value, low, high }
    }
}

/// The nanoseconds that one dispatch takes on the device, with the barrier that follows it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Times {
    /// The median, with a confidence of 95%.
    pub median_ns: Estimate,
    /// The minimum.
    pub min_ns: f64,
    /// The lower quartile.
    pub p25_ns: f64,
    /// The upper quartile.
    pub p75_ns: f64,
    /// The maximum.
    pub max_ns: f64,
    /// The samples, in the order in which they were taken.
    pub samples_ns: Vec<f64>,
    /// How many samples lie far from the rest.
    pub outliers: usize,
    /// How much slower the last third of them is than the first, as a fraction, if they differ.
    pub drift: Option<f64>,
    /// The median of the process's CPU time, in all its threads.
    pub cpu_ns: f64,
}

impl Times {
    pub(crate) fn new(samples_ns: Vec<f64>, cpu_ns: &[f64]) -> Option<Self> {
        let sorted = Sorted::new(samples_ns.iter().copied())?;
        Some(Self {
            median_ns: Estimate::of(sorted.median(MEDIAN_CONFIDENCE)),
            min_ns: sorted.quantile(0.0),
            p25_ns: sorted.quantile(0.25),
            p75_ns: sorted.quantile(0.75),
            max_ns: sorted.quantile(1.0),
            outliers: sorted.outliers(),
            drift: gpulap_stats::drift(&samples_ns),
            cpu_ns: Sorted::new(cpu_ns.iter().copied())?.quantile(0.5),
            samples_ns,
        })
    }

    /// Whether the median's interval is within 1% of it.
    pub(crate) fn is_tight(&self) -> bool {
        let Estimate { value, low, high } = self.median_ns;
        compare::is_tight(gpulap_stats::Estimate { value, low, high })
    }
}

impl Outcome {
    pub(crate) fn new(name: String, verdict: Verdict) -> Self {
        Self {
            name,
            verdict,
            outputs_match: None,
            mismatches: Vec::new(),
            times: None,
            speedup: None,
            reason: None,
            explanation: None,
            checks: Vec::new(),
            max_error: None,
            allowed_error: None,
        }
    }

    /// Sets the speedup and the verdict, if this variant has been timed.
    pub(crate) fn compare_with(&mut self, baseline: &Times) {
        let speedup = self
            .times
            .as_ref()
            .and_then(|it| compare::speedup(&baseline.samples_ns, &it.samples_ns));
        let Some(speedup) = speedup else { return };
        self.speedup = Some(Estimate::of(speedup));
        if self.outputs_match.is_none() {
            return;
        }
        self.verdict = match Comparison::of(speedup) {
            Comparison::Faster => Verdict::Faster,
            Comparison::Slower => Verdict::Slower,
            Comparison::Same => Verdict::Same,
            Comparison::Inconclusive => Verdict::Inconclusive,
        };
    }

    /// The verdict with its ratio, such as `1.31x faster (1.29 to 1.33)`.
    pub fn verdict_in_words(&self) -> String {
        let (verdict, Some(Estimate { value, low, high })) = (self.verdict, self.speedup) else {
            return match self.reason {
                Some(check) => format!("{} ({check})", self.verdict),
                None => self.verdict.to_string(),
            };
        };
        let digits = if high - low < 0.02 { 3 } else { 2 };
        let bounds = |low: f64, high: f64| format!("{low:.digits$} to {high:.digits$}");
        match verdict {
            _ if self.outputs_match.is_none() => format!("{verdict} (nothing could be checked)"),
            _ if high.is_infinite() => format!("{verdict} (too few samples)"),
            Verdict::Faster => format!("{value:.digits$}x faster ({})", bounds(low, high)),
            Verdict::Slower => {
                format!("{:.digits$}x slower ({})", 1.0 / value, bounds(1.0 / high, 1.0 / low))
            }
            _ => format!("{verdict} ({}x as fast)", bounds(low, high)),
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, mode {}, batches of {}", self.device, self.mode, self.batch)?;
        for outcome in &self.variants {
            write!(formatter, "\n{}: {}", outcome.name, outcome.verdict_in_words())?;
            if let Some(Times { median_ns, .. }) = &outcome.times {
                let [value, low, high] =
                    [median_ns.value, median_ns.low, median_ns.high].map(|ns| ns / 1e3);
                write!(formatter, ", {value:.3} µs ({low:.3} to {high:.3})")?;
            }
            if let Some((explanation, check)) = outcome.explanation.as_ref().zip(outcome.reason) {
                write!(formatter, "\n  {explanation}. {}", check.usual_cause())?;
            }
        }
        self.notes.iter().try_for_each(|note| write!(formatter, "\n{note}"))?;
        self.warnings.iter().try_for_each(|warning| write!(formatter, "\nWarning: {warning}"))
    }
}
