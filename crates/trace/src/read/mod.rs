//! Reads recordings of any length in bounded memory.
//!
//! [`Recording::open`] walks the block headers and loads the catalogs. After that,
//! [`Recording::for_each_work`] and [`Recording::for_each_call`] stream the other channels, as often
//! as is needed and from any thread.
//!
//! The numbers that a stream gives its devices, queues and kernels become positions in the
//! recording's own lists, and every position that the reader hands out is valid. Times are
//! nanoseconds since the recording's start.

mod assemble;
mod blocks;
mod calls;
mod catalog;
mod folder;
mod follow;
mod health;
mod merge;
mod queue;
mod ranks;
mod shared_names;
mod source;
mod stacks;
mod window;
mod wire;
mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

pub use blocks::{BadStream, is_stream};
pub use calls::Call;
pub use folder::OpenError;
pub use follow::Follower;
pub use health::{Findings, Health};
pub use stacks::{FrameEntry, StackEntry, StackId, Stacks, Symbol};
pub use window::Window;
pub use work::{Action, Execution, Mark, Work};

use crate::clock::{DeviceClock, Epoch};
use crate::options::KernelFilter;
use crate::record::{Device, Dropped, Families, Kernel, Overhead, Process, Queue};
use blocks::{BlockAt, Index};
use folder::LoadedStream;
use source::Source;

/// One or more recording folders, on one timeline.
#[derive(Debug, Default)]
pub struct Recording {
    /// One for each producer, oldest first.
    pub streams: Vec<Stream>,
    /// The devices of every stream.
    pub devices: Vec<DeviceEntry>,
    /// The queues of every stream.
    pub queues: Vec<QueueEntry>,
    /// The kernels of every stream, once for each name that they have had.
    pub kernels: Vec<KernelEntry>,
    /// The call stacks of every stream.
    pub stacks: Stacks,
    window: Window,
}

impl Recording {
    /// Opens `folders` as one recording.
    ///
    /// Damage is an error only if it leaves nothing to read; see [`Recording::health`].
    pub fn open(folders: &[impl AsRef<Path>]) -> Result<Self, OpenError> {
        folder::streams(folders).map(assemble::assemble)
    }

    /// Opens one stream that is in memory, as [`Sink::take_bytes`] returns it.
    ///
    /// [`Sink::take_bytes`]: crate::write::Sink::take_bytes
    pub fn from_stream(bytes: Vec<u8>) -> Result<Self, BadStream> {
        let source = Source::Memory(bytes);
        let index = Index::of(&source)?;
        Ok(assemble::assemble(vec![LoadedStream::new(source, index)]))
    }

    /// The kernels, without the placeholders for those whose record was lost.
    pub fn recorded_kernels(&self) -> impl Iterator<Item = &KernelEntry> {
        let placeholders: BTreeSet<_> =
            self.streams.iter().map(|stream| stream.unknown_kernel.original).collect();
        let kernels = self.kernels.iter().enumerate();
        kernels.filter_map(move |(at, kernel)| (!placeholders.contains(&at)).then_some(kernel))
    }

    /// The wall clock at the recording's start, in nanoseconds since 1970.
    pub fn start_unix_ns(&self) -> Option<u64> {
        let first = self.streams.first().map(|stream| stream.process.opened_unix_ns);
        first.filter(|&ns| ns > 0)
    }

    /// Whether some process's first work was left out. Counting dispatches from the recording's
    /// start then does not give their numbers in the program.
    pub fn is_delayed(&self) -> bool {
        let is_delayed = |stream: &Stream| {
            stream.process.recorded_from_ns.is_some() || !stream.pauses.is_empty()
        };
        self.streams.iter().any(is_delayed)
    }

    /// The families that any producer was asked for.
    pub fn families(&self) -> Families {
        self.streams.iter().map(Stream::families).collect()
    }
}

