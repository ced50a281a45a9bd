//! Hardware queues, each with the timeline that counts its submissions.

use std::slice;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use ash::prelude::VkResult;
use ash::vk;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::commands::StoragePool;
use super::conv::c_string;
use super::external::TIMELINE_HANDLE;
use super::gpu::{Gpu, Owned};
use super::queue_plan::QueueLocation;
use crate::{DeviceKind, Features};

/// A wait spins for this long before it sleeps, since waking takes longer than a small kernel.
const POLLING: Duration = Duration::from_micros(50);

/// A list that is on the stack in all but unusual batches.
pub(super) type ShortVec<T> = SmallVec<[T; 8]>;

pub(super) struct HardwareQueue {
    pub location: QueueLocation,
    pub runs_kernels: bool,
    pub timeline: Owned<vk::Semaphore>,
    /// Shared with the other queues of its family.
    pub spares: Arc<StoragePool>,
    handle: Mutex<vk::Queue>,
    /// The highest tick that the timeline may show.
    submitted: AtomicU64,
}

/// A batch in Vulkan's terms.
pub(super) struct RawBatch<'a> {
    pub tick: u64,
    pub wait_timelines: &'a [vk::Semaphore],
    pub wait_ticks: &'a [u64],
    pub labels: &'a [String],
}

impl HardwareQueue {
    /// # Safety
    ///
    /// The device has a queue at `location`, which nothing else uses without [`Self::lock`].
    pub unsafe fn new(
        gpu: &Arc<Gpu>,
        location: QueueLocation,
        spares: Arc<StoragePool>,
    ) -> VkResult<Self> {
        let flags = gpu.physical.basics.families[location.family as usize].queue_flags;
        Ok(Self {
            location,
            runs_kernels: flags.contains(vk::QueueFlags::COMPUTE),
            timeline: new_timeline(gpu)?,
            spares,
            // SAFETY: the caller promises the queue.
            handle: Mutex::new(unsafe {
                gpu.raw.get_device_queue(location.family, location.ordinal)
            }),
            submitted: AtomicU64::new(0),
        })
    }

    /// Locks the queue against other threads.
    pub fn lock(&self) -> MutexGuard<'_, vk::Queue> {
        self.handle.lock()
    }

    /// # Safety
    ///
    /// As for [`NativeDevice::submit`](crate::drivers::NativeDevice::submit).
    pub unsafe fn submit(
        &self,
        batch: &RawBatch<'_>,
        buffers: &[vk::CommandBuffer],
    ) -> VkResult<()> {
        let gpu = self.timeline.gpu();
        let stages =
            ShortVec::from_elem(vk::PipelineStageFlags::ALL_COMMANDS, batch.wait_ticks.len());
        let mut ticks = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(batch.wait_ticks)
            .signal_semaphore_values(slice::from_ref(&batch.tick));
        let info = vk::SubmitInfo::default()
            .wait_semaphores(batch.wait_timelines)
            .wait_dst_stage_mask(&stages)
            .command_buffers(buffers)
            .signal_semaphores(slice::from_ref(&self.timeline))
            .push_next(&mut ticks);
        let labels = || {
            gpu.debug_utils.iter().flat_map(|it| batch.labels.iter().map(move |text| (it, text)))
        };

        let queue = self.lock();
        // Update this first, because the batch may end before the call returns.
        let before = self.submitted.load(Acquire);
        self.submitted.store(batch.tick, Release);
        // SAFETY: the caller promises a valid batch, and the queue is locked.
        let result = unsafe {
            for (functions, text) in labels() {
                let text = c_string(text);
                let label = vk::DebugUtilsLabelEXT::default().label_name(&text);
                functions.queue_begin_debug_utils_label(*queue, &label);
            }
            let result = gpu.raw.queue_submit(*queue, &[info], vk::Fence::null());
            labels().for_each(|(functions, _)| functions.queue_end_debug_utils_label(*queue));
            result
        };
        result.inspect_err(|_| self.submitted.store(before, Release))
    }

    /// The tick of the last batch that has ended.
    pub fn reached(&self) -> VkResult<u64> {
        // SAFETY: the timeline is live.
        let tick = unsafe { self.timeline.gpu().raw.get_semaphore_counter_value(*self.timeline) }?;
        // Some drivers release the waiters of a lost device by reporting the maximum value.
        if tick <= self.submitted.load(Acquire) {
            Ok(tick)
        } else {
            Err(vk::Result::ERROR_DEVICE_LOST)
        }
    }

    /// Waits for a tick. Returns false if the time ran out.
    pub fn wait(&self, tick: u64, timeout: Duration) -> VkResult<bool> {
        let gpu = self.timeline.gpu();
        let began = Instant::now();
        // A software device needs the core that polling would take.
        let is_software = gpu.capabilities.kind == DeviceKind::Software;
        while !is_software && began.elapsed() < timeout.min(POLLING) {
            if self.reached()? >= tick {
                return Ok(true);
            }
            std::hint::spin_loop();
        }
        Ok(wait(gpu, *self.timeline, tick, timeout)? && self.reached().map(|_| true)?)
    }

    /// Locks the queue, and waits for all that has been submitted to it.
    pub fn drain(&self) -> VkResult<MutexGuard<'_, vk::Queue>> {
        let queue = self.lock();
        self.wait(self.submitted.load(Acquire), Duration::MAX).map(|_| queue)
    }
}

/// Waits for one of the device's timelines. Returns false if the time ran out.
pub(super) fn wait(
    gpu: &Gpu,
    timeline: vk::Semaphore,
    tick: u64,
    timeout: Duration,
) -> VkResult<bool> {
    let timelines = [timeline];
    let ticks = [tick];
    let info = vk::SemaphoreWaitInfo::default().semaphores(&timelines).values(&ticks);
    let timeout_ns = timeout.as_nanos().try_into().unwrap_or(u64::MAX);
    // SAFETY: a device's timelines live as long as it does.
    match unsafe { gpu.raw.wait_semaphores(&info, timeout_ns) } {
        Err(vk::Result::TIMEOUT) => Ok(false),
        result => result.map(|()| true),
    }
}

/// Creates a timeline at 0, which is exportable if the device has external semaphores.
pub(super) fn new_timeline(gpu: &Arc<Gpu>) -> VkResult<Owned<vk::Semaphore>> {
    let mut kind =
        vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
    let mut export = vk::ExportSemaphoreCreateInfo::default().handle_types(TIMELINE_HANDLE);
    let mut info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
    if gpu.has(Features::EXTERNAL_SEMAPHORES) {
        info = info.push_next(&mut export);
    }
    // SAFETY: every open device has timelines.
    gpu.make(|device| unsafe { device.create_semaphore(&info, None) })
}
