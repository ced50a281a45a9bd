//! The driver's interface, as `cuda.h` declares it.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

use crate::{Pointer, Result, ask, text};

pub(crate) const FILE: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// `CUDA_ERROR_NOT_READY`.
pub const NOT_READY: u32 = 600;

/// A context, stream, event, module, function or graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Handle(pub usize);

/// `CUlaunchConfig`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[expect(missing_docs, reason = "the header names them")]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: u32,
}

/// `CUlaunchAttribute`.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(8))]
pub struct LaunchAttribute {
    /// Which one it is.
    pub id: u32,
    /// Unused.
    pub padding: u32,
    /// A union, whose members all begin with 32-bit words or pointers.
    pub value: [u32; 16],
}

impl LaunchAttribute {
    /// The id of the attribute that lets blocks wait for one another.
    pub const COOPERATIVE: u32 = 2;
    /// The id of the attribute that gives the blocks of a cluster.
    pub const CLUSTER: u32 = 4;
    /// The id of the attribute that lets a kernel start before the one that precedes it has ended.
    pub const EARLY_START: u32 = 6;

    /// An attribute whose value begins with these words.
    pub fn new(id: u32, words: &[u32]) -> Self {
        let mut value = [0; 16];
        value[..words.len()].copy_from_slice(words);
        Self { id, padding: 0, value }
    }
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`. The first version ends before `kernel`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
#[expect(missing_docs, reason = "the header names them")]
pub struct KernelNode {
    pub function: Handle,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub parameters: *const *const u8,
    pub extra: Pointer,
    pub kernel: Handle,
    pub context: Handle,
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[expect(missing_docs, reason = "the header names them")]
pub struct FillNode {
    pub target: u64,
    pub pitch: usize,
    pub value: u32,
    pub element_bytes: u32,
    pub width: usize,
    pub height: usize,
}

/// One side of a `CUDA_MEMCPY3D`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
struct CopySide {
    origin: [usize; 4],
    memory_type: u32,
    host: usize,
    address: u64,
    array_and_layout: [usize; 4],
}

/// `CUDA_MEMCPY3D`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct CopyNode {
    sides: [CopySide; 2],
    extent: [usize; 3],
}

impl CopyNode {
    /// A plain copy between unified addresses.
    pub fn new(source: u64, target: u64, bytes: usize) -> Self {
        const UNIFIED: u32 = 4;
        let side = |address| CopySide { memory_type: UNIFIED, address, ..CopySide::default() };
        Self { sides: [source, target].map(side), extent: [bytes, 1, 1] }
    }
}

/// `CUmemAllocationProp`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct MemoryProperties([i32; 4], [u64; 2]);

impl MemoryProperties {
    /// A device's own memory, which cannot be exported.
    pub fn on(device: i32) -> Self {
        Self([1, 0, 1, device], [0; 2])
    }
}

/// `CUmemAccessDesc`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct MemoryAccess([i32; 3]);

impl MemoryAccess {
    /// A device may read and write.
    pub fn full(device: i32) -> Self {
        Self([1, device, 3])
    }
}

functions! {
    /// NVIDIA's driver.
    Driver {
        cuInit(flags: u32);
        cuGetErrorName(code: u32, name: *mut *const c_char);
        cuDriverGetVersion(version: *mut u32);
        cuDeviceGetCount(count: *mut u32);
        cuDeviceGet(device: *mut i32, ordinal: u32);
        cuDeviceGetName(name: *mut [u8; 256], length: i32, device: i32);
        cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: i32);
        cuCtxGetDevice(device: *mut i32);
        cuStreamIsCapturing(stream: Handle, status: *mut u32);

        cuDeviceGetAttribute(value: *mut u32, attribute: u32, device: i32);
        cuDeviceTotalMem_v2(bytes: *mut usize, device: i32);
        cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32);
        cuDevicePrimaryCtxRelease_v2(device: i32);
        cuDevicePrimaryCtxGetState(device: i32, flags: *mut u32, is_active: *mut i32);
        cuCtxSynchronize();
        cuCtxGetCurrent(context: *mut Handle);
        cuCtxPushCurrent_v2(context: Handle);
        cuCtxPopCurrent_v2(context: *mut Handle);

        cuStreamCreate(stream: *mut Handle, flags: u32);
        cuStreamDestroy_v2(stream: Handle);
        cuStreamSynchronize(stream: Handle);
        cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32);
        cuEventCreate(event: *mut Handle, flags: u32);
        cuEventDestroy_v2(event: Handle);
        cuEventRecord(event: Handle, stream: Handle);
        cuEventQuery(event: Handle);
        cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle);

        cuMemAlloc_v2(address: *mut u64, bytes: usize);
        cuMemFree_v2(address: u64);
        cuMemHostAlloc(address: *mut u64, bytes: usize, flags: u32);
        cuMemFreeHost(address: u64);
        cuMemAddressReserve(address: *mut u64, bytes: usize, align: usize, hint: u64, flags: u64);
        cuMemAddressFree(address: u64, bytes: usize);
        cuMemCreate(memory: *mut u64, bytes: usize, how: *const MemoryProperties, flags: u64);
        cuMemRelease(memory: u64);
        cuMemMap(address: u64, bytes: usize, offset: usize, memory: u64, flags: u64);
        cuMemUnmap(address: u64, bytes: usize);
        cuMemSetAccess(address: u64, bytes: usize, access: *const MemoryAccess, count: usize);
        cuMemcpyAsync(target: u64, source: u64, bytes: usize, stream: Handle);
        cuMemsetD8Async(target: u64, value: u8, count: usize, stream: Handle);
        cuMemsetD32Async(target: u64, value: u32, count: usize, stream: Handle);

        cuModuleLoadDataEx(
            module: *mut Handle, image: *const u8, count: u32, keys: *const u32, values: *mut usize
        );
        cuModuleUnload(module: Handle);
        cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
        cuModuleGetFunctionCount(count: *mut u32, module: Handle);
        cuModuleEnumerateFunctions(functions: *mut Handle, count: u32, module: Handle);
        cuModuleGetGlobal_v2(
            address: *mut u64, bytes: *mut usize, module: Handle, name: *const c_char
        );
        cuFuncGetName(name: *mut *const c_char, function: Handle);
        cuFuncGetParamInfo(function: Handle, index: usize, offset: *mut usize, bytes: *mut usize);
        cuFuncGetAttribute(value: *mut u32, attribute: u32, function: Handle);
        cuFuncSetAttribute(function: Handle, attribute: u32, value: u32);
        cuOccupancyMaxActiveBlocksPerMultiprocessor(
            blocks: *mut u32, function: Handle, threads: u32, shared_bytes: usize
        );
        cuLaunchKernel(
            function: Handle, grid_x: u32, grid_y: u32, grid_z: u32,
            block_x: u32, block_y: u32, block_z: u32, shared_bytes: u32,
            stream: Handle, parameters: *const *const u8, extra: Pointer
        );
        cuLaunchKernelEx(
            config: *const LaunchConfig, function: Handle,
            parameters: *const *const u8, extra: Pointer
        );

        cuGraphCreate(graph: *mut Handle, flags: u32);
        cuGraphDestroy(graph: Handle);
        cuGraphAddEmptyNode(node: *mut Handle, graph: Handle, after: *const Handle, count: usize);
        cuGraphAddKernelNode_v2(
            node: *mut Handle, graph: Handle, after: *const Handle, count: usize,
            launch: *const KernelNode
        );
        cuGraphAddMemsetNode(
            node: *mut Handle, graph: Handle, after: *const Handle, count: usize,
            fill: *const FillNode, context: Handle
        );
        cuGraphAddMemcpyNode(
            node: *mut Handle, graph: Handle, after: *const Handle, count: usize,
            copy: *const CopyNode, context: Handle
        );
        cuGraphKernelNodeSetAttribute(node: Handle, attribute: u32, value: *const [u32; 16]);
        cuGraphInstantiateWithFlags(executable: *mut Handle, graph: Handle, flags: u64);
        cuGraphExecKernelNodeSetParams_v2(
            executable: Handle, node: Handle, launch: *const KernelNode
        );
        cuGraphExecDestroy(executable: Handle);
        cuGraphLaunch(executable: Handle, stream: Handle);
    }
}

/// The driver, or why it cannot be loaded.
pub fn driver() -> Result<&'static Driver, &'static str> {
    static DRIVER: OnceLock<Result<Driver, String>> = OnceLock::new();
    // SAFETY: that is the driver's name.
    DRIVER.get_or_init(|| unsafe { Driver::load(FILE.as_ref()) }).as_ref().map_err(|it| &**it)
}

/// Identifies a GPU.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The product's name.
    pub name: String,
    /// The same UUID as in Vulkan.
    pub uuid: [u8; 16],
}

impl Driver {
    pub(crate) fn describe(&self, code: u32) -> Option<String> {
        let mut name = std::ptr::null();
        // SAFETY: the answer is a constant string. It is called directly, as it may fail too.
        unsafe { (self.cuGetErrorName?(code, &mut name) == 0).then(|| text(name)) }
    }

    /// Whether the work before an event has ended. Unlike `cuEventQuery`, "not yet" is no error.
    ///
    /// # Safety
    ///
    /// The event is alive.
    pub unsafe fn has_happened(&self, event: Handle) -> Result<bool> {
        // SAFETY: the caller promises the event.
        match self.cuEventQuery.map(|query| unsafe { query(event) }) {
            Some(0) => Ok(true),
            Some(NOT_READY) => Ok(false),
            code => Err(self.failure("cuEventQuery", code)),
        }
    }

    /// Calls `cuInit`, which may be done any number of times.
    pub fn initialize(&self) -> Result<()> {
        // SAFETY: it takes no flags.
        unsafe { self.cuInit(0) }
    }

    /// The newest CUDA that it supports, as major and minor.
    pub fn version(&self) -> Result<(u32, u32)> {
        // SAFETY: it needs no initialization.
        ask(|out| unsafe { self.cuDriverGetVersion(out) }).map(|it| (it / 1000, it % 1000 / 10))
    }

    /// The devices by ordinal. It fails until the driver has been initialized.
    pub fn identities(&self) -> Result<Vec<Identity>> {
        // SAFETY: each call is given room for its answer.
        let identity = |ordinal| unsafe {
            let device = ask(|out| self.cuDeviceGet(out, ordinal))?;
            let mut name = [0; 256];
            self.cuDeviceGetName(&mut name, 255, device)?;
            let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
            Ok(Identity {
                name: name.into(),
                uuid: ask(|out| self.cuDeviceGetUuid_v2(out, device))?,
            })
        };
        // SAFETY: as above.
        (0..ask(|out| unsafe { self.cuDeviceGetCount(out) })?).map(identity).collect()
    }
}
