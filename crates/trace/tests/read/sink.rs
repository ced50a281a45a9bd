//! What a producer's sink leaves on disk, when all goes well and when it does not.

use std::convert::Infallible;

use gpulap_trace::host::now_ns;
use gpulap_trace::options::Options;
use gpulap_trace::read::Recording;
use gpulap_trace::record::{Device, Flags, Kernel, Operation, Process, Queue, Untimed};
use gpulap_trace::write::{Command, DispatchShape, ShapeRef, Sink, Submission};
use tempfile::TempDir;

use crate::{assert_only_warning, read, read_all};

fn open() -> (TempDir, Sink) {
    let folder = tempfile::tempdir().unwrap();
    let sink = Sink::new(folder.path(), &Process::current(&Options::default()));
    (folder, described(sink))
}

fn described(sink: Sink) -> Sink {
    sink.catalog(&Device { tick_ns: 1.0, ..Device::default() });
    sink.catalog(&Queue::default());
    sink.catalog(&Kernel { name: b"kernel".into(), ..Kernel::default() });
    sink
}

/// Each dispatch has constants of its own, and so takes about 4 KB.
fn submit(sink: &Sink, dispatches: u32) {
    sink.queues(|channels| {
        let number = sink.numbers.submission();
        let mut writer = channels.submission(Submission { number, ..Submission::default() });
        for index in 0..dispatches {
            let constants = &index.to_le_bytes().repeat(1024);
            let shape = ShapeRef::Dispatch(DispatchShape {
                indirect: false,
                constants,
                ..DispatchShape::new(0, None)
            });
            let flags = Flags { clock: Err(Untimed::Filtered), ..Flags::from_bits(0) };
            writer.command(&Command { shape, flags, ticks: [0; 2], invocations: None, stack: 0 });
        }
    });
}

#[test]
fn a_closed_stream_is_open_again_until_its_next_close() {
    let (folder, sink) = open();
    for (dispatches, close, expected) in [(1, true, 1), (2, false, 3), (0, true, 3)] {
        submit(&sink, dispatches);
        sink.flush(close);
        let (seen, health) = read(&folder);
        assert_eq!((seen.len(), health.complete), (expected, close));
    }
}

#[test]
fn what_the_disk_cannot_take_in_time_is_dropped_and_counted() {
    let (folder, sink) = open();
    (0..60).for_each(|_| submit(&sink, 100));
    sink.flush(true);
    let (seen, health) = read(&folder);
    assert!(health.dropped > 0 && !seen.is_empty());
    assert_eq!(seen.len() as u64 + health.dropped, 6000);
    assert!(seen.iter().all(|(name, _)| name == "kernel"));
}

#[test]
fn a_stopped_sink_keeps_what_it_had_and_says_why() {
    let (folder, sink) = open();
    submit(&sink, 2);
    sink.stop("a made-up fault".into());
    submit(&sink, 5);
    sink.flush(true);
    let (seen, mut health) = read(&folder);
    assert_eq!((seen.len(), health.complete), (2, false));
    health.warnings.retain(|warning| warning.contains("stopped"));
    assert_only_warning(&health, "a made-up fault");
}

#[test]
fn a_stream_in_memory_reads_like_one_on_disk() {
    let (folder, on_disk) = open();
    let in_memory = described(Sink::in_memory(&Process::current(&Options::default())));
    for sink in [&on_disk, &in_memory] {
        for close in [false, true] {
            submit(sink, 100);
            sink.flush(close);
        }
    }
    let (seen, health) = read_all(&Recording::from_stream(in_memory.take_bytes()).unwrap());
    assert_eq!((seen, health.complete, in_memory.fault()), (read(&folder).0, true, None));
    assert!(Recording::from_stream(b"something else".into()).is_err());
}

#[test]
fn commands_that_are_each_a_submission_keep_their_numbers_and_times() {
    // More than one batch holds. Threads that share a queue may submit out of the order of time.
    let submits = Vec::from_iter((0..5000).map(|it| (7 + 3 * it, 1000 + 10 * it - it % 2 * 25)));
    for has_times in [true, false] {
        let ((folder, sink), now_ns) = (open(), now_ns());
        sink.queues(|channels| {
            let first = Submission { number: 7, submitted_ns: now_ns, ..Submission::default() };
            let mut writer = channels.submission(first);
            let shape = ShapeRef::Transfer { operation: Operation::Copy, bytes: 1 };
            let flags = Flags::new(Err(Untimed::Filtered));
            for &(number, after_ns) in &submits {
                let command = Command { shape, flags, ticks: [0; 2], invocations: None, stack: 0 };
                writer.submitted(number, has_times.then_some(now_ns + after_ns), &command);
            }
        });
        sink.flush(true);

        let (recording, mut seen) = (Recording::open(&[&folder]).unwrap(), Vec::new());
        let Ok(_) = recording.for_each_work(|work| {
            assert!(work.is_streamed);
            seen.extend(work.executions.iter().map(|it| (it.submission, it.submitted_ns)));
            Ok::<_, Infallible>(())
        });
        let time = |after_ns| recording.streams[0].epoch.rebase(now_ns + after_ns);
        let expected = submits.iter().map(|&(number, ns)| (number, has_times.then(|| time(ns))));
        assert_eq!(seen, Vec::from_iter(expected));
    }
}

#[test]
fn a_discarding_sink_never_fills_up() {
    let sink = described(Sink::discarding());
    (0..100).for_each(|_| submit(&sink, 100));
    sink.flush(true);
    assert!(!sink.is_stopped() && sink.take_bytes().is_empty());
}
