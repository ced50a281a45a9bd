//! Every way to give a kernel its buffers, beyond a plain set of whole ones.

use std::sync::Arc;

use anyhow::Result;
use ash::vk::{self, DescriptorType as Type};

use crate::commands::command;
use crate::owned::Owned;
use crate::{Bindings, Buffer, Commands, Gpu, ImageView, Layout, Sampler};

const COMPUTE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;
const POINT: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;

/// Where a layout's descriptors live.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SetKind {
    /// In a set.
    Plain,
    /// In a set that may change after it is bound. Needs [`Need::UpdateAfterBind`](crate::Need).
    UpdateAfterBind,
    /// In a set that need not be full. Needs [`Need::PartlyBound`](crate::Need).
    PartlyBound,
    /// In the command buffer. Needs [`Need::PushDescriptors`](crate::Need).
    Pushed,
    /// In a buffer. Needs [`Need::DescriptorBuffers`](crate::Need).
    InBuffer,
}

/// A part of a buffer, for a descriptor.
pub type Range = vk::DescriptorBufferInfo;

/// A buffer, read as texels.
pub struct TexelView<'g>(Owned<'g, vk::BufferView>);

/// An update template, for storage buffers from binding 0 on.
pub struct Template<'g>(Owned<'g, vk::DescriptorUpdateTemplate>);

impl<'g> Buffer<'g> {
    /// Some of its bytes.
    pub fn range(&self, offset: u64, range: u64) -> Range {
        Range { buffer: *self.handle, offset, range }
    }

    /// All of it.
    pub fn whole(&self) -> Range {
        self.range(0, vk::WHOLE_SIZE)
    }

    /// Views all of it.
    pub fn texels(&self, format: vk::Format) -> Result<TexelView<'g>> {
        let (gpu, info) = (self.handle.gpu, vk::BufferViewCreateInfo::default());
        let info = info.buffer(*self.handle).format(format).range(vk::WHOLE_SIZE);
        // SAFETY: the buffer is live.
        let view = unsafe { gpu.device.create_buffer_view(&info, None) }?;
        Ok(TexelView(gpu.own(view, ash::Device::destroy_buffer_view)))
    }
}

impl Gpu {
    /// A layout with bindings of these types and lengths, and 16 bytes of push constants.
    pub fn layout_of(&self, kind: SetKind, bindings: &[(Type, u32)]) -> Result<Layout<'_>> {
        let bindings = (0..).zip(bindings).map(|(number, &(kind, length))| {
            let binding = vk::DescriptorSetLayoutBinding::default().binding(number);
            binding.descriptor_type(kind).descriptor_count(length).stage_flags(COMPUTE)
        });
        let bindings: Vec<_> = bindings.collect();
        let flags = match kind {
            SetKind::PartlyBound => vk::DescriptorBindingFlags::PARTIALLY_BOUND,
            _ => vk::DescriptorBindingFlags::UPDATE_AFTER_BIND,
        };
        let flags = vec![flags; bindings.len()];
        let mut flags =
            vk::DescriptorSetLayoutBindingFlagsCreateInfo::default().binding_flags(&flags);
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        let info = match kind {
            SetKind::Plain => info,
            SetKind::InBuffer => {
                info.flags(vk::DescriptorSetLayoutCreateFlags::DESCRIPTOR_BUFFER_EXT)
            }
            SetKind::Pushed => info.flags(vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR),
            SetKind::UpdateAfterBind => info
                .flags(vk::DescriptorSetLayoutCreateFlags::UPDATE_AFTER_BIND_POOL)
                .push_next(&mut flags),
            SetKind::PartlyBound => info.push_next(&mut flags),
        };
        self.layout_from(
            &info,
            &[vk::PushConstantRange { stage_flags: COMPUTE, offset: 0, size: 16 }],
        )
    }
}

