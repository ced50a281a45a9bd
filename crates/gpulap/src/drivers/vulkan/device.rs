//! An open device.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use ash::vk::{self, Handle};
use gpulap_debugger::Target;
use gpulap_image::View;
use gpulap_producer::Producer;
use parking_lot::RwLock;

use super::buffer::VulkanBuffer;
use super::commands::{StoragePool, VulkanCommands};
use super::conv::OrCannot;
use super::encoder::VulkanEncoder;
use super::gpu::{Gpu, Owned};
use super::heaps::Heaps;
use super::image::VulkanImage;
use super::kernel::VulkanKernel;
use super::profile::Profiler;
use super::queue::{self, HardwareQueue, RawBatch, ShortVec};
use super::sampler::Samplers;
use super::{downcast, external, sparse};
use crate::drivers::{
    Batch, CommandsInfo, Compiled, Encoder, ImageSupport, KernelSource, Measurement, NativeBuffer,
    NativeDevice, NativeProfiler, Point, Usage,
};
use crate::{Capabilities, DeviceOptions, ExternalMemory, Features, LaneKind, Memory, Result};

pub(crate) struct VulkanDevice {
    pub(super) gpu: Arc<Gpu>,
    pub(super) heaps: Arc<Heaps>,
    pub(super) queues: Arc<[HardwareQueue]>,
    pub(super) samplers: Samplers,
    /// Other devices' timelines, numbered after those of this device's queues.
    imported: RwLock<Vec<Owned<vk::Semaphore>>>,
}

impl VulkanDevice {
    pub(super) fn new(gpu: Arc<Gpu>, options: &DeviceOptions) -> Result<Self> {
        let name = options.name.as_deref().unwrap_or(&gpu.capabilities.name);
        let mut queues: Vec<HardwareQueue> = Vec::new();
        for (number, &location) in gpu.setup.plan.queues.iter().enumerate() {
            let same_family = queues.iter().find(|queue| queue.location.family == location.family);
            let spares =
                same_family.map_or_else(Arc::<StoragePool>::default, |it| Arc::clone(&it.spares));
            // SAFETY: the device was created with these queues, and no other thread has them yet.
            unsafe {
                let queue =
                    HardwareQueue::new(&gpu, location, spares).or_cannot("create a timeline")?;
                gpu.name(*queue.timeline, &format!("{name}: timeline {number}"));
                if gpu.owned {
                    gpu.name(*queue.lock(), &format!("{name}: queue {number}"));
                }
                queues.push(queue);
            }
        }
        if gpu.owned {
            // SAFETY: no other thread has the device yet.
            unsafe { gpu.name(gpu.raw.handle(), name) };
        }
        let heaps = Arc::new(Heaps::new(Arc::clone(&gpu)));
        Ok(Self {
            gpu,
            heaps,
            queues: queues.into(),
            samplers: Samplers::default(),
            imported: RwLock::default(),
        })
    }

    fn timeline(&self, number: usize) -> vk::Semaphore {
        match self.queues.get(number) {
            Some(queue) => *queue.timeline,
            None => *self.imported.read()[number - self.queues.len()],
        }
    }

    fn require_external_memory(&self) -> Result<()> {
        let feature = Features::EXTERNAL_MEMORY;
        let name = &self.gpu.capabilities.name;
        ensure!(self.gpu.has(feature), Unsupported, "{name} lacks {feature}");
        Ok(())
    }
}

impl NativeDevice for VulkanDevice {
    fn capabilities(&self) -> &Capabilities {
        &self.gpu.capabilities
    }

    fn allocate(
        &self,
        memory: Memory,
        bytes: u64,
        exportable: bool,
    ) -> Result<Box<dyn NativeBuffer>> {
        let largest = self.gpu.capabilities.limits.allocation_bytes;
        let buffer = if bytes > largest {
            // A sparse buffer can be neither mapped nor exported.
            let queue = self.gpu.setup.plan.first(LaneKind::Sparse);
            let Some(queue) = queue.filter(|_| memory == Memory::Device && !exportable) else {
                let kind = if exportable { "exportable".into() } else { memory.to_string() };
                return Err(error!(
                    Unsupported,
                    "{bytes} bytes of {kind} memory are more than the largest allocation, {largest}"
                ));
            };
            sparse::allocate(&self.heaps, &self.queues[queue], bytes)
        } else if exportable {
            self.require_external_memory()?;
            // SAFETY: the device has the feature.
            unsafe { external::buffer(&self.heaps, bytes, None) }
        } else {
            VulkanBuffer::new(&self.heaps, memory, bytes)
        };
        Ok(Box::new(buffer.or_cannot(format_args!("allocate {bytes} bytes of {memory} memory"))?))
    }

