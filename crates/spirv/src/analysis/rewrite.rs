//! Copies a kernel, and lets a pass change it on the way.

use spirv::Op;

use super::Analysis;
use crate::Result;
use crate::access::emitter::Emitter;
use crate::access::rewrite::copy_unreachable_functions;
use crate::access::split::Splitter;
use crate::access::wrapper;
use crate::module::Instruction;

/// The code that is being written.
pub(super) struct Output<'a> {
    pub emitter: Emitter<'a>,
    pub splitter: Splitter,
}

impl Output<'_> {
    pub fn copy(&mut self, instruction: Instruction<'_>) {
        self.emitter.builder.code.extend(instruction.0);
    }
}

pub(super) trait Pass<'a> {
    /// Writes the instruction at a position, with whatever goes before it or in its place. This is
    /// not called within callbacks, where subgroup operations are forbidden.
    fn instruction(&self, out: &mut Output<'a>, _position: usize, instruction: Instruction<'_>) {
        out.copy(instruction);
    }

    /// Writes what each invocation does before the kernel's own code.
    fn prologue(&self, _: &mut Emitter<'a>) {}

    /// Writes what each invocation does after it.
    fn epilogue(&self, _: &mut Emitter<'a>) {}
}

impl<'a> Analysis<'a> {
    pub(super) fn emitter(&self) -> Result<Emitter<'a>> {
        Emitter::new(self.accesses.entry)
    }

    pub(super) fn rewrite(&self, emitter: Emitter<'a>, pass: &dyn Pass<'a>) -> Result<Vec<u32>> {
        let mut out = Output { emitter, splitter: Splitter::default() };
        for block in &self.outline.blocks {
            for position in block.positions.clone() {
                let instruction = self.code[position];
                if instruction.is(Op::Label) {
                    out.splitter.begin_block(&self.code[position..block.positions.end]);
                }
                if !out.splitter.admits(&out.emitter, instruction) {
                    continue;
                }
                if block.is_callback {
                    out.copy(instruction);
                } else {
                    pass.instruction(&mut out, position, instruction);
                }
            }
        }
        let Output { mut emitter, mut splitter } = out;
        splitter.end_function(&mut emitter);
        copy_unreachable_functions(self.accesses, &mut emitter.builder.code);
        let entry = self.accesses.entry;
        let main =
            wrapper::define(&mut emitter, entry, |it| pass.prologue(it), |it| pass.epilogue(it));
        wrapper::assemble(emitter, entry, main)
    }
}
