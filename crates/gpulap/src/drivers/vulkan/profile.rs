//! The built-in profiler for Vulkan. It shares its timing code with the layer.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use ash::prelude::VkResult;
use ash::{ext, khr, vk};
use gpulap_producer::Producer;
use gpulap_trace::host::now_ns;
use gpulap_trace::options::Options;
use gpulap_trace::settings::Settings;
use gpulap_vulkan_timing::{Detached, Enabled, Submission, TimedQueue, Timer, TimerInfo};

use super::commands::VulkanCommands;
use super::device::VulkanDevice;
use super::features::HOST_QUERY_RESET;
use super::gpu::Gpu;
use super::queue::{HardwareQueue, RawBatch, ShortVec};
use crate::Features;
use crate::drivers::{Measurement, NativeProfiler};

/// The hardware queue on which the clocks are sampled: the first compute lane's.
const CALIBRATION_QUEUE: usize = 0;

/// Commands and measurements hold the profiler too, so its timer outlives them.
pub(super) struct Profiler {
    pub timer: Arc<Timer>,
    /// Present if the compiler's statistics are recorded.
    pub compiler: Option<khr::pipeline_executable_properties::Device>,
    timed_queues: Vec<Arc<TimedQueue>>,
    /// The queues, which keep the device alive.
    queues: Arc<[HardwareQueue]>,
}

impl Profiler {
    pub fn start(device: &VulkanDevice, producer: Arc<Producer>) -> VkResult<Self> {
        let gpu = &*device.gpu;
        let queues = Arc::clone(&device.queues);
        // Under `gpulap record` the layer would count the profiler's own dispatches as the
        // program's. So the profiler then dispatches nothing, and uses timestamps.
        let may_dispatch = Settings::output_from(env::var_os).is_none();
        let mut enabled = enabled(gpu, &producer.options);
        enabled.shader_clock &= may_dispatch;
        let info = TimerInfo {
            device: gpu.raw.clone(),
            capabilities: gpu.physical.basics.clone(),
            enabled,
            read_device_clock: enabled.calibration.map(|name| {
                let instance = &gpu.instance.raw;
                let device = &gpu.raw;
                if name == khr::calibrated_timestamps::NAME {
                    khr::calibrated_timestamps::Device::new(instance, device)
                        .fp()
                        .get_calibrated_timestamps_khr
                } else {
                    ext::calibrated_timestamps::Device::new(instance, device)
                        .fp()
                        .get_calibrated_timestamps_ext
                }
            }),
            adopt: None,
            families: gpu.families.clone(),
            is_count_only: false,
            is_collected: false,
            producer,
        };
        let handles: Vec<_> = queues.iter().map(|queue| *queue.lock()).collect();
        // The clock's self-test would time out if it had to wait for the program's work.
        let held = queues[CALIBRATION_QUEUE].drain()?;
        // SAFETY: the info describes the device, which the queues keep alive until the timer is
        // destroyed. The calibration queue is locked.
        let (timer, timed_queues) = unsafe {
            let mut timer = Timer::new(info);
            let timed: Vec<_> = queues
                .iter()
                .zip(handles)
                .map(|(queue, handle)| {
                    timer.add_queue(
                        handle,
                        queue.location.family,
                        queue.location.ordinal,
                        Default::default(),
                    )
                })
                .collect();
            if timer.can_start_on(queues[CALIBRATION_QUEUE].location.family) {
                timer.start(Arc::clone(&timed[CALIBRATION_QUEUE]));
            }
            if may_dispatch {
                timer.measure_overhead();
            }
            (Arc::new(timer), timed)
        };
        drop(held);
        let compiler = enabled
            .executable_properties
            .then(|| khr::pipeline_executable_properties::Device::new(&gpu.instance.raw, &gpu.raw));
        Ok(Self { timer, compiler, timed_queues, queues })
    }

