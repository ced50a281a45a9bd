//! Runs a case's program: the parent process makes the checks, and the child is the program.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Result, bail, ensure};
use gpulap_harness::{
    Finished, PRODUCTS, Products, Recording, Running, Skip, Summary, attempt, missing, pass_program,
};
use gpulap_mock_driver::Config;
use gpulap_support::{Gpu, Need, Setup, Unsupported, VALIDATION_PREFIX};
use serde_json::json;
use tempfile::TempDir;

use crate::captured::{Captured, OUTPUT};
use crate::outcome::Outcome;

pub const SCENARIO_FLAG: &str = "--scenario";

/// Only a hang takes this long.
pub const LIMIT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(50);

const LACKS_ABILITY: i32 = 77;
const LACKS_VULKAN: i32 = 78;

const PROGRAM_FAILED: &str = "the program failed";

const CURRENT_LAVAPIPE: &str = "GPULAP_CURRENT_LAVAPIPE";

const UNVALIDATED: &str = "SCENARIO_UNVALIDATED";
const RECORDED: &str = "SCENARIO_RECORDED";
const CUE: &str = "SCENARIO_CUE";

/// A case's program, and how to record it.
pub struct Scenario {
    timing: &'static str,
    program: Command,
    flags: Vec<&'static str>,
    scratch: TempDir,
}

/// A recording in progress.
pub struct Live<'s> {
    scenario: &'s Scenario,
    recording: Recording,
    started: Instant,
    pub gpulap: Running,
}

impl Scenario {
    pub fn new(name: &str, timing: &'static str) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let mut program = Command::new(env::current_exe()?);
        program.args([SCENARIO_FLAG, name]).env(CUE, scratch.path().join("cue"));
        // Newer validation layers otherwise overlook what kernels read and write.
        program.env("VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC", "true");
        Ok(Self { timing, program, flags: Vec::new(), scratch })
    }

    pub fn timed_by(self, timing: &'static str) -> Self {
        Self { timing, ..self }
    }

    /// Adds flags for `gpulap record`.
    pub fn flags(mut self, flags: &[&'static str]) -> Self {
        self.flags.extend(flags);
        self
    }

    pub fn variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.program.env(name, value);
        self
    }

    pub fn unvalidated(self) -> Self {
        self.variable(UNVALIDATED, "1")
    }

    /// Lets the loader find the fault layer under this name.
    pub fn with_fault_layer(self, name: &str) -> Result<Self> {
        PRODUCTS.write_layer_manifest("gpulap_fault_layer", name, self.scratch.path())?;
        let inherited = env::var_os("VK_ADD_LAYER_PATH");
        let folders = inherited.iter().flat_map(env::split_paths);
        let folders = env::join_paths(folders.chain([self.scratch.path().into()]))?;
        Ok(self.variable("VK_ADD_LAYER_PATH", folders))
    }

    /// Makes a current lavapipe the only driver. The validation layer may be too old for it.
    pub fn on_current_lavapipe(self) -> Result<Self> {
        let reason = format!("{CURRENT_LAVAPIPE} does not name the manifest of a current lavapipe");
        // A bundle is for a GPU, and has no lavapipe.
        let is_bundled = env::var_os(Products::PREBUILT).is_some();
        let absent = || if is_bundled { Skip(reason).into() } else { missing(reason) };
        let manifest = env::var_os(CURRENT_LAVAPIPE).ok_or_else(absent)?;
        Ok(self.unvalidated().variable("VK_DRIVER_FILES", manifest))
    }

    /// Makes the mock the only driver. It does its own validation.
    pub fn on_mock(self, config: Config) -> Result<Self> {
        let manifest = self.scratch.path().join("mock_icd.json");
        let driver = json!({
            "library_path": PRODUCTS.library("gpulap_mock_driver"),
            "api_version": "1.3.0",
        });
        fs::write(&manifest, json!({ "file_format_version": "1.0.0", "ICD": driver }).to_string())?;
        Ok(self
            .unvalidated()
            .variable("VK_DRIVER_FILES", manifest)
            .variable("VK_LOADER_LAYERS_DISABLE", "~implicit~")
            .variable(Config::VARIABLE, serde_json::to_string(&config)?))
    }

    /// Runs the program without gpulap. It must succeed, but may have upset validation.
    pub fn run_alone(&mut self) -> Result<Finished> {
        self.try_alone()?.succeeded()
    }

    /// Runs the program without gpulap, to see what the driver makes of it.
    pub fn try_alone(&mut self) -> Result<Finished> {
        unless_skipped(attempt(&mut self.program, LIMIT)?)
    }

    /// Records the program, which must succeed.
    pub fn record(&self) -> Result<Outcome> {
        self.start()?.finish(0)
    }

    /// Runs `gpulap capture`, which must end with this status and no complaint from validation.
    pub fn capture(&self, flags: &[&str], status: i32) -> Result<Captured> {
        self.capture_in(tempfile::tempdir()?, flags, status)
    }

    /// The same, in a folder that may hold something already.
    pub fn capture_in(&self, folder: TempDir, flags: &[&str], status: i32) -> Result<Captured> {
        let mut gpulap = PRODUCTS.command("gpulap");
        gpulap.current_dir(&folder).args(["capture", "-o", OUTPUT]).args(flags);
        pass_program(gpulap.env(RECORDED, "1"), &self.program);
        let finished = attempt(&mut gpulap, LIMIT)?;
        // With nothing captured, gpulap's status hides the program's.
        if finished.stderr.contains("nothing was captured") && !finished.stdout.is_empty() {
            let mut alone = Command::new(self.program.get_program());
            unless_skipped(attempt(alone.args(self.program.get_args()), LIMIT)?)?;
        }
        let finished = expect_clean(finished, status)?;
        ensure!(!finished.stderr.contains(PROGRAM_FAILED), "{}", finished.stderr);
        Ok(Captured { folder, stderr: finished.stderr })
    }

