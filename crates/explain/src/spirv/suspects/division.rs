//! Division by integers that the compiler cannot know.

use gpulap::Result;
use gpulap_bench::unstable::Replay;
use gpulap_spirv::analysis::{Analysis, DivisorLogger, FixedDivisor, Operation, WhatIf};

use super::arithmetic::{issued, positions};
use super::{Remedy, Suspect, at, figure};
use crate::Kind;
use crate::spirv::copies::Copies;
use crate::spirv::counting::run;
use crate::spirv::profile::Profile;
use crate::spirv::rows::Places;

/// Divisions that are this share of all issued instructions are evident, and a third of that is
/// worth a try.
const EVIDENT_SHARE: f64 = 0.4;

/// Fewer divisions than this in each invocation are the usual way to find its element.
const MANY_DIVISIONS: f64 = 4.0;

/// Divisors that never vary are one suspect, and the others another. Quotients are nearly always
/// indices, so the others have no what-if.
pub(super) fn integer_division(
    profile: &Profile<'_>,
    places: &Places,
    replay: &mut Replay<'_>,
    analysis: &Analysis<'_>,
) -> Result<Vec<Suspect>> {
    let mut divisions: Vec<_> = positions(profile, |it| it == Operation::IntegerDivision).collect();
    divisions.sort_by(|&a, &b| issued(profile, b).total_cmp(&issued(profile, a)));
    let share = |group: &[usize]| {
        group.iter().map(|&position| issued(profile, position)).sum::<f64>() / profile.all_issued()
    };
    if divisions.is_empty() || share(&divisions) < EVIDENT_SHARE / 3.0 {
        return Ok(Vec::new());
    }
    let suspect = |group: &[usize], divisors: &str, advice: &str, remedy| {
        let count = profile.totals(group.iter().copied()).operations.values().sum::<u64>() as f64
            / profile.invocations() as f64;
        let times =
            if figure(count) == "1" { "once".into() } else { format!("{} times", figure(count)) };
        Some(Suspect {
            kind: Kind::IntegerDivision,
            position: Some(*group.first()?),
            text: format!(
                "Each invocation divides {times} by {divisors}, which is about {:.0}% of its \
                 instructions. {advice}",
                100.0 * share(group)
            ),
            is_evident: share(group) >= EVIDENT_SHARE && count >= MANY_DIVISIONS,
            is_bound: false,
            remedy,
        })
    };
    let reciprocals = "Multiply by precomputed reciprocals, or carry each quotient and remainder \
                       from one iteration to the next.";
    let Some(fixed) = fixed_divisors(replay, analysis, &divisions)? else {
        let unknown = suspect(&divisions, "integers that are not constants", reciprocals, None);
        return Ok(Vec::from_iter(unknown));
    };
    let (steady, varying): (Vec<usize>, Vec<usize>) =
        divisions.iter().partition(|&&position| fixed.iter().any(|it| it.position == position));
    let remedy = Remedy::new(
        format!("the divisors {} were constants", at(places, steady.iter().copied())),
        WhatIf::ConstantDivisors(fixed),
    );
    let suspects = [
        suspect(
            &steady,
            "a variable that is the same throughout the dispatch",
            "Make the divisor a specialization constant, or multiply by its precomputed reciprocal.",
            remedy,
        ),
        suspect(&varying, "integers that vary within the dispatch", reciprocals, None),
    ];
    Ok(suspects.into_iter().flatten().collect())
}

/// Runs a copy that logs these divisions' divisors, if one can be built.
fn fixed_divisors(
    replay: &mut Replay<'_>,
    analysis: &Analysis<'_>,
    divisions: &[usize],
) -> Result<Option<Vec<FixedDivisor>>> {
    let Ok(logger) = DivisorLogger::new(analysis, divisions) else { return Ok(None) };
    let mut copies = Copies::default();
    let plan = copies.add(&logger.code, logger.log_words());
    let built = copies.build(replay);
    let Ok(copy) = built.get(plan) else { return Ok(None) };
    if run(replay, copy, &[0], true)?.is_err() {
        return Ok(None);
    }
    Ok(Some(logger.read(&replay.log(copy, logger.log_words())?)))
}
