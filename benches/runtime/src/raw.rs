//! The baseline: the minimal Vulkan code that does the same work, on the runtime's own device.
//!
//! Its objects are never destroyed. All its unsafe calls pass live objects of that device, from one
//! thread, and it waits for each submission before it touches the commands again.

use anyhow::Result;
use gpulap::vulkan::ash::{self, vk};
use gpulap::{Buffer, Queue, vulkan};

const COMPUTE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;
const POINT: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;

/// A command buffer and its fence.
pub struct Commands<'a> {
    queue: &'a Queue,
    device: &'a ash::Device,
    pool: vk::CommandPool,
    buffer: vk::CommandBuffer,
    fence: vk::Fence,
}

/// A pipeline with one storage buffer bound, and 4 bytes of constants.
pub struct Kernel {
    layout: vk::PipelineLayout,
    pipeline: vk::Pipeline,
    set: vk::DescriptorSet,
}

impl Kernel {
    pub fn new(queue: &Queue, code: &[u32], values: &Buffer) -> Result<Self> {
        let device = vulkan::handles(queue.device())?.device;
        let (buffer, offset) = vulkan::native_buffer(values)?;
        let ty = vk::DescriptorType::STORAGE_BUFFER;
        let binding =
            vk::DescriptorSetLayoutBinding::default().descriptor_type(ty).stage_flags(COMPUTE);
        let bindings = [binding.descriptor_count(1)];
        let sizes = [vk::DescriptorPoolSize { ty, descriptor_count: 1 }];
        let ranges = [vk::PushConstantRange { stage_flags: COMPUTE, offset: 0, size: 4 }];
        let buffers = [vk::DescriptorBufferInfo { buffer, offset, range: values.bytes() }];
        // SAFETY: as the module's comment explains.
        unsafe {
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let sets = [device.create_descriptor_set_layout(&info, None)?];
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets);
            let layout =
                device.create_pipeline_layout(&info.push_constant_ranges(&ranges), None)?;
            let module = device
                .create_shader_module(&vk::ShaderModuleCreateInfo::default().code(code), None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(COMPUTE).name(c"main");
            let info = vk::ComputePipelineCreateInfo::default().stage(stage.module(module));
            let made =
                device.create_compute_pipelines(Default::default(), &[info.layout(layout)], None);
            let pipeline = made.map_err(|(_, error)| error)?[0];

            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            let pool = device.create_descriptor_pool(&info, None)?;
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool);
            let set = device.allocate_descriptor_sets(&info.set_layouts(&sets))?[0];
            let write = vk::WriteDescriptorSet::default().dst_set(set).descriptor_type(ty);
            device.update_descriptor_sets(&[write.buffer_info(&buffers)], &[]);
            Ok(Self { layout, pipeline, set })
        }
    }
}

impl<'a> Commands<'a> {
    pub fn new(queue: &'a Queue) -> Result<Self> {
        let device = vulkan::handles(queue.device())?.device;
        let family = vulkan::with_queue(queue.device(), queue.lane(), |_, family| family)?;
        // SAFETY: as the module's comment explains.
        unsafe {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
            let pool = device.create_command_pool(&info, None)?;
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool);
            let buffer = device.allocate_command_buffers(&info.command_buffer_count(1))?[0];
            let fence = device.create_fence(&Default::default(), None)?;
            Ok(Self { queue, device, pool, buffer, fence })
        }
    }

    /// Records dependent dispatches of one group, whose result the host can then read.
    pub fn chain(&self, kernel: &Kernel, dispatches: u32, once: bool) -> Result<()> {
        let Self { device, buffer, .. } = *self;
        let stage = vk::PipelineStageFlags::COMPUTE_SHADER;
        let read = vk::AccessFlags::SHADER_READ;
        let write = vk::AccessFlags::SHADER_WRITE;
        // SAFETY: as the module's comment explains.
        self.record(once, || unsafe {
            device.cmd_bind_pipeline(buffer, POINT, kernel.pipeline);
            device.cmd_bind_descriptor_sets(buffer, POINT, kernel.layout, 0, &[kernel.set], &[]);
            for dispatch in 0..dispatches {
                if dispatch > 0 {
                    self.barrier((stage, write), (stage, read | write));
                }
                device.cmd_push_constants(buffer, kernel.layout, COMPUTE, 0, &1_f32.to_ne_bytes());
                device.cmd_dispatch(buffer, 1, 1, 1);
            }
            self.barrier(
                (stage, write),
                (vk::PipelineStageFlags::HOST, vk::AccessFlags::HOST_READ),
            );
        })
    }

    pub fn copy(&self, source: &Buffer, target: &Buffer) -> Result<()> {
        let (from, src_offset) = vulkan::native_buffer(source)?;
        let (to, dst_offset) = vulkan::native_buffer(target)?;
        let region = vk::BufferCopy { src_offset, dst_offset, size: source.bytes() };
        // SAFETY: as the module's comment explains.
        self.record(false, || unsafe {
            self.device.cmd_copy_buffer(self.buffer, from, to, &[region])
        })
    }

    /// Submits, calls `submitted`, and waits.
    pub fn run(&self, submitted: &mut dyn FnMut()) -> Result<()> {
        let Self { queue, device, buffer, fence, .. } = *self;
        let buffers = [buffer];
        let batch = vk::SubmitInfo::default().command_buffers(&buffers);
        // SAFETY: as the module's comment explains.
        unsafe {
            let submit = |queue, _| device.queue_submit(queue, &[batch], fence);
            vulkan::with_queue(queue.device(), queue.lane(), submit)??;
            submitted();
            device.wait_for_fences(&[fence], true, u64::MAX)?;
            Ok(device.reset_fences(&[fence])?)
        }
    }

    fn record(&self, once: bool, commands: impl FnOnce()) -> Result<()> {
        let flags =
            if once { vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT } else { Default::default() };
        // SAFETY: as the module's comment explains.
        unsafe {
            self.device.reset_command_pool(self.pool, Default::default())?;
            self.device.begin_command_buffer(
                self.buffer,
                &vk::CommandBufferBeginInfo::default().flags(flags),
            )?;
            commands();
            Ok(self.device.end_command_buffer(self.buffer)?)
        }
    }

    fn barrier(
        &self,
        before: (vk::PipelineStageFlags, vk::AccessFlags),
        after: (vk::PipelineStageFlags, vk::AccessFlags),
    ) {
        let memory =
            [vk::MemoryBarrier::default().src_access_mask(before.1).dst_access_mask(after.1)];
        let flags = vk::DependencyFlags::empty();
        // SAFETY: as the module's comment explains.
        unsafe {
            self.device.cmd_pipeline_barrier(
                self.buffer,
                before.0,
                after.0,
                flags,
                &memory,
                &[],
                &[],
            )
        };
    }
}
