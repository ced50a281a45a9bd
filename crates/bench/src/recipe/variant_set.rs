//! Builds and measures a baseline with all its variants, as `gpulap bench` does.

use std::num::NonZeroU32;
use std::time::Duration;

use gpulap::{Device, Error, ErrorKind, Result};
use serde::Serialize;

use super::Recipe;
use super::sweep::{self, SweepAxis};
use crate::{Benchmark, Check, Mode, Outcome, Report, Variant, Worker, Workload, about};

const BASELINE: &str = "baseline";

/// With more variants than this, a restarted worker first checks each variant by itself.
const FEW_VARIANTS: usize = 8;

/// Which variants to measure, and how. [`Benchmark`] describes the settings and their defaults.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "most fields are named after a method of `Benchmark`")]
pub struct BenchOptions {
    /// Edits of the baseline, each written as `FILE[?KEY=VALUE&…]`.
    pub against: Vec<String>,
    pub sweep: Vec<SweepAxis>,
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
    /// Whether the user named it, as opposed to a point of a sweep or one of a file's entry points.
    #[serde(skip)]
    pub was_named: bool,
}

/// The result of measuring a [`VariantSet`].
#[derive(Debug)]
pub struct Measurement<'a> {
    /// After a sweep, the variants that follow the baseline are sorted from fastest to slowest.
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
        let mut sweep_points = Vec::new();
        let can_be_specialized = baseline.capture().is_none_or(|it| it.api().captures_spirv());
        if can_be_specialized || options.sweep.is_empty() {
            sweep_points = sweep::points(&options.sweep, &baseline)?;
        } else {
            // A captured cubin has nothing to set, so the sweep applies to each edit instead.
            if edits.is_empty() {
                let source = baseline.captured_source().ok_or_else(|| {
                    error!(
                        InvalidArgument,
                        "this CUDA capture has no macros or constants to sweep; give its source \
                         with --against FILE.cu"
                    )
                })?;
                sweep_points = sweep::points(&options.sweep, &source)?;
            }
            for (file, edit) in edits.drain(..) {
                for (point, recipe) in sweep::points(&options.sweep, &edit)? {
                    sweep_points.push((format!("{file} {point}"), recipe));
                }
            }
        }
        let has_variants = !edits.is_empty() || !sweep_points.is_empty();
        let baseline = if has_variants && baseline.is_captured_kernel() {
            baseline.without_macros()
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
        let benchmark = if self.sweep_points.is_empty() && self.edits.is_empty() {
            builder.entry_points()?
        } else {
            builder.variants(progress)?
        };
        let mut report =
            benchmark.measure_with_progress(|it| progress(&it.stage.to_string(), it.fraction))?;
        if !self.sweep_points.is_empty() {
            let median = |outcome: &Outcome| {
                outcome.times.as_ref().map_or(f64::INFINITY, |times| times.median_ns.value)
            };
            report.variants[1..].sort_by(|a, b| median(a).total_cmp(&median(b)));
        }
        Ok(Measurement { report, left_out: builder.left_out, benchmark })
    }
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

    /// Builds a benchmark of the baseline, the points of the sweep and the edits.
    fn variants(&mut self, progress: &mut dyn FnMut(&str, f64)) -> Result<Benchmark<'a>> {
        let VariantSet { sweep_points, edits, .. } = self.set;
        let (baseline, points) = self.baseline()?;
        let count = points.len() + edits.len();
        if count > FEW_VARIANTS {
            self.find_crashes(&baseline, points.iter().chain(edits))?;
        }

        let mut benchmark = self.benchmark(baseline)?;
        let mut built = 0;
        let mut add = |builder: &Self, name: &str, recipe: &Recipe| {
            progress("compiling", f64::from(built) / count as f64);
            built += 1;
            benchmark.against(builder.build(name, recipe)?).map(drop)
        };
        for (name, recipe) in points {
            add(self, name, recipe).or_else(|error| self.leave_out(name, error))?;
        }
        if !sweep_points.is_empty() && self.left_out.len() == sweep_points.len() {
            return Err(self.all_left_out("no point of the sweep can be built"));
        }
        for (name, recipe) in edits {
            if let Err(error) = add(self, name, recipe) {
                let error = error.to_string();
                self.left_out.push(LeftOut { name: name.clone(), error, was_named: true });
            }
        }
        Ok(benchmark)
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
        if unswept.is_ok() || points.is_empty() {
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
    fn find_crashes(
        &self,
        baseline: &Variant,
        variants: impl Iterator<Item = &'s (String, Recipe)>,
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
        let error = error.to_string();
        self.left_out.push(LeftOut { name: name.into(), error, was_named: false });
        Ok(())
    }

    fn all_left_out(&self, problem: &str) -> Error {
        const SHOWN: usize = 4;
        let reasons =
            self.left_out.iter().take(SHOWN).map(|it| format!("\n{}: {}", it.name, it.error));
        error!(InvalidArgument, "{problem}:{}", reasons.collect::<String>())
    }
}
