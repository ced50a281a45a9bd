//! Programs that crash or hang, lost devices, and disks that fail.

use std::process::{self, Command};
use std::time::Duration;
use std::{mem, thread};

use gpulap_harness::{Running, Skip, Summary};
use gpulap_mock_driver::Fault;
use gpulap_support::Commands;

use super::prelude::*;
use crate::os;
use crate::scenario::wait_for_cue;

cases! {
    BOTH_CLOCKS => [exit_with_the_device_open, crash, exit_without_handlers, killed, full_disk],
    &["shader"] => [streams_and_status_pass_through, interrupted, terminated, child_outlives_it],
    BOTH_CLOCKS => [exit_while_work_is_blocked],
    &["shader"] => [never_waited_for],
    &["timestamp"] => [hang_then_interrupt, hang_then_exit, lost_device, lost_then_abort],
    &["timestamp"] => [exit_while_a_thread_submits],
}

/// Runs a program that does its work, then ends as told once that work is on disk.
fn expect_work_survives(test: &Test, end: fn(), disturb: fn(&Running), status: i32) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open()?;
        count_to_three(&gpu, "survivor")?;
        wait_for_cue();
        end();
        unreachable!("the program has ended")
    })?;
    let live = scenario.start()?.until(|summary| summary.dispatches == 1)?.cue()?;
    disturb(&live.gpulap);
    let outcome = live.finish(status)?;
    outcome.expect_counted(&[("survivor", 1)])?;
    assert_eq!((outcome.summary.complete, outcome.summary.untimed), (false, 0));
    assert!(outcome.stderr.contains("survivor"), "there is no table:\n{}", outcome.stderr);
    Ok(())
}

fn wait_for_ever() {
    loop {
        thread::park();
    }
}

fn crash(test: &Test) -> Result<()> {
    expect_work_survives(test, || os::die_of(libc::SIGSEGV), |_| (), 128 + libc::SIGSEGV)
}

fn exit_without_handlers(test: &Test) -> Result<()> {
    expect_work_survives(test, || os::exit_at_once(5), |_| (), 5)
}

fn killed(test: &Test) -> Result<()> {
    expect_work_survives(test, || os::die_of(libc::SIGKILL), |_| (), 128 + libc::SIGKILL)
}

/// Long command buffers get no signal of ours, so only their readings tell that they have ended.
fn never_waited_for(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let queue = gpu.queue();
        let kernel = tally.kernel("unwatched")?;
        let twenty = |commands: &Commands| (0..20).for_each(|_| tally.add(commands, &kernel, 1));
        // Fresh cells are zeroed by a command buffer of ours, which does need a signal.
        queue.run(twenty)?;
        wait_for_cue();
        let buffer = queue.record(Usage::Once, twenty)?;
        let _pending = queue.start(&buffer)?;
        wait_for_ever();
        unreachable!("the program has ended")
    })?;
    let live = scenario.start()?.until(|summary| summary.dispatches == 20)?.cue()?;
    let live = live.until(|summary| summary.dispatches == 40)?;
    live.gpulap.signal(libc::SIGTERM);
    let outcome = live.finish(128 + libc::SIGTERM)?;
    assert_eq!(outcome.summary.untimed, 0);
    outcome.expect_counted(&[("unwatched", 40)])
}

