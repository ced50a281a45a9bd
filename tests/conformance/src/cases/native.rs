//! Wrapping a caller's Vulkan objects, and getting the runtime's.

use gpulap::DeviceOptions;
use gpulap::vulkan::ash::{self, vk};
use gpulap::vulkan::{self, Handles};

use super::prelude::*;

cases![
    a_callers_buffer_is_wrapped_and_detached,
    native_commands_follow_a_flushed_queue,
    a_callers_device_is_wrapped_and_never_destroyed,
    validation_errors_are_reported_with_object_names,
];

/// Runs `work` with a buffer of 256 bytes that the runtime knows nothing of.
fn with_own_buffer(
    Handles { device, .. }: Handles<'_>,
    work: impl FnOnce(vk::Buffer, vk::BufferUsageFlags) -> Result<()>,
) -> Result<()> {
    use vk::BufferUsageFlags as Usage;
    let usage = Usage::STORAGE_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
    // SAFETY: the device is live, and `work` ends all use of the buffer.
    unsafe {
        let buffer =
            device.create_buffer(&vk::BufferCreateInfo::default().size(256).usage(usage), None)?;
        let needs = device.get_buffer_memory_requirements(buffer);
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(needs.size)
            .memory_type_index(needs.memory_type_bits.trailing_zeros());
        let memory = device.allocate_memory(&info, None)?;
        device.bind_buffer_memory(buffer, memory, 0)?;
        work(buffer, usage)?;
        device.destroy_buffer(buffer, None);
        device.free_memory(memory, None);
    }
    Ok(())
}

fn a_callers_buffer_is_wrapped_and_detached(test: &Test) -> Result<()> {
    test.needs_vulkan()?;
    let append = test.wgsl(APPEND)?;
    with_own_buffer(vulkan::handles(&test.device)?, |handle, usage| {
        // SAFETY: the buffer is as described, and is used on one family.
        let wrap = || unsafe { vulkan::wrap_buffer(&test.device, handle, 256, usage) };
        let buffer = wrap()?;
        let gate = Gate::on(&test.queue)?;
        assert_eq!(vulkan::native_buffer(&buffer.slice(8..)?)?, (handle, 8));
        test.queue.fill(&buffer, 1_u32).submit()?;
        let end = test.queue.dispatch(&append, 1, &[&buffer], &2_u32).submit()?;
        assert_fails(vulkan::detach_buffer(&buffer), Busy, &["pending"]);
        gate.open()?;
        end.wait()?;
        assert_eq!(vulkan::detach_buffer(&buffer)?, handle);
        assert_fails(test.queue.fill(&buffer, 0_u8).submit(), Freed, &["detached"]);
        assert_eq!(test.queue.read::<u32>(&wrap()?)?, [12; 64]);
        Ok(())
    })?;
    assert_fails(vulkan::detach_buffer(&test.device.buffer(4)?), InvalidArgument, &["own"]);
    Ok(())
}

fn native_commands_follow_a_flushed_queue(test: &Test) -> Result<()> {
    test.needs_vulkan()?;
    let buffer = test.device.buffer(8)?;
    let device = vulkan::handles(&test.device)?.device;
    let (handle, offset) = vulkan::native_buffer(&buffer.slice(4..)?)?;
    test.queue.call(|_| Ok(())).submit()?;
    test.queue.fill(&buffer, 1_u32).submit()?;
    test.queue.flush()?;
    // SAFETY: the handles are live, and the queue is idle before the pool is destroyed.
    let fill = |native: vk::Queue, family| unsafe {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
        let pool = device.create_command_pool(&info, None)?;
        let info =
            vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
        let commands = device.allocate_command_buffers(&info)?;
        device.begin_command_buffer(commands[0], &Default::default())?;
        device.cmd_fill_buffer(commands[0], handle, offset, 4, 2);
        device.end_command_buffer(commands[0])?;
        let batch = vk::SubmitInfo::default().command_buffers(&commands);
        device.queue_submit(native, &[batch], vk::Fence::null())?;
        device.queue_wait_idle(native)?;
        device.destroy_command_pool(pool, None);
        anyhow::Ok(())
    };
    vulkan::with_queue(&test.device, test.queue.lane(), fill)??;
    assert_eq!(test.queue.read::<u32>(&buffer)?, [1, 2]);
    Ok(())
}

