//! What a pipeline or shader object asks of its subgroups, and the layout of its images.

use std::ffi::c_void;
use std::ptr;

use ash::vk;

use super::Allocator;
use super::descriptors::{create_pipeline_layout, destroy_pipeline_layout};
use crate::capture::{Capturer, ImageLayout, Original, Subgroups};
use crate::device::Device;
use crate::{chain, raw};

/// # Safety
///
/// `chain` is that of the kernel's stage.
unsafe fn required_size(chain: *const c_void) -> Option<u32> {
    type Required<'a> = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo<'a>;
    // SAFETY: the caller promises a valid chain.
    unsafe { chain::find::<Required<'_>>(chain) }.map(|required| required.required_subgroup_size)
}

/// Keeps a layout for reading a kernel's images, whatever the program does with it.
fn keep_layout(capturer: &Capturer, kernel: &Original, handle: vk::PipelineLayout) {
    let mut known = capturer.descriptors.lock();
    known.kept_layouts.insert(handle);
    let in_buffers =
        known.pipeline_layouts.read(handle, |sets| sets.iter().any(|set| set.offsets.is_some()));
    let _ = kernel
        .image_layout
        .set(ImageLayout { handle, has_descriptor_buffers: in_buffers == Some(true) });
}

/// Gives a shader object a layout that is compatible with it.
///
/// # Safety
///
/// The kernel has just been created from `info`.
unsafe fn add_layout(device: &Device, kernel: &Original, info: &vk::ShaderCreateInfoEXT<'_>) {
    // SAFETY: the caller promises valid set layouts and ranges. The new layout is ours to destroy.
    unsafe {
        let sets = raw::array(info.p_set_layouts, info.set_layout_count);
        let ranges = raw::array(info.p_push_constant_ranges, info.push_constant_range_count);
        let info =
            vk::PipelineLayoutCreateInfo::default().set_layouts(sets).push_constant_ranges(ranges);
        let mut layout = vk::PipelineLayout::null();
        if create_pipeline_layout(device.handle, &info, ptr::null(), &mut layout)
            == vk::Result::SUCCESS
        {
            keep_layout(device.capturer(), kernel, layout);
            destroy_pipeline_layout(device.handle, layout, ptr::null());
        }
    }
}

pub unsafe extern "system" fn create_compute_pipelines(
    handle: vk::Device,
    cache: vk::PipelineCache,
    count: u32,
    infos: *const vk::ComputePipelineCreateInfo<'_>,
    allocator: Allocator<'_>,
    out: *mut vk::Pipeline,
) -> vk::Result {
    // SAFETY: the arguments are the program's. Whatever the result, all of `out` is written.
    unsafe {
        let device = Device::of(handle);
        let next = device.capturer().next.create_compute_pipelines;
        let result = next(handle, cache, count, infos, allocator, out);
        for (info, &pipeline) in raw::array(infos, count).iter().zip(raw::array(out, count)) {
            type Flags = vk::PipelineShaderStageCreateFlags;
            if let Some(kernel) = device.objects.pipelines.original(pipeline) {
                if kernel.has_layout && kernel.may_have_images() {
                    keep_layout(device.capturer(), &kernel, info.layout);
                }
                let _ = kernel.subgroups.set(Subgroups {
                    required_size: required_size(info.stage.p_next),
                    are_full: info.stage.flags.contains(Flags::REQUIRE_FULL_SUBGROUPS),
                    may_vary_in_size: info.stage.flags.contains(Flags::ALLOW_VARYING_SUBGROUP_SIZE),
                });
            }
        }
        result
    }
}

pub unsafe extern "system" fn create_shaders(
    handle: vk::Device,
    count: u32,
    infos: *const vk::ShaderCreateInfoEXT<'_>,
    allocator: Allocator<'_>,
    out: *mut vk::ShaderEXT,
) -> vk::Result {
    // SAFETY: the arguments are the program's. Whatever the result, all of `out` is written.
    unsafe {
        let device = Device::of(handle);
        let result = (device.capturer().next.create_shaders)(handle, count, infos, allocator, out);
        for (info, &shader) in raw::array(infos, count).iter().zip(raw::array(out, count)) {
            let kernel = device.objects.shaders.read(shader, |kernel| kernel.original.clone());
            type Flags = vk::ShaderCreateFlagsEXT;
            if let Some(kernel) = kernel.flatten() {
                if kernel.has_layout && kernel.may_have_images() {
                    add_layout(&device, &kernel, info);
                }
                let _ = kernel.subgroups.set(Subgroups {
                    required_size: required_size(info.p_next),
                    are_full: info.flags.contains(Flags::REQUIRE_FULL_SUBGROUPS),
                    may_vary_in_size: info.flags.contains(Flags::ALLOW_VARYING_SUBGROUP_SIZE),
                });
            }
        }
        result
    }
}
