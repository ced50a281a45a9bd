//! Runs a program, and captures some of its dispatches.
//!
//! The probe writes snapshots into a staging folder. When the program has ended, each snapshot is
//! made into a capture, checked, and renamed into place.

mod collect;
mod missed;
mod output;
mod renderdoc;
mod sizes;

use std::ffi::OsString;
use std::path::PathBuf;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use gpulap_capture::CaptureRequest;
pub use gpulap_capture::Target;
use gpulap_trace::options::Options;
use gpulap_trace::settings::Settings;

use self::collect::Collector;
use self::output::{Output, Staging};
use crate::launcher::{Launcher, program};
use crate::{Caller, os, probe};

/// A shell reports death by a signal as this plus the signal's number.
const SIGNALLED: u8 = 128;

/// The Vulkan probe's copy kernel searches the list of all wanted executions, so it must be short.
pub const MAX_CAPTURES: usize = 1000;

/// What to capture, and where.
pub struct CaptureOptions {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The kernels and shapes to capture. There must be at least one.
    pub targets: Vec<Target>,
    /// How many consecutive executions of each to capture.
    pub count: u32,
    /// The capture's path. The default is a new name, made from the kernel's.
    pub output: Option<PathBuf>,
    /// Whether to replace a capture that is at `output`.
    pub force: bool,
    /// The most memory that all the captures together may hold.
    pub max_bytes: u64,
    /// Whether to keep all the memory that a kernel can reach, and not only what it touches.
    pub all_memory: bool,
    /// Whether RenderDoc captures the executions' whole submissions instead, into one file.
    pub with_renderdoc: bool,
}

/// The result of capturing from a program.
pub struct Captured {
    /// The program's exit status, as a shell would report it.
    pub status: u32,
    /// The captures that were written.
    pub paths: Vec<PathBuf>,
    /// Whether the program never reached the first execution, or one that it reached was not
    /// captured. The caller has been notified of the reason.
    pub has_failed: bool,
}

impl Captured {
    /// Whether a signal ended the program.
    pub fn was_signalled(&self) -> bool {
        self.status > SIGNALLED.into()
    }
}

/// Runs a program to its end and captures from it. If it does not start, the error is a
/// [`StartError`](crate::StartError).
pub fn capture(caller: &Caller, options: &CaptureOptions) -> Result<Captured> {
    probe::require("capture")?;
    let launcher = Launcher::new(caller)?;
    let output = Output::new(options, caller)?;
    let request = CaptureRequest {
        folder: output.staging().folder,
        targets: options.targets.clone(),
        count: options.count,
        max_bytes: options.max_bytes,
        external: options.with_renderdoc,
    };
    let recording = request.folder.join("run.lap");
    let mut settings = Settings {
        output: recording.clone(),
        options: Options::default(),
        period: Default::default(),
        start: Default::default(),
    };
    let total = request.targets.len().saturating_mul(request.count as usize);
    ensure!(
        (1..=MAX_CAPTURES).contains(&total),
        "that makes {total} captures, and one run takes from 1 to {MAX_CAPTURES}; lower --count"
    );
    let mut variables = vec![request.publish().context("cannot write to the staging folder")?];
    let mut renderdoc_destination = None;
    if options.with_renderdoc {
        ensure!(request.targets.len() == 1, "--tool takes one --kernel, with one --nth");
        let name = program(&options.command)?;
        let destination = renderdoc::destination(options.output.as_deref(), options.force, name)?;
        renderdoc_destination = Some(destination);
        settings.options = renderdoc::options();
        variables.extend(renderdoc::variables(&request.folder)?);
    } else {
        request.all().try_for_each(|wanted| output.check(wanted))?;
    }
    fs::create_dir(&recording).with_context(|| format!("cannot create {}", recording.display()))?;

    let running =
        launcher.start(&options.command, [settings.to_variables(), variables].concat())?;
    // If the thread cannot start, a large size is still reported before the capture is compressed.
    let size_reporter = sizes::report(request.clone(), caller.clone());
    let status = running.wait(caller)?;
    drop(size_reporter);

    let mut captured = Captured { status, paths: Vec::new(), has_failed: false };
    // The signal that ended the program may be pending for us too, and must not abort the capture.
    if caller.relays_signals && !captured.was_signalled() {
        exit_on_interruption(output.staging(), caller.clone());
    }
    let results = match renderdoc_destination {
        Some(destination) => vec![renderdoc::collect(&request, &recording, &destination, caller)],
        None => {
            let all_memory = options.all_memory;
            Collector::new(&request, &recording, all_memory, &output, caller).collect()
        }
    };
    for result in results {
        match result {
            Ok(path) => captured.paths.push(path),
            Err(error) => {
                caller.say(&format!("{error:#}"));
                captured.has_failed = true;
            }
        }
    }
    Ok(captured)
}

/// Lets a signal end this process and remove the staging folder. Signals are still blocked, and
/// replaying a large capture can take long.
fn exit_on_interruption(staging: Staging, caller: Caller) {
    let watch = move || {
        if let Some((name, number)) = os::next_interruption() {
            let _lock = staging.abandon();
            caller.say(&format!("{name} came before the capture was finished"));
            // Exit handlers could race with the main thread.
            gpulap_os::exit_at_once(SIGNALLED + number)
        }
    };
    let _ = thread::Builder::new().spawn(watch);
}
