//! The commands that the layer intercepts, and how they are looked up.

mod absent;
mod capture;
mod commands;
mod debug;
mod device;
mod device_plan;
mod device_warnings;
mod dispatch;
mod forward;
mod instance;
mod memory;
mod other_work;
mod pipeline;
mod pools;
mod shader;
mod submit;
mod table;
mod transfer;
mod wait;

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use ash::vk::{self, Handle};
pub use capture::Next as CaptureNext;
pub use table::Next;

use crate::device::Device;
use crate::{features, raw};

/// Commands that only set state, or that are only valid inside a render pass, whose beginning is
/// hooked. Any other unhooked command may take time on the device. If a device offers one, every
/// dispatch with timestamps gets two of its own, and no gap counts as idle.
const IDLE_COMMANDS: [&str; 15] = [
    "vkCmdBeginConditionalRendering",
    "vkCmdBeginTransformFeedback",
    "vkCmdBind",
    "vkCmdClearAttachments",
    "vkCmdDebugMarkerInsert",
    "vkCmdDraw",
    "vkCmdEnd",
    "vkCmdInsertDebugUtilsLabel",
    "vkCmdNextSubpass",
    "vkCmdPush",
    "vkCmdResetEvent",
    "vkCmdSet",
    "vkCmdWriteBufferMarker",
    "vkCmdWriteMarkerToMemory",
    "vkCmdWriteTimestamp",
];

fn state_of(device: &Arc<Device>) -> &Arc<Device> {
    device
}

/// A function as Vulkan's lookups return it.
///
/// # Safety
///
/// `F` is a function pointer.
unsafe fn erase<F: Copy>(function: F) -> vk::PFN_vkVoidFunction {
    // SAFETY: function pointers differ only in how they are called.
    unsafe { mem::transmute_copy(&function) }
}

/// The opposite of [`erase`].
///
/// # Safety
///
/// `F` is the pointer type of the command that `function` was looked up for.
pub unsafe fn typed<F: Copy>(function: vk::PFN_vkVoidFunction) -> Option<F> {
    // SAFETY: the caller promises the type.
    function.map(|function| unsafe { mem::transmute_copy(&function) })
}

/// A looked-up function in the form that ash loads.
fn address(function: vk::PFN_vkVoidFunction) -> *const c_void {
    function.map_or(ptr::null(), |function| function as *const _)
}

pub unsafe extern "system" fn get_instance_proc_addr(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the name is a string, and each hook is returned under its own.
    unsafe {
        let name = raw::text(name);
        match name.to_bytes() {
            b"vkGetInstanceProcAddr" => {
                erase::<vk::PFN_vkGetInstanceProcAddr>(get_instance_proc_addr)
            }
            b"vkCreateInstance" => erase::<vk::PFN_vkCreateInstance>(instance::create_instance),
            b"vkDestroyInstance" => erase::<vk::PFN_vkDestroyInstance>(instance::destroy_instance),
            b"vkCreateDevice" => erase::<vk::PFN_vkCreateDevice>(device::create_device),
            _ if instance.is_null() => None,
            // The loader looks up the commands of the debug extensions here, though they are a
            // device's.
            _ => instance::Instance::of(instance)?
                .lookup(name)
                .map(|next| ours(name).unwrap_or(next)),
        }
    }
}

pub unsafe extern "system" fn get_device_proc_addr(
    handle: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the device is live, and the name is a string.
    let (device, name) = unsafe { (Device::of(handle), raw::text(name)) };
    if features::extension_of(name).is_some_and(|name| device.added_extensions.contains(&name)) {
        return None;
    }
    // SAFETY: the arguments are the caller's.
    let next = unsafe { (device.get_proc_addr)(handle, name.as_ptr()) }?;
    ours(name).or_else(|| {
        if may_do_work(name) {
            device.has_unseen_commands.store(true, Relaxed);
        }
        Some(next)
    })
}

/// Our hook for a command of a device.
fn ours(name: &CStr) -> vk::PFN_vkVoidFunction {
    if name == c"vkGetDeviceProcAddr" {
        // SAFETY: it is a function pointer.
        return unsafe { erase::<vk::PFN_vkGetDeviceProcAddr>(get_device_proc_addr) };
    }
    crate::capture::request().and_then(|_| capture::hook(name)).or_else(|| table::hook(name))
}

fn may_do_work(name: &CStr) -> bool {
    let begins = |prefix: &str| name.to_bytes().starts_with(prefix.as_bytes());
    begins("vkCmd") && !IDLE_COMMANDS.into_iter().any(begins)
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;

    use super::*;

    /// Otherwise every program would pay for two timestamps a dispatch.
    #[test]
    fn every_core_command_is_hooked_or_idle() {
        let mut unseen = Vec::<CString>::new();
        let note = |name: &CStr| {
            unseen.extend((table::hook(name).is_none() && may_do_work(name)).then(|| name.into()));
            ptr::null()
        };
        // SAFETY: nothing is called through the result.
        unsafe { ash::Device::load_with(note, vk::Device::null()) };
        assert_eq!(unseen, Vec::<CString>::new());
        assert!(may_do_work(c"vkCmdTraceRaysKHR") && table::hook(c"vkCmdTraceRaysKHR").is_none());
    }
}
