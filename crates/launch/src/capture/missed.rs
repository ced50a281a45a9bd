//! Explains why a requested dispatch has no snapshot.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Error, Result, anyhow};
use gpulap_capture::CaptureRequest;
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
pub fn probe_failure(request: &CaptureRequest, nth: u64) -> Option<Error> {
    let reason = fs::read_to_string(request.failure_file(nth)).ok()?;
    // An empty file means that the disk had no room even for the reason.
    Some(if reason.is_empty() {
        anyhow!("cannot capture execution {nth}: the disk is full; pass -o on another disk")
    } else {
        anyhow!("cannot capture execution {nth} of {reason}")
    })
}

/// Explains why the program never reached the first execution, and lists the kernels that ran.
pub fn never_reached(request: &CaptureRequest, recording: &Path) -> Error {
    if recording.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return anyhow!(diagnosis::NEVER_LOADED);
    }
    match list_kernels(request, recording) {
        Ok(text) => anyhow!(text),
        Err(error) => error.context("nothing was captured"),
    }
}

fn list_kernels(request: &CaptureRequest, recording: &Path) -> Result<String> {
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
    let pattern = request.kernel.pattern();
    let nth = request.nth;
    let processes = request.processes();
    let within = request.process.map(|number| format!(" in process {number}")).unwrap_or_default();
    let Report { kernels } = serde_json::from_slice(&json)?;
    let matching =
        kernels.iter().filter(|it| it.id == pattern || request.kernel.matches(&it.name, 0));
    let executions: u64 = matching.map(|kernel| kernel.count).sum();
    let problem = match (request.process, nth) {
        (Some(number), _) if number > processes => {
            format!("--process is {number}, and only {processes} opened a device")
        }
        _ if executions >= nth && request.graph_marker().exists() => format!(
            "kernels that match {pattern:?} ran inside a CUDA graph, where a launch cannot be \
             captured and does not count for --nth; switch the program's graphs off, or pass the \
             --nth of a launch outside one"
        ),
        (_, 1) => format!("no kernel that matches {pattern:?} ran{within}"),
        _ => format!("kernels that match {pattern:?} ran fewer than {nth} times{within}"),
    };
    let together = if processes > 1 { format!(", in {processes} processes") } else { "".into() };
    let mut text = format!("nothing was captured: {problem}. These ran{together}:");
    write!(text, "\n{:8}  {:>10}  name", "id", "executions")?;
    for Kernel { name, id, count } in kernels.iter().take(KERNELS_SHOWN) {
        write!(text, "\n{id:8}  {count:>10}  {}", name.replace('\n', " "))?;
    }
    if kernels.len() > KERNELS_SHOWN {
        write!(text, "\nand {} more, which gpulap record lists", kernels.len() - KERNELS_SHOWN)?;
    }
    Ok(text)
}
