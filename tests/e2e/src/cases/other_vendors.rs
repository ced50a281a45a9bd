//! The mock driver, behaving as RADV, ANV and Turnip do. Rankings must be true with no flag.

use std::thread;
use std::time::Duration;

use gpulap_mock_driver::{Driver, ShaderClock};

use super::prelude::*;

cases! {
    &["auto"] => [radv, absent_or_faulty_shader_clock, counter_that_restarts],
    &["timestamp"] => [bare_timestamps_get_a_warning, copy_is_not_billed_to_the_next_kernel],
}

/// No barrier stands between them, and the first is not the longest.
const OVERLAPPING: [(&str, u32); 3] = [("first", 50), ("short", 10), ("longest", 60)];

fn record_overlapping(test: &Test, driver: Driver, shader_clock: ShaderClock) -> Result<Outcome> {
    let scenario = test.tallying(|gpu, tally| {
        let kernels = OVERLAPPING.iter().map(|(name, _)| tally.kernel(name));
        let kernels = kernels.collect::<Result<Vec<_>>>()?;
        gpu.queue().run(|commands| {
            for (kernel, (_, groups)) in kernels.iter().zip(OVERLAPPING) {
                tally.prepare(commands, kernel).dispatch([groups, 1, 1]);
            }
        })
    })?;
    scenario.on_mock(Config { driver, shader_clock, ..Config::default() })?.record()
}

fn expect_length(outcome: &Outcome, name: &str, groups: u32) -> Result<()> {
    let row = outcome.summary.kernel(name)?;
    let is_true = |ns: Option<u64>| ns.is_some_and(|ns| is_about(ns, u64::from(groups) * GROUP_NS));
    ensure!(is_true(row.min_ns) && is_true(row.max_ns), "it has {groups} groups: {row:?}");
    Ok(())
}

fn expect_true_ranking(outcome: &Outcome, timing: &str) -> Result<()> {
    outcome.summary.ensure_all_timed_by(timing)?;
    OVERLAPPING.into_iter().try_for_each(|(name, groups)| expect_length(outcome, name, groups))
}

fn radv(test: &Test) -> Result<()> {
    let outcome = record_overlapping(test, Driver::Radv, ShaderClock::Steady)?;
    ensure!(is_about(outcome.summary.busy_ns, 60 * GROUP_NS), "the kernels no longer overlap");
    expect_true_ranking(&outcome, "shader")
}

fn absent_or_faulty_shader_clock(test: &Test) -> Result<()> {
    for (driver, clock, warning) in [
        (Driver::Anv, ShaderClock::Absent, "timestamps between barriers"),
        (Driver::Radv, ShaderClock::Stopped, "it does not advance"),
        (Driver::Radv, ShaderClock::Skewed, "disagreed with timestamps"),
    ] {
        let outcome = record_overlapping(test, driver, clock)?;
        outcome.expect_warning(warning)?;
        expect_true_ranking(&outcome, "isolated").context(warning)?;
    }
    Ok(())
}

fn bare_timestamps_get_a_warning(test: &Test) -> Result<()> {
    let outcome = record_overlapping(test, Driver::Anv, ShaderClock::Absent)?;
    assert_eq!(outcome.summary.kernel("short")?.max_ns, Some(0), "the mock is not like ANV");
    outcome.expect_warning("may not separate kernels")
}

fn copy_is_not_billed_to_the_next_kernel(test: &Test) -> Result<()> {
    const WORDS: usize = 250_000;
    let scenario = test.tallying(|gpu, tally| {
        let kernel = tally.kernel("next")?;
        let from = gpu.device_buffer(WORDS)?;
        let to = gpu.device_buffer(WORDS)?;
        gpu.queue().run(|commands| tally.add(commands.copy(&from, &to).barrier(), &kernel, 10))
    })?;
    let scenario = scenario.on_mock(Config { driver: Driver::Radv, ..Config::default() })?;
    let outcome = scenario.flags(&["--data", "all"]).record()?;
    let copy_ns = outcome.view("transfers")?[0]["total_ns"].as_u64().unwrap_or(0);
    ensure!(is_about(copy_ns, 4 * WORDS as u64 * ITEM_NS), "the copy reads {copy_ns} ns");
    expect_length(&outcome, "next", 10)
}

/// Turnip's counter begins again whenever the GPU has been suspended.
fn counter_that_restarts(test: &Test) -> Result<()> {
    const PAUSE: Duration = Duration::from_millis(1500);
    let scenario = test.scenario(|| {
        let gpu = open()?;
        thread::sleep(PAUSE);
        let tally = Tally::new(&gpu)?;
        let kernel = tally.kernel("woken")?;
        (0..3).try_for_each(|_| tally.run(&kernel, 100))
    })?;
    let restarts_after_ns = Some(PAUSE.as_nanos() as u64);
    let config =
        Config { shader_clock: ShaderClock::Steady, restarts_after_ns, ..Config::default() };
    let outcome = scenario.on_mock(config)?.record()?;
    outcome.summary.ensure_all_timed_by("shader")?;
    let after_pause = PAUSE.as_nanos() as i64..outcome.lifetime.as_nanos() as i64;
    for dispatch in outcome.dispatches()? {
        ensure!(dispatch.start_ns.is_some_and(|ns| after_pause.contains(&ns)), "{dispatch:?}");
    }
    expect_length(&outcome, "woken", 100)
}
