//! Captures of CUDA launches: their replay, edits of them, and what is rejected.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpulap_harness::{Finished, KernelRow, expect_equal, pass_program};
use serde_json::Value;

use super::python::SINE;
use super::runner::Runner;

const EXACT: &str = "it replays exactly as in the program";

/// A glob for the names of cuBLAS's matrix kernels.
const MATMUL: &str = "*{gemm,nvjet}*";

/// A program, and what it prints without gpulap.
struct Subject<'a> {
    runner: &'a Runner<'a>,
    program: Command,
    result: String,
}

impl<'a> Subject<'a> {
    fn new(runner: &'a Runner<'a>, mut program: Command) -> Result<Self> {
        let result = runner.run("plain", &mut program)?.stdout;
        Ok(Self { runner, program, result })
    }

    fn native(runner: &'a Runner<'a>) -> Result<Self> {
        Self::new(runner, Command::new(runner.cuda.compile_with_driver("capture")?))
    }

    fn folder(&self, name: &str) -> PathBuf {
        self.runner.path(&format!("{name}.lapcap"))
    }

    fn attempt(&self, name: &str, kernel: &str, nth: &str) -> Result<Finished> {
        let mut gpulap = self.runner.products.command("gpulap");
        gpulap.args(["capture", "--force", "--kernel", kernel, "--nth", nth, "-o"]);
        pass_program(gpulap.arg(self.folder(name)), &self.program);
        let finished = self.runner.attempt(name, &mut gpulap)?;
        ensure!(finished.stdout == self.result, "{name} changed the result: {finished:?}");
        Ok(finished)
    }

    /// Captures a launch and checks its replay. Returns the capture's name and size.
    fn replays(&self, name: &str, kernel: &str, nth: &str) -> Result<String> {
        let stderr = self.attempt(name, kernel, nth)?.succeeded()?.stderr;
        ensure!(stderr.contains(EXACT), "{name}: {stderr}");
        let manifest = fs::read_to_string(self.folder(name).join("capture.toml"))?;
        ensure!(manifest.contains("[memory.after]"), "{name} has no output to compare");
        let size = stderr.split_once(".lapcap (").and_then(|(_, rest)| rest.split_once(')'));
        let size = size.context("the size was not stated")?.0;
        Ok(format!("{name} ({size}; {})", self.is_computed(name)?))
    }

    /// Checks that an empty kernel is wrong against a capture, and that its own code is right.
    /// Returns the types that the outputs were compared as.
    fn is_computed(&self, name: &str) -> Result<String> {
        let folder = self.folder(name);
        let empty = self.runner.path("empty.cu");
        fs::write(&empty, "extern \"C\" __global__ void empty() {}")?;
        let mut gpulap = self.runner.products.command("gpulap");
        gpulap.arg("bench").arg(&folder).args(["--max-time=10ms", "--against"]);
        let report = report(
            self.runner,
            &format!("{name}-empty"),
            gpulap.arg(empty).arg(folder.join("kernel.cubin")),
        )?;
        let matches: Vec<_> =
            variants(&report)?.iter().map(|it| it["outputs_match"].as_bool()).collect();
        expect_equal(&matches[..], &[Some(true), Some(false), Some(true)][..])?;
        let outputs =
            report["parts"].as_array().into_iter().flatten().filter(|it| it["written"] != 0);
        Ok(Vec::from_iter(outputs.filter_map(|it| it["type"].as_str())).join(" "))
    }

    fn is_refused(&self, kernel: &str, reason: &str) -> Result<String> {
        let Finished { status, stderr, .. } = self.attempt(kernel, &format!("{kernel}*"), "1")?;
        let is_refused = status.code() == Some(125) && !self.folder(kernel).exists();
        ensure!(is_refused && stderr.contains(reason), "{kernel} ({status}): {stderr}");
        Ok(format!("{kernel} refused"))
    }
}

/// The JSON that a `gpulap bench` prints.
fn report(runner: &Runner, name: &str, gpulap: &mut Command) -> Result<Value> {
    let Finished { stdout, stderr, .. } = runner.attempt(name, gpulap.arg("--format=json"))?;
    serde_json::from_str(&stdout).context(stderr)
}

fn variants(report: &Value) -> Result<&Vec<Value>> {
    report["variants"].as_array().context("the report has no variants")
}

/// Joins the results of all parts, so that one failure hides no other: GPU time may be scarce.
fn together<const N: usize>(results: [Result<String>; N]) -> Result<String> {
    let are_right = results.iter().all(Result::is_ok);
    let text = results.map(|it| it.unwrap_or_else(|error| format!("{error:#}"))).join(", ");
    ensure!(are_right, text);
    Ok(text)
}

pub fn native(runner: &Runner) -> Result<String> {
    let subject = Subject::native(runner)?;
    together([
        subject.replays("pointers", "gather*", "2"),
        subject.replays("cooperative", "across_the_grid*", "1"),
        subject.replays("clusters", "in_clusters*", "1"),
        subject.replays("beside_a_graph", "beside_a_graph*", "1"),
        subject.is_refused("in_a_graph", "inside a CUDA graph"),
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
    together([subject.replays("f32", MATMUL, "1"), subject.replays("f16", MATMUL, "2")])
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
