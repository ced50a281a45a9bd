//! `gpulap explain`. The counters and samples are those that `kernels/strided.c` lists.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gpulap_cuda_tests::Mocks;
use gpulap_harness::{Program, cases, expect_equal};
use serde_json::{Value, json};

use crate::capture::Captured;

cases![strided_loads, at_its_floor, no_privilege, of_a_capture];

const LAUNCH: [&str; 4] =
    ["--groups=1024", "--block=256", "--input=262144xf32=1.5", "--input=262144xf32"];

/// The byte of a cubin's header that names its architecture.
const ARCHITECTURE: usize = 48;

fn command(mocks: &Mocks, kernel: &Path, flags: &[&str]) -> Program {
    let mut gpulap = mocks.gpulap(&["explain", "--format=json"]);
    gpulap.arg(kernel).args(flags);
    Program(gpulap)
}

fn explain(mut command: Program) -> Result<Value> {
    Ok(serde_json::from_str(&command.run()?.succeeded()?.stdout)?)
}

/// Every field that `expected` has must be the same. Others are left alone.
fn expect_fields(found: &Value, expected: Value) -> Result<()> {
    for (name, value) in expected.as_object().context("the fields are not an object")? {
        expect_equal((name, found.get(name)), (name, Some(value)))?;
    }
    Ok(())
}

/// These fields of each row.
fn columns(rows: &Value, fields: &[&str]) -> Value {
    let rows = rows.as_array().into_iter().flatten();
    rows.map(|row| fields.iter().map(|field| row[*field].clone()).collect::<Value>()).collect()
}

/// With a cold cache, the kernel that evicts it is sampled too.
fn strided_loads(mocks: &Mocks) -> Result<()> {
    // Instructions and lines are read only from a cubin of a known architecture.
    let cubin = mocks.cubin("strided", "original")?;
    let mut bytes = fs::read(&cubin)?;
    bytes[ARCHITECTURE] = 80;
    fs::write(&cubin, bytes)?;
    let report = explain(command(mocks, &cubin, &[&LAUNCH[..], &["--mode=rotate"]].concat()))?;

    let expected = json!({
        "time_ns": 40_960, "floor_ns": 8192, "at_floor": false, "bound": "memory",
        "line_times": "samples", "warnings": [],
    });
    expect_fields(&report, expected)?;
    let counts = json!({
        "invocations": 262_144, "loaded_bytes": 1_048_576, "stored_bytes": 1_048_576,
        "dram_bytes": 2_097_152, "flops": 262_144, "atomics": 0, "active_lanes": 32.0,
    });
    expect_fields(&report["counts"], counts)?;
    let limits = columns(&report["limits"], &["resource", "amount", "floor_ns"]);
    expect_equal(limits, json!([["memory", 2_097_152, 8192], ["f32", 262_144, 256]]))?;
    // A peak's time takes in a timestamp's 100 ns.
    for (name, rate) in [("bytes_per_second", 256e9), ("flops_per_second", 1024e9)] {
        let peak = report["peak"][name].as_f64().context("a peak is missing")?;
        ensure!((peak / rate - 1.0).abs() < 1e-4, "{name} is {peak}, and not {rate}");
    }

    // The load is to blame, although most samples are on the line that uses its result.
    let findings = columns(&report["findings"], &["kind", "file", "line", "gain_is_bound"]);
    expect_equal(findings, json!([["uncoalesced", "/mock/strided.cu", 11, true]]))?;
    let text = report["findings"][0]["text"].to_string();
    ensure!(text.contains("loads use only 4 of the 32 bytes"), "{text}");
    let lines = json!([
        [10, 0.125, {"wait": 1.0}],
        [11, 0.125, {"lg_throttle": 1.0}],
        [12, 0.75, {"long_scoreboard": 0.75, "drain": 0.25}],
    ]);
    expect_equal(columns(&report["lines"], &["line", "time_share", "stalls"]), lines)
}

/// The loads are just as strided, but there is nothing to gain. This cubin has no lines.
fn at_its_floor(mocks: &Mocks) -> Result<()> {
    let report = explain(command(mocks, &mocks.cubin("strided", "at_floor")?, &LAUNCH))?;
    let expected = json!({
        "time_ns": 11_000, "launch_ns": 2000, "floor_ns": 8192, "at_floor": true,
        "bound": "memory", "findings": [], "warnings": [],
    });
    expect_fields(&report, expected)?;
    let instructions = json!([[null, 0.125], [null, 0.125], [null, 0.5625], [null, 0.1875]]);
    expect_equal(columns(&report["lines"], &["line", "time_share"]), instructions)?;
    let busiest = report["lines"][2]["function"].to_string();
    ensure!(busiest.contains("instruction 0x0020"), "{busiest}");
    Ok(())
}

fn no_privilege(mocks: &Mocks) -> Result<()> {
    let cubin = mocks.cubin("strided", "original")?;
    let report = explain(command(mocks, &cubin, &LAUNCH).pretending("no_privilege"))?;
    let expected = json!({
        "time_ns": 40_960, "registers": 32, "scratch_bytes": 0, "floor_ns": null,
        "at_floor": false, "lines": [], "findings": [],
    });
    expect_fields(&report, expected)?;
    expect_fields(&report["workgroups"], json!({"count": 1024, "concurrent": 32, "waves": 32.0}))?;
    let counts = json!({
        "loaded_bytes": null, "stored_bytes": null, "dram_bytes": null, "flops": null,
        "atomics": null, "active_lanes": null,
    });
    expect_fields(&report["counts"], counts)?;
    let warnings = report["warnings"].to_string();
    ensure!(warnings.contains("NVreg_RestrictProfilingToAdminUsers=0"), "{warnings}");
    Ok(())
}

/// Its 16 blocks are an eighth of those that fit. Its symbol is mangled, as are its samples'.
fn of_a_capture(mocks: &Mocks) -> Result<()> {
    let captured = Captured::new(mocks, "1")?;
    let report = explain(command(mocks, &captured.path, &[]))?;
    let expected = json!({
        "kernel": "gather(int, Table const*, float*)", "time_ns": 200_000, "warnings": [],
    });
    expect_fields(&report, expected)?;
    expect_fields(&report["workgroups"], json!({"count": 16, "waves": 0.125}))?;
    expect_equal(columns(&report["findings"], &["kind"]), json!([["small_grid"]]))?;
    expect_equal(columns(&report["lines"], &["time_share"]), json!([[1.0]]))
}
