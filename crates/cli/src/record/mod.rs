//! `gpulap record`.

mod counters;
mod live;
mod panel;

use std::env;
use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use gpulap_launch::{
    BackgroundThread, Bounds, Existing, FolderContents, HAS_PROBE, RecordOptions, Replacement,
    ReplacementReport, diagnosis,
};
use gpulap_report::{Request, Screen, Typical};
use gpulap_trace::options::{KernelFilter, Options, StackFrames, Timing};
use gpulap_trace::rank::Rank;
use gpulap_trace::read::{Follower, Recording};
use gpulap_trace::record::Families;
use gpulap_trace::secrets::{MASK, mask_command};

use self::counters::Counter;
use self::panel::Panel;
use crate::console;
use crate::launch::{CuptiChoice, OWN_FAILURE, as_argument, caller};
use crate::quantity::{at_least_one, duration, in_any_case};

/// The table after a run lists this many kernels; `report` lists all.
const KERNELS_SHOWN: usize = 40;

/// Run a program, record its GPU work, and rank its kernels
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpulap record -- llama-bench -m model.gguf
  gpulap record -o run.lap --timing timestamp --data all -- ./solver
  gpulap record --replace 9f3a61c2=faster.comp -- ./solver
  gpulap record --live --delay 30s --duration 5m -- ./server
  gpulap record --paused -o server.lap -- ./server
  gpulap record --counters memory --kernel '*gemm*' -- python train.py
  mpirun -n 4 gpulap record --append -o shared.lap -- ./solver")]
pub struct Arguments {
    /// The recording's folder [default: PROGRAM-N.lap, with the first free N]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,

    /// Replace the recording in that folder, once the new one has data
    #[arg(long)]
    force: bool,

    /// Add to the recording in that folder, as each rank of a job may do at once
    #[arg(long, requires = "output", conflicts_with = "force")]
    append: bool,

    /// How to time dispatches: auto, shader (the kernel reads the clock), timestamp (queries
    /// between dispatches) or isolated (barriers around each dispatch)
    #[arg(long, value_name = "METHOD", default_value_t, value_parser = in_any_case::<Timing>)]
    timing: Timing,

    /// Time only the kernels whose name matches, or that have this id; count the others
    #[arg(long, value_name = "GLOB")]
    kernel: Option<KernelFilter>,

    /// Time each kernel's first 16 dispatches and a random 1 in N of the rest; count the others
    #[arg(long, value_name = "N", default_value = "1", value_parser = at_least_one)]
    sample: NonZeroU32,

    /// What to record: dispatch, queue (submit calls), device (copies, fills and whole
    /// submissions), memory, metadata (registers, spills), or all [default: what is cheap on each API]
    #[arg(long, value_name = "FAMILY,…", value_parser = in_any_case::<Families>)]
    data: Option<Families>,

    /// What to count: invocations (Vulkan), or on CUDA the presets memory, compute and occupancy
    /// and the metrics that `devices --counters` lists
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    counters: Vec<Counter>,

    /// Which call stacks to take at each launch: auto, python, native, all (both) or none
    #[arg(long, value_name = "KIND", default_value_t, value_parser = in_any_case::<StackFrames>)]
    stacks: StackFrames,

    #[command(flatten)]
    cupti: CuptiChoice,

    /// Run this file's kernel in place of those with this id or name, or of the one in this capture.
    /// The file is written as for `gpulap bench --against`
    #[arg(long, value_name = "KERNEL=FILE")]
    replace: Vec<Replacement>,

    /// The Python that compiles a Triton file for --replace [default: the program's, or python3]
    #[arg(long, value_name = "PATH", requires = "replace")]
    python: Option<PathBuf>,

    /// Leave out what is submitted in the program's first TIME, such as 30s or 500ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    delay: Option<Duration>,

    /// Stop recording this long after the delay; the program runs on
    #[arg(long, value_name = "TIME", value_parser = nonzero_duration)]
    duration: Option<Duration>,

    /// Record nothing until `gpulap resume`, or until the program calls cudaProfilerStart
    #[arg(long, conflicts_with_all = ["delay", "duration"])]
    paused: bool,