    fn allocate_image(&self, image: &View) -> Result<(Box<dyn NativeBuffer>, ImageSupport)> {
        VulkanImage::new(&self.heaps, image).map(|(image, support)| (Box::new(image) as _, support))
    }

    unsafe fn import_buffer(&self, memory: ExternalMemory) -> Result<Box<dyn NativeBuffer>> {
        self.require_external_memory()?;
        let ExternalMemory { handle, bytes, .. } = memory;
        // SAFETY: the device has the feature, and the caller vouches for the handle.
        let buffer = unsafe { external::buffer(&self.heaps, bytes, Some(handle)) };
        Ok(Box::new(buffer.or_cannot(format_args!("import a buffer of {bytes} bytes"))?))
    }

    fn trim(&self) {
        self.queues.iter().for_each(|queue| queue.spares.clear());
        self.samplers.clear();
        self.heaps.trim();
    }

    fn usage(&self) -> Usage {
        Usage { reserved_bytes: self.heaps.reserved_bytes(), objects: self.gpu.objects() }
    }

    unsafe fn compile(
        &self,
        source: &Arc<KernelSource>,
        cached: Option<&[u8]>,
        keep: bool,
    ) -> Result<Compiled> {
        // SAFETY: the caller upholds this function's contract.
        let (kernel, kept) = unsafe { VulkanKernel::compile(&self.gpu, source, cached, keep) }?;
        Ok((Box::new(kernel), kept))
    }

    unsafe fn encode<'a>(&'a self, info: &CommandsInfo<'a>) -> Result<Box<dyn Encoder + 'a>> {
        // SAFETY: the caller upholds this function's contract.
        Ok(Box::new(unsafe { VulkanEncoder::begin(self, info) }?))
    }

    unsafe fn submit(&self, batch: &Batch<'_>) -> Result<Option<Box<dyn Measurement>>> {
        let commands: ShortVec<&VulkanCommands> =
            batch.commands.iter().map(|it| downcast(&**it)).collect();
        let raw = RawBatch {
            tick: batch.point.tick,
            wait_timelines: &ShortVec::from_iter(
                batch.waits.iter().map(|it| self.timeline(it.timeline)),
            ),
            wait_ticks: &ShortVec::from_iter(batch.waits.iter().map(|it| it.tick)),
            labels: batch.labels,
        };
        let queue = batch.point.timeline;
        // SAFETY: the caller promises a valid batch.
        let submitted = unsafe {
            match commands.first().and_then(|first| first.profiler()) {
                Some(profiler) => profiler.submit(queue, &raw, &commands).map(Some),
                None => {
                    let buffers = ShortVec::from_iter(commands.iter().map(|it| it.buffer()));
                    self.queues[queue].submit(&raw, &buffers).map(|()| None)
                }
            }
        };
        submitted.or_cannot("submit commands")
    }

    fn reached(&self, hardware_queue: usize) -> Result<u64> {
        self.queues[hardware_queue].reached().or_cannot("query a queue's progress")
    }

    fn wait(&self, Point { timeline, tick }: Point, timeout: Duration) -> Result<bool> {
        let waited = match self.queues.get(timeline) {
            Some(queue) => queue.wait(tick, timeout),
            None => queue::wait(&self.gpu, self.timeline(timeline), tick, timeout),
        };
        waited.or_cannot("wait for a queue")
    }

    fn import_timeline(&self, other: &dyn NativeDevice, hardware_queue: usize) -> Option<usize> {
        let other: &Self = (other as &dyn Any).downcast_ref()?;
        let original = &other.queues.get(hardware_queue)?.timeline;
        let timeline = external::import_timeline(&self.gpu, original)?;
        let mut imported = self.imported.write();
        imported.push(timeline);
        Some(self.queues.len() + imported.len() - 1)
    }

    fn shares_memory_with(&self, other: &dyn NativeDevice) -> bool {
        let other: Option<&Self> = (other as &dyn Any).downcast_ref();
        other.is_some_and(|it| external::can_share(&self.gpu, &it.gpu, Features::EXTERNAL_MEMORY))
    }

    fn profile(&self, producer: Arc<Producer>) -> Result<Arc<dyn NativeProfiler>> {
        Ok(Arc::new(Profiler::start(self, producer).or_cannot("begin a profile")?))
    }

    fn debugger_target(&self) -> Target {
        // SAFETY: the instance lives as long as this device.
        unsafe { Target::vulkan(self.gpu.instance.raw.handle().as_raw() as _) }
    }

    fn validation_errors(&self) -> Vec<String> {
        self.gpu.instance.take_errors()
    }
}

impl Drop for VulkanDevice {
    fn drop(&mut self) {
        // Even an empty batch uses timelines. On a lost device, every batch has ended.
        self.queues.iter().for_each(|queue| drop(queue.drain()));
    }
}
