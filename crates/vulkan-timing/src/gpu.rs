//! The device, and every object that timing has made on it.

use std::ffi::c_void;

use ash::prelude::VkResult;
use ash::vk;
use parking_lot::Mutex;

use crate::{Capabilities, Enabled};

/// Makes a dispatchable object that a layer created usable by the layers below it.
pub type AdoptObject = unsafe extern "system" fn(vk::Device, *mut c_void) -> vk::Result;

/// An object that lives until the timer is destroyed.
#[derive(Clone, Copy)]
pub(crate) enum Owned {
    Buffer(vk::Buffer),
    CommandPool(vk::CommandPool),
    Fence(vk::Fence),
    Memory(vk::DeviceMemory),
    Pipeline(vk::Pipeline),
    PipelineLayout(vk::PipelineLayout),
    QueryPool(vk::QueryPool),
    Semaphore(vk::Semaphore),
}

/// A live device. The device and every object that it [owns](Self::own) stay valid while this
/// exists.
pub(crate) struct Gpu {
    pub device: ash::Device,
    pub capabilities: Capabilities,
    pub enabled: Enabled,
    /// The families that the device has queues of.
    pub families: Vec<u32>,
    pub adopt: Option<AdoptObject>,
    pub owned: Mutex<Vec<Owned>>,
}

impl Gpu {
    /// Keeps a newly created object for [`Self::destroy_owned`].
    pub fn own<T: Copy>(&self, created: VkResult<T>, kind: fn(T) -> Owned) -> VkResult<T> {
        created.inspect(|&object| self.owned.lock().push(kind(object)))
    }

    /// # Safety
    ///
    /// The device uses none of the objects, and nothing will use `self` afterwards.
    pub unsafe fn destroy_owned(&self) {
        let device = &self.device;
        for object in self.owned.lock().drain(..).rev() {
            // SAFETY: each was created on this device, and is listed once.
            unsafe {
                match object {
                    Owned::Buffer(buffer) => device.destroy_buffer(buffer, None),
                    Owned::CommandPool(pool) => device.destroy_command_pool(pool, None),
                    Owned::Fence(fence) => device.destroy_fence(fence, None),
                    Owned::Memory(memory) => device.free_memory(memory, None),
                    Owned::Pipeline(pipeline) => device.destroy_pipeline(pipeline, None),
                    Owned::PipelineLayout(layout) => device.destroy_pipeline_layout(layout, None),
                    Owned::QueryPool(pool) => device.destroy_query_pool(pool, None),
                    Owned::Semaphore(semaphore) => device.destroy_semaphore(semaphore, None),
                }
            }
        }
    }
}
