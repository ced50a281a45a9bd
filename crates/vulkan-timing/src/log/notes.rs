//! The part of a log that grows with every command.

use std::mem;

use super::{Bytes, Step};
use crate::lease::Pool;

/// Capacity that is kept whatever was used of it.
const MIN_KEPT: usize = 256;

/// Larger buffers are not kept.
const MAX_KEPT_BYTES: usize = 1 << 20;

/// Steps and the bytes that they refer to.
///
/// The memory goes back to a pool, because growing fresh memory would cost the recording thread
/// more than all else that is done for a dispatch.
#[derive(Default)]
pub(crate) struct Notes {
    pub steps: Vec<Step>,
    /// Push constants and label texts.
    bytes: Vec<u8>,
    home: Option<SpareNotes>,
}

pub(crate) type SpareNotes = Pool<(Vec<Step>, Vec<u8>)>;

impl Notes {
    pub fn new(spares: &SpareNotes) -> Self {
        let (steps, bytes) = spares.pop().unwrap_or_default();
        Self { steps, bytes, home: Some(spares.clone()) }
    }

    /// Stores bytes, unless they are the ones stored last.
    pub fn keep(&mut self, bytes: &[u8]) -> Bytes {
        if !self.bytes.ends_with(bytes) {
            self.bytes.extend_from_slice(bytes);
        }
        (self.bytes.len() - bytes.len()) as u32..self.bytes.len() as u32
    }

    pub fn bytes(&self, range: &Bytes) -> &[u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }
}

impl Drop for Notes {
    fn drop(&mut self) {
        if let Some(home) = &self.home {
            home.push((emptied(&mut self.steps), emptied(&mut self.bytes)));
        }
    }
}

/// Keeps room in proportion to what was used, so that one long log does not inflate every spare.
fn emptied<T>(used: &mut Vec<T>) -> Vec<T> {
    let room = (8 * used.len()).clamp(MIN_KEPT, MAX_KEPT_BYTES / size_of::<T>());
    used.clear();
    used.shrink_to(room);
    mem::take(used)
}
