//! The checks, and the remedy for each.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use gpulap::ErrorKind;
use gpulap_bench::Source;
use serde::Deserialize;
use serde_json::Value;

use super::scratch::Scratch;
use super::{Finding, Status};
use crate::probe;

const CUDA: &str = "cuda";
const VULKAN: &str = "vulkan";
const COMPILER_REMEDY: &str = "Install a current glslc or glslangValidator: apt install glslc, or \
                               from conda-forge (shaderc) or the Vulkan SDK.";

#[derive(Default, Deserialize)]
struct Inventory {
    devices: Vec<Device>,
    unavailable: Vec<Unavailable>,
}

#[derive(Deserialize)]
struct Device {
    uri: String,
    api: String,
    name: String,
    driver: String,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
struct Unavailable {
    api: String,
    reason: String,
    remedy: String,
}

/// Runs every check with the `gpulap` executable at this path, and passes each finding to `report`.
/// A check is skipped if one that it depends on has failed.
pub fn examine(gpulap: &Path, report: &mut dyn FnMut(Finding)) -> Result<()> {
    let scratch = &Scratch::new(gpulap)?;
    let mut passes = |finding: Finding| {
        let is_ok = finding.status == Status::Ok;
        report(finding);
        is_ok
    };
    let can_record = !probe::EXISTS || passes(unpacks());
    let Inventory { devices, unavailable } = scratch.json(&["devices"]).unwrap_or_else(|error| {
        let remedy = "A driver fails as it starts. Reinstall it, or name a working one in \
                      VK_DRIVER_FILES; VK_LOADER_DEBUG=error,driver shows which are loaded.";
        passes(Finding::of("devices", Err(error), remedy));
        Inventory::default()
    });
    let has_rocm = rocm(scratch).is_some_and(&mut passes);
    for Unavailable { api, reason, remedy } in unavailable {
        // Nobody needs every API, but everybody needs one.
        passes(if devices.is_empty() && !has_rocm {
            Finding::of(api, Err(anyhow!(reason)), &remedy)
        } else {
            Finding::absent(api, reason, &remedy)
        });
    }

    let mut working = Vec::new();
    for device in &devices {
        if !passes(device.runs(scratch)) {
            continue;
        }
        working.push(device);
        let has_probe = probe::EXISTS && [VULKAN, CUDA].contains(&&*device.api);
        if can_record && passes(device.is_recorded(scratch)) && has_probe {
            passes(device.is_captured(scratch));
            if device.api == CUDA {
                passes(device.has_counters(scratch));
            }
        }
    }
    if let Some(device) = working.iter().find(|device| device.api != CUDA) {
        passes(device.compiles(scratch, "GLSL", "trial.comp"));
        passes(device.compiles(scratch, "HLSL", "trial.hlsl"));
        passes(spirv_cross());
    }
    if let Some(device) = working.iter().find(|device| device.api == CUDA) {
        passes(device.has_nvrtc(scratch));
    }
    Ok(())
}

fn unpacks() -> Finding {
    let found = probe::unpack().map(|folder| format!("unpacked into {}", folder.display()));
    Finding::of("probe", found, "Nothing can be recorded or captured without it.")
}

/// gpulap has no kernel of its own for AMD's runtime, so this shows only that the probe loads.
fn rocm(scratch: &Scratch) -> Option<Finding> {
    let loads = || -> Result<String> {
        let messages =
            scratch.gpulap(&["record", "-q", "--force", "-o", "rocm.lap", "rocminfo"])?.messages;
        let report: Value = scratch.json(&["report", "rocm.lap"])?;
        ensure!(report["processes"][0].is_object(), messages);
        Ok("the probe loads into rocminfo; no dispatch was tried".into())
    };
    let remedy = "Install ROCm with rocminfo, and join the group of /dev/kfd (often `render`).";
    Path::new("/dev/kfd").exists().then(|| Finding::of("rocm", loads(), remedy))
}

fn spirv_cross() -> Finding {
    let check = "spirv-cross";
    let purpose = "`run --emit-source` needs it";
    let remedy = "Install it: apt install spirv-cross, or from conda-forge or the Vulkan SDK.";
    match Command::new(check).arg("--revision").output() {
        Ok(_) => Finding::of(check, Ok(format!("on the path; {purpose}")), remedy),
        Err(cause) => Finding::absent(check, format!("cannot run it: {cause}; {purpose}"), remedy),
    }
}

impl Device {
    /// The command that runs a trial kernel here, and checks its result.
    fn trial<'a>(&'a self, kernel: Option<&'a str>) -> Vec<&'a str> {
        let (usual, block) =
            if self.api == CUDA { ("trial.ptx", Some("--block=1")) } else { ("trial.wgsl", None) };
        let mut words = vec!["run", kernel.unwrap_or(usual), "--device", &self.uri];
        words.extend(["--input=u32=41", "--expect=0=u32=42"].into_iter().chain(block));
        words
    }

