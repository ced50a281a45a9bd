//! Runs a program, and captures some of its dispatches.
//!
//! The probe writes snapshots into a staging folder. When the program has ended, each snapshot is
//! made into a capture, checked, and renamed into place.

mod missed;
mod output;
mod renderdoc;
mod sizes;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use anyhow::{Context, Result};
use gpulap_bench::unstable::{FinishOptions, finish_snapshot};
use gpulap_capture::{Capture, CaptureRequest, LARGE_SNAPSHOT_BYTES, MANIFEST_FILE, Manifest};
use gpulap_report::output::units;
use gpulap_trace::options::{KernelFilter, Options};
use gpulap_trace::settings::Settings;

use self::output::{Output, Staging};
use crate::launcher::{Launcher, program};
use crate::{Caller, os, probe};

/// A shell reports death by a signal as this plus the signal's number.
const SIGNALLED: u8 = 128;

/// What to capture, and where.
pub struct CaptureOptions {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The kernels whose executions are counted.
    pub kernel: KernelFilter,
    /// The first execution to capture, from 1.
    pub nth: u64,
    /// How many consecutive executions to capture.
    pub count: u32,
    /// The process to capture in, counted from 1 among those that open a device.
    pub process: Option<u32>,
    /// The capture's path. The default is a new name, made from the kernel's.
    pub output: Option<PathBuf>,
    /// Whether to replace a capture that is at `output`.
    pub force: bool,
    /// The most memory that all the captures together may hold.
    pub max_bytes: u64,
    /// Whether to keep all the memory that a Vulkan kernel can reach, and not only what it touches.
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
        kernel: options.kernel.clone(),
        nth: options.nth,
        count: options.count,
        process: options.process,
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
    let mut variables = request.to_variables();
    let mut renderdoc_destination = None;
    if options.with_renderdoc {
        let name = program(&options.command)?;
        let destination = renderdoc::destination(options.output.as_deref(), options.force, name)?;
        renderdoc_destination = Some(destination);
        settings.options = renderdoc::options();
        variables.extend(renderdoc::variables(&request.folder)?);
    } else {
        request.executions().try_for_each(|nth| output.check(nth))?;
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
            let helper = &caller.helper;
            let finish =
                FinishOptions { recording: &recording, all_memory: options.all_memory, helper };
            collect(&request, &finish, &output, caller)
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

/// Returns a capture, or the reason why there is none, for each execution that the program reached.
fn collect(
    request: &CaptureRequest,
    options: &FinishOptions<'_>,
    output: &Output<'_>,
    caller: &Caller,
) -> Vec<Result<PathBuf>> {
    let mut results = Vec::new();
    for nth in request.executions() {
        let snapshot = request.snapshot(nth);
        if snapshot.join(MANIFEST_FILE).exists() {
            results.push(finish(&snapshot, options, output, caller));
        } else if let Some(error) = missed::probe_failure(request, nth) {
            results.push(Err(error));
        } else if nth == request.nth {
            return vec![Err(missed::never_reached(request, options.recording))];
        } else {
            let reached = nth - request.nth;
            let count = request.count;
            caller.say(&format!("warning: the program ran only {reached} of the {count} wanted"));
            break;
        }
    }
    results
}

/// Makes a capture from a snapshot and moves it into place. Returns its path.
fn finish(
    snapshot: &Path,
    options: &FinishOptions<'_>,
    output: &Output<'_>,
    caller: &Caller,
) -> Result<PathBuf> {
    let snapshot = Capture::open(snapshot)?;
    let name = &snapshot.manifest.kernel.name;
    let bytes: u64 = snapshot.manifest.memory.iter().map(|memory| memory.bytes).sum();
    if bytes >= LARGE_SNAPSHOT_BYTES {
        let size = units::size(bytes);
        caller.say(&format!("{name} may reach {size} of memory; compressing and checking it"));
    }
    let finished = finish_snapshot(&snapshot, options)?;
    let size = units::size(finished.capture.stored_bytes());
    let Manifest { origin, .. } = &finished.capture.manifest;
    let path = output.publish(finished.capture.folder(), name, origin.nth)?;

    let took = origin.duration_ns.map(|ns| format!(", {} in the program", units::time(ns)));
    caller.say(&format!(
        "captured dispatch {} of {name}{}: {} ({size})",
        origin.nth,
        took.unwrap_or_default(),
        path.display()
    ));
    caller.say(&finished.fidelity.to_string());
    if let Some(reason) = finished.trimming_failure {
        caller.say(&format!(
            "warning: it holds all the memory that the kernel can reach, touched or not: {reason}"
        ));
    }
    Ok(path)
}
