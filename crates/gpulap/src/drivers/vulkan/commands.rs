//! Recorded commands, and the reuse of what they are recorded in.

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

/// The slates that a family keeps for reuse.
const MAX_SPARES: usize = 64;

/// A command buffer, and all that its commands need for themselves.
///
/// It has a pool of its own, so that any thread can record or reset it with no lock.
pub(super) struct Slate {
    pool: Owned<vk::CommandPool>,
    pub buffer: vk::CommandBuffer,
    pub descriptors: Descriptors,
    pub scratch: Scratch,
    pub timestamps: Timestamps,
    is_named: bool,
}

impl Slate {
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

    /// Names it, or takes away the name of its last use.
    pub fn set_name(&mut self, name: Option<&str>) {
        if mem::replace(&mut self.is_named, name.is_some()) || name.is_some() {
            // SAFETY: the command buffer is ours alone.
            unsafe { self.pool.gpu().name(self.buffer, name.unwrap_or_default()) };
        }
    }

    /// # Safety
    ///
    /// It is not pending.
    unsafe fn wipe(&mut self) -> VkResult<()> {
        // SAFETY: the caller promises this.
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

/// A queue family's blank slates.
#[derive(Default)]
pub(super) struct Spares(Mutex<Vec<Slate>>);

impl Spares {
    pub fn clear(&self) {
        let slates = mem::take(&mut *self.0.lock());
        drop(slates);
    }
}

pub(super) struct VulkanCommands {
    /// Goes back to `home` when this is dropped.
    slate: ManuallyDrop<Slate>,
    home: Arc<Spares>,
    /// The profiler keeps alive the places to which the commands write their times.
    pub profile: Option<(Arc<CommandLog>, Arc<Profiler>)>,
}

impl NativeCommands for VulkanCommands {}

impl VulkanCommands {
    pub fn blank(queue: &HardwareQueue) -> VkResult<Self> {
        let spare = queue.spares.0.lock().pop();
        let slate =
            spare.map_or_else(|| Slate::new(queue.timeline.gpu(), queue.place.family), Ok)?;
        Ok(Self { slate: ManuallyDrop::new(slate), home: Arc::clone(&queue.spares), profile: None })
    }

    pub fn slate(&mut self) -> &mut Slate {
        &mut self.slate
    }

    pub fn buffer(&self) -> vk::CommandBuffer {
        self.slate.buffer
    }

    pub fn profiler(&self) -> Option<&Arc<Profiler>> {
        self.profile.as_ref().map(|(_, profiler)| profiler)
    }
}

impl Drop for VulkanCommands {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let mut slate = unsafe { ManuallyDrop::take(&mut self.slate) };
        // SAFETY: whoever submits commands keeps them until they have ended.
        if unsafe { slate.wipe() }.is_ok() {
            let mut spares = self.home.0.lock();
            if spares.len() < MAX_SPARES {
                spares.push(slate);
            }
        }
    }
}
