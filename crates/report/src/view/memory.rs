//! Allocations, frees and bindings, by heap.

use std::collections::BTreeMap;

use gpulap_trace::read::Call;
use gpulap_trace::record::{Device, Families, Memory, MemoryAction, Process};

use super::live_memory::LiveMemory;
use super::{Job, if_empty, missing_family};
use crate::output::{Cell, Column};
use crate::summary::survey;
use crate::{Error, Summary};

#[derive(Default)]
struct Heap {
    device_local: bool,
    allocations: u64,
    frees: u64,
    binds: u64,
    allocated_bytes: u64,
    host_visible_bytes: u64,
    largest_bytes: u64,
    live_bytes: u64,
    peak_bytes: u64,
    peak_host_ns: Option<u64>,
}

#[derive(Default)]
struct Heaps {
    /// By device and number.
    heaps: BTreeMap<(usize, u32), Heap>,
    live_memory: LiveMemory,
}

impl Heaps {
    /// What is `inherited` from before the window is live in it, but was not allocated in it.
    fn add(&mut self, device: usize, record: &Memory, inherited: bool) {
        let Ok(action) = MemoryAction::try_from(record.action) else { return };
        let heap =
            self.heaps.entry((device, self.live_memory.heap_of(device, record))).or_default();
        if let Some((_, live_bytes)) = self.live_memory.add(device, record) {
            heap.live_bytes = live_bytes;
        }
        if action == MemoryAction::Allocate {
            heap.hold(record);
        }
        match action {
            _ if inherited => {}
            MemoryAction::Allocate => heap.count_allocation(record),
            MemoryAction::Free => heap.frees += 1,
            MemoryAction::BindBuffer | MemoryAction::BindImage => heap.binds += 1,
        }
    }
}

impl Heap {
    fn count_allocation(&mut self, record: &Memory) {
        self.allocations += 1;
        self.allocated_bytes = self.allocated_bytes.saturating_add(record.bytes);
        if record.host_visible {
            self.host_visible_bytes = self.host_visible_bytes.saturating_add(record.bytes);
        }
    }

    fn hold(&mut self, record: &Memory) {
        self.device_local |= record.device_local;
        self.largest_bytes = self.largest_bytes.max(record.bytes);
        if self.live_bytes >= self.peak_bytes {
            (self.peak_bytes, self.peak_host_ns) = (self.live_bytes, Some(record.at_ns));
        }
    }
}

struct Row<'a> {
    process: &'a Process,
    device: &'a Device,
    number: u32,
    peak_at_ns: Option<i64>,
    heap: Heap,
}

pub(super) fn write(job: Job<'_>) -> Result<Summary, Error> {
    let recording = job.recording;
    let window = job.recording.window();
    let listing = job.list(columns(), None)?;
    let mut all = Heaps::default();
    let on_call = |call: Call<'_>| {
        if let Call::Memory { device, record } = call {
            let at_ns =
                recording.streams[recording.devices[device].stream].epoch.rebase(record.at_ns);
            all.add(device, record, window.begins_after(at_ns));
        }
    };
    let mut summary = survey(recording, |_| Ok(()), on_call)?;
    summary.warnings.extend(missing_family(recording, Families::MEMORY, "allocations"));

    let footnotes = if_empty(all.heaps.is_empty(), "No allocation was recorded.");
    let rows = all.heaps.into_iter().map(|((device, number), heap)| {
        let device = &recording.devices[device];
        let stream = &recording.streams[device.stream];
        let peak_at_ns = heap.peak_host_ns.map(|ns| stream.epoch.rebase(ns));
        let peak_at_ns = peak_at_ns.map(|ns| window.from_ns.map_or(ns, |from_ns| ns.max(from_ns)));
        Row { process: &stream.process, device: &device.record, number, peak_at_ns, heap }
    });
    listing.finish(rows, &footnotes, summary)
}

fn columns<'a>() -> Vec<Column<Row<'a>>> {
    type Of<'a> = Column<Row<'a>>;
    vec![
        Of::field("pid", |row| Cell::Id(row.process.pid.into())).shown("Process"),
        Of::field("device", |row| Cell::Id(row.device.index.into())).shown("Device"),
        Of::field("heap", |row| Cell::Id(row.number.into())).shown("Heap"),
        Of::field("device_local", |row| Cell::Flag(row.heap.device_local)).shown("Local"),
        Of::field("allocations", |row| Cell::Count(row.heap.allocations)).shown("Allocations"),
        Of::field("frees", |row| Cell::Count(row.heap.frees)).shown("Frees"),
        Of::field("binds", |row| Cell::Count(row.heap.binds)).shown("Binds"),
        Of::field("peak_bytes", |row| Cell::Size(row.heap.peak_bytes)).shown("Peak"),
        Of::field("peak_at_ns", |row| row.peak_at_ns.map(Cell::Moment).into()),
        Of::field("live_bytes", |row| Cell::Size(row.heap.live_bytes)).shown("Not freed"),
        Of::field("allocated_bytes", |row| Cell::Size(row.heap.allocated_bytes))
            .shown("Allocated")
            .spare(),
        Of::field("largest_bytes", |row| Cell::Size(row.heap.largest_bytes))
            .shown("Largest")
            .spare(),
        Of::field("host_visible_bytes", |row| Cell::Size(row.heap.host_visible_bytes))
            .shown("Mappable")
            .spare(),
        Of::field("host", |row| Cell::text(&row.process.host)),
        Of::field("rank", |row| super::ranks::cell(row.process)).shown("Rank").spare(),
    ]
}
