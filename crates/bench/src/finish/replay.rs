//! Replays a new capture, and trims it to the memory that its kernel touches.
//! The replay runs in a helper process, because a pointer that was missed crashes the driver.

use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{env, fs};

use gpulap::{Device, Error, Result};
use gpulap_trace::settings::{CAPTURE, OUTPUT};
use serde::{Deserialize, Serialize};

use crate::api::Api;
use crate::capture::Room;
use crate::capture::fidelity::Fidelity;
use crate::{Benchmark, Capture, Worker, supervise};

/// The environment variable that asks a helper to replay the capture in this folder.
const REPLAY_VARIABLE: &str = "GPULAP_REPLAY";

/// The environment variable that names the folder for a trimmed copy. It is empty for no copy.
const TRIM_VARIABLE: &str = "GPULAP_REPLAY_TRIM_TO";

const UNFAITHFUL: &str = "a trimmed copy does not replay to what the program got";

/// The helper's answer, which it prints as one line of JSON.
#[derive(Serialize, Deserialize)]
pub(super) struct Replay {
    pub fidelity: Fidelity,
    pub trimming: Trimming,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Trimming {
    /// The trimmed copy was written, and the fidelity is that of the copy.
    Done,
    /// There was nothing to leave out, or trimming was not requested.
    NotNeeded,
    /// The text says why the capture could not be trimmed.
    Failed(String),
}

impl Replay {
    /// Has `helper` replay the capture in `folder`. With `trim_to`, it first tries a trimmed copy,
    /// which it writes to that folder.
    pub fn in_helper(mut helper: Command, folder: &Path, trim_to: Option<&Path>) -> Self {
        helper.env(REPLAY_VARIABLE, folder).env(TRIM_VARIABLE, trim_to.unwrap_or("".as_ref()));
        // An outer gpulap must not take the replay for the program that it records.
        helper.env_remove(OUTPUT).env_remove(CAPTURE);
        let (status, printed) = match run(&mut helper) {
            Ok(ended) => ended,
            Err(error) => return Self::failed(error.to_string(), trim_to),
        };
        // A driver may print lines of its own around the answer.
        let answer = printed.lines().rev().find_map(|line| serde_json::from_str(line).ok());
        answer.unwrap_or_else(|| Self::failed(format!("the replay ended with {status}"), trim_to))
    }

    fn failed(reason: String, trim_to: Option<&Path>) -> Self {
        let trimming = match trim_to {
            Some(_) => Trimming::Failed("only a replay shows what it touches".into()),
            None => Trimming::NotNeeded,
        };
        Self { fidelity: Fidelity::Unknown(reason), trimming }
    }

    fn in_this_process(folder: &Path, trim_to: Option<&Path>) -> Result<Self> {
        let capture = &Capture::open(folder)?;
        let replayer = Replayer { worker: Worker::current()?, device: original_device(capture)? };
        let trimming = match trim_to.map(|folder| replayer.trim(capture, folder)) {
            Some(Ok(Some(fidelity))) => return Ok(Self { fidelity, trimming: Trimming::Done }),
            Some(Err(error)) => Trimming::Failed(error.to_string()),
            Some(Ok(None)) | None => Trimming::NotNeeded,
        };
        Ok(Self { fidelity: replayer.check("the replay", capture)?, trimming })
    }
}

/// Supervises the helper. Returns its last status, and all that it printed.
fn run(helper: &mut Command) -> io::Result<(ExitStatus, String)> {
    let mut file = tempfile::tempfile()?;
    helper.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file.try_clone()?);
    let status = supervise(helper).map_err(io::Error::other)?;
    let mut printed = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut printed)?;
    Ok((status, String::from_utf8_lossy(&printed).into()))
}

/// If this process was started to replay a new capture, does so and exits. Otherwise it returns.
pub fn serve_replay_request() {
    let path = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let Some(folder) = path(REPLAY_VARIABLE) else { return };
    let trim_to = path(TRIM_VARIABLE);
    let failed = |error: Error| Replay::failed(error.to_string(), trim_to.as_deref());
    let replay = Replay::in_this_process(&folder, trim_to.as_deref()).unwrap_or_else(failed);
    println!("\n{}", serde_json::json!(replay));
    // A driver's exit handlers would wait for a kernel that has timed out.
    gpulap_os::exit_at_once(0)
}

struct Replayer {
    worker: Option<Worker>,
    device: Device,
}

