//! Bytes on the host, of any size.
//!
//! The checks keep many versions of the same memory, which mostly differ in small parts. So a blob
//! is a list of chunks that its clones share until one is written, and two blobs that share a chunk
//! need no comparing there. Past a budget, chunks go to a temporary file.

use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, io};

use gpulap::{Error, Result};

pub(crate) const CHUNK_BYTES: u64 = 256 << 10;

/// All of a process's blobs together keep this much in memory.
const MAX_RESIDENT_BYTES: u64 = 256 << 20;

static RESIDENT_BYTES: AtomicU64 = AtomicU64::new(0);

static SPILL_FILE: Mutex<SpillFile> =
    Mutex::new(SpillFile { file: None, end: 0, free: Vec::new() });

/// Bytes that are cheap to clone.
#[derive(Clone)]
pub(crate) struct Blob {
    chunks: Vec<Arc<Chunk>>,
    bytes: u64,
}

enum Chunk {
    Resident(Vec<u8>),
    Spilled { file: Arc<File>, offset: u64, bytes: usize },
}

/// The temporary file for chunks beyond the budget. It has no name, so it ends with the process.
struct SpillFile {
    file: Option<Arc<File>>,
    end: u64,
    /// The offsets of chunks that were dropped.
    free: Vec<u64>,
}

/// Cuts a range into pieces of a chunk's size, the first of which begins where the range does.
pub(crate) fn windows(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range.step_by(CHUNK_BYTES as usize).map(move |start| start..end.min(start + CHUNK_BYTES))
}

/// The number of each chunk that a range touches, with the part of it that is in the range.
fn pieces(range: Range<u64>) -> impl Iterator<Item = (usize, Range<usize>)> {
    let numbers = range.start / CHUNK_BYTES..range.end.div_ceil(CHUNK_BYTES);
    numbers.map(move |number| {
        let base = number * CHUNK_BYTES;
        let start = range.start.max(base) - base;
        let end = range.end.min(base + CHUNK_BYTES) - base;
        (number as usize, start as usize..end as usize)
    })
}

impl Blob {
    /// Creates a blob of zeros, which takes almost no memory until it is written.
    pub fn zeros(bytes: u64) -> Result<Self> {
        let mut chunks = Vec::new();
        if bytes >= CHUNK_BYTES {
            let whole = Chunk::new(&vec![0; CHUNK_BYTES as usize])?;
            chunks.resize((bytes / CHUNK_BYTES) as usize, whole);
        }
        if !bytes.is_multiple_of(CHUNK_BYTES) {
            chunks.push(Chunk::new(&vec![0; (bytes % CHUNK_BYTES) as usize])?);
        }
        Ok(Self { chunks, bytes })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn read(&self, range: Range<u64>) -> Result<Cow<'_, [u8]>> {
        let length = range.end - range.start;
        let mut pieces = pieces(range).peekable();
        if let Some((number, piece)) = pieces.next_if(|(_, piece)| piece.len() as u64 == length) {
            return self.chunks[number].read(piece);
        }
        let mut joined = crate::value::room(length)?;
        for (number, piece) in pieces {
            joined.extend_from_slice(&self.chunks[number].read(piece)?);
        }
        Ok(joined.into())
    }

    /// Writes bytes at an offset. A chunk that already holds these bytes stays shared.
    pub fn write(&mut self, offset: u64, mut bytes: &[u8]) -> Result<()> {
        for (number, piece) in pieces(offset..offset + bytes.len() as u64) {
            let new;
            (new, bytes) = bytes.split_at(piece.len());
            let chunk = &mut self.chunks[number];
            if *chunk.read(piece.clone())? == *new {
                continue;
            }
            let is_whole = new.len() == chunk.bytes();
            match Arc::get_mut(chunk) {
                Some(own) => own.write(piece.start, new)?,
                None if is_whole => *chunk = Chunk::new(new)?,
                None => {
                    let mut whole = chunk.read(0..chunk.bytes())?.into_owned();
                    whole[piece].copy_from_slice(new);
                    *chunk = Chunk::new(&whole)?;
                }
            }
        }
        Ok(())
    }

