//! The values of `--counters`.

use std::str::FromStr;

use gpulap_trace::metrics::PRESETS;

#[derive(Clone, PartialEq)]
pub enum Counter {
    Invocations,
    Metrics(Vec<String>),
}

impl Counter {
    /// The metrics of all these counters, without duplicates.
    pub fn metrics(all: &[Self]) -> Vec<String> {
        let mut metrics = Vec::new();
        for counter in all {
            let Self::Metrics(more) = counter else { continue };
            metrics.extend_from_slice(more);
        }
        metrics.sort();
        metrics.dedup();
        metrics
    }
}

impl FromStr for Counter {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match PRESETS.iter().find(|(preset, _)| *preset == name) {
            Some((_, metrics)) => Ok(Self::Metrics(metrics.iter().map(|&it| it.into()).collect())),
            None if name == "invocations" => Ok(Self::Invocations),
            // Every metric's name begins with its unit, as in `dram__bytes_read.sum`.
            None if name.contains("__") => Ok(Self::Metrics(vec![name.into()])),
            None => Err("use invocations, memory, compute, occupancy, or a metric that `gpulap devices --counters` lists".into()),
        }
    }
}
