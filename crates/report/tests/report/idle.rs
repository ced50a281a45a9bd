//! Where the host was while the GPU was idle, and pauses, which are not idle time.

use std::time::Duration;

use gpulap_report::{Leaderboard, Request, Screen, View};
use gpulap_synthetic::{Producer, START_NS, dispatch, from_stack, process, rank};
use gpulap_trace::read::Follower;
use gpulap_trace::record::{Pause, Process, WaitReason};
use serde_json::json;
use tempfile::TempDir;

use crate::{assert_says, json, pick, pick_each, record, table, view};

const HOST: &str = "host_activity synchronize_ns copy_ns compile_ns allocate_ns own_code_ns call";

/// Three steps on a CUDA stream. Each launches two kernels and reads a result. The second step
/// first loads a module.
fn training() -> TempDir {
    record(&["gemm", "loss"], |producer| {
        let [forward, loss, item] =
            [5, 6, 7].map(|line| producer.stack(&[("step", "/a/t.py", line)]));
        for at in [0, 10_000, 13_000] {
            let launches = [
                (at, from_stack(forward, dispatch(0, at + 100, at + 600))),
                (at + 50, from_stack(loss, dispatch(1, at + 610, at + 1000))),
            ];
            producer.launch(0, &launches);
            producer.wait(
                WaitReason::Synchronize,
                "cuStreamSynchronize",
                item,
                [at + 90, at + 1020],
            );
        }
        producer.wait(WaitReason::Compile, "cuModuleLoadData", forward, [2000, 9000]);
        producer.wait(WaitReason::Copy, "cuMemcpyHtoD", forward, [9100, 9200]);
    })
}

#[test]
fn the_gaps_of_a_cuda_stream_have_causes_and_lines() {
    let folder = training();
    let report = json(&folder, &Request::default());
    let idle = &report["idle"];
    assert_eq!(report["bound"], "host");
    assert_eq!(
        pick(idle, "host_ns queued_ns barrier_ns unexplained_ns"),
        json!([11_000, 200, 30, 0])
    );
    let gaps = &idle["largest_gaps"];
    assert_eq!(
        pick(&gaps[0], HOST),
        json!(["compile", 30, 100, 7000, 0, 1970, "cuModuleLoadData"])
    );
    assert_eq!(pick(&gaps[1], HOST), json!(["own_code", 30, 0, 0, 0, 2070, "cuStreamSynchronize"]));
    let lines = ["after", "call", "before"].map(|it| &gaps[1][format!("{it}_frames")][0]["line"]);
    assert_eq!(json!(lines), json!([6, 7, 5]));
    assert_eq!(json(&folder, &view(View::Gaps))["gaps"][1], gaps[1]);

    let details = "\
2.10 µs  at 11.0 µs (host): loss → gemm
           after  t.py:6 in step
            host  98.6% in its own code, 1.4% synchronizing; longest call: cuStreamSynchronize
            call  t.py:7 in step
          before  t.py:5 in step
";
    assert_says(&table(&folder, &Request::default()), details);
    assert_says(&table(&folder, &view(View::Gaps)), "76.9% compiling or loading");
}

#[test]
fn the_lines_that_wait_are_counted() {
    let folder = training();
    let fields = "function reason count total_ns max_ns caller_line";
    let rows = json!([
        ["cuStreamSynchronize", "synchronize", 3, 2790, 930, 7],
        ["cuModuleLoadData", "compile", 1, 7000, 7000, 5],
        ["cuMemcpyHtoD", "copy", 1, 100, 100, 5],
    ]);
    let report = json(&folder, &view(View::Waits));
    assert_eq!(pick_each(&report["waits"], fields), rows);
    assert_eq!(pick_each(&report["idle"]["frequent_waits"], fields), json!([rows[0], rows[2]]));
    let printed = table(&folder, &Request::default());
    assert_says(&printed, "2.79 µs  in 3 calls of cuStreamSynchronize from t.py:7 in step");
}

#[test]
fn a_busy_run_does_not_dwell_on_its_gaps() {
    let folder = record(&["gemm"], |producer| {
        let stack = producer.stack(&[("step", "/a/t.py", 5)]);
        let launch = |at| (at, from_stack(stack, dispatch(0, at, at + 990)));
        producer.launch(0, &[launch(0), launch(1000)]);
        producer.wait(WaitReason::Synchronize, "cuCtxSynchronize", stack, [1, 995]);
    });
    assert!(!table(&folder, &Request::default()).contains("cuCtxSynchronize"));
}

