//! The argument types of commands.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use bytemuck::NoUninit;

use crate::memory::subrange;
use crate::{Buffer, Image, Result, SampledImage, Sampler};

/// A [`Buffer`], or a [`Slot`] that stands for one. A dispatch also takes an [`Image`], a
/// [`Sampler`], a [`SampledImage`] or [`Null`].
pub trait Argument: Refer {}

impl<T: Refer + ?Sized> Argument for T {}

/// Leaves a binding empty, which needs [`Features::NULL_DESCRIPTORS`](crate::Features). A kernel
/// reads zeros from it, and its writes are dropped.
#[derive(Clone, Copy, Debug)]
pub struct Null;

/// Seals [`Argument`]: this trait cannot be named outside the crate.
pub trait Refer {
    /// The range of memory that it is, or else what it is instead.
    fn reference(&self) -> Result<Reference<'_>, Opaque<'_>>;
}

impl Refer for Buffer {
    fn reference(&self) -> Result<Reference<'_>, Opaque<'_>> {
        Ok(Reference::Buffer(self))
    }
}

impl Refer for Slot {
    fn reference(&self) -> Result<Reference<'_>, Opaque<'_>> {
        Ok(Reference::Slot(self))
    }
}

impl Refer for Image {
    fn reference(&self) -> Result<Reference<'_>, Opaque<'_>> {
        Err(Opaque { image: Some(self), sampler: None })
    }
}

impl Refer for Sampler {
    fn reference(&self) -> Result<Reference<'_>, Opaque<'_>> {
        Err(Opaque { image: None, sampler: Some(self) })
    }
}

impl Refer for SampledImage {
    fn reference(&self) -> Result<Reference<'_>, Opaque<'_>> {
        Err(Opaque { image: Some(&self.image), sampler: Some(&self.sampler) })
    }
}

impl Refer for Null {
    fn reference(&self) -> Result<Reference<'_>, Opaque<'_>> {
        Err(Opaque { image: None, sampler: None })
    }
}

impl<T: Refer + ?Sized> Refer for &T {
    fn reference(&self) -> Result<Reference<'_>, Opaque<'_>> {
        T::reference(self)
    }
}

/// An argument that is no range of memory. With neither part, it is [`Null`].
#[derive(Clone, Copy)]
pub struct Opaque<'a> {
    pub(super) image: Option<&'a Image>,
    pub(super) sampler: Option<&'a Sampler>,
}

impl fmt::Debug for Opaque<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.image, self.sampler) {
            (Some(image), Some(_)) => write!(formatter, "{image:?} with a sampler"),
            (Some(image), None) => image.fmt(formatter),
            (None, Some(sampler)) => write!(formatter, "Sampler({sampler})"),
            (None, None) => Null.fmt(formatter),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Reference<'a> {
    Buffer(&'a Buffer),
    Slot(&'a Slot),
}

impl Reference<'_> {
    pub(super) fn offset(&self) -> u64 {
        match self {
            Self::Buffer(buffer) => buffer.offset,
            Self::Slot(slot) => slot.offset,
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        match self {
            Self::Buffer(buffer) => buffer.bytes(),
            Self::Slot(slot) => slot.bytes,
        }
    }

    /// Whether the two ranges overlap under every binding table.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let is_same = match (self, other) {
            (Self::Buffer(one), Self::Buffer(other)) => {
                Arc::ptr_eq(&one.allocation, &other.allocation)
            }
            (Self::Slot(one), Self::Slot(other)) => one.index == other.index,
            _ => false,
        };
        let end = |it: &Self| it.offset() + it.bytes();
        is_same && self.offset().max(other.offset()) < end(self).min(end(other))
    }
}

impl fmt::Debug for Reference<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Buffer(buffer) => buffer.fmt(formatter),
            Self::Slot(slot) => slot.fmt(formatter),
        }
    }
}

/// A placeholder for a range of a buffer that is supplied at each execution.
/// [`Commands::slot`](crate::Commands::slot) creates one.
#[derive(Clone, Copy)]
pub struct Slot {
    pub(super) list: u64,
    pub(super) index: u32,
    pub(super) offset: u64,
    pub(super) bytes: u64,
}

impl Slot {
    /// The slot's position in the binding table.
    pub fn index(&self) -> usize {
        self.index as usize
    }

    /// The slot's size in bytes.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Returns a byte range of the slot.
    pub fn slice(&self, range: impl RangeBounds<u64>) -> Result<Self> {
        let range = subrange(range, self.bytes)?;
        Ok(Self { offset: self.offset + range.start, bytes: range.end - range.start, ..*self })
    }
}

impl fmt::Debug for Slot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Slot({}, {} bytes at {})", self.index, self.bytes, self.offset)
    }
}

/// The number of workgroups in a dispatch. It converts from a `u32`, `[u32; 2]` or `[u32; 3]`.
#[derive(Clone, Copy, Debug)]
pub struct Grid<'a>(pub(super) Groups<'a>);

#[derive(Clone, Copy, Debug)]
pub(super) enum Groups<'a> {
    Direct([u32; 3]),
    Indirect(Result<Reference<'a>, Opaque<'a>>),
}

impl<'a> Grid<'a> {
    /// Reads the grid from the three `u32` at the start of `counts` when the dispatch runs.
    ///
    /// If they exceed the device's [limit](crate::Limits::grid), a WGSL kernel does not run.
    pub fn indirect(counts: &'a dyn Argument) -> Self {
        Self(Groups::Indirect(counts.reference()))
    }
}

impl From<u32> for Grid<'_> {
    fn from(x: u32) -> Self {
        [x, 1, 1].into()
    }
}

impl From<[u32; 2]> for Grid<'_> {
    fn from([x, y]: [u32; 2]) -> Self {
        [x, y, 1].into()
    }
}

impl From<[u32; 3]> for Grid<'_> {
    fn from(groups: [u32; 3]) -> Self {
        Self(Groups::Direct(groups))
    }
}

/// A dispatch's constants: any [`bytemuck::NoUninit`] value or slice. Pass `&()` for none.
pub trait AsBytes: Plain {
    /// Returns the value's bytes.
    fn as_bytes(&self) -> &[u8];
}

/// Seals [`AsBytes`], so that constants are the same bytes each time they are read.
pub trait Plain {}

impl<T: NoUninit> Plain for T {}

impl<T: NoUninit> Plain for [T] {}

impl<T: NoUninit> AsBytes for T {
    fn as_bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }
}

impl<T: NoUninit> AsBytes for [T] {
    fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// A value that a buffer can be filled with: a number or an array of 1, 2 or 4 bytes.
pub trait Pattern: NoUninit + DividesWord {}

impl<T: NoUninit + DividesWord> Pattern for T {}

/// Seals [`Pattern`]: this trait cannot be named outside the crate.
pub trait DividesWord {}

macro_rules! patterns {
    ($($pattern:ty),*) => {$(impl DividesWord for $pattern {})*};
}

patterns!(u8, i8, u16, i16, u32, i32, f32, [u8; 1], [u8; 2], [u8; 4]);
