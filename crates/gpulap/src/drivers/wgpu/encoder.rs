//! Turns the runtime's commands into steps.

#[cfg(windows)]
mod with_views;

use std::any::Any;
use std::sync::Arc;

use foldhash::HashMap;
use gpulap_image::View;
use gpulap_trace::record::Operation;
use wgpu::BufferUsages;

use super::buffer::WgpuBuffer;
use super::commands::{Dispatch, Grid, Raw, Step, WgpuCommands};
use super::device::WgpuDevice;
use super::image::{self, WgpuImage};
use super::kernel::WgpuKernel;
use super::profile::Profiler;
use super::transfer::BufferOffset;
use crate::drivers::journal::LoggedCommand;
use crate::drivers::{
    CommandsInfo, Encoder, ImageTransfer, KernelSource, Launch, NativeBuffer, NativeCommands,
    NativeGrid, NativeKernel, Span, downcast,
};
use crate::{Error, ErrorKind, ImageUse, Memory, ParameterKind, Result};

pub(super) struct WgpuEncoder<'a> {
    device: &'a WgpuDevice,
    /// The buffers and images.
    natives: &'a [&'a dyn NativeBuffer],
    kernels: Vec<&'a dyn NativeKernel>,
    commands: WgpuCommands,
    /// The cached bind groups, keyed by kernel and spans.
    groups: HashMap<(usize, Vec<Span>), wgpu::BindGroup>,
    /// The error of a copy, which cannot return one. `finish` returns it.
    failure: Option<Error>,
}

/// What one binding of a bind group refers to.
enum Resource {
    Buffer((wgpu::Buffer, u64)),
    Image(wgpu::TextureView),
    Sampler(wgpu::Sampler),
}

/// wgpu does not let one dispatch use the same texels as a storage image and in any other way.
fn check_overlaps(source: &KernelSource, launch: &Launch<'_>) -> Result<()> {
    let images = source.bindings.iter().zip(launch.bindings).zip(launch.descriptors);
    let images = Vec::from_iter(images.filter_map(|((binding, span), descriptor)| {
        let is_storage =
            matches!(binding.kind, ParameterKind::Image(it) if it.usage == ImageUse::Storage);
        Some((span.buffer, (*descriptor)?.view?, is_storage))
    }));
    let meet = |[first, end]: [u32; 2], [other_first, other_end]: [u32; 2]| {
        first < other_end && other_first < end
    };
    for (position, (image, view, is_storage)) in images.iter().enumerate() {
        let overlaps = images[..position].iter().any(|(other_image, other, is_other_storage)| {
            image == other_image
                && (*is_storage || *is_other_storage)
                && meet(view.levels, other.levels)
                && meet(view.layers, other.layers)
        });
        ensure!(
            !overlaps,
            Unsupported,
            "only Vulkan can bind the texels of a storage image twice; copy them"
        );
    }
    Ok(())
}

impl<'a> WgpuEncoder<'a> {
    pub fn begin(device: &'a WgpuDevice, info: &CommandsInfo<'a>) -> Self {
        let natives = info.buffers;
        let mapped = natives.iter().filter(|it| it.mapping().is_some());
        let mapped = mapped.map(|&it| downcast::<WgpuBuffer>(it).raw.clone());
        let profiler = info.profiler.map(|it| downcast::<Profiler>(&**it));
        let commands = WgpuCommands {
            name: info.name.map(Into::into),
            is_reusable: info.reusable,
            steps: Vec::new(),
            journal: profiler.map(|profiler| Arc::clone(&profiler.0)),
            mapped: mapped.collect(),
            own: Vec::new(),
        };
        let kernels = info.kernels.to_vec();
        Self { device, natives, kernels, commands, groups: HashMap::default(), failure: None }
    }

