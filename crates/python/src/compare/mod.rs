//! `gpulap.compare`: the checks run while this process is recorded, and then the recording gives
//! each call's time.

mod arguments;
mod calls;
mod measured;

use std::time::Duration;

use gpulap_bench::unstable::{FunctionOptions, FunctionVerdict, Side, check_functions};
use gpulap_bench::{Times, Verdict, Workload};
use gpulap_cuda::contexts;
use pyo3::prelude::*;
use serde_json::{Value, json};

use self::calls::{Calls, Logged};
use self::measured::{Measured, SIDES};
use crate::arrays::dlpack::Borrowed;
use crate::error;
use crate::recording::Recording;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    atol: Option<f64>,
    rtol: Option<f64>,
    shuffled: Vec<usize>,
    min_time: Duration,
}

#[pyclass(module = "gpulap._native")]
pub struct Comparer {
    log: Vec<Logged>,
    is_cold: bool,
    has_host_arguments: bool,
    verdict: FunctionVerdict,
}

#[pymethods]
impl Comparer {
    /// Runs the checks and the timed calls. The process is being recorded.
    #[new]
    fn new(
        py: Python<'_>,
        calls: Py<PyAny>,
        arguments: Vec<Bound<'_, PyAny>>,
        options: Options,
    ) -> PyResult<Self> {
        let borrowed = arguments.iter().map(Borrowed::of).collect::<PyResult<Vec<_>>>()?;
        let mut calls =
            Calls::new(calls, borrowed.iter().map(|it| (it.place, it.layout.clone())).collect());
        let verdict = py.detach(|| -> anyhow::Result<_> {
            contexts::synchronize_all()?;
            let mut workload = options.atol.into_iter().fold(Workload::new(), Workload::atol);
            workload = options.rtol.into_iter().fold(workload, Workload::rtol);
            for argument in &borrowed {
                workload = workload.input(argument.read_unbroadcast()?);
            }
            let options = FunctionOptions {
                workload,
                shuffled: options.shuffled,
                min_time: options.min_time,
            };
            Ok(check_functions(&mut calls, &options)?)
        });
        let verdict =
            verdict.map_err(|cause| calls.exception.take().unwrap_or_else(|| error(cause)))?;
        Ok(Self {
            is_cold: calls.are_cold(),
            has_host_arguments: calls.have_host_arguments(),
            log: std::mem::take(&mut calls.log),
            verdict,
        })
    }

    /// Returns the fields of a `gpulap.Comparison` as JSON, or `None` if the recording lacks the
    /// reference's work.
    fn finish(&mut self, py: Python<'_>, recording: &Recording) -> Option<String> {
        let mut warning = None;
        let mut reference = None;
        let mut commands = [None; 2];
        if self.verdict.outcome.verdict != Verdict::Wrong {
            let measured = py.detach(|| Measured::new(&recording.0, &self.log));
            if !measured.is_known(Side::Reference) {
                return None;
            }
            commands = SIDES.map(|side| measured.commands(side));
            reference = self.verdict.add_times(SIDES.map(|side| measured.samples(side)));
            let outcome = &mut self.verdict.outcome;
            let times = reference.as_ref()?;
            warning = measured.doubt(times, outcome);
            if self.has_host_arguments {
                warning = warning.or_else(|| measured::work_moved_to_host(times, outcome));
            }
            if warning.is_some() {
                (outcome.verdict, outcome.speedup) = (Verdict::Inconclusive, None);
            }
            outcome.times.take_if(|_| !measured.is_known(Side::Candidate));
        }
        let outcome = &self.verdict.outcome;
        let report = json!({
            "verdict": outcome.verdict.to_string(),
            "outputs_match": outcome.outputs_match,
            "reason": outcome.reason.map(|check| check.to_string()),
            "explanation": outcome.explanation,
            "checks": Value::from_iter(outcome.checks.iter().map(ToString::to_string)),
            "max_error": outcome.max_error,
            "allowed_error": outcome.allowed_error,
            "other_inputs": self.verdict.other_inputs,
            "speedup": outcome.speedup.map(|it| it.value),
            "speedup_low": outcome.speedup.map(|it| it.low),
            "speedup_high": outcome.speedup.map(|it| it.high),
            "reference": reference.as_ref().map(|it| times(it, commands[0])),
            "candidate": outcome.times.as_ref().map(|it| times(it, commands[1])),
            "cold": self.is_cold,
            "warnings": Value::from_iter(warning),
        });
        Some(report.to_string())
    }
}

fn times(times: &Times, commands: Option<usize>) -> Value {
    let ns = |ns: f64| ns.round() as u64;
    json!({
        "median_ns": ns(times.median_ns.value),
        "ci_low_ns": ns(times.median_ns.low.max(times.min_ns)),
        "ci_high_ns": ns(times.median_ns.high.min(times.max_ns)),
        "samples_ns": Value::from_iter(times.samples_ns.iter().copied().map(ns)),
        "host_ns": ns(times.cpu_ns),
        "commands": commands,
    })
}