#[test]
fn calls_of_several_threads_count_once_and_those_of_other_processes_not_at_all() {
    let folder = record(&["gemm"], |producer| {
        producer.launch(0, &[(0, dispatch(0, 0, 100)), (1100, dispatch(0, 1100, 1200))]);
        for times_ns in [[700, 900], [200, 400], [300, 500]] {
            producer.wait(WaitReason::Allocate, "cuMemAlloc", 0, times_ns);
        }
        producer.wait(WaitReason::Synchronize, "cuEventSynchronize", 0, [0, 800]);
    });
    let mut other = Producer::new(folder.path(), &process(2), &["gemm"]);
    other.wait(WaitReason::Compile, "cuModuleLoad", 0, [0, 5000]);
    other.close();
    let mut silent = Producer::new(folder.path(), &process(3), &["gemm"]);
    silent.launch(0, &[(1300, dispatch(0, 1300, 1400))]);
    silent.close();
    let expected = json!([
        ["allocate", 300, 0, 0, 500, 200, "cuMemAlloc"],
        [null, null, null, null, null, null, null],
    ]);
    assert_eq!(pick_each(&json(&folder, &view(View::Gaps))["gaps"], HOST), expected);
}

#[test]
fn a_pause_is_neither_idle_nor_elapsed() {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..2 {
        let mut producer = Producer::new(folder.path(), &rank(number), &["gemm"]);
        producer.pause(0, Some(1_000_000));
        for at in [1_000_000, 5_000_000] {
            // The last two are submitted before the pause, and run during it.
            let launch =
                |at_ns, start_ns| (at + at_ns, dispatch(0, at + start_ns, at + start_ns + 100));
            producer.launch(0, &[launch(100, 100), launch(300, 300), launch(310, 410)]);
            producer.pause(at + 320, (at == 1_000_000).then_some(5_000_000));
        }
        producer.close();
    }
    // A process that never resumes does not pause the others.
    let mut helper = Producer::new(folder.path(), &process(7), &["gemm"]);
    helper.pause(0, None);
    helper.close();

    let report = json(&folder, &Request::default());
    assert_eq!(
        pick(&report, "busy_ns span_ns paused_ns bound"),
        json!([600, 820, 4_999_680, "kernels"])
    );
    assert_eq!(report["idle"]["largest_gaps"][0]["duration_ns"], 100);
    for (rows, request) in [("queues", view(View::Queues)), ("ranks", view(View::Ranks))] {
        assert_eq!(pick_each(&json(&folder, &request)[rows], "span_ns"), json!([[820], [820]]));
    }
    let printed = table(&folder, &Request::default());
    assert_says(&printed, "Recording was paused for 5.00 ms in 2 pauses, and from 5.00 ms on.");
}

#[test]
fn a_process_that_starts_after_a_pause_is_not_late_by_that_pause() {
    let folder = record(&["gemm"], |producer| {
        producer.launch(0, &[(0, dispatch(0, 0, 100))]);
        producer.pause(200, None);
    });
    let late = Process { opened_ns: START_NS + 9000, ..process(2) };
    let mut producer = Producer::new(folder.path(), &late, &["gemm"]);
    producer.launch(0, &[(9500, dispatch(0, 9500, 9600))]);
    producer.close();
    assert_eq!(json(&folder, &Request::default())["span_ns"], 200);
}

#[test]
fn the_live_table_says_when_recording_is_paused() {
    let folder = tempfile::tempdir().unwrap();
    let mut follower = Follower::from_now(folder.path());
    let mut producer = Producer::new(folder.path(), &process(1), &["gemm"]);
    let mut board = Leaderboard::default();
    let mut headline = |producer: &mut Producer| {
        producer.flush();
        board.add(&follower.news());
        let mut out = Vec::new();
        board.write(Duration::from_secs(1), 1, Screen::default(), &mut out).unwrap();
        board.next_lap();
        String::from_utf8(out).unwrap()
    };
    producer.pause(0, None);
    assert_says(&headline(&mut producer), "is paused; 0 dispatches so far");
    assert_says(&headline(&mut producer), "is paused");
    producer.encoder.catalog(&Pause { at_ns: START_NS + 50, ends: true });
    assert_says(&headline(&mut producer), "0 dispatches took");
    let stack = producer.stack(&[("step", "/a/t.py", 5)]);
    producer.run(0, 100, &[from_stack(stack, dispatch(0, 100, 200))]);
    producer.pause(300, None);
    assert_says(&headline(&mut producer), "1 dispatch took 100 ns");
    assert_says(&headline(&mut producer), "is paused; 1 dispatch so far");
}
