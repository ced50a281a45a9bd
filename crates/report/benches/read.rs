//! Times `report` and `export` on ten million dispatches: `cargo bench -p gpulap-report [-- FOLDER]`.
//!
//! The recordings are made up, and kept for next time if a folder is given. So are the pages,
//! for `open.js`. Linux only.

use std::env;
use std::error::Error;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use gpulap_report::export::{parquet, perfetto};
use gpulap_report::{Format, Request, Screen, Summary, View, page};
use gpulap_synthetic::{Producer, START_NS, dispatch, flagged, from_stack, process, reshaped};
use gpulap_trace::read::Recording;
use gpulap_trace::record::ClockSource;

const DISPATCHES: u64 = 10_000_000;
const KERNELS: u32 = 15;
const SHAPES: u32 = 40;
/// How many frames the stacks have, in the recording that has any.
const DEPTH: u32 = 20;
const REPEATS: usize = 3;

/// How often the probe samples its clocks.
const SAMPLE_PERIOD_NS: u64 = 100_000_000;

type Outcome<T> = Result<T, Box<dyn Error>>;

fn main() -> Outcome<()> {
    let scratch = tempfile::tempdir()?;
    let given = env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let parent = given.map_or(scratch.path().into(), PathBuf::from);
    let view = |view| Request { view, format: Format::Json, ..Request::default() };
    let jobs = [
        ("kernels", Job::Report(view(View::Kernels))),
        ("kernels --split", Job::Report(Request { split: true, ..view(View::Kernels) })),
        ("queues", Job::Report(view(View::Queues))),
        ("labels", Job::Report(view(View::Labels))),
        ("stacks", Job::Report(view(View::Stacks))),
        ("html", Job::Html),
        ("perfetto", Job::Perfetto),
        ("parquet", Job::Parquet),
    ];
    // Decoding in llama.cpp submits about 70 dispatches at a time.
    let recordings = [
        (DISPATCHES / 10, 70, 0),
        (DISPATCHES, 70, 0),
        (DISPATCHES, 1, 0),
        (DISPATCHES, 70, DEPTH),
    ];
    for (dispatches, per_submit, depth) in recordings {
        let folder = parent.join(format!("{dispatches}-by-{per_submit}-{depth}.lap"));
        if !folder.exists() {
            generate(&folder, dispatches, per_submit, depth);
        }
        let bytes = fs::metadata(&Recording::open(&[&folder])?.streams[0].path)?.len();
        println!(
            "{dispatches} dispatches, {per_submit} a submit, {depth} frames, {} MB",
            bytes / 1_000_000
        );
        for (name, job) in &jobs {
            let file = match job {
                Job::Html => folder.with_extension("html"),
                _ => scratch.path().join("output"),
            };
            let run = |_| measure(dispatches, || job.run(&folder, &file));
            let mut runs = (0..REPEATS).map(run).collect::<Outcome<Vec<_>>>()?;
            runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            let Cost { seconds, cpu_seconds, megabytes } = runs[REPEATS / 2];
            println!(
                "  {name:16} {seconds:.2} s ({cpu_seconds:.2} s of CPU), {megabytes} MB at peak, \
                 {:.1} MB written",
                fs::metadata(file)?.len() as f64 / 1e6
            );
        }
    }
    Ok(())
}

enum Job {
    Report(Request),
    Html,
    Perfetto,
    Parquet,
}

impl Job {
    fn run(&self, folder: &Path, file: &Path) -> Outcome<Summary> {
        let recording = Recording::open(&[folder])?;
        let out = &mut BufWriter::with_capacity(256 << 10, File::create(file)?);
        let summary = match self {
            Self::Report(request) => {
                gpulap_report::write(&recording, request, Screen::default(), out)?
            }
            Self::Html => page::write(recording, "benchmark", out)?,
            Self::Perfetto => perfetto::write(&recording, out)?,
            Self::Parquet => parquet::write(&recording, out)?,
        };
        out.flush()?;
        Ok(summary)
    }
}

struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    /// The whole process's peak.
    megabytes: u64,
}

fn measure(dispatches: u64, job: impl FnOnce() -> Outcome<Summary>) -> Outcome<Cost> {
    const RESET_PEAK: &str = "5";
    fs::write("/proc/self/clear_refs", RESET_PEAK)?;
    let start = Instant::now();
    let cpu_start = cpu_seconds()?;
    let summary = job()?;
    let seconds = start.elapsed().as_secs_f64();
    let cpu_seconds = cpu_seconds()? - cpu_start;
    assert!(summary.complete && summary.dispatches == dispatches, "{summary:?}");

    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let kibibytes: u64 = peak.ok_or("the kernel reports no peak")?.trim().parse()?;
    Ok(Cost { seconds, cpu_seconds, megabytes: kibibytes * 1024 / 1_000_000 })
}

/// User and system time, which are fields 14 and 15, in hundredths of a second.
fn cpu_seconds() -> Outcome<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    Ok(stat.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}

fn generate(folder: &Path, dispatches: u64, per_submit: u64, depth: u32) {
    let names: Vec<_> = (0..KERNELS).map(|kernel| format!("kernel_{kernel}")).collect();
    let mut producer = Producer::new(folder, &process(1), &names);
    producer.encoder.open_label(0, b"decode");
    let constants: Vec<_> =
        (0..SHAPES).map(|shape| (shape * 128).to_le_bytes().repeat(13)).collect();
    let stacks = Vec::from_iter((0..SHAPES).map(|shape| {
        let frame = |level| ("Layer.forward", "/home/user/project/model.py", shape * level + 1);
        producer.stack(&Vec::from_iter((0..depth).map(frame)))
    }));
    let mut random = fastrand::Rng::with_seed(1);
    let (mut now_ns, mut sampled_ns) = (0, 0);
    for first in (0..dispatches).step_by(per_submit as usize) {
        let submitted_ns = now_ns + random.u64(..20_000);
        now_ns = submitted_ns + 5_000;
        let command = |number: u64| {
            let shape = (number % u64::from(SHAPES)) as u32;
            // One in five overlaps the one before.
            let after_barrier = random.u8(..5) > 0;
            let start_ns =
                if after_barrier { now_ns + random.u64(1500..2500) } else { now_ns - 900 };
            now_ns = start_ns + 1000 + u64::from(shape) * 300 + random.u64(..1000);
            let timed = dispatch(shape % KERNELS, start_ns, now_ns);
            let timed = flagged(timed, |flags| flags.after_barrier = after_barrier);
            let timed = from_stack(stacks[shape as usize], timed);
            reshaped(timed, Some([32 + shape, 1, 1]), &constants[shape as usize])
        };
        let commands: Vec<_> = (first..dispatches.min(first + per_submit)).map(command).collect();
        producer.run(0, submitted_ns, &commands);
        if now_ns - sampled_ns > SAMPLE_PERIOD_NS {
            sampled_ns = now_ns;
            let now = START_NS + now_ns;
            producer.sample(ClockSource::Driver, now, 64, [now - 3500, now + 3500]);
            producer.shader_sample(now, [now - 1500, now + 1500], 64, now);
        }
    }
    producer.close();
}
