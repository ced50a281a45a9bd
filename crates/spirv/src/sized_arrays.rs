//! Gives unsized arrays of descriptors a length.

use spirv::{Capability, Op};

use crate::builder::{Builder, emit};
use crate::module::{Instruction, Module};

impl Module<'_> {
    /// The module with a length for each unsized array of descriptors, by its set and binding.
    pub fn with_array_lengths(&self, length_of: impl Fn(u32, u32) -> u32) -> Vec<u32> {
        let mut builder = Builder::extending(self);
        let mut words = self.header.to_vec();
        let mut debug = Vec::<u32>::new();
        for &instruction in &self.globals {
            if let Some(([id, class], element)) = self.unsized_array(instruction)
                && let Some((set, binding)) = self.set_and_binding(id)
            {
                let length = builder.u32(length_of(set, binding));
                let array = builder.type_id(Op::TypeArray, &[element, length.id]);
                let pointer = builder.type_id(Op::TypePointer, &[class, array]);
                emit(&mut builder.globals, Op::Variable, &[pointer, id, class]);
            } else if instruction.is(Op::ExtInst) {
                // Debug information goes last, since it may refer to a variable that has moved.
                debug.extend(instruction.0);
            } else if !(instruction.is(Op::Capability)
                && instruction.has(0, Capability::RuntimeDescriptorArray as u32))
            {
                words.extend(instruction.0);
            }
        }
        words[3] = builder.bound;
        [&words, &builder.globals, &debug, self.functions].concat()
    }

    /// The id and storage class of a variable that is an unsized array, and its elements' type.
    fn unsized_array(&self, variable: Instruction<'_>) -> Option<([u32; 2], u32)> {
        let (Op::Variable, &[_, id, class]) = (variable.op()?, variable.operands()) else {
            return None;
        };
        let array = self.definition(self.pointee(variable).ok()?).ok()?;
        array.is(Op::TypeRuntimeArray).then_some(([id, class], array.operand(1).ok()?))
    }
}
