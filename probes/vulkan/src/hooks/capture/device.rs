//! Setting a device up for capturing, and closing it.

use std::ffi::CStr;
use std::sync::Arc;

use ash::vk::{self, Handle};
use ash::{ext, khr};
use gpulap_capture::Origin;
use gpulap_debugger::Target;
use gpulap_probe_common::capture::CaptureRequest;
use gpulap_producer::guard;
use gpulap_vulkan_timing::Capabilities;
use parking_lot::Mutex;

use super::{Allocator, Next};
use crate::capture::{self, Capturer, Copier, External, HostMemory, SnapshotQueue};
use crate::device::Device;
use crate::hooks::table;

/// Whether the copy kernel's features can be enabled beside a program's extensions.
///
/// # Safety
///
/// `physical` belongs to `instance`, and `capabilities` are its own.
pub unsafe fn can_have_addresses(
    instance: &ash::Instance,
    physical: vk::PhysicalDevice,
    capabilities: &Capabilities,
    extensions: &[&CStr],
) -> bool {
    let version = capabilities.api_version;
    if version < vk::API_VERSION_1_1 || extensions.contains(&ext::buffer_device_address::NAME) {
        return false;
    }
    // SAFETY: the caller promises the handles, and the structure is chained only if it is known.
    unsafe {
        let offered = instance.enumerate_device_extension_properties(physical).unwrap_or_default();
        let mut names = offered.iter().flat_map(|it| it.extension_name_as_c_str());
        if version < vk::API_VERSION_1_2 && !names.any(|it| it == khr::buffer_device_address::NAME)
        {
            return false;
        }
        let mut addresses = vk::PhysicalDeviceBufferDeviceAddressFeatures::default();
        let mut all = vk::PhysicalDeviceFeatures2::default().push_next(&mut addresses);
        instance.get_physical_device_features2(physical, &mut all);
        all.features.shader_int64 == vk::TRUE && addresses.buffer_device_address == vk::TRUE
    }
}

/// `memory` is present if the copy kernel's features are enabled.
///
/// # Safety
///
/// `lookup` returns the next layer's command of that name, if anything.
pub unsafe fn new_capturer(
    request: &'static CaptureRequest,
    capabilities: &Capabilities,
    extensions: &[&CStr],
    memory: Option<HostMemory>,
    target: Target,
    lookup: impl Fn(&CStr) -> vk::PFN_vkVoidFunction,
) -> Capturer {
    capture::note_device(request);
    let addresses = memory.as_ref().map(|memory| memory.device.clone());
    let is_software = capabilities.device_type == vk::PhysicalDeviceType::CPU;
    let jobs = request.all().count() as u32;
    let copier = match memory.and_then(|it| guard(|| Copier::new(it, jobs, is_software))) {
        Some(Ok(copier)) => Ok(Arc::new(copier)),
        Some(Err(error)) => Err(format!("gpulap's copy kernel could not be set up ({error:?})")),
        None => {
            Err("capturing needs VK_KHR_buffer_device_address and 64-bit integers on a single \
                     GPU, and its device cannot be opened so"
                .into())
        }
    };
    Capturer {
        // SAFETY: the caller promises this, and each hook is listed under its own name.
        next: unsafe { Next::load(|name| lookup(name).map(|it| table::hook(name).unwrap_or(it))) },
        request,
        addresses,
        origin: Origin {
            api: "vulkan".into(),
            device: capabilities.name.clone(),
            driver: capabilities.driver.clone(),
            pid: std::process::id(),
            ..Origin::default()
        },
        extensions: extensions.iter().map(|name| name.to_string_lossy().into()).collect(),
        resources: Mutex::default(),
        descriptors: Mutex::default(),
        descriptor_buffers: Mutex::default(),
        at_close: Mutex::default(),
        copier: Mutex::new(copier),
        snapshots: SnapshotQueue::start(),
        external: request.external.then(|| External::new(request, target)),
    }
}

pub unsafe extern "system" fn destroy_device(handle: vk::Device, allocator: Allocator<'_>) {
    if !handle.is_null() {
        // SAFETY: the arguments are the program's, which has finished with the device.
        unsafe {
            let device = Device::of(handle);
            // A forked child that runs its parent's destructors has none of our threads.
            if device.capturer().origin.pid == std::process::id() {
                guard(|| device.capturer().close());
            }
            (device.capturer().next.destroy_device)(handle, allocator);
        }
    }
}
