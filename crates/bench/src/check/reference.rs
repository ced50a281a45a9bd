//! Analyzes the baseline on the given inputs, makes the trials, and compares outputs in them.

use std::time::Duration;

use gpulap::{Code, Result, Scalar};
use gpulap_spirv::{Module, nudge_angles};

use super::bounds::{self, GUARDED_STEP, Inspected};
use super::compare::Comparison;
use super::instrumenting::{baseline_tracking, instrument};
use super::parts::Part;
use super::settle::settle;
use super::stability::Repeats;
use super::trial::{BaselineRun, Conditions, Trial};
use super::typing::{TypeEvidence, declared_parameters};
use super::values::{Generator, InputKind, Statistics};
use crate::blob::Blob;
use crate::buffers::Placement;
use crate::capture::Filler;
use crate::inputs::Inputs;
use crate::instrumented::{CodeFacts, Findings, Footprint, Instrumented, Tracking};
use crate::runner::Runner;
use crate::value::number::is_float;
use crate::variant::Fitted;
use crate::{Check, Mismatch, Workload};

pub(crate) const GIVEN: &str = "on the given inputs";

/// On other values the baseline may take this long, or this many times its usual time.
const MIN_TIMEOUT: Duration = Duration::from_secs(2);
const TIMEOUT_FACTOR: u32 = 100;

pub(crate) struct Reference<'a> {
    pub(super) workload: &'a Workload,
    pub(super) baseline: &'a Fitted,
    /// The baseline's code with bounds checks, if it can be instrumented.
    pub(super) instrumented: Option<Instrumented>,
    /// Whether all the baseline's reads and writes on the given inputs are known.
    pub(super) has_footprint: bool,
    /// A clause that says so if the baseline reads what its capture leaves out, as it may on
    /// another grid.
    pub filler_read: Option<String>,
    pub(super) parts: Vec<Part>,
    pub(super) given: Trial,
    statistics: Vec<Statistics>,
    float_constants: Vec<(usize, Scalar)>,
    /// The baseline's timeout on generated inputs.
    pub(super) timeout: Duration,
}

impl<'a> Reference<'a> {
    /// Runs the baseline on the given inputs, after refusing any that are too small for it. The
    /// types of its memory are worked out only if it `is_compared` with something.
    pub fn new(
        runner: &mut Runner<'a>,
        (workload, baseline): (&'a Workload, &'a Fitted),
        inputs: &Inputs,
        checks: &[Check],
        is_compared: bool,
    ) -> Result<Self> {
        let facts = CodeFacts::of(baseline);
        let checks_bounds = checks.contains(&Check::OutOfBounds);
        let filler = Filler::of(workload);
        let needs_footprint = is_compared || filler.is_some();
        let tracking = if needs_footprint { baseline_tracking(baseline) } else { Tracking::BOUNDS };
        let mut instrumented = None;
        let mut findings = Findings::default();
        let mut footprints = None;
        if (needs_footprint || checks_bounds)
            && let Some((code, log)) = instrument(runner, baseline, tracking, inputs)?
        {
            let queue = &runner.buffers.queue;
            instrumented = Some(code);
            findings = log.findings(queue)?;
            if tracking.footprint {
                let each = (0..inputs.memories.len()).map(|memory| log.footprint(queue, memory));
                footprints = Some(each.collect::<Result<Vec<Footprint>>>()?);
            }
        }
        let inspection_time = runner.last_wait;
        // A program has run with exactly this grid, and may have counted on robust buffer access.
        let captured_grid = workload.unedited_capture().map(|it| it.manifest.dispatch.groups);
        if checks_bounds && captured_grid != Some(baseline.variant.grid) {
            if let Some(access) = findings.out_of_bounds.first() {
                return Err(bounds::out_of_bounds_error(baseline, access));
            }
            if instrumented.is_none() && workload.captured.is_none() {
                refuse_overruns(runner, workload, baseline, inputs)?;
            }
        }
        let outputs = runner.run(baseline, inputs, GIVEN)?;
        let timeout = MIN_TIMEOUT.max(runner.last_wait.max(inspection_time) * TIMEOUT_FACTOR);

        let expected = expected(workload, &outputs)?;
        let evidence = TypeEvidence {
            workload,
            baseline,
            states: [&inputs.memories, &expected],
            footprints: footprints.as_deref(),
            reinterprets_floats: facts.as_ref().is_none_or(|facts| facts.reinterprets_floats),
        };
        let parts = if is_compared { evidence.parts()? } else { Vec::new() };
        let run = BaselineRun { outputs, findings };
        Ok(Self {
            given: Trial::new(
                GIVEN.into(),
                Conditions::GIVEN,
                inputs.clone(),
                run,
                expected,
                &parts,
            )?,
            statistics: parts
                .iter()
                .map(|part| Statistics::of(part, inputs))
                .collect::<Result<_>>()?,
            float_constants: float_constants(workload, baseline, facts),
            has_footprint: footprints.is_some(),
            filler_read: filler.and_then(|filler| filler.describe_read(footprints.as_ref()?)),
            timeout: timeout.min(runner.watchdog.timeout),
            workload,
            baseline,
            instrumented,
            parts,
        })
    }

