//! Finds the integer divisors that have one value throughout a dispatch.
//!
//! For each word of a divisor, the log gathers the bits that were ever set, and those that were ever
//! clear. The word is constant if no bit was both.

use std::collections::BTreeMap;
use std::ops::Range;

use spirv::Op;

use super::Analysis;
use super::rewrite::Pass;
use super::what_if::Numeric;
use super::work::divisor_operand;
use crate::Result;
use crate::access::emitter::Emitter;
use crate::builder::Value;
use crate::module::{Id, Instruction};

/// A kernel that logs some of its divisors.
#[derive(Clone, Debug)]
pub struct DivisorLogger {
    /// The new module.
    pub code: Vec<u32>,
    /// By the position of each division, its words of the log.
    words: BTreeMap<usize, Range<usize>>,
}

/// A division that always had the same divisor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FixedDivisor {
    /// The division's position.
    pub position: usize,
    /// The 32-bit words of each of the divisor's components, the low one first.
    pub words: Vec<u32>,
}

impl DivisorLogger {
    /// Rewrites a kernel to log the divisors of the divisions at these positions.
    pub fn new(analysis: &Analysis<'_>, positions: &[usize]) -> Result<Self> {
        let mut emitter = analysis.emitter()?;
        let mut pass = Logging { divisions: BTreeMap::new(), gathered: Vec::new() };
        for &position in positions {
            let (divisor, numeric) = analysis.divisor(position)?;
            let start = pass.gathered.len();
            pass.gathered.extend((0..2 * numeric.word_count()).map(|_| emitter.private(0)));
            let words = start..pass.gathered.len();
            pass.divisions.insert(position, Division { divisor, numeric, words });
        }
        let code = analysis.rewrite(emitter, &pass)?;
        let words = pass.divisions.into_iter().map(|(position, it)| (position, it.words));
        Ok(Self { code, words: words.collect() })
    }

    /// The size of the log.
    pub fn log_words(&self) -> usize {
        self.words.values().map(|words| words.end).max().unwrap_or(1)
    }

    /// The divisions that have run, and always with the same divisor.
    pub fn read(&self, log: &[u32]) -> Vec<FixedDivisor> {
        let fixed = |(&position, words): (&usize, &Range<usize>)| {
            let pairs = log[words.clone()].as_chunks().0.iter();
            let words = pairs.map(|&[set, clear]| (set == !clear).then_some(set));
            Some(FixedDivisor { position, words: words.collect::<Option<_>>()? })
        };
        self.words.iter().filter_map(fixed).collect()
    }
}

impl Analysis<'_> {
    /// The divisor of the division at a position, and its type.
    pub(super) fn divisor(&self, position: usize) -> Result<(Id, Numeric)> {
        let divisor = self.code[position].operand(divisor_operand(self.code[position]))?;
        let type_id = self.accesses.tracer.value(divisor).map_or(0, |value| value.type_id);
        Ok((divisor, Numeric::of(self, type_id)?))
    }
}

struct Division {
    divisor: Id,
    numeric: Numeric,
    words: Range<usize>,
}

struct Logging {
    /// By position.
    divisions: BTreeMap<usize, Division>,
    /// A private variable for each word of the log, which is written when the invocation ends.
    gathered: Vec<Id>,
}

fn gather(emitter: &mut Emitter<'_>, variable: Id, bits: Value) {
    let old = emitter.get(variable);
    let new = emitter.or(old, bits);
    emitter.set(variable, new);
}

impl<'a> Pass<'a> for Logging {
    fn instruction(
        &self,
        emitter: &mut Emitter<'a>,
        position: usize,
        instruction: Instruction<'_>,
    ) {
        if let Some(Division { divisor, numeric, words }) = self.divisions.get(&position) {
            let pairs = self.gathered[words.clone()].as_chunks().0;
            for (word, &[set, clear]) in numeric.words(emitter, *divisor).into_iter().zip(pairs) {
                gather(emitter, set, word);
                let inverse = emitter.xor(word, u32::MAX);
                gather(emitter, clear, inverse);
            }
        }
        emitter.copy(instruction);
    }

    fn epilogue(&self, emitter: &mut Emitter<'a>) {
        for (word, &variable) in (0_u32..).zip(&self.gathered) {
            let bits = emitter.get(variable);
            emitter.atomic(Op::AtomicOr, word, bits);
        }
    }
}
