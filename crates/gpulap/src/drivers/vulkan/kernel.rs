//! Kernels, and the instrumented variants that profiles run.

use std::sync::{Arc, Weak};

use ash::prelude::VkResult;
use ash::{khr, vk};
use gpulap_trace::record::{NameSource, Statistic};
use gpulap_trace::resources::Resources;
use gpulap_vulkan_timing::{
    Fallback, HandleTarget, KernelCode, KernelFacts, PushRanges, TimedKernel, statistics,
};
use parking_lot::Mutex;

use super::conv::{OrCannot, failure};
use super::gpu::Gpu;
use super::pipeline::{Binding, COMPUTE, Pipeline, PipelineDesc, SetLayout};
use super::profile::Profiler;
use crate::drivers::{KernelSource, NativeKernel};
use crate::{Error, ErrorKind, Features, KernelResources, Result};

pub(super) struct VulkanKernel {
    source: Arc<KernelSource>,
    pipeline: Pipeline,
    profiled: Mutex<Profiled>,
    set: SetLayout,
    gpu: Arc<Gpu>,
}

impl NativeKernel for VulkanKernel {
    fn resources(&self) -> KernelResources {
        let Self { gpu, source, set, .. } = self;
        if !gpu.has(Features::KERNEL_STATISTICS) {
            return KernelResources::default();
        }
        let desc = PipelineDesc {
            code: source.spirv(),
            constants: &ranges(source, None).ranges,
            flags: vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR,
            ..PipelineDesc::default()
        };
        let compiler =
            khr::pipeline_executable_properties::Device::new(&gpu.instance.raw, &gpu.raw);
        // SAFETY: the code is the kernel's own, and the pipeline captures statistics.
        let found = unsafe {
            Pipeline::new(source, set, &desc)
                .map(|it| statistics(compiler.fp(), compiler.device(), *it.handle))
        };
        let Resources { registers, scratch_bytes, .. } = Resources::of(&found.unwrap_or_default());
        KernelResources { registers, scratch_bytes, resident_workgroups: None }
    }
}

/// The handles that an encoder needs for a kernel. They live as long as the kernel.
#[derive(Clone, Copy)]
pub(super) struct KernelHandles<'a> {
    pub pipeline: vk::Pipeline,
    pub layout: vk::PipelineLayout,
    pub set: &'a SetLayout,
    pub timed: Option<TimedKernel>,
}

#[derive(Default)]
struct Profiled {
    /// Variants are never removed, because commands may refer to them.
    variants: Vec<Variant>,
    /// The kernel's registration with each profiler that has seen it.
    entries: Vec<(Weak<Profiler>, TimedKernel)>,
}

/// The instrumentation that a profile needs, which identifies a variant.
#[derive(Clone, Copy, PartialEq)]
struct VariantKey {
    handle_offset: Option<u32>,
    statistics: bool,
}

struct Variant {
    key: VariantKey,
    /// `None` if the plain pipeline is used.
    pipeline: Option<Pipeline>,
    facts: KernelFacts,
    handle: Result<HandleTarget, Fallback>,
    statistics: Vec<Statistic>,
}

impl VulkanKernel {
    /// # Safety
    ///
    /// As for [`NativeDevice::compile`](crate::drivers::NativeDevice::compile).
    pub unsafe fn compile(
        gpu: &Arc<Gpu>,
        source: &Arc<KernelSource>,
        cached: Option<&[u8]>,
        keep: bool,
    ) -> Result<(Self, Option<Vec<u8>>)> {
        let name = &source.name;
        let bindings = source.bindings.iter().map(|binding| Binding::new(gpu, binding));
        let bindings = bindings.collect::<Result<_>>()?;
        let cache = vk::PipelineCacheCreateInfo::default().initial_data(cached.unwrap_or_default());
        // SAFETY: the caller promises a valid source, and cached bytes from this driver.
        unsafe {
            let set = SetLayout::new(gpu, bindings).or_cannot(format_args!("lay out {name:?}"))?;
            // A cache only saves time, so a failure to create one is ignored.
            let create = || gpu.make(|device| device.create_pipeline_cache(&cache, None)).ok();
            let cache = if keep || cached.is_some() { create() } else { None };
            let desc = PipelineDesc {
                code: source.spirv(),
                constants: &ranges(source, None).ranges,
                cache: cache.as_deref().copied().unwrap_or_default(),
                ..PipelineDesc::default()
            };
            let pipeline = Pipeline::new(source, &set, &desc).map_err(|it| refusal(name, it))?;
            let fresh = cache.filter(|_| cached.is_none());
            let kept = fresh.and_then(|cache| gpu.raw.get_pipeline_cache_data(*cache).ok());
            Ok((
                Self {
                    source: Arc::clone(source),
                    pipeline,
                    profiled: Mutex::default(),
                    set,
                    gpu: Arc::clone(gpu),
                },
                kept,
            ))
        }
    }

