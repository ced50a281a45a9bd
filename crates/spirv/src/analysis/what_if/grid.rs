//! The what-ifs that run a kernel on another grid.

use spirv::{BuiltIn, Decoration, ExecutionMode, Op};

use super::built_ins::correct;
use super::unsuitable;
use crate::access::Target;
use crate::analysis::Analysis;
use crate::builder::emit;
use crate::module::Instruction;
use crate::{Error, Module, Result};

const X: u32 = 0;
const Z: u32 = 2;

/// Makes the workgroups of a deeper grid repeat those of the original. If many copies of a dispatch
/// take little longer than one, the device had room to spare.
pub(super) fn replicate(analysis: &Analysis<'_>, copies: u32) -> Result<Vec<u32>> {
    // The copies race with each other wherever they read what they write.
    analysis.ensure_may_change(
        analysis.written_memories(|it| !matches!(it, Target::Shared | Target::Local)),
    )?;
    let workgroups = analysis.launch.grid[2];
    let invocations = workgroups.saturating_mul(analysis.launch.workgroup_size[2]);
    correct(
        analysis,
        Z,
        &[
            (BuiltIn::WorkgroupId, &|emitter, z| emitter.remainder(z, workgroups)),
            (BuiltIn::GlobalInvocationId, &|emitter, z| emitter.remainder(z, invocations)),
            (BuiltIn::NumWorkgroups, &|emitter, z| emitter.divide(z, copies)),
        ],
    )
}

/// Makes each workgroup do the work of `factor` neighbours along x. No value changes.
pub(super) fn merge(analysis: &Analysis<'_>, factor: u32) -> Result<Vec<u32>> {
    if factor == 0 || !analysis.launch.grid[0].is_multiple_of(factor) {
        return Err(unsuitable());
    }
    if cooperates(analysis) {
        return Err(Error::Unsupported(
            "uses shared memory, barriers or subgroup operations".into(),
        ));
    }
    let [width, height, depth] = analysis.launch.workgroup_size;
    let merged_width = width.checked_mul(factor).ok_or_else(unsuitable)?;
    let code = correct(
        analysis,
        X,
        &[
            (BuiltIn::LocalInvocationId, &|emitter, x| emitter.remainder(x, width)),
            (BuiltIn::NumWorkgroups, &|emitter, x| emitter.multiply(x, factor)),
            (BuiltIn::WorkgroupId, &|emitter, _| {
                let [invocation, ..] = emitter.vector_built_in(BuiltIn::GlobalInvocationId);
                emitter.divide(invocation, width)
            }),
            (BuiltIn::LocalInvocationIndex, &|emitter, index| {
                let row = emitter.divide(index, merged_width);
                let row_start = emitter.multiply(row, width);
                let x = emitter.remainder(index, width);
                emitter.add(row_start, x)
            }),
        ],
    )?;
    with_workgroup_size(&code, [merged_width, height, depth])
}

/// Whether an invocation's result may depend on which others share its subgroup or workgroup.
fn cooperates(analysis: &Analysis<'_>) -> bool {
    use BuiltIn::*;
    let entry = analysis.accesses.entry;
    let corrected_or_unchanged =
        [GlobalInvocationId, LocalInvocationId, LocalInvocationIndex, NumWorkgroups, WorkgroupId];
    let is_another_built_in = |&variable: &u32| {
        let built_in = entry.module.decoration(variable, Decoration::BuiltIn);
        built_in.is_some_and(|it| corrected_or_unchanged.iter().all(|&known| it != known as u32))
    };
    // The grammar has no class for these, but their names all say what they are.
    let is_collective = |op: Op| {
        let name = format!("{op:?}");
        ["Group", "Subgroup", "Cooperative", "ControlBarrier"].iter().any(|it| name.contains(it))
    };
    entry.interface.iter().any(is_another_built_in)
        || analysis.accesses.sites().iter().any(|site| site.target == Target::Shared)
        || analysis.code.iter().any(|instruction| instruction.op().is_none_or(is_collective))
}

/// Resizes the workgroups of a module's only entry point. Its code still sees the old size, since
/// the constant that stood for the size keeps its value.
fn with_workgroup_size(code: &[u32], size: [u32; 3]) -> Result<Vec<u32>> {
    let module = Module::parse(code)?;
    let sets_size = |instruction: Instruction<'_>| match instruction.op() {
        Some(Op::ExecutionMode) => instruction.has(1, ExecutionMode::LocalSize as u32),
        Some(Op::ExecutionModeId) => instruction.has(1, ExecutionMode::LocalSizeId as u32),
        Some(Op::Decorate) => {
            instruction.operands_from(1)
                == [Decoration::BuiltIn as u32, BuiltIn::WorkgroupSize as u32]
        }
        _ => false,
    };
    let mut words = module.header.to_vec();
    for &instruction in module.globals.iter().filter(|&&it| !sets_size(it)) {
        words.extend(instruction.0);
        if instruction.is(Op::EntryPoint) {
            let mode = [instruction.operand(1)?, ExecutionMode::LocalSize as u32];
            emit(&mut words, Op::ExecutionMode, &[&mode[..], &size].concat());
        }
    }
    words.extend(module.functions);
    Ok(words)
}
