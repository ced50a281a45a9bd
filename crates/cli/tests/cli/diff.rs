//! `gpulap diff`.

use gpulap_synthetic::{
    Producer, START_NS, dispatch, kernel, process, rank, raw_dispatch, reshaped, untimed,
};
use gpulap_trace::record::{Clock, Device, Kernel, Process, Untimed};
use serde_json::{Value, json};

use crate::Ran;
use crate::test_dir::TestDir;

/// A kernel's name, its short id, its number of dispatches, and the nanoseconds that each takes.
type Work<'a> = (&'a str, u64, u64, u64);

struct Runs {
    dir: TestDir,
    random: fastrand::Rng,
    /// A dispatch takes up to this many percent longer.
    jitter: u64,
    clock: Clock,
    device: Option<Device>,
    process: Process,
}

impl Runs {
    fn new() -> Self {
        let dir = TestDir::new();
        let random = fastrand::Rng::with_seed(3);
        Self { dir, random, jitter: 0, clock: Clock::Shader, device: None, process: process(1) }
    }

    fn record(&mut self, name: &str, work: &[Work<'_>]) -> &mut Self {
        let mut producer = Producer::new(&self.dir.path(name), &self.process, &[""; 0]);
        self.device.iter().for_each(|device| producer.encoder.catalog(device));
        let mut now_ns = 0;
        for (index, &(name, id, count, ns)) in (0..).zip(work) {
            producer.encoder.catalog(&Kernel { id: id << 32, ..kernel(index, name) });
            for _ in 0..count {
                let start_ns = now_ns;
                now_ns += ns + self.random.u64(..=ns * self.jitter / 100);
                let ticks = [START_NS + start_ns, START_NS + now_ns];
                producer.run(0, start_ns, &[raw_dispatch(index, Ok(self.clock), ticks)]);
            }
        }
        producer.close();
        self
    }

    fn diff(&self, arguments: &str) -> Ran {
        self.dir.gpulap(&format!("diff {arguments}"))
    }
}

fn rows(diff: &Value, fields: &str) -> Value {
    let pick = |row: &Value| fields.split(' ').map(|it| row.get(it).expect(it).clone()).collect();
    diff["kernels"].as_array().unwrap().iter().map::<Value, _>(pick).collect()
}

fn before_and_after() -> Runs {
    let mut runs = Runs::new();
    let old = [("a", 1, 40, 1000), ("b", 2, 40, 4000), ("c", 3, 10, 500), ("gone", 4, 5, 100)];
    let new = [("a", 9, 40, 1500), ("b", 2, 20, 1000), ("d|`", 3, 10, 505), ("new", 5, 1, 100)];
    runs.record("old", &old).record("new", &new);
    runs
}

#[test]
fn kernels_match_by_name_and_then_by_id() {
    let diff = before_and_after().diff("old new --format json").json(0);
    let expected = json!([
        ["a", "a", "name", "slower", 1000, 1500, 40, 40, 60_000],
        ["b", "b", "name", "faster", 4000, 1000, 40, 20, 20_000],
        ["new", null, null, "appeared", null, 100, 0, 1, 100],
        ["gone", "gone", null, "vanished", 100, null, 5, 0, null],
        ["d|`", "c", "id", "same", 500, 505, 10, 10, 5050],
    ]);
    let fields = "name old_name matched_by verdict old_median_ns new_median_ns old_count new_count \
                  new_total_ns";
    assert_eq!(rows(&diff, fields), expected);
    let changes = rows(&diff, "change median_change count_change total_change");
    assert_eq!(changes[0], json!([0.5, 0.5, 0.0, 0.5]));
    assert_eq!(changes[1], json!([-0.75, -0.75, -0.5, -0.875]));
    let whole =
        [&diff["schema"], &diff["old"]["total_ns"], &diff["gate"], &diff["workloads_differ"]];
    assert_eq!(json!(whole), json!([1, 205_500, null, true]));
}

#[test]
fn a_kernel_is_matched_once_and_by_any_of_its_variants() {
    let mut runs = Runs::new();
    runs.record("old", &[("a", 1, 3, 10), ("b", 2, 3, 900), ("b", 3, 3, 10)]);
    runs.record("new", &[("a", 2, 3, 10), ("x", 1, 3, 10), ("y", 3, 3, 10), ("z", 3, 3, 10)]);
    let mut pairs = rows(&runs.diff("old new --format json").json(0), "name old_name");
    pairs.as_array_mut().unwrap().sort_by_key(Value::to_string);
    assert_eq!(pairs, json!([["a", "a"], ["x", null], ["y", "b"], ["z", null]]));
}

#[test]
fn every_format_has_the_rows_and_keeps_the_status() {
    let runs = before_and_after();
    let gated = |format| runs.diff(&format!("old new --fail-above 10% --format {format}"));
    let reason = "1 kernel is over 10% slower: a (+50.0%).";
    let headline = "5 kernels: 1 slower, 1 faster, 1 same, 1 appeared, 1 vanished.";
    gated("table").assert_says(1, &["40 → 20", headline, reason]);
    let row =
        "| `a` | slower | +50.0% | 2.9% | 1.00 µs | 1.50 µs | 40 | 40.0 µs | 60.0 µs | +50.0% |";
    gated("markdown").assert_says(1, &[row, r"| `` d\|` `` | same |", headline, reason]);
    gated("csv").assert_says(1, &["\nb,faster,-0.75,", reason]);
    let gate = json!({"fail_above_percent": 10.0, "outcome": "failed", "reason": reason});
    assert_eq!(gated("json").json(1)["gate"], gate);
    runs.diff("old new --fail-above 60").assert_says(0, &["Passed."]);
    runs.diff("old new --kernel b").assert_says(0, &["1 kernel: 1 faster."]);
    runs.diff("old new --until 5us").assert_says(0, &["1 kernel: 1 slower.", "5 → 4"]);
}

#[test]
fn noise_does_not_trip_the_gate_or_hide_a_large_change() {
    let mut runs = Runs { jitter: 60, ..Runs::new() };
    let names: Vec<_> = (0..40).map(|number| format!("k{number}")).collect();
    let mut work: Vec<Work<'_>> =
        (1..).zip(&names).map(|(n, it)| (&**it, n, n * 4, 1000)).collect();
    runs.record("old", &work).record("again", &work);
    let again = runs.diff("old again --fail-above 5 --format json").json(0);
    let verdicts = rows(&again, "verdict").to_string();
    assert!(!verdicts.contains("slower") && !verdicts.contains("faster"), "{verdicts}");
    // With a limit of 0%, noise always leaves the gate undecided.
    runs.diff("old again --fail-above 0").assert_says(2, &["may take over 0% longer"]);
    work[30].3 = 1400;
    runs.record("new", &work);
    runs.diff("old new --fail-above 20").assert_says(1, &["1 kernel is over 20% slower: k30"]);
}

#[test]
fn more_work_trips_the_gate_though_no_kernel_is_slower() {
    let mut runs = Runs::new();
    runs.record("old", &[("a", 1, 20, 1000)]).record("twice", &[("a", 1, 40, 1000)]);
    runs.record("added", &[("a", 1, 20, 1000), ("b", 2, 1, 9000)]);
    for new in ["twice", "added"] {
        runs.diff(&format!("old {new} --fail-above 30")).assert_says(1, &["All kernels together"]);
        runs.diff(&format!("{new} old --fail-above 30")).assert_says(2, &["The workloads differ"]);
    }
}

#[test]
fn no_kind_of_regression_passes() {
    let mut runs = Runs { jitter: 2, ..Runs::new() };
    let steady = |count| ("a", 1, count, 10_000);
    runs.record("old", &[steady(2000), ("solve", 2, 1, 1_000_000)]);
    for (name, work, solve_ns, status, words) in [
        ("extra", &[steady(2000), ("a", 1, 100, 1_000_000)][..], 1, 1, "over 5% slower: a"),
        ("phase", &[steady(1100), ("a", 1, 900, 15_000)], 1, 1, "over 5% slower: a"),
        ("skewed", &[steady(2000), ("b", 3, 90, 10), ("b", 3, 10, 900_000)], 1, 1, "All kernels"),
        ("brief", &[steady(1950), ("a", 1, 50, 100_000)], 1, 2, "may take over 5% longer"),
        ("once", &[steady(2000)], 10, 2, "may take over 5% longer"),
    ] {
        runs.record(name, &[work, &[("solve", 2, 1, solve_ns * 1_000_000)]].concat());
        runs.diff(&format!("old {name} --fail-above 5")).assert_says(status, &[words]);
    }
    let brief = runs.diff("old brief --kernel a --format json").json(0);
    assert_eq!(rows(&brief, "verdict"), json!([["inconclusive"]]));
}

#[test]
fn one_slow_rank_fails_though_the_total_hardly_moves() {
    let mut runs = Runs::new();
    for number in 0..16 {
        runs.process = rank(number);
        runs.record("old", &[("a", 1, 50, 1000)]);
        runs.record("new", &[("a", 1, 50, if number == 7 { 1500 } else { 1000 })]);
    }
    let reason = "The slowest rank's kernels take over 5% longer: +50.0%";
    runs.diff("old new --fail-above 5").assert_says(1, &["(+3.1%)", reason]);
}

#[test]
fn a_slow_rank_or_process_fails_though_another_has_more_work() {
    for (has_ranks, subject) in [(true, "of rank 7"), (false, "of one process or GPU")] {
        let mut runs = Runs::new();
        for number in 0..16 {
            runs.process = if has_ranks { rank(number) } else { process(number + 1) };
            for (side, ns) in [("old", 1000), ("new", if number == 7 { 1500 } else { 1000 })] {
                let work = [("a", 1, 50, ns), ("evaluate", 2, 50, 1000)];
                runs.record(side, if number == 0 { &work } else { &work[..1] });
            }
        }
        runs.diff("old new --fail-above 5").assert_says(1, &[subject, "longer: +50.0%"]);
    }
}

#[test]
fn an_edit_of_a_kernel_with_a_generated_name_is_compared_with_its_original() {
    let mut runs = Runs::new();
    let large = ("k@00000001", 1, 50, 24_000);
    runs.record("old", &[large, ("k@00000002", 2, 50, 1000), ("k@00000003", 3, 50, 10)]);
    runs.record("new", &[large, ("k@00000009", 9, 50, 2000), ("k@00000008", 8, 50, 10)]);
    let diff = runs.diff("old new --fail-above 5 --format json").json(1);
    let edit = json!(["k@00000009", "k@00000002", "order", "slower"]);
    assert_eq!(rows(&diff, "name old_name matched_by verdict")[0], edit);
}

#[test]
fn several_runs_of_each_version_measure_the_noise() {
    let mut runs = Runs::new();
    for (side, durations) in [
        ("steady", [1000, 1001, 999]),
        ("later", [1015, 1016, 1014]),
        ("wild", [800, 1000, 1250]),
        ("unlucky", [1250, 1000, 1240]),
    ] {
        for (number, ns) in (1..).zip(durations) {
            runs.record(&format!("{side}{number}"), &[("a", 1, 20, ns), ("once", 2, 1, ns * 9)]);
        }
    }
    let diff = |old, new, flags| {
        runs.diff(&format!("--old {old}1 {old}2 {old}3 --new {new}1 {new}2 {new}3 {flags}"))
    };
    // With one run of each version, "later" would be called the same and "unlucky" slower.
    let later = diff("steady", "later", "--fail-above 0.5 --format json").json(1);
    let expected = json!([["slower", 1000, 20], ["slower", 9000, 1]]);
    assert_eq!(rows(&later, "verdict old_median_ns new_count"), expected);
    assert_eq!(later["old"]["recordings"], 3);
    let said = ["2 inconclusive", "measured between 3 old and 3 new runs", "Record more runs"];
    diff("wild", "unlucky", "--fail-above 5").assert_says(2, &said);
    diff("steady", "later", "--fail-above 5").assert_says(0, &["Passed"]);
    runs.diff("--old wild1 ./wild1 --new wild2").assert_refusal(2, "given twice");
    runs.diff("--old wild1 wild2").assert_says(2, &["--new"]);
}

#[test]
fn a_run_that_did_less_work_does_not_pass() {
    let mut runs = Runs::new();
    runs.record("old", &[("a", 1, 20, 1000), ("b", 2, 20, 3000)]);
    runs.record("new", &[("a", 1, 20, 1000)]);
    runs.diff("old new").assert_says(0, &["Warning: The workloads differ: 1 kernel vanished."]);
    runs.diff("old new --fail-above 5").assert_says(2, &["took about 75.0% of the old time"]);
    runs.diff("old new --fail-above 5 --kernel a").assert_says(0, &["Passed"]);
}

#[test]
fn a_kernel_that_lost_its_large_grids_is_not_called_faster() {
    let runs = Runs::new();
    for (name, grids) in [("old", &[1, 64, 64][..]), ("new", &[1])] {
        let mut producer = Producer::new(&runs.dir.path(name), &process(1), &["a"]);
        for (start_ns, size) in (0..).step_by(10_000).zip(grids.repeat(20)) {
            let timed = dispatch(0, start_ns, start_ns + 100 * u64::from(size));
            producer.run(0, start_ns, &[reshaped(timed, Some([size, 1, 1]), &[])]);
        }
        producer.close();
    }
    let said = ["1 kernel: 1 inconclusive.", "Undecided. The workloads differ"];
    runs.diff("old new --fail-above 5").assert_says(2, &said);
}

#[test]
fn added_dispatches_count_though_their_times_were_lost() {
    let mut runs = Runs::new();
    runs.record("old", &[("a", 1, 20, 1000)]);
    let mut producer = Producer::new(&runs.dir.path("new"), &process(1), &["a"]);
    producer.run(0, 0, &Vec::from_iter((0..20).map(|n| dispatch(0, n * 1000, n * 1000 + 1000))));
    producer.run(0, 20_000, &[untimed(0, Untimed::NoRoom); 10]);
    producer.close();
    runs.diff("old new --fail-above 5").assert_says(1, &["take over 5% longer: +50.0%"]);
}

#[test]
fn a_gate_that_could_not_fail_does_not_pass() {
    let mut runs = Runs::new();
    runs.record("a", &[("a", 1, 20, 1000)]).record("b", &[("b", 2, 20, 1000)]);
    runs.record("empty", &[]).record("brief", &[("a", 1, 2, 1000)]);
    for (arguments, words) in [
        ("a empty", "The new recording has no dispatch"),
        ("empty empty", "The old recording has no dispatch"),
        ("a b", "share no kernel"),
        ("a a --kernel b", "no kernel that matches --kernel"),
    ] {
        runs.diff(arguments).assert_says(0, &["Warning: ", words]);
        runs.diff(&format!("{arguments} --fail-above 5")).assert_says(2, &["Undecided.", words]);
    }
    runs.diff("brief brief --fail-above 5").assert_says(2, &["inconclusive", "Record longer runs"]);
    runs.diff("a missing").assert_refusal(2, "cannot read the recording missing");
    for percent in ["-1", "nan", "inf", "five"] {
        runs.diff(&format!("a a --fail-above {percent}")).assert_says(2, &["a number from 0 up"]);
    }
}

#[test]
fn another_device_or_timing_method_gets_a_warning() {
    let mut runs = Runs::new();
    runs.record("old", &[("a", 1, 20, 1000)]);
    let name = "<b>CPU</b>".into();
    runs.device = Some(Device { name, tick_ns: 1.0, software: true, ..Device::default() });
    runs.clock = Clock::Timestamp;
    runs.record("new", &[("a", 1, 20, 1200)]);
    let said = [
        r"The devices differ (Made-up GPU, then \<b\>CPU\</b\>)",
        "The timing methods differ for 1 kernel (shader, then timestamp)",
        "A software device's times",
        "| `a` | inconclusive | +20.0% |",
        "All kernels together may take over 5% longer: +20.0% (-20.0% to +80.0%)",
    ];
    runs.diff("old new --fail-above 5 --format markdown").assert_says(2, &said);
    assert!(runs.diff("old new --format csv").stderr.contains("The devices differ"));
}

#[test]
fn the_gate_does_not_pass_a_run_that_was_cut_short() {
    let mut runs = Runs::new();
    runs.record("old", &[("a", 1, 40, 1000)]).record("new", &[("a", 1, 40, 1000)]);
    runs.diff("old new --fail-above 5").assert_says(0, &["Passed"]);
    let stream = runs.dir.path("new/1.stream");
    std::fs::write(&stream, [std::fs::read(&stream).unwrap(), b"torn".into()].concat()).unwrap();
    runs.diff("old new --fail-above 5").assert_says(2, &["The new recording is incomplete"]);
    runs.diff("new old --fail-above 5").assert_says(2, &["The old recording is incomplete"]);
}

#[test]
fn a_page_never_replaces_a_stream() {
    let runs = before_and_after();
    runs.diff("old new --html new/1.stream --force").assert_refusal(2, "part of the recording");
}
