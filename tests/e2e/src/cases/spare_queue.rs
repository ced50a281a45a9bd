//! Readings that are fetched on a queue of gpulap's own, and what the program's queue is spared.

use gpulap_mock_driver::{Fault, ShaderClock};
use gpulap_support::{Commands, Kernel};

use super::prelude::*;
use crate::os;
use crate::scenario::wait_for_cue;

cases! {
    &["shader"] => [
        the_programs_queue_is_not_held_up, without_one_readings_are_fetched_in_line,
        waiting_for_the_device, loss_is_blamed_on_the_submission_that_ran,
        work_before_a_hang_is_timed, only_sampled_dispatches_run_the_clocked_code,
        filtered_kernels_run_their_own_code,
    ],
}

const DISPATCHES: u64 = 20;

fn clocked() -> Config {
    Config { shader_clock: ShaderClock::Steady, ..Config::default() }
}

fn add_many(tally: &Tally, commands: &Commands, kernel: &Kernel) {
    (0..DISPATCHES).for_each(|_| tally.add(commands, kernel, 1));
}

/// Submits two command buffers at once, and returns the time for which no kernel ran between them.
fn gap_ns(test: &Test, program: fn() -> Result<()>) -> Result<u64> {
    let outcome = test.scenario(program)?.on_mock(clocked())?.record()?;
    outcome.expect_counts(&[("kernel", 2 * DISPATCHES)])?;
    ensure!(is_about(outcome.summary.busy_ns, 2 * DISPATCHES * GROUP_NS));
    Ok(outcome.summary.span_ns - outcome.summary.busy_ns)
}

fn run_two(all_queues: bool) -> Result<()> {
    let gpu = open_with(Setup { all_queues, ..Setup::default() })?;
    let (tally, queue) = (Tally::new(&gpu)?, gpu.queue());
    let kernel = tally.kernel("kernel")?;
    let record = || queue.record(Usage::Once, |commands| add_many(&tally, commands, &kernel));
    queue.submit(&[Batch::of(&[&record()?, &record()?])])?.wait()
}

fn the_programs_queue_is_not_held_up(test: &Test) -> Result<()> {
    assert_eq!(gap_ns(test, || run_two(false))?, 0);
    Ok(())
}

/// The mock takes as long to resolve a slot as to run a workgroup.
fn without_one_readings_are_fetched_in_line(test: &Test) -> Result<()> {
    ensure!(is_about(gap_ns(test, || run_two(true))?, DISPATCHES * GROUP_NS));
    Ok(())
}

/// On a GPU, the validation layer checks that this call never meets a submit to the spare queue.
fn waiting_for_the_device(test: &Test) -> Result<()> {
    const ROUNDS: u64 = 300;
    let scenario = test.tallying(|gpu, tally| {
        let (queue, kernel) = (gpu.queue(), tally.kernel("kernel")?);
        for round in 1..=ROUNDS {
            let buffer = queue.record(Usage::Once, |it| add_many(tally, it, &kernel))?;
            let pending = queue.start(&buffer)?;
            gpu.wait_until_idle()?;
            tally.expect((round * DISPATCHES) as u32)?;
            pending.wait()?;
        }
        Ok(())
    })?;
    scenario.record()?.expect_counts(&[("kernel", ROUNDS * DISPATCHES)])
}

/// Runs good work, and then a kernel with a fault. No signal of gpulap's follows the second command
/// buffer, whose cells the first has left clean.
fn end_with(fault: Fault) -> Result<()> {
    let gpu = open()?;
    let (tally, queue) = (Tally::new(&gpu)?, gpu.queue());
    let (finished, culprit) = (tally.kernel("finished")?, tally.kernel("culprit")?);
    queue.run(|commands| add_many(&tally, commands, &finished))?;
    wait_for_cue();
    queue.run(|commands| add_many(&tally, commands, &finished))?;
    queue.run(|commands| _ = tally.prepare(commands, &culprit).dispatch([1, fault as u32, 1]))
}

fn unfinished(outcome: &Outcome) -> Result<serde_json::Value> {
    let unfinished = outcome.summary.more["unfinished"].as_array().context("no such list")?;
    Ok(columns(unfinished, &["state", "kernels"]))
}

fn loss_is_blamed_on_the_submission_that_ran(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        ensure!(end_with(Fault::LoseDevice).is_err(), "it went well");
        os::die_of(libc::SIGABRT)
    })?;
    let scenario = scenario.on_mock(clocked())?;
    let live = scenario.start()?.until(|summary| summary.dispatches == DISPATCHES)?;
    let outcome = live.cue()?.finish(128 + libc::SIGABRT)?;
    assert_eq!(unfinished(&outcome)?, json!([["device_lost", ["culprit"]]]));
    outcome.expect_counted(&[("finished", 2 * DISPATCHES), ("culprit", 1)])
}

fn work_before_a_hang_is_timed(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| end_with(Fault::Hang))?.on_mock(clocked())?;
    let live = scenario.start()?.until(|summary| summary.dispatches == DISPATCHES)?.cue()?;
    let live = live.until(|summary| {
        summary.dispatches == 2 * DISPATCHES && summary.more["unfinished"] != json!([])
    })?;
    live.gpulap.signal_group(libc::SIGINT);
    let outcome = live.finish(128 + libc::SIGINT)?;
    assert_eq!(unfinished(&outcome)?, json!([["uncollected", ["culprit"]]]));
    assert_eq!(outcome.summary.untimed, 0);
    Ok(())
}

/// Dispatches a kernel that a layer below gpulap's watches. That prints which code each bind is of.
fn watched(test: &Test, flags: &[&'static str]) -> Result<Outcome> {
    const LAYER: &std::ffi::CStr = c"VK_LAYER_GPULAP_watcher";
    let scenario = test.scenario(|| {
        let gpu = open_with(Setup { layer: Some(LAYER), ..Setup::default() })?;
        let tally = Tally::new(&gpu)?;
        let kernel = tally.kernel_with_entry_point(c"watched")?;
        gpu.queue().run(|commands| {
            tally.prepare(commands, &kernel);
            for _ in 0..200 {
                commands.dispatch([1; 3]).barrier();
                println!("dispatch");
            }
        })?;
        tally.expect(200)
    })?;
    scenario.flags(flags).with_fault_layer(LAYER.to_str()?)?.record()
}

fn only_sampled_dispatches_run_the_clocked_code(test: &Test) -> Result<()> {
    let outcome = watched(test, &["--sample=8"])?;
    let (mut bound, mut ran_clocked) = ("", Vec::new());
    for line in outcome.stdout.lines() {
        if line == "dispatch" { ran_clocked.push(bound == "clocked") } else { bound = line }
    }
    let timed = Vec::from_iter(outcome.dispatches()?.iter().map(|it| it.duration_ns.is_some()));
    ensure!(timed.contains(&true) && timed.contains(&false));
    assert_eq!(ran_clocked, timed);
    Ok(())
}

fn filtered_kernels_run_their_own_code(test: &Test) -> Result<()> {
    let outcome = watched(test, &["--kernel=other"])?;
    assert_eq!(outcome.stdout, format!("plain\n{}", "dispatch\n".repeat(200)));
    outcome.expect_counted(&[("watched", 200)])
}
