//! What a kernel takes.

use crate::Scalar;

/// A kind of code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KernelFormat {
    /// WebGPU's shading language, as text.
    Wgsl,
    /// SPIR-V for Vulkan.
    Spirv,
    /// Direct3D's shading language, as text.
    Hlsl,
    /// Metal's shading language, as text.
    Msl,
    /// CUDA C++, as text.
    Cuda,
    /// NVIDIA's virtual instruction set, as text.
    Ptx,
    /// NVIDIA's machine code: a cubin, or a fatbin that holds several.
    Cubin,
}

impl KernelFormat {
    /// Whether it is one of those that the driver `cuda` takes.
    pub fn is_cuda(self) -> bool {
        matches!(self, Self::Cuda | Self::Ptx | Self::Cubin)
    }
}

impl std::fmt::Display for KernelFormat {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One buffer that a kernel takes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// What the code calls it; empty if it does not tell.
    pub name: String,
    /// How the kernel sees it.
    pub kind: ParameterKind,
    /// Where the code declares it.
    pub place: Place,
    /// What the kernel may do with it. Barriers are placed by this.
    pub access: Access,
    /// The smallest buffer that will do, with one element of an array of unstated length.
    pub least_bytes: u64,
    /// The type of its numbers, if all have the same.
    pub element: Option<Scalar>,
}

/// How a kernel sees a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ParameterKind {
    /// As a storage buffer.
    Storage,
    /// As a uniform buffer.
    Uniform,
    /// As texels that it can only fetch.
    UniformTexel(TexelFormat),
    /// As texels that it can read and write.
    StorageTexel(TexelFormat),
    /// As HLSL's `StructuredBuffer`, or its `RWStructuredBuffer`.
    #[non_exhaustive]
    Structured {
        /// The size of an element.
        stride: u32,
        /// Which of the two it is.
        access: Access,
    },
    /// Through a pointer among its constants.
    #[non_exhaustive]
    Address {
        /// The power of two of which the address must be a multiple.
        alignment: u32,
    },
}

/// Where a kernel's code declares a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Place {
    /// At a binding.
    Binding {
        /// Its set, which WGSL calls a group.
        set: u32,
        /// Its number in that set.
        binding: u32,
        /// Its position, if the binding is an array; otherwise 0.
        element: u32,
    },
    /// In the block of constants.
    Constants {
        /// Its offset there.
        offset: u32,
    },
}

/// What a command may do with a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// It only reads.
    Read,
    /// It may write, and read too.
    Write,
}

/// How the bytes of a texel buffer are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TexelFormat {
    /// The type of each channel in memory.
    pub scalar: Scalar,
    /// How many channels a texel has.
    pub channels: u32,
    /// Integers are read as floats from 0 to 1, or from -1 to 1 if they are signed.
    pub normalized: bool,
}

impl TexelFormat {
    /// Texels whose channels are read as they are.
    pub const fn new(scalar: Scalar, channels: u32) -> Self {
        Self { scalar, channels, normalized: false }
    }

    /// Texels whose integer channels are read as fractions.
    pub const fn normalized(scalar: Scalar, channels: u32) -> Self {
        Self { scalar, channels, normalized: true }
    }

    /// The size of a texel.
    pub const fn bytes(self) -> u64 {
        self.scalar.bytes() as u64 * self.channels as u64
    }
}

/// One thing that a kernel takes, for code that does not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Takes {
    /// A buffer. Barriers are placed by its access.
    Buffer(Access),
    /// This many bytes of the dispatch's constants.
    Bytes(u32),
}
