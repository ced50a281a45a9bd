//! Marks the bytes that a kernel reads and writes.
//!
//! The log has one byte of these flags for each cell of each memory.

use spirv::{BuiltIn, Op};

use super::emitter::{Emitter, Helper, Operand};
use super::find::Access;
use super::layout::Run;
use super::locate::Location;
use super::log::{CELL_SHIFT, GROUP_PAGE, ViewField};
use super::trace::StepKind;
use super::{Site, Target};
use crate::builder::Value;
use crate::reflect::{Number, NumberKind};

/// The cell was read.
pub const READ: u8 = 1 << 0;
/// The cell was written.
pub const WRITTEN: u8 = 1 << 1;
/// It was accessed as an integer, an address, or a float of none of the types below.
pub const INTEGER: u8 = 1 << 2;
/// It was accessed as a 16-bit float.
pub const F16: u8 = 1 << 3;
/// It was accessed as a bfloat16.
pub const BF16: u8 = 1 << 4;
/// It was accessed as a 32-bit float.
pub const F32: u8 = 1 << 5;
/// It was accessed as a 64-bit float.
pub const F64: u8 = 1 << 6;

/// A cell has room for the flags of this many [groups](super::Options::groups) of sites.
pub const GROUPS_PER_PAGE: u32 = u8::BITS;

/// A longer run is marked by a loop.
const MAX_UNROLLED_BYTES: u32 = 256;

/// 1, 2 or 4 bytes at a multiple of their size, whose flags are thus in one word of the log.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Piece {
    offset: u32,
    bytes: u32,
    flags: u8,
}

fn type_flag(number: Number) -> u8 {
    match (number.kind, number.bits) {
        (NumberKind::Float, 16) => F16,
        (NumberKind::Float, 32) => F32,
        (NumberKind::Float, 64) => F64,
        (NumberKind::BFloat, _) => BF16,
        _ => INTEGER,
    }
}

pub(super) fn mark(
    emitter: &mut Emitter<'_>,
    site: &Site,
    access: &Access,
    location: &Location,
    group: Option<u32>,
) {
    let Some(view) = location.view else { return };
    let mut first_cell = view.field(emitter, ViewField::FirstCell);
    if let Some(high) = location.offset_high {
        // In two steps, because a shift by 32 is undefined.
        let shift = emitter.load_once(CELL_SHIFT);
        let rest = emitter.subtract(31, shift);
        let cells = emitter.shift_left(high, rest);
        let cells = emitter.shift_left(cells, 1);
        first_cell = emitter.add(first_cell, cells);
    }
    let skipped = view.field(emitter, ViewField::OffsetInCell);
    let offset = emitter.add(location.offset, skipped);
    let mut is_valid = location.is_valid.unwrap_or_else(|| emitter.equal(0, 0));
    if let Some(group) = group {
        let page = emitter.load_once(GROUP_PAGE);
        let is_on_page = emitter.equal(page, group / GROUPS_PER_PAGE);
        is_valid = emitter.both(is_valid, is_on_page);
    }

    let direction = if site.reads { READ } else { 0 } | if site.writes { WRITTEN } else { 0 };
    let alignment = known_alignment(access);
    let mut pieces = Vec::new();
    for &run in &access.runs {
        let flags = match group {
            Some(group) => 1 << (group % GROUPS_PER_PAGE),
            None => direction | type_flag(run.number),
        };
        if access.lines.is_some() || run.bytes > MAX_UNROLLED_BYTES {
            let piece = Piece { offset: run.offset, bytes: run.scalar_bytes().min(4), flags };
            mark_lines(emitter, access, location, run, piece, [is_valid, first_cell, offset]);
            continue;
        }
        let mut at = run.offset;
        while at < run.end() {
            let fits =
                |&bytes: &u32| bytes <= alignment && at % bytes == 0 && bytes <= run.end() - at;
            let bytes = [4, 2].into_iter().find(fits).unwrap_or(1).max(run.scalar_bytes().min(4));
            pieces.push(Piece { offset: at, bytes, flags });
            at += bytes;
        }
    }
    if !pieces.is_empty() {
        mark_pieces(emitter, &pieces, [is_valid, first_cell, offset]);
    }
}

