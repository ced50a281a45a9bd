//! A device's identity, features and limits.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::{Error, Features, KernelFormat, Result, Scalar};

/// A device's identity, features and limits. For an open device, these are the enabled ones.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Capabilities {
    /// The URI that opens the device, such as `vulkan://0`.
    pub uri: String,
    /// The hardware's name.
    pub name: String,
    /// The kind of hardware.
    pub kind: DeviceKind,
    /// Identifies the hardware, across processes and drivers.
    pub uuid: Uuid,
    /// The vendor's driver, with its version.
    pub driver: String,
    /// The version of the API, such as Vulkan's `1.3.280`.
    pub api_version: String,
    /// The device's optional features.
    pub features: Features,
    /// The driver's own extensions, by name.
    pub extensions: Vec<String>,
    /// The device's size limits.
    pub limits: Limits,
    /// The device's subgroup sizes.
    pub subgroups: Subgroups,
    /// The supported shapes of cooperative matrix multiplication.
    pub matrix_shapes: Vec<MatrixShape>,
    /// The formats of kernel code that the device accepts.
    pub kernel_formats: Vec<KernelFormat>,
    /// The lanes, compute lanes first. Lane *n* is bit *n* of an [`Affinity`](crate::Affinity).
    pub lanes: Vec<Lane>,
    /// The clock that [timestamps](crate::Commands::timestamp) read, with [`Features::TIMESTAMPS`].
    pub clock: Option<DeviceClock>,
    /// The supported methods of timing dispatches, the default first.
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
    /// A software renderer on the CPU. Its times say nothing about a GPU's.
    Software,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A device's size limits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The most workgroups in a dispatch, on each axis.
    pub grid: [u32; 3],
    /// The most invocations in a workgroup, on each axis.
    pub workgroup_size: [u32; 3],
    /// The most invocations in a workgroup, in total.
    pub workgroup_invocations: u32,
    /// The most shared memory of a workgroup.
    pub shared_bytes: u32,
    /// The most bytes of a dispatch's constants, addresses included.
    pub constant_bytes: u32,
    /// The size of the device's own memory.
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
    /// The most sampled images that a kernel may have.
    pub sampled_images: u32,
    /// The most storage images that a kernel may have.
    pub storage_images: u32,
    /// The most samplers that a kernel may have.
    pub samplers: u32,
}

/// The limits on one kind of binding.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BindingLimits {
    /// The most bindings of this kind that a kernel may have.
    pub count: u32,
    /// The largest size of one binding.
    pub size: u64,
    /// The required alignment of a binding's offset in its buffer. It is a power of two.
    pub alignment: u64,
}

/// The counter that a device's timestamps read.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeviceClock {
    /// The length of a tick.
    pub tick_ns: f64,
    /// The counter's width, from 1 to 64. The counter wraps around.
    pub bits: u32,
}

impl DeviceClock {
    /// The nanoseconds from one reading to a later one.
    pub fn elapsed_ns(&self, start: u64, end: u64) -> f64 {
        (end.wrapping_sub(start) & (u64::MAX >> (64 - self.bits))) as f64 * self.tick_ns
    }
}

/// A device's subgroups, which are also called warps or waves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Subgroups {
    /// The default number of invocations in a subgroup.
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

/// A submission channel of a device, which feeds one hardware queue. It is not a SIMD lane.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lane {
    /// The kind of work that the lane runs.
    pub kind: LaneKind,
    /// The lane's hardware queue, numbered from 0. Lanes that share a queue do not overlap.
    pub hardware_queue: usize,
}

/// The kind of work that a lane runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LaneKind {
    /// Kernels, and everything that a transfer lane runs.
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
