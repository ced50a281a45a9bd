//! Buffers. They are created through wgpu-hal, because wgpu would neither keep a buffer mapped
//! while the device uses it, nor skip clearing it before its first use.

use std::ptr::NonNull;
use std::sync::Arc;

use wgpu::hal::{self, Device as _};
use wgpu::{BufferUsages, BufferUses};

use super::gpu::{Gpu, UsageGuard};
use super::host_memory::HostMemory;
use super::native;
use crate::drivers::NativeBuffer;
use crate::{ErrorKind, Memory, Result};

/// wgpu rounds the size of a bound structure up to its alignment, which is at most this.
pub(super) const PADDING: u64 = 32;

/// The usage that the driver needs of every buffer. For any other usage it can bind a copy.
pub(super) const ESSENTIAL: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

pub(crate) struct WgpuBuffer {
    pub(crate) raw: wgpu::Buffer,
    /// `None` for device memory.
    host_memory: Option<Arc<HostMemory>>,
    /// `None` if the caller owns the buffer.
    usage: Option<UsageGuard>,
}

impl WgpuBuffer {
    pub(super) fn new(gpu: &Arc<Gpu>, memory: Memory, bytes: u64) -> Result<Self> {
        let doing = format_args!("allocate {bytes} bytes of {memory} memory");
        let size = bytes.next_multiple_of(PADDING);
        let label = None;
        let (usage, uses) = usage(memory);
        gpu.ensure_not_lost()?;
        let core = gpu.raw.as_core().ok_or_else(|| gpu.lost())?;
        // SAFETY: no wgpu object is destroyed through this handle.
        let device = unsafe { gpu.raw.as_hal::<native::Api>() }.ok_or_else(|| gpu.lost())?;
        let failed = |cause| match cause {
            hal::DeviceError::OutOfMemory => gpu.out_of_memory(doing),
            hal::DeviceError::Lost => gpu.lost(),
            cause => error!(Driver, "cannot {doing}: {cause}"),
        };
        let memory_flags = hal::MemoryFlags::PREFER_COHERENT;
        let descriptor = hal::BufferDescriptor { label, size, usage: uses, memory_flags };
        // SAFETY: the size is within the limit and not 0, and the device maps buffers of any use.
        let (made, allocated) = unsafe { device.create_buffer(&descriptor) }.map_err(failed)?;
        // SAFETY: the buffer is mappable. All these APIs allow a persistent mapping.
        let mapping =
            (memory != Memory::Device).then(|| unsafe { device.map_buffer(&made, 0..size) });
        drop(device);
        let (host_memory, for_wgpu) = match &mapping {
            Some(Ok(mapping)) => {
                // SAFETY: the buffer was just created on this device, and mapped.
                let (owner, alias) =
                    unsafe { HostMemory::share(core, made, allocated, mapping.ptr) };
                (Some(owner), alias)
            }
            _ => (None, made),
        };
        let descriptor = wgpu::BufferDescriptor { label, size, usage, mapped_at_creation: false };
        // SAFETY: the buffer is this device's, as described. Its contents are unspecified.
        let adopt = |raw: &wgpu::Device| unsafe {
            raw.create_buffer_from_hal::<native::Api>(for_wgpu, &descriptor)
        };
        let raw = gpu.try_call(doing, ErrorKind::Driver, adopt)?;
        let mapping = mapping.transpose().map_err(failed)?;
        let is_coherent = mapping.is_none_or(|mapping| mapping.is_coherent);
        ensure!(is_coherent, Unsupported, "cannot {doing}: the device has no coherent memory");
        Ok(Self { raw, host_memory, usage: Some(gpu.count(size)) })
    }

    pub(super) fn holding(gpu: &Arc<Gpu>, bytes: &[u8]) -> Result<Self> {
        let buffer = Self::new(gpu, Memory::Upload, bytes.len() as u64)?;
        if let Some(mapping) = buffer.mapping() {
            // SAFETY: the mapping is new, and at least as long.
            unsafe { mapping.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        Ok(buffer)
    }

    pub(crate) fn wrap(raw: wgpu::Buffer) -> Result<Self> {
        let size = raw.size();
        let lacking = ESSENTIAL - raw.usage();
        ensure!(lacking.is_empty(), InvalidArgument, "it lacks the usage {lacking:?}");
        ensure!(
            size > 0 && size.is_multiple_of(4),
            InvalidArgument,
            "its {size} bytes are not whole words"
        );
        Ok(Self { raw, host_memory: None, usage: None })
    }

    pub(crate) fn is_callers(&self) -> bool {
        self.usage.is_none()
    }
}

fn usage(memory: Memory) -> (BufferUsages, BufferUses) {
    let usage =
        ESSENTIAL | BufferUsages::UNIFORM | BufferUsages::INDIRECT | BufferUsages::QUERY_RESOLVE;
    let uses = BufferUses::STORAGE_READ_ONLY
        | BufferUses::STORAGE_READ_WRITE
        | BufferUses::COPY_SRC
        | BufferUses::COPY_DST
        | BufferUses::UNIFORM
        | BufferUses::INDIRECT
        | BufferUses::QUERY_RESOLVE;
    // The host may read either kind. wgpu-hal's mapping flag only chooses the memory type.
    match memory {
        Memory::Device => (usage, uses),
        Memory::Upload => (usage | BufferUsages::MAP_READ, uses | BufferUses::MAP_WRITE),
        Memory::Readback => (usage | BufferUsages::MAP_READ, uses | BufferUses::MAP_READ),
    }
}

impl NativeBuffer for WgpuBuffer {
    fn address(&self) -> u64 {
        0
    }

    fn mapping(&self) -> Option<NonNull<u8>> {
        self.host_memory.as_ref().map(|memory| memory.start)
    }

    fn heap(&self) -> u32 {
        self.host_memory.is_some().into()
    }

    fn set_name(&self, name: &str) {
        if let Some(UsageGuard { gpu, .. }) = &self.usage {
            native::name_buffer(&gpu.raw, &self.raw, name);
        }
    }
}
