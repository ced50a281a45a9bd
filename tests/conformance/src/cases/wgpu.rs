//! What only the drivers over wgpu have: interop, HLSL and MSL, and recording without a probe.

use std::collections::BTreeMap;

use gpulap::wgpu::wgpu::{self, BufferUsages};
use gpulap::wgpu::{detach_buffer, native_buffer, native_device, wrap_buffer, wrap_device};
use gpulap::{Access, DeviceOptions, Takes};
use pollster::block_on;

use super::prelude::*;
use super::recorded::record;

cases![
    a_callers_device_and_buffer_are_wrapped,
    native_commands_follow_a_flushed_queue,
    a_destroyed_device_is_lost,
    mappings_outlive_a_destroyed_device,
    pending_reads_fail_on_a_destroyed_device,
    a_destroyed_devices_work_ends_before_it_is_lost,
    one_buffer_can_be_uniform_storage_and_grid_at_once,
    native_code_runs_or_is_refused_by_name,
    times_arrive_whichever_operation_is_asked_about,
    validation_errors_are_reported_with_object_names,
];

pub mod recorded {
    use super::*;

    cases![with products: a_device_records_itself];

    fn a_device_records_itself(test: &Test) -> Result<()> {
        on_wgpu(test)?;
        if test.is_inner() {
            let profile = test.device.profile(ProfileOptions::statistics().kernel("none"))?;
            let queue = test.device.queue();
            let total = test.buffer(&[0_u32])?;
            let count = test.wgsl(COUNT)?;
            (0..5)
                .try_for_each(|_| queue.dispatch(&count, 2, &[&total], &()).submit().map(drop))?;
            assert_eq!(queue.read::<u32>(&total)?, [10]);
            let own = &profile.finish()?.statistics[0];
            assert_eq!((own.count, own.timed), (5, 0));
            return Ok(());
        }
        let summary = record(&test.again_recording_itself()?)?.summary()?;
        assert!(summary.complete, "{summary:?}");
        assert_eq!((summary.counts(), summary.untimed), (BTreeMap::from([("count", 5)]), 0));
        assert_eq!(summary.more["devices"][0]["api"], test.driver());
        Ok(())
    }
}

fn on_wgpu(test: &Test) -> Result<&wgpu::Device> {
    let device = native_device(&test.device);
    test.needs_that(device.is_ok(), &"wgpu's interface")?;
    Ok(device?)
}

fn a_callers_device_and_buffer_are_wrapped(test: &Test) -> Result<()> {
    let wanted = on_wgpu(test)?.adapter_info();
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.backends = wanted.backend.into();
    let adapters =
        block_on(wgpu::Instance::new(descriptor).enumerate_adapters(wanted.backend.into()));
    let adapter =
        adapters.iter().find(|it| it.get_info().name == wanted.name).context("no adapter")?;
    let open = |required_features| {
        let required_limits = adapter.limits();
        let descriptor =
            wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
        block_on(adapter.request_device(&descriptor))
    };
    let options = DeviceOptions::default().kernel_cache(None);
    let constants = wgpu::Features::IMMEDIATES;
    let mapping = wgpu::Features::MAPPABLE_PRIMARY_BUFFERS;
    let (raw, raw_queue) = open(constants)?;
    assert_fails(wrap_device(adapter, &raw, &raw_queue, &options), Unsupported, &["MAPPABLE"]);

    let timestamps = adapter.features() & wgpu::Features::TIMESTAMP_QUERY;
    let (raw, raw_queue) = open(constants | mapping | timestamps)?;
    let untimed = options.clone().without(Features::TIMESTAMPS);
    let untimed = wrap_device(adapter, &raw, &raw_queue, &untimed)?.capabilities().clone();
    assert!(untimed.clock.is_none() && untimed.timing.is_empty(), "{untimed:?}");

    let (raw, raw_queue) = open(constants | mapping)?;
    let device = wrap_device(adapter, &raw, &raw_queue, &options)?;
    assert!(native_device(&device)? == &raw && device.capabilities().clock.is_none());
    let buffer = |usage| {
        raw.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 8,
            usage,
            mapped_at_creation: false,
        })
    };
    let own = buffer(BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
    raw_queue.write_buffer(&own, 4, &7_u32.to_le_bytes());
    // SAFETY: the buffers are this device's, and each is wrapped once.
    let (wrapped, unfit) = unsafe {
        (wrap_buffer(&device, &own)?, wrap_buffer(&device, &buffer(BufferUsages::STORAGE)))
    };
    assert_fails(unfit, InvalidArgument, &["COPY_SRC"]);
    let queue = device.queue();
    queue.dispatch(&build(&device, APPEND)?, 1, &[&wrapped], &2_u32).submit()?;
    assert_eq!(queue.read::<u32>(&wrapped)?, [2, 72]);
    assert!(detach_buffer(&wrapped)? == own);
    assert_fails(queue.fill(&wrapped, 0_u8).submit(), Freed, &["detached"]);
    assert_fails(detach_buffer(&device.buffer(4)?), InvalidArgument, &["own"]);
    Ok(())
}

