//! An output file that is written atomically, and replaces an existing file only on request.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf, is_separator};

use anyhow::{Context, Result, anyhow, ensure};
use gpulap_launch::is_taken;
use gpulap_trace::read::Recording;
use tempfile::NamedTempFile;

use crate::{console, os};

pub struct OutputFile {
    path: PathBuf,
    force: bool,
}

impl OutputFile {
    /// Refuses a `path` that could not be written, so that no work is wasted on it.
    pub fn new(path: &Path, force: bool) -> Result<Self> {
        let shown = path.display();
        ensure!(path != Path::new("-"), "this cannot go to standard output; name a file");
        let is_folder = path.is_dir() || path.to_string_lossy().ends_with(is_separator);
        ensure!(!is_folder && path.file_name().is_some(), "{shown} is a folder; name a file");
        if is_taken(path) {
            ensure!(path.is_file(), "{shown} exists and is not a plain file; name another");
            ensure!(force, taken(path));
        }
        let file = Self { path: path.into(), force };
        file.draft()?;
        Ok(file)
    }

    /// The first of `STEM.EXTENSION`, `STEM-2.EXTENSION`, … that is free in the current folder.
    pub fn unused(stem: &OsStr, extension: &str) -> Result<Self> {
        let mut paths = (1_u64..).map(|attempt| {
            let mut name = stem.to_owned();
            name.push(if attempt == 1 { ".".into() } else { format!("-{attempt}.") });
            name.push(extension);
            PathBuf::from(name)
        });
        Self::new(&paths.find(|path| !is_taken(path)).unwrap_or_default(), false)
    }

    /// Refuses a path that is one of the recording's own files, even with `--force`.
    pub fn ensure_outside(&self, recording: &Recording) -> Result<()> {
        let target = self.target();
        let mut streams = recording.streams.iter().filter_map(|it| it.path.canonicalize().ok());
        ensure!(
            streams.all(|stream| stream != target),
            "{} is part of the recording; name another file",
            self.path.display()
        );
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn announce(&self) {
        console::say(&format!("wrote {}", self.path.display()));
    }

    /// Calls `fill` to write the contents. If anything fails, an existing file is left unchanged.
    pub fn write<T, E: Into<anyhow::Error>>(
        &self,
        fill: impl FnOnce(&mut BufWriter<&File>) -> Result<T, E>,
    ) -> Result<T> {
        let cannot_write = || self.cannot_write();
        let draft = self.draft()?;
        let mut out = BufWriter::with_capacity(256 << 10, draft.as_file());
        let filled = fill(&mut out).map_err(Into::into).with_context(cannot_write)?;
        out.flush().with_context(cannot_write)?;
        drop(out);
        self.complete(draft).map(|()| filled)
    }

    /// Like [`Self::write`], for a function that picks the format by a path's extension.
    pub fn save<E: Display>(&self, save: impl FnOnce(&Path) -> Result<(), E>) -> Result<()> {
        let extension = self.path.extension().unwrap_or_default().to_string_lossy();
        let draft = self.draft_ending_in(format!(".partial.{extension}").trim_end_matches('.'))?;
        save(draft.path()).map_err(|error| {
            let draft = format!("{:?}", draft.path());
            anyhow!(error.to_string().replace(&draft, &self.path.to_string_lossy()))
        })?;
        self.complete(draft)
    }

    fn complete(&self, draft: NamedTempFile) -> Result<()> {
        let target = self.target();
        // A private file stays private. Some file systems have no permissions to set.
        if let Ok(old) = target.metadata() {
            let _ = draft.as_file().set_permissions(old.permissions());
        }
        match if self.force { draft.persist(target) } else { draft.persist_noclobber(target) } {
            Ok(_) => Ok(()),
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => {
                Err(anyhow!(taken(&self.path)))
            }
            Err(failure) => Err(failure.error).with_context(|| self.cannot_write()),
        }
    }

    fn cannot_write(&self) -> String {
        format!("cannot write {}", self.path.display())
    }

    /// The file to replace. A symbolic link is kept, and its target is replaced.
    fn target(&self) -> PathBuf {
        self.path.canonicalize().unwrap_or_else(|_| self.path.clone())
    }

    fn draft(&self) -> Result<NamedTempFile> {
        self.draft_ending_in(".partial")
    }

    /// Creates a temporary file beside the target, so that it can be renamed into place. It is not
    /// hidden, since a signal would leave it behind.
    fn draft_ending_in(&self, suffix: &str) -> Result<NamedTempFile> {
        let target = self.target();
        let folder = target.parent().filter(|folder| *folder != Path::new(""));
        let folder = folder.unwrap_or(Path::new("."));
        let mut draft = tempfile::Builder::new();
        os::use_default_permissions(draft.prefix("gpulap-").suffix(suffix));
        draft.tempfile_in(folder).map_err(|error| {
            anyhow!(
                "cannot write to {}: {}; name a file in a folder that you can write to",
                folder.display(),
                error.kind()
            )
        })
    }
}

fn taken(path: &Path) -> String {
    format!("{} already exists; pass --force to replace it, or name another file", path.display())
}

#[cfg(test)]
mod tests {
    use std::{fs, io};

    use super::*;

    #[test]
    fn a_failure_keeps_the_old_file_and_leaves_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("page.html");
        fs::write(&path, "old").unwrap();
        let written = OutputFile::new(&path, true).unwrap().write(|out| {
            out.write_all(b"new")?;
            Err::<(), _>(io::Error::from(ErrorKind::StorageFull))
        });
        assert!(written.is_err());
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn a_file_that_appears_meanwhile_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("page.html");
        let written = OutputFile::new(&path, false).unwrap().write(|_| fs::write(&path, "theirs"));
        assert!(written.unwrap_err().to_string().contains("already exists"));
        assert_eq!(fs::read(&path).unwrap(), b"theirs");
    }
}
