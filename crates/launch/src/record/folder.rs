//! The folder that a recording goes into.

use std::env::consts::EXE_SUFFIX;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gpulap_symbols::is_symbols_file;
use gpulap_trace::control::Control;
use gpulap_trace::frame::{EMPTY_MARKER, STOPPED_EXTENSION, STREAM_EXTENSION};
use gpulap_trace::read::is_stream;
use gpulap_trace::write::is_named_by_producer;

use crate::paths::entries;

/// A default name keeps this many characters of the program's.
const MAX_STEM_CHARS: usize = 48;

/// What to do about a recording that is in the folder already.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Existing {
    /// Fail before the program starts.
    #[default]
    Refuse,
    /// Replace the old recording, once the new one has data.
    Replace,
    /// Add to the old recording. Every stream has a unique name, so any number of recorders may do
    /// this at once, without the locks that shared file systems often lack.
    Append,
}

pub struct Folder {
    path: PathBuf,
    absolute: PathBuf,
    created: bool,
}

impl Folder {
    /// Creates `PROGRAM-N.lap` in the current folder, with the first free N.
    pub fn named_after(program: &Path) -> Result<Self> {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let name = name.strip_suffix(EXE_SUFFIX).unwrap_or(&name);
        let plain = |c: char| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '_' };
        let stem: String =
            name.trim_start_matches(['.', '-']).chars().take(MAX_STEM_CHARS).map(plain).collect();
        let stem = if stem.is_empty() { "program" } else { &stem };
        let mut number = 1_u64;
        loop {
            let mut folder = Self::new(format!("{stem}-{number}.lap").as_ref())?;
            if folder.create()? {
                return Ok(folder);
            }
            number += 1;
        }
    }

    /// Creates the folder, or accepts one that exists. It removes nothing yet.
    pub fn at(path: &Path, existing: Existing) -> Result<Self> {
        let mut folder = Self::new(path)?;
        if folder.create()? {
            // Other recorders may append to it from now on, so we must not discard it.
            folder.created = existing != Existing::Append;
            return Ok(folder);
        }
        let shown = path.display();
        ensure!(path.is_dir(), "{shown} exists and is not a folder; pass another -o");
        let entries = entries(path).with_context(|| format!("cannot list {shown}"))?;
        let control = Control::of(path);
        ensure!(
            existing != Existing::Refuse || entries.iter().all(|entry| entry == control.folder()),
            "{shown} already exists; pass --force to replace the recording in it, --append to add \
             to it, or another -o"
        );
        if let Err(error) = tempfile::tempfile_in(path) {
            bail!("cannot write to {shown}: {}; pass another -o", error.kind());
        }
        Ok(folder)
    }

    /// The path as the user wrote it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path for the program, which may change its directory.
    pub fn absolute(&self) -> &Path {
        &self.absolute
    }

    pub fn has_no_streams(&self) -> bool {
        own_files(&self.path).iter().all(|file| file.ends_with(EMPTY_MARKER))
    }

    /// Lets `report` distinguish an empty recording from any other folder.
    pub fn mark_empty(&self) -> Result<()> {
        let marker = self.path.join(EMPTY_MARKER);
        fs::write(&marker, "").with_context(|| format!("cannot write {}", marker.display()))
    }

    /// Removes the folder if we created it and it is still empty.
    pub fn discard(&self) {
        if self.created {
            let _ = fs::remove_dir(&self.path);
        }
    }

    fn new(path: &Path) -> Result<Self> {
        let absolute = path::absolute(path).context("cannot find the current folder")?;
        Ok(Self { path: path.into(), absolute, created: false })
    }

    /// Returns false if the name is taken.
    fn create(&mut self) -> Result<bool> {
        match fs::create_dir(&self.path) {
            Ok(()) => self.created = true,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => bail!(
                "cannot create {}: {error}; pass -o with a name in a folder that you can write to",
                self.path.display()
            ),
        }
        Ok(self.created)
    }
}

/// The files in a recording's folder that gpulap has written, in order.
pub fn own_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = entries(folder).unwrap_or_default();
    files.retain(|file| is_ours(file));
    files.sort();
    files
}

fn is_ours(path: &Path) -> bool {
    let size = |path: &Path| Some(fs::symlink_metadata(path).ok().filter(Metadata::is_file)?.len());
    let Some(bytes) = size(path) else { return false };
    match path.extension().and_then(|extension| extension.to_str()) {
        Some(STREAM_EXTENSION | STOPPED_EXTENSION) => {
            // A stream may have been renamed, and on a full disk it may be empty or missing.
            let stream = path.with_extension(STREAM_EXTENSION);
            is_named_by_producer(path) || size(&stream) > Some(0) && is_stream(&stream)
        }
        _ => is_symbols_file(path) || path.ends_with(EMPTY_MARKER) && bytes == 0,
    }
}
