//! Captures and replacements of the nodes of CUDA graphs.

use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use gpulap_harness::{expect_equal, expect_said};

use super::runner::Runner;
use super::subject::{EXACT, Subject, together};

/// The kinds that `graphs.cu` makes, with the factor of their last round.
const KINDS: [(&str, u32); 11] = [
    ("recorded", 2),
    ("built", 2),
    ("cloned", 2),
    ("nested", 2),
    ("branches", 2),
    ("dependent", 2),
    ("allocating", 2),
    ("beside_a_conditional", 2),
    ("in_a_conditional", 2),
    ("updated", 3),
    ("set", 3),
];

const COSTLIEST: usize = 10;
const MAX_ADDED_SECONDS: f64 = 2.0;

/// What `graphs.cu` computes.
fn result(last_factor: u32, addend: u32) -> u32 {
    [2, 2, last_factor].iter().fold(0, |y, factor| (y * factor + addend + 1) * factor + addend)
}

pub fn kinds(runner: &Runner) -> Result<String> {
    let executable = runner.cuda.compile("graphs")?;
    let program = |kind| {
        let mut program = Command::new(&executable);
        program.arg(kind);
        program
    };
    let rows = runner.record("ids", &[], &program("recorded"))?.summary.kernels;
    let row = rows.iter().find(|row| row.name.contains("advance")).context("nothing advanced")?;
    let edit = runner.cuda.source("advance.cu");
    let replace = format!("--replace={}={}?D=ADDEND=2", row.id, edit.display());

    let check = |(kind, factor)| {
        let subject = Subject::new(runner, program(kind))?;
        let replaced = runner.record(&format!("{kind}-replaced"), &[&replace], &subject.program)?;
        expect_equal(replaced.finished.stdout, format!("{}\n", result(factor, 2)))?;
        // The sixth is the last, so what it leaves is the program's result.
        let captured = subject.attempt(kind, "advance*", "6")?;
        if kind == "in_a_conditional" {
            return expect_said(&captured, "in the body of a CUDA graph's conditional node");
        }
        expect_said(&captured.succeeded()?, EXACT)?;
        let mut run = runner.products.command("gpulap");
        let outputs = runner.run("run", run.arg("run").arg(subject.folder(kind)))?.stdout;
        let expected = format!("0=16384xf32={}", result(factor, 1));
        ensure!(outputs.starts_with(&expected), "expected {expected}, and got {outputs:.80}");
        Ok(())
    };
    together(KINDS.map(|it| check(it).map(|()| it.0.to_owned()).context(it.0)))
}

/// Captures the costliest kernels of a language model's decoding, all in one run.
pub fn decoding(runner: &Runner, way: &str) -> Result<String> {
    let subject = Subject::new(runner, runner.cuda.python("decode.py", &[way]))?;
    let rows = runner.record("recorded", &[], &subject.program)?.summary.kernels;
    // The graph is launched 199 times, and its kernels run only a few times before that.
    let in_graph = rows.iter().filter(|row| row.count >= 199).take(COSTLIEST);
    let flags = in_graph.map(|row| format!("--kernel={} --nth={}", row.id, row.count - 100));
    let flags = Vec::from_iter(flags).join(" ");
    let stderr = subject.capture("top", &Vec::from_iter(flags.split(' ')))?.succeeded()?.stderr;
    expect_equal(stderr.matches(EXACT).count(), COSTLIEST).context(stderr)?;
    let check = |number: usize| {
        let name = format!("top-{number}");
        let manifest = fs::read_to_string(subject.folder(&name).join("capture.toml"))?;
        ensure!(manifest.contains("in_graph = true"), "{name} is not from a graph");
        let is_triton = manifest.contains("name = \"triton_");
        if is_triton {
            let mut emit = runner.products.command("gpulap");
            emit.arg("run").arg(subject.folder(&name)).args(["--force", "--emit-source"]);
            let emitted = runner.run(&name, emit.arg(runner.path(&format!("{name}.py"))))?;
            expect_said(&emitted, EXACT)?;
        }
        Ok(format!("{}{}", subject.bytes(&name)?, if is_triton { " (Triton)" } else { "" }))
    };
    Ok(format!("same tokens; exact captures of {} bytes", together((1..=COSTLIEST).map(check))?))
}

/// The size of a capture of a model's top kernel, and the time that taking it adds to the run.
pub fn cost(runner: &Runner) -> Result<String> {
    let program = || runner.cuda.python("llm.py", &["eager"]);
    let rows = runner.record("recorded", &[], &program())?.summary.kernels;
    let row = rows.iter().find(|row| row.name.contains("nvjet")).context("cuBLAS did not run")?;
    let (mut plain, mut captured, mut bytes) = (f64::MAX, f64::MAX, 0);
    for _ in 0..2 {
        let started = Instant::now();
        let subject = Subject::new(runner, program())?;
        plain = plain.min(started.elapsed().as_secs_f64());
        let started = Instant::now();
        expect_said(&subject.attempt("top", &row.id, "2")?, EXACT)?;
        captured = captured.min(started.elapsed().as_secs_f64());
        bytes = subject.bytes("top")?;
    }
    let mut describe = runner.products.command("gpulap");
    runner.run("describe", describe.args(["run", "--describe"]).arg(runner.path("top.lapcap")))?;
    let figures = format!("{}: {bytes} bytes; {captured:.2} s against {plain:.2} s", row.name);
    ensure!(captured - plain < MAX_ADDED_SECONDS, figures);
    Ok(figures)
}
