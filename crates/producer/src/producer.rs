//! One stream, with the options that say what goes into it.

use std::sync::atomic::AtomicBool;

use gpulap_trace::options::Options;
use gpulap_trace::record::{Device, Families, Queue};
use gpulap_trace::sampler::Sampler;
use gpulap_trace::write::Sink;
use parking_lot::Mutex;

use crate::pause::Switch;
use crate::stacks::KnownStacks;

/// Sampling a device's clock this often is enough to follow its drift from the host's clock.
pub const CLOCK_SAMPLE_PERIOD_NS: u64 = 250_000_000;

/// Writes one stream of a recording. Any thread may call it.
pub struct Producer {
    /// Takes the records.
    pub sink: Sink,
    /// What to record.
    pub options: Options,
    pub(crate) sampler: Sampler,
    pub(crate) stacks: Mutex<KnownStacks>,
    pub(crate) is_paused: AtomicBool,
    /// Its lock is held while recording is paused or resumed.
    pub(crate) switches: Mutex<Vec<Switch>>,
}

impl Producer {
    /// Creates a producer that writes to `sink`.
    pub fn new(sink: Sink, options: Options) -> Self {
        Self {
            sink,
            sampler: Sampler::new(options.sample),
            options,
            stacks: Mutex::default(),
            is_paused: AtomicBool::new(false),
            switches: Mutex::default(),
        }
    }

    /// Whether any of these families is being recorded.
    #[inline]
    pub fn records(&self, families: Families) -> bool {
        self.options.families.intersects(families) && !self.sink.is_stopped()
    }

    /// Adds a device to the recording, and returns the number that it was given.
    pub fn add_device(&self, device: Device) -> u32 {
        let index = self.sink.numbers.device();
        self.sink.catalog(&Device { index, ..device });
        index
    }

    /// Adds a queue to the recording, and returns the number that it was given.
    pub fn add_queue(&self, device: u32, name: String, timestamp_bits: u32) -> u32 {
        let index = self.sink.numbers.queue();
        self.sink.catalog(&Queue { index, device, name, timestamp_bits });
        index
    }
}
