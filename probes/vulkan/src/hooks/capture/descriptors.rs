//! Layouts, templates and descriptor sets.

use std::ffi::c_void;
use std::sync::Arc;

use ash::vk;

use super::{Allocator, KeptAllocator, note_after, note_before};
use crate::capture::{SetLayout, Template};
use crate::device::Device;
use crate::raw;

note_after! {
    create_set_layout(
        handle: vk::Device, info: *const vk::DescriptorSetLayoutCreateInfo<'_>,
        allocator: Allocator<'_>, out: *mut vk::DescriptorSetLayout,
    ) => |capturer| {
        let layout = SetLayout::new(&*info, |binding| {
            let mut offset = 0;
            (capturer.next.get_binding_offset)(handle, *out, binding, &mut offset);
            offset
        });
        capturer.descriptors.lock().set_layouts.insert(*out, Arc::new(layout));
    };

    create_pipeline_layout(
        handle: vk::Device, info: *const vk::PipelineLayoutCreateInfo<'_>,
        allocator: Allocator<'_>, out: *mut vk::PipelineLayout,
    ) => |capturer| {
        let known = capturer.descriptors.lock();
        let sets = raw::array((*info).p_set_layouts, (*info).set_layout_count).iter();
        let sets = sets.map(|&set| known.set_layouts.get(set).unwrap_or_default()).collect();
        known.pipeline_layouts.insert(*out, sets);
    };

    create_template(
        handle: vk::Device, info: *const vk::DescriptorUpdateTemplateCreateInfo<'_>,
        allocator: Allocator<'_>, out: *mut vk::DescriptorUpdateTemplate,
    ) => |capturer| {
        let info = &*info;
        let entries = raw::array(info.p_descriptor_update_entries, info.descriptor_update_entry_count);
        let template = Template { entries: entries.to_vec(), point: info.pipeline_bind_point };
        capturer.descriptors.lock().templates.insert(*out, Arc::new(template));
    };

    allocate_sets(
        handle: vk::Device, info: *const vk::DescriptorSetAllocateInfo<'_>,
        out: *mut vk::DescriptorSet,
    ) => |capturer| {
        let mut known = capturer.descriptors.lock();
        let count = (*info).descriptor_set_count;
        let layouts = raw::array((*info).p_set_layouts, count);
        for (&set, &layout) in raw::array(out, count).iter().zip(layouts) {
            known.allocate((*info).descriptor_pool, set, layout);
        }
    };
}

note_before! {
    destroy_set_layout(handle: vk::Device, layout: vk::DescriptorSetLayout, allocator: Allocator<'_>)
        => |capturer| capturer.descriptors.lock().set_layouts.remove(layout);

    // This is hooked only so that the hook above can call it.
    get_binding_offset(handle: vk::Device, layout: vk::DescriptorSetLayout, binding: u32, out: *mut u64)
        => |capturer| ();

    destroy_template(
        handle: vk::Device, template: vk::DescriptorUpdateTemplate, allocator: Allocator<'_>,
    ) => |capturer| capturer.descriptors.lock().templates.remove(template);

    free_sets(
        handle: vk::Device, pool: vk::DescriptorPool, count: u32, sets: *const vk::DescriptorSet,
    ) -> vk::Result => |capturer| for &set in raw::array(sets, count) {
        capturer.descriptors.lock().free(pool, set);
    };

    reset_pool(handle: vk::Device, pool: vk::DescriptorPool, flags: vk::DescriptorPoolResetFlags)
        -> vk::Result => |capturer| capturer.descriptors.lock().empty_pool(pool);

    destroy_pool(handle: vk::Device, pool: vk::DescriptorPool, allocator: Allocator<'_>)
        => |capturer| capturer.descriptors.lock().empty_pool(pool);

    update_sets(
        handle: vk::Device, write_count: u32, writes: *const vk::WriteDescriptorSet<'_>,
        copy_count: u32, copies: *const vk::CopyDescriptorSet<'_>,
    ) => |capturer| {
        let known = capturer.descriptors.lock();
        for write in raw::array(writes, write_count) {
            known.sets.get(&write.dst_set).inspect(|set| set.lock().write(write));
        }
        raw::array(copies, copy_count).iter().for_each(|copy| _ = known.copy(copy));
    };

    update_with_template(
        handle: vk::Device, set: vk::DescriptorSet, template: vk::DescriptorUpdateTemplate,
        data: *const c_void,
    ) => |capturer| {
        let known = capturer.descriptors.lock();
        if let Some((set, template)) = known.sets.get(&set).zip(known.templates.get(template)) {
            set.lock().apply(&template.entries, data);
        }
    };
}

pub unsafe extern "system" fn get_descriptor(
    handle: vk::Device,
    info: *const vk::DescriptorGetInfoEXT<'_>,
    bytes: usize,
    out: *mut c_void,
) {
    // SAFETY: the arguments are the program's, and the call writes that many bytes.
    unsafe {
        let device = Device::of(handle);
        let capturer = device.capturer();
        (capturer.next.get_descriptor)(handle, info, bytes, out);
        capturer.descriptor_buffers.lock().add(&*info, raw::array(out.cast::<u8>(), bytes));
    }
}

pub unsafe extern "system" fn destroy_pipeline_layout(
    handle: vk::Device,
    layout: vk::PipelineLayout,
    allocator: Allocator<'_>,
) {
    // SAFETY: the arguments are the program's. The call is made once, before the device goes.
    unsafe {
        let device = Device::of(handle);
        let capturer = device.capturer();
        let allocator = KeptAllocator::new(allocator);
        let next = capturer.next.destroy_pipeline_layout;
        let destroy = move || next(handle, layout, allocator.pointer());
        let mut known = capturer.descriptors.lock();
        known.pipeline_layouts.remove(layout);
        if known.kept_layouts.remove(&layout) {
            capturer.at_close.lock().push(Box::new(destroy));
        } else {
            destroy();
        }
    }
}
