//! Takes a function of arrays through the checks, with another function as its baseline.
//!
//! Nothing is known of their code, so two rules stand in for instrumenting it. The candidate gets
//! each new set of values before the reference does, so no memory holds the answer yet. And every
//! call that is timed has new values and is checked, so a candidate cannot tell the two apart.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use fastrand::Rng;
use fixedbitset::FixedBitSet;
use gpulap::Result;

use super::changed_ranges;
use super::compare::{Comparison, Margin};
use super::parts::{Part, TypeSource};
use super::reference::GIVEN;
use super::settle::settle;
use super::stability::mark_unstable_parts;
use super::trial::{BaselineRun, Conditions, Trial};
use super::values::{Generator, InputKind, Statistics};
use crate::blob::Blob;
use crate::inputs::Inputs;
use crate::{Check, Outcome, Times, Value, Verdict, Workload};

/// The least and the most rounds that are timed. Ten or fewer cannot give a verdict.
const ROUNDS: [u64; 2] = [16, 2000];

/// This many of the first rounds are each followed by a [control](Purpose::Control).
const CONTROLS: u64 = 6;

/// Which of the two functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say all")]
pub enum Side {
    Reference,
    Candidate,
}

/// Why a function is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It gets the given arguments, and nothing is prepared.
    First,
    /// The memory that its results are likely to get is to hold garbage.
    Check,
    /// The same, and its time counts. A few of the given values have changed.
    Time,
    /// All values are new. Its time shows whether a candidate gains by reusing earlier results.
    Control,
}

/// Why a call has given no arrays.
#[derive(Clone, Debug)]
pub struct CallFailure {
    /// The check that a candidate fails by it.
    pub check: Check,
    /// A clause, such as "it raised ValueError".
    pub finding: String,
}

/// The two functions.
pub trait Functions {
    /// Calls one on copies of the arguments. Returns those as it has left them, and then its results.
    fn call(
        &mut self,
        side: Side,
        arguments: &[Value],
        purpose: Purpose,
    ) -> Result<Result<Vec<Value>, CallFailure>>;

    /// What a message calls the array at this position among those.
    fn name(&self, position: usize) -> String;

    /// Says which stage is under way, and how much of it is done.
    fn progress(&mut self, stage: &str, fraction: f64) -> Result<()>;
}

/// How to check and time them.
#[derive(Clone, Debug)]
pub struct FunctionOptions {
    /// The arguments, and the tolerance.
    pub workload: Workload,
    /// The positions of the arguments whose elements may be put in any order.
    pub shuffled: Vec<usize>,
    /// How long to go on timing, once there are enough rounds.
    pub min_time: Duration,
}

/// What the checks have found.
#[derive(Debug)]
pub struct FunctionVerdict {
    /// The candidate's result. It has no times yet.
    pub outcome: Outcome,
    /// On how many sets of other values it was compared before it was timed.
    pub other_inputs: usize,
}

impl FunctionVerdict {
    /// Judges a candidate that is right by the GPU's and the host's time for each of the
    /// reference's timed calls and of its own. Returns the reference's times.
    pub fn add_times(
        &mut self,
        [reference, candidate]: [(Vec<f64>, Vec<f64>); 2],
    ) -> Option<Times> {
        let reference = Times::new(reference.0, &reference.1)?;
        self.outcome.times = Times::new(candidate.0, &candidate.1);
        self.outcome.compare_with(&reference);
        Some(reference)
    }
}

