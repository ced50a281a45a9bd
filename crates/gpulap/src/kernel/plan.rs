//! Reflects and checks a kernel, which is everything that can be done without the driver.

use gpulap_spirv::reflect::{Address, Binding, BindingKind, Number, NumberKind};
use gpulap_spirv::{Module, OneSet, kernel_id};
use gpulap_trace::record::short_id;

use super::block::BlockLayout;
use super::builder::Request;
use super::code::Text;
use super::specialize::{Lowered, specialize};
use super::spirv::{Spirv, adapt, to_error};
use super::wgsl::Wgsl;
use super::{cuda, image, native, requirements, subgroups, texel};
use crate::drivers::{CudaLaunch, KernelSource, NativeBinding, Original};
use crate::{Access, Capabilities, KernelFormat, Parameter, ParameterKind, Place, Result, Scalar};

/// A generated kernel name includes the names of this many parameters.
const MAX_HINTS: usize = 3;

/// How a kernel is called.
#[derive(Clone)]
pub(super) struct Signature {
    pub parameters: Box<[Parameter]>,
    pub binding_count: usize,
    pub block: BlockLayout,
    pub shared_bytes: u32,
    pub is_checked: bool,
}

/// Returns the driver's input and the kernel's signature, checked against the device.
///
/// A CUDA kernel has no signature until the driver has loaded it.
pub(super) fn plan(
    request: &Request<'_>,
    device: &Capabilities,
    debug_info: bool,
) -> Result<(KernelSource, Option<Signature>)> {
    let format = request.code.format();
    let entry_point = request.entry_point.as_deref();
    ensure!(
        device.kernel_formats.contains(&format),
        Unsupported,
        "it is {format:?}, and {} takes {:?}",
        device.name,
        device.kernel_formats
    );
    ensure!(
        format.is_cuda() || request.cuda == CudaLaunch::default(),
        InvalidArgument,
        "clusters, cooperative launches and NVRTC's options are for CUDA, and it is {format}"
    );
    ensure!(
        format == KernelFormat::Hlsl || request.strides.is_empty(),
        InvalidArgument,
        "a structure's stride is for HLSL, and it is {format}"
    );
    ensure!(
        format == KernelFormat::Spirv || request.grid_base == [0; 3],
        InvalidArgument,
        "a grid's base is for SPIR-V, and it is {format}"
    );
    let known = |(source, signature)| (source, Some(signature));
    let lowered = match request.code.0 {
        Text::Native(format, code) if format.is_cuda() => {
            return Ok((cuda::plan(request, format, code, device)?, None));
        }
        Text::Native(format, code) => {
            return native::plan(request, format, code, device).map(known);
        }
        _ if request.takes.is_some() => Err(error!(
            InvalidArgument,
            "the parameters of {format} are found by reflection; do not set takes"
        )),
        Text::Wgsl(source) => {
            specialize(&Wgsl::new(source, entry_point, device.features, debug_info)?, request)
        }
        Text::Spirv(binary) => specialize(&Spirv::new(&binary.words()?, entry_point)?, request)
            .and_then(|it| adapt(it, request)),
    };
    plan_lowered(lowered?, request, device).map(known)
}

fn plan_lowered(
    lowered: Lowered,
    request: &Request<'_>,
    device: &Capabilities,
) -> Result<(KernelSource, Signature)> {
    let Lowered { code, wgsl, entry_point, specialization, mut reflection } = lowered;
    if request.raw_addresses {
        reflection.block.addresses.clear();
        reflection.block.plain_bytes = reflection.block.bytes;
    }
    let module = Module::parse(&code).map_err(to_error)?;
    requirements::check_features(&module, device)?;
    requirements::check_limits(&reflection, device)?;
    if let Some(size) = request.subgroup_size {
        requirements::check_subgroups(size, reflection.workgroup_size, device)?;
    }
    let subgroup_flags = subgroups::flags(request, &module, reflection.workgroup_size, device)?;
    check_texel_bindings(request, &reflection.bindings)?;

    let one_set = OneSet::of(&module);
    let mut bindings = Vec::new();
    let mut parameters = Vec::new();
    for declared in &reflection.bindings {
        let kind = parameter_kind(declared, request)?;
        let moved = one_set.as_ref().and_then(|it| it.binding(declared.set, declared.binding));
        let count = declared.length.unwrap_or(1);
        bindings.push(NativeBinding { binding: moved.unwrap_or(declared.binding), count, kind });
        parameters.extend((0..count).map(|element| bound_parameter(declared, kind, element)));
    }
    let signature = Signature {
        binding_count: parameters.len(),
        parameters: parameters
            .into_iter()
            .chain(reflection.block.addresses.iter().map(address_parameter))
            .collect(),
        block: BlockLayout::new(&reflection.block),
        shared_bytes: reflection.shared_bytes as u32,
        is_checked: request.code.format() == KernelFormat::Wgsl,
    };

    // WGSL comes from no file, whatever its debug information says.
    let file = module.source_file().filter(|_| request.code.format() == KernelFormat::Spirv);
    let wgsl = wgsl.map(|module| move_bindings(module, one_set.as_ref()).into());
    let code = one_set.map_or(code, |moved| moved.code);
    let id = kernel_id(&code, entry_point.as_bytes(), &specialization);
    let name =
        request.name.clone().or_else(|| (entry_point != "main").then(|| entry_point.clone()));
    let name = name.or_else(|| Some(String::from_utf8_lossy(&file?).into()));
    let name = name.unwrap_or_else(|| generated_name(&signature.parameters, id));
    let block_bytes = signature.block.bytes as u32;
    let subgroup_size = request.subgroup_size;
    let source = KernelSource {
        id,
        name,
        original: match wgsl {
            Some(module) => Original::Wgsl { spirv: code, module },
            None => Original::Spirv(code),
        },
        entry_point,
        specialization,
        bindings,
        block_bytes,
        workgroup_size: reflection.workgroup_size,
        subgroup_size,
        subgroup_flags,
    };
    Ok((source, signature))
}

