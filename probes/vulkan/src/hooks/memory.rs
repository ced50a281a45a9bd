//! Allocating, freeing and binding device memory.

use ash::vk::{self, Handle};
use gpulap_probe_common::allocations::Location;
use gpulap_producer::guard;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{Families, MemoryAction};

use crate::device::Device;
use crate::raw;

fn note_allocation(device: &Device, memory: vk::DeviceMemory, info: &vk::MemoryAllocateInfo<'_>) {
    let kind =
        device.memory_types.get(info.memory_type_index as usize).copied().unwrap_or_default();
    let location = Location {
        device: device.timer.index(),
        heap: kind.heap_index,
        device_local: kind.property_flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL),
        host_visible: kind.property_flags.contains(vk::MemoryPropertyFlags::HOST_VISIBLE),
    };
    guard(|| {
        device.allocations.allocate(memory.as_raw(), info.allocation_size, location, now_ns())
    });
}

fn note_buffer_binding(device: &Device, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64) {
    let action = MemoryAction::BindBuffer;
    let bytes = device.objects.buffer_sizes.get(buffer).unwrap_or(0);
    guard(|| device.allocations.bind(memory.as_raw(), action, offset, bytes, now_ns()));
}

fn note_image_binding(device: &Device, _: vk::Image, memory: vk::DeviceMemory, offset: u64) {
    guard(|| {
        device.allocations.bind(memory.as_raw(), MemoryAction::BindImage, offset, 0, now_ns())
    });
}

pub unsafe extern "system" fn allocate_memory(
    handle: vk::Device,
    info: *const vk::MemoryAllocateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    out: *mut vk::DeviceMemory,
) -> vk::Result {
    // SAFETY: the arguments are the program's, and `out` is read only after success.
    unsafe {
        let device = Device::of(handle);
        let info = &*info;
        let result = (device.next.allocate_memory)(handle, info, allocator, out);
        if result == vk::Result::SUCCESS && device.timer.records(Families::MEMORY) {
            note_allocation(&device, *out, info);
        }
        result
    }
}

pub unsafe extern "system" fn free_memory(
    handle: vk::Device,
    memory: vk::DeviceMemory,
    allocator: *const vk::AllocationCallbacks<'_>,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        let device = Device::of(handle);
        guard(|| device.allocations.free(memory.as_raw(), now_ns()));
        (device.next.free_memory)(handle, memory, allocator);
    }
}

pub unsafe extern "system" fn create_buffer(
    handle: vk::Device,
    info: *const vk::BufferCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    out: *mut vk::Buffer,
) -> vk::Result {
    // SAFETY: the arguments are the program's, and `out` is read only after success.
    unsafe {
        let device = Device::of(handle);
        let result = (device.next.create_buffer)(handle, info, allocator, out);
        if result == vk::Result::SUCCESS
            && device.timer.records(Families::MEMORY | Families::DEVICE)
        {
            device.objects.buffer_sizes.insert(*out, (*info).size);
        }
        result
    }
}

pub unsafe extern "system" fn destroy_buffer(
    handle: vk::Device,
    buffer: vk::Buffer,
    allocator: *const vk::AllocationCallbacks<'_>,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        let device = Device::of(handle);
        device.objects.buffer_sizes.remove(buffer);
        (device.next.destroy_buffer)(handle, buffer, allocator);
    }
}

/// The hooks that bind one resource of a kind, and several.
macro_rules! binding_hooks {
    ($(
        $one:ident($kind:ident), $several:ident($info:ident . $resource:ident) => $note:ident;
    )*) => {$(
        pub unsafe extern "system" fn $one(
            handle: vk::Device,
            resource: vk::$kind,
            memory: vk::DeviceMemory,
            offset: vk::DeviceSize,
        ) -> vk::Result {
            // SAFETY: the arguments are the program's.
            unsafe {
                let device = Device::of(handle);
                let result = (device.next.$one)(handle, resource, memory, offset);
                if result == vk::Result::SUCCESS {
                    $note(&device, resource, memory, offset);
                }
                result
            }
        }

        pub unsafe extern "system" fn $several(
            handle: vk::Device,
            count: u32,
            infos: *const vk::$info<'_>,
        ) -> vk::Result {
            // SAFETY: the arguments are the program's.
            unsafe {
                let device = Device::of(handle);
                let result = (device.next.$several)(handle, count, infos);
                if result == vk::Result::SUCCESS {
                    for info in raw::array(infos, count) {
                        $note(&device, info.$resource, info.memory, info.memory_offset);
                    }
                }
                result
            }
        }
    )*};
}

binding_hooks! {
    bind_buffer_memory(Buffer), bind_buffer_memory2(BindBufferMemoryInfo.buffer)
        => note_buffer_binding;
    bind_image_memory(Image), bind_image_memory2(BindImageMemoryInfo.image) => note_image_binding;
}
