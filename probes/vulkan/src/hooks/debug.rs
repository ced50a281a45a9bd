//! Names and labels, from debug utils and from the older debug markers.

use ash::vk::{self, Handle};
use gpulap_producer::guard;
use gpulap_vulkan_timing::LogBuilder;

use super::absent;
use crate::command_buffer::CommandBuffer;
use crate::device::Device;
use crate::kernel::without_dawn_prefix;
use crate::raw;

/// Some programs set names without checking for the extension.
fn unless_absent(result: vk::Result) -> vk::Result {
    if result == absent::RESULT { vk::Result::SUCCESS } else { result }
}

/// # Safety
///
/// The caller has the object to itself, as Vulkan requires of whoever names it.
unsafe fn note_name(device: &Device, kind: vk::ObjectType, object: u64, name: &[u8]) {
    let objects = &device.objects;
    let name = without_dawn_prefix(name);
    guard(|| match kind {
        // SAFETY: the caller promises this.
        vk::ObjectType::PIPELINE => unsafe {
            objects.pipelines.update(vk::Pipeline::from_raw(object), |k| k.rename(device, name))
        },
        vk::ObjectType::SHADER_EXT => {
            objects.shaders.update(vk::ShaderEXT::from_raw(object), |k| k.rename(device, name))
        }
        vk::ObjectType::SHADER_MODULE => objects
            .modules
            .update(vk::ShaderModule::from_raw(object), |code| code.name = name.into()),
        _ => None,
    });
}

pub unsafe extern "system" fn set_object_name(
    handle: vk::Device,
    info: *const vk::DebugUtilsObjectNameInfoEXT<'_>,
) -> vk::Result {
    // SAFETY: the arguments are the program's.
    unsafe {
        let device = Device::of(handle);
        let name = raw::text((*info).p_object_name);
        note_name(&device, (*info).object_type, (*info).object_handle, name.to_bytes());
        unless_absent((device.next.set_object_name)(handle, info))
    }
}

pub unsafe extern "system" fn marker_set_object_name(
    handle: vk::Device,
    info: *const vk::DebugMarkerObjectNameInfoEXT<'_>,
) -> vk::Result {
    // SAFETY: the arguments are the program's.
    unsafe {
        let device = Device::of(handle);
        let name = raw::text((*info).p_object_name);
        // The two enumerations agree on the objects of Vulkan 1.0.
        let kind = vk::ObjectType::from_raw((*info).object_type.as_raw());
        note_name(&device, kind, (*info).object, name.to_bytes());
        unless_absent((device.next.marker_set_object_name)(handle, info))
    }
}

macro_rules! label_hooks {
    ($($begin:ident($label:ident . $text:ident), $end:ident;)*) => {$(
        pub unsafe extern "system" fn $begin(
            handle: vk::CommandBuffer,
            label: *const vk::$label<'_>,
        ) {
            // SAFETY: the arguments are the program's.
            unsafe {
                let buffer = CommandBuffer::of(handle);
                buffer.log(|log| log.open_label(raw::text((*label).$text).to_bytes()));
                (buffer.next().$begin)(handle, label);
            }
        }

        pub unsafe extern "system" fn $end(handle: vk::CommandBuffer) {
            // SAFETY: the argument is the program's.
            unsafe {
                let buffer = CommandBuffer::of(handle);
                buffer.log(LogBuilder::close_label);
                (buffer.next().$end)(handle);
            }
        }
    )*};
}

label_hooks! {
    cmd_begin_label(DebugUtilsLabelEXT.p_label_name), cmd_end_label;
    cmd_begin_marker(DebugMarkerMarkerInfoEXT.p_marker_name), cmd_end_marker;
}

pub unsafe extern "system" fn queue_begin_label(
    handle: vk::Queue,
    label: *const vk::DebugUtilsLabelEXT<'_>,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        let device = Device::of(handle);
        let text = raw::text((*label).p_label_name);
        guard(|| device.queue(handle).map(|queue| queue.open_label(text.to_bytes())));
        (device.next.queue_begin_label)(handle, label);
    }
}

pub unsafe extern "system" fn queue_end_label(handle: vk::Queue) {
    // SAFETY: the argument is the program's.
    unsafe {
        let device = Device::of(handle);
        guard(|| device.queue(handle).map(|queue| queue.close_label()));
        (device.next.queue_end_label)(handle);
    }
}
