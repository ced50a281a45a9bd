//! Takes records from any thread, and appends them to a stream when asked to.

use std::mem;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use parking_lot::Mutex;

use super::destination::{Destination, stream_name};
use super::queue::MAX_LABEL_DEPTH;
use super::{Block, Encoder};
use crate::frame::{Channel, stream_header};
use crate::host;
use crate::record::{CatalogRecord, Closed, Dropped, HostRecord, Pause, Process, Warning};

/// Blocks that would make the backlog larger than this are dropped, and counted.
const MAX_BACKLOG_BYTES: usize = 16 << 20;

/// A stream in memory stops before it would be longer than this.
const MAX_MEMORY_BYTES: usize = 1 << 30;

/// Hands out the numbers by which records refer to each other.
#[derive(Default)]
pub struct Numbers {
    devices: AtomicU32,
    queues: AtomicU32,
    kernels: AtomicU32,
    submissions: AtomicU64,
}

impl Numbers {
    /// Returns the next device number.
    pub fn device(&self) -> u32 {
        self.devices.fetch_add(1, Relaxed)
    }

    /// Returns the next queue number.
    pub fn queue(&self) -> u32 {
        self.queues.fetch_add(1, Relaxed)
    }

    /// Returns the next kernel number.
    pub fn kernel(&self) -> u32 {
        self.kernels.fetch_add(1, Relaxed)
    }

    /// Returns the next submission number.
    pub fn submission(&self) -> u64 {
        self.submissions.fetch_add(1, Relaxed) + 1
    }
}

#[derive(Default)]
struct Backlog {
    blocks: Vec<Block>,
    bytes: usize,
    dropped: Dropped,
}

#[derive(Default)]
struct Progress {
    created: bool,
    closed: bool,
    /// Nothing more may be appended.
    ended: bool,
    has_warned_of_labels: bool,
}

/// One stream that is being written.
///
/// Only [`Sink::flush`] touches the disk, and nothing else waits for it.
pub struct Sink {
    /// This stream's numbers.
    pub numbers: Numbers,
    destination: Destination,
    /// The catalog and host channels. They have their own lock, so that the program's threads never
    /// wait while a long submission is encoded.
    calls: Mutex<Encoder>,
    queues: Mutex<Encoder>,
    backlog: Mutex<Backlog>,
    progress: Mutex<Progress>,
    stopped: AtomicBool,
    fault: Mutex<Option<String>>,
}

impl Sink {
    /// A stream in `folder`, under a name that no other process on any host will choose.
    pub fn new(folder: &Path, process: &Process) -> Self {
        Self::of(process, Destination::File(folder.join(stream_name(process))))
    }

    /// A stream of at most 1 GiB, which [`Self::take_bytes`] returns.
    pub fn in_memory(process: &Process) -> Self {
        Self::in_memory_up_to(MAX_MEMORY_BYTES, process)
    }

    fn in_memory_up_to(limit: usize, process: &Process) -> Self {
        let stream = Mutex::new(stream_header().into());
        Self::of(process, Destination::Memory { stream, limit })
    }

    /// A sink that keeps nothing and needs no flush, for a producer that should go on measuring.
    pub fn discarding() -> Self {
        Self::to(Destination::Nowhere)
    }

    /// A sink that is stopped from the start.
    pub fn disabled() -> Self {
        let sink = Self::discarding();
        sink.stopped.store(true, Relaxed);
        sink
    }

    fn of(process: &Process, destination: Destination) -> Self {
        let [calls, queues] = [(); 2].map(|()| Mutex::new(Encoder::within(process.period())));
        let sink = Self { calls, queues, ..Self::to(destination) };
        sink.catalog(process);
        sink
    }

    fn to(destination: Destination) -> Self {
        Self {
            numbers: Numbers::default(),
            destination,
            calls: Mutex::default(),
            queues: Mutex::default(),
            backlog: Mutex::default(),
            progress: Mutex::default(),
            stopped: AtomicBool::new(false),
            fault: Mutex::default(),
        }
    }

    /// Whether the sink accepts no more records, so that its producer can skip making them.
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Stops accepting records. The next flush writes the remaining ones, and notes the reason.
    pub fn stop(&self, reason: String) {
        if !self.stopped.swap(true, Relaxed) {
            *self.fault.lock() = Some(reason);
        }
    }

    /// Closes the stream for good, and takes no more records.
    pub fn finish(&self) {
        self.flush(true);
        self.progress.lock().ended = true;
        self.stopped.store(true, Relaxed);
    }

    /// Why it stopped, if it has.
    pub fn fault(&self) -> Option<String> {
        self.fault.lock().clone()
    }

