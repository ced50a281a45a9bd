//! Names the native frames of a recording's call stacks.
//!
//! A native frame is recorded as a file and an address. Its names come from the recording's folder
//! if they were saved there, and otherwise from the file, if this machine has the same build.
//!
//! This crate is internal to gpulap and has no stable API.

#![forbid(unsafe_code)]

mod binary;
mod dwarf;
mod saved;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gpulap_trace::read::{FrameEntry, OpenError, Recording, Stream, Symbol};

use self::binary::Binary;
pub use self::saved::is_symbols_file;

/// An address has at most this many functions: the innermost of those that were inlined at it, and
/// the one that holds them.
const MAX_FUNCTIONS: usize = 32;

/// The functions at one address, outermost first.
type Functions = Arc<[Symbol]>;

/// What is known of each build of a file, by address.
type Known = BTreeMap<Build, BTreeMap<u64, Functions>>;

/// One version of one executable or library.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Build {
    path: String,
    /// In hexadecimal; empty if the file has none.
    build_id: String,
    /// Without a build id, nothing tells that two processes loaded the same version. The file is
    /// then known by the wall-clock time at which its stream was opened.
    stream_unix_ns: Option<u64>,
}

impl Build {
    fn of(frame: &FrameEntry, stream: &Stream) -> Self {
        let file = &frame.file;
        Self {
            path: String::from_utf8_lossy(&file.path).into(),
            build_id: binary::hex(&file.build_id),
            stream_unix_ns: file.build_id.is_empty().then_some(stream.process.opened_unix_ns),
        }
    }
}

/// Why symbols could not be saved.
#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    /// The recording cannot be read.
    #[error(transparent)]
    Open(#[from] OpenError),
    /// Its folder cannot be written.
    #[error("cannot save the names of native frames in {0}")]
    Write(PathBuf, #[source] io::Error),
}

/// For each of the recording's frames, the functions at its address, outermost first. There are
/// none for a Python frame, or for an address that has no known name.
///
/// Only the first call for a recording reads any file.
pub fn symbols(recording: &Recording) -> &[Arc<[Symbol]>] {
    recording.stacks.symbols.get_or_init(|| {
        let mut known = load_saved(recording);
        let start = |stream: &Stream| {
            SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(stream.process.opened_unix_ns))
        };
        for (build, mut found) in resolve_missing(recording, &known, start) {
            known.entry(build).or_default().append(&mut found);
        }
        let functions = |frame: &FrameEntry| {
            let address = frame.record.address?;
            known.get(&Build::of(frame, &recording.streams[frame.stream]))?.get(&address).cloned()
        };
        recording.stacks.frames.iter().map(|frame| functions(frame).unwrap_or_default()).collect()
    })
}

/// Stores the names of a recording's native frames in its folder, so that it keeps them when it is
/// moved or its program is rebuilt. Call this on the program's host, as soon as it has ended.
///
/// Any number of processes may call this at once. Each adds a file of the names that are not saved
/// yet, or nothing if there are none.
pub fn save_symbols(folder: &Path) -> Result<(), SaveError> {
    let recording = Recording::open(&[folder])?;
    // A program may compile a library while it runs, and then load it.
    let last_write = |stream: &Stream| stream.path.metadata().ok()?.modified().ok();
    let found = resolve_missing(&recording, &load_saved(&recording), last_write);
    if found.is_empty() {
        return Ok(());
    }
    saved::store(found, folder).map_err(|error| SaveError::Write(folder.into(), error))
}

fn native_frames(recording: &Recording) -> impl Iterator<Item = (&FrameEntry, u64)> {
    recording.stacks.frames.iter().filter_map(|frame| Some((frame, frame.record.address?)))
}

fn load_saved(recording: &Recording) -> Known {
    let streams = native_frames(recording).map(|(frame, _)| &recording.streams[frame.stream]);
    let folders = BTreeSet::from_iter(streams.filter_map(|stream| stream.path.parent()));
    let mut known = Known::new();
    folders.into_iter().for_each(|folder| saved::load(folder, &mut known));
    known
}

/// Looks up the addresses that `known` lacks in this machine's files, reading each file once.
///
/// A file that has no build id is trusted only on its stream's host, and only if it has not changed
/// since the time that `unchanged_since` gives.
fn resolve_missing(
    recording: &Recording,
    known: &Known,
    unchanged_since: impl Fn(&Stream) -> Option<SystemTime>,
) -> Known {
    let mut missing: BTreeMap<_, Vec<(Build, &Stream, u64)>> = BTreeMap::new();
    for (frame, address) in native_frames(recording) {
        let stream = &recording.streams[frame.stream];
        let build = Build::of(frame, stream);
        if !known.get(&build).is_some_and(|addresses| addresses.contains_key(&address)) {
            let file = (&frame.file.path, &frame.file.build_id);
            missing.entry(file).or_default().push((build, stream, address));
        }
    }
    let host = gpulap_os::host_name();
    let mut found = Known::new();
    for ((path, build_id), mut frames) in missing {
        let binary = Binary::find(path, build_id);
        if build_id.is_empty() {
            let Some(modified) = binary.modified() else { continue };
            frames.retain(|(_, stream, _)| {
                stream.process.host == host && Some(modified) <= unchanged_since(stream)
            });
        }
        let functions = binary.resolve(&frames.iter().map(|&(.., address)| address).collect());
        for (build, _, address) in frames {
            if let Some(functions) = functions.get(&address) {
                found.entry(build).or_default().insert(address, Arc::clone(functions));
            }
        }
    }
    found
}
