//! Copies the kernel's functions, and adds checks around each access.

use std::mem;

use foldhash::{HashMap, HashSet};
use spirv::{Decoration, LoopControl, Op};

use super::emitter::Emitter;
use super::find::{Access, is_redirected};
use super::locate::Locator;
use super::log::{Program, Tables};
use super::races::{Plan, Races};
use super::record::{CHECK_BITS, Recorder};
use super::{Accesses, Options, Target, footprint, wrapper};
use crate::builder::{Value, emit};
use crate::module::{Id, Instruction, instructions};
use crate::{Error, Result};

pub(super) fn instrument<'a>(accesses: &Accesses<'a>, options: &Options) -> Result<Program> {
    let by_address = || accesses.checked.iter().filter(|it| it.path.target == Target::Address);
    let memories = if by_address().next().is_some() { Some(options.memories) } else { None };
    let tables = Tables::new(accesses.tracer.descriptor_count, memories)?;
    let plan = Plan::new(accesses, options);
    let mut emitter = Emitter::new(accesses.entry)?;
    let mut rewriter = Rewriter {
        races: Races::new(&mut emitter, &plan),
        recorder: Recorder::new(accesses.checked.len()),
        emitter,
        accesses,
        options,
        tables,
        pending: &accesses.checked,
        position: 0,
        label: 0,
        loop_merge: None,
        last_tracked: 0,
    };
    for function in &accesses.functions {
        rewriter.function(function);
    }

    let Rewriter { mut emitter, recorder, races, .. } = rewriter;
    if recorder.checks.len() > 1 << CHECK_BITS {
        return Err(Error::Unsupported("has too many memory accesses to check".into()));
    }
    copy_unreachable_functions(accesses, &mut emitter.builder.code);
    let function = wrapper::define(
        &mut emitter,
        accesses.entry,
        |emitter| races.iter().for_each(|races| races.begin(emitter, options.subgroups)),
        |emitter| recorder.flush(emitter, tables.end()),
    );
    Ok(Program {
        code: wrapper::assemble(emitter, accesses.entry, function)?,
        sites: accesses.sites.clone(),
        record_count: recorder.records.len(),
        checks: recorder.checks,
        tables,
        zero_bytes: by_address().map(Access::reach).max().unwrap_or(0),
        has_footprint: options.footprint,
        races: plan.clone(),
    })
}

/// Unreachable functions are kept, because names and decorations may refer to them.
fn copy_unreachable_functions(accesses: &Accesses<'_>, code: &mut Vec<u32>) {
    let reached = HashSet::from_iter(accesses.functions.iter().map(|function| function[2]));
    let mut is_reached = false;
    for instruction in instructions(accesses.entry.module.functions) {
        if instruction.is(Op::Function) {
            is_reached = reached.contains(&instruction.0[2]);
        }
        if !is_reached {
            code.extend(instruction.0);
        }
    }
}

/// Marks the first loop in `code` as not to be unrolled, unless it has hints other than `Unroll`.
fn forbid_unrolling(code: &mut [u32]) {
    let before = instructions(code).take_while(|it| !it.is(Op::LoopMerge));
    let start: usize = before.map(|instruction| instruction.0.len()).sum();
    let Some(merge) = instructions(&code[start..]).next() else { return };
    if merge.has(2, LoopControl::NONE.bits()) || merge.has(2, LoopControl::UNROLL.bits()) {
        code[start + 3] = LoopControl::DONT_UNROLL.bits();
    }
}

struct Rewriter<'a, 'b> {
    accesses: &'b Accesses<'a>,
    options: &'b Options,
    tables: Tables,
    emitter: Emitter<'a>,
    recorder: Recorder,
    races: Option<Races<'b>>,
    /// The accesses that are still to come.
    pending: &'b [Access],
    position: usize,
    /// The block that is being written.
    label: Id,
    /// The operands of the current block's `OpLoopMerge`, until that has been written.
    loop_merge: Option<Vec<u32>>,
    /// Where in the new code a footprint or a race was last recorded.
    last_tracked: usize,
}

impl Rewriter<'_, '_> {
    fn function(&mut self, function: &[u32]) {
        let code = Vec::from_iter(instructions(function));
        let mut last_labels = HashMap::default();
        let mut phis = Vec::new();
        // By its merge block, where each loop begins in the new code.
        let mut loops = HashMap::default();
        for block in code.chunk_by(|_, next| !next.is(Op::Label)) {
            let first_label = block[0].operand(0).unwrap_or(0);
            self.label = first_label;
            if let Some(start) = loops.remove(&first_label)
                && self.options.keeps_loops_rolled
                && self.last_tracked > start
            {
                forbid_unrolling(&mut self.emitter.builder.code[start..]);
            }
            let loop_merge = block.iter().find(|it| it.is(Op::LoopMerge));
            if let Some(&[merge, ..]) = loop_merge.map(|it| it.operands()) {
                loops.insert(merge, self.emitter.builder.code.len());
            }
            self.loop_merge = loop_merge.map(|it| it.operands().to_vec());
            for &instruction in block {
                let start = self.emitter.builder.code.len();
                self.instruction(instruction);
                if instruction.is(Op::Phi) {
                    phis.push(start..start + instruction.0.len());
                }
                self.position += 1;
            }
            last_labels.insert(first_label, self.label);
        }

        // Control leaves a split block from its last part, so the phis must name that part.
        for phi in phis {
            for parent in self.emitter.builder.code[phi].iter_mut().skip(4).step_by(2) {
                *parent = last_labels.get(parent).copied().unwrap_or(*parent);
            }
        }
    }

