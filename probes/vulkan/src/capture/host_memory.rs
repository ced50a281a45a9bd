//! Our own memory, which kernels reach by address and the host through a mapping.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use ash::prelude::VkResult;
use ash::vk::{self, MemoryPropertyFlags as Properties};
use gpulap_vulkan_timing::{BufferInfo, RawBuffer};

/// Small ranges share a buffer of up to this size, since a device allows few allocations.
const SHARED_BYTES: u64 = 256 << 20;

const ALIGNMENT: u64 = size_of::<u64>() as u64;

/// Allocates such memory. The device has addresses enabled, and outlives every allocation.
pub struct HostMemory {
    pub device: ash::Device,
    pub types: Vec<vk::MemoryType>,
    /// The families that the device has queues of.
    pub families: Vec<u32>,
}

pub struct HostBuffer {
    device: ash::Device,
    raw: RawBuffer,
}

// SAFETY: the mapping may be used from any thread, and is reached only as `Suballocation` allows.
unsafe impl Send for HostBuffer {}
// SAFETY: as above.
unsafe impl Sync for HostBuffer {}

/// A part of a buffer that no other suballocation overlaps.
pub struct Suballocation {
    buffer: Arc<HostBuffer>,
    offset: u64,
    bytes: u64,
}

impl HostMemory {
    /// Allocates one range for each size, with undefined contents.
    pub fn allocate(&self, sizes: &[u64]) -> VkResult<Vec<Suballocation>> {
        let padded = |bytes: u64| bytes.max(1).next_multiple_of(ALIGNMENT);
        let mut suballocations = Vec::new();
        let mut rest = sizes;
        while !rest.is_empty() {
            let ends = rest.iter().scan(0, |end, &bytes| {
                *end += padded(bytes);
                Some(*end)
            });
            let sharing;
            (sharing, rest) =
                rest.split_at(ends.take_while(|&it| it <= SHARED_BYTES).count().max(1));
            let buffer = Arc::new(self.buffer(sharing.iter().copied().map(padded).sum())?);
            let mut offset = 0;
            for &bytes in sharing {
                suballocations.push(Suballocation { buffer: Arc::clone(&buffer), offset, bytes });
                offset += padded(bytes);
            }
        }
        Ok(suballocations)
    }

    /// Allocates this many 64-bit numbers, with undefined contents.
    pub fn numbers(&self, count: usize) -> VkResult<Suballocation> {
        Ok(self.allocate(&[(count * size_of::<u64>()) as u64])?.remove(0))
    }

    fn buffer(&self, bytes: u64) -> VkResult<HostBuffer> {
        let usage =
            vk::BufferUsageFlags::STORAGE_BUFFER | vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
        let info = BufferInfo {
            types: &self.types,
            families: &self.families,
            bytes,
            usage,
            required: Properties::HOST_VISIBLE | Properties::HOST_COHERENT,
            preferred: Properties::HOST_CACHED,
        };
        // SAFETY: the device is live and has addresses.
        let raw = unsafe { RawBuffer::new(&self.device, &info) }?;
        Ok(HostBuffer { device: self.device.clone(), raw })
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        // SAFETY: the buffer is ours, and its suballocations are kept for as long as a kernel may
        // use them.
        unsafe { self.raw.destroy(&self.device) };
    }
}

impl Suballocation {
    pub fn address(&self) -> u64 {
        self.buffer.raw.address + self.offset
    }

    /// The memory as numbers, which the device may be using at the same time.
    pub fn numbers(&self) -> &[AtomicU64] {
        let count = self.bytes as usize / size_of::<u64>();
        // SAFETY: the range is aligned, and lies within a mapping that lasts as long as its buffer.
        unsafe { &*ptr::slice_from_raw_parts(self.start().cast(), count) }
    }

    /// # Safety
    ///
    /// The device does not use the range during the borrow.
    pub unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: as for `numbers`, and nothing else writes it.
        unsafe { &*ptr::slice_from_raw_parts(self.start(), self.bytes as usize) }
    }

    /// Zeroes the part of `range` that it has. A driver may give freed memory to the program, whose
    /// results would change if it reads what it has not written.
    ///
    /// # Safety
    ///
    /// The device does not use the range.
    pub unsafe fn wipe(&mut self, range: Range<u64>) {
        let [start, end] = [range.start, range.end].map(|at| at.min(self.bytes) as usize);
        // SAFETY: the bytes lie within the mapping, and nothing else uses them.
        unsafe { self.start().add(start).write_bytes(0, end - start) };
    }

    fn start(&self) -> *mut u8 {
        self.buffer.raw.mapping.wrapping_add(self.offset as usize)
    }
}
