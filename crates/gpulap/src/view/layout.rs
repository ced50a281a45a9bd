//! Where the elements of an N-dimensional view are.

mod copy;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::Range;

use crate::Result;

const MAX_DIMENSIONS: usize = 8;

/// Where the elements of an array of up to 8 dimensions are, counted in elements.
///
/// The element at `index` is at `offset + Σ index[d] × strides[d]`. Every such position, and the
/// number of elements, is from 0 to `i64::MAX`, so no arithmetic on a layout overflows.
///
/// ```
/// let columns = gpulap::Layout::contiguous(&[2, 3])?.transpose(0, 1)?;
/// assert_eq!((columns.shape(), columns.strides()), (&[3, 2][..], &[1, 3][..]));
/// assert!(!columns.is_contiguous());
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Layout {
    offset: u64,
    dimensions: usize,
    /// The shape and the strides are zero beyond `dimensions`.
    shape: [u64; MAX_DIMENSIONS],
    strides: [i64; MAX_DIMENSIONS],
}

impl Layout {
    /// Creates a row-major layout without gaps, starting at position 0.
    pub fn contiguous(shape: &[u64]) -> Result<Self> {
        check_shape(shape)?;
        let stride = |d: usize| shape[d + 1..].iter().map(|&size| size.max(1) as i64).product();
        Ok(Self::from_parts(0, (0..shape.len()).map(|d| (shape[d], stride(d)))))
    }

    /// Creates a layout with any strides. A stride may be negative, or 0 to repeat elements.
    pub fn strided(offset: u64, shape: &[u64], strides: &[i64]) -> Result<Self> {
        check_shape(shape)?;
        ensure!(
            shape.len() == strides.len(),
            InvalidArgument,
            "the shape {shape:?} and the strides {strides:?} differ in their dimensions"
        );
        let layout = Self::from_parts(offset, shape.iter().copied().zip(strides.iter().copied()));
        let (lowest, highest) = layout.bounds();
        ensure!(
            lowest >= 0 && highest <= i64::MAX.into(),
            InvalidArgument,
            "{layout:?} reaches from element {lowest} to {highest}; keep it from 0 to {}",
            i64::MAX
        );
        Ok(layout)
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[u64] {
        &self.shape[..self.dimensions]
    }

    /// How far apart neighbours are in each dimension.
    pub fn strides(&self) -> &[i64] {
        &self.strides[..self.dimensions]
    }

    /// The position of the element whose indices are all 0.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Returns the number of elements, which is 1 if there are no dimensions.
    pub fn len(&self) -> u64 {
        self.shape().iter().product()
    }

    /// Whether the layout has no elements.
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// Whether the elements are in row-major order without gaps.
    pub fn is_contiguous(&self) -> bool {
        let mut moving = self.parts().rev().filter(|&(size, _)| size != 1);
        let next = |inner: i64, (size, stride)| (stride == inner).then(|| inner * size as i64);
        self.is_empty() || moving.try_fold(1, next).is_some()
    }

    /// Returns the range of positions that the elements span, or `0..0` if there are none.
    pub fn extent(&self) -> Range<u64> {
        let (lowest, highest) = self.bounds();
        if self.is_empty() { 0..0 } else { lowest as u64..highest as u64 + 1 }
    }

    /// Restricts a dimension to a range.
    pub fn crop(&self, dimension: usize, range: Range<u64>) -> Result<Self> {
        let size = self.size(dimension)?;
        ensure!(
            range.start <= range.end && range.end <= size,
            InvalidArgument,
            "{range:?} is not within dimension {dimension} of the shape {:?}",
            self.shape()
        );
        let mut cropped =
            if range.is_empty() { *self } else { self.advanced(dimension, range.start) };
        cropped.shape[dimension] = range.end - range.start;
        Ok(cropped)
    }

    /// Selects one index of a dimension, and removes that dimension.
    pub fn slice(&self, dimension: usize, index: u64) -> Result<Self> {
        ensure!(
            index < self.size(dimension)?,
            InvalidArgument,
            "{index} is not within dimension {dimension} of the shape {:?}",
            self.shape()
        );
        let others = self.parts().take(dimension).chain(self.parts().skip(dimension + 1));
        Ok(Self::from_parts(self.advanced(dimension, index).offset, others))
    }

    /// Selects the indices 0, `step`, 2 × `step` and so on of a dimension.
    pub fn step(&self, dimension: usize, step: u64) -> Result<Self> {
        let size = self.size(dimension)?;
        ensure!(step > 0, InvalidArgument, "a step is 1 or more; `flip` reverses a dimension");
        let mut stepped = *self;
        stepped.shape[dimension] = size.div_ceil(step);
        if step < size {
            stepped.strides[dimension] *= step as i64;
        }
        Ok(stepped)
    }

    /// Reverses a dimension.
    pub fn flip(&self, dimension: usize) -> Result<Self> {
        self.size(dimension).map(|_| self.flipped(dimension))
    }

    /// Swaps two dimensions.
    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        self.size(a.max(b))?;
        let mut transposed = *self;
        transposed.shape.swap(a, b);
        transposed.strides.swap(a, b);
        Ok(transposed)
    }

    fn from_parts(offset: u64, parts: impl Iterator<Item = (u64, i64)>) -> Self {
        let mut layout = Self { offset, dimensions: 0, shape: [0; _], strides: [0; _] };
        for part in parts {
            (layout.shape[layout.dimensions], layout.strides[layout.dimensions]) = part;
            layout.dimensions += 1;
        }
        layout
    }

    /// The size and stride of each dimension.
    fn parts(&self) -> impl DoubleEndedIterator<Item = (u64, i64)> {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    fn size(&self, dimension: usize) -> Result<u64> {
        let missing =
            || error!(InvalidArgument, "the shape {:?} has no dimension {dimension}", self.shape());
        self.shape().get(dimension).copied().ok_or_else(missing)
    }

    /// The layout's lowest and highest positions, with an empty dimension taken as one of size 1.
    fn bounds(&self) -> (i128, i128) {
        self.parts().fold(
            (self.offset.into(), self.offset.into()),
            |(low, high), (size, stride)| {
                let reach = i128::from(size.saturating_sub(1)) * i128::from(stride);
                (low + reach.min(0), high + reach.max(0))
            },
        )
    }

    fn advanced(&self, dimension: usize, index: u64) -> Self {
        let offset = self.offset as i64 + index as i64 * self.strides[dimension];
        Self { offset: offset as u64, ..*self }
    }

    fn flipped(&self, dimension: usize) -> Self {
        let last @ 1.. = self.shape[dimension].saturating_sub(1) else { return *self };
        let mut flipped = self.advanced(dimension, last);
        flipped.strides[dimension] *= -1;
        flipped
    }
}

fn check_shape(shape: &[u64]) -> Result<()> {
    ensure!(
        shape.len() <= MAX_DIMENSIONS,
        InvalidArgument,
        "the shape {shape:?} has more than {MAX_DIMENSIONS} dimensions"
    );
    let times = |count: i64, &size: &u64| count.checked_mul(size.max(1).try_into().ok()?);
    let fits = shape.iter().try_fold(1, times).is_some();
    ensure!(fits, InvalidArgument, "the shape {shape:?} has more than {} elements", i64::MAX);
    Ok(())
}

impl fmt::Debug for Layout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offset = self.offset;
        let shape = self.shape();
        let strides = self.strides();
        write!(formatter, "Layout {{ offset: {offset}, shape: {shape:?}, strides: {strides:?} }}")
    }
}
