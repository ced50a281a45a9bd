//! Borrows 8 bytes of a kernel's own push constants for the address of an envelope.
//!
//! No type changes. The address is read through the scalars that lie there. After each load that may
//! include one of them, the kernel gets that scalar's true value from the envelope.

use std::mem;

use foldhash::HashMap;
use spirv::{Decoration, Op, StorageClass};

use super::HandleSource;
use crate::builder::{Builder, Value};
use crate::constant::Evaluator;
use crate::module::{Id, Instruction, Module, instructions};
use crate::{EntryPoint, Error, Result, Specialization};

/// The search for scalars ends after this many types, which is more than any device has words.
const MAX_VISITED: usize = 4096;
const MAX_DEPTH: usize = 32;

/// Where the borrowed bytes are in an envelope.
const BORROWED_OFFSET: i64 = 8;

/// A number or an address in the push-constant block.
#[derive(Clone)]
struct Scalar {
    /// The indices that lead to it.
    path: Vec<u32>,
    type_id: Id,
    is_address: bool,
    offset: u32,
    bits: u32,
}

pub(super) struct BorrowedWords<'a> {
    module: &'a Module<'a>,
    variable: Id,
    /// One of 64 bits, or two neighbours of 32.
    scalars: Vec<Scalar>,
}

impl<'a> BorrowedWords<'a> {
    /// Takes the last 8 bytes that suit. Floats come last, as a driver may flush a denormal one.
    pub fn find(entry: &EntryPoint<'a>, specialization: &'a [Specialization]) -> Result<Self> {
        let module = entry.module;
        let none = || Error::Unsupported("has no 8 bytes of push constants to lend".into());
        let variable = entry.push_constant_variable()?.filter(|it| it.is(Op::Variable));
        let variable = variable.ok_or_else(none)?;
        let mut search = Search { module, specialization, found: Vec::new(), visited: 0 };
        search.visit(module.pointee(variable)?, &mut Vec::new(), 0);
        let mut found = search.found;
        found.sort_by_key(|scalar| scalar.offset);
        let ending_at = |last: usize| match &found[..=last] {
            [.., only] if only.bits == 64 => Some(vec![only.clone()]),
            [.., low, high] if low.bits == 32 && high.offset - low.offset == 4 => {
                Some(vec![low.clone(), high.clone()])
            }
            _ => None,
        };
        let is_float =
            |it: &Scalar| module.definition(it.type_id).is_ok_and(|it| it.is(Op::TypeFloat));
        let candidates = (0..found.len()).rev().filter_map(ending_at);
        let scalars = candidates.min_by_key(|it| it.iter().any(is_float)).ok_or_else(none)?;
        Ok(Self { module, variable: variable.operand(1)?, scalars })
    }

    fn load_address(&self, builder: &mut Builder) -> Value {
        let mut address = builder.u64(0);
        for (scalar, shift) in self.scalars.iter().zip([0, 32]) {
            let path = Vec::from_iter(scalar.path.iter().map(|&index| builder.u32(index).id));
            let pointer_type = builder.pointer_type(StorageClass::PushConstant, scalar.type_id);
            let chain = [&[self.variable], &path[..]].concat();
            let pointer = builder.op(Op::AccessChain, pointer_type, &chain);
            let loaded = builder.op(Op::Load, scalar.type_id, &[pointer.id]);
            let unsigned = builder.uint_type(scalar.bits);
            let cast = if scalar.is_address { Op::ConvertPtrToU } else { Op::Bitcast };
            let bits = cast_unless_same(builder, cast, loaded, unsigned);
            let part = resized(builder, bits, 64);
            let part = builder.with_constant(Op::ShiftLeftLogical, part, shift);
            address = builder.binary(Op::BitwiseOr, address, part);
        }
        address
    }

    fn load_true_value(&self, builder: &mut Builder, scalar: &Scalar) -> Value {
        let address = self.load_address(builder);
        let pointer = builder.pointer(address, BORROWED_OFFSET);
        let both = builder.load(pointer);
        let shift = 8 * u64::from(scalar.offset - self.offset());
        let shifted = builder.with_constant(Op::ShiftRightLogical, both, shift);
        let bits = resized(builder, shifted, scalar.bits);
        let cast = if scalar.is_address { Op::ConvertUToPtr } else { Op::Bitcast };
        cast_unless_same(builder, cast, bits, scalar.type_id)
    }

