//! Records that define things, or describe the stream itself.
//!
//! Devices, queues and kernels are each numbered from 0 within their stream.

use prost::{Enumeration, Message};

bitflags::bitflags! {
    /// The families of data that a producer can record.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Families: u32 {
        /// Every execution of a kernel.
        const DISPATCH = 1;
        /// Queue operations on the host: each submit.
        const QUEUE = 1 << 1;
        /// Queue operations on the device: copies, fills and whole submissions.
        const DEVICE = 1 << 2;
        /// Allocations, frees and bindings.
        const MEMORY = 1 << 3;
        /// What the driver's compiler says of each kernel.
        const METADATA = 1 << 4;
    }
}

/// The producer of a stream, and how it was asked to record. Always the first record.
#[derive(Clone, PartialEq, Message)]
pub struct Process {
    /// The host's name.
    #[prost(string, tag = "1")]
    pub host: String,
    /// Streams with the same value share a monotonic clock.
    #[prost(string, tag = "2")]
    pub boot_id: String,
    /// The process's id.
    #[prost(uint32, tag = "3")]
    pub pid: u32,
    /// The program and its arguments.
    #[prost(bytes = "vec", repeated, tag = "4")]
    pub command: Vec<Vec<u8>>,
    /// The host time at which the stream was opened.
    #[prost(uint64, tag = "5")]
    pub opened_ns: u64,
    /// The same moment in nanoseconds since 1970.
    #[prost(uint64, tag = "6")]
    pub opened_unix_ns: u64,
    /// What wrote the stream, with its version.
    #[prost(string, tag = "7")]
    pub producer: String,
    /// The bits of the [`Families`] that were asked for.
    #[prost(uint32, tag = "8")]
    pub families: u32,
    /// One dispatch in this many was timed; 0 and 1 mean all.
    #[prost(uint32, tag = "9")]
    pub sample: u32,
    /// The pattern that chose which kernels to time; empty for all.
    #[prost(string, tag = "10")]
    pub kernel_filter: String,
    /// Its rank in a parallel job, if a launcher gave it one.
    #[prost(uint32, optional, tag = "11")]
    pub rank: Option<u32>,
    /// When the system started it, in the system's own unit; 0 if unknown. With the boot and the
    /// pid, this tells it from any other process.
    #[prost(uint64, tag = "12")]
    pub started_ticks: u64,
    /// How many ranks its job has; 0 if unknown.
    #[prost(uint32, tag = "13")]
    pub job_size: u32,
    /// Work that was submitted before this host time was left out.
    #[prost(uint64, optional, tag = "14")]
    pub recorded_from_ns: Option<u64>,
    /// Work that was submitted at this host time or later was left out.
    #[prost(uint64, optional, tag = "15")]
    pub recorded_until_ns: Option<u64>,
}

/// Recording was paused or resumed. Work that is submitted during a pause is left out.
#[derive(Clone, PartialEq, Message)]
pub struct Pause {
    /// The host time.
    #[prost(uint64, tag = "1")]
    pub at_ns: u64,
    /// The pause ends here. Otherwise it begins.
    #[prost(bool, tag = "2")]
    pub ends: bool,
}

/// A device that the program opened.
#[derive(Clone, PartialEq, Message)]
pub struct Device {
    /// Its number in this stream.
    #[prost(uint32, tag = "1")]
    pub index: u32,
    /// The interface through which it was opened, such as `vulkan`.
    #[prost(string, tag = "2")]
    pub api: String,
    /// The hardware's name.
    #[prost(string, tag = "3")]
    pub name: String,
    /// The driver's name and version.
    #[prost(string, tag = "4")]
    pub driver: String,
    /// Identifies the hardware across processes; empty if unknown.
    #[prost(bytes = "vec", tag = "5")]
    pub uuid: Vec<u8>,
    /// Nanoseconds in one timestamp tick.
    #[prost(double, tag = "6")]
    pub tick_ns: f64,
    /// It runs on the CPU, so its times are not a GPU's.
    #[prost(bool, tag = "7")]
    pub software: bool,
}

