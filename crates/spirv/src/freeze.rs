//! Turns specialization constants into plain ones, for translators that barely support them.

use spirv::{BuiltIn, Decoration, Op};

use crate::builder::emit;
use crate::constant::{Evaluator, Specialization};
use crate::module::{Instruction, Module};
use crate::{Error, Result};

impl Module<'_> {
    /// The module with every constant fixed at its value under `specialization`.
    ///
    /// A workgroup size that is given by constants is dropped, so the caller must set it again.
    pub fn frozen(&self, specialization: &[Specialization]) -> Result<Vec<u32>> {
        let mut words = self.header.to_vec();
        for &instruction in &self.globals {
            match self.freeze(instruction, specialization)? {
                Some((op, operands)) => emit(&mut words, op, &operands),
                None if is_about_specialization(instruction) => {}
                None => words.extend(instruction.0),
            }
        }
        words.extend(self.functions);
        Ok(words)
    }

    /// What replaces an instruction, if it is a specialization constant.
    pub(crate) fn freeze(
        &self,
        instruction: Instruction<'_>,
        specialization: &[Specialization],
    ) -> Result<Option<(Op, Vec<u32>)>> {
        let mut operands = instruction.operands().to_vec();
        let op = match instruction.op() {
            Some(Op::SpecConstantComposite) => Op::ConstantComposite,
            Some(Op::SpecConstant) => {
                let id = self.decoration(instruction.operand(1)?, Decoration::SpecId);
                if let Some(given) = specialization.iter().find(|given| Some(given.id) == id) {
                    let bytes = |at: usize| given.value.get(at).copied().unwrap_or(0);
                    for (word, value) in operands[2..].iter_mut().enumerate() {
                        *value = u32::from_le_bytes(std::array::from_fn(|at| bytes(4 * word + at)));
                    }
                }
                Op::Constant
            }
            Some(Op::SpecConstantTrue | Op::SpecConstantFalse | Op::SpecConstantOp) => {
                let kind = self.definition(instruction.operand(0)?)?;
                let id = instruction.operand(1)?;
                let is_bool = kind.is(Op::TypeBool);
                let value = Evaluator::new(self, specialization).value(id);
                let value = value.filter(|_| is_bool || kind.is(Op::TypeInt) && kind.has(1, 32));
                let value = value.ok_or_else(|| {
                    Error::Unsupported(format!("computes the constant %{id} in an uncommon way"))
                })?;
                operands.truncate(2);
                if !is_bool {
                    operands.push(value);
                }
                match (is_bool, value) {
                    (true, 0) => Op::ConstantFalse,
                    (true, _) => Op::ConstantTrue,
                    (false, _) => Op::Constant,
                }
            }
            _ => return Ok(None),
        };
        Ok(Some((op, operands)))
    }
}

fn is_about_specialization(instruction: Instruction<'_>) -> bool {
    let is_size = instruction.has(1, Decoration::BuiltIn as u32)
        && instruction.has(2, BuiltIn::WorkgroupSize as u32);
    instruction.is(Op::ExecutionModeId)
        || instruction.is(Op::Decorate)
            && (is_size || instruction.has(1, Decoration::SpecId as u32))
}
