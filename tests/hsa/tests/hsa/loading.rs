//! Getting the probe into a program, beside other tools, and the example of a tool of one's own.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use gpulap_harness::{PRODUCTS, Program, cargo, cases, expect_equal, expect_said};
use gpulap_hsa_tests::Simulator;

use crate::options::TWO_KERNELS;

cases![
    beside_rocprofiler_sdk,
    beside_the_users_tool,
    cache_path_with_odd_characters,
    example_tool,
    beside_the_example_tool,
    counters_example,
    a_tool_sets_the_exit_wait,
    ranges_are_labels,
];

const SLOWEST: &str = "slowest: long took 3000 ns";

static EXAMPLES: LazyLock<PathBuf> = LazyLock::new(|| {
    let built =
        cargo().args(["build", "--workspace", "--example=slowest", "--example=counters"]).status();
    assert!(built.is_ok_and(|status| status.success()), "the examples build");
    PRODUCTS.folder().join("examples")
});

fn with_example(simulator: &Simulator, scenario: &str, example: &str) -> Program {
    let library = EXAMPLES.join(format!("lib{example}.so"));
    Program::new(simulator, scenario).variable("HSA_TOOLS_LIB", library)
}

fn beside_rocprofiler_sdk(simulator: &Simulator) -> Result<()> {
    let program = Program::new(simulator, "two_kernels").pretending("rocprofiler_sdk");
    program.record(&[])?.expect_exactly(&TWO_KERNELS)
}

fn beside_the_users_tool(simulator: &Simulator) -> Result<()> {
    let list = format!("no-such-tool.so \"{}\"", simulator.neighbour().display());
    let program = Program::new(simulator, "two_kernels").variable("HSA_TOOLS_LIB", list);
    let outcome = program.record(&[])?;
    expect_said(&outcome.finished, "neighbour: 1 queue and 2 executables")?;
    outcome.expect_exactly(&TWO_KERNELS)
}

fn cache_path_with_odd_characters(simulator: &Simulator) -> Result<()> {
    let cache = tempfile::Builder::new().prefix(r#"a "quoted" back\slash "#).tempdir()?;
    let program = Program::new(simulator, "two_kernels").variable("XDG_CACHE_HOME", cache.path());
    program.record(&[])?.expect_exactly(&TWO_KERNELS)?;
    ensure!(fs::read_dir(cache.path().join("gpulap"))?.count() > 0, "another cache was used");
    Ok(())
}

fn example_tool(simulator: &Simulator) -> Result<()> {
    let mut program = with_example(simulator, "two_kernels", "slowest");
    expect_equal(program.run()?.succeeded()?.stderr.trim_end(), SLOWEST)
}

/// Both want to intercept the one queue.
fn beside_the_example_tool(simulator: &Simulator) -> Result<()> {
    let program = with_example(simulator, "two_kernels", "slowest");
    let outcome = program.record(&[])?;
    expect_said(&outcome.finished, SLOWEST)?;
    outcome.expect_exactly(&TWO_KERNELS)
}

/// It switches timing off after three dispatches, refuses to give up a busy queue, and then leaves.
fn counters_example(simulator: &Simulator) -> Result<()> {
    let finished = with_example(simulator, "counted_kernels", "counters").run()?.succeeded()?;
    let said = "counters: read those of counted\n".repeat(3) + "counters: 3 of 5 were timed\n";
    expect_equal(finished.stderr, said)
}

/// The program fails if shutting down gives up on a late dispatch after the default wait.
fn a_tool_sets_the_exit_wait(simulator: &Simulator) -> Result<()> {
    with_example(simulator, "shut_down_while_counting", "counters").run()?.succeeded().map(drop)
}

fn ranges_are_labels(simulator: &Simulator) -> Result<()> {
    let dispatches = Program::new(simulator, "ranges").record(&[])?.dispatches()?;
    let labels = Vec::from_iter(dispatches.iter().map(|dispatch| dispatch.label.as_str()));
    expect_equal(labels, vec!["step", "step > attention", "step", "step > attention", ""])
}

/// The system's real runtime comes with its headers.
pub fn without_a_gpu(simulator: &Simulator) -> Result<()> {
    let mut program = Program::new(simulator, "two_kernels");
    program.0.env_remove("LD_LIBRARY_PATH");
    let (plain, (recorded, _)) = (program.run()?, program.run_recorded(&[])?);
    expect_said(&plain, "hsa_init() failed with 0x")?;
    expect_equal((recorded.status, &recorded.stdout), (plain.status, &plain.stdout))?;
    let (own, ours) = recorded.stderr.split_once("gpulap: ").unwrap_or_default();
    expect_equal(own.trim_end(), plain.stderr.trim_end())?;
    ensure!(ours.contains("no HSA device was opened"), "gpulap said: {ours}");
    Ok(())
}
