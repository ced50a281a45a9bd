//! Pads a shared array, which is the usual fix for bank conflicts. No value changes.

use spirv::{Op, StorageClass};

use super::unsuitable;
use crate::Result;
use crate::access::Target;
use crate::access::emitter::Emitter;
use crate::analysis::Analysis;
use crate::analysis::rewrite::Pass;
use crate::builder::emit;
use crate::module::{Id, Instruction, instructions};

/// All 32 banks together hold this many consecutive bytes.
const BANKS_BYTES: u32 = 128;
const BANK_BYTES: u32 = 4;

pub(super) fn pad_shared(analysis: &Analysis<'_>, site: usize) -> Result<Vec<u32>> {
    let module = analysis.accesses.entry.module;
    let tracer = &analysis.accesses.tracer;
    let access = analysis
        .access(site)
        .filter(|it| it.path.target == Target::Shared)
        .ok_or_else(unsuitable)?;
    let variable = access.path.root.id;
    let definition = module.definition(variable)?;
    let mut element = module.pointee(definition)?;
    let mut lengths = Vec::new();
    while let Ok(array) = module.definition(element)
        && array.is(Op::TypeArray)
    {
        lengths.push(tracer.constant(array.operand(2)?).ok_or_else(unsuitable)?);
        element = array.operand(1)?;
    }
    let element_bytes =
        tracer.layouts.standard_bytes(element).filter(|it| (1..BANKS_BYTES).contains(it));
    let element_bytes = element_bytes.ok_or_else(unsuitable)?;

    // Every use must reach an element by 32-bit indices, or else clear the whole array.
    let is_narrow =
        |&id: &Id| tracer.integer(id).is_some_and(|it| tracer.integer_format(it).0 == 32);
    let is_understood = |instruction: Instruction<'_>| match instruction.chain() {
        Some(_) => instruction
            .operands_from(3)
            .get(..lengths.len())
            .is_some_and(|it| it.iter().all(is_narrow)),
        None => is_clearing(analysis, instruction, variable),
    };
    let uses = |code| instructions(code).filter(|it| it.possible_pointers().contains(&variable));
    let reachable_uses: usize =
        analysis.accesses.functions.iter().map(|function| uses(function).count()).sum();
    let loads_matrices = analysis
        .accesses
        .checked
        .iter()
        .any(|it| it.path.root.id == variable && it.lines.is_some());
    if lengths.is_empty()
        || loads_matrices
        || analysis.outline.blocks.iter().any(|block| block.is_callback)
        || uses(module.functions).count() != reachable_uses
        || !uses(module.functions).all(is_understood)
    {
        return Err(unsuitable());
    }

    let padding = BANK_BYTES.div_ceil(element_bytes);
    let row = (lengths.len() == 1).then_some(BANKS_BYTES / element_bytes);
    let last = lengths.len() - 1;
    lengths[last] =
        lengths[last].saturating_add(row.map_or(1, |row| lengths[last] / row) * padding);
    let mut emitter = analysis.emitter()?;
    let builder = &mut emitter.builder;
    let array = lengths.iter().rfold(element, |inner, &length| {
        let length = builder.u32(length);
        builder.type_id(Op::TypeArray, &[inner, length.id])
    });
    let pointer = builder.pointer_type(StorageClass::Workgroup, array);
    emit(&mut builder.globals, Op::Variable, &[pointer, variable, StorageClass::Workgroup as u32]);
    emitter.redeclared = Some(variable);
    // An initializer would be lost, and with it the zeros that the kernel may index by.
    if definition.operand(3).is_ok() {
        return Err(unsuitable());
    }
    analysis.rewrite(emitter, &Padding { analysis, variable, array, row, padding })
}

fn is_clearing(analysis: &Analysis<'_>, instruction: Instruction<'_>, variable: Id) -> bool {
    let is_null =
        |id| analysis.accesses.entry.module.definition(id).is_ok_and(|it| it.is(Op::ConstantNull));
    instruction.is(Op::Store)
        && instruction.has(0, variable)
        && instruction.operand(1).is_ok_and(is_null)
}

struct Padding<'a> {
    analysis: &'a Analysis<'a>,
    variable: Id,
    /// The variable's new type.
    array: Id,
    /// For a flat array, the elements after which padding goes. Other arrays just get longer rows.
    row: Option<u32>,
    /// The elements of padding after each row.
    padding: u32,
}

impl<'a> Pass<'a> for Padding<'_> {
    fn instruction(&self, emitter: &mut Emitter<'a>, _: usize, instruction: Instruction<'_>) {
        let mut words = instruction.0.to_vec();
        if is_clearing(self.analysis, instruction, self.variable) {
            words[2] = emitter.null(self.array).id;
        } else if let Some(row) = self.row
            && instruction.chain().is_some_and(|(_, base)| base == self.variable)
            && let Some(index) = self.analysis.accesses.tracer.value(words[4])
        {
            let index = emitter.unsigned(index);
            let rows = emitter.divide(index, row);
            let skipped = emitter.multiply(rows, self.padding);
            words[4] = emitter.add(index, skipped).id;
        }
        emitter.builder.code.extend(words);
    }
}
