//! Collects each variant's results, and writes them into the report.

use std::collections::BTreeSet;
use std::ops::Range;

use gpulap::Result;

use super::bounds::Inspected;
use super::checker::Checker;
use super::compare::{Comparison, Margin};
use super::instrumenting::candidate_tracking;
use super::reference::Reference;
use super::trial::Trial;
use crate::instrumented::{Instrumented, Log};
use crate::runner::Runner;
use crate::variant::{Fitted, Role};
use crate::{Check, Mismatch, Outcome, Report, Verdict};

/// An explanation names this many outputs at most.
const NAMED_MISMATCHES: usize = 4;

pub(super) struct VariantResult<'a> {
    pub fitted: &'a Fitted,
    pub role: Role,
    pub instrumented: Option<Instrumented>,
    /// Whether the instrumented code checks every access.
    pub is_fully_inspected: bool,
    /// It has run as perturbed PTX.
    pub is_perturbed: bool,
    /// How its outputs differed when it ran between guard regions.
    pub guarded_mismatches: Vec<Mismatch>,
    pub checks: BTreeSet<Check>,
    pub failure: Option<Failure>,
    /// The error that comes closest to its limit on the given inputs.
    pub margin: Option<Margin>,
    /// It has passed a trial in which a mistake would have shown.
    pub is_confirmed: bool,
    /// For each memory, the range that it changes when it is given the inputs that are timed.
    pub changed: Vec<Option<Range<u64>>>,
}

pub(super) struct Failure {
    pub check: Check,
    pub explanation: String,
    mismatches: Vec<Mismatch>,
}

impl<'a> VariantResult<'a> {
    pub fn new(fitted: &'a Fitted, role: Role) -> Self {
        Self {
            fitted,
            role,
            instrumented: None,
            is_fully_inspected: false,
            is_perturbed: false,
            guarded_mismatches: Vec::new(),
            checks: BTreeSet::new(),
            failure: None,
            margin: None,
            is_confirmed: false,
            changed: Vec::new(),
        }
    }

    pub fn note(&mut self, check: Check, trial: &Trial, comparison: Comparison) {
        self.checks.insert(check);
        self.is_confirmed |= trial.is_informative && !comparison.is_too_noisy;
        if trial.conditions.has_given_values && self.margin.is_none_or(|it| it.allowed == 0.0) {
            self.margin = Some(comparison.margin);
        }
        self.fail_with(check, &trial.description, comparison.mismatches);
    }

    /// Records what the variant's instrumented code has logged in a trial.
    pub fn note_log(
        &mut self,
        runner: &mut Runner<'_>,
        log: &Log,
        reference: &Reference<'_>,
        trial: &Trial,
        checks: &[Check],
    ) -> Result<()> {
        let findings = log.findings(&runner.buffers.queue)?;
        let own = Inspected { fitted: self.fitted, findings: &findings };
        if checks.contains(&Check::OutOfBounds) {
            self.checks.insert(Check::OutOfBounds);
            if let Some(access) = own.stray_access(reference.inspected(trial)) {
                self.fail(Check::OutOfBounds, &trial.description, &format!("it {access}"));
            }
        }
        if self.failure.is_none()
            && !findings.races.is_empty()
            && let Some(known) = reference.races(runner, trial)?
            && let Some(race) = own.race(Inspected { fitted: reference.baseline, findings: &known })
        {
            self.fail(Check::Repeat, &trial.description, &format!("it {race}"));
        }
        Ok(())
    }

    /// Records a failure, unless there is an earlier one. `when` follows "wrong", and `finding` is
    /// a clause.
    pub fn fail(&mut self, check: Check, when: &str, finding: &str) {
        self.checks.insert(check);
        let explanation = format!("{when}: {finding}");
        self.failure.get_or_insert(Failure { check, explanation, mismatches: Vec::new() });
    }

    /// Like [`Self::fail`], for outputs that differ. It does nothing if there are none.
    pub fn fail_with(&mut self, check: Check, when: &str, mismatches: Vec<Mismatch>) {
        if mismatches.is_empty() || self.failure.is_some() {
            return;
        }
        let named =
            Vec::from_iter(mismatches.iter().take(NAMED_MISMATCHES).map(Mismatch::to_string));
        self.checks.insert(check);
        let explanation = format!("{when}: {}", named.join("; and "));
        self.failure = Some(Failure { check, explanation, mismatches });
    }

