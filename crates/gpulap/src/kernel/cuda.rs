//! CUDA kernels. Their signature is made after loading, since only the driver knows its layout.

use std::sync::Arc;

use super::backend::hash;
use super::block::{BlockLayout, Hole};
use super::builder::Request;
use super::plan::Signature;
use super::{native, requirements};
use crate::drivers::{CudaSource, Interface, KernelSource, Original};
use crate::{Capabilities, KernelFormat, Parameter, ParameterKind, Place, Result, Takes};

/// Describes the kernel for the driver. Its [`signature`] comes later, from an [`Interface`].
pub(super) fn plan(
    request: &Request<'_>,
    format: KernelFormat,
    code: &[u8],
    device: &Capabilities,
) -> Result<KernelSource> {
    let is_tuned = !request.constants.is_empty() || !request.texel_formats.is_empty();
    ensure!(
        !is_tuned,
        InvalidArgument,
        "{format} has no constants or formats to set; use a macro or a template's argument"
    );
    ensure!(
        format == KernelFormat::Cuda || request.cuda.nvrtc_options.is_empty(),
        InvalidArgument,
        "{format} is not compiled by NVRTC; leave its options out"
    );
    ensure!(
        request.takes.is_some() != request.raw_addresses,
        InvalidArgument,
        "{format} does not say which parameters are buffers; set either takes or raw_addresses"
    );
    let unknown =
        || error!(InvalidArgument, "{format} has no size of its own; set its workgroup_size");
    let workgroup_size = request.workgroup_size.ok_or_else(unknown)?;
    let shared_bytes = request.shared_bytes.unwrap_or(0);
    requirements::check_workgroup(workgroup_size, shared_bytes.into(), 0, device)?;
    if let Some(size) = request.subgroup_size {
        requirements::check_subgroups(size, workgroup_size, device)?;
    }
    let entry_point = request.entry_point.clone().unwrap_or_default();
    let launch = request.cuda.clone();
    let id = hash(&(code, &entry_point, workgroup_size, shared_bytes, &launch)) as u64;
    let takes = request.takes.clone();
    let cuda = CudaSource { format, code: code.into(), launch, shared_bytes, takes };
    let source = KernelSource::new(Original::Cuda(Arc::new(cuda)), entry_point, workgroup_size);
    Ok(KernelSource { id, name: request.name.clone().unwrap_or_default(), ..source })
}

pub(super) fn signature(interface: &Interface) -> Signature {
    let Interface { source, parameters: ranges, shared_bytes } = interface;
    let takes = match &source.original {
        Original::Cuda(cuda) => cuda.takes.as_deref().unwrap_or_default(),
        _ => &[],
    };
    let mut parameters = Vec::new();
    let mut holes = Vec::new();
    let mut end = 0;
    for (&taken, range) in takes.iter().zip(ranges) {
        let offset = range.start as usize;
        let bytes = range.len();
        if offset > end {
            holes.push(Hole::Zeros { offset: end, bytes: offset - end });
        }
        end = offset + bytes;
        let Takes::Buffer(access) = taken else { continue };
        let bound = native::buffer(parameters.len() as u32, access);
        if source.bindings.is_empty() {
            let kind = ParameterKind::Address { alignment: 1 };
            let place = Place::Constants { offset: range.start };
            parameters.push(Parameter { kind, place, ..bound });
            holes.push(Hole::Address(offset));
        } else {
            parameters.push(bound);
            holes.push(Hole::Zeros { offset, bytes });
        }
    }
    Signature {
        parameters: parameters.into(),
        binding_count: source.bindings.len(),
        block: BlockLayout::with_holes(ranges.last().map_or(0, |it| it.end as usize), holes),
        shared_bytes: *shared_bytes,
        is_checked: false,
    }
}
