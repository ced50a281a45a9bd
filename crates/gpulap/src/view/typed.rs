//! A buffer seen as a multidimensional array.

use std::marker::PhantomData;
use std::ops::Range;
use std::{any, fmt};

use bytemuck::Pod;

use crate::{Buffer, Device, Layout, Result};

/// A buffer seen as an array of `T`, with a [`Layout`]. Views that are made from it share its
/// memory.
///
/// ```
/// # fn main() -> gpulap::Result<()> {
/// let queue = gpulap::Device::open("default")?.queue();
/// let image = queue.upload(&[1_u8, 2, 3, 4, 5, 6])?.view::<u8>(&[2, 3])?;
/// let mirrored_right = image.crop(1, 1..3)?.flip(1)?;
/// assert_eq!(queue.read_view(&mirrored_right)?, [3, 2, 6, 5]);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct View<T> {
    buffer: Buffer,
    layout: Layout,
    element: PhantomData<fn() -> T>,
}

impl Buffer {
    /// Views the start of the buffer as a row-major array of this shape.
    pub fn view<T: Pod>(&self, shape: &[u64]) -> Result<View<T>> {
        View::new(self, Layout::contiguous(shape)?)
    }
}

impl Device {
    /// Allocates a buffer in device memory, and views it as a row-major array of this shape.
    pub fn view<T: Pod>(&self, shape: &[u64]) -> Result<View<T>> {
        let layout = Layout::contiguous(shape)?;
        View::new(&self.buffer(layout.len().saturating_mul(size_of::<T>() as u64))?, layout)
    }
}

impl<T: Pod> View<T> {
    /// Views the elements of `buffer` that `layout` selects.
    pub fn new(buffer: &Buffer, layout: Layout) -> Result<Self> {
        let name = any::type_name::<T>();
        let size = size_of::<T>() as u64;
        ensure!(size > 0, InvalidArgument, "{name} has no bytes to view");
        ensure_within(&layout, buffer.bytes() / size, format_args!("{buffer:?}, as {name},"))?;
        Ok(Self { buffer: buffer.clone(), layout, element: PhantomData })
    }

    /// Returns the view's buffer.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Returns the layout of the elements in the buffer.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The view's length in each dimension.
    pub fn shape(&self) -> &[u64] {
        self.layout.shape()
    }

    /// Restricts a dimension to a range.
    pub fn crop(&self, dimension: usize, range: Range<u64>) -> Result<Self> {
        Ok(self.with(self.layout.crop(dimension, range)?))
    }

    /// Selects one index of a dimension, and removes that dimension.
    pub fn slice(&self, dimension: usize, index: u64) -> Result<Self> {
        Ok(self.with(self.layout.slice(dimension, index)?))
    }

    /// Selects every `step`th index of a dimension.
    pub fn step(&self, dimension: usize, step: u64) -> Result<Self> {
        Ok(self.with(self.layout.step(dimension, step)?))
    }

    /// Reverses a dimension.
    pub fn flip(&self, dimension: usize) -> Result<Self> {
        Ok(self.with(self.layout.flip(dimension)?))
    }

    /// Swaps two dimensions.
    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        Ok(self.with(self.layout.transpose(a, b)?))
    }

    /// Returns the slice of the buffer from the lowest element to the highest.
    pub(super) fn extent(&self) -> Buffer {
        let Range { start, end } = self.layout.extent();
        let size = size_of::<T>() as u64;
        if self.layout.is_empty() {
            self.buffer.part(0, 0)
        } else {
            self.buffer.part(start * size, (end - start) * size)
        }
    }

    fn with(&self, layout: Layout) -> Self {
        Self { buffer: self.buffer.clone(), layout, element: PhantomData }
    }
}

impl<T> fmt::Debug for View<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "View<{}>({:?}, {:?})", any::type_name::<T>(), self.buffer, self.layout)
    }
}

/// Rejects a layout that reaches past the `elements` of `what`.
pub(super) fn ensure_within(
    layout: &Layout,
    elements: u64,
    what: fmt::Arguments<'_>,
) -> Result<()> {
    let end = layout.extent().end;
    ensure!(
        layout.is_empty() || end <= elements,
        InvalidArgument,
        "{layout:?} reaches {end} elements, and {what} has {elements}"
    );
    Ok(())
}

/// Rejects a copy whose result would not be defined.
pub(super) fn ensure_copyable(source: &Layout, target: &Layout) -> Result<()> {
    let from = source.shape();
    let to = target.shape();
    ensure!(from == to, InvalidArgument, "cannot copy the shape {from:?} to the shape {to:?}");
    ensure!(
        target.is_empty() || !target.overlaps_itself(),
        InvalidArgument,
        "cannot copy to {target:?}, which may have one element in several places"
    );
    Ok(())
}
