//! Turns the format's records into public events, so that the format's types need not be public.

use std::sync::Arc;
use std::time::Duration;

use gpulap_trace::read::{self, Action, Call, Work};
use gpulap_trace::{clock, record};

use super::event::*;

pub(super) struct Translator<'a> {
    recording: &'a read::Recording,
    kernel_names: Vec<Arc<str>>,
}

impl<'a> Translator<'a> {
    pub fn new(recording: &'a read::Recording) -> Self {
        let kernel_names =
            recording.kernels.iter().map(|kernel| kernel.name.as_str().into()).collect();
        Self { recording, kernel_names }
    }

    /// Returns a queue's stream, with the numbers of the device and the queue in that stream.
    fn queue(&self, position: usize) -> (&read::Stream, u32, u32) {
        let queue = &self.recording.queues[position];
        (&self.recording.streams[queue.stream], queue.record.device, queue.record.index)
    }

    pub fn work(&self, work: &Work, visit: &mut impl FnMut(Event)) {
        let (stream, device, queue) = self.queue(work.queue);
        let pid = stream.process.pid;
        let submission = work.submission;
        if let Some(time) = work.span.map(interval) {
            visit(Event::Submission(Submission { pid, device, queue, submission, time }));
        }

        let text = |label| String::from_utf8_lossy(label).into_owned();
        let mut open: Vec<_> = work.open_labels().map(text).collect();
        let mut marks = work.marks().peekable();
        let mut shared = None;
        for (position, execution) in work.executions.iter().enumerate() {
            while let Some(mark) = marks.next_if(|mark| mark.position <= position) {
                match mark.opens {
                    Some(label) => open.push(text(label)),
                    None => drop(open.pop()),
                }
                shared = None;
            }
            let submission = execution.submission;
            let labels = Arc::clone(shared.get_or_insert_with(|| open.as_slice().into()));
            let shape = work.shape(execution);
            let time = execution.time.map(interval).map_err(untimed);
            match execution.action {
                Action::Dispatch(kernel) => visit(Event::Dispatch(Dispatch {
                    pid,
                    device,
                    queue,
                    submission,
                    kernel: self.kernel_names[kernel].clone(),
                    kernel_id: self.recording.kernels[kernel].record.id,
                    grid: shape.groups[..].try_into().ok(),
                    constants: shape.constants.clone(),
                    labels,
                    time: time
                        .map(|it| Interval { duration: it.duration / execution.repeats, ..it }),
                    repeats: execution.repeats,
                    after_barrier: execution.flags.after_barrier,
                    clock: execution.time.and(execution.flags.clock).ok().map(clock),
                    invocations: work.invocations(position),
                })),
                Action::Transfer(operation) => {
                    let (Some(kind), bytes) = (transfer_kind(operation), shape.bytes) else {
                        continue;
                    };
                    let transfer =
                        Transfer { pid, device, queue, submission, kind, bytes, labels, time };
                    visit(Event::Transfer(transfer));
                }
                Action::Unknown => {}
            }
        }
    }

    pub fn call(&self, call: Call<'_>, visit: &mut impl FnMut(Event)) {
        match call {
            Call::Submit { queue, record } => {
                let (stream, device, queue) = self.queue(queue);
                let pid = stream.process.pid;
                let submission = record.submission;
                let dispatches = record.dispatches;
                let start_ns = stream.epoch.rebase(record.at_ns);
                let time = Interval { start_ns, duration: Duration::from_nanos(record.call_ns) };
                visit(Event::Submit(Submit { pid, device, queue, submission, time, dispatches }));
            }
            Call::Wait { .. } => {}
            Call::Memory { device, record } => {
                let Ok(action) = record.action.try_into().map(memory_action) else { return };
                let stream = &self.recording.streams[self.recording.devices[device].stream];
                visit(Event::Memory(MemoryEvent {
                    pid: stream.process.pid,
                    device: record.device,
                    at_ns: stream.epoch.rebase(record.at_ns),
                    action,
                    allocation: record.allocation,
                    bytes: record.bytes,
                    heap: record.heap,
                    device_local: record.device_local,
                    host_visible: record.host_visible,
                }));
            }
        }
    }
}

fn interval(time: clock::Interval) -> Interval {
    Interval { start_ns: time.start_ns, duration: Duration::from_nanos(time.duration_ns()) }
}

/// Defines a function that converts one of the format's enums to the public one of that name.
macro_rules! convert {
    ($function:ident, $Enum:ident: $($Variant:ident),+) => {
        fn $function(value: record::$Enum) -> $Enum {
            match value {
                $(record::$Enum::$Variant => $Enum::$Variant,)+
            }
        }
    };
}

convert!(clock, Clock: Timestamp, Shader, Driver);
convert!(memory_action, MemoryAction: Allocate, Free, BindBuffer, BindImage);
convert!(untimed, Untimed:
    Unknown, Filtered, NotSampled, Unsupported, NoRoom, Concurrent, Unfinished, Empty, BadReading, Paused,
    Uncalibrated
);

fn transfer_kind(operation: record::Operation) -> Option<TransferKind> {
    match operation {
        record::Operation::Dispatch => None,
        record::Operation::Copy => Some(TransferKind::Copy),
        record::Operation::Fill => Some(TransferKind::Fill),
        record::Operation::Update => Some(TransferKind::Update),
        record::Operation::CopyImage => Some(TransferKind::CopyImage),
    }
}
