//! The what-ifs that take away barriers, divergence, or all of a kernel's work.
//!
//! Divergence is removed only by skipping work, and never by running code that a condition has
//! guarded against. Each subgroup follows one of its lanes, chosen at random. Over all subgroups,
//! that issues as many instructions as if invocations with like work had been grouped together.

use spirv::{BuiltIn, Capability, GroupOperation, Op, Scope};

use super::values::SCRAMBLE;
use super::{harmful, unsuitable};
use crate::Result;
use crate::access::emitter::Emitter;
use crate::access::{Target, wrapper};
use crate::analysis::Analysis;
use crate::analysis::rewrite::Pass;
use crate::builder::Value;
use crate::module::{Id, Instruction};

pub(super) fn drop_everything(analysis: &Analysis<'_>) -> Result<Vec<u32>> {
    let mut emitter = analysis.emitter()?;
    let entry = analysis.accesses.entry;
    // The kernel is still called, under a condition that never holds, so that it keeps its bindings.
    emitter.builder.code.extend(entry.module.functions);
    let body = |emitter: &mut Emitter<'_>| {
        let [workgroups, ..] = emitter.vector_built_in(BuiltIn::NumWorkgroups);
        let never = emitter.differ(workgroups, analysis.launch.grid[0]);
        emitter.when(never, |emitter| wrapper::call_original(emitter, entry));
    };
    let main = wrapper::define_with(&mut emitter, body);
    wrapper::assemble(emitter, entry, main)
}

pub(super) fn drop_barriers(analysis: &Analysis<'_>, positions: &[usize]) -> Result<Vec<u32>> {
    analysis.ensure_may_change(analysis.written_memories(|target| *target != Target::Local))?;
    if !positions
        .iter()
        .all(|&it| analysis.code[it].is(Op::ControlBarrier) && analysis.code[it].0.len() == 4)
    {
        return Err(unsuitable());
    }
    analysis.rewrite(analysis.emitter()?, &SubgroupBarriers(positions))
}

/// A barrier of the subgroup stays, so that the compiler still keeps the accesses in order.
struct SubgroupBarriers<'a>(&'a [usize]);

impl<'a> Pass<'a> for SubgroupBarriers<'_> {
    fn instruction(
        &self,
        emitter: &mut Emitter<'a>,
        position: usize,
        instruction: Instruction<'_>,
    ) {
        if !self.0.contains(&position) {
            return emitter.copy(instruction);
        }
        emitter.require(Capability::GroupNonUniform);
        let builder = &mut emitter.builder;
        let subgroup = builder.u32(Scope::Subgroup as u32).id;
        builder.statement(Op::ControlBarrier, &[subgroup, subgroup, instruction.0[3]]);
    }
}

pub(super) fn unify_branch(analysis: &Analysis<'_>, number: usize) -> Result<Vec<u32>> {
    let branch = &analysis.outline.branches[number];
    let header = &analysis.outline.blocks[branch.header];
    let form = match header.successors[..] {
        _ if branch.has_other_exits
            || !analysis.code[branch.position].is(Op::BranchConditional) =>
        {
            return Err(unsuitable());
        }
        [_, no] if no == branch.merge => Form::Skip { runs_if: true },
        [yes, _] if yes == branch.merge => Form::Skip { runs_if: false },
        _ => Form::Choose { merge: branch.merge },
    };
    unify(analysis, branch.header, form, &branch.blocks, branch.merge)
}

pub(super) fn unify_loop(analysis: &Analysis<'_>, number: usize) -> Result<Vec<u32>> {
    let own = &analysis.outline.loops[number];
    let (test, runs_if) = own.exit_test.ok_or_else(unsuitable)?;
    unify(analysis, test, Form::Skip { runs_if }, &own.blocks, own.merge)
}

