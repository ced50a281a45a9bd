//! The files of symbols in a recording's folder. `docs/formats.md` specifies them.
//!
//! Each is named after its contents and never changes. So the ranks of a job need no lock, and none
//! can replace what another has saved.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use gpulap_trace::read::Symbol;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Build, Known, MAX_FUNCTIONS};

const EXTENSION: &str = "symbols";

/// A larger file is ignored.
const MAX_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Document {
    files: Vec<SavedFile>,
}

#[derive(Serialize, Deserialize)]
struct SavedFile {
    path: String,
    build_id: String,
    /// A file without a build id may be rebuilt unnoticed, so its names hold only for the stream
    /// that was opened at this time.
    stream_unix_ns: Option<u64>,
    addresses: Vec<SavedAddress>,
}

#[derive(Serialize, Deserialize)]
struct SavedAddress {
    address: u64,
    frames: Vec<SavedFrame>,
}

#[derive(Serialize, Deserialize)]
struct SavedFrame {
    function: String,
    file: Option<String>,
    line: Option<u32>,
}

/// Whether a file has a name that [`save_symbols`](crate::save_symbols) gives.
pub fn is_symbols_file(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().as_encoded_bytes();
    let is_hash = stem.len() == 16 && stem.iter().all(u8::is_ascii_hexdigit);
    is_hash && path.extension().is_some_and(|extension| extension == EXTENSION)
}

/// Adds what the folder's files hold. A damaged one is skipped, and its names are looked up again.
pub(crate) fn load(folder: &Path, known: &mut Known) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.retain(|path| is_symbols_file(path) && path.is_file());
    paths.sort();
    for file in paths.iter().filter_map(|path| read(path)).flat_map(|document| document.files) {
        let SavedFile { path, build_id, stream_unix_ns, addresses } = file;
        let known = known.entry(Build { path, build_id, stream_unix_ns }).or_default();
        for SavedAddress { address, frames } in addresses {
            let symbol = |SavedFrame { function, file, line }| Symbol { function, file, line };
            known.insert(address, frames.into_iter().take(MAX_FUNCTIONS).map(symbol).collect());
        }
    }
}

fn read(path: &Path) -> Option<Document> {
    serde_json::from_reader(BufReader::new(File::open(path).ok()?.take(MAX_BYTES))).ok()
}

pub(crate) fn store(found: Known, folder: &Path) -> io::Result<()> {
    let mut files = Vec::new();
    for (Build { path, build_id, stream_unix_ns }, functions) in found {
        let frame = |Symbol { function, file, line }| SavedFrame { function, file, line };
        let addresses = functions.into_iter().map(|(address, functions)| SavedAddress {
            address,
            frames: functions.iter().cloned().map(frame).collect(),
        });
        files.push(SavedFile { path, build_id, stream_unix_ns, addresses: addresses.collect() });
    }
    let json = serde_json::to_vec(&Document { files })?;
    // A temporary file is usually its owner's alone, but whoever can read a stream needs this too.
    let mut partial = tempfile::Builder::new()
        .prefix("gpulap-")
        .suffix(".partial")
        .make_in(folder, |path| File::create_new(path))?;
    partial.write_all(&json)?;
    partial.persist(folder.join(format!("{:016x}.{EXTENSION}", xxh3_64(&json))))?;
    Ok(())
}
