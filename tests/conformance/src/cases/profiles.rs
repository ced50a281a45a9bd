//! The built-in profiler.

use gpulap::recording::{Clock, Event, MemoryAction, Recording, Untimed};
use gpulap::{Families, Kernel, Timing};

use super::prelude::*;
use crate::case::run_cleanly;
use crate::kernels::TALLY;

cases![
    every_method_times_every_execution,
    each_family_records_only_its_own_events,
    memory_events_pair_up,
    all_lanes_are_recorded,
    a_flush_makes_a_folder_readable,
    a_statistics_profile_keeps_no_recording,
    a_filter_and_a_sample_time_some_and_count_all,
    invocations_are_counted,
    nesting_and_what_the_device_lacks_are_errors,
    parked_work_outlives_its_profile,
    an_empty_output_variable_leaves_the_shader_clock_on,
];

/// Two kernels that count into one word, on one queue.
struct Work {
    queue: Queue,
    kernels: [Kernel; 2],
    total: Buffer,
}

impl Work {
    fn new(test: &Test) -> Result<Self> {
        test.needs(Features::TIMESTAMPS)?;
        let kernels = [test.wgsl(COUNT)?, test.wgsl(TALLY)?];
        Ok(Self { queue: test.device.queue(), kernels, total: test.buffer(&[0_u32])? })
    }

    fn dispatch(&self, kernel: usize, groups: u32) -> Result<()> {
        self.queue.dispatch(&self.kernels[kernel], groups, &[&self.total], &()).submit()?;
        Ok(())
    }

