//! Pipelines, from naga's modules or from the API's own language.
//!
//! Every storage binding is declared writable. wgpu tracks whole buffers, and would otherwise
//! reject one slice of a buffer as the input and another as the output.

use std::borrow::Cow;
use std::sync::Arc;

use naga::{AddressSpace, Module, StorageAccess};
use wgpu::{BufferBindingType, ShaderRuntimeChecks};

use super::gpu::{Gpu, UsageGuard};
use crate::drivers::{KernelSource, NativeBinding, NativeKernel, Original};
use crate::{ErrorKind, Features, KernelFormat, ParameterKind, Result};

pub(super) struct WgpuKernel {
    pub source: Arc<KernelSource>,
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    /// The sizes of the block of constants and of each binding, as wgpu rounds them up.
    pub block_bytes: usize,
    pub least_bytes: Vec<u64>,
    _usage: UsageGuard,
}

impl NativeKernel for WgpuKernel {}

impl WgpuKernel {
    /// # Safety
    ///
    /// As for [`NativeDevice::compile`](crate::drivers::NativeDevice::compile).
    pub unsafe fn compile(
        gpu: &Arc<Gpu>,
        source: &Arc<KernelSource>,
        cached: Option<&[u8]>,
        keep: bool,
    ) -> Result<(Self, Option<Vec<u8>>)> {
        let entries = source.bindings.iter().map(layout_entry).collect::<Option<Vec<_>>>();
        let module = module(source)?;
        let size = |is_it: &dyn Fn(&naga::GlobalVariable) -> bool| {
            module.as_ref().map_or(0, |module| largest_global(module, is_it))
        };
        let block_bytes = size(&|it| it.space == AddressSpace::Immediate);
        let block_bytes =
            if source.block_bytes == 0 { 0 } else { block_bytes.max(source.block_bytes) };
        let least_bytes = source.bindings.iter().map(|wanted| {
            u64::from(size(&|it| {
                it.binding.is_some_and(|location| location.binding == wanted.binding)
            }))
        });
        let least_bytes = least_bytes.collect();

        let label = Some(&*source.name);
        let keeps_binaries = gpu.capabilities.features.contains(Features::KERNEL_BINARIES);
        let build = |device: &wgpu::Device| {
            // Only the code shows which images are filtered, so wgpu derives a layout with images.
            let layout = entries.as_ref().map(|entries| {
                device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries })
            });
            let pipeline_layout = layout.as_ref().map(|layout| {
                device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                    label,
                    bind_group_layouts: &[Some(layout)],
                    immediate_size: block_bytes,
                })
            });
            let cache = wgpu::PipelineCacheDescriptor { label, data: cached, fallback: false };
            // SAFETY: the caller vouches for the code, and for the bytes that are cached.
            let (shader, cache) = unsafe {
                let is_cached = keeps_binaries && (keep || cached.is_some());
                (
                    shader(device, source, module),
                    is_cached.then(|| device.create_pipeline_cache(&cache)),
                )
            };
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: pipeline_layout.as_ref(),
                module: &shader,
                entry_point: Some(&source.entry_point),
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: matches!(
                        source.original,
                        Original::Wgsl { .. }
                    ),
                },
                cache: cache.as_ref(),
            });
            let layout = layout.unwrap_or_else(|| pipeline.get_bind_group_layout(0));
            (pipeline, layout, cache)
        };
        let (pipeline, layout, cache) =
            gpu.try_call("compile it", ErrorKind::InvalidKernel, build)?;
        let source = Arc::clone(source);
        let block_bytes = block_bytes as usize;
        let kernel =
            Self { source, pipeline, layout, block_bytes, least_bytes, _usage: gpu.count(0) };
        Ok((kernel, cache.filter(|_| keep).and_then(|cache| cache.get_data())))
    }
}

/// Returns `None` for an image or a sampler.
fn layout_entry(
    &NativeBinding { binding, kind, .. }: &NativeBinding,
) -> Option<wgpu::BindGroupLayoutEntry> {
    let ty = match kind {
        ParameterKind::Uniform => BufferBindingType::Uniform,
        ParameterKind::Image(_) | ParameterKind::Sampler => return None,
        _ => BufferBindingType::Storage { read_only: false },
    };
    Some(wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    })
}

