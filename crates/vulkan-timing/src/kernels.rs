//! The pipelines that timing runs itself.

use ash::prelude::VkResult;
use ash::vk;
use gpulap_spirv::Module;
use gpulap_spirv::clock::{self, HANDLE_BYTES};

use crate::gpu::{Gpu, Owned};
use crate::push::{COMPUTE, HandleTarget, PushLayouts, handle_offset};

/// Compiles `main` into a pipeline, which its holder must destroy.
///
/// # Safety
///
/// The code and the flags are valid on the device, and the layout is its own and fits the code.
pub unsafe fn compute_pipeline(
    device: &ash::Device,
    code: &[u32],
    layout: vk::PipelineLayout,
    flags: vk::PipelineCreateFlags,
) -> VkResult<vk::Pipeline> {
    let stage = vk::PipelineShaderStageCreateInfo::default().stage(COMPUTE).name(c"main");
    let info = vk::ComputePipelineCreateInfo::default().flags(flags).layout(layout);
    // SAFETY: the caller promises valid code, and a pipeline does not need its module once made.
    let made = unsafe {
        let module = vk::ShaderModuleCreateInfo::default().code(code);
        let module = device.create_shader_module(&module, None)?;
        let infos = [info.stage(stage.module(module))];
        let made = device.create_compute_pipelines(vk::PipelineCache::null(), &infos, None);
        device.destroy_shader_module(module, None);
        made
    };
    made.map(|pipelines| pipelines[0]).map_err(|(_, error)| error)
}

/// A pipeline of ours. Its only input is 8 bytes of push constants.
#[derive(Clone, Copy)]
pub(crate) struct OwnKernel {
    pub pipeline: vk::Pipeline,
    pub input: HandleTarget,
}

impl OwnKernel {
    /// Does nothing.
    pub fn empty(gpu: &Gpu, layouts: &PushLayouts) -> VkResult<Self> {
        Self::new(gpu, layouts, &clock::empty_kernel(), 0)
    }

    fn new(gpu: &Gpu, layouts: &PushLayouts, code: &[u32], offset: u32) -> VkResult<Self> {
        let range = vk::PushConstantRange { stage_flags: COMPUTE, offset, size: HANDLE_BYTES };
        let layout = layouts.get(gpu, &[range])?;
        // SAFETY: the code is ours and valid, and needs only what is enabled when it is used.
        let pipeline = unsafe { compute_pipeline(&gpu.device, code, layout, Default::default()) };
        let pipeline = gpu.own(pipeline, Owned::Pipeline)?;
        Ok(Self {
            pipeline,
            input: HandleTarget { layout, stages: COMPUTE, offset, is_borrowed: false },
        })
    }
}

/// The pipelines that the shader clock needs.
#[derive(Clone, Copy)]
pub(crate) struct ClockKernels {
    pub resolve: OwnKernel,
    /// The empty kernel, instrumented as the program's are.
    pub read_clock: OwnKernel,
}

impl ClockKernels {
    pub fn new(gpu: &Gpu, layouts: &PushLayouts) -> VkResult<Self> {
        let empty = clock::empty_kernel();
        let offset = handle_offset(gpu);
        let instrumented = Module::parse(&empty).and_then(|module| {
            let free = offset..offset + HANDLE_BYTES;
            clock::instrument(&module.entry_point(b"main")?, &[], free, clock::Width::Full)
        });
        let code = instrumented.map_err(|_| vk::Result::ERROR_INITIALIZATION_FAILED)?.code;
        Ok(Self {
            resolve: OwnKernel::new(gpu, layouts, &clock::resolve_kernel(), 0)?,
            read_clock: OwnKernel::new(gpu, layouts, &code, offset)?,
        })
    }
}