    fn locate(&self, span: Span) -> BufferOffset<'a> {
        (&downcast::<WgpuBuffer>(self.natives[span.buffer]).raw, span.offset)
    }

    fn push(&mut self, logged: LoggedCommand, raw: Vec<Raw>) {
        self.commands.steps.push(Step { logged, raw });
    }

    fn copy_between(
        &self,
        source: BufferOffset<'_>,
        target: BufferOffset<'_>,
        bytes: u64,
    ) -> Result<Vec<Raw>> {
        self.device.transfers.copy(&self.device.gpu, source, target, bytes)
    }

    /// Returns where a dispatch can read a span as `usage`: in place, or in a copy added to `raw`.
    ///
    /// wgpu does not let one dispatch use a buffer both as storage and in another way.
    fn readable(
        &mut self,
        span: Span,
        usage: BufferUsages,
        storage: &[usize],
        raw: &mut Vec<Raw>,
    ) -> Result<(wgpu::Buffer, u64)> {
        let (buffer, offset) = self.locate(span);
        if buffer.usage().contains(usage) && !storage.contains(&span.buffer) {
            return Ok((buffer.clone(), offset));
        }
        self.copy_to_temporary(span, raw)
    }

    /// Adds commands to `raw` that copy a span to a temporary buffer, and returns that buffer.
    fn copy_to_temporary(&mut self, span: Span, raw: &mut Vec<Raw>) -> Result<(wgpu::Buffer, u64)> {
        let copy = WgpuBuffer::new(&self.device.gpu, Memory::Device, span.bytes)?;
        raw.extend(self.copy_between(self.locate(span), (&copy.raw, 0), span.bytes)?);
        let location = (copy.raw.clone(), 0);
        self.commands.own.push(copy);
        Ok(location)
    }

    fn grid(&mut self, launch: &Launch<'_>, storage: &[usize], raw: &mut Vec<Raw>) -> Result<Grid> {
        Ok(match launch.grid {
            NativeGrid::Direct(groups) => Grid::Direct(groups),
            NativeGrid::Indirect(span) => {
                let (buffer, offset) = self.readable(span, BufferUsages::INDIRECT, storage, raw)?;
                Grid::Indirect(buffer, offset)
            }
        })
    }

    fn push_dispatch(&mut self, source: &Arc<KernelSource>, launch: &Launch<'_>, raw: Vec<Raw>) {
        let groups = match launch.grid {
            NativeGrid::Direct(groups) => Some(groups),
            NativeGrid::Indirect(_) => None,
        };
        let kernel = Arc::clone(source);
        let constants = launch.constants.into();
        self.push(
            LoggedCommand::Dispatch { kernel, groups, constants, repeats: launch.repeats },
            raw,
        );
    }

    fn bind(
        &mut self,
        launch: &Launch<'_>,
        storage: &[usize],
        raw: &mut Vec<Raw>,
    ) -> Result<wgpu::BindGroup> {
        let kernel = downcast::<WgpuKernel>(self.kernels[launch.kernel]);
        let key = (launch.kernel, launch.bindings.to_vec());
        if let Some(group) = self.groups.get(&key) {
            return Ok(group.clone());
        }
        let mut resources = Vec::new();
        for (at, (binding, &span)) in kernel.source.bindings.iter().zip(launch.bindings).enumerate()
        {
            let gpu = &self.device.gpu;
            let descriptor = launch.descriptors.get(at).copied().flatten();
            resources.push(match (binding.kind, descriptor.map(|it| (it.view, it.sampler))) {
                (ParameterKind::Image(declared), Some((Some(view), _))) => {
                    let image: &WgpuImage = downcast(self.natives[span.buffer]);
                    Resource::Image(image.view(gpu, &view, declared)?)
                }
                (_, Some((_, Some(sampler)))) => Resource::Sampler(image::sampler(gpu, &sampler)?),
                (ParameterKind::Uniform, _) => {
                    Resource::Buffer(self.readable(span, BufferUsages::UNIFORM, storage, raw)?)
                }
                _ => Resource::Buffer((self.locate(span).0.clone(), span.offset)),
            });
        }
        let entry = |at: usize| {
            let resource = match &resources[at] {
                &Resource::Buffer((ref buffer, offset)) => {
                    let size =
                        launch.bindings[at].bytes.next_multiple_of(4).max(kernel.least_bytes[at]);
                    let size = wgpu::BufferSize::new(size.min(buffer.size() - offset));
                    wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size })
                }
                Resource::Image(view) => wgpu::BindingResource::TextureView(view),
                Resource::Sampler(sampler) => wgpu::BindingResource::Sampler(sampler),
            };
            wgpu::BindGroupEntry { binding: kernel.source.bindings[at].binding, resource }
        };
        let entries = &Vec::from_iter((0..resources.len()).map(entry));
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &kernel.layout, entries };
        let create = |device: &wgpu::Device| device.create_bind_group(&descriptor);
        let group = self.device.gpu.try_call("bind buffers", ErrorKind::Driver, create)?;
        // A bind group with a temporary copy is valid for only one dispatch, and spans do not tell
        // views or samplers apart.
        if raw.is_empty() && launch.descriptors.iter().all(Option::is_none) {
            self.groups.insert(key, group.clone());
        }
        Ok(group)
    }
}

