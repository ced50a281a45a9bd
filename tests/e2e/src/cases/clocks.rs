//! Clocks that misbehave, on the mock driver, whose kernels take exactly known times.

use gpulap_mock_driver::Fault;

use super::prelude::*;

cases! {
    &["timestamp", "isolated"] => [well_behaved, zero_stamp, reversed_stamp],
    &["timestamp"] => [counter_wraps, calibration_is_off, optional_features_are_absent],
}

const SUBMITS: usize = 4;
const EACH: usize = 10;
const GROUPS: u32 = 2000;
const KERNEL_NS: u64 = GROUPS as u64 * GROUP_NS;

/// Records 800 ms of equal kernels, and checks that each has its true length and place in line.
fn expect_true_durations(test: &Test, config: Config) -> Result<Outcome> {
    let scenario = test.tallying(|gpu, tally| {
        let kernel = tally.kernel("steady")?;
        let submit =
            || gpu.queue().run(|it| (0..EACH).for_each(|_| tally.add(it, &kernel, GROUPS)));
        (0..SUBMITS).try_for_each(|_| submit())
    })?;
    let tolerance_ns = config.tick_ns.ceil() as u64;
    let outcome = scenario.on_mock(config)?.record()?;
    outcome.expect_sequence(&[("steady", GROUPS); SUBMITS * EACH])?;
    for dispatch in outcome.dispatches()? {
        let error_ns = dispatch.duration_ns.map(|ns| ns.abs_diff(KERNEL_NS as i64));
        // The rate comes from calibrations, which the host's scheduler can disturb.
        assert!(error_ns <= Some(tolerance_ns + KERNEL_NS / 1000), "{dispatch:?}");
    }
    Ok(outcome)
}

fn expect_clock(outcome: &Outcome, state: &str) -> Result<()> {
    let seen = &outcome.summary.more["devices"][0]["clock"];
    ensure!(seen == state, "the clock is {seen}, not {state}: {:?}", outcome.summary.warnings);
    Ok(())
}

fn well_behaved(test: &Test) -> Result<()> {
    let outcome = expect_true_durations(test, Config::default())?;
    assert_eq!(outcome.summary.more["bound"], "kernels");
    expect_clock(&outcome, "calibrated")
}

fn counter_wraps(test: &Test) -> Result<()> {
    let wraps_after_ns = Some(KERNEL_NS * (SUBMITS * EACH) as u64 * 3 / 4);
    let config = Config { timestamp_bits: 36, tick_ns: 52.08, wraps_after_ns, ..Config::default() };
    expect_clock(&expect_true_durations(test, config)?, "calibrated")
}

fn calibration_is_off(test: &Test) -> Result<()> {
    let config = Config { calibration_error_ns: Some(12_000_000_000), ..Config::default() };
    expect_true_durations(test, config)?.expect_warning("disagree")
}

fn optional_features_are_absent(test: &Test) -> Result<()> {
    for (feature, config) in [
        ("calibration", Config { calibration_error_ns: None, ..Config::default() }),
        ("host query reset", Config { host_query_reset: false, ..Config::default() }),
        ("timeline semaphores", Config { timeline_semaphores: false, ..Config::default() }),
    ] {
        expect_true_durations(test, config).with_context(|| format!("without {feature}"))?;
    }
    Ok(())
}

/// The bad stamp may also be the next kernel's start. That one may go untimed, but not wrong.
fn expect_spoiled(test: &Test, fault: Fault) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let (good, spoiled) = (tally.kernel("good")?, tally.kernel("spoiled")?);
        gpu.queue().run(|commands| {
            tally.add(commands, &good, 10);
            tally.prepare(commands, &spoiled).dispatch([10, fault as u32, 1]).barrier();
            (0..3).for_each(|_| tally.add(commands, &good, 10));
        })
    })?;
    let outcome = scenario.on_mock(Config::default())?.record()?;
    outcome.expect_counted(&[("good", 4), ("spoiled", 1)])?;
    assert_eq!(outcome.dispatches()?[1].untimed_reason, "bad_reading");
    assert_eq!(outcome.summary.kernel("spoiled")?.max_ns, None);
    assert!(outcome.summary.untimed <= 2, "{} are untimed", outcome.summary.untimed);
    let good = outcome.summary.kernel("good")?;
    for ns in [good.min_ns, good.max_ns] {
        assert!(ns.is_some_and(|ns| ns.abs_diff(10 * GROUP_NS) < GROUP_NS / 10), "{good:?}");
    }
    Ok(())
}

fn zero_stamp(test: &Test) -> Result<()> {
    expect_spoiled(test, Fault::ZeroStamp)
}

fn reversed_stamp(test: &Test) -> Result<()> {
    expect_spoiled(test, Fault::EarlyStamp)
}
