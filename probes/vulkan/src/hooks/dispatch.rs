//! Binding a kernel, giving it constants and running it. This is the hot path.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use gpulap_vulkan_timing::{Grid, HandleTarget, TimedKernel};
use smallvec::SmallVec;

use crate::capture::Runnable;
use crate::command_buffer::{Bound, CommandBuffer, State};
use crate::{chain, newer as vk, raw};

pub unsafe extern "system" fn cmd_bind_pipeline(
    handle: vk::CommandBuffer,
    point: vk::PipelineBindPoint,
    pipeline: vk::Pipeline,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        let mut twin = None;
        if point == vk::PipelineBindPoint::COMPUTE {
            buffer
                .update(|state| twin = state.bind(buffer.device.objects.pipelines.bound(pipeline)));
        }
        let pipeline = if let Some(Runnable::Pipeline(twin)) = twin { twin } else { pipeline };
        (buffer.next().cmd_bind_pipeline)(handle, point, pipeline);
    }
}

pub unsafe extern "system" fn cmd_bind_shaders(
    handle: vk::CommandBuffer,
    count: u32,
    stages: *const vk::ShaderStageFlags,
    shaders: *const vk::ShaderEXT,
) {
    // SAFETY: the arguments are the program's, except for a replacement shader, which is created
    // like its original.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        let compute =
            raw::array(stages, count).iter().position(|&s| s == vk::ShaderStageFlags::COMPUTE);
        let mut ours = SmallVec::<[_; 8]>::from_slice(raw::array(shaders, count));
        if let Some(position) = compute {
            let known = |shader: &_| {
                buffer.device.objects.shaders.read(*shader, |k| (k.bound, k.substitute))
            };
            let (bound, substitute) = ours.get(position).and_then(known).unzip();
            match (buffer.update(|state| state.bind(bound)).flatten(), substitute.flatten()) {
                (Some(Runnable::Shader(shader)), _) | (_, Some(shader)) => ours[position] = shader,
                _ => {}
            }
        }
        let shaders = if ours.is_empty() { shaders } else { ours.as_ptr() };
        (buffer.next().cmd_bind_shaders)(handle, count, stages, shaders);
    }
}

/// # Safety
///
/// `info` is a valid push to this command buffer, which the caller is recording.
#[inline(always)]
unsafe fn note_push(buffer: &CommandBuffer, info: &vk::PushConstantsInfoKHR<'_>) {
    let device = &buffer.device;
    let timer = &buffer.device.timer;
    // SAFETY: the caller promises the bytes. The ranges are those of a live layout.
    unsafe {
        let own_layout =
            || timer.push_layout(&device.objects.layouts.get(info.layout)?.ranges).ok();
        let bytes = raw::array(info.p_values.cast::<u8>(), info.size);
        buffer.update(|state| {
            state.constants.push(
                info.stage_flags,
                info.offset,
                bytes,
                timer.handle_offset(),
                own_layout,
            );
        });
    }
}

pub unsafe extern "system" fn cmd_push_constants(
    handle: vk::CommandBuffer,
    layout: vk::PipelineLayout,
    stage_flags: vk::ShaderStageFlags,
    offset: u32,
    size: u32,
    p_values: *const c_void,
) {
    let info = vk::PushConstantsInfoKHR {
        layout,
        stage_flags,
        offset,
        size,
        p_values,
        ..Default::default()
    };
    // SAFETY: the arguments are the program's.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        note_push(buffer, &info);
        (buffer.next().cmd_push_constants)(handle, layout, stage_flags, offset, size, p_values);
    }
}

pub unsafe extern "system" fn cmd_push_constants2(
    handle: vk::CommandBuffer,
    info: *const vk::PushConstantsInfoKHR<'_>,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        if is_for_first_bank((*info).p_next) {
            note_push(buffer, &*info);
        }
        (buffer.next().cmd_push_constants2)(handle, info);
    }
}

pub unsafe extern "system" fn cmd_push_data(
    handle: vk::CommandBuffer,
    info: *const vk::PushDataInfoEXT,
) {
    // SAFETY: the arguments are the program's. With descriptor heaps no kernel takes a handle.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        let vk::PushDataInfoEXT { ref header, offset, address, size } = *info;
        if is_for_first_bank(header.p_next) {
            let bytes = raw::array(address.cast::<u8>(), size);
            let stage = vk::ShaderStageFlags::COMPUTE;
            buffer.update(|state| state.constants.push(stage, offset, bytes, None, || None));
        }
        (buffer.next().cmd_push_data)(handle, info);
    }
}

