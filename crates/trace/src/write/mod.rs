//! Turns records into blocks. The caller decides when and where they are written.

mod command;
mod destination;
mod queue;
mod sink;
mod stacks;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

pub use command::{Command, DispatchShape, ShapeRef};
pub use destination::is_named_by_producer;
pub use queue::{BatchWriter, Submission};
pub use sink::{Numbers, Sink};
pub use stacks::{Catalog, StackTable};

pub use crate::text::{MAX_TEXT_BYTES, cut};

use crate::frame::{BlockHeader, Channel, MAX_PAYLOAD_BYTES};
use crate::period::{Period, Schedule};
use crate::record::{CatalogRecord, HostRecord, Pause, Record};
use queue::QueueChannel;

/// A block is sealed once it is this large, which bounds what a reader holds for each channel.
const TARGET_PAYLOAD_BYTES: usize = 128 << 10;

/// A sealed block, ready to append to its stream.
#[derive(Debug)]
pub struct Block {
    /// Its channel.
    pub channel: Channel,
    /// How many dispatches would be lost with it.
    pub dispatches: u64,
    /// Header and payload.
    pub bytes: Vec<u8>,
}

/// A payload that is being filled.
#[derive(Default)]
struct OpenBlock {
    payload: Vec<u8>,
    dispatches: u64,
}

impl OpenBlock {
    fn push<R: Record>(&mut self, record: &R) {
        prost::encoding::message::encode(R::KIND, record, &mut self.payload);
    }

    fn is_full(&self) -> bool {
        self.payload.len() >= TARGET_PAYLOAD_BYTES
    }

    fn seal(&mut self, channel: Channel) -> Option<Block> {
        if self.payload.is_empty() {
            return None;
        }
        debug_assert!(self.payload.len() <= MAX_PAYLOAD_BYTES);
        let bytes = [&BlockHeader::encode(channel, &self.payload), &self.payload[..]].concat();
        self.payload.clear();
        Some(Block { channel, dispatches: mem::take(&mut self.dispatches), bytes })
    }
}

/// Encodes one stream, without its [header](crate::frame::stream_header).
#[derive(Default)]
pub struct Encoder {
    catalog: OpenBlock,
    host: OpenBlock,
    queues: BTreeMap<u32, QueueChannel>,
    sealed: Vec<Block>,
    schedule: Arc<Schedule>,
}

impl Encoder {
    /// An encoder that leaves out what is submitted outside `period`.
    pub fn within(period: Period) -> Self {
        Self { schedule: Arc::new(period.into()), ..Self::default() }
    }

    /// The times whose submissions are kept.
    pub fn schedule(&self) -> Arc<Schedule> {
        Arc::clone(&self.schedule)
    }

    /// Leaves out what is submitted from a pause's start until its end.
    fn follow(&mut self, pause: &Pause) {
        Arc::make_mut(&mut self.schedule).add(pause);
    }

    /// Adds a record to the catalog channel.
    pub fn catalog(&mut self, record: &impl CatalogRecord) {
        self.catalog.push(record);
        if self.catalog.is_full() {
            self.sealed.extend(self.catalog.seal(Channel::Catalog));
        }
    }

    /// Adds a record to the host channel.
    pub fn host(&mut self, record: &impl HostRecord) {
        if !record.belongs_in(&self.schedule) {
            return;
        }
        self.host.push(record);
        if self.host.is_full() {
            self.sealed.extend(self.host.seal(Channel::Host));
        }
    }

    /// Begins a submission that has ended. It is whole when the returned writer is dropped.
    pub fn submission(&mut self, submission: Submission) -> BatchWriter<'_> {
        let is_kept = self.schedule.contains(submission.submitted_ns);
        BatchWriter::new(self.channel(submission.queue), submission, is_kept)
    }

    /// Opens a label on a queue, between submissions. If the queue's innermost label has the same
    /// name, this begins a new region of that label instead of nesting.
    pub fn open_label(&mut self, queue: u32, text: &[u8]) {
        self.channel(queue).open_queue_label(text);
    }

    /// Closes a queue's innermost label, between submissions.
    pub fn close_label(&mut self, queue: u32) {
        self.channel(queue).close_label();
    }

    fn has_hidden_labels(&self) -> bool {
        self.queues.values().any(|channel| channel.has_hidden_labels)
    }

    /// Takes the blocks that have filled up.
    ///
    /// The catalog is sealed with them and comes first, so that any prefix of a stream defines
    /// all that it refers to.
    pub fn take_full(&mut self) -> Vec<Block> {
        for channel in self.queues.values_mut() {
            self.sealed.append(&mut channel.sealed);
        }
        if !self.sealed.is_empty() {
            self.sealed.extend(self.catalog.seal(Channel::Catalog));
            self.sealed.sort_by_key(|block| block.channel);
        }
        mem::take(&mut self.sealed)
    }

    /// Seals every channel and takes all blocks.
    pub fn take_all(&mut self) -> Vec<Block> {
        self.sealed.extend(self.catalog.seal(Channel::Catalog));
        self.sealed.extend(self.host.seal(Channel::Host));
        self.queues.values_mut().for_each(QueueChannel::seal);
        self.take_full()
    }

    fn channel(&mut self, queue: u32) -> &mut QueueChannel {
        self.queues.entry(queue).or_insert_with(|| QueueChannel::new(queue))
    }
}
