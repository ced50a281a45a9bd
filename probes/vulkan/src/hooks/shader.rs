//! Shader objects.
//!
//! A program may save a shader object's binary for a later run, which would have no layer to push a
//! handle. So the program gets its own code, and we bind an instrumented twin or an edit in its
//! place.

use std::ptr;
use std::sync::Arc;

use ash::vk::{self, Handle};
use gpulap_producer::guard;
use gpulap_trace::record::WaitReason;
use gpulap_vulkan_timing::{Fallback, PushRanges};

use crate::capture::Runnable;
use crate::command_buffer::Twins;
use crate::device::Device;
use crate::kernel::{Kernel, Layout, ShaderCode, Source};
use crate::newer::SHADER_CREATE_DESCRIPTOR_HEAP;
use crate::raw;

pub unsafe extern "system" fn create_shaders(
    handle: vk::Device,
    count: u32,
    infos: *const vk::ShaderCreateInfoEXT<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    out: *mut vk::ShaderEXT,
) -> vk::Result {
    // SAFETY: the arguments are the program's, with ranges that are as valid as its own.
    unsafe {
        let device = Device::of(handle);
        let infos = raw::array(infos, count);
        // The ranges of every stage are widened, to stay compatible with the widened layouts.
        let widen = |info: &vk::ShaderCreateInfoEXT<'_>| {
            let ranges = raw::array(info.p_push_constant_ranges, info.push_constant_range_count);
            Arc::new(PushRanges::new(ranges, device.timer.handle_offset()))
        };
        let layouts: Vec<Layout> = infos.iter().map(widen).collect();
        let widened = infos.iter().zip(&layouts).map(|(i, l)| i.push_constant_ranges(&l.ranges));
        let widened: Vec<_> = widened.collect();
        let out = raw::array_mut(out, count);
        out.fill(vk::ShaderEXT::null());
        let next = device.next.create_shaders;
        let create = || next(handle, count, widened.as_ptr(), allocator, out.as_mut_ptr());
        let result = device.stacks.waiting(WaitReason::Compile, "vkCreateShadersEXT", create);

        for ((info, layout), &shader) in widened.iter().zip(&layouts).zip(&*out) {
            if info.stage == vk::ShaderStageFlags::COMPUTE && !shader.is_null() {
                guard(|| {
                    device.objects.shaders.insert(shader, register(&device, info, layout, shader))
                });
            }
        }
        result
    }
}

/// # Safety
///
/// The driver has made `shader` from `info`, whose ranges are `layout`'s.
unsafe fn register(
    device: &Device,
    info: &vk::ShaderCreateInfoEXT<'_>,
    layout: &Layout,
    shader: vk::ShaderEXT,
) -> Kernel {
    // SAFETY: the info is valid. A binary is aligned for words too, and serves as an identity.
    let mut source = unsafe {
        let words = raw::array(info.p_code.cast::<u32>(), info.code_size / size_of::<u32>());
        let code = ShaderCode { words: words.into(), name: Vec::new() };
        let has_layout = !info.flags.contains(SHADER_CREATE_DESCRIPTOR_HEAP);
        Source::new(
            code,
            info.p_name,
            info.p_specialization_info,
            has_layout.then(|| Arc::clone(layout)),
        )
    };
    let edit = source.edit(device);
    let mut flags = info.flags;
    if edit.as_ref().is_some_and(|edit| edit.has_odd_width) {
        flags &= !vk::ShaderCreateFlagsEXT::REQUIRE_FULL_SUBGROUPS;
    }
    let create = |code: &[u32], p_name| {
        let p_code = code.as_ptr().cast();
        let code_size = size_of_val(code);
        let info = vk::ShaderCreateInfoEXT { p_code, code_size, p_name, flags, ..*info };
        let mut shader = vk::ShaderEXT::null();
        // SAFETY: the user is responsible for an edit, and instrumenting valid code gives valid
        // code.
        unsafe { (device.next.create_shaders)(device.handle, 1, &info, ptr::null(), &mut shader) }
            .result_with_success(shader)
    };
    let mut entry_point = info.p_name;
    let mut edited = None;
    if let Some(edit) = &edit {
        edited = create(&edit.words, edit.entry_point.as_ptr()).map_err(|_| edit.refused()).ok();
        if edited.is_some() {
            edit.accepted();
            source.adopt(edit);
            entry_point = edit.entry_point.as_ptr();
        }
    }
    let (kernel, instrumented) = source.prepare(device);
    let mut clocked = None;
    let handle = instrumented.and_then(|instrumented| {
        clocked = Some(create(&instrumented.code, entry_point).map_err(Fallback::refused)?);
        Ok(instrumented.handle)
    });
    let mut kernel = kernel.register(device, handle, Vec::new());
    kernel.substitute = edited;
    if let Some(grid) = kernel.bound.grid {
        if let Some(untimed) = clocked.and_then(|clocked| kernel.substitute.replace(clocked)) {
            // SAFETY: it is ours, and has never been bound.
            unsafe { (device.next.destroy_shader)(device.handle, untimed, ptr::null()) };
        }
        let _ =
            kernel.substitute.map(|edit| grid.kernels.set([shader, edit].map(Runnable::Shader)));
    } else if let Some(clocked) = clocked.map(Runnable::Shader) {
        kernel
            .bound
            .set_twins(Twins { plain: Runnable::Shader(edited.unwrap_or(shader)), clocked });
    }
    kernel
}

pub unsafe extern "system" fn destroy_shader(
    handle: vk::Device,
    shader: vk::ShaderEXT,
    allocator: *const vk::AllocationCallbacks<'_>,
) {
    // SAFETY: the arguments are the program's, and a twin is in use only when its original is.
    unsafe {
        let device = Device::of(handle);
        if let Some(Kernel { bound, substitute, .. }) = device.objects.shaders.remove(shader) {
            let destroy = |own| (device.next.destroy_shader)(handle, own, ptr::null());
            substitute.into_iter().for_each(destroy);
            if let Some(Twins { clocked: Runnable::Shader(clocked), .. }) = bound.twins {
                destroy(clocked);
            }
        }
        (device.next.destroy_shader)(handle, shader, allocator);
    }
}
