//! Takes every variant through the checks.
//!
//! All variants go through one trial before the next is made, so only one set of inputs is held at
//! a time. Each variant first runs instrumented or between guard regions, where it can do no harm.

use std::ops::Range;
use std::time::{Duration, Instant};

use gpulap::{ErrorKind, Result};

use super::bounds::{self, GUARDED_STEP, MAPPING_END_STEP};
use super::instrumenting::{INSTRUMENTED, candidate_tracking, instrument, precompile};
use super::perturbing::{REORDERED_STEP, run_perturbed};
use super::reference::Reference;
use super::results::VariantResult;
use super::stability::Repeats;
use super::trial::Trial;
use super::values::InputKind;
use crate::blob::Blob;
use crate::buffers::Placement;
use crate::inputs::Inputs;
use crate::instrumented::CodeFacts;
use crate::runner::Runner;
use crate::variant::{Fitted, Role};
use crate::{Check, Workload};

/// The minimum and maximum number of repeats. Beyond the minimum, they stop after `REPEAT_TIME`.
const REPEATS: [usize; 2] = [2, 32];
const REPEAT_TIME: Duration = Duration::from_millis(100);

/// With fewer outputs than this, a mistake may go unseen by chance, so there are more trials.
const FEW_OUTPUTS: usize = 64;
const EXTRA_TRIALS: usize = 6;

pub(crate) struct Checker<'a> {
    pub runner: Runner<'a>,
    pub(super) workload: &'a Workload,
    pub(super) checks: &'a [Check],
    pub(super) reference: Reference<'a>,
    /// The given inputs with garbage in the outputs, if there is such a trial.
    poisoned: Option<Trial>,
    /// The result of each variant, starting with the baseline.
    pub(super) results: Vec<VariantResult<'a>>,
    /// How many sets of other values were tried, and how many the baseline failed on.
    pub(super) other_trials: [usize; 2],
}

impl<'a> Checker<'a> {
    /// Runs the checks, and calls `progress` with the fraction that is done.
    pub fn run(
        mut runner: Runner<'a>,
        workload: &'a Workload,
        variants: &'a [(Fitted, Role)],
        checks: &'a [Check],
        progress: &mut dyn FnMut(f64),
    ) -> Result<Self> {
        let has_role = |role| variants.iter().any(|(_, own)| *own == role);
        let is_checked = !has_role(Role::Unchecked);
        let is_compared = has_role(Role::Candidate) || is_checked && workload.has_expectations();
        let inputs = Inputs::given(workload)?;
        precompile(&runner, variants, checks);
        let reference =
            Reference::new(&mut runner, (workload, &variants[0].0), &inputs, checks, is_checked)?;
        let results =
            variants.iter().map(|(fitted, role)| VariantResult::new(fitted, *role)).collect();
        let mut checker = Self {
            runner,
            workload,
            checks,
            reference,
            poisoned: None,
            results,
            other_trials: [0; 2],
        };

        checker.note_faults();
        if is_compared {
            checker.analyze_baseline(!has_role(Role::Unrelated))?;
        }
        checker.check_unrelated()?;
        if has_role(Role::Candidate) {
            checker.check_instrumented(&mut |fraction| progress(0.4 * fraction))?;
            checker.check_guarded()?;
            checker.check_at_mapping_end()?;
            checker.check_given()?;
            checker.explain_reads_of_filler()?;
            if let Some(trial) = checker.poisoned.take() {
                checker.check_all_in(&trial, Check::Unwritten)?;
                checker.poisoned = Some(trial);
            }
            checker.check_other_inputs(&mut |fraction| progress(0.4 + 0.5 * fraction))?;
            checker.check_repeats()?;
            checker.check_perturbed()?;
            checker.check_padded()?;
        }
        Ok(checker)
    }

    /// Whether a variant has passed every check so far.
    pub fn has_passed(&self, position: usize) -> bool {
        self.results[position].failure.is_none()
    }

    /// The inputs of every timed dispatch. Their outputs hold garbage, so no dispatch finds its
    /// work done.
    pub fn timed_inputs(&self) -> &Inputs {
        &self.timed_trial().inputs
    }

    fn timed_trial(&self) -> &Trial {
        self.poisoned.as_ref().unwrap_or(&self.reference.given)
    }

