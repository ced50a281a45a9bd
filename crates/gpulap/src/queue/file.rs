//! Files that a queue reads and writes.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, fs, io};

use parking_lot::RwLock;

use super::Submitter;
use crate::schedule::{Job, Task};
use crate::{Buffer, Error, Result, Timepoint};

/// A file on disk or in memory, for [`Queue::read_file`](crate::Queue::read_file) and
/// [`Queue::write_file`](crate::Queue::write_file). Clones share the file.
///
/// ```
/// # let device = gpulap::Device::open("default")?;
/// # let queue = device.queue();
/// let (file, buffer) = (gpulap::File::in_memory(*b"headBODY"), device.buffer(4)?);
/// queue.read_file(&file, 4, &buffer).submit()?;
/// queue.write_file(&buffer, &file, 0).wait()?;
/// assert_eq!(file.to_vec()?, b"BODYBODY");
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone)]
pub struct File(Arc<Shared>);

struct Shared {
    /// The file's name in error messages.
    name: String,
    contents: Contents,
    /// The size that the file will have after the writes that have been submitted.
    promised_bytes: AtomicU64,
}

enum Contents {
    Disk(fs::File),
    Memory(RwLock<Vec<u8>>),
}

impl File {
    /// Opens a file for reading. To write one, convert a [`std::fs::File`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file =
            fs::File::open(path).map_err(|it| Error::io(format_args!("open {path:?}"), it))?;
        Ok(Self::new(format!("{path:?}"), Contents::Disk(file)))
    }

    /// Creates a file in memory that holds `bytes`.
    pub fn in_memory(bytes: impl Into<Vec<u8>>) -> Self {
        Self::new("the file in memory".into(), Contents::Memory(RwLock::new(bytes.into())))
    }

    fn new(name: String, contents: Contents) -> Self {
        Self(Arc::new(Shared { name, contents, promised_bytes: AtomicU64::new(0) }))
    }

    /// Returns the file's current size.
    pub fn bytes(&self) -> Result<u64> {
        match &self.0.contents {
            Contents::Disk(file) => {
                file.metadata().map(|it| it.len()).map_err(|it| self.failed("measure", it))
            }
            Contents::Memory(bytes) => Ok(bytes.read().len() as u64),
        }
    }

    /// Returns the file's current contents.
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let mut bytes = super::zeroed(self.bytes()?.try_into().unwrap_or(usize::MAX))?;
        self.read_at(0, &mut bytes)?;
        Ok(bytes)
    }

    fn read_at(&self, offset: u64, target: &mut [u8]) -> Result<()> {
        let read = match &self.0.contents {
            Contents::Disk(file) => gpulap_os::read_at(file, target, offset),
            Contents::Memory(bytes) => {
                let bytes = bytes.read();
                let part = bytes.get(offset as usize..).and_then(|it| it.get(..target.len()));
                part.map(|part| target.copy_from_slice(part))
                    .ok_or(io::ErrorKind::UnexpectedEof.into())
            }
        };
        read.map_err(|it| {
            self.failed(format_args!("read {} bytes at {offset} of", target.len()), it)
        })
    }

    fn write_at(&self, offset: u64, source: &[u8]) -> Result<()> {
        let written = match &self.0.contents {
            Contents::Disk(file) => gpulap_os::write_at(file, source, offset),
            Contents::Memory(bytes) => {
                let bytes = &mut *bytes.write();
                let end = offset as usize + source.len();
                bytes.try_reserve(end.saturating_sub(bytes.len())).map_err(io::Error::from).map(
                    |()| {
                        bytes.resize(end.max(bytes.len()), 0);
                        bytes[offset as usize..end].copy_from_slice(source);
                    },
                )
            }
        };
        written.map_err(|it| {
            self.failed(format_args!("write {} bytes at {offset} of", source.len()), it)
        })
    }

    fn failed(&self, doing: impl fmt::Display, cause: io::Error) -> Error {
        Error::io(format_args!("{doing} {}", self.0.name), cause)
    }
}

impl From<fs::File> for File {
    /// The file must not have been opened for appending.
    fn from(file: fs::File) -> Self {
        Self::new("the file".into(), Contents::Disk(file))
    }
}

impl fmt::Debug for File {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "File({})", self.0.name)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Read,
    Write,
}

pub(super) struct FileTransfer<'a> {
    pub direction: Direction,
    pub file: &'a File,
    pub offset: u64,
    pub buffer: &'a Buffer,
}

impl FileTransfer<'_> {
    /// Submits the transfer as a host job, whose copies run on an internal queue.
    pub fn submit(self, submitter: &Submitter, mut job: Box<Job>) -> Result<Timepoint> {
        let Self { direction, file, offset, buffer } = self;
        submitter.ensure_can_transfer()?;
        buffer.ensure_on(submitter.core.id)?;
        let length = match direction {
            Direction::Read => file.bytes()?.max(file.0.promised_bytes.load(Relaxed)),
            Direction::Write => i64::MAX.cast_unsigned(),
        };
        ensure!(
            offset.checked_add(buffer.bytes()).is_some_and(|end| end <= length),
            InvalidArgument,
            "{} bytes at {offset} do not lie within the {length} bytes of {}",
            buffer.bytes(),
            file.0.name
        );

        let _preparing = submitter.pending.prepare();
        let held = buffer.allocation.acquire(submitter.pending.queue_ref(), &mut job.waits)?;
        let buffer = Buffer::whole(held.alias()).part(buffer.offset, buffer.bytes());
        job.uses.push(held);
        if direction == Direction::Write && buffer.bytes() > 0 {
            file.0.promised_bytes.fetch_max(offset + buffer.bytes(), Relaxed);
        }
        let core = Arc::clone(&submitter.core);
        let lane = submitter.lane;
        let file = file.clone();
        let observers = Arc::clone(&submitter.observers);
        job.task = Task::Host(Box::new(move || {
            let steps = Submitter::for_steps(&core, &observers, lane);
            let moved = match direction {
                Direction::Read => {
                    steps.upload(&buffer, |at, chunk| file.read_at(offset + at, chunk))
                }
                Direction::Write => {
                    steps.download(&buffer, |at, chunk| file.write_at(offset + at, chunk))
                }
            };
            // Even after an error, the buffer is in use until the copies so far have ended.
            let copied = steps.pending.tail().wait();
            moved.and(copied)
        }));
        Ok(submitter.submit(job))
    }
}
