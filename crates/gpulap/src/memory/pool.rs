//! Memory that is reused in queue order.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Allocation, Backing, MemorySource};
use crate::sync::{Status, Timeline};
use crate::{Buffer, Memory, Result, Timepoint};

const SMALLEST_BLOCK: u64 = 256;

/// The number of size classes between two powers of two. Less than an eighth is wasted.
const SIZES_PER_DOUBLING: u64 = 8;

/// Keeps the memory of freed buffers for later ones, which makes allocating and freeing cheap.
///
/// Memory is reused once its last use has ended. Device memory is reused at once by the queue that
/// [freed](crate::Queue::free) it, if no other queue was using it. A pool keeps what it has until
/// it is [trimmed](Self::trim) or dropped, or the device runs out of memory. Clones share the pool.
///
/// ```
/// # let device = gpulap::Device::open("default")?;
/// # let queue = device.queue();
/// let pool = device.pool(gpulap::Memory::Device);
/// for _ in 0..3 {
///     let (scratch, _) = queue.allocate(&pool, 4096).submit()?;
///     queue.fill(&scratch, 0_u32).submit()?;
///     queue.free(&scratch).submit()?;
/// }
/// assert_eq!((pool.statistics().allocated, pool.statistics().reused), (1, 2));
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone)]
pub struct Pool {
    source: Arc<MemorySource>,
    memory: Memory,
    free_list: Arc<FreeList>,
}

/// A pool's activity and contents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStatistics {
    /// The number of buffers that reused the memory of an earlier one.
    pub reused: u64,
    /// The number of buffers that needed new memory.
    pub allocated: u64,
    /// The size of the memory that the pool keeps for later buffers.
    pub spare_bytes: u64,
}

#[derive(Default)]
pub(crate) struct FreeList(Mutex<FreeBlocks>);

#[derive(Default)]
struct FreeBlocks {
    /// The free blocks of each size class. The most recently freed block is last.
    by_size: HashMap<u64, Vec<FreeBlock>>,
    statistics: PoolStatistics,
}

struct FreeBlock {
    backing: Arc<Backing>,
    /// The end of the block's last use, or `None` if the block is idle.
    ready: Option<Timepoint>,
}

impl FreeList {
    /// Takes back the memory of a buffer of this size.
    pub fn put(&self, backing: Arc<Backing>, bytes: u64, ready: Option<Timepoint>) {
        let size = block_size(bytes);
        if backing.bytes() < size {
            return;
        }
        let mut free = self.0.lock();
        free.statistics.spare_bytes += backing.bytes();
        free.by_size.entry(size).or_default().push(FreeBlock { backing, ready });
    }

    /// Takes a block that is idle, or that will be by the time `queue` runs its next operation.
    fn take(&self, size: u64, queue: Option<&Arc<Timeline>>) -> Option<FreeBlock> {
        let is_usable = |spare: &mut FreeBlock| {
            let Some(ready) = &spare.ready else { return true };
            if queue.is_some_and(|queue| ready.is_on(queue)) {
                return true;
            }
            let is_idle = match ready.status() {
                // A failed queue may still be running work, but each use holds the backing.
                Status::Ended(ended) => ended.is_ok() || Arc::get_mut(&mut spare.backing).is_some(),
                _ => false,
            };
            spare.ready.take_if(|_| is_idle).is_some()
        };
        let free = &mut *self.0.lock();
        let blocks = free.by_size.get_mut(&size)?;
        let position = blocks.iter_mut().rposition(is_usable)?;
        let spare = blocks.remove(position);
        free.statistics.reused += 1;
        free.statistics.spare_bytes -= spare.backing.bytes();
        Some(spare)
    }

    pub fn trim(&self) {
        let mut free = self.0.lock();
        free.statistics.spare_bytes = 0;
        let _dropped_unlocked = std::mem::take(&mut free.by_size);
        drop(free);
    }
}

impl Pool {
    pub(crate) fn new(source: &Arc<MemorySource>, memory: Memory) -> Self {
        let free_list = Arc::default();
        source.add_pool(Arc::downgrade(&free_list));
        Self { source: Arc::clone(source), memory, free_list }
    }

    /// Returns the kind of memory that the pool's buffers are in.
    pub fn memory(&self) -> Memory {
        self.memory
    }

    /// Allocates a buffer from idle memory. The memory returns to the pool on a drop or a free.
    ///
    /// [`Queue::allocate`](crate::Queue::allocate) can also reuse memory that is still in use.
    pub fn buffer(&self, bytes: u64) -> Result<Buffer> {
        self.buffer_for(bytes, None)
    }

    /// Returns the pool's activity and contents.
    pub fn statistics(&self) -> PoolStatistics {
        self.free_list.0.lock().statistics
    }

    /// Frees the memory that no buffer has. Memory that pending work still uses is freed after it.
    pub fn trim(&self) {
        self.source.heap.poll();
        self.free_list.trim();
    }

    pub(crate) fn device_id(&self) -> u64 {
        self.source.heap.device_id()
    }

    pub(crate) fn buffer_for(&self, bytes: u64, queue: Option<&Arc<Timeline>>) -> Result<Buffer> {
        let size = block_size(bytes);
        let spare = self.free_list.take(size, queue).or_else(|| {
            self.source.heap.poll();
            self.free_list.take(size, queue)
        });
        let FreeBlock { backing, ready } = spare.map_or_else(|| self.allocate(bytes, size), Ok)?;
        Ok(Buffer::whole(Allocation::new(backing, bytes, Some(Arc::clone(&self.free_list)), ready)))
    }

    fn allocate(&self, bytes: u64, size: u64) -> Result<FreeBlock> {
        // If the rounded size cannot be allocated, the exact size may still fit.
        let backing = self.source.allocate(self.memory, size).or_else(|error| {
            if size > bytes { self.source.allocate(self.memory, bytes) } else { Err(error) }
        })?;
        self.free_list.0.lock().statistics.allocated += 1;
        Ok(FreeBlock { backing, ready: None })
    }
}

fn block_size(bytes: u64) -> u64 {
    let bytes = bytes.max(SMALLEST_BLOCK);
    bytes.checked_next_multiple_of((1 << bytes.ilog2()) / SIZES_PER_DOUBLING).unwrap_or(bytes)
}

impl fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Pool").field(&self.memory).field(&self.statistics()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_less_than_an_eighth_too_large() {
        assert_eq!([0, 256, 257, 1 << 20].map(block_size), [256, 256, 288, 1 << 20]);
        assert_eq!(block_size((1 << 20) + 1), (1 << 20) + (1 << 17));
        assert_eq!(block_size(u64::MAX), u64::MAX);
    }
}
