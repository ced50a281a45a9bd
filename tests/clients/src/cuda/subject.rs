//! A program that the checks capture from, and what they ask of any capture.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpulap_harness::{Finished, expect_equal, pass_program};
use serde_json::Value;

use super::runner::Runner;

pub const EXACT: &str = "it replays exactly as in the program";

/// A program, and what it prints without gpulap.
pub struct Subject<'a> {
    runner: &'a Runner<'a>,
    pub program: Command,
    pub result: String,
}

impl<'a> Subject<'a> {
    pub fn new(runner: &'a Runner<'a>, mut program: Command) -> Result<Self> {
        let result = runner.run("plain", &mut program)?.stdout;
        Ok(Self { runner, program, result })
    }

    pub fn native(runner: &'a Runner<'a>) -> Result<Self> {
        Self::new(runner, Command::new(runner.cuda.compile_with_driver("capture")?))
    }

    pub fn folder(&self, name: &str) -> PathBuf {
        self.runner.path(&format!("{name}.lapcap"))
    }

    /// The size of all the files of a capture.
    pub fn bytes(&self, name: &str) -> Result<u64> {
        let folder = self.folder(name);
        let files = fs::read_dir(&folder)?.chain(fs::read_dir(folder.join("memory"))?);
        let sizes = files.map(|file| file?.metadata().map(|it| it.len() * u64::from(it.is_file())));
        Ok(sizes.sum::<Result<_, _>>()?)
    }

    pub fn attempt(&self, name: &str, kernel: &str, nth: &str) -> Result<Finished> {
        self.capture(name, &["--kernel", kernel, "--nth", nth])
    }

    /// Captures what the flags name. The program's result must not change.
    pub fn capture(&self, name: &str, flags: &[&str]) -> Result<Finished> {
        let mut gpulap = self.runner.products.command("gpulap");
        gpulap.args(["capture", "--force"]).args(flags).arg("-o");
        pass_program(gpulap.arg(self.folder(name)), &self.program);
        let finished = self.runner.attempt(name, &mut gpulap)?;
        ensure!(finished.stdout == self.result, "{name} changed the result: {finished:?}");
        Ok(finished)
    }

    /// Captures a launch and checks its replay. Returns the capture's name and size.
    pub fn replays(&self, name: &str, kernel: &str, nth: &str) -> Result<String> {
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
        let own = self.runner.path(&format!("{name}.cubin"));
        fs::write(&own, gpulap_capture::Capture::open(&folder)?.code()?)?;
        let mut gpulap = self.runner.products.command("gpulap");
        gpulap.arg("bench").arg(&folder).args(["--max-time=10ms", "--against"]);
        let report = report(self.runner, &format!("{name}-empty"), gpulap.arg(empty).arg(own))?;
        let matches: Vec<_> =
            variants(&report)?.iter().map(|it| it["outputs_match"].as_bool()).collect();
        expect_equal(&matches[..], &[Some(true), Some(false), Some(true)][..])?;
        let outputs =
            report["parts"].as_array().into_iter().flatten().filter(|it| it["written"] != 0);
        Ok(Vec::from_iter(outputs.filter_map(|it| it["type"].as_str())).join(" "))
    }

    pub fn is_refused(&self, kernel: &str, reason: &str) -> Result<String> {
        let Finished { status, stderr, .. } = self.attempt(kernel, &format!("{kernel}*"), "1")?;
        let is_refused = status.code() == Some(125) && !self.folder(kernel).exists();
        ensure!(is_refused && stderr.contains(reason), "{kernel} ({status}): {stderr}");
        Ok(format!("{kernel} refused"))
    }
}

/// The JSON that a `gpulap bench` prints.
pub fn report(runner: &Runner, name: &str, gpulap: &mut Command) -> Result<Value> {
    let Finished { stdout, stderr, .. } = runner.attempt(name, gpulap.arg("--format=json"))?;
    serde_json::from_str(&stdout).context(stderr)
}

pub fn variants(report: &Value) -> Result<&Vec<Value>> {
    report["variants"].as_array().context("the report has no variants")
}

/// Joins the results of all parts, so that one failure hides no other: GPU time may be scarce.
pub fn together(results: impl IntoIterator<Item = Result<String>>) -> Result<String> {
    let results = Vec::from_iter(results);
    let are_right = results.iter().all(Result::is_ok);
    let texts = results.into_iter().map(|it| it.unwrap_or_else(|error| format!("{error:#}")));
    let text = Vec::from_iter(texts).join(", ");
    ensure!(are_right, text);
    Ok(text)
}
