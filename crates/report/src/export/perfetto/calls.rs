//! What the host did: submits as slices, and memory as counters.

use std::io;

use foldhash::HashMap;
use gpulap_trace::clock::Interval;
use gpulap_trace::read::{Call, Recording};
use gpulap_trace::record::{Memory, Submit};

use super::flow_id;
use super::tracks::Tracks;
use super::writer::{Flow, Row, Slice, Value, Writer};
use crate::view::live_memory::LiveMemory;

struct Heap {
    track: u64,
    changed_ns: i64,
}

struct Calls<'a, 'out> {
    recording: &'a Recording,
    tracks: &'a Tracks,
    writer: &'a mut Writer<'out>,
    /// By queue.
    submits: Vec<Row>,
    /// By device and number.
    heaps: HashMap<(usize, u32), Heap>,
    live_memory: LiveMemory,
}

pub(super) fn write(
    recording: &Recording,
    tracks: &Tracks,
    writer: &mut Writer<'_>,
) -> io::Result<()> {
    let submits = tracks.queues.iter().map(|&queue| Row::new(queue, "Host submits")).collect();
    let (heaps, live_memory) = Default::default();
    let mut calls = Calls { recording, tracks, writer, submits, heaps, live_memory };
    let mut written = Ok(());
    // The survey finds the same damage, and reports it.
    recording.for_each_call(|call| match call {
        _ if written.is_err() => {}
        Call::Submit { queue, record } => written = calls.submit(queue, record),
        Call::Wait { .. } => {}
        Call::Memory { device, record } => written = calls.memory(device, record),
    });
    written
}

impl Calls<'_, '_> {
    fn submit(&mut self, queue: usize, record: &Submit) -> io::Result<()> {
        let epoch = self.recording.streams[self.recording.queues[queue].stream].epoch;
        let start_ns = epoch.rebase(record.at_ns);
        let end_ns = epoch.rebase(record.at_ns.saturating_add(record.call_ns)).max(start_ns);
        let arguments = &[
            ("submission", Some(Value::Number(record.submission))),
            ("dispatches", Some(Value::Number(record.dispatches))),
        ];
        let flow = Some(Flow::From(flow_id(self.recording, queue, record.submission)));
        let slice = Slice { category: "submit", name: "submit", arguments, flow };
        self.writer.slice(&mut self.submits[queue], Interval { start_ns, end_ns }, slice)
    }

    fn memory(&mut self, device: usize, record: &Memory) -> io::Result<()> {
        let Some((number, live_bytes)) = self.live_memory.add(device, record) else {
            return Ok(());
        };
        let heap = self.heaps.entry((device, number)).or_insert_with(|| {
            let name_track = if record.device_local { "device" } else { "host" };
            let name = format!("Memory in heap {number} ({name_track})");
            let track = self.writer.counter_of_bytes(self.tracks.devices[device], &name);
            Heap { track, changed_ns: 0 }
        });
        // Threads write a little out of order, and the last level must stay the last.
        let epoch = self.recording.streams[self.recording.devices[device].stream].epoch;
        heap.changed_ns = heap.changed_ns.max(epoch.rebase(record.at_ns));
        self.writer.count(heap.track, heap.changed_ns, live_bytes)
    }
}
