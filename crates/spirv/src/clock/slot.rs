//! The device memory in which one dispatch leaves its clock readings.
//!
//! A cell holds two 64-bit numbers that only ever rise: the complement of the earliest start, and
//! the latest end. So zero means empty for both. Every subgroup updates one cell of its slot. A
//! large grid gets many cells, 256 bytes apart, because atomics on neighbouring addresses queue up
//! in a few slices of the cache, which more than doubled the time of a large grid of short
//! workgroups. To waste no memory between the cells, slots are the columns of a *sheet* of cells.

use spirv::Op;

use crate::builder::{Builder, Value};

/// The size and alignment of a cell. A handle keeps its slot's shape in the bits below.
pub const CELL_BYTES: u64 = 16;

/// The distance between the cells of one slot.
const ROW_BYTES: u64 = 256;

/// The size of a sheet.
pub const SHEET_BYTES: u64 = ROW_BYTES * MAX_CELLS as u64;

pub(super) const START_OFFSET: i64 = 0;
pub(super) const END_OFFSET: i64 = 8;

/// A handle's bits that hold the base-4 logarithm of its number of cells.
const SIZE_MASK: u64 = 0b11;
const MAX_SIZE: u8 = 3;
pub(super) const MAX_CELLS: u32 = 1 << (2 * MAX_SIZE);

/// The flag that makes every workgroup read the start time, as it must if ids do not start at 0.
pub(super) const BASED: u64 = 1 << 2;

/// The kernel also writes its grid, to the cell beside the first in the column before.
pub(super) const WRITES_GRID: u64 = 1 << 3;

/// How many subgroups share a cell before the slot gets more.
const SUBGROUPS_PER_CELL: u64 = 16;

/// What kind of slot a dispatch needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotShape {
    size: u8,
    flags: u8,
}

impl SlotShape {
    /// For a grid that the host knows. `based` means that its first group is not (0, 0, 0).
    #[inline]
    pub fn direct(groups: [u32; 3], subgroups_per_group: u32, based: bool) -> Self {
        let groups = groups.iter().fold(1, |all: u64, &axis| all.saturating_mul(axis.into()));
        let subgroups = groups.saturating_mul(subgroups_per_group.into());
        // Cells are chosen by group, so more cells than groups would stay empty.
        let cells = subgroups.div_ceil(SUBGROUPS_PER_CELL).min(groups).clamp(1, MAX_CELLS.into());
        let size = cells.next_power_of_two().ilog2().div_ceil(2) as u8;
        Self { size, flags: if based { BASED as u8 } else { 0 } }
    }

    /// For a grid that is in device memory: the kernel reports it.
    pub fn indirect() -> Self {
        Self { size: MAX_SIZE, flags: WRITES_GRID as u8 }
    }

    /// Adapts the shape to a device that starts groups in any order: each must read the start.
    pub fn unordered(self) -> Self {
        Self { flags: self.flags | BASED as u8, ..self }
    }

    /// Reduces the shape to a few cells, which is as exact but slower for a large grid.
    pub fn narrowed(self) -> Self {
        Self { size: self.size.min(1), ..self }
    }

    fn cells(self) -> u32 {
        1 << (2 * self.size)
    }
}

/// Hands out the slots of one sheet, column by column.
#[derive(Clone, Copy, Debug)]
pub struct Sheet {
    address: u64,
    /// Counted down the first column, then down the next.
    used_cells: u32,
}

impl Sheet {
    /// [`SHEET_BYTES`] at a device address. They must be aligned to [`CELL_BYTES`], and zero.
    pub fn at(address: u64) -> Self {
        debug_assert!(address.is_multiple_of(CELL_BYTES));
        Self { address, used_cells: 0 }
    }

    /// A new slot, if there is room for it.
    #[inline]
    pub fn add(&mut self, shape: SlotShape) -> Option<Slot> {
        // `next_multiple_of` would divide.
        let mut first = (self.used_cells + shape.cells() - 1) & !(shape.cells() - 1);
        if u64::from(shape.flags) & WRITES_GRID != 0 {
            first += MAX_CELLS;
        }
        let column = u64::from(first / MAX_CELLS);
        let row = u64::from(first % MAX_CELLS);
        (column < ROW_BYTES / CELL_BYTES).then(|| {
            self.used_cells = first + shape.cells();
            let address = self.address + row * ROW_BYTES + column * CELL_BYTES;
            Slot(address | u64::from(shape.size | shape.flags))
        })
    }
}