    /// What each memory holds after the baseline has run on the given inputs.
    pub fn outputs(&self) -> &[Blob] {
        &self.given.outputs
    }

    /// How the baseline's outputs differ from those that the user or the program expects.
    pub fn mismatches(&self, runner: &mut Runner<'_>) -> Result<Vec<Mismatch>> {
        Ok(self.compare_within_noise(runner, &self.given, &self.given.outputs)?.mismatches)
    }

    /// Makes the trial on the given inputs again, with what is now known about the parts.
    pub(super) fn remake_given_trial(&mut self) -> Result<()> {
        let Trial { inputs, outputs, expected, findings, .. } = &self.given;
        let run = BaselineRun { outputs: outputs.clone(), findings: findings.clone() };
        self.given = Trial::new(
            GIVEN.into(),
            Conditions::GIVEN,
            inputs.clone(),
            run,
            expected.clone(),
            &self.parts,
        )?;
        Ok(())
    }

    pub(super) fn generator(&self) -> Generator<'_> {
        let Self { workload, parts, statistics, float_constants, .. } = self;
        Generator { workload, parts, statistics, float_constants }
    }

    /// Finds an integer array that the baseline reads and that a variant has no code to read. A few
    /// numbers do not count, since an edit may hard-code its sizes.
    pub(super) fn ignored_input(&self, variant: &Fitted) -> Option<&Part> {
        const MIN_BYTES: usize = 256;
        let facts = CodeFacts::of(variant).filter(|it| !it.loads_by_address)?;
        let may_read = |part: &Part| {
            let mut loaded = variant.inputs.iter().zip(&facts.loads).filter(|(_, loads)| **loads);
            loaded.any(|(&index, _)| {
                let (memory, range) = self.workload.locate(index);
                memory == part.memory
                    && range.start < part.range.end
                    && part.range.start < range.end
            })
        };
        self.parts.iter().find(|part| {
            let read_bytes = part.read.as_ref().map_or(0, |read| read.count_ones(..) * part.size());
            part.float().is_none()
                && part.fractions().is_none()
                && part.written.is_clear()
                && read_bytes >= MIN_BYTES
                && !may_read(part)
        })
    }

    /// Makes a trial on other values. Returns `None` if the baseline fails, or gives mostly NaN, on
    /// every choice of this kind of values.
    pub(super) fn other_trial(
        &self,
        runner: &mut Runner<'_>,
        base: &Inputs,
        kind: InputKind,
        seed: u64,
    ) -> Result<Option<Trial>> {
        let generator = self.generator();
        for (number, choice) in generator.choices(kind).iter().enumerate() {
            let inputs = generator.make(base, kind, seed, choice)?;
            let step = format!("{} (set {seed}.{number})", kind.description());
            let Some(run) = self.try_baseline(runner, &inputs, &step)? else { continue };
            let expected = run.outputs.clone();
            let description = kind.description().into();
            let trial =
                Trial::new(description, kind.conditions(), inputs, run, expected, &self.parts)?;
            if !trial.is_mostly_nan {
                return Ok(Some(trial));
            }
        }
        Ok(None)
    }

    /// Runs the baseline on generated inputs. Returns `None` if it goes out of bounds, crashes or
    /// hangs.
    pub(super) fn try_baseline(
        &self,
        runner: &mut Runner<'_>,
        inputs: &Inputs,
        step: &str,
    ) -> Result<Option<BaselineRun>> {
        if runner.has_faulted(self.baseline, step) {
            return Ok(None);
        }
        runner.with_timeout(self.timeout, |runner| {
            let mut findings = Findings::default();
            if let Some(instrumented) = &self.instrumented {
                let log = runner.inspect(self.baseline, instrumented, inputs, step)?;
                findings = log.findings(&runner.buffers.queue)?;
                let now = Inspected { fitted: self.baseline, findings: &findings };
                if now.stray_access(self.inspected(&self.given)).is_some() {
                    return Ok(None);
                }
            }
            Ok(Some(BaselineRun { outputs: runner.run(self.baseline, inputs, step)?, findings }))
        })
    }

    /// Returns a runner on buffers with this placement, or `None` if the baseline itself fails on
    /// those.
    pub(super) fn placed(
        &self,
        runner: &mut Runner<'a>,
        placement: Placement,
        step: &str,
    ) -> Result<Option<Runner<'a>>> {
        if runner.has_faulted(self.baseline, step) {
            return Ok(None);
        }
        let Some(mut placed) = bounds::placed(runner, self.workload, placement)? else {
            return Ok(None);
        };
        let outputs = placed.run(self.baseline, &self.given.inputs, step)?;
        let is_within = placed.buffers.overruns()?.is_empty();
        let is_same = self.compare(runner, &self.given, &outputs)?.mismatches.is_empty();
        Ok((is_within && is_same).then_some(placed))
    }

    /// Finds the baseline's own races in a trial. They matter only once a variant has a race.
    pub(super) fn races(&self, runner: &mut Runner<'_>, trial: &Trial) -> Result<Option<Findings>> {
        let tracking = Tracking { footprint: false, races: true, ..Tracking::BOUNDS };
        let inspected = instrument(runner, self.baseline, tracking, &trial.inputs)?;
        inspected.map(|(_, log)| log.findings(&runner.buffers.queue)).transpose()
    }

    pub(super) fn inspected<'t>(&'t self, trial: &'t Trial) -> Inspected<'t> {
        Inspected { fitted: self.baseline, findings: &trial.findings }
    }

    /// Compares a variant's outputs with those that a trial expects. Outputs that differ between
    /// runs of the baseline itself are not counted.
    pub(super) fn compare(
        &self,
        runner: &mut Runner<'_>,
        trial: &Trial,
        found: &[Blob],
    ) -> Result<Comparison> {
        let comparison = self.compare_within_noise(runner, trial, found)?;
        if !comparison.mismatches.is_empty()
            && !trial.is_repeated.replace(true)
            && self.find_unstable_parts(runner, trial, Repeats::MANY)?
        {
            return self.compare_within_noise(runner, trial, found);
        }
        Ok(comparison)
    }

    fn compare_within_noise(
        &self,
        runner: &mut Runner<'_>,
        trial: &Trial,
        found: &[Blob],
    ) -> Result<Comparison> {
        let step = format!("measuring its noise {}", trial.description);
        let baseline_run = (&trial.inputs, &trial.outputs[..]);
        settle(&self.generator(), [&self.given, trial], found, &mut |noise, movable| {
            if runner.has_faulted(self.baseline, &step) {
                return Ok(false);
            }
            if noise.rounds == 0
                && let Some(nudged) = self.with_angles_nudged(runner)
            {
                let outputs = runner.with_timeout(self.timeout, |runner| {
                    runner.run(&nudged, &trial.inputs, &step)
                })?;
                noise.add_run(&self.parts, baseline_run, outputs)?;
            }
            let mut run = |mut inputs: Inputs| {
                inputs.keep_pointers(&trial.inputs, self.workload)?;
                runner
                    .with_timeout(self.timeout, |runner| runner.run(self.baseline, &inputs, &step))
            };
            noise.add_round(&self.parts, movable, baseline_run, &mut run).map(|()| true)
        })
    }

    fn with_angles_nudged(&self, runner: &Runner<'_>) -> Option<Fitted> {
        let module = Module::parse(self.baseline.variant.kernel.spirv()?).ok()?;
        let words = nudge_angles(&module).ok()??;
        // SAFETY: the pass keeps valid code valid, and changes only the last places of some floats.
        self.baseline.rewritten(runner.device(), unsafe { Code::spirv(&words) }).ok()
    }
}

