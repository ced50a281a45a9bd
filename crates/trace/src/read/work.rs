//! What ran on a queue, with names resolved and ticks turned into times.

use prost::Message;

use super::StackId;
use super::blocks::Damaged;
use crate::clock::Interval;
use crate::record::{Batch, Flags, LabelName, Operation, Shape, Untimed};
use crate::sampler::GridSize;

/// No block defines more shapes, or more label names.
const MAX_DEFINITIONS: usize = 1 << 17;

/// What a command did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// It ran the kernel at this position in [`Recording::kernels`](super::Recording::kernels).
    Dispatch(usize),
    /// It moved or wrote bytes.
    Transfer(Operation),
    /// Something that this version does not know.
    Unknown,
}

/// One execution of a command.
#[derive(Clone, Copy, Debug)]
pub struct Execution {
    /// What it did.
    pub action: Action,
    /// When it ran, or why that is not known.
    pub time: Result<Interval, Untimed>,
    /// How the producer meant to time it.
    pub flags: Flags,
    /// How many times it ran in a row within [`Self::time`]. This is 1 except in batch mode.
    pub repeats: u32,
    /// Under `--sample`, its grid size. A sampled dispatch stands only for others of that size.
    pub sampled_size: GridSize,
    /// Its submission's number in its stream.
    pub submission: u64,
    /// When that submission was made, if known.
    pub submitted_ns: Option<i64>,
    /// The stack that launched or recorded it, if known.
    pub stack: Option<StackId>,
    pub(super) shape: u32,
}

impl Execution {
    /// How long it took, for each repeat.
    #[inline]
    pub fn duration_ns(&self) -> Result<u64, Untimed> {
        self.time.map(|interval| self.for_each_repeat(interval.duration_ns()))
    }

    #[inline]
    fn for_each_repeat(&self, total: u64) -> u64 {
        if self.repeats > 1 { total / u64::from(self.repeats) } else { total }
    }
}

/// A label opens or closes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark<'a> {
    /// How many of the batch's executions precede it.
    pub position: usize,
    /// The text of the label that opens; `None` closes the innermost one.
    pub opens: Option<&'a [u8]>,
}

/// Consecutive commands of one submission.
#[derive(Default)]
pub struct Work {
    /// Its position in [`Recording::queues`](super::Recording::queues).
    pub queue: usize,
    /// The submission's number in its stream.
    pub submission: u64,
    /// When it was submitted.
    pub submitted_ns: i64,
    /// The earliest start among its commands, or a lower bound if none has a time.
    pub start_ns: i64,
    /// Earlier work holds the submission's first commands.
    pub continued: bool,
    /// Each command is a submission by itself, as on a CUDA stream or an HSA queue. The fields
    /// above are then those of the first.
    pub is_streamed: bool,
    /// The submission never ended.
    pub unfinished: bool,
    /// When the whole submission ran, if that was recorded. Only in its first work.
    pub span: Option<Interval>,
    /// The commands, in the order in which they were submitted.
    pub executions: Vec<Execution>,
    pub(super) batch: Batch,
    pub(super) shapes: Definitions<Shape>,
    pub(super) label_names: Definitions<LabelName>,
}

impl Work {
    /// The grid, constants or size of one of [`Self::executions`].
    #[inline]
    pub fn shape(&self, execution: &Execution) -> &Shape {
        &self.shapes.records[execution.shape as usize]
    }

    /// The invocations of the execution at `position`, if they were counted.
    #[inline]
    pub fn invocations(&self, position: usize) -> Option<u64> {
        let total = self.batch.invocations.get(position)?.checked_sub(1)?;
        Some(self.executions.get(position)?.for_each_repeat(total))
    }

    /// When its producer saw that the submission had ended.
    pub fn collected_ns(&self) -> i64 {
        self.submitted_ns.saturating_add_unsigned(self.batch.collected_after_ns)
    }

    /// If unrecorded work follows the last command, returns a time by which that work had ended. A
    /// submission without any command is assumed to be all unrecorded work.
    pub fn other_work_until_ns(&self) -> Option<i64> {
        match self.batch.other_work_ended_after_ns {
            0 if self.batch.shapes.is_empty() && !self.continued => Some(self.collected_ns()),
            0 => None,
            after_ns => Some(self.submitted_ns.saturating_add_unsigned(after_ns)),
        }
    }

    /// The labels that earlier work left open, outermost first.
    pub fn open_labels(&self) -> impl Iterator<Item = &[u8]> {
        self.batch.open_labels.iter().map(|&number| self.label(number))
    }

    /// The openings and closings of labels, in order.
    pub fn marks(&self) -> impl Iterator<Item = Mark<'_>> {
        let marks = self.batch.mark_positions.iter().zip(&self.batch.mark_names);
        marks.map(|(&position, name)| Mark {
            position: position as usize,
            opens: name.checked_sub(1).map(|number| self.label(number)),
        })
    }

    fn label(&self, number: u32) -> &[u8] {
        &self.label_names.records[number as usize].text
    }

    /// Checks everything that the accessors and the reader assume about the batch.
    #[inline]
    pub(super) fn check_batch(&self) -> Result<(), Damaged> {
        let batch = &self.batch;
        let commands = batch.shapes.len();
        let timed = batch.flags.iter().filter(|&&bits| Flags::has_times(bits)).count();
        let labels = self.label_names.defined;
        let consistent = batch.flags.len() == commands
            && batch.start_deltas.len() == timed
            && batch.durations.len() == timed
            && [0, commands].contains(&batch.invocations.len())
            && [0, commands].contains(&batch.submission_deltas.len())
            && [0, batch.submission_deltas.len()].contains(&batch.submitted_deltas.len())
            && batch.shapes.iter().all(|&shape| (shape as usize) < self.shapes.defined)
            && batch.open_labels.iter().all(|&name| (name as usize) < labels)
            && batch.mark_names.iter().all(|&name| name as usize <= labels)
            && batch.mark_positions.len() == batch.mark_names.len()
            && batch.mark_positions.is_sorted()
            && batch.mark_positions.last().is_none_or(|&last| last as usize <= commands);
        if consistent { Ok(()) } else { Err(Damaged) }
    }
}

/// The records of one kind that the current block has defined. Their buffers outlive the block.
#[derive(Default)]
pub(super) struct Definitions<R> {
    records: Vec<R>,
    defined: usize,
}

impl<R: Message + Default> Definitions<R> {
    pub(super) fn clear(&mut self) {
        self.defined = 0;
    }

    pub(super) fn define(&mut self, bytes: &[u8]) -> Result<&R, Damaged> {
        if self.defined == MAX_DEFINITIONS {
            return Err(Damaged);
        }
        if self.defined == self.records.len() {
            self.records.push(R::default());
        }
        let record = &mut self.records[self.defined];
        record.clear();
        record.merge(bytes)?;
        self.defined += 1;
        Ok(record)
    }
}