    pub fn start(&self) -> Result<Live<'_>> {
        self.start_under(&[])
    }

    /// Has `launcher`, a program and its arguments, start the program.
    pub fn launched_by(self, launcher: &[&str]) -> Self {
        Self { program: launched(launcher, self.program), ..self }
    }

    /// Has `launcher` start gpulap.
    pub fn start_under(&self, launcher: &[&str]) -> Result<Live<'_>> {
        let recording = Recording::new(&PRODUCTS)?;
        let flags = [&["--timing", self.timing], &self.flags[..]].concat();
        let mut command = launched(launcher, recording.record(&flags, &self.program));
        let started = Instant::now();
        let gpulap = Running::start(command.env(RECORDED, "1"))?;
        Ok(Live { scenario: self, recording, started, gpulap })
    }
}

impl Live<'_> {
    /// Waits until the report, read while the program runs, meets a condition.
    pub fn until(self, condition: impl Fn(&Summary) -> bool) -> Result<Self> {
        loop {
            let summary = self.recording.summary();
            if summary.as_ref().is_ok_and(&condition) {
                return Ok(self);
            }
            if self.gpulap.has_ended() || self.started.elapsed() > LIMIT {
                let stderr = self.gpulap.stderr();
                self.gpulap.finish(POLL).map_or(Ok(()), |it| unless_skipped(it).map(drop))?;
                bail!("the report never became as expected: {summary:?}\n{stderr}");
            }
            thread::sleep(POLL);
        }
    }

    /// Waits until the program has printed this many lines.
    pub fn until_lines(self, lines: usize) -> Result<Self> {
        while self.gpulap.stdout().matches('\n').count() < lines {
            let is_over = self.gpulap.has_ended() || self.started.elapsed() > LIMIT;
            ensure!(!is_over, "the program fell silent:\n{}", self.gpulap.stderr());
            thread::sleep(Duration::from_millis(2));
        }
        Ok(self)
    }

    /// Kills gpulap and the program at once. Returns what that had printed.
    pub fn kill_all(self) -> Result<(String, Recording)> {
        self.gpulap.signal_group(libc::SIGKILL);
        Ok((self.gpulap.finish(LIMIT)?.stdout, self.recording))
    }

    /// Lets the program go on from [`wait_for_cue`].
    pub fn cue(self) -> Result<Self> {
        fs::write(self.scenario.scratch.path().join("cue"), "")?;
        Ok(self)
    }

    /// Waits for gpulap to end with this status, and with no complaint from validation.
    pub fn finish(self, status: i32) -> Result<Outcome> {
        let Finished { stdout, stderr, .. } =
            expect_clean(unless_skipped(self.gpulap.finish(LIMIT)?)?, status)?;
        Ok(Outcome {
            timing: self.scenario.timing,
            lifetime: self.started.elapsed(),
            summary: self.recording.summary()?,
            recording: self.recording,
            stdout,
            stderr,
        })
    }
}

fn launched(launcher: &[&str], program: Command) -> Command {
    let [name, arguments @ ..] = launcher else { return program };
    let mut command = Command::new(name);
    pass_program(command.args(arguments), &program);
    command
}

fn expect_clean(finished: Finished, status: i32) -> Result<Finished> {
    let Finished { status: seen, stderr, .. } = &finished;
    ensure!(seen.code() == Some(status), "expected status {status}, not {seen}\n{stderr}");
    let complaints: Vec<_> = validation_errors(stderr).take(3).collect();
    ensure!(complaints.is_empty(), "{}", complaints.join("\n"));
    Ok(finished)
}

pub fn validation_errors(stderr: &str) -> impl Iterator<Item = &str> {
    stderr.lines().filter(|line| line.starts_with(VALIDATION_PREFIX))
}

fn unless_skipped(finished: Finished) -> Result<Finished> {
    let reason = || finished.stdout.lines().last().unwrap_or_default();
    match finished.status.code() {
        Some(LACKS_ABILITY) => bail!(Skip(reason().into())),
        Some(LACKS_VULKAN) => Err(missing(reason())),
        _ => Ok(finished),
    }
}

/// Ends the program's process.
pub fn exit_with(outcome: Result<()>) -> ! {
    let Err(error) = outcome else { process::exit(0) };
    let Some(lack) = error.downcast_ref::<Unsupported>() else {
        eprintln!("{PROGRAM_FAILED}: {error:#}");
        process::exit(1)
    };
    println!("{lack}");
    process::exit(if matches!(lack, Unsupported::Ability(_)) {
        LACKS_ABILITY
    } else {
        LACKS_VULKAN
    })
}

pub fn open() -> Result<Gpu> {
    open_needing(&[])
}

pub fn open_needing(needs: &[Need]) -> Result<Gpu> {
    open_with(Setup { needs, ..Setup::default() })
}

/// Opens the device, with validation below gpulap's layer unless the case does without.
pub fn open_with(setup: Setup) -> Result<Gpu> {
    let gpu = Gpu::open_with(Setup { validate: env::var_os(UNVALIDATED).is_none(), ..setup })?;
    let topmost = gpu.topmost_library().unwrap_or_default();
    let is_misplaced = env::var_os(RECORDED).is_some() && topmost.contains("khronos_validation");
    ensure!(!is_misplaced, "gpulap's layer is missing, or below the validation layer");
    Ok(gpu)
}

/// Holds the program until the checks call [`Live::cue`].
pub fn wait_for_cue() {
    while env::var_os(CUE).is_some_and(|cue| !Path::new(&cue).exists()) {
        thread::sleep(POLL);
    }
}
