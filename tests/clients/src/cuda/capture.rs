//! Captures of CUDA launches: their replay, edits of them, and what is rejected.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpulap_harness::{KernelRow, expect_equal};
use serde_json::Value;

use super::python::SINE;
use super::runner::Runner;
use super::subject::{EXACT, Subject, report, together, variants};

/// A glob for the names of cuBLAS's matrix kernels.
const MATMUL: &str = "*{gemm,nvjet}*";

pub fn native(runner: &Runner) -> Result<String> {
    let subject = Subject::native(runner)?;
    together([
        subject.replays("pointers", "gather*", "2"),
        subject.replays("cooperative", "across_the_grid*", "1"),
        subject.replays("clusters", "in_clusters*", "1"),
        subject.replays("beside_a_graph", "beside_a_graph*", "1"),
        subject.replays("in_a_graph", "in_a_graph*", "1"),
        subject.is_refused("textured", "uses a texture"),
    ])
}

/// A recording gets a kernel's id from CUPTI, and a capture from the driver. They must agree.
pub fn builds(runner: &Runner) -> Result<String> {
    let by_id = |script: &str, count: usize| {
        let subject = Subject::new(runner, runner.cuda.python(script, &[]))?;
        let rows = runner.record(script, &[], &subject.program)?.summary.kernels;
        ensure!(rows.len() >= count, "{script} has only {} rows", rows.len());
        let capture = |row: &KernelRow| {
            let stderr = subject.attempt(&row.id, &row.id, "1")?.succeeded()?.stderr;
            let manifest = fs::read_to_string(subject.folder(&row.id).join("capture.toml"))?;
            ensure!(stderr.contains(EXACT) && manifest.contains(&row.id), "{}: {stderr}", row.name);
            Ok(format!("{:.24} of {} registers", row.name, row.more["registers"]))
        };
        let captured: Result<Vec<_>> = rows.iter().take(count).map(capture).collect();
        Ok(captured?.join(", "))
    };
    together([by_id("triton_builds.py", 3), by_id("torch_capture.py", 2)])
}

pub fn elementwise(runner: &Runner) -> Result<String> {
    let subject = Subject::new(runner, runner.cuda.python("torch_capture.py", &[]))?;
    subject.replays("sine", &format!("*{SINE}*"), "1")
}

pub fn matmul(runner: &Runner) -> Result<String> {
    let subject = Subject::new(runner, runner.cuda.python("torch_capture.py", &[]))?;
    together([
        subject.replays("f32", MATMUL, "1"),
        subject.replays("f16", MATMUL, "2"),
        challenge(runner, &subject),
    ])
}

/// Gives cuBLAS's three matrices to a hand-written product in every order, of which one is right.
fn challenge(runner: &Runner, subject: &Subject) -> Result<String> {
    let source = runner.cuda.source("product.cu").display().to_string();
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    let edits = orders.map(|[left, right, out]| {
        format!("{source}?args=1024,input{left},input{right},input{out}&block=32,8&groups=32,128")
    });
    let mut gpulap = runner.products.command("gpulap");
    gpulap.arg("bench").arg(subject.folder("f32")).args(["--max-time=0.1", "--against"]);
    let report = report(runner, "challenge", gpulap.args(edits))?;
    let right = variants(&report)?.iter().skip(1).filter(|it| it["outputs_match"] == true);
    let speedups = Vec::from_iter(right.map(|it| it["speedup"].to_string()));
    ensure!(speedups.len() == 1, "{} orders of the matrices are right", speedups.len());
    Ok(format!("one order of a challenger's arguments is right, with a speedup of {}", speedups[0]))
}

pub fn triton(runner: &Runner) -> Result<String> {
    let subject = Subject::new(runner, runner.cuda.python("triton_client.py", &[]))?;
    subject.replays("triton", "double_and_add", "3")
}

