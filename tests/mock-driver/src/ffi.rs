//! Vulkan's ways of passing arrays, chains and handles.
//!
//! The loader is our only caller, and the rest of the crate trusts it to follow the specification.
//! That trust is stated here once, in the types that entry points take.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{iter, slice};

use ash::vk;

/// An array parameter, which comes with a count.
#[repr(transparent)]
pub struct Array<T>(pub *const T);

impl<T> Array<T> {
    pub fn take<'a>(self, count: u32) -> &'a [T] {
        // SAFETY: the caller's array has as many elements as it says, and outlives the call.
        if count == 0 { &[] } else { unsafe { slice::from_raw_parts(self.0, count as usize) } }
    }
}

/// An array parameter that we fill. It is null when the caller only wants its length.
#[repr(transparent)]
pub struct Out<T>(pub *mut T);

impl<T> Out<T> {
    pub fn take<'a>(self, count: usize) -> &'a mut [T] {
        // SAFETY: the caller's array has as many elements as it says, and outlives the call.
        unsafe { slice::from_raw_parts_mut(self.0, count) }
    }

    /// Answers either half of an enumeration.
    pub fn list<I>(self, count: &mut u32, items: &[I], fill: impl Fn(&mut T, &I)) -> vk::Result {
        let length = items.len() as u32;
        if self.0.is_null() {
            *count = length;
        } else {
            *count = length.min(*count);
            iter::zip(self.take(*count as usize), items).for_each(|(to, from)| fill(to, from));
        }
        if *count < length { vk::Result::INCOMPLETE } else { vk::Result::SUCCESS }
    }
}

/// The `pNext` of a structure that the caller passed.
#[derive(Clone, Copy)]
pub struct Chain(pub *const c_void);

impl Chain {
    /// The first member of this type.
    pub fn find(self, kind: vk::StructureType) -> Option<*const c_void> {
        let mut member = self.0.cast::<vk::BaseInStructure>();
        // SAFETY: every member of a chain starts with its type and the next pointer.
        while let Some(header) = unsafe { member.as_ref() } {
            if header.s_type == kind {
                return Some(member.cast());
            }
            member = header.p_next;
        }
        None
    }

    pub fn get<'a, T: vk::TaggedStructure>(self) -> Option<&'a T> {
        // SAFETY: its type says what it is.
        self.find(T::STRUCTURE_TYPE).map(|member| unsafe { &*member.cast() })
    }

    /// Fills a member of a chain of outputs, if it is there.
    pub fn fill<T: vk::TaggedStructure>(self, fill: impl FnOnce(&mut T)) {
        if let Some(member) = self.find(T::STRUCTURE_TYPE) {
            // SAFETY: its type says what it is, and outputs are writable.
            fill(unsafe { &mut *member.cast_mut().cast() });
        }
    }
}

pub fn new_handle<H: vk::Handle>() -> H {
    static LAST: AtomicU64 = AtomicU64::new(0);
    H::from_raw(LAST.fetch_add(1, Ordering::Relaxed) + 1)
}

/// A handle that points to a word for the loader's use, which starts as the loader's magic number.
pub fn new_dispatchable<H: vk::Handle>() -> H {
    H::from_raw(Box::into_raw(Box::new(0x01cd_c0de_usize)) as u64)
}
