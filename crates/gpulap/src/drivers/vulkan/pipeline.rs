//! Compute pipelines and their layouts.

use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk;

use super::conv::{c_string, descriptor_type, texel_format};
use super::features::FULL_SUBGROUPS;
use super::gpu::{Gpu, Owned};
use crate::drivers::{KernelSource, NativeBinding};
use crate::{ParameterKind, Result};

pub(super) const COMPUTE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

/// A kernel's descriptor set layout.
pub(super) struct SetLayout {
    pub handle: Owned<vk::DescriptorSetLayout>,
    pub bindings: Vec<Binding>,
    /// Whether the descriptors are pushed instead of allocated from a pool.
    pub pushed: bool,
}

pub(super) struct Binding {
    pub number: u32,
    pub count: u32,
    pub kind: vk::DescriptorType,
    pub texels: Option<Texels>,
    pub declared: ParameterKind,
}

#[derive(Clone, Copy)]
pub(super) struct Texels {
    pub format: vk::Format,
    pub bytes: u64,
}

impl Binding {
    /// Fails if the device does not support the binding's texel format for this use.
    pub fn new(gpu: &Gpu, binding: &NativeBinding) -> Result<Self> {
        use vk::FormatFeatureFlags as Use;
        let &NativeBinding { binding: number, count, kind } = binding;
        let plain =
            Self { number, count, kind: descriptor_type(kind), texels: None, declared: kind };
        let (texel, needed, verb) = match kind {
            ParameterKind::UniformTexel(texel) => (texel, Use::UNIFORM_TEXEL_BUFFER, "fetch"),
            ParameterKind::StorageTexel(texel) => (texel, Use::STORAGE_TEXEL_BUFFER, "store"),
            _ => return Ok(plain),
        };
        let instance = &gpu.instance.raw;
        let physical = gpu.physical.handle;
        // SAFETY: the handles are live.
        let properties =
            |format| unsafe { instance.get_physical_device_format_properties(physical, format) };
        match texel_format(texel).filter(|&it| properties(it).buffer_features.contains(needed)) {
            Some(format) => {
                Ok(Self { texels: Some(Texels { format, bytes: texel.bytes() }), ..plain })
            }
            None => Err(error!(
                Unsupported,
                "{} cannot {verb} texels of {} {}{} channels",
                gpu.capabilities.name,
                texel.channels,
                if texel.normalized { "normalized " } else { "" },
                texel.scalar
            )),
        }
    }
}

impl SetLayout {
    /// # Safety
    ///
    /// The bindings have distinct numbers, and are within the device's limits.
    pub unsafe fn new(gpu: &Arc<Gpu>, bindings: Vec<Binding>) -> VkResult<Self> {
        let descriptors: u32 = bindings.iter().map(|binding| binding.count).sum();
        let pushed = gpu.push_descriptors.is_some()
            && (1..=gpu.physical.push_descriptors).contains(&descriptors);
        let entries: Vec<_> = bindings
            .iter()
            .map(|binding| {
                vk::DescriptorSetLayoutBinding::default()
                    .binding(binding.number)
                    .descriptor_type(binding.kind)
                    .descriptor_count(binding.count)
                    .stage_flags(COMPUTE)
            })
            .collect();
        let mut info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&entries);
        if pushed {
            info.flags |= vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR;
        }
        // SAFETY: the caller promises valid bindings.
        let handle =
            gpu.make(|device| unsafe { device.create_descriptor_set_layout(&info, None) })?;
        Ok(Self { handle, bindings, pushed })
    }
}

pub(super) struct Pipeline {
    pub handle: Owned<vk::Pipeline>,
    pub layout: Owned<vk::PipelineLayout>,
}

/// The parts of a pipeline that differ between the variants of one kernel.
#[derive(Default)]
pub(super) struct PipelineDesc<'a> {
    pub code: &'a [u32],
    pub constants: &'a [vk::PushConstantRange],
    pub flags: vk::PipelineCreateFlags,
    pub cache: vk::PipelineCache,
}

impl Pipeline {
    /// # Safety
    ///
    /// The code is valid on the device of `set`, and matches the other arguments.
    pub unsafe fn new(
        source: &KernelSource,
        set: &SetLayout,
        desc: &PipelineDesc<'_>,
    ) -> VkResult<Self> {
        let gpu = set.handle.gpu();
        let sets = [*set.handle];
        let layout = vk::PipelineLayoutCreateInfo::default()
            .set_layouts(&sets)
            .push_constant_ranges(desc.constants);
        let module = vk::ShaderModuleCreateInfo::default().code(desc.code);
        // SAFETY: the caller promises valid code and ranges.
        let (layout, module) = unsafe {
            (
                gpu.make(|device| device.create_pipeline_layout(&layout, None))?,
                gpu.make(|device| device.create_shader_module(&module, None))?,
            )
        };

        let mut entries = Vec::new();
        let mut values = Vec::new();
        for constant in &source.specialization {
            let constant_id = constant.id;
            let offset = values.len() as u32;
            let size = constant.value.len();
            entries.push(vk::SpecializationMapEntry { constant_id, offset, size });
            values.extend_from_slice(&constant.value);
        }
        let specialization = vk::SpecializationInfo::default().map_entries(&entries).data(&values);
        let entry_point = c_string(&source.entry_point);
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(COMPUTE)
            .module(*module)
            .name(&entry_point)
            .specialization_info(&specialization);
        if source.subgroup_flags.full && gpu.setup.bits.has(FULL_SUBGROUPS) {
            stage.flags |= vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
        }
        if source.subgroup_flags.varying_size {
            stage.flags |= vk::PipelineShaderStageCreateFlags::ALLOW_VARYING_SUBGROUP_SIZE;
        }
        let mut subgroups = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some(size) = source.subgroup_size {
            subgroups.required_subgroup_size = size;
            stage = stage.push_next(&mut subgroups);
        }
        let info =
            vk::ComputePipelineCreateInfo::default().flags(desc.flags).stage(stage).layout(*layout);
        // SAFETY: the caller promises matching arguments. No other thread has the objects yet.
        unsafe {
            // A profiler sees the pipeline before it is named, and uses the module's name.
            gpu.name(*module, &source.name);
            let handle = gpu.make(|device| {
                let created = device.create_compute_pipelines(desc.cache, &[info], None);
                created.map(|pipelines| pipelines[0]).map_err(|(_, code)| code)
            })?;
            gpu.name(*handle, &source.name);
            Ok(Self { handle, layout })
        }
    }
}
