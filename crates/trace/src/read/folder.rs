//! Finds the streams in recording folders, and loads their catalogs.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::Source;
use super::blocks::{BadStream, Index, for_each_record};
use super::catalog::Catalog;
use crate::frame::{Channel, EMPTY_MARKER, STOPPED_EXTENSION, STREAM_EXTENSION};
use crate::host;
use crate::record::Process;

/// A note of why a producer stopped is read only this far.
const MAX_NOTE_BYTES: u64 = 4096;

/// Why a recording cannot be read at all.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The folder cannot be listed.
    #[error("cannot read the recording {path}: {reason}")]
    Unreadable {
        /// The folder.
        path: PathBuf,
        /// What the system said.
        reason: io::Error,
    },
    /// The path is something else.
    #[error(
        "{0} is not a recording: that is a folder of .{STREAM_EXTENSION} files, \
         as `gpulap record` makes"
    )]
    NotARecording(PathBuf),
    /// A stream is too new, or none of a folder's streams is one.
    #[error("{path} {problem}")]
    Stream {
        /// The stream.
        path: PathBuf,
        /// What is wrong with it.
        problem: BadStream,
    },
}

/// One stream, with its catalog loaded and its other blocks indexed.
pub(super) struct LoadedStream {
    pub(super) source: Source,
    pub(super) index: Index,
    pub(super) catalog: Catalog,
    /// Why its producer stopped early, if it did.
    pub(super) stopped: Option<String>,
    pub(super) unreadable: Option<BadStream>,
    /// If its process is known to be running, the host time at which the stream was measured.
    pub(super) running_at_ns: Option<u64>,
}

impl LoadedStream {
    pub(super) fn new(source: Source, index: Index) -> Self {
        Self::after(Catalog::default(), source, index)
    }

    /// `catalog` is what the blocks before those of `index` defined.
    pub(super) fn after(mut catalog: Catalog, source: Source, mut index: Index) -> Self {
        let blocks = index.channels.remove(&Channel::Catalog).unwrap_or_default();
        index.damaged += for_each_record(&source, &blocks, |kind, bytes| catalog.add(kind, bytes));
        Self { source, index, catalog, stopped: None, unreadable: None, running_at_ns: None }
    }

    fn read(path: PathBuf) -> Result<Self, OpenError> {
        let stopped = read_note(&path.with_extension(STOPPED_EXTENSION));
        let source = Source::File(path.clone());
        let read_ns = host::now_ns();
        let (index, unreadable) = match path.is_file().then(|| Index::of(&source)) {
            None => (Index::default(), None),
            Some(Ok(index)) => (index, None),
            Some(Err(problem @ BadStream::Newer(_))) => {
                return Err(OpenError::Stream { path, problem });
            }
            Some(Err(problem)) => (Index::default(), Some(problem)),
        };
        let producer = Self::new(source, index);
        let is_running = producer.catalog.process.as_ref().is_some_and(Process::is_running);
        Ok(Self { stopped, unreadable, running_at_ns: is_running.then_some(read_ns), ..producer })
    }
}

/// Reads the producers in `folders`. A folder that is given twice counts once, and so does a copy
/// of a stream.
pub(super) fn streams(folders: &[impl AsRef<Path>]) -> Result<Vec<LoadedStream>, OpenError> {
    let mut seen = HashSet::new();
    let mut streams = Vec::new();
    for folder in folders.iter().map(AsRef::as_ref) {
        if seen.insert(folder.canonicalize().unwrap_or_else(|_| folder.into())) {
            streams.extend(streams_in(folder)?);
        }
    }
    // A stream's name holds its host, its pid and the moment at which it was opened.
    let mut names = HashSet::new();
    streams.retain(|LoadedStream { source, catalog, .. }| {
        let process = catalog.process.as_ref().map(|it| (it.pid, it.opened_unix_ns));
        let bytes = source.path().metadata().map_or(0, |file| file.len());
        names.insert((source.path().file_name().map(OsStr::to_owned), process, bytes))
    });
    Ok(streams)
}

fn streams_in(folder: &Path) -> Result<Vec<LoadedStream>, OpenError> {
    let streams = stream_paths(folder).map_err(|reason| match reason.kind() {
        io::ErrorKind::NotADirectory => OpenError::NotARecording(folder.into()),
        _ => OpenError::Unreadable { path: folder.into(), reason },
    })?;
    if streams.is_empty() && !folder.join(EMPTY_MARKER).exists() {
        return Err(OpenError::NotARecording(folder.into()));
    }
    let mut streams: Vec<_> =
        streams.into_iter().map(LoadedStream::read).collect::<Result<_, _>>()?;
    if streams.iter().all(|producer| producer.unreadable.is_some())
        && let Some(LoadedStream { source: Source::File(path), unreadable: Some(problem), .. }) =
            streams.pop()
    {
        return Err(OpenError::Stream { path, problem });
    }
    Ok(streams)
}

/// Includes streams that are missing, if a note tells that their producer stopped.
pub(super) fn stream_paths(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut paths = BTreeSet::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let extension = path.extension().and_then(|extension| extension.to_str());
        if matches!(extension, Some(STREAM_EXTENSION | STOPPED_EXTENSION)) && path.is_file() {
            paths.insert(path.with_extension(STREAM_EXTENSION));
        }
    }
    Ok(paths)
}

fn read_note(path: &Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_NOTE_BYTES).read_to_end(&mut bytes));
    Some(match (read, String::from_utf8_lossy(&bytes).trim()) {
        (Err(error), _) => format!("its note cannot be read: {error}"),
        (Ok(_), "") => "the disk was full".to_owned(),
        (Ok(_), reason) => reason.to_owned(),
    })
}
