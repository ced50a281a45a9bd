//! `gpulap record`, and what `gpulap report` says of the result.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tempfile::TempDir;

use crate::{Products, output};

const REPORT_LIMIT: Duration = Duration::from_secs(120);

/// A recording, which may not have been made yet.
pub struct Recording {
    products: Products,
    path: PathBuf,
    _temporary: Option<TempDir>,
}

/// `report --format json`.
#[derive(Debug, Deserialize, Serialize)]
#[expect(missing_docs, reason = "docs/commands.md describes the fields")]
pub struct Summary {
    pub complete: bool,
    pub timing: String,
    pub dispatches: u64,
    pub untimed: u64,
    pub dropped: u64,
    pub busy_ns: u64,
    pub span_ns: u64,
    pub warnings: Vec<String>,
    pub kernels: Vec<KernelRow>,
    #[serde(flatten)]
    pub more: Map<String, Value>,
}

/// One of a [`Summary`]'s kernels.
#[derive(Debug, Deserialize, Serialize)]
#[expect(missing_docs, reason = "docs/commands.md describes the fields")]
pub struct KernelRow {
    pub name: String,
    pub id: String,
    pub count: u64,
    pub total_ns: Option<u64>,
    pub median_ns: Option<u64>,
    pub min_ns: Option<u64>,
    pub max_ns: Option<u64>,
    #[serde(flatten)]
    pub more: Map<String, Value>,
}

/// A row of `report --view dispatches --format csv`.
#[derive(Debug, Deserialize)]
#[expect(missing_docs, reason = "docs/commands.md describes the fields")]
pub struct Dispatch {
    pub pid: u32,
    pub device: String,
    pub queue: String,
    pub kernel: String,
    pub start_ns: Option<i64>,
    pub duration_ns: Option<i64>,
    pub groups_x: Option<u32>,
    pub groups_y: Option<u32>,
    pub groups_z: Option<u32>,
    pub push_constants: String,
    pub untimed_reason: String,
    pub sampled: bool,
    pub submission: u64,
    pub label: String,
}

impl Recording {
    /// Reserves a temporary place for one.
    pub fn new(products: &Products) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("run.lap");
        Ok(Self { products: products.clone(), path, _temporary: Some(folder) })
    }

    /// One that stays.
    pub fn at(products: &Products, path: PathBuf) -> Self {
        Self { products: products.clone(), path, _temporary: None }
    }

    /// The recording's own folder, which `record` makes.
    pub fn path(&self) -> PathBuf {
        self.path.clone()
    }

    /// The command that records a program, with its arguments and variables.
    pub fn record(&self, flags: &[impl AsRef<str>], program: &Command) -> Command {
        let mut gpulap = self.products.command("gpulap");
        gpulap.args(["record", "-o"]).arg(self.path()).args(flags.iter().map(AsRef::as_ref));
        pass_program(&mut gpulap, program);
        gpulap
    }

    /// One of gpulap's commands, with this recording as its argument.
    pub fn command(&self, name: &str) -> Command {
        let mut gpulap = self.products.command("gpulap");
        gpulap.arg(name).arg(self.path());
        gpulap
    }

    /// What `report` prints with these flags.
    pub fn report(&self, flags: &[&str]) -> Result<String> {
        Ok(output(self.command("report").args(flags), REPORT_LIMIT)?.stdout)
    }

    /// The report as JSON.
    pub fn json<T: DeserializeOwned>(&self, flags: &[&str]) -> Result<T> {
        let text = self.report(&[flags, &["--format", "json"]].concat())?;
        serde_json::from_str(&text).with_context(|| format!("unexpected report: {text}"))
    }

    /// The rows of a view as CSV.
    pub fn csv<T: DeserializeOwned>(&self, view: &str) -> Result<Vec<T>> {
        let text = self.report(&["--view", view, "--format", "csv"])?;
        Ok(csv::Reader::from_reader(text.as_bytes()).deserialize().collect::<Result<_, _>>()?)
    }

    /// The default report.
    pub fn summary(&self) -> Result<Summary> {
        self.json(&[])
    }

    /// Its size on disk.
    pub fn bytes(&self) -> Result<u64> {
        fs::read_dir(self.path())?.map(|stream| Ok(stream?.metadata()?.len())).sum()
    }
}

impl Summary {
    /// How often each kernel ran.
    pub fn counts(&self) -> BTreeMap<&str, u64> {
        self.kernels.iter().map(|kernel| (kernel.name.as_str(), kernel.count)).collect()
    }

    /// The row with this name.
    pub fn kernel(&self, name: &str) -> Result<&KernelRow> {
        let row = self.kernels.iter().find(|kernel| kernel.name == name);
        row.with_context(|| format!("no kernel {name:?} among {:?}", self.counts()))
    }

    /// Checks that there were dispatches, and that the method timed every one.
    pub fn ensure_all_timed_by(&self, timing: &str) -> Result<()> {
        let Self { complete, dispatches, untimed, dropped, warnings, .. } = self;
        anyhow::ensure!(
            *complete && *dispatches > 0 && untimed + dropped == 0 && self.timing == timing,
            "expected a complete recording timed by {timing}, but complete is {complete}, timing \
             is {}, and of {dispatches} dispatches {untimed} are untimed and {dropped} dropped; \
             reasons: {:?}; warnings: {warnings:?}",
            self.timing,
            self.more.get("untimed_reasons").map(Value::to_string)
        );
        Ok(())
    }
}

impl Dispatch {
    /// Its grid, if that is known.
    pub fn groups(&self) -> Option<[u32; 3]> {
        Some([self.groups_x?, self.groups_y?, self.groups_z?])
    }

    /// When it ran, if it was timed.
    pub fn interval(&self) -> Option<std::ops::Range<i64>> {
        Some(self.start_ns?..self.start_ns? + self.duration_ns?)
    }
}

/// Ends a command line of gpulap's with a program, and gives it that one's variables.
pub fn pass_program(gpulap: &mut Command, program: &Command) {
    gpulap.arg("--").arg(program.get_program()).args(program.get_args());
    for (name, value) in program.get_envs() {
        match value {
            Some(value) => gpulap.env(name, value),
            None => gpulap.env_remove(name),
        };
    }
}
