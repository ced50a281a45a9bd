//! Everything that timing keeps for one device.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ash::prelude::VkResult;
use ash::vk;
use gpulap_producer::Producer;
use gpulap_spirv::clock::Width;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{self, Families};
use parking_lot::Mutex;

use crate::calibrate::{Calibration, Trials, TruncatedClock};
use crate::collect::Harvest;
use crate::gpu::{AdoptObject, Gpu};
use crate::in_flight::InFlight;
use crate::kernels::ClockKernels;
use crate::log::StepListPool;
use crate::memory::Pages;
use crate::push::{self, PushLayouts};
use crate::queries::QueryBlocks;
use crate::signal::Signals;
use crate::spare_queue::SpareQueue;
use crate::{Capabilities, Enabled, TimedQueue};

/// What a [`Timer`] is made from.
pub struct TimerInfo {
    /// The device, with the functions of promoted extensions under their core names.
    pub device: ash::Device,
    /// What its physical device offers.
    pub capabilities: Capabilities,
    /// The features that have been enabled on it.
    pub enabled: Enabled,
    /// `vkGetCalibratedTimestamps`, if that is enabled.
    pub read_device_clock: Option<vk::PFN_vkGetCalibratedTimestampsKHR>,
    /// In a layer, the loader's `vkSetDeviceLoaderData`.
    pub adopt: Option<AdoptObject>,
    /// The families that it has queues of.
    pub families: Vec<u32>,
    /// Whether it is unsafe to add commands to the program's, so that dispatches can only be
    /// counted.
    pub is_count_only: bool,
    /// Whether its submissions are [collected](Timer::collect), and not [completed](Timer::complete).
    pub is_collected: bool,
    /// What to record, and where.
    pub producer: Arc<Producer>,
}

/// Times one device's commands.
pub struct Timer {
    pub(crate) gpu: Gpu,
    pub(crate) index: u32,
    pub(crate) producer: Arc<Producer>,
    pub(crate) measurable: bool,
    pub(crate) is_collected: bool,
    /// Present while the shader clock is in use.
    pub(crate) clock_kernels: Option<ClockKernels>,
    pub(crate) truncated_clock: Option<TruncatedClock>,
    pub(crate) calibration: Calibration,
    pub(crate) device_pages: Pages,
    pub(crate) host_pages: Pages,
    pub(crate) envelope_pages: Pages,
    pub(crate) stamp_queries: QueryBlocks,
    pub(crate) timestamps: QueryBlocks,
    pub(crate) statistics: QueryBlocks,
    pub(crate) push_layouts: PushLayouts,
    pub(crate) step_lists: StepListPool,
    pub(crate) spare_queue: Option<SpareQueue>,
    pub(crate) harvest: Mutex<Harvest>,
    /// Submissions that were abandoned, and that the device may still be running.
    pub(crate) abandoned: Mutex<Vec<InFlight>>,
    /// One of our own trials may still be running.
    pub(crate) trial_unfinished: AtomicBool,
    queues: Mutex<Vec<Arc<TimedQueue>>>,
    /// The queue on which the clocks were first sampled.
    trial_queue: Option<Arc<TimedQueue>>,
    lost: AtomicBool,
}

impl Timer {
    /// Adds a device to the recording. It is timed with timestamps until it is
    /// [started](Self::start).
    ///
    /// # Safety
    ///
    /// `info` describes the device. The device lives until [`Self::destroy`]. After that, the timer
    /// and everything made from it are only dropped.
    pub unsafe fn new(info: TimerInfo) -> Self {
        let TimerInfo { device, capabilities, enabled, adopt, families, producer, .. } = info;
        let index = producer.add_device(record::Device {
            api: "vulkan".into(),
            name: capabilities.name.clone(),
            driver: capabilities.driver.clone(),
            uuid: capabilities.uuid.map(Vec::from).unwrap_or_default(),
            tick_ns: capabilities.limits.timestamp_period.into(),
            software: capabilities.device_type == vk::PhysicalDeviceType::CPU,
            ..record::Device::default()
        });
        Self {
            gpu: Gpu { device, capabilities, enabled, families, adopt, owned: Mutex::default() },
            index,
            producer,
            measurable: !info.is_count_only,
            is_collected: info.is_collected,
            clock_kernels: None,
            truncated_clock: None,
            calibration: Calibration::new(info.read_device_clock),
            device_pages: Pages::on_device(),
            host_pages: Pages::on_host(),
            envelope_pages: Pages::mapped_on_device(),
            stamp_queries: QueryBlocks::of_single_timestamps(),
            timestamps: QueryBlocks::new(vk::QueryType::TIMESTAMP),
            statistics: QueryBlocks::new(vk::QueryType::PIPELINE_STATISTICS),
            push_layouts: PushLayouts::default(),
            step_lists: StepListPool::default(),
            spare_queue: None,
            harvest: Mutex::default(),
            abandoned: Mutex::default(),
            trial_unfinished: AtomicBool::new(false),
            queues: Mutex::default(),
            trial_queue: None,
            lost: AtomicBool::new(false),
        }
    }

