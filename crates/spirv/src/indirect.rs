//! Adds a level of indirection to each device address in a kernel's push constants.
//!
//! Commands that were recorded once can then run on other buffers: only a table in memory changes.

use foldhash::{HashMap, HashSet};
use spirv::{Decoration, MemoryAccess, Op, StorageClass};

use crate::builder::{Builder, emit};
use crate::module::{Id, Instruction, Module, instructions};
use crate::reflect::Types;
use crate::{EntryPoint, Error, Result};

/// Follows each load of an address from the push constants with a load from that address.
///
/// Fails unless every such address is seen to be loaded by itself.
pub fn indirect_addresses(entry: &EntryPoint<'_>) -> Result<Vec<u32>> {
    let module = entry.module;
    module.check()?;
    let loads = address_loads(entry)?;

    let mut builder = Builder::extending(module);
    let mut cells = HashMap::default();
    for instruction in instructions(module.functions) {
        match *instruction.operands() {
            [type_id, id, ref rest @ ..] if instruction.is(Op::Load) && loads.contains(&id) => {
                let cell =
                    *cells.entry(type_id).or_insert_with(|| cell_type(&mut builder, type_id));
                let member_type =
                    builder.pointer_type(StorageClass::PhysicalStorageBuffer, type_id);
                let first = builder.u32(0);
                let constant = builder.op(Op::Load, type_id, rest);
                let cell = builder.op(Op::Bitcast, cell, &[constant.id]);
                let member = builder.op(Op::AccessChain, member_type, &[cell.id, first.id]);
                builder.statement(
                    Op::Load,
                    &[type_id, id, member.id, MemoryAccess::ALIGNED.bits(), 8],
                );
            }
            _ => builder.code.extend(instruction.0),
        }
    }

    Ok(builder.extended(module))
}

/// A pointer to a block that holds one address: what GLSL makes, and so what drivers know best.
fn cell_type(builder: &mut Builder, address_type: Id) -> Id {
    let block = builder.type_id(Op::TypeStruct, &[address_type]);
    emit(&mut builder.decorations, Op::Decorate, &[block, Decoration::Block as u32]);
    let read_only = [block, 0, Decoration::NonWritable as u32];
    emit(&mut builder.decorations, Op::MemberDecorate, &read_only);
    builder.place_member(block, 0, 0);
    builder.pointer_type(StorageClass::PhysicalStorageBuffer, block)
}

/// The results of the loads that take an address from the push constants.
fn address_loads(entry: &EntryPoint<'_>) -> Result<HashSet<Id>> {
    let module = entry.module;
    let Some(variable) = entry.push_constant_variable()? else { return Ok(HashSet::default()) };
    let types = Types::new(module, &[]);
    let leads_to_addresses =
        |pointer: Instruction<'_>| Ok(types.shape(module.pointee(pointer)?)?.holds_addresses);

    // The pointers into the block behind which there are addresses.
    let mut block_pointers = HashSet::default();
    if leads_to_addresses(variable)? {
        block_pointers.insert(variable.operand(1)?);
    }
    for instruction in instructions(module.functions) {
        if let Some((id, base)) = instruction.chain()
            && block_pointers.contains(&base)
            && leads_to_addresses(instruction)?
        {
            block_pointers.insert(id);
        }
    }

    let uses_block_pointer =
        |it: &Instruction<'_>| it.possible_pointers().iter().any(|id| block_pointers.contains(id));
    let uses =
        instructions(module.functions).filter(|it| it.chain().is_none()).filter(uses_block_pointer);
    uses.map(|instruction| loaded_address(module, instruction)).collect()
}

fn loaded_address(module: &Module<'_>, instruction: Instruction<'_>) -> Result<Id> {
    if instruction.is(Op::Load) && module.definition(instruction.operand(0)?)?.is(Op::TypePointer) {
        return instruction.operand(1);
    }
    let opcode = instruction.0[0] & 0xffff;
    Err(Error::Unsupported(format!(
        "takes addresses from its push constants other than one by one, with opcode {opcode}"
    )))
}
