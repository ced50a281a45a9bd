//! Copies between views on the device, with a few plain copies if possible, or else a kernel.

use bytemuck::{NoUninit, Pod};
use smallvec::SmallVec;

use super::typed::ensure_copyable;
use crate::commands::{Action, Range, Resource};
use crate::device_core::BuiltIn;
use crate::{Access, AsBytes, Commands, Layout, Operation, Queue, Result, View};

/// A copy of up to this many contiguous runs is made of plain copies.
const FEW_RUNS: u64 = 32;

/// A copy whose runs have at least this size is made of plain copies too.
const LONG_RUN_BYTES: u64 = 64 << 10;

/// This constant and the next two must match `strided_copy.wgsl`.
const KERNEL_AXES: usize = 6;
const GROUP_SIZE: u64 = 256;
const MAX_REACH_BYTES: u64 = 1 << 31;

/// Every device allows this many workgroups on an axis. Larger copies loop in the kernel.
const MAX_GROUPS: u64 = 65_535;

/// The resource and the byte offset of a layout's element 0.
#[derive(Clone, Copy)]
struct Base(Resource, u64);

#[derive(Clone, Copy)]
struct Axis {
    length: u64,
    /// The strides of the source and the target, in bytes.
    strides: [i64; 2],
}

/// A copy in bytes, which no longer depends on the type of its elements.
#[derive(Clone)]
struct Region {
    resources: [Resource; 2],
    /// The byte offsets of the first element in the source and the target.
    offsets: [u64; 2],
    /// The axes, outermost first. None has a length of 1.
    axes: SmallVec<[Axis; 9]>,
    /// What the kernel copies at a time: 1, 2 or 4 bytes.
    unit: u64,
}

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Constants {
    /// Each axis's length and its strides in units, innermost first.
    axes: [[u32; 4]; KERNEL_AXES],
    offsets: [u32; 2],
    units: u32,
    unit_bytes: u32,
}

impl Region {
    /// The layouts must be merged, and have contiguous runs of `run` elements.
    fn new(bases: [Base; 2], layouts: [&Layout; 2], size: u64, run: u64) -> Self {
        let offsets = [0, 1].map(|side| bases[side].1 + layouts[side].offset() * size);
        let outer = layouts[0].shape().len() - usize::from(run > 1);
        let axis = |at: usize| Axis {
            length: layouts[0].shape()[at],
            strides: layouts.map(|layout| layout.strides()[at] * size.cast_signed()),
        };
        let mut axes: SmallVec<[Axis; 9]> = (0..outer).map(axis).collect();
        let strides = axes.iter().flat_map(|axis| axis.strides).map(i64::unsigned_abs);
        let all = strides.chain(offsets).fold((run * size) | 4, |all, one| all | one);
        let unit = 1 << all.trailing_zeros();
        axes.push(Axis { length: run * size / unit, strides: [unit.cast_signed(); 2] });
        axes.retain(|axis| axis.length > 1);
        Self { resources: bases.map(|base| base.0), offsets, axes, unit }
    }

    /// The bytes that one side spans.
    fn extent(&self, side: usize) -> std::ops::Range<u64> {
        let mut start = self.offsets[side];
        let mut end = self.offsets[side] + self.unit;
        for axis in &self.axes {
            let reach = (axis.length - 1) * axis.strides[side].unsigned_abs();
            if axis.strides[side] < 0 { start -= reach } else { end += reach }
        }
        start..end
    }

    /// Returns the axis to split, if one dispatch cannot do the whole copy.
    fn too_large(&self, reach: u64) -> Option<usize> {
        let axes = self.axes.iter().enumerate();
        match (0..2).find(|&side| self.extent(side).end - self.extent(side).start > reach) {
            Some(side) => {
                axes.max_by_key(|(_, it)| (it.length - 1) * it.strides[side].unsigned_abs())
            }
            None => axes.min_by_key(|(_, it)| it.length).filter(|_| self.axes.len() > KERNEL_AXES),
        }
        .map(|(position, _)| position)
    }

    fn halves(self, position: usize) -> [Self; 2] {
        let Axis { length, strides } = self.axes[position];
        [(0, length / 2), (length / 2, length - length / 2)].map(|(first, length)| {
            let mut half = self.clone();
            half.offsets = [0, 1].map(|side| {
                half.offsets[side].wrapping_add_signed(first.cast_signed() * strides[side])
            });
            half.axes[position].length = length;
            half.axes.retain(|axis| axis.length > 1);
            half
        })
    }
}

