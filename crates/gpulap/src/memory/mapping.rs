//! Host mappings of buffers.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;
use std::{any, fmt};

use bytemuck::Pod;

use super::allocation::MapMode;
use super::{Allocation, Backing};
use crate::{Buffer, Memory, Result};

/// A read-only mapping of a buffer. While it lives, the device cannot use any part of the buffer.
pub struct Mapped<'a, T> {
    allocation: &'a Allocation,
    _backing: Arc<Backing>,
    mode: MapMode,
    elements: NonNull<[T]>,
}

/// A writable mapping of a buffer. While it lives, nothing else can use any part of the buffer.
pub struct MappedMut<'a, T>(Mapped<'a, T>, PhantomData<&'a mut T>);

// SAFETY: a mapping acts as a borrowed slice, and may be released on any thread.
unsafe impl<T: Send + Sync> Send for Mapped<'_, T> {}
// SAFETY: a shared mapping only reads.
unsafe impl<T: Sync> Sync for Mapped<'_, T> {}

impl<'a, T: Pod> Mapped<'a, T> {
    fn new(buffer: &'a Buffer, mode: MapMode) -> Result<Self> {
        ensure!(
            buffer.memory() != Memory::Device,
            InvalidArgument,
            "{buffer:?} is in device memory, which cannot be mapped; use Queue::read and \
             Queue::write, or upload or readback memory"
        );
        let count = buffer.count::<T>()?;
        let allocation = &*buffer.allocation;
        let backing = allocation.map(mode)?;
        let base = backing.native.mapping();
        let none = NonNull::slice_from_raw_parts(NonNull::dangling(), 0);
        // From here on, an error drops `mapped`, which releases the mapping.
        let mut mapped = Self { allocation, _backing: backing, mode, elements: none };
        let base = base.ok_or_else(|| error!(Driver, "the driver has not mapped {buffer:?}"))?;
        // SAFETY: the buffer lies within the backing, all of which is mapped.
        let start = unsafe { base.add(buffer.offset as usize) }.cast::<T>();
        let name = any::type_name::<T>();
        let alignment = align_of::<T>();
        let is_aligned = start.is_aligned();
        ensure!(
            is_aligned,
            InvalidArgument,
            "{buffer:?} is not aligned for {name}, to {alignment}"
        );
        mapped.elements = NonNull::slice_from_raw_parts(start, count);
        Ok(mapped)
    }
}

impl<T> Deref for Mapped<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the backing is kept, any bytes are a valid `T`, and the mapping excludes writers.
        unsafe { self.elements.as_ref() }
    }
}

impl<T> Deref for MappedMut<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for MappedMut<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for reading, and a writable mapping excludes readers too.
        unsafe { self.0.elements.as_mut() }
    }
}

impl<T> Drop for Mapped<'_, T> {
    fn drop(&mut self) {
        self.allocation.unmap(self.mode);
    }
}

impl<T: fmt::Debug> fmt::Debug for Mapped<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(formatter)
    }
}

impl<T: fmt::Debug> fmt::Debug for MappedMut<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Buffer {
    /// Maps the buffer for reading. It must be in upload or readback memory.
    ///
    /// This fails with [`ErrorKind::Busy`](crate::ErrorKind::Busy) while any operation that uses
    /// any part of the buffer has not ended. Submitting one while the buffer is mapped fails
    /// likewise.
    pub fn map<T: Pod>(&self) -> Result<Mapped<'_, T>> {
        Mapped::new(self, MapMode { writes: false, by_host_function: false })
    }

    /// Like [`Self::map`], for writing. No other mapping may exist.
    pub fn map_mut<T: Pod>(&self) -> Result<MappedMut<'_, T>> {
        Ok(MappedMut(
            Mapped::new(self, MapMode { writes: true, by_host_function: false })?,
            PhantomData,
        ))
    }

    /// Returns the buffer's length in elements of `T`. Fails if that is not a whole number.
    pub(crate) fn count<T>(&self) -> Result<usize> {
        let size = size_of::<T>() as u64;
        let count = self.bytes().checked_div(size).filter(|count| count * size == self.bytes());
        count.and_then(|count| count.try_into().ok()).ok_or_else(|| {
            let name = any::type_name::<T>();
            error!(
                InvalidArgument,
                "{self:?} does not hold a whole number of {name}, of {size} bytes"
            )
        })
    }
}

/// The context that a [host function](crate::Queue::call) receives.
///
/// It can map buffers that later operations already use. Those operations wait for the mapping.
///
/// ```
/// # let device = gpulap::Device::open("default")?;
/// # let queue = device.queue();
/// let buffer = device.buffer_in(gpulap::Memory::Upload, 4)?;
/// let shared = buffer.clone();
/// let produce = move |host: &gpulap::Host| host.map_mut(&shared).map(|mut it| it[0] = 5_u32);
/// queue.call(produce).submit()?;
/// assert_eq!(queue.read::<u32>(&buffer)?, [5]);
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Host;

impl Host {
    /// Maps a buffer for reading. Fails if an operation that uses the buffer is running.
    pub fn map<'a, T: Pod>(&'a self, buffer: &'a Buffer) -> Result<Mapped<'a, T>> {
        Mapped::new(buffer, MapMode { writes: false, by_host_function: true })
    }

    /// Like [`Self::map`], for writing.
    pub fn map_mut<'a, T: Pod>(&'a self, buffer: &'a Buffer) -> Result<MappedMut<'a, T>> {
        Ok(MappedMut(
            Mapped::new(buffer, MapMode { writes: true, by_host_function: true })?,
            PhantomData,
        ))
    }
}