fn native_commands_follow_a_flushed_queue(test: &Test) -> Result<()> {
    let raw = on_wgpu(test)?;
    let buffer = test.device.buffer(8)?;
    test.queue.call(|_| Ok(())).submit()?;
    test.queue.fill(&buffer, 1_u32).submit()?;
    test.queue.flush()?;
    // SAFETY: the native buffer is only written to, while the runtime's buffer lives.
    let (native, offset) = unsafe { native_buffer(&buffer.slice(4..)?) }?;
    raw.queue().write_buffer(&native, offset, &2_u32.to_le_bytes());
    assert_eq!(test.queue.read::<u32>(&buffer)?, [1, 2]);
    Ok(())
}

fn a_destroyed_device_is_lost(test: &Test) -> Result<()> {
    let raw = on_wgpu(test)?;
    let total = test.buffer(&[0_u32])?;
    let count = test.wgsl(COUNT)?;
    let gate = Gate::on(&test.queue)?;
    let pending = test.queue.dispatch(&count, 1, &[&total], &()).submit()?;
    raw.destroy();
    gate.open()?;
    assert_fails(pending.wait(), DeviceLost, &["was lost: "]);
    assert_fails(test.device.buffer(1 << 20), DeviceLost, &[]);
    assert_fails(test.device.wait_idle(), DeviceLost, &[]);
    Ok(())
}

/// Enough for an allocation of its own, which the system takes back as soon as it is freed.
pub(super) const DEDICATED_BYTES: u64 = 300 << 20;

/// Destroys the device and polls it, which is when wgpu frees all its buffers.
fn destroy(raw: &wgpu::Device) -> Result<()> {
    raw.destroy();
    Ok(raw.poll(wgpu::PollType::wait_indefinitely()).map(drop)?)
}

fn mappings_outlive_a_destroyed_device(test: &Test) -> Result<()> {
    let raw = on_wgpu(test)?;
    let early = test.device.buffer_in(Memory::Readback, DEDICATED_BYTES)?;
    let late = test.device.buffer_in(Memory::Upload, DEDICATED_BYTES)?;
    let mut mapped = early.map_mut::<u32>()?;
    mapped[1 << 20] = 7;
    late.map_mut::<u32>()?[1 << 20] = 8;
    destroy(raw)?;
    mapped[1 << 21] = 9;
    assert_eq!([mapped[1 << 20], late.map::<u32>()?[1 << 20], mapped[1 << 21]], [7, 8, 9]);
    Ok(())
}

/// Staged copies and a profile's timestamps go through mapped memory of the runtime's own.
fn pending_reads_fail_on_a_destroyed_device(test: &Test) -> Result<()> {
    let raw = on_wgpu(test)?;
    test.needs(Features::TIMESTAMPS)?;
    let total = test.buffer(&[0_u32])?;
    let profile = test.device.profile(ProfileOptions::statistics())?;
    let count = test.wgsl(COUNT)?;
    test.queue.dispatch(&count, 3, &[&total], &()).submit()?;
    assert_eq!(test.queue.read::<u32>(&total)?, [3]);
    test.queue.dispatch(&count, 1, &[&total], &()).submit()?;
    test.queue.flush()?;
    destroy(raw)?;
    assert_fails(test.queue.write(&total, &[1_u32]), DeviceLost, &[]);
    assert_fails(test.queue.read::<u32>(&total), DeviceLost, &[]);
    let counted = &profile.finish()?.statistics[0];
    assert!(counted.count == 2 && counted.timed >= 1, "{counted:?}");
    Ok(())
}

/// If the loss came first, the kernel would write to memory that the host has mapped.
fn a_destroyed_devices_work_ends_before_it_is_lost(test: &Test) -> Result<()> {
    const GROUPS: u32 = 2000;
    let raw = on_wgpu(test)?;
    let total = test.device.buffer_in(Memory::Readback, 4)?;
    let other = test.device.buffer(4)?;
    total.map_mut::<u32>()?[0] = 0;
    test.queue.dispatch(&test.wgsl(COUNT)?, [GROUPS, GROUPS, 1], &[&total], &()).submit()?;
    test.queue.flush()?;
    raw.destroy();
    assert_fails(test.queue.fill(&other, 0_u8).wait(), DeviceLost, &[]);
    assert_fails(test.device.wait_idle(), DeviceLost, &[]);
    assert_eq!(total.map::<u32>()?[0], GROUPS * GROUPS);
    Ok(())
}

