//! Command buffers, and the commands that go into them.

use std::ffi::CStr;

use anyhow::Result;
use ash::vk;

use crate::owned::Owned;
use crate::{Bindings, Buffer, Gpu, Layout, Queue};

/// How often a command buffer may be submitted.
#[derive(Clone, Copy, Debug)]
pub enum Usage {
    /// Once.
    Once,
    /// Again, after it has ended.
    Repeated,
    /// Again, even while it is pending.
    Simultaneous,
}

/// A command buffer in a pool of its own.
pub struct CommandBuffer<'g> {
    pub(crate) handle: vk::CommandBuffer,
    pub(crate) pool: Owned<'g, vk::CommandPool>,
    level: vk::CommandBufferLevel,
}

impl<'g> Queue<'g> {
    /// Records a primary command buffer for this queue's family.
    pub fn record(&self, usage: Usage, fill: impl FnOnce(&Commands)) -> Result<CommandBuffer<'g>> {
        self.record_at(vk::CommandBufferLevel::PRIMARY, usage, fill)
    }

    /// Records a secondary one.
    pub fn record_secondary(
        &self,
        usage: Usage,
        fill: impl FnOnce(&Commands),
    ) -> Result<CommandBuffer<'g>> {
        self.record_at(vk::CommandBufferLevel::SECONDARY, usage, fill)
    }

    fn record_at(
        &self,
        level: vk::CommandBufferLevel,
        usage: Usage,
        fill: impl FnOnce(&Commands),
    ) -> Result<CommandBuffer<'g>> {
        let info = vk::CommandPoolCreateInfo::default()
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
            .queue_family_index(self.slot.family);
        // SAFETY: the device has this family open.
        let pool = unsafe { self.gpu.device.create_command_pool(&info, None) }?;
        let pool = self.gpu.own(pool, ash::Device::destroy_command_pool);
        let mut buffer = CommandBuffer { handle: allocate(&pool, level)?, pool, level };
        buffer.record(usage, fill)?;
        Ok(buffer)
    }
}

fn allocate(
    pool: &Owned<vk::CommandPool>,
    level: vk::CommandBufferLevel,
) -> Result<vk::CommandBuffer> {
    let info = vk::CommandBufferAllocateInfo::default()
        .command_pool(**pool)
        .level(level)
        .command_buffer_count(1);
    // SAFETY: the pool is live, and only one command buffer's owner uses it.
    Ok(unsafe { pool.gpu.device.allocate_command_buffers(&info) }?[0])
}

impl CommandBuffer<'_> {
    /// Records it again. Beginning resets it.
    pub fn record(&mut self, usage: Usage, fill: impl FnOnce(&Commands)) -> Result<()> {
        let flags = match usage {
            Usage::Once => vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT,
            Usage::Repeated => vk::CommandBufferUsageFlags::empty(),
            Usage::Simultaneous => vk::CommandBufferUsageFlags::SIMULTANEOUS_USE,
        };
        let nothing = vk::CommandBufferInheritanceInfo::default();
        let info = vk::CommandBufferBeginInfo::default().flags(flags).inheritance_info(&nothing);
        let gpu = self.pool.gpu;
        // SAFETY: the command buffer is live and borrowed exclusively.
        unsafe { gpu.device.begin_command_buffer(self.handle, &info) }?;
        fill(&Commands { gpu, handle: self.handle });
        // SAFETY: it is recording.
        Ok(unsafe { gpu.device.end_command_buffer(self.handle) }?)
    }

    /// Empties it with `vkResetCommandBuffer`.
    pub fn reset(&mut self) -> Result<()> {
        // SAFETY: the command buffer is live and borrowed exclusively.
        Ok(unsafe { self.pool.gpu.device.reset_command_buffer(self.handle, Default::default()) }?)
    }

    /// Empties it with `vkResetCommandPool`.
    pub fn reset_pool(&mut self) -> Result<()> {
        // SAFETY: the pool is live and borrowed exclusively.
        Ok(unsafe { self.pool.gpu.device.reset_command_pool(*self.pool, Default::default()) }?)
    }

    /// Frees it and allocates another, which drivers tend to give the same handle.
    pub fn reallocate(&mut self) -> Result<()> {
        // SAFETY: the pool is live and borrowed exclusively, and the old handle is replaced.
        unsafe { self.pool.gpu.device.free_command_buffers(*self.pool, &[self.handle]) };
        self.handle = allocate(&self.pool, self.level)?;
        Ok(())
    }
}

/// A command buffer while it records.
pub struct Commands<'g> {
    pub(crate) gpu: &'g Gpu,
    pub(crate) handle: vk::CommandBuffer,
}