impl Encoder for WgpuEncoder<'_> {
    fn fill(&mut self, target: Span, pattern: [u8; 4]) -> Result<()> {
        let WgpuDevice { gpu, transfers, .. } = self.device;
        let raw = transfers.fill(gpu, self.locate(target), target.bytes, pattern)?;
        self.push(LoggedCommand::Transfer(Operation::Fill, target.bytes), raw);
        Ok(())
    }

    fn update(&mut self, target: Span, bytes: &[u8]) -> Result<()> {
        let source = WgpuBuffer::holding(&self.device.gpu, bytes)?;
        let raw = self.copy_between((&source.raw, 0), self.locate(target), target.bytes)?;
        self.commands.own.push(source);
        self.push(LoggedCommand::Transfer(Operation::Update, target.bytes), raw);
        Ok(())
    }

    fn copy(&mut self, source: Span, target: Span) {
        match self.copy_between(self.locate(source), self.locate(target), target.bytes) {
            Ok(raw) => self.push(LoggedCommand::Transfer(Operation::Copy, target.bytes), raw),
            Err(error) => self.failure = Some(error),
        }
    }

    fn transfer_image(&mut self, image: usize, view: &View, transfer: ImageTransfer) -> Result<()> {
        let image: &WgpuImage = downcast(self.natives[image]);
        let raw = match transfer {
            ImageTransfer::Initialize => return Ok(()),
            ImageTransfer::From(source) => image.copies(view, self.locate(source), true),
            ImageTransfer::To(target) => image.copies(view, self.locate(target), false),
        };
        self.push(LoggedCommand::Transfer(Operation::CopyImage, view.bytes()), raw);
        Ok(())
    }

    fn dispatch(&mut self, launch: &Launch<'_>) -> Result<()> {
        let kernel: &dyn Any = self.kernels[launch.kernel];
        #[cfg(windows)]
        if let Some(kernel) = kernel.downcast_ref() {
            return self.dispatch_with_views(kernel, launch);
        }
        let kernel = downcast::<WgpuKernel>(kernel);
        check_overlaps(&kernel.source, launch)?;
        let mut raw = Vec::new();
        let bound = kernel.source.bindings.iter().zip(launch.bindings);
        let storage = bound.filter(|(binding, _)| binding.kind == ParameterKind::Storage);
        let storage: Vec<_> = storage.map(|(_, span)| span.buffer).collect();
        let group = self.bind(launch, &storage, &mut raw)?;
        let grid = self.grid(launch, &storage, &mut raw)?;
        let mut constants = launch.constants.to_vec();
        let repeats = launch.repeats;
        constants.resize(kernel.block_bytes, 0);
        let pipeline = kernel.pipeline.clone();
        raw.push(Raw::Dispatch(Dispatch { pipeline, group, constants, grid, repeats }));
        self.push_dispatch(&kernel.source, launch, raw);
        Ok(())
    }

    fn timestamp(&mut self, target: Span) -> Result<()> {
        let WgpuDevice { gpu, transfers, .. } = self.device;
        let (buffer, offset) = self.locate(target);
        let needs_pass = !gpu.has(wgpu::Features::TIMESTAMP_QUERY_INSIDE_ENCODERS);
        let idle = if needs_pass { Some(transfers.idle(gpu, buffer)?) } else { None };
        self.push(
            LoggedCommand::Timestamp,
            vec![Raw::Timestamp { target: (buffer.clone(), offset), idle }],
        );
        Ok(())
    }

    /// wgpu orders all uses of a buffer by itself, and kernels cannot access memory by address.
    fn barrier(&mut self) {
        self.push(LoggedCommand::Barrier, Vec::new());
    }

    fn begin_label(&mut self, text: &str) {
        self.push(LoggedCommand::BeginLabel(text.into()), Vec::new());
    }

    fn end_label(&mut self) {
        self.push(LoggedCommand::EndLabel, Vec::new());
    }

    fn finish(self: Box<Self>) -> Result<Arc<dyn NativeCommands>> {
        let Self { failure, commands, .. } = *self;
        failure.map_or_else(|| Ok(Arc::new(commands) as _), Err)
    }
}
