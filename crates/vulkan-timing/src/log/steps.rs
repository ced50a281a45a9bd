//! The part of a log that grows with every command.

use std::mem;

use super::{Bytes, Step};
use crate::pool::Pool;
use crate::prefetch::prefetch_for_writing;

/// This much capacity is always kept for reuse.
const MIN_KEPT_BYTES: usize = 16 << 10;

/// Larger buffers are not kept.
const MAX_KEPT_BYTES: usize = 1 << 20;

const CACHE_LINE_BYTES: usize = 64;

/// Steps and the bytes that they refer to.
///
/// The memory returns to a pool, because growing fresh memory would cost the recording thread more
/// than everything else that is done for a dispatch.
#[derive(Default)]
#[repr(C)]
pub(crate) struct StepList {
    pub steps: Vec<Step>,
    /// Push constants and label texts.
    bytes: Vec<u8>,
    pool: Option<StepListPool>,
}

pub(crate) type StepListPool = Pool<(Vec<Step>, Vec<u8>)>;

impl StepList {
    pub fn new(spares: &StepListPool) -> Self {
        let (steps, bytes) = spares.pop().unwrap_or_default();
        Self { steps, bytes, pool: Some(spares.clone()) }
    }

    /// Prefetches the memory that the next few commands will write.
    #[inline]
    pub fn prefetch(&self) {
        let steps = self.steps.as_ptr_range().end;
        let bytes = self.bytes.as_ptr_range().end;
        prefetch_for_writing(steps.cast::<u8>().wrapping_add(2 * CACHE_LINE_BYTES));
        prefetch_for_writing(bytes.wrapping_add(3 * CACHE_LINE_BYTES));
        prefetch_for_writing(bytes.wrapping_add(4 * CACHE_LINE_BYTES));
    }

    #[inline]
    pub fn keep(&mut self, bytes: &[u8]) -> Bytes {
        self.bytes.extend_from_slice(bytes);
        (self.bytes.len() - bytes.len()) as u32..self.bytes.len() as u32
    }

    pub fn bytes(&self, range: &Bytes) -> &[u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }
}

impl Drop for StepList {
    fn drop(&mut self) {
        if let Some(pool) = &self.pool {
            pool.push((emptied(&mut self.steps), emptied(&mut self.bytes)));
        }
    }
}

/// Keeps capacity in proportion to what was used, so that one long log does not inflate the pool.
fn emptied<T>(used: &mut Vec<T>) -> Vec<T> {
    let capacity =
        (8 * size_of_val(&used[..])).clamp(MIN_KEPT_BYTES, MAX_KEPT_BYTES) / size_of::<T>();
    used.clear();
    used.shrink_to(capacity);
    mem::take(used)
}
