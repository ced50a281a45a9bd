//! Copies and fills of any bytes.
//!
//! wgpu moves only whole words, between two different buffers, and fills only with zeros. A kernel
//! does the rest.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::commands::{Dispatch, Grid, Raw};
use super::gpu::Gpu;
use crate::{ErrorKind, Result};

/// The most that one dispatch writes, which is within the minimum limits on grids and bindings.
const RUN_BYTES: u64 = 32 << 20;

/// The number of bytes that a workgroup of `transfer.wgsl` writes.
const GROUP_BYTES: u64 = 256 * 4;

/// A buffer and an offset in it.
pub(super) type BufferOffset<'a> = (&'a wgpu::Buffer, u64);

#[derive(Default)]
pub(super) struct Transfers {
    fill: OnceLock<wgpu::ComputePipeline>,
    copy: OnceLock<wgpu::ComputePipeline>,
}

impl Transfers {
    pub fn copy(
        &self,
        gpu: &Gpu,
        source: BufferOffset<'_>,
        target: BufferOffset<'_>,
        bytes: u64,
    ) -> Result<Vec<Raw>> {
        if (source.1 | target.1 | bytes).is_multiple_of(4) && source.0 != target.0 {
            let [source, target] =
                [source, target].map(|(buffer, offset)| (buffer.clone(), offset));
            return Ok(vec![Raw::Copy { source, target, bytes }]);
        }
        by_kernel(gpu, pipeline(gpu, &self.copy, "copy")?, source, target, bytes, 0)
    }

    pub fn fill(
        &self,
        gpu: &Gpu,
        target: BufferOffset<'_>,
        bytes: u64,
        pattern: [u8; 4],
    ) -> Result<Vec<Raw>> {
        let pattern = u32::from_le_bytes(pattern);
        if (target.1 | bytes).is_multiple_of(4) && pattern == 0 {
            return Ok(vec![Raw::Clear { target: (target.0.clone(), target.1), bytes }]);
        }
        by_kernel(gpu, pipeline(gpu, &self.fill, "fill")?, target, target, bytes, pattern)
    }

    /// Returns a dispatch that does nothing. On Apple's GPUs, an empty pass writes no timestamps.
    pub fn idle(&self, gpu: &Gpu, buffer: &wgpu::Buffer) -> Result<Dispatch> {
        let pipeline = pipeline(gpu, &self.fill, "fill")?;
        gpu.try_call("bind a buffer", ErrorKind::Driver, |_| {
            run(gpu, pipeline, (buffer, 0), (buffer, 0), 0, 0)
        })
    }

    /// Returns dispatches that change nothing, but make wgpu count these bytes as initialized.
    #[cfg(windows)]
    pub fn touch(&self, gpu: &Gpu, location: BufferOffset<'_>, bytes: u64) -> Result<Vec<Raw>> {
        let mut fills =
            by_kernel(gpu, pipeline(gpu, &self.fill, "fill")?, location, location, bytes, 0)?;
        for fill in &mut fills {
            if let Raw::Dispatch(dispatch) = fill {
                // Zeroed constants make this a fill of no bytes.
                dispatch.constants.fill(0);
                dispatch.grid = Grid::Direct([1; 3]);
            }
        }
        Ok(fills)
    }
}

fn pipeline<'a>(
    gpu: &Gpu,
    known: &'a OnceLock<wgpu::ComputePipeline>,
    entry_point: &str,
) -> Result<&'a wgpu::ComputePipeline> {
    if let Some(pipeline) = known.get() {
        return Ok(pipeline);
    }
    let name = format!("gpulap::{entry_point}");
    // Given the text, wgpu would name WGSL in the SPIR-V, which older validation layers reject.
    let module = naga::front::wgsl::parse_str(include_str!("transfer.wgsl"))
        .map_err(|cause| error!(Driver, "cannot build {name}: {cause}"))?;
    let source = wgpu::ShaderSource::Naga(Cow::Owned(module));
    let shader = wgpu::ShaderModuleDescriptor { label: Some(&name), source };
    let pipeline = gpu.try_call(format_args!("build {name}"), ErrorKind::Driver, |device| {
        device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(&name),
            layout: None,
            module: &device.create_shader_module(shader),
            entry_point: Some(entry_point),
            compilation_options: Default::default(),
            cache: None,
        })
    })?;
    Ok(known.get_or_init(|| pipeline))
}

fn by_kernel(
    gpu: &Gpu,
    pipeline: &wgpu::ComputePipeline,
    source: BufferOffset<'_>,
    target: BufferOffset<'_>,
    bytes: u64,
    pattern: u32,
) -> Result<Vec<Raw>> {
    let part = |done: u64| {
        let source = (source.0, source.1 + done);
        let target = (target.0, target.1 + done);
        Raw::Dispatch(run(gpu, pipeline, source, target, (bytes - done).min(RUN_BYTES), pattern))
    };
    let parts = (0..bytes).step_by(RUN_BYTES as usize).map(part);
    gpu.try_call("bind a transfer's buffers", ErrorKind::Driver, |_| parts.collect())
}

fn run(
    gpu: &Gpu,
    pipeline: &wgpu::ComputePipeline,
    source: BufferOffset<'_>,
    target: BufferOffset<'_>,
    bytes: u64,
    pattern: u32,
) -> Dispatch {
    let alignment = gpu.capabilities.limits.storage.alignment.max(4);
    let entries = [(0, target), (1, source)].map(|(binding, (buffer, offset))| {
        let start = offset - offset % alignment;
        let size = wgpu::BufferSize::new((offset + bytes.max(1)).next_multiple_of(4) - start);
        let resource = wgpu::BufferBinding { buffer, offset: start, size };
        wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(resource) }
    });
    let layout = &pipeline.get_bind_group_layout(0);
    let group = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
    let constants = [source.1 % alignment, target.1 % alignment, bytes, pattern.into()];
    Dispatch {
        pipeline: pipeline.clone(),
        group: gpu.raw.create_bind_group(&group),
        constants: constants.map(|value| (value as u32).to_le_bytes()).concat(),
        grid: Grid::Direct([(target.1 % 4 + bytes).div_ceil(GROUP_BYTES).max(1) as u32, 1, 1]),
        repeats: 1,
    }
}