    /// For each memory, the range within which the variants that are timed change it.
    pub fn changed_ranges(&self) -> Result<Vec<Option<Range<u64>>>> {
        let trial = self.timed_trial();
        let passing = self.results.iter().filter(|result| result.failure.is_none());
        let mut ranges = changed_ranges(&trial.inputs.memories, &trial.outputs)?;
        for result in passing {
            for (range, own) in ranges.iter_mut().zip(&result.changed) {
                let both = range.iter().chain(own).cloned();
                *range = both.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            }
        }
        Ok(ranges)
    }

    /// Whether the outputs of timed dispatches are to be [compared](Self::check_after_timing).
    pub fn checks_after_timing(&self) -> bool {
        self.checks.contains(&Check::Repeat) && !self.candidates().is_empty()
    }

    /// Whether a variant's timed dispatch has left the right outputs. If not, a candidate is wrong.
    pub fn check_after_timing(&mut self, position: usize, outputs: &[Blob]) -> Result<bool> {
        let trial = self.poisoned.as_ref().unwrap_or(&self.reference.given);
        let comparison = self.reference.compare(&mut self.runner, trial, outputs)?;
        let is_right = comparison.mismatches.is_empty();
        let result = &mut self.results[position];
        if result.role == Role::Candidate && !is_right {
            result.fail_with(Check::Repeat, "after its timed runs", comparison.mismatches);
        }
        Ok(is_right)
    }

    /// The positions of the candidates that have passed every check so far.
    pub(super) fn candidates(&self) -> Vec<usize> {
        let is_open = |&position: &usize| {
            self.results[position].role == Role::Candidate && self.has_passed(position)
        };
        (0..self.results.len()).filter(is_open).collect()
    }

    /// A variant that has ended an earlier worker is not run again.
    fn note_faults(&mut self) {
        let watchdog = self.runner.watchdog;
        for result in self.results.iter_mut().skip(1) {
            if watchdog.worker.is_some() {
                result.checks.insert(Check::Fault);
            }
            let faults = watchdog.faults_of(result.fitted);
            if let Some(fault) = faults.iter().find(|fault| fault.step != INSTRUMENTED) {
                let check =
                    if fault.step == MAPPING_END_STEP { Check::OutOfBounds } else { Check::Fault };
                result.fail(check, &fault.step, &fault.cause);
            }
        }
    }

    /// Compares the baseline with the expected outputs, and finds what it overwrites.
    fn analyze_baseline(&mut self, may_poison: bool) -> Result<()> {
        let (reference, runner) = (&mut self.reference, &mut self.runner);
        reference.find_unstable_parts(runner, &reference.given, Repeats::FEW)?;
        let result = &mut self.results[0];
        if self.workload.has_expectations() {
            let comparison = reference.compare(runner, &reference.given, reference.outputs())?;
            result.note(Check::Differs, &reference.given, comparison);
        }
        if result.failure.is_none() && may_poison && self.checks.contains(&Check::Unwritten) {
            self.poisoned = reference.poisoned_trial(runner)?;
        }
        // A replay that writes nothing would match a program whose output was there already.
        let writes = reference.parts.iter().any(|part| !part.written.is_clear());
        result.is_confirmed =
            !self.workload.expected.is_empty() || self.workload.has_expectations() && writes;
        if result.is_confirmed && self.poisoned.is_some() {
            result.checks.insert(Check::Unwritten);
        }
        Ok(())
    }

    /// Kernels that compute something else are compared only with what is expected.
    fn check_unrelated(&mut self) -> Result<()> {
        let workload = self.workload;
        let inputs = &self.reference.given.inputs;
        let is_compared = workload.has_expectations();
        let unrelated =
            self.results.iter_mut().filter(|it| it.role == Role::Unrelated && it.failure.is_none());
        for result in unrelated {
            let own = Reference::new(
                &mut self.runner,
                (workload, result.fitted),
                inputs,
                self.checks,
                is_compared,
            );
            let own = match own {
                Err(bounds_error) if bounds_error.kind() == ErrorKind::InvalidArgument => {
                    result.fail(
                        Check::OutOfBounds,
                        &self.reference.given.description,
                        bounds_error.reason(),
                    );
                    continue;
                }
                own => own?,
            };
            result.changed = changed_ranges(&inputs.memories, own.outputs())?;
            if is_compared {
                let comparison = own.compare(&mut self.runner, &own.given, own.outputs())?;
                result.note(Check::Differs, &own.given, comparison);
                result.is_confirmed = true;
            }
        }
        Ok(())
    }

