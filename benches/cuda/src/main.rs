//! What the runtime and `gpulap bench` cost on CUDA, against the driver's own calls.
//!
//! Its argument is the `gpulap` program. It prints every sample as JSON.

mod raw;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use gpulap::{Access, Buffer, Code, Device, Takes};
use serde_json::Value;

use crate::raw::Raw;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SOURCE: &str = include_str!("step.cu");
const BLOCK: u32 = 64;
/// Fewer launches than a stream can hold before a launch blocks.
const CHAIN: u32 = 500;
const WARM_UPS: usize = GRAPHS;
const REPEATS: usize = 6 * GRAPHS;
/// Equal graphs differ in speed with where the driver puts them, so each side uses many.
const GRAPHS: usize = 16;
const BENCH_RUNS: usize = 3;

/// Nanoseconds per dispatch, keyed by implementation.
type Times = BTreeMap<&'static str, Vec<f64>>;

/// A name, and a function that runs a chain of dispatches, given the number of the repeat.
type Variant<'a> = (&'static str, &'a dyn Fn(usize) -> Result<()>);

/// Times the implementations in turn.
fn time_in_turn(variants: &[Variant<'_>]) -> Result<Times> {
    let mut times = Times::new();
    for repeat in 0..WARM_UPS + REPEATS {
        for (name, variant) in variants.iter().cycle().skip(repeat).take(variants.len()) {
            let began = Instant::now();
            variant(repeat)?;
            let each = began.elapsed().as_nanos() as f64 / f64::from(CHAIN);
            times.entry(name).or_default().extend((repeat >= WARM_UPS).then_some(each));
        }
    }
    Ok(times)
}

fn runtime(device: &Device, values: &Buffer, raw: &Raw) -> Result<[(&'static str, Times); 3]> {
    // SAFETY: one workgroup stays within the values.
    let builder = device.kernel(unsafe { Code::cuda(SOURCE) }).workgroup_size([BLOCK, 1, 1]);
    let kernel = builder.takes(&[Takes::Buffer(Access::Write), Takes::Bytes(4)]).build()?;
    let queue = device.queue();
    let record = || -> Result<_> {
        let mut commands = device.commands();
        (0..CHAIN).try_for_each(|_| commands.dispatch(&kernel, 1, &[values], &1_u32))?;
        Ok(commands)
    };
    let pairs = (0..GRAPHS).map(|_| Ok((record()?.finish(), raw.chain(CHAIN, 1)?)));
    let pairs = pairs.collect::<Result<Vec<_>>>()?;

    let listed = |_| Ok(queue.run(record()?).wait()?);
    let alone = |_| {
        for _ in 0..CHAIN {
            queue.dispatch(&kernel, 1, &[values], &1_u32).submit()?;
        }
        Ok(queue.tail().wait()?)
    };
    let again = |repeat: usize| Ok(queue.execute(&pairs[repeat % GRAPHS].0, &[]).wait()?);
    let chain = |step: &dyn Fn() -> Result<()>| (0..CHAIN).try_for_each(|_| step()).and(raw.wait());
    let launches = |_| chain(&|| raw.launch(1));
    let with_events = |_| chain(&|| raw.launch(1).and_then(|()| raw.mark()));
    let graph = |repeat: usize| raw.execute(pairs[repeat % GRAPHS].1).and_then(|()| raw.wait());
    Ok([
        ("dispatch in a list", time_in_turn(&[("gpulap", &listed), ("raw", &launches)])?),
        (
            "dispatch alone",
            time_in_turn(&[
                ("gpulap", &alone),
                ("raw", &launches),
                ("raw with events", &with_events),
            ])?,
        ),
        ("run again", time_in_turn(&[("gpulap", &again), ("raw", &graph)])?),
    ])
}

/// Compares the time that `gpulap bench` reports with that of a graph between two events.
fn bench(gpulap: &OsStr, raw: &Raw, rounds: u32, batch: u32) -> Result<Times> {
    let file = tempfile::Builder::new().suffix(".cu").tempfile()?;
    fs::write(&file, SOURCE)?;
    let flags =
        format!("--block {BLOCK} --input {BLOCK}xf32 --constant u32={rounds} --batch {batch}");
    let mut command = Command::new(gpulap);
    command.arg("bench").arg(file.path()).args(flags.split(' ')).arg("--format=json");
    let mut times = Times::new();
    for _ in 0..BENCH_RUNS {
        let ran = command.output()?;
        let report: Value = serde_json::from_slice(&ran.stdout).unwrap_or_default();
        let median = report["variants"][0]["median_ns"].as_f64();
        let median = median.ok_or_else(|| String::from_utf8_lossy(&ran.stderr).into_owned())?;
        times.entry("gpulap").or_default().push(median);
        let graph = raw.chain(batch, rounds)?;
        for _ in 0..REPEATS / BENCH_RUNS {
            times.entry("raw").or_default().push(raw.time(graph)? / f64::from(batch));
        }
    }
    Ok(times)
}

fn main() -> Result<()> {
    let gpulap = env::args_os().nth(1).ok_or("name the gpulap program")?;
    let device = Device::open("cuda")?;
    let values = device.buffer(4 * u64::from(BLOCK))?;
    let raw = Raw::new(&device, values.address()?)?;
    let mut all = BTreeMap::from(runtime(&device, &values, &raw)?);
    for (what, rounds, batch) in [
        ("bench a tiny kernel", 1, 2048),
        ("bench a short kernel", 10_000, 128),
        ("bench a long kernel", 500_000, 2),
    ] {
        all.insert(what, bench(&gpulap, &raw, rounds, batch)?);
    }
    println!("{}", serde_json::to_string(&all)?);
    Ok(())
}