/// One producer's part of a recording.
#[derive(Debug)]
pub struct Stream {
    /// Its file; empty if it is in memory.
    pub path: PathBuf,
    /// The process that wrote it. All fields are defaults if that record was lost.
    pub process: Process,
    /// Puts its host times on the recording's timeline.
    pub epoch: Epoch,
    /// How it ends.
    pub ending: Ending,
    /// The total that its producer had to drop.
    pub dropped: Dropped,
    /// When it was paused, in order and without overlaps. Each has a start, and only the last may
    /// have no end.
    pub pauses: Vec<Window>,
    source: Source,
    warnings: Vec<String>,
    damaged_blocks: u64,
    host_blocks: Vec<BlockAt>,
    devices: BTreeMap<u32, usize>,
    queues: BTreeMap<u32, usize>,
    kernels: BTreeMap<u32, Names>,
    stacks: HashMap<u32, StackId>,
    /// Stands for any kernel whose record was lost.
    unknown_kernel: Names,
}

impl Stream {
    /// The families that its producer was asked for.
    pub fn families(&self) -> Families {
        Families::from_bits_truncate(self.process.families)
    }

    /// The position in [`Recording::kernels`] of this stream's kernel `number` at a host time.
    pub fn kernel_at(&self, number: u32, host_ns: u64) -> usize {
        self.names(number).at(host_ns)
    }

    /// The stack that has this number in this stream.
    pub fn stack(&self, number: u32) -> Option<StackId> {
        self.stacks.get(&number).copied()
    }

    fn names(&self, number: u32) -> &Names {
        self.kernels.get(&number).unwrap_or(&self.unknown_kernel)
    }
}

/// How a stream ends.
#[derive(Debug)]
pub enum Ending {
    /// Its producer wrote all that it knew.
    Closed,
    /// Its producer was killed or crashed, or is still running on another host.
    Open,
    /// Its producer is still running on this host.
    Growing {
        /// The host time up to which it was read.
        read_ns: u64,
    },
    /// Its producer gave up recording, for this reason.
    Stopped(String),
    /// Nothing of it can be read.
    Unreadable(BadStream),
}

/// A device as one stream saw it.
#[derive(Debug)]
pub struct DeviceEntry {
    /// Its position in [`Recording::streams`].
    pub stream: usize,
    /// What was recorded; a placeholder if that was lost.
    pub record: Device,
    /// Its clocks.
    pub clock: DeviceClock,
    /// What timing costs on it, if that was measured.
    pub overhead: Option<Overhead>,
    /// The driver reported it as lost.
    pub lost: bool,
}

/// A queue as one stream saw it.
#[derive(Debug)]
pub struct QueueEntry {
    /// Its position in [`Recording::streams`].
    pub stream: usize,
    /// Its position in [`Recording::devices`].
    pub device: usize,
    /// What was recorded; a placeholder if that was lost.
    pub record: Queue,
    blocks: Vec<BlockAt>,
}

/// A kernel under one of its names.
#[derive(Debug)]
pub struct KernelEntry {
    /// The whole name, with U+FFFD for invalid bytes.
    pub name: String,
    /// What was recorded; a placeholder if that was lost.
    pub record: Arc<Kernel>,
    /// The mean of each hardware counter that was read around it.
    pub counters: Arc<[(String, f64)]>,
}

impl KernelEntry {
    /// Whether `filter` selects the kernel. An edit also matches by the id of the kernel it
    /// replaced.
    pub fn matches(&self, filter: &KernelFilter) -> bool {
        self.record.ids().into_iter().any(|id| filter.matches(&self.name, id))
    }
}

/// The names that a kernel has had, as positions in [`Recording::kernels`].
#[derive(Debug)]
struct Names {
    original: usize,
    /// Each new name with the host time from which it holds, oldest first.
    renames: Vec<(u64, usize)>,
}

impl Names {
    #[inline]
    fn at(&self, host_ns: u64) -> usize {
        let past = self.renames.partition_point(|&(at_ns, _)| at_ns <= host_ns);
        self.renames[..past].last().map_or(self.original, |&(_, entry)| entry)
    }
}
