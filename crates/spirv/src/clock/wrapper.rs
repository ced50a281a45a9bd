//! The new entry point, which reads the clock around a call of the old one:
//!
//! ```text
//! if (handle != 0 && in the first group && subgroupElect()) atomicMax(cell.start, ~clock());
//! original();
//! if (handle != 0 && subgroupElect()) atomicMax(cell.end, clock());
//! ```
//!
//! Where groups are launched in order, the first gives the start. A reading holds its subgroup up,
//! and the first group has the most time to spare. Any subgroup may be the last to finish, so all
//! give the end. If a subgroup has diverged, each part elects its own.

use spirv::{BuiltIn, MemoryModel, Op, Scope};

use super::slot::{self, BASED, CELL_BYTES, END_OFFSET, START_OFFSET, WRITES_GRID};
use super::{HandleSource, LOW_CLOCK_SLACK, Width};
use crate::builder::{Builder, Value};
use crate::module::Id;
use crate::{EntryPoint, Result};

/// NVIDIA's clock moves in steps of 32, so this many low bits never change.
const CONSTANT_CLOCK_BITS: u64 = 5;

pub(super) struct Wrapper {
    pub function: Id,
    /// The variables that the new entry point lists.
    pub interface: Vec<Id>,
}

struct Inputs<'a> {
    group: Value,
    grid: Value,
    source: &'a dyn HandleSource,
    /// The widest scope that needs no further capability.
    scope: Scope,
    width: Width,
    /// Cells are picked by the clock, not by the group's id. That spreads short groups less well,
    /// but the compiler need not keep the id in registers, of which matrix kernels have none spare.
    cell_by_clock: bool,
}

pub(super) fn wrap(
    builder: &mut Builder,
    entry: &EntryPoint<'_>,
    source: &dyn HandleSource,
    memory_model: MemoryModel,
    width: Width,
) -> Result<Wrapper> {
    let mut interface = entry.interface.to_vec();
    let inputs = Inputs {
        group: input(builder, entry, BuiltIn::WorkgroupId, &mut interface)?,
        grid: input(builder, entry, BuiltIn::NumWorkgroups, &mut interface)?,
        source,
        scope: if memory_model == MemoryModel::Vulkan { Scope::QueueFamily } else { Scope::Device },
        width,
        cell_by_clock: uses_cooperative_matrices(entry),
    };
    // From 1.4 on, an interface lists all global variables and not only inputs.
    if entry.module.version() >= (1, 4) && !interface.contains(&source.variable()) {
        interface.push(source.variable());
    }
    let function = builder.function(|builder| {
        read_start(builder, &inputs);
        let void = builder.type_id(Op::TypeVoid, &[]);
        builder.op(Op::FunctionCall, void, &[entry.function]);
        read_end(builder, &inputs);
    });
    Ok(Wrapper { function, interface })
}

fn uses_cooperative_matrices(entry: &EntryPoint<'_>) -> bool {
    let types = [Op::TypeCooperativeMatrixKHR, Op::TypeCooperativeMatrixNV];
    types.into_iter().any(|op| entry.module.all(op).next().is_some())
}

/// The entry point's own variable for a built-in, as it may have only one; or else a new one.
fn input(
    builder: &mut Builder,
    entry: &EntryPoint<'_>,
    built_in: BuiltIn,
    interface: &mut Vec<Id>,
) -> Result<Value> {
    for variable in entry.built_ins(built_in).filter(|i| i.is(Op::Variable)) {
        let id = variable.operand(1)?;
        if interface.contains(&id) {
            return Ok(Value { id, type_id: entry.module.pointee(variable)? });
        }
    }
    let variable = builder.built_in(built_in);
    interface.push(variable.id);
    Ok(variable)
}

fn read_start(builder: &mut Builder, inputs: &Inputs<'_>) {
    let handle = inputs.source.load_handle(builder);
    let [x, y, z] = builder.load_vector(inputs.group);
    let any_axis = builder.binary(Op::BitwiseOr, x, y);
    let any_axis = builder.binary(Op::BitwiseOr, any_axis, z);
    let is_first = builder.compare(Op::IEqual, any_axis, 0);
    let is_based = has_flag(builder, handle, BASED);
    let reads_start = builder.binary(Op::LogicalOr, is_first, is_based);
    builder.when(reads_start, |builder| {
        once_per_subgroup(builder, handle, |builder| {
            let now = read_clock(builder, inputs, handle);
            let complement = builder.op(Op::Not, now.type_id, &[now.id]);
            let (first_cell, cell) = own_cell(builder, inputs, handle, now);
            raise(builder, inputs, cell, START_OFFSET, complement);
            let indirect = has_flag(builder, handle, WRITES_GRID);
            builder.when(indirect, |builder| write_grid(builder, inputs, first_cell));
        });
    });
}