/// Returns the kernel as a naga module, or `None` for HLSL and MSL. wgpu never gets WGSL text: it
/// would name that language in its SPIR-V, which older validation layers reject.
fn module(source: &KernelSource) -> Result<Option<Module>> {
    let mut module = match &source.original {
        Original::Wgsl { module, .. } => Module::clone(module),
        Original::Spirv(code) => translate(source, code)?,
        Original::Native(..) | Original::Cuda(_) => return Ok(None),
    };
    for (_, variable) in module.global_variables.iter_mut() {
        if let AddressSpace::Storage { access } = &mut variable.space {
            *access |= StorageAccess::LOAD | StorageAccess::STORE;
        }
    }
    Ok(Some(module))
}

fn translate(source: &KernelSource, code: &[u32]) -> Result<Module> {
    let refused = |problem: &dyn std::fmt::Display| {
        error!(
            Unsupported,
            "this driver cannot translate its SPIR-V: {problem}; use WGSL, or Vulkan"
        )
    };
    let frozen = gpulap_spirv::Module::parse(code).and_then(|it| it.frozen(&source.specialization));
    let frozen = frozen.map_err(|problem| refused(&problem))?;
    let options = naga::front::spv::Options { strict_capabilities: false, ..Default::default() };
    let parsed = naga::front::spv::Frontend::new(frozen.into_iter(), &options).parse();
    let mut module = parsed.map_err(|problem| refused(&problem))?;
    module.entry_points.retain(|entry| {
        entry.name == source.entry_point && entry.stage == naga::ShaderStage::Compute
    });
    module.entry_points.iter_mut().for_each(|entry| entry.workgroup_size = source.workgroup_size);
    let mut validator =
        naga::valid::Validator::new(Default::default(), naga::valid::Capabilities::all());
    validator.validate(&module).map_err(|problem| refused(&causes(problem.as_inner())))?;
    naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
    Ok(module)
}

fn causes(error: &dyn std::error::Error) -> String {
    let all = std::iter::successors(Some(error), |error| (*error).source());
    Vec::from_iter(all.map(ToString::to_string)).join(": ")
}

fn largest_global(module: &Module, is_it: &dyn Fn(&naga::GlobalVariable) -> bool) -> u32 {
    let variables = module.global_variables.iter().filter(|(_, variable)| is_it(variable));
    variables.map(|(_, it)| module.types[it.ty].inner.size(module.to_ctx())).max().unwrap_or(0)
}

/// # Safety
///
/// Unless the code is WGSL, it is valid and stays inside its buffers.
unsafe fn shader(
    device: &wgpu::Device,
    source: &KernelSource,
    module: Option<Module>,
) -> wgpu::ShaderModule {
    let label = Some(&*source.name);
    if let Some(module) = module {
        let checks = ShaderRuntimeChecks::all(matches!(source.original, Original::Wgsl { .. }));
        let source = wgpu::ShaderSource::Naga(Cow::Owned(module));
        let descriptor = wgpu::ShaderModuleDescriptor { label, source };
        // SAFETY: the caller vouches for whatever goes unchecked.
        return unsafe { device.create_shader_module_trusted(descriptor, checks) };
    }
    let text = |wanted| match &source.original {
        Original::Native(format, code) if *format == wanted => Some(String::from_utf8_lossy(code)),
        _ => None,
    };
    let name = Cow::from(&source.entry_point);
    let workgroup_size = source.workgroup_size.into();
    let descriptor = wgpu::ShaderModuleDescriptorPassthrough {
        label,
        entry_points: vec![wgpu::PassthroughShaderEntryPoint { name, workgroup_size }].into(),
        hlsl: text(KernelFormat::Hlsl),
        msl: text(KernelFormat::Msl),
        ..Default::default()
    };
    // SAFETY: the caller vouches for the code, which is in this API's language.
    unsafe { device.create_shader_module_passthrough(descriptor) }
}
