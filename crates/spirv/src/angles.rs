//! Changes the argument of each sine, cosine and tangent by a few last places (ULPs).
//!
//! For a large angle, the rounding of the argument dominates the error of the result. Kernels often
//! compute angles from indices, so moving their inputs does not reveal that error.

use spirv::{GlslStd450Op, Op};

use crate::Result;
use crate::builder::{Builder, emit};
use crate::module::{Id, Module, instructions};

const FUNCTIONS: [GlslStd450Op; 3] = [GlslStd450Op::Sin, GlslStd450Op::Cos, GlslStd450Op::Tan];

const FACTOR: f32 = 1.0 + 4.0 * f32::EPSILON;

/// The module with larger angles, or `None` if it has none in single precision.
pub fn nudge_angles(module: &Module<'_>) -> Result<Option<Vec<u32>>> {
    module.check()?;
    let glsl = module.instruction_sets(b"GLSL.std.450");
    let mut builder = Builder::extending(module);
    for instruction in instructions(module.functions) {
        if let [type_id, id, set, function, angle] = *instruction.operands()
            && instruction.is(Op::ExtInst)
            && glsl.contains(&set)
            && FUNCTIONS.iter().any(|&known| known as u32 == function)
            && let Some(float) = single_precision(module, type_id)?
        {
            let factor = builder.id();
            emit(&mut builder.globals, Op::Constant, &[float, factor, FACTOR.to_bits()]);
            let multiply = if float == type_id { Op::FMul } else { Op::VectorTimesScalar };
            let nudged = builder.op(multiply, type_id, &[angle, factor]);
            builder.statement(Op::ExtInst, &[type_id, id, set, function, nudged.id]);
        } else {
            builder.code.extend(instruction.0);
        }
    }
    Ok((!builder.globals.is_empty()).then(|| builder.extended(module)))
}

/// The type itself or that of its components, if that is a float of 32 bits.
fn single_precision(module: &Module<'_>, type_id: Id) -> Result<Option<Id>> {
    let declared = module.definition(type_id)?;
    let scalar = if declared.is(Op::TypeVector) { declared.operand(1)? } else { type_id };
    let declared = module.definition(scalar)?;
    Ok((declared.is(Op::TypeFloat) && declared.has(1, 32)).then_some(scalar))
}
