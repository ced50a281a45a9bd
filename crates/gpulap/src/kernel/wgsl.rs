//! Kernels from WGSL. Safe code can run them, so every access must be bounds-checked. Robust buffer
//! access stays off, so a language feature is allowed only if naga checks it fully.

use gpulap_spirv::reflect::{Number, NumberKind};
use naga::back::pipeline_constants::{PipelineConstantError, process_overrides};
use naga::back::{PipelineConstants, spv};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, ArraySize, Expression, Module, ScalarKind, ShaderStage, TypeInner};

use super::Constant;
use super::code::choose_entry_point;
use super::specialize::{Declared, Frontend, Lowered, Tunables};
use crate::{Features, Result};

/// The language features that WGSL may use, if the device supports them.
///
/// Cooperative matrices and arrays of bindings are left out, as naga does not fully check their
/// bounds.
const LANGUAGE: Capabilities = Capabilities::IMMEDIATES
    .union(Capabilities::FLOAT64)
    .union(Capabilities::SHADER_FLOAT16)
    .union(Capabilities::SHADER_FLOAT32_ATOMIC)
    .union(Capabilities::SHADER_INT16)
    .union(Capabilities::SHADER_INT64)
    .union(Capabilities::SHADER_INT64_ATOMIC_ALL_OPS)
    .union(Capabilities::SHADER_INT64_ATOMIC_MIN_MAX)
    .union(Capabilities::STORAGE_TEXTURE_16BIT_NORM_FORMATS)
    .union(Capabilities::SUBGROUP)
    .union(Capabilities::SUBGROUP_BARRIER)
    .union(Capabilities::MEMORY_DECORATION_COHERENT)
    .union(Capabilities::MEMORY_DECORATION_VOLATILE);

/// The capabilities that naga may always emit. One that the device lacks is reported later.
const ESSENTIAL: &[spv::Capability] = {
    use spv::Capability::*;
    &[
        Shader,
        Float16,
        Float64,
        Int16,
        Int64,
        Int64Atomics,
        AtomicFloat32AddEXT,
        StorageBuffer16BitAccess,
        UniformAndStorageBuffer16BitAccess,
        GroupNonUniform,
        GroupNonUniformArithmetic,
        GroupNonUniformBallot,
        GroupNonUniformQuad,
        GroupNonUniformShuffle,
        GroupNonUniformShuffleRelative,
        GroupNonUniformVote,
        ImageQuery,
        Image1D,
        Sampled1D,
        StorageImageExtendedFormats,
    ]
};

/// The capabilities that naga uses if they are allowed, and otherwise emulates.
const OPTIONAL: [(spv::Capability, Features); 3] = [
    (spv::Capability::Int8, Features::INT8),
    (spv::Capability::DotProduct, Features::INTEGER_DOT_PRODUCT),
    (spv::Capability::DotProductInput4x8BitPacked, Features::INTEGER_DOT_PRODUCT),
];

pub(super) struct Wgsl<'a> {
    source: &'a str,
    module: Module,
    info: ModuleInfo,
    /// The index of the entry point in the module.
    entry_point: usize,
    features: Features,
    debug_info: bool,
}

pub(super) fn parse(source: &str) -> Result<Module> {
    naga::front::wgsl::parse_str(source).map_err(|problem| invalid(&problem.emit_to_string(source)))
}

pub(super) fn entry_points(module: &Module) -> Vec<String> {
    let compute = module.entry_points.iter().filter(|entry| entry.stage == ShaderStage::Compute);
    compute.map(|entry| entry.name.clone()).collect()
}

fn invalid(diagnosis: &str) -> crate::Error {
    error!(InvalidKernel, "its WGSL does not compile:\n{}", diagnosis.trim_end())
}

/// Rejects indices of other than 32 bits, which naga accepts and then clamps with invalid code.
fn check_indices(module: &Module, info: &ModuleInfo, source: &str) -> Result<()> {
    let helpers = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
    let entries = module.entry_points.iter().enumerate();
    let entries = entries.map(|(at, entry)| (&entry.function, info.get_entry_point(at)));
    for (function, info) in helpers.chain(entries) {
        for (handle, expression) in function.expressions.iter() {
            if let Expression::Access { index, .. } = *expression
                && info[index].ty.inner_with(&module.types).scalar_width() != Some(4)
            {
                let at = function.expressions.get_span(handle).location(source);
                return Err(invalid(&format!(
                    "the index at wgsl:{}:{} is not of 32 bits; convert it to u32",
                    at.line_number, at.line_position
                )));
            }
        }
    }
    Ok(())
}

impl<'a> Wgsl<'a> {
    pub fn new(
        source: &'a str,
        entry_point: Option<&str>,
        features: Features,
        debug_info: bool,
    ) -> Result<Self> {
        let module = parse(source)?;
        let validated = Validator::new(ValidationFlags::all(), LANGUAGE).validate(&module);
        let info = validated.map_err(|problem| invalid(&problem.emit_to_string(source)))?;
        check_indices(&module, &info, source)?;
        let name = choose_entry_point(&entry_points(&module), entry_point)?;
        let entry_point = module.entry_points.iter().take_while(|entry| entry.name != name).count();
        Ok(Self { source, module, info, entry_point, features, debug_info })
    }

