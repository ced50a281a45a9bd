//! Captures each of a program's kernels.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpulap_capture::Capture;
use gpulap_harness::{Products, Recording, Summary, attempt, output, pass_program};
use serde_json::Value;

use super::{Client, LIMIT};

/// The most bytes that a capture may store for each byte of its ranges and changes.
const MAX_BYTES_PER_BYTE: f64 = 1.1;

/// The overhead of an LZ4 frame.
const FRAME_BYTES: u64 = 32;

const EMPTY_KERNEL: &str = "#version 450\nlayout(local_size_x = 64) in;\nvoid main() {}\n";

impl Client {
    /// Captures each kernel of `recording`. `expected` is the program's result.
    pub(super) fn check_captures(
        &self,
        products: &Products,
        recording: &Recording,
        expected: &[u8],
    ) -> Result<()> {
        let summary: Summary = recording.json(&["--split"])?;
        let mut counts = BTreeMap::<&str, u64>::new();
        for kernel in &summary.kernels {
            *counts.entry(&kernel.id).or_default() += kernel.count;
        }
        let scratch = tempfile::tempdir()?;
        let on_its_driver = || {
            let mut gpulap = products.command("gpulap");
            gpulap.envs(self.command.get_envs().filter_map(|(name, value)| Some((name, value?))));
            gpulap
        };
        let mut exact = 0;
        let mut largest = 0.0_f64;
        let mut misjudged = Vec::new();
        for (id, count) in &counts {
            let folder = scratch.path().join(format!("{id}.lapcap"));
            let mut gpulap = products.command("gpulap");
            // By its last execution, a kernel's output often holds the answer already.
            gpulap.args(["capture", "--kernel", id, &format!("--nth={count}"), "-o"]).arg(&folder);
            pass_program(&mut gpulap, &self.command);
            let ended = attempt(&mut gpulap, LIMIT)?;
            // Debian 12's lavapipe lacks a feature that ffmpeg uses all the same.
            if ended.stderr.contains("without a format") {
                println!(
                    "  capture    refused, since the device cannot read images without a format"
                );
                return Ok(());
            }
            let ended = ended.succeeded()?;
            let stderr = ended.stderr;
            ensure!(self.result(ended.stdout)? == expected, "capturing {id} changed the result");
            let capture = Capture::open(&folder)?;
            let check = capture.manifest.origin.check.as_deref();
            ensure!(matches!(check, Some("exact" | "within tolerance")), "{id}: {stderr}");
            exact += usize::from(check == Some("exact"));
            largest = largest.max(stored_per_byte(&capture, &folder)?);
            check_explanation(on_its_driver(), &capture)
                .with_context(|| format!("cannot explain {id}"))?;
            if let Err(error) = check_verdicts(on_its_driver(), &capture, scratch.path()) {
                misjudged.push(format!("{} ({id}): {error:#}", capture.manifest.kernel.name));
            }
        }
        ensure!(largest <= MAX_BYTES_PER_BYTE, "a capture stores {largest:.2} bytes for each");
        println!(
            "  capture    same result, {} kernels replay, {exact} exactly, in {largest:.2} \
             times their memory at most",
            counts.len()
        );
        ensure!(misjudged.is_empty(), "bench misjudged edits of:\n{}", misjudged.join("\n"));
        println!("  bench      for each, an empty kernel is wrong and its own code is right");
        println!("  explain    each has its bytes, flops, floor and lines");
        Ok(())
    }
}

/// An empty kernel must be wrong, and the captured code right.
fn check_verdicts(mut gpulap: Command, capture: &Capture, scratch: &Path) -> Result<()> {
    let empty = scratch.join("empty.comp");
    fs::write(&empty, EMPTY_KERNEL)?;
    gpulap.arg("bench").arg(capture.folder());
    gpulap.args(["--min-time=1ms", "--max-time=1ms", "--format=json", "--against"]);
    gpulap.arg(empty).arg(capture.folder().join(&capture.manifest.kernel.file));
    // A wrong variant gives the status 1.
    let ended = attempt(&mut gpulap, LIMIT)?;
    let result: Value = serde_json::from_str(&ended.stdout)
        .with_context(|| format!("there is no result: {}", ended.stderr))?;
    let empty_matches = &result["variants"][1]["outputs_match"];
    let unedited_matches = &result["variants"][2]["outputs_match"];
    ensure!(
        *empty_matches == false && *unedited_matches == true,
        "outputs_match is {empty_matches} for an empty kernel, \
         and {unedited_matches} for its own code"
    );
    Ok(())
}

/// Every count must be known, and the lines must account for all the bytes that are stored.
fn check_explanation(mut gpulap: Command, capture: &Capture) -> Result<()> {
    gpulap.arg("explain").arg(capture.folder()).arg("--format=json");
    let report: Value = serde_json::from_str(&output(&mut gpulap, LIMIT)?.stdout)?;
    let counts = &report["counts"];
    let samples = report["notes"].to_string().contains("texels that a sampler reads");
    let are_known = ["loaded_bytes", "flops"].iter().all(|it| counts[it].is_u64())
        && counts["unique_bytes"].is_u64() != samples;
    ensure!(are_known, "{counts}: {}", report["notes"]);
    check_floor(&report)?;
    let lines = report["lines"].as_array().context("there are no lines")?;
    let stored: u64 = lines.iter().filter_map(|line| line["stored_bytes"].as_u64()).sum();
    ensure!(counts["stored_bytes"] == stored, "its lines store {stored} bytes, of {counts}");
    Ok(())
}

/// The floor must be that of the longest limit which the kernel has not beaten. Which limits those
/// are depends on the machine's load, and a kernel that beats them all has no floor.
fn check_floor(report: &Value) -> Result<()> {
    let limits = report["limits"].as_array().context("there are no limits")?;
    let is_memory = |limit: &Value| matches!(limit["resource"].as_str(), Some("memory" | "cache"));
    ensure!(limits.iter().any(is_memory), "its bytes set no limit: {}", report["limits"]);
    let time_ns = report["time_ns"].as_u64().context("it has no time")?;
    let mut expected = None;
    for limit in limits {
        let floor_ns = limit["floor_ns"].as_u64().with_context(|| format!("no time in {limit}"))?;
        if limit["beaten"] == true {
            ensure!(floor_ns > time_ns, "{time_ns} ns is said to beat {limit}");
        } else {
            expected = expected.max(Some(floor_ns.min(time_ns)));
        }
    }
    let floor = &report["floor_ns"];
    ensure!(floor.as_u64() == expected, "its floor is {floor}, from {}", report["limits"]);
    Ok(())
}

fn stored_per_byte(capture: &Capture, folder: &Path) -> Result<f64> {
    let memory = capture.manifest.memory.iter();
    let held: u64 = memory.map(|it| it.bytes + it.after.as_ref().map_or(0, |it| it.bytes)).sum();
    let mut stored = 0;
    for file in fs::read_dir(folder.join("memory"))? {
        stored += file?.metadata()?.len().saturating_sub(FRAME_BYTES);
    }
    Ok(stored as f64 / held.max(1) as f64)
}
