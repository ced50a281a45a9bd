//! What each instruction costs.
//!
//! Operations are counted as the code states them, before the driver's compiler removes any. A
//! fused multiply-add is two, and a dot product of `n` elements is `2n - 1`.

use spirv::{GlslStd450Op, Op, Scope};

use crate::access::Accesses;
use crate::builder::Value;
use crate::module::{Id, Instruction, instructions};
use crate::reflect::{Number, NumberKind};

/// A kind of arithmetic. Each kind has a peak rate of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    /// Additions, multiplications and divisions of 16-bit floats.
    F16,
    /// The same of 32-bit floats.
    F32,
    /// The same of 64-bit floats.
    F64,
    /// Roots, exponentials, logarithms and trigonometric functions.
    Transcendental,
    /// Integer arithmetic and bit operations, including those on indices.
    Integer,
    /// Integer divisions and remainders whose divisor is known only at run time.
    IntegerDivision,
    /// The multiplications and additions of integer dot products.
    IntegerDot,
    /// Conversions between types of numbers.
    Conversion,
    /// Cooperative matrix products of 16-bit floats.
    MatrixF16,
    /// Cooperative matrix products of any other floats.
    MatrixFloat,
    /// Cooperative matrix products of integers.
    MatrixInteger,
}

impl Operation {
    /// Whether it counts as floating-point operations.
    pub fn is_flop(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64 | Self::MatrixF16 | Self::MatrixFloat)
    }
}

/// Who does an instruction's work together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Each invocation does all of it.
    Invocation,
    /// A subgroup does it once.
    Subgroup,
    /// A workgroup does it once.
    Workgroup,
}

/// What an instruction does that is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// Nothing that is counted.
    Other,
    /// This many operations of one kind.
    Arithmetic(Operation, u64, Sharing),
    /// An access to a buffer or to shared memory.
    Access,
    /// A store to a variable of the invocation.
    Assignment,
    /// A barrier for the whole workgroup.
    Barrier,
    /// A conditional branch.
    Branch,
    /// It may do any amount of arithmetic.
    Unknown,
}

/// The shape of a value.
#[derive(Clone, Copy)]
struct Shape {
    number: Number,
    rows: u64,
    columns: u64,
    sharing: Sharing,
}

impl Shape {
    fn elements(self) -> u64 {
        self.rows * self.columns
    }

    fn float_operation(self) -> Operation {
        match self.number.bits {
            64 => Operation::F64,
            32 => Operation::F32,
            _ => Operation::F16,
        }
    }

    fn is_float(self) -> bool {
        matches!(self.number.kind, NumberKind::Float | NumberKind::BFloat | NumberKind::OtherFloat)
    }

    /// This many floating-point operations, of its precision.
    fn flops(self, count: u64) -> Work {
        Work::Arithmetic(self.float_operation(), count, self.sharing)
    }

    /// One operation for each element.
    fn each(self, operation: Operation) -> Work {
        Work::Arithmetic(operation, self.elements(), self.sharing)
    }
}

pub(super) struct Classifier<'a> {
    accesses: &'a Accesses<'a>,
    glsl: Vec<Id>,
    non_semantic: Vec<Id>,
    /// The functions that are [guarded divisions](is_guarded_division).
    divisions: Vec<Id>,
}

impl<'a> Classifier<'a> {
    pub fn new(accesses: &'a Accesses<'a>) -> Self {
        let module = accesses.entry.module;
        let glsl = module.instruction_sets(b"GLSL.std.450");
        let non_semantic = module.instruction_sets(b"NonSemantic.");
        let divisions = accesses.functions.iter().filter(|function| is_guarded_division(function));
        Self { accesses, glsl, non_semantic, divisions: divisions.map(|it| it[2]).collect() }
    }

    /// Whether the function with this number has its work counted where it is called.
    pub fn is_counted_by_caller(&self, function: usize) -> bool {
        self.divisions.contains(&self.accesses.functions[function][2])
    }

    pub fn result(&self, instruction: Instruction<'_>) -> Option<Value> {
        let &[type_id, id, ..] = instruction.operands() else { return None };
        self.accesses.tracer.value(id).filter(|value| value.type_id == type_id)
    }

    /// Returns an instruction's work and its weight.
    pub fn classify(&self, instruction: Instruction<'_>) -> (Work, u32) {
        let work = self.work(instruction).unwrap_or(Work::Unknown);
        let weight = match work {
            // About this many invocations share the work of a cooperative instruction.
            Work::Arithmetic(_, count, Sharing::Subgroup | Sharing::Workgroup) => {
                count.div_ceil(1024)
            }
            Work::Arithmetic(Operation::Transcendental, count, _) => 4 * count,
            Work::Arithmetic(Operation::IntegerDivision, count, _) => 16 * count,
            Work::Arithmetic(Operation::IntegerDot, count, _) => count.div_ceil(8),
            Work::Arithmetic(operation, count, _) if operation.is_flop() => count.div_ceil(2),
            Work::Arithmetic(_, count, _) => count,
            Work::Barrier | Work::Branch | Work::Unknown => 1,
            // Such as a minimum, which is no counted operation but takes time.
            _ if instruction.is(Op::ExtInst) => {
                instruction.operand(2).is_ok_and(|set| self.glsl.contains(&set)).into()
            }
            _ => instruction.op().is_some_and(is_comparison_or_subgroup_operation).into(),
        };
        (work, weight.min(1 << 16) as u32)
    }

