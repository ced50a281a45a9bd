//! Resolves the slots of submissions that have ended, on a queue that the program does not have.
//!
//! A resolve pass on the program's queue holds its next kernel up for several microseconds, at every
//! submit. Here one pass serves all that ended since the last, and nothing waits for it.

use ash::prelude::VkResult;
use ash::vk;
use gpulap_trace::record::Untimed;

use crate::commands::{Commands, Scope};
use crate::gpu::Gpu;
use crate::in_flight::InFlight;
use crate::pool::Pooled;
use crate::signal::Signals;
use crate::{TimedQueue, Timer};

/// A resolve pass that has been submitted. Drop it only once it has finished, or never will.
pub(crate) struct Pass {
    fence: Pooled<vk::Fence>,
    _buffer: Pooled<vk::CommandBuffer>,
}

impl Pass {
    /// Do not call it again after it has returned true.
    pub fn has_finished(&self, gpu: &Gpu) -> VkResult<bool> {
        // SAFETY: the fence has been submitted, and is reset only once it is signalled.
        unsafe {
            let is_signalled = gpu.device.get_fence_status(*self.fence)?;
            is_signalled.then(|| gpu.device.reset_fences(&[*self.fence])).transpose()?;
            Ok(is_signalled)
        }
    }
}

impl Timer {
    /// Gives the timer a queue of its own.
    ///
    /// # Safety
    ///
    /// `handle` is a queue of this family, which runs kernels. Nothing else ever uses it. That rules
    /// out `vkDeviceWaitIdle`, which uses every queue, until the timer has been drained.
    pub unsafe fn add_spare_queue(&mut self, handle: vk::Queue, family: u32) {
        self.spare_queue = Some(TimedQueue::new(handle, u32::MAX, family, Signals::default()));
    }

    /// Whether it has [a queue of its own](Self::add_spare_queue).
    pub fn has_spare_queue(&self) -> bool {
        self.spare_queue.is_some()
    }

    /// The atomics of a kernel may be coherent only within its queue's family.
    pub(crate) fn has_spare_queue_in(&self, family: u32) -> bool {
        self.spare_queue.as_ref().is_some_and(|queue| queue.family == family)
    }

    /// Starts to resolve the deferred runs of submissions that have ended, if they have any. After
    /// an error, nothing has been submitted. Only the collector may call this.
    pub(crate) fn start_pass(&self, ended: &mut [&mut InFlight]) -> VkResult<Option<Pass>> {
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
            return Ok(None);
        };
        let fence = queue.signals.fence(&self.gpu)?;
        let (buffer, ()) = queue.record(&self.gpu, |commands: Commands<'_>| {
            commands.resolve(kernels.resolve, tables);
            commands.barrier(Scope::KERNELS, Scope::HOST);
            Ok(())
        })?;
        let buffers = [*buffer];
        let batch = vk::SubmitInfo::default().command_buffers(&buffers);
        // SAFETY: only this thread uses the queue, and the fence is unused.
        unsafe { self.gpu.device.queue_submit(queue.handle, &[batch], *fence) }?;
        Ok(Some(Pass { fence, _buffer: buffer }))
    }
}
