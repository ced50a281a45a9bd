//! The computation of `programs/scenarios/steps.c`: captured from a pool and from graphs, judged on
//! several captures, and replaced.

use std::fs;

use anyhow::{Context, Result, ensure};
use gpulap_cuda_tests::Mocks;
use gpulap_harness::{Finished, Program, cases, expect_equal, expect_said};
use serde_json::{Value, json};

use crate::capture::{Captured, EXACT};

cases![
    a_node_has_the_inputs_of_its_launch,
    the_body_of_a_conditional_is_refused,
    a_node_keeps_the_stack_that_recorded_it,
    a_capture_reads_like_the_call,
    a_kernel_that_reads_past_its_inputs_keeps_their_room,
    an_edit_may_take_other_parameters,
    several_shapes_are_captured_and_judged_together,
    a_reports_arguments_capture_its_row,
    an_edit_replaces_the_kernel_however_it_is_launched,
    an_edit_that_does_not_fit_replaces_nothing
];

const GRAPHS: [&str; 9] = [
    "steps_recorded",
    "steps_cloned",
    "steps_updated",
    "steps_set",
    "steps_disabled",
    "steps_nested",
    "steps_with_branches",
    "steps_beside_a_conditional",
    "steps_allocating",
];

/// What each scenario prints.
const RESULT: &str = "1001 1001\n";

const BACKWARDS: &str = "args=arg3,arg2,input1,input0&block=50&groups=arg3/wx";

fn program(mocks: &Mocks, scenario: &str) -> Result<Program> {
    Ok(Program::new(mocks, scenario).variable("CUBIN", mocks.cubin("step", "original")?))
}

fn edit(mocks: &Mocks, name: &str) -> Result<String> {
    Ok(mocks.cubin("step", name)?.display().to_string())
}

/// Captures the fifth step. The program's own result must not change.
fn fifth(mocks: &Mocks, program: &Program) -> Result<Captured> {
    let captured = Captured::of(mocks, program, &["--kernel=step*", "--nth=5"])?;
    ensure!(captured.finished.stdout == RESULT, "{:?}", captured.finished);
    Ok(captured)
}

fn json_of(finished: Finished) -> Result<Value> {
    serde_json::from_str(&finished.stdout).context(finished.stderr)
}

fn a_node_has_the_inputs_of_its_launch(mocks: &Mocks) -> Result<()> {
    for scenario in GRAPHS {
        let captured = fifth(mocks, &program(mocks, scenario)?).context(scenario)?;
        expect_said(&captured.finished, EXACT).context(scenario)?;
        let outputs = captured.gpulap(mocks, "run", &[])?.succeeded()?.stdout;
        ensure!(outputs.starts_with("0=1000xf32=250"), "{scenario}: {outputs}");
    }
    Ok(())
}

fn the_body_of_a_conditional_is_refused(mocks: &Mocks) -> Result<()> {
    let captured = fifth(mocks, &program(mocks, "steps_in_a_conditional")?)?;
    expect_equal((captured.finished.status.code(), captured.path.exists()), (Some(125), false))?;
    expect_said(&captured.finished, "in the body of a CUDA graph's conditional node")
}

fn a_node_keeps_the_stack_that_recorded_it(mocks: &Mocks) -> Result<()> {
    let captured = fifth(mocks, &program(mocks, "steps_recorded")?)?;
    let manifest = fs::read_to_string(captured.path.join("capture.toml"))?;
    ensure!(manifest.contains("record_middle") && !manifest.contains("run_rounds"), "{manifest}");
    Ok(())
}

/// The pool has 3 MiB, and a stale pointer into `x`.
fn a_capture_reads_like_the_call(mocks: &Mocks) -> Result<()> {
    let captured = fifth(mocks, &program(mocks, "steps_on_a_stream")?)?;
    let described = captured.gpulap(mocks, "run", &["--describe"])?.succeeded()?.stdout;
    let words = Vec::from_iter(described.split_whitespace()).join(" ");
    let expected = [
        "arg0: *f32 = input0 arg1: *const f32 = input1 arg2: f32 = 3.0 arg3: i32 = 1000",
        "0 arg0 parameter f32 1000 4000 changed 1 arg1 parameter f32 1000 4000 needed",
    ];
    ensure!(expected.iter().all(|it| words.contains(it)), "{described}");
    let manifest = fs::read_to_string(captured.path.join("capture.toml"))?;
    let sizes =
        Vec::from_iter(manifest.split("[[memory]]\n").skip(1).filter_map(|it| it.lines().next()));
    expect_equal(sizes, vec!["bytes = 4000"; 2])
}

fn a_kernel_that_reads_past_its_inputs_keeps_their_room(mocks: &Mocks) -> Result<()> {
    let program =
        Program::new(mocks, "steps_on_a_stream").variable("CUBIN", edit(mocks, "peeking")?);
    let captured = fifth(mocks, &program)?;
    expect_said(&captured.finished, EXACT)?;
    let files = fs::read_dir(captured.path.join("memory"))?;
    let bytes = files.map(|file| Ok(file?.metadata()?.len())).sum::<Result<u64>>()?;
    ensure!(bytes < 32 << 10, "the pool has travelled: {bytes} bytes");
    let judged = captured.gpulap(
        mocks,
        "bench",
        &["--format=json", "--against", &edit(mocks, "original")?],
    )?;
    expect_equal(&json_of(judged)?["variants"][1]["outputs_match"], &json!(true))
}