    /// `None` if the work is unknown.
    fn work(&self, instruction: Instruction<'_>) -> Option<Work> {
        use Op::*;
        let op = instruction.op()?;
        let result = || self.shape(instruction.operand(0).ok()?);
        let operand = |index| self.shape_of(instruction.operand(index).ok()?);
        Some(match op {
            _ if self.accesses.is_workgroup_barrier(instruction) => Work::Barrier,
            BranchConditional | Switch => Work::Branch,
            Store => Work::Assignment,
            FAdd | FSub | FMul | FDiv | FMod | FRem | VectorTimesScalar | OuterProduct
            | GroupNonUniformFAdd | GroupNonUniformFMul => {
                result().map(|it| it.flops(it.elements()))?
            }
            MatrixTimesScalar => result().map(|it| {
                it.each(if it.is_float() { it.float_operation() } else { Operation::Integer })
            })?,
            Dot => result()?.flops(2 * operand(2)?.rows - 1),
            VectorTimesMatrix => result()
                .zip(operand(2))
                .map(|(it, left)| it.flops(it.elements() * (2 * left.rows - 1)))?,
            MatrixTimesVector | MatrixTimesMatrix => result()
                .zip(operand(3))
                .map(|(it, right)| it.flops(it.elements() * (2 * right.rows - 1)))?,
            CooperativeMatrixMulAddKHR | CooperativeMatrixMulAddNV => {
                matrix_product(result()?, operand(2)?)
            }
            UDiv | SDiv | UMod | SMod | SRem => result()?.each(Operation::IntegerDivision),
            FunctionCall if self.divisions.contains(&instruction.operand(2).ok()?) => {
                result()?.each(Operation::IntegerDivision)
            }
            IAdd | ISub | IMul | SNegate | ShiftLeftLogical | ShiftRightLogical
            | ShiftRightArithmetic | BitwiseAnd | BitwiseOr | BitwiseXor | Not | BitFieldInsert
            | BitFieldSExtract | BitFieldUExtract | BitReverse | BitCount => {
                result()?.each(Operation::Integer)
            }
            IAddCarry | ISubBorrow | UMulExtended | SMulExtended => {
                operand(2)?.each(Operation::Integer)
            }
            SDot | UDot | SUDot | SDotAccSat | UDotAccSat | SUDotAccSat => {
                // A scalar holds four packed bytes.
                let elements = Some(operand(2)?.rows).filter(|&rows| rows > 1).unwrap_or(4);
                Work::Arithmetic(Operation::IntegerDot, 2 * elements, Sharing::Invocation)
            }
            ConvertFToU | ConvertFToS | ConvertSToF | ConvertUToF | FConvert => {
                result()?.each(Operation::Conversion)
            }
            ExtInst if self.non_semantic.contains(&instruction.operand(2).ok()?) => Work::Other,
            ExtInst if self.glsl.contains(&instruction.operand(2).ok()?) => {
                glsl_work(GlslStd450Op::from_u32(instruction.operand(3).ok()?)?, operand(4)?)?
            }
            ExtInst => return None,
            _ if moves_floats(op)
                || !result().is_some_and(Shape::is_float)
                || self.result(instruction).is_none() =>
            {
                Work::Other
            }
            _ => return None,
        })
    }

    fn shape_of(&self, value: Id) -> Option<Shape> {
        self.shape(self.accesses.tracer.value(value)?.type_id)
    }

    fn shape(&self, type_id: Id) -> Option<Shape> {
        let tracer = &self.accesses.tracer;
        let module = self.accesses.entry.module;
        let definition = module.definition(type_id).ok()?;
        let plain = |rows: u32, columns: u32| {
            let number = tracer.layouts.number(type_id)?;
            Some(Shape {
                number,
                rows: rows.max(1).into(),
                columns: columns.into(),
                sharing: Sharing::Invocation,
            })
        };
        match (definition.op()?, definition.operands_from(1)) {
            (Op::TypeInt | Op::TypeFloat, _) => plain(1, 1),
            (Op::TypeVector, &[_, rows]) => plain(rows.min(1024), 1),
            (Op::TypeMatrix, &[column, columns]) => {
                plain(module.definition(column).ok()?.operand(2).ok()?.min(4), columns.min(4))
            }
            (
                Op::TypeCooperativeMatrixKHR | Op::TypeCooperativeMatrixNV,
                &[component, scope, rows, columns, ..],
            ) => {
                let is_subgroup = tracer.constant(scope)? == Scope::Subgroup as u32;
                let size = |id| u16::try_from(tracer.constant(id)?).ok().map(u64::from);
                Some(Shape {
                    number: tracer.layouts.number(component)?,
                    rows: size(rows)?,
                    columns: size(columns)?,
                    sharing: if is_subgroup { Sharing::Subgroup } else { Sharing::Workgroup },
                })
            }
            _ => None,
        }
    }
}

