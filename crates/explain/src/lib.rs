//! Says why a GPU kernel is slow, and how fast it could be. `docs/explain.md` is its manual.
//!
//! A kernel with its inputs replays in microseconds, so it is run many times, each time with one
//! light change. Counts come from instrumented copies, and the time from the kernel itself.
//!
//! | Step | Modules |
//! |---|---|
//! | count, clock and try what-ifs on SPIR-V | `spirv` |
//! | read counters and sample instructions on CUDA | `cuda` |
//! | turn counts into a floor | `peaks`, `floor` |
//! | decide which findings are worth the user's time | `findings` |
//! | present the result | `explanation`, `sources`, `summary`, `changes` |
//!
//! This crate is internal to gpulap and has no stable API.

mod changes;
mod cuda;
mod explanation;
mod findings;
mod floor;
mod peaks;
mod sources;
mod spirv;
mod summary;
mod workgroups;

use std::path::Path;

pub use changes::{Edit, Explained};
pub use explanation::*;
use gpulap::{Device, Error, ErrorKind, Result};
use gpulap_bench::unstable::{Measurement, Recipe, Replay, VariantSet};
use gpulap_bench::{Benchmark, Verdict, Worker, Workload};
pub use spirv::Work;

impl Explained {
    /// Explains a set's baseline. Its edits are judged as `gpulap bench` does, and explained unless
    /// they are wrong. `cupti` is the user's choice of CUPTI.
    ///
    /// It also returns the benchmark, which can run the baseline for its outputs.
    pub fn measure<'a>(
        variants: &VariantSet,
        device: &'a Device,
        workload: &'a Workload,
        worker: Option<&'a Worker>,
        cupti: Option<&Path>,
    ) -> Result<(Self, Benchmark<'a>)> {
        let recipe = variants.baseline();
        if variants.edits().is_empty() {
            let benchmark = variants.baseline_alone(device, workload, worker)?;
            let baseline = explain(Replay::new(&benchmark, 0, false)?, recipe, cupti)?;
            return Ok((Self { baseline, edits: Vec::new() }, benchmark));
        }
        let Measurement { report, left_out, benchmark } =
            variants.measure(device, workload, worker, &mut |_, _| ())?;
        if let Some(edit) = left_out.first() {
            return Err(Error::new(
                ErrorKind::InvalidKernel,
                format!("--against {}: {}", edit.name, edit.error),
            ));
        }
        let baseline = explain(Replay::new(&benchmark, 0, true)?, recipe, cupti)?;
        let mut edits = Vec::new();
        for (((name, recipe), outcome), position) in
            variants.edits().iter().zip(&report.variants[1..]).zip(1..)
        {
            let mut edit = Edit {
                name: name.clone(),
                verdict: outcome.verdict.to_string(),
                verdict_text: outcome
                    .explanation
                    .as_ref()
                    .map_or_else(|| outcome.verdict_in_words(), |it| format!("wrong {it}")),
                speedup: outcome.speedup.map(|speedup| speedup.value),
                explanation: None,
            };
            if outcome.verdict != Verdict::Wrong {
                let explanation = explain(Replay::new(&benchmark, position, true)?, recipe, cupti)?;
                edit.explanation = Some(Explanation { kernel: name.clone(), ..explanation });
            }
            edits.push(edit);
        }
        Ok((Self { baseline, edits }, benchmark))
    }
}

/// `recipe` is what the kernel was built from.
fn explain(mut replay: Replay<'_>, recipe: &Recipe, cupti: Option<&Path>) -> Result<Explanation> {
    let explanation = match replay.variant().kernel().spirv() {
        Some(_) => spirv::explain(&mut replay, recipe)?,
        None => cuda::explain(&mut replay, recipe, cupti)?,
    };
    let name = recipe.capture().map_or(replay.variant().kernel().name(), |capture| capture.name());
    Ok(Explanation { kernel: name.into(), ..explanation })
}
