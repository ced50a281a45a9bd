//! The Vulkan driver. It needs Vulkan 1.2, and loads the system's loader on first use.
//!
//! Every object is held in an [`Owned`](gpu::Owned), which keeps the device and its instance alive,
//! so handles may be dropped in any order.

mod buffer;
mod commands;
mod conv;
mod descriptors;
mod device;
mod encoder;
mod external;
mod features;
mod gpu;
mod heaps;
mod image;
mod instance;
mod kernel;
mod physical;
mod pipeline;
mod profile;
mod queue;
mod queue_plan;
mod sampler;
mod scratch;
mod setup;
mod sparse;
#[cfg(test)]
mod tests;
mod timestamps;
mod wrap;

use std::sync::Arc;

pub(crate) use buffer::VulkanBuffer;
pub(crate) use device::VulkanDevice;
use gpu::Gpu;
use instance::Instance;
use physical::Physical;
use setup::Setup;
pub(crate) use wrap::wrap_device;

use super::{NativeDevice, NativeDriver, downcast};
use crate::{Capabilities, DeviceOptions, Features, Result};

const NAME: &str = "vulkan";

/// The features that need no Vulkan feature or extension.
const ALWAYS: Features = Features::TEXEL_BUFFERS
    .union(Features::TIMESTAMPS)
    .union(Features::KERNEL_BINARIES)
    .union(Features::BINDING_ARRAYS)
    .union(Features::IMAGES)
    .union(Features::INDIRECT_DISPATCH);

pub(crate) struct VulkanDriver;

impl NativeDriver for VulkanDriver {
    fn name(&self) -> &'static str {
        NAME
    }

    fn devices(&self) -> Result<Vec<Capabilities>> {
        Ok(Instance::new(false)?.devices()?.iter().map(Physical::offers).collect())
    }

    fn open(&self, options: &DeviceOptions) -> Result<Arc<dyn NativeDevice>> {
        let instance = Instance::new(options.validate)?;
        let mut devices = instance.devices()?;
        let offers: Vec<_> = devices.iter().map(Physical::offers).collect();
        let physical = devices.swap_remove(options.choose(&offers)?);
        let setup = Setup::choose(&physical, options);
        setup.check(&physical)?;
        let gpu = Gpu::create(instance, physical, setup, options)?;
        Ok(Arc::new(VulkanDevice::new(gpu, options)?))
    }
}
