//! A lost device, which the fault layer simulates.

use std::path::PathBuf;
use std::{env, fs};

use gpulap::wgpu::{native_device, wgpu};
use gpulap::{Timepoint, wait_any};
use gpulap_harness::PRODUCTS;

use super::prelude::*;
use super::wgpu::DEDICATED_BYTES;
use crate::case::run_cleanly;

cases![
    with products:
    all_pending_work_fails,
    a_timeline_that_jumps_is_a_loss,
    a_submission_detects_a_lost_device,
    a_profile_outlives_the_device,
    a_mapping_outlives_the_device,
];

const LAYER: &str = "VK_LAYER_GPULAP_fault";
const FAULT_FILE: &str = "GPULAP_FAULT_CUE";

/// Runs `program` in a process that has the fault layer.
fn under_fault_layer(test: &Test, program: impl FnOnce() -> Result<()>) -> Result<()> {
    test.needs_vulkan()?;
    on_any_vulkan_under_fault_layer(test, program)
}

/// Like [`under_fault_layer`], and also for the driver over wgpu.
fn on_any_vulkan_under_fault_layer(
    test: &Test,
    program: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if test.is_inner() {
        return program();
    }
    test.needs_that(matches!(test.driver(), "vulkan" | "wgpu"), &"Vulkan's layers")?;
    let folder = test.path("layers");
    fs::create_dir(&folder)?;
    PRODUCTS.write_layer_manifest("gpulap_fault_layer", LAYER, &folder)?;
    let inherited = env::var_os("VK_ADD_LAYER_PATH");
    let folders = env::join_paths(inherited.iter().flat_map(env::split_paths).chain([folder]))?;
    let mut command = test.again()?;
    command.env("VK_ADD_LAYER_PATH", folders).env("VK_INSTANCE_LAYERS", LAYER);
    run_cleanly(command.env(FAULT_FILE, test.path("cue")))
}

/// Sets the fault layer's state. The file is renamed into place, so the layer never finds it empty.
fn set_fault(state: &str) -> Result<()> {
    let path = PathBuf::from(env::var_os(FAULT_FILE).context("there is no cue")?);
    fs::write(path.with_extension("next"), state)?;
    Ok(fs::rename(path.with_extension("next"), path)?)
}

/// Leaves work of every kind pending on a hung device, and then loses the device as `loss` says.
fn lose_with_work_pending(test: &Test, loss: &str) -> Result<()> {
    let device = &test.device;
    let queues = test.copying_queues()?;
    let count = test.wgsl(COUNT)?;
    let total = test.buffer(&[0_u32])?;
    let mappable = device.buffer_in(Memory::Readback, 4)?;
    let earlier = queues[0].tail();
    let [signalled, never] = [0; 2].map(Semaphore::new);
    set_fault("hung")?;

    let mut pending = vec![queues[0].dispatch(&count, 1, &[&total], &()).submit()?];
    for queue in &queues {
        let previous = &pending[pending.len() - 1];
        pending.push(queue.fill(&mappable, 0_u8).after(previous).submit()?);
    }
    pending.push(queues[0].call(|_| panic!("it ran")).signal(&signalled, 1).submit()?);
    pending.push(queues[0].fill(&total, 0_u8).submit()?);
    pending.push(queues[1].barrier().after(&never.at(1)).submit()?);
    pending.push(device.queue().write_file(&total, &gpulap::File::in_memory([]), 0).submit()?);
    pending.push(signalled.at(1));
    assert_fails(wait_any(&pending, Some(Duration::from_millis(50))), TimedOut, &[]);
    assert!(device.lost().is_none());

    thread::scope(|scope| -> Result<()> {
        let waiters: Vec<_> =
            pending.iter().map(|it| scope.spawn(|| Timepoint::wait(it))).collect();
        set_fault(loss)?;
        waiters.into_iter().for_each(|it| assert_fails(it.join().unwrap(), DeviceLost, &[]));
        Ok(())
    })?;
    earlier.wait()?;
    assert_fails(device.wait_idle(), DeviceLost, &[]);
    assert_fails(device.queue().barrier().submit(), DeviceLost, &[]);
    assert_fails(device.queue().read::<u32>(&total), DeviceLost, &[]);
    Ok(mappable.map::<u8>().map(drop)?)
}

fn all_pending_work_fails(test: &Test) -> Result<()> {
    under_fault_layer(test, || lose_with_work_pending(test, "lost"))
}

fn a_timeline_that_jumps_is_a_loss(test: &Test) -> Result<()> {
    under_fault_layer(test, || lose_with_work_pending(test, "released"))
}

fn a_submission_detects_a_lost_device(test: &Test) -> Result<()> {
    under_fault_layer(test, || {
        let buffer = test.device.buffer(4)?;
        let never = Semaphore::new(0);
        let parked = test.device.queue().barrier().after(&never.at(1)).submit()?;
        set_fault("lost")?;
        assert_fails(test.device.queue().fill(&buffer, 0_u8).wait(), DeviceLost, &[]);
        assert_fails(parked.wait(), DeviceLost, &[]);
        assert_eq!(test.device.lost().map(|cause| cause.kind()), Some(DeviceLost));
        Ok(())
    })
}

fn a_profile_outlives_the_device(test: &Test) -> Result<()> {
    test.needs(Features::TIMESTAMPS)?;
    under_fault_layer(test, || {
        let (queue, count, total) = test.on_one_word(COUNT)?;
        let profile = test.device.profile(ProfileOptions::memory())?;
        queue.dispatch(&count, 1, &[&total], &()).wait()?;
        set_fault("hung")?;
        queue.dispatch(&count, 2, &[&total], &()).submit()?;
        set_fault("lost")?;
        let dispatches = profile.finish()?.recording.context("no recording")?.dispatches();
        let reasons: Vec<_> = dispatches.iter().map(|it| it.time.err()).collect();
        assert_eq!(reasons, [None, Some(gpulap::recording::Untimed::Unfinished)]);
        Ok(())
    })
}

fn a_mapping_outlives_the_device(test: &Test) -> Result<()> {
    on_any_vulkan_under_fault_layer(test, || {
        let other = test.device.buffer(4)?;
        let buffer = test.device.buffer_in(Memory::Readback, DEDICATED_BYTES)?;
        let mut mapped = buffer.map_mut::<u32>()?;
        mapped[1 << 20] = 7;
        set_fault("lost")?;
        assert_fails(test.device.queue().fill(&other, 0_u8).wait(), DeviceLost, &[]);
        // wgpu frees a lost device's buffers at the next successful poll.
        set_fault("")?;
        if let Ok(raw) = native_device(&test.device) {
            raw.poll(wgpu::PollType::Poll)?;
        }
        assert_eq!(mapped[1 << 20], 7);
        Ok(())
    })
}