    /// Ends a stream in memory, and returns what has been flushed. Other sinks return nothing.
    pub fn take_bytes(&self) -> Vec<u8> {
        let Destination::Memory { stream, .. } = &self.destination else { return Vec::new() };
        self.progress.lock().ended = true;
        self.stopped.store(true, Relaxed);
        mem::take(&mut stream.lock())
    }

    /// Adds a record to the catalog.
    pub fn catalog(&self, record: &impl CatalogRecord) {
        self.encode(&self.calls, |encoder| encoder.catalog(record));
    }

    /// Adds a [`Warning`] to the catalog.
    pub fn warn(&self, text: impl Into<String>) {
        self.warn_of("", text);
    }

    /// Adds a [`Warning`] that replaces the last on its topic, as when a count has grown.
    pub fn warn_of(&self, topic: &str, text: impl Into<String>) {
        self.catalog(&Warning { text: text.into(), topic: topic.into() });
    }

    /// Begins or ends a pause. What is submitted during one is left out.
    pub fn pause(&self, pause: &Pause) {
        self.queues.lock().follow(pause);
        self.calls.lock().follow(pause);
        self.catalog(pause);
    }

    /// Adds a record to the host channel.
    pub fn host(&self, record: &impl HostRecord) {
        self.encode(&self.calls, |encoder| encoder.host(record));
    }

    /// Lets `write` add submissions and labels to the queues' channels.
    ///
    /// It is not called if they would be thrown away.
    pub fn queues(&self, write: impl FnOnce(&mut Encoder)) {
        self.encode(&self.queues, write);
    }

    fn encode(&self, encoder: &Mutex<Encoder>, write: impl FnOnce(&mut Encoder)) {
        if !self.is_stopped() && !matches!(self.destination, Destination::Nowhere) {
            let mut encoder = encoder.lock();
            write(&mut encoder);
            self.enqueue(encoder.take_full());
        }
    }

    fn enqueue(&self, blocks: Vec<Block>) {
        for block in blocks {
            let mut backlog = self.backlog.lock();
            if backlog.bytes < MAX_BACKLOG_BYTES || block.channel == Channel::Catalog {
                backlog.bytes += block.bytes.len();
                backlog.blocks.push(block);
            } else {
                backlog.dropped.blocks += 1;
                backlog.dropped.dispatches += block.dispatches;
            }
            // The catalog cannot be dropped, as the rest refers to it.
            if backlog.bytes > 2 * MAX_BACKLOG_BYTES {
                self.stop("the disk did not keep up with the definitions of kernels".into());
            }
        }
    }

    /// Appends all waiting blocks. With `close`, it also marks the stream as complete so far.
    pub fn flush(&self, close: bool) {
        let mut progress = self.progress.lock();
        if progress.ended {
            return;
        }
        if !progress.has_warned_of_labels && self.queues.lock().has_hidden_labels() {
            progress.has_warned_of_labels = true;
            self.warn(format!(
                "Labels that are nested more than {MAX_LABEL_DEPTH} deep were left out, and their \
                 work counts for the label round them. Check that the program closes its labels."
            ));
        }
        let mut blocks = self.take_blocks();
        if close && !self.is_stopped() && !(progress.closed && blocks.is_empty()) {
            blocks.extend(catalog_block(&Closed { at_ns: host::now_ns() }));
        }
        if !blocks.is_empty() {
            progress.closed = close;
            if let Err(reason) = self.destination.append(&blocks, &mut progress.created) {
                self.stop(reason);
            }
        }
        if let Some(reason) = self.fault() {
            progress.ended = true;
            self.destination.note_fault(&reason);
        }
    }

    fn take_blocks(&self) -> Vec<Block> {
        // The queues go first: all that they refer to is then in the catalog already.
        let mut queues = self.queues.lock();
        let mut calls = self.calls.lock();
        let Backlog { mut blocks, dropped, .. } = mem::take(&mut *self.backlog.lock());
        if dropped.blocks > 0 {
            calls.catalog(&dropped);
        }
        blocks.extend(calls.take_all());
        drop(calls);
        blocks.extend(queues.take_all());
        blocks.sort_by_key(|block| block.channel);
        blocks
    }
}

pub(super) fn catalog_block(record: &impl CatalogRecord) -> Vec<Block> {
    let mut encoder = Encoder::default();
    encoder.catalog(record);
    encoder.take_all()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read::{Findings, Recording};

    #[test]
    fn a_stream_in_memory_stops_at_its_limit_and_says_so() {
        let sink = Sink::in_memory_up_to(1000, &Process::default());
        sink.flush(true);
        sink.warn("x".repeat(1000));
        sink.flush(true);
        assert!(sink.is_stopped() && sink.fault().unwrap().contains("1000 bytes"));
        let recording = Recording::from_stream(sink.take_bytes()).unwrap();
        let health = recording.health(&Findings::default());
        assert!(!health.complete && health.warnings.iter().any(|it| it.contains("1000 bytes")));
    }
}
