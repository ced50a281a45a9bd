//! A handle to a range of memory.

use std::any::Any;
use std::fmt;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use super::{Allocation, Backing};
use crate::{ExternalMemory, Memory, Result};

/// A range of memory that a device can use.
///
/// Clones and [slices](Self::slice) share the memory. The memory is freed when they have all been
/// dropped and no work is using it, or by [`Queue::free`](crate::Queue::free). A new buffer's
/// contents are unspecified.
///
/// ```
/// # let device = gpulap::Device::open("default")?;
/// # let queue = device.queue();
/// let results = device.buffer_in(gpulap::Memory::Readback, 12)?;
/// results.map_mut::<u32>()?.copy_from_slice(&[1, 2, 3]);
/// queue.fill(&results.slice(4..)?, 0_u32).wait()?;
/// assert_eq!(*results.map::<u32>()?, [1, 0, 0]);
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone)]
pub struct Buffer {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) offset: u64,
    bytes: u64,
}

impl Buffer {
    pub(crate) fn whole(allocation: Arc<Allocation>) -> Self {
        Self { offset: 0, bytes: allocation.bytes, allocation }
    }

    /// Creates a buffer over the first `bytes` of memory that nothing else uses.
    pub(crate) fn over(backing: Arc<Backing>, bytes: u64) -> Self {
        Self::whole(Allocation::new(backing, bytes, None, None))
    }

    /// Returns the buffer's size in bytes.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Returns the kind of memory that the buffer is in.
    pub fn memory(&self) -> Memory {
        self.allocation.memory
    }

    /// Returns a byte range of the buffer, which shares its memory.
    pub fn slice(&self, range: impl RangeBounds<u64>) -> Result<Self> {
        let range = subrange(range, self.bytes)?;
        Ok(self.part(range.start, range.end - range.start))
    }

    /// Like [`Self::slice`], for a range that is known to be valid.
    pub(crate) fn part(&self, offset: u64, bytes: u64) -> Self {
        Self { allocation: Arc::clone(&self.allocation), offset: self.offset + offset, bytes }
    }

    /// Returns the device address of the buffer's first byte.
    ///
    /// A kernel's address parameters take the buffer itself. Use this for an address that is stored
    /// in memory, and [retain](crate::Commands::retain) the buffer in the commands that use it.
    pub fn address(&self) -> Result<u64> {
        self.allocation.backing()?;
        ensure!(
            self.allocation.address != 0,
            Unsupported,
            "{self:?} has no address; that needs the feature device_addresses"
        );
        Ok(self.allocation.address + self.offset)
    }

    /// Returns the buffer's name, if it has been given one.
    pub fn name(&self) -> Option<String> {
        self.allocation.name()
    }

    /// Names the buffer and all its slices, for debuggers and in errors.
    pub fn set_name(&self, name: impl Into<String>) {
        self.allocation.set_name(name.into());
    }

    /// Exports the memory for another device or process. The buffer must be a whole [exportable
    /// buffer](crate::Device::exportable_buffer).
    pub fn export(&self) -> Result<ExternalMemory> {
        self.ensure_whole("exported")?;
        let backing = self.allocation.backing()?;
        let device = backing.heap.native().capabilities().uuid;
        Ok(ExternalMemory::new(backing.native.export()?, self.bytes, device))
    }

    pub(crate) fn ensure_whole(&self, done: &str) -> Result<()> {
        let is_whole = self.bytes == self.allocation.bytes;
        ensure!(
            is_whole,
            InvalidArgument,
            "{self:?} is a slice; only all of a buffer can be {done}"
        );
        Ok(())
    }

    /// Fails unless a source of `bytes` has the size of this buffer.
    pub(crate) fn ensure_takes(&self, source: fmt::Arguments<'_>, bytes: u64) -> Result<()> {
        ensure_same_length(source, bytes, self, self.bytes)
    }

    pub(crate) fn ensure_on(&self, device_id: u64) -> Result<()> {
        ensure!(
            self.allocation.device_id == device_id,
            InvalidArgument,
            "{self:?} belongs to another device; copy or share it through a DeviceGroup"
        );
        Ok(())
    }

    /// Calls `look` with the driver's buffer, if that is a `T`. `api` is for the error.
    pub(crate) fn with_native<T: Any, R>(
        &self,
        api: &str,
        look: impl FnOnce(&T) -> R,
    ) -> Result<R> {
        let backing = self.allocation.backing()?;
        let native = (&*backing.native as &dyn Any).downcast_ref();
        native.map(look).ok_or_else(|| error!(InvalidArgument, "{self:?} is not {api}'s"))
    }

    /// Ends the runtime's use of a buffer that the caller owns.
    pub(crate) fn detach_if(&self, is_wrapped: bool) -> Result<()> {
        ensure!(
            is_wrapped,
            InvalidArgument,
            "{self:?} is the runtime's own, and cannot be detached"
        );
        self.allocation.detach().map(drop)
    }
}

pub(crate) fn ensure_same_length(
    source: fmt::Arguments<'_>,
    source_bytes: u64,
    target: &dyn fmt::Debug,
    target_bytes: u64,
) -> Result<()> {
    ensure!(
        source_bytes == target_bytes,
        InvalidArgument,
        "cannot copy {source} to {target:?}; slice the longer to the other's length"
    );
    Ok(())
}

/// Resolves `range`, and checks that it lies within `0..length`.
pub(crate) fn subrange(range: impl RangeBounds<u64>, length: u64) -> Result<Range<u64>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => u128::from(start),
        Bound::Excluded(&start) => u128::from(start) + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => u128::from(end) + 1,
        Bound::Excluded(&end) => end.into(),
        Bound::Unbounded => length.into(),
    };
    let fits = start <= end && end <= length.into();
    ensure!(fits, InvalidArgument, "the range {start}..{end} does not lie within {length} bytes");
    Ok(start as u64..end as u64)
}

impl fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name().map(|name| format!("{name:?}, ")).unwrap_or_default();
        write!(formatter, "Buffer({name}{} bytes", self.bytes)?;
        if self.bytes != self.allocation.bytes {
            write!(formatter, " at {}", self.offset)?;
        }
        formatter.write_str(")")
    }
}
