//! The list of a device's hooked commands.

use std::ffi::CStr;

use super::absent::Signature;
use super::*;
use crate::newer as vk;

macro_rules! hooks {
    ($($module:ident :: $hook:ident : $type:ident = $($name:literal)|+,)*) => {
        /// The next layer's version of each hooked command.
        #[repr(C)]
        pub struct Next {
            $(pub $hook: vk::$type,)*
        }

        impl Next {
            /// Loads each command under the first of its names that `lookup` knows. The extension's
            /// name comes first, because a driver may offer a core name that the program's version
            /// does not have.
            ///
            /// # Safety
            ///
            /// `lookup` returns the command of that name, if anything.
            pub unsafe fn load(lookup: impl Fn(&CStr) -> vk::PFN_vkVoidFunction) -> Self {
                let load = |names: &[&CStr]| names.iter().find_map(|name| lookup(name));
                // SAFETY: each has the type of its name, and a stub is never null.
                unsafe {
                    Self {$(
                        $hook: {
                            let stub = Signature($module::$hook as vk::$type).stub();
                            typed(load(&[$($name),+]).or(stub)).unwrap_unchecked()
                        },
                    )*}
                }
            }
        }

        /// Our hook for a command.
        pub fn hook(name: &CStr) -> vk::PFN_vkVoidFunction {
            $(if [$($name),+].contains(&name) {
                // SAFETY: it is a function pointer.
                return unsafe { erase::<vk::$type>($module::$hook) };
            })*
            None
        }
    };
}
pub(super) use hooks;

