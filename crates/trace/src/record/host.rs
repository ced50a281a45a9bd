//! Records of calls that the program made.

use prost::{Enumeration, Message};

/// The program submitted work to a queue. This is written at once, so that it survives a hang.
///
/// If it has command buffers, a [`Batch`](super::Batch) follows on its queue's channel once it ends.
#[derive(Clone, PartialEq, Message)]
pub struct Submit {
    /// Its number in this stream, from 1. Numbers rise within a queue.
    #[prost(uint64, tag = "1")]
    pub submission: u64,
    /// The queue's number.
    #[prost(uint32, tag = "2")]
    pub queue: u32,
    /// The host time at which the call began.
    #[prost(uint64, tag = "3")]
    pub at_ns: u64,
    /// How long the call took; 0 if unknown.
    #[prost(uint64, tag = "4")]
    pub call_ns: u64,
    /// How much of that the probe added; 0 if unknown.
    #[prost(uint64, tag = "5")]
    pub probe_ns: u64,
    /// How many command buffers the program submitted.
    #[prost(uint32, tag = "6")]
    pub command_buffers: u32,
    /// How many dispatches they hold.
    #[prost(uint64, tag = "7")]
    pub dispatches: u64,
    /// The numbers of their kernels, each once.
    #[prost(uint32, repeated, tag = "8")]
    pub kernels: Vec<u32>,
}

impl Submit {
    /// A call that holds no work yet.
    pub fn new(submission: u64, queue: u32, at_ns: u64) -> Self {
        Self { submission, queue, at_ns, ..Self::default() }
    }

    /// Counts a dispatch of this kernel.
    pub fn add_dispatch(&mut self, kernel: u32) {
        self.dispatches += 1;
        self.kernels.push(kernel);
    }
}

/// The kind of event in a [`Memory`] record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum MemoryAction {
    /// Memory was allocated.
    Allocate = 0,
    /// It was freed.
    Free = 1,
    /// A buffer was bound to part of it.
    BindBuffer = 2,
    /// An image was bound to part of it.
    BindImage = 3,
}

/// The program allocated, freed or bound device memory.
#[derive(Clone, PartialEq, Message)]
pub struct Memory {
    /// The device's number.
    #[prost(uint32, tag = "1")]
    pub device: u32,
    /// The host time.
    #[prost(uint64, tag = "2")]
    pub at_ns: u64,
    /// What happened.
    #[prost(enumeration = "MemoryAction", tag = "3")]
    pub action: i32,
    /// The allocation's number on this device, from 1. Unlike a handle, it is never reused.
    #[prost(uint64, tag = "4")]
    pub allocation: u64,
    /// The size of the allocation, or of what was bound to it (0 if unknown).
    #[prost(uint64, tag = "5")]
    pub bytes: u64,
    /// Where in the allocation a binding begins.
    #[prost(uint64, tag = "6")]
    pub offset: u64,
    /// The heap that the allocation is in.
    #[prost(uint32, tag = "7")]
    pub heap: u32,
    /// The allocation is in the device's own memory.
    #[prost(bool, tag = "8")]
    pub device_local: bool,
    /// The host can map the allocation.
    #[prost(bool, tag = "9")]
    pub host_visible: bool,
}

/// Why a call held the host up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Enumeration)]
#[repr(i32)]
pub enum WaitReason {
    /// For a reason that this version does not know.
    Unknown = 0,
    /// It waited for the device's work to end.
    Synchronize = 1,
    /// It copied memory.
    Copy = 2,
    /// It compiled or loaded kernels, or built a graph.
    Compile = 3,
    /// It allocated or freed memory.
    Allocate = 4,
}

/// A call into the driver during which its thread could launch nothing. It is written when the call
/// returns.
#[derive(Clone, PartialEq, Message)]
pub struct Wait {
    /// The host time at which the call began.
    #[prost(uint64, tag = "1")]
    pub at_ns: u64,
    /// How long it took.
    #[prost(uint64, tag = "2")]
    pub duration_ns: u64,
    /// What it was doing.
    #[prost(enumeration = "WaitReason", tag = "3")]
    pub reason: i32,
    /// The API's name for the function.
    #[prost(string, tag = "4")]
    pub function: String,
    /// The [`Stack`](super::Stack) that made the call; 0 if unknown.
    #[prost(uint32, tag = "5")]
    pub stack: u32,
}