fn unify(
    analysis: &Analysis<'_>,
    block: usize,
    form: Form,
    skipped: &[usize],
    merge: usize,
) -> Result<Vec<u32>> {
    let outline = &analysis.outline;
    if outline.blocks.iter().any(|block| block.is_callback)
        || !analysis.dependences.may_skip(outline, &analysis.code, skipped, merge)
    {
        return Err(harmful());
    }
    let mut emitter = analysis.emitter()?;
    let pass = Unifying {
        analysis,
        block,
        form,
        leader: emitter.private(0),
        decision: emitter.builder.id(),
    };
    analysis.rewrite(emitter, &pass)
}

#[derive(Clone, Copy)]
enum Form {
    /// One side does nothing. A lane takes the other only if the leader does too.
    Skip { runs_if: bool },
    /// Both sides work. A lane that disagrees with the leader goes straight to this block.
    Choose { merge: usize },
}

struct Unifying<'a> {
    analysis: &'a Analysis<'a>,
    /// The block that ends with the branch.
    block: usize,
    form: Form,
    /// A private variable with the lane that the subgroup follows.
    leader: Id,
    /// The id of the new condition, or of the selector of the switch that replaces the branch.
    decision: Id,
}

impl Unifying<'_> {
    fn decide(&self, emitter: &mut Emitter<'_>, condition: Id) {
        let mut condition = Value { id: condition, type_id: emitter.boolean };
        if let Form::Skip { runs_if: false } = self.form {
            condition = emitter.not(condition);
        }
        let votes = emitter.ballot(condition);
        let leader = emitter.get(self.leader);
        let leads = emitter.has_lane(votes, leader);
        let decision = match self.form {
            Form::Skip { runs_if } => {
                let runs = emitter.both(condition, leads);
                if runs_if { runs } else { emitter.not(runs) }
            }
            Form::Choose { .. } => {
                let own = emitter.select(condition, 1, 2);
                let led = emitter.select(leads, 1, 2);
                let agrees = emitter.equal(own, led);
                emitter.select(agrees, own, 0)
            }
        };
        emitter.builder.statement(Op::CopyObject, &[decision.type_id, self.decision, decision.id]);
    }
}

impl<'a> Pass<'a> for Unifying<'_> {
    fn instruction(
        &self,
        emitter: &mut Emitter<'a>,
        position: usize,
        instruction: Instruction<'_>,
    ) {
        let Analysis { outline, code, .. } = self.analysis;
        let block = &outline.blocks[self.block];
        if position == block.tail {
            self.decide(emitter, code[block.terminator].0[1]);
        }
        let builder = &mut emitter.builder;
        match (self.form, instruction.operands()) {
            (Form::Skip { .. }, &[_, yes, no, ..]) if position == block.terminator => {
                builder.statement(Op::BranchConditional, &[self.decision, yes, no]);
            }
            (Form::Choose { merge }, &[_, yes, no, ..]) if position == block.terminator => {
                builder.statement(
                    Op::Switch,
                    &[self.decision, outline.blocks[merge].label, 1, yes, 2, no],
                );
            }
            (Form::Choose { merge }, operands)
                if instruction.is(Op::Phi) && outline.statements[position].block == merge =>
            {
                let skipped = emitter.null(operands[0]).id;
                emitter.builder.statement(Op::Phi, &[operands, &[skipped, block.label]].concat());
            }
            _ => emitter.copy(instruction),
        }
    }

    fn prologue(&self, emitter: &mut Emitter<'a>) {
        let workgroup = emitter.workgroup_number(&self.analysis.launch);
        let subgroup = emitter.scalar_built_in(BuiltIn::SubgroupId);
        let mut random = emitter.multiply(workgroup, 131);
        random = emitter.add(random, subgroup);
        for _ in 0..2 {
            let scrambled = emitter.multiply(random, SCRAMBLE);
            let high = emitter.shift_right(scrambled, 15);
            random = emitter.xor(scrambled, high);
        }
        let active = emitter.active_lanes();
        let lanes = emitter.count_lanes(active, GroupOperation::Reduce);
        let leader = emitter.remainder(random, lanes);
        emitter.set(self.leader, leader);
    }
}
