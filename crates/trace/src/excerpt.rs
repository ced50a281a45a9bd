//! Cuts a stream that is still growing into streams that each stand alone.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;

use prost::encoding::{decode_key, decode_varint};

use crate::frame::{BlockHeader, Channel, STREAM_HEADER_BYTES, stream_header};
use crate::host::now_ns;
use crate::record::{Closed, Dropped, Pause, Record};
use crate::write::Encoder;

/// How far one stream has been cut.
#[derive(Debug, Default)]
pub struct Excerpts {
    /// How many bytes of blocks the earlier excerpts have taken.
    taken: u64,
    /// The blocks of their definitions, to which later work may refer.
    catalog: Vec<u8>,
}

impl Excerpts {
    /// Writes a stream of what has been added since the last call. `is_complete` says that the
    /// producer has written all its work so far.
    pub fn write_next(
        &mut self,
        stream: &Path,
        is_complete: bool,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let mut file = BufReader::new(File::open(stream)?);
        file.seek(SeekFrom::Start(STREAM_HEADER_BYTES as u64 + self.taken))?;
        out.write_all(&stream_header())?;
        out.write_all(&self.catalog)?;
        while let Some((channel, payload)) = next_block(&mut file)? {
            self.taken += (BlockHeader::BYTES + payload.len()) as u64;
            if channel == Channel::Catalog {
                let lasting = without(&payload, &[Pause::KIND, Closed::KIND, Dropped::KIND]);
                write_block(channel, &lasting, &mut self.catalog)?;
                write_block(channel, &without(&payload, &[Pause::KIND, Closed::KIND]), out)?;
            } else {
                write_block(channel, &payload, out)?;
            }
        }
        if is_complete {
            let mut encoder = Encoder::default();
            encoder.catalog(&Closed { at_ns: now_ns() });
            encoder.take_all().iter().try_for_each(|block| out.write_all(&block.bytes))?;
        }
        Ok(())
    }
}

/// Returns `None` at the end, and at a block that is still being written.
fn next_block(file: &mut impl Read) -> io::Result<Option<(Channel, Vec<u8>)>> {
    let mut read = || {
        let mut header = [0; BlockHeader::BYTES];
        file.read_exact(&mut header)?;
        let header = BlockHeader::decode(&header).ok_or(ErrorKind::InvalidData)?;
        let mut payload = vec![0; header.payload_bytes as usize];
        file.read_exact(&mut payload)?;
        let channel = header.channel.filter(|_| header.matches(&payload));
        Ok::<_, io::Error>((channel.ok_or(ErrorKind::InvalidData)?, payload))
    };
    match read() {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
        block => block.map(Some),
    }
}

fn write_block(channel: Channel, payload: &[u8], out: &mut impl Write) -> io::Result<()> {
    if payload.is_empty() {
        return Ok(());
    }
    out.write_all(&BlockHeader::encode(channel, payload))?;
    out.write_all(payload)
}

/// The records of a payload that are of none of these kinds.
fn without(mut payload: &[u8], kinds: &[u32]) -> Vec<u8> {
    let mut kept = Vec::new();
    loop {
        let mut rest = payload;
        let (Ok((kind, _)), Ok(bytes)) = (decode_key(&mut rest), decode_varint(&mut rest)) else {
            return kept;
        };
        let end = payload.len() - rest.len().saturating_sub(bytes as usize);
        let record;
        (record, payload) = payload.split_at(end);
        if !kinds.contains(&kind) {
            kept.extend(record);
        }
    }
}
