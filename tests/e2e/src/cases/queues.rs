//! Several kinds of queue, and the time between kernels, on the mock driver.

use std::thread;
use std::time::Duration;

use gpulap_support::Queue;

use super::prelude::*;

cases! {
    &["timestamp", "isolated"] => [
        overlap_counts_once, wait_before_signal, one_buffer_on_two_queues,
        family_without_timestamps, other_work_is_not_billed_to_a_kernel,
    ],
    &["timestamp"] => [transfer_family, transfer_family_without_host_reset, host_bound_run],
}

/// The mock's queues, in the order in which they are opened.
const GENERAL: [usize; 2] = [0, 1];
const UNTIMED: usize = 2;
const TRANSFER: usize = 3;

fn open_all() -> Result<Gpu> {
    open_with(Setup { needs: &[Need::Timeline], all_queues: true, ..Setup::default() })
}

fn on_all_queues(
    test: &Test,
    program: impl FnOnce(&Gpu, &Tally) -> Result<()>,
) -> Result<Scenario> {
    test.scenario(|| {
        let gpu = open_all()?;
        program(&gpu, &Tally::new(&gpu)?)
    })
}

fn queue(gpu: &Gpu, index: usize) -> Queue<'_> {
    gpu.queues().nth(index).expect("the mock has four queues")
}

/// Allows for the calibration of the clock's rate.
fn assert_near(seen: Option<u64>, expected: u64) {
    let is_near = seen.is_some_and(|seen| seen.abs_diff(expected) <= expected / 100);
    assert!(is_near, "{seen:?} ns is not {expected}");
}

/// Runs a command buffer on each general queue, both released by one signal.
fn run_together(gpu: &Gpu, buffers: [&gpulap_support::CommandBuffer; 2]) -> Result<()> {
    let gate = gpu.timeline()?;
    let submit = |index: usize| {
        let gated = Batch { waits: &[(&gate, 1)], run: &[buffers[index]], ..Batch::default() };
        queue(gpu, GENERAL[index]).submit(&[gated])
    };
    let pending = [submit(0)?, submit(1)?];
    // The signal lies in the device's future, so both start at the same simulated time.
    let delay = gpu.device_buffer(4 << 20)?;
    let opener = queue(gpu, TRANSFER).record(Usage::Once, |it| _ = it.fill(&delay, 0))?;
    let opening = Batch { run: &[&opener], signals: &[(&gate, 1)], ..Batch::default() };
    queue(gpu, TRANSFER).submit(&[opening])?.wait()?;
    pending.into_iter().try_for_each(|submit| submit.wait())
}

fn overlap_counts_once(test: &Test) -> Result<()> {
    let scenario = on_all_queues(test, |gpu, tally| {
        let (long, short) = (tally.kernel("long")?, tally.kernel("short")?);
        let long = gpu.queue().record(Usage::Once, |it| tally.add(it, &long, 5000))?;
        let short = gpu.queue().record(Usage::Once, |it| tally.add(it, &short, 3000))?;
        run_together(gpu, [&long, &short])
    })?;
    let outcome = scenario.on_mock(Config::default())?.record()?;
    outcome.expect_counts(&[("long", 1), ("short", 1)])?;
    assert_near(outcome.summary.kernel("short")?.total_ns, 3000 * GROUP_NS);
    assert_near(Some(outcome.summary.busy_ns), 5000 * GROUP_NS);
    let dispatches = outcome.dispatches()?;
    assert_ne!(dispatches[0].queue, dispatches[1].queue);
    Ok(())
}

/// Submits a consumer to one queue, and only then its producer to another. Adds 300.
pub fn relay(gpu: &Gpu, tally: &Tally, [waiting, signalling]: [Queue; 2]) -> Result<()> {
    let (producer, consumer) = (tally.kernel("producer")?, tally.kernel("consumer")?);
    let consume = waiting.record(Usage::Once, |it| tally.add(it, &consumer, 100))?;
    let produce = signalling.record(Usage::Once, |it| tally.add(it, &producer, 200))?;
    let (timeline, none) = (gpu.timeline()?, Batch::default());
    let consumed =
        waiting.submit(&[Batch { waits: &[(&timeline, 1)], run: &[&consume], ..none }])?;
    signalling.submit(&[Batch { run: &[&produce], signals: &[(&timeline, 1)], ..none }])?.wait()?;
    consumed.wait()
}

pub fn expect_relay(outcome: &Outcome) -> Result<()> {
    outcome.expect_counts(&[("producer", 1), ("consumer", 1)])?;
    let mut dispatches = outcome.dispatches()?;
    dispatches.sort_by_key(|dispatch| dispatch.start_ns);
    assert_eq!(dispatches[0].kernel, "producer");
    Ok(())
}

fn wait_before_signal(test: &Test) -> Result<()> {
    let scenario = on_all_queues(test, |gpu, tally| {
        relay(gpu, tally, GENERAL.map(|index| queue(gpu, index)))
    })?;
    expect_relay(&scenario.on_mock(Config::default())?.record()?)
}