fn an_edit_may_take_other_parameters(mocks: &Mocks) -> Result<()> {
    let captured = fifth(mocks, &program(mocks, "steps_on_a_stream")?)?;
    let file = edit(mocks, "reordered")?;
    let mapped = format!("{file}?{BACKWARDS}");
    // A constant is right only for the captured factor.
    let fixed = mapped.replace("arg2", "3.0");
    let report = json_of(captured.gpulap(
        mocks,
        "bench",
        &["--format=json", "--against", &mapped, &fixed, &file],
    )?)?;
    let verdicts =
        [1, 2].map(|it| ["verdict", "reason"].map(|field| &report["variants"][it][field]));
    expect_equal(json!(verdicts), json!([["faster", null], ["wrong", "other_inputs"]]))?;
    let refusal = report["left_out"][0]["error"].to_string();
    ensure!(refusal.contains("[8, 4, 8, 8] bytes") && refusal.contains("args="), "{refusal}");
    Ok(())
}

fn several_shapes_are_captured_and_judged_together(mocks: &Mocks) -> Result<()> {
    let flags = ["--kernel=step*", "--groups=10", "--groups=30", "--kernel=s*", "--kernel=none"];
    let captured = Captured::of(mocks, &program(mocks, "steps_on_a_stream")?, &flags)?;
    expect_equal(captured.finished.stderr.matches(EXACT).count(), 3)?;
    expect_said(
        &captured.finished,
        "not everything was captured: no kernel that matches \"none\" ran",
    )?;

    let mut gpulap =
        mocks.gpulap(&["bench", "--format=json", "gather-1.lapcap", "gather-2.lapcap"]);
    let faster = edit(mocks, "faster")?;
    gpulap.arg("--against").args([&faster, &edit(mocks, "narrow")?]);
    gpulap.current_dir(&captured.folder);
    let finished = Program(gpulap).run()?;
    expect_equal(finished.status.code(), Some(1))?;
    let report = json_of(finished)?;
    let verdicts =
        [0, 1].map(|it| ["verdict", "wrong_on"].map(|field| &report["variants"][it][field]));
    expect_equal(json!(verdicts), json!([["faster", []], ["wrong", ["gather-2.lapcap"]]]))?;
    let replace = format!("gather-1.lapcap={faster}");
    expect_equal(&report["best"], &json!({"name": faster, "replace": replace}))?;
    expect_equal(&report["captures"][0]["variants"][2]["verdict"], &json!("faster"))
}

fn kernels(program: &Program, flags: &[&str]) -> Result<(Finished, Value)> {
    let (finished, recording) = program.run_recorded(flags)?;
    let mut report = gpulap_harness::PRODUCTS.command("gpulap");
    report.args(["report", "--format=json", "--split"]).arg(recording.path());
    Ok((finished, json_of(Program(report).run()?)?["kernels"].take()))
}

fn a_reports_arguments_capture_its_row(mocks: &Mocks) -> Result<()> {
    let program = program(mocks, "steps_on_a_stream")?;
    let (_, rows) = kernels(&program, &[])?;
    let arguments: Vec<String> = serde_json::from_value(rows[1]["capture_args"].clone())?;
    let captured =
        Captured::of(mocks, &program, &Vec::from_iter(arguments.iter().map(|it| &**it)))?;
    let described = captured.gpulap(mocks, "run", &["--describe"])?.succeeded()?.stdout;
    ensure!(rows[1]["groups_x"] == 30 && described.contains("a grid of 30x1x1"), "{described}");
    Ok(())
}

fn id_of(mocks: &Mocks) -> Result<String> {
    let (_, rows) = kernels(&program(mocks, "steps_recorded")?, &[])?;
    Ok(rows[0]["id"].as_str().context("the kernel has no id")?.into())
}

fn an_edit_replaces_the_kernel_however_it_is_launched(mocks: &Mocks) -> Result<()> {
    let id = id_of(mocks)?;
    let plus_one = format!("--replace={id}={}", edit(mocks, "plus_one")?);
    let reordered = format!(
        "--replace={id}={}?args=arg3*1,arg2,arg1,arg0&block=50&groups=arg3/wx",
        edit(mocks, "reordered")?
    );
    for scenario in GRAPHS.into_iter().chain(["steps_on_a_stream", "steps_in_a_conditional"]) {
        let program = program(mocks, scenario)?;
        for (flag, result) in [(&plus_one, "1426 1426\n"), (&reordered, RESULT)] {
            let (finished, rows) = kernels(&program, &[flag]).context(scenario)?;
            let found = json!([
                finished.succeeded()?.stdout,
                rows[0]["replaced_id"],
                rows[0]["count"],
                rows[0]["median_ns"]
            ]);
            expect_equal(found, json!([result, id, 6, 100_000])).context(scenario)?;
        }
    }
    Ok(())
}

fn an_edit_that_does_not_fit_replaces_nothing(mocks: &Mocks) -> Result<()> {
    let flag = format!("--replace={}={}", id_of(mocks)?, edit(mocks, "reordered")?);
    for scenario in ["steps_on_a_stream", "steps_recorded"] {
        let (finished, rows) = kernels(&program(mocks, scenario)?, &[&flag])?;
        expect_said(&finished, "did not replace")?;
        let found = json!([finished.status.code(), finished.stdout, rows[0]["replaced_id"]]);
        expect_equal(found, json!([125, RESULT, null]))?;
    }
    Ok(())
}
