//! Loads one stream's catalog channel.

use std::collections::BTreeMap;

use prost::Message;

use super::blocks::Damaged;
use super::stacks::StackRecords;
use crate::record::{
    ClockSample, Closed, CodeFile, Counters, Device, DeviceLost, Dropped, Frame, Kernel, Overhead,
    Pause, Process, Queue, Record, Rename, ShaderClockSample, Stack, Warning,
};
use crate::text::{stored_command, truncate_name};

/// How many samples of a clock, or names of a kernel, are enough to read the latest work.
const RECENT: usize = 256;

#[derive(Clone, Default)]
pub(super) struct DeviceRecords {
    pub(super) device: Option<Device>,
    pub(super) samples: Vec<ClockSample>,
    pub(super) shader_samples: Vec<ShaderClockSample>,
    pub(super) overhead: Option<Overhead>,
    pub(super) lost: bool,
}

/// A catalog's records, by the numbers that their stream gave them, which may be sparse.
#[derive(Clone, Default)]
pub(super) struct Catalog {
    pub(super) process: Option<Process>,
    pub(super) devices: BTreeMap<u32, DeviceRecords>,
    pub(super) queues: BTreeMap<u32, Queue>,
    pub(super) kernels: BTreeMap<u32, Kernel>,
    pub(super) renames: BTreeMap<u32, Vec<Rename>>,
    /// By a kernel's id and a metric's name: the sum of its readings, and their number.
    pub(super) counters: BTreeMap<u64, BTreeMap<String, (f64, u32)>>,
    /// In the order of their numbers.
    pub(super) warnings: BTreeMap<u64, String>,
    /// The number of the warning that holds for each topic.
    topics: BTreeMap<String, u64>,
    pub(super) stacks: StackRecords,
    pub(super) pauses: Vec<Pause>,
    pub(super) dropped: Dropped,
    pub(super) ends_closed: bool,
}

impl Catalog {
    pub(super) fn add(&mut self, kind: u32, bytes: &[u8]) -> Result<(), Damaged> {
        self.ends_closed = kind == Closed::KIND;
        match kind {
            Process::KIND => {
                let mut process = Process::decode(bytes)?;
                truncate_name(&mut process.host);
                self.process =
                    Some(Process { command: stored_command(process.command), ..process });
            }
            Device::KIND => {
                let mut device = Device::decode(bytes)?;
                truncate_name(&mut device.name);
                self.device(device.index).device.replace(device);
            }
            Queue::KIND => {
                let queue = Queue::decode(bytes)?;
                self.queues.insert(queue.index, queue);
            }
            Kernel::KIND => {
                let kernel = Kernel::decode(bytes)?;
                self.kernels.insert(kernel.index, kernel);
            }
            Rename::KIND => {
                let rename = Rename::decode(bytes)?;
                self.renames.entry(rename.kernel).or_default().push(rename);
            }
            ClockSample::KIND => {
                let sample = ClockSample::decode(bytes)?;
                self.device(sample.device).samples.push(sample);
            }
            ShaderClockSample::KIND => {
                let sample = ShaderClockSample::decode(bytes)?;
                self.device(sample.device).shader_samples.push(sample);
            }
            Overhead::KIND => {
                let overhead = Overhead::decode(bytes)?;
                self.device(overhead.device).overhead.replace(overhead);
            }
            Warning::KIND => {
                let Warning { text, topic } = Warning::decode(bytes)?;
                let number = self.warnings.last_key_value().map_or(0, |(last, _)| last + 1);
                if !topic.is_empty() {
                    self.topics.insert(topic, number).map(|earlier| self.warnings.remove(&earlier));
                }
                self.warnings.insert(number, text);
            }
            Counters::KIND => {
                let Counters { id, values } = Counters::decode(bytes)?;
                for reading in values.into_iter().filter(|reading| reading.value.is_finite()) {
                    let (sum, count) =
                        self.counters.entry(id).or_default().entry(reading.name).or_default();
                    (*sum, *count) = (*sum + reading.value, count.saturating_add(1));
                }
            }
            Dropped::KIND => {
                let Dropped { dispatches, blocks } = Dropped::decode(bytes)?;
                self.dropped.dispatches = self.dropped.dispatches.saturating_add(dispatches);
                self.dropped.blocks = self.dropped.blocks.saturating_add(blocks);
            }
            CodeFile::KIND => {
                let file = CodeFile::decode(bytes)?;
                self.stacks.files.insert(file.index, file.into());
            }
            Frame::KIND => {
                let frame = Frame::decode(bytes)?;
                self.stacks.frames.insert(frame.index, frame);
            }
            Stack::KIND => {
                let stack = Stack::decode(bytes)?;
                self.stacks.stacks.insert(stack.index, stack);
            }
            Pause::KIND => self.pauses.push(Pause::decode(bytes)?),
            DeviceLost::KIND => self.device(DeviceLost::decode(bytes)?.device).lost = true,
            _ => {}
        }
        Ok(())
    }

    /// Drops most of the records that accumulate over time.
    pub(super) fn forget_history(&mut self) {
        fn keep_recent<T>(records: &mut Vec<T>) {
            records.drain(..records.len().saturating_sub(RECENT));
        }
        for device in self.devices.values_mut() {
            keep_recent(&mut device.samples);
            keep_recent(&mut device.shader_samples);
        }
        self.renames.values_mut().for_each(keep_recent);
        keep_recent(&mut self.pauses);
        self.stacks = StackRecords::default();
        self.warnings.clear();
        self.topics.clear();
    }

    pub(super) fn device(&mut self, number: u32) -> &mut DeviceRecords {
        self.devices.entry(number).or_default()
    }
}
