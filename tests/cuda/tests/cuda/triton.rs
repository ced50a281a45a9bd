//! The whole loop on a Triton kernel. Triton is real, and only its cubins are the mock's.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use gpulap_cuda_tests::{Mocks, TRITON_PYTHON};
use gpulap_harness::{Finished, Program, cases, expect_equal, expect_said, missing, pass_program};
use serde_json::{Value, json};

use crate::capture::EXACT;

cases![from_capture_to_replacement];

struct Loop<'a> {
    mocks: &'a Mocks,
    python: PathBuf,
    folder: &'a Path,
}

impl Loop<'_> {
    fn gpulap(&self, line: &str) -> Command {
        let mut gpulap = self.mocks.gpulap(&Vec::from_iter(line.split(' ')));
        gpulap.current_dir(self.folder).env("PYTHONPATH", programs());
        gpulap
            .env("TRITON_CACHE_DIR", self.folder.join("cache"))
            .env("PYTHONDONTWRITEBYTECODE", "1");
        gpulap
    }

    fn run(&self, line: &str) -> Result<Finished> {
        Program(self.gpulap(line)).run()
    }

    /// Runs the program, whose second launch is on `count` elements.
    fn run_program(&self, line: &str, count: &str) -> Result<Finished> {
        let mut gpulap = self.gpulap(line);
        pass_program(
            &mut gpulap,
            Command::new(&self.python).arg(programs().join("steps.py")).arg(count),
        );
        Program(gpulap).run()
    }

    /// The name and verdict of each variant.
    fn verdicts(&self, line: &str) -> Result<Value> {
        let Finished { stdout, stderr, .. } = self.run(&format!("bench --format=json {line}"))?;
        let report: Value = serde_json::from_str(&stdout).context(stderr)?;
        let variants = report["variants"].as_array().context("the report has no variants")?;
        let judged = variants.iter().filter(|variant| variant["verdict"] != "baseline");
        let left_out = report["left_out"].as_array().into_iter().flatten();
        let left_out = left_out.map(|it| json!([it["name"], it["error"]]));
        Ok(judged.map(|it| json!([it["name"], it["verdict"]])).chain(left_out).collect())
    }
}

fn programs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("programs/triton")
}

/// One case does it all, because each process takes a second to import Triton.
fn from_capture_to_replacement(mocks: &Mocks) -> Result<()> {
    let python = env::var_os(TRITON_PYTHON).ok_or_else(|| {
        missing(format!("{TRITON_PYTHON} is not set; `cargo xtask test` installs Triton"))
    })?;
    let folder = tempfile::tempdir()?;
    let tools = Loop { mocks, python: python.into(), folder: folder.path() };

    let captured =
        tools.run_program("capture --kernel=step --count=2 -o step.lapcap", "4096")?.succeeded()?;
    expect_equal((&*captured.stdout, captured.stderr.matches(EXACT).count()), ("7.0 3.0\n", 2))?;
    let described = tools.run("run step-1.lapcap --describe")?.succeeded()?.stdout;
    let expected = [
        "Launched from steps.py:",
        "stride=1 BLOCK=128 num_warps=4",
        "y: *f32 = input0",
        "count: i32 = 1008",
    ];
    ensure!(expected.iter().all(|it| described.contains(it)), "{described}");

    expect_said(&tools.run("run step-1.lapcap --emit-source edit.py")?.succeeded()?, EXACT)?;
    let source = fs::read_to_string(folder.path().join("edit.py"))?;
    ensure!(source.contains(r#"triton.cdiv(meta["count"], meta["BLOCK"])"#), "{source}");
    let write = |name: &str, old: &str, new: &str| {
        ensure!(source.contains(old), "{source}");
        Ok(fs::write(folder.path().join(name), source.replacen(old, new, 1))?)
    };
    write("broken.py", "scaled(old, factor) +", "scaled(old, factor) + 1 +")?;
    write("typo.py", "tl.load(y + at", "tl.lode(y + at")?;
    write("larger.py", r#""BLOCK": 128"#, r#""BLOCK": 512"#)?;
    let everywhere = source.replace(r#""BLOCK": 128"#, r#""BLOCK": 512"#);
    fs::write(folder.path().join("everywhere.py"), everywhere)?;

    // A smaller block is right only if the grid has followed it.
    let swept = tools.verdicts("step-1.lapcap --sweep BLOCK=64,256")?;
    expect_equal(swept, json!([["BLOCK=256", "faster"], ["BLOCK=64", "slower"]]))?;
    let ranked = tools.run("bench step-1.lapcap --against edit.py --sweep BLOCK=32..512*2")?;
    let stdout = ranked.succeeded()?.stdout;
    let rows = stdout.lines().filter_map(|line| line.strip_prefix("edit.py BLOCK="));
    let blocks = Vec::from_iter(rows.filter_map(|row| row.split(' ').next()));
    expect_equal(blocks, vec!["512", "256", "128", "64", "32"])?;
    let command = "gpulap record --replace 'step-1.lapcap=edit.py?D=BLOCK=512' -- PROGRAM\n";
    ensure!(stdout.contains("measured again") && stdout.ends_with(command), "{stdout}");
    let judged = tools.verdicts("step-1.lapcap step-2.lapcap --against larger.py broken.py")?;
    expect_equal(judged, json!([["larger.py", "faster"], ["broken.py", "wrong"]]))?;
    let judged = tools.verdicts("step-1.lapcap --against everywhere.py")?;
    expect_equal(judged, json!([["everywhere.py", "faster"]]))?;
    let refused = tools.verdicts("step-1.lapcap --against typo.py edit.py?D=BLOK=64")?.to_string();
    ensure!(
        refused.contains("lode") && refused.contains("no constant BLOK; it has BLOCK"),
        "{refused}"
    );

    let manifest = fs::read_to_string(folder.path().join("step-1.lapcap/capture.toml"))?;
    let id = manifest
        .split("id = \"0x")
        .nth(1)
        .and_then(|rest| rest.split('"').next())
        .context("no id")?;
    let replaced =
        tools.run_program(&format!("record --replace {id:0>16}=broken.py?D=BLOCK=64"), "2048")?;
    expect_equal(&*replaced.succeeded()?.stdout, "10.0 4.0\n")?;
    // The edit is compiled for a count that is a multiple of 16, so the second launch is left alone.
    let partly = tools.run_program("record --replace step-1.lapcap=broken.py", "2001")?;
    expect_said(&partly, "needs count to be a multiple of 16")?;
    expect_equal((partly.status.code(), &*partly.stdout), (Some(125), "9.0 3.0\n"))
}
