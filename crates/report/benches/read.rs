//! Times `report` on ten million dispatches: `cargo bench -p gpulap-report [-- FOLDER]`.
//!
//! The recordings are made up, and kept for next time if a folder is given. Linux only.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{env, fs, io};

use gpulap_report::{Format, Request, Screen, View};
use gpulap_synthetic::{Producer, START_NS, dispatch, flagged, process};
use gpulap_trace::read::Recording;
use gpulap_trace::record::ClockSource;
use gpulap_trace::write::{Command, ShapeRef};

const DISPATCHES: u64 = 10_000_000;
const KERNELS: u32 = 15;
const SHAPES: u32 = 40;
const REPEATS: usize = 3;

/// How often the probe samples its clocks.
const SAMPLE_PERIOD_NS: u64 = 100_000_000;

fn main() -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let given = env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let parent = given.map_or(scratch.path().into(), PathBuf::from);
    let view = |view| Request { view, ..Request::default() };
    let requests = [
        ("kernels", view(View::Kernels)),
        ("kernels --split", Request { split: true, ..view(View::Kernels) }),
        ("queues", view(View::Queues)),
        ("labels", view(View::Labels)),
    ];
    // Decoding in llama.cpp submits about 70 dispatches at a time.
    for per_submit in [70, 1] {
        let folder = parent.join(format!("{per_submit}-a-submit.lap"));
        if !folder.exists() {
            generate(&folder, per_submit);
        }
        let bytes = fs::metadata(&Recording::open(&[&folder])?.streams[0].path)?.len();
        println!("{DISPATCHES} dispatches, {per_submit} a submit, {} MB", bytes / 1_000_000);
        for (name, request) in &requests {
            let runs: Result<Vec<_>, _> = (0..REPEATS).map(|_| measure(&folder, request)).collect();
            let mut runs = runs?;
            runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            let Cost { seconds, cpu_seconds, megabytes } = runs[REPEATS / 2];
            println!(
                "  {name:16} {seconds:.2} s ({cpu_seconds:.2} s of CPU), {megabytes} MB at peak"
            );
        }
    }
    Ok(())
}

struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    /// The whole process's peak.
    megabytes: u64,
}

fn measure(folder: &Path, request: &Request) -> Result<Cost, Box<dyn Error>> {
    const RESET_PEAK: &str = "5";
    fs::write("/proc/self/clear_refs", RESET_PEAK)?;
    let (start, cpu_start) = (Instant::now(), cpu_seconds()?);
    let request = Request { format: Format::Json, ..request.clone() };
    let recording = Recording::open(&[folder])?;
    let summary = gpulap_report::write(&recording, &request, Screen::default(), &mut io::sink())?;
    let (seconds, cpu_seconds) = (start.elapsed().as_secs_f64(), cpu_seconds()? - cpu_start);
    assert!(summary.complete && summary.dispatches == DISPATCHES, "{summary:?}");

    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let kibibytes: u64 = peak.ok_or("the kernel reports no peak")?.trim().parse()?;
    Ok(Cost { seconds, cpu_seconds, megabytes: kibibytes * 1024 / 1_000_000 })
}

/// User and system time, which are fields 14 and 15, in hundredths of a second.
fn cpu_seconds() -> Result<f64, Box<dyn Error>> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    Ok(stat.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}

fn generate(folder: &Path, per_submit: u64) {
    let names: Vec<_> = (0..KERNELS).map(|kernel| format!("kernel_{kernel}")).collect();
    let mut producer = Producer::new(folder, &process(1), &names);
    producer.encoder.open_label(0, b"decode");
    let constants: Vec<_> =
        (0..SHAPES).map(|shape| (shape * 128).to_le_bytes().repeat(13)).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let (mut now_ns, mut sampled_ns) = (0, 0);
    for first in (0..DISPATCHES).step_by(per_submit as usize) {
        let submitted_ns = now_ns + random.u64(..20_000);
        now_ns = submitted_ns + 5_000;
        let command = |number: u64| {
            let shape = (number % u64::from(SHAPES)) as u32;
            // One in five overlaps the one before.
            let after_barrier = random.u8(..5) > 0;
            let start_ns =
                if after_barrier { now_ns + random.u64(1500..2500) } else { now_ns - 900 };
            now_ns = start_ns + 1000 + u64::from(shape) * 300 + random.u64(..1000);
            let timed =
                flagged(dispatch(0, start_ns, now_ns), |flags| flags.after_barrier = after_barrier);
            let (kernel, groups) = (shape % KERNELS, Some([32 + shape, 1, 1]));
            let constants = &constants[shape as usize];
            Command {
                shape: ShapeRef::Dispatch {
                    kernel,
                    groups,
                    indirect: false,
                    constants,
                    repeats: 1,
                },
                ..timed
            }
        };
        let commands: Vec<_> = (first..DISPATCHES.min(first + per_submit)).map(command).collect();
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
