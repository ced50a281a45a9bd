//! Memory, cut into parts that each have one type.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;

use fixedbitset::FixedBitSet;
use gpulap::{Result, Scalar};
use gpulap_image::View;

use super::floats::{Float, bits_at, set_bits_at};
use super::fractions::Fractions;
use crate::Workload;
use crate::blob::{Blob, windows};

/// Where the type of a [`BufferPart`] came from. It prints as one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TypeSource {
    /// The workload sets it.
    Given,
    /// The kernel declares it, or loads and stores it so.
    Code,
    /// A CUDA kernel's C++ signature declares it.
    Signature,
    /// It was inferred from the values.
    Values,
    /// The type is unknown, so the bytes are compared exactly.
    Unknown,
}

impl fmt::Display for TypeSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The elements of one type in an input, and how many of them the baseline writes. An input has
/// several if it holds structures, or if several pointers lead into it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BufferPart {
    /// The input.
    pub index: usize,
    /// Where it begins there, in bytes.
    pub offset: u64,
    /// The type that it is compared as.
    pub element: Scalar,
    /// Where that type came from.
    pub source: TypeSource,
    /// How many elements it has.
    pub elements: u64,
    /// How many of those the baseline is known to write.
    pub written: u64,
}

/// Such as `64 of 65536 f32 elements of output 1`, or else `input 0+512 as f16`.
impl fmt::Display for BufferPart {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { index, offset, element, source, elements, written } = *self;
        let place = if offset > 0 { format!("{index}+{offset}") } else { index.to_string() };
        match written {
            0 => write!(formatter, "input {place} as {element}")?,
            _ => write!(formatter, "{written} of {elements} {element} elements of output {place}")?,
        }
        formatter.write_str(match source {
            TypeSource::Given | TypeSource::Code => "",
            TypeSource::Signature => " (type from the signature)",
            TypeSource::Values => " (type inferred from the values)",
            TypeSource::Unknown => " (type unknown, so compared exactly)",
        })
    }
}

/// The checks' own form of a [`BufferPart`]. Every byte of an input is in exactly one part.
/// Elements are counted from the start of its range, and those beyond the length of a bit set are
/// not in it.
pub(super) struct Part {
    pub index: usize,
    pub memory: usize,
    /// Where it is in that memory.
    pub range: Range<u64>,
    pub element: Scalar,
    pub source: TypeSource,
    /// The view of its input, if that is an image.
    pub view: Option<View>,
    /// The elements that are its own, if it shares the range with parts of other types.
    pub members: Option<FixedBitSet>,
    /// The elements that the baseline reads on the given inputs, if that is known.
    pub read: Option<FixedBitSet>,
    /// The elements that the baseline is known to write.
    pub written: FixedBitSet,
    /// The elements on which the baseline's outputs do not depend, and which are given garbage.
    pub poisoned: FixedBitSet,
    /// A binding or a pointer that the baseline may write through leads to its start.
    pub may_be_output: bool,
    /// It differs between runs of the baseline by more than rounding, and so cannot be compared.
    pub is_unstable: Cell<bool>,
}

/// A piece of a part that is small enough to be held in memory.
pub(super) struct Window {
    /// Its position among the part's windows.
    pub number: usize,
    pub bytes: Range<u64>,
    pub elements: Range<usize>,
}

impl Part {
    pub fn float(&self) -> Option<Float> {
        Float::of(self.element)
    }

    pub fn fractions(&self) -> Option<Fractions> {
        Fractions::of(self.view?.format)
    }

    pub fn size(&self) -> usize {
        self.element.bytes()
    }

    /// How many elements its range has room for.
    pub fn length(&self) -> usize {
        (self.range.end - self.range.start) as usize / self.size()
    }

    #[inline]
    pub fn has(&self, element: usize) -> bool {
        self.members.as_ref().is_none_or(|members| members.contains(element))
    }