/// The finished work ends with a fill, so it has a timestamp on each side.
fn exit_while_work_is_blocked(test: &Test) -> Result<()> {
    const STUCK_IN_EXIT: i32 = 9;
    let scenario = test.tallying_with(&[Need::Timeline], |gpu, tally| {
        let (queue, gate, target) = (gpu.queue(), gpu.timeline()?, gpu.buffer(&[0])?);
        let (finished, blocked) = (tally.kernel("finished")?, tally.kernel("blocked")?);
        let later = queue.record(Usage::Once, |it| tally.add(it, &blocked, 1))?;
        queue.run(|commands| {
            tally.add(commands, &finished, 1);
            commands.fill(&target, 7);
        })?;
        let _pending = queue.submit(&[Batch { waits: &[(&gate, 1)], ..Batch::of(&[&later]) }])?;
        thread::spawn(|| {
            thread::sleep(Duration::from_secs(30));
            os::exit_at_once(STUCK_IN_EXIT)
        });
        process::exit(0)
    })?;
    // A driver may wait for the blocked work as it exits, but gpulap must not be what makes it wait.
    let mut scenario = scenario.unvalidated();
    let is_stuck_alone = scenario.try_alone()?.status.code() == Some(STUCK_IN_EXIT);
    let outcome = scenario.start()?.finish(if is_stuck_alone { STUCK_IN_EXIT } else { 0 })?;
    outcome.expect_counted(&[("finished", 1), ("blocked", 1)])?;
    assert_eq!(outcome.summary.untimed, 1);
    let reason = "the recording is right, but the driver hangs in this exit by itself".into();
    ensure!(!is_stuck_alone, Skip(reason));
    Ok(())
}

/// Ctrl-C goes to gpulap and the program alike.
fn interrupted(test: &Test) -> Result<()> {
    let ctrl_c = |gpulap: &Running| gpulap.signal_group(libc::SIGINT);
    expect_work_survives(test, wait_for_ever, ctrl_c, 128 + libc::SIGINT)
}

/// The signal goes to gpulap alone, which passes it on.
fn terminated(test: &Test) -> Result<()> {
    let kill = |gpulap: &Running| gpulap.signal(libc::SIGTERM);
    expect_work_survives(test, wait_for_ever, kill, 128 + libc::SIGTERM)
}

fn streams_and_status_pass_through(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        count_to_three(&open()?, "kernel")?;
        println!("to standard output");
        eprintln!("to standard error");
        process::exit(3)
    })?;
    let outcome = scenario.flags(&["--quiet"]).start()?.finish(3)?;
    assert_eq!(outcome.stdout, "to standard output\n");
    assert!(outcome.stderr.contains("to standard error\n") && !outcome.stderr.contains("kernel"));
    outcome.expect_counts(&[("kernel", 1)])
}

fn exit_with_the_device_open(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open()?;
        count_to_three(&gpu, "kernel")?;
        process::exit(0)
    })?;
    scenario.record()?.expect_counts(&[("kernel", 1)])
}

/// Waiting for all that such a thread submits would keep the process from ending.
fn exit_while_a_thread_submits(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let queue = gpu.queue();
        let kernel = tally.kernel("endless")?;
        let buffer = queue.record(Usage::Simultaneous, |it| tally.add(it, &kernel, 2000))?;
        let mut earlier = queue.start(&buffer)?;
        thread::spawn(|| process::exit(0));
        loop {
            mem::replace(&mut earlier, queue.start(&buffer)?).wait()?;
        }
    })?;
    let outcome = scenario.on_mock(Config::default())?.start()?.finish(0)?;
    assert!(outcome.summary.dispatches >= 1);
    assert_eq!(outcome.summary.untimed, 0, "{}", outcome.stderr);
    Ok(())
}

fn child_outlives_it(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        count_to_three(&open()?, "kernel")?;
        // The harness ends it, with the rest of the process group.
        Ok(Command::new("sleep").arg("3600").spawn().map(drop)?)
    })?;
    scenario.record()?.expect_counts(&[("kernel", 1)])
}

