//! The commands that timing records, into the program's command buffers or its own.

use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

use crate::gpu::Gpu;
use crate::kernels::OwnKernel;
use crate::memory::Region;
use crate::push::HandleTarget;
use crate::queries::{Query, QueryRange};

/// One side of a barrier.
#[derive(Clone, Copy)]
pub(crate) struct Scope(Stage, Access);

impl Scope {
    pub const KERNELS: Self =
        Self::of(Stage::COMPUTE_SHADER, Access::SHADER_READ, Access::SHADER_WRITE);
    pub const TRANSFERS: Self =
        Self::of(Stage::TRANSFER, Access::TRANSFER_READ, Access::TRANSFER_WRITE);
    pub const ALL: Self = Self::of(Stage::ALL_COMMANDS, Access::MEMORY_READ, Access::MEMORY_WRITE);
    pub const HOST: Self = Self(Stage::HOST, Access::HOST_READ);

    const fn of(stage: Stage, read: Access, write: Access) -> Self {
        Self(stage, Access::from_raw(read.as_raw() | write.as_raw()))
    }
}

impl std::ops::BitOr for Scope {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0, self.1 | other.1)
    }
}

/// A command buffer that may be recorded into. Every handle that its methods take is one of ours,
/// and so lives as long as the [`Gpu`].
#[derive(Clone, Copy)]
pub(crate) struct Commands<'a> {
    pub gpu: &'a Gpu,
    buffer: vk::CommandBuffer,
}

impl<'a> Commands<'a> {
    /// # Safety
    ///
    /// While the result is used, `buffer` is being recorded by this thread, outside any render
    /// pass, for a queue family that supports the commands which are asked of it.
    pub unsafe fn new(gpu: &'a Gpu, buffer: vk::CommandBuffer) -> Self {
        Self { gpu, buffer }
    }

    pub fn barrier(self, before: Scope, after: Scope) {
        let memory =
            [vk::MemoryBarrier::default().src_access_mask(before.1).dst_access_mask(after.1)];
        let device = &self.gpu.device;
        let flags = vk::DependencyFlags::empty();
        // SAFETY: see `new`. Each scope's accesses belong to its stages.
        unsafe {
            device.cmd_pipeline_barrier(self.buffer, before.0, after.0, flags, &memory, &[], &[]);
        }
    }

    pub fn zero(self, region: Region) {
        let Region { buffer, offset, bytes } = region;
        // SAFETY: see `new`. A region is aligned, and inside its buffer.
        unsafe { self.gpu.device.cmd_fill_buffer(self.buffer, buffer, offset, bytes, 0) };
    }

    /// Zeroes cells, after all that may have used them and before all that will.
    pub fn zero_all(self, regions: &[Region]) {
        if !regions.is_empty() {
            let users = Scope::KERNELS | Scope::TRANSFERS;
            self.barrier(users, Scope::TRANSFERS);
            regions.iter().for_each(|&region| self.zero(region));
            self.barrier(Scope::TRANSFERS, users);
        }
    }

    pub fn copy(self, from: Region, to: Region) {
        debug_assert_eq!(from.bytes, to.bytes);
        let copy =
            vk::BufferCopy { src_offset: from.offset, dst_offset: to.offset, size: to.bytes };
        // SAFETY: see `new`. The regions are separate allocations of the same size.
        unsafe { self.gpu.device.cmd_copy_buffer(self.buffer, from.buffer, to.buffer, &[copy]) };
    }

    pub fn reset_queries(self, range: QueryRange) {
        let QueryRange { pool, first, count } = range;
        // SAFETY: see `new`. The range is inside its pool.
        unsafe { self.gpu.device.cmd_reset_query_pool(self.buffer, pool, first, count) };
    }

    /// Writes the time once all earlier commands have finished.
    pub fn timestamp(self, query: Query) {
        let device = &self.gpu.device;
        let stage = Stage::BOTTOM_OF_PIPE;
        // SAFETY: see `new`. A query is handed out once after each reset.
        unsafe { device.cmd_write_timestamp(self.buffer, stage, query.pool, query.index) };
    }

    pub fn begin_query(self, query: Query) {
        let flags = vk::QueryControlFlags::empty();
        // SAFETY: as for `timestamp`. The caller has checked that no such query is active.
        unsafe { self.gpu.device.cmd_begin_query(self.buffer, query.pool, query.index, flags) };
    }

    pub fn end_query(self, query: Query) {
        // SAFETY: see `new`. The query was begun in this command buffer.
        unsafe { self.gpu.device.cmd_end_query(self.buffer, query.pool, query.index) };
    }

    /// Copies results that earlier commands on this queue write, waiting for them.
    pub fn copy_queries(self, range: QueryRange, to: Region) {
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        let QueryRange { pool, first, count } = range;
        let stride = size_of::<u64>() as u64;
        debug_assert_eq!(to.bytes, u64::from(count) * stride);
        // SAFETY: see `new`. The region has room for the range.
        unsafe {
            let device = &self.gpu.device;
            let buffer = self.buffer;
            device.cmd_copy_query_pool_results(
                buffer, pool, first, count, to.buffer, to.offset, stride, flags,
            );
        }
    }

    pub fn push_handle(self, target: HandleTarget, handle: u64) {
        let HandleTarget { layout, stages, offset, .. } = target;
        let bytes = handle.to_ne_bytes();
        // SAFETY: see `new`. The target names a range of its layout, with all its stages.
        unsafe { self.gpu.device.cmd_push_constants(self.buffer, layout, stages, offset, &bytes) };
    }

    /// Only for our own command buffers: it would replace the program's pipeline.
    pub fn bind(self, kernel: OwnKernel) {
        let point = vk::PipelineBindPoint::COMPUTE;
        // SAFETY: see `new`.
        unsafe { self.gpu.device.cmd_bind_pipeline(self.buffer, point, kernel.pipeline) };
    }

    /// Reduces the slots in tables, after all kernels so far. Each is an address and a length.
    pub fn resolve(self, kernel: OwnKernel, tables: impl IntoIterator<Item = (u64, u32)>) {
        self.barrier(Scope::KERNELS, Scope::KERNELS);
        self.bind(kernel);
        for (address, entries) in tables {
            self.push_handle(kernel.input, address);
            self.dispatch(entries);
        }
    }

    /// Runs the kernel last [bound](Self::bind).
    pub fn dispatch(self, groups: u32) {
        // SAFETY: see `new`. Our kernels touch only the pooled memory that their handle names.
        unsafe { self.gpu.device.cmd_dispatch(self.buffer, groups, 1, 1) };
    }
}
