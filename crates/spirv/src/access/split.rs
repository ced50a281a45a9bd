//! Puts an instruction behind a condition, which splits its block in the code that is written.

use std::mem;
use std::ops::Range;

use foldhash::HashMap;
use spirv::Op;

use super::emitter::Emitter;
use super::trace::Tracer;
use crate::builder::Value;
use crate::module::{Id, Instruction};

#[derive(Default)]
pub(super) struct Splitter {
    /// The label of the original block that is being copied.
    original: Id,
    /// The label of the block that is being written.
    label: Id,
    /// The operands of the current block's `OpLoopMerge`, until that has been written.
    loop_merge: Option<Vec<u32>>,
    /// For each block that has been split, the label of its last part.
    last_labels: HashMap<Id, Id>,
    /// Where the function's phis are in the new code.
    phis: Vec<Range<usize>>,
}

impl Splitter {
    pub fn begin_block(&mut self, block: &[Instruction<'_>]) {
        self.original = block[0].operand(0).unwrap_or(0);
        self.label = self.original;
        let loop_merge = block.iter().find(|it| it.is(Op::LoopMerge));
        self.loop_merge = loop_merge.map(|it| it.operands().to_vec());
    }

    /// Call this before each instruction is copied. Returns false for one that has been written
    /// already.
    pub fn admits(&mut self, emitter: &Emitter<'_>, instruction: Instruction<'_>) -> bool {
        if instruction.is(Op::Phi) {
            let start = emitter.builder.code.len();
            self.phis.push(start..start + instruction.0.len());
        }
        !instruction.is(Op::LoopMerge) || self.loop_merge.is_some()
    }

    /// Control leaves a split block from its last part, so the phis must name that part.
    pub fn end_function(&mut self, emitter: &mut Emitter<'_>) {
        for phi in self.phis.drain(..) {
            for parent in emitter.builder.code[phi].iter_mut().skip(4).step_by(2) {
                *parent = self.last_labels.get(parent).copied().unwrap_or(*parent);
            }
        }
    }

    /// Runs an instruction only if `condition` holds. Otherwise its result is zero.
    pub fn guarded(
        &mut self,
        emitter: &mut Emitter<'_>,
        tracer: &Tracer<'_>,
        condition: Value,
        mut words: Vec<u32>,
    ) {
        self.leave_loop_header(emitter);
        let result = match words[1..] {
            [type_id, id, ..] => tracer.value(id).filter(|it| it.type_id == type_id),
            _ => None,
        };
        let [then, merge, inner] = [(); 3].map(|()| emitter.builder.id());
        let before = mem::replace(&mut self.label, merge);
        self.last_labels.insert(self.original, merge);
        if result.is_some() {
            words[2] = inner;
        }
        let builder = &mut emitter.builder;
        builder.statement(Op::SelectionMerge, &[merge, 0]);
        builder.statement(Op::BranchConditional, &[condition.id, then, merge]);
        builder.statement(Op::Label, &[then]);
        builder.code.extend(words);
        builder.statement(Op::Branch, &[merge]);
        builder.statement(Op::Label, &[merge]);
        if let Some(Value { id, type_id }) = result {
            let zero = emitter.null(type_id);
            emitter.builder.statement(Op::Phi, &[type_id, id, inner, then, zero.id, before]);
        }
    }

    /// A loop's header must hold its `OpLoopMerge`, so its other code moves into the loop's body.
    fn leave_loop_header(&mut self, emitter: &mut Emitter<'_>) {
        let Some(mut operands) = self.loop_merge.take() else { return };
        let builder = &mut emitter.builder;
        let body = builder.id();
        if let Some(continue_target) = operands.get_mut(1).filter(|it| **it == self.label) {
            *continue_target = body;
        }
        builder.statement(Op::LoopMerge, &operands);
        builder.statement(Op::Branch, &[body]);
        builder.statement(Op::Label, &[body]);
        self.label = body;
    }
}
