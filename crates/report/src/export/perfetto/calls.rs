//! What the host did: submits, waits and pauses as slices, and memory as counters.

use std::io;

use foldhash::HashMap;
use gpulap_trace::clock::Interval;
use gpulap_trace::read::{Call, Recording, StackId, Stream, Window};
use gpulap_trace::record::{Memory, Submit, Wait};

use super::strings::Text;
use super::tracks::Tracks;
use super::writer::{Flow, Row, Slice, Value, Writer};
use super::{flow_id, stack_values};
use crate::stacks::CallTree;
use crate::summary::wait_reason_name;
use crate::view::live_memory::LiveMemory;

struct Heap {
    track: u64,
    changed_ns: i64,
}

struct Calls<'a, 'out> {
    recording: &'a Recording,
    stacks: &'a CallTree,
    tracks: &'a Tracks,
    writer: &'a mut Writer<'out>,
    /// By queue.
    submits: Vec<Row>,
    /// By stream.
    waits: Vec<Row>,
    /// By device and number.
    heaps: HashMap<(usize, u32), Heap>,
    live_memory: LiveMemory,
}

pub(super) fn write(
    recording: &Recording,
    stacks: &CallTree,
    tracks: &Tracks,
    writer: &mut Writer<'_>,
) -> io::Result<()> {
    let submits = tracks.queues.iter().map(|&queue| Row::new(queue, "Host submits")).collect();
    for (stream, &process) in recording.streams.iter().zip(&tracks.processes) {
        pauses(stream, recording.window(), &mut Row::new(process, "Paused"), writer)?;
    }
    let waits = tracks.processes.iter().map(|&process| Row::new(process, "Host waits")).collect();
    let (heaps, live_memory) = Default::default();
    let mut calls = Calls { recording, stacks, tracks, writer, submits, waits, heaps, live_memory };
    let mut written = Ok(());
    // The survey finds the same damage, and reports it.
    recording.for_each_call(|call| match call {
        _ if written.is_err() => {}
        Call::Submit { queue, record } => written = calls.submit(queue, record),
        Call::Wait { stream, stack, record } => written = calls.wait(stream, stack, record),
        Call::Memory { device, record } => written = calls.memory(device, record),
    });
    written
}

fn pauses(
    stream: &Stream,
    window: Window,
    row: &mut Row,
    writer: &mut Writer<'_>,
) -> io::Result<()> {
    let limit_ns = window.until_ns.unwrap_or(i64::MAX);
    for pause in &stream.pauses {
        let start_ns = pause.from_ns.max(window.from_ns).unwrap_or(0).max(0);
        match pause.until_ns.map(|until_ns| until_ns.min(limit_ns)) {
            Some(end_ns) if start_ns < end_ns => {
                writer.slice(
                    row,
                    Interval { start_ns, end_ns },
                    Slice::plain("pause", "paused"),
                )?;
            }
            None if start_ns < limit_ns => {
                writer.instant(row, start_ns, Slice::plain("pause", "paused from here on"))?;
            }
            _ => {}
        }
    }
    Ok(())
}

impl Calls<'_, '_> {
    fn wait(&mut self, stream: usize, stack: Option<StackId>, record: &Wait) -> io::Result<()> {
        let epoch = self.recording.streams[stream].epoch;
        let start_ns = epoch.rebase(record.at_ns);
        let end_ns = epoch.rebase(record.at_ns.saturating_add(record.duration_ns)).max(start_ns);
        let reason = Value::Text(Text::Word(wait_reason_name(record.reason())));
        let [caller, stack] = stack_values(self.stacks, stack);
        let arguments = &[("reason", Some(reason)), ("caller", caller), ("stack", stack)];
        let slice = Slice { arguments, ..Slice::plain("wait", &record.function) };
        self.writer.slice(&mut self.waits[stream], Interval { start_ns, end_ns }, slice)
    }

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
