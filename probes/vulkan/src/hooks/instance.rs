//! Creating and destroying instances.

use std::ffi::CStr;
use std::sync::Arc;

use ash::vk::{self, Handle};
use gpulap_producer::guard;

use super::{address, typed};
use crate::loader::{DispatchKey, NextLayer};
use crate::registry::Registry;

static INSTANCES: Registry<Arc<Instance>> = Registry::new();

pub struct Instance {
    /// The next layer's commands.
    pub next: ash::Instance,
    pub api_version: u32,
    get_proc_addr: vk::PFN_vkGetInstanceProcAddr,
}

impl Instance {
    /// The instance of an instance or physical device.
    ///
    /// # Safety
    ///
    /// `handle` is live.
    pub unsafe fn of(handle: impl Handle) -> Option<Arc<Self>> {
        // SAFETY: the caller promises a live dispatchable object.
        INSTANCES.get(unsafe { DispatchKey::of(handle) })
    }

    /// The next layer's version of a command.
    pub fn lookup(&self, name: &CStr) -> vk::PFN_vkVoidFunction {
        // SAFETY: an instance is in the registry only while it lives.
        unsafe { (self.get_proc_addr)(self.next.handle(), name.as_ptr()) }
    }
}

pub unsafe extern "system" fn create_instance(
    info: *const vk::InstanceCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    out: *mut vk::Instance,
) -> vk::Result {
    let recording = guard(|| !gpulap_probe_common::session().sink.is_stopped()) == Some(true);
    // SAFETY: the info is valid and comes from the loader, and `out` is read only after success.
    unsafe {
        let kind = vk::StructureType::LOADER_INSTANCE_CREATE_INFO;
        let Some(layer) = NextLayer::find((*info).p_next, kind) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let get_proc_addr = layer.get_instance_proc_addr;
        let create = get_proc_addr(vk::Instance::null(), c"vkCreateInstance".as_ptr());
        let Some(create) = typed::<vk::PFN_vkCreateInstance>(create) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };

        let mut application = (*info).p_application_info.as_ref().copied().unwrap_or_default();
        let asked = application.api_version.max(vk::API_VERSION_1_0);
        let mut result = vk::Result::ERROR_INCOMPATIBLE_DRIVER;
        // Timing needs 1.1, which changes nothing for a program that was written for 1.0.
        if recording && asked < vk::API_VERSION_1_1 {
            application.api_version = vk::API_VERSION_1_1;
            layer.advance();
            result = create(&(*info).application_info(&application), allocator, out);
        }
        if result != vk::Result::SUCCESS {
            application.api_version = asked;
            layer.advance();
            result = create(info, allocator, out);
        }

        if result == vk::Result::SUCCESS {
            let lookup = |name: &CStr| address(get_proc_addr(*out, name.as_ptr()));
            let next = ash::Instance::load_with(lookup, *out);
            let api_version = application.api_version;
            let instance = Instance { next, api_version, get_proc_addr };
            INSTANCES.insert(DispatchKey::of(*out), Arc::new(instance));
        }
        result
    }
}

pub unsafe extern "system" fn destroy_instance(
    handle: vk::Instance,
    allocator: *const vk::AllocationCallbacks<'_>,
) {
    // SAFETY: the instance is live until the next layer destroys it.
    unsafe {
        if !handle.is_null()
            && let Some(instance) = INSTANCES.remove(DispatchKey::of(handle))
        {
            (instance.next.fp_v1_0().destroy_instance)(handle, allocator);
        }
    }
}