/// Whether a push is for the first bank, which is the only one that is recorded.
///
/// # Safety
///
/// `next` is the chain of a valid push.
unsafe fn is_for_first_bank(next: *const c_void) -> bool {
    // SAFETY: the caller promises this.
    unsafe { chain::find::<vk::PushConstantBankInfoNV>(next) }.is_none_or(|info| info.bank == 0)
}

/// # Safety
///
/// The caller is recording the command buffer, and the kernel is live.
#[inline(never)]
unsafe fn bind(buffer: &CommandBuffer, handle: vk::CommandBuffer, kernel: Runnable) {
    let next = buffer.next();
    // SAFETY: the caller promises this.
    unsafe {
        match kernel {
            Runnable::Pipeline(it) => {
                (next.cmd_bind_pipeline)(handle, vk::PipelineBindPoint::COMPUTE, it)
            }
            Runnable::Shader(it) => {
                (next.cmd_bind_shaders)(handle, 1, &vk::ShaderStageFlags::COMPUTE, &it)
            }
        }
    }
}

/// Logs and times the dispatch that `record` passes on. That gets the grid, if it is direct.
///
/// # Safety
///
/// The caller is recording the command buffer, at a place where a dispatch is valid.
unsafe fn dispatch(
    handle: vk::CommandBuffer,
    mut grid: Grid,
    record: impl FnOnce(&CommandBuffer, [u32; 3]),
) {
    // SAFETY: the caller promises this. A word is pushed again just as the program pushed it.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        let mut detour = None;
        let begun = buffer.update(|state| {
            let State { builder, bound, constants, .. } = state;
            let bound = bound.as_ref().unwrap_or(&Bound::UNKNOWN);
            if let Some(edited) = bound.grid {
                detour = edited.apply(&mut grid, constants.compute(edited.constant_bytes()));
            }
            let kernel = if detour.is_some() { &TimedKernel::UNKNOWN } else { &bound.kernel };
            let log = builder.as_mut()?;
            if buffer.device.has_unseen_commands.load(Relaxed) {
                log.other_work();
            }
            let constants = constants.compute(bound.constant_bytes);
            Some(log.begin_dispatch(kernel, grid, constants, || buffer.device.stacks.current()))
        });
        let is_clocked = begun == Some(Some(true));
        let twin = buffer.update(|state| state.switch_twin(is_clocked));
        if let Some(kernel) = detour.map(|[original, _]| original).or(twin.flatten()) {
            bind(buffer, handle, kernel);
        }
        record(buffer, if let Grid::Direct { groups, .. } = grid { groups } else { [0; 3] });
        detour.iter().for_each(|&[_, edit]| bind(buffer, handle, edit));
        buffer.update(|state| {
            state.builder.as_mut()?.end_command();
            let target = state.bound.as_ref()?.kernel.handle.filter(|_| is_clocked)?;
            state.constants.restore(
                target,
                |HandleTarget { layout, stages, offset, .. }, bytes| {
                    let (size, bytes) = (bytes.len() as u32, bytes.as_ptr().cast());
                    (buffer.next().cmd_push_constants)(handle, layout, stages, offset, size, bytes);
                },
            );
            Some(())
        });
    }
}

pub unsafe extern "system" fn cmd_dispatch(handle: vk::CommandBuffer, x: u32, y: u32, z: u32) {
    let grid = Grid::Direct { groups: [x, y, z], based: false };
    // SAFETY: the arguments are the program's.
    unsafe {
        dispatch(handle, grid, |buffer, [x, y, z]| (buffer.next().cmd_dispatch)(handle, x, y, z))
    };
}

pub unsafe extern "system" fn cmd_dispatch_base(
    handle: vk::CommandBuffer,
    base_x: u32,
    base_y: u32,
    base_z: u32,
    x: u32,
    y: u32,
    z: u32,
) {
    let grid = Grid::Direct { groups: [x, y, z], based: [base_x, base_y, base_z] != [0; 3] };
    // SAFETY: the arguments are the program's.
    unsafe {
        dispatch(handle, grid, |buffer, [x, y, z]| {
            (buffer.next().cmd_dispatch_base)(handle, base_x, base_y, base_z, x, y, z);
        });
    }
}

pub unsafe extern "system" fn cmd_dispatch_indirect(
    handle: vk::CommandBuffer,
    grid: vk::Buffer,
    offset: vk::DeviceSize,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        dispatch(handle, Grid::Indirect, |buffer, _| {
            (buffer.next().cmd_dispatch_indirect)(handle, grid, offset);
        });
    }
}

pub unsafe extern "system" fn cmd_dispatch_indirect2(
    handle: vk::CommandBuffer,
    info: *const vk::DispatchIndirect2InfoKHR,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        dispatch(handle, Grid::Indirect, |buffer, _| {
            (buffer.next().cmd_dispatch_indirect2)(handle, info)
        });
    }
}
