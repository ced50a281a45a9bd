//! Makes the workgroups of a deeper grid repeat those of the original.
//!
//! If many copies of a dispatch take little longer than one, the device had room to spare.

use foldhash::HashMap;
use spirv::{BuiltIn, Op};

use super::unsuitable;
use crate::Result;
use crate::access::Target;
use crate::access::emitter::Emitter;
use crate::analysis::Analysis;
use crate::analysis::rewrite::Pass;
use crate::module::{Id, Instruction};

/// How to get the original's z component of a built-in: by this instruction and constant.
type Correction = (Op, u32);

pub(super) fn replicate(analysis: &Analysis<'_>, copies: u32) -> Result<Vec<u32>> {
    // The copies race with each other wherever they read what they write.
    analysis.ensure_may_change(
        analysis.written_memories(|it| !matches!(it, Target::Shared | Target::Local)),
    )?;
    let depth = analysis.launch.grid[2];
    let corrections = [
        (BuiltIn::WorkgroupId, (Op::UMod, depth)),
        (
            BuiltIn::GlobalInvocationId,
            (Op::UMod, depth.saturating_mul(analysis.launch.workgroup_size[2])),
        ),
        (BuiltIn::NumWorkgroups, (Op::UDiv, copies)),
    ];
    let mut vectors = HashMap::default();
    for (built_in, correction) in corrections {
        for variable in analysis.accesses.entry.built_ins(built_in) {
            vectors.insert(variable.operand(1)?, correction);
        }
    }
    let mut depths = HashMap::default();
    for (instruction, statement) in analysis.code.iter().zip(&analysis.outline.statements) {
        let is_corrected = |id: &&Id| vectors.contains_key(*id) || depths.contains_key(*id);
        let Some(pointer) = instruction.possible_pointers().iter().find(is_corrected) else {
            continue;
        };
        let axis =
            instruction.operand(3).ok().and_then(|index| analysis.accesses.tracer.constant(index));
        match (instruction.chain(), axis) {
            _ if analysis.outline.blocks[statement.block].is_callback => return Err(unsuitable()),
            (Some((id, _)), Some(2)) => {
                _ = depths.insert(id, *vectors.get(pointer).ok_or_else(unsuitable)?)
            }
            (Some(_), Some(_)) => {}
            _ if instruction.is(Op::Load) => {}
            _ => return Err(unsuitable()),
        }
    }
    analysis.rewrite(analysis.emitter()?, &Replicating { analysis, vectors, depths })
}

struct Replicating<'a> {
    analysis: &'a Analysis<'a>,
    /// The pointers to whole built-ins, and those to their z components.
    vectors: HashMap<Id, Correction>,
    depths: HashMap<Id, Correction>,
}

impl<'a> Pass<'a> for Replicating<'_> {
    fn instruction(&self, emitter: &mut Emitter<'a>, _: usize, instruction: Instruction<'_>) {
        let (true, &[type_id, id, pointer, ..]) =
            (instruction.is(Op::Load), instruction.operands())
        else {
            return emitter.copy(instruction);
        };
        let Some(&(op, constant)) = self.vectors.get(&pointer).or(self.depths.get(&pointer)) else {
            return emitter.copy(instruction);
        };
        let loaded = emitter.builder.op(Op::Load, type_id, &[pointer]);
        let is_vector = self.vectors.contains_key(&pointer);
        let mut depth = loaded;
        if is_vector {
            let component = self
                .analysis
                .accesses
                .entry
                .module
                .definition(type_id)
                .and_then(|it| it.operand(1));
            depth =
                emitter.builder.op(Op::CompositeExtract, component.unwrap_or(0), &[loaded.id, 2]);
        }
        let unsigned = emitter.unsigned(depth);
        let mut corrected = emitter.builder.with_constant(op, unsigned, constant.into());
        if corrected.type_id != depth.type_id {
            corrected = emitter.builder.op(Op::Bitcast, depth.type_id, &[corrected.id]);
        }
        if is_vector {
            emitter
                .builder
                .statement(Op::CompositeInsert, &[type_id, id, corrected.id, loaded.id, 2]);
        } else {
            emitter.builder.statement(Op::CopyObject, &[type_id, id, corrected.id]);
        }
    }
}