/// One of a device's queues.
#[derive(Clone, PartialEq, Message)]
pub struct Queue {
    /// Its number in this stream, and so its channel.
    #[prost(uint32, tag = "1")]
    pub index: u32,
    /// The device that it belongs to.
    #[prost(uint32, tag = "2")]
    pub device: u32,
    /// What it can do and which one it is, such as `compute 2.0`.
    #[prost(string, tag = "3")]
    pub name: String,
    /// Its timestamps wrap at 2 to this power; 0 if it has none.
    #[prost(uint32, tag = "4")]
    pub timestamp_bits: u32,
}

/// Where a kernel's name came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum NameSource {
    /// Nothing named it: the name is built from what its code holds.
    Made = 0,
    /// The program named the pipeline, shader or module.
    Object = 1,
    /// The entry point.
    EntryPoint = 2,
    /// The source file that its code names.
    SourceFile = 3,
    /// The symbol under which a loaded library holds its code.
    Symbol = 4,
}

/// One compiled kernel: a pipeline or a shader object.
#[derive(Clone, PartialEq, Message)]
pub struct Kernel {
    /// Its number in this stream.
    #[prost(uint32, tag = "1")]
    pub index: u32,
    /// A hash of its original code and specialization, the same in every run.
    #[prost(fixed64, tag = "2")]
    pub id: u64,
    /// Its whole name until a [`Rename`]. Not always UTF-8.
    #[prost(bytes = "vec", tag = "3")]
    pub name: Vec<u8>,
    /// Where the name came from.
    #[prost(enumeration = "NameSource", tag = "4")]
    pub name_source: i32,
    /// The entry point's name.
    #[prost(bytes = "vec", tag = "5")]
    pub entry_point: Vec<u8>,
    /// Invocations in a workgroup, on three axes; empty if unknown.
    #[prost(uint32, repeated, tag = "6")]
    pub workgroup_size: Vec<u32>,
    /// The specialization constants that the program set, by rising id.
    #[prost(message, repeated, tag = "7")]
    pub specialization: Vec<Specialization>,
    /// Why it has timestamps on a device that uses the shader clock; otherwise empty.
    #[prost(string, tag = "8")]
    pub fallback: String,
    /// The driver's compiler statistics, under the driver's names.
    #[prost(message, repeated, tag = "9")]
    pub statistics: Vec<Statistic>,
    /// Equal for kernels that differ only in specialization or block size; 0 if unknown.
    #[prost(fixed64, tag = "10")]
    pub code_id: u64,
    /// If it is the user's edit, the id of the program's kernel in whose place it ran; otherwise 0.
    #[prost(fixed64, tag = "11")]
    pub replaced_id: u64,
    /// The members of its push constants, as its code declares them.
    #[prost(message, repeated, tag = "12")]
    pub declared_constants: Vec<Declaration>,
    /// What its code declares of the constants in `specialization`.
    #[prost(message, repeated, tag = "13")]
    pub declared_specialization: Vec<Declaration>,
    /// Why its code cannot be captured; empty if no reason is known.
    #[prost(string, tag = "14")]
    pub capture_obstacle: String,
}

impl Kernel {
    /// The id of the program's own kernel, if this one is an edit that ran in its place.
    pub fn replaces(&self) -> Option<u64> {
        (self.replaced_id != 0).then_some(self.replaced_id)
    }

    /// The ids by which a filter may select the kernel: its own, and that of the program's kernel.
    pub fn ids(&self) -> [u64; 2] {
        [self.id, self.replaces().unwrap_or(self.id)]
    }
}

/// A kernel's id as people see it: the first eight hexadecimal digits.
pub fn short_id(id: u64) -> String {
    format!("{:08x}", id >> 32)
}

