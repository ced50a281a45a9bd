//! Images. Each is one `VkImage` that stays in the general layout, and allows every usage that its
//! format has.

use std::collections::hash_map::Entry;
use std::ptr::NonNull;
use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk::{self, FormatFeatureFlags as Feature, ImageUsageFlags as Usage};
use foldhash::HashMap;
use gpu_allocator::vulkan::AllocationScheme;
use gpulap_image::{FormatInfo, View};
use parking_lot::Mutex;

use super::conv::OrCannot;
use super::gpu::Owned;
use super::heaps::{Heaps, Suballocation};
use crate::drivers::{ImageSupport, NativeBuffer};
use crate::{Memory, Result};

pub(super) const LAYOUT: vk::ImageLayout = vk::ImageLayout::GENERAL;

pub(super) struct VulkanImage {
    /// By view, and by whether the kernel sees layers. This lock also guards naming the image.
    views: Mutex<HashMap<(View, bool), Owned<vk::ImageView>>>,
    /// It is destroyed after its views, and before its memory is freed.
    pub handle: Owned<vk::Image>,
    _memory: Suballocation,
    heap: u32,
}

impl VulkanImage {
    pub fn new(heaps: &Arc<Heaps>, whole: &View) -> Result<(Self, ImageSupport)> {
        let gpu = &heaps.gpu;
        let shape = whole.whole;
        let format = format_of(whole);
        let kind = vk::ImageType::from_raw(shape.dimensions as i32 - 1);
        let instance = &gpu.instance.raw;
        // SAFETY: the handles are live.
        let features =
            unsafe { instance.get_physical_device_format_properties(gpu.physical.handle, format) }
                .optimal_tiling_features;
        let support = ImageSupport {
            sampling: features.contains(Feature::SAMPLED_IMAGE),
            interpolation: features.contains(Feature::SAMPLED_IMAGE_FILTER_LINEAR),
            storage: features.contains(Feature::STORAGE_IMAGE),
        };
        let usages = [(support.sampling, Usage::SAMPLED), (support.storage, Usage::STORAGE)];
        let usages = usages.into_iter().filter_map(|(has, usage)| has.then_some(usage));
        let usage = usages.fold(Usage::TRANSFER_SRC | Usage::TRANSFER_DST, |all, it| all | it);
        let tiling = vk::ImageTiling::OPTIMAL;
        // SAFETY: the handles are live.
        let limits = unsafe {
            let flags = vk::ImageCreateFlags::empty();
            instance.get_physical_device_image_format_properties(
                gpu.physical.handle,
                format,
                kind,
                tiling,
                usage,
                flags,
            )
        };
        let name = &gpu.capabilities.name;
        let limits = limits.map_err(|_| error!(Unsupported, "{name} has no such images"))?;
        let vk::Extent3D { width, height, depth } = limits.max_extent;
        let most = [width, height, depth];
        ensure!(
            shape.extent.iter().zip(most).all(|(&axis, limit)| axis <= limit)
                && shape.layers <= limits.max_array_layers
                && shape.levels <= limits.max_mip_levels
                && whole.bytes()
                    <= limits.max_resource_size.min(gpu.capabilities.limits.allocation_bytes),
            Unsupported,
            "{name} allows a size of {most:?}, {} layers and {} bytes",
            limits.max_array_layers,
            limits.max_resource_size.min(gpu.capabilities.limits.allocation_bytes)
        );

        let mut info = vk::ImageCreateInfo::default()
            .image_type(kind)
            .format(format)
            .extent(extent(shape.extent))
            .mip_levels(shape.levels)
            .array_layers(shape.layers)
            .samples(vk::SampleCountFlags::TYPE_1)
            .tiling(tiling)
            .usage(usage);
        if gpu.families.len() > 1 {
            info =
                info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(&gpu.families);
        }
        // SAFETY: the device supports all that the info asks for.
        let image = unsafe { Self::create(heaps, &info) }.or_cannot("allocate it")?;
        Ok((image, support))
    }

    /// # Safety
    ///
    /// `info` is valid on the device.
    unsafe fn create(heaps: &Arc<Heaps>, info: &vk::ImageCreateInfo<'_>) -> VkResult<Self> {
        let gpu = &heaps.gpu;
        // SAFETY: the caller promises the info. The memory meets the image's requirements.
        unsafe {
            let handle = gpu.make(|device| device.create_image(info, None))?;
            let mut needs = gpu.raw.get_image_memory_requirements(*handle);
            // An image may share no page of this size with a buffer.
            needs.alignment = needs.alignment.max(gpu.physical.limits.buffer_image_granularity);
            let kind = heaps.choose(Memory::Device, needs)?;
            let padded = vk::MemoryRequirements {
                size: needs.size.next_multiple_of(needs.alignment),
                ..needs
            };
            let memory = heaps
                .take(kind, padded, AllocationScheme::GpuAllocatorManaged)
                .or_else(|_| heaps.take(kind, needs, AllocationScheme::DedicatedImage(*handle)))?;
            gpu.raw.bind_image_memory(
                *handle,
                memory.allocation.memory(),
                memory.allocation.offset(),
            )?;
            Ok(Self { views: Mutex::default(), handle, _memory: memory, heap: kind.heap })
        }
    }

