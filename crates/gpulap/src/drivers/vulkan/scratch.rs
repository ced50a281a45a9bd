//! Staging memory for the bytes that a command buffer copies into buffers.

use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk;

use super::buffer::VulkanBuffer;
use super::heaps::Heaps;
use crate::Memory;
use crate::drivers::NativeBuffer;

/// The size of a page, unless one store needs more. Only pages of this size are reused.
const PAGE_BYTES: usize = 64 << 10;

/// The most that is stored at once. Any device can allocate this much.
pub(super) const MAX_STORED_BYTES: usize = 64 << 20;

/// Copies are fastest at this alignment.
const ALIGNMENT: usize = 16;

#[derive(Default)]
pub(super) struct Scratch {
    /// Each page with its size. Only the last page has room.
    pages: Vec<(VulkanBuffer, usize)>,
    used_bytes: usize,
}

impl Scratch {
    /// Stores `bytes`, and returns the buffer and the offset that hold them.
    pub fn store(&mut self, heaps: &Arc<Heaps>, bytes: &[u8]) -> VkResult<(vk::Buffer, u64)> {
        let mut offset = self.used_bytes.next_multiple_of(ALIGNMENT);
        if self.pages.last().is_none_or(|&(_, size)| offset + bytes.len() > size) {
            let size = bytes.len().max(PAGE_BYTES);
            self.pages.push((VulkanBuffer::new(heaps, Memory::Upload, size as u64)?, size));
            offset = 0;
        }
        let (page, _) = &self.pages[self.pages.len() - 1];
        let mapping = page.mapping().ok_or(vk::Result::ERROR_MEMORY_MAP_FAILED)?;
        // SAFETY: the page has room, and no command has been given this part of it.
        unsafe {
            mapping.add(offset).as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
        self.used_bytes = offset + bytes.len();
        Ok((page.handle(), offset as u64))
    }

    /// Discards the contents, which no pending command may refer to.
    pub fn reset(&mut self) {
        self.pages.retain(|&(_, size)| size == PAGE_BYTES);
        self.pages.truncate(1);
        self.used_bytes = 0;
    }
}
