//! Records of what ran on a queue.
//!
//! Shapes and label names are numbered from 0 in their order within one block, and precede the
//! batches that use them. So every block stands alone, and no table grows with the run.

use prost::{Enumeration, Message};

/// What a command does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Enumeration)]
#[repr(i32)]
pub enum Operation {
    /// Runs a kernel.
    Dispatch = 0,
    /// Copies between buffers.
    Copy = 1,
    /// Fills a buffer with a pattern.
    Fill = 2,
    /// Writes bytes from the command buffer into a buffer.
    Update = 3,
    /// Copies from, to or between images.
    CopyImage = 4,
}

/// Between which memories a copy moves its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Enumeration)]
#[repr(i32)]
pub enum Direction {
    /// The API does not say.
    Unknown = 0,
    /// An upload.
    HostToDevice = 1,
    /// A download.
    DeviceToHost = 2,
    /// Within one device.
    DeviceToDevice = 3,
    /// Within the host's memory.
    HostToHost = 4,
    /// From one device to another.
    PeerToPeer = 5,
}

/// A command apart from its times. Programs repeat these, so each is stored once in a block.
#[derive(Clone, PartialEq, Message)]
pub struct Shape {
    /// What the command does.
    #[prost(enumeration = "Operation", tag = "1")]
    pub operation: i32,
    /// A dispatch's kernel.
    #[prost(uint32, tag = "2")]
    pub kernel: u32,
    /// A dispatch's workgroups, on three axes; empty if unknown.
    #[prost(uint32, repeated, tag = "3")]
    pub groups: Vec<u32>,
    /// A dispatch's push constants, from offset 0.
    #[prost(bytes = "vec", tag = "4")]
    pub constants: Vec<u8>,
    /// The grid was read from device memory.
    #[prost(bool, tag = "5")]
    pub indirect: bool,
    /// How much a transfer moves; 0 if unknown.
    #[prost(uint64, tag = "6")]
    pub bytes: u64,
    /// How many times a dispatch ran in a row, all within its one time; 0 means once.
    #[prost(uint32, tag = "7")]
    pub repeats: u32,
    /// A copy's direction.
    #[prost(enumeration = "Direction", tag = "8")]
    pub direction: i32,
    /// The [`Stack`](super::Stack) that launched or recorded the command; 0 if unknown.
    #[prost(uint32, tag = "9")]
    pub stack: u32,
}

/// The text of a debug label.
#[derive(Clone, PartialEq, Message)]
pub struct LabelName {
    /// Not always UTF-8.
    #[prost(bytes = "vec", tag = "1")]
    pub text: Vec<u8>,
}

/// Consecutive commands, stored in columns. They belong to one submission, or each is a submission
/// by itself. A long submission takes several batches.
#[derive(Clone, PartialEq, Message)]
pub struct Batch {
    /// The submission's number, as in its [`Submit`](super::Submit).
    #[prost(uint64, tag = "1")]
    pub submission: u64,
    /// The host time at which it was submitted.
    #[prost(uint64, tag = "2")]
    pub submitted_ns: u64,
    /// How much later the producer saw that it had ended, or gave up on it.
    #[prost(uint64, tag = "3")]
    pub collected_after_ns: u64,
    /// An earlier batch holds the submission's first commands.
    #[prost(bool, tag = "4")]
    pub continued: bool,
    /// The submission never ended: the device was lost, or the program exited first.
    #[prost(bool, tag = "5")]
    pub unfinished: bool,
    /// Timestamps before and after the whole submission, or none. Only in its first batch.
    #[prost(uint64, repeated, tag = "6")]
    pub span_ticks: Vec<u64>,
    /// For each command, the number of its [`Shape`].
    #[prost(uint32, repeated, tag = "7")]
    pub shapes: Vec<u32>,
    /// For each command, its [`Flags`].
    #[prost(uint32, repeated, tag = "8")]
    pub flags: Vec<u32>,
    /// For each command with a clock, its start minus the end of the batch's previous command on
    /// the same clock (0 for the first), modulo 2⁶⁴.
    #[prost(sint64, repeated, tag = "9")]
    pub start_deltas: Vec<i64>,
    /// For each command with a clock, its end minus its start, modulo 2⁶⁴.
    #[prost(sint64, repeated, tag = "10")]
    pub durations: Vec<i64>,
    /// For each command, 1 more than the invocations counted, or 0. Empty if none were counted.
    #[prost(uint64, repeated, tag = "11")]
    pub invocations: Vec<u64>,
    /// The [`LabelName`]s that are open as the batch begins, outermost first.
    #[prost(uint32, repeated, tag = "12")]
    pub open_labels: Vec<u32>,
    /// For each opening or closing of a label, how many of the batch's commands precede it.
    #[prost(uint32, repeated, tag = "13")]
    pub mark_positions: Vec<u32>,
    /// For each of those, 1 more than the [`LabelName`] that it opens, or 0 to close the innermost.
    #[prost(uint32, repeated, tag = "14")]
    pub mark_names: Vec<u32>,
    /// If this is not empty, each command was a submission by itself. It holds each one's number
    /// minus the previous number, starting from [`Self::submission`].
    #[prost(sint64, repeated, tag = "15")]
    pub submission_deltas: Vec<i64>,
    /// The same for their host times, starting from [`Self::submitted_ns`]. Empty if they are
    /// unknown.
    #[prost(sint64, repeated, tag = "16")]
    pub submitted_deltas: Vec<i64>,
    /// If this is not 0, unrecorded work follows the submission's last command, and had ended this
    /// long after the submit. Only the submission's last batch has it.
    #[prost(uint64, tag = "17")]
    pub other_work_ended_after_ns: u64,
}

