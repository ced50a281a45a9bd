//! C++ programs, all of whose work is known.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use anyhow::{Result, ensure};
use gpulap_harness::{Outcome, expect_equal};
use serde_json::{Value, json};

use super::runner::Runner;

const ADD_3: &str = "void add<3>(unsigned int*)";
const ADD_5: &str = "void add<5>(unsigned int*)";
const REVERSE: &str = "reverse(unsigned int*)";
const COUNTS: [(&str, u64); 3] = [(ADD_3, 300), (ADD_5, 50), (REVERSE, 50)];
const MIB: u64 = 1 << 20;

pub fn dependent_launch(runner: &Runner) -> Result<String> {
    let program = Command::new(runner.cuda.compile("dependent")?);
    let summary = runner.record("dependent", &[], &program)?.summary;
    let median_us = |name: &str| {
        let row = summary.kernel(&format!("void {name}(float*)"))?;
        anyhow::Ok(row.median_ns.unwrap_or(0) as f64 / 1e3)
    };
    let heavy = median_us("heavy<0>")?;
    let light = [median_us("light<0>")?, median_us("light<1>")?];
    let others = [median_us("heavy<1>")?, median_us("branch<0>")?, median_us("branch<1>")?];
    let figures =
        format!("heavy {heavy} µs, those that wait {light:?}, the other heavy ones {others:?}");
    let is_true =
        light.iter().all(|&us| us < 0.05 * heavy) && others.iter().all(|&us| us > 0.9 * heavy);
    ensure!(is_true, figures);
    Ok(figures)
}

pub fn streams(runner: &Runner) -> Result<String> {
    let program = Command::new(runner.cuda.compile("streams")?);
    let runs = [
        ("default", &[][..], "driver"),
        ("all", &["--data=all"], "driver"),
        ("isolated", &["--timing=isolated"], "isolated"),
    ];
    // Every run and aspect is tried, since time on a GPU may be scarce.
    let mut faults = Vec::new();
    for (name, flags, timing) in runs {
        let outcome = runner.record(name, flags, &program)?;
        let results = [
            times(&outcome, timing),
            expect_equal(&outcome.summary.warnings, &Vec::new()),
            kernels(&outcome),
            transfers(&outcome),
            memory(&outcome),
            labels(&outcome),
            if name == "all" { launches(&outcome) } else { Ok(()) },
        ];
        faults.extend(results.into_iter().filter_map(|it| Some(format!("{name}: {}", it.err()?))));
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n          "));
    Ok("400 dispatches with exact names, grids, bytes and labels, in 3 modes".into())
}

fn times(outcome: &Outcome, timing: &str) -> Result<()> {
    if timing != "isolated" {
        return outcome.summary.ensure_all_timed_by(timing);
    }
    // While it serializes kernels, CUPTI has no times for some of a graph's nodes.
    let rows = outcome.rows("dispatches", &[])?;
    let mut streamed = rows.iter().filter(|row| row["label"] != "outer > graph");
    ensure!(streamed.all(|row| row["timing"] == timing), "a stream's kernel is not {timing}");
    Ok(())
}

fn kernels(outcome: &Outcome) -> Result<()> {
    expect_equal(outcome.summary.counts(), COUNTS.into())?;
    let dispatches = outcome.dispatches()?;
    let grids: BTreeSet<_> = dispatches.iter().map(|it| (&*it.kernel, it.groups())).collect();
    let expected = [(ADD_3, [1024, 1, 1]), (ADD_5, [2048, 1, 1]), (REVERSE, [32, 8, 4])];
    expect_equal(grids, expected.map(|(name, grid)| (name, Some(grid))).into())?;
    let added = dispatches.iter().filter(|it| it.kernel == ADD_3);
    expect_equal(added.map(|it| &it.queue).collect::<BTreeSet<_>>().len(), 3)?;
    let reverse = &outcome.summary.kernel(REVERSE)?.more;
    ensure!(reverse["registers"].as_u64() > Some(0), "no registers in {reverse:?}");
    let shape = ["workgroup_x", "workgroup_y", "shared_bytes"].map(|field| &reverse[field]);
    expect_equal(json!(shape), json!([64, 4, 1024]))
}

fn transfers(outcome: &Outcome) -> Result<()> {
    let rows = outcome.rows("transfers", &[])?;
    let are_timed = rows.iter().all(|row| row["bytes_per_second"].as_f64() > Some(0.0));
    ensure!(are_timed, "a transfer has no bandwidth: {rows:?}");
    let (fills, copies): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row["name"] == "fill");
    let totals = [fills, copies].map(|rows| ["count", "bytes"].map(|field| sum(&rows, field)));
    expect_equal(totals, [[3, 3 * MIB], [4, 6 * MIB]])
}

fn memory(outcome: &Outcome) -> Result<()> {
    let rows = outcome.rows("memory", &[])?;
    let local: Vec<_> = rows.iter().filter(|row| row["device_local"] == true).collect();
    let fields = ["allocations", "frees", "allocated_bytes", "live_bytes"];
    expect_equal(fields.map(|field| sum(&local, field)), [4, 4, 6 * MIB, 0])
}

fn labels(outcome: &Outcome) -> Result<()> {
    let rows = outcome.rows("labels", &[])?;
    let found = rows.iter().filter_map(|it| it["path"].as_str().zip(it["dispatches"].as_u64()));
    let expected = [("outer", 400), ("outer > streams", 300), ("outer > graph", 100)];
    expect_equal(found.collect(), BTreeMap::from(expected))
}

/// The host's and the device's times must be on one clock.
fn launches(outcome: &Outcome) -> Result<()> {
    for row in outcome.rows("dispatches", &[])? {
        let times = row["start_ns"].as_i64().zip(row["submitted_ns"].as_i64());
        let wait = times.map(|(start, submitted)| start - submitted);
        let is_likely = wait.is_some_and(|ns| (-20_000..5_000_000_000).contains(&ns));
        ensure!(is_likely, "it did not start soon after its launch: {row}");
    }
    Ok(())
}

fn sum(rows: &[&Value], field: &str) -> u64 {
    rows.iter().filter_map(|row| row[field].as_u64()).sum()
}

pub fn with_vulkan(runner: &Runner) -> Result<String> {
    let gpulap = runner.products.folder().join("gpulap");
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#""$0" demo && "$1" && "$0" demo"#])
        .arg(gpulap)
        .arg(runner.cuda.compile("streams")?);
    let outcome = runner.record("both", &[], &shell)?;
    outcome.summary.ensure_all_timed_by("mixed")?;
    let counts = outcome.summary.counts();
    let has_all = COUNTS.iter().all(|(name, count)| counts.get(name) == Some(count));
    ensure!(has_all && counts.get("apply_rule") == Some(&96), "wrong counts: {counts:?}");

    let mut dispatches = outcome.dispatches()?;
    dispatches.sort_by_key(|it| it.start_ns);
    let is_cuda = |kernel: &str| COUNTS.iter().any(|(name, _)| *name == kernel);
    let mut order: Vec<_> = dispatches.iter().map(|it| is_cuda(&it.kernel)).collect();
    order.dedup();
    ensure!(order == [false, true, false], "CUDA's kernels are not between the demo's two runs");
    Ok(format!("{} dispatches of both APIs on one timeline", dispatches.len()))
}
