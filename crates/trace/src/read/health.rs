//! How far a recording can be trusted, in words for its user.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Ending, Recording, Stream};
use crate::clock::Placement;
use crate::record::Families;

/// The problems that are only found by reading all the work and calls.
#[derive(Debug, Default)]
pub struct Findings {
    /// By stream.
    damaged_blocks: BTreeMap<usize, u64>,
    pub(super) overruled_devices: BTreeSet<usize>,
}

impl Findings {
    /// Adds what a pass over other channels found.
    pub fn absorb(&mut self, other: Self) {
        for (stream, blocks) in other.damaged_blocks {
            self.add_damage(stream, blocks);
        }
        self.overruled_devices.extend(other.overruled_devices);
    }

    /// Whether the device's calibration put work where it cannot have run.
    pub fn overruled(&self, device: usize) -> bool {
        self.overruled_devices.contains(&device)
    }

    pub(super) fn add_damage(&mut self, stream: usize, blocks: u64) {
        *self.damaged_blocks.entry(stream).or_default() += blocks;
    }
}

/// What is missing from a recording.
#[derive(Debug)]
pub struct Health {
    /// Every producer closed its stream, and no block is damaged. Otherwise the loss is unknown.
    pub complete: bool,
    /// Dispatches that producers counted but could not write.
    pub dropped: u64,
    /// The reader's warnings and the producers', each once. They may quote untrusted text.
    pub warnings: Vec<String>,
}

impl Recording {
    /// Reports what is missing, including the problems that earlier passes found.
    pub fn health(&self, findings: &Findings) -> Health {
        let mut health = Health { complete: true, dropped: 0, warnings: Vec::new() };
        for (position, stream) in self.streams.iter().enumerate() {
            let found = findings.damaged_blocks.get(&position).copied().unwrap_or(0);
            let damaged = stream.damaged_blocks + found;
            health.complete &= damaged == 0 && matches!(stream.ending, Ending::Closed);
            health.dropped = health.dropped.saturating_add(stream.dropped.dispatches);
            health.warnings.extend(losses(stream, damaged));
            health.warnings.extend(stream.warnings.iter().cloned());
        }
        health.warnings.extend(self.missing_ranks_warning());
        health.warnings.extend(self.repeated_job_warning());
        // Without these families no clock was read, so none can be wrong.
        let is_timed = |stream: &Stream| {
            let families = stream.families();
            families.is_empty() || families.intersects(Families::DISPATCH | Families::DEVICE)
        };
        let used = self.queues.iter().filter(|queue| !queue.blocks.is_empty());
        let used = used.filter(|queue| is_timed(&self.streams[queue.stream]));
        let used: BTreeSet<usize> = used.map(|queue| queue.device).collect();
        health.warnings.extend(used.into_iter().filter_map(|i| self.clock_warning(i, findings)));

        let mut seen = HashSet::new();
        health.warnings.retain(|warning| seen.insert(warning.clone()));
        health
    }

    fn clock_warning(&self, position: usize, findings: &Findings) -> Option<String> {
        let device = &self.devices[position];
        let name = &device.record.name;
        let problem = match device.clock.placement {
            _ if findings.overruled(position) => format!(
                "The clocks of {name} disagree: its calibration puts work outside the time \
                 between submit and completion, so that work is placed by its submit."
            ),
            Placement::Calibrated => return None,
            Placement::Disagreeing { by_ns } => format!(
                "The clocks of {name} disagree: the driver's calibration is {:.3} s away from the \
                 timestamps that commands write, and was ignored.",
                by_ns / 1e9
            ),
            Placement::Bracketed => format!("The driver of {name} offers no clock calibration."),
            Placement::Anchored => {
                format!("The clock of {name} was not calibrated, so work is placed by its submit.")
            }
        };
        Some(format!("{problem} Durations are unaffected; start times are approximate."))
    }
}

fn losses(stream: &Stream, damaged: u64) -> Vec<String> {
    let source = &stream.source;
    let producer = match (stream.process.pid, stream.process.rank) {
        (0, _) => format!("The producer of {source}"),
        (pid, Some(rank)) => format!("Process {pid} (rank {rank})"),
        (pid, None) => format!("Process {pid}"),
    };
    let mut losses = Vec::new();
    match &stream.ending {
        Ending::Closed => {}
        Ending::Open => losses.push(format!(
            "{producer} did not close its stream: it crashed, was killed or is still running, or \
             the file was cut. The recording is incomplete, by an unknown amount."
        )),
        Ending::Growing { .. } => losses
            .push(format!("{producer} is still running. This is what it has recorded so far.")),
        Ending::Stopped(reason) => losses.push(format!(
            "{producer} stopped recording early: {}. The recording is incomplete, by an unknown \
             amount.",
            reason.trim_end_matches('.')
        )),
        Ending::Unreadable(problem) => losses.push(format!("{source} {problem}. It was left out.")),
    }
    if damaged > 0 {
        let blocks = if damaged == 1 { "block" } else { "blocks" };
        losses.push(format!(
            "Skipped {damaged} damaged {blocks} in {source}. The recording is incomplete, by an \
             unknown amount."
        ));
    }
    // A producer that has lost only single dispatches gives its own reason.
    if stream.dropped.blocks > 0 {
        losses.push(format!(
            "{producer} dropped records, {} dispatches among them, because the disk did not keep \
             up. Record to a faster disk.",
            stream.dropped.dispatches
        ));
    }
    losses
}
