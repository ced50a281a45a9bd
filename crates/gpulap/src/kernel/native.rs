//! Kernels in HLSL or MSL. Those have no reflection, so the caller declares their parameters.

use gpulap_spirv::reflect::Block;

use super::backend::hash;
use super::block::BlockLayout;
use super::builder::Request;
use super::plan::Signature;
use super::{requirements, texel};
use crate::drivers::{KernelSource, NativeBinding, Original};
use crate::{Access, Capabilities, KernelFormat, Parameter, ParameterKind, Place, Result, Takes};

/// The largest structure that Direct3D allows in a buffer.
const MAX_STRIDE: u32 = 2048;

pub(super) fn plan(
    request: &Request<'_>,
    format: KernelFormat,
    code: &[u8],
    device: &Capabilities,
) -> Result<(KernelSource, Signature)> {
    let has_formats = format != KernelFormat::Hlsl && !request.texel_formats.is_empty();
    let is_tuned = !request.constants.is_empty() || has_formats;
    ensure!(
        !is_tuned && request.subgroup_size.is_none(),
        InvalidArgument,
        "{format} has no constants, formats or subgroup size to set; write them into its text"
    );
    let unknown = |what| error!(InvalidArgument, "{format} has no reflection; set its {what}");
    let workgroup_size = request.workgroup_size.ok_or_else(|| unknown("workgroup_size"))?;
    let takes = request.takes.as_deref().ok_or_else(|| unknown("takes"))?;
    let entry_point = request.entry_point.clone().unwrap_or_else(|| "main".into());

    let mut parameters = Vec::new();
    let mut constant_bytes = 0_u32;
    for &taken in takes {
        match taken {
            Takes::Buffer(access) => {
                parameters.push(with_view(request, parameters.len() as u32, access)?);
            }
            Takes::Bytes(bytes) => constant_bytes = constant_bytes.saturating_add(bytes),
        }
    }
    let shared_bytes = request.shared_bytes.unwrap_or(0);
    requirements::check_workgroup(workgroup_size, shared_bytes.into(), constant_bytes, device)?;
    let count = parameters.len();
    let limit = device.limits.storage.count;
    ensure!(
        count <= limit as usize,
        Unsupported,
        "it has {count} buffers, and {} allows {limit}",
        device.name
    );

    let structured = request.strides.keys().map(|&binding| (0, binding));
    for (set, binding) in request.texel_formats.keys().copied().chain(structured) {
        ensure!(
            set == 0 && (binding as usize) < count,
            InvalidArgument,
            "binding {binding} of set {set} is given a format or a stride, and it takes {count} \
             buffers, which count from 0 in set 0"
        );
    }

    let block = Block { bytes: constant_bytes, plain_bytes: constant_bytes, addresses: Vec::new() };
    let block = BlockLayout::new(&block);
    let binding =
        |(binding, it): (_, &Parameter)| NativeBinding { binding, count: 1, kind: it.kind };
    let bindings: Vec<_> = (0..).zip(&parameters).map(binding).collect();
    let code = with_macros(code, workgroup_size, request.shared_bytes);
    let source = KernelSource {
        id: hash(&(&code, &entry_point, &bindings)) as u64,
        name: request.name.clone().unwrap_or_else(|| entry_point.clone()),
        bindings,
        block_bytes: block.bytes as u32,
        ..KernelSource::new(Original::Native(format, code.into()), entry_point, workgroup_size)
    };
    let signature = Signature {
        binding_count: count,
        parameters: parameters.into(),
        block,
        shared_bytes,
        is_checked: false,
    };
    Ok((source, signature))
}

/// Describes a buffer parameter, as typed or structured if the request says so.
fn with_view(request: &Request<'_>, binding: u32, access: Access) -> Result<Parameter> {
    let plain = buffer(binding, access);
    let place = format!("binding {binding}");
    match (request.texel_formats.get(&(0, binding)), request.strides.get(&binding)) {
        (None, None) => Ok(plain),
        (Some(&format), None) => {
            texel::read_type(format, &place)?;
            let kind = match access {
                Access::Read => ParameterKind::UniformTexel(format),
                Access::Write => ParameterKind::StorageTexel(format),
            };
            Ok(Parameter {
                kind,
                least_bytes: format.bytes(),
                element: Some(format.scalar),
                ..plain
            })
        }
        (None, Some(&stride)) => {
            ensure!(
                (1..=MAX_STRIDE).contains(&stride) && stride.is_multiple_of(4),
                InvalidArgument,
                "{place} has a stride of {stride}; use a multiple of 4, from 4 to {MAX_STRIDE}"
            );
            let kind = ParameterKind::Structured { stride, access };
            Ok(Parameter { kind, least_bytes: stride.into(), ..plain })
        }
        (Some(_), Some(_)) => {
            Err(error!(InvalidArgument, "{place} has both a format and a stride; leave one out"))
        }
    }
}

/// Prepends the sizes as macros, so that any cache that is keyed by the text covers them too.
fn with_macros(code: &[u8], [x, y, z]: [u32; 3], shared_bytes: Option<u32>) -> Vec<u8> {
    let axes = [("WORKGROUP_SIZE_X", x), ("WORKGROUP_SIZE_Y", y), ("WORKGROUP_SIZE_Z", z)];
    let sizes = axes.into_iter().chain(shared_bytes.map(|bytes| ("SHARED_BYTES", bytes)));
    let macros = String::from_iter(sizes.map(|(name, it)| format!("#define GPULAP_{name} {it}\n")));
    // A byte order mark may only come first.
    let code = code.strip_prefix("\u{feff}".as_bytes()).unwrap_or(code);
    [macros.as_bytes(), b"#line 1\n", code].concat()
}

pub(super) fn buffer(binding: u32, access: Access) -> Parameter {
    let kind = ParameterKind::Storage;
    let place = Place::Binding { set: 0, binding, element: 0 };
    Parameter { name: String::new(), kind, place, access, least_bytes: 0, element: None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_come_first_and_leave_the_line_numbers_alone() {
        let text = |code: &str, shared_bytes| {
            String::from_utf8(with_macros(code.as_bytes(), [8, 4, 2], shared_bytes)).unwrap()
        };
        let axes = "#define GPULAP_WORKGROUP_SIZE_X 8\n#define GPULAP_WORKGROUP_SIZE_Y 4\n\
                    #define GPULAP_WORKGROUP_SIZE_Z 2\n";
        assert_eq!(text("code", None), format!("{axes}#line 1\ncode"));
        assert_eq!(
            text("\u{feff}code", Some(64)),
            format!("{axes}#define GPULAP_SHARED_BYTES 64\n#line 1\ncode")
        );
    }
}
