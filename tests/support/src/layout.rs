//! What kernels take: storage buffers in set 0, and push constants.

use std::sync::Arc;

use anyhow::Result;
use ash::vk;

use crate::owned::Owned;
use crate::{Buffer, Gpu, SetKind};

/// A pipeline layout.
pub struct Layout<'g> {
    pub(crate) handle: Arc<Owned<'g, vk::PipelineLayout>>,
    pub(crate) set: Owned<'g, vk::DescriptorSetLayout>,
    pub(crate) ranges: Vec<vk::PushConstantRange>,
}

/// A descriptor set that holds buffers.
pub struct Bindings<'g> {
    pub(crate) layout: Arc<Owned<'g, vk::PipelineLayout>>,
    pub(crate) set: vk::DescriptorSet,
    pub(crate) _pool: Owned<'g, vk::DescriptorPool>,
}

impl Gpu {
    /// A layout for kernels with this many buffers and bytes of push constants.
    pub fn layout(&self, buffers: u32, constant_bytes: u32) -> Result<Layout<'_>> {
        let stage_flags = vk::ShaderStageFlags::COMPUTE;
        let range = vk::PushConstantRange { stage_flags, offset: 0, size: constant_bytes };
        self.layout_with_ranges(buffers, (constant_bytes > 0).then_some(range).as_slice())
    }

    /// A layout with any ranges of push constants.
    pub fn layout_with_ranges(
        &self,
        buffers: u32,
        ranges: &[vk::PushConstantRange],
    ) -> Result<Layout<'_>> {
        let binding = |index| {
            vk::DescriptorSetLayoutBinding::default()
                .binding(index)
                .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                .descriptor_count(1)
                .stage_flags(vk::ShaderStageFlags::COMPUTE | vk::ShaderStageFlags::VERTEX)
        };
        let bindings: Vec<_> = (0..buffers).map(binding).collect();
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        self.layout_from(&info, ranges)
    }

    pub(crate) fn layout_from(
        &self,
        info: &vk::DescriptorSetLayoutCreateInfo,
        ranges: &[vk::PushConstantRange],
    ) -> Result<Layout<'_>> {
        // SAFETY: everything that `info` points to outlives the call.
        let set = unsafe { self.device.create_descriptor_set_layout(info, None) }?;
        let set = self.own(set, ash::Device::destroy_descriptor_set_layout);

        let sets = [*set];
        let info =
            vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(ranges);
        // SAFETY: the set layout is live.
        let handle = unsafe { self.device.create_pipeline_layout(&info, None) }?;
        let handle = Arc::new(self.own(handle, ash::Device::destroy_pipeline_layout));
        Ok(Layout { handle, set, ranges: ranges.to_vec() })
    }
}

impl<'g> Layout<'g> {
    /// Puts these buffers at bindings 0, 1 and so on.
    pub fn bind(&self, buffers: &[&Buffer]) -> Result<Bindings<'g>> {
        let kind = vk::DescriptorType::STORAGE_BUFFER;
        let set = self.empty_set(SetKind::Plain, &[(kind, buffers.len() as u32)])?;
        for (binding, buffer) in (0..).zip(buffers) {
            set.write(binding, kind, &[buffer.whole()]);
        }
        Ok(set)
    }

    /// The stages that must be named to push constants at this offset.
    pub(crate) fn stages_at(&self, offset: u32) -> vk::ShaderStageFlags {
        (self.ranges.iter())
            .filter(|range| (range.offset..range.offset + range.size).contains(&offset))
            .fold(vk::ShaderStageFlags::empty(), |stages, range| stages | range.stage_flags)
    }
}
