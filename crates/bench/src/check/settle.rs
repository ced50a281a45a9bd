//! Compares outputs, and measures the baseline's noise only as far as it could change the answer.

use gpulap::Result;

use super::compare::{Comparer, Comparison};
use super::noise::Noise;
use super::parts::Part;
use super::trial::Trial;
use super::values::Generator;
use crate::blob::Blob;

/// How many times noise is measured before a mismatch counts, if it is far off or close.
const NOISE_ROUNDS: [u64; 2] = [2, 6];

/// Adds a round of noise by moving these parts, or returns false if it cannot.
pub(super) type Measure<'a> = dyn FnMut(&mut Noise, &[&Part]) -> Result<bool> + 'a;

pub(super) fn settle(
    generator: &Generator<'_>,
    [given, trial]: [&Trial; 2],
    found: &[Blob],
    measure: &mut Measure<'_>,
) -> Result<Comparison> {
    let Generator { workload, parts, statistics, .. } = *generator;
    let noise = &mut *trial.noise.borrow_mut();
    // Whole numbers among the given values may be indices, so they are not moved.
    let is_movable = |&position: &usize| {
        let part = &parts[position];
        let is_given = trial.inputs.memories[part.memory]
            .shares(&given.inputs.memories[part.memory], part.range.clone());
        !(statistics[position].is_whole && (is_given || trial.conditions.has_given_values))
    };
    let movable = generator.variable_parts().into_iter().filter(is_movable);
    let movable = Vec::from_iter(movable.map(|position| &parts[position]));
    loop {
        let comparer = Comparer { workload, parts, trial, noise, given_scales: &given.scales };
        let comparison = comparer.compare(found)?;
        let rounds = NOISE_ROUNDS[usize::from(!comparison.is_far_off)];
        let is_settled = comparison.mismatches.is_empty() || !comparison.may_be_noise;
        if is_settled || noise.rounds >= rounds || !measure(noise, &movable)? {
            return Ok(comparison);
        }
    }
}
