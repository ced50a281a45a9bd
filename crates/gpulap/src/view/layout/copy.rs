//! Copies between layouts of one shape.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::{Layout, MAX_DIMENSIONS};

impl Layout {
    /// Whether two elements may share a position. There can be false positives.
    pub(crate) fn overlaps_itself(&self) -> bool {
        let moving = self.parts().filter(|&(size, _)| size > 1);
        let mut moving: SmallVec<[_; MAX_DIMENSIONS]> =
            moving.map(|(size, stride)| (stride.unsigned_abs(), size)).collect();
        moving.sort_unstable();
        let clear = |reach, &(stride, size): &(u64, u64)| {
            (stride > reach).then(|| reach + stride * (size - 1))
        };
        !self.is_empty() && moving.iter().try_fold(0, clear).is_none()
    }

    /// Merges a copy's layouts into as few dimensions as possible, in the target's order.
    ///
    /// A single element has no dimensions, and an empty copy has one.
    pub(crate) fn merge(source: &Self, target: &Self) -> (Self, Self) {
        debug_assert_eq!(source.shape(), target.shape());
        if target.is_empty() {
            let empty = Self::from_parts(0, [(0, 1)].into_iter());
            return (empty, empty);
        }
        let mut source = *source;
        let mut target = *target;
        let mut parts = SmallVec::<[_; MAX_DIMENSIONS]>::new();
        for d in 0..target.dimensions {
            if target.strides[d] < 0 {
                (source, target) = (source.flipped(d), target.flipped(d));
            }
            if target.shape[d] > 1 {
                parts.push((target.shape[d], [source.strides[d], target.strides[d]]));
            }
        }
        parts.sort_by_key(|&(_, [_, target_stride])| Reverse(target_stride));
        parts.dedup_by(|&mut (size, strides), outer| {
            let continues =
                strides.map(|stride| stride.checked_mul(size as i64)) == outer.1.map(Some);
            if continues {
                *outer = (outer.0 * size, strides);
            }
            continues
        });
        let side = |offset, side: usize| {
            Self::from_parts(offset, parts.iter().map(|&(size, strides)| (size, strides[side])))
        };
        (side(source.offset, 0), side(target.offset, 1))
    }

    /// Cuts a copy between merged layouts into contiguous runs of one length. Returns that length,
    /// and where each run begins in the source and in the target.
    pub(crate) fn runs(
        source: &Self,
        target: &Self,
    ) -> (u64, impl Iterator<Item = (u64, u64)> + use<>) {
        let is_dense = source.strides().last() == Some(&1) && target.strides().last() == Some(&1);
        let outer = target.dimensions - usize::from(is_dense);
        (target.shape()[outer..].iter().product(), Self::starts(*source, *target, outer))
    }

    /// The positions on both sides for each index into the first `outer` dimensions.
    fn starts(source: Self, target: Self, outer: usize) -> impl Iterator<Item = (u64, u64)> {
        let count = if target.is_empty() { 0 } else { target.shape[..outer].iter().product() };
        let mut index = [0; MAX_DIMENSIONS];
        let mut next = (source.offset as i64, target.offset as i64);
        (0..count).map(move |_: u64| {
            let start = (next.0 as u64, next.1 as u64);
            for d in (0..outer).rev() {
                let steps = if index[d] + 1 < target.shape[d] as i64 { 1 } else { -index[d] };
                index[d] += steps;
                next = (next.0 + steps * source.strides[d], next.1 + steps * target.strides[d]);
                if steps == 1 {
                    break;
                }
            }
            start
        })
    }

    /// Panics unless each layout's extent is within its slice.
    pub(crate) fn copy_on_host<T: Copy>(source: &[T], from: &Self, target: &mut [T], to: &Self) {
        let (from, to) = Self::merge(from, to);
        let (length, to_stride) = to.parts().next_back().unwrap_or((1, 1));
        let from_stride = from.strides().last().copied().unwrap_or(1);
        for (read, write) in Self::starts(from, to, to.dimensions.saturating_sub(1)) {
            if (from_stride, to_stride) == (1, 1) {
                let row = &source[read as usize..][..length as usize];
                target[write as usize..][..row.len()].copy_from_slice(row);
            } else {
                for i in 0..length as i64 {
                    target[(write as i64 + i * to_stride) as usize] =
                        source[(read as i64 + i * from_stride) as usize];
                }
            }
        }
    }
}
