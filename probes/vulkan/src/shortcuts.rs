//! Finds an object by its handle in one cache line, with no lock and no thread-local storage.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use ash::vk::Handle;

const BITS: u32 = 10;

/// Remembers a few hundred pointers. One whose place is taken is not remembered.
///
/// Only a thread that has an object to itself may add or remove its handle.
pub struct Shortcuts<T>([(AtomicU64, AtomicPtr<T>); 1 << BITS]);

/// Picks one of `1 << bits` places. Handles are often addresses, whose low bits say little.
#[inline]
pub fn place_of(handle: u64, bits: u32) -> usize {
    (handle.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - bits)) as usize
}

impl<T> Shortcuts<T> {
    pub const fn new() -> Self {
        Self([const { (AtomicU64::new(0), AtomicPtr::new(ptr::null_mut())) }; 1 << BITS])
    }

    pub fn add(&self, handle: impl Handle, object: &T) {
        let handle = handle.as_raw();
        let (key, pointer) = &self.0[place_of(handle, BITS)];
        if key.compare_exchange(0, handle, Acquire, Relaxed).is_ok() {
            pointer.store(ptr::from_ref(object).cast_mut(), Relaxed);
        }
    }

    pub fn remove(&self, handle: impl Handle) {
        let handle = handle.as_raw();
        let (key, _) = &self.0[place_of(handle, BITS)];
        if key.load(Relaxed) == handle {
            key.store(0, Release);
        }
    }

    /// The handle is not null.
    #[inline]
    pub fn get(&self, handle: impl Handle) -> Option<*const T> {
        let handle = handle.as_raw();
        let (key, pointer) = &self.0[place_of(handle, BITS)];
        (key.load(Relaxed) == handle).then(|| pointer.load(Relaxed).cast_const())
    }
}

#[cfg(test)]
mod tests {
    use ash::vk::Buffer;

    use super::*;

    #[test]
    fn a_handle_whose_place_is_taken_disturbs_nothing() {
        let rival = (2..).find(|&it| place_of(it, BITS) == place_of(1, BITS)).unwrap();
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
