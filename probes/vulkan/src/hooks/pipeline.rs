//! Shader modules, layouts and compute pipelines.

use std::sync::Arc;

use ash::vk::{self, Handle, PipelineCreateFlags as Flags};
use gpulap_producer::guard;
use gpulap_spirv::Module;
use gpulap_trace::record::WaitReason;
use gpulap_vulkan_timing::{Fallback, HandleTarget, PushRanges, statistics};

use super::forward::{Allocator, note_after, note_before};
use crate::capture::Runnable;
use crate::chain::{self, ChainCopy};
use crate::command_buffer::Twins;
use crate::device::Device;
use crate::kernel::{Edit, ShaderCode, Source, Unregistered, precompiled_identity};
use crate::raw;

/// # Safety
///
/// `info` is valid.
unsafe fn words<'a>(info: &vk::ShaderModuleCreateInfo<'a>) -> &'a [u32] {
    // SAFETY: the code is this many bytes.
    unsafe { raw::array(info.p_code, info.code_size / size_of::<u32>()) }
}

note_after! {
    create_shader_module(
        handle: vk::Device, info: *const vk::ShaderModuleCreateInfo<'_>, allocator: Allocator<'_>,
        out: *mut vk::ShaderModule
    ) => |device| {
        let words = words(&*info);
        let only_draws = Module::parse(words).is_ok_and(|it| it.entry_points().next().is_none());
        if !only_draws {
            let code = ShaderCode { words: words.into(), name: Vec::new() };
            device.objects.modules.insert(*out, code);
        }
    };
}

