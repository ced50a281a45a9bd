//! Allocating, freeing and binding device memory.

use std::sync::atomic::Ordering::Relaxed;

use ash::vk;
use gpulap_probe_common::guard;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{Families, Memory, MemoryAction};

use crate::device::Device;
use crate::raw;

/// What every record about one allocation repeats.
#[derive(Clone, Copy)]
pub struct Allocation {
    number: u64,
    bytes: u64,
    memory_type: vk::MemoryType,
}

impl Allocation {
    fn record(self, device: &Device, action: MemoryAction, offset: u64, bytes: u64) {
        let has = |property| self.memory_type.property_flags.contains(property);
        let record = Memory {
            device: device.timer.index(),
            at_ns: now_ns(),
            action: action.into(),
            allocation: self.number,
            bytes,
            offset,
            heap: self.memory_type.heap_index,
            device_local: has(vk::MemoryPropertyFlags::DEVICE_LOCAL),
            host_visible: has(vk::MemoryPropertyFlags::HOST_VISIBLE),
        };
        guard(|| device.session.sink.host(&record));
    }
}

fn note_buffer_binding(device: &Device, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64) {
    if let Some(allocation) = device.objects.allocations.get(memory) {
        let bytes = device.objects.buffer_sizes.get(buffer).unwrap_or(0);
        allocation.record(device, MemoryAction::BindBuffer, offset, bytes);
    }
}

fn note_image_binding(device: &Device, _: vk::Image, memory: vk::DeviceMemory, offset: u64) {
    if let Some(allocation) = device.objects.allocations.get(memory) {
        allocation.record(device, MemoryAction::BindImage, offset, 0);
    }
}

pub unsafe extern "system" fn allocate_memory(
    handle: vk::Device,
    info: *const vk::MemoryAllocateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    out: *mut vk::DeviceMemory,
) -> vk::Result {
    // SAFETY: the arguments are the program's, and `out` is read only after success.
    unsafe {
        let (device, info) = (Device::of(handle), &*info);
        let result = (device.next.allocate_memory)(handle, info, allocator, out);
        if result == vk::Result::SUCCESS && device.timer.records(Families::MEMORY) {
            let memory_type = device.memory_types.get(info.memory_type_index as usize);
            let allocation = Allocation {
                number: device.objects.last_allocation.fetch_add(1, Relaxed) + 1,
                bytes: info.allocation_size,
                memory_type: memory_type.copied().unwrap_or_default(),
            };
            device.objects.allocations.insert(*out, allocation);
            allocation.record(&device, MemoryAction::Allocate, 0, allocation.bytes);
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
        if let Some(allocation) = device.objects.allocations.remove(memory) {
            allocation.record(&device, MemoryAction::Free, 0, allocation.bytes);
        }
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