    /// Sets each byte of a range. All the chunks that are filled completely share one allocation.
    pub fn fill(&mut self, range: Range<u64>, byte: u8) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let pattern = vec![byte; CHUNK_BYTES.min(range.end - range.start) as usize];
        let shared = Chunk::new(&pattern)?;
        for (number, piece) in pieces(range) {
            if piece.len() < CHUNK_BYTES as usize {
                let offset = number as u64 * CHUNK_BYTES + piece.start as u64;
                self.write(offset, &pattern[..piece.len()])?;
            } else if *self.chunks[number].read(piece)? != *pattern {
                self.chunks[number] = Arc::clone(&shared);
            }
        }
        Ok(())
    }

    /// The chunks that a range touches, as a blob of their own.
    pub fn slice_chunks(&self, range: Range<u64>) -> Self {
        let chunks =
            Vec::from_iter(pieces(range).map(|(number, _)| Arc::clone(&self.chunks[number])));
        let bytes = chunks.iter().map(|chunk| chunk.bytes() as u64).sum();
        Self { chunks, bytes }
    }

    pub fn writer(&mut self, offset: u64) -> impl io::Write + '_ {
        Writer { blob: self, offset }
    }

    pub fn copy_from(&mut self, offset: u64, source: &Self, range: Range<u64>) -> Result<()> {
        let start = range.start;
        windows(range).try_for_each(|it| self.write(offset + it.start - start, &source.read(it)?))
    }

    /// Whether the two are known to be equal in a range, without a look at the bytes.
    pub fn shares(&self, other: &Self, range: Range<u64>) -> bool {
        pieces(range).all(|(number, _)| Arc::ptr_eq(&self.chunks[number], &other.chunks[number]))
    }

    /// Returns both blobs' bytes in a range, or `None` if they are equal there.
    pub fn differing<'a>(
        &'a self,
        other: &'a Self,
        range: Range<u64>,
    ) -> Result<Option<[Cow<'a, [u8]>; 2]>> {
        if self.shares(other, range.clone()) {
            return Ok(None);
        }
        let pair = [self.read(range.clone())?, other.read(range)?];
        Ok((pair[0] != pair[1]).then_some(pair))
    }

    /// Returns the extent from the first byte of a range in which the two differ to the last.
    pub fn changed_extent(&self, other: &Self, range: Range<u64>) -> Result<Option<Range<u64>>> {
        let mut extent: Option<Range<u64>> = None;
        for window in windows(range) {
            let Some([ours, theirs]) = self.differing(other, window.clone())? else { continue };
            let differences = || ours.iter().zip(&*theirs).map(|(a, b)| a != b);
            let first = differences().position(|differs| differs).unwrap_or(0) as u64;
            let last = differences().rposition(|differs| differs).unwrap_or(0) as u64;
            let start = extent.map_or(window.start + first, |extent| extent.start);
            extent = Some(start..window.start + last + 1);
        }
        Ok(extent)
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes", self.bytes)
    }
}

struct Writer<'a> {
    blob: &'a mut Blob,
    offset: u64,
}

