//! Several queues, processes and hosts on one timeline, and names that change.

use gpulap_synthetic::{Producer, START_NS, dispatch, process, write_stream};
use gpulap_trace::read::Recording;
use gpulap_trace::record::{Process, Rename};
use tempfile::tempdir;

use crate::{Seen, read, read_all};

fn starts(seen: &[Seen]) -> Vec<(&str, i64)> {
    seen.iter().map(|(name, time)| (name.as_str(), time.unwrap().0)).collect()
}

#[test]
fn queues_and_processes_take_turns_by_start() {
    let folder = tempdir().unwrap();
    let mut first = Producer::new(folder.path(), &process(1), &["a0", "a1"]);
    for (queue, start) in [(0, 100), (0, 400), (1, 200), (1, 600)] {
        first.run(queue, 0, &[dispatch(queue, start, start + 10)]);
    }
    first.close();
    // The wall clock has been set since, which must not matter within one boot.
    let later = Process { opened_ns: START_NS + 50, opened_unix_ns: 7, ..process(2) };
    let mut second = Producer::new(folder.path(), &later, &["b"]);
    second.run(0, 60, &[dispatch(0, 300, 310)]);
    second.close();

    let expected = [("a0", 100), ("a1", 200), ("b", 300), ("a0", 400), ("a1", 600)];
    assert_eq!(starts(&read(&folder).0), expected);
}

#[test]
fn other_boots_are_aligned_by_the_wall_clock() {
    let folders = [tempdir().unwrap(), tempdir().unwrap()];
    let here = process(1);
    let there = Process {
        boot_id: "other".into(),
        opened_unix_ns: here.opened_unix_ns - 5000,
        ..process(1)
    };
    for ((folder, process), name) in folders.iter().zip([here, there]).zip(["here", "there"]) {
        write_stream(folder.path(), &process, &[name], &[dispatch(0, 100, 110)]);
    }
    let one_given_twice = Recording::open(&[&folders[0], &folders[1], &folders[0]]).unwrap();
    assert_eq!(starts(&read_all(&one_given_twice).0), [("there", 100), ("here", 5100)]);
}

#[test]
fn more_streams_than_a_process_may_have_open_files() {
    let folder = tempdir().unwrap();
    for pid in 1..=1500 {
        write_stream(
            folder.path(),
            &process(pid),
            &["k"],
            &[dispatch(0, 2000 - u64::from(pid), 3000)],
        );
    }
    let (seen, health) = read(&folder);
    assert!(health.complete);
    assert_eq!(starts(&seen), Vec::from_iter((500..2000).map(|start| ("k", start))));
}

#[test]
fn a_kernel_has_the_name_that_it_had_at_submit() {
    let folder = tempdir().unwrap();
    let mut producer = Producer::new(folder.path(), &process(1), &["main"]);
    for (name, at_ns) in [(&b""[..], 30), (b"bad\xffbyte", 20)] {
        producer.encoder.catalog(&Rename { kernel: 0, name: name.into(), at_ns: START_NS + at_ns });
    }
    for at_ns in [19, 20, 30] {
        producer.run(0, at_ns, &[dispatch(0, 100 + at_ns, 200)]);
    }
    producer.close();
    assert_eq!(starts(&read(&folder).0), [("main", 119), ("bad\u{fffd}byte", 120), ("main", 130)]);
}