/// A slot's address, with its shape in the low bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u64);

impl Slot {
    /// What an instrumented kernel takes as a push constant, and the resolve kernel in its table.
    pub fn handle(self) -> u64 {
        self.0
    }

    /// The one-cell slot to which the kernel writes its grid, if it does.
    pub fn grid(self) -> Option<Self> {
        (self.0 & WRITES_GRID != 0).then(|| Self((self.0 & !(CELL_BYTES - 1)) - CELL_BYTES))
    }

    /// The same slot in a copy of its sheet.
    pub fn moved(self, from: u64, to: u64) -> Self {
        Self(self.0 - from + to)
    }
}

/// A slot reduced to its two numbers: one entry of the resolve kernel's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading(pub [u64; 2]);

impl Reading {
    /// The first and last clock readings, or `None` if no invocation ran.
    pub fn ticks(self) -> Option<[u64; 2]> {
        let [start, end] = self.0;
        (self.0 != [0; 2]).then_some([if start == 0 { 0 } else { !start }, end])
    }

    /// What a [`Slot::grid`] holds, or `None` if no invocation ran.
    pub fn groups(self) -> Option<[u32; 3]> {
        let [xy, z] = self.0;
        (xy != 0).then_some([xy as u32, (xy >> 32) as u32, z as u32])
    }
}

/// Emits the address of a handle's first cell, and its number of cells less one.
pub(super) fn unpack(builder: &mut Builder, handle: Value) -> (Value, Value) {
    let first_cell = builder.with_constant(Op::BitwiseAnd, handle, !(CELL_BYTES - 1));
    let low = builder.convert(handle, 32);
    let size = builder.with_constant(Op::BitwiseAnd, low, SIZE_MASK);
    let one = builder.u32(1);
    let shift = builder.binary(Op::IAdd, size, size);
    let cells = builder.binary(Op::ShiftLeftLogical, one, shift);
    (first_cell, builder.binary(Op::ISub, cells, one))
}

/// Emits the address of the cell with a 32-bit `index`.
pub(super) fn cell(builder: &mut Builder, first_cell: Value, index: Value) -> Value {
    let offset = builder.with_constant(Op::IMul, index, ROW_BYTES);
    let offset = builder.convert(offset, 64);
    builder.binary(Op::IAdd, first_cell, offset)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_slot_grows_with_its_grid_up_to_a_limit() {
        let cells = |groups, subgroups| SlotShape::direct(groups, subgroups, false).cells();
        assert_eq!(cells([0, 1, 1], 8), 1);
        assert_eq!(cells([1, 1, 1], 1024), 1);
        assert_eq!(cells([4, 2, 1], 8), 4);
        assert_eq!(cells([u32::MAX; 3], 32), MAX_CELLS);
    }

    fn addresses(slot: Slot) -> impl Iterator<Item = u64> {
        let rows = 0..1 << (2 * (slot.0 & SIZE_MASK));
        rows.map(move |row| (slot.0 & !(CELL_BYTES - 1)) + row * ROW_BYTES)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn slots_and_grids_stay_in_their_sheet_and_apart(
            groups in prop::collection::vec(prop::option::weighted(0.9, 1..40_u32), 1..200),
            narrow: bool,
        ) {
            const ADDRESS: u64 = 0x7010;
            let mut sheet = Sheet::at(ADDRESS);
            let mut seen = HashSet::new();
            for groups in groups {
                let direct = |groups| SlotShape::direct([groups, 1, 1], 16, true);
                let shape = groups.map_or(SlotShape::indirect(), direct);
                let slot = sheet.add(if narrow { shape.narrowed() } else { shape });
                prop_assert!(slot.is_some() || !seen.is_empty());
                let slots = slot.into_iter().chain(slot.and_then(Slot::grid));
                for address in slots.flat_map(addresses) {
                    prop_assert!((ADDRESS..ADDRESS + SHEET_BYTES).contains(&address));
                    prop_assert!(seen.insert(address));
                }
            }
        }
    }

    #[test]
    fn an_untouched_slot_has_no_reading() {
        assert_eq!(Reading([0, 0]).ticks(), None);
        assert_eq!(Reading([!5, 9]).ticks(), Some([5, 9]));
        assert_eq!(Reading([0, 9]).ticks(), Some([0, 9]));
    }
}
