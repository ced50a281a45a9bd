//! Reads `pNext` chains, and edits copies of them.
//!
//! A program's chain is constant, and may hold structures that are newer than this layer. To change
//! one link, all links before it must be copied. Unknown structures have an unknown size, so they
//! are copied by a system call, which cannot fault.

use std::ffi::c_void;
use std::{io, iter, ptr};

use ash::vk::{self, TaggedStructure};
use gpulap_probe_common::copy_readable;

/// More than any structure that extends a call which the layer edits.
const NODE_WORDS: usize = 128;

/// The links of a chain.
///
/// # Safety
///
/// `next` is null or a valid chain, which outlives the iterator.
pub unsafe fn links(
    next: *const c_void,
) -> impl Iterator<Item = *const vk::BaseInStructure<'static>> {
    let non_null = |link: *const vk::BaseInStructure<'static>| (!link.is_null()).then_some(link);
    // SAFETY: every link begins like a `BaseInStructure`.
    iter::successors(non_null(next.cast()), move |&link| non_null(unsafe { (*link).p_next }))
}

/// The first link of type `T`.
///
/// # Safety
///
/// As for [`links`], for as long as the result is used.
pub unsafe fn find<'a, T: TaggedStructure>(next: *const c_void) -> Option<&'a T> {
    // SAFETY: a link is of the type that it says.
    unsafe {
        links(next).find(|&link| (*link).s_type == T::STRUCTURE_TYPE).map(|link| &*link.cast())
    }
}

/// A chain whose first links are ours, and whose rest is still the program's.
pub struct ChainCopy {
    /// Raw, as the links point to each other.
    nodes: Vec<*mut [u64; NODE_WORDS]>,
    rest: *const c_void,
}

impl ChainCopy {
    /// # Safety
    ///
    /// `next` is null or a valid chain, which outlives the copy.
    pub unsafe fn new(next: *const c_void) -> Self {
        Self { nodes: Vec::new(), rest: next }
    }

    /// What to put in `pNext`, once all edits are made.
    pub fn head(&self) -> *const c_void {
        self.nodes.first().map_or(self.rest, |&node| node.cast_const().cast())
    }

    /// Our copy of the link of type `T`, if the chain has one.
    pub fn edit<T: TaggedStructure>(&mut self) -> io::Result<Option<&mut T>> {
        // SAFETY: the rest is valid (see `new`), and our nodes are valid links before it.
        let is_wanted =
            |link: *const vk::BaseInStructure<'_>| unsafe { (*link).s_type } == T::STRUCTURE_TYPE;
        // SAFETY: as above.
        let Some(position) = unsafe { links(self.head()) }.position(is_wanted) else {
            return Ok(None);
        };
        while self.nodes.len() <= position {
            self.copy_next()?;
        }
        const { assert!(size_of::<T>() <= size_of::<[u64; NODE_WORDS]>()) };
        // SAFETY: the node holds a whole `T`, and is borrowed with `self`.
        Ok(Some(unsafe { &mut *self.nodes[position].cast() }))
    }

    /// Our copy of the link of type `T`, which is added at the front if the chain has none.
    pub fn edit_or_add<T: TaggedStructure + Default>(&mut self) -> io::Result<&mut T> {
        if self.edit::<T>()?.is_none() {
            let node = Box::into_raw(Box::new([0; NODE_WORDS]));
            let head = self.head();
            // SAFETY: the node is large enough for a `T` (see `edit`), which is a link.
            unsafe {
                node.cast::<T>().write(T::default());
                link_to(node, head);
            }
            self.nodes.insert(0, node);
        }
        self.edit()?.ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn copy_next(&mut self) -> io::Result<()> {
        let mut bytes = [[0; 8]; NODE_WORDS];
        let copied = copy_readable(self.rest.cast(), bytes.as_flattened_mut())?;
        if copied < size_of::<vk::BaseInStructure<'_>>() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let node = Box::into_raw(Box::new(bytes.map(u64::from_ne_bytes)));
        // SAFETY: both are our nodes, and each begins like a `BaseInStructure`.
        unsafe {
            self.rest = (*node.cast::<vk::BaseInStructure<'_>>()).p_next.cast();
            self.nodes.last().inspect(|&&last| link_to(last, node.cast()));
        }
        self.nodes.push(node);
        Ok(())
    }
}

/// # Safety
///
/// `node` is valid for writes.
unsafe fn link_to(node: *mut [u64; NODE_WORDS], next: *const c_void) {
    // SAFETY: a node is larger than a `BaseInStructure`, and as aligned.
    unsafe { ptr::write(&raw mut (*node.cast::<vk::BaseInStructure<'_>>()).p_next, next.cast()) };
}

impl Drop for ChainCopy {
    fn drop(&mut self) {
        // SAFETY: each came from `Box::into_raw`, once.
        self.nodes.drain(..).for_each(|node| drop(unsafe { Box::from_raw(node) }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(C)]
    struct FromTheFuture {
        s_type: vk::StructureType,
        p_next: *const c_void,
        payload: [u32; 100],
    }

    #[test]
    fn an_edit_behind_an_unknown_link_leaves_the_original_alone() {
        let last = vk::PhysicalDeviceVulkan13Features::default();
        let mut known = vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
        known.p_next = (&raw const last).cast_mut().cast();
        let s_type = vk::StructureType::from_raw(1_999_999_000);
        let unknown =
            FromTheFuture { s_type, p_next: (&raw const known).cast(), payload: [7; 100] };

        // SAFETY: the chain is valid, and outlives the copy.
        let mut copy = unsafe { ChainCopy::new((&raw const unknown).cast()) };
        copy.edit::<vk::PhysicalDeviceVulkan12Features<'_>>().unwrap().unwrap().host_query_reset =
            1;
        copy.edit_or_add::<vk::PhysicalDeviceShaderClockFeaturesKHR<'_>>().unwrap();

        // SAFETY: the copy is a valid chain, whose second link is a `FromTheFuture`.
        unsafe {
            let links: Vec<_> = links(copy.head()).collect();
            assert_eq!(links.len(), 4);
            assert_eq!((*links[1].cast::<FromTheFuture>()).payload, [7; 100]);
            assert_eq!(links[3], (&raw const last).cast());
            let edited = find::<vk::PhysicalDeviceVulkan12Features<'_>>(copy.head()).unwrap();
            assert_eq!((edited.timeline_semaphore, edited.host_query_reset), (1, 1));
        }
        assert_eq!((known.host_query_reset, unknown.p_next), (0, (&raw const known).cast()));
    }
}
