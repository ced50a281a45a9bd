//! Two ways to read the interpreter's memory: a slow one that cannot fault, and a fast one.

use std::{ptr, slice};

use bytemuck::Pod;

use crate::copy_readable;

pub trait Memory {
    fn read<T: Pod>(&self, address: usize) -> Option<T>;

    /// Lends `length` bytes to `visit`.
    fn with_bytes<T>(
        &self,
        address: usize,
        length: usize,
        visit: impl FnOnce(&[u8]) -> T,
    ) -> Option<T>;
}

/// Reads by way of the operating system, which refuses a bad address.
pub struct Checked;

impl Checked {
    /// A longer length is taken for a sign that the layout is wrong.
    const MAX_BYTES: usize = 16 << 20;
}

impl Memory for Checked {
    fn read<T: Pod>(&self, address: usize) -> Option<T> {
        self.with_bytes(address, size_of::<T>(), bytemuck::pod_read_unaligned)
    }

    fn with_bytes<T>(
        &self,
        address: usize,
        length: usize,
        visit: impl FnOnce(&[u8]) -> T,
    ) -> Option<T> {
        let mut bytes = (length <= Self::MAX_BYTES).then(|| vec![0; length])?;
        let copied = copy_readable(ptr::with_exposed_provenance(address), &mut bytes).ok()?;
        (copied == length).then(|| visit(&bytes))
    }
}

/// Reads in place.
pub struct Direct(());

impl Direct {
    /// # Safety
    ///
    /// It is given only addresses of live objects that no other thread changes.
    pub unsafe fn new() -> Self {
        Self(())
    }
}

impl Memory for Direct {
    #[inline]
    fn read<T: Pod>(&self, address: usize) -> Option<T> {
        // SAFETY: see `new`.
        Some(unsafe { ptr::with_exposed_provenance::<T>(address).read_unaligned() })
    }

    #[inline]
    fn with_bytes<T>(
        &self,
        address: usize,
        length: usize,
        visit: impl FnOnce(&[u8]) -> T,
    ) -> Option<T> {
        // SAFETY: see `new`.
        Some(visit(unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), length) }))
    }
}
