//! Encodes a queue's channel: shapes and labels once a block, commands in columns.

use std::mem;

use foldhash::HashMap;
use prost::Message;

use super::{Block, Command, OpenBlock, ShapeRef, cut};
use crate::frame::Channel;
use crate::record::{Batch, Clock, LabelName, Shape};

/// A submission with more commands or label marks than this is cut into several batches.
const MAX_BATCH_ENTRIES: usize = 4096;

/// Labels nested deeper are left out: some programs open labels and never close them.
pub(super) const MAX_LABEL_DEPTH: usize = 32;

/// What the batches of one submission share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Submission {
    /// The queue's number.
    pub queue: u32,
    /// The submission's number.
    pub number: u64,
    /// The host time at which it was submitted.
    pub submitted_ns: u64,
    /// The host time at which it was seen to have ended, or was given up.
    pub collected_ns: u64,
    /// It never ended.
    pub unfinished: bool,
    /// Timestamps before and after all of it.
    pub span_ticks: Option<[u64; 2]>,
}

struct OpenLabel {
    text: Vec<u8>,
    /// For a label on the queue itself, how many more times it has been opened without being
    /// closed.
    reopenings: Option<u64>,
}

pub(super) struct QueueChannel {
    queue: u32,
    block: OpenBlock,
    pub(super) sealed: Vec<Block>,
    shapes: HashMap<Vec<u8>, u32>,
    label_names: HashMap<Vec<u8>, u32>,
    open_labels: Vec<OpenLabel>,
    /// Open labels beyond [`MAX_LABEL_DEPTH`].
    hidden_labels: u64,
    /// Whether any label has ever been beyond that depth.
    pub(super) has_hidden_labels: bool,
    /// How many labels have stayed open since the last batch. The next batch opens the others
    /// with marks, so that two regions of the same name stay two.
    lasting_labels: usize,
    batch: Batch,
    previous_end: [u64; Clock::ALL.len()],
    /// The submission number and submit time of the batch's last command.
    previous_submit: [u64; 2],
    key: Vec<u8>,
}

impl QueueChannel {
    pub(super) fn new(queue: u32) -> Self {
        Self {
            queue,
            block: OpenBlock::default(),
            sealed: Vec::new(),
            shapes: HashMap::default(),
            label_names: HashMap::default(),
            open_labels: Vec::new(),
            hidden_labels: 0,
            has_hidden_labels: false,
            lasting_labels: 0,
            batch: Batch::default(),
            previous_end: Default::default(),
            previous_submit: [0; 2],
            key: Vec::new(),
        }
    }

    pub(super) fn seal(&mut self) {
        self.sealed.extend(self.block.seal(Channel::Queue(self.queue)));
        self.shapes.clear();
        self.label_names.clear();
    }

    /// Opens a label between submissions. Directly inside one of the same name, it takes that
    /// one's place: llama.cpp opens a label for each graph and closes none.
    pub(super) fn open_queue_label(&mut self, text: &[u8]) {
        match self.open_labels.last_mut().filter(|_| self.hidden_labels == 0) {
            Some(OpenLabel { text: innermost, reopenings: Some(count) })
                if innermost == cut(text) =>
            {
                *count += 1;
                self.lasting_labels = self.lasting_labels.min(self.open_labels.len() - 1);
            }
            _ => _ = self.open_label(text, Some(0)),
        }
    }

    /// Returns whether the label is recorded.
    fn open_label(&mut self, text: &[u8], reopenings: Option<u64>) -> bool {
        let fits = self.open_labels.len() < MAX_LABEL_DEPTH;
        if fits {
            self.open_labels.push(OpenLabel { text: cut(text).to_vec(), reopenings });
        } else {
            self.hidden_labels += 1;
            self.has_hidden_labels = true;
        }
        fits
    }

    /// Returns whether a recorded label was closed.
    pub(super) fn close_label(&mut self) -> bool {
        if self.hidden_labels > 0 {
            self.hidden_labels -= 1;
            return false;
        }
        // A program that nests one name and closes each opening is still inside the outer one.
        if let Some(OpenLabel { reopenings: Some(count @ 1..), .. }) = self.open_labels.last_mut() {
            *count -= 1;
            return false;
        }
        let closed = self.open_labels.pop().is_some();
        self.lasting_labels = self.lasting_labels.min(self.open_labels.len());
        closed
    }

    fn shape_number(&mut self, shape: ShapeRef<'_>, stack: u32) -> u32 {
        shape.write_key(&mut self.key);
        self.key.extend(stack.to_le_bytes());
        if let Some(&number) = self.shapes.get(&self.key) {
            return number;
        }
        let number = self.shapes.len() as u32;
        self.shapes.insert(self.key.clone(), number);
        self.block.push(&Shape { stack, ..shape.to_record() });
        number
    }

    fn label_number(&mut self, depth: usize) -> u32 {
        let text = &self.open_labels[depth].text;
        if let Some(&number) = self.label_names.get(text) {
            return number;
        }
        let number = self.label_names.len() as u32;
        self.label_names.insert(text.clone(), number);
        self.block.push(&LabelName { text: text.clone() });
        number
    }

