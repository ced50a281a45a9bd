//! Submitting and waiting.

use anyhow::{Result, ensure};
use ash::vk;
use parking_lot::Mutex;

use crate::owned::Owned;
use crate::{CommandBuffer, Commands, Gpu, Usage};

pub(crate) struct QueueSlot {
    pub handle: Mutex<vk::Queue>,
    pub family: u32,
    pub properties: vk::QueueFamilyProperties,
}

/// One of a device's queues. Threads may share it.
#[derive(Clone, Copy)]
pub struct Queue<'g> {
    pub(crate) gpu: &'g Gpu,
    pub(crate) slot: &'g QueueSlot,
}

/// One element of a submit call. Binary semaphores ignore their values.
#[derive(Clone, Copy, Default)]
pub struct Batch<'a> {
    /// What must be reached first.
    pub waits: &'a [(&'a Semaphore<'a>, u64)],
    /// What runs.
    pub run: &'a [&'a CommandBuffer<'a>],
    /// What is reached afterwards.
    pub signals: &'a [(&'a Semaphore<'a>, u64)],
}

impl<'a> Batch<'a> {
    /// A batch without semaphores.
    pub fn of(run: &'a [&'a CommandBuffer<'a>]) -> Self {
        Self { run, ..Self::default() }
    }
}

/// The fence of a submit call.
#[must_use = "wait before dropping it"]
pub struct Pending<'g>(Owned<'g, vk::Fence>);

impl Pending<'_> {
    /// Waits until the work has ended.
    pub fn wait(self) -> Result<()> {
        // SAFETY: the fence is live.
        Ok(unsafe { self.0.gpu.device.wait_for_fences(&[*self.0], true, u64::MAX) }?)
    }
}

impl<'g> Queue<'g> {
    /// What its family can do.
    pub fn properties(&self) -> &vk::QueueFamilyProperties {
        &self.slot.properties
    }

    /// Records commands, submits them and waits.
    pub fn run(&self, fill: impl FnOnce(&Commands)) -> Result<()> {
        let buffer = self.record(Usage::Once, fill)?;
        self.start(&buffer)?.wait()
    }

    /// Submits one command buffer.
    pub fn start(&self, buffer: &CommandBuffer) -> Result<Pending<'g>> {
        self.submit(&[Batch::of(&[buffer])])
    }

    /// Calls `vkQueueSubmit`.
    pub fn submit(&self, batches: &[Batch]) -> Result<Pending<'g>> {
        let columns = |points: &[(&Semaphore, u64)]| -> (Vec<_>, Vec<_>) {
            points.iter().map(|&(semaphore, value)| (*semaphore.0, value)).unzip()
        };
        let arrays: Vec<_> = (batches.iter())
            .map(|batch| {
                let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; batch.waits.len()];
                let run: Vec<_> = batch.run.iter().map(|buffer| buffer.handle).collect();
                (columns(batch.waits), stages, run, columns(batch.signals))
            })
            .collect();
        let mut values = vec![vk::TimelineSemaphoreSubmitInfo::default(); batches.len()];
        let infos: Vec<_> = (arrays.iter().zip(&mut values))
            .map(|(((waits, awaited), stages, run, (signals, signalled)), values)| {
                *values = values.wait_semaphore_values(awaited).signal_semaphore_values(signalled);
                let info = vk::SubmitInfo::default()
                    .wait_semaphores(waits)
                    .wait_dst_stage_mask(stages)
                    .command_buffers(run)
                    .signal_semaphores(signals);
                let has_timeline = awaited.iter().chain(signalled).any(|&value| value > 0);
                if has_timeline { info.push_next(values) } else { info }
            })
            .collect();
        let fence = self.fence()?;
        // SAFETY: the lock gives us the queue, and every handle comes from a borrowed owner.
        unsafe { self.gpu.device.queue_submit(*self.slot.handle.lock(), &infos, *fence) }?;
        Ok(Pending(fence))
    }

    /// Calls `vkQueueSubmit2`. Needs [`Synchronization2`](crate::Need::Synchronization2).
    pub fn submit2(&self, batches: &[Batch]) -> Result<Pending<'g>> {
        let point = |&(semaphore, value): &(&Semaphore, u64)| {
            vk::SemaphoreSubmitInfo::default()
                .semaphore(*semaphore.0)
                .value(value)
                .stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS)
        };
        let entry = |buffer: &&CommandBuffer| {
            vk::CommandBufferSubmitInfo::default().command_buffer(buffer.handle)
        };
        let arrays: Vec<(Vec<_>, Vec<_>, Vec<_>)> = (batches.iter())
            .map(|batch| {
                let points = |points: &[_]| points.iter().map(point).collect();
                (points(batch.waits), batch.run.iter().map(entry).collect(), points(batch.signals))
            })
            .collect();
        let infos: Vec<_> = (arrays.iter())
            .map(|(waits, run, signals)| {
                vk::SubmitInfo2::default()
                    .wait_semaphore_infos(waits)
                    .command_buffer_infos(run)
                    .signal_semaphore_infos(signals)
            })
            .collect();
        let fence = self.fence()?;
        // SAFETY: the lock gives us the queue, and every handle comes from a borrowed owner.
        unsafe { self.gpu.device.queue_submit2(*self.slot.handle.lock(), &infos, *fence) }?;
        Ok(Pending(fence))
    }

    fn fence(&self) -> Result<Owned<'g, vk::Fence>> {
        // SAFETY: the device is live.
        let fence = unsafe { self.gpu.device.create_fence(&Default::default(), None) }?;
        Ok(self.gpu.own(fence, ash::Device::destroy_fence))
    }
}

/// A binary or timeline semaphore.
pub struct Semaphore<'g>(Owned<'g, vk::Semaphore>);

impl Gpu {
    /// A binary semaphore.
    pub fn semaphore(&self) -> Result<Semaphore<'_>> {
        self.create_semaphore(&vk::SemaphoreCreateInfo::default())
    }

    /// A timeline at 0. Needs [`Timeline`](crate::Need::Timeline).
    pub fn timeline(&self) -> Result<Semaphore<'_>> {
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        self.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut kind))
    }

    fn create_semaphore(&self, info: &vk::SemaphoreCreateInfo) -> Result<Semaphore<'_>> {
        // SAFETY: everything that `info` points to outlives the call.
        let semaphore = unsafe { self.device.create_semaphore(info, None) }?;
        Ok(Semaphore(self.own(semaphore, ash::Device::destroy_semaphore)))
    }
}

impl Semaphore<'_> {
    /// Raises a timeline from the host. Needs [`HostSignals`](crate::Need::HostSignals).
    pub fn signal(&self, value: u64) -> Result<()> {
        ensure!(self.0.gpu.signals_from_host, "open the device with Need::HostSignals");
        let info = vk::SemaphoreSignalInfo::default().semaphore(*self.0).value(value);
        // SAFETY: the semaphore is live.
        Ok(unsafe { self.0.gpu.device.signal_semaphore(&info) }?)
    }

    /// Waits until a timeline has reached a value.
    pub fn wait(&self, value: u64) -> Result<()> {
        let (semaphores, values) = ([*self.0], [value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: the semaphore is live.
        Ok(unsafe { self.0.gpu.device.wait_semaphores(&info, u64::MAX) }?)
    }
}