    /// Adds the queue with this `ordinal` in its family to the recording.
    ///
    /// # Safety
    ///
    /// `handle` is that queue of the timer's device.
    pub unsafe fn add_queue(
        &self,
        handle: vk::Queue,
        family: u32,
        ordinal: u32,
        created_with: vk::DeviceQueueCreateFlags,
    ) -> Arc<TimedQueue> {
        let flags = self.family(family).queue_flags;
        let kinds = [
            (vk::QueueFlags::GRAPHICS, "graphics"),
            (vk::QueueFlags::COMPUTE, "compute"),
            (vk::QueueFlags::TRANSFER, "transfer"),
        ];
        let kind = kinds.iter().find(|(flag, _)| flags.contains(*flag)).map_or("other", |k| k.1);
        let name = format!("{kind} {family}.{ordinal}");
        let index = self.producer.add_queue(self.index, name, self.timestamp_bits(family));
        // Any other flag may be the one that lets several threads submit at once.
        let one_thread = vk::DeviceQueueCreateFlags::PROTECTED.contains(created_with);
        let signals = Signals::new(&self.gpu, one_thread);
        let queue = Arc::new(TimedQueue::new(handle, index, family, signals));
        self.queues.lock().push(Arc::clone(&queue));
        queue
    }

    /// Whether [`Self::start`] can use a queue of this family.
    pub fn can_start_on(&self, family: u32) -> bool {
        self.measurable
            && self.records(Families::DISPATCH | Families::DEVICE)
            && self.family(family).queue_flags.contains(vk::QueueFlags::COMPUTE)
            && self.timestamp_bits(family) > 0
    }

    /// Calibrates the clocks, and puts the shader clock to use if it is enabled and a trial
    /// verifies it against timestamps.
    ///
    /// # Safety
    ///
    /// The queue is one that it [can start on](Self::can_start_on), and no other thread uses it.
    pub unsafe fn start(&mut self, queue: Arc<TimedQueue>) {
        let mut fault = None;
        if self.gpu.enabled.shader_clock {
            let kernels = ClockKernels::new(&self.gpu, &self.push_layouts);
            fault = kernels.err().map(|error| format!("its kernels do not build ({error})"));
            self.clock_kernels = kernels.ok();
        }
        // SAFETY: the caller upholds the same contract.
        let began = unsafe {
            Trials::new(self, &queue).recognize_clock().and_then(|truncated| {
                self.truncated_clock = truncated;
                Trials::new(self, &queue).begin()
            })
        };
        if began != Ok(Ok(())) && self.clock_kernels.take().is_some() {
            fault = match began {
                Ok(verified) => verified.err().map(String::from),
                Err(error) => Some(format!("it cannot be read ({error})")),
            };
        }
        if let Some(fault) = fault {
            let name = &self.gpu.capabilities.name;
            self.producer
                .sink
                .warn(format!("{name} is timed with timestamps, not the shader clock: {fault}."));
        }
        self.trial_queue = began.is_ok().then_some(queue);
    }

    /// Measures what timing adds to a dispatch, by running some of its own.
    ///
    /// # Safety
    ///
    /// No other thread uses the queue on which the timer was [started](Self::start).
    pub unsafe fn measure_overhead(&self) {
        if let Some(queue) = &self.trial_queue {
            // SAFETY: `start` checked the queue, and the caller promises that it is free. Without
            // the result the report only lacks an estimate.
            let _ = unsafe { Trials::new(self, queue) }.measure_overhead();
        }
    }

