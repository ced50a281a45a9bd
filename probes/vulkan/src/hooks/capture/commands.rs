//! What a command buffer binds and dispatches.

use std::ffi::c_void;

use ash::vk::{PipelineBindPoint as Point, ShaderStageFlags as Stages};
use parking_lot::MutexGuard;

use super::{note_after, note_before};
use crate::capture::{Capturer, Launch, Recorded, Runnable, bracket};
use crate::command_buffer::CommandBuffer;
use crate::{newer as vk, raw};

/// # Safety
///
/// The command buffer is live while the result is used.
unsafe fn recorded<'a>(handle: vk::CommandBuffer) -> MutexGuard<'a, Recorded> {
    // SAFETY: the caller promises this.
    unsafe { CommandBuffer::of(handle) }.capture.lock()
}

/// # Safety
///
/// The arguments are valid for a push to this command buffer.
unsafe fn push(
    capturer: &Capturer,
    handle: vk::CommandBuffer,
    (layout, number): (vk::PipelineLayout, u32),
    writes: &[vk::WriteDescriptorSet<'_>],
) {
    // SAFETY: the caller promises this.
    unsafe {
        recorded(handle).push(&capturer.descriptors.lock(), layout, number, |set| {
            writes.iter().for_each(|write| set.write(write));
        });
    }
}

/// # Safety
///
/// As for [`push`].
unsafe fn push_with_template(
    capturer: &Capturer,
    handle: vk::CommandBuffer,
    (layout, number): (vk::PipelineLayout, u32),
    template: vk::DescriptorUpdateTemplate,
    data: *const c_void,
) {
    // SAFETY: the caller promises this.
    unsafe {
        let mut recorded = recorded(handle);
        let known = capturer.descriptors.lock();
        if let Some(template) =
            known.templates.get(template).filter(|it| it.point == Point::COMPUTE)
        {
            recorded.push(&known, layout, number, |set| set.apply(&template.entries, data));
        }
    }
}

note_after! {
    begin_command_buffer(handle: vk::CommandBuffer, info: *const vk::CommandBufferBeginInfo<'_>)
        => |capturer| *recorded(handle) = Recorded::default();
}

note_before! {
    cmd_execute_commands(handle: vk::CommandBuffer, count: u32, called: *const vk::CommandBuffer)
        => |capturer| for &secondary in raw::array(called, count) {
            recorded(handle).call(&recorded(secondary).executions);
        };

    cmd_begin_condition(
        handle: vk::CommandBuffer, info: *const vk::ConditionalRenderingBeginInfoEXT<'_>,
    ) => |capturer| recorded(handle).is_conditional = true;

    cmd_begin_condition2(handle: vk::CommandBuffer, info: *const c_void)
        => |capturer| recorded(handle).is_conditional = true;

    cmd_end_condition(handle: vk::CommandBuffer)
        => |capturer| recorded(handle).is_conditional = false;

    cmd_bind_pipeline(handle: vk::CommandBuffer, point: Point, pipeline: vk::Pipeline)
        => |capturer| if point == Point::COMPUTE {
            let kernel = CommandBuffer::of(handle).device.objects.pipelines.original(pipeline);
            recorded(handle).kernel = kernel.map(|it| (Runnable::Pipeline(pipeline), it));
        };

    cmd_bind_shaders(
        handle: vk::CommandBuffer, count: u32, stages: *const Stages, shaders: *const vk::ShaderEXT,
    ) => |capturer| {
        let position = raw::array(stages, count).iter().position(|&it| it == Stages::COMPUTE)?;
        let shader = raw::array(shaders, count).get(position).copied().unwrap_or_default();
        let known = &CommandBuffer::of(handle).device.objects.shaders;
        let kernel = known.read(shader, |kernel| kernel.original.clone()).flatten();
        recorded(handle).kernel = kernel.map(|it| (Runnable::Shader(shader), it));
        Some(())
    };

    cmd_bind_sets(
        handle: vk::CommandBuffer, point: Point, layout: vk::PipelineLayout, first: u32,
        count: u32, sets: *const vk::DescriptorSet, offset_count: u32, offsets: *const u32,
    ) => |capturer| if point == Point::COMPUTE {
        let sets = raw::array(sets, count);
        let offsets = raw::array(offsets, offset_count);
        recorded(handle).bind_sets(&capturer.descriptors.lock(), first, sets, offsets);
    };

    cmd_bind_sets2(handle: vk::CommandBuffer, info: *const vk::BindDescriptorSetsInfoKHR<'_>)
        => |capturer| if (*info).stage_flags.contains(Stages::COMPUTE) {
            let info = &*info;
            let sets = raw::array(info.p_descriptor_sets, info.descriptor_set_count);
            let offsets = raw::array(info.p_dynamic_offsets, info.dynamic_offset_count);
            recorded(handle).bind_sets(&capturer.descriptors.lock(), info.first_set, sets, offsets);
        };

    cmd_push_set(
        handle: vk::CommandBuffer, point: Point, layout: vk::PipelineLayout, number: u32,
        count: u32, writes: *const vk::WriteDescriptorSet<'_>,
    ) => |capturer| if point == Point::COMPUTE {
        push(capturer, handle, (layout, number), raw::array(writes, count));
    };

    cmd_push_set2(handle: vk::CommandBuffer, info: *const vk::PushDescriptorSetInfoKHR<'_>)
        => |capturer| if (*info).stage_flags.contains(Stages::COMPUTE) {
            let writes = raw::array((*info).p_descriptor_writes, (*info).descriptor_write_count);
            push(capturer, handle, ((*info).layout, (*info).set), writes);
        };

    cmd_push_with_template(
        handle: vk::CommandBuffer, template: vk::DescriptorUpdateTemplate,
        layout: vk::PipelineLayout, number: u32, data: *const c_void,
    ) => |capturer| push_with_template(capturer, handle, (layout, number), template, data);

    cmd_push_with_template2(
        handle: vk::CommandBuffer, info: *const vk::PushDescriptorSetWithTemplateInfoKHR<'_>,
    ) => |capturer| {
        let template = (*info).descriptor_update_template;
        let data = (*info).p_data;
        push_with_template(capturer, handle, ((*info).layout, (*info).set), template, data);
    };

    cmd_bind_descriptor_buffers(
        handle: vk::CommandBuffer, count: u32, infos: *const vk::DescriptorBufferBindingInfoEXT<'_>,
    ) => |capturer| {
        let addresses = raw::array(infos, count).iter().map(|info| info.address);
        recorded(handle).descriptor_buffers = addresses.collect();
    };

    cmd_bind_embedded_samplers(
        handle: vk::CommandBuffer, point: Point, layout: vk::PipelineLayout, number: u32,
    ) => |capturer| if point == Point::COMPUTE {
        push(capturer, handle, (layout, number), &[]);
    };

    cmd_set_buffer_offsets(
        handle: vk::CommandBuffer, point: Point, layout: vk::PipelineLayout, first: u32,
        count: u32, buffers: *const u32, offsets: *const u64,
    ) => |capturer| if point == Point::COMPUTE {
        let buffers = raw::array(buffers, count);
        let offsets = raw::array(offsets, count);
        recorded(handle).bind_in_buffers(&capturer.descriptors.lock(), (layout, first), buffers, offsets);
    };

    cmd_set_buffer_offsets2(
        handle: vk::CommandBuffer, info: *const vk::SetDescriptorBufferOffsetsInfoEXT<'_>,
    ) => |capturer| if (*info).stage_flags.contains(Stages::COMPUTE) {
        let info = &*info;
        let buffers = raw::array(info.p_buffer_indices, info.set_count);
        let offsets = raw::array(info.p_offsets, info.set_count);
        let first = (info.layout, info.first_set);
        recorded(handle).bind_in_buffers(&capturer.descriptors.lock(), first, buffers, offsets);
    };
}

macro_rules! dispatch_hooks {
    ($($hook:ident($($argument:ident: $type:ty),*) => $launch:expr;)*) => {$(
        pub unsafe extern "system" fn $hook(handle: vk::CommandBuffer, $($argument: $type),*) {
            // SAFETY: the arguments are the program's.
            unsafe { bracket(handle, $launch, |it| (it.next.$hook)(handle, $($argument),*)) };
        }
    )*};
}

dispatch_hooks! {
    cmd_dispatch(x: u32, y: u32, z: u32) => Launch::Direct { base: [0; 3], groups: [x, y, z] };
    cmd_dispatch_base(base_x: u32, base_y: u32, base_z: u32, x: u32, y: u32, z: u32)
        => Launch::Direct { base: [base_x, base_y, base_z], groups: [x, y, z] };
    cmd_dispatch_indirect(grid: vk::Buffer, offset: u64) => Launch::Indirect(grid, offset);
    cmd_dispatch_indirect2(info: *const vk::DispatchIndirect2InfoKHR)
        => Launch::IndirectAt((*info).address_range.address);
}
