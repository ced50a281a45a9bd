//! Buffers. Each is one `VkBuffer` that allows every usage.

use std::ptr::NonNull;
use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk::{self, BufferUsageFlags as Usage};
use gpu_allocator::vulkan::AllocationScheme;
use parking_lot::Mutex;

use super::external;
use super::gpu::{Gpu, Owned};
use super::heaps::{Dedicated, Heaps, Suballocation};
use crate::drivers::NativeBuffer;
use crate::{ExternalHandle, Features, Memory, Result};

pub(crate) struct VulkanBuffer {
    handle: vk::Buffer,
    address: u64,
    heap: u32,
    /// Vulkan lets one thread at a time name an object.
    naming: Mutex<()>,
    /// `None` if the caller owns the buffer. It is destroyed before its memory is freed.
    _owned: Option<Owned<vk::Buffer>>,
    backing: Backing,
    gpu: Arc<Gpu>,
}

/// The memory that is bound to a buffer.
pub(super) enum Backing {
    Device { _parts: Vec<Suballocation> },
    Mapped(Suballocation),
    Exportable(Dedicated),
    Imported { _memory: Dedicated },
    Callers,
}

/// A buffer that has no memory yet.
pub(super) struct Unbound {
    pub buffer: Owned<vk::Buffer>,
    pub needs: vk::MemoryRequirements,
}

pub(super) fn usage(features: Features) -> Usage {
    let mut usage = Usage::TRANSFER_SRC | Usage::TRANSFER_DST | Usage::INDIRECT_BUFFER;
    usage |= Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER;
    usage |= Usage::STORAGE_TEXEL_BUFFER | Usage::UNIFORM_TEXEL_BUFFER;
    if features.contains(Features::DEVICE_ADDRESSES) {
        usage |= Usage::SHADER_DEVICE_ADDRESS;
    }
    usage
}

impl Unbound {
    /// `info` has only the flags and chain that a special kind of buffer needs.
    pub fn new<'a>(
        gpu: &'a Arc<Gpu>,
        bytes: u64,
        info: vk::BufferCreateInfo<'a>,
    ) -> VkResult<Self> {
        let size =
            bytes.checked_next_multiple_of(4).ok_or(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)?;
        let mut info = info.size(size).usage(usage(gpu.capabilities.features));
        if gpu.families.len() > 1 {
            info =
                info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(&gpu.families);
        }
        // SAFETY: the size is within the limit, and the device has what the info uses.
        unsafe {
            let buffer = gpu.make(|device| device.create_buffer(&info, None))?;
            Ok(Self { needs: gpu.raw.get_buffer_memory_requirements(*buffer), buffer })
        }
    }

    /// # Safety
    ///
    /// `backing`, which is in `heap`, has been bound to the whole buffer.
    pub unsafe fn bound(self, backing: Backing, heap: u32) -> VulkanBuffer {
        let gpu = self.buffer.gpu();
        // SAFETY: the result keeps the buffer and its memory.
        let buffer =
            unsafe { VulkanBuffer::wrap(gpu, *self.buffer, usage(gpu.capabilities.features)) };
        VulkanBuffer { heap, _owned: Some(self.buffer), backing, ..buffer }
    }
}

impl VulkanBuffer {
    /// Creates a buffer that fits in one allocation.
    pub(super) fn new(heaps: &Arc<Heaps>, memory: Memory, bytes: u64) -> VkResult<Self> {
        let unbound = Unbound::new(&heaps.gpu, bytes, vk::BufferCreateInfo::default())?;
        let buffer = *unbound.buffer;
        let needs = unbound.needs;
        let kind = heaps.choose(memory, needs)?;
        // There may be room for a dedicated allocation where there is none for another block.
        let part = heaps
            .take(kind, needs, AllocationScheme::GpuAllocatorManaged)
            .or_else(|_| heaps.take(kind, needs, AllocationScheme::DedicatedBuffer(buffer)))?;
        // SAFETY: the memory meets the buffer's requirements, and lives as long as the buffer.
        unsafe {
            let block = part.allocation.memory();
            let offset = part.allocation.offset();
            heaps.gpu.raw.bind_buffer_memory(buffer, block, offset)?;
            let backing = match memory {
                Memory::Device => Backing::Device { _parts: vec![part] },
                Memory::Upload | Memory::Readback => Backing::Mapped(part),
            };
            Ok(unbound.bound(backing, kind.heap))
        }
    }

    /// # Safety
    ///
    /// `handle` is the device's, was created with `usage`, has memory, and outlives the result.
    pub(super) unsafe fn wrap(gpu: &Arc<Gpu>, handle: vk::Buffer, usage: Usage) -> Self {
        let mut address = 0;
        if usage.contains(Usage::SHADER_DEVICE_ADDRESS) && gpu.has(Features::DEVICE_ADDRESSES) {
            let info = vk::BufferDeviceAddressInfo::default().buffer(handle);
            // SAFETY: the feature is on, and the buffer has the usage and memory.
            address = unsafe { gpu.raw.get_buffer_device_address(&info) };
        }
        let naming = Mutex::new(());
        let gpu = Arc::clone(gpu);
        Self { handle, address, heap: 0, naming, _owned: None, backing: Backing::Callers, gpu }
    }

    /// Whether the caller owns the handle.
    pub(crate) fn is_callers(&self) -> bool {
        matches!(self.backing, Backing::Callers)
    }

    pub(crate) fn handle(&self) -> vk::Buffer {
        self.handle
    }
}

impl NativeBuffer for VulkanBuffer {
    fn address(&self) -> u64 {
        self.address
    }

    fn mapping(&self) -> Option<NonNull<u8>> {
        match &self.backing {
            Backing::Mapped(part) => part.allocation.mapped_ptr().map(NonNull::cast),
            _ => None,
        }
    }

    fn heap(&self) -> u32 {
        self.heap
    }

    fn set_name(&self, name: &str) {
        let _naming = self.naming.lock();
        // SAFETY: the buffer is live, and the lock is held.
        unsafe { self.gpu.name(self.handle, name) };
    }

    fn export(&self) -> Result<ExternalHandle> {
        match &self.backing {
            Backing::Exportable(dedicated) => external::export_memory(dedicated),
            _ => Err(error!(InvalidArgument, "the buffer was not allocated as exportable")),
        }
    }
}
