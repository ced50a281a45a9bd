//! Several threads, queues, devices and processes.

use std::collections::BTreeSet;
use std::process::Command;
use std::{env, thread};

use gpulap_support::{Queue, Unsupported};

use super::prelude::*;
use crate::os;

cases! {
    EVERY_TIMING => [threads_share_a_queue, one_thread_waits_and_another_signals],
    BOTH_CLOCKS => [
        several_queues, wait_before_signal_across_queues, two_devices_at_once,
        one_device_after_another, child_processes,
    ],
    &["timestamp"] => [forked_child_writes_nothing],
}

const ROUNDS: u32 = 25;

/// Each queue gets a thread that builds its own kernel, then records and submits many times.
fn work_in_threads(gpu: &Gpu, queues: &[Queue]) -> Result<()> {
    let work = |index: usize, queue: &Queue| {
        let tally = Tally::new(gpu)?;
        let kernel = tally.kernel(format!("thread_{index}"))?;
        (0..ROUNDS).try_for_each(|_| queue.run(|commands| tally.add(commands, &kernel, 2)))?;
        tally.expect(2 * ROUNDS)
    };
    thread::scope(|scope| {
        let spawn = |(index, queue)| scope.spawn(move || work(index, queue));
        let threads: Vec<_> = queues.iter().enumerate().map(spawn).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("no thread panics"))
    })
}

fn expect_threads(outcome: &Outcome, threads: usize) -> Result<()> {
    let names: Vec<_> = (0..threads).map(|index| format!("thread_{index}")).collect();
    outcome.expect_counts(&Vec::from_iter(names.iter().map(|name| (&**name, ROUNDS.into()))))
}

/// Every queue that computes, if there are several.
fn compute_queues(gpu: &Gpu) -> Result<Vec<Queue<'_>>> {
    let computes = |queue: &Queue| queue.properties().queue_flags.contains(vk::QueueFlags::COMPUTE);
    let queues: Vec<_> = gpu.queues().filter(computes).collect();
    ensure!(queues.len() > 1, Unsupported::Ability("a second queue".into()));
    Ok(queues)
}

fn threads_share_a_queue(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open()?;
        work_in_threads(&gpu, &[gpu.queue(); 4])
    })?;
    expect_threads(&scenario.record()?, 4)
}

fn one_thread_waits_and_another_signals(test: &Test) -> Result<()> {
    let scenario = test.tallying_with(&[Need::HostSignals], |gpu, tally| {
        let queue = gpu.queue();
        let timeline = gpu.timeline()?;
        let kernel = tally.kernel("relay")?;
        let buffer = queue.record(Usage::Once, |commands| tally.add(commands, &kernel, 3))?;
        thread::scope(|scope| {
            let waiter = scope.spawn(|| timeline.wait(2));
            let (waits, signals) = (&[(&timeline, 1)], &[(&timeline, 2)]);
            let pending = queue.submit(&[Batch { waits, run: &[&buffer], signals }])?;
            timeline.signal(1)?;
            waiter.join().expect("no thread panics")?;
            pending.wait()
        })?;
        tally.expect(3)
    })?;
    scenario.record()?.expect_sequence(&[("relay", 3)])
}

fn several_queues(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open_with(Setup { all_queues: true, ..Setup::default() })?;
        let queues = compute_queues(&gpu)?;
        print!("{}", queues.len());
        work_in_threads(&gpu, &queues)?;
        for queue in gpu.queues() {
            let buffer = gpu.buffer(&[0; 4])?;
            queue.run(|commands| _ = commands.fill(&buffer, 7).barrier())?;
            ensure!(buffer.read() == [7; 4]);
        }
        Ok(())
    })?;
    let outcome = scenario.flags(&["--data", "all"]).record()?;
    let queues = outcome.stdout.parse()?;
    expect_threads(&outcome, queues)?;
    let used_queues = BTreeSet::from_iter(outcome.dispatches()?.into_iter().map(|it| it.queue));
    assert_eq!(used_queues.len(), queues);
    Ok(())
}

fn wait_before_signal_across_queues(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let needs = &[Need::Timeline];
        let gpu = open_with(Setup { needs, all_queues: true, ..Setup::default() })?;
        let (tally, queues) = (Tally::new(&gpu)?, compute_queues(&gpu)?);
        super::queues::relay(&gpu, &tally, [queues[0], queues[queues.len() - 1]])?;
        tally.expect(300)
    })?;
    super::queues::expect_relay(&scenario.record()?)
}

fn two_devices_at_once(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let (first, second) = (open()?, open()?);
        count_to_three(&first, "on_first")?;
        count_to_three(&second, "on_second")?;
        drop(first);
        count_to_three(&second, "on_second")
    })?;
    let outcome = scenario.record()?;
    outcome.expect_counts(&[("on_first", 1), ("on_second", 2)])?;
    let pairs = outcome.dispatches()?.into_iter().map(|it| (it.kernel, it.device));
    let (_, devices): (Vec<_>, BTreeSet<_>) = pairs.unzip();
    assert_eq!(devices.len(), 2);
    Ok(())
}

/// The loader unloads every layer in between.
fn one_device_after_another(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        count_to_three(&open()?, "earlier")?;
        count_to_three(&open()?, "later")
    })?;
    scenario.record()?.expect_counts(&[("earlier", 1), ("later", 1)])
}

fn child_processes(test: &Test) -> Result<()> {
    const IS_CHILD: &str = "SCENARIO_IS_CHILD";
    let scenario = test.scenario(|| {
        if env::var_os(IS_CHILD).is_some() {
            return count_to_three(&open()?, "child");
        }
        let gpu = open()?;
        let mut again = Command::new(env::current_exe()?);
        // The children start elsewhere, so a relative path to the recording would fail them.
        again.args(env::args_os().skip(1)).env(IS_CHILD, "1").current_dir("/");
        let children = [again.spawn()?, again.spawn()?];
        count_to_three(&gpu, "parent")?;
        for mut child in children {
            ensure!(child.wait()?.success());
        }
        Ok(())
    })?;
    let outcome = scenario.record()?;
    outcome.expect_counts(&[("parent", 1), ("child", 2)])?;
    assert_eq!(BTreeSet::from_iter(outcome.dispatches()?.iter().map(|it| it.pid)).len(), 3);
    Ok(())
}

/// The child inherits records that are not yet written, and the exit handler that would write them.
/// The mock is the driver, because real ones may hang in such a child.
fn forked_child_writes_nothing(test: &Test) -> Result<()> {
    let scenario = test.tallying(|_, tally| {
        tally.run(&tally.kernel("before")?, 1)?;
        os::fork_and_exit()?;
        tally.run(&tally.kernel("after")?, 2)
    })?;
    let outcome = scenario.on_mock(Default::default())?.record()?;
    assert_eq!(outcome.summary.more["processes"].as_array().map(Vec::len), Some(1));
    outcome.expect_sequence(&[("before", 1), ("after", 2)])
}
