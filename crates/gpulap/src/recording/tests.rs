use std::fs;
use std::time::Duration;

use gpulap_synthetic::{Producer, START_NS, dispatch, process, untimed};
use gpulap_trace::record;
use gpulap_trace::write::{Command, ShapeRef};

use super::*;
use crate::ErrorKind;

fn interval(start_ns: i64, nanoseconds: u64) -> Interval {
    Interval { start_ns, duration: Duration::from_nanos(nanoseconds) }
}

#[test]
fn every_kind_of_event_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    let mut producer = Producer::new(folder.path(), &process(7), &["blur"]);
    let mut submission = producer.submit(1, 1000, &[0]);
    submission.span_ticks = Some([START_NS + 1500, START_NS + 4000]);
    let mut batch = producer.encoder.submission(submission);
    batch.open_label(b"layer");
    batch.command(&Command { invocations: Some(1024), ..dispatch(0, 2000, 2500) });
    batch.close_label();
    let shape = ShapeRef::Transfer { operation: record::Operation::Fill, bytes: 64 };
    batch.command(&Command { shape, ..untimed(0, record::Untimed::Filtered) });
    drop(batch);
    producer.encoder.host(&record::Memory { at_ns: START_NS + 5, bytes: 9, ..Default::default() });
    producer.close();

    let recording = Recording::open(&folder).unwrap();
    let mut events = Vec::new();
    recording.for_each(|event| events.push(event));
    let [
        Event::Submission(whole),
        Event::Dispatch(blur),
        Event::Transfer(fill),
        Event::Submit(submit),
        Event::Memory(memory),
    ] = &events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!((whole.time, submit.time), (interval(1500, 2500), interval(1000, 900)));
    assert_eq!((blur.pid, blur.queue, blur.submission, &*blur.kernel), (7, 1, 1, "blur"));
    assert_eq!((blur.time, blur.clock), (Ok(interval(2000, 500)), Some(Clock::Shader)));
    assert_eq!((blur.grid, blur.invocations), (Some([8, 2, 1]), Some(1024)));
    assert_eq!((&*blur.labels, &*fill.labels), (&["layer".to_owned()][..], &[][..]));
    assert_eq!(
        (fill.kind, fill.bytes, fill.time),
        (TransferKind::Fill, 64, Err(Untimed::Filtered))
    );
    assert_eq!((memory.at_ns, memory.action, memory.bytes), (5, MemoryAction::Allocate, 9));
    assert!(recording.is_complete() && recording.dropped() == 0 && recording.warnings().is_empty());
}

#[test]
fn statistics_join_processes_and_rank_by_total() {
    let folder = tempfile::tempdir().unwrap();
    for (pid, end_ns) in [(1, 3000), (2, 5000)] {
        let mut producer = Producer::new(folder.path(), &process(pid), &["fast", "slow", "idle"]);
        let skipped = untimed(1, record::Untimed::NotSampled);
        producer.run(0, 1000, &[dispatch(0, 1100, 1200), dispatch(1, 2000, end_ns), skipped]);
        producer.close();
    }
    let recording = Recording::open(&folder).unwrap();
    let [slow, fast] = &recording.statistics()[..] else { panic!("two kernels ran") };
    assert_eq!((&*slow.name, slow.count, slow.timed, &*fast.name), ("slow", 4, 2, "fast"));
    let times = [slow.total, slow.min, slow.max, slow.mean(), slow.standard_deviation()];
    assert_eq!(times.map(|time| time.as_nanos()), [4000, 1000, 3000, 2000, 1414]);
    let kernels = recording.kernels();
    assert_eq!((kernels.len(), kernels[2].workgroup_size), (3, Some([64, 1, 1])));
}

#[test]
fn a_truncated_stream_is_read_with_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(Recording::open(&folder).unwrap_err().kind(), ErrorKind::Io);
    let mut producer = Producer::new(folder.path(), &process(7), &["blur"]);
    producer.run(0, 1000, &[dispatch(0, 2000, 2500)]);
    let recording = Recording::from_stream(fs::read(producer.abandon()).unwrap()).unwrap();
    assert!(!recording.is_complete() && recording.warnings()[0].contains("did not close"));
    assert_eq!(recording.dispatches().len(), 1);
}