/// The baseline's outputs, with those that the program got or the user expects in their place.
fn expected(workload: &Workload, outputs: &[Blob]) -> Result<Vec<Blob>> {
    let mut expected = workload.unedited_capture().map_or(outputs, |it| &it.after).to_vec();
    for (&index, value) in &workload.expected {
        let (memory, range) = workload.locate(index);
        expected[memory].copy_from(range.start, &value.to_blob(index)?, 0..value.bytes())?;
    }
    Ok(expected)
}

/// Runs a baseline that cannot be instrumented between guard regions, and fails if it writes there.
fn refuse_overruns<'a>(
    runner: &Runner<'a>,
    workload: &'a Workload,
    baseline: &Fitted,
    inputs: &Inputs,
) -> Result<()> {
    let Some(mut guarded) = bounds::placed(runner, workload, Placement::Guarded)? else {
        return Ok(());
    };
    guarded.run(baseline, inputs, GUARDED_STEP).map_err(|error| match error.kind() {
        gpulap::ErrorKind::TimedOut => error,
        _ => error.with_remedy("Check that the inputs are large enough for the grid"),
    })?;
    match guarded.buffers.overruns()?.first() {
        Some(overrun) => {
            Err(bounds::bounds_error(baseline, &bounds::describe_overrun(workload, overrun), true))
        }
        None => Ok(()),
    }
}

fn float_constants(
    workload: &Workload,
    baseline: &Fitted,
    facts: Option<CodeFacts>,
) -> Vec<(usize, Scalar)> {
    if let Some(facts) = facts {
        return facts.float_constants;
    }
    let declared =
        declared_parameters(workload, baseline).into_iter().filter(|(_, it)| !it.is_pointer);
    let declared = declared.filter_map(|(offset, it)| Some((offset, it.element?)));
    let given = workload.constant_types.iter().map(|(&offset, &element)| (offset, element));
    given.chain(declared).filter(|&(_, element)| is_float(element)).collect()
}
