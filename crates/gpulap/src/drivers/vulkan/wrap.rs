//! Interop with a caller's own Vulkan code.

use std::ffi::{CStr, c_char};
use std::slice;
use std::sync::Arc;

use ash::{ext, vk};

use super::buffer::VulkanBuffer;
use super::device::VulkanDevice;
use super::features::{Extensions, FeatureBits};
use super::gpu::Gpu;
use super::instance::Instance;
use super::setup::Setup;
use crate::drivers::{NativeBuffer, NativeDevice};
use crate::{DeviceOptions, Result};

/// Wraps a device that the caller owns, with the features, extensions and queues that it has.
///
/// # Safety
///
/// The instance and the device were created from these infos, and outlive the result and everything
/// made from it. Meanwhile the caller uses the runtime's queues only through
/// [`VulkanDevice::with_queue`].
pub(crate) unsafe fn wrap_device(
    entry: &ash::Entry,
    instance: &ash::Instance,
    instance_info: &vk::InstanceCreateInfo<'_>,
    physical: vk::PhysicalDevice,
    device: &ash::Device,
    device_info: &vk::DeviceCreateInfo<'_>,
    options: &DeviceOptions,
) -> Result<Arc<dyn NativeDevice>> {
    // SAFETY: the infos are valid, and describe the instance and the device.
    let (instance, bits, extensions, queues) = unsafe {
        let asked = instance_info.p_application_info.as_ref().map_or(0, |it| it.api_version);
        let version = asked.max(vk::API_VERSION_1_0);
        let has_debug_utils = read_names(
            instance_info.pp_enabled_extension_names,
            instance_info.enabled_extension_count,
        )
        .has(ext::debug_utils::NAME);
        (
            Instance::borrowed(entry, instance, version, has_debug_utils, options.validate)?,
            FeatureBits::read(device_info),
            read_names(device_info.pp_enabled_extension_names, device_info.enabled_extension_count),
            array(device_info.p_queue_create_infos, device_info.queue_create_info_count),
        )
    };
    let Some(physical) = instance.devices()?.into_iter().find(|it| it.handle == physical) else {
        return Err(error!(InvalidArgument, "the physical device is not one of the instance's"));
    };
    let mut families = physical.basics.families.clone();
    for (index, family) in (0..).zip(&mut families) {
        let plain = queues.iter().find(|it| it.queue_family_index == index && it.flags.is_empty());
        family.queue_count = plain.map_or(0, |it| it.queue_count);
    }
    let setup = Setup::new(&physical, bits, extensions, &families, options);
    setup.check(&physical)?;
    // SAFETY: the setup was read from what the device was created with.
    let gpu = unsafe { Gpu::new(instance, physical, setup, device.clone(), false, options) };
    // There is only one device to select, but it must still meet the requirements.
    DeviceOptions { selector: Default::default(), ..options.clone() }
        .choose(slice::from_ref(&gpu.capabilities))?;
    Ok(Arc::new(VulkanDevice::new(gpu, options)?))
}

/// # Safety
///
/// There are `count` elements at `first`, which may be null if there are none.
unsafe fn array<'a, T>(first: *const T, count: u32) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    // SAFETY: the caller upholds this function's contract.
    unsafe { slice::from_raw_parts(first, count as usize) }
}

/// # Safety
///
/// The arguments are an [`array()`] of strings.
unsafe fn read_names(first: *const *const c_char, count: u32) -> Extensions {
    // SAFETY: the caller upholds this function's contract.
    unsafe { array(first, count).iter().map(|&name| CStr::from_ptr(name)).collect() }
}

impl VulkanDevice {
    pub(crate) fn handles(
        &self,
    ) -> (&ash::Entry, &ash::Instance, vk::PhysicalDevice, &ash::Device) {
        let Gpu { instance, physical, raw, .. } = &*self.gpu;
        (&instance.entry, &instance.raw, physical.handle, raw)
    }

    /// Calls `borrow` with a hardware queue and its family, while holding the queue's lock.
    pub(crate) fn with_queue<T>(
        &self,
        hardware_queue: usize,
        borrow: impl FnOnce(vk::Queue, u32) -> T,
    ) -> T {
        let queue = &self.queues[hardware_queue];
        let handle = queue.lock();
        borrow(*handle, queue.location.family)
    }

    /// Wraps one of the caller's buffers, which is never destroyed or mapped.
    ///
    /// # Safety
    ///
    /// `buffer` is this device's, was created with `usage`, has memory, and outlives the result.
    pub(crate) unsafe fn wrap_buffer(
        &self,
        buffer: vk::Buffer,
        usage: vk::BufferUsageFlags,
    ) -> Box<dyn NativeBuffer> {
        // SAFETY: the caller upholds this function's contract.
        Box::new(unsafe { VulkanBuffer::wrap(&self.gpu, buffer, usage) })
    }
}
