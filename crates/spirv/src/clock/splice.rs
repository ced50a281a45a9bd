//! Writes the original module again with our additions, each in its section.

use spirv::{AddressingModel, Capability, ExecutionModel, Op};

use super::push_block::PushBlock;
use super::wrapper::Wrapper;
use crate::builder::{Builder, emit, string};
use crate::module::{Instruction, instructions};
use crate::{EntryPoint, Error, Result};

/// Subgroup operations need 1.3, which only added to the versions before it.
pub(super) const MIN_VERSION: u32 = 0x0001_0300;

/// What 64-bit atomics on a device address need.
pub(super) const ADDRESS_CAPABILITIES: [Capability; 3] =
    [Capability::Int64, Capability::Int64Atomics, Capability::PhysicalStorageBufferAddresses];
pub(super) const ADDRESS_EXTENSION: &[u8] = b"SPV_KHR_physical_storage_buffer";

const CLOCK_CAPABILITIES: [Capability; 2] =
    [Capability::GroupNonUniform, Capability::ShaderClockKHR];
const CLOCK_EXTENSION: &[u8] = b"SPV_KHR_shader_clock";

pub(super) fn splice(
    mut builder: Builder,
    entry: &EntryPoint<'_>,
    block: &PushBlock,
    wrapper: &Wrapper,
) -> Result<Vec<u32>> {
    let module = entry.module;
    let (preamble, declarations) = module.split_globals();
    let mut out: Vec<u32> = Vec::with_capacity(module.functions.len() * 2);
    out.extend(module.header);
    out[1] = out[1].max(MIN_VERSION);

    write_preamble(entry, preamble, wrapper, &mut out)?;
    out.append(&mut builder.decorations);
    write_declarations(&mut builder, declarations, block, &mut out);
    block.copy_functions(&mut builder, module.functions, &mut out)?;
    out.append(&mut builder.code);
    out[3] = builder.bound;
    Ok(out)
}

/// Adds what we need and puts the wrapper in the entry point's place.
///
/// Other entry points are left out. One may share the original function, and a function that is
/// called cannot be an entry point.
fn write_preamble(
    entry: &EntryPoint<'_>,
    preamble: &[Instruction<'_>],
    wrapper: &Wrapper,
    out: &mut Vec<u32>,
) -> Result<()> {
    let module = entry.module;
    for capability in ADDRESS_CAPABILITIES.into_iter().chain(CLOCK_CAPABILITIES) {
        if !module.all(Op::Capability).any(|declared| declared.has(0, capability as u32)) {
            emit(out, Op::Capability, &[capability as u32]);
        }
    }
    module.all(Op::Capability).for_each(|capability| out.extend(capability.0));
    for extension in [ADDRESS_EXTENSION, CLOCK_EXTENSION] {
        if !module.all(Op::Extension).any(|declared| declared.string(0) == extension) {
            emit(out, Op::Extension, &string(extension));
        }
    }

    for &instruction in preamble {
        match instruction.op() {
            Some(Op::Capability | Op::EntryPoint) => {}
            Some(Op::MemoryModel) => {
                let addressing = AddressingModel::PhysicalStorageBuffer64 as u32;
                emit(out, Op::MemoryModel, &[addressing, instruction.operand(1)?]);
                let head = [ExecutionModel::GLCompute as u32, wrapper.function];
                let operands = [&head[..], &string(entry.name()), &wrapper.interface].concat();
                if operands.len() >= usize::from(u16::MAX) {
                    return Err(Error::Unsupported("has too large an interface to add to".into()));
                }
                emit(out, Op::EntryPoint, &operands);
            }
            Some(Op::ExecutionMode | Op::ExecutionModeId) => {
                if instruction.has(0, entry.function) {
                    out.extend([instruction.0[0], wrapper.function]);
                    out.extend(instruction.operands_from(1));
                }
            }
            _ => out.extend(instruction.0),
        }
    }
    Ok(())
}

/// Copies types, constants and variables, and appends ours.
///
/// The handle's type moves to the front, because the push-constant block may need it early.
fn write_declarations(
    builder: &mut Builder,
    declarations: &[Instruction<'_>],
    block: &PushBlock,
    out: &mut Vec<u32>,
) {
    let handle_type = builder.uint_type(64);
    let mut hoisted = false;
    for instruction in declarations.iter().copied().chain(instructions(&builder.globals)) {
        if !hoisted && instruction.op().is_some_and(|op| op.is_type()) {
            emit(out, Op::TypeInt, &[handle_type, 64, 0]);
            hoisted = true;
        }
        match &block.retyped {
            _ if instruction.is(Op::TypeInt) && instruction.has(0, handle_type) => {}
            Some(retyped) if instruction.is(Op::Variable) && instruction.has(1, block.variable) => {
                out.extend(&retyped.declaration);
            }
            _ => out.extend(instruction.0),
        }
    }
}
