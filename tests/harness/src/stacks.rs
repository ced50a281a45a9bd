//! Checks of call stacks, on the programs that every API has: `launching.c` and `launching.py`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::{Outcome, Program, expect_equal, workspace_root};

/// A recording keeps this many frames, under one that stands for the others.
const MAX_DEPTH: usize = 256;

/// The functions of `launching.c` that are checked.
const C_FUNCTIONS: [&str; 6] = ["main", "nested_calls", "outer", "on_thread", "at_exit", "inner"];

/// A row of the `stacks` view.
#[derive(Debug, Deserialize)]
pub struct StackRow {
    /// Outermost first.
    pub frames: Vec<StackFrame>,
    /// The kernel, or what else ran.
    pub kernel: String,
    /// How often.
    pub count: usize,
}

/// One of its frames.
#[derive(Debug, Deserialize)]
pub struct StackFrame {
    /// Its name.
    pub function: String,
    /// Its source or library, if known.
    pub file: Option<PathBuf>,
    /// Its line, if known.
    pub line: Option<u32>,
}

impl Outcome {
    /// The rows of the `stacks` view.
    pub fn stacks(&self) -> Result<Vec<StackRow>> {
        Ok(serde_json::from_value(self.rows("stacks", &[])?.into())?)
    }

    /// Checks how many calls of one of the API's functions were recorded as waits.
    pub fn expect_waits(&self, function: &str, count: u64) -> Result<()> {
        let rows = self.rows("waits", &[])?;
        let own = rows.iter().filter(|row| row["function"] == function);
        expect_equal(own.filter_map(|row| row["count"].as_u64()).sum(), count)
            .with_context(|| format!("{rows:?}"))
    }

    /// Checks how often a kernel ran from each path. A path has those of `functions` that were on
    /// the stack, outermost first.
    pub fn expect_paths(
        &self,
        kernel: &str,
        functions: &[&str],
        expected: &[(&str, usize)],
    ) -> Result<()> {
        let mut found = BTreeMap::<String, usize>::new();
        for row in self.stacks()?.iter().filter(|row| row.kernel == kernel) {
            let names = row.frames.iter().map(|frame| frame.function.as_str());
            let path = Vec::from_iter(names.filter(|name| functions.contains(name)));
            *found.entry(path.join(" > ")).or_default() += row.count;
        }
        expect_equal(found, expected.iter().map(|&(path, count)| (path.into(), count)).collect())
    }
}

/// Checks the scenario `nested_calls`, which has native stacks only when they are asked for.
pub fn check_native_stacks(program: &Program) -> Result<()> {
    let expected = [
        ("main > nested_calls > inner", 1),
        ("main > nested_calls > outer > inner", 2),
        ("on_thread > inner", 4),
        ("at_exit > inner", 8),
    ];
    let outcome = program.record(&["--stacks", "native"])?;
    outcome.expect_paths("work", &C_FUNCTIONS, &expected)?;
    let is_ours = |frame: &StackFrame| frame.function.contains("gpulap");
    ensure!(
        !outcome.stacks()?.iter().flat_map(|row| &row.frames).any(is_ours),
        "gpulap is on the stack"
    );
    program.record(&[])?.expect_paths("work", &C_FUNCTIONS, &[("", 15)])
}

fn script() -> PathBuf {
    workspace_root().join("tests/harness/python/launching.py")
}

/// `launching.py` with these arguments, in the environment of another command.
pub fn python_program(python: impl AsRef<OsStr>, arguments: &[&OsStr], like: &Command) -> Program {
    let mut command = Command::new(python);
    command.arg("-B").arg(script()).args(arguments);
    command.envs(like.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Program(command)
}

/// Checks that each launch of a [`python_program`] has the frames that Python itself saw.
pub fn check_python_stacks(program: &Program, flags: &[&str]) -> Result<Outcome> {
    type Counts = BTreeMap<Vec<(String, u32)>, usize>;
    let outcome = program.record(flags)?;
    let mut expected = Counts::new();
    for line in outcome.finished.stdout.lines().filter(|line| line.starts_with("[[")) {
        let frames: Vec<_> = serde_json::from_str(line)?;
        *expected.entry(if frames.len() > MAX_DEPTH { Vec::new() } else { frames }).or_default() +=
            1;
    }
    ensure!(expected.len() > 30, "the program has printed only {expected:?}");

    let mut found = Counts::new();
    for row in outcome.stacks()?.into_iter().filter(|row| row.kernel.contains("work")) {
        let is_truncated = row.frames.first().is_some_and(|frame| frame.function == "(truncated)");
        let own =
            row.frames.into_iter().filter(|frame| frame.file == Some(script()) && !is_truncated);
        let own = Vec::from_iter(own.map(|frame| (frame.function, frame.line.unwrap_or(0))));
        ensure!(is_truncated || !own.is_empty(), "{} launches have no stack", row.count);
        *found.entry(own).or_default() += row.count;
    }
    expect_equal(found, expected).map(|()| outcome)
}

/// Checks the same among native frames, on the back end `library`. C code that calls Python, and
/// C code that Python calls, must each be in its place.
pub fn check_mixed_stacks(program: &Program) -> Result<()> {
    let outcome = check_python_stacks(program, &["--stacks", "all"])?;
    let rows = outcome.stacks()?;
    let position =
        |row: &StackRow, name: &str| row.frames.iter().rposition(|it| it.function == name);
    let sorting = rows.iter().find(|row| position(row, "key").is_some() && row.kernel == "work");
    let order = ["Py_BytesMain", "main", "in_every_way", "key", "launch_and_wait"]
        .map(|name| sorting.and_then(|row| position(row, name)));
    let [Some(_), _, Some(caller), Some(key), ..] = order else {
        bail!("frames are missing in {sorting:#?}");
    };
    // Between those two, `sorted` runs in C.
    ensure!(order.is_sorted() && key > caller + 1, "frames are out of order in {sorting:#?}");
    Ok(())
}
