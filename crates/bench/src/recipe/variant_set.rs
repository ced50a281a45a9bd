//! Builds and measures a baseline with all its variants, as `gpulap bench` does.

use std::mem;
use std::num::NonZeroU32;
use std::time::Duration;

use gpulap::{Device, Error, ErrorKind, Result};
use serde::Serialize;

use super::Recipe;
use super::heats::Heats;
use super::sweep::{Selection, Sweep};
use crate::diagnostics::Diagnostic;
use crate::{Benchmark, Check, Mode, Outcome, Report, Variant, Verdict, Worker, Workload, about};

const BASELINE: &str = "baseline";

/// With more variants than this, a restarted worker first checks each variant by itself.
const FEW_VARIANTS: usize = 8;

/// Which variants to measure, and how. [`Benchmark`] describes the settings and their defaults.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "most fields are named after a method of `Benchmark`")]
pub struct BenchOptions {
    /// Edits of the baseline, each written as `FILE[?KEY=VALUE&…]`.
    pub against: Vec<String>,
    /// With no axes, the sweep beside each source applies. `None` rules that out too.
    pub sweep: Option<Sweep>,
    pub selection: Selection,
    /// How long a sweep may take.
    pub budget: Option<Duration>,
    pub checks: Vec<Check>,
    /// The default is [`Mode::Rotate`] for a capture, and [`Mode::Batch`] otherwise.
    pub mode: Option<Mode>,
    pub batch: Option<NonZeroU32>,
    pub min_time: Duration,
    pub max_time: Option<Duration>,
    pub timeout: Duration,
    pub cache_bytes: Option<u64>,
    pub copy_bandwidth: bool,
}

/// A variant that could not be built, or that does not fit the inputs.
#[derive(Debug, Serialize)]
pub struct LeftOut {
    /// The variant's name.
    pub name: String,
    /// Why it was left out.
    pub error: String,
    /// The places in source files that the error names.
    pub diagnostics: Vec<Diagnostic>,
    /// Whether the user named it, as opposed to a point of a sweep or one of a file's entry points.
    #[serde(skip)]
    pub was_named: bool,
}

impl LeftOut {
    fn new(name: &str, error: &Error, was_named: bool) -> Self {
        let error = error.to_string();
        Self { name: name.into(), diagnostics: Diagnostic::all_in(&error), error, was_named }
    }
}

/// The result of measuring a [`VariantSet`].
#[derive(Debug)]
pub struct Measurement<'a> {
    /// After a sweep, the variants that follow the baseline are sorted from fastest to slowest,
    /// and those that were measured again come first.
    pub report: Report,
    /// The variants that are missing from the report.
    pub left_out: Vec<LeftOut>,
    /// The benchmark that was measured, which can run the baseline again for its outputs.
    pub benchmark: Benchmark<'a>,
}

/// A baseline, and the recipes of the variants to compare with it.
#[derive(Debug)]
pub struct VariantSet {
    baseline: Recipe,
    sweep_points: Vec<(String, Recipe)>,
    edits: Vec<(String, Recipe)>,
    options: BenchOptions,
}

impl VariantSet {
    /// Parses the variants and expands the sweep. Nothing is compiled yet.
    pub fn new(baseline: Recipe, options: BenchOptions) -> Result<Self> {
        let parse = |text: &String| {
            let edit = baseline.variant(text).map_err(about(format_args!("--against {text}")))?;
            Ok((text.clone(), edit))
        };
        let mut edits: Vec<_> = options.against.iter().map(parse).collect::<Result<_>>()?;
        let points_of = |recipe: &Recipe| match &options.sweep {
            Some(sweep) => sweep
                .or_saved(recipe)
                .points(recipe, options.budget.is_some() || !options.selection.is_all()),
            None => Ok(Vec::new()),
        };
        let has_axes = options.sweep.as_ref().is_some_and(|sweep| !sweep.axes.is_empty());
        let mut sweep_points = Vec::new();
        match baseline.capture() {
            Some(_) if !edits.is_empty() => {
                for (file, edit) in mem::take(&mut edits) {
                    let points = points_of(&edit)?;
                    edits.extend(points.is_empty().then(|| (file.clone(), edit)));
                    let named = |(point, recipe)| (format!("{file} {point}"), recipe);
                    sweep_points.extend(points.into_iter().map(named));
                }
            }
            Some(capture) if has_axes && !capture.api().captures_spirv() => {
                let source = baseline.captured_source().ok_or_else(|| {
                    error!(
                        InvalidArgument,
                        "this CUDA capture has no macros or constants to sweep; give its source \
                         with --against FILE.cu"
                    )
                })?;
                sweep_points = points_of(&source)?;
            }
            _ => sweep_points = points_of(&baseline)?,
        }
        let has_conditions = options.sweep.as_ref().is_some_and(|it| !it.conditions.is_empty());
        ensure!(
            !sweep_points.is_empty()
                || !has_conditions && options.budget.is_none() && options.selection.is_all(),
            InvalidArgument,
            "--where, --budget, --shard and --point are for a sweep; add --sweep"
        );
        let has_variants = !edits.is_empty() || !sweep_points.is_empty();
        let baseline = if has_variants && baseline.is_captured_kernel() {
            baseline.into_baseline_of(edits.iter().chain(&sweep_points).map(|(_, recipe)| recipe))
        } else {
            baseline
        };
        Ok(Self { baseline, sweep_points, edits, options })
    }

