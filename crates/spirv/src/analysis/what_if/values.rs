//! Makes up values that a compiler cannot predict, and keeps others alive.

use foldhash::{HashMap, HashSet};
use spirv::{BuiltIn, Op};

use super::unsuitable;
use crate::Result;
use crate::access::Target;
use crate::access::emitter::Emitter;
use crate::analysis::Analysis;
use crate::analysis::rewrite::Pass;
use crate::builder::{Value, emit};
use crate::module::{Id, Instruction};
use crate::reflect::{Number, NumberKind};

/// An odd number with no pattern in its bits.
pub(super) const SCRAMBLE: u32 = 0x9e37_79b9;

/// A scalar or a vector of integers or floats.
#[derive(Clone, Copy)]
pub(in crate::analysis) struct Numeric {
    pub type_id: Id,
    number: Number,
    components: u32,
}

impl Numeric {
    pub fn of(analysis: &Analysis<'_>, type_id: Id) -> Result<Self> {
        let definition = analysis.accesses.entry.module.definition(type_id)?;
        let components = match (definition.op(), definition.operands()) {
            (Some(Op::TypeInt | Op::TypeFloat), _) => 1,
            (Some(Op::TypeVector), &[_, _, components @ 2..=4]) => components,
            _ => return Err(unsuitable()),
        };
        let number = analysis.accesses.tracer.layouts.number(type_id);
        let is_usual = |it: &Number| {
            matches!(it.kind, NumberKind::Float | NumberKind::Signed | NumberKind::Unsigned)
        };
        Ok(Self { type_id, number: number.filter(is_usual).ok_or_else(unsuitable)?, components })
    }

    pub fn bytes(self) -> u32 {
        self.components * self.number.bits / 8
    }

    /// How many 32-bit words its components take, if none shares one.
    pub fn word_count(self) -> u32 {
        self.components * self.number.bits.div_ceil(32)
    }

    /// Splits a value of this integer type into those words. A narrow one is extended as its
    /// constants must be.
    pub fn words(self, emitter: &mut Emitter<'_>, value: Id) -> Vec<Value> {
        let is_signed = self.number.kind == NumberKind::Signed;
        let scalar = emitter.builder.type_id(Op::TypeInt, &[self.number.bits, is_signed.into()]);
        let mut words = Vec::new();
        for index in 0..self.components {
            let component = match self.components {
                1 => Value { id: value, type_id: scalar },
                _ => emitter.builder.op(Op::CompositeExtract, scalar, &[value, index]),
            };
            match self.number.bits {
                64 => {
                    let halves = emitter.split(component);
                    words.extend([halves.low, halves.high]);
                }
                32 => words.push(emitter.unsigned(component)),
                _ => {
                    let op = if is_signed { Op::SConvert } else { Op::UConvert };
                    words.push(emitter.builder.op(op, emitter.uint, &[component.id]));
                }
            }
        }
        words
    }

    /// Declares a constant of this integer type, from its [words](Self::words).
    pub fn constant(self, emitter: &mut Emitter<'_>, words: &[u32]) -> Id {
        let builder = &mut emitter.builder;
        let is_signed = self.number.kind == NumberKind::Signed;
        let scalar = builder.type_id(Op::TypeInt, &[self.number.bits, is_signed.into()]);
        let mut declare = |op, type_id, operands: &[u32]| {
            let id = builder.id();
            emit(&mut builder.globals, op, &[&[type_id, id], operands].concat());
            id
        };
        let components = words.chunks(self.number.bits.div_ceil(32) as usize);
        let components: Vec<Id> = components.map(|it| declare(Op::Constant, scalar, it)).collect();
        match components[..] {
            [only] => only,
            _ => declare(Op::ConstantComposite, self.type_id, &components),
        }
    }

    /// The type with as many components, of 32-bit floats or unsigned integers.
    fn with_32_bits(self, emitter: &mut Emitter<'_>, is_float: bool) -> Id {
        let scalar =
            if is_float { emitter.builder.type_id(Op::TypeFloat, &[32]) } else { emitter.uint };
        if self.components == 1 {
            return scalar;
        }
        emitter.builder.type_id(Op::TypeVector, &[scalar, self.components])
    }

