//! Evicts the program's data from the L2 cache, by reading more than the cache holds.
//!
//! That is done before a reading that takes one pass, since CUPTI before 13.4 cannot do it.

use std::ffi::CStr;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::{panic, thread};

use gpulap_cuda::cupti::activity::Activity;
use gpulap_cuda::driver::{Driver, Handle};
use gpulap_cuda::inspect::{RELAXED, inspector};
use gpulap_cuda::{Result, ask};
use gpulap_trace::host::now_ns;
use parking_lot::Mutex;

use super::IS_IN_CALLBACK;
use crate::Probe;

const PTX: &str = concat!(include_str!("eviction.ptx"), "\0");
const SYMBOL: &CStr = c"gpulap_evict";
const BLOCK_THREADS: u32 = 256;
const BLOCK_BYTES: usize = 4096;

/// The cache does not always replace its oldest line, so this many times its size is read.
const CACHE_SIZES: usize = 4;

/// `CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE`.
const L2_BYTES: u32 = 38;
/// `CU_STREAM_NON_BLOCKING`.
const NON_BLOCKING: u32 = 1;

/// The memory that was read. It is kept until the launch has been measured, since the driver may
/// write to memory that is freed.
#[derive(Clone, Copy)]
pub struct Evicted {
    context: Handle,
    address: u64,
}

#[derive(Default)]
pub struct Evictions {
    /// Each address that we have allocated, and when it was ours.
    allocations: Mutex<Vec<(u64, Range<u64>)>>,
}

impl Evictions {
    /// Waits for a stream, and then evicts. Give the result to [`Self::release`].
    pub fn evict(&self, probe: &Probe, context: Handle, stream: Handle) -> Option<Evicted> {
        let driver = probe.driver;
        // SAFETY: the driver is about to be given the same stream.
        let idle = unsafe { driver.cuStreamSynchronize(stream) };
        let evicted =
            idle.and_then(|()| on_helper_thread(driver, context, || self.read_memory(driver)));
        let warn = |error: &_| {
            let text = format!(
                "The L2 cache could not be emptied before a measured launch ({error}), so its DRAM \
                 bytes may be too low. That needs free device memory of {CACHE_SIZES} times its size."
            );
            probe.session.sink.warn_of("cuda eviction", text);
        };
        evicted.inspect_err(warn).ok().map(|address| Evicted { context, address })
    }

    pub fn release(&self, probe: &Probe, evicted: Option<Evicted>) {
        if let Some(Evicted { context, address }) = evicted {
            // That fails only in a context that is lost.
            let _ = on_helper_thread(probe.driver, context, || self.free(probe.driver, address));
        }
    }

    pub fn have_caused(&self, activity: &Activity) -> bool {
        match activity {
            Activity::Memory(event) => {
                let allocations = self.allocations.lock();
                allocations
                    .iter()
                    .any(|(address, ns)| *address == event.address && ns.contains(&event.ns))
            }
            _ => super::is_kernel(activity, SYMBOL),
        }
    }

    /// Returns the address of the memory that was read.
    fn read_memory(&self, driver: &Driver) -> Result<u64> {
        // SAFETY: the answers are numbers.
        let cache_bytes = unsafe {
            let device = ask(|out| driver.cuCtxGetDevice(out))?;
            ask(|out| driver.cuDeviceGetAttribute(out, L2_BYTES, device))?
        };
        let blocks = (CACHE_SIZES * cache_bytes as usize).div_ceil(BLOCK_BYTES);
        let address = self.allocate(driver, blocks * BLOCK_BYTES)?;
        // SAFETY: the memory is large enough.
        let launched = unsafe { run_kernel(driver, address, blocks as u32) };
        launched.inspect_err(|_| _ = self.free(driver, address)).map(|()| address)
    }

    fn allocate(&self, driver: &Driver, bytes: usize) -> Result<u64> {
        // The lock keeps the allocation's record from being examined before its address is known.
        let mut allocations = self.allocations.lock();
        let began_ns = now_ns();
        // SAFETY: the answer is a number.
        let address = ask(|out| unsafe { driver.cuMemAlloc_v2(out, bytes) })?;
        allocations.push((address, began_ns..u64::MAX));
        Ok(address)
    }

    fn free(&self, driver: &Driver, address: u64) -> Result<()> {
        // SAFETY: the memory is ours, and its kernel has ended.
        let freed = unsafe { driver.cuMemFree_v2(address) };
        if let Some((_, ns)) = self.allocations.lock().iter_mut().rfind(|it| it.0 == address) {
            ns.end = now_ns();
        }
        freed
    }
}

/// # Safety
///
/// There is device memory for that many blocks at the address.
unsafe fn run_kernel(driver: &Driver, address: u64, blocks: u32) -> Result<()> {
    let parameters = [(&raw const address).cast::<u8>()];
    // SAFETY: the code is terminated, and the module and the stream outlive the kernel.
    unsafe {
        let module =
            ask(|out| driver.cuModuleLoadDataEx(out, PTX.as_ptr(), 0, null(), null_mut()))?;
        let run = |stream| {
            let function = ask(|out| driver.cuModuleGetFunction(out, module, SYMBOL.as_ptr()))?;
            let parameters = parameters.as_ptr();
            driver.cuLaunchKernel(
                function,
                blocks,
                1,
                1,
                BLOCK_THREADS,
                1,
                1,
                0,
                stream,
                parameters,
                null_mut(),
            )?;
            driver.cuStreamSynchronize(stream)
        };
        let outcome = ask(|out| driver.cuStreamCreate(out, NON_BLOCKING))
            .and_then(|stream| run(stream).and(driver.cuStreamDestroy_v2(stream)));
        outcome.and(driver.cuModuleUnload(module))
    }
}

/// Calls the driver from another thread, since CUPTI does not support that inside a callback.
fn on_helper_thread<T: Send>(
    driver: &Driver,
    context: Handle,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let in_context = || {
        // Our own launch is neither measured nor blocked by the launch lock.
        IS_IN_CALLBACK.set(true);
        // SAFETY: the context is that of a launch under way, and the thread is our own.
        unsafe {
            // Otherwise an allocation would invalidate the graphs that other threads are recording.
            if let Ok(inspector) = inspector() {
                inspector.cuThreadExchangeStreamCaptureMode(&mut { RELAXED })?;
            }
            driver.cuCtxPushCurrent_v2(context)?;
        }
        work()
    };
    thread::scope(|scope| scope.spawn(in_context).join())
        .unwrap_or_else(|it| panic::resume_unwind(it))
}
