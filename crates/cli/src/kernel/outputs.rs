//! Saves a run's buffers to files, and advises on buffers that are wrong.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use gpulap::Scalar;
use gpulap_bench::{BufferPart, Mismatch, TypeSource, Value};

use super::Indexed;
use crate::output_file::OutputFile;

/// The buffers that go to files.
pub struct Outputs(Vec<(usize, PathBuf)>);

impl Outputs {
    /// Checks the requested files before anything runs. The kernel has `count` buffers.
    pub(super) fn new(asked: &[Indexed<String>], count: usize, force: bool) -> Result<Self> {
        let mut outputs: Vec<(usize, PathBuf)> = Vec::new();
        for &Indexed(index, ref text) in asked {
            let path = text.strip_prefix('@').unwrap_or(text);
            ensure!(!path.is_empty(), "write --output {index}=@FILE");
            // A shell leaves `~` alone after `@` or `=`.
            let path = match (Path::new(path).strip_prefix("~"), env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => path.into(),
            };
            ensure!(index < count, "there is no output {index}: the {count} inputs count from 0");
            ensure!(
                outputs.iter().all(|(_, other)| *other != path),
                "two outputs would go to {path:?}"
            );
            ensure!(!path.is_dir(), "cannot write output {index} to {path:?}, which is a folder");
            ensure_may_replace(&path, force)?;
            if let Some(folder) =
                path.parent().filter(|it| !it.as_os_str().is_empty() && !it.is_dir())
            {
                bail!("cannot write output {index} to {path:?}: there is no folder {folder:?}");
            }
            outputs.push((index, path));
        }
        Ok(Self(outputs))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, index: usize) -> bool {
        self.0.iter().any(|(saved, _)| *saved == index)
    }

    pub fn save(&self, values: &[Value]) -> Result<()> {
        self.0.iter().try_for_each(|(index, path)| {
            // A pipe or a device cannot be replaced, and has nothing to lose.
            if path.exists() && !path.is_file() {
                return Ok(values[*index].save(path)?);
            }
            OutputFile::new(path, true)?.save(|draft| values[*index].save(draft))
        })
    }
}

pub(super) fn ensure_may_replace(path: &Path, force: bool) -> Result<()> {
    ensure!(
        force || !path.is_file(),
        "{path:?} exists; name another file, or pass --force to replace it"
    );
    Ok(())
}

/// Whether rounding could explain a mismatch.
pub fn may_be_rounding(mismatch: &Mismatch) -> bool {
    mismatch.tolerance.is_some()
        && mismatch.error() <= 0.05 * mismatch.worst.expected.to_f64().abs()
}

/// Whether a few integers differ as pairs of 16-bit floats would by rounding.
fn may_be_packed(mismatch: &Mismatch) -> bool {
    let [expected, found] =
        [mismatch.first.expected, mismatch.first.found].map(|it| it.to_f64() as u32);
    let is_close = |shift| ((expected >> shift) as u16).abs_diff((found >> shift) as u16) <= 4;
    mismatch.element == Scalar::U32
        && mismatch.differing * 16 < mismatch.elements
        && is_close(0)
        && is_close(16)
}

/// Suggests flags that may explain the mismatches, in sentences that each begin with a space.
pub fn advice(parts: &[BufferPart], mismatches: &[Mismatch]) -> String {
    let is_guessed = |part: &&BufferPart| {
        matches!(part.source, TypeSource::Values | TypeSource::Unknown)
            && part.written > 0
            && mismatches.iter().any(|it| (it.index, it.element) == (part.index, part.element))
    };
    let mut advice = String::new();
    if !mismatches.is_empty() && mismatches.iter().all(may_be_rounding) {
        advice += " If that is only rounding, raise --rtol or --atol.";
    }
    if let Some(BufferPart { index, offset, element, .. }) = parts.iter().find(is_guessed) {
        advice += &format!(
            " If that output is not {element}, say so, as with --type {index}+{offset}=f32."
        );
    } else if let Some(Mismatch { index, .. }) = mismatches.iter().find(|it| may_be_packed(it)) {
        advice +=
            &format!(" If that output holds packed floats, say so, as with --type {index}=f16.");
    }
    advice
}