    fn record(
        &self,
        options: ProfileOptions,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Recording> {
        let profile = self.queue.device().profile(options)?;
        work()?;
        let recording = profile.finish()?.recording.context("no recording")?;
        assert!(recording.is_complete() && recording.dropped() == 0, "{:?}", recording.warnings());
        Ok(recording)
    }
}

fn grids(recording: &Recording) -> Vec<u32> {
    recording.dispatches().iter().map(|it| it.grid.map_or(0, |grid| grid[0])).collect()
}

fn every_method_times_every_execution(test: &Test) -> Result<()> {
    let work = Work::new(test)?;
    let mut commands = test.device.commands();
    commands.dispatch(&work.kernels[1], 3, &[&work.total], &())?;
    commands.dispatch(&work.kernels[1], 4, &[&work.total], &())?;
    let reusable = commands.finish();
    for &timing in [Timing::Auto].iter().chain(&test.device.capabilities().timing) {
        work.queue.fill(&work.total, 0_u32).submit()?;
        work.queue.execute(&reusable, &[]).submit()?;
        let recording = work.record(ProfileOptions::memory().timing(timing), || {
            work.dispatch(0, 2)?;
            (0..3).try_for_each(|_| Ok(work.queue.execute(&reusable, &[]).submit().map(drop)?))
        })?;
        assert_eq!(work.queue.read::<u32>(&work.total)?, [30], "{timing}");
        assert_eq!(grids(&recording), [2, 3, 4, 3, 4, 3, 4], "{timing}");
        let dispatches = recording.dispatches();
        assert_eq!(
            (&*dispatches[0].kernel, dispatches[0].kernel_id),
            ("count", work.kernels[0].id())
        );
        let starts: Result<Vec<_>, _> =
            dispatches.iter().map(|it| it.time.map(|it| it.start_ns)).collect();
        assert!(starts.is_ok_and(|it| it.is_sorted_by(|a, b| a < b)), "{timing}: {dispatches:?}");
        let clock = match timing {
            Timing::Shader => Clock::Shader,
            Timing::Timestamp => Clock::Timestamp,
            _ => continue,
        };
        assert!(dispatches.iter().all(|it| it.clock == Some(clock)), "{timing}: {dispatches:?}");
    }
    Ok(())
}

fn each_family_records_only_its_own_events(test: &Test) -> Result<()> {
    let work = Work::new(test)?;
    for family in Families::all().iter() {
        if family == Families::METADATA && !test.has(Features::KERNEL_STATISTICS) {
            continue;
        }
        let recording = work.record(ProfileOptions::memory().families(family), || {
            drop(test.device.buffer(12_345)?);
            work.dispatch(0, 1)
        })?;
        let mut found = Families::empty();
        recording.for_each(|event| match event {
            Event::Dispatch(it) if it.time.is_ok() => found |= Families::DISPATCH,
            Event::Submit(_) => found |= Families::QUEUE,
            Event::Submission(_) => found |= Families::DEVICE,
            Event::Memory(_) => found |= Families::MEMORY,
            _ => {}
        });
        let has_statistics =
            recording.kernels().iter().any(|it| !it.compiler_statistics.is_empty());
        found.set(Families::METADATA, has_statistics);
        assert_eq!(found, family);
    }
    Ok(())
}

fn memory_events_pair_up(test: &Test) -> Result<()> {
    let options = ProfileOptions::memory().families(Families::MEMORY);
    let earlier = test.device.buffer(4)?;
    let recording = Work::new(test)?.record(options, || {
        drop((earlier, test.device.buffer(12_345)?));
        Ok(())
    })?;
    let mut events = Vec::new();
    recording.for_each(|event| {
        if let Event::Memory(it) = event {
            events.push((it.action, it.bytes));
        }
    });
    let actions = [MemoryAction::Allocate, MemoryAction::BindBuffer, MemoryAction::Free];
    assert_eq!(events, actions.map(|action| (action, 12_345)));
    Ok(())
}

fn all_lanes_are_recorded(test: &Test) -> Result<()> {
    let work = Work::new(test)?;
    let queues = test.copying_queues()?;
    let options =
        ProfileOptions::memory().families(Families::DISPATCH | Families::DEVICE | Families::QUEUE);
    let buffers: Vec<_> = queues.iter().map(|_| test.device.buffer(64).unwrap()).collect();
    let computing = test.queues(&[LaneKind::Compute])?;
    let recording = work.record(options, || {
        for (queue, buffer) in queues.iter().zip(&buffers) {
            queue.fill(buffer, 0_u8).wait()?;
        }
        for (queue, buffer) in computing.iter().zip(&buffers) {
            queue.dispatch(&work.kernels[0], 1, &[buffer], &()).submit()?;
        }
        Ok(())
    })?;
    let mut timed = 0;
    let mut filled = 0;
    recording.for_each(|event| match event {
        Event::Dispatch(it) => timed += usize::from(it.time.is_ok()),
        Event::Transfer(it) => filled += it.bytes as usize,
        _ => {}
    });
    assert_eq!((timed, filled), (computing.len(), 64 * queues.len()));
    Ok(())
}

fn a_flush_makes_a_folder_readable(test: &Test) -> Result<()> {
    let work = Work::new(test)?;
    let folder = test.path("run");
    work.dispatch(0, 1)?;
    let profile = test.device.profile(ProfileOptions::folder(&folder))?;
    work.dispatch(0, 2)?;
    profile.flush()?;
    let so_far = Recording::open(&folder)?;
    assert_eq!((grids(&so_far), so_far.is_complete()), (vec![2], false));
    work.dispatch(0, 3)?;
    drop(profile);
    work.dispatch(0, 4)?;
    let both = work.record(ProfileOptions::folder(&folder), || work.dispatch(0, 5))?;
    assert_eq!(grids(&both), [2, 3, 5]);
    Ok(())
}

fn a_statistics_profile_keeps_no_recording(test: &Test) -> Result<()> {
    let work = Work::new(test)?;
    let profile = test.device.profile(ProfileOptions::statistics())?;
    (0..20).try_for_each(|round| work.dispatch(usize::from(round < 5), 1))?;
    work.queue.tail().wait()?;
    let running = profile.statistics();
    let profiled = profile.finish()?;
    assert!(profiled.recording.is_none() && profiled.statistics == running);
    let mut counts: Vec<_> = running.iter().map(|it| (&*it.name, it.count, it.timed)).collect();
    counts.sort_unstable();
    assert_eq!(counts, [("count", 15, 15), ("tally", 5, 5)]);
    assert!(running.iter().all(|it| (it.min..=it.max).contains(&it.mean()) && it.max <= it.total));
    Ok(())
}

fn a_filter_and_a_sample_time_some_and_count_all(test: &Test) -> Result<()> {
    let work = Work::new(test)?;
    let reasons = |options, count| -> Result<Vec<_>> {
        let recording =
            work.record(options, || (0..count).try_for_each(|it| work.dispatch(it % 2, 1)))?;
        Ok(recording.dispatches().iter().map(|it| it.time.err()).collect())
    };
    assert_eq!(reasons(ProfileOptions::memory().kernel("t*"), 2)?, [Some(Untimed::Filtered), None]);
    let sampled = reasons(ProfileOptions::memory().sample(4.try_into()?), 400)?;
    let count = |reason| sampled.iter().filter(|&&it| it == reason).count();
    assert_eq!(count(None) + count(Some(Untimed::NotSampled)), 400);
    // Six standard deviations either way.
    assert!((48..=152).contains(&count(None)), "{} of 400 were timed", count(None));
    Ok(())
}

fn invocations_are_counted(test: &Test) -> Result<()> {
    test.needs(Features::INVOCATION_COUNTS)?;
    let work = Work::new(test)?;
    let recording =
        work.record(ProfileOptions::memory().count_invocations(true), || work.dispatch(0, 37))?;
    assert_eq!(Vec::from_iter(recording.dispatches().iter().map(|it| it.invocations)), [Some(37)]);
    Ok(())
}

fn nesting_and_what_the_device_lacks_are_errors(test: &Test) -> Result<()> {
    let work = Work::new(test)?;
    let recording = work.record(ProfileOptions::memory(), || {
        assert_fails(test.device.profile(ProfileOptions::statistics()), Busy, &["nest"]);
        work.dispatch(0, 1)
    })?;
    assert_eq!(grids(&recording), [1]);

    let off = Features::TIMESTAMPS | Features::KERNEL_STATISTICS;
    let lesser = test.open(|options| options.without(off))?;
    let with = |family| lesser.profile(ProfileOptions::memory().families(family));
    assert_fails(with(Families::DISPATCH), Unsupported, &["dispatch", "timestamps"]);
    assert_fails(with(Families::METADATA), Unsupported, &["metadata", "kernel_statistics"]);
    assert_fails(
        lesser.profile(ProfileOptions::memory().timing(Timing::Shader)),
        Unsupported,
        &["shader"],
    );
    Ok(with(Families::QUEUE)?.finish().map(drop)?)
}

fn parked_work_outlives_its_profile(test: &Test) -> Result<()> {
    let work = Work::new(test)?;
    let go = Semaphore::new(0);
    let dispatch = work.queue.dispatch(&work.kernels[0], 2, &[&work.total], &()).after(&go.at(1));
    let first = work.record(ProfileOptions::memory(), || Ok(dispatch.submit().map(drop)?))?;
    let second = work.record(ProfileOptions::memory(), || {
        go.signal(1)?;
        work.dispatch(0, 3)
    })?;
    assert_eq!((grids(&first), grids(&second)), (vec![], vec![3]));
    assert_eq!(work.queue.read::<u32>(&work.total)?, [5]);
    Ok(())
}

/// A profile avoids the shader clock only under `gpulap record`, which an empty variable is not.
fn an_empty_output_variable_leaves_the_shader_clock_on(test: &Test) -> Result<()> {
    let has_clock = test.device.capabilities().timing.contains(&Timing::Shader);
    test.needs_that(has_clock, &"the shader clock")?;
    if !test.is_inner() {
        return run_cleanly(test.again()?.env("GPULAP_OUTPUT", ""));
    }
    let work = Work::new(test)?;
    let options = ProfileOptions::memory().timing(Timing::Shader);
    let recording = work.record(options, || work.dispatch(0, 1))?;
    assert_eq!(recording.dispatches()[0].clock, Some(Clock::Shader));
    Ok(())
}