note_before! {
    destroy_shader_module(handle: vk::Device, module: vk::ShaderModule, allocator: Allocator<'_>)
        => |device| device.objects.modules.remove(module);

    destroy_pipeline_layout(handle: vk::Device, layout: vk::PipelineLayout, allocator: Allocator<'_>)
        => |device| device.objects.layouts.remove(layout);

    destroy_pipeline(handle: vk::Device, pipeline: vk::Pipeline, allocator: Allocator<'_>)
        => |device| device.objects.pipelines.remove(pipeline).and_then(|it| it.bound.own_pipeline()).map(|own| {
            (device.next.destroy_pipeline)(handle, own, std::ptr::null());
        });
}

pub unsafe extern "system" fn create_pipeline_layout(
    handle: vk::Device,
    info: *const vk::PipelineLayoutCreateInfo<'_>,
    allocator: Allocator<'_>,
    out: *mut vk::PipelineLayout,
) -> vk::Result {
    // SAFETY: the arguments are the program's, with ranges that are as valid as its own.
    unsafe {
        let device = Device::of(handle);
        let info = *info;
        let ranges = raw::array(info.p_push_constant_ranges, info.push_constant_range_count);
        let layout = PushRanges::new(ranges, device.timer.handle_offset());
        let widened = info.push_constant_ranges(&layout.ranges);
        let result = (device.next.create_pipeline_layout)(handle, &widened, allocator, out);
        if result == vk::Result::SUCCESS {
            device.objects.layouts.insert(*out, Arc::new(layout));
        }
        result
    }
}

/// The objects that a stage points to once its code has been replaced.
struct Recoded {
    /// Null if the program gave its code in the chain alone.
    module: vk::ShaderModule,
    _pointed_to: (Arc<[u32]>, ChainCopy),
}

impl Recoded {
    /// Replaces the stage's code. After an error, the stage is unchanged.
    ///
    /// # Safety
    ///
    /// `stage` and `code` are valid for this device.
    unsafe fn new(
        device: &Device,
        stage: &mut vk::PipelineShaderStageCreateInfo<'_>,
        code: Arc<[u32]>,
    ) -> Result<Self, Fallback> {
        let info = vk::ShaderModuleCreateInfo::default().code(&code);
        let mut module = stage.module;
        // SAFETY: the caller promises a valid chain.
        let mut chain = unsafe { ChainCopy::new(stage.p_next) };
        // Given both a module and code in the chain, drivers differ in which they take.
        let chained = chain.edit::<vk::ShaderModuleCreateInfo<'_>>();
        if let Some(chained) =
            chained.map_err(|error| format!("its stage could not be copied: {error}"))?
        {
            (chained.p_code, chained.code_size) = (info.p_code, info.code_size);
        }
        if !module.is_null() {
            let create = device.next.create_shader_module;
            // SAFETY: the caller promises valid code.
            let result = unsafe { create(device.handle, &info, std::ptr::null(), &mut module) };
            result.result().map_err(Fallback::refused)?;
        }
        (stage.module, stage.p_next) = (module, chain.head());
        Ok(Self { module, _pointed_to: (code, chain) })
    }
}

/// One pipeline that is about to be created.
struct Candidate<'a> {
    /// The program's create info, with the user's edit if there is one.
    original: vk::ComputePipelineCreateInfo<'a>,
    /// The same with our instrumented code, and with the flag that asks for statistics.
    ours: vk::ComputePipelineCreateInfo<'a>,
    edit: Option<Edit>,
    recoded: Vec<Recoded>,
    _chain: ChainCopy,
    /// The flags, from wherever the program put them.
    flags: Flags,
    kernel: Unregistered,
    handle: Result<HandleTarget, Fallback>,
    has_statistics: bool,
    /// The program gets the original, and ours is built beside it as its twin.
    is_twinned: bool,
}

impl<'a> Candidate<'a> {
    /// # Safety
    ///
    /// `original` is valid for this device.
    unsafe fn new(device: &Device, mut original: vk::ComputePipelineCreateInfo<'a>) -> Self {
        let stage = &original.stage;
        let layout = device.objects.layouts.get(original.layout);
        // SAFETY: the caller promises a valid info.
        let identity = unsafe { precompiled_identity(device, &original) };
        let is_precompiled = identity.is_some();
        // SAFETY: the caller promises a valid info.
        let (mut source, mut chain, flags2) = unsafe {
            let mut code = stage_code(device, stage);
            // The driver ignores any code beside its binaries.
            code.words = identity.map_or(code.words, Arc::from);
            (
                Source::new(code, stage.p_name, stage.p_specialization_info, layout),
                ChainCopy::new(original.p_next),
                chain::find::<vk::PipelineCreateFlags2CreateInfoKHR<'_>>(original.p_next),
            )
        };
        let low_flags = |all: &vk::PipelineCreateFlags2CreateInfoKHR<'_>| all.flags.as_raw() as u32;
        let flags = flags2.map_or(original.flags, |all| Flags::from_raw(low_flags(all)));

        let mut recoded = Vec::new();
        let mut recode = |stage: &mut _, code| {
            // SAFETY: the stage is valid, the user is responsible for an edit, and instrumenting
            // valid code gives valid code.
            unsafe { Recoded::new(device, stage, code) }.map(|it| recoded.push(it))
        };
        let edit = source.edit(device).filter(|edit| {
            let given = recode(&mut original.stage, Arc::clone(&edit.words));
            given.map_err(|_| edit.refused()).is_ok()
        });
        if let Some(edit) = &edit {
            source.adopt(edit);
            original.stage.p_name = edit.entry_point.as_ptr();
            if edit.has_odd_width {
                original.stage.flags &= !vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
            }
        }

        let mut ours = original;
        let (kernel, instrumented) = source.prepare(device);
        let handle = instrumented.and_then(|instrumented| {
            recode(&mut ours.stage, instrumented.code.into()).map(|()| instrumented.handle)
        });
        // The flags are part of the key under which the driver looks a precompiled pipeline up.
        let has_statistics = device.executables.is_some()
            && !is_precompiled
            && change_flags(&mut ours, &mut chain, |flags| flags | Flags::CAPTURE_STATISTICS_KHR);
        let is_twinned = handle.as_ref().is_ok_and(|it| it.is_borrowed || device.leaves_untimed())
            && edit.as_ref().and_then(Edit::grid).is_none();
        if is_twinned {
            // A twin is built alone, and must not be left for a later call that never comes.
            let unwanted = Flags::DERIVATIVE | Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED;
            change_flags(&mut ours, &mut chain, |flags| flags & !unwanted);
            (ours.base_pipeline_handle, ours.base_pipeline_index) = (vk::Pipeline::null(), -1);
        }
        Self {
            original,
            ours,
            edit,
            recoded,
            _chain: chain,
            flags,
            kernel,
            handle,
            has_statistics,
            is_twinned,
        }
    }

    /// What the program's own handle is made from, if the driver takes it.
    fn first_choice(&self) -> vk::ComputePipelineCreateInfo<'a> {
        if self.is_twinned { self.original } else { self.ours }
    }

    /// Builds the program's own kernel too, for the dispatches that an edit's grid does not cover.
    ///
    /// # Safety
    ///
    /// `info` is the program's, whose call has not returned, and `edited` was made in its place.
    unsafe fn create_unedited(
        &self,
        device: &Device,
        mut info: vk::ComputePipelineCreateInfo<'_>,
        edited: vk::Pipeline,
    ) -> Option<()> {
        let edit = self.edit.as_ref().filter(|_| !edited.is_null())?;
        let grid = edit.grid()?;
        // A derivative may refer to another info of the program's call.
        if self.flags.contains(Flags::DERIVATIVE) {
            info.flags &= !Flags::DERIVATIVE;
            (info.base_pipeline_handle, info.base_pipeline_index) = (vk::Pipeline::null(), -1);
        }
        let mut own = vk::Pipeline::null();
        let create = device.next.create_compute_pipelines;
        let cache = vk::PipelineCache::null();
        // SAFETY: the caller promises that the info is still valid.
        let result = unsafe { create(device.handle, cache, 1, &info, std::ptr::null(), &mut own) };
        result.result().map_err(|_| edit.refused()).ok()?;
        grid.kernels.set([own, edited].map(Runnable::Pipeline)).ok()
    }

    /// Builds the instrumented twin, if the program's pipeline is to have one.
    ///
    /// # Safety
    ///
    /// The program's call, which names this cache, has not returned.
    unsafe fn create_twin(
        &mut self,
        device: &Device,
        cache: vk::PipelineCache,
    ) -> Option<vk::Pipeline> {
        self.is_twinned.then_some(())?;
        let mut twin = vk::Pipeline::null();
        let create = device.next.create_compute_pipelines;
        // SAFETY: the caller promises that the info and the cache are still valid.
        let compile =
            || unsafe { create(device.handle, cache, 1, &self.ours, std::ptr::null(), &mut twin) };
        let result =
            device.stacks.waiting(WaitReason::Compile, "vkCreateComputePipelines", compile);
        if result != vk::Result::SUCCESS {
            (self.handle, self.has_statistics) = (Err(Fallback::refused(result)), false);
        }
        (result == vk::Result::SUCCESS).then_some(twin)
    }
}

/// # Safety
///
/// `stage` is valid for this device.
unsafe fn stage_code(device: &Device, stage: &vk::PipelineShaderStageCreateInfo<'_>) -> ShaderCode {
    // SAFETY: the caller promises a valid chain.
    device.objects.modules.get(stage.module).unwrap_or_else(|| unsafe {
        let code = chain::find::<vk::ShaderModuleCreateInfo<'_>>(stage.p_next);
        let name = chain::find::<vk::DebugUtilsObjectNameInfoEXT<'_>>(stage.p_next);
        ShaderCode {
            words: code.map(|info| words(info).into()).unwrap_or_default(),
            name: name
                .map(|info| raw::text(info.p_object_name).to_bytes().into())
                .unwrap_or_default(),
        }
    })
}

/// Changes the flags, wherever the program has put them. Returns whether that was possible.
fn change_flags(
    info: &mut vk::ComputePipelineCreateInfo<'_>,
    chain: &mut ChainCopy,
    change: impl FnOnce(Flags) -> Flags,
) -> bool {
    match chain.edit::<vk::PipelineCreateFlags2CreateInfoKHR<'_>>() {
        Ok(Some(all)) => {
            // The two kinds agree in their low 32 bits.
            let low = change(Flags::from_raw(all.flags.as_raw() as u32)).as_raw();
            let high = all.flags.as_raw() >> 32 << 32;
            all.flags = vk::PipelineCreateFlags2KHR::from_raw(high | u64::from(low));
        }
        Ok(None) => info.flags = change(info.flags),
        Err(_) => return false,
    }
    info.p_next = chain.head();
    true
}

