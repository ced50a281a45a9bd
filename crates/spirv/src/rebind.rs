//! Small changes to a module's interface, for code that runs in place of a program's.

use spirv::{Decoration, Op};

use crate::builder::emit;
use crate::module::{Instruction, Module};
use crate::{Result, Specialization};

impl Module<'_> {
    /// The module with these constants fixed, so that no pipeline can set them to anything else.
    pub fn pinned(&self, constants: &[Specialization]) -> Result<Vec<u32>> {
        let is_pinned = |target| {
            let id = self.decoration(target, Decoration::SpecId);
            constants.iter().any(|constant| Some(constant.id) == id)
        };
        let mut words = self.header.to_vec();
        for &instruction in &self.globals {
            match instruction.op() {
                Some(Op::Decorate)
                    if instruction.has(1, Decoration::SpecId as u32)
                        && is_pinned(instruction.operand(0)?) => {}
                Some(Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse)
                    if is_pinned(instruction.operand(1)?) =>
                {
                    if let Some((op, operands)) = self.freeze(instruction, constants)? {
                        emit(&mut words, op, &operands);
                    }
                }
                _ => words.extend(instruction.0),
            }
        }
        words.extend(self.functions);
        Ok(words)
    }

    /// The module with its resources moved. Each pair has an old set and binding, and the new ones.
    pub fn rebound(&self, moves: &[([u32; 2], [u32; 2])]) -> Vec<u32> {
        const PLACE: [Decoration; 2] = [Decoration::DescriptorSet, Decoration::Binding];
        let moved = |instruction: Instruction<'_>| {
            let &[target, decoration, _] = instruction.operands() else { return None };
            let part = PLACE.iter().position(|&it| it as u32 == decoration)?;
            let old = PLACE.map(|it| self.decoration(target, it));
            let (_, new) = moves.iter().find(|(from, _)| from.map(Some) == old)?;
            instruction.is(Op::Decorate).then_some([target, decoration, new[part]])
        };
        let mut words = self.header.to_vec();
        for &instruction in &self.globals {
            match moved(instruction) {
                Some(operands) => emit(&mut words, Op::Decorate, &operands),
                None => words.extend(instruction.0),
            }
        }
        words.extend(self.functions);
        words
    }
}