pub fn edits(runner: &Runner) -> Result<String> {
    let subject = Subject::native(runner)?;
    subject.replays("gather", "gather*", "2")?;
    let edit = runner.cuda.source("gather.cu").display().to_string();
    let bench = |name: &str, flags: &[&str], expected: &[&str]| -> Result<String> {
        let mut gpulap = runner.products.command("gpulap");
        gpulap.arg("bench").arg(subject.folder("gather")).args(["--against", &edit]);
        let report = report(runner, name, gpulap.args(flags))?;
        let variants = variants(&report)?;
        let verdicts: Vec<_> = variants.iter().filter_map(|it| it["verdict"].as_str()).collect();
        expect_equal(&verdicts[..], expected)?;
        Ok(format!("{name}: {verdicts:?}, by {}", variants[1]["speedup"]))
    };
    let built = |kind| runner.cuda.compile_to("gather", kind).map(|it| it.display().to_string());
    together([
        bench(
            "binaries",
            &[&built("ptx")?, &built("cubin")?],
            &["baseline", "faster", "faster", "faster"],
        ),
        bench("against", &[&format!("{edit}?D=ERROR=1")], &["baseline", "faster", "wrong"]),
        bench("sweep", &["--sweep=ROUNDS=1,64"], &["baseline", "faster", "slower"]),
    ])
}

/// Each edit of `rowsum.cu`, with the check that must catch it.
const ROWSUM_EDITS: [(u32, Option<&str>); 9] = [
    (1, None),
    (2, Some("unwritten")),
    (3, Some("out_of_bounds")),
    (4, Some("out_of_bounds")),
    (5, Some("fault")),
    (6, Some("unwritten")),
    (7, Some("differs")),
    (8, None),
    (10, Some("out_of_bounds")),
];

pub fn verdicts(runner: &Runner) -> Result<String> {
    let subject = Subject::new(runner, Command::new(runner.cuda.compile("rowsum")?))?;
    let stderr = subject.attempt("rowsum", "rowsum", "5")?.succeeded()?.stderr;
    ensure!(stderr.contains(EXACT), "{stderr}");
    let source = runner.cuda.source("rowsum.cu");
    let sweep = |name: &str, gpulap: &mut Command, is_steady: bool| -> Result<String> {
        let report = report(
            runner,
            name,
            gpulap.args(["--sweep=EDIT=1,2,3,4,5,6,7,8,9,10", "--max-time=0.1"]),
        )?;
        let find = |edit| {
            let is_this = |it: &&Value| {
                it["name"].as_str().is_some_and(|it| it.ends_with(&format!("={edit}")))
            };
            variants(&report)?.iter().find(is_this).context("an edit is missing")
        };
        // Which check sees a race first depends on the schedule.
        ensure!(find(9)?["outputs_match"] == false, "{name}: the race went unseen");
        for (edit, reason) in ROWSUM_EDITS {
            let variant = find(edit)?;
            // Where the output begins as zeros, a skipped write already makes the result differ.
            let reason =
                if reason == Some("unwritten") && !is_steady { Some("differs") } else { reason };
            let found = (variant["outputs_match"].as_bool(), variant["reason"].as_str());
            ensure!(found == (Some(reason.is_none()), reason), "{name}, edit {edit}: {variant}");
        }
        Ok(format!("{name}: each edit is judged rightly"))
    };
    let bench = |kernel: &std::path::Path| {
        let mut gpulap = runner.products.command("gpulap");
        gpulap.arg("bench").arg(kernel);
        gpulap
    };
    let given = "--block=256 --input=2097152xf32=random --input=4096xf32 --constant=i32=512";
    let too_large =
        runner.attempt("too-large", bench(&source).args(given.split(' ')).arg("--groups=17"))?;
    ensure!(
        too_large.status.code() == Some(2) && too_large.stderr.contains("grid"),
        "{too_large:?}"
    );
    together([
        sweep("capture", bench(&subject.folder("rowsum")).arg("--against").arg(&source), true),
        sweep("file", bench(&source).args(given.split(' ')).arg("--groups=16"), false),
    ])
}
