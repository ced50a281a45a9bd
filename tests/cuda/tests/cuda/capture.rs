//! Capturing a launch, replaying it, and judging edits of it. The kernel is `kernels/gather.c`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gpulap_cuda_tests::Mocks;
use gpulap_harness::{Finished, Program, cases, expect_equal, expect_said, pass_program};
use serde_json::{Value, json};
use tempfile::TempDir;

cases![
    all_that_is_reached_is_saved,
    what_an_output_held_is_not_saved,
    replays_at_other_addresses,
    right_edits,
    wrong_edits
];

pub const EXACT: &str = "it replays exactly as in the program";

pub struct Captured {
    pub finished: Finished,
    pub path: PathBuf,
    pub folder: TempDir,
}

impl Captured {
    /// Captures a launch of `steady_gather`, whose own result must stay right.
    pub fn new(mocks: &Mocks, nth: &str) -> Result<Self> {
        let cubin = mocks.cubin("gather", "original")?;
        let program = Program::new(mocks, "steady_gather").variable("CUBIN", cubin);
        let captured = Self::of(mocks, &program, &["--kernel=gather*", "--nth", nth])?;
        ensure!(captured.finished.stdout == "right\n", "{:?}", captured.finished);
        Ok(captured)
    }

    pub fn of(mocks: &Mocks, program: &Program, flags: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("gather.lapcap");
        let mut gpulap = mocks.gpulap(&["capture", "-o"]);
        pass_program(gpulap.arg(&path).args(flags), &program.0);
        Ok(Self { finished: Program(gpulap).run()?, path, folder })
    }

    /// Runs a command of gpulap's on the capture.
    pub fn gpulap(&self, mocks: &Mocks, command: &str, flags: &[&str]) -> Result<Finished> {
        let mut gpulap = mocks.gpulap(&[command]);
        gpulap.arg(&self.path).args(flags).current_dir(&self.folder);
        Program(gpulap).run()
    }

    /// These fields of each edit in the report of `gpulap bench`.
    fn judge(&self, mocks: &Mocks, edits: &[&str], fields: [&str; 2]) -> Result<Value> {
        let mut gpulap = mocks.gpulap(&["bench", "--format=json", "--max-time=60s"]);
        gpulap.arg(&self.path).arg("--against");
        for edit in edits {
            gpulap.arg(mocks.cubin("gather", edit)?);
        }
        let Finished { stdout, stderr, .. } = Program(gpulap).run()?;
        let report: Value = serde_json::from_str(&stdout).context(stderr)?;
        let variants = report["variants"].as_array().context("the report has no variants")?;
        Ok(variants[1..].iter().map(|variant| json!(fields.map(|it| &variant[it]))).collect())
    }
}

/// The values are reached only through the table, and the factor only by its name.
fn all_that_is_reached_is_saved(mocks: &Mocks) -> Result<()> {
    let captured = Captured::new(mocks, "1")?;
    expect_said(&captured.finished, EXACT)?;
    let manifest = fs::read_to_string(captured.path.join("capture.toml"))?;
    let counts = ["[[memory]]", "[memory.after]", "global = \"factor\""]
        .map(|it| manifest.matches(it).count());
    ensure!(counts == [4, 1, 1], "{manifest}");
    Ok(())
}

fn what_an_output_held_is_not_saved(mocks: &Mocks) -> Result<()> {
    const TENSOR_BYTES: u64 = 2 * (256 << 10);
    let program = Program::new(mocks, "steady_gather").variable("STALE", "1");
    let program = program.variable("CUBIN", mocks.cubin("gather", "original")?);
    let captured = Captured::of(mocks, &program, &["--kernel=gather*"])?;
    expect_said(&captured.finished, EXACT)?;
    let files = fs::read_dir(captured.path.join("memory"))?;
    let bytes = files.map(|file| Ok(file?.metadata()?.len())).sum::<Result<u64>>()?;
    ensure!(bytes < TENSOR_BYTES * 11 / 10, "its memory has {bytes} bytes");
    let found = captured.judge(mocks, &["original", "idle"], ["outputs_match", "reason"])?;
    expect_equal(found, json!([[true, null], [false, "differs"]]))
}

fn replays_at_other_addresses(mocks: &Mocks) -> Result<()> {
    let captured = Captured::new(mocks, "1")?;
    let mut gpulap = mocks.gpulap(&["run"]);
    gpulap.arg(&captured.path);
    let finished = Program(gpulap).pretending("no_placing").run()?.succeeded()?;
    expect_said(&finished, "the outputs match the program's")
}

/// The mock's clock is simulated, so these verdicts do not depend on the machine.
fn right_edits(mocks: &Mocks) -> Result<()> {
    let fields = ["outputs_match", "verdict"];
    let found = Captured::new(mocks, "1")?.judge(mocks, &["faster", "slower"], fields)?;
    expect_equal(found, json!([[true, "faster"], [true, "slower"]]))
}

/// At the last launch the output holds the answer already, and no value is negative.
fn wrong_edits(mocks: &Mocks) -> Result<()> {
    let edits = [
        ("off_by_one", "differs"),
        ("idle", "unwritten"),
        ("without_negatives", "other_inputs"),
        ("tiring", "repeat"),
        ("stray", "out_of_bounds"),
        ("faulting", "fault"),
    ];
    let found =
        Captured::new(mocks, "3")?.judge(mocks, &edits.map(|it| it.0), ["verdict", "reason"])?;
    expect_equal(found, json!(edits.map(|(_, reason)| ["wrong", reason])))
}
