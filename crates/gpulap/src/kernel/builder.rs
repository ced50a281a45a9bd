//! The builder of kernels.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::{Code, Compiler, Constant, Kernel};
use crate::drivers::{CudaLaunch, Original, SubgroupFlags};
use crate::{ParameterKind, Result, Takes, TexelFormat};

/// Builds a [`Kernel`]. Anything that is not set keeps the value that the code declares.
///
/// ```
/// # let device = gpulap::Device::open("default")?;
/// # let queue = device.queue();
/// let code = gpulap::Code::wgsl(
///     "override VALUE: u32;
///      @group(0) @binding(0) var<storage, read_write> word: u32;
///      @compute @workgroup_size(1) fn main() { word = VALUE; }",
/// );
/// let kernel = device.kernel(code).named_constant("VALUE", 42).name("answer").build()?;
/// let word = device.buffer(4)?;
/// queue.dispatch(&kernel, 1, &[&word], &()).submit()?;
/// assert_eq!(queue.read::<u32>(&word)?, [42]);
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "nothing is compiled until `build`"]
pub struct KernelBuilder<'a> {
    compiler: &'a Arc<Compiler>,
    request: Request<'a>,
}

/// Everything that the caller has set. Equal requests produce equal kernels.
#[derive(Clone, Debug, Hash)]
pub(super) struct Request<'a> {
    pub code: Code<'a>,
    pub entry_point: Option<String>,
    pub name: Option<String>,
    /// A later value replaces an earlier one for the same constant.
    pub constants: Vec<(ConstantKey, Constant)>,
    /// Raw values by constant id. `constants` overrides these.
    pub constant_bits: BTreeMap<u32, u64>,
    pub raw_addresses: bool,
    pub workgroup_size: Option<[u32; 3]>,
    pub shared_bytes: Option<u32>,
    pub subgroup_size: Option<u32>,
    pub subgroup_flags: SubgroupFlags,
    /// Keyed by set and binding.
    pub texel_formats: BTreeMap<(u32, u32), TexelFormat>,
    /// Keyed by set and binding.
    pub array_lengths: BTreeMap<(u32, u32), u32>,
    pub grid_base: [u32; 3],
    /// Keyed by the buffer's index among those that the kernel takes.
    pub strides: BTreeMap<u32, u32>,
    pub takes: Option<Vec<Takes>>,
    pub cuda: CudaLaunch,
}

#[derive(Clone, Debug, Hash)]
pub(super) enum ConstantKey {
    Id(u32),
    Name(String),
}

impl<'a> KernelBuilder<'a> {
    pub(crate) fn new(compiler: &'a Arc<Compiler>, code: Code<'a>) -> Self {
        let request = Request {
            code,
            entry_point: None,
            name: None,
            constants: Vec::new(),
            constant_bits: BTreeMap::new(),
            raw_addresses: false,
            workgroup_size: None,
            shared_bytes: None,
            subgroup_size: None,
            subgroup_flags: SubgroupFlags::default(),
            texel_formats: BTreeMap::new(),
            array_lengths: BTreeMap::new(),
            grid_base: [0; 3],
            strides: BTreeMap::new(),
            takes: None,
            cuda: CudaLaunch::default(),
        };
        Self { compiler, request }
    }

    /// Chooses the entry point. The default is the only one, or else `main`.
    ///
    /// For CUDA the name is a symbol or a C++ name. In CUDA C++ it may instantiate a template.
    pub fn entry_point(mut self, name: impl Into<String>) -> Self {
        self.request.entry_point = Some(name.into());
        self
    }

