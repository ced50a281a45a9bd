//! Finds the push-constant block that an entry point uses.

use spirv::{Op, StorageClass};

use crate::module::{Id, Instruction, instructions};
use crate::{EntryPoint, Error, Result, Specialization};

impl<'a> EntryPoint<'a> {
    /// How many bytes of push constants it may read, from offset 0.
    pub fn push_constant_bytes(&self, specialization: &[Specialization]) -> Result<u32> {
        match self.push_constant_variable()? {
            Some(variable) => self.module.size_of(self.module.pointee(variable)?, specialization),
            None => Ok(0),
        }
    }

    /// The push-constant variable that the entry point lists or uses.
    pub(crate) fn push_constant_variable(&self) -> Result<Option<Instruction<'a>>> {
        let functions = self.reachable_functions()?;
        let is_used = |id: Id| {
            let mut code = functions.iter().flat_map(|function| instructions(function));
            self.interface.contains(&id) || code.any(|i| usage(i, id) != Usage::None)
        };
        let mut used = self.module.globals.iter().copied().filter(|variable| {
            (variable.is(Op::Variable) || variable.is(Op::UntypedVariableKHR))
                && variable.has(2, StorageClass::PushConstant as u32)
                && is_used(variable.0[2])
        });
        match (used.next(), used.next()) {
            (variable, None) => Ok(variable),
            _ => Err(Error::Unsupported("has several push-constant blocks".into())),
        }
    }
}

#[derive(PartialEq)]
pub(crate) enum Usage {
    None,
    /// Takes a pointer into the block, which keeps its type.
    Member,
    /// Loads all of it.
    Load,
    Other,
}

/// What an instruction does with a push-constant variable.
pub(crate) fn usage(instruction: Instruction<'_>, variable: Id) -> Usage {
    if !instruction.operands().contains(&variable) {
        return Usage::None;
    }
    // In other places that word is a literal, or debug information.
    let at =
        |index: usize, usage| if instruction.has(index, variable) { usage } else { Usage::None };
    match instruction.op() {
        Some(Op::AccessChain | Op::InBoundsAccessChain) if instruction.operands().len() > 3 => {
            at(2, Usage::Member)
        }
        Some(Op::UntypedAccessChainKHR | Op::UntypedInBoundsAccessChainKHR) => at(3, Usage::Member),
        Some(Op::Load) => at(2, Usage::Load),
        Some(Op::CopyMemory | Op::CopyMemorySized) => at(1, Usage::Other),
        None
        | Some(
            Op::AccessChain
            | Op::InBoundsAccessChain
            | Op::PtrAccessChain
            | Op::CopyObject
            | Op::Bitcast
            | Op::FunctionCall
            | Op::Select
            | Op::Phi,
        ) => Usage::Other,
        Some(_) => Usage::None,
    }
}
