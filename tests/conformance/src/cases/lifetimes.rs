//! Dropping handles while work is pending.

use std::sync::mpsc;

use super::prelude::*;

cases![
    pending_work_keeps_all_that_it_uses,
    an_address_argument_retains_its_buffer,
    closing_a_device_ends_its_work_and_cancels_the_rest,
    a_host_function_may_own_the_last_handle,
    a_hook_may_own_the_last_handle_of_a_failing_queue,
    a_freed_buffer_cannot_be_used,
];

fn pending_work_keeps_all_that_it_uses(test: &Test) -> Result<()> {
    let device = &test.device;
    let queue = test.device.queue();
    let result = device.buffer_in(Memory::Readback, 4)?;
    let gate = Gate::on(&queue)?;
    let end = {
        let kernel = test.wgsl(APPEND)?;
        let pool = device.pool(Memory::Device);
        let value = pool.buffer(4)?;
        let mut commands = device.commands();
        commands.fill(&value, 4_u32)?;
        commands.dispatch(&kernel, 1, &[&value], &2_u32)?;
        commands.copy(&value, &result)?;
        queue.execute(&commands.finish(), &[]).submit()?
    };
    drop(queue);
    device.trim();
    assert_eq!(device.statistics().memory.device.blocks, 1);
    gate.open()?;
    end.wait()?;
    assert_eq!(*result.map::<u32>()?, [42]);
    device.trim();
    assert_eq!(device.statistics().memory.device.blocks, 0);
    Ok(())
}

fn an_address_argument_retains_its_buffer(test: &Test) -> Result<()> {
    let mix = mix_by_address(test)?;
    let output = test.buffer(&[0_u32])?;
    let input = test.buffer(&[5_u32])?;
    let gate = Gate::on(&test.queue)?;
    test.queue.dispatch(&mix, 1, &[&input, &output], &1_u32).submit()?;
    drop(input);
    assert_eq!(test.device.statistics().memory.device.blocks, 2);
    let _next_buffer = test.buffer(&[9_u32])?;
    gate.open()?;
    assert_eq!(test.queue.read::<u32>(&output)?, [6]);
    Ok(())
}

fn closing_a_device_ends_its_work_and_cancels_the_rest(test: &Test) -> Result<()> {
    let device = test.other_device()?;
    let never = Semaphore::new(0);
    let queue = device.queue();
    let result = device.buffer_in(Memory::Readback, 1 << 20)?;
    let slow = |_: &_| {
        thread::sleep(Duration::from_millis(20));
        Ok(())
    };
    queue.call(slow).submit()?;
    let ended = queue.fill(&result, 7_u8).submit()?;
    let stuck = queue.fill(&result, 8_u8).after(&never.at(1)).submit()?;
    let kernel = build(&device, APPEND)?;
    drop((queue, device));
    assert!(ended.is_reached()?);
    assert_fails(stuck.is_reached(), Cancelled, &["closed"]);
    assert_same(&result.map::<u8>()?, &vec![7; 1 << 20], "the buffer of a closed device");
    assert_eq!(kernel.name(), "append");
    Ok(())
}

fn a_host_function_may_own_the_last_handle(test: &Test) -> Result<()> {
    let queue = test.other_device()?.queue();
    let gate = Gate::on(&queue)?;
    let last = queue.clone();
    let buffer = queue.device().buffer(4)?;
    let (sender, dropped) = mpsc::channel();
    let release = move |_: &_| {
        drop(last);
        sender.send(()).map_err(gpulap::Error::other)
    };
    queue.call(release).submit()?;
    let end = queue.fill(&buffer, 0_u8).submit()?;
    drop(queue);
    gate.open()?;
    dropped.recv()?;
    end.wait()?;
    // The device closes on another thread. The buffer keeps the driver from unloading meanwhile.
    std::mem::forget(buffer);
    Ok(())
}

fn a_hook_may_own_the_last_handle_of_a_failing_queue(test: &Test) -> Result<()> {
    struct Owner {
        _queue: Queue,
    }
    impl gpulap::Hook for Owner {}

    let queue = test.device.queue();
    let doomed = Semaphore::new(0);
    let count = test.wgsl(COUNT)?;
    let total = test.buffer(&[0_u32])?;
    let guard = test.device.add_hook(Owner { _queue: queue.clone() })?;
    let end = queue.dispatch(&count, 1, &[&total], &()).after(&doomed.at(1)).submit()?;
    drop((guard, queue));
    doomed.fail(cause("doomed"));
    assert_fails(end.wait(), Other, &["doomed"]);
    Ok(())
}

fn a_freed_buffer_cannot_be_used(test: &Test) -> Result<()> {
    let kernel = test.wgsl(APPEND)?;
    let buffer = test.device.buffer_in(Memory::Upload, 8)?;
    let copy = test.device.buffer(8)?;
    let half = buffer.slice(..4)?;
    let mut commands = test.device.commands();
    buffer.set_name("weights");
    commands.fill(&half, 0_u8)?;
    let recorded = commands.finish();
    let gate = Gate::on(&test.queue)?;
    test.queue.fill(&buffer, 3_u32).submit()?;
    test.queue.copy(&buffer, &copy).submit()?;
    assert_fails(test.queue.free(&half).submit(), InvalidArgument, &["slice"]);
    test.queue.free(&buffer).submit()?;
    assert_fails(test.queue.fill(&half, 0_u8).submit(), Freed, &["weights"]);
    assert_fails(test.queue.dispatch(&kernel, 1, &[&buffer], &0_u32).submit(), Freed, &["weights"]);
    assert_fails(test.queue.execute(&recorded, &[]).submit(), Freed, &["weights"]);
    assert_fails(test.queue.free(&buffer).submit(), Freed, &["weights"]);
    assert_fails(test.queue.read::<u8>(&buffer), Freed, &["weights"]);
    assert_fails(buffer.map::<u8>(), Freed, &["weights"]);
    assert_fails(buffer.address(), Freed, &["weights"]);
    assert_eq!(test.device.statistics().memory.upload.blocks, 1);
    gate.open()?;
    assert_eq!(test.queue.read::<u32>(&copy)?, [3, 3]);
    assert_eq!(test.device.statistics().memory.upload.blocks, 0);
    Ok(())
}
