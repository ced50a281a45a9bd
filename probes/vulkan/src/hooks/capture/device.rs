//! A capturing device's life: its kernels, its submissions, and the waits for them.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use ash::vk::{self, Handle};
use ash::{ext, khr};
use gpulap_capture::Origin;
use gpulap_debugger::Target;
use gpulap_probe_common::capture::Wanted;
use gpulap_probe_common::guard;
use gpulap_vulkan_timing::Capabilities;
use parking_lot::Mutex;

use super::{Allocator, Next, note_after};
use crate::batch::Batch;
use crate::capture::{self, Capturer, Copier, External, Flights, HostMemory, Original};
use crate::device::Device;
use crate::hooks::table;
use crate::{chain, raw};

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
    wanted: &'static Wanted,
    capabilities: &Capabilities,
    extensions: &[&CStr],
    memory: Option<HostMemory>,
    target: Target,
    lookup: impl Fn(&CStr) -> vk::PFN_vkVoidFunction,
) -> Capturer {
    capture::note_device(wanted);
    let addresses = memory.as_ref().map(|memory| memory.device.clone());
    let is_software = capabilities.device_type == vk::PhysicalDeviceType::CPU;
    let copier = match memory.and_then(|it| guard(|| Copier::new(it, wanted.count, is_software))) {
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
        wanted,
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
        copier: Mutex::new(copier),
        flights: Flights::start(),
        external: wanted.external.then(|| External::new(wanted, target)),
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

/// # Safety
///
/// `chain` is that of the kernel's stage.
unsafe fn note_subgroup_size(kernel: Option<Arc<Original>>, chain: *const c_void) {
    type Required<'a> = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo<'a>;
    // SAFETY: the caller promises a valid chain.
    if let Some((kernel, required)) = kernel.zip(unsafe { chain::find::<Required<'_>>(chain) }) {
        let _ = kernel.subgroup_size.set(required.required_subgroup_size);
    }
}

pub unsafe extern "system" fn create_compute_pipelines(
    handle: vk::Device,
    cache: vk::PipelineCache,
    count: u32,
    infos: *const vk::ComputePipelineCreateInfo<'_>,
    allocator: Allocator<'_>,
    out: *mut vk::Pipeline,
) -> vk::Result {
    // SAFETY: the arguments are the program's. Whatever the result, all of `out` is written.
    unsafe {
        let device = Device::of(handle);
        let next = device.capturer().next.create_compute_pipelines;
        let result = next(handle, cache, count, infos, allocator, out);
        for (info, &pipeline) in raw::array(infos, count).iter().zip(raw::array(out, count)) {
            note_subgroup_size(device.objects.pipelines.original(pipeline), info.stage.p_next);
        }
        result
    }
}

pub unsafe extern "system" fn create_shaders(
    handle: vk::Device,
    count: u32,
    infos: *const vk::ShaderCreateInfoEXT<'_>,
    allocator: Allocator<'_>,
    out: *mut vk::ShaderEXT,
) -> vk::Result {
    // SAFETY: the arguments are the program's. Whatever the result, all of `out` is written.
    unsafe {
        let device = Device::of(handle);
        let result = (device.capturer().next.create_shaders)(handle, count, infos, allocator, out);
        for (info, &shader) in raw::array(infos, count).iter().zip(raw::array(out, count)) {
            let kernel = device.objects.shaders.read(shader, |kernel| kernel.original.clone());
            note_subgroup_size(kernel.flatten(), info.p_next);
        }
        result
    }
}

macro_rules! submit_hooks {
    ($($hook:ident($batch:ident);)*) => {$(
        pub unsafe extern "system" fn $hook(
            queue: vk::Queue,
            count: u32,
            batches: *const vk::$batch<'_>,
            fence: vk::Fence,
        ) -> vk::Result {
            // SAFETY: the arguments are the program's.
            unsafe {
                let device = Device::of(queue);
                let capturer = device.capturer();
                let items = raw::array(batches, count).iter().flat_map(|batch| batch.items());
                let buffers = items.map(vk::$batch::buffer);
                let armed = guard(|| capturer.arm(buffers.clone())).unwrap_or_default();
                let result = (capturer.next.$hook)(queue, count, batches, fence);
                if result != vk::Result::SUCCESS {
                    guard(|| capturer.disarm(buffers, &armed));
                }
                guard(|| capturer.external.as_ref().map(External::after_submit));
                result
            }
        }
    )*};
}

submit_hooks! {
    queue_submit(SubmitInfo);
    queue_submit2(SubmitInfo2);
}

note_after! {
    queue_wait_idle(queue: vk::Queue) => |capturer| capturer.flights.catch_up();
    device_wait_idle(handle: vk::Device) => |capturer| capturer.flights.catch_up();
    get_fence_status(handle: vk::Device, fence: vk::Fence) => |capturer| capturer.flights.catch_up();
    wait_for_fences(
        handle: vk::Device, count: u32, fences: *const vk::Fence, all: vk::Bool32, timeout: u64,
    ) => |capturer| capturer.flights.catch_up();
    wait_semaphores(handle: vk::Device, info: *const vk::SemaphoreWaitInfo<'_>, timeout: u64)
        => |capturer| capturer.flights.catch_up();
}
