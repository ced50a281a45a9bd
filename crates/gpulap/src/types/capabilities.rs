//! What a device is, and what it offers.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::{Error, Features, KernelFormat, Result, Scalar};

/// What a device is and offers. Of an open device, it tells what has been switched on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Capabilities {
    /// What opens it, such as `vulkan://0`.
    pub uri: String,
    /// The hardware's name.
    pub name: String,
    /// What kind of hardware that is.
    pub kind: DeviceKind,
    /// Identifies the hardware, across processes and drivers.
    pub uuid: Uuid,
    /// The vendor's driver, with its version.
    pub driver: String,
    /// The version of the interface, such as Vulkan's `1.3.280`.
    pub api_version: String,
    /// Its optional abilities.
    pub features: Features,
    /// The driver's own extensions, by name.
    pub extensions: Vec<String>,
    /// How large things may be.
    pub limits: Limits,
    /// How invocations are grouped.
    pub subgroups: Subgroups,
    /// The matrix multiplications that a subgroup can do together.
    pub matrix_shapes: Vec<MatrixShape>,
    /// The kinds of code that it takes.
    pub kernel_formats: Vec<KernelFormat>,
    /// Its lanes, those for compute first. Lane *n* is bit *n* of an [`Affinity`](crate::Affinity).
    pub lanes: Vec<Lane>,
    /// What its [timestamps](crate::Commands::timestamp) count, with [`Features::TIMESTAMPS`].
    pub clock: Option<DeviceClock>,
    /// The ways in which its dispatches can be timed, the default first.
    pub timing: Vec<crate::Timing>,
}

/// What kind of hardware a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A GPU with memory of its own.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// A share of a GPU, in a virtual machine.
    Virtual,
    /// None of the others.
    Other,
    /// The CPU. Its times say nothing of a GPU's.
    Software,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// How large things may be on a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Workgroups in a dispatch, on each axis.
    pub grid: [u32; 3],
    /// Invocations in a workgroup, on each axis.
    pub workgroup_size: [u32; 3],
    /// Invocations in a workgroup, in all.
    pub workgroup_invocations: u32,
    /// A workgroup's shared memory.
    pub shared_bytes: u32,
    /// A dispatch's constants, addresses included.
    pub constant_bytes: u32,
    /// The device's own memory.
    pub memory_bytes: u64,
    /// The largest single allocation. A larger buffer needs [`Features::SPARSE_BINDING`].
    pub allocation_bytes: u64,
    /// The largest buffer.
    pub buffer_bytes: u64,
    /// Storage buffers that are bound to a kernel.
    pub storage: BindingLimits,
    /// Uniform buffers that are bound to a kernel.
    pub uniform: BindingLimits,
    /// Texel buffers that are bound to a kernel. Their size is counted in texels.
    pub texel: BindingLimits,
}

/// The limits on one kind of binding.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BindingLimits {
    /// How many a kernel may have.
    pub count: u32,
    /// How large each may be.
    pub size: u64,
    /// The power of two of which its offset in its buffer must be a multiple.
    pub alignment: u64,
}

/// A device's counter of time.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeviceClock {
    /// The length of a tick.
    pub tick_ns: f64,
    /// It wraps at 2 to this power, from 1 to 64.
    pub bits: u32,
}

impl DeviceClock {
    /// The nanoseconds from one reading to a later one.
    pub fn elapsed_ns(&self, start: u64, end: u64) -> f64 {
        (end.wrapping_sub(start) & (u64::MAX >> (64 - self.bits))) as f64 * self.tick_ns
    }
}

/// The invocations that run in step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Subgroups {
    /// How many there are by default.
    pub size: u32,
    /// The sizes that a kernel may require, with [`Features::SUBGROUP_SIZE_CONTROL`].
    pub sizes: RangeInclusive<u32>,
    /// How many subgroups of a required size a workgroup may have.
    pub per_workgroup: u32,
}

/// A cooperative multiplication: `result[m×n] = a[m×k] × b[k×n] + c[m×n]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the formula names them")]
pub struct MatrixShape {
    pub m: u32,
    pub n: u32,
    pub k: u32,
    pub a: Scalar,
    pub b: Scalar,
    pub c: Scalar,
    pub result: Scalar,
}

/// One way into a device, along which work runs in order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lane {
    /// What it is for.
    pub kind: LaneKind,
    /// The hardware queue that it feeds, numbered from 0. Lanes that share one do not overlap.
    pub hardware_queue: usize,
}

/// What a lane is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LaneKind {
    /// Kernels, and all that a transfer lane does.
    Compute,
    /// Copies, fills and updates.
    Transfer,
    /// Binding the memory of very large buffers.
    Sparse,
}

impl fmt::Display for LaneKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A device's identity. As text it is 32 hexadecimal digits, with the usual hyphens or none.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Uuid(pub [u8; 16]);

impl fmt::Display for Uuid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = format!("{:032x}", u128::from_be_bytes(self.0));
        formatter.pad(&[0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-"))
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl FromStr for Uuid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // NVIDIA's tools print this prefix.
        let digits = text.strip_prefix("GPU-").unwrap_or(text).replace('-', "");
        let is_whole = digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        match u128::from_str_radix(&digits, 16) {
            Ok(number) if is_whole => Ok(Self(number.to_be_bytes())),
            _ => Err(error!(InvalidArgument, "{text:?} is not a UUID of 32 hexadecimal digits")),
        }
    }
}
