//! What the checks have found, in sentences.

use gpulap_bench::{BufferPart, Check, Outcome, Report, TypeSource};

use crate::kernel;

/// No more parts of the inputs than this are listed. JSON has them all.
const LISTED_PARTS: usize = 8;

/// Returns a sentence for each wrong variant: when and where it failed, and the usual cause.
pub fn wrong(report: &Report) -> Vec<String> {
    let explain = |outcome: &Outcome| {
        let (check, explanation) = outcome.reason.zip(outcome.explanation.as_ref())?;
        let advice = match check {
            Check::Unwritten | Check::OtherInputs
                if !outcome.mismatches.iter().any(kernel::may_be_rounding) =>
            {
                let others =
                    Check::ALL.iter().filter(|&&other| other != check).map(Check::to_string);
                format!(
                    " If that is on purpose, pass --checks {}.",
                    Vec::from_iter(others).join(",")
                )
            }
            _ => kernel::advice(&report.parts, &outcome.mismatches),
        };
        Some(format!("{} is wrong {explanation}. {}{advice}", outcome.name, check.usual_cause()))
    };
    report.variants.iter().filter_map(explain).collect()
}

/// Returns lines that say which checks the right variants passed, and how memory was compared.
pub fn checked(report: &Report) -> Vec<String> {
    let right = Vec::from_iter(report.variants.iter().filter(|it| it.outputs_match == Some(true)));
    let mut lines = Vec::new();
    for alike in right.chunk_by(|a, b| a.checks == b.checks) {
        let subject = match alike {
            [only] => format!("{} is", only.name),
            _ => format!("{} variants are", alike.len()),
        };
        let passed_checks =
            Vec::from_iter(alike[0].checks.iter().filter_map(|&check| passed(check, report)));
        lines.push(format!("{subject} right {}.", passed_checks.join(", ")));
    }
    // The baseline's own line says little beside theirs.
    if lines.len() > 1 && report.variants[0].outputs_match == Some(true) {
        lines.remove(0);
    }
    let is_guessed = |part: &&BufferPart| part.written == 0 && part.source == TypeSource::Values;
    lines.extend(list("The baseline writes", report.parts.iter().filter(|part| part.written > 0)));
    lines.extend(list("It is taken to read", report.parts.iter().filter(is_guessed)));
    lines.extend(report.notes.iter().cloned());
    lines
}

fn list<'a>(lead: &str, parts: impl Iterator<Item = &'a BufferPart>) -> Option<String> {
    let mut texts: Vec<_> = parts.take(LISTED_PARTS + 1).map(ToString::to_string).collect();
    if let Some(beyond) = texts.get_mut(LISTED_PARTS) {
        *beyond = "and more".into();
    }
    (!texts.is_empty()).then(|| format!("{lead} {}.", texts.join("; ")))
}

fn passed(check: Check, report: &Report) -> Option<String> {
    Some(match check {
        Check::Differs => "on the given inputs".into(),
        Check::Unwritten => "with its outputs prefilled with garbage".into(),
        Check::OtherInputs if report.other_inputs == 0 => return None,
        Check::OtherInputs if report.other_inputs == 1 => "on one set of other values".into(),
        Check::OtherInputs => format!("on {} sets of other values", report.other_inputs),
        Check::Repeat => "in repeated runs".into(),
        Check::OutOfBounds => "within bounds".into(),
        _ => return None,
    })
}
