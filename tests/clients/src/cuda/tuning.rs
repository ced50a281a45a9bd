//! The whole loop on a Triton kernel in a CUDA graph.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpulap_harness::{expect_equal, expect_said};

use super::runner::Runner;
use super::subject::{EXACT, Subject, report, variants};

/// A kernel of `triton_tuned.py`. Each edit is a piece of its text, and what replaces that.
pub struct Tuned {
    name: &'static str,
    broken: [&'static str; 2],
    reordered: [&'static str; 2],
    sweep: &'static [&'static str],
}

pub const SOFTMAX: Tuned = Tuned {
    name: "softmax",
    broken: ["other=-float(\"inf\")", "other=0.0"],
    reordered: [
        "e / tl.sum(e, 0)",
        "e * (1 / tl.sum(tl.sum(tl.reshape(e, (32, BLOCK // 32)), 0)))",
    ],
    sweep: &["--sweep=num_warps=1,2,8,16"],
};

pub const PRODUCT: Tuned = Tuned {
    name: "product",
    broken: ["range(K // BK)", "range(K // BK - 1)"],
    reordered: ["inner = step * BK", "inner = (K // BK - 1 - step) * BK"],
    sweep: &["--sweep=BM=64,128", "--sweep=BN=64,128", "--sweep=num_stages=2,4"],
};

pub fn whole_loop(runner: &Runner, tuned: &Tuned) -> Result<String> {
    let name = tuned.name;
    let subject = Subject::new(runner, runner.cuda.python("triton_tuned.py", &[name]))?;
    let median_ns = |step: &str, flags: &[&str]| {
        let outcome = runner.record(step, flags, &subject.program)?;
        expect_equal(&outcome.finished.stdout, &subject.result)?;
        let row = outcome.summary.kernels.into_iter().find(|row| row.name == name);
        row.and_then(|row| row.median_ns).context("the kernel was not timed")
    };
    let before_ns = median_ns("recorded", &[])?;
    expect_said(&subject.attempt(name, name, "10")?.succeeded()?, EXACT)?;
    let capture = subject.folder(name);
    let gpulap = |command: &str| -> Command {
        let mut gpulap = runner.products.command("gpulap");
        gpulap.arg(command).arg(&capture);
        gpulap
    };

    let edit = runner.path("edit.py");
    let emitted =
        runner.run("emit", gpulap("run").args(["--force", "--emit-source"]).arg(&edit))?;
    expect_said(&emitted, EXACT)?;
    let python = subject.program.get_program();
    let alone = runner.run("alone", Command::new(python).arg(&edit))?.stdout;
    ensure!(alone.contains("us on made-up data"), "alone, it printed {alone}");
    runner.run("explain", &mut gpulap("explain"))?;

    let source = fs::read_to_string(&edit)?;
    let mut bench = gpulap("bench");
    bench.args(["--max-time=0.3", "--against"]);
    for (file, [old, new]) in [("broken.py", tuned.broken), ("reordered.py", tuned.reordered)] {
        ensure!(source.contains(old), "the source lacks {old}");
        fs::write(runner.path(file), source.replacen(old, new, 1))?;
        bench.arg(runner.path(file));
    }
    let judged = report(runner, "edits", &mut bench)?;
    let matches = Vec::from_iter(variants(&judged)?.iter().map(|it| it["outputs_match"] == true));
    expect_equal(matches, vec![true, false, true])?;

    let swept = report(runner, "sweep", gpulap("bench").arg("--max-time=1").args(tuned.sweep))?;
    let points = variants(&swept)?;
    ensure!(points.iter().all(|it| it["outputs_match"] == true), "a point of the sweep is wrong");
    let best = points.iter().find(|it| it["verdict"] != "baseline").context("nothing was swept")?;
    let settings = best["name"].as_str().context("the best point has no name")?;
    let defines = Vec::from_iter(settings.split([' ', ',']).map(|it| format!("D={it}"))).join("&");
    let replace = format!("--replace={}={}?{defines}", capture.display(), edit.display());
    let after_ns = median_ns("replaced", &[&replace])?;
    Ok(format!(
        "{} bytes; {settings} has a speedup of {} in bench, and in the program {before_ns} ns \
         became {after_ns} ns",
        subject.bytes(name)?,
        best["speedup"]
    ))
}