    /// Each candidate's first run is instrumented or else guarded, so that it can harm no other.
    fn check_instrumented(&mut self, progress: &mut dyn FnMut(f64)) -> Result<()> {
        let Some(tracking) = candidate_tracking(self.checks) else { return Ok(()) };
        let reference = &self.reference;
        let given = &self.reference.given;
        let candidates = self.candidates();
        for (done, &position) in candidates.iter().enumerate() {
            progress(done as f64 / candidates.len() as f64);
            let result = &mut self.results[position];
            if let Some((code, log)) =
                instrument(&mut self.runner, result.fitted, tracking, &given.inputs)?
            {
                let facts = CodeFacts::of(result.fitted);
                result.is_fully_inspected = facts.is_some_and(|facts| facts.unchecked == 0);
                result.instrumented = Some(code);
                result.note_log(&mut self.runner, &log, reference, given, self.checks)?;
            }
        }
        Ok(())
    }

    /// Returns a runner on buffers with this placement, and the candidates whose accesses are not
    /// all instrumented. Returns `None` if there are no such candidates, or if the baseline cannot
    /// run there.
    fn placed(
        &mut self,
        placement: Placement,
        step: &str,
    ) -> Result<Option<(Runner<'a>, Vec<usize>)>> {
        let mut candidates = self.candidates();
        candidates.retain(|&position| !self.results[position].is_fully_inspected);
        if candidates.is_empty() || !self.checks.contains(&Check::OutOfBounds) {
            return Ok(None);
        }
        Ok(self
            .reference
            .placed(&mut self.runner, placement, step)?
            .map(|runner| (runner, candidates)))
    }

    fn check_guarded(&mut self) -> Result<()> {
        let Some((mut guarded, candidates)) = self.placed(Placement::Guarded, GUARDED_STEP)? else {
            return Ok(());
        };
        let given = &self.reference.given;
        for position in candidates {
            let result = &mut self.results[position];
            result.checks.insert(Check::OutOfBounds);
            let outputs = guarded.run(result.fitted, &given.inputs, &given.description)?;
            if let Some(overrun) = guarded.buffers.overruns()?.first() {
                let clause = bounds::describe_overrun(self.workload, overrun);
                result.fail(Check::OutOfBounds, &given.description, &format!("it {clause}"));
            } else {
                result.guarded_mismatches =
                    self.reference.compare(&mut self.runner, given, &outputs)?.mismatches;
            }
        }
        Ok(())
    }

    /// A read past a buffer that changes no output shows only as a fault.
    fn check_at_mapping_end(&mut self) -> Result<()> {
        if self.runner.watchdog.worker.is_none() {
            return Ok(());
        }
        if let Some((mut at_end, candidates)) =
            self.placed(Placement::AtMappingEnd, MAPPING_END_STEP)?
        {
            for position in candidates {
                at_end.run(
                    self.results[position].fitted,
                    &self.reference.given.inputs,
                    MAPPING_END_STEP,
                )?;
            }
        }
        Ok(())
    }

    fn check_given(&mut self) -> Result<()> {
        let given = &self.reference.given;
        for position in self.candidates() {
            let result = &mut self.results[position];
            let outputs = self.runner.run(result.fitted, &given.inputs, &given.description)?;
            result.changed = changed_ranges(&given.inputs.memories, &outputs)?;
            if self.checks.contains(&Check::Differs) {
                result.note(
                    Check::Differs,
                    given,
                    self.reference.compare(&mut self.runner, given, &outputs)?,
                );
                // A mismatch between guard regions is a stray read only if this run was right.
                let guarded = std::mem::take(&mut result.guarded_mismatches);
                result.fail_with(Check::OutOfBounds, "when NaN lies around its buffers", guarded);
            }
        }
        Ok(())
    }

    pub(super) fn check_all_in(&mut self, trial: &Trial, check: Check) -> Result<()> {
        for position in self.candidates() {
            let result = &mut self.results[position];
            if let Some(code) = &result.instrumented {
                let log =
                    self.runner.inspect(result.fitted, code, &trial.inputs, &trial.description)?;
                result.note_log(&mut self.runner, &log, &self.reference, trial, self.checks)?;
            }
            if result.failure.is_none() {
                let outputs = self.runner.run(result.fitted, &trial.inputs, &trial.description)?;
                if check == Check::Unwritten {
                    result.changed = changed_ranges(&trial.inputs.memories, &outputs)?;
                }
                result.note(
                    check,
                    trial,
                    self.reference.compare(&mut self.runner, trial, &outputs)?,
                );
            }
        }
        Ok(())
    }