    /// Returns a handle that lives as long as the image.
    ///
    /// # Safety
    ///
    /// `view` is of this image. Unless it `is_arrayed`, it has one layer.
    pub unsafe fn view(&self, view: &View, is_arrayed: bool) -> VkResult<vk::ImageView> {
        let mut views = self.views.lock();
        let vacant = match views.entry((*view, is_arrayed)) {
            Entry::Occupied(known) => return Ok(**known.get()),
            Entry::Vacant(vacant) => vacant,
        };
        let kind = match (view.whole.dimensions, is_arrayed) {
            (1, false) => vk::ImageViewType::TYPE_1D,
            (1, true) => vk::ImageViewType::TYPE_1D_ARRAY,
            (2, false) => vk::ImageViewType::TYPE_2D,
            (2, true) => vk::ImageViewType::TYPE_2D_ARRAY,
            _ => vk::ImageViewType::TYPE_3D,
        };
        let [r, g, b, a] = view.sources().map(|source| match source {
            b'r' => vk::ComponentSwizzle::R,
            b'g' => vk::ComponentSwizzle::G,
            b'b' => vk::ComponentSwizzle::B,
            b'a' => vk::ComponentSwizzle::A,
            b'0' => vk::ComponentSwizzle::ZERO,
            _ => vk::ComponentSwizzle::ONE,
        });
        let info = vk::ImageViewCreateInfo::default()
            .image(*self.handle)
            .view_type(kind)
            .format(format_of(view))
            .components(vk::ComponentMapping { r, g, b, a })
            .subresource_range(subresources(view));
        // SAFETY: the caller promises a valid view.
        let made =
            self.handle.gpu().make(|device| unsafe { device.create_image_view(&info, None) })?;
        Ok(**vacant.insert(made))
    }
}

fn format_of(view: &View) -> vk::Format {
    vk::Format::from_raw(FormatInfo::of(view.format).vulkan)
}

fn extent([width, height, depth]: [u32; 3]) -> vk::Extent3D {
    vk::Extent3D { width, height, depth }
}

/// Records commands that bring a new image into its layout, and set it to zeros.
///
/// # Safety
///
/// `commands` is being recorded for a queue that runs kernels, and `whole` is all of the image.
pub(super) unsafe fn initialize(
    device: &ash::Device,
    commands: vk::CommandBuffer,
    image: vk::Image,
    whole: &View,
) {
    let all = subresources(whole);
    let transition = vk::ImageMemoryBarrier::default()
        .image(image)
        .subresource_range(all)
        .new_layout(LAYOUT)
        .dst_access_mask(vk::AccessFlags::TRANSFER_WRITE)
        .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
        .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED);
    let stage = vk::PipelineStageFlags::TRANSFER;
    // SAFETY: the caller promises this.
    unsafe {
        device.cmd_pipeline_barrier(
            commands,
            stage,
            stage,
            Default::default(),
            &[],
            &[],
            &[transition],
        );
        device.cmd_clear_color_image(commands, image, LAYOUT, &Default::default(), &[all]);
    }
}

fn subresources(view: &View) -> vk::ImageSubresourceRange {
    vk::ImageSubresourceRange {
        aspect_mask: vk::ImageAspectFlags::COLOR,
        base_mip_level: view.levels[0],
        level_count: view.shape().levels,
        base_array_layer: view.layers[0],
        layer_count: view.shape().layers,
    }
}

/// The regions that copy a view to or from its packed texels, which begin at `offset` in a buffer.
pub(super) fn regions(view: &View, offset: u64) -> Vec<vk::BufferImageCopy> {
    let vk::ImageSubresourceRange { aspect_mask, base_array_layer, layer_count, .. } =
        subresources(view);
    let regions = view.each_level().map(|level| vk::BufferImageCopy {
        buffer_offset: offset + level.in_view.start,
        image_subresource: vk::ImageSubresourceLayers {
            aspect_mask,
            mip_level: level.number,
            base_array_layer,
            layer_count,
        },
        image_extent: extent(level.extent),
        ..Default::default()
    });
    regions.collect()
}

impl NativeBuffer for VulkanImage {
    fn address(&self) -> u64 {
        0
    }

    fn mapping(&self) -> Option<NonNull<u8>> {
        None
    }

    fn heap(&self) -> u32 {
        self.heap
    }

    fn set_name(&self, name: &str) {
        let _naming = self.views.lock();
        // SAFETY: the image is live, and the lock is held.
        unsafe { self.handle.gpu().name(*self.handle, name) };
    }
}
