//! The releases that have no packaged headers, and what they add or get wrong.

use anyhow::Result;
use gpulap_harness::{Outcome, Program, cases, expect_equal};
use gpulap_hsa_tests::Simulator;
use serde_json::json;

use crate::options::TWO_KERNELS;

// These need the order of the table that came with ROCm 5.6, and so the newer headers.
cases![
    every_table,
    batches_that_wrap,
    rocm_7_1_in_a_wheel,
    an_overflowing_runtime_is_left_alone,
    cooperative_queue,
    counted_queue,
    described_queues,
    unknown_queues,
    extended_packets,
    batch_copies,
];

const SHORT_QUEUE: (&str, u64, u64) = ("on_a_short_queue", 384, 1000);
const LONG_QUEUE: (&str, u64, u64) = ("on_a_long_queue", 768, 1000);

fn on(simulator: &Simulator, release: &str, scenario: &str) -> Program {
    Program::new(simulator, scenario).variable("SIMULATOR_RELEASE", release)
}

fn expect_dispatches_and_copies(simulator: &Simulator, release: &str) -> Result<()> {
    on(simulator, release, "wrapping_batches")
        .record(&[])?
        .expect_exactly(&[SHORT_QUEUE, LONG_QUEUE])?;
    let outcome = on(simulator, release, "copies").record(&[])?;
    let bytes: i64 = outcome.printed()?.iter().sum();
    expect_equal(&outcome.rows("transfers", &[])?[0]["bytes"], &json!(bytes))
}

pub fn rocm_5_5(simulator: &Simulator) -> Result<()> {
    expect_dispatches_and_copies(simulator, "5.5")
}

fn every_table(simulator: &Simulator) -> Result<()> {
    let releases = ["5.7", "7.0", "newest", "future"];
    releases.into_iter().try_for_each(|release| expect_dispatches_and_copies(simulator, release))
}

fn batches_that_wrap(simulator: &Simulator) -> Result<()> {
    let folder = simulator.numbered(70200)?;
    let program = on(simulator, "7.2.0", "wrapping_batches");
    let outcome = program.variable("LD_LIBRARY_PATH", folder.path()).record(&[])?;
    outcome.expect_exactly(&[SHORT_QUEUE, LONG_QUEUE])
}

/// Its table is that of 7.2.1, and its file's name has no number.
fn rocm_7_1_in_a_wheel(simulator: &Simulator) -> Result<()> {
    expect_dispatches_and_copies(simulator, "7.1")
}

fn an_overflowing_runtime_is_left_alone(simulator: &Simulator) -> Result<()> {
    let folder = simulator.numbered(70201)?;
    let nameless = || on(simulator, "7.2.1", "wrapping_batches");
    for program in [nameless(), nameless().variable("LD_LIBRARY_PATH", folder.path())] {
        let outcome = program.record(&[])?;
        outcome.expect_kernels(&[SHORT_QUEUE])?;
        outcome.expect_warning(&[
            "770 packets",
            "ROCm 7.2.1",
            "GPULAP_HSA_TRUST_INTERCEPTION=1",
        ])?;
    }
    let patched = on(simulator, "7.2.1", "two_kernels");
    patched.variable("GPULAP_HSA_TRUST_INTERCEPTION", "1").record(&[])?.expect_exactly(&TWO_KERNELS)
}

fn expect_one_shared_queue(outcome: &Outcome) -> Result<()> {
    expect_equal(outcome.summary.warnings.len(), 1)?;
    outcome.expect_warning(&["1 of the program's HSA queues", "their 2 packets", "other users"])
}

fn cooperative_queue(simulator: &Simulator) -> Result<()> {
    let outcome = Program::new(simulator, "cooperative_queue").record(&[])?;
    outcome.expect_kernels(&[("ordinary", 1, 1000)])?;
    expect_one_shared_queue(&outcome)
}

fn counted_queue(simulator: &Simulator) -> Result<()> {
    expect_one_shared_queue(&on(simulator, "newest", "counted_queue").record(&[])?)
}

fn described_queues(simulator: &Simulator) -> Result<()> {
    let outcome = on(simulator, "newest", "described_queues").record(&[])?;
    outcome.expect_exactly(&[("first", 1, 1000), ("urgent", 1, 1000)])
}

fn unknown_queues(simulator: &Simulator) -> Result<()> {
    for (release, scenario) in [("newest", "unknown_queue"), ("future", "hidden_queue")] {
        let outcome = on(simulator, release, scenario).record(&[])?;
        outcome.expect_warning(&["in a way that gpulap does not know", "at least 1 "])?;
    }
    Ok(())
}

fn extended_packets(simulator: &Simulator) -> Result<()> {
    let outcome = on(simulator, "newest", "extended_packets").record(&[])?;
    outcome.expect_exactly(&[("clustered", 1, 2000)])?;
    expect_equal(outcome.dispatches()?[0].groups(), Some([140_000, 12, 5]))?;
    expect_equal(&outcome.summary.kernel("clustered")?.more["workgroup_x"], &json!(64))
}

fn batch_copies(simulator: &Simulator) -> Result<()> {
    for (flags, untimed) in [(&[][..], 3), (&["--data=all"], 2)] {
        let rows = on(simulator, "newest", "batch_copies").record(flags)?.rows("transfers", &[])?;
        let found = rows.iter().map(|row| json!([row["count"], row["untimed"], row["bytes"]]));
        expect_equal(found.collect(), vec![json!([3, untimed, 3800])])?;
    }
    Ok(())
}
