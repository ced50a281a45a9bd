//! What `gpulap capture` left, and the checks that most of its cases make.

use std::fs;
use std::ops::Deref;

use anyhow::{Context, Result, ensure};
use gpulap_capture::Capture;
use tempfile::TempDir;

/// The name that cases pass to `-o`.
pub const OUTPUT: &str = "out.lapcap";

pub struct Captured {
    /// Where gpulap ran.
    pub folder: TempDir,
    pub stderr: String,
}

/// A capture, whose folder lasts as long as this.
pub struct Kept {
    capture: Capture,
    _folder: TempDir,
}

impl Deref for Kept {
    type Target = Capture;

    fn deref(&self) -> &Capture {
        &self.capture
    }
}

impl Captured {
    /// The only capture, which must have replayed exactly.
    pub fn exact(self) -> Result<Kept> {
        ensure!(self.stderr.contains("replays exactly"), "it is not exact:\n{}", self.stderr);
        ensure!(self.entries()? == [OUTPUT], "it left {:?}", self.entries()?);
        Ok(Kept { capture: self.open(OUTPUT)?, _folder: self.folder })
    }

    pub fn open(&self, name: &str) -> Result<Capture> {
        Ok(Capture::open(self.folder.path().join(name))?)
    }

    /// Checks that nothing is left, and that the reason has these words.
    pub fn expect_refusal(&self, words: &str) -> Result<()> {
        ensure!(self.stderr.contains(words), "no {words:?} in:\n{}", self.stderr);
        ensure!(self.entries()?.is_empty(), "it left {:?}", self.entries()?);
        Ok(())
    }

    pub fn entries(&self) -> Result<Vec<String>> {
        let names = fs::read_dir(&self.folder)?.map(|it| Ok(it?.file_name().display().to_string()));
        let mut names = names.collect::<Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }
}

/// The words of one of a capture's bindings, by position, before and after the dispatch.
pub fn contents(capture: &Capture, position: usize) -> Result<[Vec<u32>; 2]> {
    let binding = capture.manifest.bindings.get(position).context("a binding is missing")?;
    let before = capture.before(binding.memory)?;
    let mut after = before.clone();
    capture.apply_change(binding.memory, &mut after)?;
    Ok([before, after].map(|memory| {
        let (words, _) = memory[binding.offset as usize..][..binding.bytes as usize].as_chunks();
        words.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }))
}
