//! Empties the L2 cache of the current context's device, by reading more than it holds.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use crate::driver::{Driver, Handle};
use crate::{Result, ask};

const PTX: &str = concat!(include_str!("eviction.ptx"), "\0");
/// The symbol of the kernel that reads.
pub const SYMBOL: &CStr = c"gpulap_evict";
const BLOCK_THREADS: u32 = 256;
const BLOCK_BYTES: usize = 4096;

/// The cache does not always replace its oldest line, so this many times its size is read.
pub const CACHE_SIZES: usize = 4;

/// `CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE`.
const L2_BYTES: u32 = 38;
/// `CU_STREAM_NON_BLOCKING`.
const NON_BLOCKING: u32 = 1;

/// How much memory must be read.
pub fn bytes(driver: &Driver) -> Result<usize> {
    // SAFETY: the answers are numbers.
    let cache_bytes = unsafe {
        let device = ask(|out| driver.cuCtxGetDevice(out))?;
        ask(|out| driver.cuDeviceGetAttribute(out, L2_BYTES, device))?
    };
    Ok((CACHE_SIZES * cache_bytes as usize).next_multiple_of(BLOCK_BYTES))
}

/// The kernel, in the context that was current when it was loaded.
#[derive(Debug)]
pub struct Reader {
    module: Handle,
}

impl Reader {
    /// Loads it into the current context.
    pub fn load(driver: &Driver) -> Result<Self> {
        // SAFETY: the code is terminated.
        let module = ask(|out| unsafe {
            driver.cuModuleLoadDataEx(out, PTX.as_ptr(), 0, null(), null_mut())
        })?;
        Ok(Self { module })
    }

    /// Reads memory, and waits for that.
    ///
    /// # Safety
    ///
    /// Its context is current, and has the stream and this many bytes at the address.
    pub unsafe fn read(
        &self,
        driver: &Driver,
        stream: Handle,
        address: u64,
        bytes: usize,
    ) -> Result<()> {
        let (blocks, parameters) =
            ((bytes / BLOCK_BYTES) as u32, [(&raw const address).cast::<u8>()]);
        // SAFETY: the caller promises the memory and the stream.
        unsafe {
            let function =
                ask(|out| driver.cuModuleGetFunction(out, self.module, SYMBOL.as_ptr()))?;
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
                parameters.as_ptr(),
                null_mut(),
            )?;
            driver.cuStreamSynchronize(stream)
        }
    }

    /// Unloads it from its context, which is current.
    pub fn unload(self, driver: &Driver) -> Result<()> {
        // SAFETY: each read has waited for its kernel.
        unsafe { driver.cuModuleUnload(self.module) }
    }
}

/// Reads memory once, on a stream of its own.
///
/// # Safety
///
/// The device has this many bytes at the address.
pub unsafe fn read(driver: &Driver, address: u64, bytes: usize) -> Result<()> {
    let reader = Reader::load(driver)?;
    // SAFETY: the stream outlives the kernel, and the caller promises the memory.
    let outcome = unsafe {
        ask(|out| driver.cuStreamCreate(out, NON_BLOCKING)).and_then(|stream| {
            reader.read(driver, stream, address, bytes).and(driver.cuStreamDestroy_v2(stream))
        })
    };
    outcome.and(reader.unload(driver))
}
