//! Memory of ours that kernels reach by address, and the host by a mapping.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use ash::prelude::VkResult;
use ash::vk::{self, MemoryPropertyFlags as Properties};

/// Small ranges share a buffer of up to this size, since a device allows few allocations.
const SHARED_BYTES: u64 = 256 << 20;

/// What a place is aligned to.
const ALIGNMENT: u64 = size_of::<u64>() as u64;

/// The source of such memory. The device has addresses enabled, and outlives all that is made here.
pub struct HostMemory {
    pub device: ash::Device,
    pub types: Vec<vk::MemoryType>,
    /// The families that the device has queues of.
    pub families: Vec<u32>,
}

pub struct HostBuffer {
    device: ash::Device,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    address: u64,
    mapping: *mut u8,
}

// SAFETY: the mapping may be used from any thread, and is reached only as `Place` allows.
unsafe impl Send for HostBuffer {}
// SAFETY: as above.
unsafe impl Sync for HostBuffer {}

/// A part of a buffer that no other place overlaps.
pub struct Place {
    buffer: Arc<HostBuffer>,
    offset: u64,
    bytes: u64,
}

impl HostMemory {
    /// One place for each size, with undefined contents.
    pub fn places(&self, sizes: &[u64]) -> VkResult<Vec<Place>> {
        let padded = |bytes: u64| bytes.max(1).next_multiple_of(ALIGNMENT);
        let (mut places, mut rest) = (Vec::new(), sizes);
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
                places.push(Place { buffer: Arc::clone(&buffer), offset, bytes });
                offset += padded(bytes);
            }
        }
        Ok(places)
    }

    /// A place for this many 64-bit numbers, with undefined contents.
    pub fn numbers(&self, count: usize) -> VkResult<Place> {
        Ok(self.places(&[(count * size_of::<u64>()) as u64])?.remove(0))
    }

    fn buffer(&self, bytes: u64) -> VkResult<HostBuffer> {
        let usage =
            vk::BufferUsageFlags::STORAGE_BUFFER | vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
        let mut info = vk::BufferCreateInfo::default().size(bytes).usage(usage);
        if self.families.len() > 1 {
            info =
                info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(&self.families);
        }
        let device = &self.device;
        // SAFETY: the device is live and has addresses. The memory is what the buffer requires.
        unsafe {
            let mut made = HostBuffer {
                device: device.clone(),
                buffer: device.create_buffer(&info, None)?,
                memory: vk::DeviceMemory::null(),
                address: 0,
                mapping: ptr::null_mut(),
            };
            let needs = device.get_buffer_memory_requirements(made.buffer);
            let mut addressable = vk::MemoryAllocateFlagsInfo::default()
                .flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(self.memory_type(needs.memory_type_bits)?)
                .push_next(&mut addressable);
            made.memory = device.allocate_memory(&info, None)?;
            device.bind_buffer_memory(made.buffer, made.memory, 0)?;
            let info = vk::BufferDeviceAddressInfo::default().buffer(made.buffer);
            made.address = device.get_buffer_device_address(&info);
            made.mapping = device.map_memory(made.memory, 0, bytes, Default::default())?.cast();
            Ok(made)
        }
    }

    fn memory_type(&self, allowed: u32) -> VkResult<u32> {
        let first_with = |wanted: Properties| {
            (0..).zip(&self.types).find_map(|(index, kind): (u32, _)| {
                (allowed >> index & 1 == 1 && kind.property_flags.contains(wanted)).then_some(index)
            })
        };
        let required = Properties::HOST_VISIBLE | Properties::HOST_COHERENT;
        let found = first_with(required | Properties::HOST_CACHED).or(first_with(required));
        found.ok_or(vk::Result::ERROR_FEATURE_NOT_PRESENT)
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        // SAFETY: both are ours, and places are kept for as long as a kernel may use them.
        unsafe {
            self.device.destroy_buffer(self.buffer, None);
            self.device.free_memory(self.memory, None);
        }
    }
}

impl Place {
    pub fn address(&self) -> u64 {
        self.buffer.address + self.offset
    }

    /// As numbers that the device may be using too.
    pub fn numbers(&self) -> &[AtomicU64] {
        let count = self.bytes as usize / size_of::<u64>();
        // SAFETY: the place is aligned, and lies within a mapping that lasts as long as its buffer.
        unsafe { &*ptr::slice_from_raw_parts(self.start().cast(), count) }
    }

    /// # Safety
    ///
    /// The device does not use the place during the borrow.
    pub unsafe fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: as for `numbers`, and nothing else uses it.
        unsafe { &mut *ptr::slice_from_raw_parts_mut(self.start(), self.bytes as usize) }
    }

    fn start(&self) -> *mut u8 {
        self.buffer.mapping.wrapping_add(self.offset as usize)
    }
}