/// wgpu by itself rejects a buffer that is a uniform, a grid and storage in one dispatch.
fn one_buffer_can_be_uniform_storage_and_grid_at_once(test: &Test) -> Result<()> {
    const PART: usize = 64;
    let kernel = test.wgsl(
        "@group(0) @binding(0) var<uniform> factor: u32;
        @group(0) @binding(1) var<storage, read> input: u32;
        @group(0) @binding(2) var<storage, read_write> output: atomic<u32>;
        @compute @workgroup_size(1) fn scale() { atomicAdd(&output, input * factor); }",
    )?;
    let mut words = [0_u32; 4 * PART];
    (words[0], words[PART]) = (5, 7);
    words[3 * PART..][..3].copy_from_slice(&[3, 1, 1]);
    let queue = test.device.queue();
    let buffer = test.buffer(&words)?;
    let part = |number: u64| buffer.slice(number * 256..number * 256 + 16);
    let grid = part(3)?;
    let parts = [part(0)?, part(1)?, part(2)?];
    queue
        .dispatch(&kernel, Grid::indirect(&grid), &[&parts[0], &parts[1], &parts[2]], &())
        .submit()?;
    assert_eq!(queue.read::<u32>(&buffer)?[2 * PART], 105);
    Ok(())
}

/// Queries may be resolved only on demand, for one batch or for many together.
fn times_arrive_whichever_operation_is_asked_about(test: &Test) -> Result<()> {
    on_wgpu(test)?;
    test.needs(Features::TIMESTAMPS)?;
    let (queue, count, total) = test.on_one_word(COUNT)?;
    let profile = test.device.profile(ProfileOptions::statistics())?;
    for asked in [0, 3, 7] {
        let ends = (0..8).map(|_| queue.dispatch(&count, 1, &[&total], &()).submit());
        ends.collect::<Result<Vec<_>, _>>()?[asked].wait()?;
    }
    assert_eq!(queue.read::<u32>(&total)?, [24]);
    let statistics = &profile.finish()?.statistics[0];
    assert_eq!((statistics.count, statistics.timed), (24, 24));
    Ok(())
}

#[cfg(any(windows, target_vendor = "apple"))]
fn validation_errors_are_reported_with_object_names(test: &Test) -> Result<()> {
    test.needs_that(false, &"wgpu over Vulkan")
}

/// wgpu would catch the mistake itself, so the test makes it directly in Vulkan.
#[cfg(not(any(windows, target_vendor = "apple")))]
fn validation_errors_are_reported_with_object_names(test: &Test) -> Result<()> {
    use wgpu::hal::api::Vulkan;
    let raw = on_wgpu(test)?;
    // SAFETY: nothing is destroyed, mapped or submitted through these, and the buffer outlives
    // them.
    super::native::assert_validation_reports_a_mistake(test, |buffer| unsafe {
        let device = raw.as_hal::<Vulkan>().context("it is not on Vulkan")?;
        let handle = native_buffer(buffer)?.0.as_hal::<Vulkan>().context("no buffer")?.raw_handle();
        Ok((device.raw_device().clone(), handle, device.queue_family_index()))
    })
}

const HLSL: &str = "
    cbuffer Constants : register(b0) { uint factor; };
    RWByteAddressBuffer source : register(u0);
    RWByteAddressBuffer target : register(u1);
    [numthreads(2, 1, 1)] void scale(uint3 id : SV_DispatchThreadID) {
        target.Store(id.x * 4, source.Load(id.x * 4) * factor);
    }";

const MSL: &str = "
    kernel void scale(constant unsigned &factor [[buffer(0)]], device const unsigned *source [[buffer(1)]],
                      device unsigned *target [[buffer(2)]], unsigned id [[thread_position_in_grid]]) {
        target[id] = source[id] * factor;
    }";

fn native_code_runs_or_is_refused_by_name(test: &Test) -> Result<()> {
    let takes = [Takes::Buffer(Access::Read), Takes::Buffer(Access::Write), Takes::Bytes(4)];
    // SAFETY: each stays inside buffers of four words, and takes what is listed.
    for code in unsafe { [Code::hlsl(HLSL), Code::msl(MSL)] } {
        let builder = test.device.kernel(code).entry_point("scale").workgroup_size([2, 1, 1]);
        if !test.device.capabilities().kernel_formats.contains(&code.format()) {
            let name = if code.format() == KernelFormat::Hlsl { "Hlsl" } else { "Msl" };
            assert_fails(builder.takes(&takes).build(), Unsupported, &[name]);
            continue;
        }
        assert_fails(builder.clone().build(), InvalidArgument, &["takes"]);
        assert_fails(
            builder.clone().entry_point("absent").takes(&takes).build(),
            InvalidKernel,
            &[],
        );
        let queue = test.device.queue();
        let source = test.buffer(&[1_u32, 2, 3, 4])?;
        let kernel = builder.takes(&takes).build()?;
        let target = test.device.buffer(16)?;
        queue.dispatch(&kernel, 2, &[&source, &target], &10_u32).submit()?;
        assert_eq!(queue.read::<u32>(&target)?, [10, 20, 30, 40]);
    }
    Ok(())
}