    /// Show the costliest kernels while the program runs
    #[arg(long)]
    live: bool,

    /// Print no table, only warnings
    #[arg(short, long)]
    quiet: bool,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn nonzero_duration(text: &str) -> Result<Duration> {
    let time = duration(text)?;
    ensure!(!time.is_zero(), "it would record nothing; leave it out to record to the end");
    Ok(time)
}

impl Arguments {
    /// This process's rank, if it is one of several recorders of a job that share a folder.
    fn shared_rank(&self) -> Option<u32> {
        Rank::from_variables(env::var_os).filter(|_| self.append).map(|rank| rank.number)
    }

    fn gives_hints(&self) -> bool {
        !self.quiet && self.shared_rank().is_none_or(|rank| rank == 0)
    }

    fn bounds(&self) -> Bounds {
        Bounds { delay: self.delay, duration: self.duration, starts_paused: self.paused }
    }

    fn options(&self) -> RecordOptions {
        RecordOptions {
            command: self.command.clone(),
            output: self.output.clone(),
            existing: match (self.force, self.append) {
                (true, _) => Existing::Replace,
                (_, true) => Existing::Append,
                _ => Existing::Refuse,
            },
            probe: Options {
                timing: self.timing,
                families: self.data.unwrap_or_default(),
                families_are_named: self.data.is_some(),
                kernel: self.kernel.clone(),
                sample: self.sample,
                count_invocations: self.counters.contains(&Counter::Invocations),
                metrics: Counter::metrics(&self.counters),
                stacks: self.stacks,
            },
            bounds: self.bounds(),
            cupti: self.cupti.path.clone(),
            replacements: self.replace.clone(),
            python: self.python.clone(),
            follow: self.live,
        }
    }
}

/// Returns the program's status.
pub fn run(arguments: &Arguments) -> Result<u32> {
    let recorded = gpulap_launch::record(&caller()?, &arguments.options(), |folder, follower| {
        start_printers(folder, follower, arguments)
    })?;
    // A script must not take an old recording for this run's, nor an original kernel's times for
    // those of its replacement.
    let failure_status = if recorded.status == 0 { OWN_FAILURE.into() } else { recorded.status };
    match recorded.contents {
        FolderContents::OldRecording => {
            console::say(&format!(
                "no dispatch was recorded, so {} still holds the old recording; record into a new \
                 folder to learn why",
                recorded.folder.display()
            ));
            return Ok(failure_status);
        }
        FolderContents::Nothing => {
            console::say(diagnosis::NEVER_LOADED);
            // A process that starts after the end leaves no stream.
            if let Some(explanation) = arguments.duration.and(arguments.bounds().explanation()) {
                console::say(&format!("or it loaded too late: {explanation}"));
            }
        }
        FolderContents::Streams => {
            // A failure to print the table does not change the exit status.
            if let Err(error) = print_summary(&recorded.folder, arguments)
                && !console::is_closed_pipe(&error)
            {
                console::say(&format!("{error:#}"));
            }
        }
    }
    recorded.replacements.iter().for_each(|report| print_replacement(report, arguments.quiet));
    let is_complete =
        |report: &ReplacementReport| report.replaced > 0 && report.refusals.is_empty();
    Ok(if recorded.replacements.iter().all(is_complete) { recorded.status } else { failure_status })
}

/// Starts the threads that print while the program runs.
fn start_printers(
    folder: &Path,
    follower: Option<Follower>,
    arguments: &Arguments,
) -> Vec<BackgroundThread> {
    if arguments.paused && arguments.gives_hints() {
        console::say(&format!("paused; to record: gpulap resume {}", as_argument(folder)));
    }
    let mut threads = Vec::new();
    if let Some(follower) = follower {
        let panel = Panel::new();
        threads.push(BackgroundThread::spawn(move |stop| live::show(&stop, follower, panel)));
    }
    if let Some(end) = arguments.bounds().end().filter(|_| arguments.gives_hints()) {
        // The user of a server need not wait for it to end.
        let folder = as_argument(folder);
        let hint = format!("--duration is over, and the program runs on: gpulap report {folder}");
        threads.push(BackgroundThread::spawn(move |stop| {
            if stop.sleep(end) {
                console::say(&hint);
            }
        }));
    }
    let warn = |error| console::say(&format!("warning: cannot start a thread: {error}"));
    threads.into_iter().filter_map(|spawned| spawned.map_err(warn).ok()).collect()
}

fn print_replacement(report: &ReplacementReport, quiet: bool) {
    let ReplacementReport {
        replacement: Replacement { kernel, is_id, file, .. },
        replaced,
        refusals,
    } = report;
    let (what, remedy) = match is_id {
        true => ("id", "take the id from a recording without --replace"),
        false => ("name", "if the program names it only after making it, pass its id"),
    };
    if *replaced == 0 && refusals.is_empty() {
        console::say(&format!(
            "{file} replaced nothing: the program made no kernel with the {what} {kernel}; {remedy}"
        ));
    } else if *replaced > 0 && !quiet {
        let kernels = if *replaced == 1 { "kernel" } else { "kernels" };
        console::say(&format!("{file} replaced {replaced} {kernels} with the {what} {kernel}"));
    }
    let fully = if *replaced > 0 { " fully" } else { "" };
    for reason in refusals {
        console::say(&format!("{file} did not{fully} replace {kernel}: {reason}"));
    }
}

fn print_summary(folder: &Path, arguments: &Arguments) -> Result<()> {
    // A rank that ends early could show only a part of the job, so no rank prints a table.
    if arguments.shared_rank().is_some() {
        if arguments.gives_hints() {
            let folder = as_argument(folder);
            console::say(&format!("when all ranks have ended: gpulap report {folder}"));
        }
        return Ok(());
    }
    let recording = Recording::open(&[folder])?;
    let request = Request { top: Some(KERNELS_SHOWN), ..Request::default() };
    let mut table = Vec::new();
    let screen = console::screen(io::stderr());
    let summary = gpulap_report::write(&recording, &request, screen, &mut table)?;

    let mut out = BufWriter::new(io::stderr().lock());
    if arguments.quiet || summary.dispatches == 0 {
        console::warn_of(&summary.warnings);
    } else {
        writeln!(out)?;
        out.write_all(&table)?;
    }
    if summary.dispatches == 0 && arguments.data.unwrap_or_default().contains(Families::DISPATCH) {
        match arguments.bounds().explanation().filter(|_| !recording.devices.is_empty()) {
            Some(explanation) => console::say(&format!("no dispatch was recorded: {explanation}")),
            None => console::say(diagnosis::no_dispatch(&recording, &summary)),
        }
    }
    if !arguments.quiet {
        // The hints are not wrapped, so that they can be pasted.
        let screen = Screen { width: None, ..screen };
        let hint = format!("Recorded. For more: gpulap report {}", as_argument(folder));
        screen.write_line(&hint, &mut out)?;
        // A capture would get the program's own kernels and not their replacements, and it counts
        // dispatches from the program's start and not from a delay.
        let can_capture = HAS_PROBE && arguments.replace.is_empty() && !recording.is_delayed();
        let top = summary.top_kernel.filter(|_| can_capture);
        let obstacle_of = |kernel: usize| &recording.kernels[kernel].record.capture_obstacle;
        if let Some(typical) = top.and_then(|kernel| Typical::of(&recording, kernel)) {
            let program =
                mask_command(arguments.command.iter().map(|it| it.as_encoded_bytes().into()));
            let program = program.map(|word| String::from_utf8_lossy(&word).into_owned());
            let command = typical.command(&program.collect::<Vec<_>>());
            screen.write_line(
                "To see why a kernel is slow, capture it and run gpulap explain.",
                &mut out,
            )?;
            if command.contains(MASK) {
                let note = format!("In the next line, {MASK} stands for a secret of your command.");
                screen.write_line(&note, &mut out)?;
            }
            screen.write_line(&format!("To capture the top kernel: {command}"), &mut out)?;
        } else if let Some(obstacle) = top.map(obstacle_of).filter(|it| !it.is_empty()) {
            screen
                .write_line(&format!("The top kernel cannot be captured: {obstacle}."), &mut out)?;
        }
    }
    Ok(out.flush()?)
}
