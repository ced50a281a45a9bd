//! The events of a recording. Devices, queues and submissions are numbered within their process.

use std::sync::Arc;
use std::time::Duration;

/// One thing that happened.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A kernel ran.
    Dispatch(Dispatch),
    /// Bytes were moved or written.
    Transfer(Transfer),
    /// A whole submission ran.
    Submission(Submission),
    /// The host handed work to a queue.
    Submit(Submit),
    /// The host allocated, freed or bound memory.
    Memory(MemoryEvent),
}

/// An interval of time. Devices and the host share one timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interval {
    /// Nanoseconds since the recording's start. An inexact calibration can make it negative.
    pub start_ns: i64,
    /// The length of the interval.
    pub duration: Duration,
}

/// One execution of a kernel.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Dispatch {
    /// The process's id.
    pub pid: u32,
    /// The device's number.
    pub device: u32,
    /// The queue's number.
    pub queue: u32,
    /// The submission's number.
    pub submission: u64,
    /// The kernel's name.
    pub kernel: Arc<str>,
    /// The kernel's id.
    pub kernel_id: u64,
    /// Workgroups on each axis, unless the grid was indirect and could not be read.
    pub grid: Option<[u32; 3]>,
    /// The dispatch's block of constants, addresses included.
    pub constants: Vec<u8>,
    /// The labels that enclose the dispatch, outermost first.
    pub labels: Arc<[String]>,
    /// When the dispatch ran, or why that is not known.
    pub time: Result<Interval, Untimed>,
    /// The number of repeats in [batch mode](crate::Commands::set_batch). The duration is for one.
    pub repeats: u32,
    /// Whether a barrier separates this dispatch from the previous command.
    pub after_barrier: bool,
    /// The clock that timed the dispatch, if it was timed.
    pub clock: Option<Clock>,
    /// The number of invocations, if they were counted.
    pub invocations: Option<u64>,
}

/// A device's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Clock {
    /// The queue's timestamps, written before and after a command.
    Timestamp,
    /// The clock that a kernel reads itself.
    Shader,
    /// The driver's own record of when a command began and ended.
    Driver,
}

/// Why a command has no time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Untimed {
    /// For a reason that this version does not know.
    Unknown,
    /// The kernel does not match the filter.
    Filtered,
    /// Sampling skipped the command.
    NotSampled,
    /// The command cannot be timed where it ran.
    Unsupported,
    /// There was no room for the command's times.
    NoRoom,
    /// The command buffer may have run on two queues at once, which mixes up the readings.
    Concurrent,
    /// The submission never ended.
    Unfinished,
    /// No invocation ran.
    Empty,
    /// A reading is zero, or the end precedes the start.
    BadReading,
    /// The recording does not have the length of the clock's ticks.
    Uncalibrated,
    /// Its commands were recorded during a pause, and submitted after it.
    Paused,
}

/// One execution of a copy, fill or update.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Transfer {
    /// The process's id.
    pub pid: u32,
    /// The device's number.
    pub device: u32,
    /// The queue's number.
    pub queue: u32,
    /// The submission's number.
    pub submission: u64,
    /// The kind of transfer.
    pub kind: TransferKind,
    /// The number of bytes written, or 0 if that is unknown.
    pub bytes: u64,
    /// The labels that enclose the transfer, outermost first.
    pub labels: Arc<[String]>,
    /// When the transfer ran, or why that is not known.
    pub time: Result<Interval, Untimed>,
}

/// What a [`Transfer`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TransferKind {
    /// A copy between buffers.
    Copy,
    /// A fill of a buffer with a pattern.
    Fill,
    /// A write of bytes from the command buffer into a buffer.
    Update,
    /// A copy from, to or between images.
    CopyImage,
}

/// A whole submission on the device. This event precedes the events of its commands.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Submission {
    /// The process's id.
    pub pid: u32,
    /// The device's number.
    pub device: u32,
    /// The queue's number.
    pub queue: u32,
    /// The submission's number.
    pub submission: u64,
    /// When the submission ran.
    pub time: Interval,
}

/// The call that made a submission, on the host.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Submit {
    /// The process's id.
    pub pid: u32,
    /// The device's number.
    pub device: u32,
    /// The queue's number.
    pub queue: u32,
    /// The submission's number.
    pub submission: u64,
    /// When the call ran.
    pub time: Interval,
    /// The number of dispatches that the call submitted.
    pub dispatches: u64,
}

/// A change to a device's memory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MemoryEvent {
    /// The process's id.
    pub pid: u32,
    /// The device's number.
    pub device: u32,
    /// Nanoseconds since the recording's start.
    pub at_ns: i64,
    /// What happened.
    pub action: MemoryAction,
    /// The allocation's number on its device. It is never reused.
    pub allocation: u64,
    /// The size of the allocation, or of what was bound to it; 0 if unknown.
    pub bytes: u64,
    /// The heap that the allocation is in.
    pub heap: u32,
    /// The allocation is in the device's own memory.
    pub device_local: bool,
    /// The host can map the allocation.
    pub host_visible: bool,
}

/// The kind of a [`MemoryEvent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryAction {
    /// Memory was allocated.
    Allocate,
    /// The allocation was freed.
    Free,
    /// A buffer was bound to part of the allocation.
    BindBuffer,
    /// An image was bound to part of the allocation.
    BindImage,
}
