//! Resolves the slots of submissions that have ended, on a queue that the program does not have.
//!
//! A resolve pass on the program's queue holds its next kernel up for several microseconds, at every
//! submit. Here one pass serves all that ended since the last, and nothing waits for it.

use ash::prelude::VkResult;
use ash::vk;
use gpulap_trace::record::Untimed;

use crate::commands::Scope;
use crate::in_flight::InFlight;
use crate::pool::Pooled;
use crate::queue::record_into;
use crate::signal::Signals;
use crate::{TimedQueue, Timer};

/// The queue, with the command buffer and the fence of its one pass at a time.
///
/// Both are made at once. The loader holds a lock while a device is destroyed, which allocating a
/// command buffer needs too, and the last pass runs just then.
pub(crate) struct SpareQueue {
    handle: vk::Queue,
    family: u32,
    buffer: vk::CommandBuffer,
    fence: Pooled<vk::Fence>,
}

impl Timer {
    /// Gives the timer a queue of its own, unless the device has no memory left for that.
    ///
    /// # Safety
    ///
    /// `handle` is a queue of this family, which runs kernels. Nothing else ever uses it. That rules
    /// out `vkDeviceWaitIdle`, which uses every queue, until the timer has been drained.
    pub unsafe fn add_spare_queue(&mut self, handle: vk::Queue, family: u32) {
        let queue = TimedQueue::new(handle, u32::MAX, family, Signals::default());
        let buffer = queue.record_for_reuse(&self.gpu, |_| ()).ok();
        let parts = buffer.zip(queue.signals.fence(&self.gpu).ok());
        self.spare_queue =
            parts.map(|(buffer, fence)| SpareQueue { handle, family, buffer, fence });
    }

    /// Whether it has [a queue of its own](Self::add_spare_queue).
    pub fn has_spare_queue(&self) -> bool {
        self.spare_queue.is_some()
    }

    /// The atomics of a kernel may be coherent only within its queue's family.
    pub(crate) fn has_spare_queue_in(&self, family: u32) -> bool {
        self.spare_queue.as_ref().is_some_and(|queue| queue.family == family)
    }

    /// Starts to resolve the deferred runs of submissions that have ended. Returns whether they
    /// have any. After an error, nothing has been submitted.
    ///
    /// # Safety
    ///
    /// Any earlier pass [has finished](Self::has_pass_finished), and no other thread starts one.
    pub(crate) unsafe fn start_pass(&self, ended: &mut [&mut InFlight]) -> VkResult<bool> {
        if self.is_lost() {
            return Err(vk::Result::ERROR_DEVICE_LOST);
        }
        let mut tables = Vec::new();
        for InFlight { runs, readback, .. } in ended.iter_mut().map(|it| &mut **it) {
            for run in runs.iter_mut().filter(|run| run.is_deferred && run.lost.is_none()) {
                match readback.table(&self.gpu, &self.host_pages, run.log.cells.slots()) {
                    Ok(table) => run.readings = table,
                    Err(_) => run.lose(Untimed::NoRoom),
                }
                tables.extend(readback.parts(&run.readings));
            }
        }
        let Some((queue, kernels)) =
            self.spare_queue.as_ref().zip(self.clock_kernels).filter(|_| !tables.is_empty())
        else {
            return Ok(false);
        };
        let device = &self.gpu.device;
        let buffers = [queue.buffer];
        let batch = vk::SubmitInfo::default().command_buffers(&buffers);
        // SAFETY: the caller promises that nothing uses the queue, its buffer or its fence.
        unsafe {
            let once = vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT;
            record_into(&self.gpu, queue.buffer, once, |commands| {
                commands.resolve(kernels.resolve, tables);
                commands.barrier(Scope::KERNELS, Scope::HOST);
            })?;
            device.reset_fences(&[*queue.fence])?;
            device.queue_submit(queue.handle, &[batch], *queue.fence).map(|()| true)
        }
    }

    /// Whether the pass that was started last has finished.
    pub(crate) fn has_pass_finished(&self) -> VkResult<bool> {
        // SAFETY: the fence is ours.
        let is_signalled =
            |queue: &SpareQueue| unsafe { self.gpu.device.get_fence_status(*queue.fence) };
        self.spare_queue.as_ref().map_or(Ok(true), is_signalled)
    }
}
