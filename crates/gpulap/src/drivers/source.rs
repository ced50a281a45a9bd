//! The description of a kernel that a driver receives, and the interface that it reports back.

use std::ops::Range;
use std::sync::Arc;

use gpulap_spirv::Specialization;

use crate::{KernelFormat, ParameterKind, Takes};

/// A kernel in the form that drivers compile.
#[derive(Clone, Debug)]
pub(crate) struct KernelSource {
    /// A hash of its code and specialization.
    pub id: u64,
    pub name: String,
    pub original: Original,
    pub entry_point: String,
    /// Sorted by id.
    pub specialization: Vec<Specialization>,
    /// The bindings, in the order of a [`Launch`](super::Launch)'s spans.
    pub bindings: Vec<NativeBinding>,
    /// The size of the block of constants, addresses included. It is a multiple of 4.
    pub block_bytes: u32,
    pub workgroup_size: [u32; 3],
    pub subgroup_size: Option<u32>,
    /// Set only on a device that has [`Features::SUBGROUP_SIZE_CONTROL`](crate::Features).
    pub subgroup_flags: SubgroupFlags,
}

/// How workgroups may be divided into subgroups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SubgroupFlags {
    /// No subgroup has idle invocations.
    pub full: bool,
    /// The driver may choose any of its sizes.
    pub varying_size: bool,
}

impl KernelSource {
    /// Describes a kernel that has no id, name, specialization, bindings or constants.
    pub fn new(original: Original, entry_point: String, workgroup_size: [u32; 3]) -> Self {
        Self {
            id: 0,
            name: String::new(),
            original,
            entry_point,
            specialization: Vec::new(),
            bindings: Vec::new(),
            block_bytes: 0,
            workgroup_size,
            subgroup_size: None,
            subgroup_flags: SubgroupFlags::default(),
        }
    }

    /// The kernel's SPIR-V, for a driver that takes no native code.
    pub fn spirv(&self) -> &[u32] {
        match &self.original {
            Original::Spirv(spirv) | Original::Wgsl { spirv, .. } => spirv,
            Original::Native(..) | Original::Cuda(_) => {
                unreachable!("a driver is given only the formats that it lists")
            }
        }
    }
}

/// A kernel's code.
#[derive(Clone, Debug)]
pub(crate) enum Original {
    /// SPIR-V with all its bindings in set 0.
    Spirv(Vec<u32>),
    Wgsl {
        spirv: Vec<u32>,
        /// The module with its overrides set, and its bindings renumbered as in the SPIR-V.
        #[cfg_attr(not(has_wgpu), expect(dead_code, reason = "Vulkan takes the SPIR-V"))]
        module: Arc<naga::Module>,
    },
    /// Source in the API's own shading language.
    Native(KernelFormat, Arc<[u8]>),
    /// Until a CUDA kernel is loaded, its entry point and name may be empty and its block unknown.
    Cuda(Arc<CudaSource>),
}

/// A CUDA kernel's code, and how it is launched.
#[derive(Debug)]
pub(crate) struct CudaSource {
    pub format: KernelFormat,
    pub code: Box<[u8]>,
    pub launch: CudaLaunch,
    /// Dynamic shared memory, in addition to what the code declares.
    pub shared_bytes: u32,
    /// One item for each parameter, or `None` if the caller passes the whole parameter block.
    pub takes: Option<Vec<Takes>>,
}

/// Options that apply only to CUDA kernels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct CudaLaunch {
    pub cluster: Option<[u32; 3]>,
    pub cooperative: bool,
    pub nvrtc_options: Vec<String>,
}

/// What a driver has learnt about a kernel by loading it.
pub(crate) struct Interface {
    /// The completed source. If it has bindings, the driver writes those into the block.
    pub source: Arc<KernelSource>,
    /// Where each parameter is in the block.
    pub parameters: Vec<Range<u32>>,
    pub shared_bytes: u32,
}

/// One binding of set 0, which takes `count` spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NativeBinding {
    pub binding: u32,
    pub count: u32,
    /// Never [`ParameterKind::Address`].
    pub kind: ParameterKind,
}
