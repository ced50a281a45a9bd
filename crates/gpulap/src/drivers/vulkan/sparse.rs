//! Buffers that are larger than any one allocation.

use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk;
use gpu_allocator::vulkan::AllocationScheme;

use super::buffer::{Backing, Unbound, VulkanBuffer};
use super::heaps::Heaps;
use super::queue::HardwareQueue;
use crate::Memory;

/// Allocates a sparse buffer in device memory, and binds it on the sparse lane's `queue`.
pub(super) fn allocate(
    heaps: &Arc<Heaps>,
    queue: &HardwareQueue,
    bytes: u64,
) -> VkResult<VulkanBuffer> {
    let gpu = &heaps.gpu;
    // Check early, because a driver may try to build page tables for any size.
    if bytes > gpu.capabilities.limits.memory_bytes {
        return Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
    }
    let info = vk::BufferCreateInfo::default().flags(vk::BufferCreateFlags::SPARSE_BINDING);
    let unbound = Unbound::new(gpu, bytes, info)?;
    let needs = unbound.needs;
    let page_bytes = unbound.needs.alignment;
    let kind = heaps.choose(Memory::Device, needs)?;
    let part_bytes = (gpu.capabilities.limits.allocation_bytes / page_bytes).max(1) * page_bytes;

    let mut parts = Vec::new();
    let mut binds = Vec::new();
    for resource_offset in (0..needs.size.div_ceil(part_bytes)).map(|number| number * part_bytes) {
        let size = part_bytes.min(needs.size - resource_offset);
        let part = heaps.take(kind, needs.size(size), AllocationScheme::GpuAllocatorManaged)?;
        // SAFETY: the memory is only bound, and only within the suballocation.
        let memory = unsafe { part.allocation.memory() };
        let memory_offset = part.allocation.offset();
        let flags = vk::SparseMemoryBindFlags::empty();
        binds.push(vk::SparseMemoryBind { resource_offset, size, memory, memory_offset, flags });
        parts.push(part);
    }

    let buffers = [vk::SparseBufferMemoryBindInfo::default().buffer(*unbound.buffer).binds(&binds)];
    let info = vk::BindSparseInfo::default().buffer_binds(&buffers);
    // SAFETY: the queue binds sparse memory and is locked, and the binds are whole pages that cover
    // the buffer.
    unsafe {
        let fence = gpu.make(|device| device.create_fence(&Default::default(), None))?;
        gpu.raw.queue_bind_sparse(*queue.lock(), &[info], *fence)?;
        gpu.raw.wait_for_fences(&[*fence], true, u64::MAX)?;
        Ok(unbound.bound(Backing::Device { _parts: parts }, kind.heap))
    }
}
