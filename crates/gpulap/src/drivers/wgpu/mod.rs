//! The driver over wgpu: Direct3D 12 on Windows, Metal on Apple's systems, and Vulkan elsewhere, so
//! that CI tests all of it except `native`, `resource` and `views`.
//!
//! wgpu tracks whole buffers, places its own barriers and runs a command buffer once. So commands
//! are kept as steps, which are encoded again for each submission.

mod buffer;
mod commands;
mod device;
mod encoder;
mod gpu;
mod host_memory;
mod image;
mod kernel;
#[cfg_attr(windows, path = "native/d3d12.rs")]
#[cfg_attr(target_vendor = "apple", path = "native/metal.rs")]
#[cfg_attr(not(any(windows, target_vendor = "apple")), path = "native/vulkan.rs")]
mod native;
mod physical;
mod profile;
mod progress;
mod queue;
mod recorder;
#[cfg(windows)]
mod resource;
mod timestamps;
mod transfer;
#[cfg(windows)]
mod views;

use std::sync::Arc;

pub(crate) use buffer::WgpuBuffer;
pub(crate) use device::WgpuDevice;
use pollster::block_on;
use wgpu::{Adapter, InstanceFlags};

use super::{NativeDevice, NativeDriver};
use crate::{Capabilities, DeviceOptions, Error, Result};

pub(crate) struct WgpuDriver;

impl NativeDriver for WgpuDriver {
    fn name(&self) -> &'static str {
        native::NAME
    }

    /// Over Vulkan, this driver offers nothing that the Vulkan driver lacks.
    fn is_default(&self) -> bool {
        native::BACKEND != wgpu::Backend::Vulkan
    }

    fn devices(&self) -> Result<Vec<Capabilities>> {
        Ok(offers(&adapters(&DeviceOptions::default())?))
    }

    fn open(&self, options: &DeviceOptions) -> Result<Arc<dyn NativeDevice>> {
        native::prepare(options);
        let adapters = adapters(options)?;
        let ordinal = options.choose(&offers(&adapters))?;
        let adapter = &adapters[ordinal];
        let name = options.name.clone().unwrap_or_else(|| adapter.get_info().name);
        let queue_name = format!("{name}: queue 0");
        let mut descriptor = wgpu::DeviceDescriptor {
            label: Some(&*name),
            required_features: physical::wanted(adapter, options),
            required_limits: adapter.limits(),
            ..Default::default()
        };
        descriptor.default_queue.label = Some(&queue_name);
        let opened = block_on(adapter.request_device(&descriptor));
        let opened = opened.map_err(|cause| error!(Driver, "cannot open {name}: {cause}"))?;
        Ok(Arc::new(WgpuDevice::new(adapter, ordinal, opened, options, true)?))
    }
}

fn adapters(options: &DeviceOptions) -> Result<Vec<Adapter>> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.backends = native::BACKEND.into();
    descriptor.flags = native::FLAGS;
    descriptor.flags.set(InstanceFlags::VALIDATION, options.validate);
    // Over Vulkan, validation messages arrive only with the debug flag.
    let wants_messages = options.validate && native::BACKEND == wgpu::Backend::Vulkan;
    descriptor.flags.set(InstanceFlags::DEBUG, options.shader_debug_info || wants_messages);
    let instance = wgpu::Instance::new(descriptor);
    let mut adapters = block_on(instance.enumerate_adapters(native::BACKEND.into()));
    adapters.retain(|adapter| adapter.features().contains(physical::ESSENTIAL));
    if adapters.is_empty() {
        return Err(Error::missing(native::NO_DEVICE, native::REMEDY));
    }
    Ok(adapters)
}

fn offers(adapters: &[Adapter]) -> Vec<Capabilities> {
    let offer = |(ordinal, adapter): (usize, &Adapter)| {
        // Only an open queue reports the length of a tick.
        physical::capabilities(adapter, ordinal, adapter.features(), &adapter.limits(), None)
    };
    adapters.iter().enumerate().map(offer).collect()
}
