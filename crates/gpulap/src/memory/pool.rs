//! Memory that is reused in queue order.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Allocation, Backing, Source};
use crate::sync::{Status, Timeline};
use crate::{Buffer, Memory, Result, Timepoint};

const SMALLEST_BLOCK: u64 = 256;

/// Each doubling of size has this many sizes of block, so less than an eighth is wasted.
const SIZES_PER_DOUBLING: u64 = 8;

/// Keeps the memory of freed buffers for later ones, which makes both steps cheap.
///
/// Memory is reused once its last use has ended. Device memory is reused at once by the queue that
/// [freed](crate::Queue::free) it, if no other was using it. A pool keeps what it has until it is
/// [trimmed](Self::trim) or dropped, or the device runs out of memory. Clones are the same pool.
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
    source: Arc<Source>,
    memory: Memory,
    spares: Arc<Spares>,
}

/// What a pool has done, and holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStatistics {
    /// Buffers that were given the memory of an earlier one.
    pub reused: u64,
    /// Buffers that needed new memory.
    pub allocated: u64,
    /// The memory that it keeps for later buffers.
    pub spare_bytes: u64,
}

#[derive(Default)]
pub(crate) struct Spares(Mutex<Shelves>);

#[derive(Default)]
struct Shelves {
    /// The most recently freed last.
    by_size: HashMap<u64, Vec<Spare>>,
    statistics: PoolStatistics,
}

struct Spare {
    backing: Arc<Backing>,
    /// When its last use ends, unless it has.
    ready: Option<Timepoint>,
}

impl Spares {
    /// Takes back the memory of a buffer of this size.
    pub fn put(&self, backing: Arc<Backing>, bytes: u64, ready: Option<Timepoint>) {
        let size = block_size(bytes);
        if backing.bytes() < size {
            return;
        }
        let mut shelves = self.0.lock();
        shelves.statistics.spare_bytes += backing.bytes();
        shelves.by_size.entry(size).or_default().push(Spare { backing, ready });
    }

    /// A block that is idle, or that will be by the time `queue` gets to its next operation.
    fn take(&self, size: u64, queue: Option<&Arc<Timeline>>) -> Option<Spare> {
        let is_usable = |spare: &mut Spare| {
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
        let shelves = &mut *self.0.lock();
        let shelf = shelves.by_size.get_mut(&size)?;
        let position = shelf.iter_mut().rposition(is_usable)?;
        let spare = shelf.remove(position);
        shelves.statistics.reused += 1;
        shelves.statistics.spare_bytes -= spare.backing.bytes();
        Some(spare)
    }

    pub fn trim(&self) {
        let mut shelves = self.0.lock();
        shelves.statistics.spare_bytes = 0;
        let _dropped_unlocked = std::mem::take(&mut shelves.by_size);
        drop(shelves);
    }
}

impl Pool {
    pub(crate) fn new(source: &Arc<Source>, memory: Memory) -> Self {
        let spares = Arc::default();
        source.add_pool(Arc::downgrade(&spares));
        Self { source: Arc::clone(source), memory, spares }
    }

    /// Where its buffers live.
    pub fn memory(&self) -> Memory {
        self.memory
    }

    /// A buffer whose memory is idle now. It returns to the pool when it is dropped or freed.
    ///
    /// [`Queue::allocate`](crate::Queue::allocate) can also reuse memory that is still in use.
    pub fn buffer(&self, bytes: u64) -> Result<Buffer> {
        self.buffer_for(bytes, None)
    }

    /// What it has done, and holds.
    pub fn statistics(&self) -> PoolStatistics {
        self.spares.0.lock().statistics
    }

    /// Gives back the memory that no buffer has. What is still in use follows when that ends.
    pub fn trim(&self) {
        self.source.heap.poll();
        self.spares.trim();
    }

    pub(crate) fn device_id(&self) -> u64 {
        self.source.heap.device_id()
    }

    pub(crate) fn buffer_for(&self, bytes: u64, queue: Option<&Arc<Timeline>>) -> Result<Buffer> {
        let size = block_size(bytes);
        let spare = self.spares.take(size, queue).or_else(|| {
            self.source.heap.poll();
            self.spares.take(size, queue)
        });
        let Spare { backing, ready } = spare.map_or_else(|| self.allocate(bytes, size), Ok)?;
        Ok(Buffer::whole(Allocation::new(backing, bytes, Some(Arc::clone(&self.spares)), ready)))
    }

    fn allocate(&self, bytes: u64, size: u64) -> Result<Spare> {
        // Rounding up must not be what makes it too large.
        let backing =
            self.source.allocate(self.memory, size).or_else(|error| match size > bytes {
                true => self.source.allocate(self.memory, bytes),
                false => Err(error),
            })?;
        self.spares.0.lock().statistics.allocated += 1;
        Ok(Spare { backing, ready: None })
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
