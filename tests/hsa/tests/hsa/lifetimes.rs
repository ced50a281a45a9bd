//! The ends of queues, executables, the runtime and the process.

use anyhow::{Context, Result, ensure};
use gpulap_harness::{Outcome, Program, cases, expect_equal, expect_said};
use gpulap_hsa_tests::Simulator;

cases![
    destroyed_in_flight,
    ended_while_stuck,
    destroyed_as_packets_arrive,
    each_way_to_exit,
    opened_twice,
    address_reused,
    killed,
    killed_while_stuck,
];

fn destroyed_in_flight(simulator: &Simulator) -> Result<()> {
    let outcome = Program::new(simulator, "destroyed_in_flight").record(&[])?;
    outcome.expect_exactly(&[("in_flight", 4, 20_000_000), ("afterwards", 3, 7000)])?;
    expect_equal(outcome.rows("queues", &[])?.len(), 2)
}

fn ended_while_stuck(simulator: &Simulator) -> Result<()> {
    for scenario in ["destroyed_while_stuck", "exit_while_stuck"] {
        let outcome = Program::new(simulator, scenario).record(&[])?;
        expect_equal(outcome.summary.counts(), [("finished", 3), ("stuck", 2)].into())?;
        expect_equal(outcome.summary.kernel("stuck")?.max_ns, None)?;
        outcome.expect_untimed("unfinished", 2).context(scenario)?;
    }
    Ok(())
}

fn destroyed_as_packets_arrive(simulator: &Simulator) -> Result<()> {
    let program = Program::new(simulator, "destroyed_before_the_doorbell");
    program.pretending("late_packets").record(&[])?.expect_untimed("unfinished", 2)
}

fn each_way_to_exit(simulator: &Simulator) -> Result<()> {
    for scenario in ["exit_without_shut_down", "shut_down_at_exit", "forked"] {
        let outcome = Program::new(simulator, scenario).record(&[])?;
        outcome.expect_exactly(&[("last", 3, 7000)]).context(scenario)?;
    }
    Ok(())
}

fn opened_twice(simulator: &Simulator) -> Result<()> {
    let outcome = Program::new(simulator, "opened_twice").record(&[])?;
    outcome.expect_exactly(&[("before", 3, 7000), ("after", 3, 7000)])
}

fn address_reused(simulator: &Simulator) -> Result<()> {
    let outcome = Program::new(simulator, "address_reused").record(&[])?;
    let last = outcome.dispatches()?.pop().map(|row| row.kernel).unwrap_or_default();
    ensure!(last.starts_with("kernel@0x"), "a destroyed executable still names {last}");
    outcome.expect_exactly(&[("old", 1, 1000), ("new", 1, 2000), (&last, 1, 3000)])
}

fn killed(simulator: &Simulator) -> Result<()> {
    let (finished, recording) = Program::new(simulator, "killed").run_recorded(&[])?;
    expect_equal(finished.status.code(), Some(128 + 9))?;
    let outcome = Outcome::new(finished, recording)?;
    expect_equal((outcome.summary.complete, outcome.summary.untimed), (false, 0))?;
    outcome.expect_kernels(&[("last", 3, 7000)])
}

fn killed_while_stuck(simulator: &Simulator) -> Result<()> {
    let (finished, recording) = Program::new(simulator, "killed_while_stuck").run_recorded(&[])?;
    expect_equal(finished.status.code(), Some(128 + 9))?;
    expect_said(&finished, "Its kernels: stuck.")?;
    Outcome::new(finished, recording)?.expect_kernels(&[("finished", 3, 7000)])
}