/// A power of two, up to 4, that divides every offset which the access can have.
fn known_alignment(access: &Access) -> u32 {
    if access.is_texel || access.path.target == Target::Address {
        return 1;
    }
    let mut bits = access.path.fixed_bytes() as u32 | 4;
    for step in &access.path.steps {
        if let (StepKind::Element { stride, .. }, None) = (step.kind, step.constant) {
            bits |= stride;
        }
    }
    1 << bits.trailing_zeros()
}

/// The arguments are whether to mark at all, the first cell of the view, and the offset from it.
fn mark_pieces(emitter: &mut Emitter<'_>, pieces: &[Piece], arguments: [Value; 3]) {
    let helper = Helper::MarkPieces(pieces.to_vec());
    emitter.call(helper, arguments, |emitter, [is_valid, first_cell, offset]| {
        let shift = emitter.load_once(CELL_SHIFT);
        let mut missing = emitter.builder.u32(0);
        let mut updates = Vec::new();
        for piece in pieces {
            let byte = emitter.add(offset, piece.offset);
            let cell = emitter.shift_right(byte, shift);
            let cell = emitter.add(first_cell, cell);
            let word = emitter.shift_right(cell, 2);
            let word = emitter.select(is_valid, word, 0);

            let later_cells = emitter.shift_right(piece.bytes - 1, shift);
            let spare_cells = emitter.subtract(3, later_cells);
            let spare_bits = emitter.shift_left(spare_cells, 3);
            let flags = emitter.shift_right(u32::from_le_bytes([piece.flags; 4]), spare_bits);
            let place = emitter.and(cell, 3);
            let place = emitter.shift_left(place, 3);
            let flags = emitter.shift_left(flags, place);

            // Most cells are marked already, and many invocations would contend for each.
            let known = emitter.atomic_load(word);
            let present = emitter.and(known, flags);
            let absent = emitter.xor(present, flags);
            missing = emitter.or(missing, absent);
            updates.push((word, flags));
        }
        let is_new = emitter.differ(missing, 0);
        let is_needed = emitter.both(is_valid, is_new);
        emitter.when(is_needed, |emitter| {
            for (word, flags) in updates {
                emitter.atomic(Op::AtomicOr, word, flags);
            }
        });
    });
}

/// Marks a long run, or each line of a cooperative matrix, one number at a time.
fn mark_lines(
    emitter: &mut Emitter<'_>,
    access: &Access,
    location: &Location,
    run: Run,
    piece: Piece,
    [is_valid, first_cell, offset]: [Value; 3],
) {
    let [first, step] = if access.lines.is_some_and(|lines| lines.is_per_subgroup) {
        [BuiltIn::SubgroupLocalInvocationId, BuiltIn::SubgroupSize]
            .map(|it| emitter.scalar_built_in(it))
    } else {
        [0, 1].map(|number: u32| number.value(emitter))
    };
    let per_line = run.bytes / piece.bytes;
    let count = per_line.saturating_mul(access.lines.map_or(1, |lines| lines.count));
    let count = emitter.select(is_valid, count, 0);
    let stride = location.line_stride.unwrap_or_else(|| emitter.builder.u32(0));
    let arguments = [first_cell, offset, stride, per_line.value(emitter), first, count, step];
    emitter.call(Helper::MarkLines(piece), arguments, |emitter, parameters| {
        let [first_cell, offset, stride, per_line, first, count, step] = parameters;
        let always = emitter.equal(0, 0);
        emitter.repeat([first, count, step], |emitter, number| {
            let line = emitter.divide(number, per_line);
            let line = emitter.multiply(line, stride);
            let within = emitter.remainder(number, per_line);
            let within = emitter.multiply(within, piece.bytes);
            let offset = emitter.add(offset, line);
            let offset = emitter.add(offset, within);
            mark_pieces(emitter, &[piece], [always, first_cell, offset]);
        });
    });
}