    fn runs(&self, scratch: &Scratch) -> Finding {
        let Self { uri, name, driver, kind, .. } = self;
        let caveat =
            if kind == "software" { "; it is software, so its times are no GPU's" } else { "" };
        let ran = scratch.gpulap(&self.trial(None));
        let found = ran.map(|_| format!("runs a kernel on {name}; the driver is {driver}{caveat}"));
        Finding::of(uri, found, "Update its driver, or choose another device.")
    }

    /// Records the trial kernel. Returns its row in the report, and the messages of `record`.
    fn record(&self, scratch: &Scratch, flags: &[&str]) -> Result<(Value, String)> {
        let record = [&["record", "--quiet", "--force", "-o", "trial.lap"], flags].concat();
        let messages = scratch.nested(&record, &self.trial(None))?.messages;
        let mut report: Value = scratch.json(&["report", "trial.lap", "--kernel=trial*"])?;
        let row = report.pointer_mut("/kernels/0").map(Value::take);
        Ok((row.with_context(|| format!("the dispatch was not seen; {messages}"))?, messages))
    }

    fn is_recorded(&self, scratch: &Scratch) -> Finding {
        let (recorder, remedy) = match &*self.api {
            VULKAN if probe::EXISTS => (
                "the layer",
                "The Vulkan loader must take layers from VK_ADD_LAYER_PATH, as it does from 1.3.211 on. \
                 VK_LOADER_DEBUG=error,layer shows what it does.",
            ),
            CUDA => (
                "CUPTI",
                "Install CUPTI for the driver's CUDA version, or name its file or folder in GPULAP_CUPTI.",
            ),
            _ => ("the runtime", "Update its driver, or choose another device."),
        };
        let found = self.record(scratch, &[]).and_then(|(row, messages)| {
            ensure!(
                row["median_ns"].is_u64(),
                "the dispatch was counted but not timed; {messages}"
            );
            let method = row["timing"].as_str().unwrap_or_default();
            Ok(format!("{recorder} recorded that, with the timing method `{method}`"))
        });
        Finding::of(format!("{} record", self.uri), found, remedy)
    }

    fn is_captured(&self, scratch: &Scratch) -> Finding {
        let capture = ["capture", "--quiet", "--force", "--kernel=trial*", "-o", "trial.lapcap"];
        let replay = |_| scratch.gpulap(&["run", "trial.lapcap", "--device", &self.uri]);
        let found = scratch.nested(&capture, &self.trial(None)).and_then(replay);
        let found = found.map(|_| "its capture replays to the same result".into());
        let remedy = "A newer driver may have what is missing. Recording works without it.";
        Finding::of(format!("{} capture", self.uri), found, remedy)
    }

    fn has_counters(&self, scratch: &Scratch) -> Finding {
        let check = format!("{} counters", self.uri);
        let remedy = "Only `record --counters` needs them.";
        match self.record(scratch, &["--counters=occupancy"]) {
            Ok((row, messages)) if row["counters"].is_null() => {
                Finding::absent(check, messages, remedy)
            }
            found => {
                Finding::of(check, found.map(|_| "hardware counters were read".into()), remedy)
            }
        }
    }

    fn compiles(&self, scratch: &Scratch, language: &str, file: &str) -> Finding {
        match Source::new(scratch.path(file)).compile() {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                Finding::absent(language, "no compiler is on the path", COMPILER_REMEDY)
            }
            _ => self.runs_source(scratch, language, file, COMPILER_REMEDY),
        }
    }

    fn has_nvrtc(&self, scratch: &Scratch) -> Finding {
        let check = "CUDA C++";
        let remedy = gpulap_cuda::nvrtc::REMEDY;
        let version = gpulap_cuda::driver::driver().ok().and_then(|driver| driver.version().ok());
        match version.map(|(major, _)| gpulap_cuda::nvrtc::compiler(major)) {
            Some(Err(reason)) => Finding::absent(check, format!("no NVRTC ({reason})"), remedy),
            _ => self.runs_source(scratch, check, "trial.cu", remedy),
        }
    }

    fn runs_source(&self, scratch: &Scratch, language: &str, file: &str, remedy: &str) -> Finding {
        let ran = scratch.gpulap(&self.trial(Some(file)));
        Finding::of(language, ran.map(|_| format!("compiles, and runs on {}", self.uri)), remedy)
    }
}
