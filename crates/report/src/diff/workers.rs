//! Compares the ranks of a job, or the GPUs of a program, one by one.
//!
//! The others wait for one that has slowed down, although it hardly changes their total.

use std::collections::BTreeMap;

use gpulap_stats::Estimate;
use gpulap_trace::read::{Recording, Work};

use super::cost::{Cost, Noise, total_ratio};

/// A worker with less than this share of the busiest one's work delays nobody.
const LEAST_SHARE: f64 = 0.1;

/// What runs a part of the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Worker {
    Rank(u32),
    /// A GPU as one process uses it. Nothing identifies it across runs but its share of the work.
    Device(usize),
}

impl Worker {
    pub(super) fn of(recording: &Recording, work: &Work, has_several_ranks: bool) -> Option<Self> {
        let queue = &recording.queues[work.queue];
        if has_several_ranks {
            recording.streams[queue.stream].process.rank.map(Self::Rank)
        } else {
            Some(Self::Device(queue.device))
        }
    }

    /// The worker's kernels, as the subject of a sentence.
    pub(super) fn kernels(self) -> String {
        match self {
            Self::Rank(rank) => format!("The kernels of rank {rank}"),
            Self::Device(_) => "The kernels of one process or GPU".into(),
        }
    }
}

pub(super) struct Workers(Vec<(Worker, Cost)>);

impl Workers {
    /// Sorts them, the busiest first, and numbers the devices in that order.
    pub(super) fn new(costs: BTreeMap<Worker, Cost>) -> Self {
        let mut all = Vec::from_iter(costs.into_iter().filter(|(_, cost)| cost.count() > 0));
        all.sort_by(|a, b| b.1.ns().total_cmp(&a.1.ns()));
        for (place, (worker, _)) in all.iter_mut().enumerate() {
            if let Worker::Device(number) = worker {
                *number = place;
            }
        }
        Self(all)
    }
}

/// How many times as long the slowest rank of each side takes.
pub(super) fn slowest_rank_ratio(sides: [&[Workers]; 2], noise: Noise) -> Option<Estimate> {
    let [old, new] = sides.map(|runs| {
        let slowest = runs.iter().filter_map(|workers| workers.0.first());
        let ranks = slowest.filter(|(worker, _)| matches!(worker, Worker::Rank(_)));
        Vec::from_iter(ranks.map(|(_, cost)| cost.clone()))
    });
    total_ratio(&[[&old, &new]], noise).filter(|_| !new.is_empty())
}

/// How many times as long each worker takes, if all the recordings have the same several.
pub(super) fn ratios(sides: [&[Workers]; 2], noise: Noise) -> Vec<(Worker, Estimate)> {
    let mut costs: BTreeMap<Worker, [Vec<Cost>; 2]> = BTreeMap::new();
    for (side, runs) in sides.into_iter().enumerate() {
        for (worker, cost) in runs.iter().flat_map(|workers| &workers.0) {
            costs.entry(*worker).or_default()[side].push(cost.clone());
        }
    }
    let runs = || sides.into_iter().flatten();
    if costs.len() < 2 || runs().any(|workers| workers.0.len() != costs.len()) {
        return Vec::new();
    }
    let busiest_ns = runs().map(|workers| workers.0[0].1.ns()).fold(0.0, f64::max);
    costs.retain(|_, [_, new]| new.iter().all(|cost| cost.ns() >= LEAST_SHARE * busiest_ns));
    let ratio = |(worker, [old, new]): (_, [Vec<Cost>; 2])| {
        Some((worker, total_ratio(&[[&old, &new]], noise)?))
    };
    costs.into_iter().filter_map(ratio).collect()
}
