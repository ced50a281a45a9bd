//! PyTorch, Triton, JAX and CuPy.

use std::collections::BTreeMap;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use gpulap_harness::Outcome;
use serde::Deserialize;

use super::place::Place;

/// Part of the name of PyTorch's kernel for `torch.sin`.
pub const SINE: &str = "sin_kernel";
/// How often every script runs its main kernel.
const STEPS: u64 = 10;
const MOST_DISAGREEMENT: f64 = 0.03;

pub fn torch(place: &Place, way: &str, kernel: &str) -> Result<String> {
    describe(&same_result(place, place.cuda.python("torch_client.py", &[way]))?, kernel)
}

pub fn script(place: &Place, script: &str, kernel: &str) -> Result<String> {
    describe(&same_result(place, place.cuda.python(script, &[]))?, kernel)
}

pub fn eager(place: &Place) -> Result<String> {
    let outcome = same_result(place, place.cuda.python("torch_client.py", &["eager"]))?;
    let labels = outcome.rows("labels", &[])?;
    let is_labelled = labels.iter().any(|row| row["path"] == "step" && row["count"] == STEPS);
    ensure!(is_labelled, "expected {STEPS} NVTX ranges named step: {labels:?}");
    describe(&outcome, SINE)
}

pub fn profiled(place: &Place) -> Result<String> {
    let outcome = same_result(place, place.cuda.python("torch_client.py", &["profiled"]))?;
    let theirs = outcome.finished.stderr.lines().find(|it| it.starts_with("torch.profiler got"));
    let theirs = theirs.context("the program did not say what it got")?;
    let figures = format!("{theirs} of its 16, and gpulap {} of 40", outcome.summary.dispatches);
    outcome.expect_warning(&["uses CUPTI itself"]).context(figures.clone())?;
    Ok(format!("{figures}; {:?}", outcome.summary.warnings))
}

/// Runs it plainly and recorded, side by side.
fn same_result(place: &Place, mut program: Command) -> Result<Outcome> {
    let mut twin = Command::new(program.get_program());
    twin.args(program.get_args());
    twin.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let (plain, recorded) = thread::scope(|scope| {
        let recorded = scope.spawn(|| place.record("recorded", &[], &twin));
        (place.run("plain", &mut program), recorded.join())
    });
    let plain = plain.context("without gpulap")?;
    let recorded = recorded.map_err(|_| anyhow!("the check panicked"))??;
    ensure!(!plain.stdout.is_empty(), "the program gave no result to compare");
    ensure!(recorded.finished.stdout == plain.stdout, "recording changed the result");
    Ok(recorded)
}

/// Checks that all is timed, and that a kernel with this in its name ran once a step.
fn describe(outcome: &Outcome, kernel: &str) -> Result<String> {
    let summary = &outcome.summary;
    summary.ensure_all_timed_by("driver")?;
    let counts = summary.counts();
    let is_seen = counts.iter().any(|(name, &count)| name.contains(kernel) && count == STEPS);
    ensure!(is_seen, "expected {STEPS} of {kernel} among {counts:?}");
    ensure!(summary.warnings.is_empty(), "it warned: {:?}", summary.warnings);
    Ok(format!("same result, {} dispatches of {} kernels", summary.dispatches, counts.len()))
}

pub fn gpt2(place: &Place) -> Result<String> {
    #[derive(Deserialize)]
    struct Printed {
        /// Counts and total nanoseconds.
        kernels: BTreeMap<String, (u64, u64)>,
    }

    let profiled = place.run("profiler", &mut place.cuda.python("gpt2.py", &["--profile"]))?;
    let theirs = serde_json::from_str::<Printed>(&profiled.stdout)?.kernels;
    let ours = place.record("recorded", &[], &place.cuda.python("gpt2.py", &[]))?.summary;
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
    ensure!((our_ms / their_ms - 1.0).abs() <= MOST_DISAGREEMENT, "{figures}: too far apart");
    Ok(figures)
}

/// Each count, with its kernel's name up to the arguments, which demanglers spell differently.
fn by_stem<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> Vec<(String, u64)> {
    let stem = |name: &str| {
        let name = name.replace("(anonymous namespace)::", "");
        name.split(['<', '(']).next().unwrap_or_default().to_owned()
    };
    let mut stems: Vec<_> = counts.into_iter().map(|(name, count)| (stem(name), count)).collect();
    stems.sort();
    stems
}
