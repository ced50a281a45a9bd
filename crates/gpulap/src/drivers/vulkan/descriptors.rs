//! Binding buffers, images and samplers to kernels.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::conv::OrCannot;
use super::device::VulkanDevice;
use super::gpu::{Gpu, Owned};
use super::image::{LAYOUT, VulkanImage};
use super::kernel::KernelHandles;
use super::pipeline::{SetLayout, Texels};
use super::sampler::SharedSampler;
use crate::drivers::{Launch, NativeBuffer, Span, downcast};
use crate::{ImageUse, ParameterKind, Result, Sampler};

/// The capacity of a descriptor pool, unless one set needs more.
const POOL_DESCRIPTORS: u32 = 512;

/// The number of pools that are kept for the next recording.
const KEPT_POOLS: usize = 8;

const KINDS: [vk::DescriptorType; 8] = [
    vk::DescriptorType::SAMPLER,
    vk::DescriptorType::SAMPLED_IMAGE,
    vk::DescriptorType::COMBINED_IMAGE_SAMPLER,
    vk::DescriptorType::STORAGE_IMAGE,
    vk::DescriptorType::STORAGE_BUFFER,
    vk::DescriptorType::UNIFORM_BUFFER,
    vk::DescriptorType::STORAGE_TEXEL_BUFFER,
    vk::DescriptorType::UNIFORM_TEXEL_BUFFER,
];

/// The descriptor sets and buffer views of one recording.
#[derive(Default)]
pub(super) struct Descriptors {
    pools: Vec<Pool>,
    /// The pools before this one are full.
    current: usize,
    views: HashMap<(vk::Buffer, u64, u64, vk::Format), Owned<vk::BufferView>>,
    /// Each span of the latest dispatch as each kind of descriptor. The vectors are reused.
    ranges: Vec<vk::DescriptorBufferInfo>,
    texels: Vec<vk::BufferView>,
    images: Vec<vk::DescriptorImageInfo>,
    samplers: Vec<SharedSampler>,
}

/// A pool of `capacity` sets and as many descriptors of each kind, so one count tracks its use.
struct Pool {
    handle: Owned<vk::DescriptorPool>,
    capacity: u32,
    used: u32,
}

impl Descriptors {
    /// Prepares the images and samplers of a launch, whose spans refer to `natives`, for
    /// [`Self::bind`].
    ///
    /// # Safety
    ///
    /// The launch is valid for the kernel.
    pub unsafe fn prepare_images(
        &mut self,
        device: &VulkanDevice,
        kernel: &KernelHandles<'_>,
        launch: &Launch<'_>,
        natives: &[&dyn NativeBuffer],
    ) -> Result<()> {
        self.images.clear();
        let kinds = kernel.set.bindings.iter().flat_map(|it| (0..it.count).map(|_| it.declared));
        for ((kind, descriptor), span) in kinds.zip(launch.descriptors).zip(launch.bindings) {
            let mut info = vk::DescriptorImageInfo::default().image_layout(LAYOUT);
            let mut sampler = descriptor.and_then(|it| it.sampler);
            if let ParameterKind::Image(declared) = kind {
                if let Some(view) = descriptor.and_then(|it| it.view) {
                    let image: &VulkanImage = downcast(natives[span.buffer]);
                    // SAFETY: the caller promises a view that fits the parameter.
                    info.image_view = unsafe { image.view(&view, declared.is_arrayed) }
                        .or_cannot("view an image")?;
                }
                // Even an empty combined descriptor has a sampler.
                sampler =
                    sampler.or((declared.usage == ImageUse::Combined).then_some(Sampler::NEAREST));
            }
            if let Some(sampler) = sampler {
                // SAFETY: the caller promises a valid sampler.
                let shared = unsafe { device.samplers.get(&device.gpu, &sampler) }?;
                info.sampler = **shared;
                if !self.samplers.iter().any(|kept| Arc::ptr_eq(kept, &shared)) {
                    self.samplers.push(shared);
                }
            }
            self.images.push(info);
        }
        Ok(())
    }

