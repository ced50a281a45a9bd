//! Buffers of 32-bit words.

use std::ptr;

use anyhow::{Context, Result};
use ash::vk;

use crate::Gpu;
use crate::owned::Owned;

/// A buffer with an allocation of its own, usable for storage, transfers and indirect grids.
pub struct Buffer<'g> {
    pub(crate) handle: Owned<'g, vk::Buffer>,
    _memory: Owned<'g, vk::DeviceMemory>,
    /// Null if the host cannot see it.
    mapping: *mut u32,
    words: usize,
}

// SAFETY: the host writes through the mapping only before the buffer is shared.
unsafe impl Sync for Buffer<'_> {}

impl Gpu {
    /// A buffer that starts with these words, and that the host can read.
    pub fn buffer(&self, words: &[u32]) -> Result<Buffer<'_>> {
        let visible = vk::MemoryPropertyFlags::HOST_VISIBLE;
        let buffer =
            self.allocate(words.len(), visible | vk::MemoryPropertyFlags::HOST_COHERENT)?;
        // SAFETY: the mapping is new, and as long as `words`.
        unsafe { ptr::copy_nonoverlapping(words.as_ptr(), buffer.mapping, words.len()) };
        Ok(buffer)
    }

    /// A buffer of this many words in the device's fast memory, with undefined contents.
    pub fn device_buffer(&self, words: usize) -> Result<Buffer<'_>> {
        self.allocate(words, vk::MemoryPropertyFlags::DEVICE_LOCAL)
    }

    fn allocate(&self, words: usize, flags: vk::MemoryPropertyFlags) -> Result<Buffer<'_>> {
        let usage = vk::BufferUsageFlags::STORAGE_BUFFER
            | vk::BufferUsageFlags::INDIRECT_BUFFER
            | vk::BufferUsageFlags::TRANSFER_SRC
            | vk::BufferUsageFlags::TRANSFER_DST;
        let mut info = vk::BufferCreateInfo::default().size(4 * words as u64).usage(usage);
        if self.families.len() > 1 {
            info =
                info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(&self.families);
        }
        let device = &self.device;
        // SAFETY: the buffer and its memory are new, and the memory meets the buffer's needs.
        unsafe {
            let handle = self.own(device.create_buffer(&info, None)?, ash::Device::destroy_buffer);
            let needs = device.get_buffer_memory_requirements(*handle);
            let (kind, _) = (0..)
                .zip(self.memory.memory_types_as_slice())
                .filter(|(index, _)| needs.memory_type_bits >> index & 1 == 1)
                .find(|(_, kind)| kind.property_flags.contains(flags))
                .with_context(|| format!("the device has no {flags:?} memory for a buffer"))?;
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(kind);
            let memory = self.own(device.allocate_memory(&info, None)?, ash::Device::free_memory);
            device.bind_buffer_memory(*handle, *memory, 0)?;
            let mapping = if flags.contains(vk::MemoryPropertyFlags::HOST_VISIBLE) {
                device.map_memory(*memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())?.cast()
            } else {
                ptr::null_mut()
            };
            Ok(Buffer { handle, _memory: memory, mapping, words })
        }
    }
}

impl Buffer<'_> {
    /// Its contents, once a barrier has followed the device's writes and the work has ended.
    ///
    /// # Panics
    ///
    /// If it came from [`Gpu::device_buffer`].
    pub fn read(&self) -> Vec<u32> {
        assert!(!self.mapping.is_null(), "the host cannot read a device buffer");
        // SAFETY: the mapping holds this many words for as long as the memory lives.
        unsafe { std::slice::from_raw_parts(self.mapping, self.words) }.to_vec()
    }

    pub(crate) fn bytes(&self) -> u64 {
        4 * self.words as u64
    }
}
