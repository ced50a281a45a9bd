//! A kernel's code, as the caller provides it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use gpulap_spirv::Module;

use super::{requirements, spirv, wgsl};
use crate::{Features, KernelFormat, Result};

/// The code of one or more kernels.
///
/// ```
/// let code = gpulap::Code::wgsl(
///     "@group(0) @binding(3) var<storage, read_write> count: u32;
///      @compute @workgroup_size(1) fn clear() { count = 0; }",
/// );
/// assert_eq!(code.entry_points()?, ["clear"]);
/// assert_eq!(code.bindings()?, [(0, 3)]);
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone, Copy, Hash)]
pub struct Code<'a>(pub(super) Text<'a>);

#[derive(Clone, Copy, Hash)]
pub(super) enum Text<'a> {
    Wgsl(&'a str),
    Spirv(Binary<'a>),
    /// Code in an API's own format.
    Native(KernelFormat, &'a [u8]),
}

#[derive(Clone, Copy, Hash)]
pub(super) enum Binary<'a> {
    Words(&'a [u32]),
    Bytes(&'a [u8]),
}

impl<'a> Code<'a> {
    /// WGSL. It is bounds-checked, so a kernel cannot access memory outside its buffers.
    ///
    /// An index that is out of bounds is clamped, and shared memory begins as zeros. A
    /// `var<immediate>` holds the constants of a dispatch.
    pub const fn wgsl(source: &'a str) -> Self {
        Self(Text::Wgsl(source))
    }

    /// SPIR-V 1.0 to 1.6, for Vulkan.
    ///
    /// # Safety
    ///
    /// - The module is valid for the device, also with the constants that it is built with. Obvious
    ///   corruption is an error, but everything else goes to the vendor's compiler unchecked.
    /// - Every dispatch of it stays inside the buffers that it is given, and writes none that the
    ///   code declares as read-only.
    /// - The grid of an indirect dispatch of it is within [`Limits::grid`](crate::Limits::grid).
    pub const unsafe fn spirv(words: &'a [u32]) -> Self {
        Self(Text::Spirv(Binary::Words(words)))
    }

    /// SPIR-V as a file holds it: in either byte order, and at any alignment.
    ///
    /// # Safety
    ///
    /// As for [`Self::spirv`].
    pub const unsafe fn spirv_bytes(bytes: &'a [u8]) -> Self {
        Self(Text::Spirv(Binary::Bytes(bytes)))
    }

    /// HLSL, for Direct3D 12. Its builder needs [`takes`] and [`workgroup_size`].
    ///
    /// Its buffers are `RWByteAddressBuffer`s at `u0`, `u1` and so on, even those that it only
    /// reads. Its constants are a `cbuffer` at `b0`.
    ///
    /// A buffer with a [`texel_format`] is typed, and one with a [`structure_stride`] is
    /// structured. With read access it is a `Buffer<T>` or `StructuredBuffer<T>`, and those are
    /// numbered from `t0`. Otherwise it is the `RW` kind, at the next `u` register.
    ///
    /// # Safety
    ///
    /// As for [`Self::spirv`], and what the builder is told about the kernel is true.
    ///
    /// [`structure_stride`]: crate::KernelBuilder::structure_stride
    /// [`takes`]: crate::KernelBuilder::takes
    /// [`texel_format`]: crate::KernelBuilder::texel_format
    /// [`workgroup_size`]: crate::KernelBuilder::workgroup_size
    pub const unsafe fn hlsl(source: &'a str) -> Self {
        Self(Text::Native(KernelFormat::Hlsl, source.as_bytes()))
    }

    /// Metal's shading language. Its builder needs the same as for [`Self::hlsl`], and the name
    /// of its entry point.
    ///
    /// Its constants, if it has any, are `[[buffer(0)]]`. Its buffers take the next numbers.
    ///
    /// # Safety
    ///
    /// As for [`Self::hlsl`].
    pub const unsafe fn msl(source: &'a str) -> Self {
        Self(Text::Native(KernelFormat::Msl, source.as_bytes()))
    }

    /// CUDA C++, which NVRTC compiles. Its builder needs [`workgroup_size`], and either [`takes`]
    /// or [`raw_addresses`].
    ///
    /// # Safety
    ///
    /// Every dispatch of it stays inside the memory that it is given or that its commands
    /// [retain](crate::Commands::retain), and what the builder is told about it is true.
    ///
    /// [`takes`]: crate::KernelBuilder::takes
    /// [`workgroup_size`]: crate::KernelBuilder::workgroup_size
    /// [`raw_addresses`]: crate::KernelBuilder::raw_addresses
    pub const unsafe fn cuda(source: &'a str) -> Self {
        Self(Text::Native(KernelFormat::Cuda, source.as_bytes()))
    }

    /// PTX, which NVIDIA's driver compiles. Its builder needs the same as for [`Self::cuda`].
    ///
    /// # Safety
    ///
    /// As for [`Self::cuda`].
    pub const unsafe fn ptx(source: &'a str) -> Self {
        Self(Text::Native(KernelFormat::Ptx, source.as_bytes()))
    }

    /// A cubin or a fatbin. Its builder needs the same as for [`Self::cuda`].
    ///
    /// # Safety
    ///
    /// As for [`Self::cuda`]. Obvious corruption is an error, but the rest is not checked.
    pub const unsafe fn cubin(bytes: &'a [u8]) -> Self {
        Self(Text::Native(KernelFormat::Cubin, bytes))
    }

    /// Returns the format of the code.
    pub const fn format(&self) -> KernelFormat {
        match self.0 {
            Text::Wgsl(_) => KernelFormat::Wgsl,
            Text::Spirv(_) => KernelFormat::Spirv,
            Text::Native(format, _) => format,
        }
    }

    /// Returns the names of the compute entry points, in the code's order.
    pub fn entry_points(&self) -> Result<Vec<String>> {
        match self.0 {
            Text::Wgsl(source) => Ok(wgsl::entry_points(&wgsl::parse(source)?)),
            Text::Spirv(binary) => spirv::entry_points(&binary.words()?),
            Text::Native(format, _) => Err(error!(Unsupported, "{format} has no reflection")),
        }
    }

    /// Returns the set and number of every declared binding, in order. A kernel's
    /// [parameters](crate::Kernel::parameters) are only the bindings that it uses.
    pub fn bindings(&self) -> Result<Vec<(u32, u32)>> {
        let declared: BTreeSet<_> = match self.0 {
            Text::Wgsl(source) => {
                let module = wgsl::parse(source)?;
                let locations = module.global_variables.iter().filter_map(|(_, it)| it.binding);
                locations.map(|location| (location.group, location.binding)).collect()
            }
            Text::Spirv(binary) => {
                Module::parse(&binary.words()?).map_err(spirv::to_error)?.declared_bindings()
            }
            Text::Native(..) => BTreeSet::new(),
        };
        Ok(declared.into_iter().collect())
    }

    /// Returns the features that the code declares. WGSL is compiled for the device, and has none.
    pub fn features(&self) -> Result<Features> {
        self.in_module(requirements::features)
    }

    /// Returns the [extensions](crate::DeviceOptions::extension) that the code is known to need.
    pub fn extensions(&self) -> Result<Vec<String>> {
        self.in_module(|module| {
            requirements::extensions(module).into_iter().map(Into::into).collect()
        })
    }

    fn in_module<T: Default>(&self, read: impl FnOnce(&Module<'_>) -> T) -> Result<T> {
        let Text::Spirv(binary) = self.0 else { return Ok(T::default()) };
        Ok(read(&Module::parse(&binary.words()?).map_err(spirv::to_error)?))
    }
}

impl fmt::Debug for Code<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Code").field("format", &self.format()).finish_non_exhaustive()
    }
}

impl<'a> Binary<'a> {
    pub(super) fn words(self) -> Result<Cow<'a, [u32]>> {
        let bytes = match self {
            Self::Words(words) => return Ok(words.into()),
            Self::Bytes(bytes) => bytes,
        };
        let (words, rest) = bytes.as_chunks();
        ensure!(
            rest.is_empty(),
            InvalidKernel,
            "SPIR-V is made of 4-byte words, and this code has {} bytes",
            bytes.len()
        );
        let is_big_endian = bytes.starts_with(&gpulap_spirv::MAGIC_NUMBER.to_be_bytes());
        let read = if is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        Ok(words.iter().copied().map(read).collect())
    }
}

/// The entry point that is `wanted`, or else the only one, or else `main`.
pub(super) fn choose_entry_point(names: &[String], wanted: Option<&str>) -> Result<String> {
    let name = match (wanted, names) {
        (_, []) => return Err(error!(InvalidKernel, "its code has no compute entry point")),
        (Some(wanted), _) => wanted,
        (None, [only]) => only,
        (None, _) => "main",
    };
    ensure!(
        names.iter().any(|known| known == name),
        InvalidArgument,
        "its code has no compute entry point {name:?}; use one of: {}",
        names.join(", ")
    );
    Ok(name.into())
}