    /// The indices of a load's pointer that are not constant, each with the value at which the load
    /// includes `scalar`. `None` if it never does.
    fn conditions(&self, indices: &[Id], scalar: &Scalar) -> Option<Vec<(Id, u32)>> {
        let mut conditions = Vec::new();
        (indices.len() <= scalar.path.len()).then_some(())?;
        for (&index, &wanted) in indices.iter().zip(&scalar.path) {
            match self.module.definition(index).ok().filter(|it| it.is(Op::Constant)) {
                Some(constant) => constant.has(2, wanted).then_some(())?,
                None => conditions.push((index, wanted)),
            }
        }
        Some(conditions)
    }

    /// Writes a load from the block, and corrects its result.
    fn load(
        &self,
        builder: &mut Builder,
        load: Instruction<'_>,
        indices: &[Id],
        types: &Types,
    ) -> Result<()> {
        let included = |scalar| Some((scalar, self.conditions(indices, scalar)?));
        let included = Vec::from_iter(self.scalars.iter().filter_map(included));
        if included.is_empty() {
            builder.code.extend(load.0);
            return Ok(());
        }
        let (type_id, result) = (load.operand(0)?, load.operand(1)?);
        let mut value = builder.op(Op::Load, type_id, load.operands_from(2));
        for (scalar, conditions) in included {
            let inner = &scalar.path[indices.len()..];
            let mut part = self.load_true_value(builder, scalar);
            for (index, wanted) in conditions {
                let index = Value { id: index, type_id: *types.get(&index).ok_or_else(unusual)? };
                let is_hit = self.equals(builder, index, wanted)?;
                let loaded = match inner {
                    [] => value,
                    _ => builder.op(
                        Op::CompositeExtract,
                        part.type_id,
                        &[&[value.id], inner].concat(),
                    ),
                };
                part = builder.op(Op::Select, part.type_id, &[is_hit.id, part.id, loaded.id]);
            }
            value = match inner {
                [] => part,
                _ => builder.op(
                    Op::CompositeInsert,
                    type_id,
                    &[&[part.id, value.id], inner].concat(),
                ),
            };
        }
        builder.statement(Op::CopyObject, &[type_id, result, value.id]);
        Ok(())
    }

    fn equals(&self, builder: &mut Builder, index: Value, wanted: u32) -> Result<Value> {
        let bits = self.module.definition(index.type_id)?.operand(1)?;
        let index = if bits == 32 { index } else { builder.convert(index, 32) };
        Ok(builder.compare(Op::IEqual, index, wanted.into()))
    }
}

/// The type of each value, by its id.
type Types = HashMap<Id, Id>;

impl HandleSource for BorrowedWords<'_> {
    fn offset(&self) -> u32 {
        self.scalars[0].offset
    }

    fn variable(&self) -> Id {
        self.variable
    }

    fn declaration(&self) -> Option<&[u32]> {
        None
    }

    fn load_handle(&self, builder: &mut Builder) -> Value {
        let address = self.load_address(builder);
        let pointer = builder.pointer(address, 0);
        builder.load(pointer)
    }

    fn copy_functions(
        &self,
        builder: &mut Builder,
        code: &[u32],
        out: &mut Vec<u32>,
    ) -> Result<()> {
        let is_integer = |id| self.module.definition(id).is_ok_and(|it| it.is(Op::TypeInt));
        let all = self.module.globals.iter().copied().chain(instructions(code));
        let typed = |it: Instruction<'_>| match (it.operands(), it.op()) {
            (&[type_id, id, ..], Some(op))
                if !op.is_type() && !op.is_annotation() && !op.is_debug() =>
            {
                is_integer(type_id).then_some((id, type_id))
            }
            _ => None,
        };
        let types: Types = all.filter_map(typed).collect();

        // The indices of each pointer into the block.
        let mut pointers = HashMap::from_iter([(self.variable, Vec::new())]);
        for instruction in instructions(code) {
            let source = instruction.operands().get(2).and_then(|id| pointers.get(id)).cloned();
            match (instruction.op(), source) {
                (Some(Op::Load), Some(indices)) => {
                    self.load(builder, instruction, &indices, &types)?;
                    continue;
                }
                (
                    Some(Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject),
                    Some(indices),
                ) => {
                    let indices = [&indices, instruction.operands_from(3)].concat();
                    pointers.insert(instruction.operand(1)?, indices);
                }
                _ if hides_pointer(instruction, |id| pointers.contains_key(id)) => {
                    return Err(unusual());
                }
                _ => {}
            }
            builder.code.extend(instruction.0);
        }
        *out = mem::take(&mut builder.code);
        Ok(())
    }
}