    fn check_other_inputs(&mut self, progress: &mut dyn FnMut(f64)) -> Result<()> {
        // A baseline that is not as expected is no guide on other values.
        if !self.checks.contains(&Check::OtherInputs) || !self.has_passed(0) {
            return Ok(());
        }
        for position in self.candidates() {
            let result = &mut self.results[position];
            if let Some(part) = self.reference.ignored_input(result.fitted) {
                let finding = format!("it never reads input {}, and the baseline does", part.index);
                result.fail(Check::OtherInputs, "on other integers", &finding);
            }
        }
        self.check_other_filler()?;
        let mut kinds = Vec::from(InputKind::ALL);
        let few =
            |part: &super::parts::Part| (1..FEW_OUTPUTS).contains(&part.written.count_ones(..));
        if self.reference.parts.iter().any(few) {
            kinds.extend(
                [InputKind::Signed, InputKind::Alike].into_iter().cycle().take(EXTRA_TRIALS),
            );
        }
        kinds.retain(|&kind| self.reference.generator().applies(kind));
        let base = self.timed_inputs().clone();
        for (number, &kind) in kinds.iter().enumerate() {
            progress(number as f64 / kinds.len() as f64);
            if self.candidates().is_empty() {
                break;
            }
            let trial =
                self.reference.other_trial(&mut self.runner, &base, kind, number as u64 + 1)?;
            self.other_trials[usize::from(trial.is_none())] += 1;
            if let Some(trial) = trial {
                self.check_all_in(&trial, Check::OtherInputs)?;
            }
        }
        Ok(())
    }

    fn check_repeats(&mut self) -> Result<()> {
        if !self.checks.contains(&Check::Repeat) {
            return Ok(());
        }
        for position in self.candidates() {
            let trial = self.poisoned.as_ref().unwrap_or(&self.reference.given);
            let result = &mut self.results[position];
            result.checks.insert(Check::Repeat);
            let began = Instant::now();
            for repeat in 0..REPEATS[1] {
                if result.failure.is_some() || repeat >= REPEATS[0] && began.elapsed() > REPEAT_TIME
                {
                    break;
                }
                let outputs =
                    self.runner.run(result.fitted, &trial.inputs, "when it runs again")?;
                let mismatches =
                    self.reference.compare(&mut self.runner, trial, &outputs)?.mismatches;
                result.fail_with(Check::Repeat, "when it runs again", mismatches);
            }
        }
        Ok(())
    }

    /// Runs CUDA candidates as perturbed PTX. A finding that the baseline has too is not counted.
    fn check_perturbed(&mut self) -> Result<()> {
        let Some(tracking) = candidate_tracking(self.checks) else { return Ok(()) };
        let reference = &self.reference;
        let trial = self.poisoned.as_ref().unwrap_or(&self.reference.given);
        for position in self.candidates() {
            let result = &mut self.results[position];
            let Some(own) = run_perturbed(&mut self.runner, result.fitted, reference, trial)?
            else {
                continue;
            };
            result.is_perturbed = true;
            if own.stray_access.is_none() && own.mismatches.is_empty() {
                continue;
            }
            let known = run_perturbed(&mut self.runner, reference.baseline, reference, trial)?
                .unwrap_or_default();
            let is_checked =
                known.stray_access.is_none() && self.checks.contains(&Check::OutOfBounds);
            if let Some(access) = own.stray_access.filter(|_| is_checked) {
                result.fail(
                    Check::OutOfBounds,
                    &reference.given.description,
                    &format!("it {access}"),
                );
            }
            if tracking.races && known.mismatches.is_empty() {
                result.fail_with(Check::Repeat, REORDERED_STEP, own.mismatches);
            }
        }
        Ok(())
    }

    fn check_padded(&mut self) -> Result<()> {
        if self.checks.contains(&Check::OutOfBounds)
            && !self.candidates().is_empty()
            && let Some(trial) = self.reference.padded_trial(&mut self.runner)?
        {
            self.check_all_in(&trial, Check::OutOfBounds)?;
        }
        Ok(())
    }
}

/// For each memory, the extent in which two states differ.
pub(crate) fn changed_ranges(before: &[Blob], after: &[Blob]) -> Result<Vec<Option<Range<u64>>>> {
    let pairs = before.iter().zip(after);
    pairs.map(|(before, after)| before.changed_extent(after, 0..before.bytes())).collect()
}
