//! The size of a type that has an explicit layout.

use spirv::{Decoration, Op};

use crate::constant::{Evaluator, Specialization};
use crate::module::{Id, Module};
use crate::{Error, Result};

/// SPIR-V's own limit on the nesting of structures. It also ends a cycle in a malformed module.
const MAX_DEPTH: u32 = 255;

/// The largest alignment of any type: that of a vector of four doubles.
const MAX_ALIGNMENT: u32 = 32;

impl Module<'_> {
    /// The offset after the last byte of `type_id`, with any padding that its members may need.
    pub(crate) fn size_of(&self, type_id: Id, specialization: &[Specialization]) -> Result<u32> {
        self.size_within(type_id, specialization, MAX_DEPTH)
    }

    fn size_within(&self, id: Id, specialization: &[Specialization], depth: u32) -> Result<u32> {
        let unknown = || Error::Unsupported(format!("has a type of unknown size, %{id}"));
        let depth = depth.checked_sub(1).ok_or_else(unknown)?;
        let definition = self.definition(id)?;
        let size = match (definition.op(), definition.operands_from(1)) {
            (Some(Op::TypeInt | Op::TypeFloat), &[bits, ..]) => Some(bits / 8),
            (Some(Op::TypePointer | Op::TypeUntypedPointerKHR), _) => Some(8),
            (Some(Op::TypeVector), &[component, count]) => {
                self.size_within(component, specialization, depth)?.checked_mul(count)
            }
            (Some(Op::TypeArray), &[_, length]) => Evaluator::new(self, specialization)
                .value(length)
                .zip(self.decoration(id, Decoration::ArrayStride))
                .and_then(|(length, stride)| length.checked_mul(stride)),
            (Some(Op::TypeStruct), []) => Some(0),
            (Some(Op::TypeStruct), members) => {
                // Members cannot overlap, so the one that begins last ends last.
                let (offset, member) = self.last_member(id, members.len()).ok_or_else(unknown)?;
                let type_id = members[member as usize];
                let size = match self.matrix_size(id, member, type_id) {
                    Some(size) => size,
                    None => self.size_within(type_id, specialization, depth)?,
                };
                // Nothing may follow a nested structure closer than its alignment.
                let nested = depth + 1 < MAX_DEPTH;
                let alignment = if nested { MAX_ALIGNMENT } else { 1 };
                offset.checked_add(size).and_then(|end| end.checked_next_multiple_of(alignment))
            }
            _ => None,
        };
        size.ok_or_else(unknown)
    }

    /// The offset and index of the member with the highest offset.
    fn last_member(&self, structure: Id, members: usize) -> Option<(u32, u32)> {
        (0..members as u32).try_fold((0, 0), |last, member| {
            let offset = *self.member_decoration(structure, member, Decoration::Offset)?.first()?;
            Some(last.max((offset, member)))
        })
    }

    /// A matrix's layout is given by the member that holds it, not by its type.
    fn matrix_size(&self, structure: Id, member: u32, type_id: Id) -> Option<u32> {
        let matrix = self.definition(type_id).ok().filter(|i| i.is(Op::TypeMatrix))?;
        let stride =
            self.member_decoration(structure, member, Decoration::MatrixStride)?.first()?;
        let lines = match self.member_decoration(structure, member, Decoration::RowMajor) {
            Some(_) => self.definition(matrix.operand(1).ok()?).ok()?,
            None => matrix,
        };
        stride.checked_mul(lines.operand(2).ok()?)
    }
}
