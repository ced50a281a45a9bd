//! Call stacks, waits and pauses.

use anyhow::Result;
use gpulap_cuda_tests::Mocks;
use gpulap_harness::{
    Program, Scenarios, cases, check_mixed_stacks, check_native_stacks, check_pauses,
    check_python_stacks, expect_equal, python_program,
};
use serde_json::json;

cases![
    native,
    python,
    graph_nodes,
    graph_labels,
    graph_without_known_nodes,
    waits,
    pauses,
    program_resumes,
    a_node_that_a_pause_overlaps_has_no_time
];

const GRAPH_FUNCTIONS: [&str; 4] = ["attention", "head", "instantiate", "replay"];

fn native(mocks: &Mocks) -> Result<()> {
    check_native_stacks(&Program::new(mocks, "nested_calls"))
}

fn python(mocks: &Mocks) -> Result<()> {
    let launcher = mocks.launcher();
    let program =
        python_program("python3", &["library".as_ref(), launcher.as_ref()], &mocks.scenario(""));
    check_python_stacks(&program, &[])?;
    check_mixed_stacks(&program)
}

/// A graph that was built during a pause has its stacks too.
fn graph_nodes(mocks: &Mocks) -> Result<()> {
    for flags in [&["--stacks=native"][..], &["--stacks=native", "--paused"]] {
        let outcome = Program::new(mocks, "captured_graph").record(flags)?;
        outcome.expect_paths("work", &GRAPH_FUNCTIONS, &[("attention", 10), ("head", 5)])?;
        outcome.expect_paths("fill", &GRAPH_FUNCTIONS, &[("attention", 5)])?;
        outcome.expect_paths("copy", &GRAPH_FUNCTIONS, &[("head", 10)])?;
    }
    Ok(())
}

fn graph_labels(mocks: &Mocks) -> Result<()> {
    let rows = Program::new(mocks, "captured_graph").record(&[])?.rows("labels", &[])?;
    let figures = rows.iter().map(|row| json!([row["path"], row["count"], row["dispatches"]]));
    expect_equal(
        Vec::from_iter(figures),
        vec![json!(["step", 1, 15]), json!(["step > attention", 5, 10])],
    )
}

fn graph_without_known_nodes(mocks: &Mocks) -> Result<()> {
    let outcome = Program::new(mocks, "graph").record(&["--stacks=native"])?;
    outcome.expect_paths("outer", &["graph"], &[("graph", 10)])
}

fn waits(mocks: &Mocks) -> Result<()> {
    Program::new(mocks, "nested_calls").record(&[])?.expect_waits("cuStreamSynchronize", 15)?;
    Program::new(mocks, "lazy_loading").record(&[])?.expect_waits("cuLaunchKernel", 1)
}

fn pauses(mocks: &Mocks) -> Result<()> {
    check_pauses(mocks.scenario("server"))
}

fn program_resumes(mocks: &Mocks) -> Result<()> {
    let program = Program::new(mocks, "profiled_stretches");
    program.record(&["--paused"])?.expect_exactly(&[("work", 0b01010, 1000)])?;
    program.record(&[])?.expect_exactly(&[("work", 0b11111, 1000)])
}

fn a_node_that_a_pause_overlaps_has_no_time(mocks: &Mocks) -> Result<()> {
    let outcome = Program::new(mocks, "paused_during_a_graph").record(&["--paused"])?;
    outcome.expect_untimed("paused", 1)?;
    let times = [outcome.summary.kernel("work")?.max_ns, outcome.summary.kernel("late")?.max_ns];
    expect_equal(times, [Some(1000), None])
}
