//! The hooks that only a capture has. They run before the recording's hooks, like a separate layer.
//! Their own commands go straight to the driver, and so are not recorded.

mod buffers;
mod commands;
mod descriptors;
mod device;
mod images;
mod pipeline;
mod submit;

use std::ffi::CStr;
use std::ptr;

pub use device::{can_have_addresses, new_capturer};

use super::absent::Signature;
use super::forward::{Allocator, note_after, note_before};
use super::table::hooks;
use super::{erase, typed};
use crate::capture::Capturer;
use crate::device::Device;
use crate::newer as vk;

/// A copy of the program's allocator, for a destruction that may be postponed.
struct KeptAllocator(Option<vk::AllocationCallbacks<'static>>);

impl KeptAllocator {
    /// # Safety
    ///
    /// `allocator` is null or valid.
    unsafe fn new(allocator: Allocator<'_>) -> Self {
        // SAFETY: the caller promises this.
        Self(unsafe { allocator.cast::<vk::AllocationCallbacks<'_>>().as_ref() }.copied())
    }

    fn pointer(&self) -> Allocator<'static> {
        self.0.as_ref().map_or(ptr::null(), ptr::from_ref)
    }
}

/// Hooks that forget an object, and destroy it as soon as no copy of ours will read it.
macro_rules! release_hooks {
    ($($hook:ident($object:ident: $kind:ty) => |$capturer:ident| $forget:expr;)*) => {$(
        pub unsafe extern "system" fn $hook(handle: vk::Device, $object: $kind, allocator: Allocator<'_>) {
            // SAFETY: the arguments are the program's. The call is made once, before the device goes.
            unsafe {
                let device = crate::device::Device::of(handle);
                let $capturer = device.capturer();
                gpulap_producer::guard(|| $forget);
                let allocator = super::KeptAllocator::new(allocator);
                let next = $capturer.next.$hook;
                $capturer.release($object, move || next(handle, $object, allocator.pointer()));
            }
        }
    )*};
}
use release_hooks;

fn state_of(device: &Device) -> &Capturer {
    device.capturer()
}

hooks! {
    device::destroy_device: PFN_vkDestroyDevice = c"vkDestroyDevice",
    pipeline::create_compute_pipelines: PFN_vkCreateComputePipelines = c"vkCreateComputePipelines",
    pipeline::create_shaders: PFN_vkCreateShadersEXT = c"vkCreateShadersEXT",
    submit::queue_submit: PFN_vkQueueSubmit = c"vkQueueSubmit",
    submit::queue_submit2: PFN_vkQueueSubmit2 = c"vkQueueSubmit2KHR" | c"vkQueueSubmit2",
    submit::queue_wait_idle: PFN_vkQueueWaitIdle = c"vkQueueWaitIdle",
    submit::device_wait_idle: PFN_vkDeviceWaitIdle = c"vkDeviceWaitIdle",
    submit::wait_for_fences: PFN_vkWaitForFences = c"vkWaitForFences",
    submit::get_fence_status: PFN_vkGetFenceStatus = c"vkGetFenceStatus",
    submit::wait_semaphores: PFN_vkWaitSemaphores = c"vkWaitSemaphoresKHR" | c"vkWaitSemaphores",

    buffers::allocate_memory: PFN_vkAllocateMemory = c"vkAllocateMemory",
    buffers::free_memory: PFN_vkFreeMemory = c"vkFreeMemory",
    buffers::create_buffer: PFN_vkCreateBuffer = c"vkCreateBuffer",
    buffers::destroy_buffer: PFN_vkDestroyBuffer = c"vkDestroyBuffer",
    buffers::get_requirements: PFN_vkGetDeviceBufferMemoryRequirements =
        c"vkGetDeviceBufferMemoryRequirementsKHR" | c"vkGetDeviceBufferMemoryRequirements",
    buffers::bind_buffer_memory: PFN_vkBindBufferMemory = c"vkBindBufferMemory",
    buffers::bind_buffer_memory2: PFN_vkBindBufferMemory2 =
        c"vkBindBufferMemory2KHR" | c"vkBindBufferMemory2",
    buffers::create_view: PFN_vkCreateBufferView = c"vkCreateBufferView",
    buffers::destroy_view: PFN_vkDestroyBufferView = c"vkDestroyBufferView",
    buffers::map_memory: PFN_vkMapMemory = c"vkMapMemory",
    buffers::map_memory2: PFN_vkMapMemory2KHR = c"vkMapMemory2KHR" | c"vkMapMemory2",
    buffers::unmap_memory: PFN_vkUnmapMemory = c"vkUnmapMemory",
    buffers::unmap_memory2: PFN_vkUnmapMemory2KHR = c"vkUnmapMemory2KHR" | c"vkUnmapMemory2",

    images::create_image: PFN_vkCreateImage = c"vkCreateImage",
    images::destroy_image: PFN_vkDestroyImage = c"vkDestroyImage",
    images::bind_image_memory: PFN_vkBindImageMemory = c"vkBindImageMemory",
    images::bind_image_memory2: PFN_vkBindImageMemory2 =
        c"vkBindImageMemory2KHR" | c"vkBindImageMemory2",
    images::create_image_view: PFN_vkCreateImageView = c"vkCreateImageView",
    images::destroy_image_view: PFN_vkDestroyImageView = c"vkDestroyImageView",
    images::create_sampler: PFN_vkCreateSampler = c"vkCreateSampler",
    images::destroy_sampler: PFN_vkDestroySampler = c"vkDestroySampler",
    images::create_swapchain: PFN_vkCreateSwapchainKHR = c"vkCreateSwapchainKHR",
    images::get_swapchain_images: PFN_vkGetSwapchainImagesKHR = c"vkGetSwapchainImagesKHR",
    images::destroy_swapchain: PFN_vkDestroySwapchainKHR = c"vkDestroySwapchainKHR",

    descriptors::get_descriptor: PFN_vkGetDescriptorEXT = c"vkGetDescriptorEXT",
    descriptors::get_binding_offset: PFN_vkGetDescriptorSetLayoutBindingOffsetEXT =
        c"vkGetDescriptorSetLayoutBindingOffsetEXT",
    descriptors::create_set_layout: PFN_vkCreateDescriptorSetLayout = c"vkCreateDescriptorSetLayout",
    descriptors::destroy_set_layout: PFN_vkDestroyDescriptorSetLayout =
        c"vkDestroyDescriptorSetLayout",
    descriptors::create_pipeline_layout: PFN_vkCreatePipelineLayout = c"vkCreatePipelineLayout",
    descriptors::destroy_pipeline_layout: PFN_vkDestroyPipelineLayout = c"vkDestroyPipelineLayout",
    descriptors::create_template: PFN_vkCreateDescriptorUpdateTemplate =
        c"vkCreateDescriptorUpdateTemplateKHR" | c"vkCreateDescriptorUpdateTemplate",
    descriptors::destroy_template: PFN_vkDestroyDescriptorUpdateTemplate =
        c"vkDestroyDescriptorUpdateTemplateKHR" | c"vkDestroyDescriptorUpdateTemplate",
    descriptors::allocate_sets: PFN_vkAllocateDescriptorSets = c"vkAllocateDescriptorSets",
    descriptors::free_sets: PFN_vkFreeDescriptorSets = c"vkFreeDescriptorSets",
    descriptors::reset_pool: PFN_vkResetDescriptorPool = c"vkResetDescriptorPool",
    descriptors::destroy_pool: PFN_vkDestroyDescriptorPool = c"vkDestroyDescriptorPool",
    descriptors::update_sets: PFN_vkUpdateDescriptorSets = c"vkUpdateDescriptorSets",
    descriptors::update_with_template: PFN_vkUpdateDescriptorSetWithTemplate =
        c"vkUpdateDescriptorSetWithTemplateKHR" | c"vkUpdateDescriptorSetWithTemplate",

    commands::begin_command_buffer: PFN_vkBeginCommandBuffer = c"vkBeginCommandBuffer",
    commands::cmd_execute_commands: PFN_vkCmdExecuteCommands = c"vkCmdExecuteCommands",
    commands::cmd_begin_condition: PFN_vkCmdBeginConditionalRenderingEXT =
        c"vkCmdBeginConditionalRenderingEXT",
    commands::cmd_begin_condition2: PFN_vkCmdBeginConditionalRendering2EXT =
        c"vkCmdBeginConditionalRendering2EXT",
    commands::cmd_end_condition: PFN_vkCmdEndConditionalRenderingEXT =
        c"vkCmdEndConditionalRenderingEXT",
    commands::cmd_bind_pipeline: PFN_vkCmdBindPipeline = c"vkCmdBindPipeline",
    commands::cmd_bind_shaders: PFN_vkCmdBindShadersEXT = c"vkCmdBindShadersEXT",
    commands::cmd_bind_sets: PFN_vkCmdBindDescriptorSets = c"vkCmdBindDescriptorSets",
    commands::cmd_bind_sets2: PFN_vkCmdBindDescriptorSets2KHR =
        c"vkCmdBindDescriptorSets2KHR" | c"vkCmdBindDescriptorSets2",
    commands::cmd_push_set: PFN_vkCmdPushDescriptorSetKHR =
        c"vkCmdPushDescriptorSetKHR" | c"vkCmdPushDescriptorSet",
    commands::cmd_push_set2: PFN_vkCmdPushDescriptorSet2KHR =
        c"vkCmdPushDescriptorSet2KHR" | c"vkCmdPushDescriptorSet2",
    commands::cmd_push_with_template: PFN_vkCmdPushDescriptorSetWithTemplateKHR =
        c"vkCmdPushDescriptorSetWithTemplateKHR" | c"vkCmdPushDescriptorSetWithTemplate",
    commands::cmd_push_with_template2: PFN_vkCmdPushDescriptorSetWithTemplate2KHR =
        c"vkCmdPushDescriptorSetWithTemplate2KHR" | c"vkCmdPushDescriptorSetWithTemplate2",
    commands::cmd_bind_descriptor_buffers: PFN_vkCmdBindDescriptorBuffersEXT =
        c"vkCmdBindDescriptorBuffersEXT",
    commands::cmd_bind_embedded_samplers: PFN_vkCmdBindDescriptorBufferEmbeddedSamplersEXT =
        c"vkCmdBindDescriptorBufferEmbeddedSamplersEXT",
    commands::cmd_set_buffer_offsets: PFN_vkCmdSetDescriptorBufferOffsetsEXT =
        c"vkCmdSetDescriptorBufferOffsetsEXT",
    commands::cmd_set_buffer_offsets2: PFN_vkCmdSetDescriptorBufferOffsets2EXT =
        c"vkCmdSetDescriptorBufferOffsets2EXT",
    commands::cmd_dispatch: PFN_vkCmdDispatch = c"vkCmdDispatch",
    commands::cmd_dispatch_base: PFN_vkCmdDispatchBase =
        c"vkCmdDispatchBaseKHR" | c"vkCmdDispatchBase",
    commands::cmd_dispatch_indirect: PFN_vkCmdDispatchIndirect = c"vkCmdDispatchIndirect",
    commands::cmd_dispatch_indirect2: PFN_vkCmdDispatchIndirect2KHR = c"vkCmdDispatchIndirect2KHR",
}
