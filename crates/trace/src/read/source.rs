//! Where a stream's bytes are.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

pub(super) enum Source {
    File(PathBuf),
    Memory(Vec<u8>),
}

impl Source {
    /// Empty if it is in memory.
    pub(super) fn path(&self) -> &Path {
        match self {
            Self::File(path) => path,
            Self::Memory(_) => Path::new(""),
        }
    }

    /// Fills `bytes` from `offset` on.
    ///
    /// A file is opened each time, since a recording may have more streams than a process may have
    /// open files.
    pub(super) fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        match self {
            Self::File(path) => read_at(File::open(path)?, offset, bytes),
            Self::Memory(stream) => read_at(io::Cursor::new(stream), offset, bytes),
        }
    }
}

fn read_at(mut stream: impl Read + Seek, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    stream.seek(SeekFrom::Start(offset))?;
    stream.read_exact(bytes)
}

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
