//! Images, their views, and samplers.

use anyhow::Result;
use ash::vk;

use crate::commands::command;
use crate::owned::Owned;
use crate::{Buffer, Commands, Gpu};

const COLOR: vk::ImageAspectFlags = vk::ImageAspectFlags::COLOR;

/// All the levels and layers of a colour image.
pub const WHOLE_IMAGE: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: COLOR,
    base_mip_level: 0,
    level_count: vk::REMAINING_MIP_LEVELS,
    base_array_layer: 0,
    layer_count: vk::REMAINING_ARRAY_LAYERS,
};

/// A colour image with an allocation of its own.
pub struct Image<'g> {
    handle: Owned<'g, vk::Image>,
    _memory: Owned<'g, vk::DeviceMemory>,
    info: vk::ImageCreateInfo<'static>,
}

/// A view of an [`Image`].
pub struct ImageView<'g>(pub(crate) Owned<'g, vk::ImageView>);

/// A sampler.
pub struct Sampler<'g>(pub(crate) Owned<'g, vk::Sampler>);

impl Gpu {
    /// An image with one sample for each texel, which can also be uploaded to.
    pub fn image(&self, info: vk::ImageCreateInfo<'static>) -> Result<Image<'_>> {
        let usage = info.usage | vk::ImageUsageFlags::TRANSFER_DST;
        let (info, device) =
            (info.usage(usage).samples(vk::SampleCountFlags::TYPE_1), &self.device);
        // SAFETY: the image and its memory are new, and the memory meets the image's needs.
        unsafe {
            let handle = self.own(device.create_image(&info, None)?, ash::Device::destroy_image);
            let needs = device.get_image_memory_requirements(*handle);
            let allocation = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(needs.memory_type_bits.trailing_zeros());
            let memory =
                self.own(device.allocate_memory(&allocation, None)?, ash::Device::free_memory);
            device.bind_image_memory(*handle, *memory, 0)?;
            Ok(Image { handle, _memory: memory, info })
        }
    }

    /// A sampler.
    pub fn sampler(&self, info: &vk::SamplerCreateInfo<'_>) -> Result<Sampler<'_>> {
        // SAFETY: all that `info` points to outlives the call.
        let sampler = unsafe { self.device.create_sampler(info, None) }?;
        Ok(Sampler(self.own(sampler, ash::Device::destroy_sampler)))
    }
}

impl<'g> Image<'g> {
    /// Views part of it, in its own format.
    pub fn view(
        &self,
        kind: vk::ImageViewType,
        range: vk::ImageSubresourceRange,
        components: vk::ComponentMapping,
    ) -> Result<ImageView<'g>> {
        let (gpu, info) = (self.handle.gpu, vk::ImageViewCreateInfo::default().image(*self.handle));
        let info = info.view_type(kind).format(self.info.format).subresource_range(range);
        // SAFETY: the image is live.
        let view = unsafe { gpu.device.create_image_view(&info.components(components), None) }?;
        Ok(ImageView(gpu.own(view, ash::Device::destroy_image_view)))
    }
}

impl Commands<'_> {
    /// Fills a new image with one word for each texel, level by level, and leaves it in `layout`.
    pub fn upload(&self, from: &Buffer, to: &Image, layout: vk::ImageLayout) -> &Self {
        const UPLOADING: vk::ImageLayout = vk::ImageLayout::TRANSFER_DST_OPTIMAL;
        let (vk::Extent3D { width, height, depth }, layers) =
            (to.info.extent, to.info.array_layers);
        self.transition(to, vk::ImageLayout::UNDEFINED, UPLOADING);
        let mut offset = 0;
        for level in 0..to.info.mip_levels {
            let [width, height, depth] = [width, height, depth].map(|it| (it >> level).max(1));
            let part = vk::ImageSubresourceLayers::default().aspect_mask(COLOR).mip_level(level);
            let region = vk::BufferImageCopy::default()
                .buffer_offset(offset)
                .image_subresource(part.layer_count(layers))
                .image_extent(vk::Extent3D { width, height, depth });
            command!(self.cmd_copy_buffer_to_image(*from.handle, *to.handle, UPLOADING, &[region]));
            offset += u64::from(4 * width * height * depth * layers);
        }
        self.transition(to, UPLOADING, layout)
    }

    fn transition(&self, image: &Image, from: vk::ImageLayout, to: vk::ImageLayout) -> &Self {
        let all = vk::PipelineStageFlags::ALL_COMMANDS;
        let barrier = vk::ImageMemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
            .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE)
            .old_layout(from)
            .new_layout(to)
            .image(*image.handle)
            .subresource_range(WHOLE_IMAGE);
        command!(self.cmd_pipeline_barrier(all, all, Default::default(), &[], &[], &[barrier]))
    }
}
