//! Explains why a requested dispatch has no snapshot.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Error, Result, anyhow};
use gpulap_capture::{CaptureRequest, Target, Wanted};
use gpulap_report::{Format, Request, Screen};
use gpulap_trace::read::Recording;
use serde::Deserialize;

use crate::diagnosis;

const KERNELS_SHOWN: usize = 200;

#[derive(Deserialize)]
struct Report {
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    name: String,
    id: String,
    count: u64,
}

/// The reason that the probe gave for not capturing an execution, if the program reached it.
pub fn probe_failure(request: &CaptureRequest, wanted: Wanted) -> Option<Error> {
    let reason = fs::read_to_string(request.failure_file(request.saved_as(wanted))).ok()?;
    let nth = wanted.nth;
    // An empty file means that the disk had no room even for the reason.
    Some(if reason.is_empty() {
        anyhow!("cannot capture execution {nth}: the disk is full; pass -o on another disk")
    } else {
        anyhow!("cannot capture execution {nth} of {reason}")
    })
}

/// Explains why the program never reached these targets, and lists the kernels that ran.
pub fn never_reached(request: &CaptureRequest, targets: &[usize], recording: &Path) -> Error {
    if recording.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return anyhow!(diagnosis::NEVER_LOADED);
    }
    match list_kernels(request, targets, recording) {
        Ok(text) => anyhow!(text),
        Err(error) => error.context("nothing was captured"),
    }
}

fn list_kernels(request: &CaptureRequest, targets: &[usize], recording: &Path) -> Result<String> {
    let recording = Recording::open(&[recording])?;
    let mut json = Vec::new();
    let as_json = Request { format: Format::Json, ..Request::default() };
    let screen = Screen { width: None, is_terminal: false };
    let summary = gpulap_report::write(&recording, &as_json, screen, &mut json)?;
    if summary.dispatches == 0 {
        return Ok(format!(
            "nothing was captured: {}",
            diagnosis::no_dispatch(&recording, &summary)
        ));
    }
    let processes = request.processes();
    let Report { kernels } = serde_json::from_slice(&json)?;
    let problems = targets.iter().map(|&it| problem(request, &request.targets[it], &kernels));
    let problems = Vec::from_iter(problems).join("; ");
    let what = if targets.len() == request.targets.len() { "nothing" } else { "not everything" };
    let together = if processes > 1 { format!(", in {processes} processes") } else { "".into() };
    let mut text = format!("{what} was captured: {problems}. These ran{together}:");
    write!(text, "\n{:8}  {:>10}  name", "id", "executions")?;
    for Kernel { name, id, count } in kernels.iter().take(KERNELS_SHOWN) {
        write!(text, "\n{id:8}  {count:>10}  {}", name.replace('\n', " "))?;
    }
    if kernels.len() > KERNELS_SHOWN {
        write!(text, "\nand {} more, which gpulap record lists", kernels.len() - KERNELS_SHOWN)?;
    }
    Ok(text)
}

fn problem(request: &CaptureRequest, target: &Target, kernels: &[Kernel]) -> String {
    let Target { kernel: filter, groups, nth, process } = target;
    let pattern = filter.pattern();
    let processes = request.processes();
    let matching = kernels.iter().filter(|it| it.id == pattern || filter.matches(&it.name, 0));
    let executions: u64 = matching.map(|kernel| kernel.count).sum();
    let mut scope = process.map(|number| format!(" in process {number}")).unwrap_or_default();
    if let Some([x, y, z]) = groups {
        scope += &format!(" on a grid of {x}x{y}x{z} (gpulap report --split lists the grids)");
    }
    match (process, nth) {
        (Some(number), _) if *number > processes => {
            format!("--process is {number}, and only {processes} opened a device")
        }
        _ if executions >= *nth && groups.is_none() && request.conditional_marker().exists() => {
            format!(
                "kernels that match {pattern:?} ran in the body of a CUDA graph's conditional node, \
                 where a launch cannot be captured and does not count for --nth; pass the --nth of \
                 a launch outside one"
            )
        }
        (_, 1) => format!("no kernel that matches {pattern:?} ran{scope}"),
        _ => format!("kernels that match {pattern:?} ran fewer than {nth} times{scope}"),
    }
}
