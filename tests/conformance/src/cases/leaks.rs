//! Long runs hold no more resources at their end than at their start.

use gpulap::Device;

use super::prelude::*;
use crate::heap;

cases![
    a_hundred_thousand_submissions_leak_nothing,
    the_leak_workload_passes_validation,
    a_closed_device_leaves_nothing_on_the_heap,
];

/// Queues and maps keep the capacity that their fullest moment needed, which depends on timing.
/// This is under 3 bytes for each of 100,000 submissions.
const HEAP_SLACK: usize = 256 << 10;
const SUBMISSIONS_PER_ROUND: u64 = 5;

/// Returns the driver objects, device memory and host heap that remain after trimming.
fn resources_held(device: &Device) -> Result<([u64; 5], usize)> {
    device.wait_idle()?;
    device.trim();
    let statistics = device.statistics();
    let gpulap::MemoryStatistics { device, upload, readback, reserved_bytes, .. } =
        statistics.memory;
    let counts =
        [statistics.driver_objects, device.bytes, upload.bytes, readback.bytes, reserved_bytes];
    Ok((counts, heap::live_bytes()))
}

fn assert_steady(device: &Device, submissions: u64) -> Result<()> {
    let count = build(device, COUNT)?;
    let pool = device.pool(Memory::Device);
    let mut commands = device.commands();
    let slot = commands.slot(4);
    commands.dispatch(&count, 1, &[&slot], &())?;
    let reusable = commands.finish();
    let steady = device.queue();
    let total = steady.upload(&[0_u32])?;
    let run = |rounds: u64| -> Result<()> {
        for round in 0..rounds {
            let queue = device.queue();
            let step = Semaphore::new(0);
            let (buffer, _) = queue.allocate(&pool, 64).submit()?;
            steady.dispatch(&count, 1, &[&total], &()).after(&step.at(1)).submit()?;
            queue.fill(&buffer, 0_u8).signal(&step, 1).submit()?;
            queue.update(&buffer.slice(1..4)?, &[1_u8, 2, 3]).submit()?;
            let copied = queue.copy(&buffer.slice(..8)?, &buffer.slice(8..16)?).submit()?;
            queue.free(&buffer).submit()?;
            let end = steady.execute(&reusable, &[&total]).after(&copied).submit()?;
            if round % 20 == 19 {
                queue.call(|_| Ok(())).after(&end).wait()?;
            }
        }
        Ok(())
    };
    const WARM_UP: u64 = 100;
    run(WARM_UP)?;
    let before = resources_held(device)?;
    let submitted = device.statistics().submissions;
    run(submissions / SUBMISSIONS_PER_ROUND)?;
    let after = resources_held(device)?;
    let sum = |lanes: Vec<u64>| lanes.iter().sum::<u64>();
    assert_eq!(sum(device.statistics().submissions) - sum(submitted), submissions);
    assert_eq!(after.0, before.0, "objects, then device, upload, readback and reserved bytes");
    assert!(after.1 <= before.1 + HEAP_SLACK, "the heap grew from {} to {}", before.1, after.1);
    let rounds = WARM_UP + submissions / SUBMISSIONS_PER_ROUND;
    assert_eq!(steady.read::<u32>(&total)?, [2 * rounds as u32]);
    Ok(())
}

/// Validation is off, as it would take minutes for this many submissions.
fn a_hundred_thousand_submissions_leak_nothing(test: &Test) -> Result<()> {
    // An unoptimized wgpu is as slow. A tenth as many still finds a leak of 27 bytes a submission.
    let submissions = if matches!(test.driver(), "vulkan" | "cuda") { 100_000 } else { 10_000 };
    assert_steady(&test.open(|options| options.validate(false))?, submissions)
}

fn the_leak_workload_passes_validation(test: &Test) -> Result<()> {
    assert_steady(&test.device, 1_000)
}

fn a_closed_device_leaves_nothing_on_the_heap(test: &Test) -> Result<()> {
    let live_once = || -> Result<usize> {
        {
            let queue = test.other_device()?.queue();
            let count = build(queue.device(), COUNT)?;
            let total = queue.upload(&[0_u32])?;
            let _profile = queue.device().profile(ProfileOptions::memory())?;
            queue.dispatch(&count, 1, &[&total], &()).submit()?;
            queue.call(|_| Ok(())).submit()?;
            assert_eq!(queue.read::<u32>(&total)?, [1]);
        }
        Ok(heap::live_bytes())
    };
    // A leak grows with every device. parking_lot's table is made once, at the first contention.
    let sizes = [live_once()?, live_once()?, live_once()?];
    assert!(sizes[1] <= sizes[0] || sizes[2] <= sizes[1], "the heap keeps growing: {sizes:?}");
    Ok(())
}
