//! Records the work of a driver whose only means of timing is a pair of timestamps.
//!
//! The driver keeps a [`LoggedCommand`] for each command, asks which to time, and passes back their
//! ticks.

use std::sync::Arc;

use gpulap_producer::{CLOCK_SAMPLE_PERIOD_NS, KernelEntry, KernelTable, Producer};
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{
    self, Clock, ClockSample, ClockSource, DeviceLost, Families, NameSource, Operation, Submit,
    Untimed,
};
use gpulap_trace::sampler::Chosen;
use gpulap_trace::write::{Command, DispatchShape, ShapeRef, Submission, cut};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::KernelSource;
use crate::{Capabilities, DeviceKind};

/// What a recording needs to know about one command.
pub(crate) enum LoggedCommand {
    Dispatch {
        kernel: Arc<KernelSource>,
        /// `None` if the grid is in a buffer.
        groups: Option<[u32; 3]>,
        constants: Box<[u8]>,
        repeats: u32,
    },
    Transfer(Operation, u64),
    /// A timestamp that the caller asked for.
    Timestamp,
    Barrier,
    BeginLabel(String),
    EndLabel,
}

/// A command's start and end in ticks, or the reason why it was not timed.
pub(crate) type Reading = Result<[u64; 2], Untimed>;

/// Writes one device's work to one stream of a recording.
pub(crate) struct Journal {
    pub producer: Arc<Producer>,
    /// The device's number in the stream.
    pub device: u32,
    tick_ns: f64,
    /// The stream's number for each hardware queue.
    queues: Vec<u32>,
    /// Keyed by a hash of the kernel's id and name.
    kernels: KernelTable<u64>,
    last_clock_sample_ns: Mutex<Option<u64>>,
}

/// A batch between its submission and its end.
pub(crate) struct PendingBatch {
    queue: u32,
    number: u64,
    submitted_ns: u64,
    /// For each command, why it is timed or why it is not.
    pub choices: Vec<Result<Chosen, Untimed>>,
}

impl Journal {
    pub fn new(capabilities: &Capabilities, producer: Arc<Producer>) -> Self {
        let tick_ns = capabilities.clock.map_or(0.0, |clock| clock.tick_ns);
        let device = producer.add_device(record::Device {
            api: capabilities.uri.split(':').next().unwrap_or_default().into(),
            name: capabilities.name.clone(),
            driver: capabilities.driver.clone(),
            uuid: capabilities.uuid.0.into(),
            tick_ns,
            software: capabilities.kind == DeviceKind::Software,
            ..record::Device::default()
        });
        let timestamp_bits = capabilities.clock.map_or(0, |clock| clock.bits);
        let count = capabilities.lanes.iter().map(|lane| lane.hardware_queue + 1).max();
        let queues = (0..count.unwrap_or(0))
            .map(|number| producer.add_queue(device, format!("queue {number}"), timestamp_bits))
            .collect();
        let kernels = KernelTable::default();
        Self { producer, device, tick_ns, queues, kernels, last_clock_sample_ns: Mutex::default() }
    }

    pub fn records(&self, families: Families) -> bool {
        self.producer.records(families)
    }

