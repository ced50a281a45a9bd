//! Finds an object by its handle in one cache line, with no lock and no thread-local storage.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use ash::vk::Handle;

const BITS: u32 = 10;

/// The key of a place that a thread has claimed and is still filling. No driver makes this handle.
const CLAIMED: u64 = u64::MAX;

/// Remembers a few hundred pointers. One whose place is taken is not remembered.
///
/// Only a thread that has an object to itself may remove its handle.
pub struct Shortcuts<T>([(AtomicU64, AtomicPtr<T>); 1 << BITS]);

impl<T> Default for Shortcuts<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// Handles are often addresses, whose low bits say little.
#[inline]
fn place_of(handle: u64) -> usize {
    (handle.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BITS)) as usize
}

impl<T> Shortcuts<T> {
    pub const fn new() -> Self {
        Self([const { (AtomicU64::new(0), AtomicPtr::new(ptr::null_mut())) }; 1 << BITS])
    }

    pub fn add(&self, handle: impl Handle, object: &T) {
        let handle = handle.as_raw();
        let (key, pointer) = &self.0[place_of(handle)];
        if key.compare_exchange(0, CLAIMED, Acquire, Relaxed).is_ok() {
            pointer.store(ptr::from_ref(object).cast_mut(), Relaxed);
            key.store(handle, Release);
        }
    }

    pub fn remove(&self, handle: impl Handle) {
        let handle = handle.as_raw();
        let (key, _) = &self.0[place_of(handle)];
        if key.load(Relaxed) == handle {
            key.store(0, Release);
        }
    }

    /// The handle is not null.
    #[inline]
    pub fn get(&self, handle: impl Handle) -> Option<*const T> {
        let handle = handle.as_raw();
        let (key, pointer) = &self.0[place_of(handle)];
        (key.load(Acquire) == handle).then(|| pointer.load(Relaxed).cast_const())
    }
}

#[cfg(test)]
mod tests {
    use ash::vk::Buffer;

    use super::*;

    #[test]
    fn a_handle_whose_place_is_taken_disturbs_nothing() {
        let rival = (2..).find(|&it| place_of(it) == place_of(1)).unwrap();
        let ([first, rival], objects) = ([1, rival].map(Buffer::from_raw), [7, 9]);
        let shortcuts = Shortcuts::new();
        let both = || [first, rival].map(|handle| shortcuts.get(handle));
        shortcuts.add(first, &objects[0]);
        shortcuts.add(rival, &objects[1]);
        shortcuts.remove(rival);
        assert_eq!(both(), [Some(&raw const objects[0]), None]);
        shortcuts.remove(first);
        shortcuts.add(rival, &objects[1]);
        assert_eq!(both(), [None, Some(&raw const objects[1])]);
    }
}