    /// The baseline's recipe.
    pub fn baseline(&self) -> &Recipe {
        &self.baseline
    }

    /// Each edit's name and recipe.
    pub fn edits(&self) -> &[(String, Recipe)] {
        &self.edits
    }

    /// The baseline and one point of the sweep, to measure that again.
    pub fn only_point(&self, name: &str) -> Option<Self> {
        Some(Self {
            baseline: self.baseline.clone(),
            sweep_points: Vec::new(),
            edits: vec![self.sweep_points.iter().find(|it| it.0 == name)?.clone()],
            options: BenchOptions {
                sweep: None,
                selection: Selection::default(),
                budget: None,
                ..self.options.clone()
            },
        })
    }

    /// The value of `gpulap record --replace` that runs this variant in the captured program.
    pub fn replacement(&self, name: &str) -> Option<String> {
        let capture = self.baseline.capture()?.folder().to_str().filter(|it| !it.contains('='))?;
        let (_, recipe) = self.edits.iter().chain(&self.sweep_points).find(|it| it.0 == name)?;
        Some(format!("{capture}={}", recipe.to_text()?))
    }

    /// Builds a benchmark of the baseline alone, and runs nothing.
    pub fn baseline_alone<'a>(
        &self,
        device: &'a Device,
        workload: &'a Workload,
        worker: Option<&'a Worker>,
    ) -> Result<Benchmark<'a>> {
        let builder = Builder { set: self, device, workload, worker, left_out: Vec::new() };
        builder.benchmark(builder.build("the kernel", &self.baseline)?)
    }

    /// Builds, checks and times the variants. Without variants, it times each entry point.
    ///
    /// `progress` receives the name of the current stage, and the fraction of it that is done.
    pub fn measure<'a>(
        &self,
        device: &'a Device,
        workload: &'a Workload,
        worker: Option<&'a Worker>,
        progress: &mut dyn FnMut(&str, f64),
    ) -> Result<Measurement<'a>> {
        let mut builder = Builder { set: self, device, workload, worker, left_out: Vec::new() };
        let (report, benchmark) = if self.sweep_points.is_empty() && self.edits.is_empty() {
            measure(builder.entry_points()?, progress)?
        } else {
            builder.variants(progress)?
        };
        Ok(Measurement { report, left_out: builder.left_out, benchmark })
    }
}

impl Measurement<'_> {
    /// The right variant that is surely faster than the baseline, by the most.
    pub fn best(&self) -> Option<&Outcome> {
        let speedup = |outcome: &&Outcome| outcome.speedup.map_or(0.0, |speedup| speedup.value);
        let last = self.report.variants.iter().filter(|it| self.benchmark.has_variant(&it.name));
        last.filter(|it| it.verdict == Verdict::Faster)
            .max_by(|a, b| speedup(a).total_cmp(&speedup(b)))
    }
}

fn measure<'a>(
    benchmark: Benchmark<'a>,
    progress: &mut dyn FnMut(&str, f64),
) -> Result<(Report, Benchmark<'a>)> {
    let report =
        benchmark.measure_with_progress(|it| progress(&it.stage.to_string(), it.fraction))?;
    Ok((report, benchmark))
}

