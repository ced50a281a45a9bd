//! Four ranks under Open MPI's `mpirun`, which is either inside `gpulap record` or around it.

use std::env;
use std::process::Command;

use super::prelude::*;

cases! {
    &["timestamp"] => [one_recorder_round_mpirun, a_recorder_for_each_rank],
}

/// It needs neither a remote shell nor four cores.
const MPIRUN: &[&str] = &[
    "mpirun",
    "--allow-run-as-root",
    "--oversubscribe",
    "--mca",
    "plm_rsh_agent",
    "false",
    "-n",
    "4",
];

/// Rank N runs `step` N + 1 times, and only rank 2 runs `extra`.
fn uneven_job(test: &Test) -> Result<Scenario> {
    let scenario = test.scenario(|| {
        let rank: u32 = env::var("OMPI_COMM_WORLD_RANK")?.parse()?;
        let gpu = open()?;
        let tally = Tally::new(&gpu)?;
        let step = tally.kernel("step")?;
        (0..=rank).try_for_each(|_| tally.run(&step, 1))?;
        if rank == 2 {
            tally.run(&tally.kernel("extra")?, 1)?;
        }
        tally.expect(rank + 1 + u32::from(rank == 2))
    })?;
    let version = Command::new("mpirun").arg("--version").output();
    if !version.is_ok_and(|it| String::from_utf8_lossy(&it.stdout).contains("Open MPI")) {
        return Err(missing("Open MPI is not installed"));
    }
    Ok(scenario.unvalidated())
}

fn expect_whole_job(outcome: &Outcome) -> Result<()> {
    outcome.expect_counts(&[("step", 10), ("extra", 1)])?;
    let ranks = outcome.view("ranks")?;
    assert_eq!(columns(&ranks, &["rank", "dispatches"]), json!([[0, 1], [1, 2], [2, 4], [3, 4]]));
    assert_eq!(outcome.fact("extra", "slowest_rank")?, 2);
    let by_rank: u64 = ranks.iter().filter_map(|row| row["total_ns"].as_u64()).sum();
    assert_eq!(by_rank, outcome.summary.kernels.iter().filter_map(|it| it.total_ns).sum::<u64>());
    let processes = outcome.summary.more["processes"].as_array().context("no processes")?;
    // Where there is CUDA, `mpirun` itself may use it, and is then a process without a rank.
    let processes = Vec::from_iter(processes.iter().filter(|it| !it["rank"].is_null()).cloned());
    assert_eq!(columns(&processes, &["job_size"]), json!([[4], [4], [4], [4]]));
    ensure!(ranks.iter().all(|row| row["host"].as_str().is_some_and(|host| !host.is_empty())));
    Ok(())
}

fn one_recorder_round_mpirun(test: &Test) -> Result<()> {
    let outcome = uneven_job(test)?.launched_by(MPIRUN).record()?;
    ensure!(outcome.stderr.contains("is the slowest of 4"), "{}", outcome.stderr);
    expect_whole_job(&outcome)
}

fn a_recorder_for_each_rank(test: &Test) -> Result<()> {
    let outcome = uneven_job(test)?.flags(&["--append"]).start_under(MPIRUN)?.finish(0)?;
    assert_eq!(outcome.stderr.matches("gpulap report").count(), 1, "{}", outcome.stderr);
    expect_whole_job(&outcome)
}