fn full_disk(test: &Test) -> Result<()> {
    const ROUNDS: u32 = 40;
    const EACH: u32 = 100;
    let scenario = test.tallying(|gpu, tally| {
        let kernel = tally.kernel("kernel")?;
        tally.run(&kernel, 1)?;
        wait_for_cue();
        os::limit_files_to(4096)?;
        for _ in 0..ROUNDS {
            gpu.queue().run(|commands| (0..EACH).for_each(|_| tally.add(commands, &kernel, 1)))?;
        }
        tally.expect(1 + ROUNDS * EACH)
    })?;
    // The drivers' caches would meet the limit too.
    let scenario = scenario
        .variable("MESA_SHADER_CACHE_DISABLE", "true")
        .variable("__GL_SHADER_DISK_CACHE", "0");
    let outcome = scenario.start()?.until(|summary| summary.dispatches == 1)?.cue()?.finish(0)?;
    let Summary { dispatches, dropped, complete, ref warnings, .. } = outcome.summary;
    let all = u64::from(1 + ROUNDS * EACH);
    assert!((1..all).contains(&dispatches), "{dispatches} dispatches were kept");
    assert!(!complete || dispatches + dropped == all, "the loss is not accounted for");
    assert!(!warnings.is_empty());
    Ok(())
}

/// After some good work and a pause, submits a kernel with a fault and another behind it.
fn submit_fault(gpu: &Gpu, pause: fn(), fault: Fault, wait: bool) -> Result<()> {
    let (tally, queue) = (Tally::new(gpu)?, gpu.queue());
    tally.run(&tally.kernel("finished")?, 1)?;
    pause();
    let (culprit, bystander) = (tally.kernel("culprit")?, tally.kernel("bystander")?);
    let buffer = queue.record(Usage::Once, |commands| {
        tally.prepare(commands, &culprit).dispatch([1, fault as u32, 1]).barrier();
        tally.add(commands, &bystander, 1);
    })?;
    let pending = queue.start(&buffer)?;
    if wait {
        return pending.wait();
    }
    process::exit(0)
}

fn expect_culprit_named(outcome: &Outcome, state: &str) -> Result<()> {
    let unfinished = outcome.summary.more["unfinished"].as_array().context("no such list")?;
    let expected = json!([[state, ["bystander", "culprit"]]]);
    assert_eq!(columns(unfinished, &["state", "kernels"]), expected);
    assert_eq!(outcome.fact("finished", "untimed")?, 0);
    assert!(outcome.stderr.contains("culprit"), "{}", outcome.stderr);
    Ok(())
}

fn hang_then_interrupt(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| submit_fault(&open()?, wait_for_cue, Fault::Hang, true))?;
    let scenario = scenario.on_mock(Config::default())?;
    let live = scenario.start()?.until(|summary| summary.dispatches == 1)?.cue()?;
    let live = live.until(|summary| summary.more["unfinished"] != json!([]))?;
    live.gpulap.signal_group(libc::SIGINT);
    expect_culprit_named(&live.finish(128 + libc::SIGINT)?, "uncollected")
}

/// gpulap waits for the work at exit, but not for ever.
fn hang_then_exit(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| submit_fault(&open()?, wait_for_cue, Fault::Hang, false))?;
    let scenario = scenario.on_mock(Config::default())?;
    expect_culprit_named(&scenario.start()?.cue()?.finish(0)?, "abandoned")
}

fn lost_device(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let error = submit_fault(&open()?, wait_for_cue, Fault::LoseDevice, true)
            .err()
            .context("it went well")?;
        ensure!(error.downcast_ref() == Some(&vk::Result::ERROR_DEVICE_LOST), error);
        Ok(())
    })?;
    let scenario = scenario.on_mock(Config::default())?;
    let outcome = scenario.start()?.until(|summary| summary.dispatches == 1)?.cue()?.finish(0)?;
    expect_culprit_named(&outcome, "device_lost")?;
    outcome.expect_warning("was lost")
}

/// No thread of gpulap's gets a turn between the good work, the loss and the end.
fn lost_then_abort(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open()?;
        ensure!(submit_fault(&gpu, || (), Fault::LoseDevice, true).is_err(), "it went well");
        os::die_of(libc::SIGABRT)
    })?;
    let outcome = scenario.on_mock(Config::default())?.start()?.finish(128 + libc::SIGABRT)?;
    expect_culprit_named(&outcome, "device_lost")
}
