//! Commands as a list of CUDA calls, and their submission to a stream.

use std::ffi::CString;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;

use gpulap_cuda::driver::{Driver, Handle, LaunchConfig};
use gpulap_cuda::nvtx;
use smallvec::SmallVec;

use super::graph::Graph;
use super::heaps::Suballocation;
use super::kernel::Function;
use crate::drivers::journal::LoggedCommand;
use crate::drivers::{NativeCommands, NativeProfiler};

#[derive(Default)]
pub(super) struct CudaCommands {
    /// The name of the NVTX range, if an NVIDIA profiler is attached.
    pub name: Option<CString>,
    pub is_reusable: bool,
    pub calls: SmallVec<[Call; 1]>,
    pub functions: SmallVec<[Arc<Function>; 2]>,
    /// The parameter blocks of all launches.
    pub blocks: SmallVec<[u8; 64]>,
    pub profiler: Option<Arc<dyn NativeProfiler>>,
    /// Under a profile, each of the runtime's commands with its range of `calls`.
    pub log: Vec<(LoggedCommand, Range<usize>)>,
    /// The graph that is launched in place of the calls.
    pub graph: Option<Graph>,
    /// The memory that holds the data of updates and the timestamps.
    pub own: Vec<Suballocation>,
}

impl NativeCommands for CudaCommands {
    fn are_self_contained(&self) -> bool {
        true
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Call {
    /// `count` aligned units of 1 or 4 bytes.
    Fill {
        target: u64,
        unit: u32,
        count: usize,
        value: u32,
    },
    Copy {
        source: u64,
        target: u64,
        bytes: usize,
    },
    Launch(Launch),
    Barrier,
    BeginLabel(CString),
    EndLabel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Launch {
    pub function: usize,
    pub grid: [u32; 3],
    /// The offset of the launch's parameters in `blocks`.
    pub at: usize,
    pub repeats: u32,
}

impl CudaCommands {
    /// Issues some of the calls on a stream, which runs them in order.
    ///
    /// # Safety
    ///
    /// The context is current, and all that the calls use lives until the stream has run them.
    pub unsafe fn issue(
        &self,
        driver: &Driver,
        stream: Handle,
        calls: &[Call],
    ) -> gpulap_cuda::Result<()> {
        // SAFETY: the calls were valid when they were encoded, and the caller promises the rest.
        calls.iter().try_for_each(|call| unsafe {
            match *call {
                Call::Launch(launch) => return self.launch(driver, stream, launch),
                Call::Fill { target, unit: 1, count, value } => {
                    driver.cuMemsetD8Async(target, value as u8, count, stream)?;
                }
                Call::Fill { target, count, value, .. } => {
                    driver.cuMemsetD32Async(target, value, count, stream)?;
                }
                Call::Copy { source, target, bytes } => {
                    driver.cuMemcpyAsync(target, source, bytes, stream)?;
                }
                Call::Barrier => {}
                Call::BeginLabel(ref text) => nvtx::tool().into_iter().for_each(|it| it.push(text)),
                Call::EndLabel => nvtx::tool().into_iter().for_each(nvtx::Tool::pop),
            }
            Ok(())
        })
    }

    /// # Safety
    ///
    /// As for [`Self::issue`].
    #[inline]
    unsafe fn launch(
        &self,
        driver: &Driver,
        stream: Handle,
        launch: Launch,
    ) -> gpulap_cuda::Result<()> {
        let function = &*self.functions[launch.function];
        let pointers = pointers(function, &self.blocks[launch.at..]);
        let config = LaunchConfig {
            grid: launch.grid,
            block: function.interface.source.workgroup_size,
            shared_bytes: function.dynamic_shared_bytes,
            stream,
            attributes: function.attributes.as_ptr(),
            attribute_count: function.attributes.len() as u32,
        };
        // SAFETY: there is a pointer for each parameter, and the caller promises the rest.
        (0..launch.repeats).try_for_each(|_| unsafe {
            driver.cuLaunchKernelEx(&config, function.raw, pointers.as_ptr(), null_mut())
        })
    }
}

/// Returns a pointer to each of a function's parameters in a block.
#[inline]
pub(super) fn pointers(function: &Function, block: &[u8]) -> SmallVec<[*const u8; 16]> {
    let mut pointers = SmallVec::new();
    for range in &function.interface.parameters {
        pointers.push(block[range.start as usize..range.end as usize].as_ptr());
    }
    pointers
}

/// Converts a label to the string that NVTX takes.
pub(super) fn label(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}
