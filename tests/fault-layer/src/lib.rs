//! A Vulkan layer that plays a faulty driver.
//!
//! It refuses to build any pipeline whose entry point is `fragile` and whose module reads the shader
//! clock. For the entry point `watched`, it prints whether each pipeline that is bound reads it. On
//! cue, it also hangs or loses the device.

mod loss;

use std::slice;

use ash::vk;
use gpulap_tiny_layer::{Interface, Layer, below};
use parking_lot::Mutex;

/// `OpCapability ShaderClockKHR`.
const CLOCK_CAPABILITY: [u32; 2] = [2 << 16 | 17, 5055];

static MODULES_WITH_CLOCK: Mutex<Vec<vk::ShaderModule>> = Mutex::new(Vec::new());

/// Each with whether it reads the clock.
static WATCHED: Mutex<Vec<(vk::Pipeline, bool)>> = Mutex::new(Vec::new());

struct FaultyDriver;

// SAFETY: each function has the type that goes with its name.
unsafe impl Layer for FaultyDriver {
    fn hook(name: &[u8]) -> Option<*const ()> {
        match name {
            b"vkCreateShaderModule" => Some(create_module as _),
            b"vkCreateComputePipelines" => Some(create_pipelines as _),
            b"vkCmdBindPipeline" => Some(bind_pipeline as _),
            _ => loss::hook(name),
        }
    }
}

#[unsafe(export_name = "vkNegotiateLoaderLayerInterfaceVersion")]
extern "system" fn negotiate(interface: &mut Interface) -> vk::Result {
    interface.offer::<FaultyDriver>()
}

unsafe extern "system" fn create_module(
    device: vk::Device,
    info: &vk::ShaderModuleCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    module: &mut vk::ShaderModule,
) -> vk::Result {
    // SAFETY: the arguments are the caller's, and `code_size` counts the bytes at `p_code`.
    let (result, code) = unsafe {
        let result = (below().fp_v1_0().create_shader_module)(device, info, allocator, module);
        (result, slice::from_raw_parts(info.p_code, info.code_size / 4))
    };
    let mut modules = MODULES_WITH_CLOCK.lock();
    // The handle may once have been another module's.
    modules.retain(|known| known != module);
    if code.windows(2).any(|words| words == CLOCK_CAPABILITY) {
        modules.push(*module);
    }
    result
}

unsafe extern "system" fn create_pipelines(
    device: vk::Device,
    cache: vk::PipelineCache,
    count: u32,
    infos: *const vk::ComputePipelineCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    pipelines: *mut vk::Pipeline,
) -> vk::Result {
    // SAFETY: the arguments are the caller's, both arrays have `count` elements, and an entry
    // point's name is a C string.
    unsafe {
        let is_refused = |info: &vk::ComputePipelineCreateInfo| {
            info.stage.name_as_c_str() == Some(c"fragile")
                && MODULES_WITH_CLOCK.lock().contains(&info.stage.module)
        };
        if slice::from_raw_parts(infos, count as usize).iter().any(is_refused) {
            pipelines.write_bytes(0, count as usize);
            return vk::Result::ERROR_UNKNOWN;
        }
        let create = below().fp_v1_0().create_compute_pipelines;
        let result = create(device, cache, count, infos, allocator, pipelines);
        if count == 1 && (*infos).stage.name_as_c_str() == Some(c"watched") {
            let has_clock = MODULES_WITH_CLOCK.lock().contains(&(*infos).stage.module);
            WATCHED.lock().push((*pipelines, has_clock));
        }
        result
    }
}

unsafe extern "system" fn bind_pipeline(
    commands: vk::CommandBuffer,
    point: vk::PipelineBindPoint,
    pipeline: vk::Pipeline,
) {
    if let Some(&(_, has_clock)) = WATCHED.lock().iter().find(|(known, _)| *known == pipeline) {
        println!("{}", if has_clock { "clocked" } else { "plain" });
    }
    // SAFETY: the arguments are the caller's.
    unsafe { (below().fp_v1_0().cmd_bind_pipeline)(commands, point, pipeline) }
}
