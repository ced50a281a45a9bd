//! Where a stream's bytes are.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

/// Where a stream's bytes are.
pub enum Source {
    /// In this file.
    File(PathBuf),
    /// Here.
    Memory(Vec<u8>),
}

impl Source {
    /// Fills `bytes` from `offset` on.
    ///
    /// A file is opened each time, since a recording may have more streams than a process may have
    /// open files.
    pub(super) fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let mut read = |stream: &mut dyn Stream| {
            stream.seek(SeekFrom::Start(offset))?;
            stream.read_exact(bytes)
        };
        match self {
            Self::File(path) => read(&mut File::open(path)?),
            Self::Memory(stream) => read(&mut io::Cursor::new(stream)),
        }
    }
}

trait Stream: Read + Seek {}

impl<T: Read + Seek> Stream for T {}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(formatter),
            Self::Memory(_) => formatter.write_str("the stream in memory"),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
