//! Buffers of 32-bit words.

use std::ptr;
use std::sync::Arc;

use anyhow::{Context, Result};
use ash::vk;

use crate::Gpu;
use crate::owned::Owned;

const ORDINARY: vk::BufferUsageFlags = vk::BufferUsageFlags::from_raw(
    vk::BufferUsageFlags::STORAGE_BUFFER.as_raw()
        | vk::BufferUsageFlags::INDIRECT_BUFFER.as_raw()
        | vk::BufferUsageFlags::TRANSFER_SRC.as_raw()
        | vk::BufferUsageFlags::TRANSFER_DST.as_raw(),
);

/// A buffer that by default has an allocation of its own, and is usable for storage, transfers and
/// indirect grids.
pub struct Buffer<'g> {
    pub(crate) handle: Owned<'g, vk::Buffer>,
    memory: Arc<Owned<'g, vk::DeviceMemory>>,
    /// Null if the host cannot see it.
    mapping: *mut u32,
    words: usize,
}

// SAFETY: the host writes through the mapping only while the buffer is not shared.
unsafe impl Sync for Buffer<'_> {}

impl Gpu {
    /// A buffer that starts with these words, and that the host can read.
    pub fn buffer(&self, words: &[u32]) -> Result<Buffer<'_>> {
        self.buffer_for(ORDINARY, words)
    }

    /// The same, for only these uses.
    pub fn buffer_for(&self, usage: vk::BufferUsageFlags, words: &[u32]) -> Result<Buffer<'_>> {
        let visible = vk::MemoryPropertyFlags::HOST_VISIBLE;
        let mut buffer =
            self.allocate(words.len(), usage, visible | vk::MemoryPropertyFlags::HOST_COHERENT)?;
        buffer.write(words);
        Ok(buffer)
    }

    /// A buffer of this many words in the device's fast memory, with undefined contents.
    pub fn device_buffer(&self, words: usize) -> Result<Buffer<'_>> {
        self.allocate(words, ORDINARY, vk::MemoryPropertyFlags::DEVICE_LOCAL)
    }

    fn allocate(
        &self,
        words: usize,
        usage: vk::BufferUsageFlags,
        flags: vk::MemoryPropertyFlags,
    ) -> Result<Buffer<'_>> {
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
            let mut info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(kind);
            let mut addressable = vk::MemoryAllocateFlagsInfo::default()
                .flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
            if usage.contains(vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS) {
                info = info.push_next(&mut addressable);
            }
            let memory = self.own(device.allocate_memory(&info, None)?, ash::Device::free_memory);
            device.bind_buffer_memory(*handle, *memory, 0)?;
            let mapping = if flags.contains(vk::MemoryPropertyFlags::HOST_VISIBLE) {
                device.map_memory(*memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())?.cast()
            } else {
                ptr::null_mut()
            };
            Ok(Buffer { handle, memory: Arc::new(memory), mapping, words })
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

    /// Overwrites its first words.
    ///
    /// # Panics
    ///
    /// If it came from [`Gpu::device_buffer`], or is too short.
    pub fn write(&mut self, words: &[u32]) {
        assert!(!self.mapping.is_null() && words.len() <= self.words, "the host cannot write this");
        // SAFETY: the mapping holds at least this many words.
        unsafe { ptr::copy_nonoverlapping(words.as_ptr(), self.mapping, words.len()) };
    }

    /// Another storage buffer on its memory, from a byte offset on. The host cannot read that one.
    pub fn alias(&self, offset: u64) -> Result<Self> {
        let (gpu, bytes) = (self.handle.gpu, self.bytes() - offset);
        let info =
            vk::BufferCreateInfo::default().size(bytes).usage(vk::BufferUsageFlags::STORAGE_BUFFER);
        // SAFETY: the buffer is new, and the memory is live and holds it.
        let handle = unsafe {
            let handle =
                gpu.own(gpu.device.create_buffer(&info, None)?, ash::Device::destroy_buffer);
            gpu.device.bind_buffer_memory(*handle, **self.memory, offset).map(|()| handle)?
        };
        Ok(Self {
            handle,
            memory: Arc::clone(&self.memory),
            mapping: ptr::null_mut(),
            words: bytes as usize / 4,
        })
    }

    /// Its address, low word first, if it was made for one.
    pub fn address(&self) -> [u32; 2] {
        let info = vk::BufferDeviceAddressInfo::default().buffer(*self.handle);
        // SAFETY: the buffer is live and bound.
        let address = unsafe { self.handle.gpu.device.get_buffer_device_address(&info) };
        [address as u32, (address >> 32) as u32]
    }

    pub(crate) fn bytes(&self) -> u64 {
        4 * self.words as u64
    }
}
