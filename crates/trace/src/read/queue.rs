//! Reads one queue's channel, a batch at a time.

use std::slice;

use prost::Message;

use super::blocks::{BlockAt, Damaged, Records, for_each_record};
use super::wire::Refill;
use super::work::{Action, Execution, Work};
use super::{Names, Recording, Source, StackId, Stream, Window};
use crate::clock::{Bounds, Placer, Track};
use crate::record::{Batch, Clock, Flags, LabelName, Operation, Record, Shape};
use crate::sampler::GridSize;

/// No batch is larger, which bounds what its columns can grow to.
const MAX_BATCH_BYTES: usize = 1 << 20;

/// What a shape does. The kernel's name is not resolved yet, because it depends on the time.
#[derive(Clone, Copy)]
enum ShapeAction<'a> {
    /// The kernel, how many times it repeats, and its grid size.
    Dispatch(&'a Names, u32, GridSize),
    Other(Action),
}

pub(super) struct QueueReader<'a> {
    stream: &'a Stream,
    blocks: slice::Iter<'a, BlockAt>,
    records: Records,
    /// By shape.
    actions: Vec<(ShapeAction<'a>, Option<StackId>)>,
    /// Indexed by [`Clock`].
    tracks: [Track; Clock::ALL.len()],
    /// `None` if the recording is whole.
    cut: Option<Window>,
    kept: Vec<usize>,
    pub(super) work: Work,
    pub(super) damaged_blocks: u64,
}

impl<'a> QueueReader<'a> {
    pub(super) fn new(recording: &'a Recording, queue: usize) -> Self {
        let entry = &recording.queues[queue];
        let device = &recording.devices[entry.device].clock;
        let track = |clock| Track::new(device, clock, entry.record.timestamp_bits);
        Self {
            stream: &recording.streams[entry.stream],
            blocks: entry.blocks[recording.blocks_in_window(entry)].iter(),
            records: Records::default(),
            actions: Vec::new(),
            tracks: Clock::ALL.map(track),
            cut: Some(recording.window).filter(|window| !window.is_whole()),
            kept: Vec::new(),
            work: Work { queue, start_ns: i64::MIN, ..Work::default() },
            damaged_blocks: 0,
        }
    }

    /// Fills [`Self::work`] from the next batch, if there is one.
    pub(super) fn advance(&mut self, placer: &mut Placer<'_>) -> bool {
        loop {
            match self.next_batch() {
                Ok(true) => {
                    self.resolve(placer);
                    if self.cut.is_none_or(|window| self.work.cut(window, &mut self.kept)) {
                        return true;
                    }
                }
                Ok(false) => return false,
                Err(Damaged) => {
                    // The rest of the block may refer to what was lost.
                    self.records = Records::default();
                    self.damaged_blocks += 1;
                }
            }
        }
    }

    fn next_batch(&mut self) -> Result<bool, Damaged> {
        loop {
            match self.records.next()? {
                Some((Batch::KIND, bytes)) if bytes.len() > MAX_BATCH_BYTES => return Err(Damaged),
                Some((Batch::KIND, bytes)) => {
                    self.work.batch.refill(bytes)?;
                    self.work.check_batch()?;
                    return Ok(true);
                }
                Some((Shape::KIND, bytes)) => {
                    let shape = self.work.shapes.define(bytes)?;
                    let is_sampled_by_grid = self.stream.process.sample > 1 && !shape.indirect;
                    let groups = shape.groups[..].try_into().ok().filter(|_| is_sampled_by_grid);
                    let action = match Operation::try_from(shape.operation) {
                        Ok(Operation::Dispatch) => ShapeAction::Dispatch(
                            self.stream.names(shape.kernel),
                            shape.repeats.max(1),
                            GridSize::of(groups),
                        ),
                        Ok(operation) => ShapeAction::Other(Action::Transfer(operation)),
                        Err(_) => ShapeAction::Other(Action::Unknown),
                    };
                    self.actions.push((action, self.stream.stack(shape.stack)));
                }
                Some((LabelName::KIND, bytes)) => {
                    self.work.label_names.define(bytes)?;
                }
                Some(_) => {}
                None => {
                    let Some(block) = self.blocks.next() else { return Ok(false) };
                    self.actions.clear();
                    self.work.shapes.clear();
                    self.work.label_names.clear();
                    self.records.load(&self.stream.source, block)?;
                }
            }
        }
    }