/// Builds the variants of a set on a device, and collects those that fail.
struct Builder<'s, 'a> {
    set: &'s VariantSet,
    device: &'a Device,
    workload: &'a Workload,
    worker: Option<&'a Worker>,
    left_out: Vec<LeftOut>,
}

impl<'s, 'a> Builder<'s, 'a> {
    /// Builds a benchmark of every entry point that fits the inputs. They are not compared.
    fn entry_points(&mut self) -> Result<Benchmark<'a>> {
        let code = self.set.baseline.compile()?;
        let recipes = self.set.baseline.per_entry_point(&code)?;
        if let [only] = &recipes[..] {
            return self.benchmark(only.build(BASELINE, self.device, &code)?);
        }
        let mut benchmark: Option<Benchmark<'a>> = None;
        for recipe in recipes {
            let name = recipe.options.entry.clone().unwrap_or_default();
            let added = recipe.build(&name, self.device, &code).and_then(|variant| {
                // Among several entry points, one that ignores an input is meant for other inputs.
                let variant = variant.declaring(Vec::new());
                match &mut benchmark {
                    Some(benchmark) => _ = benchmark.beside(variant)?,
                    None => benchmark = Some(self.benchmark(variant)?),
                }
                Ok(())
            });
            added.or_else(|error| self.leave_out(&name, error))?;
        }
        benchmark.ok_or_else(|| self.all_left_out("no entry point fits the inputs"))
    }

    /// Measures the points of the sweep and the edits, and then the best points again.
    fn variants(&mut self, progress: &mut dyn FnMut(&str, f64)) -> Result<(Report, Benchmark<'a>)> {
        let VariantSet { sweep_points, edits, options, .. } = self.set;
        let mut heats = Heats::new(options.budget);
        // All shards have the same baseline, even if that is a point.
        let (baseline, points) = self.baseline()?;
        let points = &options.selection.of(points)?;
        let (mut finale, built) = self.with_edits(&baseline, progress)?;
        let mut last = None;
        for heat in heats.plan(points) {
            if heats.is_over() {
                break;
            }
            if heat.len() + edits.len() > FEW_VARIANTS {
                self.find_crashes(&baseline, heat.iter().copied().chain(edits))?;
            }
            let mut benchmark = self.benchmark(baseline.clone())?;
            let mut entrants = Vec::new();
            for (position, (name, recipe)) in heat.iter().enumerate() {
                if !heats.enter() {
                    break;
                }
                progress("compiling", position as f64 / heat.len() as f64);
                let add = |it: Variant| benchmark.against(it.clone()).map(|_| entrants.push(it));
                self.build(name, recipe)
                    .and_then(add)
                    .or_else(|error| self.leave_out(name, error))?;
            }
            if options.budget.is_some() {
                heats.shorten(&mut benchmark);
            } else {
                built.iter().try_for_each(|edit| benchmark.against(edit.clone()).map(drop))?;
            }
            if !entrants.is_empty() {
                let (report, benchmark) = measure(benchmark, progress)?;
                heats.add(&report, entrants);
                last = Some((report, benchmark));
            }
        }
        if last.is_none() && points.len() == sweep_points.len() && !points.is_empty() {
            return Err(self.all_left_out("no point of the sweep can be built"));
        }
        let (mut report, benchmark) = match last.filter(|_| !heats.needs_final()) {
            Some(only) => only,
            None => {
                heats.finalists().try_for_each(|it| finale.against(it.clone()).map(drop))?;
                measure(finale, progress)?
            }
        };
        if !sweep_points.is_empty() {
            heats.complete(&mut report, points.len());
        }
        Ok((report, benchmark))
    }

    /// Returns a benchmark of the baseline and the edits, and those edits.
    fn with_edits(
        &mut self,
        baseline: &Variant,
        progress: &mut dyn FnMut(&str, f64),
    ) -> Result<(Benchmark<'a>, Vec<Variant>)> {
        let edits = &self.set.edits;
        if edits.len() > FEW_VARIANTS {
            self.find_crashes(baseline, edits.iter())?;
        }
        let mut benchmark = self.benchmark(baseline.clone())?;
        let mut built = Vec::new();
        for (position, (name, recipe)) in edits.iter().enumerate() {
            progress("compiling", position as f64 / edits.len() as f64);
            let add = |edit: Variant| benchmark.against(edit.clone()).map(|_| built.push(edit));
            if let Err(error) = self.build(name, recipe).and_then(add) {
                self.left_out.push(LeftOut::new(name, &error, true));
            }
        }
        Ok((benchmark, built))
    }

    /// Returns the baseline and the remaining points of the sweep. If the kernel cannot be built
    /// without the swept values, the first point that can be built becomes the baseline.
    fn baseline(&mut self) -> Result<(Variant, &'s [(String, Recipe)])> {
        let points = &self.set.sweep_points;
        let build_if_fitting = |builder: &Self, name: &str, recipe: &Recipe| {
            let variant = builder.build(name, recipe)?;
            builder.benchmark(variant.clone()).map(|_| variant)
        };
        let unswept = build_if_fitting(self, BASELINE, &self.set.baseline);
        // An edit can never stand in for a captured kernel.
        let is_like_baseline = |it: &(_, Recipe)| it.1.path() == self.set.baseline.path();
        if unswept.is_ok() || !points.first().is_some_and(is_like_baseline) {
            return Ok((unswept?, points));
        }
        for (position, (name, recipe)) in points.iter().enumerate() {
            match build_if_fitting(self, name, recipe) {
                Ok(variant) => return Ok((variant, &points[position + 1..])),
                Err(error) => self.leave_out(name, error)?,
            }
        }
        Err(self.all_left_out("no point of the sweep can be built"))
    }

    /// After a first crash, checks the variants one at a time. Each crash restarts the worker, and
    /// this way a restart does not compile and check all the other variants again.
    fn find_crashes<'v>(
        &self,
        baseline: &Variant,
        variants: impl Iterator<Item = &'v (String, Recipe)>,
    ) -> Result<()> {
        let Some(worker) = self.worker.filter(|worker| worker.is_restarted()) else {
            return Ok(());
        };
        for (name, recipe) in variants {
            let check =
                || self.benchmark(baseline.clone())?.against(self.build(name, recipe)?)?.check();
            // Any other failure is found again when all the variants are checked together.
            worker.once(name, || drop(check()))?;
        }
        Ok(())
    }

    fn benchmark(&self, baseline: Variant) -> Result<Benchmark<'a>> {
        let options = &self.set.options;
        let is_capture = self.set.baseline.capture().is_some();
        let mut benchmark = Benchmark::new(self.device, self.workload, baseline)?;
        benchmark
            .checks(&options.checks)
            .mode(options.mode.unwrap_or(if is_capture { Mode::Rotate } else { Mode::Batch }))
            .timeout(options.timeout)
            .min_time(options.min_time)
            .copy_bandwidth(options.copy_bandwidth);
        if let Some(worker) = self.worker {
            benchmark.isolated(worker);
        }
        if let Some(batch) = options.batch {
            benchmark.batch(batch);
        }
        if let Some(time) = options.max_time {
            benchmark.max_time(time);
        }
        if let Some(bytes) = options.cache_bytes {
            benchmark.cache_bytes(bytes);
        }
        Ok(benchmark)
    }

    /// Builds one variant as a step of the worker, since a driver's compiler may crash on it.
    fn build(&self, name: &str, recipe: &Recipe) -> Result<Variant> {
        let build = || recipe.build(name, self.device, &recipe.compile()?);
        match self.worker {
            Some(worker) => worker.attempt(name, "while it was compiled", || Ok(build()))?,
            None => build(),
        }
    }

    /// Records a failure that the variant caused. Any other failure is returned.
    fn leave_out(&mut self, name: &str, error: Error) -> Result<()> {
        if matches!(error.kind(), ErrorKind::Io | ErrorKind::Unavailable | ErrorKind::DeviceLost) {
            return Err(error);
        }
        self.left_out.push(LeftOut::new(name, &error, false));
        Ok(())
    }

    fn all_left_out(&self, problem: &str) -> Error {
        const SHOWN: usize = 4;
        let reasons =
            self.left_out.iter().take(SHOWN).map(|it| format!("\n{}: {}", it.name, it.error));
        error!(InvalidArgument, "{problem}:{}", reasons.collect::<String>())
    }
}
