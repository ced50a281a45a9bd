//! Memory. Small buffers are suballocated from slabs, as CUDA's free waits for the whole device.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::gpu::Gpu;
use crate::Result;

const SLAB_BYTES: u64 = 2 << 20;
/// The alignment of CUDA's own allocations, which kernels rely on.
const SMALLEST_SLOT: u64 = 256;
/// `CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP`.
const HOST_FLAGS: u32 = 1 | 2;

/// Device memory or pinned host memory. With unified addressing, both sides use the same address.
pub(super) struct Heap {
    gpu: Arc<Gpu>,
    pub is_host: bool,
    slabs: Mutex<Slabs>,
}

/// Part of a slab, or a whole large allocation. It is freed when dropped.
pub(super) struct Suballocation {
    pub heap: Arc<Heap>,
    pub address: u64,
    bytes: u64,
}

impl Heap {
    pub fn new(gpu: &Arc<Gpu>, is_host: bool) -> Arc<Self> {
        Arc::new(Self { gpu: Arc::clone(gpu), is_host, slabs: Mutex::default() })
    }

    pub fn allocate(self: &Arc<Self>, wanted: u64) -> Result<Suballocation> {
        let memory = |address, bytes| Suballocation { heap: Arc::clone(self), address, bytes };
        if wanted > SLAB_BYTES / 2 {
            let bytes = wanted.next_multiple_of(4);
            return Ok(memory(self.reserve(bytes, wanted)?, bytes));
        }
        let bytes = wanted.next_power_of_two().max(SMALLEST_SLOT);
        let mut slabs = self.slabs.lock();
        loop {
            match slabs.take(bytes) {
                Some(address) => return Ok(memory(address, bytes)),
                None => slabs.add(self.reserve(SLAB_BYTES, wanted)?, bytes),
            }
        }
    }

    pub fn trim(&self) {
        let unused = self.slabs.lock().remove_unused();
        unused.into_iter().for_each(|address| self.release(address, SLAB_BYTES));
    }

    fn reserve(&self, bytes: u64, wanted: u64) -> Result<u64> {
        let side = if self.is_host { "host" } else { "device" };
        let doing = format_args!("allocate {wanted} bytes of {side} memory");
        // SAFETY: the output pointer is valid.
        self.gpu.create(doing, bytes, |driver, out| unsafe {
            if self.is_host {
                driver.cuMemHostAlloc(out, bytes as usize, HOST_FLAGS)
            } else {
                driver.cuMemAlloc_v2(out, bytes as usize)
            }
        })
    }

    fn release(&self, address: u64, bytes: u64) {
        // SAFETY: the memory came from `reserve`, and none of it is still allocated.
        self.gpu.destroy(bytes, |driver| unsafe {
            if self.is_host { driver.cuMemFreeHost(address) } else { driver.cuMemFree_v2(address) }
        });
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.trim();
    }
}

impl Drop for Suballocation {
    fn drop(&mut self) {
        if self.bytes > SLAB_BYTES / 2 {
            self.heap.release(self.address, self.bytes)
        } else {
            self.heap.slabs.lock().free(self.address)
        }
    }
}

/// The free slots of all slabs. Each slab has slots of one size.
#[derive(Default)]
struct Slabs {
    /// Each slab's slot size and free slots, keyed by its address.
    all: BTreeMap<u64, (u64, Vec<u16>)>,
    /// The slot size and the address of each slab that has a free slot.
    open: BTreeSet<(u64, u64)>,
}

impl Slabs {
    fn add(&mut self, address: u64, slot_bytes: u64) {
        let free = (0..(SLAB_BYTES / slot_bytes) as u16).rev().collect();
        self.all.insert(address, (slot_bytes, free));
        self.open.insert((slot_bytes, address));
    }

    fn take(&mut self, bytes: u64) -> Option<u64> {
        let &(_, slab) = self.open.range((bytes, 0)..=(bytes, u64::MAX)).next()?;
        let (_, free) = self.all.get_mut(&slab)?;
        let number = free.pop()?;
        if free.is_empty() {
            self.open.remove(&(bytes, slab));
        }
        Some(slab + u64::from(number) * bytes)
    }

    fn free(&mut self, address: u64) {
        if let Some((&slab, (bytes, free))) = self.all.range_mut(..=address).next_back() {
            free.push(((address - slab) / *bytes) as u16);
            self.open.insert((*bytes, slab));
        }
    }

    fn remove_unused(&mut self) -> Vec<u64> {
        let unused =
            self.all.extract_if(.., |_, (bytes, free)| free.len() as u64 * *bytes == SLAB_BYTES);
        let unused: Vec<_> = unused.map(|(address, _)| address).collect();
        self.open.retain(|(_, slab)| self.all.contains_key(slab));
        unused
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slab_allocates_each_slot_once_and_is_removed_when_empty() {
        let mut slabs = Slabs::default();
        let half = SLAB_BYTES / 2;
        slabs.add(SLAB_BYTES, half);
        slabs.add(2 * SLAB_BYTES, SMALLEST_SLOT);
        assert_eq!([(); 3].map(|()| slabs.take(half)), [Some(2 * half), Some(3 * half), None]);
        assert_eq!(slabs.remove_unused(), [2 * SLAB_BYTES]);
        assert_eq!(slabs.take(SMALLEST_SLOT), None);
        slabs.free(3 * half);
        assert_eq!((slabs.remove_unused(), slabs.take(half)), (vec![], Some(3 * half)));
        [2 * half, 3 * half].into_iter().for_each(|address| slabs.free(address));
        assert_eq!(slabs.remove_unused(), [SLAB_BYTES]);
    }
}
