//! Computes the offsets of a type's members, elements and numbers.

use spirv::{Decoration, Op};

use crate::module::{Id, Module};
use crate::reflect::{Number, NumberKind, Types};

/// Bounds the work on one type. Arrays without padding count as one element.
const MAX_PARTS: u32 = 4096;
const MAX_DEPTH: u32 = 32;

/// A type, with what the structure around it says of its layout.
#[derive(Clone, Copy)]
pub(crate) struct LaidOutType {
    pub type_id: Id,
    /// Decorations give its layout. Otherwise it is taken to be that of a storage buffer.
    is_explicit: bool,
    matrix_stride: Option<u32>,
    is_row_major: bool,
}

impl LaidOutType {
    pub fn new(type_id: Id, is_explicit: bool) -> Self {
        Self { type_id, is_explicit, matrix_stride: None, is_row_major: false }
    }
}

/// The parts of an array, a matrix or a vector.
pub(crate) struct Elements {
    pub element: LaidOutType,
    /// 0 for a type that has no size.
    pub stride: u32,
    /// `None` for a runtime array.
    pub length: Option<u32>,
}

/// Numbers of one type, with nothing between them.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub offset: u32,
    pub bytes: u32,
    pub number: Number,
}

impl Run {
    pub fn scalar_bytes(self) -> u32 {
        self.number.bits / 8
    }

    pub fn end(self) -> u32 {
        self.offset + self.bytes
    }

    /// The offset of each number.
    pub fn scalars(self) -> impl Iterator<Item = u32> {
        (self.offset..self.end()).step_by(self.scalar_bytes() as usize)
    }
}

pub(crate) struct Layouts<'a> {
    pub module: &'a Module<'a>,
    pub types: Types<'a>,
}

impl Layouts<'_> {
    /// The type of the numbers in a scalar, a vector or the like.
    pub fn number(&self, type_id: Id) -> Option<Number> {
        self.types.shape(type_id).ok()?.element
    }

    /// The size of a type in shared memory.
    pub fn standard_bytes(&self, type_id: Id) -> Option<u32> {
        self.types.shape(type_id).ok()?.standard_stride().try_into().ok()
    }

    /// A member's offset and type.
    pub fn member(&self, structure: LaidOutType, member: u32) -> Option<(u32, LaidOutType)> {
        let members = self.module.definition(structure.type_id).ok()?.operands_from(1);
        let placed = LaidOutType::new(*members.get(member as usize)?, structure.is_explicit);
        if structure.is_explicit {
            let decoration = |kind| self.types.member_decoration(structure.type_id, member, kind);
            let matrix_stride = decoration(Decoration::MatrixStride);
            let is_row_major = decoration(Decoration::RowMajor).is_some();
            let offset = decoration(Decoration::Offset)?;
            return Some((offset, LaidOutType { matrix_stride, is_row_major, ..placed }));
        }

        let mut offset: u64 = 0;
        let mut end: u64 = 0;
        // Only local variables have members without a size, and their offsets are not used.
        for shape in members[..=member as usize].iter().flat_map(|&it| self.types.shape(it)) {
            offset = end.checked_next_multiple_of(shape.standard_alignment)?;
            end = offset.checked_add(shape.standard_bytes)?;
        }
        Some((offset.try_into().ok()?, placed))
    }

    pub fn elements(&self, whole: LaidOutType) -> Option<Elements> {
        let definition = self.module.definition(whole.type_id).ok()?;
        let element = LaidOutType { type_id: definition.operand(1).ok()?, ..whole };
        let op = definition.op()?;
        let length = match (op, definition.operands_from(2)) {
            (Op::TypeArray, &[length]) => Some(self.types.length(length)?),
            (Op::TypeVector | Op::TypeMatrix, &[length]) => Some(length),
            (Op::TypeRuntimeArray, []) => None,
            _ => return None,
        };
        let stride = match op {
            _ if !whole.is_explicit => self.standard_bytes(element.type_id).unwrap_or(0),
            Op::TypeMatrix if !whole.is_row_major => whole.matrix_stride?,
            Op::TypeVector if whole.is_row_major && whole.matrix_stride.is_some() => {
                whole.matrix_stride?
            }
            Op::TypeMatrix | Op::TypeVector => self.number(element.type_id)?.bits / 8,
            _ => self.module.decoration(whole.type_id, Decoration::ArrayStride)?,
        };
        (length != Some(0)).then_some(Elements { element, stride, length })
    }

    /// The bytes of a value that are not padding, unless it has too many parts.
    pub fn runs(&self, value: LaidOutType) -> Option<Vec<Run>> {
        let mut parts_left = MAX_PARTS;
        self.runs_within(value, MAX_DEPTH, &mut parts_left)
    }

    fn runs_within(
        &self,
        value: LaidOutType,
        depth: u32,
        parts_left: &mut u32,
    ) -> Option<Vec<Run>> {
        let depth = depth.checked_sub(1)?;
        let definition = self.module.definition(value.type_id).ok()?;
        let single = |number: Number| vec![Run { offset: 0, bytes: number.bits / 8, number }];
        let mut runs = Vec::new();
        match definition.op()? {
            Op::TypeBool | Op::TypeInt | Op::TypeFloat => {
                return self.number(value.type_id).map(single);
            }
            Op::TypePointer => {
                return Some(single(Number { kind: NumberKind::Unsigned, bits: 64 }));
            }
            Op::TypeStruct => {
                for index in 0..definition.operands_from(1).len() as u32 {
                    let (offset, member) = self.member(value, index)?;
                    let inner = self.runs_within(member, depth, parts_left)?;
                    append(&mut runs, &inner, offset, parts_left)?;
                }
            }
            _ => {
                let Elements { element, stride, length } = self.elements(value)?;
                let inner = self.runs_within(element, depth, parts_left)?;
                if let [run] = inner[..]
                    && run.offset == 0
                    && run.bytes == stride
                {
                    return Some(vec![Run { bytes: stride.checked_mul(length?)?, ..run }]);
                }
                for index in 0..length? {
                    append(&mut runs, &inner, stride.checked_mul(index)?, parts_left)?;
                }
            }
        }
        Some(runs)
    }
}

/// Appends the runs of a part at `offset`, and joins those that are adjacent.
fn append(runs: &mut Vec<Run>, part: &[Run], offset: u32, parts_left: &mut u32) -> Option<()> {
    *parts_left = parts_left.checked_sub(part.len().max(1) as u32)?;
    for &run in part {
        offset.checked_add(run.end())?;
        let moved = Run { offset: offset + run.offset, ..run };
        match runs.last_mut() {
            Some(last) if last.number == moved.number && last.end() == moved.offset => {
                last.bytes += moved.bytes;
            }
            _ => runs.push(moved),
        }
    }
    Some(())
}
