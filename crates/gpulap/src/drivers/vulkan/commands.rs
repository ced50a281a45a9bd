//! Recorded commands, and the reuse of their command buffers.

use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk;
use gpulap_vulkan_timing::CommandLog;
use parking_lot::Mutex;

use super::descriptors::Descriptors;
use super::gpu::{Gpu, Owned};
use super::profile::Profiler;
use super::queue::HardwareQueue;
use super::scratch::Scratch;
use super::timestamps::Timestamps;
use crate::drivers::NativeCommands;

/// The most command buffers that a queue family keeps for reuse.
const MAX_SPARES: usize = 64;

/// A command buffer, with the descriptors, staging memory and queries that its commands need.
///
/// It has its own command pool, so that any thread can record or reset it without a lock.
pub(super) struct CommandStorage {
    pool: Owned<vk::CommandPool>,
    pub buffer: vk::CommandBuffer,
    pub descriptors: Descriptors,
    pub scratch: Scratch,
    pub timestamps: Timestamps,
    is_named: bool,
}

impl CommandStorage {
    fn new(gpu: &Arc<Gpu>, family: u32) -> VkResult<Self> {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
        // SAFETY: the device has a queue of this family, and no other thread has the pool.
        let (buffers, pool) = unsafe {
            let pool = gpu.make(|device| device.create_command_pool(&info, None))?;
            let info = vk::CommandBufferAllocateInfo::default().command_pool(*pool);
            (gpu.raw.allocate_command_buffers(&info.command_buffer_count(1))?, pool)
        };
        let (descriptors, scratch, timestamps) = Default::default();
        Ok(Self { pool, buffer: buffers[0], descriptors, scratch, timestamps, is_named: false })
    }

    /// Names the command buffer, or clears the name from its last use.
    pub fn set_name(&mut self, name: Option<&str>) {
        if mem::replace(&mut self.is_named, name.is_some()) || name.is_some() {
            // SAFETY: the command buffer is ours alone.
            unsafe { self.pool.gpu().name(self.buffer, name.unwrap_or_default()) };
        }
    }

    /// # Safety
    ///
    /// The command buffer is not pending.
    unsafe fn reset(&mut self) -> VkResult<()> {
        // SAFETY: the caller upholds this function's contract.
        unsafe {
            self.pool
                .gpu()
                .raw
                .reset_command_pool(*self.pool, vk::CommandPoolResetFlags::empty())?;
            self.scratch.reset();
            self.timestamps.reset();
            self.descriptors.reset()
        }
    }
}

/// A queue family's reset command buffers, which are ready for reuse.
#[derive(Default)]
pub(super) struct StoragePool(Mutex<Vec<CommandStorage>>);

impl StoragePool {
    pub fn clear(&self) {
        let storage = mem::take(&mut *self.0.lock());
        drop(storage);
    }
}

pub(super) struct VulkanCommands {
    /// Returns to `pool` when the commands are dropped.
    storage: ManuallyDrop<CommandStorage>,
    pool: Arc<StoragePool>,
    /// The profiler keeps alive the memory and queries that the commands write their times to.
    pub profile: Option<(Arc<CommandLog>, Arc<Profiler>)>,
}

impl NativeCommands for VulkanCommands {}

impl VulkanCommands {
    pub fn empty(queue: &HardwareQueue) -> VkResult<Self> {
        let spare = queue.spares.0.lock().pop();
        let storage = spare
            .map_or_else(|| CommandStorage::new(queue.timeline.gpu(), queue.location.family), Ok)?;
        Ok(Self {
            storage: ManuallyDrop::new(storage),
            pool: Arc::clone(&queue.spares),
            profile: None,
        })
    }

    pub fn storage(&mut self) -> &mut CommandStorage {
        &mut self.storage
    }

    pub fn buffer(&self) -> vk::CommandBuffer {
        self.storage.buffer
    }

    pub fn profiler(&self) -> Option<&Arc<Profiler>> {
        self.profile.as_ref().map(|(_, profiler)| profiler)
    }
}

impl Drop for VulkanCommands {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let mut storage = unsafe { ManuallyDrop::take(&mut self.storage) };
        // SAFETY: whoever submits commands keeps them until they have ended.
        if unsafe { storage.reset() }.is_ok() {
            let mut spares = self.pool.0.lock();
            if spares.len() < MAX_SPARES {
                spares.push(storage);
            }
        }
    }
}
