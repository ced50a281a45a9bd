//! Device memory, which is allocated from the vendor's driver in blocks and suballocated.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ash::prelude::VkResult;
use ash::vk::{self, MemoryPropertyFlags as Property};
use gpu_allocator::vulkan::{
    Allocation, AllocationCreateDesc, AllocationScheme, Allocator, AllocatorCreateDesc,
};
use gpu_allocator::{AllocationError, AllocationSizes, MemoryLocation};
use parking_lot::Mutex;

use super::gpu::{Gpu, Owned};
use crate::{Features, Memory};

/// Blocks double in size from the first to the largest.
const FIRST_BLOCK_BYTES: u64 = 16 << 20;
const LARGEST_BLOCK_BYTES: u64 = 256 << 20;

/// No type that a kernel can point to needs a larger alignment.
const ALIGNMENT: u64 = 256;

pub(super) struct Heaps {
    /// One arena for each memory type, so that each can be freed when it is empty.
    arenas: Vec<Mutex<Option<Arena>>>,
    dedicated_bytes: AtomicU64,
    /// Declared last, because the arenas need the device to free their blocks.
    pub gpu: Arc<Gpu>,
}

struct Arena {
    allocator: Allocator,
    parts: usize,
}

#[derive(Clone, Copy)]
pub(super) struct MemoryType {
    pub index: u32,
    pub heap: u32,
}

impl Heaps {
    pub fn new(gpu: Arc<Gpu>) -> Self {
        let types = gpu.physical.basics.memory.memory_types_as_slice();
        let arenas = types.iter().map(|_| Mutex::default()).collect();
        Self { arenas, dedicated_bytes: AtomicU64::new(0), gpu }
    }

    /// Chooses the best memory type that meets `needs`. Fails if its heap is too small.
    pub fn choose(&self, memory: Memory, needs: vk::MemoryRequirements) -> VkResult<MemoryType> {
        let local = Property::DEVICE_LOCAL;
        let coherent = Property::HOST_VISIBLE | Property::HOST_COHERENT;
        let ordinary = local | coherent | Property::HOST_CACHED;
        let rank = |flags: Property| match memory {
            Memory::Device => {
                Some((!flags.contains(local), flags.contains(Property::HOST_VISIBLE)))
            }
            // Avoid device-local memory, which is scarce and which the host reads across the bus.
            Memory::Upload | Memory::Readback => (flags.contains(coherent))
                .then(|| (flags.contains(local), !flags.contains(Property::HOST_CACHED))),
        };
        let properties = &self.gpu.physical.basics.memory;
        let ranked = (0..).zip(properties.memory_types_as_slice()).filter_map(|(index, it)| {
            let fits =
                needs.memory_type_bits >> index & 1 == 1 && ordinary.contains(it.property_flags);
            Some((rank(it.property_flags).filter(|_| fits)?, index, it.heap_index))
        });
        let (_, index, heap) = ranked.min().ok_or(vk::Result::ERROR_FEATURE_NOT_PRESENT)?;
        if needs.size <= properties.memory_heaps[heap as usize].size {
            Ok(MemoryType { index, heap })
        } else {
            Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)
        }
    }

    /// Suballocates from a block. A large or dedicated request gets a block of its own.
    pub fn take(
        self: &Arc<Self>,
        kind: MemoryType,
        needs: vk::MemoryRequirements,
        scheme: AllocationScheme,
    ) -> VkResult<Suballocation> {
        let request = AllocationCreateDesc {
            name: "",
            requirements: vk::MemoryRequirements {
                size: needs.size,
                alignment: needs.alignment.max(ALIGNMENT),
                memory_type_bits: 1 << kind.index,
            },
            location: MemoryLocation::Unknown,
            linear: true,
            allocation_scheme: scheme,
        };
        let mut slot = self.arenas[kind.index as usize].lock();
        let arena = match &mut *slot {
            Some(arena) => arena,
            None => slot.insert(self.new_arena().map_err(code)?),
        };
        let allocation = arena.allocator.allocate(&request).map_err(code)?;
        arena.parts += 1;
        Ok(Suballocation { allocation, arena: kind.index as usize, heaps: Arc::clone(self) })
    }

    fn new_arena(&self) -> Result<Arena, AllocationError> {
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: self.gpu.instance.raw.clone(),
            device: self.gpu.raw.clone(),
            physical_device: self.gpu.physical.handle,
            debug_settings: Default::default(),
            buffer_device_address: self.gpu.has(Features::DEVICE_ADDRESSES),
            allocation_sizes: AllocationSizes::new(FIRST_BLOCK_BYTES, FIRST_BLOCK_BYTES)
                .with_max_device_memblock_size(LARGEST_BLOCK_BYTES)
                .with_max_host_memblock_size(LARGEST_BLOCK_BYTES),
        })?;
        Ok(Arena { allocator, parts: 0 })
    }

    /// Counts memory that was allocated by other means.
    pub fn adopt(self: &Arc<Self>, memory: Owned<vk::DeviceMemory>, bytes: u64) -> Dedicated {
        self.dedicated_bytes.fetch_add(bytes, Relaxed);
        Dedicated { memory, bytes, heaps: Arc::clone(self) }
    }

    /// Frees the block that an empty arena keeps.
    pub fn trim(&self) {
        for arena in &self.arenas {
            arena.lock().take_if(|arena| arena.parts == 0);
        }
    }

    pub fn reserved_bytes(&self) -> u64 {
        let blocks =
            self.arenas.iter().filter_map(|it| Some(it.lock().as_ref()?.allocator.capacity()));
        blocks.sum::<u64>() + self.dedicated_bytes.load(Relaxed)
    }
}

fn code(error: AllocationError) -> vk::Result {
    match error {
        AllocationError::OutOfMemory => vk::Result::ERROR_OUT_OF_DEVICE_MEMORY,
        AllocationError::FailedToMap(_) => vk::Result::ERROR_OUT_OF_HOST_MEMORY,
        // The allocator reports other Vulkan results only as text.
        AllocationError::Internal(text) if text.contains("DEVICE_LOST") => {
            vk::Result::ERROR_DEVICE_LOST
        }
        AllocationError::Internal(text) if text.contains("OUT_OF_HOST_MEMORY") => {
            vk::Result::ERROR_OUT_OF_HOST_MEMORY
        }
        _ => vk::Result::ERROR_UNKNOWN,
    }
}

/// Part of an arena, which is freed when dropped.
pub(super) struct Suballocation {
    pub allocation: Allocation,
    arena: usize,
    heaps: Arc<Heaps>,
}

impl Drop for Suballocation {
    fn drop(&mut self) {
        if let Some(arena) = &mut *self.heaps.arenas[self.arena].lock() {
            // This fails only for memory that the allocator did not allocate.
            let _ = arena.allocator.free(mem::take(&mut self.allocation));
            arena.parts -= 1;
        }
    }
}

/// Memory that is in no arena.
pub(super) struct Dedicated {
    pub memory: Owned<vk::DeviceMemory>,
    bytes: u64,
    heaps: Arc<Heaps>,
}

impl Drop for Dedicated {
    fn drop(&mut self) {
        self.heaps.dedicated_bytes.fetch_sub(self.bytes, Relaxed);
    }
}
