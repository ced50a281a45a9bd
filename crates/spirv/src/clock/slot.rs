//! The device memory in which one dispatch leaves its clock readings.
//!
//! A slot is a row of cells. Every subgroup updates one, so a large grid gets many: atomics on a
//! single address would queue up. A cell holds two 64-bit numbers that only ever rise: the
//! complement of the earliest start, and the latest end. So zero means empty for both.

use spirv::Op;

use crate::builder::{Builder, Value};

/// The distance between cells, and the alignment of a slot. Handles keep flags in the bits below.
pub const CELL_BYTES: u64 = 32;

pub(super) const START_OFFSET: i64 = 0;
pub(super) const END_OFFSET: i64 = 8;

/// A handle's bits that hold the base-4 logarithm of its number of cells.
const WIDTH_MASK: u64 = 0b111;
const MAX_WIDTH: u8 = 3;
pub(super) const MAX_CELLS: u32 = 1 << (2 * MAX_WIDTH);

/// Group ids do not begin at zero, so no group knows that it is among the first.
pub(super) const BASED: u64 = 1 << 3;

/// The kernel also writes its grid, to the cell before the first.
pub(super) const WRITES_GRID: u64 = 1 << 4;

/// How many subgroups share a cell before the slot is made wider.
const SUBGROUPS_PER_CELL: u64 = 64;

/// What kind of slot a dispatch needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotShape {
    width: u8,
    flags: u8,
}

impl SlotShape {
    /// For a grid that the host knows. `based` means that its first group is not (0, 0, 0).
    pub fn direct(groups: [u32; 3], subgroups_per_group: u32, based: bool) -> Self {
        let groups = groups.iter().fold(1, |all: u64, &axis| all.saturating_mul(axis.into()));
        let subgroups = groups.saturating_mul(subgroups_per_group.into());
        // Cells are chosen by group, so more cells than groups would stay empty.
        let cells = subgroups.div_ceil(SUBGROUPS_PER_CELL).min(groups).clamp(1, MAX_CELLS.into());
        let width = cells.next_power_of_two().ilog2().div_ceil(2) as u8;
        Self { width, flags: if based { BASED as u8 } else { 0 } }
    }

    /// For a grid that is in device memory: the kernel reports it.
    pub fn indirect() -> Self {
        Self { width: MAX_WIDTH, flags: WRITES_GRID as u8 }
    }

    /// The same with few cells: as exact, but slower for a large grid.
    pub fn narrowed(self) -> Self {
        Self { width: self.width.min(1), ..self }
    }

    /// The device memory that it takes.
    pub fn bytes(self) -> u64 {
        self.grid_bytes() + (CELL_BYTES << (2 * self.width))
    }

    fn grid_bytes(self) -> u64 {
        if u64::from(self.flags) & WRITES_GRID != 0 { CELL_BYTES } else { 0 }
    }

    /// A slot at a device address. The memory must be aligned to [`CELL_BYTES`], and zero.
    pub fn at(self, address: u64) -> Slot {
        debug_assert!(address.is_multiple_of(CELL_BYTES));
        Slot((address + self.grid_bytes()) | u64::from(self.width | self.flags))
    }
}

/// A slot's address, with its shape in the low bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u64);

impl Slot {
    /// What an instrumented kernel takes as a push constant, and the harvest kernel in its table.
    pub fn handle(self) -> u64 {
        self.0
    }

    /// The one-cell slot to which the kernel writes its grid, if it does.
    pub fn grid(self) -> Option<Self> {
        (self.0 & WRITES_GRID != 0).then(|| Self((self.0 & !(CELL_BYTES - 1)) - CELL_BYTES))
    }

    /// The same slot in a copy of its memory.
    pub fn moved(self, from: u64, to: u64) -> Self {
        Self(self.0 - from + to)
    }
}

/// A slot reduced to its two numbers: one entry of the harvest kernel's table.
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
    let width = builder.with_constant(Op::BitwiseAnd, low, WIDTH_MASK);
    let (one, shift) = (builder.u32(1), builder.binary(Op::IAdd, width, width));
    let cells = builder.binary(Op::ShiftLeftLogical, one, shift);
    (first_cell, builder.binary(Op::ISub, cells, one))
}

/// Emits the address of the cell with a 32-bit `index`.
pub(super) fn cell(builder: &mut Builder, first_cell: Value, index: Value) -> Value {
    let offset = builder.with_constant(Op::IMul, index, CELL_BYTES);
    let offset = builder.convert(offset, 64);
    builder.binary(Op::IAdd, first_cell, offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_grows_with_its_grid_up_to_a_limit() {
        let cells = |groups, subgroups| SlotShape::direct(groups, subgroups, false).bytes() / 32;
        assert_eq!(cells([0, 1, 1], 8), 1);
        assert_eq!(cells([1, 1, 1], 1024), 1);
        assert_eq!(cells([4, 4, 1], 8), 4);
        assert_eq!(cells([u32::MAX; 3], 32), u64::from(MAX_CELLS));
    }

    #[test]
    fn an_indirect_slot_keeps_its_grid_inside_its_own_memory() {
        let slot = SlotShape::indirect().at(0x1000);
        assert_eq!(slot.grid().map(Slot::handle), Some(0x1000));
        assert_eq!(slot.moved(0x1000, 0x8000).grid().map(Slot::handle), Some(0x8000));
        assert_eq!(SlotShape::direct([1; 3], 1, true).at(0x1000).grid(), None);
    }

    #[test]
    fn an_untouched_slot_has_no_reading() {
        assert_eq!(Reading([0, 0]).ticks(), None);
        assert_eq!(Reading([!5, 9]).ticks(), Some([5, 9]));
        assert_eq!(Reading([0, 9]).ticks(), Some([0, 9]));
    }
}
