//! Beginning, ending and resetting command buffers; secondaries, barriers and queries.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ash::vk;
use gpulap_vulkan_timing::LogBuilder;

use crate::command_buffer::{CommandBuffer, State};
use crate::raw;

pub unsafe extern "system" fn begin_command_buffer(
    handle: vk::CommandBuffer,
    info: *const vk::CommandBufferBeginInfo<'_>,
) -> vk::Result {
    // SAFETY: the arguments are the program's. The builder is dropped when recording ends, and
    // only a secondary's inheritance is valid to read.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        let info = &*info;
        let result = (buffer.next().begin_command_buffer)(handle, info);
        buffer.set_recording(handle, result == vk::Result::SUCCESS);
        buffer.update(|state| {
            state.reset();
            if result == vk::Result::SUCCESS {
                let timer = Arc::clone(&buffer.device.timer);
                let mut log =
                    LogBuilder::new(timer, handle, buffer.family, buffer.protected, info.flags);
                if buffer.secondary && !(*info.p_inheritance_info).pipeline_statistics.is_empty() {
                    log.begin_program_statistics();
                }
                state.builder = Some(log);
            }
        });
        result
    }
}

pub unsafe extern "system" fn end_command_buffer(handle: vk::CommandBuffer) -> vk::Result {
    // SAFETY: the argument is the program's.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        if buffer.device.has_unseen_commands.load(Relaxed) {
            buffer.log(LogBuilder::other_work);
        }
        buffer.update(|state| {
            state.log = state.builder.take().map(|log| log.finish(!buffer.secondary))
        });
        buffer.set_recording(handle, false);
        (buffer.next().end_command_buffer)(handle)
    }
}

pub unsafe extern "system" fn reset_command_buffer(
    handle: vk::CommandBuffer,
    flags: vk::CommandBufferResetFlags,
) -> vk::Result {
    // SAFETY: the arguments are the program's.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        buffer.update(State::reset);
        (buffer.next().reset_command_buffer)(handle, flags)
    }
}

/// Splits the call wherever the log has to record something between two secondaries.
pub unsafe extern "system" fn cmd_execute_commands(
    handle: vk::CommandBuffer,
    count: u32,
    secondaries: *const vk::CommandBuffer,
) {
    // SAFETY: the arguments are the program's, and each part is as valid as the whole.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        let secondaries = raw::array(secondaries, count);
        let execute = |part: &[vk::CommandBuffer]| {
            (buffer.next().cmd_execute_commands)(handle, part.len() as u32, part.as_ptr());
        };
        let mut executed = 0;
        for (position, &secondary) in secondaries.iter().enumerate() {
            let secondary = CommandBuffer::of(secondary).finished_log();
            if position > 0 && buffer.log(|log| log.call_needs_commands(&secondary)) == Some(true) {
                execute(&secondaries[executed..position]);
                executed = position;
            }
            buffer.log(|log| log.call(&secondary));
        }
        execute(&secondaries[executed..]);
    }
}

/// A change of an image's layout may rewrite the image, which takes time.
fn note_barrier(log: &mut LogBuilder, changes_layout: bool) {
    log.barrier();
    if changes_layout {
        log.other_work();
    }
}

pub unsafe extern "system" fn cmd_pipeline_barrier(
    handle: vk::CommandBuffer,
    before: vk::PipelineStageFlags,
    after: vk::PipelineStageFlags,
    flags: vk::DependencyFlags,
    memory_count: u32,
    memory: *const vk::MemoryBarrier<'_>,
    buffer_count: u32,
    buffers: *const vk::BufferMemoryBarrier<'_>,
    image_count: u32,
    images: *const vk::ImageMemoryBarrier<'_>,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        let changes = raw::array(images, image_count).iter().any(|i| i.old_layout != i.new_layout);
        buffer.log(|log| note_barrier(log, changes));
        let next = buffer.next().cmd_pipeline_barrier;
        next(
            handle,
            before,
            after,
            flags,
            memory_count,
            memory,
            buffer_count,
            buffers,
            image_count,
            images,
        );
    }
}

pub unsafe extern "system" fn cmd_pipeline_barrier2(
    handle: vk::CommandBuffer,
    info: *const vk::DependencyInfo<'_>,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        let images =
            raw::array((*info).p_image_memory_barriers, (*info).image_memory_barrier_count);
        buffer.log(|log| note_barrier(log, images.iter().any(|i| i.old_layout != i.new_layout)));
        (buffer.next().cmd_pipeline_barrier2)(handle, info);
    }
}

pub unsafe extern "system" fn cmd_begin_rendering(
    handle: vk::CommandBuffer,
    info: *const vk::RenderingInfo<'_>,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        buffer.log(|log| log.begin_rendering((*info).flags));
        (buffer.next().cmd_begin_rendering)(handle, info);
    }
}

/// Hooks that tell the log when the program's own statistics queries begin or end.
macro_rules! query_hooks {
    ($($hook:ident($($argument:ident: $type:ty),*) => $note:ident;)*) => {$(
        pub unsafe extern "system" fn $hook(
            handle: vk::CommandBuffer,
            pool: vk::QueryPool,
            $($argument: $type),*
        ) {
            // SAFETY: the arguments are the program's.
            unsafe {
                let buffer = CommandBuffer::of(handle);
                if buffer.device.objects.statistics_pools.get(pool).is_some() {
                    buffer.log(LogBuilder::$note);
                }
                (buffer.next().$hook)(handle, pool, $($argument),*);
            }
        }
    )*};
}

query_hooks! {
    cmd_begin_query(query: u32, flags: vk::QueryControlFlags) => begin_program_statistics;
    cmd_begin_query_indexed(query: u32, flags: vk::QueryControlFlags, index: u32)
        => begin_program_statistics;
    cmd_end_query(query: u32) => end_program_statistics;
    cmd_end_query_indexed(query: u32, index: u32) => end_program_statistics;
}
