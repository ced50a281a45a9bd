//! The built-in profiler, on the timing code that the layer uses too.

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
use super::queue::{Few, HardwareQueue, RawBatch};
use crate::Features;
use crate::drivers::{Measurement, NativeProfiler};

/// The hardware queue on which the clocks are sampled: the first compute lane's.
const TRIAL_QUEUE: usize = 0;

/// Commands and measurements hold it too, so its timer lasts until the last of them goes.
pub(super) struct Profiler {
    pub timer: Arc<Timer>,
    /// Present if the compiler's statistics are recorded.
    pub compiler: Option<khr::pipeline_executable_properties::Device>,
    timed_queues: Vec<Arc<TimedQueue>>,
    /// These keep the device alive.
    queues: Arc<[HardwareQueue]>,
}

impl Profiler {
    pub fn start(device: &VulkanDevice, producer: Arc<Producer>) -> VkResult<Self> {
        let (gpu, queues) = (&*device.gpu, Arc::clone(&device.queues));
        // The layer would record our own dispatches as the program's.
        let may_dispatch = Settings::output_from(env::var_os).is_none();
        let mut enabled = enabled(gpu, &producer.options);
        enabled.shader_clock &= may_dispatch;
        let info = TimerInfo {
            device: gpu.raw.clone(),
            capabilities: gpu.physical.basics.clone(),
            enabled,
            read_device_clock: enabled.calibration.map(|name| {
                let (instance, device) = (&gpu.instance.raw, &gpu.raw);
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
            producer,
        };
        let handles: Vec<_> = queues.iter().map(|queue| *queue.lock()).collect();
        // A trial would give up if it had to wait long for the program's work.
        let held = queues[TRIAL_QUEUE].drain()?;
        // SAFETY: the info is true of the device, which the queues keep alive until the timer is
        // destroyed. The queue of the trials is locked.
        let (timer, timed_queues) = unsafe {
            let mut timer = Timer::new(info);
            let timed = Vec::from_iter(queues.iter().zip(handles).map(|(queue, handle)| {
                timer.add_queue(handle, queue.place.family, queue.place.ordinal, Default::default())
            }));
            if timer.can_start_on(queues[TRIAL_QUEUE].place.family) {
                timer.start(Arc::clone(&timed[TRIAL_QUEUE]));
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
        let logs: Few<_> = logs.map(|(log, _)| Arc::clone(log)).collect();
        let mut submission = Submission::new(&self.timer, &self.timed_queues[queue], logs.len());
        let mut buffers: Few<_> = commands.iter().map(|it| it.buffer()).collect();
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

/// What `options` need, as far as it is switched on.
fn enabled(gpu: &Gpu, options: &Options) -> Enabled {
    let wanted = Enabled::wanted(&gpu.physical.basics, options);
    let calibration = [khr::calibrated_timestamps::NAME, ext::calibrated_timestamps::NAME];
    Enabled {
        shader_clock: wanted.shader_clock
            && gpu.capabilities.timing.contains(&crate::Timing::Shader),
        host_query_reset: wanted.host_query_reset && gpu.setup.switches.has(HOST_QUERY_RESET),
        // The queues' own timelines tell when a batch has ended.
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
        match self.queues[TRIAL_QUEUE].drain() {
            // SAFETY: the queue of the trials is locked.
            Ok(_held) => unsafe { self.timer.stop() },
            Err(vk::Result::ERROR_DEVICE_LOST) => self.timer.note_lost(),
            Err(_) => {}
        }
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        // SAFETY: every measurement and every encoder held this, so none is left.
        unsafe { self.timer.destroy() };
    }
}

struct BatchTimes {
    /// Present until it has been written.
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
    /// The device writes to what this holds until the batch has ended.
    fn drop(&mut self) {
        if self.submission.is_some() {
            let ended = self.profiler.queues[self.queue].wait(self.tick, Duration::MAX);
            self.complete(ended == Ok(true));
        }
    }
}
