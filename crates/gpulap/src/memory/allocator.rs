//! The replaceable allocation policy.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use gpulap_image::View;
use parking_lot::Mutex;

use super::pool::FreeList;
use super::{Block, Heap};
use crate::drivers::ImageSupport;
use crate::{ErrorKind, Memory, Result};

/// Decides where a device's buffers and pools get their memory, for example to enforce a budget.
///
/// The default takes each block from the [`Heap`], and drops it when it is freed. An allocator's
/// methods may be called on any thread, and must not use the device's queues.
///
/// ```
/// use gpulap::{Allocator, Block, Error, ErrorKind, Heap, Memory, Result};
///
/// struct Budget(u64);
///
/// impl Allocator for Budget {
///     fn allocate(&self, heap: &Heap, memory: Memory, bytes: u64) -> Result<Block> {
///         match memory {
///             Memory::Device if heap.statistics().device.bytes + bytes > self.0 => {
///                 Err(Error::new(ErrorKind::OutOfMemory, "over budget"))
///             }
///             _ => heap.allocate(memory, bytes),
///         }
///     }
/// }
///
/// let device = gpulap::Device::open("default")?;
/// device.set_allocator(Budget(1 << 20));
/// assert!(device.buffer(2 << 20).is_err());
/// # Ok::<(), Error>(())
/// ```
pub trait Allocator: Send + Sync + 'static {
    /// Returns a block of `heap` in the given kind of memory, of at least `bytes`.
    ///
    /// After [`ErrorKind::OutOfMemory`], the device trims its pools and tries once more.
    fn allocate(&self, heap: &Heap, memory: Memory, bytes: u64) -> Result<Block>;

    /// Takes back a block that nothing uses any more.
    fn free(&self, block: Block) {
        drop(block);
    }

    /// Drops the blocks that the allocator keeps for reuse.
    fn trim(&self) {}
}

impl<A: Allocator + ?Sized> Allocator for Arc<A> {
    fn allocate(&self, heap: &Heap, memory: Memory, bytes: u64) -> Result<Block> {
        A::allocate(self, heap, memory, bytes)
    }

    fn free(&self, block: Block) {
        A::free(self, block);
    }

    fn trim(&self) {
        A::trim(self);
    }
}

/// A block that returns to its allocator when its last user drops it.
pub(crate) struct Backing {
    block: ManuallyDrop<Block>,
    allocator: Option<Arc<dyn Allocator>>,
}

impl Backing {
    /// Wraps a block that has no allocator to return to.
    pub fn unmanaged(block: Block) -> Arc<Self> {
        Arc::new(Self { block: ManuallyDrop::new(block), allocator: None })
    }
}

impl Deref for Backing {
    type Target = Block;

    fn deref(&self) -> &Block {
        &self.block
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        // SAFETY: the field is not touched again.
        let block = unsafe { ManuallyDrop::take(&mut self.block) };
        if let Some(allocator) = &self.allocator {
            allocator.free(block);
        }
    }
}

/// The heap, the allocator and the pools of one device.
pub(crate) struct MemorySource {
    pub heap: Heap,
    allocator: Mutex<Option<Arc<dyn Allocator>>>,
    pools: Mutex<Vec<Weak<FreeList>>>,
}

impl MemorySource {
    pub fn new(heap: Heap) -> Arc<Self> {
        Arc::new(Self { heap, allocator: Mutex::default(), pools: Mutex::default() })
    }

    pub fn set_allocator(&self, allocator: Arc<dyn Allocator>) {
        let _previous = self.allocator.lock().replace(allocator);
    }

    pub fn add_pool(&self, pool: Weak<FreeList>) {
        let mut pools = self.pools.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(pool);
    }

    pub fn allocate(&self, memory: Memory, bytes: u64) -> Result<Arc<Backing>> {
        self.retrying(|| self.try_allocate(memory, bytes))
    }

    pub fn allocate_image(&self, image: &View) -> Result<(Block, ImageSupport)> {
        self.retrying(|| self.heap.allocate_image(image))
    }

    /// Tries once more after a trim, if memory has run out.
    fn retrying<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        match allocate() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.trim();
                allocate()
            }
            outcome => outcome,
        }
    }

    /// Frees all memory that is only kept for reuse.
    pub fn trim(&self) {
        self.heap.poll();
        let pools: Vec<_> = self.pools.lock().iter().filter_map(Weak::upgrade).collect();
        pools.iter().for_each(|pool| pool.trim());
        let allocator = self.allocator.lock().clone();
        allocator.inspect(|allocator| allocator.trim());
        self.heap.native().trim();
    }

    fn try_allocate(&self, memory: Memory, bytes: u64) -> Result<Arc<Backing>> {
        let Some(allocator) = self.allocator.lock().clone() else {
            return self.heap.allocate(memory, bytes).map(Backing::unmanaged);
        };
        let block = allocator.allocate(&self.heap, memory, bytes)?;
        let is_ours = block.heap.device_id() == self.heap.device_id();
        ensure!(is_ours, InvalidArgument, "the allocator returned a block of another device");
        ensure!(
            block.memory() == memory && block.bytes() >= bytes,
            InvalidArgument,
            "the allocator was asked for {bytes} bytes of {memory} memory, and returned {block:?}"
        );
        Ok(Arc::new(Backing { block: ManuallyDrop::new(block), allocator: Some(allocator) }))
    }
}
