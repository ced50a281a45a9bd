//! The CUDA driver. It loads CUDA's driver API at run time.
//!
//! A hardware queue is a stream, and its timeline is an event after each batch. No stream waits on
//! a value in memory, because CUDA's scheduler cannot see that dependency and may deadlock.
//! Commands are kept as a list of calls, which are issued one by one or, if reusable, as a graph.
//! The runtime's own kernels are PTX, so that a program with cubins needs no toolkit.

mod buffer;
mod commands;
mod device;
mod encoder;
mod events;
mod fixed_address;
mod gpu;
mod graph;
mod heaps;
mod kernel;
mod module;
mod physical;
mod profile;
mod queue;
mod stream;

use std::sync::Arc;

pub(crate) use buffer::CudaBuffer;
pub(crate) use device::CudaDevice;
use gpulap_cuda::driver::Driver;
pub(crate) use kernel::CudaKernel;

use super::{NativeDevice, NativeDriver};
use crate::{Capabilities, DeviceOptions, Error, Result};

/// The first version of CUDA that can report a kernel's parameters.
const OLDEST_VERSION: (u32, u32) = (12, 4);
const REMEDY: &str = "It needs an NVIDIA GPU and NVIDIA's driver, release 550 or later.";

pub(crate) struct CudaDriver;

impl NativeDriver for CudaDriver {
    fn name(&self) -> &'static str {
        "cuda"
    }

    /// CUDA accepts no WGSL, which a program that names no driver relies on.
    fn is_default(&self) -> bool {
        false
    }

    fn devices(&self) -> Result<Vec<Capabilities>> {
        physical::list_devices(load()?)
    }

    fn open(&self, options: &DeviceOptions) -> Result<Arc<dyn NativeDevice>> {
        let driver = load()?;
        let mut devices = physical::list_devices(driver)?;
        let ordinal = options.choose(&devices)?;
        Ok(Arc::new(CudaDevice::open(driver, ordinal, devices.swap_remove(ordinal), options)?))
    }
}

fn load() -> Result<&'static Driver> {
    let missing = |reason| Error::missing(reason, REMEDY);
    let driver = gpulap_cuda::driver::driver()
        .map_err(|cause| missing(format!("cannot load NVIDIA's driver: {cause}")))?;
    let started = driver.initialize().and_then(|()| driver.version());
    let (major, minor) =
        started.map_err(|cause| missing(format!("NVIDIA's driver does not start: {cause}")))?;
    if (major, minor) < OLDEST_VERSION {
        return Err(missing(format!("NVIDIA's driver is too old, with CUDA {major}.{minor}")));
    }
    Ok(driver)
}
