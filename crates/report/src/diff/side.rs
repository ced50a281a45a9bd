//! What the recordings of one side say of each kernel name.

use std::collections::{BTreeMap, BTreeSet};
use std::{io, mem};

use foldhash::HashMap;
use gpulap_trace::options::KernelFilter;
use gpulap_trace::read::{Action, Recording, Work};
use gpulap_trace::record::{Families, short_id};

use super::cost::Cost;
use super::workers::{Worker, Workers};
use crate::Summary;
use crate::summary::survey;
use crate::view::kernel_groups::{Group, Grouper};
use crate::view::{missing_family, picked_kernels};

/// A kernel in the old recordings, or in the new. Its figures are those of its row in a report, or
/// their means over several.
#[derive(Debug)]
pub struct Side {
    /// The whole name.
    pub name: String,
    /// The short id of its costliest variant.
    pub id: String,
    /// Its dispatches, timed or not.
    pub count: u64,
    /// `None`, like the median, if none was timed.
    pub total_ns: Option<u64>,
    /// Of the timed dispatches.
    pub median_ns: Option<u64>,
    /// Each duration with how often it was seen in a recording.
    pub samples: Vec<(u64, u64)>,
    /// The total is estimated from a sample.
    pub estimated: bool,
    pub(super) timing: Option<&'static str>,
    /// Its position among the kernels of its recording, which are in the order of their creation.
    pub(super) position: usize,
    /// Of every variant that ran.
    pub(super) ids: BTreeSet<u64>,
    /// One for each recording.
    pub(super) costs: Vec<Cost>,
}

impl Side {
    /// Joins the figures of the recordings that have the kernel. Each part comes with its position.
    fn join(parts: Vec<(usize, Self)>, recordings: usize) -> Option<Self> {
        let mean = |figure: fn(&Self) -> Option<u64>, absences: usize| {
            let known = Vec::from_iter(parts.iter().filter_map(|(_, part)| figure(part)));
            let sum: f64 = known.iter().map(|&value| value as f64).sum();
            (!known.is_empty()).then(|| (sum / (known.len() + absences) as f64).round() as u64)
        };
        let absences = recordings - parts.len();
        let (_, first) = parts.first()?;
        let mut whole = Self {
            name: first.name.clone(),
            id: first.id.clone(),
            count: mean(|part| Some(part.count), absences)?.max(1),
            total_ns: mean(|part| part.total_ns, absences),
            median_ns: mean(|part| part.median_ns, 0),
            samples: Vec::new(),
            estimated: parts.iter().any(|(_, part)| part.estimated),
            timing: parts.iter().find_map(|(_, part)| part.timing),
            position: first.position,
            ids: BTreeSet::new(),
            costs: vec![Cost::default(); recordings],
        };
        for (position, mut part) in parts {
            whole.samples.append(&mut part.samples);
            whole.ids.append(&mut part.ids);
            whole.costs[position] = part.costs.pop()?;
        }
        Some(whole)
    }
}

/// All that the recordings of one side say.
pub(super) struct Gathered {
    /// The kernels that ran and that the filter lets through, by name.
    pub(super) kernels: Vec<Side>,
    /// One for each recording.
    pub(super) summaries: Vec<Summary>,
    /// For each recording, the cost of those kernels in each rank or device.
    pub(super) workers: Vec<Workers>,
}

impl Gathered {
    pub(super) fn of(recordings: &[Recording], filter: Option<&KernelFilter>) -> io::Result<Self> {
        let mut by_name: BTreeMap<String, Vec<(usize, Side)>> = BTreeMap::new();
        let mut summaries = Vec::new();
        let mut workers = Vec::new();
        for (position, recording) in recordings.iter().enumerate() {
            let mut alone = Self::of_one(recording, filter)?;
            for side in alone.kernels {
                by_name.entry(side.name.clone()).or_default().push((position, side));
            }
            summaries.append(&mut alone.summaries);
            workers.append(&mut alone.workers);
        }
        let kernels = by_name.into_values().filter_map(|parts| Side::join(parts, recordings.len()));
        Ok(Self { kernels: kernels.collect(), summaries, workers })
    }

    fn of_one(recording: &Recording, filter: Option<&KernelFilter>) -> io::Result<Self> {
        let picked = picked_kernels(recording, filter);
        let mut grouper = Grouper::new(recording, false, &picked);
        // A name's cost and ids are at the position of its first kernel.
        let mut firsts = HashMap::default();
        let kernels = recording.kernels.iter().enumerate();
        let first: Vec<_> = kernels.map(|(at, it)| *firsts.entry(&it.name).or_insert(at)).collect();
        let mut costs = vec![Cost::default(); first.len()];
        let mut ran = vec![false; first.len()];
        let mut workers: BTreeMap<Worker, Cost> = BTreeMap::new();
        let has_several_ranks = recording.ranks().len() > 1;
        let has_workers = has_several_ranks || recording.devices.len() > 1;

        let on_work = |work: &Work| {
            grouper.add(work);
            let worker = Worker::of(recording, work, has_several_ranks).filter(|_| has_workers);
            let mut worker_cost = worker.map(|worker| workers.entry(worker).or_default());
            for execution in &work.executions {
                if let Action::Dispatch(kernel) = execution.action
                    && picked[kernel]
                {
                    ran[kernel] = true;
                    let shape = work.shape(execution);
                    costs[first[kernel]].add(execution, shape);
                    if let Some(cost) = &mut worker_cost {
                        cost.add(execution, shape);
                    }
                }
            }
            Ok(())
        };
        let mut summary = survey(recording, on_work, |_| {})?;
        summary.warnings.extend(missing_family(recording, Families::DISPATCH, "dispatches"));

        let mut ids = vec![BTreeSet::new(); first.len()];
        for (kernel, entry) in recording.kernels.iter().enumerate() {
            // A kernel whose record was lost has the id 0.
            if ran[kernel] && entry.record.id != 0 {
                ids[first[kernel]].insert(entry.record.id);
            }
        }
        let side = |Group { kernel, tally, .. }| {
            let entry = &recording.kernels[kernel];
            let samples = tally.durations().counts();
            let times = tally.finish();
            Side {
                name: entry.name.clone(),
                id: short_id(entry.record.id),
                count: times.total.count,
                total_ns: times.any_timed().then(|| times.total.ns()),
                median_ns: times.median_ns(),
                samples,
                estimated: times.total.is_estimate(),
                timing: times.methods.name(),
                position: first[kernel],
                ids: mem::take(&mut ids[first[kernel]]),
                costs: vec![mem::take(&mut costs[first[kernel]])],
            }
        };
        let groups = grouper.finish().into_iter().filter(|group| picked[group.kernel]);
        Ok(Self {
            kernels: groups.map(side).collect(),
            summaries: vec![summary],
            workers: vec![Workers::new(workers)],
        })
    }
}
