//! Buffers, and the memory behind them.
//!
//! A [`Buffer`] is a range of an [`Allocation`], which tracks its users. The allocation's memory is
//! a [`Backing`], which a pool can pass to the next allocation while work is pending.

mod allocation;
mod allocator;
mod buffer;
mod heap;
mod mapping;
mod pool;

pub(crate) use allocation::{Allocation, BufferUse, QueueRef};
pub use allocator::Allocator;
pub(crate) use allocator::{Backing, MemorySource};
pub use buffer::Buffer;
pub(crate) use buffer::{ensure_same_length, subrange};
pub use heap::{Block, Heap, MemoryStatistics, MemoryUsage};
pub use mapping::{Host, Mapped, MappedMut};
pub use pool::{Pool, PoolStatistics};