fn move_bindings(mut module: naga::Module, one_set: Option<&OneSet>) -> naga::Module {
    for place in module.global_variables.iter_mut().filter_map(|(_, it)| it.binding.as_mut()) {
        if let Some(binding) = one_set.and_then(|it| it.binding(place.group, place.binding)) {
            *place = naga::ResourceBinding { group: 0, binding };
        }
    }
    module
}

fn check_texel_bindings(request: &Request<'_>, bindings: &[Binding]) -> Result<()> {
    for &(set, binding) in request.texel_formats.keys() {
        let kind =
            bindings.iter().find(|it| (it.set, it.binding) == (set, binding)).map(|it| it.kind);
        ensure!(
            matches!(kind, Some(BindingKind::UniformTexel | BindingKind::StorageTexel(_))),
            InvalidArgument,
            "binding {binding} of set {set} is given a format, and is no texel buffer that it uses"
        );
    }
    Ok(())
}

fn parameter_kind(binding: &Binding, request: &Request<'_>) -> Result<ParameterKind> {
    let given = request.texel_formats.get(&(binding.set, binding.binding)).copied();
    Ok(match binding.kind {
        BindingKind::Storage => ParameterKind::Storage,
        BindingKind::Uniform => ParameterKind::Uniform,
        BindingKind::UniformTexel => ParameterKind::UniformTexel(texel::format_of(binding, given)?),
        BindingKind::StorageTexel(_) => {
            ParameterKind::StorageTexel(texel::format_of(binding, given)?)
        }
        BindingKind::Image(declared) => ParameterKind::Image(image::parameter(binding, declared)?),
        BindingKind::Sampler => ParameterKind::Sampler,
    })
}

fn bound_parameter(binding: &Binding, kind: ParameterKind, element: u32) -> Parameter {
    let place = Place::Binding { set: binding.set, binding: binding.binding, element };
    let name = match binding.length {
        Some(_) if !binding.name.is_empty() => format!("{}[{element}]", binding.name),
        _ => binding.name.clone(),
    };
    let (least_bytes, element) = match kind {
        ParameterKind::UniformTexel(format) | ParameterKind::StorageTexel(format) => {
            (format.bytes(), Some(format.scalar))
        }
        ParameterKind::Image(_) => (0, None),
        _ => (binding.least_bytes, binding.element.and_then(scalar)),
    };
    Parameter { name, kind, place, access: access(binding.read_only), least_bytes, element }
}

fn address_parameter(address: &Address) -> Parameter {
    Parameter {
        name: address.name.clone(),
        kind: ParameterKind::Address { alignment: address.alignment },
        place: Place::Constants { offset: address.offset },
        access: access(address.read_only),
        least_bytes: address.least_bytes,
        element: address.element.and_then(scalar),
    }
}

fn access(read_only: bool) -> Access {
    if read_only { Access::Read } else { Access::Write }
}

fn scalar(number: Number) -> Option<Scalar> {
    use Scalar::*;
    let candidates: &[_] = match number.kind {
        NumberKind::Signed => &[I8, I16, I32, I64],
        NumberKind::Unsigned => &[U8, U16, U32, U64],
        NumberKind::Float => &[F16, F32, F64],
        NumberKind::BFloat => &[Bf16],
        NumberKind::Bool | NumberKind::OtherFloat => &[],
    };
    candidates.iter().copied().find(|scalar| scalar.bytes() * 8 == number.bits as usize)
}

/// Generates a name such as `input+weights+output@9f3a61c2`, which is safe in a shell or a glob.
fn generated_name(parameters: &[Parameter], id: u64) -> String {
    let mut hints = Vec::from_iter(parameters.iter().filter_map(|it| it.name.split('[').next()));
    hints.retain(|hint| !hint.is_empty());
    hints.dedup();
    hints.truncate(MAX_HINTS);
    let words = if hints.is_empty() { "kernel".into() } else { hints.join("+") };
    format!("{words}@{}", short_id(id))
}
