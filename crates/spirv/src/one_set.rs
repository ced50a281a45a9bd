//! Moves every binding to set 0, so that a driver needs only one set.

use std::collections::BTreeSet;

use spirv::{Decoration, Op};

use crate::module::{Id, Module};

/// Drivers size their tables by the highest number, so higher ones are packed too.
const MAX_BINDING: u32 = 1023;

/// A module whose bindings are all in set 0, in their old order.
pub struct OneSet {
    /// The new module.
    pub code: Vec<u32>,
    /// The old set and number of each binding.
    old_bindings: Vec<(u32, u32)>,
}

impl Module<'_> {
    /// The set and number of every binding, whether or not an entry point uses it.
    pub fn declared_bindings(&self) -> BTreeSet<(u32, u32)> {
        let variables = self.all(Op::Variable).filter_map(|variable| variable.operand(1).ok());
        variables.filter_map(|id| self.set_and_binding(id)).collect()
    }

    /// Whether two of its variables have the same set and number.
    pub fn has_aliased_bindings(&self) -> bool {
        let variables = self.all(Op::Variable).filter_map(|variable| variable.operand(1).ok());
        variables.filter_map(|id| self.set_and_binding(id)).count() > self.declared_bindings().len()
    }

    pub(crate) fn set_and_binding(&self, id: Id) -> Option<(u32, u32)> {
        let set = self.decoration(id, Decoration::DescriptorSet).unwrap_or(0);
        Some((set, self.decoration(id, Decoration::Binding)?))
    }
}

impl OneSet {
    /// Returns `None` if the module already has only set 0, with small binding numbers.
    pub fn of(module: &Module<'_>) -> Option<Self> {
        let old_bindings = module.declared_bindings();
        if old_bindings.iter().all(|&(set, binding)| set == 0 && binding <= MAX_BINDING) {
            return None;
        }

        let mut moved =
            Self { code: module.header.to_vec(), old_bindings: Vec::from_iter(old_bindings) };
        for instruction in &module.globals {
            let replacement = match (instruction.op(), instruction.operands()) {
                (Some(Op::Decorate), &[id, kind, _]) => match Decoration::from_u32(kind) {
                    Some(Decoration::DescriptorSet) => Some(0),
                    Some(Decoration::Binding) => module
                        .set_and_binding(id)
                        .and_then(|(set, binding)| moved.binding(set, binding)),
                    _ => None,
                },
                _ => None,
            };
            match replacement {
                Some(value) => moved.code.extend(instruction.0[..3].iter().chain([&value])),
                None => moved.code.extend(instruction.0),
            }
        }
        moved.code.extend(module.functions);
        Some(moved)
    }

    /// The new number of a binding, if the module had it.
    pub fn binding(&self, set: u32, binding: u32) -> Option<u32> {
        self.old_bindings.binary_search(&(set, binding)).ok().map(|number| number as u32)
    }
}
