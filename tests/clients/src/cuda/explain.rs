//! `gpulap explain`, on the kernels with planted flaws.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::counters::nsight;
use super::runner::Runner;

const MAX_GAIN_ERROR: f64 = 0.25;
const MAX_COUNT_ERROR: f64 = 0.05;

macro_rules! flaws {
    ($($kind:literal),*) => {
        [$(($kind, include_str!(concat!("../../programs/flaws/", $kind, ".comp")))),*]
    };
}

/// Each kernel is named after its flaw. Its header has its arguments, and the settings of its twin.
const FLAWS: [(&str, &str); 12] = flaws![
    "atomics",
    "bank_conflicts",
    "barriers",
    "divergence",
    "integer_division",
    "narrow_loads",
    "redundant_loads",
    "small_grid",
    "small_workgroup",
    "spills",
    "tail",
    "uncoalesced"
];

const CUDA: &str = include_str!("../../programs/cuda/flaws.cu");

/// The bytes that are loaded and stored, then additions, multiplications and multiply-adds.
const METRICS: [&str; 5] = [
    "smsp__sass_data_bytes_mem_global_op_ld.sum",
    "smsp__sass_data_bytes_mem_global_op_st.sum",
    "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum",
    "smsp__sass_thread_inst_executed_op_fmul_pred_on.sum",
    "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum",
];

fn header<'a>(source: &'a str, name: &str) -> Result<&'a str> {
    source.lines().find_map(|line| line.strip_prefix(name)).context("a header is missing")
}

fn marked_line(source: &str, mark: &str) -> Value {
    json!(source.lines().position(|line| line.ends_with(mark)).map(|index| index + 1))
}

fn save(runner: &Runner, name: &str, source: &str) -> Result<PathBuf> {
    let path = runner.path(name);
    fs::write(&path, source)?;
    Ok(path)
}

fn gpulap(runner: &Runner, command: &str, file: &Path, arguments: &str) -> Command {
    let mut gpulap = runner.products.command("gpulap");
    gpulap.arg(command).arg(file).args(arguments.split(' '));
    gpulap
}

fn explain(runner: &Runner, name: &str, gpulap: &mut Command) -> Result<Value> {
    Ok(serde_json::from_str(&runner.run(name, gpulap.arg("--format=json"))?.stdout)?)
}

/// The top finding must be the planted flaw, with the gain that its twin really has.
pub fn flaws(runner: &Runner) -> Result<String> {
    let mut figures = String::new();
    let mut all_hold = true;
    for (kind, source) in FLAWS {
        let file = save(runner, &format!("{kind}.comp"), source)?;
        let mut command = gpulap(runner, "explain", &file, header(source, "// large: ")?);
        command.args(["--checks=differs", "--against"]);
        command.arg(format!("{}?{}", file.display(), header(source, "// fixed: ")?));
        let report = explain(runner, kind, &mut command)?;
        let top = &report["findings"][0];
        let real = report["against"][0]["speedup"].as_f64().context("the twin has no speedup")?;
        let error = top["gain"].as_f64().map(|gain| gain / real - 1.0);
        all_hold &= top["kind"] == kind && top["line"] == marked_line(source, "// flaw");
        all_hold &= error.is_some_and(|error| error.abs() <= MAX_GAIN_ERROR);
        let gain = top["gain"].as_f64().unwrap_or(f64::NAN);
        figures += &format!(
            "\n  {kind}: {} at line {}, gain {gain:.2}, twin {real:.2}",
            top["kind"], top["line"]
        );
    }
    ensure!(all_hold, "{figures}");
    Ok(figures)
}

/// The bytes and flops of a GLSL kernel and of its CUDA twin must both be Nsight Compute's.
pub fn counts(runner: &Runner) -> Result<String> {
    let cuda = save(runner, "flaws.cu", CUDA)?;
    let mut figures = String::new();
    let mut all_hold = true;
    for (kind, block) in [("uncoalesced", "64"), ("bank_conflicts", "32,4"), ("barriers", "256")] {
        let (_, source) = FLAWS.into_iter().find(|flaw| flaw.0 == kind).context("no such flaw")?;
        let arguments = header(source, "// large: ")?;
        let glsl = save(runner, &format!("{kind}.comp"), source)?;
        let of_glsl = explain(runner, kind, &mut gpulap(runner, "explain", &glsl, arguments))?;
        let arguments = format!("{arguments} --entry {kind} --block {block}");
        let of_cuda = explain(
            runner,
            &format!("{kind}-cuda"),
            &mut gpulap(runner, "explain", &cuda, &arguments),
        )?;
        let read = nsight(runner, &gpulap(runner, "run", &cuda, &arguments), kind, &METRICS)?;
        let theirs = [read[0], read[1], read[2] + read[3] + 2.0 * read[4]];
        for (field, theirs) in ["loaded_bytes", "stored_bytes", "flops"].into_iter().zip(theirs) {
            let ours =
                [&of_glsl, &of_cuda].map(|it| it["counts"][field].as_f64().unwrap_or(f64::NAN));
            all_hold &= ours.iter().all(|ours| (ours - theirs).abs() <= MAX_COUNT_ERROR * theirs);
            figures +=
                &format!("\n  {kind} {field}: GLSL {}, CUDA {}, ncu {theirs}", ours[0], ours[1]);
        }
        let top = &of_cuda["findings"][0];
        let line = marked_line(CUDA, &format!("// {kind}"));
        all_hold &= line.is_null() || top["kind"] == kind && top["line"] == line;
        figures += &format!(
            "\n  {kind} on CUDA: {} at line {}, up to {}",
            top["kind"], top["line"], top["gain"]
        );
    }
    ensure!(all_hold, "{figures}");
    Ok(figures)
}