fn is_error(result: vk::Result) -> bool {
    result.as_raw() < 0
}

pub unsafe extern "system" fn create_compute_pipelines(
    handle: vk::Device,
    cache: vk::PipelineCache,
    count: u32,
    infos: *const vk::ComputePipelineCreateInfo<'_>,
    allocator: Allocator<'_>,
    out: *mut vk::Pipeline,
) -> vk::Result {
    // SAFETY: the arguments are the program's, and each candidate is as valid as its original.
    unsafe {
        let device = Device::of(handle);
        let infos = raw::array(infos, count);
        let out = raw::array_mut(out, count);
        let create = |infos: &[vk::ComputePipelineCreateInfo<'_>], out: &mut [vk::Pipeline]| {
            out.fill(vk::Pipeline::null());
            let next = device.next.create_compute_pipelines;
            let count = infos.len() as u32;
            device.stacks.waiting(WaitReason::Compile, "vkCreateComputePipelines", || {
                next(handle, cache, count, infos.as_ptr(), allocator, out.as_mut_ptr())
            })
        };
        let prepare = || infos.iter().map(|&info| Candidate::new(&device, info)).collect();
        let Some::<Vec<_>>(mut candidates) = guard(prepare) else { return create(infos, out) };

        let mut result =
            create(&candidates.iter().map(Candidate::first_choice).collect::<Vec<_>>(), out);
        if is_error(result) {
            for &pipeline in out.iter().filter(|pipeline| !pipeline.is_null()) {
                (device.next.destroy_pipeline)(handle, pipeline, allocator);
            }
            result = create_singly(&mut candidates, out, create);
        }
        for ((mut candidate, &pipeline), &info) in candidates.into_iter().zip(&*out).zip(infos) {
            candidate.create_unedited(&device, info, pipeline);
            let twin =
                (!pipeline.is_null()).then(|| candidate.create_twin(&device, cache)).flatten();
            let Candidate { kernel, edit, recoded, handle: target, has_statistics, .. } = candidate;
            for module in recoded.iter().map(|it| it.module).filter(|module| !module.is_null()) {
                (device.next.destroy_shader_module)(handle, module, std::ptr::null());
            }
            match edit {
                Some(edit) if !pipeline.is_null() => edit.accepted(),
                Some(edit) if is_error(result) => edit.refused(),
                _ => {}
            }
            if !pipeline.is_null() {
                guard(|| {
                    let functions = device.executables.as_ref().filter(|_| has_statistics);
                    let statistics =
                        functions.map(|it| statistics(it, handle, twin.unwrap_or(pipeline)));
                    let mut kernel =
                        kernel.register(&device, target, statistics.unwrap_or_default());
                    if let Some(clocked) = twin.map(Runnable::Pipeline) {
                        kernel
                            .bound
                            .set_twins(Twins { plain: Runnable::Pipeline(pipeline), clocked });
                    }
                    device.objects.pipelines.insert(pipeline, kernel);
                });
            }
        }
        result
    }
}

