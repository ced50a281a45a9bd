//! The runtime with the real `gpulap record` and `gpulap report`.

use std::collections::BTreeMap;
use std::process::Command;

use gpulap_harness::{PRODUCTS, Recording, attempt};

use super::batches::{BATCHES, count_in_batches, timed_batches};
use super::prelude::*;
use crate::case::{WATCHDOG, ensure_clean, run_cleanly};

cases![
    with products:
    dispatch_all,
    report_reads_a_profiles_folder,
    each_dispatch_is_recorded_once,
    dispatches_are_recorded_while_the_program_profiles_itself,
    a_batch_is_recorded_with_all_its_repeats,
    labels_are_recorded,
];

const COUNTS: [(&str, u64); 2] = [("again", 6), ("once", 1)];

fn dispatch_all(test: &Test) -> Result<()> {
    let named = |name: &str| -> Result<_> {
        let mut count = builder(&test.device, COUNT)?.name(name);
        if test.takes(KernelFormat::Cuda) {
            // To an external profiler, a CUDA kernel's only name is its symbol.
            count = count.nvrtc_option(format!("-Dcount={name}"));
        }
        Ok(count.build()?)
    };
    let total = test.buffer(&[0_u32])?;
    let again = named("again")?;
    let mut commands = test.device.commands();
    test.queue.dispatch(&named("once")?, 1, &[&total], &()).submit()?;
    commands.dispatch(&again, 2, &[&total], &())?;
    commands.dispatch(&again, 3, &[&total], &())?;
    let commands = commands.finish();
    for _ in 0..3 {
        test.queue.execute(&commands, &[]).submit()?;
    }
    assert_eq!(test.queue.read::<u32>(&total)?, [16]);
    Ok(())
}

fn assert_counts(recording: &Recording) -> Result<()> {
    let summary = recording.summary()?;
    assert!(summary.complete, "{:?}", summary.warnings);
    assert_eq!((summary.dispatches, summary.untimed), (7, 0), "{summary:?}");
    assert_eq!(summary.counts(), BTreeMap::from(COUNTS));
    Ok(())
}

pub fn record(program: &Command) -> Result<Recording> {
    let recording = Recording::new(&PRODUCTS)?;
    run_cleanly(&mut recording.record(&[""; 0], program)).map(|()| recording)
}

fn under_record(test: &Test, program: impl FnOnce() -> Result<()>) -> Result<()> {
    if test.is_inner() {
        return program();
    }
    test.needs(Features::TIMESTAMPS)?;
    let recording = record(&test.again()?)?;
    assert_counts(&recording)?;
    assert_eq!(gpulap::recording::Recording::open(recording.path())?.dispatches().len(), 7);
    Ok(())
}

fn report_reads_a_profiles_folder(test: &Test) -> Result<()> {
    test.needs(Features::TIMESTAMPS)?;
    let recording = Recording::new(&PRODUCTS)?;
    let profile = test.device.profile(ProfileOptions::folder(recording.path()))?;
    dispatch_all(test)?;
    profile.finish()?;
    assert_counts(&recording)
}

fn each_dispatch_is_recorded_once(test: &Test) -> Result<()> {
    under_record(test, || dispatch_all(test))
}

fn dispatches_are_recorded_while_the_program_profiles_itself(test: &Test) -> Result<()> {
    under_record(test, || {
        let profile = test.device.profile(ProfileOptions::memory())?;
        dispatch_all(test)?;
        let statistics = profile.finish()?.recording.context("no recording")?.statistics();
        let timed = BTreeMap::from_iter(statistics.iter().map(|it| (&*it.name, it.timed)));
        assert_eq!(timed, BTreeMap::from(COUNTS));
        Ok(())
    })
}

fn a_batch_is_recorded_with_all_its_repeats(test: &Test) -> Result<()> {
    if test.is_inner() {
        return count_in_batches(test);
    }
    test.needs(Features::TIMESTAMPS)?;
    let program = test.again_recording_itself()?;
    for timing in &test.device.capabilities().timing {
        let recording = Recording::new(&PRODUCTS)?;
        let mut command = recording.record(&["--timing", &timing.to_string()], &program);
        ensure_clean(&attempt(&mut command, WATCHDOG / 4)?)?;
        let read = gpulap::recording::Recording::open(recording.path())?;
        let summary = recording.summary()?;
        if summary.timing == "driver" {
            // CUPTI's records know nothing of batches, so each repeat must be there.
            let each = BATCHES.map(|(grid, repeats)| vec![(grid, 1); repeats as usize]);
            assert_eq!(timed_batches(&read), each.concat(), "{timing}");
            continue;
        }
        assert_eq!(timed_batches(&read), BATCHES, "{timing}");
        assert_eq!(summary.counts(), BTreeMap::from([("count", 4)]), "{timing}");
        assert!(summary.warnings.iter().any(|it| it.contains("up to 50 times")), "{summary:?}");
    }
    Ok(())
}

fn labels_are_recorded(test: &Test) -> Result<()> {
    if test.is_inner() {
        let (queue, count, total) = test.on_one_word(COUNT)?;
        let mut commands = test.device.commands();
        commands.begin_label("layer");
        commands.dispatch(&count, 1, &[&total], &())?;
        commands.end_label()?;
        queue.begin_label("step");
        return Ok(queue.run(commands).wait()?);
    }
    test.needs(Features::TIMESTAMPS)?;
    let recording = record(&test.again_recording_itself()?)?;
    let read = gpulap::recording::Recording::open(recording.path())?;
    let labels: Vec<_> = read.dispatches().iter().map(|it| it.labels.join("/")).collect();
    assert_eq!(labels, ["step/layer"]);
    Ok(())
}
