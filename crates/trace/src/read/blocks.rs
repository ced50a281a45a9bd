//! Finds a stream's blocks, and the records in a block.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use prost::encoding::{DecodeContext, WireType, decode_key, skip_field};

use super::Source;
use super::wire::delimited;
use crate::frame::{BlockHeader, Channel, MAGIC, MAJOR_VERSION, STREAM_HEADER_BYTES};

/// A record or block is not what a producer would have written.
#[derive(Clone, Copy, Debug)]
pub(super) struct Damaged;

impl From<prost::DecodeError> for Damaged {
    fn from(_: prost::DecodeError) -> Self {
        Self
    }
}

/// Why a file cannot be read as a stream at all.
#[derive(Debug, thiserror::Error)]
pub enum BadStream {
    /// The system refused.
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    /// Its magic number is wrong.
    #[error("does not begin as a gpulap stream does: it is damaged, or another kind of file")]
    Foreign,
    /// Its major version is this one, which is newer than ours.
    #[error(
        "has format version {0}, and this gpulap reads up to version {MAJOR_VERSION}; \
         use a newer gpulap"
    )]
    Newer(u16),
}

/// Where a block's payload is.
#[derive(Clone, Copy, Debug)]
pub(super) struct BlockAt {
    offset: u64,
    header: BlockHeader,
}

impl BlockAt {
    /// Replaces `payload` with this block's.
    pub(super) fn load(&self, source: &Source, payload: &mut Vec<u8>) -> Result<(), Damaged> {
        payload.resize(self.header.payload_bytes as usize, 0);
        let read = source.read_at(self.offset, payload);
        if read.is_ok() && self.header.matches(payload) { Ok(()) } else { Err(Damaged) }
    }
}

/// The positions of a stream's blocks, found by walking their headers.
#[derive(Debug, Default)]
pub(super) struct Index {
    pub(super) channels: BTreeMap<Channel, Vec<BlockAt>>,
    /// The file ends exactly with a block of the catalog.
    pub(super) ends_with_catalog: bool,
    /// How many damaged ranges had to be skipped to find the next block.
    pub(super) damaged: u64,
    /// Where to continue once the stream has grown.
    pub(super) end: u64,
}

impl Index {
    pub(super) fn of(source: &Source) -> Result<Self, BadStream> {
        Self::after(source, 0)
    }

    /// Leaves out the blocks before `offset`, which is the [`Self::end`] of an earlier walk.
    pub(super) fn after(source: &Source, offset: u64) -> Result<Self, BadStream> {
        match source {
            Source::File(path) => {
                let file = File::open(path)?;
                // A stream that is still growing is read as far as it reached now.
                let length = file.metadata()?.len();
                Self::walk(BufReader::with_capacity(4096, file), offset..length)
            }
            Source::Memory(bytes) => Self::walk(Cursor::new(bytes), offset..bytes.len() as u64),
        }
    }

    fn walk(mut file: impl Read + Seek, bytes: Range<u64>) -> Result<Self, BadStream> {
        check_header(&mut file)?;

        let mut offset = bytes.start.max(STREAM_HEADER_BYTES as u64);
        let length = bytes.end;
        let mut index = Self { end: offset, ..Self::default() };
        file.seek(SeekFrom::Start(offset))?;
        let mut searching = false;
        while offset + BlockHeader::BYTES as u64 <= length {
            let mut bytes = [0; BlockHeader::BYTES];
            file.read_exact(&mut bytes)?;
            let Some(header) = BlockHeader::decode(&bytes) else {
                // Headers have a checksum of their own, so the next one can be recognised.
                index.damaged += u64::from(!searching);
                searching = true;
                offset += 1;
                file.seek_relative(1 - BlockHeader::BYTES as i64)?;
                continue;
            };
            searching = false;
            let block = BlockAt { offset: offset + BlockHeader::BYTES as u64, header };
            offset = block.offset + u64::from(header.payload_bytes);
            if offset > length {
                break;
            }
            if let Some(channel) = header.channel {
                index.channels.entry(channel).or_default().push(block);
            }
            index.end = offset;
            index.ends_with_catalog = offset == length && header.channel == Some(Channel::Catalog);
            file.seek_relative(header.payload_bytes.into())?;
        }
        Ok(index)
    }
}

/// Accepts a header that is cut short: its producer may have been killed while writing it.
fn check_header(file: &mut impl Read) -> Result<(), BadStream> {
    let mut header = Vec::new();
    file.take(STREAM_HEADER_BYTES as u64).read_to_end(&mut header)?;
    let (magic, version) = header.split_at(header.len().min(MAGIC.len()));
    if !MAGIC.starts_with(magic) {
        return Err(BadStream::Foreign);
    }
    match version.first_chunk().copied().map(u16::from_le_bytes) {
        Some(major) if major > MAJOR_VERSION => Err(BadStream::Newer(major)),
        _ => Ok(()),
    }
}

/// Whether the file is a stream of any version, or the beginning of one.
pub fn is_stream(path: &Path) -> bool {
    let checked = File::open(path).map(|mut file| check_header(&mut file));
    matches!(checked, Ok(Ok(()) | Err(BadStream::Newer(_))))
}

/// A block's payload, and how far it has been read.
#[derive(Default)]
pub(super) struct Records {
    payload: Vec<u8>,
    unread: Range<usize>,
}

impl Records {
    pub(super) fn load(&mut self, source: &Source, block: &BlockAt) -> Result<(), Damaged> {
        self.unread = 0..0;
        block.load(source, &mut self.payload)?;
        self.unread = 0..self.payload.len();
        Ok(())
    }

    /// The next record's kind and bytes. After an error the block has no more.
    #[inline]
    pub(super) fn next(&mut self) -> Result<Option<(u32, &[u8])>, Damaged> {
        let mut rest = &self.payload[std::mem::take(&mut self.unread)];
        while !rest.is_empty() {
            let (kind, wire_type) = decode_key(&mut rest)?;
            if wire_type != WireType::LengthDelimited {
                skip_field(wire_type, kind, &mut rest, DecodeContext::default())?;
                continue;
            }
            let record = delimited(&mut rest).ok_or(Damaged)?;
            self.unread = self.payload.len() - rest.len()..self.payload.len();
            return Ok(Some((kind, record)));
        }
        Ok(None)
    }
}

/// Calls `visit` with each record of `blocks`. Returns how many blocks were damaged.
pub(super) fn for_each_record(
    source: &Source,
    blocks: &[BlockAt],
    mut visit: impl FnMut(u32, &[u8]) -> Result<(), Damaged>,
) -> u64 {
    let mut records = Records::default();
    let mut read = |block| {
        records.load(source, block)?;
        while let Some((kind, record)) = records.next()? {
            visit(kind, record)?;
        }
        Ok::<_, Damaged>(())
    };
    blocks.iter().map(|block| u64::from(read(block).is_err())).sum()
}
