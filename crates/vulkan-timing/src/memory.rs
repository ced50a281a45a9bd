//! Device memory, handed out in pages of one size.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use ash::prelude::VkResult;
use ash::vk::{self, MemoryPropertyFlags as Properties};
use gpulap_spirv::clock::{CELL_BYTES, SHEET_BYTES};
use gpulap_trace::host::now_ns;

use crate::gpu::{Gpu, Owned};
use crate::pool::{Pool, Pooled};
use crate::{BufferInfo, RawBuffer};

/// The size of a page of host memory. A page of device memory is one sheet of cells.
pub(crate) const HOST_PAGE_BYTES: u64 = 4 << 10;

/// Each buffer is as large as all before it, within these bounds.
const BUFFER_BYTES: std::ops::RangeInclusive<u64> = 1 << 20..=16 << 20;

/// After an allocation fails, none is tried for this long.
const RETRY_AFTER_NS: u64 = 1_000_000_000;

/// A range of one of our buffers.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub buffer: vk::Buffer,
    pub offset: u64,
    pub bytes: u64,
}

pub(crate) struct Page {
    buffer: vk::Buffer,
    offset: u64,
    /// 0 unless the shader clock is in use.
    pub address: u64,
    /// Empty unless it is host memory.
    pub words: &'static [AtomicU64],
    /// It may hold something other than zeros.
    pub dirty: AtomicBool,
}

impl Page {
    pub fn region(&self, offset: u64, bytes: u64) -> Region {
        Region { buffer: self.buffer, offset: self.offset + offset, bytes }
    }
}

/// Pages of one kind of memory, up to a limit.
pub(crate) struct Pages {
    pool: Pool<Page>,
    required: Properties,
    preferred: Properties,
    page_bytes: u64,
    limit_bytes: u64,
    allocated_bytes: AtomicU64,
    /// The host time until which the device is assumed to be full.
    retry_ns: AtomicU64,
}

impl Pages {
    /// For clock cells.
    pub fn on_device() -> Self {
        Self::new(Properties::DEVICE_LOCAL, Properties::empty(), SHEET_BYTES, 256 << 20)
    }

    /// For times on their way to the host: room for two million dispatches.
    pub fn on_host() -> Self {
        let required = Properties::HOST_VISIBLE | Properties::HOST_COHERENT;
        Self::new(required, Properties::HOST_CACHED, HOST_PAGE_BYTES, 32 << 20)
    }

    /// For envelopes, which the host writes and every subgroup of a kernel reads.
    pub fn mapped_on_device() -> Self {
        let required = Properties::HOST_VISIBLE | Properties::HOST_COHERENT;
        Self::new(
            required | Properties::DEVICE_LOCAL,
            Properties::empty(),
            HOST_PAGE_BYTES,
            16 << 20,
        )
    }

    /// Whether the device has this kind of memory at all.
    pub fn exist_on(&self, gpu: &Gpu) -> bool {
        let types = gpu.capabilities.memory.memory_types_as_slice();
        types.iter().any(|kind| kind.property_flags.contains(self.required))
    }

    fn new(required: Properties, preferred: Properties, page_bytes: u64, limit_bytes: u64) -> Self {
        let (pool, allocated_bytes, retry_ns) = Default::default();
        Self { pool, required, preferred, page_bytes, limit_bytes, allocated_bytes, retry_ns }
    }

    pub fn take(&self, gpu: &Gpu) -> VkResult<Pooled<Page>> {
        self.pool.take(|| {
            let allocated = self.allocated_bytes.load(Relaxed);
            if allocated >= self.limit_bytes || now_ns() < self.retry_ns.load(Relaxed) {
                return Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
            }
            let bytes = allocated.clamp(*BUFFER_BYTES.start(), *BUFFER_BYTES.end());
            let pages = self.allocate(gpu, bytes);
            match pages {
                Ok(_) => _ = self.allocated_bytes.fetch_add(bytes, Relaxed),
                Err(_) => self.retry_ns.store(now_ns() + RETRY_AFTER_NS, Relaxed),
            }
            pages
        })
    }

    fn allocate(&self, gpu: &Gpu, bytes: u64) -> VkResult<Vec<Page>> {
        let mut usage = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
        if gpu.enabled.shader_clock {
            usage |= vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
            usage |= vk::BufferUsageFlags::STORAGE_BUFFER;
        }
        let info = BufferInfo {
            types: gpu.capabilities.memory.memory_types_as_slice(),
            families: &gpu.families,
            bytes,
            usage,
            required: self.required,
            preferred: self.preferred,
        };
        // SAFETY: the device is live, and has addresses enabled if the usage asks for them.
        let RawBuffer { buffer, memory, address, mapping } =
            unsafe { RawBuffer::new(&gpu.device, &info) }?;
        gpu.owned.lock().extend([Owned::Memory(memory), Owned::Buffer(buffer)]);

        let mut words: &'static [AtomicU64] = &[];
        if !mapping.is_null() {
            // SAFETY: a mapping is aligned to 64 bytes, and lasts until the timer is destroyed,
            // after which no page is read.
            words = unsafe { &*ptr::slice_from_raw_parts(mapping.cast(), word(bytes)) };
        }

        // The specification does not promise that an address is aligned for a slot.
        let first = address.wrapping_neg() % CELL_BYTES;
        let offsets = (first..=bytes - self.page_bytes).step_by(self.page_bytes as usize);
        let page = |offset: u64| Page {
            buffer,
            offset,
            address: if address == 0 { 0 } else { address + offset },
            words: words.get(word(offset)..word(offset + self.page_bytes)).unwrap_or_default(),
            dirty: AtomicBool::new(true),
        };
        Ok(offsets.map(page).collect())
    }
}

/// The index of the 64-bit word at a byte offset.
pub(crate) fn word(offset: u64) -> usize {
    offset as usize / size_of::<u64>()
}