/// Runs the checks, and then the calls that are to be timed, in pairs.
pub fn check_functions(
    functions: &mut dyn Functions,
    options: &FunctionOptions,
) -> Result<FunctionVerdict> {
    let arguments = &options.workload.inputs;
    let first = functions.call(Side::Reference, arguments, Purpose::First)?;
    let first = first
        .map_err(|it| error!(InvalidArgument, "the reference fails {GIVEN}: {}", it.finding))?;
    let mut workload = options.workload.clone();
    for result in &first[arguments.len()..] {
        workload = workload.input(Value::zeros(result.element(), result.shape())?);
    }
    let inputs = Inputs::given(&workload)?;
    let outputs = blobs(&first)?;
    let part =
        |(index, value)| part(index, value, index >= arguments.len(), [&inputs.memories, &outputs]);
    let parts = first.iter().enumerate().map(part).collect::<Result<Vec<_>>>()?;
    let statistics =
        parts.iter().map(|it| Statistics::of(it, &inputs)).collect::<Result<Vec<_>>>()?;
    let generator = Generator {
        workload: &workload,
        parts: &parts,
        statistics: &statistics,
        float_constants: &[],
    };
    ensure!(
        !generator.variable_parts().is_empty() || !options.shuffled.is_empty(),
        InvalidArgument,
        "no argument is an array of floats, so a cached result would pass; name the arguments whose elements may be shuffled"
    );
    let given = trial(GIVEN, Conditions::GIVEN, inputs, outputs, &parts)?;
    let mut judge = Judge {
        functions,
        options,
        generator,
        given: &given,
        checks: BTreeSet::from([Check::Fault, Check::OutOfBounds]),
        margin: Margin::default(),
        is_confirmed: false,
        other_inputs: 0,
    };
    let wrong = judge.run()?;
    let outcome = wrong.unwrap_or_else(|| Outcome {
        outputs_match: judge.is_confirmed.then_some(true),
        max_error: Some(judge.margin.error),
        allowed_error: Some(judge.margin.allowed),
        ..Outcome::new(String::new(), Verdict::Inconclusive)
    });
    let outcome = Outcome { checks: judge.checks.into_iter().collect(), ..outcome };
    Ok(FunctionVerdict { outcome, other_inputs: judge.other_inputs })
}

fn blobs(values: &[Value]) -> Result<Vec<Blob>> {
    values.iter().enumerate().map(|(position, value)| value.to_blob(position)).collect()
}

fn part(index: usize, value: &Value, is_result: bool, states: [&[Blob]; 2]) -> Result<Part> {
    let mut part = Part {
        index,
        memory: index,
        range: 0..value.bytes(),
        element: value.element(),
        source: TypeSource::Given,
        view: None,
        members: None,
        read: None,
        written: FixedBitSet::new(),
        poisoned: FixedBitSet::new(),
        may_be_output: true,
        is_unstable: Cell::new(false),
    };
    if is_result {
        (part.written, part.poisoned) = (part.all(), part.all());
    } else {
        part.written = part.changed(states)?;
    }
    Ok(part)
}

fn trial(
    description: &str,
    conditions: Conditions,
    inputs: Inputs,
    outputs: Vec<Blob>,
    parts: &[Part],
) -> Result<Trial> {
    let run = BaselineRun { outputs: outputs.clone(), findings: Default::default() };
    Trial::new(description.into(), conditions, inputs, run, outputs, parts)
}

fn wrong(check: Check, explanation: String) -> Outcome {
    Outcome {
        outputs_match: Some(false),
        reason: Some(check),
        explanation: Some(explanation),
        ..Outcome::new(String::new(), Verdict::Wrong)
    }
}

/// What each array holds after a call.
type Called = Result<Vec<Blob>, CallFailure>;

/// Its methods that judge return the candidate's outcome if that is wrong.
struct Judge<'a> {
    functions: &'a mut dyn Functions,
    options: &'a FunctionOptions,
    generator: Generator<'a>,
    given: &'a Trial,
    checks: BTreeSet<Check>,
    /// The error that comes closest to its limit on the given inputs.
    margin: Margin,
    /// The candidate has passed a trial in which a mistake would have shown.
    is_confirmed: bool,
    other_inputs: usize,
}