    fn outcome(&self, can_confirm: bool) -> Outcome {
        let is_candidate = self.role == Role::Candidate;
        let verdict = if is_candidate { Verdict::Inconclusive } else { Verdict::Baseline };
        let mut outcome = Outcome {
            outputs_match: (self.is_confirmed && can_confirm).then_some(true),
            checks: self.checks.iter().copied().collect(),
            max_error: self.margin.map(|margin| margin.error),
            allowed_error: self.margin.map(|margin| margin.allowed),
            ..Outcome::new(self.fitted.variant.name.clone(), verdict)
        };
        if let Some(Failure { check, explanation, mismatches }) = &self.failure {
            let worst = mismatches.iter().max_by(|a, b| a.error().total_cmp(&b.error()));
            outcome = Outcome {
                verdict: Verdict::Wrong,
                outputs_match: Some(false),
                mismatches: mismatches.clone(),
                reason: Some(*check),
                explanation: Some(explanation.clone()),
                max_error: worst.map(Mismatch::error),
                allowed_error: worst.map(Mismatch::allowed_error),
                ..outcome
            };
        }
        outcome
    }
}

impl Checker<'_> {
    /// Writes every variant's outcome into the report, with what could not be checked.
    pub fn write_report(&self, report: &mut Report) {
        let parts = &self.reference.parts;
        let unstable = parts.iter().find(|part| part.is_unstable.get());
        report.variants =
            self.results.iter().map(|result| result.outcome(unstable.is_none())).collect();
        report.parts = parts.iter().map(|part| part.describe(self.workload)).collect();
        report.other_inputs = self.other_trials[0];

        let is_candidate = |result: &&VariantResult<'_>| {
            result.role == Role::Candidate && result.failure.is_none()
        };
        let candidates: Vec<_> = self.results.iter().filter(is_candidate).collect();
        let mut warnings = Vec::new();
        if let Some(part) = unstable {
            warnings.push(format!(
                "The baseline differs from itself in output {} when it runs again, so that cannot be \
                 compared. It may race, or fill a list in any order.",
                part.index
            ));
        } else if candidates.iter().any(|result| !result.is_confirmed) {
            warnings.push(
                "The baseline changes none of its inputs, or gives mostly NaN or noise, on all the \
                 values that were tried, so nothing could be checked. Give inputs that show a mistake."
                    .into(),
            );
        }
        warnings
            .extend(self.reference.filler_read.iter().map(|read| format!("The baseline {read}.")));
        report.warnings.splice(..0, warnings);

        if self.workload.captured.is_some() && self.workload.unedited_capture().is_none() {
            report
                .notes
                .push("The inputs are not the program's, so its outputs are not expected.".into());
        }
        if let Some(access) = self.reference.given.findings.out_of_bounds.first() {
            report.notes.push(format!("The baseline itself {access}. A variant may do as much."));
        }
        if candidates.is_empty() {
            return;
        }
        if self.checks.contains(&Check::OtherInputs) && self.has_passed(0) {
            match self.other_trials {
                // The user of a capture did not choose its inputs, and cannot easily change them.
                [0, 0] if self.workload.captured.is_some() => report.notes.push(
                    "No other values were tried, since no input is floating point.".into(),
                ),
                [0, 0] => report.warnings.push(
                    "No input is floating point or random, so no other values were tried, and a \
                     shortcut for the given ones would pass. Make an input random."
                        .into(),
                ),
                [0, _] => report.warnings.push(
                    "The baseline fails or gives mostly NaN on all other values, so a shortcut for \
                     the given ones would pass. Try other inputs too."
                        .into(),
                ),
                _ => {}
            }
        }
        if self.checks.contains(&Check::OutOfBounds)
            && candidates.iter().any(|it| !it.is_fully_inspected)
        {
            let is_checked = candidates.iter().all(|it| it.checks.contains(&Check::OutOfBounds));
            let note = if is_checked {
                "Bounds were checked with guard regions, which miss some stray reads."
            } else {
                "Bounds were not checked, since the baseline does not run between guard regions."
            };
            report.notes.push(note.into());
        }
        let is_opaque =
            |result: &&VariantResult<'_>| result.instrumented.is_none() && !result.is_perturbed;
        if candidate_tracking(self.checks).is_some()
            && let Some(result) = candidates.into_iter().find(is_opaque)
        {
            report.notes.push(format!(
                "The code of {} could not be rewritten, so a race or a stray access to shared \
                 memory shows only if it happens to change an output.",
                result.fitted.variant.name
            ));
        }
    }
}
