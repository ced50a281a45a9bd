//! Measures every type once, in the order of declaration, so that no cycle or deep tree can stall.

use foldhash::HashMap;
use spirv::{Decoration, FPEncoding, Op, StorageClass};

use crate::constant::Evaluator;
use crate::module::{Id, Instruction, Module};
use crate::{Error, Result, Specialization};

/// The type of one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    /// How its bits are read.
    pub kind: NumberKind,
    /// Its width in bits. A Boolean counts as 32.
    pub bits: u32,
}

/// A name such as `f32`, `i8` or `bool`. A float of another encoding is named as unsigned.
impl std::fmt::Display for Number {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let prefix = match self.kind {
            NumberKind::Bool => return formatter.write_str("bool"),
            NumberKind::Signed => "i",
            NumberKind::Float => "f",
            NumberKind::BFloat => "bf",
            NumberKind::Unsigned | NumberKind::OtherFloat => "u",
        };
        write!(formatter, "{prefix}{}", self.bits)
    }
}

/// How a number's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberKind {
    /// As true or false.
    Bool,
    /// In two's complement.
    Signed,
    /// As a natural number.
    Unsigned,
    /// As IEEE 754 says.
    Float,
    /// As the upper half of a 32-bit float.
    BFloat,
    /// As a float of another encoding.
    OtherFloat,
}

/// What is known of a type that can be in memory. Sizes saturate.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// Its size by its decorations, with one element of a runtime array. `None` if it lacks some.
    pub explicit_bytes: Option<u64>,
    /// Its size by the standard layout of storage buffers.
    pub standard_bytes: u64,
    pub standard_alignment: u64,
    /// The size of its largest number or address.
    pub scalar_bytes: u32,
    /// The type of its numbers, if all have the same.
    pub element: Option<Number>,
    pub holds_addresses: bool,
}

impl Shape {
    const ADDRESS: Self = Self { holds_addresses: true, ..Self::scalar(8) };

    const fn scalar(bytes: u32) -> Self {
        Self {
            explicit_bytes: Some(bytes as u64),
            standard_bytes: bytes as u64,
            standard_alignment: bytes as u64,
            scalar_bytes: bytes,
            element: None,
            holds_addresses: false,
        }
    }

    fn number(kind: NumberKind, bits: u32) -> Option<Self> {
        let element = Some(Number { kind, bits });
        matches!(bits, 8 | 16 | 32 | 64).then(|| Self { element, ..Self::scalar(bits / 8) })
    }

    /// Its standard size, padded to its alignment.
    pub fn standard_stride(self) -> u64 {
        align(self.standard_bytes, self.standard_alignment)
    }

    fn repeated(self, count: u32, stride: Option<u32>) -> Self {
        Self {
            explicit_bytes: stride.map(|stride| u64::from(stride) * u64::from(count)),
            standard_bytes: self.standard_stride().saturating_mul(count.into()),
            ..self
        }
    }
}

fn align(bytes: u64, alignment: u64) -> u64 {
    bytes.checked_next_multiple_of(alignment).unwrap_or(u64::MAX)
}

pub(crate) struct Types<'a> {
    module: &'a Module<'a>,
    specialization: &'a [Specialization],
    shapes: HashMap<Id, Shape>,
    /// By structure, member and decoration: the first literal, or 0.
    member_decorations: HashMap<[u32; 3], u32>,
}

impl<'a> Types<'a> {
    pub fn new(module: &'a Module<'a>, specialization: &'a [Specialization]) -> Self {
        let decorations = module.all(Op::MemberDecorate).filter_map(|decoration| {
            Some((*decoration.operands().first_chunk()?, decoration.operand(3).unwrap_or(0)))
        });
        let member_decorations = decorations.collect();
        let mut types =
            Self { module, specialization, shapes: HashMap::default(), member_decorations };
        for &declaration in &module.globals {
            if let Some(shape) = types.measure(declaration) {
                types.shapes.insert(declaration.0[1], shape);
            }
        }
        types
    }

    pub fn shape(&self, id: Id) -> Result<Shape> {
        self.shapes.get(&id).copied().ok_or_else(|| unknown_size(id))
    }

    pub fn explicit_bytes(&self, id: Id) -> Result<u64> {
        self.shape(id)?.explicit_bytes.ok_or_else(|| unknown_size(id))
    }

    /// The value of the constant that is an array's length.
    pub fn length(&self, constant: Id) -> Option<u32> {
        Evaluator::new(self.module, self.specialization).value(constant)
    }

    pub fn member_decoration(&self, structure: Id, member: u32, kind: Decoration) -> Option<u32> {
        self.member_decorations.get(&[structure, member, kind as u32]).copied()
    }

