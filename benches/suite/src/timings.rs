//! The times of a program that does each of several tasks with several implementations.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::Value;

use super::figure::Figure;
use super::log::Log;
use super::samples::Samples;

/// Nanoseconds, keyed by task and then by implementation.
pub type Printed = BTreeMap<String, BTreeMap<String, Vec<f64>>>;

const BASELINE: &str = "raw";
/// The prefix of the names of gpulap's implementations.
const OURS: &str = "gpulap";

pub fn parse(printed: Value) -> Result<Printed> {
    serde_json::from_value(printed).context("cannot parse the program's output")
}

/// The samples of all runs in microseconds, keyed like [`Printed`].
#[derive(Default)]
pub struct Timings(BTreeMap<String, BTreeMap<String, Samples>>);

impl Timings {
    pub fn add(&mut self, printed: Printed) {
        for (what, variants) in printed {
            let known = self.0.entry(what).or_default();
            for (variant, nanoseconds) in variants {
                let micros = nanoseconds.iter().map(|ns| ns / 1e3).collect();
                known.entry(variant).or_default().0.push(micros);
            }
        }
    }

    pub fn show(&self, log: &mut Log) {
        for (what, variants) in &self.0 {
            for (variant, samples) in variants {
                let median = samples.median();
                let spread = samples.spread();
                log.line(format!("    {what:32} {variant:22} {median:10.3} ({spread})"));
            }
        }
    }

    pub fn samples(&self, what: &str, variant: &str) -> Option<&Samples> {
        self.0.get(what)?.get(variant)
    }

    /// Compares one of gpulap's implementations with all the others that are not gpulap's.
    pub fn figure(&self, what: &str, variant: &str) -> Figure {
        let title = what[..1].to_uppercase() + &what[1..] + variant.trim_start_matches(OURS);
        let ours = self.samples(what, variant).map_or(f64::NAN, Samples::median);
        let others = self.0.get(what).into_iter().flatten().filter(|it| !it.0.starts_with(OURS));
        others.fold(Figure::new(title, ours, "µs"), |figure, (variant, samples)| match &**variant {
            BASELINE => figure.baseline(variant, samples.median()),
            _ => figure.peer(variant, samples.median()),
        })
    }
}
