//! Explains a CUDA kernel, from hardware counters and PC sampling.
//!
//! A cubin cannot be rewritten, so there are no what-ifs. A gain is bounded by the share of the
//! samples in which warps wait for the cause.

mod counters;
mod findings;
mod samples;

use std::path::Path;

use gpulap::Result;
use gpulap_bench::unstable::{Recipe, Replay};
use gpulap_cuda::cupti::Cupti;
use gpulap_cuda::cupti::counters::remedy;
use gpulap_cuda::driver::{Driver, Handle, driver};

use self::counters::Counters;
use self::samples::Instructions;
use crate::{Explanation, floor};

pub(crate) fn explain(
    replay: &mut Replay<'_>,
    recipe: &Recipe,
    cupti: Option<&Path>,
) -> Result<Explanation> {
    // The time is taken first, since CUPTI may slow every launch once it is loaded.
    let mut explanation = Explanation::alone(replay)?;
    explanation.subgroup_size = Some(replay.device().capabilities().subgroups.size);
    let mut counters = Counters::default();
    let mut instructions = Instructions::default();
    match Profiler::open(replay, cupti) {
        Ok(profiler) => {
            let mut warn = |what: &str, error| {
                explanation
                    .warnings
                    .push(format!("{what} could not be read ({error}). {}.", remedy(&error)));
            };
            match Instructions::sample(&profiler, replay, recipe, explanation.time_ns)? {
                Ok(sampled) => instructions = sampled,
                Err(error) => warn("PC samples", error),
            }
            match Counters::read(&profiler, replay)? {
                Ok(read) => counters = read,
                Err(error) => warn("Hardware counters", error),
            }
        }
        Err(problem) => explanation
            .warnings
            .push(format!("Only times and occupancy are known, because {problem}.")),
    }

    counters.fill_in(&mut explanation);
    instructions.fill_in(&mut explanation);
    let demand = counters.demand(replay.changed_bytes()?);
    let tensor = counters.tensor_limit(&explanation);
    floor::fill_in(&mut explanation, replay.device(), replay.mode(), &demand, tensor.as_slice());
    let candidates = findings::find(&explanation, &counters, &instructions);
    crate::findings::fill_in(&mut explanation, candidates, true);
    Ok(explanation)
}

/// CUPTI, with the device's context current on this thread.
struct Profiler {
    driver: &'static Driver,
    cupti: Cupti,
    context: Handle,
    ordinal: usize,
}

impl Profiler {
    fn open(replay: &Replay<'_>, given: Option<&Path>) -> std::result::Result<Self, String> {
        let handles = gpulap::cuda::handles(replay.device())
            .map_err(|_| "its code is neither SPIR-V nor CUDA's")?;
        let driver = driver()?;
        let cupti = Cupti::find(driver, given, &[], |_| Ok(()))?;
        let context = Handle(handles.context as usize);
        // SAFETY: the device keeps its context alive for longer than a replay.
        unsafe { driver.cuCtxPushCurrent_v2(context) }.map_err(|error| error.to_string())?;
        Ok(Self { driver, cupti, context, ordinal: handles.device as usize })
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        // SAFETY: this undoes the push in `open`.
        let _ = unsafe { self.driver.cuCtxPopCurrent_v2(&mut Handle(0)) };
    }
}