hooks! {
    // These share a cache line.
    dispatch::cmd_push_constants: PFN_vkCmdPushConstants = c"vkCmdPushConstants",
    dispatch::cmd_bind_pipeline: PFN_vkCmdBindPipeline = c"vkCmdBindPipeline",
    dispatch::cmd_dispatch: PFN_vkCmdDispatch = c"vkCmdDispatch",
    commands::cmd_pipeline_barrier: PFN_vkCmdPipelineBarrier = c"vkCmdPipelineBarrier",

    device::destroy_device: PFN_vkDestroyDevice = c"vkDestroyDevice",

    pools::create_command_pool: PFN_vkCreateCommandPool = c"vkCreateCommandPool",
    pools::destroy_command_pool: PFN_vkDestroyCommandPool = c"vkDestroyCommandPool",
    pools::reset_command_pool: PFN_vkResetCommandPool = c"vkResetCommandPool",
    pools::allocate_command_buffers: PFN_vkAllocateCommandBuffers = c"vkAllocateCommandBuffers",
    pools::free_command_buffers: PFN_vkFreeCommandBuffers = c"vkFreeCommandBuffers",
    pools::create_query_pool: PFN_vkCreateQueryPool = c"vkCreateQueryPool",
    pools::destroy_query_pool: PFN_vkDestroyQueryPool = c"vkDestroyQueryPool",

    commands::begin_command_buffer: PFN_vkBeginCommandBuffer = c"vkBeginCommandBuffer",
    commands::end_command_buffer: PFN_vkEndCommandBuffer = c"vkEndCommandBuffer",
    commands::reset_command_buffer: PFN_vkResetCommandBuffer = c"vkResetCommandBuffer",
    commands::cmd_execute_commands: PFN_vkCmdExecuteCommands = c"vkCmdExecuteCommands",
    commands::cmd_pipeline_barrier2: PFN_vkCmdPipelineBarrier2 =
        c"vkCmdPipelineBarrier2KHR" | c"vkCmdPipelineBarrier2",
    commands::cmd_begin_rendering: PFN_vkCmdBeginRendering =
        c"vkCmdBeginRenderingKHR" | c"vkCmdBeginRendering",
    commands::cmd_begin_query: PFN_vkCmdBeginQuery = c"vkCmdBeginQuery",
    commands::cmd_end_query: PFN_vkCmdEndQuery = c"vkCmdEndQuery",
    commands::cmd_begin_query_indexed: PFN_vkCmdBeginQueryIndexedEXT = c"vkCmdBeginQueryIndexedEXT",
    commands::cmd_end_query_indexed: PFN_vkCmdEndQueryIndexedEXT = c"vkCmdEndQueryIndexedEXT",

    dispatch::cmd_bind_shaders: PFN_vkCmdBindShadersEXT = c"vkCmdBindShadersEXT",
    dispatch::cmd_push_constants2: PFN_vkCmdPushConstants2KHR =
        c"vkCmdPushConstants2KHR" | c"vkCmdPushConstants2",
    dispatch::cmd_dispatch_base: PFN_vkCmdDispatchBase =
        c"vkCmdDispatchBaseKHR" | c"vkCmdDispatchBase",
    dispatch::cmd_dispatch_indirect: PFN_vkCmdDispatchIndirect = c"vkCmdDispatchIndirect",
    dispatch::cmd_dispatch_indirect2: PFN_vkCmdDispatchIndirect2KHR = c"vkCmdDispatchIndirect2KHR",
    dispatch::cmd_push_data: PFN_vkCmdPushDataEXT = c"vkCmdPushDataEXT",

    transfer::cmd_copy_buffer: PFN_vkCmdCopyBuffer = c"vkCmdCopyBuffer",
    transfer::cmd_copy_buffer2: PFN_vkCmdCopyBuffer2 = c"vkCmdCopyBuffer2KHR" | c"vkCmdCopyBuffer2",
    transfer::cmd_fill_buffer: PFN_vkCmdFillBuffer = c"vkCmdFillBuffer",
    transfer::cmd_update_buffer: PFN_vkCmdUpdateBuffer = c"vkCmdUpdateBuffer",
    transfer::cmd_copy_image: PFN_vkCmdCopyImage = c"vkCmdCopyImage",
    transfer::cmd_copy_image2: PFN_vkCmdCopyImage2 = c"vkCmdCopyImage2KHR" | c"vkCmdCopyImage2",
    transfer::cmd_copy_buffer_to_image: PFN_vkCmdCopyBufferToImage = c"vkCmdCopyBufferToImage",
    transfer::cmd_copy_buffer_to_image2: PFN_vkCmdCopyBufferToImage2 =
        c"vkCmdCopyBufferToImage2KHR" | c"vkCmdCopyBufferToImage2",
    transfer::cmd_copy_image_to_buffer: PFN_vkCmdCopyImageToBuffer = c"vkCmdCopyImageToBuffer",
    transfer::cmd_copy_image_to_buffer2: PFN_vkCmdCopyImageToBuffer2 =
        c"vkCmdCopyImageToBuffer2KHR" | c"vkCmdCopyImageToBuffer2",
    transfer::cmd_copy_memory: PFN_vkCmdCopyMemoryKHR = c"vkCmdCopyMemoryKHR",
    transfer::cmd_fill_memory: PFN_vkCmdFillMemoryKHR = c"vkCmdFillMemoryKHR",
    transfer::cmd_update_memory: PFN_vkCmdUpdateMemoryKHR = c"vkCmdUpdateMemoryKHR",
    transfer::cmd_copy_memory_to_image: PFN_vkCmdCopyMemoryToImageKHR = c"vkCmdCopyMemoryToImageKHR",
    transfer::cmd_copy_image_to_memory: PFN_vkCmdCopyImageToMemoryKHR = c"vkCmdCopyImageToMemoryKHR",

    other_work::cmd_begin_render_pass: PFN_vkCmdBeginRenderPass = c"vkCmdBeginRenderPass",
    other_work::cmd_begin_render_pass2: PFN_vkCmdBeginRenderPass2 =
        c"vkCmdBeginRenderPass2KHR" | c"vkCmdBeginRenderPass2",
    other_work::cmd_blit_image: PFN_vkCmdBlitImage = c"vkCmdBlitImage",
    other_work::cmd_blit_image2: PFN_vkCmdBlitImage2 = c"vkCmdBlitImage2KHR" | c"vkCmdBlitImage2",
    other_work::cmd_resolve_image: PFN_vkCmdResolveImage = c"vkCmdResolveImage",
    other_work::cmd_resolve_image2: PFN_vkCmdResolveImage2 =
        c"vkCmdResolveImage2KHR" | c"vkCmdResolveImage2",
    other_work::cmd_clear_color_image: PFN_vkCmdClearColorImage = c"vkCmdClearColorImage",
    other_work::cmd_clear_depth_stencil_image: PFN_vkCmdClearDepthStencilImage =
        c"vkCmdClearDepthStencilImage",
    other_work::cmd_wait_events: PFN_vkCmdWaitEvents = c"vkCmdWaitEvents",
    other_work::cmd_wait_events2: PFN_vkCmdWaitEvents2 =
        c"vkCmdWaitEvents2KHR" | c"vkCmdWaitEvents2",
    other_work::cmd_reset_query_pool: PFN_vkCmdResetQueryPool = c"vkCmdResetQueryPool",
    other_work::cmd_copy_query_pool_results: PFN_vkCmdCopyQueryPoolResults =
        c"vkCmdCopyQueryPoolResults",
    other_work::cmd_copy_query_pool_results_to_memory: PFN_vkCmdCopyQueryPoolResultsToMemoryKHR =
        c"vkCmdCopyQueryPoolResultsToMemoryKHR",

    debug::set_object_name: PFN_vkSetDebugUtilsObjectNameEXT = c"vkSetDebugUtilsObjectNameEXT",
    debug::marker_set_object_name: PFN_vkDebugMarkerSetObjectNameEXT =
        c"vkDebugMarkerSetObjectNameEXT",
    debug::cmd_begin_label: PFN_vkCmdBeginDebugUtilsLabelEXT = c"vkCmdBeginDebugUtilsLabelEXT",
    debug::cmd_end_label: PFN_vkCmdEndDebugUtilsLabelEXT = c"vkCmdEndDebugUtilsLabelEXT",
    debug::cmd_begin_marker: PFN_vkCmdDebugMarkerBeginEXT = c"vkCmdDebugMarkerBeginEXT",
    debug::cmd_end_marker: PFN_vkCmdDebugMarkerEndEXT = c"vkCmdDebugMarkerEndEXT",
    debug::queue_begin_label: PFN_vkQueueBeginDebugUtilsLabelEXT =
        c"vkQueueBeginDebugUtilsLabelEXT",
    debug::queue_end_label: PFN_vkQueueEndDebugUtilsLabelEXT = c"vkQueueEndDebugUtilsLabelEXT",

    pipeline::create_shader_module: PFN_vkCreateShaderModule = c"vkCreateShaderModule",
    pipeline::destroy_shader_module: PFN_vkDestroyShaderModule = c"vkDestroyShaderModule",
    pipeline::create_pipeline_layout: PFN_vkCreatePipelineLayout = c"vkCreatePipelineLayout",
    pipeline::destroy_pipeline_layout: PFN_vkDestroyPipelineLayout = c"vkDestroyPipelineLayout",
    pipeline::create_compute_pipelines: PFN_vkCreateComputePipelines = c"vkCreateComputePipelines",
    pipeline::destroy_pipeline: PFN_vkDestroyPipeline = c"vkDestroyPipeline",

    shader::create_shaders: PFN_vkCreateShadersEXT = c"vkCreateShadersEXT",
    shader::destroy_shader: PFN_vkDestroyShaderEXT = c"vkDestroyShaderEXT",

    submit::queue_submit: PFN_vkQueueSubmit = c"vkQueueSubmit",
    submit::queue_submit2: PFN_vkQueueSubmit2 = c"vkQueueSubmit2KHR" | c"vkQueueSubmit2",
    wait::queue_wait_idle: PFN_vkQueueWaitIdle = c"vkQueueWaitIdle",
    wait::device_wait_idle: PFN_vkDeviceWaitIdle = c"vkDeviceWaitIdle",
    wait::wait_for_fences: PFN_vkWaitForFences = c"vkWaitForFences",
    wait::get_fence_status: PFN_vkGetFenceStatus = c"vkGetFenceStatus",
    wait::wait_semaphores: PFN_vkWaitSemaphores = c"vkWaitSemaphoresKHR" | c"vkWaitSemaphores",

    memory::allocate_memory: PFN_vkAllocateMemory = c"vkAllocateMemory",
    memory::free_memory: PFN_vkFreeMemory = c"vkFreeMemory",
    memory::create_buffer: PFN_vkCreateBuffer = c"vkCreateBuffer",
    memory::destroy_buffer: PFN_vkDestroyBuffer = c"vkDestroyBuffer",
    memory::bind_buffer_memory: PFN_vkBindBufferMemory = c"vkBindBufferMemory",
    memory::bind_buffer_memory2: PFN_vkBindBufferMemory2 =
        c"vkBindBufferMemory2KHR" | c"vkBindBufferMemory2",
    memory::bind_image_memory: PFN_vkBindImageMemory = c"vkBindImageMemory",
    memory::bind_image_memory2: PFN_vkBindImageMemory2 =
        c"vkBindImageMemory2KHR" | c"vkBindImageMemory2",
}
