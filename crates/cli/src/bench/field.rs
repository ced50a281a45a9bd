//! Builds the variants that a benchmark has.

use anyhow::{Context, Result, anyhow};
use gpulap::{Device, ErrorKind};
use gpulap_bench::{Benchmark, Workload};
use indicatif::ProgressBar;
use serde::Serialize;

use crate::kernel::Recipe;

const BASELINE: &str = "baseline";

/// A variant that could not take part.
#[derive(Serialize)]
pub struct LeftOut {
    pub name: String,
    pub error: String,
}

pub struct Field<'a> {
    pub device: &'a Device,
    pub workload: &'a Workload,
    pub bar: &'a ProgressBar,
    pub left_out: Vec<LeftOut>,
}

impl<'a> Field<'a> {
    /// Every entry point that fits the inputs, none compared with another.
    pub fn entry_points(&mut self, recipe: &Recipe) -> Result<Benchmark<'a>> {
        let program = recipe.compile()?;
        let entries = recipe.entries(&program)?;
        if let [only] = &entries[..] {
            return Ok(Benchmark::new(
                self.device,
                self.workload,
                only.build(BASELINE, self.device, &program)?,
            )?);
        }
        let mut benchmark: Option<Benchmark<'a>> = None;
        for recipe in entries {
            let name = recipe.entry.clone().unwrap_or_default();
            // With several, a kernel that ignores an input is meant for other inputs.
            let variant =
                recipe.build(&name, self.device, &program).map(|it| it.declaring(Vec::new()));
            let entered = variant.and_then(|variant| {
                match &mut benchmark {
                    Some(benchmark) => drop(benchmark.beside(variant)?),
                    None => benchmark = Some(Benchmark::new(self.device, self.workload, variant)?),
                }
                Ok(())
            });
            self.excuse(name, entered)?;
        }
        benchmark.ok_or_else(|| self.none_fits("no entry point fits the inputs"))
    }

    /// The baseline, its rivals, and each point of a sweep that can be built.
    ///
    /// If the kernel cannot be built without the swept values, the first point is the baseline.
    pub fn rivals(
        &mut self,
        baseline: &Recipe,
        against: &[String],
        sweep: Vec<(String, Recipe)>,
    ) -> Result<Benchmark<'a>> {
        let (device, workload, bar) = (self.device, self.workload, self.bar);
        let count = 1 + against.len() + sweep.len();
        let mut built = 0;
        let mut build = |name: &str, recipe: &Recipe| {
            super::show(bar, "compiling", f64::from(built) / count as f64);
            built += 1;
            recipe.build(name, device, &recipe.compile()?)
        };
        let own =
            build(BASELINE, baseline).and_then(|it| Ok(Benchmark::new(device, workload, it)?));
        let mut benchmark = match own {
            Err(_) if !sweep.is_empty() => None,
            own => Some(own?),
        };
        for (name, recipe) in sweep {
            let entered = build(&name, &recipe).and_then(|variant| {
                match &mut benchmark {
                    Some(benchmark) => drop(benchmark.against(variant)?),
                    None => benchmark = Some(Benchmark::new(device, workload, variant)?),
                }
                Ok(())
            });
            self.excuse(name, entered)?;
        }
        if self.left_out.len() + 1 + against.len() == count && !self.left_out.is_empty() {
            return Err(self.none_fits("no point of the sweep can be built"));
        }
        let mut benchmark = benchmark.context("there is no baseline")?;
        for text in against {
            let recipe = baseline.variant(text).with_context(|| format!("--against {text}"))?;
            benchmark.against(build(text, &recipe)?)?;
        }
        Ok(benchmark)
    }

    /// Notes a failure that is the variant's own. Any other ends the command.
    fn excuse(&mut self, name: String, outcome: Result<()>) -> Result<()> {
        let Err(error) = outcome else { return Ok(()) };
        let kind = error.downcast_ref().map(gpulap::Error::kind);
        if matches!(kind, Some(ErrorKind::Io | ErrorKind::Unavailable | ErrorKind::DeviceLost)) {
            return Err(error);
        }
        self.left_out.push(LeftOut { name, error: format!("{error:#}") });
        Ok(())
    }

    fn none_fits(&self, problem: &str) -> anyhow::Error {
        const SHOWN: usize = 4;
        let reasons =
            self.left_out.iter().take(SHOWN).map(|it| format!("\n{}: {}", it.name, it.error));
        anyhow!("{problem}:{}", reasons.collect::<String>())
    }
}