/// Whether an instruction passes on a pointer in a way that is not followed, or reads through it.
fn hides_pointer(instruction: Instruction<'_>, is_pointer: impl Fn(&Id) -> bool) -> bool {
    let may_take_pointer = instruction.op().is_none_or(|op| {
        let passes_on =
            [Op::PtrAccessChain, Op::InBoundsPtrAccessChain, Op::Bitcast, Op::Select, Op::Phi];
        let untyped = [Op::UntypedAccessChainKHR, Op::UntypedInBoundsAccessChainKHR];
        let reads = [Op::CopyMemory, Op::CopyMemorySized, Op::FunctionCall];
        passes_on.contains(&op) || untyped.contains(&op) || reads.contains(&op)
    });
    may_take_pointer && instruction.operands().iter().any(is_pointer)
}

fn unusual() -> Error {
    Error::Unsupported("reads its push constants in an unusual way".into())
}

fn cast_unless_same(builder: &mut Builder, cast: Op, value: Value, type_id: Id) -> Value {
    if value.type_id == type_id { value } else { builder.op(cast, type_id, &[value.id]) }
}

fn resized(builder: &mut Builder, value: Value, bits: u32) -> Value {
    let type_id = builder.uint_type(bits);
    cast_unless_same(builder, Op::UConvert, value, type_id)
}

/// Lists a block's scalars of 32 and 64 bits. Those in matrices are left out.
struct Search<'a> {
    module: &'a Module<'a>,
    specialization: &'a [Specialization],
    found: Vec<Scalar>,
    visited: usize,
}

impl Search<'_> {
    /// Returns `None` if the search is over.
    fn visit(&mut self, type_id: Id, path: &mut Vec<u32>, offset: u32) -> Option<()> {
        self.visited += 1;
        (self.visited < MAX_VISITED && path.len() < MAX_DEPTH).then_some(())?;
        let module = self.module;
        let definition = module.definition(type_id).ok()?;
        let mut scalar = |bits, is_address| {
            self.found.push(Scalar { path: path.clone(), type_id, is_address, offset, bits });
            Vec::new()
        };
        let repeated = |element, count: u32, stride: u32| {
            let indices = 0..count.min(MAX_VISITED as u32);
            indices.map(|index| Some((element, index.checked_mul(stride)?))).collect::<Option<_>>()
        };
        let parts: Vec<(Id, u32)> = match (definition.op(), definition.operands_from(1)) {
            (Some(Op::TypeInt | Op::TypeFloat), &[bits @ (32 | 64), ..]) => scalar(bits, false),
            (Some(Op::TypePointer), _) => scalar(64, true),
            (Some(Op::TypeVector), &[component, count]) => {
                repeated(component, count, module.size_of(component, &[]).ok()?)?
            }
            (Some(Op::TypeArray), &[element, length]) => {
                // The elements must exist both as the block is declared and as it is specialized.
                let count = |constants| Evaluator::new(module, constants).value(length);
                let stride = module.decoration(type_id, Decoration::ArrayStride)?;
                repeated(element, count(&[])?.min(count(self.specialization)?), stride)?
            }
            (Some(Op::TypeStruct), members) => {
                let placed = |(number, &member)| {
                    let offset = module.member_decoration(type_id, number, Decoration::Offset)?;
                    Some((member, *offset.first()?))
                };
                (0..).zip(members).map(placed).collect::<Option<_>>()?
            }
            _ => Vec::new(),
        };
        for (index, (part, start)) in (0..).zip(parts) {
            // Such a member may be loaded with only 16 of its bits.
            if module.member_decoration(type_id, index, Decoration::RelaxedPrecision).is_some() {
                continue;
            }
            path.push(index);
            self.visit(part, path, offset.checked_add(start)?)?;
            path.pop();
        }
        Some(())
    }
}
