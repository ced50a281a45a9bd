//! Where captures go, and the staging folder in which they are made.

use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use gpulap_capture::{CUBIN_FILE, MANIFEST_FILE, SPIRV_FILE, Wanted};
use tempfile::TempDir;

use super::CaptureOptions;
use crate::paths::{entries, is_taken};
use crate::{Caller, os};

const EXTENSION: &str = "lapcap";

/// A default name keeps this many characters of the kernel's.
const MAX_STEM_CHARS: usize = 48;

pub struct Output<'a> {
    caller: &'a Caller,
    asked: Option<PathBuf>,
    force: bool,
    /// Whether each capture's name ends in its execution's number.
    has_several_executions: bool,
    /// Whether a name that was asked for gets the number of each target, from 1.
    has_several_targets: bool,
    /// The staging folder is beside the captures, so that each can be moved into place atomically.
    staging: TempDir,
    moving: Arc<Mutex<()>>,
}

/// A handle with which another thread can remove the staging folder.
pub struct Staging {
    /// An absolute path.
    pub folder: PathBuf,
    /// This lock is held while a capture is moved into place.
    moving: Arc<Mutex<()>>,
}

impl Staging {
    /// Removes the folder. No capture is moved into place while the result is held.
    pub fn abandon(&self) -> impl Sized {
        let held = self.moving.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = fs::remove_dir_all(&self.folder);
        held
    }
}

impl<'a> Output<'a> {
    pub fn new(options: &CaptureOptions, caller: &'a Caller) -> Result<Self> {
        let asked = options.output.as_deref();
        let named = asked.is_none_or(|path| path.file_name().is_some());
        ensure!(named, "-o must end in a name for the capture");
        let beside = path::absolute(asked.unwrap_or(EXTENSION.as_ref()));
        let beside = beside.context("cannot find the current folder")?;
        let parent = beside.parent().unwrap_or(&beside);
        let staging = TempDir::with_prefix_in(".gpulap-staging-", parent).map_err(|error| {
            anyhow!(
                "cannot write to {}: {}; pass -o with a name in a folder that you can write to",
                parent.display(),
                error.kind()
            )
        })?;
        make_private(staging.path(), caller);
        Ok(Self {
            asked: asked.map(|path| path.components().collect()),
            caller,
            force: options.force,
            has_several_executions: options.count > 1,
            has_several_targets: options.targets.len() > 1,
            staging,
            moving: Arc::default(),
        })
    }

    /// The staging folder, which is removed when this `Output` is dropped.
    pub fn staging(&self) -> Staging {
        Staging { folder: self.staging.path().into(), moving: Arc::clone(&self.moving) }
    }

    /// Refuses a name that is taken, before the program runs.
    pub fn check(&self, wanted: Wanted) -> Result<()> {
        self.asked_path(wanted).map_or(Ok(()), |path| self.check_path(&path))
    }

    /// Moves a finished capture into place, and returns its path.
    pub fn publish(&self, draft: &Path, kernel: &str, wanted: Wanted) -> Result<PathBuf> {
        make_private(draft, self.caller);
        let _held = self.moving.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(path) = self.asked_path(wanted) else {
            return move_to_free_name(self.default_paths(kernel, wanted.nth), |path| {
                fs::rename(draft, path)
            });
        };
        self.check_path(&path)?;
        let moved = if self.force && is_taken(&path) {
            gpulap_os::exchange_folders(draft, &path)
        } else {
            // Windows renames no folder over another, even an empty one.
            let _ = fs::remove_dir(&path);
            fs::rename(draft, &path)
        };
        moved.with_context(|| format!("cannot move the capture to {}", path.display()))?;
        Ok(path)
    }

    fn default_paths(&self, kernel: &str, nth: u64) -> impl Iterator<Item = PathBuf> {
        let plain = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
        let stem: String =
            kernel.trim_start_matches('-').chars().take(MAX_STEM_CHARS).map(plain).collect();
        let stem = if stem.is_empty() { "kernel".into() } else { stem };
        let names = (1_u64..).map(move |attempt| match attempt {
            1 => format!("{stem}.{EXTENSION}"),
            _ => format!("{stem}.{attempt}.{EXTENSION}"),
        });
        let nth = self.has_several_executions.then_some(nth);
        names.map(move |name| nth.into_iter().fold(name.into(), with_number))
    }

    fn asked_path(&self, Wanted { target, nth }: Wanted) -> Option<PathBuf> {
        let target = self.has_several_targets.then_some(target as u64 + 1);
        let numbers = target.into_iter().chain(self.has_several_executions.then_some(nth));
        Some(numbers.fold(self.asked.clone()?, with_number))
    }

    fn check_path(&self, path: &Path) -> Result<()> {
        let Ok(found) = fs::symlink_metadata(path) else { return Ok(()) };
        let shown = path.display();
        ensure!(found.is_dir(), "{shown} exists and is not a folder; pass another -o");
        let entries = entries(path).with_context(|| format!("cannot list {shown}"))?;
        if entries.is_empty() {
            return Ok(());
        }
        let is_capture = path.join(MANIFEST_FILE).is_file();
        ensure!(is_capture, "{shown} already exists and is not a capture; pass another -o");
        ensure!(
            self.force,
            "{shown} already exists; pass --force to replace the capture in it, or another -o"
        );
        match entries.iter().find_map(|entry| foreign_file(entry)) {
            Some(entry) => Err(anyhow!(
                "{} is no part of a capture, so --force leaves it; move it, or pass another -o",
                entry.display()
            )),
            None => Ok(()),
        }
    }
}

fn with_number(path: PathBuf, number: u64) -> PathBuf {
    let has_extension = path.extension().is_some_and(|it| it == EXTENSION);
    let stem = if has_extension { path.file_stem() } else { path.file_name() };
    let mut name = stem.unwrap_or_default().to_owned();
    name.push(format!("-{number}.{EXTENSION}"));
    path.with_file_name(name)
}

/// Calls `move_to` with each free path until it succeeds. It must fail if another process has just
/// taken the path.
pub fn move_to_free_name(
    paths: impl Iterator<Item = PathBuf>,
    mut move_to: impl FnMut(&Path) -> io::Result<()>,
) -> Result<PathBuf> {
    for path in paths.filter(|path| !is_taken(path)) {
        match move_to(&path) {
            Ok(()) => return Ok(path),
            Err(_) if is_taken(&path) => {}
            Err(error) => bail!("cannot move the capture to {}: {error}", path.display()),
        }
    }
    bail!("every name for the capture is taken; pass another -o")
}

/// A capture holds a program's data, which is not for the machine's other users.
pub fn make_private(path: &Path, caller: &Caller) {
    // Some file systems have no permissions, which is no reason to lose the capture.
    if let Err(error) = os::make_private(path) {
        caller.say(&format!("warning: other users may be able to read the capture: {error}"));
    }
}

/// Finds a file that gpulap did not write, at or under one entry of a capture's folder.
fn foreign_file(entry: &Path) -> Option<PathBuf> {
    let is_memory = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let parts: Vec<_> = name.split('.').collect();
        matches!(parts[..], [number, "before" | "after" | "touched", "bin" | "lz4"] if number.parse::<u32>().is_ok())
    };
    let name = entry.file_name()?.to_str().map(|name| name.trim_end_matches(".lz4"));
    match (name, entry.is_dir()) {
        (Some(MANIFEST_FILE | SPIRV_FILE | CUBIN_FILE), false) => None,
        (Some("memory"), true) => entries(entry).ok()?.into_iter().find(|file| !is_memory(file)),
        _ => Some(entry.into()),
    }
}
