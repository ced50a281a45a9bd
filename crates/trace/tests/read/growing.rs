//! Recordings that are read while they are written, and those that cover only a period.

use std::convert::Infallible;
use std::fs;

use gpulap_synthetic::{Producer, START_NS, dispatch, process};
use gpulap_trace::options::Options;
use gpulap_trace::period::Period;
use gpulap_trace::read::{Call, Follower, Recording};
use gpulap_trace::record::{Memory, Process};
use gpulap_trace::write::Encoder;
use tempfile::tempdir;

use crate::{assert_only_warning, read, read_all};

#[test]
fn a_follower_sees_each_dispatch_once_wherever_the_writes_are_cut() {
    let (whole, growing) = (tempdir().unwrap(), tempdir().unwrap());
    let mut producer = Producer::new(whole.path(), &process(1), &["a", "b"]);
    for step in 0..6 {
        producer.run(0, step * 100, &[dispatch(step as u32 % 2, step * 100, step * 101 + 1)]);
        producer.flush();
    }
    let bytes = fs::read(producer.close()).unwrap();

    let (mut follower, mut seen) = (Follower::from_now(growing.path()), Vec::new());
    for length in 0..=bytes.len() {
        fs::write(growing.path().join("1.stream"), &bytes[..length]).unwrap();
        seen.extend(read_all(&follower.news()).0);
    }
    assert_eq!((seen.len(), &seen), (6, &read(&whole).0));
    assert!(follower.news().streams.is_empty());
    assert!(Follower::from_now(whole.path()).news().streams.is_empty());
}

#[test]
fn a_running_process_is_told_from_a_dead_one_that_had_its_pid() {
    let own = Process::current(&Options::default());
    let dead = Process { started_ticks: own.started_ticks + 1, ..own.clone() };
    let remote = Process { boot_id: "another".into(), ..own.clone() };
    for (process, words) in [(own, "so far"), (dead, "did not close"), (remote, "did not close")] {
        let folder = tempdir().unwrap();
        Producer::bare(folder.path(), &process).abandon();
        assert_only_warning(&read(&folder).1, words);
    }
}

#[test]
fn a_period_keeps_its_submissions_with_the_labels_and_memory_from_before() {
    let folder = tempdir().unwrap();
    let unix_ns = |ns| Some(process(1).opened_unix_ns + ns);
    let process = process(1).within(Period { from_ns: unix_ns(200), until_ns: unix_ns(400) });
    let mut producer = Producer::new(folder.path(), &process, &["k"]);
    producer.flush();
    producer.encoder = Encoder::within(process.period());
    for at_ns in [100, 200, 300, 400] {
        producer.encoder.host(&Memory { at_ns: START_NS + at_ns, ..Memory::default() });
        let submission = producer.submit(0, at_ns, &[0]);
        let mut batch = producer.encoder.submission(submission);
        batch.open_label(at_ns.to_string().as_bytes());
        batch.command(&dispatch(0, at_ns + 1, at_ns + 150));
    }
    producer.close();

    let recording = Recording::open(&[&folder]).unwrap();
    let mut works = Vec::new();
    let mut submits = Vec::new();
    let mut allocations = Vec::new();
    let Ok(_) = recording.for_each_work(|work| {
        let labels = work.open_labels().chain(work.marks().filter_map(|mark| mark.opens));
        works.push((work.start_ns, labels.collect::<Vec<_>>().join(&b' ')));
        Ok::<_, Infallible>(())
    });
    recording.for_each_call(|call| match call {
        Call::Submit { record, .. } => submits.push(record.at_ns - START_NS),
        Call::Wait { .. } => {}
        Call::Memory { record, .. } => allocations.push(record.at_ns - START_NS),
    });
    assert_eq!(works, [(201, b"100 200".into()), (301, b"100 200 300".into())]);
    assert_eq!((submits, allocations), (vec![200, 300], vec![100, 200, 300]));
    assert!(recording.is_delayed());
}

#[test]
fn a_process_that_starts_after_the_delay_is_not_delayed() {
    let earlier = Period { from_ns: Some(process(1).opened_unix_ns - 1), until_ns: None };
    assert_eq!(process(1).within(earlier).period(), Period::default());
}