    /// Decides what to time in a batch that is about to be submitted.
    pub fn begin<'a>(
        &self,
        hardware_queue: usize,
        log: impl Iterator<Item = &'a LoggedCommand>,
        is_reusable: bool,
    ) -> PendingBatch {
        let choose = |logged: &LoggedCommand| match logged {
            LoggedCommand::Dispatch { kernel, groups, .. } if self.records(Families::DISPATCH) => {
                self.producer.choose(self.kernel(kernel), *groups, is_reusable)
            }
            LoggedCommand::Transfer(..) if self.records(Families::DEVICE) => Ok(Chosen::Always),
            _ => Err(Untimed::Filtered),
        };
        PendingBatch {
            choices: log.map(choose).collect(),
            queue: self.queues[hardware_queue],
            number: self.producer.sink.numbers.submission(),
            submitted_ns: now_ns(),
        }
    }

    /// Records the submit call, once the driver has accepted the batch.
    pub fn submitted<'a>(
        &self,
        pending: &PendingBatch,
        log: impl Iterator<Item = &'a LoggedCommand>,
    ) {
        if !self.records(Families::QUEUE) {
            return;
        }
        let mut submit = Submit::new(pending.number, pending.queue, pending.submitted_ns);
        submit.call_ns = now_ns() - pending.submitted_ns;
        submit.command_buffers = 1;
        for logged in log {
            if let LoggedCommand::Dispatch { kernel, .. } = logged {
                submit.add_dispatch(self.kernel(kernel).index);
            }
        }
        self.producer.write_submit(submit);
    }

    /// Writes a batch, and returns the nanoseconds of each dispatch where they are known.
    ///
    /// `span` is the reading for the whole batch, or `None` if the batch never ended.
    pub fn finish<'a>(
        &self,
        pending: &PendingBatch,
        commands: impl Iterator<Item = (&'a LoggedCommand, Reading)>,
        span: Option<Reading>,
        labels: &[String],
    ) -> Vec<Option<u64>> {
        let commands: Vec<(&LoggedCommand, Reading)> = commands
            .zip(&pending.choices)
            .map(|((logged, reading), choice)| (logged, choice.and(reading)))
            .collect();
        if span.is_none() {
            self.producer.sink.catalog(&DeviceLost { device: self.device, at_ns: now_ns() });
        }
        if self.records(Families::DISPATCH | Families::DEVICE) {
            self.write(pending, &commands, span, labels);
        }
        let durations = commands.iter().filter_map(|&(logged, reading)| match *logged {
            LoggedCommand::Dispatch { repeats, .. } => Some(self.duration_ns(reading, repeats)),
            _ => None,
        });
        durations.collect()
    }

    fn duration_ns(&self, reading: Reading, repeats: u32) -> Option<u64> {
        let [start, end] = reading.ok().filter(|ticks| !ticks.contains(&0))?;
        Some((end.checked_sub(start)? as f64 * self.tick_ns).round() as u64 / u64::from(repeats))
    }

    fn write(
        &self,
        pending: &PendingBatch,
        commands: &[(&LoggedCommand, Reading)],
        span: Option<Reading>,
        labels: &[String],
    ) {
        let submission = Submission {
            queue: pending.queue,
            number: pending.number,
            submitted_ns: pending.submitted_ns,
            collected_ns: now_ns(),
            unfinished: span.is_none(),
            span_ticks: span.and_then(Result::ok).filter(|_| self.records(Families::DEVICE)),
        };
        // A new kernel is added to the catalog, which must happen before the queues are locked.
        let shapes: Vec<_> = commands.iter().map(|(logged, _)| self.shape(logged)).collect();
        self.producer.write_submission(submission, labels, submission.collected_ns, |writer| {
            for (position, &(logged, reading)) in commands.iter().enumerate() {
                match (logged, shapes[position]) {
                    (_, Some(shape)) => {
                        let mut command = Command::new(shape, Clock::Timestamp, reading);
                        command.flags.sampled =
                            reading.is_ok() && pending.choices[position] == Ok(Chosen::AtRandom);
                        writer.command(command);
                    }
                    (LoggedCommand::Barrier, _) => writer.barrier(),
                    (LoggedCommand::BeginLabel(text), _) => {
                        writer.batches.open_label(text.as_bytes())
                    }
                    (LoggedCommand::EndLabel, _) => writer.batches.close_label(),
                    _ => writer.other_work(),
                }
            }
        });
    }

    /// Returns `None` for barriers, labels and timestamps, and for families that are not recorded.
    fn shape<'a>(&self, logged: &'a LoggedCommand) -> Option<ShapeRef<'a>> {
        match *logged {
            LoggedCommand::Dispatch { ref kernel, groups, ref constants, repeats }
                if self.records(Families::DISPATCH) =>
            {
                let shape = DispatchShape::new(self.kernel(kernel).index, groups);
                Some(DispatchShape { constants, repeats, ..shape }.into())
            }
            LoggedCommand::Transfer(operation, bytes) if self.records(Families::DEVICE) => {
                Some(ShapeRef::Transfer { operation, bytes })
            }
            _ => None,
        }
    }

    /// Relates the device's clock to the host's, if a new sample is due.
    ///
    /// `calibrate` asks the driver for its clock. If that fails, the timestamp that `pending` has
    /// `written` is used instead.
    pub fn sample_clock(
        &self,
        calibrate: impl FnOnce() -> Option<u64>,
        pending: &PendingBatch,
        written: Option<u64>,
    ) {
        let mut last_sample_ns = self.last_clock_sample_ns.lock();
        let now = now_ns();
        if last_sample_ns.is_some_and(|last_ns| now < last_ns + CLOCK_SAMPLE_PERIOD_NS) {
            return;
        }
        let (source, ticks, before_ns) = match (calibrate(), written) {
            (Some(ticks), _) => (ClockSource::Driver, ticks, now),
            (None, Some(ticks)) => (ClockSource::Command, ticks, pending.submitted_ns),
            (None, None) => return,
        };
        let sample = ClockSample::new(self.device, source, ticks, 64, [before_ns, now_ns()]);
        *last_sample_ns = Some(sample.after_ns);
        self.producer.sink.catalog(&sample);
    }

    fn kernel(&self, source: &KernelSource) -> KernelEntry {
        let key = xxh3_64_with_seed(source.name.as_bytes(), source.id);
        let constant = |it: &gpulap_spirv::Specialization| record::Specialization {
            id: it.id,
            value: it.value.clone(),
        };
        self.kernels.entry(&self.producer, key, || record::Kernel {
            id: source.id,
            name: cut(source.name.as_bytes()).into(),
            name_source: NameSource::Object.into(),
            entry_point: cut(source.entry_point.as_bytes()).into(),
            workgroup_size: source.workgroup_size.into(),
            specialization: source.specialization.iter().map(constant).collect(),
            ..record::Kernel::default()
        })
    }
}