    /// Whether it is a structure of which no member can be written.
    pub fn is_read_only(&self, id: Id) -> bool {
        let is_fixed =
            |member| self.member_decoration(id, member, Decoration::NonWritable).is_some();
        let members = |structure: Instruction<'_>| 0..structure.operands_from(1).len() as u32;
        self.module
            .definition(id)
            .is_ok_and(|it| it.is(Op::TypeStruct) && members(it).all(is_fixed))
    }

    /// A member's offset and size. A matrix's layout is given by the member that holds it.
    pub fn member_span(&self, structure: Id, member: u32, type_id: Id) -> Option<(u64, u64)> {
        let decoration = |kind| self.member_decoration(structure, member, kind);
        let definition = self.module.definition(type_id).ok()?;
        let bytes = if definition.is(Op::TypeMatrix) {
            let lines = match decoration(Decoration::RowMajor) {
                Some(_) => self.module.definition(definition.operand(1).ok()?).ok()?,
                None => definition,
            };
            u64::from(decoration(Decoration::MatrixStride)?) * u64::from(lines.operand(2).ok()?)
        } else {
            self.shapes.get(&type_id)?.explicit_bytes?
        };
        Some((decoration(Decoration::Offset)?.into(), bytes))
    }

    fn measure(&self, declaration: Instruction<'_>) -> Option<Shape> {
        const PHYSICAL: u32 = StorageClass::PhysicalStorageBuffer as u32;
        const BFLOAT: u32 = FPEncoding::BFloat16KHR as u32;
        let (&id, operands) = declaration.operands().split_first()?;
        let shape = |id| self.shapes.get(&id).copied();
        let stride = || self.module.decoration(id, Decoration::ArrayStride);
        match (declaration.op()?, operands) {
            (Op::TypeBool, []) => Shape::number(NumberKind::Bool, 32),
            (Op::TypeInt, &[bits, 0]) => Shape::number(NumberKind::Unsigned, bits),
            (Op::TypeInt, &[bits, _]) => Shape::number(NumberKind::Signed, bits),
            (Op::TypeFloat, &[bits]) => Shape::number(NumberKind::Float, bits),
            (Op::TypeFloat, &[bits, BFLOAT]) => Shape::number(NumberKind::BFloat, bits),
            (Op::TypeFloat, &[bits, _]) => Shape::number(NumberKind::OtherFloat, bits),
            (
                Op::TypePointer | Op::TypeForwardPointer | Op::TypeUntypedPointerKHR,
                &[PHYSICAL, ..],
            ) => Some(Shape::ADDRESS),
            (Op::TypeVector, &[component, count @ 1..=16]) => {
                let component = shape(component)?;
                let standard_alignment =
                    (component.scalar_bytes * count.next_power_of_two()).into();
                let vector = component.repeated(count, Some(component.scalar_bytes));
                Some(Shape { standard_alignment, ..vector })
            }
            (Op::TypeMatrix, &[column, count]) => Some(shape(column)?.repeated(count, None)),
            (Op::TypeArray, &[element, length]) => {
                Some(shape(element)?.repeated(self.length(length)?, stride()))
            }
            (Op::TypeRuntimeArray, &[element]) => Some(shape(element)?.repeated(1, stride())),
            (Op::TypeStruct, members) => self.measure_structure(id, members),
            _ => None,
        }
    }

    fn measure_structure(&self, id: Id, members: &[Id]) -> Option<Shape> {
        let mut whole = Shape { standard_alignment: 1, ..Shape::scalar(0) };
        for (index, &type_id) in (0..).zip(members) {
            let member = *self.shapes.get(&type_id)?;
            let span = self.member_span(id, index, type_id);
            let end = span.map(|(offset, bytes)| offset.saturating_add(bytes));
            whole = Shape {
                explicit_bytes: whole.explicit_bytes.zip(end).map(|(so_far, end)| so_far.max(end)),
                standard_bytes: align(whole.standard_bytes, member.standard_alignment)
                    .saturating_add(member.standard_bytes),
                standard_alignment: whole.standard_alignment.max(member.standard_alignment),
                scalar_bytes: whole.scalar_bytes.max(member.scalar_bytes),
                element: member.element.filter(|&it| index == 0 || whole.element == Some(it)),
                holds_addresses: whole.holds_addresses || member.holds_addresses,
            };
        }
        Some(Shape { standard_bytes: whole.standard_stride(), ..whole })
    }
}

pub(super) fn unknown_size(id: Id) -> Error {
    Error::Unsupported(format!("has a type of unknown size, %{id}"))
}
