//! Mappings, and how they exclude the device.

use std::sync::mpsc;

use super::prelude::*;

cases![
    host_memory_is_mapped_and_used_by_kernels,
    mappings_exclude_each_other_and_the_device,
    a_host_function_maps_between_operations,
    the_device_waits_for_a_host_functions_mapping,
    a_host_function_maps_what_is_freed_after_it,
];

fn host_memory_is_mapped_and_used_by_kernels(test: &Test) -> Result<()> {
    let mix = test.wgsl(MIX)?;
    let upload = test.device.buffer_in(Memory::Upload, 12)?;
    let readback = test.device.buffer_in(Memory::Readback, 12)?;
    upload.map_mut::<u32>()?.copy_from_slice(&[1, 2, 3]);
    upload.slice(4..8)?.map_mut::<u32>()?[0] = 5;
    readback.map_mut::<u32>()?.fill(0);
    test.queue.dispatch(&mix, 1, &[&upload, &readback], &10_u32).wait()?;
    assert_eq!(*readback.map::<u32>()?, [11, 15, 13]);
    assert_fails(test.device.buffer(4)?.map::<u8>(), InvalidArgument, &["device memory"]);
    assert_fails(upload.slice(1..5)?.map::<u32>(), InvalidArgument, &["aligned", "u32"]);
    assert_fails(upload.map::<u64>(), InvalidArgument, &["12 bytes", "u64"]);
    assert_eq!(upload.map_mut::<u8>()?.len(), 12);
    Ok(())
}

fn mappings_exclude_each_other_and_the_device(test: &Test) -> Result<()> {
    let buffer = test.device.buffer_in(Memory::Upload, 8)?;
    let front = buffer.slice(..4)?;
    let back = buffer.slice(4..)?;
    let readers = (front.map::<u8>()?, buffer.map::<u8>()?);
    assert_fails(back.map_mut::<u8>(), Busy, &["mapped"]);
    assert_fails(test.queue.fill(&back, 0_u8).submit(), Busy, &["mapped"]);
    assert_fails(test.queue.free(&buffer).submit(), Busy, &["mapped"]);
    drop(readers);
    let writer = front.map_mut::<u8>()?;
    assert_fails(front.map::<u8>(), Busy, &["mapped"]);
    drop(writer);

    let go = Semaphore::new(0);
    let end = test.queue.fill(&buffer, 9_u32).after(&go.at(1)).submit()?;
    assert_fails(front.map::<u8>(), Busy, &["pending"]);
    go.signal(1)?;
    end.wait()?;
    assert_eq!(*buffer.map::<u32>()?, [9, 9]);
    Ok(())
}

fn a_host_function_maps_between_operations(test: &Test) -> Result<()> {
    let queue = test.device.queue();
    let append = test.wgsl(APPEND)?;
    let value = test.device.buffer_in(Memory::Readback, 4)?;
    let gate = Gate::on(&queue)?;
    queue.fill(&value, 0_u32).submit()?;
    for digit in [1_u32, 3, 5] {
        queue.dispatch(&append, 1, &[&value], &digit).submit()?;
        let value = value.clone();
        let append_on_host = move |host: &gpulap::Host| {
            let mut value = host.map_mut::<u32>(&value)?;
            value[0] = value[0] * 10 + digit + 1;
            Ok(())
        };
        queue.call(append_on_host).submit()?;
    }
    gate.open()?;
    assert_eq!(queue.read::<u32>(&value)?, [123_456]);
    Ok(())
}

fn the_device_waits_for_a_host_functions_mapping(test: &Test) -> Result<()> {
    let value = test.device.buffer_in(Memory::Upload, 4)?;
    let lent = value.clone();
    let [mapped, release] = [0; 2].map(Semaphore::new);
    let is_mapped = mapped.at(1);
    let released = release.at(1);
    let hold = move |host: &gpulap::Host| {
        let mut words = host.map_mut::<u32>(&lent)?;
        mapped.signal(1)?;
        released.wait()?;
        words[0] = 8;
        Ok(())
    };
    test.device.queue().call(hold).submit()?;
    is_mapped.wait()?;
    let queue = test.device.queue();
    let copy = test.device.buffer(4)?;
    let copied = queue.copy(&value, &copy).submit()?;
    assert_fails(copied.wait_timeout(Duration::from_millis(20)), TimedOut, &[]);
    release.signal(1)?;
    assert_eq!(queue.read::<u32>(&copy)?, [8]);
    Ok(())
}

fn a_host_function_maps_what_is_freed_after_it(test: &Test) -> Result<()> {
    let queue = test.device.queue();
    let pool = test.device.pool(Memory::Readback);
    let value = pool.buffer(4)?;
    let (sender, seen) = mpsc::channel();
    queue.fill(&value, 6_u32).wait()?;
    let gate = Gate::on(&queue)?;
    let lent = value.clone();
    let read = move |host: &gpulap::Host| {
        sender.send(host.map::<u32>(&lent)?[0]).map_err(gpulap::Error::other)
    };
    queue.call(read).submit()?;
    let freed = queue.free(&value).submit()?;
    pool.buffer(4)?.map_mut::<u32>()?[0] = 7;
    gate.open()?;
    freed.wait()?;
    assert_eq!(seen.recv()?, 6);
    assert_eq!(pool.statistics().spare_bytes, 2 * 256);
    Ok(())
}
