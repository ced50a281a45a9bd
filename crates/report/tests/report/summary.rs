//! Busy and idle time, the cost of measuring, and work that never finished.

use std::collections::BTreeSet;

use gpulap_report::Request;
use gpulap_synthetic::{Producer, dispatch, flagged, process, untimed};
use gpulap_trace::record::{Clock, DeviceLost, Overhead, Untimed};
use gpulap_trace::write::{Command, Submission};
use serde_json::{Value, json};

use crate::{assert_says, json, pick, pick_each, record, table};

const CAUSES: &str = "barrier_ns within_submission_ns host_ns queued_ns untimed_ns";

fn summary(run: impl FnOnce(&mut Producer)) -> Value {
    json(record(&["a", "b", "c"], run), &Request::default())
}

fn behind_barrier(command: Command<'_>) -> Command<'_> {
    flagged(command, |flags| flags.after_barrier = true)
}

#[test]
fn busy_time_is_the_union_over_overlapping_queues() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut covered = BTreeSet::new();
    let report = summary(|producer| {
        // One long submission beside thousands of short ones, none of them in order.
        for (queue, length) in [(0, 9000), (1, 3)] {
            for first in (0..9000).step_by(length) {
                let command = |number| {
                    let start = 30 * number as u64 + random.u64(..200);
                    let end = start + random.u64(..25);
                    covered.extend(start..end);
                    dispatch(0, start, end)
                };
                producer.run(queue, 0, &Vec::from_iter((first..first + length).map(command)));
            }
        }
    });
    assert_eq!(report["busy_ns"], covered.len());
    assert_eq!(report["dispatches"], 18_000);
}

#[test]
fn every_gap_has_a_cause() {
    let folder = record(&["a", "b", "c"], |producer| {
        let after_draws = flagged(dispatch(0, 420, 500), |flags| flags.after_other_work = true);
        producer.run(
            0,
            0,
            &[dispatch(0, 100, 200), behind_barrier(dispatch(1, 250, 400)), after_draws],
        );
        let skipped = untimed(1, Untimed::Filtered);
        producer.run(0, 1500, &[dispatch(2, 1530, 1600), skipped, dispatch(2, 1610, 1700)]);
    });
    let report = json(&folder, &Request::default());
    assert_eq!(pick(&report, "busy_ns span_ns bound"), json!([490, 1600, "host"]));
    assert_eq!(pick(&report["idle"], CAUSES), json!([50, 0, 1000, 30, 10]));
    assert_eq!(report["idle"]["other_work_ns"], 20);
    assert_eq!(
        pick_each(&report["idle"]["largest_gaps"], "start_ns duration_ns cause after before"),
        json!([
            [500, 1030, "host", "a", "c"],
            [200, 50, "barrier", "a", "b"],
            [400, 20, "other_work", "b", "a"],
            [1600, 10, "untimed", "c", "c"],
        ])
    );
    let table = table(&folder, &Request::default());
    assert_says(
        &table,
        "GPU busy at least 490 ns of 1.60 µs elapsed (30.6%). CPU-bound: the GPU spends the largest share of the time waiting for work.",
    );
    assert_says(&table, "Idle 1.08 µs:");
    assert_says(&table, "Untimed 30 ns:");
    assert_says(&table, "1.03 µs  at 500 ns (host): a → c");
}

#[test]
fn a_barrier_is_blamed_even_if_a_later_dispatch_starts_first() {
    let commands =
        [dispatch(0, 0, 10), behind_barrier(dispatch(1, 105, 120)), dispatch(2, 100, 110)];
    let report = summary(|producer| producer.run(0, 0, &commands));
    assert_eq!(pick(&report["idle"], CAUSES), json!([90, 0, 0, 0, 0]));
    assert_eq!(report["bound"], "barriers");
}

#[test]
fn a_gap_far_beyond_the_devices_barrier_is_a_stall() {
    let with_gap = |barrier_ns, gap_ns: u64| {
        let report = summary(|producer| {
            producer.encoder.catalog(&Overhead { barrier_ns, ..Overhead::default() });
            let next = behind_barrier(dispatch(1, 10 + gap_ns, 20 + gap_ns));
            producer.run(0, 0, &[dispatch(0, 0, 10), next]);
        });
        json!([report["bound"], report["idle"]["barrier_ns"], report["idle"]["stall_ns"]])
    };
    assert_eq!(with_gap(2000.0, 900_000), json!(["barriers", 900_000, 0]));
    assert_eq!(with_gap(2000.0, 3_000_000), json!(["stalls", 0, 3_000_000]));
    assert_eq!(with_gap(50_000.0, 3_000_000), json!(["barriers", 3_000_000, 0]));
}