impl<'g> Layout<'g> {
    /// A set that holds nothing yet. The arguments are those that made the layout.
    pub fn empty_set(&self, kind: SetKind, bindings: &[(Type, u32)]) -> Result<Bindings<'g>> {
        let size = |&(ty, descriptor_count): &_| vk::DescriptorPoolSize { ty, descriptor_count };
        let (gpu, sizes) = (self.handle.gpu, Vec::from_iter(bindings.iter().map(size)));
        let mut inline = vk::DescriptorPoolInlineUniformBlockCreateInfo::default()
            .max_inline_uniform_block_bindings(1);
        let mut info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
        if kind == SetKind::UpdateAfterBind {
            info = info.flags(vk::DescriptorPoolCreateFlags::UPDATE_AFTER_BIND);
        }
        if bindings.iter().any(|&(kind, _)| kind == Type::INLINE_UNIFORM_BLOCK) {
            info = info.push_next(&mut inline);
        }
        // SAFETY: everything that `info` points to outlives the call.
        let pool = unsafe { gpu.device.create_descriptor_pool(&info, None) }?;
        let (pool, sets) = (gpu.own(pool, ash::Device::destroy_descriptor_pool), [*self.set]);
        let info =
            vk::DescriptorSetAllocateInfo::default().descriptor_pool(*pool).set_layouts(&sets);
        // SAFETY: the pool is new and has room for this set.
        let set = unsafe { gpu.device.allocate_descriptor_sets(&info) }?[0];
        Ok(Bindings { layout: Arc::clone(&self.handle), set, _pool: pool })
    }

    /// The words of a descriptor buffer that holds these storage buffers from binding 0 on.
    pub fn descriptors_of(&self, buffers: &[&Buffer]) -> Vec<u32> {
        let gpu = self.handle.gpu;
        let mut bytes = vec![0; 4096];
        for (binding, buffer) in (0..).zip(buffers) {
            let [low, high] = buffer.address().map(u64::from);
            let range = vk::DescriptorAddressInfoEXT::default()
                .address(high << 32 | low)
                .range(buffer.bytes());
            let data = vk::DescriptorDataEXT { p_storage_buffer: &range };
            let info = vk::DescriptorGetInfoEXT::default().ty(Type::STORAGE_BUFFER).data(data);
            let mut sizes = vk::PhysicalDeviceDescriptorBufferPropertiesEXT::default();
            let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut sizes);
            // SAFETY: the layout and the buffer are live, and the slice has a descriptor's size.
            unsafe {
                gpu.instance.raw.get_physical_device_properties2(gpu.physical, &mut properties);
                let functions = &gpu.descriptor_buffers;
                let offset = functions.get_descriptor_set_layout_binding_offset(*self.set, binding);
                let size = sizes.storage_buffer_descriptor_size;
                functions.get_descriptor(&info, &mut bytes[offset as usize..][..size]);
            }
        }
        bytes.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word)).collect()
    }

    /// A template for this many storage buffers.
    pub fn template(&self, kind: SetKind, buffers: u32) -> Result<Template<'g>> {
        let entries = (0..buffers).map(|binding| vk::DescriptorUpdateTemplateEntry {
            dst_binding: binding,
            dst_array_element: 0,
            descriptor_count: 1,
            descriptor_type: Type::STORAGE_BUFFER,
            offset: binding as usize * size_of::<Range>(),
            stride: size_of::<Range>(),
        });
        let (gpu, entries) = (self.handle.gpu, Vec::from_iter(entries));
        let info = vk::DescriptorUpdateTemplateCreateInfo::default()
            .descriptor_update_entries(&entries)
            .template_type(match kind {
                SetKind::Pushed => vk::DescriptorUpdateTemplateType::PUSH_DESCRIPTORS_KHR,
                _ => vk::DescriptorUpdateTemplateType::DESCRIPTOR_SET,
            })
            .descriptor_set_layout(*self.set)
            .pipeline_bind_point(POINT)
            .pipeline_layout(**self.handle);
        // SAFETY: both layouts are live.
        let template = unsafe { gpu.device.create_descriptor_update_template(&info, None) }?;
        Ok(Template(gpu.own(template, ash::Device::destroy_descriptor_update_template)))
    }
}

fn write(binding: u32, kind: Type) -> vk::WriteDescriptorSet<'static> {
    vk::WriteDescriptorSet::default().dst_binding(binding).descriptor_type(kind)
}

impl Bindings<'_> {
    /// Writes ranges from the start of a binding. They may run on into the next.
    pub fn write(&self, binding: u32, kind: Type, ranges: &[Range]) -> &Self {
        self.update(write(binding, kind).buffer_info(ranges))
    }

    /// Writes a range to one element of an array.
    pub fn write_element(&self, binding: u32, element: u32, kind: Type, range: Range) -> &Self {
        self.update(write(binding, kind).dst_array_element(element).buffer_info(&[range]))
    }

    /// Writes images in one layout, a sampler, or each image combined with the sampler.
    pub fn write_images(
        &self,
        binding: u32,
        kind: Type,
        (views, image_layout): (&[&ImageView], vk::ImageLayout),
        sampler: Option<&Sampler>,
    ) -> &Self {
        let sampler = sampler.map_or(vk::Sampler::null(), |it| *it.0);
        let mut views = Vec::from_iter(views.iter().map(|it| *it.0));
        views.resize(views.len().max(1), vk::ImageView::null());
        let info = |image_view| vk::DescriptorImageInfo { sampler, image_view, image_layout };
        self.update(write(binding, kind).image_info(&Vec::from_iter(views.into_iter().map(info))))
    }

    /// Writes a texel buffer.
    pub fn write_texels(&self, binding: u32, kind: Type, view: &TexelView) -> &Self {
        self.update(write(binding, kind).texel_buffer_view(&[*view.0]))
    }

    /// Writes an inline uniform block.
    pub fn write_inline(&self, binding: u32, bytes: &[u8]) -> &Self {
        let mut block = vk::WriteDescriptorSetInlineUniformBlock::default().data(bytes);
        let write = write(binding, Type::INLINE_UNIFORM_BLOCK).push_next(&mut block);
        self.update(write.descriptor_count(bytes.len() as u32))
    }

    /// Writes as many ranges as the template has.
    pub fn write_through(&self, template: &Template, ranges: &[Range]) {
        let (device, data) = (&self.layout.gpu.device, ranges.as_ptr().cast());
        // SAFETY: the set and the template are live, and the ranges are laid out as that expects.
        unsafe { device.update_descriptor_set_with_template(self.set, *template.0, data) };
    }

    /// Copies one binding of another set.
    pub fn copy_from(&self, binding: u32, other: &Self, other_binding: u32) -> &Self {
        let copy = vk::CopyDescriptorSet::default().src_set(other.set).src_binding(other_binding);
        let copy = copy.dst_set(self.set).dst_binding(binding).descriptor_count(1);
        // SAFETY: both sets are live.
        unsafe { self.layout.gpu.device.update_descriptor_sets(&[], &[copy]) };
        self
    }

    fn update(&self, write: vk::WriteDescriptorSet) -> &Self {
        // SAFETY: the set is live, and all that `write` points to outlives the call.
        unsafe { self.layout.gpu.device.update_descriptor_sets(&[write.dst_set(self.set)], &[]) };
        self
    }
}

