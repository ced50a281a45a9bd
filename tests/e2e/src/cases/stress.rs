//! Stress tests: programs that are killed, recordings that are truncated, and many recorders at
//! once. With `GPULAP_THOROUGH`, which `cargo xtask faults` sets, each is repeated many times.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;
use std::{env, fs, process, thread};

use gpulap_harness::Recording;
use serde::Deserialize;

use super::prelude::*;
use crate::os;
use crate::scenario::{Live, wait_for_cue};

cases! {
    BOTH_CLOCKS => [killed_at_random_moments],
    &["timestamp"] => [cut_at_any_byte, recorders_start_at_once_on_an_empty_cache],
}

const KERNELS: [&str; 3] = ["first", "second", "third"];

#[derive(Deserialize)]
struct Report {
    complete: bool,
    executions: Vec<Execution>,
}

#[derive(Debug, Deserialize)]
struct Execution {
    kernel: String,
    groups_x: u32,
    push_constants: String,
    duration_ns: Option<u64>,
}

fn quick_or_thorough<T>(quick: T, thorough: T) -> T {
    if env::var_os("GPULAP_THOROUGH").is_some() { thorough } else { quick }
}

/// Dispatches that tell their own numbers. Before each submit it prints how many that makes.
fn run_numbered(gpu: &Gpu, numbers: Range<u32>) -> Result<()> {
    let tally = Tally::new(gpu)?;
    let kernels = KERNELS.iter().map(|name| tally.kernel(name)).collect::<Result<Vec<_>>>()?;
    let mut next = numbers.start;
    while next < numbers.end {
        let end = numbers.end.min(next + 1 + next % 23);
        println!("{end}");
        gpu.queue().run(|commands| {
            for number in next..end {
                let commands = tally.prepare(commands, &kernels[number as usize % KERNELS.len()]);
                commands.push(&tally.layout, &[number]).dispatch([1 + number % 5, 1, 1]).barrier();
            }
        })?;
        next = end;
    }
    Ok(())
}

/// Reads a recording, which must hold the first so many of those dispatches and nothing else.
fn read_prefix(recording: &Recording) -> Result<Report> {
    let report: Report = recording.json(&["--view", "dispatches"])?;
    for (number, found) in (0_u32..).zip(&report.executions) {
        let is_true = found.kernel == KERNELS[number as usize % KERNELS.len()]
            && found.groups_x == 1 + number % 5
            && found.push_constants == format!("{:08x}", number.swap_bytes());
        ensure!(is_true, "dispatch {number} reads back as {found:?}");
    }
    Ok(report)
}

fn killed_at_random_moments(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        println!("{}", process::id());
        run_numbered(&open()?, 0..u32::MAX)
    })?;
    let (scenario, kills) = (scenario.unvalidated().flags(&["--quiet"]), quick_or_thorough(3, 100));
    let (mut random, mut kept) = (fastrand::Rng::with_seed(1), Vec::new());
    for kill in 0..kills {
        let live = scenario.start()?;
        let live = match kill % 4 {
            0 => live.until(|summary| summary.dispatches > 0)?,
            // As the layer loads and the device opens.
            1 => live.until_lines(1)?,
            _ => live.until_lines(2)?,
        };
        thread::sleep(Duration::from_micros(random.u64(..250_000)));
        let (stdout, recording) = match kill % 3 {
            2 => live.kill_all()?,
            _ => kill_program(live)?,
        };
        let submitted = stdout.lines().skip(1).last().map_or(Ok(0), str::parse)?;
        // A recorder that is killed leaves its control folder behind.
        if fs::read_dir(recording.path())?.flatten().all(|entry| entry.file_name() == "control") {
            ensure!(submitted == 0, "there is no stream after {submitted} dispatches");
            kept.push(0);
            continue;
        }
        let Report { complete, executions } = read_prefix(&recording)?;
        ensure!(executions.len() <= submitted, "{} of {submitted} ran", executions.len());
        ensure!(!complete || submitted == 0, "it is called complete");
        kept.push(executions.len());
    }
    kept.sort_unstable();
    let (empty, most) = (kept.partition_point(|&it| it == 0), kept[kills - 1]);
    ensure!(most > 0, "nothing was ever kept");
    if quick_or_thorough(false, true) {
        println!("{kills} kills left true prefixes: {empty} empty, the others up to {most} long");
    }
    Ok(())
}

fn kill_program(live: Live<'_>) -> Result<(String, Recording)> {
    os::kill(live.gpulap.stdout().lines().next().context("it printed no pid")?.parse()?);
    let outcome = live.finish(128 + libc::SIGKILL)?;
    Ok((outcome.stdout, outcome.recording))
}

fn cut_at_any_byte(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open()?;
        run_numbered(&gpu, 0..20)?;
        wait_for_cue();
        run_numbered(&gpu, 20..40)
    })?;
    let live = scenario.start()?.until(|summary| summary.dispatches == 20)?;
    let recording = live.cue()?.finish(0)?.recording;
    let whole = read_prefix(&recording)?.executions;
    let path = fs::read_dir(recording.path())?.next().context("there is no stream")??.path();
    let (bytes, mut lengths) = (fs::read(&path)?, Vec::new());
    for cut in (0..bytes.len()).rev().step_by(quick_or_thorough(61, 1)) {
        fs::write(&path, &bytes[..cut])?;
        let Report { complete, executions } =
            read_prefix(&recording).with_context(|| format!("cut at {cut}"))?;
        let mut pairs = executions.iter().zip(&whole);
        ensure!(pairs.all(|(a, b)| a.duration_ns == b.duration_ns), "cut at {cut}: other times");
        // A stream is closed whenever no device is open.
        let is_whole_or_empty = [0, whole.len()].contains(&executions.len());
        ensure!(!complete || is_whole_or_empty, "cut at {cut}: it is called complete");
        lengths.push(executions.len());
    }
    let seen = BTreeSet::from_iter(lengths.iter().copied());
    ensure!(lengths.iter().rev().is_sorted(), "a shorter file held more: {lengths:?}");
    ensure!([0, 20, 40].iter().all(|it| seen.contains(it)), "the prefixes had {seen:?}");
    if quick_or_thorough(false, true) {
        println!("{} cuts left true prefixes, of the lengths {seen:?}", lengths.len());
    }
    Ok(())
}

fn recorders_start_at_once_on_an_empty_cache(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| run_numbered(&open()?, 0..10))?;
    let cache = tempfile::tempdir()?;
    let scenario = scenario.on_mock(Config::default())?.variable("XDG_CACHE_HOME", cache.path());
    let crowd = (0..quick_or_thorough(4, 50)).map(|_| scenario.start());
    for live in crowd.collect::<Result<Vec<_>>>()? {
        let Report { complete, executions } = read_prefix(&live.finish(0)?.recording)?;
        assert_eq!((complete, executions.len()), (true, 10));
    }
    let unpacked = fs::read_dir(cache.path().join("gpulap"))?.collect::<Result<Vec<_>, _>>()?;
    assert_eq!(unpacked.len(), 1);
    assert_eq!(fs::read_dir(unpacked[0].path())?.count(), 2, "a library and its manifest");
    Ok(())
}
