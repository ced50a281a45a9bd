//! A queue, with the submissions on it that have not been collected.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use ash::prelude::VkResult;
use ash::vk::{self, Handle};
use gpulap_trace::write::cut;
use parking_lot::Mutex;

use crate::commands::Commands;
use crate::gpu::{Gpu, Owned};
use crate::in_flight::InFlight;
use crate::pool::{Pool, Pooled};
use crate::signal::Signals;
use crate::stamp::Stamp;

pub(crate) enum Entry {
    Submission(Box<InFlight>),
    OpenLabel(Vec<u8>),
    CloseLabel,
}

impl Entry {
    pub fn submission(&mut self) -> Option<&mut InFlight> {
        match self {
            Self::Submission(pending) => Some(pending),
            Self::OpenLabel(_) | Self::CloseLabel => None,
        }
    }
}

/// One of a [`Timer`](crate::Timer)'s queues.
pub struct TimedQueue {
    pub(crate) handle: vk::Queue,
    pub(crate) index: u32,
    pub(crate) family: u32,
    pub(crate) signals: Arc<Signals>,
    /// Oldest first.
    pub(crate) entries: Mutex<VecDeque<Entry>>,
    /// With a truncated shader clock, when the last kernel that was collected ended.
    pub(crate) last_end_ticks: AtomicU64,
    pub(crate) stamps: Pool<Stamp>,
    /// Locked while one of its command buffers is recorded.
    command_pool: Mutex<Option<vk::CommandPool>>,
    command_buffers: Pool<vk::CommandBuffer>,
}

impl TimedQueue {
    pub(crate) fn new(handle: vk::Queue, index: u32, family: u32, signals: Signals) -> Self {
        let (entries, last_end_ticks, stamps, command_pool, command_buffers) = Default::default();
        let signals = Arc::new(signals);
        Self {
            handle,
            index,
            family,
            signals,
            entries,
            last_end_ticks,
            stamps,
            command_pool,
            command_buffers,
        }
    }

    /// Opens a debug label around the submissions that follow.
    pub fn open_label(&self, text: &[u8]) {
        self.entries.lock().push_back(Entry::OpenLabel(cut(text).to_vec()));
    }

    /// Closes the innermost debug label.
    pub fn close_label(&self) {
        self.entries.lock().push_back(Entry::CloseLabel);
    }

    /// Records a command buffer of ours, for one submission to this queue.
    pub(crate) fn record<T>(
        &self,
        gpu: &Gpu,
        record: impl FnOnce(Commands<'_>) -> VkResult<T>,
    ) -> VkResult<(Pooled<vk::CommandBuffer>, T)> {
        let mut pool = self.command_pool.lock();
        let buffer = self.command_buffers.take(|| self.allocate(gpu, &mut pool))?;
        let once = vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT;
        // SAFETY: a free buffer is not pending, and the pool is locked.
        let recorded = unsafe { record_into(gpu, *buffer, once, record) }?;
        Ok((buffer, recorded?))
    }

    /// Records a command buffer of ours that lasts as long as the timer.
    pub(crate) fn record_for_reuse(
        &self,
        gpu: &Gpu,
        record: impl FnOnce(Commands<'_>),
    ) -> VkResult<vk::CommandBuffer> {
        let mut pool = self.command_pool.lock();
        let buffer = self.allocate(gpu, &mut pool)?[0];
        // Without a signal, the driver may not know yet that its last execution has ended.
        let usage = vk::CommandBufferUsageFlags::SIMULTANEOUS_USE;
        // SAFETY: the buffer is new, and the pool is locked.
        unsafe { record_into(gpu, buffer, usage, record) }.map(|()| buffer)
    }

    fn allocate(
        &self,
        gpu: &Gpu,
        pool: &mut Option<vk::CommandPool>,
    ) -> VkResult<Vec<vk::CommandBuffer>> {
        let pool = match *pool {
            Some(pool) => pool,
            None => {
                let info = vk::CommandPoolCreateInfo::default()
                    .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
                    .queue_family_index(self.family);
                // SAFETY: the device has a queue of this family.
                let created = unsafe { gpu.device.create_command_pool(&info, None) };
                *pool.insert(gpu.own(created, Owned::CommandPool)?)
            }
        };
        let info =
            vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
        // SAFETY: the caller holds the pool's lock, and the loader's callback takes a new
        // dispatchable object of this device.
        unsafe {
            let buffers = gpu.device.allocate_command_buffers(&info)?;
            if let Some(adopt) = gpu.adopt {
                adopt(gpu.device.handle(), buffers[0].as_raw() as _).result()?;
            }
            Ok(buffers)
        }
    }
}

/// # Safety
///
/// The buffer is one of a queue's and is not pending, and no other thread uses its pool. `record`
/// asks only for what the queue's family supports.
pub(crate) unsafe fn record_into<T>(
    gpu: &Gpu,
    buffer: vk::CommandBuffer,
    usage: vk::CommandBufferUsageFlags,
    record: impl FnOnce(Commands<'_>) -> T,
) -> VkResult<T> {
    let info = vk::CommandBufferBeginInfo::default().flags(usage);
    // SAFETY: the caller promises this, and the pool lets a buffer be reset alone.
    unsafe {
        gpu.device.begin_command_buffer(buffer, &info)?;
        let recorded = record(Commands::new(gpu, buffer));
        gpu.device.end_command_buffer(buffer).map(|()| recorded)
    }
}
