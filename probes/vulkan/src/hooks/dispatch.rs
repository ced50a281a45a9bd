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
            match (
                buffer.update(|state| state.bind(bound.as_ref())).flatten(),
                substitute.flatten(),
            ) {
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
/// The arguments are those of a valid push to this command buffer, which the caller is recording.
#[inline(always)]
unsafe fn note_push(
    buffer: &CommandBuffer,
    layout: vk::PipelineLayout,
    stages: vk::ShaderStageFlags,
    offset: u32,
    bytes: &[u8],
) {
    // SAFETY: the caller promises this. The ranges are those of a live layout.
    unsafe {
        let own_layout = move || {
            buffer.device.timer.push_layout(&buffer.device.objects.layouts.get(layout)?.ranges).ok()
        };
        buffer.update(|state| state.constants.push(stages, offset, bytes, own_layout));
    }
}

pub unsafe extern "system" fn cmd_push_constants(
    handle: vk::CommandBuffer,
    layout: vk::PipelineLayout,
    stages: vk::ShaderStageFlags,
    offset: u32,
    size: u32,
    values: *const c_void,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        note_push(buffer, layout, stages, offset, raw::array(values.cast(), size));
        (buffer.next().cmd_push_constants)(handle, layout, stages, offset, size, values);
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
            let vk::PushConstantsInfoKHR { layout, stage_flags, offset, size, p_values, .. } =
                *info;
            note_push(buffer, layout, stage_flags, offset, raw::array(p_values.cast(), size));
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
            buffer.update(|state| state.constants.push(stage, offset, bytes, || None));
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
#[inline(never)]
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
            let mut kernel = if detour.is_some() { TimedKernel::UNKNOWN } else { bound.kernel };
            // A kernel that borrows has a plain twin, which then runs between timestamps.
            kernel.handle = kernel.handle.filter(|&target| constants.can_restore(target));
            let log = builder.as_mut()?;
            if buffer.device.has_unseen_commands.load(Relaxed) {
                log.other_work();
            }
            let constants = constants.compute(bound.constant_bytes);
            Some(log.begin_dispatch(&kernel, grid, constants, || buffer.device.stacks.current()))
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
            state.constants.restore(target, |target, bytes| push(buffer, handle, target, bytes));
            Some(())
        });
    }
}

/// # Safety
///
/// The caller is recording the command buffer, and the bytes lie in the target's range.
#[inline(always)]
unsafe fn push(
    buffer: &CommandBuffer,
    handle: vk::CommandBuffer,
    target: HandleTarget,
    bytes: &[u8],
) {
    let HandleTarget { layout, stages, offset, .. } = target;
    let (size, values) = (bytes.len() as u32, bytes.as_ptr().cast());
    // SAFETY: the caller promises this, and the layout is ours.
    unsafe { (buffer.next().cmd_push_constants)(handle, layout, stages, offset, size, values) };
}

/// Prepares the usual dispatch, after which nothing is to be done. Returns false for any other.
///
/// # Safety
///
/// As for [`dispatch`].
#[inline(always)]
unsafe fn prepare_quickly(
    buffer: &CommandBuffer,
    handle: vk::CommandBuffer,
    groups: [u32; 3],
) -> bool {
    let device = &*buffer.device;
    let prepare = |state: &mut State| {
        let State { builder, bound, constants, .. } = state;
        let (log, Bound { kernel, constant_bytes, grid, .. }) =
            (builder.as_mut()?, bound.as_ref()?);
        let target = kernel.handle.filter(|_| grid.is_none() && !constants.reach_handle())?;
        if device.has_unseen_commands.load(Relaxed) {
            log.other_work();
        }
        let constants = constants.compute(*constant_bytes);
        let slot = log.quick_dispatch(kernel, groups, constants, || device.stacks.current())?;
        let is_clocked = slot != 0 || !kernel.has_plain_twin;
        // SAFETY: the caller promises this, and a twin lives as long as the kernel that is bound.
        unsafe {
            if let Some(twin) = state.switch_twin(is_clocked) {
                bind(buffer, handle, twin);
            }
            if is_clocked {
                push(buffer, handle, target, &slot.to_ne_bytes());
            }
        }
        Some(())
    };
    // SAFETY: the caller promises this.
    unsafe { buffer.update(prepare) }.flatten().is_some()
}

pub unsafe extern "system" fn cmd_dispatch(handle: vk::CommandBuffer, x: u32, y: u32, z: u32) {
    // SAFETY: the arguments are the program's.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        if prepare_quickly(buffer, handle, [x, y, z]) {
            return (buffer.next().cmd_dispatch)(handle, x, y, z);
        }
        let grid = Grid::Direct { groups: [x, y, z], based: false };
        dispatch(handle, grid, |buffer, [x, y, z]| (buffer.next().cmd_dispatch)(handle, x, y, z));
    }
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