    /// Records the binding of `spans`, which refer to `buffers`.
    ///
    /// # Safety
    ///
    /// `commands` is being recorded, and the spans are valid for the kernel. There is at least one.
    /// Any images and samplers among them have been prepared.
    pub unsafe fn bind(
        &mut self,
        gpu: &Arc<Gpu>,
        commands: vk::CommandBuffer,
        kernel: &KernelHandles<'_>,
        spans: &[Span],
        buffers: &[vk::Buffer],
    ) -> VkResult<()> {
        self.ranges.clear();
        self.ranges.extend(spans.iter().map(|span| match buffers.get(span.buffer) {
            Some(&buffer) => {
                vk::DescriptorBufferInfo { buffer, offset: span.offset, range: span.bytes }
            }
            None => vk::DescriptorBufferInfo::default().range(vk::WHOLE_SIZE),
        }));
        self.texels.resize(spans.len(), vk::BufferView::null());
        let mut first = 0;
        for binding in &kernel.set.bindings {
            let end = first + binding.count as usize;
            if let Some(texels) = binding.texels {
                for at in first..end {
                    // SAFETY: the caller promises a valid span.
                    self.texels[at] = unsafe { self.view(gpu, self.ranges[at], texels) }?;
                }
            }
            first = end;
        }

        let pusher = gpu.push_descriptors.as_ref().filter(|_| kernel.set.pushed);
        let set = match pusher {
            Some(_) => vk::DescriptorSet::null(),
            None => self.allocate(kernel.set, spans.len() as u32)?,
        };
        let mut first = 0;
        let writes = SmallVec::<[_; 32]>::from_iter(kernel.set.bindings.iter().map(|binding| {
            let elements = first..first + binding.count as usize;
            first = elements.end;
            let write = vk::WriteDescriptorSet::default()
                .dst_set(set)
                .dst_binding(binding.number)
                .descriptor_type(binding.kind);
            match binding.declared {
                ParameterKind::Image(_) | ParameterKind::Sampler => {
                    write.image_info(&self.images[elements])
                }
                _ if binding.texels.is_some() => write.texel_buffer_view(&self.texels[elements]),
                _ => write.buffer_info(&self.ranges[elements]),
            }
        }));
        let point = vk::PipelineBindPoint::COMPUTE;
        let layout = kernel.layout;
        // SAFETY: the writes match the layout, and a new set is not in use.
        unsafe {
            match pusher {
                Some(pusher) => pusher.cmd_push_descriptor_set(commands, point, layout, 0, &writes),
                None => {
                    gpu.raw.update_descriptor_sets(&writes, &[]);
                    gpu.raw.cmd_bind_descriptor_sets(commands, point, layout, 0, &[set], &[]);
                }
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The range is aligned for texels, holds at least one, and is within the limit.
    unsafe fn view(
        &mut self,
        gpu: &Arc<Gpu>,
        vk::DescriptorBufferInfo { buffer, offset, range }: vk::DescriptorBufferInfo,
        Texels { format, bytes }: Texels,
    ) -> VkResult<vk::BufferView> {
        if buffer == vk::Buffer::null() {
            return Ok(vk::BufferView::null());
        }
        let range = range - range % bytes;
        let info = vk::BufferViewCreateInfo { buffer, format, offset, range, ..Default::default() };
        Ok(match self.views.entry((buffer, offset, range, format)) {
            Entry::Occupied(known) => **known.get(),
            Entry::Vacant(vacant) => {
                // SAFETY: the caller promises the range, and compiling checked the format.
                **vacant
                    .insert(gpu.make(|device| unsafe { device.create_buffer_view(&info, None) })?)
            }
        })
    }

    fn allocate(&mut self, layout: &SetLayout, descriptors: u32) -> VkResult<vk::DescriptorSet> {
        let gpu = layout.handle.gpu();
        let is_full = |pool: &Pool| pool.used + descriptors > pool.capacity;
        while self.pools.get(self.current).is_some_and(is_full) {
            self.current += 1;
        }
        if self.current == self.pools.len() {
            self.pools.push(Pool::new(gpu, descriptors.max(POOL_DESCRIPTORS))?);
        }
        let pool = &mut self.pools[self.current];
        let layouts = [*layout.handle];
        pool.used += descriptors;
        let info = vk::DescriptorSetAllocateInfo::default()
            .descriptor_pool(*pool.handle)
            .set_layouts(&layouts);
        let mut set = vk::DescriptorSet::null();
        // SAFETY: the pool has room and is ours alone, and one set is asked for.
        unsafe { (gpu.raw.fp_v1_0().allocate_descriptor_sets)(gpu.raw.handle(), &info, &mut set) }
            .result_with_success(set)
    }

    /// # Safety
    ///
    /// No pending command refers to any of the descriptors.
    pub unsafe fn reset(&mut self) -> VkResult<()> {
        self.views.clear();
        self.samplers.clear();
        self.pools.truncate(KEPT_POOLS);
        self.current = 0;
        for Pool { handle, used, .. } in self.pools.iter_mut().filter(|pool| pool.used > 0) {
            // SAFETY: the caller upholds this function's contract.
            unsafe { handle.gpu().raw.reset_descriptor_pool(**handle, Default::default()) }?;
            *used = 0;
        }
        Ok(())
    }
}

impl Pool {
    fn new(gpu: &Arc<Gpu>, capacity: u32) -> VkResult<Self> {
        let sizes = KINDS.map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: capacity });
        let info = vk::DescriptorPoolCreateInfo::default().max_sets(capacity).pool_sizes(&sizes);
        // SAFETY: the info is valid on any device.
        let handle = gpu.make(|device| unsafe { device.create_descriptor_pool(&info, None) })?;
        Ok(Self { handle, capacity, used: 0 })
    }
}
