//! Captures each of a program's kernels.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use gpulap_capture::Capture;
use gpulap_harness::{Products, Recording, Running, Summary, output, pass_program};

use super::{Client, LIMIT};

/// A capture's memory may take this much for each byte of its ranges and changes.
const MOST_BYTES_PER_BYTE: f64 = 1.1;

/// What LZ4 puts round a file, however small.
const FRAME_BYTES: u64 = 32;

impl Client {
    /// `recording` has its kernels, and `expected` is its result.
    pub(super) fn check_captures(
        &self,
        products: &Products,
        recording: &Recording,
        expected: &[u8],
    ) -> Result<()> {
        let summary: Summary = recording.json(&["--split"])?;
        let ids = BTreeSet::from_iter(summary.kernels.iter().map(|kernel| &kernel.id));
        let (scratch, mut exact, mut largest) = (tempfile::tempdir()?, 0, 0.0_f64);
        for id in &ids {
            let folder = scratch.path().join(format!("{id}.lapcap"));
            let mut gpulap = products.command("gpulap");
            gpulap.args(["capture", "--kernel", id, "-o"]).arg(&folder);
            pass_program(&mut gpulap, &self.command);
            let ended = match self.uses_images {
                true => Running::start(&mut gpulap)?.finish(LIMIT)?,
                false => output(&mut gpulap, LIMIT)?,
            };
            let said = ended.stderr;
            ensure!(self.result(ended.stdout)? == expected, "capturing {id} changed the result");
            if self.uses_images {
                let is_named = said.contains("an image") || said.contains("a sampler");
                ensure!(is_named && !folder.exists(), "{id} was not refused: {said}");
                continue;
            }
            let capture = Capture::open(&folder)?;
            let check = capture.manifest.origin.check.as_deref();
            ensure!(matches!(check, Some("exact" | "within tolerance")), "{id}: {said}");
            exact += usize::from(check == Some("exact"));
            largest = largest.max(stored_per_byte(&capture, &folder)?);
        }
        ensure!(largest <= MOST_BYTES_PER_BYTE, "a capture stores {largest:.2} bytes for each");
        match self.uses_images {
            true => println!("  capture    same result, {} kernels refused", ids.len()),
            false => println!(
                "  capture    same result, {} kernels replay, {exact} exactly, in {largest:.2} \
                 times their memory at most",
                ids.len()
            ),
        }
        Ok(())
    }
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