impl io::Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.blob.write(self.offset, bytes).map_err(io::Error::other)?;
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Chunk {
    fn new(contents: &[u8]) -> Result<Arc<Self>> {
        let bytes = contents.len();
        if RESIDENT_BYTES.load(Relaxed) + bytes as u64 <= MAX_RESIDENT_BYTES {
            let mut resident = crate::value::room(bytes as u64)?;
            resident.extend_from_slice(contents);
            RESIDENT_BYTES.fetch_add(bytes as u64, Relaxed);
            return Ok(Arc::new(Self::Resident(resident)));
        }
        let mut chunk = spill_file().allocate(bytes).map_err(spill_failed)?;
        chunk.write(0, contents)?;
        Ok(Arc::new(chunk))
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Resident(contents) => contents.len(),
            Self::Spilled { bytes, .. } => *bytes,
        }
    }

    fn read(&self, piece: Range<usize>) -> Result<Cow<'_, [u8]>> {
        match self {
            Self::Resident(contents) => Ok(contents[piece].into()),
            Self::Spilled { file, offset, .. } => {
                let mut contents = vec![0; piece.len()];
                gpulap_os::read_at(file, &mut contents, offset + piece.start as u64)
                    .map_err(spill_failed)?;
                Ok(contents.into())
            }
        }
    }

    fn write(&mut self, start: usize, new: &[u8]) -> Result<()> {
        match self {
            Self::Resident(contents) => {
                contents[start..][..new.len()].copy_from_slice(new);
                Ok(())
            }
            Self::Spilled { file, offset, .. } => {
                gpulap_os::write_at(file, new, *offset + start as u64).map_err(spill_failed)
            }
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        match self {
            Self::Resident(contents) => {
                _ = RESIDENT_BYTES.fetch_sub(contents.len() as u64, Relaxed)
            }
            Self::Spilled { offset, .. } => spill_file().free.push(*offset),
        }
    }
}

impl SpillFile {
    fn allocate(&mut self, bytes: usize) -> io::Result<Chunk> {
        let file = match &self.file {
            Some(file) => Arc::clone(file),
            None => Arc::clone(self.file.insert(Arc::new(tempfile::tempfile()?))),
        };
        let offset = self.free.pop().unwrap_or_else(|| {
            self.end += CHUNK_BYTES;
            self.end - CHUNK_BYTES
        });
        Ok(Chunk::Spilled { file, offset, bytes })
    }
}

fn spill_file() -> MutexGuard<'static, SpillFile> {
    SPILL_FILE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn spill_failed(cause: io::Error) -> Error {
    let folder = std::env::temp_dir();
    error!(Io, "cannot keep large buffers in a temporary file in {folder:?}: {cause}")
        .with_remedy("Set TMPDIR to a folder with more room")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clone_shares_the_chunks_that_are_not_changed() {
        let original = Blob::zeros(3 * CHUNK_BYTES + 5).unwrap();
        let mut clone = original.clone();
        clone.write(CHUNK_BYTES - 1, &[1, 2]).unwrap();
        clone.write(2 * CHUNK_BYTES, &[0, 0]).unwrap();
        let shared = windows(0..original.bytes()).map(|window| clone.shares(&original, window));
        assert_eq!(Vec::from_iter(shared), [false, false, true, true]);
        assert_eq!(*clone.read(CHUNK_BYTES - 2..CHUNK_BYTES + 2).unwrap(), [0, 1, 2, 0]);
        assert_eq!(*original.read(CHUNK_BYTES - 1..CHUNK_BYTES + 1).unwrap(), [0, 0]);
        let extent = clone.changed_extent(&original, 0..original.bytes()).unwrap();
        assert_eq!(extent, Some(CHUNK_BYTES - 1..CHUNK_BYTES + 1));
    }

    #[test]
    fn what_exceeds_the_budget_reads_back_from_the_file() {
        let mut blob = Blob::zeros(MAX_RESIDENT_BYTES + 4 * CHUNK_BYTES).unwrap();
        for window in windows(0..blob.bytes()) {
            blob.write(window.start + 1, &(window.start + 1).to_le_bytes()).unwrap();
        }
        assert!(blob.chunks.iter().any(|chunk| matches!(**chunk, Chunk::Spilled { .. })));
        for start in windows(0..blob.bytes()).map(|window| window.start + 1) {
            assert_eq!(*blob.read(start..start + 8).unwrap(), start.to_le_bytes());
        }
    }
}
