//! The Vulkan calls that wgpu does not offer.

use std::ffi::CString;

use ash::ext::debug_utils;
use ash::vk::{self, Handle};
use gpulap_debugger::Target;
use wgpu::{Adapter, Backend, Buffer, Device, InstanceFlags, hal};

use super::host_memory::HalBuffer;
use crate::{DeviceOptions, KernelFormat};

pub type Api = wgpu::hal::api::Vulkan;

pub const NAME: &str = "wgpu";
pub const BACKEND: Backend = Backend::Vulkan;
pub const FLAGS: InstanceFlags = InstanceFlags::empty();
pub const FORMAT: Option<KernelFormat> = None;
pub const MAX_QUERY_SETS: usize = 512;
/// Vulkan does not need this, but it makes CI test the path that Metal takes.
pub const RESOLVES_LATE: bool = true;
pub const NO_DEVICE: &str = "wgpu found no Vulkan device";
pub const REMEDY: &str = "Install your GPU's Vulkan driver, or mesa-vulkan-drivers for lavapipe";

pub fn prepare(_: &DeviceOptions) {}

pub fn memory_bytes(adapter: &Adapter) -> Option<u64> {
    // SAFETY: the adapter is live, and is only queried.
    let memory = unsafe {
        let adapter = adapter.as_hal::<Api>()?;
        let instance = adapter.shared_instance().raw_instance();
        instance.get_physical_device_memory_properties(adapter.raw_physical_device())
    };
    let heaps = memory.memory_heaps_as_slice().iter();
    heaps
        .filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL))
        .map(|heap| heap.size)
        .max()
}

/// wgpu does not enable the extension for calibrated timestamps.
pub fn calibrate(_: &Device) -> Option<u64> {
    None
}

pub fn removal_reason(_: &Device) -> Option<String> {
    None
}

/// Returns another handle to `buffer`. Destroying the handle frees nothing, and calls `on_drop`.
///
/// # Safety
///
/// `buffer` lives until `on_drop` is called.
pub unsafe fn alias(buffer: &HalBuffer, _: u64, on_drop: hal::DropCallback) -> HalBuffer {
    // SAFETY: the caller promises that the handle outlives the alias.
    unsafe { HalBuffer::from_raw_externally_owned(buffer.raw_handle(), on_drop) }
}

pub fn name_buffer(device: &Device, buffer: &Buffer, name: &str) {
    // SAFETY: the device and the buffer are live, and the naming extension is enabled.
    unsafe {
        let (Some(device), Some(buffer)) = (device.as_hal::<Api>(), buffer.as_hal::<Api>()) else {
            return;
        };
        let instance = device.shared_instance();
        if let (true, Ok(name)) =
            (instance.extensions().contains(&debug_utils::NAME), CString::new(name))
        {
            let info =
                vk::DebugUtilsObjectNameInfoEXT::default().object_handle(buffer.raw_handle());
            let utils = debug_utils::Device::new(instance.raw_instance(), device.raw_device());
            let _ = utils.set_debug_utils_object_name(&info.object_name(&name));
        }
    }
}

pub fn debugger_target(device: &Device) -> Option<Target> {
    // SAFETY: the instance lives as long as the device.
    unsafe {
        let instance = device.as_hal::<Api>()?.shared_instance().raw_instance().handle();
        Some(Target::vulkan(instance.as_raw() as _))
    }
}
