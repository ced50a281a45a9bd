//! Our own buffers on the program's device, each with a dedicated allocation.

use std::ptr;

use ash::prelude::VkResult;
use ash::vk::{self, MemoryPropertyFlags as Properties};

/// What a [`RawBuffer`] is made from.
pub struct BufferInfo<'a> {
    /// The device's memory types.
    pub types: &'a [vk::MemoryType],
    /// The queue families that may use the buffer.
    pub families: &'a [u32],
    /// The buffer's size.
    pub bytes: u64,
    /// The buffer's usage.
    pub usage: vk::BufferUsageFlags,
    /// Properties that its memory must have.
    pub required: Properties,
    /// Properties that its memory should also have, if possible.
    pub preferred: Properties,
}

/// A bound buffer, which its holder must destroy.
pub struct RawBuffer {
    pub(crate) buffer: vk::Buffer,
    pub(crate) memory: vk::DeviceMemory,
    /// The device address, or 0 unless the usage asks for one.
    pub address: u64,
    /// The host mapping, or null unless the memory is required to be host-visible.
    pub mapping: *mut u8,
}

impl RawBuffer {
    /// Creates the buffer and its memory. On failure, nothing is left allocated.
    ///
    /// # Safety
    ///
    /// The device is live, `info` describes it, and it has addresses enabled if the usage asks for
    /// one.
    pub unsafe fn new(device: &ash::Device, info: &BufferInfo<'_>) -> VkResult<Self> {
        let mut create = vk::BufferCreateInfo::default().size(info.bytes).usage(info.usage);
        if info.families.len() > 1 {
            create = create
                .sharing_mode(vk::SharingMode::CONCURRENT)
                .queue_family_indices(info.families);
        }
        // SAFETY: the caller upholds the same contract, and nothing else has the buffer yet.
        unsafe {
            let buffer = device.create_buffer(&create, None)?;
            let memory = vk::DeviceMemory::null();
            let mut made = Self { buffer, memory, address: 0, mapping: ptr::null_mut() };
            made.allocate_memory(device, info).inspect_err(|_| made.destroy(device))?;
            Ok(made)
        }
    }

    /// # Safety
    ///
    /// The buffer has just been created on `device` from `info`.
    unsafe fn allocate_memory(
        &mut self,
        device: &ash::Device,
        info: &BufferInfo<'_>,
    ) -> VkResult<()> {
        let has_address = info.usage.contains(vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS);
        // SAFETY: the memory's type, size and flags are those that the buffer requires.
        unsafe {
            let needs = device.get_buffer_memory_requirements(self.buffer);
            let mut addressable = vk::MemoryAllocateFlagsInfo::default()
                .flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
            let mut allocate = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(info.memory_type(needs.memory_type_bits)?);
            if has_address {
                allocate = allocate.push_next(&mut addressable);
            }
            self.memory = device.allocate_memory(&allocate, None)?;
            device.bind_buffer_memory(self.buffer, self.memory, 0)?;
            if has_address {
                let of = vk::BufferDeviceAddressInfo::default().buffer(self.buffer);
                self.address = device.get_buffer_device_address(&of);
            }
            if info.required.contains(Properties::HOST_VISIBLE) {
                self.mapping =
                    device.map_memory(self.memory, 0, info.bytes, Default::default())?.cast();
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The buffer belongs to `device`, and neither the device nor the host will use it again.
    pub unsafe fn destroy(&self, device: &ash::Device) {
        // SAFETY: the caller upholds the same contract. Freeing null memory does nothing.
        unsafe {
            device.destroy_buffer(self.buffer, None);
            device.free_memory(self.memory, None);
        }
    }
}

impl BufferInfo<'_> {
    fn memory_type(&self, allowed: u32) -> VkResult<u32> {
        let first_with = |wanted: Properties| {
            (0..).zip(self.types).find_map(|(index, kind): (u32, _)| {
                (allowed >> index & 1 == 1 && kind.property_flags.contains(wanted)).then_some(index)
            })
        };
        let found = first_with(self.required | self.preferred).or(first_with(self.required));
        found.ok_or(vk::Result::ERROR_FEATURE_NOT_PRESENT)
    }
}
