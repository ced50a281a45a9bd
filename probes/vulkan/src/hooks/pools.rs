//! Command pools with their buffers, and the program's own query pools.

use ash::vk::{self, Handle};

use super::forward::{Allocator, note_after, note_before};
use crate::command_buffer::{CommandBuffer, CommandPool, State};
use crate::raw;

note_after! {
    create_command_pool(
        handle: vk::Device, info: *const vk::CommandPoolCreateInfo<'_>, allocator: Allocator<'_>,
        out: *mut vk::CommandPool
    ) => |device| {
        let protected = (*info).flags.contains(vk::CommandPoolCreateFlags::PROTECTED);
        let family = (*info).queue_family_index;
        let buffers = Default::default();
        device.objects.command_pools.insert(*out, CommandPool { family, protected, buffers });
    };

    allocate_command_buffers(
        handle: vk::Device, info: *const vk::CommandBufferAllocateInfo<'_>,
        out: *mut vk::CommandBuffer
    ) => |device| device.objects.command_pools.update((*info).command_pool, |pool| {
        let secondary = (*info).level == vk::CommandBufferLevel::SECONDARY;
        for &buffer in raw::array(out, (*info).command_buffer_count) {
            CommandBuffer::register(buffer, device, pool, secondary);
            pool.buffers.insert(buffer);
        }
    });

    create_query_pool(
        handle: vk::Device, info: *const vk::QueryPoolCreateInfo<'_>, allocator: Allocator<'_>,
        out: *mut vk::QueryPool
    ) => |device| if (*info).query_type == vk::QueryType::PIPELINE_STATISTICS {
        device.objects.statistics_pools.insert(*out, ());
    };
}

// During these calls the program must not use the pool, or any of its buffers, on another thread.
note_before! {
    destroy_command_pool(handle: vk::Device, pool: vk::CommandPool, allocator: Allocator<'_>)
        => |device| if let Some(pool) = device.objects.command_pools.remove(pool) {
            pool.buffers.into_iter().for_each(CommandBuffer::unregister);
        };

    reset_command_pool(handle: vk::Device, pool: vk::CommandPool, flags: vk::CommandPoolResetFlags)
        -> vk::Result => |device| device.objects.command_pools.read(pool, |pool| {
            for &buffer in &pool.buffers {
                CommandBuffer::of(buffer).update(State::reset);
            }
        });

    free_command_buffers(
        handle: vk::Device, pool: vk::CommandPool, count: u32, buffers: *const vk::CommandBuffer
    ) => |device| for &buffer in raw::array(buffers, count).iter().filter(|it| !it.is_null()) {
        device.objects.command_pools.update(pool, |pool| pool.buffers.remove(&buffer));
        CommandBuffer::unregister(buffer);
    };

    destroy_query_pool(handle: vk::Device, pool: vk::QueryPool, allocator: Allocator<'_>)
        => |device| device.objects.statistics_pools.remove(pool);
}