/// Records one command whose arguments are plain values or live handles.
macro_rules! command {
    ($commands:ident.$function:ident($($argument:expr),*)) => {{
        // SAFETY: a `Commands` exists only while its command buffer records, and every handle
        // comes from a borrowed owner.
        unsafe { $commands.gpu.device.$function($commands.handle, $($argument),*) };
        $commands
    }};
}
pub(crate) use command;

impl Commands<'_> {
    /// Gives kernels their buffers.
    pub fn bind_buffers(&self, bindings: &Bindings) -> &Self {
        self.bind_at(bindings, &[])
    }

    /// Sets push constants from the start.
    pub fn push(&self, layout: &Layout, words: &[u32]) -> &Self {
        self.push_at(layout, 0, words)
    }

    /// Sets push constants from a byte offset.
    pub fn push_at(&self, layout: &Layout, offset: u32, words: &[u32]) -> &Self {
        // SAFETY: any words can be read as bytes.
        let (_, bytes, _) = unsafe { words.align_to::<u8>() };
        command!(self.cmd_push_constants(**layout.handle, layout.stages_at(offset), offset, bytes))
    }

    /// Runs the kernel on a grid of workgroups.
    pub fn dispatch(&self, [x, y, z]: [u32; 3]) -> &Self {
        command!(self.cmd_dispatch(x, y, z))
    }

    /// Runs it on a grid whose first workgroup is `base`.
    pub fn dispatch_from(&self, base: [u32; 3], [x, y, z]: [u32; 3]) -> &Self {
        command!(self.cmd_dispatch_base(base[0], base[1], base[2], x, y, z))
    }

    /// Runs it on the grid that a buffer's first three words hold when the device gets here.
    pub fn dispatch_indirect(&self, grid: &Buffer) -> &Self {
        command!(self.cmd_dispatch_indirect(*grid.handle, 0))
    }

    /// Orders everything before it against everything after it, the host's reads included.
    pub fn barrier(&self) -> &Self {
        let all = vk::PipelineStageFlags::ALL_COMMANDS;
        let access = vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE;
        let after = (all | vk::PipelineStageFlags::HOST, access | vk::AccessFlags::HOST_READ);
        self.memory_barrier((all, vk::AccessFlags::MEMORY_WRITE), after)
    }

    /// Orders kernels against kernels, which is all that a chain of them needs.
    pub fn kernel_barrier(&self) -> &Self {
        let kernels = vk::PipelineStageFlags::COMPUTE_SHADER;
        let writes = vk::AccessFlags::SHADER_WRITE;
        self.memory_barrier((kernels, writes), (kernels, writes | vk::AccessFlags::SHADER_READ))
    }

    fn memory_barrier(
        &self,
        (before, written): (vk::PipelineStageFlags, vk::AccessFlags),
        (after, used): (vk::PipelineStageFlags, vk::AccessFlags),
    ) -> &Self {
        let memory = [vk::MemoryBarrier::default().src_access_mask(written).dst_access_mask(used)];
        command!(self.cmd_pipeline_barrier(before, after, Default::default(), &memory, &[], &[]))
    }

    /// Copies as much as both buffers hold.
    pub fn copy(&self, from: &Buffer, to: &Buffer) -> &Self {
        let region = vk::BufferCopy::default().size(from.bytes().min(to.bytes()));
        command!(self.cmd_copy_buffer(*from.handle, *to.handle, &[region]))
    }

    /// Sets every word of a buffer.
    pub fn fill(&self, buffer: &Buffer, word: u32) -> &Self {
        command!(self.cmd_fill_buffer(*buffer.handle, 0, buffer.bytes(), word))
    }

    /// Runs secondary command buffers, with one call.
    pub fn execute(&self, secondaries: &[&CommandBuffer]) -> &Self {
        let handles: Vec<_> = secondaries.iter().map(|secondary| secondary.handle).collect();
        command!(self.cmd_execute_commands(&handles))
    }

    /// Opens a debug label.
    pub fn begin_label(&self, name: &CStr) -> &Self {
        let label = vk::DebugUtilsLabelEXT::default().label_name(name);
        // SAFETY: the command buffer is recording.
        unsafe { self.gpu.debug.cmd_begin_debug_utils_label(self.handle, &label) };
        self
    }

    /// Closes the innermost debug label, which another command buffer may have opened.
    pub fn end_label(&self) -> &Self {
        // SAFETY: the command buffer is recording.
        unsafe { self.gpu.debug.cmd_end_debug_utils_label(self.handle) };
        self
    }
}