impl Commands<'_> {
    /// Binds a set with dynamic offsets.
    pub fn bind_at(&self, bindings: &Bindings, offsets: &[u32]) -> &Self {
        command!(self.cmd_bind_descriptor_sets(
            POINT,
            **bindings.layout,
            0,
            &[bindings.set],
            offsets
        ))
    }

    /// Takes the set from the start of a descriptor buffer.
    pub fn bind_descriptor_buffer(&self, layout: &Layout, buffer: &Buffer) -> &Self {
        let [low, high] = buffer.address().map(u64::from);
        let functions = &self.gpu.descriptor_buffers;
        let info = vk::DescriptorBufferBindingInfoEXT::default()
            .address(high << 32 | low)
            .usage(vk::BufferUsageFlags::RESOURCE_DESCRIPTOR_BUFFER_EXT);
        // SAFETY: the command buffer is recording, and the buffer and the layout are live.
        unsafe {
            functions.cmd_bind_descriptor_buffers(self.handle, &[info]);
            functions.cmd_set_descriptor_buffer_offsets(
                self.handle,
                POINT,
                **layout.handle,
                0,
                &[0],
                &[0],
            );
        }
        self
    }

    /// Pushes one storage buffer.
    pub fn push_buffer(&self, layout: &Layout, binding: u32, range: Range) -> &Self {
        let (ranges, push) = ([range], &self.gpu.push_descriptors);
        let writes = [write(binding, Type::STORAGE_BUFFER).buffer_info(&ranges)];
        // SAFETY: the command buffer is recording and the layout is live.
        unsafe { push.cmd_push_descriptor_set(self.handle, POINT, **layout.handle, 0, &writes) };
        self
    }

    /// Pushes as many ranges as the template has.
    pub fn push_through(&self, layout: &Layout, template: &Template, ranges: &[Range]) -> &Self {
        let push = &self.gpu.push_descriptors;
        let layout = **layout.handle;
        let data = ranges.as_ptr().cast();
        // SAFETY: as for `push_buffer`, and the ranges are laid out as the template expects.
        unsafe {
            push.cmd_push_descriptor_set_with_template(self.handle, *template.0, layout, 0, data)
        };
        self
    }
}

/// These need [`Need::BindingByStructure`](crate::Need).
impl Commands<'_> {
    /// [`Self::bind_buffers`] through `vkCmdBindDescriptorSets2`.
    pub fn bind_buffers2(&self, bindings: &Bindings) -> &Self {
        let (sets, info) = ([bindings.set], vk::BindDescriptorSetsInfoKHR::default());
        let info = info.stage_flags(COMPUTE).layout(**bindings.layout).descriptor_sets(&sets);
        // SAFETY: the command buffer is recording, and the set and its layout are live.
        unsafe { (self.gpu.by_structure.fp().cmd_bind_descriptor_sets2_khr)(self.handle, &info) };
        self
    }

    /// [`Self::push_buffer`] through `vkCmdPushDescriptorSet2`.
    pub fn push_buffer2(&self, layout: &Layout, binding: u32, range: Range) -> &Self {
        let (ranges, info) = ([range], vk::PushDescriptorSetInfoKHR::default());
        let writes = [write(binding, Type::STORAGE_BUFFER).buffer_info(&ranges)];
        let info = info.stage_flags(COMPUTE).layout(**layout.handle).descriptor_writes(&writes);
        // SAFETY: as for `push_buffer`.
        unsafe { (self.gpu.by_structure.fp().cmd_push_descriptor_set2_khr)(self.handle, &info) };
        self
    }

    /// [`Self::push_through`] through `vkCmdPushDescriptorSetWithTemplate2`.
    pub fn push_through2(&self, layout: &Layout, template: &Template, ranges: &[Range]) -> &Self {
        let info = vk::PushDescriptorSetWithTemplateInfoKHR {
            descriptor_update_template: *template.0,
            layout: **layout.handle,
            p_data: ranges.as_ptr().cast(),
            ..Default::default()
        };
        let push = self.gpu.by_structure.fp().cmd_push_descriptor_set_with_template2_khr;
        // SAFETY: as for `push_through`.
        unsafe { push(self.handle, &info) };
        self
    }
}
