//! The flags of `record` that choose what is timed, and how.

use anyhow::{Result, ensure};
use gpulap_cuda_tests::Mocks;
use gpulap_harness::{Program, cases, expect_equal};

use crate::kernels::{AXPY, do_overlap};

cases![kernel_filter, filter_matches_the_demangled_name, isolated, launch_calls];

fn kernel_filter(mocks: &Mocks) -> Result<()> {
    let outcome = Program::new(mocks, "two_kernels").record(&["--kernel", "lo*"])?;
    outcome.expect_untimed("filtered", 200)?;
    let (short, long) = (outcome.summary.kernel("short")?, outcome.summary.kernel("long")?);
    expect_equal(
        [(short.count, short.max_ns), (long.count, long.max_ns)],
        [(200, None), (200, Some(3000))],
    )
}

fn filter_matches_the_demangled_name(mocks: &Mocks) -> Result<()> {
    let outcome = Program::new(mocks, "shapes").record(&["--kernel", "*axpy<float>*"])?;
    outcome.expect_exactly(&[(AXPY, 2, 2000)])
}

fn isolated(mocks: &Mocks) -> Result<()> {
    let outcome = Program::new(mocks, "two_awaited_streams").record(&["--timing", "isolated"])?;
    outcome.summary.ensure_all_timed_by("isolated")?;
    ensure!(!do_overlap(&outcome)?, "they overlap");
    Ok(())
}

fn launch_calls(mocks: &Mocks) -> Result<()> {
    for flags in [&[][..], &["--data=all"]] {
        let outcome = Program::new(mocks, "shapes").record(flags)?;
        outcome.expect_exactly(&[(AXPY, 2, 2000)])?;
        for row in outcome.rows("dispatches", &[])? {
            let times = row["start_ns"].as_i64().zip(row["submitted_ns"].as_i64());
            let wait = times.map(|(start, submitted)| start - submitted);
            // The mock's latency is 5 µs. A time on the wall clock would be decades off.
            let is_likely = wait.is_some_and(|ns| (5000..60_000_000_000).contains(&ns));
            ensure!(is_likely, "it did not start soon after its launch: {row}");
        }
    }
    Ok(())
}
