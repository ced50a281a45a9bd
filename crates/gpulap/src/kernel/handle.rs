//! A compiled kernel.

use std::fmt;
use std::sync::{Arc, OnceLock};

use gpulap_spirv::{Module, indirect_addresses, kernel_id};

use super::backend::Backend;
use super::plan::Signature;
use super::spirv::to_error;
use crate::drivers::{KernelSource, NativeKernel, Original};
use crate::{KernelResources, Parameter, Result};

/// A compiled kernel of one device. Clones share it, and work that uses it keeps it alive.
///
/// ```
/// # let device = gpulap::Device::open("default")?;
/// let code = gpulap::Code::wgsl(
///     "var<immediate> value: f32;
///      @group(0) @binding(0) var<storage, read_write> values: array<f32>;
///      @compute @workgroup_size(64)
///      fn fill(@builtin(local_invocation_index) at: u32) { values[at] = value; }",
/// );
/// let kernel = device.kernel(code).build()?;
/// assert_eq!((kernel.workgroup_size(), kernel.constant_bytes()), ([64, 1, 1], 4));
/// assert_eq!(kernel.parameters()[0].access, gpulap::Access::Write);
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone)]
pub struct Kernel(Arc<Inner>);

struct Inner {
    native: Box<dyn NativeKernel>,
    device_id: u64,
    signature: Signature,
    source: Arc<KernelSource>,
    backend: Arc<Backend>,
    relocatable: OnceLock<Option<Kernel>>,
}

impl Kernel {
    /// # Safety
    ///
    /// As for [`NativeDevice::compile`](crate::drivers::NativeDevice::compile).
    pub(super) unsafe fn compile(
        backend: &Arc<Backend>,
        source: KernelSource,
        signature: Option<Signature>,
    ) -> Result<Self> {
        let source = Arc::new(source);
        // SAFETY: the caller has promised the same.
        let native = unsafe { backend.compile(&source) }?;
        let (source, signature) = match native.interface() {
            Some(interface) => (Arc::clone(&interface.source), super::cuda::signature(interface)),
            None => (source, signature.expect("only a CUDA kernel has no signature yet")),
        };
        Ok(Self(Arc::new(Inner {
            native,
            device_id: backend.device_id,
            signature,
            source,
            backend: backend.clone(),
            relocatable: OnceLock::new(),
        })))
    }

    /// Returns the kernel's name in profiles, debuggers and errors.
    pub fn name(&self) -> &str {
        &self.0.source.name
    }

    /// Returns a hash of the code and specialization, the same in every run and in recordings.
    pub fn id(&self) -> u64 {
        self.0.source.id
    }

    /// Returns the name of the entry point.
    pub fn entry_point(&self) -> &str {
        &self.0.source.entry_point
    }

    /// Returns the number of invocations in a workgroup, on each axis.
    #[inline]
    pub fn workgroup_size(&self) -> [u32; 3] {
        self.0.source.workgroup_size
    }

    /// Returns the size of a workgroup's shared memory.
    pub fn shared_bytes(&self) -> u32 {
        self.0.signature.shared_bytes
    }

    /// Returns the buffers that a dispatch must pass: bindings by set, binding and element, and
    /// then addresses by offset. Bindings that the entry point never uses are left out.
    #[inline]
    pub fn parameters(&self) -> &[Parameter] {
        &self.0.signature.parameters
    }

    /// Returns the size of the constants that a dispatch must pass.
    ///
    /// They are the bytes of the kernel's block of constants, up to the end of the last member that
    /// is not an address, with each address cut out. Padding between members stays.
    #[inline]
    pub fn constant_bytes(&self) -> usize {
        self.0.signature.block.constant_bytes
    }

