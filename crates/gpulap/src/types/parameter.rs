//! Kernel formats and parameters.

use crate::{ImageFormat, Scalar};

/// A format of kernel code.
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
    /// Whether the driver `cuda` accepts this format.
    pub fn is_cuda(self) -> bool {
        matches!(self, Self::Cuda | Self::Ptx | Self::Cubin)
    }
}

impl std::fmt::Display for KernelFormat {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One buffer, image or sampler that a kernel takes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// The parameter's name in the code, or an empty string if the code has none.
    pub name: String,
    /// How the kernel accesses the buffer.
    pub kind: ParameterKind,
    /// Where the code declares the parameter.
    pub place: Place,
    /// Whether the kernel may write the buffer. This decides where barriers are placed.
    pub access: Access,
    /// The smallest allowed buffer. A runtime-sized array counts as one element.
    pub least_bytes: u64,
    /// The type of a buffer's numbers, if they all have the same type.
    pub element: Option<Scalar>,
}

/// How a kernel accesses an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ParameterKind {
    /// As a storage buffer.
    Storage,
    /// As a uniform buffer.
    Uniform,
    /// As a read-only texel buffer.
    UniformTexel(TexelFormat),
    /// As a texel buffer that can be read and written.
    StorageTexel(TexelFormat),
    /// As HLSL's `StructuredBuffer`, or its `RWStructuredBuffer`.
    #[non_exhaustive]
    Structured {
        /// The size of an element.
        stride: u32,
        /// `Read` for a `StructuredBuffer`, and `Write` for an `RWStructuredBuffer`.
        access: Access,
    },
    /// Through a pointer among its constants.
    #[non_exhaustive]
    Address {
        /// The required alignment of the address. It is a power of two.
        alignment: u32,
    },
    /// As an [`Image`](crate::Image).
    Image(ImageParameter),
    /// As a [`Sampler`](crate::Sampler).
    Sampler,
}

/// How a kernel declares an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ImageParameter {
    /// How the kernel uses it.
    pub usage: ImageUse,
    /// 1, 2 or 3.
    pub dimensions: u32,
    /// Whether the kernel sees its layers. Otherwise it must have only one.
    pub is_arrayed: bool,
    /// The format of a storage image, if the code declares one.
    pub format: Option<ImageFormat>,
    /// The type that the kernel gets for each channel: `f32`, `i32` or `u32`.
    pub read_as: Scalar,
}

/// How a kernel uses an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ImageUse {
    /// It fetches texels, or samples with a sampler that is another parameter.
    Sampled,
    /// It samples an image that is given [with its sampler](crate::Image::with_sampler).
    Combined,
    /// It loads and stores the texels of one mip level.
    Storage,
}

/// Where a kernel's code declares a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Place {
    /// At a binding.
    Binding {
        /// The descriptor set, which WGSL calls a group.
        set: u32,
        /// The binding's number in that set.
        binding: u32,
        /// The array index if the binding is an array, and otherwise 0.
        element: u32,
    },
    /// In the block of constants.
    Constants {
        /// The byte offset in the block.
        offset: u32,
    },
}

/// What a command may do with a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// The command only reads.
    Read,
    /// The command may write, and may also read.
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
    /// Whether integers are read as floats from 0 to 1, or from -1 to 1 if they are signed.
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

/// One parameter of a kernel whose format has no reflection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Takes {
    /// A buffer. Its access decides where barriers are placed.
    Buffer(Access),
    /// This many bytes of the dispatch's constants.
    Bytes(u32),
}
