//! Copies a kernel, and lets a pass change it on the way.

use spirv::{LoopControl, Op};

use super::Analysis;
use crate::Result;
use crate::access::emitter::Emitter;
use crate::access::rewrite::copy_unreachable_functions;
use crate::access::wrapper;
use crate::module::Instruction;

/// Whether a driver may unroll the loops of a copy that counts or traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unrolling {
    /// It is asked not to, since compiling each unrolled probe takes minutes for some real kernels.
    Forbidden,
    /// It may, as in the kernel itself.
    Allowed,
}

/// A change to a kernel. It must not split a block, so its own branches go into helper functions.
pub(super) trait Pass<'a> {
    /// Writes the instruction at a position, with whatever goes before it or in its place. This is
    /// not called within callbacks, where subgroup operations are forbidden.
    fn instruction(
        &self,
        emitter: &mut Emitter<'a>,
        _position: usize,
        instruction: Instruction<'_>,
    ) {
        emitter.copy(instruction);
    }

    /// Writes what each invocation does before the kernel's own code.
    fn prologue(&self, _: &mut Emitter<'a>) {}

    /// Writes what each invocation does after it.
    fn epilogue(&self, _: &mut Emitter<'a>) {}
}

impl Emitter<'_> {
    pub(super) fn copy(&mut self, instruction: Instruction<'_>) {
        self.builder.code.extend(instruction.0);
    }

    /// Copies an instruction, with the hint against unrolling if it begins a loop and that is wanted.
    pub(super) fn copy_with(&mut self, unrolling: Unrolling, instruction: Instruction<'_>) {
        match *instruction.operands() {
            [merge, again, ..]
                if unrolling == Unrolling::Forbidden && instruction.is(Op::LoopMerge) =>
            {
                self.builder
                    .statement(Op::LoopMerge, &[merge, again, LoopControl::DONT_UNROLL.bits()]);
            }
            _ => self.copy(instruction),
        }
    }
}

impl<'a> Analysis<'a> {
    pub(super) fn emitter(&self) -> Result<Emitter<'a>> {
        Emitter::new(self.accesses.entry)
    }

    pub(super) fn rewrite(
        &self,
        mut emitter: Emitter<'a>,
        pass: &dyn Pass<'a>,
    ) -> Result<Vec<u32>> {
        for block in &self.outline.blocks {
            for position in block.positions.clone() {
                if block.is_callback {
                    emitter.copy(self.code[position]);
                } else {
                    pass.instruction(&mut emitter, position, self.code[position]);
                }
            }
        }
        copy_unreachable_functions(self.accesses, &mut emitter.builder.code);
        let entry = self.accesses.entry;
        let main =
            wrapper::define(&mut emitter, entry, |it| pass.prologue(it), |it| pass.epilogue(it));
        wrapper::assemble(emitter, entry, main)
    }
}
