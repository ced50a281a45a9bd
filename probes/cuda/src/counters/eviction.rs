//! Evicts the program's data from the L2 cache, by reading more than the cache holds.
//!
//! That is done before a reading that takes one pass, since CUPTI before 13.4 cannot do it.

use std::ops::Range;
use std::{panic, thread};

use gpulap_cuda::cupti::activity::Activity;
use gpulap_cuda::driver::{Driver, Handle};
use gpulap_cuda::eviction::{self, CACHE_SIZES, SYMBOL};
use gpulap_cuda::inspect::{RELAXED, inspector};
use gpulap_cuda::{Result, ask};
use gpulap_trace::host::now_ns;
use parking_lot::Mutex;

use super::IS_IN_CALLBACK;
use crate::Probe;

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
        let bytes = eviction::bytes(driver)?;
        let address = self.allocate(driver, bytes)?;
        // SAFETY: the memory is large enough.
        let launched = unsafe { eviction::read(driver, address, bytes) };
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
