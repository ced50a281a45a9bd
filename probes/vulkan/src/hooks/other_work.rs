//! Commands that take time on the device and are not logged. Their time must not go to a kernel.

use std::ffi::c_void;

use ash::vk;
use gpulap_vulkan_timing::LogBuilder;

use crate::command_buffer::CommandBuffer;

macro_rules! other_work_hooks {
    ($($hook:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub unsafe extern "system" fn $hook(handle: vk::CommandBuffer, $($argument: $type),*) {
            // SAFETY: the arguments are the program's.
            unsafe {
                let buffer = CommandBuffer::of(handle);
                buffer.log(LogBuilder::other_work);
                (buffer.next().$hook)(handle, $($argument),*);
            }
        }
    )*};
}

other_work_hooks! {
    cmd_begin_render_pass(info: *const vk::RenderPassBeginInfo<'_>, contents: vk::SubpassContents);
    cmd_begin_render_pass2(
        info: *const vk::RenderPassBeginInfo<'_>, subpass: *const vk::SubpassBeginInfo<'_>
    );
    cmd_blit_image(
        from: vk::Image, from_layout: vk::ImageLayout, to: vk::Image, to_layout: vk::ImageLayout,
        count: u32, regions: *const vk::ImageBlit, filter: vk::Filter
    );
    cmd_blit_image2(info: *const vk::BlitImageInfo2<'_>);
    cmd_resolve_image(
        from: vk::Image, from_layout: vk::ImageLayout, to: vk::Image, to_layout: vk::ImageLayout,
        count: u32, regions: *const vk::ImageResolve
    );
    cmd_resolve_image2(info: *const vk::ResolveImageInfo2<'_>);
    cmd_clear_color_image(
        image: vk::Image, layout: vk::ImageLayout, color: *const vk::ClearColorValue,
        count: u32, ranges: *const vk::ImageSubresourceRange
    );
    cmd_clear_depth_stencil_image(
        image: vk::Image, layout: vk::ImageLayout, value: *const vk::ClearDepthStencilValue,
        count: u32, ranges: *const vk::ImageSubresourceRange
    );
    cmd_wait_events(
        count: u32, events: *const vk::Event,
        before: vk::PipelineStageFlags, after: vk::PipelineStageFlags,
        memory_count: u32, memory: *const vk::MemoryBarrier<'_>,
        buffer_count: u32, buffers: *const vk::BufferMemoryBarrier<'_>,
        image_count: u32, images: *const vk::ImageMemoryBarrier<'_>
    );
    cmd_wait_events2(count: u32, events: *const vk::Event, infos: *const vk::DependencyInfo<'_>);
    cmd_reset_query_pool(pool: vk::QueryPool, first: u32, count: u32);
    cmd_copy_query_pool_results(
        pool: vk::QueryPool, first: u32, count: u32,
        to: vk::Buffer, offset: u64, stride: u64, flags: vk::QueryResultFlags
    );
    cmd_copy_query_pool_results_to_memory(
        pool: vk::QueryPool, first: u32, count: u32,
        to: *const c_void, address_flags: vk::Flags, flags: vk::QueryResultFlags
    );
}
