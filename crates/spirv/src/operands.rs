//! Distinguishes pointers from literals in operands, as far as that is possible without a grammar.

use std::ops::RangeInclusive;

use spirv::{MemoryAccess, Op};

use crate::module::{Id, Instruction};

/// Runs of opcodes that take literals and no pointers.
const WITHOUT_POINTERS: [RangeInclusive<u32>; 5] = [
    Op::VectorShuffle as u32..=Op::CompositeInsert as u32,
    Op::ImageSampleImplicitLod as u32..=Op::ImageQuerySamples as u32,
    Op::LoopMerge as u32..=Op::Switch as u32,
    Op::GroupNonUniformElect as u32..=Op::GroupNonUniformQuadSwap as u32,
    Op::SDot as u32..=Op::SUDotAccSat as u32,
];

impl<'a> Instruction<'a> {
    /// The operands that may be logical pointers. It errs towards too many.
    pub fn possible_pointers(self) -> &'a [Id] {
        let some = |range| self.operands().get(range).unwrap_or_default();
        match self.op() {
            Some(Op::Line | Op::Function) => &[],
            Some(Op::CooperativeMatrixStoreKHR | Op::CooperativeMatrixStoreNV) => some(0..1),
            Some(Op::Store | Op::CopyMemory | Op::CopyMemorySized) => some(0..2),
            Some(
                Op::Load
                | Op::ArrayLength
                | Op::CooperativeMatrixLoadKHR
                | Op::CooperativeMatrixLoadNV
                | Op::CooperativeMatrixLoadTensorNV,
            ) => some(2..3),
            Some(Op::AccessChain | Op::InBoundsAccessChain) => some(2..3),
            Some(Op::Variable) => self.operands_from(3),
            Some(Op::ExtInst) => self.operands_from(4),
            Some(op) if WITHOUT_POINTERS.iter().any(|run| run.contains(&(op as u32))) => &[],
            _ => self.operands(),
        }
    }

    /// The pointer of a load or store.
    pub fn accessed_pointer(self) -> Option<Id> {
        match (self.op()?, self.operands()) {
            (Op::Load, &[_, _, pointer, ..]) | (Op::Store, &[pointer, ..]) => Some(pointer),
            _ => None,
        }
    }

    /// The alignment that a load or store promises.
    pub fn alignment(self) -> Option<u32> {
        match (self.op()?, self.operands()) {
            (Op::Load, &[_, _, _, access, bytes, ..]) | (Op::Store, &[_, _, access, bytes, ..]) => {
                (access & MemoryAccess::ALIGNED.bits() != 0).then_some(bytes)
            }
            _ => None,
        }
    }

    /// The result and the base of an access chain.
    pub fn chain(self) -> Option<(Id, Id)> {
        match (self.op()?, self.operands()) {
            (Op::AccessChain | Op::InBoundsAccessChain, &[_, id, base, ..]) => Some((id, base)),
            _ => None,
        }
    }
}