    fn instruction(&mut self, instruction: Instruction<'_>) {
        if instruction.is(Op::LoopMerge) && self.loop_merge.is_none() {
            return;
        }
        if let Some(races) = &self.races
            && self.accesses.is_workgroup_barrier(instruction)
        {
            races.barrier(&mut self.emitter);
        }

        let count = self.pending.iter().take_while(|it| it.position == self.position).count();
        let (own, later) = self.pending.split_at(count);
        self.pending = later;
        let mut words = instruction.0.to_vec();
        let mut guard = None;
        for access in own {
            let Some(is_valid) = self.observe(access) else { continue };
            if is_redirected(instruction, access) {
                let operand = &mut words[1 + access.operand];
                *operand = self.redirect(access, *operand, is_valid);
            } else {
                guard = Some(self.emitter.also(guard, is_valid));
            }
        }
        match guard {
            Some(is_valid) => self.guarded(is_valid, words),
            None => self.emitter.builder.code.extend(words),
        }
    }

    /// Emits all checks for one site. Returns its in-bounds condition, unless that always holds.
    fn observe(&mut self, access: &Access) -> Option<Value> {
        let site = &self.accesses.sites[access.site];
        let emitter = &mut self.emitter;
        let mut locator = Locator { emitter, tracer: &self.accesses.tracer, tables: self.tables };
        let location = locator.locate(access);
        self.recorder.bounds(emitter, access.site, site, &location);
        let located = emitter.builder.code.len();
        if self.options.footprint {
            footprint::mark(emitter, site, access, &location);
        }
        if let Some(races) = &self.races {
            races.follow(emitter, &mut self.recorder, site, access, &location);
        }
        if emitter.builder.code.len() > located {
            self.last_tracked = located;
        }
        location.is_valid
    }

    /// Emits the replacement for a pointer or a texel coordinate, which is always in bounds.
    fn redirect(&mut self, access: &Access, original: Id, is_valid: Value) -> Id {
        let tracer = &self.accesses.tracer;
        let mut locator = Locator { emitter: &mut self.emitter, tracer, tables: self.tables };
        let operands = locator.redirect(access, is_valid);
        if access.is_texel || operands.len() == 1 {
            return operands[operands.len() - 1];
        }
        let type_id = tracer.value(original).map_or(0, |pointer| pointer.type_id);
        let builder = &mut self.emitter.builder;
        let pointer = builder.op(Op::AccessChain, type_id, &operands).id;
        let module = self.accesses.entry.module;
        let indices = access.path.steps.iter().map(|step| step.terms[0].id);
        let pairs = indices.zip(operands[1..].iter().copied()).chain([(original, pointer)]);
        for (old, new) in pairs {
            if old != new && module.is_decorated(old, Decoration::NonUniform) {
                emit(&mut builder.decorations, Op::Decorate, &[new, Decoration::NonUniform as u32]);
            }
        }
        pointer
    }

    /// Runs an instruction only if `is_valid`. Otherwise its result is zero.
    fn guarded(&mut self, is_valid: Value, mut words: Vec<u32>) {
        self.leave_loop_header();
        let result = match words[1..] {
            [type_id, id, ..] => self.accesses.tracer.value(id).filter(|it| it.type_id == type_id),
            _ => None,
        };
        let [then, merge, inner] = [(); 3].map(|()| self.emitter.builder.id());
        let before = mem::replace(&mut self.label, merge);
        if result.is_some() {
            words[2] = inner;
        }
        let builder = &mut self.emitter.builder;
        builder.statement(Op::SelectionMerge, &[merge, 0]);
        builder.statement(Op::BranchConditional, &[is_valid.id, then, merge]);
        builder.statement(Op::Label, &[then]);
        builder.code.extend(words);
        builder.statement(Op::Branch, &[merge]);
        builder.statement(Op::Label, &[merge]);
        if let Some(Value { id, type_id }) = result {
            let zero = self.emitter.null(type_id);
            self.emitter.builder.statement(Op::Phi, &[type_id, id, inner, then, zero.id, before]);
        }
    }

    /// A loop's header must hold its `OpLoopMerge`, so its other code moves into the loop's body.
    fn leave_loop_header(&mut self) {
        let Some(mut operands) = self.loop_merge.take() else { return };
        let builder = &mut self.emitter.builder;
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