/// Builds each pipeline alone, so that only those which the driver refuses go without our changes.
fn create_singly(
    candidates: &mut [Candidate<'_>],
    out: &mut [vk::Pipeline],
    create: impl Fn(&[vk::ComputePipelineCreateInfo<'_>], &mut [vk::Pipeline]) -> vk::Result,
) -> vk::Result {
    out.fill(vk::Pipeline::null());
    let mut overall = vk::Result::SUCCESS;
    for (position, candidate) in candidates.iter_mut().enumerate() {
        let (earlier, rest) = out.split_at_mut(position);
        let mut create_alone = |mut info: vk::ComputePipelineCreateInfo<'_>| {
            let base =
                usize::try_from(info.base_pipeline_index).ok().and_then(|at| earlier.get(at));
            if let Some(&base) = base.filter(|_| candidate.flags.contains(Flags::DERIVATIVE)) {
                (info.base_pipeline_handle, info.base_pipeline_index) = (base, -1);
            }
            create(&[info], &mut rest[..1])
        };
        let mut result = create_alone(candidate.first_choice());
        if is_error(result) && !candidate.is_twinned {
            if candidate.handle.is_ok() {
                candidate.handle = Err(Fallback::refused(result));
            }
            candidate.has_statistics = false;
            result = create_alone(candidate.original);
        }
        if result != vk::Result::SUCCESS {
            overall = if is_error(overall) { overall } else { result };
            if candidate.flags.contains(Flags::EARLY_RETURN_ON_FAILURE) {
                break;
            }
        }
    }
    overall
}