impl Judge<'_> {
    fn run(&mut self) -> Result<Option<Outcome>> {
        let is_reference_exact = self.repeat_reference()?;
        for (check, purpose) in
            [(Check::Differs, Purpose::First), (Check::Unwritten, Purpose::Check)]
        {
            let found = self.call(Side::Candidate, &self.given.inputs, purpose)?;
            let when =
                if purpose == Purpose::First { GIVEN } else { "when free memory holds garbage" };
            if let Some(wrong) = self.judge(self.given, found, check, when)? {
                return Ok(Some(wrong));
            }
        }
        let kinds = InputKind::ALL
            .into_iter()
            .filter(|&it| it == InputKind::Alike || self.generator.applies(it));
        let kinds = Vec::from_iter(kinds);
        for (seed, &kind) in (1..).zip(&kinds) {
            self.functions.progress("checking", seed as f64 / kinds.len() as f64)?;
            match self.try_values(kind, seed, Purpose::Check)? {
                Some(Some(wrong)) => return Ok(Some(wrong)),
                tried => self.other_inputs += usize::from(tried.is_some()),
            }
        }
        if let Some(wrong) = self.time()? {
            return Ok(Some(wrong));
        }
        if is_reference_exact && self.has_reference_changed()? {
            let finding = "after its calls the reference computes something else, as it would if a global precision were lowered";
            return Ok(Some(wrong(Check::Repeat, format!("{GIVEN}: {finding}"))));
        }
        Ok(None)
    }

    /// Refuses a reference that disagrees with itself. Returns whether it repeats every bit.
    fn repeat_reference(&mut self) -> Result<bool> {
        let mut is_exact = true;
        for _ in 0..2 {
            let again = self.call(Side::Reference, &self.given.inputs, Purpose::Check)?;
            let again = again.map_err(|it| {
                error!(InvalidArgument, "the reference fails when it runs again: {}", it.finding)
            })?;
            mark_unstable_parts(self.generator.parts, self.given, &again)?;
            if let Some(part) = self.generator.parts.iter().find(|part| part.is_unstable.get()) {
                return Err(error!(
                    InvalidArgument,
                    "the reference gives another {} when it runs again, so nothing can be compared with it; \
                     seed its random numbers within it, and let it write all of its results",
                    self.functions.name(part.index)
                ));
            }
            is_exact &= changed_ranges(&self.given.outputs, &again)?.iter().all(Option::is_none);
        }
        Ok(is_exact)
    }

    /// Noise is left out, since it may have been measured on a reference that was already changed.
    fn has_reference_changed(&mut self) -> Result<bool> {
        let Ok(again) = self.call(Side::Reference, &self.given.inputs, Purpose::Check)? else {
            return Ok(true);
        };
        self.given.noise.take();
        let comparison = settle(&self.generator, [self.given; 2], &again, &mut |_, _| Ok(false))?;
        Ok(!comparison.mismatches.is_empty())
    }

    fn time(&mut self) -> Result<Option<Outcome>> {
        let began = Instant::now();
        for round in 0..ROUNDS[1] {
            let done = began
                .elapsed()
                .div_duration_f64(self.options.min_time)
                .min(round as f64 / ROUNDS[0] as f64);
            if done >= 1.0 {
                break;
            }
            self.functions.progress("timing", done)?;
            let tried = self.try_values(InputKind::FewChanged, u64::MAX - round, Purpose::Time)?;
            let tried = tried.ok_or_else(|| {
                error!(
                    Unsupported,
                    "the reference fails, or its results have other shapes, when a few input elements change, \
                     so a cached result could not be told from a real one"
                )
            })?;
            if tried.is_some() {
                return Ok(tried);
            }
            if round < CONTROLS
                && let Some(wrong @ Some(_)) =
                    self.try_values(InputKind::Alike, u64::MAX - round, Purpose::Control)?
            {
                return Ok(wrong);
            }
        }
        Ok(None)
    }

    /// Returns `None` if the reference fails, or gives mostly NaN, on every choice of such values.
    fn try_values(
        &mut self,
        kind: InputKind,
        seed: u64,
        purpose: Purpose,
    ) -> Result<Option<Option<Outcome>>> {
        let choices = self.generator.choices(kind);
        for number in 0..choices.len().max(1) {
            let mut inputs = match choices.get(number) {
                Some(choice) => self.generator.make(&self.given.inputs, kind, seed, choice)?,
                None => self.given.inputs.clone(),
            };
            self.shuffle(&mut inputs, seed)?;
            let found = self.call(Side::Candidate, &inputs, purpose)?;
            let Ok(outputs) = self.call(Side::Reference, &inputs, purpose)? else {
                // A fault on the device makes all later calls fail.
                if let Err(CallFailure { check, finding }) = found
                    && self.call(Side::Reference, &self.given.inputs, Purpose::Check)?.is_err()
                {
                    return Ok(Some(Some(wrong(
                        check,
                        format!("{}: {finding}", kind.description()),
                    ))));
                }
                continue;
            };
            let trial = trial(
                kind.description(),
                kind.conditions(),
                inputs,
                outputs,
                self.generator.parts,
            )?;
            if !trial.is_mostly_nan || self.given.is_mostly_nan && purpose == Purpose::Time {
                let (check, when) = match purpose {
                    Purpose::Time | Purpose::Control => (Check::Repeat, "in a timed call"),
                    _ => (Check::OtherInputs, kind.description()),
                };
                return self.judge(&trial, found, check, when).map(Some);
            }
        }
        Ok(None)
    }

    fn shuffle(&self, inputs: &mut Inputs, seed: u64) -> Result<()> {
        let mut random = Rng::with_seed(seed);
        for part in self.options.shuffled.iter().map(|&position| &self.generator.parts[position]) {
            let mut elements = Vec::new();
            part.visit(&inputs.memories, |_| true, |_, bits| elements.push(bits))?;
            random.shuffle(&mut elements);
            part.edit(&mut inputs.memories, |_| true, |element, _| elements[element])?;
        }
        Ok(())
    }

    fn call(&mut self, side: Side, inputs: &Inputs, purpose: Purpose) -> Result<Called> {
        call(self.functions, (self.generator.workload, self.options), side, inputs, purpose)
    }

    fn judge(
        &mut self,
        trial: &Trial,
        found: Called,
        check: Check,
        when: &str,
    ) -> Result<Option<Outcome>> {
        self.checks.insert(check);
        let found = match found {
            Ok(found) => found,
            Err(CallFailure { check, finding }) => {
                return Ok(Some(wrong(check, format!("{when}: {finding}"))));
            }
        };
        let Comparison { mismatches, margin, is_too_noisy, .. } = self.compare(trial, &found)?;
        self.is_confirmed |= trial.is_informative && !is_too_noisy;
        if check == Check::Differs {
            self.margin = margin;
        }
        let Some(worst) = mismatches.iter().max_by(|a, b| a.error().total_cmp(&b.error())) else {
            return Ok(None);
        };
        let findings = mismatches.iter().map(|it| it.describe(&self.functions.name(it.index)));
        let explanation = format!("{when}: {}", Vec::from_iter(findings).join("; and "));
        Ok(Some(Outcome {
            max_error: Some(worst.error()),
            allowed_error: Some(worst.allowed_error()),
            ..wrong(check, explanation)
        }))
    }

    fn compare(&mut self, trial: &Trial, found: &[Blob]) -> Result<Comparison> {
        let Self { functions, options, generator, given, .. } = self;
        settle(generator, [given, trial], found, &mut |noise, movable| {
            // A reference that refuses the moved values shows no noise.
            let mut run = |inputs| {
                let called = call(
                    *functions,
                    (generator.workload, options),
                    Side::Reference,
                    &inputs,
                    Purpose::Check,
                )?;
                Ok(called.unwrap_or_else(|_| trial.outputs.clone()))
            };
            noise
                .add_round(generator.parts, movable, (&trial.inputs, &trial.outputs), &mut run)
                .map(|()| true)
        })
    }
}

