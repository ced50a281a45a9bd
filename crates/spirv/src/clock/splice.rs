//! Writes the original module again with our additions, each in its section.

use spirv::{AddressingModel, Capability, Op};

use super::HandleSource;
use super::wrapper::Wrapper;
use crate::builder::{Builder, emit};
use crate::module::{Instruction, instructions};
use crate::preamble::{NewEntryPoint, write_preamble};
use crate::{EntryPoint, Result};

/// Subgroup operations need 1.3, which only added to the versions before it.
pub(super) const MIN_VERSION: u32 = 0x0001_0300;

/// What 64-bit atomics on a device address need.
pub(super) const ADDRESS_CAPABILITIES: [Capability; 3] =
    [Capability::Int64, Capability::Int64Atomics, Capability::PhysicalStorageBufferAddresses];
pub(super) const ADDRESS_EXTENSION: &[u8] = b"SPV_KHR_physical_storage_buffer";

const CLOCK_CAPABILITIES: [Capability; 2] =
    [Capability::GroupNonUniform, Capability::ShaderClockKHR];
pub(crate) const CLOCK_EXTENSION: &[u8] = b"SPV_KHR_shader_clock";

pub(super) fn splice(
    mut builder: Builder,
    entry: &EntryPoint<'_>,
    source: &dyn HandleSource,
    wrapper: &Wrapper,
    functions: &[u32],
) -> Result<Vec<u32>> {
    let module = entry.module;
    let (_, declarations) = module.split_globals();
    let mut out: Vec<u32> = Vec::with_capacity(module.functions.len() * 2);
    out.extend(module.header);
    out[1] = out[1].max(MIN_VERSION);

    let new_entry = NewEntryPoint {
        function: wrapper.function,
        interface: &wrapper.interface,
        capabilities: &[&ADDRESS_CAPABILITIES[..], &CLOCK_CAPABILITIES].concat(),
        extensions: &[ADDRESS_EXTENSION, CLOCK_EXTENSION],
        addressing: Some(AddressingModel::PhysicalStorageBuffer64),
    };
    write_preamble(entry, &new_entry, &mut out)?;
    out.append(&mut builder.decorations);
    write_declarations(&mut builder, declarations, source, &mut out);
    out.extend_from_slice(functions);
    out.append(&mut builder.code);
    out[3] = builder.bound;
    Ok(out)
}

/// Copies types, constants and variables, and appends ours.
///
/// The handle's type moves to the front, because the push-constant block may need it early.
fn write_declarations(
    builder: &mut Builder,
    declarations: &[Instruction<'_>],
    source: &dyn HandleSource,
    out: &mut Vec<u32>,
) {
    let handle_type = builder.uint_type(64);
    let mut hoisted = false;
    for instruction in declarations.iter().copied().chain(instructions(&builder.globals)) {
        if !hoisted && instruction.op().is_some_and(|op| op.is_type()) {
            emit(out, Op::TypeInt, &[handle_type, 64, 0]);
            hoisted = true;
        }
        let is_block = instruction.is(Op::Variable) && instruction.has(1, source.variable());
        match source.declaration() {
            _ if instruction.is(Op::TypeInt) && instruction.has(0, handle_type) => {}
            Some(declaration) if is_block => out.extend(declaration),
            _ => out.extend(instruction.0),
        }
    }
}
