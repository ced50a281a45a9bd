//! Replaces divisors by the constants that they were seen to be. No value changes.

use foldhash::HashMap;

use super::unsuitable;
use crate::Result;
use crate::access::Target;
use crate::access::emitter::Emitter;
use crate::analysis::dependence::Node;
use crate::analysis::rewrite::Pass;
use crate::analysis::work::divisor_operand;
use crate::analysis::{Analysis, FixedDivisor};
use crate::module::{Id, Instruction};

pub(super) fn fix_divisors(analysis: &Analysis<'_>, divisors: &[FixedDivisor]) -> Result<Vec<u32>> {
    // What the kernel writes to buffers may differ from run to run, and so may all that follows.
    let unsteady = analysis
        .dependences
        .followers(analysis.written_memories(|it| !matches!(it, Target::Shared | Target::Local)));
    let mut emitter = analysis.emitter()?;
    let mut constants = HashMap::default();
    let mut may_differ = Vec::new();
    for FixedDivisor { position, words } in divisors {
        let (divisor, numeric) = analysis.divisor(*position)?;
        if words.len() != numeric.word_count() as usize {
            return Err(unsuitable());
        }
        if unsteady.contains(&Node::Value(divisor)) || unsteady.contains(&Node::Control) {
            may_differ.push(*position);
        }
        constants.insert(*position, numeric.constant(&mut emitter, words));
    }
    analysis.ensure_harmless(may_differ)?;
    analysis.rewrite(emitter, &ConstantDivisors(constants))
}

/// By the position of each division, its new divisor.
struct ConstantDivisors(HashMap<usize, Id>);

impl<'a> Pass<'a> for ConstantDivisors {
    fn instruction(
        &self,
        emitter: &mut Emitter<'a>,
        position: usize,
        instruction: Instruction<'_>,
    ) {
        let mut words = instruction.0.to_vec();
        if let Some(&constant) = self.0.get(&position) {
            words[1 + divisor_operand(instruction)] = constant;
        }
        emitter.builder.code.extend(words);
    }
}
