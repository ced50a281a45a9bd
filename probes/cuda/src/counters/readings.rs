//! Counter values that are waiting to be written to the recording.

use std::collections::BTreeMap;
use std::mem;

use foldhash::{HashMap, HashSet};
use gpulap_trace::record::{Counters, Statistic};
use gpulap_trace::write::Sink;

/// What was read around one launch.
pub struct Reading {
    pub values: Vec<Statistic>,
    /// Read from a warm cache, so they count only if no launch reads them from a cold one.
    pub provisional: Vec<Statistic>,
}

#[derive(Default)]
pub struct Readings {
    /// By correlation id. Only the launch's activity record says which kernel it ran.
    waiting: HashMap<u32, Reading>,
    /// By the kernel's id.
    provisional: BTreeMap<u64, Vec<Statistic>>,
    /// The kernels that have had a reading with nothing provisional.
    settled: HashSet<u64>,
}

impl Readings {
    pub fn add(&mut self, correlation: u32, reading: Reading) {
        self.waiting.insert(correlation, reading);
    }

    pub fn has(&self, correlation: u32) -> bool {
        self.waiting.contains_key(&correlation)
    }

    pub fn write(&mut self, sink: &Sink, correlation: u32, kernel_id: impl FnOnce() -> u64) {
        let Some(Reading { values, provisional }) = self.waiting.remove(&correlation) else {
            return;
        };
        let id = kernel_id();
        if provisional.is_empty() {
            self.settled.insert(id);
            if self.provisional.remove(&id).is_some_and(|warm| was_cached(&warm, &values)) {
                let text = "Some kernels' data fits the L2 cache. Their DRAM bytes were read with \
                            an empty cache, but their other counters with a warm one. To read all \
                            with an empty cache, pass CUPTI 13.4 or later to --cupti.";
                sink.warn_of("cuda cached data", text);
            }
        } else if !self.settled.contains(&id) {
            self.provisional.insert(id, provisional);
        }
        sink.catalog(&Counters { id, values });
    }

    pub fn write_remaining(&mut self, sink: &Sink) {
        if !self.provisional.is_empty() {
            let text = "Some kernels were measured only once, so their DRAM bytes leave out what \
                        the L2 cache held. Launch them twice, ask for those counters alone, or pass \
                        CUPTI 13.4 or later to --cupti.";
            sink.warn_of("cuda warm counters", text);
        }
        for (id, values) in mem::take(&mut self.provisional) {
            sink.catalog(&Counters { id, values });
        }
    }
}

/// Whether the cache saved more than a tenth of the DRAM traffic that the `cold` reading shows.
fn was_cached(warm: &[Statistic], cold: &[Statistic]) -> bool {
    let is_compared = |statistic: &&Statistic| warm.iter().any(|it| it.name == statistic.name);
    let warm_total: f64 = warm.iter().map(|statistic| statistic.value).sum();
    let cold_total: f64 = cold.iter().filter(is_compared).map(|statistic| statistic.value).sum();
    warm_total < 0.9 * cold_total
}