    /// Returns the kernel's SPIR-V, which for WGSL is the compiled code. Other formats have none.
    ///
    /// Its bindings are all in set 0, in the order of its [parameters](Self::parameters), so their
    /// numbers may have changed. [`KernelBuilder::like`](crate::KernelBuilder::like) builds a
    /// rewritten copy.
    pub fn spirv(&self) -> Option<&[u32]> {
        match &self.0.source.original {
            Original::Spirv(spirv) | Original::Wgsl { spirv, .. } => Some(spirv),
            Original::Native(..) | Original::Cuda(_) => None,
        }
    }

    /// Returns the id and little-endian bytes of each constant that is set in [the
    /// SPIR-V](Self::spirv). WGSL's overrides are compiled into the code, and are not listed.
    pub fn specialization(&self) -> impl Iterator<Item = (u32, &[u8])> {
        self.0.source.specialization.iter().map(|constant| (constant.id, &*constant.value))
    }

    /// Returns the kernel's registers and scratch memory. Vulkan reports them only with
    /// [`Features::KERNEL_STATISTICS`](crate::Features::KERNEL_STATISTICS), and compiles the kernel
    /// again to do so.
    pub fn resources(&self) -> KernelResources {
        self.0.native.resources()
    }

    pub(super) fn source(&self) -> &KernelSource {
        &self.0.source
    }

    #[inline]
    pub(crate) fn device_id(&self) -> u64 {
        self.0.device_id
    }

    /// Returns a number that is unique among the live kernels.
    #[inline]
    pub(crate) fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    #[inline]
    pub(crate) fn native(&self) -> &dyn NativeKernel {
        &*self.0.native
    }

    /// Whether safe code could have built the kernel, in which case no caller vouches for its use.
    #[inline]
    pub(crate) fn is_checked(&self) -> bool {
        self.0.signature.is_checked
    }

    /// The number of leading parameters that are bindings.
    #[inline]
    pub(crate) fn binding_count(&self) -> usize {
        self.0.signature.binding_count
    }

    /// The size of the block of constants, addresses included.
    #[inline]
    pub(crate) fn block_bytes(&self) -> usize {
        self.0.signature.block.bytes
    }

    /// Fills all of `block` from the caller's constants and one address for each such parameter.
    #[inline]
    pub(crate) fn write_block(&self, constants: &[u8], addresses: &[u64], block: &mut [u8]) {
        self.0.signature.block.write(constants, addresses, block);
    }

    /// Returns a variant of the kernel that takes, for each address, a pointer to that address.
    ///
    /// Returns `None` if the code cannot be rewritten. A patchable kernel needs no change.
    pub(crate) fn relocatable(&self) -> Option<Self> {
        if self.binding_count() == self.parameters().len() || self.native().is_patched() {
            return Some(self.clone());
        }
        let note = |error: &_| tracing::debug!(kernel = self.name(), %error, "cannot relocate");
        self.0.relocatable.get_or_init(|| self.build_relocatable().inspect_err(note).ok()).clone()
    }

    fn build_relocatable(&self) -> Result<Self> {
        let Inner { source, signature, backend, .. } = &*self.0;
        let Original::Spirv(code) = &source.original else {
            return Err(error!(Unsupported, "only SPIR-V can be rewritten"));
        };
        let rewrite = || {
            indirect_addresses(&Module::parse(code)?.entry_point(source.entry_point.as_bytes())?)
        };
        let code = rewrite().map_err(to_error)?;
        let id = kernel_id(&code, source.entry_point.as_bytes(), &source.specialization);
        let source =
            KernelSource { id, original: Original::Spirv(code), ..KernelSource::clone(source) };
        // SAFETY: the pass keeps valid code valid, with the same interface and capabilities.
        unsafe { Self::compile(backend, source, Some(signature.clone())) }
    }

    /// Whether another handle to the kernel exists.
    pub(super) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Kernel")
            .field("name", &self.name())
            .field("id", &format_args!("{:016x}", self.id()))
            .field("workgroup_size", &self.workgroup_size())
            .finish_non_exhaustive()
    }
}
