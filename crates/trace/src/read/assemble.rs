//! Joins the producers' catalogs into one recording, with placeholders for what was lost.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::catalog::DeviceRecords;
use super::folder::LoadedStream;
use super::{
    DeviceEntry, Ending, KernelEntry, Names, QueueEntry, Recording, Stream, Window, shared_names,
};
use crate::clock::{DeviceClock, Epoch};
use crate::frame::Channel;
use crate::record::{Device, Kernel, Pause, Process, Queue, Rename};

pub(super) fn assemble(streams: Vec<LoadedStream>) -> Recording {
    let mut streams: Vec<_> = epochs(&streams).into_iter().zip(streams).collect();
    streams.sort_by_key(|(epoch, producer)| {
        producer
            .catalog
            .process
            .as_ref()
            .map_or(i64::MAX, |process| epoch.rebase(process.opened_ns))
    });
    let mut recording = Recording::default();
    for (epoch, producer) in streams {
        recording.add_stream(producer, epoch);
    }
    shared_names::add_id_suffixes(&mut recording.kernels);
    recording
}

/// Streams of one boot share a monotonic clock. Different boots are aligned by the wall clock.
fn epochs(streams: &[LoadedStream]) -> Vec<Epoch> {
    let processes = || streams.iter().map(|producer| producer.catalog.process.as_ref());
    let mut first_of_boot: HashMap<&str, &Process> = HashMap::new();
    for process in processes().flatten().filter(|process| !process.boot_id.is_empty()) {
        let first = first_of_boot.entry(&process.boot_id).or_insert(process);
        if process.opened_ns < first.opened_ns {
            *first = process;
        }
    }
    let firsts: Vec<Option<&Process>> = processes()
        .map(|process| process.map(|own| *first_of_boot.get(&*own.boot_id).unwrap_or(&own)))
        .collect();
    let start = firsts.iter().flatten().map(|first| first.opened_unix_ns).min().unwrap_or(0);
    let epoch = |first: &Process| Epoch(first.opened_ns.wrapping_sub(first.opened_unix_ns - start));
    firsts.into_iter().map(|first| first.map(epoch).unwrap_or_default()).collect()
}

impl Recording {
    fn add_stream(&mut self, producer: LoadedStream, epoch: Epoch) {
        let LoadedStream { source, mut index, mut catalog, stopped, unreadable, running_at_ns } =
            producer;
        for &channel in index.channels.keys() {
            if let Channel::Queue(index) = channel {
                let placeholder = Queue { index, device: u32::MAX, ..Queue::default() };
                catalog.queues.entry(index).or_insert(placeholder);
            }
        }
        for queue in catalog.queues.values() {
            catalog.devices.entry(queue.device).or_default();
        }

        let stream = self.streams.len();
        let mut devices = BTreeMap::new();
        for (number, records) in catalog.devices {
            devices.insert(number, self.devices.len());
            self.devices.push(device_entry(stream, number, records, epoch));
        }
        let mut queues = BTreeMap::new();
        for (number, record) in catalog.queues {
            let blocks = index.channels.remove(&Channel::Queue(number)).unwrap_or_default();
            queues.insert(number, self.queues.len());
            self.queues.push(QueueEntry {
                stream,
                device: devices[&record.device],
                record,
                blocks,
            });
        }
        // Any number of kernels may have one id, so they share its counters.
        let mean = |(name, (sum, count)): (String, (f64, u32))| (name, sum / f64::from(count));
        let counters = catalog.counters.into_iter();
        let counters: HashMap<u64, Arc<[_]>> =
            counters.map(|(id, sums)| (id, sums.into_iter().map(mean).collect())).collect();
        let mut kernels = BTreeMap::new();
        for (number, record) in catalog.kernels {
            let renames = catalog.renames.remove(&number).unwrap_or_default();
            let counters = counters.get(&record.id).cloned().unwrap_or_default();
            kernels.insert(number, self.add_kernel(record, renames, counters));
        }
        let placeholder = Kernel { name: b"(unknown kernel)".to_vec(), ..Kernel::default() };
        let unknown_kernel = self.add_kernel(placeholder, Vec::new(), Arc::default());

        let ending = match (unreadable, stopped) {
            (Some(problem), _) => Ending::Unreadable(problem),
            (None, Some(reason)) => Ending::Stopped(reason),
            (None, None) if index.ends_with_catalog && catalog.ends_closed => Ending::Closed,
            (None, None) => {
                running_at_ns.map_or(Ending::Open, |read_ns| Ending::Growing { read_ns })
            }
        };
        self.streams.push(Stream {
            path: source.path().into(),
            source,
            process: catalog.process.unwrap_or_default(),
            epoch,
            ending,
            dropped: catalog.dropped,
            pauses: paused_spans(catalog.pauses, epoch),
            warnings: catalog.warnings.into_values().collect(),
            damaged_blocks: index.damaged,
            host_blocks: index.channels.remove(&Channel::Host).unwrap_or_default(),
            devices,
            queues,
            kernels,
            stacks: self.stacks.add(stream, catalog.stacks),
            unknown_kernel,
        });
    }

    fn add_kernel(
        &mut self,
        record: Kernel,
        mut renames: Vec<Rename>,
        counters: Arc<[(String, f64)]>,
    ) -> Names {
        let record = Arc::new(record);
        let mut entries: HashMap<&[u8], usize> = HashMap::new();
        let mut entry = |name| {
            *entries.entry(name).or_insert_with(|| {
                let name = String::from_utf8_lossy(name).into_owned();
                self.kernels.push(KernelEntry {
                    name,
                    record: Arc::clone(&record),
                    counters: Arc::clone(&counters),
                });
                self.kernels.len() - 1
            })
        };
        renames.sort_by_key(|rename| rename.at_ns);
        let original = entry(&record.name);
        let renames = renames.iter().map(|Rename { name, at_ns, .. }| {
            (*at_ns, if name.is_empty() { original } else { entry(name) })
        });
        Names { original, renames: renames.collect() }
    }
}

fn paused_spans(mut records: Vec<Pause>, epoch: Epoch) -> Vec<Window> {
    records.sort_by_key(|record| epoch.rebase(record.at_ns));
    let mut spans: Vec<Window> = Vec::new();
    for Pause { at_ns, ends } in records {
        let at_ns = Some(epoch.rebase(at_ns));
        match spans.last_mut().filter(|span| span.until_ns.is_none()) {
            Some(open) if ends => open.until_ns = at_ns,
            None if !ends => spans.push(Window { from_ns: at_ns, until_ns: None }),
            _ => {}
        }
    }
    spans
}

fn device_entry(stream: usize, index: u32, records: DeviceRecords, epoch: Epoch) -> DeviceEntry {
    let DeviceRecords { device, samples, shader_samples, overhead, lost } = records;
    let placeholder = || Device { index, name: "(unknown device)".into(), ..Device::default() };
    let record = device.unwrap_or_else(placeholder);
    let clock = DeviceClock::new(record.tick_ns, &samples, &shader_samples, epoch);
    DeviceEntry { stream, record, clock, overhead, lost }
}