impl Commands {
    /// Copies between views of the same shape, whatever their strides.
    ///
    /// Dimensions that are contiguous in both are merged. If the views may overlap, the target gets
    /// what the source held before.
    pub fn copy_view<T: Pod>(&mut self, source: &View<T>, target: &View<T>) -> Result<()> {
        source.buffer().ensure_on(self.core.id)?;
        target.buffer().ensure_on(self.core.id)?;
        ensure_copyable(source.layout(), target.layout())?;
        if target.layout().is_empty() {
            return Ok(());
        }
        let size = size_of::<T>() as u64;
        let [from, to] = [source, target]
            .map(View::buffer)
            .map(|it| Base(self.list.resource(&it.allocation), it.offset));
        let read = source.extent();
        let written = target.extent();
        let may_overlap = from.0 == to.0
            && read.offset < written.offset + written.bytes()
            && written.offset < read.offset + read.bytes();
        if !may_overlap {
            return self.copy_layouts([from, to], [source.layout(), target.layout()], size);
        }
        let packed = Layout::contiguous(target.shape())?;
        let between = Base(Resource::Scratch, self.list.scratch(packed.len() * size, 4).start);
        self.copy_layouts([from, between], [source.layout(), &packed], size)?;
        self.copy_layouts([between, to], [&packed, target.layout()], size)
    }

    fn copy_layouts(&mut self, bases: [Base; 2], layouts: [&Layout; 2], size: u64) -> Result<()> {
        let (source, target) = Layout::merge(layouts[0], layouts[1]);
        let (run, starts) = Layout::runs(&source, &target);
        if target.len() / run > FEW_RUNS && run * size < LONG_RUN_BYTES {
            return self.copy_by_kernel(Region::new(bases, [&source, &target], size, run));
        }
        for (from, to) in starts {
            let range = |Base(resource, base), element: u64, access| Range {
                descriptor: None,
                resource,
                access,
                offset: base + element * size,
                bytes: run * size,
            };
            let ranges = [range(bases[0], from, Access::Read), range(bases[1], to, Access::Write)];
            self.list.push_transfer(Action::Copy, &ranges);
        }
        Ok(())
    }

    fn copy_by_kernel(&mut self, region: Region) -> Result<()> {
        let limits = self.core.capabilities.limits.storage;
        let alignment = limits.alignment.max(4);
        // A binding begins before the first byte and ends after the last.
        if let Some(axis) = region.too_large(limits.size.min(MAX_REACH_BYTES) - alignment - 4) {
            return region.halves(axis).into_iter().try_for_each(|half| self.copy_by_kernel(half));
        }
        let Region { resources, offsets, ref axes, unit } = region;
        let ranges = [(0, Access::Read), (1, Access::Write)].map(|(side, access)| {
            let extent = region.extent(side);
            let offset = extent.start / alignment * alignment;
            let bytes = extent.end.next_multiple_of(4) - offset;
            Range { descriptor: None, resource: resources[side], access, offset, bytes }
        });
        let units: u64 = axes.iter().map(|axis| axis.length).product();
        let mut constants = Constants {
            axes: [[1, 0, 0, 0]; KERNEL_AXES],
            offsets: [0, 1].map(|side| ((offsets[side] - ranges[side].offset) / unit) as u32),
            units: units as u32,
            unit_bytes: unit as u32,
        };
        for (words, axis) in constants.axes.iter_mut().zip(axes.iter().rev()) {
            // The kernel's sums wrap, so a negative stride is its two's complement.
            let [from, to] = axis.strides.map(|stride| (stride / unit.cast_signed()) as u32);
            *words = [axis.length as u32, from, to, 0];
        }
        let kernel =
            self.core.built_in(if unit == 4 { BuiltIn::CopyWords } else { BuiltIn::CopyBytes })?;
        let groups = [units.div_ceil(GROUP_SIZE).min(MAX_GROUPS) as u32, 1, 1];
        self.push_dispatch(&kernel, Some(groups), &ranges, constants.as_bytes(), true)
    }
}

impl Queue {
    /// Runs [`Commands::copy_view`] as one operation.
    pub fn copy_view<T: Pod>(&self, source: &View<T>, target: &View<T>) -> Operation<'_> {
        self.record(|commands| commands.copy_view(source, target))
    }
}
