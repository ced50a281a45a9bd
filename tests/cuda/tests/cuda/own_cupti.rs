//! Programs that use CUPTI themselves.

use anyhow::Result;
use gpulap_cuda_tests::Mocks;
use gpulap_harness::{Program, Scenarios, Servers, cases, expect_equal};

cases![
    own_profiler,
    pause_under_own_profiler,
    resume_under_own_profiler,
    names_freed,
    subscription_is_handed_over,
    subscription_is_taken
];

const WARNING: &[&str] = &["uses CUPTI itself"];

fn own_profiler(mocks: &Mocks) -> Result<()> {
    let outcome = Program::new(mocks, "own_profiler").record(&[])?;
    expect_equal(outcome.printed()?, vec![4])?;
    outcome.expect_kernels(&[("before", 3, 1000)])?;
    outcome.expect_warning(WARNING)
}

/// A pause must not switch off the records that the program has asked for.
fn pause_under_own_profiler(mocks: &Mocks) -> Result<()> {
    let mut servers = Servers::start(&mut mocks.scenario("profiling_server"), 1, &[])?;
    for command in ["pause", "resume"] {
        servers.switch(command, &[])?;
        servers.step()?;
    }
    expect_equal(servers.finish()?.1.lines().last(), Some("3 kernels"))
}

/// Our records would fill the program's buffers, so they stay off, and the report must say that.
fn resume_under_own_profiler(mocks: &Mocks) -> Result<()> {
    let servers = Servers::start(&mut mocks.scenario("profiling_server"), 1, &["--paused"])?;
    servers.switch("resume", &[])?;
    let warnings = servers.finish()?.0.summary()?.warnings;
    expect_equal(warnings.iter().filter(|it| it.contains("could not be resumed")).count(), 1)
}

fn names_freed(mocks: &Mocks) -> Result<()> {
    Program::new(mocks, "names_freed").record(&[])?.expect_kernels(&[("work", 3, 1000)])
}

/// The program gets both callbacks of each later launch, and we keep the times.
fn subscription_is_handed_over(mocks: &Mocks) -> Result<()> {
    for scenario in ["subscribes_later", "subscribes_in_the_newest_way"] {
        let outcome = Program::new(mocks, scenario).record(&["--stacks=native"])?;
        expect_equal(outcome.printed()?, vec![4])?;
        outcome.expect_kernels(&[("work", 5, 1000)])?;
        outcome.expect_paths("work", &[scenario], &[(scenario, 3), ("", 2)])?;
        outcome.expect_warning(WARNING)?;
    }
    Ok(())
}

fn subscription_is_taken(mocks: &Mocks) -> Result<()> {
    let outcome = Program::new(mocks, "subscribes_first").record(&["--counters", "memory"])?;
    outcome.expect_kernels(&[("work", 3, 1000)])?;
    outcome.expect_warning(WARNING)
}
