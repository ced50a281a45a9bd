//! Buffers, and the memory behind them.
//!
//! A [`Buffer`] is a range of an [`Allocation`], which knows who is using it. That has its memory
//! from a [`Backing`], which a pool can hand on to the next allocation while work is pending.

mod allocation;
mod allocator;
mod buffer;
mod heap;
mod mapping;
mod pool;

pub(crate) use allocation::{Allocation, QueueRef, Use};
pub use allocator::Allocator;
pub(crate) use allocator::{Backing, Source};
pub use buffer::Buffer;
pub(crate) use buffer::{ensure_same_length, subrange};
pub use heap::{Block, Heap, MemoryStatistics, MemoryUsage};
pub use mapping::{Host, Mapped, MappedMut};
pub use pool::{Pool, PoolStatistics};
