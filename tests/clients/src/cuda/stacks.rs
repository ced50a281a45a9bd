//! The call stacks of a language model in PyTorch.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use gpulap_harness::{StackFrame, StackRow};

use super::runner::Runner;

const MIN_SHARE: f64 = 0.99;
const MAX_DISAGREEMENT: f64 = 0.03;

fn record(runner: &Runner, way: &str) -> Result<Vec<StackRow>> {
    runner.record(way, &[], &runner.cuda.python("llm.py", &[way]))?.stacks()
}

/// The time of the kernels whose stack has such a frame.
fn time_under(rows: &[StackRow], is_wanted: impl Fn(&StackFrame) -> bool) -> f64 {
    let is_kernel = |row: &&StackRow| !["copy", "fill"].contains(&row.kernel.as_str());
    let rows = rows.iter().filter(is_kernel).filter(|row| row.frames.iter().any(&is_wanted));
    rows.filter_map(|row| row.total_ns).sum::<u64>() as f64
}

fn share(rows: &[StackRow], is_wanted: impl Fn(&StackFrame) -> bool) -> f64 {
    let without_stack =
        rows.iter().filter(|row| row.frames.is_empty()).filter_map(|row| row.total_ns);
    time_under(rows, is_wanted) / (time_under(rows, |_| true) + without_stack.sum::<u64>() as f64)
}

fn is_python(frame: &StackFrame) -> bool {
    frame.line.is_some()
        && frame.file.as_ref().is_some_and(|file| file.extension() == Some("py".as_ref()))
}

pub fn language_model(runner: &Runner) -> Result<String> {
    let mut figures = Vec::new();
    let [eager, compiled, graphs, train] =
        ["eager", "compiled", "graphs", "train"].map(|way| record(runner, way));
    let (eager, mut graphs) = (eager?, graphs?);
    // Past the making of its weights, only the stacks of a graph's nodes lead to the model.
    graphs.retain(|row| row.frames.iter().all(|frame| frame.function != "load"));
    let in_model = share(&graphs, |frame| frame.function == "LlamaForCausalLM.forward");
    let is_named =
        |frame: &StackFrame| is_python(frame) || frame.function.contains("torch::autograd::");
    let shares = [
        ("eager with a line", share(&eager, is_python), MIN_SHARE),
        ("compiled with a line", share(&compiled?, is_python), MIN_SHARE),
        ("graphs with a line", share(&graphs, is_python), MIN_SHARE),
        ("graphs in the model", in_model, MIN_SHARE),
        ("training with a line or an operator", share(&train?, is_named), MIN_SHARE),
    ];
    figures.extend(shares.map(|(what, share, _)| format!("{what} {:.2}%", 100.0 * share)));
    let mut passes = shares.iter().all(|(_, share, least)| share >= least);

    let profiled =
        runner.run("profiler", &mut runner.cuda.python("llm.py", &["eager", "--profile"]))?;
    for (function, their_ns) in serde_json::from_str::<BTreeMap<String, f64>>(&profiled.stdout)? {
        let error = time_under(&eager, |frame| frame.function == function) / their_ns - 1.0;
        figures.push(format!("{function} {:+.2}% from torch.profiler", 100.0 * error));
        passes &= error.abs() <= MAX_DISAGREEMENT;
    }
    ensure!(passes, figures.join("; "));
    Ok(figures.join("; "))
}
