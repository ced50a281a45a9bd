//! Command pools with their buffers, and the program's own query pools.

use ash::vk::{self, Handle};

use crate::command_buffer::{CommandBuffer, CommandPool, State};
use crate::device::Device;
use crate::raw;

pub unsafe extern "system" fn create_command_pool(
    handle: vk::Device,
    info: *const vk::CommandPoolCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    out: *mut vk::CommandPool,
) -> vk::Result {
    // SAFETY: the arguments are the program's, and `out` is read only after success.
    unsafe {
        let device = Device::of(handle);
        let result = (device.next.create_command_pool)(handle, info, allocator, out);
        if result == vk::Result::SUCCESS {
            let protected = (*info).flags.contains(vk::CommandPoolCreateFlags::PROTECTED);
            let family = (*info).queue_family_index;
            let buffers = Default::default();
            device.objects.command_pools.insert(*out, CommandPool { family, protected, buffers });
        }
        result
    }
}

pub unsafe extern "system" fn destroy_command_pool(
    handle: vk::Device,
    pool: vk::CommandPool,
    allocator: *const vk::AllocationCallbacks<'_>,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        let device = Device::of(handle);
        let removed = device.objects.command_pools.remove(pool);
        removed.into_iter().flat_map(|pool| pool.buffers).for_each(CommandBuffer::unregister);
        (device.next.destroy_command_pool)(handle, pool, allocator);
    }
}

pub unsafe extern "system" fn reset_command_pool(
    handle: vk::Device,
    pool: vk::CommandPool,
    flags: vk::CommandPoolResetFlags,
) -> vk::Result {
    // SAFETY: the arguments are the program's. It has the pool to itself, and so its buffers.
    unsafe {
        let device = Device::of(handle);
        device.objects.command_pools.read(pool, |pool| {
            for &buffer in &pool.buffers {
                CommandBuffer::of(buffer).update(State::reset);
            }
        });
        (device.next.reset_command_pool)(handle, pool, flags)
    }
}

pub unsafe extern "system" fn allocate_command_buffers(
    handle: vk::Device,
    info: *const vk::CommandBufferAllocateInfo<'_>,
    out: *mut vk::CommandBuffer,
) -> vk::Result {
    // SAFETY: the arguments are the program's, and `out` is read only after success.
    unsafe {
        let device = Device::of(handle);
        let info = &*info;
        let result = (device.next.allocate_command_buffers)(handle, info, out);
        if result == vk::Result::SUCCESS {
            let secondary = info.level == vk::CommandBufferLevel::SECONDARY;
            device.objects.command_pools.update(info.command_pool, |pool| {
                for &buffer in raw::array(out, info.command_buffer_count) {
                    CommandBuffer::register(buffer, &device, pool, secondary);
                    pool.buffers.insert(buffer);
                }
            });
        }
        result
    }
}

pub unsafe extern "system" fn free_command_buffers(
    handle: vk::Device,
    pool: vk::CommandPool,
    count: u32,
    buffers: *const vk::CommandBuffer,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        let device = Device::of(handle);
        for &buffer in raw::array(buffers, count).iter().filter(|buffer| !buffer.is_null()) {
            device.objects.command_pools.update(pool, |pool| pool.buffers.remove(&buffer));
            CommandBuffer::unregister(buffer);
        }
        (device.next.free_command_buffers)(handle, pool, count, buffers);
    }
}

pub unsafe extern "system" fn create_query_pool(
    handle: vk::Device,
    info: *const vk::QueryPoolCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    out: *mut vk::QueryPool,
) -> vk::Result {
    // SAFETY: the arguments are the program's, and `out` is read only after success.
    unsafe {
        let device = Device::of(handle);
        let result = (device.next.create_query_pool)(handle, info, allocator, out);
        if result == vk::Result::SUCCESS && (*info).query_type == vk::QueryType::PIPELINE_STATISTICS
        {
            device.objects.statistics_pools.insert(*out, ());
        }
        result
    }
}

pub unsafe extern "system" fn destroy_query_pool(
    handle: vk::Device,
    pool: vk::QueryPool,
    allocator: *const vk::AllocationCallbacks<'_>,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        let device = Device::of(handle);
        device.objects.statistics_pools.remove(pool);
        (device.next.destroy_query_pool)(handle, pool, allocator);
    }
}