    /// Names the kernel in profiles, debuggers and errors.
    ///
    /// The default is its entry point unless that is `main`, or else its source file, or else the
    /// names of its parameters with its id, as in `input+output@9f3a61c2`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.request.name = Some(name.into());
        self
    }

    /// Sets the specialization constant, or the WGSL override, with this id.
    pub fn constant(mut self, id: u32, value: impl Into<Constant>) -> Self {
        self.request.constants.push((ConstantKey::Id(id), value.into()));
        self
    }

    /// Sets the specialization constant, or the WGSL override, with this name.
    pub fn named_constant(mut self, name: impl Into<String>, value: impl Into<Constant>) -> Self {
        self.request.constants.push((ConstantKey::Name(name.into()), value.into()));
        self
    }

    /// Sets a constant as Vulkan does: from raw bits, and only if the code has this id.
    /// [`Self::constant`] and [`Self::named_constant`] override this.
    pub fn constant_bits(mut self, id: u32, bits: u64) -> Self {
        self.request.constant_bits.insert(id, bits);
        self
    }

    /// Makes the addresses among the kernel's constants plain bytes, and not parameters.
    ///
    /// A dispatch then [retains](crate::Commands::retain) none of those buffers, and places no
    /// [barrier](crate::Commands::barrier) for them. A CUDA kernel's constants are then [all its
    /// parameters](crate::cuda::parameters), as the driver lays them out.
    pub fn raw_addresses(mut self, raw_addresses: bool) -> Self {
        self.request.raw_addresses = raw_addresses;
        self
    }

    /// Sets the constants that define the workgroup size. An axis that the code fixes must match.
    ///
    /// HLSL and MSL get the macros `GPULAP_WORKGROUP_SIZE_X`, `_Y` and `_Z`.
    pub fn workgroup_size(mut self, size: [u32; 3]) -> Self {
        self.request.workgroup_size = Some(size);
        self
    }

    /// Sets the constant that is the length of a shared array, so that a workgroup has this much
    /// shared memory in all. For CUDA it is the dynamic shared memory alone.
    ///
    /// HLSL and MSL get the macro `GPULAP_SHARED_BYTES`.
    pub fn shared_bytes(mut self, bytes: u32) -> Self {
        self.request.shared_bytes = Some(bytes);
        self
    }

    /// Requires subgroups of this size, which needs
    /// [`Features::SUBGROUP_SIZE_CONTROL`](crate::Features::SUBGROUP_SIZE_CONTROL).
    pub fn subgroup_size(mut self, size: u32) -> Self {
        self.request.subgroup_size = Some(size);
        self
    }

    /// Requires every subgroup to be full, as Vulkan's `REQUIRE_FULL_SUBGROUPS` does. If the code
    /// uses subgroups, its workgroup's width must then be a multiple of their largest size.
    ///
    /// Cooperative matrices always get full subgroups. This has no effect without
    /// [`Features::SUBGROUP_SIZE_CONTROL`](crate::Features::SUBGROUP_SIZE_CONTROL).
    pub fn full_subgroups(mut self, full: bool) -> Self {
        self.request.subgroup_flags.full = full;
        self
    }

    /// Lets the driver choose among its subgroup sizes, as Vulkan's `ALLOW_VARYING_SUBGROUP_SIZE`
    /// does. It has no effect with a [required size](Self::subgroup_size), or without
    /// [`Features::SUBGROUP_SIZE_CONTROL`](crate::Features::SUBGROUP_SIZE_CONTROL).
    pub fn varying_subgroup_size(mut self, may_vary: bool) -> Self {
        self.request.subgroup_flags.varying_size = may_vary;
        self
    }

    /// Sets the format of a texel buffer.
    ///
    /// The default is the format that the code declares, or else one 32-bit channel.
    ///
    /// In [HLSL](Code::hlsl) this makes a buffer a `Buffer<T>` or an `RWBuffer<T>`. The set is 0,
    /// and the binding counts the buffers that the kernel [takes](Self::takes).
    pub fn texel_format(mut self, set: u32, binding: u32, format: TexelFormat) -> Self {
        self.request.texel_formats.insert((set, binding), format);
        self
    }

    /// Sets the length of an array of bindings that SPIR-V declares without one. This has no effect
    /// on any other binding.
    pub fn array_length(mut self, set: u32, binding: u32, length: u32) -> Self {
        self.request.array_lengths.insert((set, binding), length);
        self
    }

    /// Makes every grid of a SPIR-V kernel begin at this workgroup, as `vkCmdDispatchBase` does.
    pub fn grid_base(mut self, base: [u32; 3]) -> Self {
        self.request.grid_base = base;
        self
    }

    /// Makes a buffer of [HLSL](Code::hlsl) a `StructuredBuffer<T>` or an `RWStructuredBuffer<T>`,
    /// whose `T` has `stride` bytes. `binding` counts the buffers that the kernel
    /// [takes](Self::takes).
    pub fn structure_stride(mut self, binding: u32, stride: u32) -> Self {
        self.request.strides.insert(binding, stride);
        self
    }

    /// Copies the entry point, constants, subgroups, texel formats and
    /// [`raw_addresses`](Self::raw_addresses) from a kernel, for code that is derived from [its
    /// SPIR-V](Kernel::spirv) or [its PTX](crate::cuda::ptx).
    ///
    /// ```
    /// # let device = gpulap::Device::open("vulkan")?;
    /// let code = gpulap::Code::wgsl("@compute @workgroup_size(8) fn idle() {}");
    /// let kernel = device.kernel(code).build()?;
    /// let words = kernel.spirv().expect("WGSL becomes SPIR-V").to_vec();
    /// // SAFETY: it is the code of a kernel that takes no buffers.
    /// let copy = device.kernel(unsafe { gpulap::Code::spirv(&words) }).like(&kernel).build()?;
    /// assert_eq!(copy.id(), kernel.id());
    /// # Ok::<(), gpulap::Error>(())
    /// ```
    pub fn like(mut self, kernel: &Kernel) -> Self {
        let source = kernel.source();
        self.request.entry_point = Some(source.entry_point.clone());
        self.request.subgroup_size = source.subgroup_size;
        self.request.subgroup_flags = source.subgroup_flags;
        self.request.raw_addresses = kernel.binding_count() == kernel.parameters().len();
        for (id, bytes) in kernel.specialization() {
            let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            self.request.constant_bits.insert(id, bits);
        }
        for binding in &source.bindings {
            if let ParameterKind::UniformTexel(format) | ParameterKind::StorageTexel(format) =
                binding.kind
            {
                self.request.texel_formats.insert((0, binding.binding), format);
            }
        }
        if let Original::Cuda(cuda) = &source.original {
            self.request.workgroup_size = Some(source.workgroup_size);
            self.request.shared_bytes = Some(cuda.shared_bytes);
            self.request.raw_addresses = cuda.takes.is_none();
            self.request.takes.clone_from(&cuda.takes);
            self.request.cuda = CudaLaunch { nvrtc_options: Vec::new(), ..cuda.launch };
        }
        self
    }

    /// Declares the kernel's parameters in order, for formats that have no reflection.
    ///
    /// A CUDA kernel needs one item for each parameter. Its constants follow each other with no
    /// padding. A buffer is a pointer, or a structure of a pointer and a 64-bit length in bytes.
    pub fn takes(mut self, takes: &[Takes]) -> Self {
        self.request.takes = Some(takes.into());
        self
    }

    /// Launches a CUDA kernel in clusters of this many workgroups, which must divide each grid.
    pub fn cluster(mut self, size: [u32; 3]) -> Self {
        self.request.cuda.cluster = Some(size);
        self
    }

    /// Launches a CUDA kernel cooperatively, so that its workgroups can wait for each other. The
    /// whole grid must then fit on the device at once.
    pub fn cooperative(mut self, cooperative: bool) -> Self {
        self.request.cuda.cooperative = cooperative;
        self
    }

    /// Passes an option to the compiler of CUDA C++, such as `-DTILE=4` or `--use_fast_math`.
    pub fn nvrtc_option(mut self, option: impl Into<String>) -> Self {
        self.request.cuda.nvrtc_options.push(option.into());
        self
    }

    /// Compiles the kernel, or finds it in a cache.
    ///
    /// A feature that the device lacks and a limit that is exceeded are
    /// [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported).
    pub fn build(self) -> Result<Kernel> {
        let known_name = self.request.name.as_deref().or(self.request.entry_point.as_deref());
        let _span = tracing::debug_span!("build_kernel", name = known_name).entered();
        self.compiler.build(&self.request).map_err(|error| match known_name {
            Some(name) => error.about(format_args!("cannot build the kernel {name:?}")),
            None => error.about("cannot build the kernel"),
        })
    }
}

impl fmt::Debug for KernelBuilder<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("KernelBuilder").field(&self.request).finish()
    }
}
