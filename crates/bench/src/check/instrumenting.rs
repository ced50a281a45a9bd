//! Builds and runs variants' instrumented code. A failure of that code is not the variant's fault.

use std::sync::Mutex;
use std::thread;

use gpulap::{Device, Result};

use crate::inputs::Inputs;
use crate::instrumented::{Bound, CodeFacts, Footprint, Instrumented, Log, Tracking};
use crate::runner::Runner;
use crate::variant::{Fitted, Role};
use crate::{Check, Workload};

const PRECOMPILING: &str = "while all instrumented code was compiled";

/// The step in which a variant's instrumented code is compiled and first run. That code is far
/// slower at both, so a crash or a timeout here is not held against the variant.
pub(super) const INSTRUMENTED: &str = "in its instrumented code";

/// Builds a variant's instrumented code and runs it on `inputs`. Returns `None` if the variant is
/// not SPIR-V, or if the pass or the driver cannot handle it.
pub(super) fn instrument(
    runner: &mut Runner<'_>,
    fitted: &Fitted,
    tracking: Tracking,
    inputs: &Inputs,
) -> Result<Option<(Instrumented, Log)>> {
    let build = || Ok(compile(runner.device(), runner.buffers.workload, fitted, tracking));
    let Ok(Some(instrumented)) = runner.watchdog.attempt(fitted, INSTRUMENTED, build) else {
        return Ok(None);
    };
    let log = runner.inspect(fitted, &instrumented, inputs, INSTRUMENTED)?;
    Ok(Some((instrumented, log)))
}

/// Finds how a variant uses each memory on `inputs`. Returns `None` unless all accesses can be
/// followed.
pub(crate) fn footprints(
    runner: &mut Runner<'_>,
    fitted: &Fitted,
    inputs: &Inputs,
    max_log_bytes: Option<u64>,
) -> Result<Option<Vec<Footprint>>> {
    let tracking = Tracking { max_footprint_bytes: max_log_bytes, ..baseline_tracking(fitted) };
    if !tracking.footprint {
        return Ok(None);
    }
    let Some((_, log)) = instrument(runner, fitted, tracking, inputs)? else { return Ok(None) };
    let queue = &runner.buffers.queue;
    (0..inputs.memories.len()).map(|memory| log.footprint(queue, memory).map(Some)).collect()
}

fn compile(
    device: &Device,
    workload: &Workload,
    fitted: &Fitted,
    tracking: Tracking,
) -> Option<Instrumented> {
    let places = fitted.inputs.iter().map(|&index| workload.locate(index));
    let arguments = places
        .zip(fitted.views())
        .map(|((memory, range), view)| Bound { memory, range, view })
        .collect();
    Instrumented::new(
        device,
        &fitted.variant.kernel,
        tracking,
        workload.memories().len(),
        arguments,
    )
    .ok()
}

/// What to track for the baseline. A footprint is useful only if it covers every access.
pub(super) fn baseline_tracking(baseline: &Fitted) -> Tracking {
    let facts = CodeFacts::of(baseline);
    Tracking { footprint: facts.is_some_and(|facts| facts.unchecked == 0), ..Tracking::BOUNDS }
}

/// What to track for a candidate, or `None` if no check needs its instrumented code.
pub(super) fn candidate_tracking(checks: &[Check]) -> Option<Tracking> {
    let races = checks.contains(&Check::Repeat);
    (races || checks.contains(&Check::OutOfBounds))
        .then_some(Tracking { races, ..Tracking::BOUNDS })
}

/// Compiles all instrumented code on every core, which fills the device's kernel cache. Compiling
/// takes most of the checks' time. Any failure here recurs later, one variant at a time.
pub(super) fn precompile(runner: &Runner<'_>, variants: &[(Fitted, Role)], checks: &[Check]) {
    let jobs = variants.iter().filter_map(|(fitted, role)| {
        let tracking = match role {
            Role::Candidate => candidate_tracking(checks)?,
            Role::Unchecked => return None,
            _ => baseline_tracking(fitted),
        };
        let is_wanted =
            fitted.variant.kernel.spirv().is_some() && runner.watchdog.faults_of(fitted).is_empty();
        is_wanted.then_some((fitted, tracking))
    });
    let jobs = Mutex::new(Vec::from_iter(jobs));
    let device = runner.device();
    let workload = runner.buffers.workload;
    let work = || {
        while let Some((fitted, tracking)) = jobs.lock().ok().and_then(|mut jobs| jobs.pop()) {
            compile(device, workload, fitted, tracking);
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(variants.len());
    let _ = runner.watchdog.attempt(&variants[0].0, PRECOMPILING, || {
        thread::scope(|scope| {
            for _ in 1..threads {
                let _ =
                    thread::Builder::new().name("gpulap-compile".into()).spawn_scoped(scope, work);
            }
            work();
        });
        Ok(())
    });
}
