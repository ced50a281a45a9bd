//! Writes the sections before the types again, with a new function as the entry point.

use spirv::{AddressingModel, Capability, ExecutionModel, Op};

use crate::builder::{emit, string};
use crate::module::Id;
use crate::{EntryPoint, Error, Result};

/// A function that wraps an entry point, with the capabilities and extensions that it needs.
pub(crate) struct NewEntryPoint<'a> {
    pub function: Id,
    pub interface: &'a [Id],
    pub capabilities: &'a [Capability],
    pub extensions: &'a [&'a [u8]],
    /// `None` keeps the module's.
    pub addressing: Option<AddressingModel>,
}

/// Adds what `new` needs and puts it in the entry point's place.
///
/// Other entry points are left out. One may share the original function, and a function that is
/// called cannot be an entry point.
pub(crate) fn write_preamble(
    entry: &EntryPoint<'_>,
    new: &NewEntryPoint<'_>,
    out: &mut Vec<u32>,
) -> Result<()> {
    let module = entry.module;
    for &capability in new.capabilities {
        if !module.all(Op::Capability).any(|declared| declared.has(0, capability as u32)) {
            emit(out, Op::Capability, &[capability as u32]);
        }
    }
    module.all(Op::Capability).for_each(|capability| out.extend(capability.0));
    for &extension in new.extensions {
        if !module.all(Op::Extension).any(|declared| declared.string(0) == extension) {
            emit(out, Op::Extension, &string(extension));
        }
    }

    for &instruction in module.split_globals().0 {
        match instruction.op() {
            Some(Op::Capability | Op::EntryPoint) => {}
            Some(Op::MemoryModel) => {
                let addressing = new.addressing.map_or(instruction.operand(0)?, |it| it as u32);
                emit(out, Op::MemoryModel, &[addressing, instruction.operand(1)?]);
                let head = [ExecutionModel::GLCompute as u32, new.function];
                let operands = [&head[..], &string(entry.name()), new.interface].concat();
                if operands.len() >= usize::from(u16::MAX) {
                    return Err(Error::Unsupported("has too large an interface to add to".into()));
                }
                emit(out, Op::EntryPoint, &operands);
            }
            Some(Op::ExecutionMode | Op::ExecutionModeId) => {
                if instruction.has(0, entry.function) {
                    out.extend([instruction.0[0], new.function]);
                    out.extend(instruction.operands_from(1));
                }
            }
            _ => out.extend(instruction.0),
        }
    }
    Ok(())
}