/// Both executions write the same queries, so neither time can be trusted.
fn one_buffer_on_two_queues(test: &Test) -> Result<()> {
    let scenario = on_all_queues(test, |gpu, tally| {
        let kernel = tally.kernel("shared")?;
        let buffer = gpu.queue().record(Usage::Simultaneous, |it| tally.add(it, &kernel, 100))?;
        run_together(gpu, [&buffer; 2])
    })?;
    let outcome = scenario.on_mock(Config::default())?.record()?;
    outcome.expect_counted(&[("shared", 2)])?;
    assert_eq!(outcome.summary.more["untimed_reasons"], json!({ "concurrent": 2 }));
    Ok(())
}

fn family_without_timestamps(test: &Test) -> Result<()> {
    let scenario = on_all_queues(test, |gpu, tally| {
        let kernel = tally.kernel("kernel")?;
        queue(gpu, UNTIMED).run(|it| tally.add(it.fill(&tally.total, 0), &kernel, 7))?;
        tally.run(&kernel, 100)
    })?;
    let outcome = scenario.on_mock(Config::default())?.flags(&["--data", "all"]).record()?;
    outcome.expect_counted(&[("kernel", 2)])?;
    assert_eq!(outcome.summary.more["untimed_reasons"], json!({ "unsupported": 1 }));
    assert_near(outcome.summary.kernel("kernel")?.total_ns, 100 * GROUP_NS);
    Ok(())
}

/// Such a family can write timestamps, but can neither reset nor copy them.
fn copy_on_transfer_family(test: &Test, config: Config) -> Result<serde_json::Value> {
    let scenario = test.scenario(|| {
        let gpu = open_all()?;
        let (from, to) = (gpu.buffer(&[7; 25_000])?, gpu.buffer(&[0; 25_000])?);
        let transfers = queue(&gpu, TRANSFER);
        let copy = transfers.record(Usage::Repeated, |it| _ = it.copy(&from, &to).barrier())?;
        (0..2).try_for_each(|_| transfers.start(&copy)?.wait())?;
        ensure!(to.read() == from.read());
        Ok(())
    })?;
    let mut rows =
        scenario.on_mock(config)?.flags(&["--data", "all"]).record()?.view("transfers")?;
    assert_eq!(columns(&rows, &["name", "count", "bytes"]), json!([["copy", 2, 200_000]]));
    Ok(rows.remove(0))
}

fn transfer_family(test: &Test) -> Result<()> {
    let copies = copy_on_transfer_family(test, Config::default())?;
    // Timing them is optional, but a time that is given must be right.
    if copies["untimed"] != 2 {
        assert_near(copies["min_ns"].as_u64(), 100_000 * ITEM_NS);
        assert_near(copies["max_ns"].as_u64(), 100_000 * ITEM_NS);
    }
    Ok(())
}

fn transfer_family_without_host_reset(test: &Test) -> Result<()> {
    copy_on_transfer_family(test, Config { host_query_reset: false, ..Config::default() }).map(drop)
}

/// A copy, a fill, a draw and a filtered kernel each stand between two timed dispatches.
fn other_work_is_not_billed_to_a_kernel(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let (timed, filtered) = (tally.kernel("timed")?, tally.kernel("filtered")?);
        let (from, to) = (gpu.device_buffer(1 << 18)?, gpu.device_buffer(1 << 18)?);
        let drawing = tally.layout.drawing(&tally.code)?;
        gpu.queue().run(|commands| {
            tally.add(commands, &timed, 10);
            tally.add(commands.copy(&from, &to), &timed, 10);
            tally.add(commands.fill(&to, 0), &timed, 10);
            tally.add(commands.draw(&drawing, &tally.bindings, 1 << 20), &timed, 10);
            tally.add(commands, &filtered, 100);
            tally.add(commands, &timed, 10);
        })
    })?;
    let outcome = scenario.on_mock(Config::default())?.flags(&["--kernel", "timed"]).record()?;
    outcome.expect_counted(&[("timed", 5), ("filtered", 1)])?;
    assert_near(outcome.summary.kernel("timed")?.total_ns, 5 * 10 * GROUP_NS);
    Ok(())
}

/// The host sleeps for a thousand times as long as the kernels take.
fn host_bound_run(test: &Test) -> Result<()> {
    const NAP: Duration = Duration::from_nanos(2000 * GROUP_NS);
    let scenario = test.tallying(|_, tally| {
        let (before, after) = (tally.kernel("before_nap")?, tally.kernel("after_nap")?);
        tally.run(&before, 1)?;
        thread::sleep(NAP);
        tally.run(&after, 1)
    })?;
    let report = scenario.on_mock(Config::default())?.record()?.summary.more;
    assert_eq!(report["bound"], "host");
    let gap = &report["idle"]["largest_gaps"][0];
    assert_eq!([&gap["after"], &gap["before"]], ["before_nap", "after_nap"]);
    assert!(gap["duration_ns"].as_u64() >= Some(NAP.as_nanos() as u64 * 99 / 100), "{gap}");
    Ok(())
}
