//! PyTorch, Triton, JAX and CuPy.

use std::collections::BTreeMap;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use gpulap_harness::Outcome;
use serde::Deserialize;

use super::runner::Runner;

/// Part of the name of PyTorch's kernel for `torch.sin`.
pub const SINE: &str = "sin_kernel";
/// How often every script runs its main kernel.
const STEPS: u64 = 10;
const MAX_DISAGREEMENT: f64 = 0.03;

pub fn torch(runner: &Runner, way: &str, kernel: &str) -> Result<String> {
    describe(&same_result(runner, runner.cuda.python("torch_client.py", &[way]))?, kernel)
}

pub fn script(runner: &Runner, script: &str, kernel: &str) -> Result<String> {
    describe(&same_result(runner, runner.cuda.python(script, &[]))?, kernel)
}

pub fn eager(runner: &Runner) -> Result<String> {
    let outcome = same_result(runner, runner.cuda.python("torch_client.py", &["eager"]))?;
    let labels = outcome.rows("labels", &[])?;
    let is_labelled = labels.iter().any(|row| row["path"] == "step" && row["count"] == STEPS);
    ensure!(is_labelled, "expected {STEPS} NVTX ranges named step: {labels:?}");
    describe(&outcome, SINE)
}

pub fn profiled(runner: &Runner) -> Result<String> {
    let outcome = same_result(runner, runner.cuda.python("torch_client.py", &["profiled"]))?;
    let theirs = outcome.finished.stderr.lines().find(|it| it.starts_with("torch.profiler got"));
    let theirs = theirs.context("the program did not say what it got")?;
    let figures = format!("{theirs} of its 16, and gpulap {} of 40", outcome.summary.dispatches);
    ensure!(theirs == "torch.profiler got 16 kernels", figures);
    outcome.expect_warning(&["uses CUPTI itself"]).context(figures.clone())?;
    Ok(format!("{figures}; {:?}", outcome.summary.warnings))
}

/// Runs a program with and without recording, concurrently, and compares the results.
fn same_result(runner: &Runner, mut program: Command) -> Result<Outcome> {
    let mut copy = Command::new(program.get_program());
    copy.args(program.get_args());
    copy.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let (plain, recorded) = thread::scope(|scope| {
        let recorded = scope.spawn(|| runner.record("recorded", &[], &copy));
        (runner.run("plain", &mut program), recorded.join())
    });
    let plain = plain.context("without gpulap")?;
    let recorded = recorded.map_err(|_| anyhow!("the check panicked"))??;
    ensure!(!plain.stdout.is_empty(), "the program gave no result to compare");
    ensure!(recorded.finished.stdout == plain.stdout, "recording changed the result");
    Ok(recorded)
}

/// Checks that every dispatch is timed, and that a kernel with this in its name ran once a step.
fn describe(outcome: &Outcome, kernel: &str) -> Result<String> {
    let summary = &outcome.summary;
    summary.ensure_all_timed_by("driver")?;
    let counts = summary.counts();
    let is_seen = counts.iter().any(|(name, &count)| name.contains(kernel) && count == STEPS);
    ensure!(is_seen, "expected {STEPS} of {kernel} among {counts:?}");
    ensure!(summary.warnings.is_empty(), "it warned: {:?}", summary.warnings);
    Ok(format!("same result, {} dispatches of {} kernels", summary.dispatches, counts.len()))
}

pub fn gpt2(runner: &Runner) -> Result<String> {
    #[derive(Deserialize)]
    struct Printed {
        /// Each kernel's count and total nanoseconds.
        kernels: BTreeMap<String, (u64, u64)>,
    }

    let profiled = runner.run("profiler", &mut runner.cuda.python("gpt2.py", &["--profile"]))?;
    let theirs = serde_json::from_str::<Printed>(&profiled.stdout)?.kernels;
    let ours = runner.record("recorded", &[], &runner.cuda.python("gpt2.py", &[]))?.summary;
    ours.ensure_all_timed_by("driver")?;

    let our_ms = ours.kernels.iter().filter_map(|row| row.total_ns).sum::<u64>() as f64 / 1e6;
    let their_ms = theirs.values().map(|(_, ns)| ns).sum::<u64>() as f64 / 1e6;
    let figures = format!(
        "{} dispatches of {} kernels in {our_ms:.2} ms; torch.profiler: {} of {} in {their_ms:.2} \
         ms ({:+.2}%); {} names are spelt alike",
        ours.dispatches,
        ours.kernels.len(),
        theirs.values().map(|(count, _)| count).sum::<u64>(),
        theirs.len(),
        100.0 * (our_ms / their_ms - 1.0),
        ours.kernels.iter().filter(|row| theirs.contains_key(&row.name)).count(),
    );
    let our_counts = by_stem(ours.counts());
    let their_counts = by_stem(theirs.iter().map(|(name, (count, _))| (name.as_str(), *count)));
    ensure!(our_counts == their_counts, "{figures}; {our_counts:?} against {their_counts:?}");
    ensure!((our_ms / their_ms - 1.0).abs() <= MAX_DISAGREEMENT, "{figures}: too far apart");
    Ok(figures)
}

/// Pairs each count with its kernel's name, less the arguments, which demanglers disagree on.
fn by_stem<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> Vec<(String, u64)> {
    let stem = |name: &str| {
        let name = name.replace("(anonymous namespace)::", "");
        name.split(['<', '(']).next().unwrap_or_default().to_owned()
    };
    let mut stems: Vec<_> = counts.into_iter().map(|(name, count)| (stem(name), count)).collect();
    stems.sort();
    stems
}
