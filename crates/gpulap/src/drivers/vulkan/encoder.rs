//! Records commands. This is the hot path: a command takes no lock and allocates nothing.

use std::any::Any;
use std::sync::Arc;

use ash::{ext, vk};
use gpulap_image::View;
use gpulap_trace::record::Operation;
use gpulap_vulkan_timing::{BATCH_LABEL, Grid, LogBuilder};
use smallvec::SmallVec;

use super::buffer::VulkanBuffer;
use super::commands::VulkanCommands;
use super::conv::{OrCannot, Scope, c_string};
use super::device::VulkanDevice;
use super::downcast;
use super::gpu::Gpu;
use super::image::{self, LAYOUT, VulkanImage};
use super::kernel::{KernelHandles, VulkanKernel};
use super::pipeline::COMPUTE;
use super::profile::Profiler;
use super::scratch::MAX_STORED_BYTES;
use crate::Result;
use crate::drivers::{
    CommandsInfo, Encoder, ImageTransfer, Launch, NativeBuffer, NativeCommands, NativeGrid, Span,
    Work,
};

/// Vulkan fills and updates only whole words.
const WORD_BYTES: u64 = 4;

/// The most that Vulkan lets an update carry in the command buffer.
const MAX_INLINE_BYTES: u64 = 64 << 10;

/// Records one command buffer. Its unsafe calls rely on the contract of [`Self::begin`].
pub(super) struct VulkanEncoder<'a> {
    device: &'a ash::Device,
    buffer: vk::CommandBuffer,
    /// The stages and accesses of all the commands.
    scope: Scope,
    bound_kernel: Option<usize>,
    bound_spans: SmallVec<[Span; 8]>,
    natives: &'a [&'a dyn NativeBuffer],
    /// The handle of each of `natives`, which is null for an image.
    buffers: SmallVec<[vk::Buffer; 16]>,
    kernels: SmallVec<[KernelHandles<'a>; 2]>,
    /// Present under a profile, as `profiler` is.
    log: Option<Box<LogBuilder>>,
    commands: VulkanCommands,
    profiler: Option<Arc<Profiler>>,
    labels: Option<&'a ext::debug_utils::Device>,
    gpu: &'a Arc<Gpu>,
    owner: &'a VulkanDevice,
}

impl<'a> VulkanEncoder<'a> {
    /// # Safety
    ///
    /// As for [`NativeDevice::encode`](crate::drivers::NativeDevice::encode).
    pub unsafe fn begin(device: &'a VulkanDevice, info: &CommandsInfo<'a>) -> Result<Self> {
        let gpu = &device.gpu;
        let queue = &device.queues[info.hardware_queue];
        let profiler = info.profiler.and_then(|profiler| {
            (Arc::clone(profiler) as Arc<dyn Any + Send + Sync>).downcast::<Profiler>().ok()
        });
        let kernels = info.kernels.iter().map(|&kernel| {
            let kernel: &VulkanKernel = downcast(kernel);
            profiler.as_ref().map_or_else(|| kernel.plain(), |profiler| kernel.profiled(profiler))
        });
        let kernels = kernels.collect();

        let mut commands = VulkanCommands::empty(queue).or_cannot("create a command buffer")?;
        commands.storage().set_name(info.name);
        let buffer = commands.buffer();
        let usage = if info.reusable {
            vk::CommandBufferUsageFlags::SIMULTANEOUS_USE
        } else {
            vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT
        };
        // SAFETY: the command buffer is reset and ours alone. Every command is added to the log.
        let log = unsafe {
            let begin = vk::CommandBufferBeginInfo::default().flags(usage);
            gpu.raw.begin_command_buffer(buffer, &begin).or_cannot("begin a command buffer")?;
            profiler.as_ref().map(|profiler| {
                let timer = Arc::clone(&profiler.timer);
                Box::new(LogBuilder::new(timer, buffer, queue.location.family, false, usage))
            })
        };
        let handle = |&native: &&dyn NativeBuffer| {
            (native as &dyn Any).downcast_ref().map(VulkanBuffer::handle).unwrap_or_default()
        };
        Ok(Self {
            device: &gpu.raw,
            buffer,
            scope: Scope::of(info.work),
            bound_kernel: None,
            bound_spans: SmallVec::new(),
            natives: info.buffers,
            buffers: info.buffers.iter().map(handle).collect(),
            kernels,
            log,
            commands,
            profiler,
            // Older versions of Vulkan allow no labels on a queue that only copies.
            labels: gpu.debug_utils.as_ref().filter(|_| queue.runs_kernels),
            gpu,
            owner: device,
        })
    }

