//! How `gpulap bench` measures one kernel, and what it prints.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::run;
use super::test_dir::{SHORT_RUN, TestDir, each, entry_point, number, wgsl};

/// A kernel that updates its input in place, so that any repeat changes the result.
const STEP: &str = "step.wgsl --groups 4 --input 256xu32=1";

fn dir() -> TestDir {
    TestDir::new().with("step.wgsl", wgsl("u32", "a[i] += 1;"))
}

/// A benchmark's JSON, and for each kernel that it has run, the repeats of each dispatch in order.
fn recorded(dir: &TestDir, flags: &str) -> (Value, BTreeMap<String, Vec<u64>>) {
    let mut record = dir.command("record -q --force -o run.lap --");
    // With its work given, the kernel is not run again to count it.
    let arguments = format!("bench {STEP} {SHORT_RUN} --bytes 1 --flops 1 --format json {flags}");
    let report = run(record.arg(env!("CARGO_BIN_EXE_gpulap")).args(arguments.split_whitespace()));
    let rows = dir.gpulap("report run.lap --view dispatches --format json").json(0);
    let mut repeats = BTreeMap::<String, Vec<u64>>::new();
    for row in rows["executions"].as_array().unwrap() {
        let kernel = row["kernel"].as_str().unwrap().into();
        repeats.entry(kernel).or_default().push(row["repeats"].as_u64().unwrap());
    }
    (report.json(0), repeats)
}

#[test]
fn json_has_the_median_within_its_interval_and_its_spread() {
    let report = dir().json(STEP, 0);
    assert_eq!([&report["schema"], &report["mode"]], [&json!(1), &json!("batch")]);
    assert_eq!(report["device"], gpulap::Device::open("default").unwrap().name());
    assert!(report["batch"].as_u64().unwrap().is_power_of_two());
    assert!(number(&report["empty_ns"]) > 0.0);
    assert_eq!(each(&report, "name"), json!(["baseline"]));
    assert_eq!(each(&report, "verdict"), json!(["baseline"]));
    for unknown in ["outputs_match", "speedup", "flops_per_second"] {
        assert_eq!(each(&report, unknown), json!([null]), "{unknown}");
    }
    let field = |name: &str| number(&report["variants"][0][name]);
    let bytes = field("bytes_per_second") * field("median_ns") / 1e9;
    assert!((bytes - 32.0).abs() < 0.5, "it reads and writes 4 words, not {bytes} bytes");
    for rising in [["ci_low_ns", "median_ns", "ci_high_ns"], ["p25_ns", "median_ns", "p75_ns"]] {
        let times = [&["min_ns"][..], &rising, &["max_ns"]].concat();
        assert!(times.into_iter().map(field).is_sorted(), "{report}");
    }
    assert!(field("min_ns") > 0.0 && field("cpu_ns") > 0.0 && field("outliers") < field("samples"));
}

#[test]
fn csv_has_the_fields_of_json() {
    let dir = dir();
    let arguments = format!("{STEP} --against step.wgsl?groups=2");
    let ran = dir.bench(&format!("{arguments} --format csv"));
    let rows: Vec<_> = ran.stdout.lines().map(|line| Vec::from_iter(line.split(','))).collect();
    let report = dir.json(&arguments, 1);
    let mut fields: Vec<_> = report["variants"][0].as_object().unwrap().keys().collect();
    fields.retain(|field| !rows[0].contains(&field.as_str()));
    assert_eq!(fields, ["explanation", "mismatches"]);
    assert_eq!(rows[0][..5], ["name", "outputs_match", "median_ns", "ci_low_ns", "ci_high_ns"]);
    assert_eq!(rows[2][..7], ["step.wgsl?groups=2", "false", "", "", "", "0", "wrong"]);
    assert!(ran.status == 1 && rows.len() == 3 && ran.stderr.contains("2 of 256"), "{ran:?}");
}

#[test]
fn the_table_says_how_it_measured_and_fits_the_terminal() {
    let arguments = format!("bench {STEP} {SHORT_RUN} --batch 8 --bytes 1k --flops 1k");
    let at = |width: &str| run(dir().command(&arguments).env("COLUMNS", width));
    let phrases = ["Outliers", "CPU", "Of copy", "FLOP/s", "warm cache, 8", "An empty dispatch"];
    at("200").assert_says(0, &phrases);
    let narrow = at("60");
    narrow.assert_says(0, &["Median"]);
    assert!(narrow.stdout.lines().all(|line| line.chars().count() <= 60), "{}", narrow.stdout);
}

#[test]
fn rates_follow_from_the_median() {
    let report = dir().json(&format!("{STEP} --bytes 2Mi --flops 3e9"), 0);
    let field = |name: &str| number(&report["variants"][0][name]);
    let seconds = field("median_ns") / 1e9;
    let copy = number(&report["copy_bytes_per_second"]);
    for (found, expected) in [
        (field("bytes_per_second") * seconds, 2_097_152.0),
        (field("flops_per_second") * seconds, 3e9),
        (field("bandwidth_share") * copy, field("bytes_per_second")),
    ] {
        assert!((found / expected - 1.0).abs() < 0.01, "{found} is not {expected}: {report}");
    }
}

#[test]
fn an_update_in_place_is_checked_and_saved_from_a_single_run() {
    let dir = dir();
    let arguments = "step.wgsl --input u32=1 --batch 16 --against step.wgsl --expect 0=u32=2";
    let report = dir.json(&format!("{arguments} --output 0=@a.bin --device default?batch=3"), 0);
    assert_eq!(each(&report, "outputs_match"), json!([true, true]));
    assert_eq!(dir.read("a.bin"), [2, 0, 0, 0]);
}

