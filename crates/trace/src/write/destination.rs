//! Where a sink's blocks go.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::mem;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::Block;
use super::sink::catalog_block;
use crate::frame::{STOPPED_EXTENSION, STREAM_EXTENSION, stream_header};
use crate::record::{Process, Warning};

pub(super) enum Destination {
    File(PathBuf),
    Memory { stream: Mutex<Vec<u8>>, limit: usize },
    Nowhere,
}

impl Destination {
    /// Appends the blocks. An error says why recording must stop.
    pub(super) fn append(&self, blocks: &[Block], created: &mut bool) -> Result<(), String> {
        match self {
            Self::File(path) => {
                append_to_file(path, blocks, created).map_err(|error| match error.kind() {
                    ErrorKind::StorageFull => "the disk is full".into(),
                    _ => format!("its stream could not be written: {error}"),
                })
            }
            Self::Memory { stream, limit } => {
                let mut stream = stream.lock();
                let bytes: usize = blocks.iter().map(|block| block.bytes.len()).sum();
                if stream.len() + bytes > *limit {
                    return Err(format!(
                        "a stream in memory holds at most {limit} bytes; record to a folder"
                    ));
                }
                blocks.iter().for_each(|block| stream.extend(&block.bytes));
                Ok(())
            }
            Self::Nowhere => Ok(()),
        }
    }

    /// Records why the stream ends early, for the reader.
    pub(super) fn note_fault(&self, reason: &str) {
        match self {
            // On a full disk this leaves an empty file, which the reader takes to mean exactly
            // that.
            Self::File(path) => drop(fs::write(path.with_extension(STOPPED_EXTENSION), reason)),
            Self::Memory { stream, .. } => {
                let text = format!("Recording stopped early: {reason}.");
                let warning = Warning { text, ..Warning::default() };
                stream.lock().extend(catalog_block(&warning).iter().flat_map(|block| &block.bytes));
            }
            Self::Nowhere => {}
        }
    }
}

/// `HOST-PID-MOMENT.stream`.
pub(super) fn stream_name(process: &Process) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let host: String = process.host.chars().take(64).map(plain).collect();
    format!("{host}-{}-{:x}.{STREAM_EXTENSION}", process.pid, process.opened_unix_ns)
}

/// Whether a file is named as a producer names its stream and its note, apart from the extension.
pub fn is_named_by_producer(path: &Path) -> bool {
    /// The nanoseconds since 1970 have had this many hexadecimal digits since 1972.
    const MIN_MOMENT_DIGITS: usize = 15;
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let [_host, pid, moment] = Vec::from_iter(stem.split('-'))[..] else { return false };
    pid.parse::<u32>().is_ok()
        && moment.len() >= MIN_MOMENT_DIGITS
        && u64::from_str_radix(moment, 16).is_ok()
}

/// Opens the file again each time: a program may close descriptors that it does not know, and then
/// get the same number for a file of its own.
fn append_to_file(path: &Path, blocks: &[Block], created: &mut bool) -> io::Result<()> {
    let file = OpenOptions::new().append(true).create_new(!*created).open(path)?;
    let mut file = io::BufWriter::with_capacity(64 << 10, file);
    if !mem::replace(created, true) {
        file.write_all(&stream_header())?;
    }
    blocks.iter().try_for_each(|block| file.write_all(&block.bytes))?;
    file.flush()
}