/// The name and type of one of a kernel's constants.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct Declaration {
    /// A push constant's offset, or a specialization constant's id.
    #[prost(uint32, tag = "1")]
    pub place: u32,
    /// Its size.
    #[prost(uint32, tag = "2")]
    pub bytes: u32,
    /// Empty if the code has none.
    #[prost(string, tag = "3")]
    pub name: String,
    /// The type of its numbers, such as `f32` or `bool`. Empty if they have no one type.
    #[prost(string, tag = "4")]
    pub element: String,
}

/// The value of one specialization constant.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct Specialization {
    /// The constant's id.
    #[prost(uint32, tag = "1")]
    pub id: u32,
    /// Its bytes, little-endian.
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
}

/// One figure from the driver's compiler.
#[derive(Clone, PartialEq, Message)]
pub struct Statistic {
    /// The driver's name for it, such as `Register Count`.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Its value.
    #[prost(double, tag = "2")]
    pub value: f64,
}

/// The hardware counters of one dispatch.
#[derive(Clone, PartialEq, Message)]
pub struct Counters {
    /// The [id](Kernel::id) of its kernel.
    #[prost(fixed64, tag = "1")]
    pub id: u64,
    /// The values, under the vendor's names.
    #[prost(message, repeated, tag = "2")]
    pub values: Vec<Statistic>,
}

/// The program named a kernel.
#[derive(Clone, PartialEq, Message)]
pub struct Rename {
    /// The kernel's number.
    #[prost(uint32, tag = "1")]
    pub kernel: u32,
    /// The new name; empty to go back to the one in its [`Kernel`] record.
    #[prost(bytes = "vec", tag = "2")]
    pub name: Vec<u8>,
    /// The name holds for work submitted at this host time or later.
    #[prost(uint64, tag = "3")]
    pub at_ns: u64,
}

/// What timing costs on a device, measured there with an empty kernel.
#[derive(Clone, PartialEq, Message)]
pub struct Overhead {
    /// The device's number.
    #[prost(uint32, tag = "1")]
    pub device: u32,
    /// Device time that reading the shader clock adds to a dispatch.
    #[prost(double, tag = "2")]
    pub shader_ns: f64,
    /// Device time that one timestamp adds.
    #[prost(double, tag = "3")]
    pub timestamp_ns: f64,
    /// Device time that collecting shader clock readings adds to a submission.
    #[prost(double, tag = "4")]
    pub harvest_ns: f64,
    /// Device time for an untimed empty dispatch and a barrier.
    #[prost(double, tag = "5")]
    pub barrier_ns: f64,
}

/// Something that the user should know about this recording.
#[derive(Clone, PartialEq, Message)]
pub struct Warning {
    /// One sentence or two, with the remedy if there is one.
    #[prost(string, tag = "1")]
    pub text: String,
    /// Unless this is empty, it replaces the stream's earlier warning with the same topic.
    #[prost(string, tag = "2")]
    pub topic: String,
}

/// Records were thrown away because the disk did not keep up. Counts add up.
#[derive(Clone, PartialEq, Message)]
pub struct Dropped {
    /// Dispatches lost since the last such record.
    #[prost(uint64, tag = "1")]
    pub dispatches: u64,
    /// Blocks lost since the last such record, the host channel's included.
    #[prost(uint64, tag = "2")]
    pub blocks: u64,
}

/// The driver reported a device as lost.
#[derive(Clone, PartialEq, Message)]
pub struct DeviceLost {
    /// The device's number.
    #[prost(uint32, tag = "1")]
    pub device: u32,
    /// The host time at which that was seen.
    #[prost(uint64, tag = "2")]
    pub at_ns: u64,
}

/// Marks that the producer has written everything so far.
///
/// A stream is complete if this is the last record of its last block. More may follow, as when a
/// program opens another device; the stream is then incomplete until the next one.
#[derive(Clone, PartialEq, Message)]
pub struct Closed {
    /// The host time.
    #[prost(uint64, tag = "1")]
    pub at_ns: u64,
}