impl Replayer {
    /// Writes a trimmed copy to `folder` and replays it. Returns `None` if nothing can be left out.
    fn trim(&self, capture: &Capture, folder: &Path) -> Result<Option<Fidelity>> {
        const NAME: &str = "the trimmed replay";
        if capture.is_cuda() {
            return self.cut(capture, folder);
        }
        let _ = fs::remove_dir_all(folder);
        if !self.with_benchmark(NAME, capture, |benchmark| benchmark.save_touched(folder))? {
            return Ok(None);
        }
        let fidelity = self.check(NAME, &Capture::open(folder)?)?;
        ensure!(!matches!(fidelity, Fidelity::Different(_)), Other, "{UNFAITHFUL}");
        Ok(Some(fidelity))
    }

    /// Like [`Self::trim`], for CUDA. Each input gets a memory of its own if the kernel allows it.
    fn cut(&self, capture: &Capture, folder: &Path) -> Result<Option<Fidelity>> {
        self.with_benchmark("the search for what it needs", capture, |whole| {
            let Some(needs) = whole.needs()? else { return Ok(None) };
            let attempt = |name: &str, room: Room| {
                let _ = fs::remove_dir_all(folder);
                whole.save_needed(folder, &needs, room)?;
                let cut = Capture::open(folder)?;
                let fits = room == Room::Spacious
                    || self.with_benchmark(name, &cut, |it| it.stays_within())?;
                let fidelity = fits.then(|| self.check(name, &cut)).transpose()?;
                fidelity
                    .filter(|it| !matches!(it, Fidelity::Different(_)))
                    .ok_or_else(|| error!(Other, "{UNFAITHFUL}"))
            };
            let tight = attempt("the replay of its inputs alone", Room::Tight);
            tight.or_else(|_| attempt("the trimmed replay", Room::Spacious)).map(Some)
        })
    }

    fn check(&self, name: &str, capture: &Capture) -> Result<Fidelity> {
        let mut found = self.with_benchmark(name, capture, |benchmark| {
            if benchmark.reproduces_every_byte()? {
                return Ok(Fidelity::Exact);
            }
            let found = Fidelity::from_outcome(&benchmark.check()?.variants[0]);
            // A number that was wrongly taken for an address may survive one move by chance.
            if found.is_faithful()
                && capture.inputs().iter().any(|input| input.place.is_none())
                && let Some(mismatch) = benchmark.run_elsewhere()?.mismatches.first()
            {
                return Ok(Fidelity::Different(format!("once its memory is moved: {mismatch}")));
            }
            Ok(found)
        })?;
        if let Fidelity::Different(text) = &mut found
            && self.device.name() != capture.device()
        {
            let here = self.device.name();
            let there = capture.device();
            *text += &format!(
                "\nIt was captured on {there}, which gpulap cannot open, and replayed on {here}."
            );
        }
        Ok(found)
    }

    /// Calls `work` with a benchmark of the capture. A crash is attributed to `name`, so that the
    /// whole capture is still replayed after the trimmed copy has crashed.
    fn with_benchmark<T>(
        &self,
        name: &str,
        capture: &Capture,
        work: impl FnOnce(&Benchmark<'_>) -> Result<T>,
    ) -> Result<T> {
        let workload = capture.workload()?;
        // SAFETY: the user's program has just run this kernel, and this process does nothing else.
        let variant = unsafe { capture.variant(name, &self.device, &capture.code()?) }?;
        let mut benchmark = Benchmark::new(&self.device, &workload, variant)?;
        if let Some(worker) = &self.worker {
            benchmark.isolated(worker);
        }
        work(&benchmark)
    }
}

/// Opens the device on which the capture was made, or else the default device.
fn original_device(capture: &Capture) -> Result<Device> {
    let open = |uri: &str| Device::open_with(&capture.require(uri.parse()?)?);
    let default = open(&capture.api().device_uri("default"));
    if default.as_ref().is_ok_and(|device| device.name() == capture.device()) {
        return default;
    }
    // One GPU has the same name under every driver, so only the capture's API is searched.
    let drivers = gpulap::drivers().into_iter();
    let drivers = drivers.filter(|driver| Api::of_driver(driver.name) == capture.api());
    let mut devices = drivers.filter_map(|driver| driver.devices.ok()).flatten();
    match devices.find(|device| device.name == capture.device()) {
        Some(original) => open(&original.uri),
        None => default,
    }
}