/// Loads everything anew, so that nothing of ours need hold a register while the kernel runs.
fn read_end(builder: &mut Builder, inputs: &Inputs<'_>) {
    let handle = inputs.source.load_handle(builder);
    once_per_subgroup(builder, handle, |builder| {
        let now = read_clock(builder, inputs, handle);
        let (_, cell) = own_cell(builder, inputs, handle, now);
        raise(builder, inputs, cell, END_OFFSET, now);
    });
}

fn write_grid(builder: &mut Builder, inputs: &Inputs<'_>, first_cell: Value) {
    let [x, y, z] = builder.load_vector(inputs.grid).map(|axis| builder.convert(axis, 64));
    let y = builder.with_constant(Op::ShiftLeftLogical, y, 32);
    let xy = builder.binary(Op::BitwiseOr, x, y);
    let before = -CELL_BYTES.cast_signed();
    raise(builder, inputs, first_cell, before + START_OFFSET, xy);
    raise(builder, inputs, first_cell, before + END_OFFSET, z);
}

fn has_flag(builder: &mut Builder, handle: Value, flag: u64) -> Value {
    let bit = builder.with_constant(Op::BitwiseAnd, handle, flag);
    builder.compare(Op::INotEqual, bit, 0)
}

/// Runs `body` in one invocation of the subgroup, unless the dispatch is untimed.
fn once_per_subgroup(builder: &mut Builder, handle: Value, body: impl FnOnce(&mut Builder)) {
    let timed = builder.compare(Op::INotEqual, handle, 0);
    let subgroup = builder.u32(Scope::Subgroup as u32);
    let elected = builder.op(Op::GroupNonUniformElect, timed.type_id, &[subgroup.id]);
    let chosen = builder.binary(Op::LogicalAnd, timed, elected);
    builder.when(chosen, body);
}

fn read_clock(builder: &mut Builder, inputs: &Inputs<'_>, handle: Value) -> Value {
    let type_id = builder.uint_type(64);
    let device = builder.u32(Scope::Device as u32);
    let now = builder.op(Op::ReadClockKHR, type_id, &[device.id]);
    match inputs.width {
        Width::Full => now,
        Width::Low32 => extend_to_64_bits(builder, inputs, handle, now),
    }
}

/// Gives a 32-bit reading the upper bits that put it near the slot's latest, which the first
/// cell's end holds. Otherwise the maximum would stop at the last reading before a wrap.
fn extend_to_64_bits(
    builder: &mut Builder,
    inputs: &Inputs<'_>,
    handle: Value,
    now: Value,
) -> Value {
    const LOW: u64 = u32::MAX as u64;
    let (first_cell, _) = slot::unpack(builder, handle);
    let pointer = builder.pointer(first_cell, END_OFFSET);
    // The very first reading begins one period up, so that a slightly earlier one stays positive.
    let low = builder.with_constant(Op::BitwiseAnd, now, LOW);
    let first = builder.with_constant(Op::IAdd, low, LOW + 1);
    let scope = builder.u32(inputs.scope as u32);
    let relaxed = builder.u32(0);
    let empty = builder.u64(0);
    let operands = [pointer, scope, relaxed, relaxed, first, empty].map(|value| value.id);
    let stored = builder.op(Op::AtomicCompareExchange, now.type_id, &operands);
    let was_empty = builder.compare(Op::IEqual, stored, 0);
    let latest = builder.op(Op::Select, now.type_id, &[was_empty.id, first.id, stored.id]);

    let floor = builder.with_constant(Op::ISub, latest, LOW_CLOCK_SLACK);
    let ahead = builder.binary(Op::ISub, now, floor);
    let ahead = builder.with_constant(Op::BitwiseAnd, ahead, LOW);
    let counted = builder.binary(Op::IAdd, floor, ahead);
    builder.atomic(Op::AtomicUMax, inputs.scope, pointer, counted);
    counted
}

/// The slot's first cell, and the one for this reading.
fn own_cell(
    builder: &mut Builder,
    inputs: &Inputs<'_>,
    handle: Value,
    now: Value,
) -> (Value, Value) {
    let (first_cell, mask) = slot::unpack(builder, handle);
    let mixed = if inputs.cell_by_clock {
        let low = builder.convert(now, 32);
        builder.with_constant(Op::ShiftRightLogical, low, CONSTANT_CLOCK_BITS)
    } else {
        // Neighbours on any axis get different cells.
        let [x, y, z] = builder.load_vector(inputs.group);
        let y = builder.with_constant(Op::IMul, y, 13);
        let z = builder.with_constant(Op::IMul, z, 37);
        let mixed = builder.binary(Op::IAdd, x, y);
        builder.binary(Op::IAdd, mixed, z)
    };
    let index = builder.binary(Op::BitwiseAnd, mixed, mask);
    (first_cell, slot::cell(builder, first_cell, index))
}

fn raise(builder: &mut Builder, inputs: &Inputs<'_>, cell: Value, offset: i64, value: Value) {
    let pointer = builder.pointer(cell, offset);
    builder.atomic(Op::AtomicUMax, inputs.scope, pointer, value);
}