    /// Defines `id` as a value of this type, whose components differ and follow from `bits`.
    ///
    /// Small types are only converted as a whole, since a kernel may be allowed nothing else.
    pub fn make_up(self, emitter: &mut Emitter<'_>, id: Id, bits: Value) {
        let words = self.with_32_bits(emitter, false);
        let mut value = bits;
        if self.components > 1 {
            let parts: Vec<Id> =
                (0..self.components).map(|part| emitter.add(bits, part).id).collect();
            value = emitter.builder.op(Op::CompositeConstruct, words, &parts);
        }
        let op = match (self.number.kind, self.number.bits) {
            (NumberKind::Unsigned, 32) => Op::CopyObject,
            (_, 32) => Op::Bitcast,
            (NumberKind::Unsigned, _) => Op::UConvert,
            (NumberKind::Signed, _) => Op::SConvert,
            _ => {
                let floats = self.with_32_bits(emitter, true);
                value = emitter.builder.op(Op::Bitcast, floats, &[value.id]);
                Op::FConvert
            }
        };
        emitter.builder.statement(op, &[self.type_id, id, value.id]);
    }

    /// Folds a value of this type into one word that depends on all its components.
    pub fn fold(self, emitter: &mut Emitter<'_>, mut value: Id) -> Value {
        let is_float = self.number.kind == NumberKind::Float;
        let words = self.with_32_bits(emitter, false);
        let mut type_id = self.type_id;
        if self.number.bits != 32 {
            type_id = self.with_32_bits(emitter, is_float);
            value = emitter
                .builder
                .op(if is_float { Op::FConvert } else { Op::UConvert }, type_id, &[value])
                .id;
        }
        if type_id != words {
            value = emitter.builder.op(Op::Bitcast, words, &[value]).id;
        }
        if self.components == 1 {
            return Value { id: value, type_id: words };
        }
        let mut folded = emitter.builder.u32(0);
        for component in 0..self.components {
            let part = emitter.builder.op(Op::CompositeExtract, emitter.uint, &[value, component]);
            folded = emitter.xor(folded, part);
        }
        folded
    }
}

/// A private variable that gathers values, and might be stored in the end.
#[derive(Clone, Copy)]
pub(super) struct Sink(Id);

impl Sink {
    pub fn new(emitter: &mut Emitter<'_>) -> Self {
        Self(emitter.private(0))
    }

    pub fn add(self, emitter: &mut Emitter<'_>, bits: Value) {
        let old = emitter.get(self.0);
        // Unlike an exclusive or, a sum does not cancel when a value is added twice.
        let new = emitter.add(old, bits);
        emitter.set(self.0, new);
    }

    pub fn finish(self, emitter: &mut Emitter<'_>) {
        let bits = emitter.get(self.0);
        // This almost never holds, but no compiler can know that.
        let [workgroups, ..] = emitter.vector_built_in(BuiltIn::NumWorkgroups);
        let unknown = emitter.multiply(workgroups, SCRAMBLE);
        let stores = emitter.equal(bits, unknown);
        emitter.when(stores, |emitter| emitter.store(0, bits));
    }
}

pub(super) fn drop_arithmetic(analysis: &Analysis<'_>, positions: &[usize]) -> Result<Vec<u32>> {
    analysis.ensure_harmless(positions.iter().copied())?;
    let result_type = |position: usize| {
        Ok((position, Numeric::of(analysis, analysis.code[position].operand(0)?)?))
    };
    let loads = analysis
        .accesses
        .sites()
        .iter()
        .filter(|it| it.reads && !it.is_atomic && it.target != Target::Local);
    let mut emitter = analysis.emitter()?;
    let pass = NoArithmetic {
        dropped: positions.iter().copied().collect(),
        types: loads
            .map(|site| site.position)
            .chain(positions.iter().copied())
            .map(result_type)
            .collect::<Result<_>>()?,
        sink: Sink::new(&mut emitter),
    };
    analysis.rewrite(emitter, &pass)
}

/// Each load goes into the sink, and each dropped result is made up from the sink. Most of those
/// are needed only by other dropped instructions, and vanish.
struct NoArithmetic {
    dropped: HashSet<usize>,
    /// By position, the type of each load and of each dropped result.
    types: HashMap<usize, Numeric>,
    sink: Sink,
}

impl<'a> Pass<'a> for NoArithmetic {
    fn instruction(
        &self,
        emitter: &mut Emitter<'a>,
        position: usize,
        instruction: Instruction<'_>,
    ) {
        let (Some(numeric), Ok(result)) = (self.types.get(&position), instruction.operand(1))
        else {
            return emitter.copy(instruction);
        };
        if self.dropped.contains(&position) {
            let gathered = emitter.get(self.sink.0);
            let bits = emitter.add(gathered, position as u32 * 4);
            numeric.make_up(emitter, result, bits);
        } else {
            emitter.copy(instruction);
            let bits = numeric.fold(emitter, result);
            self.sink.add(emitter, bits);
        }
    }

    fn epilogue(&self, emitter: &mut Emitter<'a>) {
        self.sink.finish(emitter);
    }
}
