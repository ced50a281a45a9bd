//! Allocating, freeing and binding device memory.

use ash::vk::{self, Handle};
use gpulap_probe_common::allocations::Location;
use gpulap_producer::guard;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{Families, MemoryAction, WaitReason};

use super::forward::{Allocator, note_after, note_before};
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
    device.allocations.allocate(memory.as_raw(), info.allocation_size, location, now_ns());
}

fn note_buffer_binding(device: &Device, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64) {
    let bytes = device.objects.buffer_sizes.get(buffer).unwrap_or(0);
    device.allocations.bind(memory.as_raw(), MemoryAction::BindBuffer, offset, bytes, now_ns());
}

fn note_image_binding(device: &Device, memory: vk::DeviceMemory, offset: u64) {
    device.allocations.bind(memory.as_raw(), MemoryAction::BindImage, offset, 0, now_ns());
}

pub unsafe extern "system" fn allocate_memory(
    handle: vk::Device,
    info: *const vk::MemoryAllocateInfo<'_>,
    allocator: Allocator<'_>,
    out: *mut vk::DeviceMemory,
) -> vk::Result {
    // SAFETY: the arguments are the program's, and the result is read only after success.
    unsafe {
        let device = Device::of(handle);
        let allocate = || (device.next.allocate_memory)(handle, info, allocator, out);
        let result = device.stacks.waiting(WaitReason::Allocate, "vkAllocateMemory", allocate);
        if result == vk::Result::SUCCESS && device.timer.records(Families::MEMORY) {
            guard(|| note_allocation(&device, *out, &*info));
        }
        result
    }
}

note_after! {
    create_buffer(
        handle: vk::Device, info: *const vk::BufferCreateInfo<'_>, allocator: Allocator<'_>,
        out: *mut vk::Buffer
    ) => |device| if device.timer.records(Families::MEMORY | Families::DEVICE) {
        device.objects.buffer_sizes.insert(*out, (*info).size);
    };

    bind_buffer_memory(handle: vk::Device, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64)
        => |device| note_buffer_binding(device, buffer, memory, offset);

    bind_buffer_memory2(handle: vk::Device, count: u32, infos: *const vk::BindBufferMemoryInfo<'_>)
        => |device| for info in raw::array(infos, count) {
            note_buffer_binding(device, info.buffer, info.memory, info.memory_offset);
        };

    bind_image_memory(handle: vk::Device, image: vk::Image, memory: vk::DeviceMemory, offset: u64)
        => |device| note_image_binding(device, memory, offset);

    bind_image_memory2(handle: vk::Device, count: u32, infos: *const vk::BindImageMemoryInfo<'_>)
        => |device| for info in raw::array(infos, count) {
            note_image_binding(device, info.memory, info.memory_offset);
        };
}

note_before! {
    free_memory(handle: vk::Device, memory: vk::DeviceMemory, allocator: Allocator<'_>)
        => |device| device.allocations.free(memory.as_raw(), now_ns());

    destroy_buffer(handle: vk::Device, buffer: vk::Buffer, allocator: Allocator<'_>)
        => |device| device.objects.buffer_sizes.remove(buffer);
}
