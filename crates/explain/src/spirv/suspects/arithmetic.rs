//! Arithmetic that takes more of a kernel's time than it needs to.

use gpulap_spirv::analysis::{Operation, WhatIf, Work};

use super::{Remedy, Suspect, figure, grouped};
use crate::Kind;
use crate::spirv::profile::Profile;
use crate::spirv::rows::Places;

/// Arithmetic in 64 bits is evident from this share of all issued instructions, unless the data too
/// has 64 bits.
const EVIDENT_SHARE: f64 = 0.25;

/// The weight that subgroups have issued at a position.
pub(super) fn issued(profile: &Profile<'_>, position: usize) -> f64 {
    profile.runs(position).unwrap_or_default().subgroups as f64
        * f64::from(profile.outline.statements[position].weight)
}

/// The positions of the arithmetic that ran and that `is_wanted` accepts.
pub(super) fn positions(
    profile: &Profile<'_>,
    is_wanted: impl Fn(Operation) -> bool,
) -> impl Iterator<Item = usize> {
    let statements = &profile.outline.statements;
    (0..statements.len()).filter(move |&position| {
        matches!(statements[position].work, Work::Arithmetic(operation, ..) if is_wanted(operation))
            && issued(profile, position) > 0.0
    })
}

/// The arithmetic on data in the outermost loop that has the most, or else outside all loops.
///
/// Conversions and bit operations that only unpack its operands vanish with it.
pub(super) fn arithmetic(profile: &Profile<'_>, places: &Places) -> Vec<Suspect> {
    let outline = profile.outline;
    let is_on_data = |it: Operation| {
        it.is_flop() || matches!(it, Operation::Transcendental | Operation::IntegerDot)
    };
    let outermost = |position| outline.enclosing_loops(outline.loop_of(position)).last();
    let groups =
        grouped(positions(profile, is_on_data), outermost, |position| issued(profile, position));
    let Some(group) = groups.into_iter().next() else { return Vec::new() };

    let around = outermost(group[0]);
    let within = (0..outline.statements.len()).filter(|&position| outermost(position) == around);
    let totals = profile.totals(within);
    let count = |operation| totals.operations.get(&operation).copied().unwrap_or(0) as f64;
    let flops = totals.flops.known as f64;
    let is_mostly_f64 = count(Operation::F64) > flops / 2.0;
    let doubles = positions(profile, |it| it == Operation::F64).filter(|it| group.contains(it));
    let doubles: Vec<_> = doubles.collect();
    let is_evident = is_mostly_f64
        && doubles.iter().map(|&position| issued(profile, position)).sum::<f64>()
            >= EVIDENT_SHARE * profile.all_issued()
        && profile.touched.as_ref().is_some_and(|touched| !touched.has_doubles());
    let remedy = if is_mostly_f64 {
        "Most of it is in 64 bits; use 32 where they are enough.".into()
    } else if 8.0 * count(Operation::Transcendental) > flops {
        "Much of it is roots, exponentials or trigonometry; compute those less often, or approximate them.".into()
    } else if count(Operation::Conversion) + count(Operation::Integer) > flops && flops > 0.0 {
        format!(
            "It has {} conversions and {} integer operations for each multiply-add; unpack several values at once, or multiply \
             them as packed integers or halves.",
            figure(2.0 * count(Operation::Conversion) / flops),
            figure(2.0 * count(Operation::Integer) / flops)
        )
    } else {
        "Use independent chains of operations, a narrower type, or cooperative matrices.".into()
    };
    let place = match around {
        Some(number) => {
            format!("in the loop at {}", places.location(outline.loops[number].position))
        }
        None => "outside the loops".into(),
    };
    let busiest_double = group.iter().copied().find(|position| doubles.contains(position));
    let (position, text) = match busiest_double.filter(|_| is_evident) {
        Some(position) => (
            position,
            "Most of the arithmetic here is in 64 bits, though no buffer has such numbers. Use 32 \
             bits where they are enough, or a compensated sum."
                .into(),
        ),
        None => (
            around.map_or(group[0], |number| outline.loops[number].position),
            format!(
                "The arithmetic here takes time that no load hides, without reaching the device's peak. {remedy}"
            ),
        ),
    };
    vec![Suspect {
        kind: Kind::Arithmetic,
        position: Some(position),
        text,
        is_evident,
        is_bound: true,
        remedy: Remedy::new(
            format!("there were no arithmetic on data {place}"),
            WhatIf::NoArithmetic(group),
        ),
    }]
}
