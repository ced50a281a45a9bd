//! A native Direct3D 12 pipeline.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use windows::Win32::Graphics::Direct3D12::*;

use super::super::gpu::{Gpu, UsageGuard};
use super::{View, failure, fxc, native};
use crate::drivers::{KernelSource, NativeKernel, Original};
use crate::{ErrorKind, Result};

/// The indices of the root parameters. The second exists only if the kernel has constants.
pub(super) const TABLE: u32 = 0;
pub(super) const CONSTANTS: u32 = 1;

pub(crate) struct Kernel(pub Arc<Pipeline>);

impl NativeKernel for Kernel {}

pub(crate) struct Pipeline {
    pub source: Arc<KernelSource>,
    /// One view for each binding, in the order of the descriptor table.
    pub views: Vec<View>,
    pub(super) root: ID3D12RootSignature,
    pub(super) state: ID3D12PipelineState,
    _usage: UsageGuard,
}

impl Kernel {
    /// # Safety
    ///
    /// As for [`NativeDevice::compile`](crate::drivers::NativeDevice::compile).
    pub(in super::super) unsafe fn compile(
        gpu: &Arc<Gpu>,
        source: &Arc<KernelSource>,
    ) -> Result<Self> {
        let Original::Native(_, text) = &source.original else {
            return Err(error!(Unsupported, "on Direct3D 12, only HLSL can have texel buffers"));
        };
        let views: Vec<_> = source.bindings.iter().map(|binding| View::of(binding.kind)).collect();
        let code = fxc::compile(text, &source.entry_point, c"cs_5_1")?;
        let root = format!("#define ROOT \"{}\"", root_signature(&views, source.block_bytes));
        let root = fxc::compile(root.as_bytes(), "ROOT", c"rootsig_1_0")?;

        let device = native::raw_device(gpu)?;
        let doing = "bind it; check its registers against what it takes";
        let failed = |cause| failure(gpu, doing, ErrorKind::InvalidKernel, &cause);
        // SAFETY: the compiler has just made these bytes.
        let root: ID3D12RootSignature =
            unsafe { device.CreateRootSignature(0, &root) }.map_err(failed)?;
        let description = D3D12_COMPUTE_PIPELINE_STATE_DESC {
            pRootSignature: ManuallyDrop::new(Some(root.clone())),
            CS: D3D12_SHADER_BYTECODE {
                pShaderBytecode: code.as_ptr().cast(),
                BytecodeLength: code.len(),
            },
            ..Default::default()
        };
        // SAFETY: the description's pointers are live, and the caller vouches for the code.
        let state = unsafe { device.CreateComputePipelineState(&description) };
        drop(ManuallyDrop::into_inner(description.pRootSignature));
        let source = Arc::clone(source);
        let state = state.map_err(failed)?;
        Ok(Self(Arc::new(Pipeline { source, views, root, state, _usage: gpu.count(0) })))
    }
}

/// Returns the root signature as HLSL text.
fn root_signature(views: &[View], constant_bytes: u32) -> String {
    let register = |(position, view): (usize, &View)| {
        let earlier = views[..position].iter().filter(|it| it.is_writable == view.is_writable);
        format!("{}{})", if view.is_writable { "UAV(u" } else { "SRV(t" }, earlier.count())
    };
    let table = Vec::from_iter(views.iter().enumerate().map(register)).join(", ");
    match constant_bytes / 4 {
        0 => format!("DescriptorTable({table})"),
        words => format!("DescriptorTable({table}), RootConstants(num32BitConstants={words}, b0)"),
    }
}
