//! Call stacks, waits and pauses.

use anyhow::Result;
use gpulap_harness::{
    Program, Scenarios, cases, check_mixed_stacks, check_native_stacks, check_pauses,
    check_python_stacks, expect_equal, python_program,
};
use gpulap_hsa_tests::Simulator;

cases![native, python, copies, waits, pauses];

fn native(simulator: &Simulator) -> Result<()> {
    check_native_stacks(&Program::new(simulator, "nested_calls"))
}

fn python(simulator: &Simulator) -> Result<()> {
    let launcher = simulator.launcher();
    let program = python_program(
        "python3",
        &["library".as_ref(), launcher.as_ref()],
        &simulator.scenario(""),
    );
    check_python_stacks(&program, &[])?;
    check_mixed_stacks(&program)
}

fn copies(simulator: &Simulator) -> Result<()> {
    let outcome = Program::new(simulator, "copies").record(&["--stacks=native", "--data=all"])?;
    let rows = outcome.stacks()?;
    let own = rows.iter().filter(|row| row.frames.iter().any(|frame| frame.function == "copies"));
    expect_equal(own.count(), rows.len().max(1))
}

fn waits(simulator: &Simulator) -> Result<()> {
    Program::new(simulator, "nested_calls")
        .record(&[])?
        .expect_waits("hsa_signal_wait_scacquire", 15)
}

fn pauses(simulator: &Simulator) -> Result<()> {
    check_pauses(simulator.scenario("server"))
}