    pub fn plain(&self) -> KernelHandles<'_> {
        self.handles(&self.pipeline, None)
    }

    /// Returns the variant that a profiler runs. The first call registers the kernel with it.
    pub fn profiled(&self, profiler: &Arc<Profiler>) -> KernelHandles<'_> {
        let key = VariantKey {
            handle_offset: profiler.timer.handle_offset(),
            statistics: profiler.compiler.is_some(),
        };
        let Profiled { variants, entries } = &mut *self.profiled.lock();
        let position = variants.iter().position(|it| it.key == key).unwrap_or_else(|| {
            variants.push(self.build(profiler, key));
            variants.len() - 1
        });
        let Variant { pipeline, facts, handle, statistics, .. } = &variants[position];

        entries.retain(|(profiler, _)| profiler.strong_count() > 0);
        let known = entries.iter().find(|(it, _)| it.as_ptr() == Arc::as_ptr(profiler));
        let timed = known.map(|&(_, timed)| timed).unwrap_or_else(|| {
            let timed = profiler.timer.register(facts.clone(), handle.clone(), statistics.clone());
            entries.push((Arc::downgrade(profiler), timed));
            timed
        });
        self.handles(pipeline.as_ref().unwrap_or(&self.pipeline), Some(timed))
    }

    fn handles(&self, pipeline: &Pipeline, timed: Option<TimedKernel>) -> KernelHandles<'_> {
        KernelHandles {
            pipeline: *pipeline.handle,
            layout: *pipeline.layout,
            set: &self.set,
            timed,
        }
    }

    /// Builds a variant, leaving out whatever fails: a profile never makes a kernel fail.
    fn build(&self, profiler: &Profiler, key: VariantKey) -> Variant {
        let source = &*self.source;
        let code =
            KernelCode::new(source.spirv(), source.entry_point.as_bytes(), &source.specialization);
        let compile = |code: &[u32], ranges: &PushRanges| -> VkResult<Pipeline> {
            let mut desc =
                PipelineDesc { code, constants: &ranges.ranges, ..PipelineDesc::default() };
            if key.statistics {
                desc.flags |= vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR;
            }
            // SAFETY: the code is the kernel's own, or was instrumented with supported features.
            unsafe { Pipeline::new(source, &self.set, &desc) }
        };

        let widened = ranges(source, key.handle_offset);
        // SAFETY: the ranges end within the device's limit.
        let instrumented = unsafe { profiler.timer.instrument(&code, Some(&widened), false) };
        let self_timed = instrumented.and_then(|instrumented| {
            let pipeline = compile(&instrumented.code, &widened).map_err(Fallback::refused)?;
            // Use the variant's layout, since the timer's does not outlive this profile.
            Ok((HandleTarget { layout: *pipeline.layout, ..instrumented.handle }, pipeline))
        });
        let (handle, pipeline) = match self_timed {
            Ok((handle, pipeline)) => (Ok(handle), Some(pipeline)),
            Err(fallback) => {
                let again = || compile(source.spirv(), &ranges(source, None)).ok();
                (Err(fallback), if key.statistics { again() } else { None })
            }
        };
        let statistics = profiler.compiler.as_ref().zip(pipeline.as_ref()).map(|(compiler, it)| {
            // SAFETY: the pipeline was compiled with `CAPTURE_STATISTICS_KHR`.
            unsafe { statistics(compiler.fp(), compiler.device(), *it.handle) }
        });
        let facts = code.facts(source.name.as_bytes(), NameSource::Object);
        Variant { key, pipeline, facts, handle, statistics: statistics.unwrap_or_default() }
    }
}

/// Returns the push constant ranges, with room for the clock's handle if there is an offset.
fn ranges(source: &KernelSource, handle_offset: Option<u32>) -> PushRanges {
    let block = vk::PushConstantRange { stage_flags: COMPUTE, offset: 0, size: source.block_bytes };
    PushRanges::new((block.size > 0).then_some(block).as_slice(), handle_offset)
}

fn refusal(name: &str, code: vk::Result) -> Error {
    let error = failure(format_args!("compile {name:?}"), code);
    match error.kind() {
        ErrorKind::Driver => error!(InvalidKernel, "{error}"),
        _ => error,
    }
}
