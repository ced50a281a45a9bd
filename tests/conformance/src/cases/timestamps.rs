//! Readings of the device's clock.

use std::time::Instant;

use gpulap::{Commands, DeviceClock, Hook};

use super::prelude::*;

cases![
    timestamps_rise_and_lie_within_the_hosts_wait,
    each_execution_writes_new_timestamps,
    every_lane_can_time_a_copy,
    timestamps_work_under_a_profile_and_a_hook,
    a_batch_is_divided_by_its_repeats,
    a_bad_target_and_a_missing_clock_are_errors,
];

fn clock(test: &Test) -> Result<DeviceClock> {
    test.needs(Features::TIMESTAMPS)?;
    test.device.capabilities().clock.context("it has timestamps and no clock")
}

/// Records a reading into the element `at` of `ticks`.
fn stamp(commands: &mut Commands, ticks: &Buffer, at: u64) -> gpulap::Result<()> {
    commands.timestamp(&ticks.slice(8 * at..8 * at + 8)?)
}

/// Checks that `count` timestamps between dispatches are in order and fit the host's wait.
fn assert_readings(test: &Test, count: usize) -> Result<()> {
    let clock = clock(test)?;
    let kernel = test.wgsl(COUNT)?;
    let ticks = test.buffer(&vec![0_u64; count])?;
    let total = test.buffer(&[0_u32])?;
    let mut commands = test.device.commands();
    for at in 0..count {
        stamp(&mut commands, &ticks, at as u64)?;
        commands.dispatch(&kernel, 1, &[&total], &())?;
    }
    let began = Instant::now();
    test.queue.run(commands).wait()?;
    let waited = began.elapsed();
    let ticks = test.queue.read::<u64>(&ticks)?;
    let times: Vec<_> = ticks.iter().map(|&it| clock.elapsed_ns(ticks[0], it)).collect();
    assert!(times.is_sorted() && !ticks.contains(&0), "{ticks:?}");
    assert!((1.0..waited.as_nanos() as f64).contains(&times[count - 1]), "{times:?} in {waited:?}");
    assert_eq!(test.queue.read::<u32>(&total)?, [count as u32]);
    Ok(())
}

fn timestamps_rise_and_lie_within_the_hosts_wait(test: &Test) -> Result<()> {
    // More than two pools of queries, and then fewer than one on the same command buffer.
    [150, 3, 70].into_iter().try_for_each(|count| assert_readings(test, count))
}

fn each_execution_writes_new_timestamps(test: &Test) -> Result<()> {
    const PAUSE: Duration = Duration::from_millis(20);
    let clock = clock(test)?;
    let mut commands = test.device.commands();
    let slot = commands.slot(8);
    commands.timestamp(&slot)?;
    let commands = commands.finish();
    let targets = [test.buffer(&[0_u64])?, test.buffer(&[0_u64])?];
    let read = |target: &Buffer| -> Result<u64> {
        thread::sleep(PAUSE);
        // The second execution is submitted while the first may be pending.
        test.queue.execute(&commands, &[target]).submit()?;
        test.queue.execute(&commands, &[target]).submit()?;
        Ok(test.queue.read::<u64>(target)?[0])
    };
    let began = Instant::now();
    let ticks = [read(&targets[0])?, read(&targets[1])?, read(&targets[0])?];
    let possible = PAUSE.as_nanos() as f64 * 0.9..began.elapsed().as_nanos() as f64;
    assert!(ticks.windows(2).all(|it| possible.contains(&clock.elapsed_ns(it[0], it[1]))));
    Ok(())
}

fn every_lane_can_time_a_copy(test: &Test) -> Result<()> {
    let clock = clock(test)?;
    let data = noise(1 << 20, 1);
    for queue in test.copying_queues()? {
        let source = test.buffer(&data)?;
        let target = test.device.buffer(1 << 20)?;
        let ticks = test.device.buffer_in(Memory::Readback, 16)?;
        let mut commands = test.device.commands();
        // The timestamps must be written after this fill of the same bytes.
        commands.fill(&ticks, 0_u32)?;
        stamp(&mut commands, &ticks, 0)?;
        commands.copy(&source, &target)?;
        stamp(&mut commands, &ticks, 1)?;
        let began = Instant::now();
        queue.execute(&commands.finish(), &[]).wait()?;
        let waited = began.elapsed().as_nanos() as f64;
        let ticks = ticks.map::<u64>()?;
        let time = clock.elapsed_ns(ticks[0], ticks[1]);
        assert!((1.0..waited).contains(&time), "{time} ns on lane {}", queue.lane());
        assert_same(&queue.read::<u8>(&target)?, &data, "the copy");
    }
    Ok(())
}

fn timestamps_work_under_a_profile_and_a_hook(test: &Test) -> Result<()> {
    struct Idle;
    impl Hook for Idle {}
    test.needs(Features::TIMESTAMPS)?;
    for &timing in &test.device.capabilities().timing {
        let profile = test.device.profile(ProfileOptions::statistics().timing(timing))?;
        assert_readings(test, 5)?;
        assert_eq!(profile.finish()?.statistics[0].timed, 5, "{timing}");
    }
    let _guard = test.device.add_hook(Idle)?;
    assert_readings(test, 5)
}

fn a_batch_is_divided_by_its_repeats(test: &Test) -> Result<()> {
    const REPEATS: u32 = 100;
    let clock = clock(test)?;
    let count = test.wgsl(COUNT)?;
    let ticks = test.buffer(&[0_u64; 2])?;
    let total = test.buffer(&[0_u32])?;
    for &timing in &test.device.capabilities().timing {
        let profile = test.device.profile(ProfileOptions::memory().timing(timing))?;
        let mut commands = test.device.commands();
        commands.set_batch(REPEATS.try_into()?);
        stamp(&mut commands, &ticks, 0)?;
        commands.dispatch(&count, 1, &[&total], &())?;
        stamp(&mut commands, &ticks, 1)?;
        test.queue.run(commands).submit()?;
        let ticks = test.queue.read::<u64>(&ticks)?;
        let dispatches = profile.finish()?.recording.context("no recording")?.dispatches();
        let each = dispatches[0].time.ok().context("it was not timed")?.duration;
        // The readings enclose the batch. Undivided, it would be a hundred times their distance.
        let batch = each * REPEATS;
        let enclosing = clock.elapsed_ns(ticks[0], ticks[1]);
        assert!(
            (1.0..10.0 * enclosing).contains(&(batch.as_nanos() as f64)),
            "{timing}: {batch:?}"
        );
    }
    Ok(())
}

fn a_bad_target_and_a_missing_clock_are_errors(test: &Test) -> Result<()> {
    clock(test)?;
    let ticks = test.device.buffer(16)?;
    let mut commands = test.device.commands();
    for range in [0..16, 0..4, 4..12] {
        assert_fails(commands.timestamp(&ticks.slice(range)?), InvalidArgument, &["8 bytes"]);
    }
    let lesser = test.open(|options| options.without(Features::TIMESTAMPS))?;
    assert_eq!(lesser.capabilities().clock, None);
    assert_fails(lesser.commands().timestamp(&lesser.buffer(8)?), Unsupported, &["timestamps"]);
    Ok(())
}
