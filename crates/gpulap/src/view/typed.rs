//! A buffer seen as an array of several dimensions.

use std::marker::PhantomData;
use std::ops::Range;
use std::{any, fmt};

use bytemuck::Pod;

use crate::{Buffer, Device, Layout, Result};

/// A buffer seen as an array of `T`, with a [`Layout`]. Views that are made from it share its memory.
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
    /// It, or its first part, as an array of this shape whose last dimension is contiguous.
    pub fn view<T: Pod>(&self, shape: &[u64]) -> Result<View<T>> {
        View::new(self, Layout::contiguous(shape)?)
    }
}

impl Device {
    /// A new buffer in device memory, as an array of this shape whose last dimension is contiguous.
    pub fn view<T: Pod>(&self, shape: &[u64]) -> Result<View<T>> {
        let layout = Layout::contiguous(shape)?;
        View::new(&self.buffer(layout.len().saturating_mul(size_of::<T>() as u64))?, layout)
    }
}

impl<T: Pod> View<T> {
    /// The elements of `buffer` that `layout` picks.
    pub fn new(buffer: &Buffer, layout: Layout) -> Result<Self> {
        let (name, size) = (any::type_name::<T>(), size_of::<T>() as u64);
        ensure!(size > 0, InvalidArgument, "{name} has no bytes to view");
        ensure_within(&layout, buffer.bytes() / size, format_args!("{buffer:?}, as {name},"))?;
        Ok(Self { buffer: buffer.clone(), layout, element: PhantomData })
    }

    /// The buffer that it lies in.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Where its elements are in that buffer.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Its length in each dimension.
    pub fn shape(&self) -> &[u64] {
        self.layout.shape()
    }

    /// A range of one dimension.
    pub fn crop(&self, dimension: usize, range: Range<u64>) -> Result<Self> {
        Ok(self.with(self.layout.crop(dimension, range)?))
    }

    /// One position in a dimension, which it then lacks.
    pub fn slice(&self, dimension: usize, index: u64) -> Result<Self> {
        Ok(self.with(self.layout.slice(dimension, index)?))
    }

    /// Every `step`th position in a dimension.
    pub fn step(&self, dimension: usize, step: u64) -> Result<Self> {
        Ok(self.with(self.layout.step(dimension, step)?))
    }

    /// With one dimension backwards.
    pub fn flip(&self, dimension: usize) -> Result<Self> {
        Ok(self.with(self.layout.flip(dimension)?))
    }

    /// With two dimensions exchanged.
    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        Ok(self.with(self.layout.transpose(a, b)?))
    }

    /// The bytes from its lowest element to its highest.
    pub(super) fn extent(&self) -> Buffer {
        let (Range { start, end }, size) = (self.layout.extent(), size_of::<T>() as u64);
        match self.layout.is_empty() {
            true => self.buffer.part(0, 0),
            false => self.buffer.part(start * size, (end - start) * size),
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

/// Refuses a layout that reaches past the `elements` of `what`.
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

/// Refuses a copy whose result would not be defined.
pub(super) fn ensure_copyable(source: &Layout, target: &Layout) -> Result<()> {
    let (from, to) = (source.shape(), target.shape());
    ensure!(from == to, InvalidArgument, "cannot copy the shape {from:?} to the shape {to:?}");
    ensure!(
        target.is_empty() || !target.overlaps_itself(),
        InvalidArgument,
        "cannot copy to {target:?}, which may have one element in several places"
    );
    Ok(())
}
