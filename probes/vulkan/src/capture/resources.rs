//! The program's buffers and their views, and where in memory each lies.

use std::ops::Range;

use ash::vk::{self, Handle};
use foldhash::HashMap;

use super::Refusal;
use super::images::Images;

#[derive(Default)]
pub struct Resources {
    buffers: HashMap<vk::Buffer, Buffer>,
    pub views: HashMap<vk::BufferView, View>,
    pub images: Images,
}

struct Buffer {
    bytes: u64,
    is_sparse: bool,
    /// The program asked for its address itself, and so its kernels may use that.
    is_addressable: bool,
    /// Its memory, its offset there, and its address.
    backing: Option<(vk::DeviceMemory, u64, u64)>,
}

#[derive(Clone, Copy)]
pub struct View {
    pub range: vk::DescriptorBufferInfo,
    pub format: vk::Format,
}

/// A range of a buffer, as a range of its memory.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub buffer: vk::Buffer,
    pub memory: vk::DeviceMemory,
    pub start: u64,
    pub end: u64,
    /// The address of its first byte.
    pub address: u64,
}

impl Resources {
    pub fn add_buffer(
        &mut self,
        handle: vk::Buffer,
        info: &vk::BufferCreateInfo<'_>,
        is_addressable: bool,
    ) {
        let is_sparse = info.flags.contains(vk::BufferCreateFlags::SPARSE_BINDING);
        let buffer = Buffer { bytes: info.size, is_sparse, is_addressable, backing: None };
        self.buffers.insert(handle, buffer);
    }

    pub fn remove_buffer(&mut self, handle: vk::Buffer) {
        self.buffers.remove(&handle);
    }

    /// Notes a binding. `address` is called only for a buffer that was added. Returns the buffer's
    /// addresses if the program's kernels may use them.
    pub fn bind(
        &mut self,
        handle: vk::Buffer,
        memory: vk::DeviceMemory,
        offset: u64,
        address: impl FnOnce() -> u64,
    ) -> Option<Range<u64>> {
        let buffer = self.buffers.get_mut(&handle)?;
        let address = address();
        buffer.backing = Some((memory, offset, address));
        buffer.is_addressable.then_some(address..address + buffer.bytes)
    }

    pub fn has_buffer(&self, handle: vk::Buffer) -> bool {
        self.buffers.contains_key(&handle)
    }

    /// Buffers may outlive their memory.
    pub fn remove_memory(&mut self, memory: vk::DeviceMemory) {
        self.buffers.retain(|_, buffer| buffer.backing.is_none_or(|(own, ..)| own != memory));
        self.images.remove_memory(memory);
    }

    /// Finds a range in memory. An error describes what the range is instead.
    pub fn span(&self, range: vk::DescriptorBufferInfo) -> Result<Span, &'static str> {
        let vk::DescriptorBufferInfo { buffer: handle, offset, range: bytes } = range;
        if handle.is_null() {
            return Err("a null descriptor");
        }
        let buffer = self.buffers.get(&handle).ok_or("a buffer that is destroyed or protected")?;
        let unbacked = if buffer.is_sparse { "a sparse buffer" } else { "a buffer with no memory" };
        let (memory, start, address) = buffer.backing.ok_or(unbacked)?;
        let end = if bytes == vk::WHOLE_SIZE { buffer.bytes } else { offset.saturating_add(bytes) };
        if offset > end || end > buffer.bytes {
            return Err("a range beyond the end of its buffer");
        }
        let (start, end, address) = (start + offset, start + end, address + offset);
        Ok(Span { buffer: handle, memory, start, end, address })
    }

    /// A buffer that holds so many bytes at a device address, and their offset in it.
    pub fn locate(&self, address: u64, bytes: u64) -> Option<(vk::Buffer, u64)> {
        self.buffers.iter().find_map(|(&handle, buffer)| {
            let (.., start) = buffer.backing?;
            let offset = address.checked_sub(start)?;
            (offset <= buffer.bytes.checked_sub(bytes)?).then_some((handle, offset))
        })
    }

    /// Every buffer that a kernel could reach by address, sorted by address.
    pub fn addressable(&self) -> Result<Vec<Span>, Refusal> {
        let reachable = self.buffers.iter().filter(|(_, buffer)| {
            buffer.is_addressable && (buffer.is_sparse || buffer.backing.is_some())
        });
        let spans = reachable.map(|(&buffer, _)| {
            self.span(vk::DescriptorBufferInfo { buffer, offset: 0, range: vk::WHOLE_SIZE })
        });
        let spans: Result<Vec<_>, _> = spans.collect();
        let mut spans = spans.map_err(|what| format!("it could reach {what} by address"))?;
        spans.sort_by_key(|span| span.address);
        Ok(spans)
    }
}
