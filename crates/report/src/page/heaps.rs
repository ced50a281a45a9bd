//! Memory over time: each heap's level, thinned so that no peak is lost.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpulap_trace::read::Recording;
use gpulap_trace::record::Memory;
use serde::Serialize;

use crate::view::live_memory::LiveMemory;

/// The chart has this many colours, and shows the heaps with the highest peaks.
pub(super) const MAX_HEAPS: usize = 8;

/// A heap's changes are kept as no more than this many runs. It is even.
const MAX_RUNS: usize = 1000;

/// A moment, and the bytes that are live from then on.
type Level = (i64, u64);

#[derive(Serialize)]
pub(super) struct Heap {
    name: String,
    levels: Vec<Level>,
}

/// Consecutive changes of one heap.
#[derive(Clone, Copy)]
struct Run {
    changes: u64,
    peak: Level,
    last: Level,
}

impl Run {
    fn then(self, next: Self) -> Self {
        let peak = if next.peak.1 > self.peak.1 { next.peak } else { self.peak };
        Self { changes: self.changes + next.changes, peak, last: next.last }
    }
}

#[derive(Default)]
struct History {
    runs: Vec<Run>,
}

impl History {
    fn add(&mut self, level: Level) {
        let change = Run { changes: 1, peak: level, last: level };
        let run_length = self.runs.first().map_or(1, |run| run.changes);
        match self.runs.last_mut() {
            Some(last) if last.changes < run_length => *last = last.then(change),
            _ => {
                if self.runs.len() == MAX_RUNS {
                    self.runs = self.runs.chunks(2).map(|pair| pair[0].then(pair[1])).collect();
                }
                self.runs.push(change);
            }
        }
    }

    fn peak_bytes(&self) -> u64 {
        self.runs.iter().map(|run| run.peak.1).max().unwrap_or(0)
    }

    fn levels(&self) -> Vec<Level> {
        let mut levels: Vec<_> = self.runs.iter().flat_map(|run| [run.peak, run.last]).collect();
        levels.dedup_by_key(|level| level.1);
        levels
    }
}

pub(super) struct Heaps<'a> {
    recording: &'a Recording,
    live_memory: LiveMemory,
    /// By device and heap.
    histories: BTreeMap<(usize, u32), History>,
}

impl<'a> Heaps<'a> {
    pub(super) fn new(recording: &'a Recording) -> Self {
        Self { recording, live_memory: LiveMemory::default(), histories: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, device: usize, record: &Memory) {
        if let Some((heap, live_bytes)) = self.live_memory.add(device, record) {
            let epoch = &self.recording.streams[self.recording.devices[device].stream].epoch;
            let history = self.histories.entry((device, heap)).or_default();
            history.add((epoch.rebase(record.at_ns), live_bytes));
        }
    }

    pub(super) fn finish(self) -> Vec<Heap> {
        let mut histories = Vec::from_iter(self.histories);
        histories.sort_by_key(|(_, history)| Reverse(history.peak_bytes()));
        let heap = |((device, heap), history): &((usize, u32), History)| Heap {
            name: format!("Heap {heap} of {}", super::tracks::place(self.recording, *device)),
            levels: history.levels(),
        };
        histories.iter().map(heap).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_a_brief_peak_and_the_last_level() {
        let mut history = History::default();
        (0..100_000).for_each(|at| history.add((at, if at == 777 { 9000 } else { at as u64 % 7 })));
        let levels = history.levels();
        assert!(levels.len() <= 2 * MAX_RUNS && levels.is_sorted());
        assert!(levels.contains(&(777, 9000)));
        assert_eq!(levels.last(), Some(&(99_999, 99_999 % 7)));
    }
}