    /// Logs all that `record` does as one transfer.
    fn transfer<T>(
        &mut self,
        operation: Operation,
        bytes: u64,
        record: impl FnOnce(&mut Self) -> T,
    ) -> T {
        if let Some(log) = &mut self.log {
            log.begin_transfer(operation, bytes, || 0);
        }
        let result = record(self);
        if let Some(log) = &mut self.log {
            log.end_command();
        }
        result
    }

    /// Writes at any alignment and on any queue, by a copy from scratch memory.
    fn write(&mut self, target: vk::Buffer, mut offset: u64, bytes: &[u8]) -> Result<()> {
        for part in bytes.chunks(MAX_STORED_BYTES) {
            let size = part.len() as u64;
            let stored = self.commands.storage().scratch.store(&self.owner.heaps, part);
            let (source, src_offset) = stored.or_cannot(format_args!("stage {size} bytes"))?;
            let region = vk::BufferCopy { src_offset, dst_offset: offset, size };
            // SAFETY: guaranteed by `begin`. The scratch memory lasts as long as the commands.
            unsafe { self.device.cmd_copy_buffer(self.buffer, source, target, &[region]) };
            offset += size;
        }
        Ok(())
    }

    /// Makes `later` wait for all commands so far, and see their writes.
    #[inline]
    fn barrier_before(&self, later: Scope) {
        if self.scope.stages.is_empty() {
            return;
        }
        let memory = vk::MemoryBarrier::default()
            .src_access_mask(self.scope.writes)
            .dst_access_mask(later.reads | later.writes);
        let from = self.scope.stages;
        let to = later.stages;
        let flags = vk::DependencyFlags::empty();
        // SAFETY: guaranteed by `begin`. The queue has the stages of the work that it is given.
        unsafe {
            self.device.cmd_pipeline_barrier(self.buffer, from, to, flags, &[memory], &[], &[])
        };
    }

    /// Dispatches the bound kernel.
    #[inline]
    fn launch(&mut self, launch: &Launch<'_>) {
        let device = self.device;
        let buffer = self.buffer;
        let kernel = &self.kernels[launch.kernel];
        if let (Some(log), Some(timed)) = (&mut self.log, &kernel.timed) {
            let grid = match launch.grid {
                NativeGrid::Direct(groups) => Grid::Direct { groups, based: false },
                NativeGrid::Indirect(_) => Grid::Indirect,
            };
            log.begin_dispatch(timed, grid, launch.constants, || 0);
        }
        // SAFETY: guaranteed by `begin`.
        unsafe {
            match launch.grid {
                NativeGrid::Direct([x, y, z]) => device.cmd_dispatch(buffer, x, y, z),
                NativeGrid::Indirect(grid) => {
                    device.cmd_dispatch_indirect(buffer, self.buffers[grid.buffer], grid.offset);
                }
            }
        }
        if let Some(log) = &mut self.log {
            log.end_command();
        }
    }

    #[inline(never)]
    fn launch_batch(&mut self, launch: &Launch<'_>) {
        self.begin_label(BATCH_LABEL);
        self.launch(launch);
        for _ in 1..launch.repeats {
            self.barrier();
            self.launch(launch);
        }
        self.end_label();
    }

