//! The container: a stream's header, then checksummed blocks.

/// The file extension of a stream inside a recording folder.
pub const STREAM_EXTENSION: &str = "stream";

/// The extension of the note that a producer leaves beside a stream that it could not finish.
///
/// It holds the reason as text, or nothing if the disk had no room even for that.
pub const STOPPED_EXTENSION: &str = "stopped";

/// The file that marks a folder as a recording in which no producer wrote a stream.
pub const EMPTY_MARKER: &str = "no-streams";

/// The first bytes of every stream. As in PNG, they expose a transfer in text mode.
pub const MAGIC: [u8; 8] = *b"\x89LAP\r\n\x1a\n";

/// Readers refuse a stream whose major version is newer than theirs.
pub const MAJOR_VERSION: u16 = 1;

/// Rises with additions that an older reader can skip.
pub const MINOR_VERSION: u16 = 5;

/// The size of [`stream_header`].
pub const STREAM_HEADER_BYTES: usize = 12;

/// No block's payload is larger, so a reader never trusts a larger length.
pub const MAX_PAYLOAD_BYTES: usize = 16 << 20;

/// The bytes that open a stream: magic number, major version, minor version.
pub fn stream_header() -> [u8; STREAM_HEADER_BYTES] {
    let mut header = [0; STREAM_HEADER_BYTES];
    header[..8].copy_from_slice(&MAGIC);
    header[8..10].copy_from_slice(&MAJOR_VERSION.to_le_bytes());
    header[10..].copy_from_slice(&MINOR_VERSION.to_le_bytes());
    header
}

/// One of the sequences of blocks that are interleaved in a stream.
///
/// Each is in time order, so a reader can load the catalog first and then merge the queues,
/// holding one block of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Channel {
    /// The definitions that the other channels refer to, and facts about the stream itself.
    Catalog,
    /// Calls that the program made.
    Host,
    /// What ran on the queue with this index.
    Queue(u32),
}

impl Channel {
    /// Numbers between the host's and this one are kept for later versions.
    const FIRST_QUEUE: u32 = 16;

    fn number(self) -> u32 {
        match self {
            Self::Catalog => 0,
            Self::Host => 1,
            Self::Queue(index) => Self::FIRST_QUEUE.saturating_add(index),
        }
    }

    fn from_number(number: u32) -> Option<Self> {
        match number {
            0 => Some(Self::Catalog),
            1 => Some(Self::Host),
            _ => number.checked_sub(Self::FIRST_QUEUE).map(Self::Queue),
        }
    }
}

/// What precedes each block's payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockHeader {
    /// The payload's size.
    pub payload_bytes: u32,
    /// The block's channel, or `None` for one that this version does not know.
    pub channel: Option<Channel>,
    payload_checksum: u32,
}

impl BlockHeader {
    /// The stored size: length, channel, the payload's CRC-32, and the CRC-32 of those three.
    pub const BYTES: usize = 16;

    /// The stored header for `payload`.
    pub fn encode(channel: Channel, payload: &[u8]) -> [u8; Self::BYTES] {
        let mut header = [0; Self::BYTES];
        header[..4].copy_from_slice(&(payload.len() as u32).to_le_bytes());
        header[4..8].copy_from_slice(&channel.number().to_le_bytes());
        header[8..12].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
        let checksum = crc32fast::hash(&header[..12]);
        header[12..].copy_from_slice(&checksum.to_le_bytes());
        header
    }

    /// Reads a stored header; `None` if it is damaged.
    pub fn decode(bytes: &[u8; Self::BYTES]) -> Option<Self> {
        let word = |index: usize| u32::from_le_bytes(bytes.as_chunks::<4>().0[index]);
        let intact = word(3) == crc32fast::hash(&bytes[..12]);
        (intact && word(0) as usize <= MAX_PAYLOAD_BYTES).then(|| Self {
            payload_bytes: word(0),
            channel: Channel::from_number(word(1)),
            payload_checksum: word(2),
        })
    }

    /// Whether `payload` is what was written.
    pub fn matches(&self, payload: &[u8]) -> bool {
        crc32fast::hash(payload) == self.payload_checksum
    }
}