fn a_callers_device_is_wrapped_and_never_destroyed(test: &Test) -> Result<()> {
    test.needs_vulkan()?;
    // The instance is the fresh device's, so its validation also covers the device that is made
    // here.
    let Handles { entry, instance, physical_device, .. } = vulkan::handles(&test.device)?;
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
    let instance_info = vk::InstanceCreateInfo::default().application_info(&application);
    let family = vulkan::with_queue(&test.device, 0, |_, family| family)?;
    let queues =
        [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])];
    let mut features = vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
    let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).push_next(&mut features);
    // SAFETY: the infos claim no more than was enabled. The device outlives all that wraps it.
    unsafe {
        let raw = instance.create_device(physical_device, &info, None)?;
        let handles = Handles::new(entry, instance, physical_device, &raw);
        let options = DeviceOptions::default().kernel_cache(None);
        let wrap = |options| vulkan::wrap_device(handles, &instance_info, &info, options);
        for _ in 0..2 {
            let device = wrap(&options)?;
            assert_eq!(vulkan::handles(&device)?.device.handle(), raw.handle());
            assert!(!device.capabilities().features.contains(Features::DEVICE_ADDRESSES));
            let queue = device.queue();
            let value = queue.upload(&[1_u32])?;
            queue.dispatch(&build(&device, APPEND)?, 1, &[&value], &2_u32).submit()?;
            assert_eq!(queue.read::<u32>(&value)?, [12]);
        }
        assert_fails(wrap(&options.clone().require(Features::F64)), Unsupported, &["f64"]);
        raw.device_wait_idle()?;
        raw.destroy_device(None);
    }
    Ok(())
}

fn validation_errors_are_reported_with_object_names(test: &Test) -> Result<()> {
    test.needs_vulkan()?;
    assert_validation_reports_a_mistake(test, |buffer| {
        let family = vulkan::with_queue(&test.device, 0, |_, family| family)?;
        Ok((
            vulkan::handles(&test.device)?.device.clone(),
            vulkan::native_buffer(buffer)?.0,
            family,
        ))
    })
}

/// `objects` returns the Vulkan handles of the test's device and the buffer, and a queue family.
pub fn assert_validation_reports_a_mistake(
    test: &Test,
    objects: impl FnOnce(&Buffer) -> Result<(ash::Device, vk::Buffer, u32)>,
) -> Result<()> {
    if !test.is_inner() {
        // The validation error would fail this process, so another process makes the mistake.
        let finished = gpulap_harness::output(&mut test.again()?, crate::case::WATCHDOG / 2)?;
        assert!(crate::case::ensure_clean(&finished).is_err(), "the suite overlooks findings");
        return Ok(());
    }
    let buffer = test.device.buffer(4)?;
    buffer.set_name("attention_weights");
    let (device, handle, family) = objects(&buffer)?;
    // SAFETY: the handles are live, and the fill that is out of range is never submitted.
    unsafe {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
        let pool = device.create_command_pool(&info, None)?;
        let info =
            vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
        let commands = device.allocate_command_buffers(&info)?[0];
        device.begin_command_buffer(commands, &Default::default())?;
        device.cmd_fill_buffer(commands, handle, 0, 4096, 0);
        device.destroy_command_pool(pool, None);
    }
    let errors = test.device.validation_errors();
    assert!(errors.iter().any(|error| error.contains("attention_weights")), "{errors:?}");
    Ok(())
}