    pub fn all(&self) -> FixedBitSet {
        self.members.clone().unwrap_or_else(|| {
            let mut all = FixedBitSet::with_capacity(self.length());
            all.insert_range(..);
            all
        })
    }

    pub fn windows(&self) -> impl Iterator<Item = Window> + use<> {
        let start = self.range.start;
        let size = self.size() as u64;
        windows(self.range.clone()).enumerate().map(move |(number, bytes)| {
            let elements =
                ((bytes.start - start) / size) as usize..((bytes.end - start) / size) as usize;
            Window { number, bytes, elements }
        })
    }

    /// Whether the baseline may read a window. In a large part, a window that it did not read on
    /// the given inputs is assumed not to matter, which saves varying the whole of a cache or
    /// table.
    pub fn may_read(&self, window: &Window) -> bool {
        window.bytes == self.range || self.read.as_ref().is_none_or(|read| window.intersects(read))
    }

    /// Calls `visit` with the number and the bits of each element in the windows that are `wanted`.
    pub fn visit(
        &self,
        memories: &[Blob],
        wanted: impl Fn(&Window) -> bool,
        mut visit: impl FnMut(usize, u64),
    ) -> Result<()> {
        for window in self.windows().filter(wanted) {
            let bytes = memories[self.memory].read(window.bytes)?;
            for (position, element) in window.elements.enumerate().filter(|it| self.has(it.1)) {
                visit(element, bits_at(&bytes, self.size(), position));
            }
        }
        Ok(())
    }

    /// Like [`Self::visit`], and sets each element to what `edit` returns.
    pub fn edit(
        &self,
        memories: &mut [Blob],
        wanted: impl Fn(&Window) -> bool,
        mut edit: impl FnMut(usize, u64) -> u64,
    ) -> Result<()> {
        let blob = &mut memories[self.memory];
        let size = self.size();
        for window in self.windows().filter(wanted) {
            let mut bytes = blob.read(window.bytes.clone())?.into_owned();
            for (position, element) in window.elements.enumerate().filter(|it| self.has(it.1)) {
                let bits = edit(element, bits_at(&bytes, size, position));
                set_bits_at(&mut bytes, size, position, bits);
            }
            blob.write(window.bytes.start, &bytes)?;
        }
        Ok(())
    }

    /// Calls `visit` with the number of each element that differs between two states of memory,
    /// and with its bits in each.
    pub fn visit_differences(
        &self,
        [old, new]: [&[Blob]; 2],
        mut visit: impl FnMut(usize, u64, u64),
    ) -> Result<()> {
        for window in self.windows() {
            let pair = old[self.memory].differing(&new[self.memory], window.bytes)?;
            let Some([old, new]) = pair else { continue };
            for (position, element) in window.elements.enumerate() {
                let old = bits_at(&old, self.size(), position);
                let new = bits_at(&new, self.size(), position);
                if old != new && self.has(element) {
                    visit(element, old, new);
                }
            }
        }
        Ok(())
    }

    /// The elements that differ between two states of memory.
    pub fn changed(&self, states: [&[Blob]; 2]) -> Result<FixedBitSet> {
        let mut changed = FixedBitSet::new();
        self.visit_differences(states, |element, _, _| {
            changed.grow(self.length());
            changed.insert(element);
        })?;
        Ok(changed)
    }

    pub fn describe(&self, workload: &Workload) -> BufferPart {
        let elements = self.members.as_ref().map_or(self.length(), |it| it.count_ones(..));
        BufferPart {
            index: self.index,
            offset: self.range.start - workload.locate(self.index).1.start,
            element: self.element,
            source: self.source,
            elements: elements as u64,
            written: self.written.count_ones(..) as u64,
        }
    }
}

impl Window {
    /// Whether any of its elements is in a set.
    pub fn intersects(&self, set: &FixedBitSet) -> bool {
        let Range { start, end } = self.elements;
        start < set.len() && set.contains_any_in_range(start..end.min(set.len()))
    }
}