    fn resolve(&mut self, placer: &mut Placer<'_>) {
        let Self { work, tracks, .. } = self;
        let batch = &work.batch;
        work.submission = batch.submission;
        work.submitted_ns = self.stream.epoch.rebase(batch.submitted_ns);
        work.continued = batch.continued;
        work.is_streamed = !batch.submission_deltas.is_empty();
        work.unfinished = batch.unfinished;
        let bounds =
            Bounds { submitted_ns: work.submitted_ns, length_ns: batch.collected_after_ns };

        tracks.iter_mut().for_each(Track::begin_batch);
        work.span = <[u64; 2]>::try_from(&batch.span_ticks[..]).ok().and_then(|ticks| {
            tracks[Clock::Timestamp as usize].interval(ticks, placer, bounds).ok()
        });

        let mut stored_times = batch.start_deltas.iter().zip(&batch.durations);
        let mut previous_ends = [0_u64; Clock::ALL.len()];
        let mut earliest = i64::MAX;
        let mut submission = batch.submission;
        let mut submitted_ns = batch.submitted_ns;
        let mut numbers = batch.submission_deltas.iter();
        let mut moments = batch.submitted_deltas.iter();
        let has_moments = batch.submitted_deltas.len() == batch.submission_deltas.len();
        work.executions.clear();
        work.executions.extend(batch.shapes.iter().zip(&batch.flags).map(|(&shape, &bits)| {
            let flags = Flags::from_bits(bits);
            let stored = if Flags::has_times(bits) { stored_times.next() } else { None };
            let time = flags.clock.and_then(|clock| {
                let (&start_delta, &duration) = stored.unwrap_or((&0, &0));
                let end = &mut previous_ends[clock as usize];
                let start = end.wrapping_add_signed(start_delta);
                *end = start.wrapping_add_signed(duration);
                let interval = tracks[clock as usize].interval([start, *end], placer, bounds)?;
                earliest = earliest.min(interval.start_ns);
                Ok(interval)
            });
            let (action, stack) = self.actions[shape as usize];
            let (action, repeats, sampled_size) = match action {
                ShapeAction::Dispatch(names, repeats, size) => {
                    (Action::Dispatch(names.at(batch.submitted_ns)), repeats, size)
                }
                ShapeAction::Other(action) => (action, 1, GridSize::default()),
            };
            submission = submission.wrapping_add_signed(*numbers.next().unwrap_or(&0));
            submitted_ns = submitted_ns.wrapping_add_signed(*moments.next().unwrap_or(&0));
            let submitted_ns = has_moments.then(|| self.stream.epoch.rebase(submitted_ns));
            Execution {
                action,
                time,
                flags,
                repeats,
                sampled_size,
                submission,
                submitted_ns,
                stack,
                shape,
            }
        }));
        let any_timed = earliest != i64::MAX;
        work.start_ns = if any_timed { earliest } else { work.start_ns.max(work.submitted_ns) };
    }
}

/// A block's first batch, unless it is damaged.
pub(super) fn first_batch(source: &Source, block: &BlockAt) -> Option<Batch> {
    let mut records = Records::default();
    records.load(source, block).ok()?;
    loop {
        match records.next().ok()?? {
            (Batch::KIND, bytes) if bytes.len() > MAX_BATCH_BYTES => return None,
            (Batch::KIND, bytes) => return Batch::decode(bytes).ok(),
            _ => {}
        }
    }
}

impl Recording {
    /// The number of the last submission whose work is on the queue's channel; 0 if there is none.
    pub fn last_collected(&self, queue: usize) -> u64 {
        let queue = &self.queues[queue];
        let in_block = |block| {
            let mut last = None;
            let source = &self.streams[queue.stream].source;
            for_each_record(source, slice::from_ref(block), |kind, bytes| {
                if kind == Batch::KIND && bytes.len() <= MAX_BATCH_BYTES {
                    let Batch { submission, submission_deltas, .. } = Batch::decode(bytes)?;
                    let own =
                        submission_deltas.into_iter().fold(submission, u64::wrapping_add_signed);
                    last = last.max(Some(own));
                }
                Ok(())
            });
            last
        };
        queue.blocks.iter().rev().find_map(in_block).unwrap_or(0)
    }
}
