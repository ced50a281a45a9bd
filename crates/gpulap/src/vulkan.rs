//! Vulkan interop: wrapping the caller's objects, and getting the runtime's.
//!
//! The types are those of [`ash`] 0.38. This module keeps that version.
//!
//! ```
//! use gpulap::vulkan;
//!
//! # if cfg!(not(target_os = "linux")) { return Ok(()); }
//! let device = gpulap::Device::open("vulkan")?;
//! let buffer = device.buffer(256)?;
//! let (whole, start) = vulkan::native_buffer(&buffer)?;
//! assert_eq!(vulkan::native_buffer(&buffer.slice(64..)?)?, (whole, start + 64));
//! # Ok::<(), gpulap::Error>(())
//! ```

use std::any::Any;

pub use ash;
use ash::vk;

use crate::drivers::vulkan::{self, VulkanBuffer, VulkanDevice};
use crate::{Buffer, Device, DeviceOptions, Result};

/// A device's Vulkan objects.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Handles<'a> {
    /// The loader.
    pub entry: &'a ash::Entry,
    /// The instance.
    pub instance: &'a ash::Instance,
    /// The hardware.
    pub physical_device: vk::PhysicalDevice,
    /// The logical device.
    pub device: &'a ash::Device,
}

impl<'a> Handles<'a> {
    /// Collects the objects to [wrap](wrap_device).
    pub fn new(
        entry: &'a ash::Entry,
        instance: &'a ash::Instance,
        physical_device: vk::PhysicalDevice,
        device: &'a ash::Device,
    ) -> Self {
        Self { entry, instance, physical_device, device }
    }
}

impl std::fmt::Debug for Handles<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Handles").field(&self.device.handle()).finish()
    }
}

/// Opens a device on a Vulkan instance and device that the caller owns. They are never destroyed.
///
/// The runtime reads the features, extensions and queues from the create infos. The device needs
/// Vulkan 1.2, timeline semaphores and a queue for compute.
///
/// # Safety
///
/// The objects were created with these infos. They outlive the result and all that is made from it.
/// Until then, the caller uses the device's queues only inside [`with_queue`].
pub unsafe fn wrap_device(
    handles: Handles<'_>,
    instance_info: &vk::InstanceCreateInfo<'_>,
    device_info: &vk::DeviceCreateInfo<'_>,
    options: &DeviceOptions,
) -> Result<Device> {
    let Handles { entry, instance, physical_device, device } = handles;
    // SAFETY: the caller upholds this function's contract.
    let native = unsafe {
        vulkan::wrap_device(
            entry,
            instance,
            instance_info,
            physical_device,
            device,
            device_info,
            options,
        )
    };
    Device::from_native(native?, options)
}

/// Returns a device's Vulkan objects. Do not destroy them.
pub fn handles(device: &Device) -> Result<Handles<'_>> {
    let (entry, instance, physical_device, device) = native(device)?.handles();
    Ok(Handles { entry, instance, physical_device, device })
}

/// Calls `work` with a lane's Vulkan queue and its family, while holding that queue's lock.
///
/// `work` must not use the runtime. To order it after a [`Queue`](crate::Queue)'s operations,
/// [flush](crate::Queue::flush) the queue first.
pub fn with_queue<T>(
    device: &Device,
    lane: usize,
    work: impl FnOnce(vk::Queue, u32) -> T,
) -> Result<T> {
    let lanes = &device.capabilities().lanes;
    let unknown =
        || error!(InvalidArgument, "{device:?} has {} lanes, and no lane {lane}", lanes.len());
    Ok(native(device)?.with_queue(lanes.get(lane).ok_or_else(unknown)?.hardware_queue, work))
}

/// Wraps the first `bytes` of a buffer that the caller owns. `bytes` must be a multiple of 4.
///
/// The result counts as device memory, and is never destroyed. [`detach_buffer`] releases it.
///
/// # Safety
///
/// `buffer` is this device's, has this size at least and this usage, is bound to memory, and is
/// shared with the families of the lanes that will use it. Its usage allows all that it is used
/// for. No other [`Buffer`] of this device has the same memory. It lives until it is detached, or
/// until the result has been dropped and its work has ended.
pub unsafe fn wrap_buffer(
    device: &Device,
    buffer: vk::Buffer,
    bytes: u64,
    usage: vk::BufferUsageFlags,
) -> Result<Buffer> {
    ensure!(bytes.is_multiple_of(4), InvalidArgument, "{bytes} bytes are not a multiple of 4");
    // SAFETY: the caller promises the buffer.
    let wrapped = unsafe { native(device)?.wrap_buffer(buffer, usage) };
    Ok(device.adopt(wrapped, bytes))
}

/// Releases a [wrapped](wrap_buffer) buffer, and returns its handle. Any later use of the buffer,
/// its clones or its slices is an error. This fails while work is pending.
pub fn detach_buffer(buffer: &Buffer) -> Result<vk::Buffer> {
    let (handle, is_wrapped) =
        buffer.with_native("Vulkan", |it: &VulkanBuffer| (it.handle(), it.is_callers()))?;
    buffer.detach_if(is_wrapped).map(|()| handle)
}

/// Returns the underlying Vulkan buffer, and the offset of `buffer` in it.
///
/// The handle is valid until the buffer is dropped or freed.
pub fn native_buffer(buffer: &Buffer) -> Result<(vk::Buffer, u64)> {
    buffer.with_native("Vulkan", |it: &VulkanBuffer| (it.handle(), buffer.offset))
}

fn native(device: &Device) -> Result<&VulkanDevice> {
    let native = (&*device.core().native as &dyn Any).downcast_ref();
    native.ok_or_else(|| error!(InvalidArgument, "{device:?} is not a Vulkan device"))
}
