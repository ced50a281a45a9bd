//! Lets a kernel that runs on another grid, or in other workgroups, see its original built-ins.

use foldhash::HashMap;
use spirv::{BuiltIn, Op};

use super::unsuitable;
use crate::Result;
use crate::access::emitter::Emitter;
use crate::analysis::Analysis;
use crate::analysis::rewrite::Pass;
use crate::builder::Value;
use crate::module::{Id, Instruction};

/// Emits the original value of a built-in, from its real one.
pub(super) type Correction<'c> = &'c dyn Fn(&mut Emitter<'_>, Value) -> Value;

/// Rewrites each load of these built-ins. Of a vector, only the component on `axis` is corrected.
pub(super) fn correct(
    analysis: &Analysis<'_>,
    axis: u32,
    corrections: &[(BuiltIn, Correction<'_>)],
) -> Result<Vec<u32>> {
    let mut vectors = HashMap::default();
    let mut scalars = HashMap::default();
    for &(built_in, correction) in corrections {
        let is_scalar = built_in == BuiltIn::LocalInvocationIndex;
        let pointers = if is_scalar { &mut scalars } else { &mut vectors };
        for variable in analysis.accesses.entry.built_ins(built_in) {
            pointers.insert(variable.operand(1)?, correction);
        }
    }
    for (instruction, statement) in analysis.code.iter().zip(&analysis.outline.statements) {
        let is_corrected = |id: &&Id| vectors.contains_key(*id) || scalars.contains_key(*id);
        let Some(pointer) = instruction.possible_pointers().iter().find(is_corrected) else {
            continue;
        };
        let index =
            instruction.operand(3).ok().and_then(|index| analysis.accesses.tracer.constant(index));
        match (instruction.chain(), index) {
            _ if analysis.outline.blocks[statement.block].is_callback => return Err(unsuitable()),
            (Some((id, _)), Some(index)) if index == axis => {
                scalars.insert(id, *vectors.get(pointer).ok_or_else(unsuitable)?);
            }
            (Some(_), Some(_)) => {}
            _ if instruction.is(Op::Load) => {}
            _ => return Err(unsuitable()),
        }
    }
    analysis.rewrite(analysis.emitter()?, &Correcting { analysis, axis, vectors, scalars })
}

struct Correcting<'a> {
    analysis: &'a Analysis<'a>,
    axis: u32,
    /// The pointers to whole vectors, and those to the single numbers that are corrected.
    vectors: HashMap<Id, Correction<'a>>,
    scalars: HashMap<Id, Correction<'a>>,
}

impl<'a> Pass<'a> for Correcting<'_> {
    fn instruction(&self, emitter: &mut Emitter<'a>, _: usize, instruction: Instruction<'_>) {
        let (true, &[type_id, id, pointer, ..]) =
            (instruction.is(Op::Load), instruction.operands())
        else {
            return emitter.copy(instruction);
        };
        let Some(correction) = self.vectors.get(&pointer).or(self.scalars.get(&pointer)) else {
            return emitter.copy(instruction);
        };
        let loaded = emitter.builder.op(Op::Load, type_id, &[pointer]);
        let is_vector = self.vectors.contains_key(&pointer);
        let mut real = loaded;
        if is_vector {
            let module = self.analysis.accesses.entry.module;
            let component = module.definition(type_id).and_then(|it| it.operand(1)).unwrap_or(0);
            real = emitter.builder.op(Op::CompositeExtract, component, &[loaded.id, self.axis]);
        }
        let unsigned = emitter.unsigned(real);
        let mut corrected = correction(emitter, unsigned);
        if corrected.type_id != real.type_id {
            corrected = emitter.builder.op(Op::Bitcast, real.type_id, &[corrected.id]);
        }
        if is_vector {
            let operands = [type_id, id, corrected.id, loaded.id, self.axis];
            emitter.builder.statement(Op::CompositeInsert, &operands);
        } else {
            emitter.builder.statement(Op::CopyObject, &[type_id, id, corrected.id]);
        }
    }
}