#[test]
fn gaps_that_draws_may_fill_give_no_verdict_unless_nothing_was_submitted() {
    let late = flagged(dispatch(0, 900, 910), |flags| flags.after_other_work = true);
    let within = summary(|producer| {
        producer.run(0, 0, &[dispatch(0, 0, 10), behind_barrier(late)]);
    });
    assert_eq!(within["bound"], "unknown");
    for (submitted_ns, bound) in [(5, "unknown"), (890, "host")] {
        let report = summary(|producer| {
            producer.run(0, 0, &[dispatch(0, 0, 10)]);
            producer.run(0, submitted_ns, &[late]);
        });
        assert_eq!(report["bound"], bound);
    }
}

#[test]
fn a_run_that_is_mostly_untimed_gets_no_verdict() {
    let commands = [dispatch(0, 0, 10), untimed(1, Untimed::NotSampled), dispatch(0, 900, 910)];
    assert_eq!(summary(|producer| producer.run(0, 0, &commands))["bound"], "unknown");
}

#[test]
fn the_cost_of_measuring_counts_a_shared_timestamp_once() {
    let stamped =
        |start, end| flagged(dispatch(0, start, end), |flags| flags.clock = Ok(Clock::Timestamp));
    let report = summary(|producer| {
        let [shader_ns, timestamp_ns, harvest_ns, barrier_ns] = [1.0, 100.0, 10_000.0, 80.0];
        let overhead = Overhead { device: 0, shader_ns, timestamp_ns, harvest_ns, barrier_ns };
        producer.encoder.catalog(&overhead);
        producer.run(
            0,
            0,
            &[stamped(0, 100), behind_barrier(stamped(100, 200)), stamped(250, 300)],
        );
        producer.run(0, 0, &[dispatch(1, 300, 400), dispatch(1, 400, 500)]);
    });
    assert_eq!(report["overhead"], json!({"device_ns": 10_502, "host_ns": 400}));
    assert_eq!(report["idle"]["barriers_in_kernels_ns"], 80);
}

#[test]
fn isolation_is_a_method_of_its_own() {
    let isolated = flagged(dispatch(0, 0, 10), |flags| flags.isolated = true);
    assert_eq!(summary(|producer| producer.run(0, 0, &[isolated]))["timing"], "isolated");
}

#[test]
fn a_killed_programs_last_submission_is_named_but_not_called_a_certain_hang() {
    let folder = tempfile::tempdir().unwrap();
    let mut producer = Producer::new(folder.path(), &process(41), &["fine", "spin", "next"]);
    producer.run(0, 0, &[dispatch(0, 0, 10)]);
    producer.submit(0, 20, &[1, 0]);
    producer.submit(0, 30, &[2]);
    producer.abandon();

    let report = json(&folder, &Request::default());
    assert_eq!(pick(&report, "complete dispatches"), json!([false, 1]));
    assert_eq!(
        pick_each(
            &report["unfinished"],
            "submission state kernels later_submissions later_kernels"
        ),
        json!([[2, "uncollected", ["fine", "spin"], 1, ["next"]]])
    );
    assert_says(&table(&folder, &Request::default()), "it hung, or the recording ended before");
}

#[test]
fn a_lost_device_names_the_submission_that_never_finished() {
    let report = summary(|producer| {
        producer.run(1, 0, &[dispatch(0, 0, 10)]);
        let submission = Submission { unfinished: true, ..producer.submit(1, 20, &[1]) };
        producer.encoder.submission(submission).command(&untimed(1, Untimed::Unfinished));
        producer.encoder.catalog(&DeviceLost::default());
    });
    assert_eq!(
        pick_each(&report["unfinished"], "queue submission state kernels later_submissions"),
        json!([[1, 2, "device_lost", ["b"], 0]])
    );
    assert_eq!(
        report["warnings"][1],
        "Submission 2 on queue 1 of process 41 never finished: the device was lost. Its kernels: b."
    );
}