    fn options(&self) -> spv::Options<'a> {
        // Clamping needs one element to clamp to, which `Parameter::least_bytes` guarantees.
        let clamp = BoundsCheckPolicy::Restrict;
        let optional = OPTIONAL.iter().filter(|(_, feature)| self.features.contains(*feature));
        let capabilities = ESSENTIAL.iter().chain(optional.map(|(capability, _)| capability));
        spv::Options {
            lang_version: (1, 3),
            // Without debug information this keeps only names, which reflection reads.
            flags: spv::WriterFlags::DEBUG,
            debug_info: self.debug_info.then_some(spv::DebugInfo {
                source_code: self.source,
                file_name: "kernel.wgsl",
                // Older validation layers reject the number that stands for WGSL.
                language: spv::SourceLanguage::Unknown,
            }),
            capabilities: Some(capabilities.copied().collect()),
            bounds_check_policies: BoundsCheckPolicies {
                index: clamp,
                buffer: clamp,
                // naga's clamping of unsigned coordinates is not valid SPIR-V.
                image_load: BoundsCheckPolicy::ReadZeroSkipWrite,
                binding_array: clamp,
            },
            zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::Polyfill,
            // A compiler may assume that a loop ends, and drop the checks after one that does not.
            force_loop_bounding: true,
            emit_int_div_checks: true,
            use_storage_input_output_16: false,
            // This means that bindings keep their numbers.
            fake_missing_bindings: true,
            ..spv::Options::default()
        }
    }

    fn number(&self, type_handle: naga::Handle<naga::Type>) -> Option<Number> {
        let scalar = self.module.types[type_handle].inner.scalar()?;
        let kind = match scalar.kind {
            ScalarKind::Bool => return Some(Number { kind: NumberKind::Bool, bits: 32 }),
            ScalarKind::Sint | ScalarKind::AbstractInt => NumberKind::Signed,
            ScalarKind::Uint => NumberKind::Unsigned,
            ScalarKind::Float | ScalarKind::AbstractFloat => NumberKind::Float,
        };
        Some(Number { kind, bits: u32::from(scalar.width) * 8 })
    }
}

impl Frontend for Wgsl<'_> {
    fn tunables(&self) -> Result<Tunables> {
        let module = &self.module;
        // Overrides without a name stand for expressions, and cannot be set.
        let declared = module.overrides.iter().filter_map(|(handle, it)| {
            let id = it.id.map(u32::from);
            let name = it.name.clone()?;
            let number = self.number(it.ty)?;
            Some((handle, Declared { id, name, number }))
        });
        let (handles, constants): (Vec<_>, _) = declared.unzip();
        let position = |handle| handles.iter().position(|&known| known == handle);

        let axes = module.entry_points[self.entry_point].workgroup_size_overrides;
        let workgroup_size =
            axes.unwrap_or_default().map(|axis| match module.global_expressions[axis?] {
                Expression::Override(handle) => position(handle),
                _ => None,
            });
        let uses = self.info.get_entry_point(self.entry_point);
        let shared = module.global_variables.iter().filter(|&(handle, variable)| {
            variable.space == AddressSpace::WorkGroup && !uses[handle].is_empty()
        });
        let shared_arrays =
            shared.filter_map(|(_, variable)| match module.types[variable.ty].inner {
                TypeInner::Array { size: ArraySize::Pending(length), stride, .. } => {
                    Some((position(length)?, stride.into()))
                }
                _ => None,
            });
        Ok(Tunables { constants, workgroup_size, shared_arrays: shared_arrays.collect() })
    }

    fn lower(&self, values: &[(&Declared, Constant)]) -> Result<Lowered> {
        let name = &self.module.entry_points[self.entry_point].name;
        let overrides = values.iter().map(override_value).collect::<Result<PipelineConstants>>()?;
        let entry = Some((ShaderStage::Compute, name.as_str()));
        let (module, info) = process_overrides(&self.module, &self.info, entry, &overrides)
            .map_err(|problem| match problem {
                PipelineConstantError::MissingValue(key) => {
                    error!(InvalidArgument, "the override {key} has no default; set it")
                }
                PipelineConstantError::ValidationError(problem) => {
                    invalid(&problem.emit_to_string(self.source))
                }
                _ => error!(InvalidArgument, "its overrides cannot have these values: {problem}"),
            })?;
        let pipeline =
            spv::PipelineOptions { shader_stage: ShaderStage::Compute, entry_point: name.clone() };
        let code = spv::write_vec(&module, &info, &self.options(), Some(&pipeline));
        let code = code.map_err(|problem| invalid(&problem.to_string()))?;
        // naga gives every type a layout, which shared memory must not have.
        let parsed = gpulap_spirv::Module::parse(&code).map_err(|it| invalid(&it.to_string()))?;
        let lowered = Lowered::new(parsed.without_shared_layout(), name, Vec::new())?;
        Ok(Lowered { wgsl: Some(module.into_owned()), ..lowered })
    }
}

/// An override's key and value. As in WebGPU, every value travels as an `f64`.
fn override_value(&(constant, value): &(&Declared, Constant)) -> Result<(String, f64)> {
    constant.bits(value)?;
    let is_integer = matches!(constant.number.kind, NumberKind::Signed | NumberKind::Unsigned);
    ensure!(
        !is_integer || value.integer() == Some(value.float() as i128),
        InvalidArgument,
        "the override {constant} cannot be {value:?}: WGSL passes only 53 bits of an integer"
    );
    let key = constant.id.map_or_else(|| constant.name.clone(), |id| id.to_string());
    Ok((key, value.float()))
}