/// Whether a function only divides its first parameter by its second, or by 1 where that would be
/// undefined. All of a WGSL kernel's divisions share a few of these, which have no source line.
fn is_guarded_division(function: &[u32]) -> bool {
    use Op::*;
    let mut parameters = Vec::new();
    let mut guarded = None;
    let mut divisions = 0;
    for instruction in instructions(function) {
        match (instruction.op(), instruction.operands()) {
            (Some(FunctionParameter), &[_, id]) => parameters.push(id),
            (Some(Select), &[_, id, _, _, otherwise]) if parameters.get(1) == Some(&otherwise) => {
                guarded = Some(id);
            }
            (Some(UDiv | SDiv | UMod | SMod | SRem), &[_, _, dividend, divisor])
                if parameters.first() == Some(&dividend) && guarded == Some(divisor) =>
            {
                divisions += 1;
            }
            // A signed remainder is computed from the quotient.
            (Some(IMul | ISub), _) if divisions == 1 => {}
            (Some(Function | Label | IEqual | LogicalAnd | LogicalOr), _) => {}
            (Some(ReturnValue | FunctionEnd), _) => {}
            _ => return false,
        }
    }
    parameters.len() == 2 && divisions == 1
}

/// The index of the divisor among the operands of a division, or of a call that stands for one.
pub(super) fn divisor_operand(instruction: Instruction<'_>) -> usize {
    if instruction.is(Op::FunctionCall) { 4 } else { 3 }
}

fn matrix_product(result: Shape, left: Shape) -> Work {
    let operation = match left.number {
        Number { kind: NumberKind::Float, bits: 16 } => Operation::MatrixF16,
        _ if left.is_float() => Operation::MatrixFloat,
        _ => Operation::MatrixInteger,
    };
    Work::Arithmetic(operation, 2 * result.elements() * left.columns, result.sharing)
}

/// `argument` is the shape of the function's first argument.
fn glsl_work(function: GlslStd450Op, argument: Shape) -> Option<Work> {
    use GlslStd450Op::*;
    let n = argument.elements();
    Some(match function {
        Fma => argument.flops(2 * n),
        Radians | Degrees => argument.flops(n),
        FMix => argument.flops(3 * n),
        Length => argument.flops(2 * n - 1),
        Distance | Normalize => argument.flops(3 * n - 1),
        Cross => argument.flops(9),
        Sin | Cos | Tan | Asin | Acos | Atan | Atan2 | Sinh | Cosh | Tanh | Asinh | Acosh
        | Atanh | Pow | Exp | Log | Exp2 | Log2 | Sqrt | InverseSqrt => {
            argument.each(Operation::Transcendental)
        }
        PackHalf2x16 | UnpackHalf2x16 | PackSnorm4x8 | PackUnorm4x8 | PackSnorm2x16
        | PackUnorm2x16 | UnpackSnorm2x16 | UnpackUnorm2x16 | UnpackSnorm4x8 | UnpackUnorm4x8 => {
            argument.each(Operation::Conversion)
        }
        Determinant | MatrixInverse | SmoothStep | FaceForward | Reflect | Refract => return None,
        _ => Work::Other,
    })
}

/// Instructions whose result may be a float that they have not computed by counted arithmetic.
fn moves_floats(op: Op) -> bool {
    use Op::*;
    (VectorExtractDynamic as u32..=Transpose as u32).contains(&(op as u32))
        || (GroupNonUniformElect as u32..=GroupNonUniformQuadSwap as u32).contains(&(op as u32))
        || (AtomicLoad as u32..=AtomicXor as u32).contains(&(op as u32))
        || matches!(
            op,
            Load | Phi
                | Select
                | Undef
                | Bitcast
                | FNegate
                | QuantizeToF16
                | CopyLogical
                | Function
                | FunctionParameter
                | FunctionCall
                | ImageFetch
                | ImageRead
                | ImageSampleExplicitLod
                | ImageSampleProjExplicitLod
                | ImageGather
                | AtomicFAddEXT
                | AtomicFMinEXT
                | AtomicFMaxEXT
                | GroupNonUniformRotateKHR
                | CooperativeMatrixLoadKHR
                | CooperativeMatrixLoadNV
                | CooperativeMatrixLoadTensorNV
                | CooperativeMatrixConvertNV
                | CooperativeMatrixTransposeNV
        )
}

fn is_comparison_or_subgroup_operation(op: Op) -> bool {
    (Op::Any as u32..=Op::FUnordGreaterThanEqual as u32).contains(&(op as u32))
        || (Op::GroupNonUniformElect as u32..=Op::GroupNonUniformQuadSwap as u32)
            .contains(&(op as u32))
}
