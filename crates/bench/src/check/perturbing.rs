//! Runs a CUDA variant as [perturbed PTX](crate::ptx). A failure of that code is not the variant's
//! fault.

use std::time::{Duration, Instant};

use gpulap::{Code, Result, cuda};

use super::instrumenting::INSTRUMENTED;
use super::reference::Reference;
use super::trial::Trial;
use crate::Mismatch;
use crate::ptx::{self, SharedArray};
use crate::runner::Runner;
use crate::variant::Fitted;

pub(super) const REORDERED_STEP: &str = "when its threads run in another order";

/// The perturbed code runs this many times, or until `RUN_TIME` has passed.
const RUNS: usize = 8;
const RUN_TIME: Duration = Duration::from_millis(100);

/// What the runs of the perturbed code have found.
#[derive(Default)]
pub(super) struct PerturbedRun {
    /// An access past a shared array, described in a clause.
    pub stray_access: Option<String>,
    pub mismatches: Vec<Mismatch>,
}

/// `None` if the variant has no PTX, or if the driver cannot cope with the perturbed code.
pub(super) fn run_perturbed(
    runner: &mut Runner<'_>,
    fitted: &Fitted,
    reference: &Reference<'_>,
    trial: &Trial,
) -> Result<Option<PerturbedRun>> {
    let built = runner.watchdog.attempt(fitted, INSTRUMENTED, || Ok(build(runner, fitted)));
    let Ok(Some((perturbed, arrays))) = built else { return Ok(None) };
    let queue = runner.buffers.queue.clone();
    let kernel = &perturbed.variant.kernel;
    let stray = cuda::global(queue.device(), kernel, ptx::STRAY)?;
    queue.write(&stray, &[0_u32; 2])?.wait()?;

    let (mut found, began) = (PerturbedRun::default(), Instant::now());
    for _ in 0..RUNS {
        let outputs = runner.run(&perturbed, &trial.inputs, INSTRUMENTED)?;
        found.mismatches = reference.compare(runner, trial, &outputs)?.mismatches;
        if !found.mismatches.is_empty() || began.elapsed() > RUN_TIME {
            break;
        }
    }
    if let [number @ (1..), offset] = queue.read::<i32>(&stray)?[..] {
        found.stray_access = arrays.get(number as usize - 1).map(|array| describe(array, offset));
    }
    Ok(Some(found))
}

fn build(runner: &Runner<'_>, fitted: &Fitted) -> Option<(Fitted, Vec<SharedArray>)> {
    let ptx::Perturbed { code, arrays } = ptx::perturb(&cuda::ptx(&fitted.variant.kernel).ok()?)?;
    // SAFETY: the pass adds only stores to its own variable. The rest was promised when the
    // original was built.
    Some((fitted.rewritten(runner.device(), unsafe { Code::ptx(&code) }).ok()?, arrays))
}

fn describe(SharedArray { symbol, bytes }: &SharedArray, offset: i32) -> String {
    let demangled = cpp_demangle::Symbol::new(symbol).ok().and_then(|it| it.demangle().ok());
    let name = demangled.as_deref().filter(|_| symbol.starts_with("_Z")).unwrap_or(symbol);
    let name = name.rsplit("::").next().unwrap_or(name);
    let size =
        bytes.map_or("whose size the launch sets".into(), |it| format!("which has {it} bytes"));
    format!("reaches byte {offset} of the shared array {name}, {size}")
}