#[test]
fn written_memory_is_restored_before_each_dispatch() {
    // From its second run on the same memory, it lasts for far longer than the timeout.
    let steps = "b[0] = b[0] * 3 + b[b[0] & 1];".repeat(64);
    let body =
        format!("a[i] += 1; for (var n = 0; n < select(0, 60000, a[i] > 1); n++) {{ {steps} }}");
    let dir = TestDir::new().with("k.wgsl", wgsl("u32", &body));
    let arguments = "k.wgsl --groups 60000 --input 2xu32=1 --batch 3 --checks differs";
    let with = |first: &str, flags: &str| format!("--input 60000xu32={first} {arguments} {flags}");
    assert_eq!(each(&dir.json(&with("0", ""), 0), "name"), json!(["baseline"]));
    dir.bench(&with("1", "--timeout 5s")).assert_refusal(2, "has not ended");
}

#[test]
fn a_batch_is_one_repeated_dispatch_and_warm_up_runs_are_not_samples() {
    let dir = dir().with("step.wgsl", wgsl("u32", "a[i] = 7;"));
    let (report, repeats) = recorded(&dir, "--batch 8");
    let (check, batches) = repeats["step.wgsl"].split_first().unwrap();
    assert!(*check == 1 && batches.iter().all(|&it| it == 8), "{repeats:?}");
    assert_eq!(repeats["gpulap::empty"].last(), Some(&8));
    assert!(batches.len() as f64 > number(&report["variants"][0]["samples"]));
    assert!(!repeats.contains_key("gpulap::evict"));
}

#[test]
fn rotate_goes_past_twice_the_cache_and_cold_evicts_before_each_run() {
    let dir = dir();
    let (rotate, _) = recorded(&dir, "--mode rotate --batch 32 --cache-size 4Ki");
    assert_eq!(
        json!([rotate["mode"], rotate["batch"], rotate["copies"]]),
        json!(["rotate", 32, 9])
    );

    let (cold, repeats) = recorded(&dir, "--mode cold --cache-size 4Ki");
    assert_eq!(json!([cold["mode"], cold["batch"], cold["copies"]]), json!(["cold", 1, 1]));
    let timed = repeats["step.wgsl"].len() - 1 + repeats["gpulap::empty"].len();
    assert_eq!(repeats["gpulap::evict"].len(), timed);
    dir.bench(&format!("{STEP} --mode cold --batch 2")).assert_refusal(2, "1 at most, not 2");
}

#[test]
fn every_entry_point_that_fits_is_measured() {
    let source = wgsl("u32", "a[i] += 1;")
        + &entry_point("pair", "a[i] += b[i];")
        + &entry_point("double", "a[i] *= 2;");
    let dir = TestDir::new().with("k.wgsl", source);
    let report = dir.json("k.wgsl --input u32=3", 0);
    assert_eq!(each(&report, "name"), json!(["main", "double"]));
    assert_eq!(each(&report, "verdict"), json!(["baseline", "baseline"]));
    assert_eq!(report["left_out"][0]["name"], "pair");
    assert_eq!(
        each(&dir.json("k.wgsl --input u32=3 --entry double", 0), "name"),
        json!(["baseline"])
    );
    dir.bench("k.wgsl").assert_says(2, &["no entry point fits", "pair takes 2 inputs"]);
}

#[test]
fn the_progress_bar_is_drawn_only_on_a_terminal() {
    let dir = dir();
    let arguments = format!("bench {STEP} --min-time 300ms --max-time 300ms");
    let mut script = Command::new("script");
    script.args(["-qec", &format!("\"$GPULAP\" {arguments} >table"), "/dev/null"]);
    script.env("GPULAP", env!("CARGO_BIN_EXE_gpulap")).env("XDG_CACHE_HOME", dir.as_ref());
    let ran = run(script.env("TERM", "xterm").current_dir(&dir).stdin(Stdio::null()));
    ran.assert_says(0, &["timing ", "█"]);
    assert!(dir.read("table").starts_with(b"Variant"));

    let piped = run(dir.command(&arguments).env("TERM", "xterm"));
    assert_eq!((piped.status, &*piped.stderr), (0, ""));
}

#[test]
fn a_kernel_that_would_take_long_to_count_has_no_rates() {
    let branch = |number| format!("if (a[i] > {number}) {{ a[i] += 1; }}");
    let source = wgsl("u32", &String::from_iter((0..150).map(branch)));
    let report = TestDir::new().with("k.wgsl", source).json("k.wgsl --input u32=1000", 0);
    assert_eq!(each(&report, "bytes_per_second"), json!([null]));
}

#[test]
fn a_peak_that_the_kernel_beats_gives_no_share() {
    let dir = TestDir::new().with("k.wgsl", wgsl("f32", "b[i] = a[i] * a[i];"));
    let share = || {
        let inputs = "--input f32=1 --input f32 --format json";
        let mut bench = dir.command(&format!("bench k.wgsl {inputs} {SHORT_RUN}"));
        let report = run(bench.env("XDG_CACHE_HOME", dir.path("cache"))).json(0);
        report["variants"][0]["compute_share"].clone()
    };
    assert!(share().is_f64());
    for file in std::fs::read_dir(dir.path("cache/gpulap/peaks")).unwrap() {
        std::fs::write(file.unwrap().path(), r#"{"f32": 1.0, "copy": 1e10}"#).unwrap();
    }
    assert_eq!(share(), Value::Null);
}
