//! Evaluates integer constants under a specialization.

use spirv::{Decoration, Op};

use crate::module::{Id, Module};

/// Expressions with more terms than this count as unknown, so that a cycle or a deep tree in a
/// malformed module cannot stall the caller.
const MAX_TERMS: u32 = 256;

/// The value that a pipeline gives to one specialization constant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Specialization {
    /// The constant's `SpecId`.
    pub id: u32,
    /// Its bytes, little-endian.
    pub value: Vec<u8>,
}

impl Specialization {
    fn low_word(&self) -> u32 {
        self.value.iter().take(4).rfold(0, |word, &byte| word << 8 | u32::from(byte))
    }
}

pub(crate) struct Evaluator<'a> {
    module: &'a Module<'a>,
    specialization: &'a [Specialization],
    terms_left: u32,
}

impl<'a> Evaluator<'a> {
    pub fn new(module: &'a Module<'a>, specialization: &'a [Specialization]) -> Self {
        Self { module, specialization, terms_left: MAX_TERMS }
    }

    /// The value of a 32-bit integer or Boolean constant, if it uses only common operations.
    pub fn value(&mut self, id: Id) -> Option<u32> {
        self.terms_left = self.terms_left.checked_sub(1)?;
        if let Some(spec_id) = self.module.decoration(id, Decoration::SpecId)
            && let Some(given) = self.specialization.iter().find(|given| given.id == spec_id)
        {
            return Some(given.low_word());
        }
        let constant = self.module.definition(id).ok()?;
        match (constant.op()?, constant.operands_from(2)) {
            (Op::Constant | Op::SpecConstant, &[value, ..]) => Some(value),
            (Op::ConstantTrue | Op::SpecConstantTrue, _) => Some(1),
            (Op::ConstantFalse | Op::SpecConstantFalse | Op::ConstantNull, _) => Some(0),
            (Op::SpecConstantOp, &[op, ref operands @ ..]) => {
                self.operation(Op::from_u32(op)?, operands)
            }
            _ => None,
        }
    }

    fn operation(&mut self, op: Op, operands: &[u32]) -> Option<u32> {
        match (op, operands) {
            (Op::CompositeExtract, &[composite, index]) => {
                let parts = self.module.definition(composite).ok()?;
                let plain = parts.is(Op::ConstantComposite) || parts.is(Op::SpecConstantComposite);
                self.value(*parts.operands_from(2).get(index as usize).filter(|_| plain)?)
            }
            (Op::Select, &[condition, yes, no]) => {
                let chosen = if self.value(condition)? != 0 { yes } else { no };
                self.value(chosen)
            }
            (Op::LogicalNot, &[operand]) => Some((self.value(operand)? == 0).into()),
            (Op::Not, &[operand]) => Some(!self.value(operand)?),
            (Op::SNegate, &[operand]) => Some(self.value(operand)?.wrapping_neg()),
            (_, &[left, right]) => binary(op, self.value(left)?, self.value(right)?),
            _ => None,
        }
    }
}

fn binary(op: Op, left: u32, right: u32) -> Option<u32> {
    let signed = (left.cast_signed(), right.cast_signed());
    match op {
        Op::IAdd => Some(left.wrapping_add(right)),
        Op::ISub => Some(left.wrapping_sub(right)),
        Op::IMul => Some(left.wrapping_mul(right)),
        Op::UDiv => left.checked_div(right),
        Op::SDiv => signed.0.checked_div(signed.1).map(i32::cast_unsigned),
        Op::SRem | Op::SMod if signed.0 >= 0 && signed.1 > 0 => Some(left % right),
        Op::UMod => left.checked_rem(right),
        Op::ShiftLeftLogical => left.checked_shl(right),
        Op::ShiftRightLogical => left.checked_shr(right),
        Op::ShiftRightArithmetic => signed.0.checked_shr(right).map(i32::cast_unsigned),
        Op::BitwiseXor => Some(left ^ right),
        Op::LogicalAnd => Some((left != 0 && right != 0).into()),
        Op::LogicalOr => Some((left != 0 || right != 0).into()),
        Op::LogicalEqual => Some(((left != 0) == (right != 0)).into()),
        Op::LogicalNotEqual => Some(((left != 0) != (right != 0)).into()),
        Op::BitwiseAnd => Some(left & right),
        Op::BitwiseOr => Some(left | right),
        Op::IEqual => Some((left == right).into()),
        Op::INotEqual => Some((left != right).into()),
        Op::ULessThan => Some((left < right).into()),
        Op::ULessThanEqual => Some((left <= right).into()),
        Op::UGreaterThan => Some((left > right).into()),
        Op::UGreaterThanEqual => Some((left >= right).into()),
        Op::SLessThan => Some((signed.0 < signed.1).into()),
        Op::SLessThanEqual => Some((signed.0 <= signed.1).into()),
        Op::SGreaterThan => Some((signed.0 > signed.1).into()),
        Op::SGreaterThanEqual => Some((signed.0 >= signed.1).into()),
        _ => None,
    }
}