    /// Submits commands that were encoded with this profiler, and the timer's own between them.
    ///
    /// # Safety
    ///
    /// As for [`NativeDevice::submit`](crate::drivers::NativeDevice::submit).
    pub unsafe fn submit(
        self: &Arc<Self>,
        queue: usize,
        batch: &RawBatch<'_>,
        commands: &[&VulkanCommands],
    ) -> VkResult<Box<dyn Measurement>> {
        let logs = commands.iter().filter_map(|it| it.profile.as_ref());
        let logs: ShortVec<_> = logs.map(|(log, _)| Arc::clone(log)).collect();
        let mut submission = Submission::new(&self.timer, &self.timed_queues[queue], logs.len());
        let mut buffers: ShortVec<_> = commands.iter().map(|it| it.buffer()).collect();
        for insertion in submission.plan_batch(&logs, false).into_iter().rev() {
            buffers.insert(insertion.position, insertion.buffer);
        }
        let began_ns = now_ns();
        // SAFETY: the caller promises a valid batch, and the measurement keeps the insertions.
        let result = unsafe { self.queues[queue].submit(batch, &buffers) };
        let code = result.err().unwrap_or(vk::Result::SUCCESS);
        let mut measurement = Box::new(BatchTimes {
            submission: submission.detach(code, now_ns() - began_ns),
            queue,
            tick: batch.tick,
            labels: batch.labels.to_vec(),
            profiler: Arc::clone(self),
        });
        result.inspect_err(|_| drop(measurement.complete(false)))?;
        Ok(measurement)
    }
}

/// Returns the features that `options` need and that the device has enabled.
fn enabled(gpu: &Gpu, options: &Options) -> Enabled {
    let wanted = Enabled::wanted(&gpu.physical.basics, options);
    let calibration = [khr::calibrated_timestamps::NAME, ext::calibrated_timestamps::NAME];
    Enabled {
        shader_clock: wanted.shader_clock
            && gpu.capabilities.timing.contains(&crate::Timing::Shader),
        host_query_reset: wanted.host_query_reset && gpu.setup.bits.has(HOST_QUERY_RESET),
        // The queues' own timelines already show when a batch has ended.
        timeline_semaphores: false,
        calibration: wanted
            .calibration
            .and(calibration.into_iter().find(|name| gpu.setup.extensions.has(name))),
        pipeline_statistics: wanted.pipeline_statistics && gpu.has(Features::INVOCATION_COUNTS),
        executable_properties: wanted.executable_properties && gpu.has(Features::KERNEL_STATISTICS),
    }
}

impl NativeProfiler for Profiler {
    fn device_number(&self) -> u32 {
        self.timer.index()
    }

    fn end(&self) {
        match self.queues[CALIBRATION_QUEUE].drain() {
            // SAFETY: the calibration queue is locked.
            Ok(_held) => unsafe { self.timer.stop() },
            Err(vk::Result::ERROR_DEVICE_LOST) => self.timer.note_lost(),
            Err(_) => {}
        }
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        // SAFETY: every measurement and encoder kept the profiler alive, so none is left.
        unsafe { self.timer.destroy() };
    }
}

struct BatchTimes {
    /// `None` once the submission has been written to the recording.
    submission: Option<Detached>,
    queue: usize,
    tick: u64,
    labels: Vec<String>,
    profiler: Arc<Profiler>,
}

impl BatchTimes {
    fn complete(&mut self, ended: bool) -> Vec<Option<u64>> {
        let Some(submission) = self.submission.take() else {
            return Vec::new();
        };
        let Profiler { timer, timed_queues, .. } = &*self.profiler;
        if !ended {
            timer.note_lost();
        }
        timer.complete(&timed_queues[self.queue], submission, &self.labels, ended)
    }
}

impl Measurement for BatchTimes {
    fn finish(mut self: Box<Self>, ended: bool) -> Vec<Option<u64>> {
        self.complete(ended)
    }
}

impl Drop for BatchTimes {
    /// Waits for the batch, because the device writes to the submission's memory until it ends.
    fn drop(&mut self) {
        if self.submission.is_some() {
            let ended = self.profiler.queues[self.queue].wait(self.tick, Duration::MAX);
            self.complete(ended == Ok(true));
        }
    }
}
