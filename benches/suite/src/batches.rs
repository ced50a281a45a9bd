//! Whether `gpulap bench` is accurate: in its times, and in finding a difference or none.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use std::{fs, hint, thread};

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::figure::Figure;
use super::samples::Samples;
use super::session::Session;

/// For any number of rounds, this kernel converges to `2 * a` in every element.
const KERNEL: &str = "#version 450
layout(local_size_x = 256) in;
layout(push_constant) uniform Constants { float a; };
layout(binding = 0) buffer Values { float v[]; };
void main() {
    float x = v[gl_GlobalInvocationID.x];
    for (int round = 0; round < ROUNDS; round++) x = x * 0.5 + a;
    v[gl_GlobalInvocationID.x] = x;
}";

pub const MAX_FROM_RAW: f64 = 0.03;
const MAX_PERCENT_APART: f64 = 1.0;
const MAX_SECONDS: f64 = 1.0;
const REPEATS: usize = 3;
const TRIALS: usize = 100;
const MIN_SAME: f64 = 90.0;

fn write_kernel(folder: &Path, rounds: u32) -> Result<PathBuf> {
    let path = folder.join(format!("rounds-{rounds}.comp"));
    fs::write(&path, KERNEL.replace("ROUNDS", &rounds.to_string()))?;
    Ok(path)
}

fn bench(session: &Session, kernel: &Path) -> Command {
    let mut command = session.products.command("gpulap");
    command.arg("bench").arg(kernel).args(["--input=256xf32", "--constant=f32=1", "--format=json"]);
    command
}

fn number(value: &Value) -> Result<f64> {
    value.as_f64().context("a figure is missing")
}

/// Compares kernels of about 2 µs to 1 ms with a plain Vulkan batch that the host times.
pub fn against_raw(session: &mut Session) -> Result<()> {
    const TITLE: &str = "gpulap bench, beside a raw batch, in µs a dispatch";
    let all_rounds: &[u32] =
        if session.software { &[1, 1000] } else { &[1, 4000, 50_000, 400_000] };
    let folder = tempfile::tempdir()?;
    session.log.heading(TITLE);
    for &rounds in all_rounds {
        let kernel = write_kernel(folder.path(), rounds)?;
        let mut raw = session.products.command("gpulap-runtime-bench");
        let raw_ns = number(&session.run_alone(TITLE, raw.arg("--batch-of").arg(&kernel))?)?;

        let mut medians = Vec::new();
        let mut seconds = Vec::new();
        for _ in 0..REPEATS {
            let began = Instant::now();
            let printed = session.run_alone(TITLE, &mut bench(session, &kernel))?;
            seconds.push(began.elapsed().as_secs_f64());
            medians.push(number(&printed["variants"][0]["median_ns"])?);
        }
        // `--describe` only opens the device and builds the kernel.
        let began = Instant::now();
        gpulap_harness::output(bench(session, &kernel).arg("--describe"), session.limit)?;
        let opening = began.elapsed().as_secs_f64();

        let (least, most) =
            medians.iter().fold((f64::MAX, 0.0), |(a, b), &it| (it.min(a), it.max(b)));
        let median = Samples(vec![medians]).median();
        let seconds = Samples(vec![seconds]).median();
        let log = &mut session.log;
        let time =
            Figure::new(format!("Time of a kernel that loops {rounds} ×"), median / 1e3, "µs");
        log.figure(time.baseline("raw", raw_ns / 1e3).within(MAX_FROM_RAW, "raw"));
        let apart = Figure::new("Spread of the three runs", 100.0 * (most / least - 1.0), "%");
        log.figure(apart.at_most(MAX_PERCENT_APART));
        log.figure(
            Figure::new("Time until the result", seconds - opening, "s").at_most(MAX_SECONDS),
        );
    }

    let rounds = all_rounds[all_rounds.len() / 2];
    let [baseline, longer] =
        [rounds, rounds + rounds / 32].map(|it| write_kernel(folder.path(), it));
    let printed =
        session.run_alone(TITLE, bench(session, &baseline?).arg("--against").arg(longer?))?;
    let candidate = &printed["variants"][1];
    let what = format!("Speedup with 3.1% more loops, verdict {}", candidate["verdict"]);
    session.log.figure(Figure::new(what, number(&candidate["speedup"])?, "times"));
    if candidate["verdict"] != "slower" && !session.software {
        session.log.failure("3.1% more rounds", &anyhow!("the difference was not found"));
    }
    Ok(())
}

/// Compares a kernel with itself, while a thread keeps one core busy.
pub fn against_itself(session: &mut Session) -> Result<()> {
    const TITLE: &str = "gpulap bench, a kernel against itself beside a busy core";
    let folder = tempfile::tempdir()?;
    let done = AtomicBool::new(false);
    let kernel = write_kernel(folder.path(), 100)?;
    let copy = folder.path().join("copy.comp");
    fs::copy(&kernel, &copy)?;
    session.log.heading(TITLE);
    let verdicts = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                hint::spin_loop();
            }
        });
        let trial = |_| {
            let mut command = bench(session, &kernel);
            let printed = session.run_alone(TITLE, command.arg("--against").arg(&copy))?;
            Ok(printed["variants"][1]["verdict"].clone())
        };
        let verdicts: Result<Vec<Value>> = (0..TRIALS).map(trial).collect();
        done.store(true, Relaxed);
        verdicts
    })?;
    let count = |verdict: &str| verdicts.iter().filter(|it| *it == verdict).count();
    let [same, inconclusive, faster, slower] =
        ["same", "inconclusive", "faster", "slower"].map(count);
    let figure = |what, count: usize| Figure::new(what, count as f64, "");
    session.log.figure(figure("Verdict: same", same).at_least(MIN_SAME));
    session.log.figure(figure("Verdict: inconclusive", inconclusive));
    session.log.figure(figure("Verdict: faster or slower", faster + slower).at_most(1.0));
    if faster + slower > 1 {
        session.log.failure("verdicts", &anyhow!("more than 1 in {TRIALS} found a difference"));
    }
    Ok(())
}
