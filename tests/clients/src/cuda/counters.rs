//! Hardware counters, on the kernels of `limits.cu` and `cached.cu`.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpulap_harness::expect_equal;
use gpulap_tools::cuda::tool;
use serde_json::Value;

use super::runner::Runner;

const COPY: &str = "copy_vectors(float4*, float4 const*)";
const MULTIPLY: &str = "multiply(float4*, float)";
const DRAM_BYTES: [&str; 2] = ["dram__bytes_read.sum", "dram__bytes_write.sum"];
const MAX_DISAGREEMENT: f64 = 0.05;
const MAX_DISAGREEMENT_IF_CACHED: f64 = 0.1;

pub fn memory(runner: &Runner) -> Result<String> {
    let program = runner.cuda.compile("limits")?;
    let theirs = nsight_bytes(runner, &program);
    let (row, shares) = measure(runner, &program, "memory", "copy*", COPY)?;
    let ours = dram_bytes(&row)?;
    let theirs = theirs.with_context(|| format!("{shares}, {ours} bytes, but ncu failed"))?;
    let error = ours / theirs - 1.0;
    let figures = format!("{shares}; {ours:.0} bytes, ncu {theirs:.0} ({:+.2}%)", 100.0 * error);
    ensure!(error.abs() <= MAX_DISAGREEMENT, "{figures}: too far apart");
    Ok(figures)
}

/// Without Nsight Compute, the reference is the bytes read, as the copy's writes stay in the cache.
pub fn cached(runner: &Runner) -> Result<String> {
    let program = runner.cuda.compile("cached")?;
    let (reference, theirs) = match tool("ncu") {
        Ok(_) => ("ncu", nsight_bytes(runner, &program)?),
        Err(_) => {
            ("known", runner.run("plain", &mut Command::new(&program))?.stdout.trim().parse()?)
        }
    };
    let mut figures = vec![format!("{reference} {theirs:.0} bytes")];
    let mut all_agree = true;
    // The preset takes several passes, and the two counters alone take one.
    for (name, counters) in [("preset", "memory"), ("alone", &DRAM_BYTES.join(","))] {
        let summary =
            runner.record(name, &["--counters", counters], &Command::new(&program))?.summary;
        expect_equal(summary.counts(), [(COPY, 10)].into())?;
        let row = Value::from(summary.kernel(COPY)?.more.clone());
        let ours = dram_bytes(&row).with_context(|| format!("{:?}", summary.warnings))?;
        let error = ours / theirs - 1.0;
        all_agree &= error.abs() <= MAX_DISAGREEMENT_IF_CACHED;
        let written = &row["counters"][DRAM_BYTES[1]];
        figures
            .push(format!("{name} {ours:.0}, of which {written} written ({:+.2}%)", 100.0 * error));
    }
    let figures = figures.join("; ");
    ensure!(all_agree, "{figures}: too far apart");
    Ok(figures)
}

fn dram_bytes(row: &Value) -> Result<f64> {
    let bytes: Option<f64> = DRAM_BYTES.iter().map(|name| row["counters"][name].as_f64()).sum();
    bytes.with_context(|| format!("no DRAM bytes in {row}"))
}

pub fn compute(runner: &Runner) -> Result<String> {
    Ok(measure(runner, &runner.cuda.compile("limits")?, "compute", "multiply*", MULTIPLY)?.1)
}

/// Checks that a kernel's limiter is the one that `preset` names. Returns its row and utilization.
fn measure(
    runner: &Runner,
    program: &Path,
    preset: &str,
    glob: &str,
    kernel: &str,
) -> Result<(Value, String)> {
    let flags = ["--counters", preset, "--kernel", glob];
    let summary = runner.record("recorded", &flags, &Command::new(program))?.summary;
    let warnings = &summary.warnings;
    expect_equal(summary.counts(), [(COPY, 10), (MULTIPLY, 10)].into())?;
    let row = Value::from(summary.kernel(kernel)?.more.clone());
    ensure!(row["limiter"] == preset, "{preset} does not bound {row}; warnings: {warnings:?}");
    let percent = |field: &str| row[field].as_f64().unwrap_or(f64::NAN);
    let memory = percent("memory_percent");
    let compute = percent("compute_percent");
    Ok((row, format!("memory {memory:.1}%, compute {compute:.1}%")))
}

fn nsight_bytes(runner: &Runner, program: &Path) -> Result<f64> {
    Ok(nsight(runner, &Command::new(program), "copy_vectors", &DRAM_BYTES)?.iter().sum())
}

/// What Nsight Compute reads for the first launch of a program's kernel.
pub fn nsight(
    runner: &Runner,
    program: &Command,
    kernel: &str,
    metrics: &[&str],
) -> Result<Vec<f64>> {
    let mut ncu = Command::new(tool("ncu")?);
    // By default it locks the clocks, which changes a setting of the whole machine.
    ncu.args(["--clock-control=none", "--csv", "--print-units=base", "--launch-count=1"]);
    ncu.args(["--kernel-name", kernel, "--metrics", &metrics.join(",")]);
    ncu.arg(program.get_program()).args(program.get_args());
    let table = runner.run("ncu", &mut ncu)?.stdout;
    let value = |metric: &&str| {
        let row = table.lines().find(|line| line.contains(metric))?;
        row.rsplit('"').nth(1)?.replace(',', "").parse::<f64>().ok()
    };
    metrics.iter().map(value).collect::<Option<_>>().with_context(|| format!("ncu said {table}"))
}

pub fn listed(runner: &Runner) -> Result<String> {
    let mut gpulap = runner.products.command("gpulap");
    let list = runner.run("devices", gpulap.args(["devices", "--counters"]))?.stdout;
    let has_both = ["dram__bytes_read", "sm__throughput"].iter().all(|name| list.contains(name));
    ensure!(has_both, "common metrics are missing from {} lines", list.lines().count());
    Ok(format!("{} lines name a metric", list.lines().filter(|line| line.contains("__")).count()))
}