    /// Binds what differs from the last dispatch.
    #[inline(never)]
    fn bind(&mut self, launch: &Launch<'_>) -> Result<()> {
        let kernel = &self.kernels[launch.kernel];
        let spans = launch.bindings;
        if self.bound_kernel.take() != Some(launch.kernel) {
            let point = vk::PipelineBindPoint::COMPUTE;
            // SAFETY: guaranteed by `begin`.
            unsafe { self.device.cmd_bind_pipeline(self.buffer, point, kernel.pipeline) };
        }
        if !spans.is_empty() {
            let descriptors = &mut self.commands.storage().descriptors;
            if !launch.descriptors.is_empty() {
                // SAFETY: guaranteed by `begin`.
                unsafe { descriptors.prepare_images(self.owner, kernel, launch, self.natives) }?;
            }
            // SAFETY: guaranteed by `begin`.
            unsafe { descriptors.bind(self.gpu, self.buffer, kernel, spans, &self.buffers) }
                .or_cannot("bind a kernel's buffers")?;
        }
        self.bound_kernel = Some(launch.kernel);
        self.bound_spans.clear();
        self.bound_spans.extend_from_slice(spans);
        Ok(())
    }
}

impl Encoder for VulkanEncoder<'_> {
    fn fill(&mut self, target: Span, pattern: [u8; 4]) -> Result<()> {
        let buffer = self.buffers[target.buffer];
        let end = target.offset + target.bytes;
        let words_start = target.offset.next_multiple_of(WORD_BYTES).min(end);
        let words_end = (end - end % WORD_BYTES).max(words_start);
        let [head, tail] = [words_start - target.offset, end - words_end].map(|it| it as usize);
        let mut word = pattern;
        word.rotate_left(head);
        self.transfer(Operation::Fill, target.bytes, |this| {
            if words_start < words_end {
                let bytes = words_end - words_start;
                let word = u32::from_ne_bytes(word);
                // SAFETY: guaranteed by `begin`. These are whole words within the span.
                unsafe {
                    this.device.cmd_fill_buffer(this.buffer, buffer, words_start, bytes, word)
                };
            }
            this.write(buffer, target.offset, &pattern[..head])?;
            this.write(buffer, words_end, &word[..tail])
        })
    }

    fn update(&mut self, target: Span, bytes: &[u8]) -> Result<()> {
        let buffer = self.buffers[target.buffer];
        let is_whole_words = (target.offset | target.bytes).is_multiple_of(WORD_BYTES);
        self.transfer(Operation::Update, target.bytes, |this| {
            if !is_whole_words || target.bytes > MAX_INLINE_BYTES {
                return this.write(buffer, target.offset, bytes);
            }
            // SAFETY: guaranteed by `begin`. These are whole words, and few enough.
            unsafe { this.device.cmd_update_buffer(this.buffer, buffer, target.offset, bytes) };
            Ok(())
        })
    }

    fn copy(&mut self, source: Span, target: Span) {
        let [from, to] = [source, target].map(|span| self.buffers[span.buffer]);
        let region = vk::BufferCopy {
            src_offset: source.offset,
            dst_offset: target.offset,
            size: target.bytes,
        };
        self.transfer(Operation::Copy, target.bytes, |this| {
            // SAFETY: guaranteed by `begin`.
            unsafe { this.device.cmd_copy_buffer(this.buffer, from, to, &[region]) };
        });
    }

    fn transfer_image(&mut self, image: usize, view: &View, transfer: ImageTransfer) -> Result<()> {
        let image = *downcast::<VulkanImage>(self.natives[image]).handle;
        let device = self.device;
        let commands = self.buffer;
        let record = |this: &mut Self| match transfer {
            // SAFETY: guaranteed by `begin`.
            ImageTransfer::From(Span { buffer, offset, .. }) => unsafe {
                let regions = image::regions(view, offset);
                device.cmd_copy_buffer_to_image(
                    commands,
                    this.buffers[buffer],
                    image,
                    LAYOUT,
                    &regions,
                );
            },
            // SAFETY: guaranteed by `begin`.
            ImageTransfer::To(Span { buffer, offset, .. }) => unsafe {
                let regions = image::regions(view, offset);
                device.cmd_copy_image_to_buffer(
                    commands,
                    image,
                    LAYOUT,
                    this.buffers[buffer],
                    &regions,
                );
            },
            // SAFETY: guaranteed by `begin`.
            ImageTransfer::Initialize => unsafe {
                image::initialize(device, commands, image, view)
            },
        };
        let is_copy = !matches!(transfer, ImageTransfer::Initialize);
        self.transfer(
            if is_copy { Operation::CopyImage } else { Operation::Fill },
            view.bytes(),
            record,
        );
        Ok(())
    }

    fn dispatch(&mut self, launch: &Launch<'_>) -> Result<()> {
        if self.bound_kernel != Some(launch.kernel)
            || *self.bound_spans != *launch.bindings
            || launch.descriptors.iter().any(Option::is_some)
        {
            self.bind(launch)?;
        }
        let device = self.device;
        let buffer = self.buffer;
        let kernel = &self.kernels[launch.kernel];
        if !launch.constants.is_empty() {
            // SAFETY: guaranteed by `begin`.
            unsafe {
                device.cmd_push_constants(buffer, kernel.layout, COMPUTE, 0, launch.constants)
            };
        }
        match launch.repeats {
            1 => self.launch(launch),
            _ => self.launch_batch(launch),
        }
        Ok(())
    }

    fn timestamp(&mut self, target: Span) -> Result<()> {
        let target = (self.buffers[target.buffer], target.offset);
        // SAFETY: guaranteed by `begin`.
        unsafe { self.commands.storage().timestamps.write(self.gpu, self.buffer, target) }
            .or_cannot("take a timestamp")
    }

    fn barrier(&mut self) {
        self.barrier_before(self.scope);
        if let Some(log) = &mut self.log {
            log.barrier();
        }
    }

    fn begin_label(&mut self, text: &str) {
        if let Some(log) = &mut self.log {
            log.open_label(text.as_bytes());
        }
        if let Some(functions) = self.labels {
            let text = c_string(text);
            let label = vk::DebugUtilsLabelEXT::default().label_name(&text);
            // SAFETY: guaranteed by `begin`.
            unsafe { functions.cmd_begin_debug_utils_label(self.buffer, &label) };
        }
    }

    fn end_label(&mut self) {
        if let Some(log) = &mut self.log {
            log.close_label();
        }
        if let Some(functions) = self.labels {
            // SAFETY: guaranteed by `begin`.
            unsafe { functions.cmd_end_debug_utils_label(self.buffer) };
        }
    }

    fn finish(mut self: Box<Self>) -> Result<Arc<dyn NativeCommands>> {
        if !self.commands.storage().timestamps.is_empty() {
            // The copies come last, so that they neither delay timed work nor widen its barriers.
            let transfers = Scope::of(Work::TRANSFERS);
            self.barrier_before(transfers);
            // SAFETY: guaranteed by `begin`.
            unsafe { self.commands.storage().timestamps.copy(self.device, self.buffer) };
            self.scope.stages |= transfers.stages;
            self.scope.writes |= transfers.writes;
        }
        let log = self.log.take().map(|mut log| {
            log.barrier();
            log.finish(true)
        });
        self.commands.profile = log.zip(self.profiler.take());
        // This barrier orders the queue's batches. It comes last so that the host also sees the
        // times that the log has just resolved.
        self.barrier_before(Scope::everything());
        // SAFETY: guaranteed by `begin`.
        unsafe { self.device.end_command_buffer(self.buffer) }.or_cannot("record commands")?;
        Ok(Arc::new(self.commands))
    }
}
