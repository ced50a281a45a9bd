//! Creating and destroying devices.

use ash::vk::{self, Handle};
use gpulap_probe_common::replace::wanted;
use gpulap_producer::guard;
use gpulap_vulkan_timing::Enabled;

use super::device_plan::Plan;
use super::instance::Instance;
use super::typed;
use crate::command_buffer::CommandBuffer;
use crate::device::DEVICES;
use crate::features::Request;
use crate::kernel::enabled_capabilities;
use crate::loader::{DispatchKey, NextLayer};

pub unsafe extern "system" fn create_device(
    physical: vk::PhysicalDevice,
    info: *const vk::DeviceCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    out: *mut vk::Device,
) -> vk::Result {
    // SAFETY: the arguments are valid and come from the loader. `out` is read only after success.
    unsafe {
        let info = &*info;
        let layer = NextLayer::find(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO);
        let (Some(instance), Some(layer)) = (Instance::of(physical), layer) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let create =
            (layer.get_instance_proc_addr)(instance.next.handle(), c"vkCreateDevice".as_ptr());
        let (Some(create), Some(get_proc_addr)) =
            (typed::<vk::PFN_vkCreateDevice>(create), layer.get_device_proc_addr)
        else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };

        let mut plan = Plan::new(&instance, physical, info);
        let mut result = vk::Result::ERROR_INITIALIZATION_FAILED;
        if plan.enabled != Enabled::default() || plan.addresses || wanted().is_some() {
            layer.advance();
            let request = guard(|| {
                Request::new(
                    &instance.next,
                    physical,
                    info,
                    &plan.capabilities,
                    plan.enabled,
                    plan.addresses,
                )
                .ok()
            });
            if let Some(request) = request.flatten() {
                if let Some(spare) = &plan.spare_queue {
                    result = create(physical, &spare.added_to(request.info()), allocator, out);
                }
                if result != vk::Result::SUCCESS {
                    plan.spare_queue = None;
                    layer.advance();
                    result = create(physical, &request.info(), allocator, out);
                }
                plan.shader_capabilities = enabled_capabilities(&request.info());
                plan.added_extensions = request.added;
            }
            if result != vk::Result::SUCCESS {
                plan.give_up_features(result);
            }
        }
        if result != vk::Result::SUCCESS {
            layer.advance();
            result = create(physical, info, allocator, out);
            plan.shader_capabilities = enabled_capabilities(info);
        }
        if result == vk::Result::SUCCESS {
            plan.into_device(&instance, *out, get_proc_addr, info).register();
        }
        result
    }
}

pub unsafe extern "system" fn destroy_device(
    handle: vk::Device,
    allocator: *const vk::AllocationCallbacks<'_>,
) {
    if handle.is_null() {
        return;
    }
    // SAFETY: the device is live until the next layer destroys it.
    let Some(device) = DEVICES.remove(unsafe { DispatchKey::of(handle) }) else { return };
    guard(|| {
        // SAFETY: the program has finished with the device and its queues, and this runs only
        // once no collector uses the timer.
        let destroy = || unsafe {
            device.timer.stop();
            device.timer.destroy();
        };
        match &device.collector {
            Some(collector) => device.session.remove_source(collector, destroy),
            None => destroy(),
        }
        // A program may leave its pools to be freed with the device.
        let pools = device.objects.command_pools.drain();
        pools.into_iter().flat_map(|pool| pool.buffers).for_each(CommandBuffer::unregister);
    });
    // SAFETY: the arguments are the program's.
    unsafe { (device.next.destroy_device)(handle, allocator) };
}
