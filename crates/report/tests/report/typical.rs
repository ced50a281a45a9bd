//! The execution that `gpulap record` suggests capturing.

use std::io;
use std::path::Path;

use gpulap_report::{Request, Screen, Typical};
use gpulap_synthetic::{Producer, dispatch, flagged, process, reshaped, untimed};
use gpulap_trace::read::Recording;
use gpulap_trace::record::Untimed;
use gpulap_trace::write::Command;

use crate::record;

fn typical(folder: impl AsRef<Path>) -> Option<(String, u64, Option<usize>)> {
    let recording = Recording::open(&[&folder]).unwrap();
    let (request, screen) = (Request::default(), Screen::default());
    let summary = gpulap_report::write(&recording, &request, screen, &mut io::sink()).unwrap();
    let Typical { pattern, nth, process, .. } = Typical::of(&recording, summary.top_kernel?)?;
    Some((pattern, nth, process))
}

fn shaped(kernel: u32, constants: &[u8], duration_ns: u64) -> Command<'_> {
    reshaped(dispatch(kernel, 0, duration_ns), Some([1; 3]), constants)
}

#[test]
fn it_is_the_first_near_the_median_of_the_top_kernels_costliest_shape() {
    let folder = record(&["norm", "matmul"], |producer| {
        producer.run(0, 0, &[shaped(0, b"", 12_000), shaped(1, b"rare", 9000)]);
        producer.run(0, 0, &[5000, 1500, 2010, 2000, 2000].map(|ns| shaped(1, b"many", ns)));
    });
    assert_eq!(typical(folder), Some(("matmul".into(), 4, None)));
}

#[test]
fn executions_count_in_the_order_of_submission_whichever_queue_runs_first() {
    let folder = record(&["matmul"], |producer| {
        producer.run(0, 0, &[dispatch(0, 9000, 9100), untimed(0, Untimed::NotSampled)]);
        producer.run(1, 10, &[dispatch(0, 100, 600), dispatch(0, 600, 1100)]);
    });
    assert_eq!(typical(folder), Some(("matmul".into(), 3, None)));
}

#[test]
fn all_that_the_name_matches_as_a_glob_counts() {
    let folder = record(&["copy[f]", "copyf"], |producer| {
        producer.run(0, 0, &[dispatch(1, 0, 10), dispatch(0, 10, 900)]);
    });
    assert_eq!(typical(folder), Some(("copy[f]".into(), 2, None)));
}

#[test]
fn a_name_that_cannot_be_typed_gives_way_to_the_id() {
    for name in [&b"open["[..], b"-x", b"two\nlines", b"\xff", &[b'a'; 500]] {
        let folder = record(&[name], |producer| producer.run(0, 0, &[dispatch(0, 0, 10)]));
        assert_eq!(typical(folder), Some(("00000001".into(), 1, None)));
    }
}

#[test]
fn the_process_is_named_if_another_gets_as_far() {
    let folder = tempfile::tempdir().unwrap();
    for (pid, duration_ns) in [(1, 10), (2, 900)] {
        let mut process = process(pid);
        process.opened_ns += u64::from(pid);
        process.opened_unix_ns += u64::from(pid);
        let mut producer = Producer::new(folder.path(), &process, &["matmul"]);
        producer.run(0, 10, &[shaped(0, &[pid as u8], duration_ns)]);
        producer.close();
    }
    assert_eq!(typical(folder), Some(("matmul".into(), 1, Some(2))));
}

#[test]
fn there_is_none_if_nothing_was_timed() {
    let folder = record(&["a"], |producer| producer.run(0, 0, &[untimed(0, Untimed::NotSampled)]));
    assert_eq!(typical(folder), None);
}

#[test]
fn a_graphs_nodes_count_like_any_launch() {
    let node = |kernel, start_ns| {
        flagged(dispatch(kernel, start_ns, start_ns + 500), |flags| flags.in_graph = true)
    };
    let folder = record(&["step", "node"], |producer| {
        producer.run(0, 0, &[dispatch(0, 0, 900), node(0, 1000), node(1, 1500), node(0, 2000)]);
    });
    assert_eq!(typical(&folder), Some(("step".into(), 2, None)));
    let node = Typical::of(&Recording::open(&[&folder]).unwrap(), 1).unwrap();
    assert_eq!((node.nth, node.groups.is_some()), (1, true));
}

#[test]
fn a_counter_in_the_constants_does_not_make_the_slowest_typical() {
    let counters = [[1], [2], [3], [4], [5]];
    let durations = counters.iter().zip([100, 900, 300, 200, 400]);
    let commands: Vec<_> = durations.map(|(counter, ns)| shaped(0, counter, ns)).collect();
    let folder = record(&["step"], |producer| producer.run(0, 0, &commands));
    assert_eq!(typical(&folder), Some(("step".into(), 3, None)));
}

#[test]
fn of_a_long_names_ids_the_costliest_shapes_is_given() {
    let name = "a".repeat(500);
    let folder = record(&[&name, &name], |producer| {
        producer.run(0, 0, &[shaped(0, b"", 50), shaped(1, b"", 900), shaped(1, b"", 900)]);
    });
    let recording = Recording::open(&[&folder]).unwrap();
    let Typical { pattern, nth, .. } = Typical::of(&recording, 0).unwrap();
    assert_eq!((&*pattern, nth), ("00000002", 1));
}