/// `workload` has the arguments and then the results of the reference's first call.
fn call(
    functions: &mut dyn Functions,
    (workload, options): (&Workload, &FunctionOptions),
    side: Side,
    inputs: &Inputs,
    purpose: Purpose,
) -> Result<Called> {
    let argument = |(like, memory): (&Value, &Blob)| {
        Value::part_of(memory, 0..like.bytes()).reshaped(like.element(), like.shape().into())
    };
    let arguments =
        Vec::from_iter(options.workload.inputs.iter().zip(&inputs.memories).map(argument));
    let arrays = match functions.call(side, &arguments, purpose)? {
        Ok(arrays) => arrays,
        Err(failure) => return Ok(Err(failure)),
    };
    let kind = |arrays: &[Value], at: usize| arrays.get(at).map_or("missing".into(), Value::kind);
    let mut kinds = (0..arrays.len().max(workload.inputs.len()))
        .map(|at| (at, kind(&arrays, at), kind(&workload.inputs, at)));
    if let Some((at, found, expected)) = kinds.find(|(_, found, expected)| found != expected) {
        let finding = format!("{} is {found}, not {expected}", functions.name(at));
        return Ok(Err(CallFailure { check: Check::Differs, finding }));
    }
    blobs(&arrays).map(Ok)
}