    /// Marks the opening of the label at `depth`, or with `None` the closing of the innermost.
    fn mark(&mut self, depth: Option<usize>) {
        let name = depth.map_or(0, |depth| self.label_number(depth) + 1);
        self.batch.mark_positions.push(self.batch.shapes.len() as u32);
        self.batch.mark_names.push(name);
    }

    fn begin_batch(&mut self, submission: &Submission, continued: bool) {
        self.batch.clear();
        self.batch.submission = submission.number;
        self.batch.submitted_ns = submission.submitted_ns;
        self.batch.collected_after_ns =
            submission.collected_ns.saturating_sub(submission.submitted_ns);
        self.batch.continued = continued;
        self.batch.unfinished = submission.unfinished;
        self.batch.span_ticks.extend(submission.span_ticks.filter(|_| !continued).iter().flatten());
        self.previous_end = Default::default();
        self.previous_submit = [submission.number, submission.submitted_ns];
        for depth in 0..self.open_labels.len() {
            if depth < self.lasting_labels {
                let name = self.label_number(depth);
                self.batch.open_labels.push(name);
            } else {
                self.mark(Some(depth));
            }
        }
    }

    fn end_batch(&mut self) {
        if !self.batch.invocations.is_empty() {
            self.batch.invocations.resize(self.batch.shapes.len(), 0);
        }
        self.block.push(&self.batch);
        self.lasting_labels = self.open_labels.len();
        if self.block.is_full() {
            self.seal();
        }
    }
}

/// Takes one submission's commands and labels, in order.
pub struct BatchWriter<'a> {
    channel: &'a mut QueueChannel,
    submission: Submission,
    /// If the submission is not kept, only its labels are tracked, since they may stay open into
    /// one that is.
    is_kept: bool,
}

impl<'a> BatchWriter<'a> {
    pub(super) fn new(
        channel: &'a mut QueueChannel,
        submission: Submission,
        is_kept: bool,
    ) -> Self {
        if is_kept {
            channel.begin_batch(&submission, false);
        }
        Self { channel, submission, is_kept }
    }

    /// Adds a command.
    pub fn command(&mut self, command: &Command<'_>) {
        if !self.is_kept {
            return;
        }
        self.make_room();
        self.push(command);
    }

    /// Adds a command that was a submission by itself. Do not mix this with [`Self::command`] in
    /// one writer, and give a time for all commands or for none.
    pub fn submitted(&mut self, number: u64, at_ns: Option<u64>, command: &Command<'_>) {
        if !self.is_kept {
            return;
        }
        self.make_room();
        let QueueChannel { batch, previous_submit: [last, last_ns], .. } = &mut *self.channel;
        batch.submission_deltas.push(number.wrapping_sub(mem::replace(last, number)) as i64);
        batch
            .submitted_deltas
            .extend(at_ns.map(|ns| ns.wrapping_sub(mem::replace(last_ns, ns)) as i64));
        self.push(command);
    }

    #[inline]
    fn push(&mut self, command: &Command<'_>) {
        let channel = &mut *self.channel;
        let shape = channel.shape_number(command.shape, command.stack);
        if let Some(invocations) = command.invocations {
            channel.batch.invocations.resize(channel.batch.shapes.len(), 0);
            channel.batch.invocations.push(invocations.saturating_add(1));
        }
        channel.batch.shapes.push(shape);
        channel.batch.flags.push(command.flags.to_bits());
        if let Ok(clock) = command.flags.clock {
            let [start, end] = command.ticks;
            let previous_end = &mut channel.previous_end[clock as usize];
            channel.batch.start_deltas.push(start.wrapping_sub(*previous_end) as i64);
            channel.batch.durations.push(end.wrapping_sub(start) as i64);
            *previous_end = end;
        }
        channel.block.dispatches += u64::from(matches!(command.shape, ShapeRef::Dispatch(_)));
    }

    /// Notes that unrecorded work follows the last command, and had ended by this host time.
    pub fn end_with_other_work(&mut self, ended_ns: u64) {
        let after_ns = ended_ns.saturating_sub(self.submission.submitted_ns);
        self.channel.batch.other_work_ended_after_ns = after_ns.max(1);
    }

    /// Opens a label, which may stay open into later submissions.
    pub fn open_label(&mut self, text: &[u8]) {
        self.make_room();
        if self.channel.open_label(text, None) && self.is_kept {
            self.channel.mark(Some(self.channel.open_labels.len() - 1));
        }
    }

    /// Closes the innermost label, if there is one.
    pub fn close_label(&mut self) {
        self.make_room();
        if self.channel.close_label() && self.is_kept {
            self.channel.mark(None);
        }
    }

    fn make_room(&mut self) {
        let batch = &self.channel.batch;
        let entries = batch.shapes.len() + batch.mark_names.len();
        let is_full = entries >= MAX_BATCH_ENTRIES || (entries > 0 && self.channel.block.is_full());
        if is_full && self.is_kept {
            self.channel.end_batch();
            self.channel.begin_batch(&self.submission, true);
        }
    }
}

impl Drop for BatchWriter<'_> {
    fn drop(&mut self) {
        if self.is_kept {
            self.channel.end_batch();
        }
    }
}
