//! A queue, with the submissions on it that have not been collected.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use ash::prelude::VkResult;
use ash::vk::{self, Handle};
use gpulap_trace::write::cut;
use parking_lot::Mutex;

use crate::commands::Commands;
use crate::gpu::{Gpu, Owned};
use crate::lease::{Lease, Pool};
use crate::signal::{Signal, Signals};
use crate::submit::Pending;

pub(crate) enum Entry {
    Submission(Box<Pending>),
    OpenLabel(Vec<u8>),
    CloseLabel,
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
    /// Locked while one of its command buffers is recorded.
    command_pool: Mutex<Option<vk::CommandPool>>,
    command_buffers: Pool<vk::CommandBuffer>,
}

impl TimedQueue {
    pub(crate) fn new(handle: vk::Queue, index: u32, family: u32, signals: Signals) -> Self {
        let (entries, last_end_ticks, command_pool, command_buffers) = Default::default();
        let signals = Arc::new(signals);
        Self {
            handle,
            index,
            family,
            signals,
            entries,
            last_end_ticks,
            command_pool,
            command_buffers,
        }
    }

    /// Opens a debug label round the submissions that follow.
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
    ) -> VkResult<(Lease<vk::CommandBuffer>, T)> {
        let mut pool = self.command_pool.lock();
        let buffer = self.command_buffers.take(|| self.allocate(gpu, &mut pool))?;
        let once = vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT;
        let info = vk::CommandBufferBeginInfo::default().flags(once);
        // SAFETY: a free buffer is not pending, its pool lets it be reset alone, and the lock
        // keeps other threads from that pool. Callers ask only for what this family supports.
        let recorded = unsafe {
            gpu.device.begin_command_buffer(*buffer, &info)?;
            let recorded = record(Commands::new(gpu, *buffer));
            gpu.device.end_command_buffer(*buffer)?;
            recorded
        };
        Ok((buffer, recorded?))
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

/// How far a submission has got.
#[derive(Clone, Copy)]
pub(crate) enum Progress {
    Planned,
    Submitted(Signal),
    /// It has been collected, or was never made.
    Over,
}

/// What one submission knows of another that shares a command buffer with it.
pub(crate) struct Ticket {
    pub queue: u32,
    pub signals: Arc<Signals>,
    /// Locked while a fence is read, so that it is not reset and reused meanwhile.
    pub progress: Mutex<Progress>,
}

impl Ticket {
    fn is_over(&self) -> bool {
        matches!(*self.progress.lock(), Progress::Over)
    }

    pub fn has_finished(&self, gpu: &Gpu) -> VkResult<bool> {
        match *self.progress.lock() {
            Progress::Planned => Ok(false),
            // SAFETY: the signal is this queue's, and stays submitted while the lock is held.
            Progress::Submitted(signal) => unsafe { self.signals.has_come(gpu, signal) },
            Progress::Over => Ok(true),
        }
    }
}

/// One execution of a simultaneous-use command buffer.
pub(crate) struct Use {
    ticket: Arc<Ticket>,
    pub concurrent: AtomicBool,
}

/// A command buffer's executions that may still be pending, queue by queue.
#[derive(Default)]
pub(crate) struct Uses(Mutex<Vec<VecDeque<Arc<Use>>>>);

impl Uses {
    /// Adds an execution. If one on another queue has not finished, both are marked: they write
    /// to the same places, and nothing tells whether a semaphore keeps them apart.
    pub fn add(&self, gpu: &Gpu, ticket: &Arc<Ticket>) -> Arc<Use> {
        let this = Arc::new(Use { ticket: Arc::clone(ticket), concurrent: AtomicBool::new(false) });
        let mut queues = self.0.lock();
        for uses in queues.iter_mut() {
            let elsewhere = uses[0].ticket.queue != ticket.queue;
            let done = |earlier: &mut Arc<Use>| {
                if elsewhere {
                    earlier.ticket.has_finished(gpu) == Ok(true)
                } else {
                    earlier.ticket.is_over()
                }
            };
            while uses.pop_front_if(done).is_some() {}
            if elsewhere && !uses.is_empty() {
                this.concurrent.store(true, Relaxed);
                // Those before a marked one were marked with it.
                let mut newest_first = uses.iter().rev();
                while newest_first.next().is_some_and(|one| !one.concurrent.swap(true, Relaxed)) {}
            }
        }
        queues.retain(|uses| !uses.is_empty());
        match queues.iter_mut().find(|uses| uses[0].ticket.queue == ticket.queue) {
            Some(uses) => uses.push_back(Arc::clone(&this)),
            None => queues.push(VecDeque::from([Arc::clone(&this)])),
        }
        this
    }
}
