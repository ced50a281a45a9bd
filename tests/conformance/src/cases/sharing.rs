//! Groups of devices, and memory that is exported and imported.

use gpulap::{DeviceGroup, ExternalMemory, Route, Uuid};

use super::prelude::*;

cases![
    memory_is_exported_and_imported,
    a_group_shares_what_the_hardware_can,
    a_group_without_sharing_goes_through_the_host,
    work_outlives_the_device_that_it_waited_for,
];

fn memory_is_exported_and_imported(test: &Test) -> Result<()> {
    test.needs(Features::EXTERNAL_MEMORY)?;
    let here = test.device.queue();
    let there = test.other_device()?.queue();
    let original = test.device.exportable_buffer(12)?;
    // SAFETY: the memory was just exported, on the same hardware.
    let imported = unsafe { there.device().import_buffer(original.export()?) }?;
    let written = here.update(&original, &[1_u32, 2, 3]).submit()?;
    let append = build(there.device(), APPEND)?;
    there.dispatch(&append, 1, &[&imported], &4_u32).after(&written).wait()?;
    assert_eq!(here.read::<u32>(&original)?, [14, 24, 34]);

    assert_fails(original.slice(..4)?.export(), InvalidArgument, &["slice"]);
    assert_fails(test.device.buffer(4)?.export(), InvalidArgument, &["exportable"]);
    let foreign = ExternalMemory::new(original.export()?.handle, 12, Uuid([0xab; 16]));
    // SAFETY: the handle is as it was exported, and the wrong hardware is promised to be rejected.
    assert_fails(unsafe { there.device().import_buffer(foreign) }, InvalidArgument, &["abababab"]);
    if test.driver() == "vulkan" {
        assert_fails(gpulap::vulkan::detach_buffer(&imported), InvalidArgument, &["own"]);
    }
    drop(original);
    assert_eq!(there.read::<u32>(&imported)?, [14, 24, 34]);
    Ok(())
}

/// Makes two queues of a group alternate, each waiting for the other.
fn alternate(group: &DeviceGroup, buffers: [&Buffer; 2]) -> Result<[Queue; 2]> {
    let queues = [0, 1].map(|side| group.devices()[side].queue());
    let kernels = [build(queues[0].device(), APPEND)?, build(queues[1].device(), APPEND)?];
    let mut last = queues[0].fill(buffers[0], 0_u32).submit()?;
    last = queues[1].fill(buffers[1], 0_u32).after(&last).submit()?;
    for digit in 1..=8_u32 {
        let side = digit as usize % 2;
        let dispatch = queues[side].dispatch(&kernels[side], 1, &[buffers[side]], &digit);
        last = dispatch.after(&last).submit()?;
    }
    last.wait()?;
    assert!(queues[1].tail().is_reached()?);
    Ok(queues)
}

fn a_group_shares_what_the_hardware_can(test: &Test) -> Result<()> {
    let first = &test.device;
    let second = &test.other_device()?;
    let group = DeviceGroup::new([first.clone(), second.clone()]);
    let route = |feature| if test.has(feature) { Route::Direct } else { Route::Host };
    let expected = (route(Features::EXTERNAL_MEMORY), route(Features::EXTERNAL_SEMAPHORES));
    for link in [group.link(first, second)?, group.link(second, first)?] {
        assert_eq!((link.memory, link.semaphores), expected);
    }
    test.needs(Features::EXTERNAL_MEMORY)?;
    let buffer = first.exportable_buffer(4)?;
    let queues = alternate(&group, [&buffer, &group.share(&buffer, second)?])?;
    assert_eq!(queues[0].read::<u32>(&buffer)?, [12_345_678]);
    Ok(())
}

fn a_group_without_sharing_goes_through_the_host(test: &Test) -> Result<()> {
    let apart = Features::EXTERNAL_MEMORY | Features::EXTERNAL_SEMAPHORES;
    let first = &test.device;
    let second = &test.open(|options| options.without(apart))?;
    let group = DeviceGroup::new([first.clone(), second.clone()]);
    let link = group.link(first, second)?;
    let own = group.link(second, second)?;
    assert_eq!((link.memory, link.semaphores), (Route::Host, Route::Host));
    assert_eq!((own.memory, own.semaphores), (Route::Direct, Route::Direct));

    let buffers = [first.buffer(4)?, second.buffer(4)?];
    assert_fails(group.share(&buffers[0], second), Unsupported, &["DeviceGroup::copy"]);
    let queues = alternate(&group, buffers.each_ref())?;
    assert_eq!(queues[1].read::<u32>(&buffers[1])?, [1357]);
    group.copy((&queues[0], &buffers[0]), (&queues[1], &buffers[1]))?;
    assert_eq!(queues[1].read::<u32>(&buffers[1])?, [2468]);
    let alone = DeviceGroup::new([first.clone()]);
    assert_fails(alone.link(first, second), InvalidArgument, &["not in the group"]);
    Ok(())
}

fn work_outlives_the_device_that_it_waited_for(test: &Test) -> Result<()> {
    let other = test.other_device()?;
    drop(DeviceGroup::new([test.device.clone(), other.clone()]));
    let ours = test.device.buffer(4)?;
    let theirs = other.buffer(16 << 20)?;
    let filled = other.queue().fill(&theirs, 1_u8).submit()?;
    test.queue.fill(&ours, 2_u32).after(&filled).submit()?;
    drop((theirs, other));
    assert_eq!(test.queue.read::<u32>(&ours)?, [2]);
    Ok(())
}
