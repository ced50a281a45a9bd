//! Batch mode.

use std::num::NonZeroU32;

use gpulap::{Device, Timing};

use super::hooks::{Bracket, Log};
use super::prelude::*;

cases![
    each_repeat_sees_what_the_last_wrote,
    an_indirect_grid_and_a_slot_are_repeated_too,
    the_device_option_repeats_only_the_callers_dispatches,
    a_batch_is_one_dispatch_under_every_method,
    a_filtered_batch_is_counted_once,
    a_hook_runs_once_around_a_batch,
];

const THRICE: NonZeroU32 = NonZeroU32::new(3).unwrap();

/// The grid and the repeats of what [`count_in_batches`] dispatches.
pub const BATCHES: [(u32, u32); 4] = [(1, 3), (2, 3), (3, 1), (4, 50)];

pub fn count_in_batches(test: &Test) -> Result<()> {
    let (queue, count, total) = test.on_one_word(COUNT)?;
    let mut commands = test.device.commands();
    for (groups, repeats) in BATCHES {
        commands.set_batch(repeats.try_into()?);
        commands.dispatch(&count, groups, &[&total], &())?;
    }
    queue.run(commands).submit()?;
    assert_eq!(queue.read::<u32>(&total)?, [212]);
    Ok(())
}

/// The grid and the repeats of each dispatch, all of which must have a time.
pub fn timed_batches(recording: &gpulap::recording::Recording) -> Vec<(u32, u32)> {
    let dispatches = recording.dispatches();
    assert!(dispatches.iter().all(|it| it.time.is_ok()), "{dispatches:?}");
    dispatches.iter().map(|it| (it.grid.map_or(0, |grid| grid[0]), it.repeats)).collect()
}

fn each_repeat_sees_what_the_last_wrote(test: &Test) -> Result<()> {
    let append = test.wgsl(APPEND)?;
    let values = test.buffer(&[0_u32; 640])?;
    let mut commands = test.device.commands();
    commands.dispatch(&append, 10, &[&values], &1_u32)?;
    commands.set_batch(THRICE);
    commands.dispatch(&append, 10, &[&values], &2_u32)?;
    commands.dispatch(&append, 10, &[&values], &3_u32)?;
    commands.set_batch(NonZeroU32::MIN);
    commands.dispatch(&append, 10, &[&values], &4_u32)?;
    test.queue.run(commands).submit()?;
    assert_same(&test.queue.read::<u32>(&values)?, &[12_223_334; 640], "the digits");
    Ok(())
}

fn an_indirect_grid_and_a_slot_are_repeated_too(test: &Test) -> Result<()> {
    test.needs(Features::INDIRECT_DISPATCH)?;
    let count = test.wgsl(COUNT)?;
    let grid = test.buffer(&[5_u32, 1, 1])?;
    let mut commands = test.device.commands();
    let slot = commands.slot(4);
    commands.set_batch(THRICE);
    commands.dispatch(&count, Grid::indirect(&grid), &[&slot], &())?;
    let commands = commands.finish();
    let totals = [test.buffer(&[0_u32])?, test.buffer(&[0_u32])?];
    for total in [0, 1, 0] {
        test.queue.execute(&commands, &[&totals[total]]).submit()?;
    }
    assert_eq!([test.queue.read::<u32>(&totals[0])?, test.queue.read(&totals[1])?], [[30], [15]]);
    Ok(())
}

fn the_device_option_repeats_only_the_callers_dispatches(test: &Test) -> Result<()> {
    let device = test.open(|options| options.batch(THRICE))?;
    let queue = device.queue();
    let append = build(&device, APPEND)?;
    let value = queue.upload(&[0_u32])?;
    queue.dispatch(&append, 1, &[&value], &2_u32).submit()?;
    let mut commands = device.commands();
    commands.set_batch(NonZeroU32::MIN);
    commands.dispatch(&append, 1, &[&value], &3_u32)?;
    queue.run(commands).submit()?;
    let _guard = device.add_hook(Bracket(append.clone(), 1, 9))?;
    queue.dispatch(&append, 1, &[&value], &4_u32).submit()?;
    assert_eq!(queue.read::<u32>(&value)?, [222_314_449]);

    assert_fails(Device::open("default?batch=0"), InvalidArgument, &["batch", "from 1"]);
    Ok(())
}

fn a_batch_is_one_dispatch_under_every_method(test: &Test) -> Result<()> {
    test.needs(Features::TIMESTAMPS)?;
    for &timing in [Timing::Auto].iter().chain(&test.device.capabilities().timing) {
        let profile = test.device.profile(ProfileOptions::memory().timing(timing))?;
        count_in_batches(test)?;
        let recording = profile.finish()?.recording.context("no recording")?;
        assert_eq!(timed_batches(&recording), BATCHES, "{timing}");
    }
    Ok(())
}

fn a_filtered_batch_is_counted_once(test: &Test) -> Result<()> {
    test.needs(Features::TIMESTAMPS)?;
    let profile = test.device.profile(ProfileOptions::memory().kernel("another"))?;
    count_in_batches(test)?;
    let dispatches = profile.finish()?.recording.context("no recording")?.dispatches();
    let found: Vec<_> = dispatches.iter().map(|it| (it.time.is_ok(), it.repeats)).collect();
    assert_eq!(found, BATCHES.map(|(_, repeats)| (false, repeats)));
    Ok(())
}

fn a_hook_runs_once_around_a_batch(test: &Test) -> Result<()> {
    test.needs(Features::TIMESTAMPS)?;
    let (queue, append, value) = test.on_one_word(APPEND)?;
    let times = Arc::new(Log::default());
    let extra = builder(&test.device, APPEND)?.name("extra").build()?;
    let _hooks =
        [test.device.add_hook(Arc::clone(&times))?, test.device.add_hook(Bracket(extra, 1, 9))?];
    let profile = test.device.profile(ProfileOptions::statistics())?;
    let mut commands = test.device.commands();
    commands.set_batch(THRICE);
    commands.dispatch(&append, 1, &[&value], &5_u32)?;
    queue.run(commands).submit()?;
    assert_eq!(queue.read::<u32>(&value)?, [15_559]);
    let statistics = profile.finish()?.statistics;
    let own = statistics.iter().find(|it| it.name == "append").context("it was not counted")?;
    let times: Vec<_> = times.0.lock().unwrap().iter().map(|(_, time)| *time).collect();
    assert_eq!((own.count, times), (1, vec![Some(own.total)]));
    Ok(())
}
