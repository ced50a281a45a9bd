//! The kernel that resolves slots to readings, and an empty kernel. They are built in Rust, so that
//! the probe needs no shader compiler.

use spirv::{AddressingModel, BuiltIn, MemorySemantics, Op, Scope};

use super::slot::{self, END_OFFSET, MAX_CELLS, Reading, START_OFFSET};
use super::splice::{ADDRESS_CAPABILITIES, ADDRESS_EXTENSION, MIN_VERSION};
use crate::builder::{Builder, Value, emit, string};
use crate::standalone::Kernel;

const VERSION_1_0: u32 = 0x0001_0000;

/// Reduces slots to [`Reading`]s and clears them. Its entry point is `main`.
///
/// Its push constant is the address of a table of readings, each of which holds a slot's handle
/// in its first number. Workgroup *n* replaces entry *n* with that slot's reading.
pub fn resolve_kernel() -> Vec<u32> {
    let mut builder = Builder::new();
    let group = builder.built_in(BuiltIn::WorkgroupId);
    let thread = builder.built_in(BuiltIn::LocalInvocationId);
    let table = builder.push_constant(0);
    let main = builder.function(|builder| {
        let ([index, ..], [thread, ..]) = (builder.load_vector(group), builder.load_vector(thread));
        let offset = builder.with_constant(Op::IMul, index, size_of::<Reading>() as u64);
        let (table, offset) = (builder.load_push_constant(table, 0), builder.convert(offset, 64));
        let entry = builder.binary(Op::IAdd, table, offset);
        reduce(builder, entry, thread);
    });

    let mut needs = Vec::new();
    for capability in ADDRESS_CAPABILITIES {
        emit(&mut needs, Op::Capability, &[capability as u32]);
    }
    emit(&mut needs, Op::Extension, &string(ADDRESS_EXTENSION));
    let addressing = AddressingModel::PhysicalStorageBuffer64;
    let kernel = Kernel { main, interface: &[group.id, thread.id], invocations: MAX_CELLS };
    kernel.assemble(builder, MIN_VERSION, &needs, addressing)
}

/// Each thread merges its cell into the first cell. Then thread 0 moves that into the table.
fn reduce(builder: &mut Builder, entry: Value, thread: Value) {
    let pointer = builder.pointer(entry, 0);
    let handle = builder.load(pointer);
    let (first_cell, last_index) = slot::unpack(builder, handle);

    // For thread 0 this wraps around to the largest number, so that thread is excluded.
    let previous = builder.with_constant(Op::ISub, thread, 1);
    let boolean = builder.type_id(Op::TypeBool, &[]);
    let has_cell = builder.op(Op::ULessThan, boolean, &[previous.id, last_index.id]);
    builder.when(has_cell, |builder| {
        let cell = slot::cell(builder, first_cell, thread);
        for (offset, value) in take(builder, cell) {
            let pointer = builder.pointer(first_cell, offset);
            builder.atomic(Op::AtomicUMax, Scope::Workgroup, pointer, value);
        }
    });

    let scope = builder.u32(Scope::Workgroup as u32);
    let semantics = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::UNIFORM_MEMORY;
    let semantics = builder.u32(semantics.bits());
    builder.statement(Op::ControlBarrier, &[scope.id, scope.id, semantics.id]);

    let is_first = builder.compare(Op::IEqual, thread, 0);
    builder.when(is_first, |builder| {
        for (offset, value) in take(builder, first_cell) {
            let pointer = builder.pointer(entry, offset);
            builder.store(pointer, value);
        }
    });
}

/// Reads a cell's two numbers and leaves zeros.
fn take(builder: &mut Builder, cell: Value) -> [(i64, Value); 2] {
    [START_OFFSET, END_OFFSET].map(|offset| {
        let pointer = builder.pointer(cell, offset);
        let zero = builder.u64(0);
        (offset, builder.atomic(Op::AtomicExchange, Scope::Workgroup, pointer, zero))
    })
}

/// A kernel that does nothing and runs on any device. Its entry point is `main`.
///
/// When it is instrumented, it samples the shader clock. It also shows what timing costs.
pub fn empty_kernel() -> Vec<u32> {
    let mut builder = Builder::new();
    let kernel = Kernel { main: builder.function(|_| {}), interface: &[], invocations: 1 };
    kernel.assemble(builder, VERSION_1_0, &[], AddressingModel::Logical)
}
