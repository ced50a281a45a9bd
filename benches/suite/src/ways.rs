//! The times of a program that does each of several things in several ways.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::Value;

use super::figure::Figure;
use super::log::Log;
use super::samples::Samples;

/// Nanoseconds, by what was done and then by way.
pub type Printed = BTreeMap<String, BTreeMap<String, Vec<f64>>>;

const FLOOR: &str = "raw";
/// Every way of ours begins so.
const OURS: &str = "gpulap";

pub fn parse(printed: Value) -> Result<Printed> {
    serde_json::from_value(printed).context("the program's output is odd")
}

/// The same in microseconds, from every start.
#[derive(Default)]
pub struct Ways(BTreeMap<String, BTreeMap<String, Samples>>);

impl Ways {
    pub fn add(&mut self, printed: Printed) {
        for (what, ways) in printed {
            let known = self.0.entry(what).or_default();
            for (way, nanoseconds) in ways {
                let micros = nanoseconds.iter().map(|ns| ns / 1e3).collect();
                known.entry(way).or_default().0.push(micros);
            }
        }
    }

    pub fn show(&self, log: &mut Log) {
        for (what, ways) in &self.0 {
            for (way, samples) in ways {
                let (median, spread) = (samples.median(), samples.spread());
                log.line(format!("    {what:32} {way:22} {median:10.3} ({spread})"));
            }
        }
    }

    pub fn samples(&self, what: &str, way: &str) -> Option<&Samples> {
        self.0.get(what)?.get(way)
    }

    /// One of our ways, beside all that are not ours.
    pub fn figure(&self, what: &str, way: &str) -> Figure {
        let title = what[..1].to_uppercase() + &what[1..] + way.trim_start_matches(OURS);
        let ours = self.samples(what, way).map_or(f64::NAN, Samples::median);
        let others = self.0.get(what).into_iter().flatten().filter(|it| !it.0.starts_with(OURS));
        others.fold(Figure::new(title, ours, "µs"), |figure, (way, samples)| match &**way {
            FLOOR => figure.floor(way, samples.median()),
            _ => figure.peer(way, samples.median()),
        })
    }
}