    /// Takes the last clock samples.
    ///
    /// # Safety
    ///
    /// No other thread uses the queue on which the timer was [started](Self::start).
    pub unsafe fn stop(&self) {
        if let Some(queue) = self.trial_queue.as_ref().filter(|_| self.is_idle() && !self.is_lost())
        {
            // SAFETY: `start` checked the queue, and the caller promises that it is free.
            let _ = unsafe { Trials::new(self, queue) }.sample_clocks();
        }
    }

    /// Destroys all that the timer has made.
    ///
    /// # Safety
    ///
    /// Its submissions have been [drained](Self::drain) or [completed](Self::complete), and no
    /// thread uses it.
    pub unsafe fn destroy(&self) {
        // Objects that the device is still using are freed with the device instead.
        if self.is_idle() || self.is_lost() {
            // SAFETY: every submission of ours has ended, or counts as ended.
            unsafe { self.gpu.destroy_owned() };
        }
    }

    /// Whether no abandoned work may still be running.
    fn is_idle(&self) -> bool {
        self.abandoned.lock().is_empty() && !self.trial_unfinished.load(Relaxed)
    }

    /// The device's number in the stream.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// What the device offers.
    pub fn capabilities(&self) -> &Capabilities {
        &self.gpu.capabilities
    }

    /// Whether any of these families is being recorded.
    pub fn records(&self, families: Families) -> bool {
        self.producer.records(families)
    }

    /// Where instrumented kernels take their handle, or `None` if none are to be instrumented.
    pub fn handle_offset(&self) -> Option<u32> {
        self.clock_kernels.map(|_| push::handle_offset(&self.gpu))
    }

    /// How much of the shader clock instrumented kernels will be able to read.
    pub(crate) fn clock_width(&self) -> Width {
        if self.truncated_clock.is_some() { Width::Low32 } else { Width::Full }
    }

    /// A layout of ours through which to push constants for any layout with these ranges.
    ///
    /// # Safety
    ///
    /// The ranges are valid for a layout on this device.
    pub unsafe fn push_layout(
        &self,
        ranges: &[vk::PushConstantRange],
    ) -> VkResult<vk::PipelineLayout> {
        self.push_layouts.get(&self.gpu, ranges)
    }

    /// Notes that a call has returned `VK_ERROR_DEVICE_LOST`.
    pub fn note_lost(&self) {
        if !self.lost.swap(true, Relaxed) {
            self.producer.sink.catalog(&record::DeviceLost { device: self.index, at_ns: now_ns() });
        }
    }

    /// Whether the device has been lost.
    pub fn is_lost(&self) -> bool {
        self.lost.load(Relaxed)
    }

    /// The handles of the program's queues.
    pub fn queue_handles(&self) -> Vec<vk::Queue> {
        self.queues.lock().iter().map(|queue| queue.handle).collect()
    }

    pub(crate) fn queues(&self) -> Vec<Arc<TimedQueue>> {
        self.queues.lock().clone()
    }

    /// `visit` must be quick.
    pub(crate) fn for_each_queue(&self, visit: impl FnMut(&TimedQueue)) {
        self.queues.lock().iter().map(Arc::as_ref).for_each(visit);
    }

    fn family(&self, family: u32) -> vk::QueueFamilyProperties {
        self.gpu.capabilities.families.get(family as usize).copied().unwrap_or_default()
    }

    pub(crate) fn tick_ns(&self) -> f64 {
        self.gpu.capabilities.limits.timestamp_period.into()
    }

    pub(crate) fn timestamp_bits(&self, family: u32) -> u32 {
        self.family(family).timestamp_valid_bits
    }

    /// Whether a command buffer of this family can hold our timestamps.
    pub(crate) fn has_timestamps(&self, family: u32, once: bool) -> bool {
        // Other queues can neither reset queries nor copy them, so the host must do both.
        let capable = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE;
        let by_host = once && self.gpu.enabled.host_query_reset;
        self.timestamp_bits(family) > 0
            && (by_host || self.family(family).queue_flags.intersects(capable))
    }

    /// Whether a submission on this family is timed as a whole. One that ends with draws or copies
    /// always is, because nothing else separates them from the idle time that follows.
    pub(crate) fn spans(&self, family: u32, ends_with_other_work: bool) -> bool {
        let is_wanted = self.records(Families::DEVICE)
            || (ends_with_other_work && self.records(Families::DISPATCH));
        self.measurable && is_wanted && self.has_timestamps(family, true)
    }
}