/// A device clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Clock {
    /// The queue's timestamp counter.
    Timestamp = 0,
    /// The clock that a kernel reads itself.
    Shader = 1,
    /// The driver's own record of when a command began and ended, in timestamp ticks.
    Driver = 2,
}

impl Clock {
    /// Every clock, in the order of their numbers.
    pub const ALL: [Self; 3] = [Self::Timestamp, Self::Shader, Self::Driver];

    /// Its name in reports and manifests.
    pub fn name(self) -> &'static str {
        ["timestamp", "shader", "driver"][self as usize]
    }
}

/// Why a command has no time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Enumeration)]
#[repr(i32)]
pub enum Untimed {
    /// For a reason that this version does not know.
    Unknown = 0,
    /// Its kernel does not match the filter.
    Filtered = 1,
    /// It was not in the random sample.
    NotSampled = 2,
    /// It cannot be timed where it ran: a queue without timestamps, or protected work.
    Unsupported = 3,
    /// The probe had no room for its times.
    NoRoom = 4,
    /// Its command buffer may have run on two queues at once, which mixes up the readings.
    Concurrent = 5,
    /// Its submission never ended.
    Unfinished = 6,
    /// No invocation ran: the grid was empty, or a condition skipped it.
    Empty = 7,
    /// A reading is zero, or the end precedes the start.
    BadReading = 8,
    /// The recording does not tell how long its clock's ticks are.
    Uncalibrated = 9,
    /// Its command buffer was begun during a pause, or its CUDA graph ran during one.
    Paused = 10,
}

/// How one command was timed. Stored as a small integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flags {
    /// The clock that timed it, or why none did.
    pub clock: Result<Clock, Untimed>,
    /// The program has a barrier between the previous command and this one.
    pub after_barrier: bool,
    /// Unrecorded work, such as a draw, may lie between the previous command and this one.
    pub after_other_work: bool,
    /// The probe put barriers around it.
    pub isolated: bool,
    /// It was picked at random, so it stands for those that are [`Untimed::NotSampled`].
    pub sampled: bool,
    /// Hardware counters were read around it, which may have changed its time.
    pub under_counters: bool,
    /// It is a kernel that a CUDA graph launched.
    pub in_graph: bool,
}

impl Flags {
    const AFTER_BARRIER: u32 = 1;
    const AFTER_OTHER_WORK: u32 = 1 << 1;
    const ISOLATED: u32 = 1 << 2;
    const SAMPLED: u32 = 1 << 3;
    const CLOCK_SHIFT: u32 = 4;
    const CLOCK_MASK: u32 = 0b11;
    const REASON_SHIFT: u32 = 6;
    const REASON_MASK: u32 = 0xff;
    const UNDER_COUNTERS: u32 = 1 << 14;
    const IN_GRAPH: u32 = 1 << 15;

    /// Flags with only the clock set.
    #[inline]
    pub fn new(clock: Result<Clock, Untimed>) -> Self {
        Self {
            clock,
            after_barrier: false,
            after_other_work: false,
            isolated: false,
            sampled: false,
            under_counters: false,
            in_graph: false,
        }
    }

    /// The stored form.
    pub fn to_bits(self) -> u32 {
        let bit = |set: bool, bit: u32| if set { bit } else { 0 };
        let clock = match self.clock {
            Ok(clock) => (clock as u32 + 1) << Self::CLOCK_SHIFT,
            Err(reason) => (reason as u32) << Self::REASON_SHIFT,
        };
        clock
            | bit(self.after_barrier, Self::AFTER_BARRIER)
            | bit(self.after_other_work, Self::AFTER_OTHER_WORK)
            | bit(self.isolated, Self::ISOLATED)
            | bit(self.sampled, Self::SAMPLED)
            | bit(self.under_counters, Self::UNDER_COUNTERS)
            | bit(self.in_graph, Self::IN_GRAPH)
    }

    /// Whether a command with these stored flags has entries in the columns of times.
    #[inline]
    pub fn has_times(bits: u32) -> bool {
        (bits >> Self::CLOCK_SHIFT) & Self::CLOCK_MASK != 0
    }

    /// Reads the stored form.
    #[inline]
    pub fn from_bits(bits: u32) -> Self {
        let reason = (bits >> Self::REASON_SHIFT) & Self::REASON_MASK;
        let clock = match (bits >> Self::CLOCK_SHIFT) & Self::CLOCK_MASK {
            1 => Ok(Clock::Timestamp),
            2 => Ok(Clock::Shader),
            3 => Ok(Clock::Driver),
            _ => Err(Untimed::try_from(reason as i32).unwrap_or(Untimed::Unknown)),
        };
        Self {
            clock,
            after_barrier: bits & Self::AFTER_BARRIER != 0,
            after_other_work: bits & Self::AFTER_OTHER_WORK != 0,
            isolated: bits & Self::ISOLATED != 0,
            sampled: bits & Self::SAMPLED != 0,
            under_counters: bits & Self::UNDER_COUNTERS != 0,
            in_graph: bits & Self::IN_GRAPH != 0,
        }
    }
}
