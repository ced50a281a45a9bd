//! HLSL's typed and structured buffers.
//!
//! wgpu makes only raw views of a buffer, and reading structures through one is undefined in
//! Direct3D 12, even where it works. Nor does wgpu expose its descriptors or command lists. So such
//! a kernel has a native pipeline, and each dispatch has a native command list, which goes to
//! wgpu's queue between two of wgpu's submissions. That needs no transitions: buffers decay to the
//! common state after each submission, and are promoted from it when used.

mod dispatch;
mod fxc;
mod kernel;
mod view;

pub(super) use dispatch::Dispatch;
pub(super) use kernel::Kernel;
pub(super) use view::View;
use windows::Win32::Foundation::E_OUTOFMEMORY;

use super::gpu::Gpu;
use super::native;
use crate::drivers::KernelSource;
use crate::{Error, ErrorKind, ParameterKind};

pub(super) fn are_needed_by(source: &KernelSource) -> bool {
    use ParameterKind::{Image, Sampler, Storage, Uniform};
    let is_known_to_wgpu = |kind| matches!(kind, Storage | Uniform | Image(_) | Sampler);
    !source.bindings.iter().all(|binding| is_known_to_wgpu(binding.kind))
}

/// Converts Direct3D's error to "cannot `doing`". `refusal` is the default kind of error.
fn failure(gpu: &Gpu, doing: &str, refusal: ErrorKind, cause: &windows::core::Error) -> Error {
    if native::removal_reason(&gpu.raw).is_some() {
        gpu.lost()
    } else if cause.code() == E_OUTOFMEMORY {
        gpu.out_of_memory(doing)
    } else {
        Error::new(refusal, format!("cannot {doing}: {cause}"))
    }
}
