//! Records dispatches at full rate for a long time, and watches the memory of both processes.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use gpulap_harness::{Products, Profile, Recording, Running, Summary, output, pass_program};

const SAMPLES: u32 = 20;

/// The program itself keeps 16 bytes for each chain, and the allocator's footprint varies.
const MAX_GROWTH_KIB: u64 = 8 << 10;

const READING_LIMIT: Duration = Duration::from_secs(1200);

fn main() -> Result<()> {
    let seconds = env::args().nth(1).context("give the number of seconds to record")?.parse()?;
    let products = Products::build(Profile::Release)?;
    let recording = Recording::new(&products)?;
    let mut chain = products.command("gpulap-microbench");
    chain.args(["chain", "--wide=1", "--repeats=4000000000"]);
    // The shell prints its process id, which `exec` passes on to gpulap.
    let mut shell = Command::new("sh");
    pass_program(shell.args(["-c", r#"echo $$; exec "$@""#]), &recording.record(&["-q"], &chain));
    let gpulap = Running::start(&mut shell)?;

    println!("seconds  gpulap KiB  program KiB  recording KiB");
    let started = Instant::now();
    let mut samples = Vec::new();
    for _ in 0..SAMPLES {
        thread::sleep(Duration::from_secs(seconds) / SAMPLES);
        ensure!(!gpulap.has_ended(), "it ended early:\n{}", gpulap.stderr());
        let pid = gpulap.stdout().trim().to_owned();
        let [own, program] = [resident_kib(&pid)?, resident_kib(&program_of(&pid)?)?];
        let elapsed = started.elapsed().as_secs();
        let stored = recording.bytes()? >> 10;
        println!("{elapsed:7}  {own:10}  {program:11}  {stored:13}");
        samples.push([own, program]);
    }
    Command::new("kill").arg(gpulap.stdout().trim()).status()?;
    gpulap.finish(READING_LIMIT)?;

    let (early, late) = samples.split_at(samples.len() / 4);
    for (which, name) in ["gpulap", "the program"].into_iter().enumerate() {
        let peak = |samples: &[[u64; 2]]| samples.iter().map(|it| it[which]).max().unwrap_or(0);
        let growth = peak(late).saturating_sub(peak(early));
        ensure!(growth <= MAX_GROWTH_KIB, "{name} grew by {growth} KiB after the first quarter");
    }
    read_under_a_cap(&products, &recording)
}

fn read_under_a_cap(products: &Products, recording: &Recording) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    for words in [
        "report --format json",
        "report --view dispatches --sort duration",
        "export --to html",
        "export --to perfetto",
        "export --to parquet",
    ] {
        let mut gpulap = products.command("gpulap");
        gpulap.args(words.split(' ')).arg(recording.path());
        let mut capped = Command::new("sh");
        capped.current_dir(&scratch).args(["-c", r#"ulimit -d 1000000 && exec "$@""#]);
        pass_program(&mut capped, &gpulap);
        let started = Instant::now();
        let finished = output(&mut capped, READING_LIMIT)?;
        println!("{words}: {:.1?}, {} MiB", started.elapsed(), finished.peak_bytes >> 20);
        if let Ok(Summary { dispatches, untimed, dropped, .. }) =
            serde_json::from_str(&finished.stdout)
        {
            println!("  {dispatches} dispatches, {untimed} untimed, {dropped} dropped");
            ensure!(dispatches > 0 && dropped == 0, "dispatches were lost");
        }
    }
    Ok(())
}

fn program_of(gpulap: &str) -> Result<String> {
    let is_program = |pid: &String| {
        field(pid, "PPid:").is_ok_and(|it| it == gpulap)
            && fs::read_link(format!("/proc/{pid}/exe"))
                .is_ok_and(|it| it.ends_with("gpulap-microbench"))
    };
    let mut pids = fs::read_dir("/proc")?.filter_map(|it| it.ok()?.file_name().into_string().ok());
    pids.find(is_program).context("the program is not running")
}

/// Leaves out the pages of files, which the system may reclaim and so hide a leak.
fn resident_kib(pid: &str) -> Result<u64> {
    Ok(field(pid, "RssAnon:")?.parse()?)
}

fn field(pid: &str, name: &str) -> Result<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    value.map(Into::into).with_context(|| format!("process {pid} has no {name}"))
}
