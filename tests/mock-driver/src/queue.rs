//! Submitting, waiting and reading the clock.

use std::time::Duration;
use std::{iter, thread};

use ash::vk;

use crate::ffi::{Array, Chain, Out, new_dispatchable, new_handle};
use crate::simulation::{Batch, Point, SIMULATION, Simulation, counter_at, now};
use crate::{CONFIG, complain};

pub extern "system" fn get(_: vk::Device, family: u32, index: u32, out: &mut vk::Queue) {
    let queues = &mut SIMULATION.lock().queues;
    let known = queues.iter().find(|(_, queue)| (queue.family, queue.index) == (family, index));
    *out = known.map_or_else(new_dispatchable, |(&handle, _)| handle);
    let queue = queues.entry(*out).or_default();
    (queue.family, queue.index) = (family, index);
}

pub extern "system" fn get2(device: vk::Device, info: &vk::DeviceQueueInfo2, out: &mut vk::Queue) {
    get(device, info.queue_family_index, info.queue_index, out);
}

pub extern "system" fn submit(
    queue: vk::Queue,
    count: u32,
    infos: Array<vk::SubmitInfo>,
    fence: vk::Fence,
) -> vk::Result {
    let mut device = SIMULATION.lock();
    if device.lost {
        return vk::Result::ERROR_DEVICE_LOST;
    }
    let mut batches: Vec<_> =
        infos.take(count).iter().map(|it| batch(&device, queue, it)).collect();
    batches.push(Batch { fence, ..Batch::default() });
    device.queues.entry(queue).or_default().waiting.extend(batches);
    device.advance();
    vk::Result::SUCCESS
}

fn batch(device: &Simulation, queue: vk::Queue, info: &vk::SubmitInfo) -> Batch {
    let values: vk::TimelineSemaphoreSubmitInfo =
        Chain(info.p_next).get().copied().unwrap_or_default();
    let points = |semaphores: &[vk::Semaphore], values: &[u64]| -> Vec<Point> {
        semaphores.iter().copied().zip(values.iter().copied().chain(iter::repeat(0))).collect()
    };
    let mut commands = Vec::new();
    for buffer in Array(info.p_command_buffers).take(info.command_buffer_count) {
        let (family, recorded) = &device.recorded[buffer];
        if *family != device.queues[&queue].family {
            complain("a command buffer is submitted to another family's queue");
        }
        commands.extend_from_slice(recorded);
    }
    Batch {
        waits: points(
            Array(info.p_wait_semaphores).take(info.wait_semaphore_count),
            Array(values.p_wait_semaphore_values).take(values.wait_semaphore_value_count),
        ),
        commands,
        signals: points(
            Array(info.p_signal_semaphores).take(info.signal_semaphore_count),
            Array(values.p_signal_semaphore_values).take(values.signal_semaphore_value_count),
        ),
        fence: vk::Fence::null(),
    }
}

/// Polls until the condition holds, the device is lost, or the timeout expires.
pub fn wait_until(
    patience_ns: u64,
    too_late: vk::Result,
    mut condition: impl FnMut(&Simulation) -> bool,
) -> vk::Result {
    let deadline = now().saturating_add(patience_ns);
    loop {
        match &*SIMULATION.lock() {
            device if condition(device) => return vk::Result::SUCCESS,
            device if device.lost => return vk::Result::ERROR_DEVICE_LOST,
            _ if now() >= deadline => return too_late,
            _ => {}
        }
        thread::sleep(Duration::from_micros(200));
    }
}

pub extern "system" fn wait_for_queue(queue: vk::Queue) -> vk::Result {
    wait_until(u64::MAX, vk::Result::TIMEOUT, |device| device.queues[&queue].is_idle())
}

pub extern "system" fn wait_for_device(_: vk::Device) -> vk::Result {
    wait_until(u64::MAX, vk::Result::TIMEOUT, |device| {
        device.queues.values().all(|it| it.is_idle())
    })
}

pub extern "system" fn create_fence(
    _: vk::Device,
    info: &vk::FenceCreateInfo,
    _allocator: usize,
    new: &mut vk::Fence,
) -> vk::Result {
    *new = new_handle();
    if info.flags.contains(vk::FenceCreateFlags::SIGNALED) {
        SIMULATION.lock().fences.insert(*new, 0);
    }
    vk::Result::SUCCESS
}

pub extern "system" fn reset_fences(_: usize, count: u32, fences: Array<vk::Fence>) -> vk::Result {
    let fences = fences.take(count);
    SIMULATION.lock().fences.retain(|fence, _| !fences.contains(fence));
    vk::Result::SUCCESS
}

fn is_signalled(device: &Simulation, fence: &vk::Fence) -> bool {
    device.fences.get(fence).is_some_and(|&at| at <= now())
}

pub extern "system" fn fence_status(_: vk::Device, fence: vk::Fence) -> vk::Result {
    wait_until(0, vk::Result::NOT_READY, |device| is_signalled(device, &fence))
}

/// As in Mesa, a lost device no longer tells what it had finished.
pub extern "system" fn semaphore_value(
    _: vk::Device,
    semaphore: vk::Semaphore,
    out: &mut u64,
) -> vk::Result {
    let device = SIMULATION.lock();
    let reached = device.signalled.iter().filter(|&&((it, _), at)| it == semaphore && at <= now());
    *out = reached.map(|&((_, value), _)| value).max().unwrap_or(0);
    if device.lost { vk::Result::ERROR_DEVICE_LOST } else { vk::Result::SUCCESS }
}

pub extern "system" fn wait_for_fences(
    _: vk::Device,
    count: u32,
    fences: Array<vk::Fence>,
    all: vk::Bool32,
    patience_ns: u64,
) -> vk::Result {
    let fences = fences.take(count);
    let enough = if all == vk::TRUE { fences.len() } else { 1 };
    wait_until(patience_ns, vk::Result::TIMEOUT, |device| {
        fences.iter().filter(|fence| is_signalled(device, fence)).count() >= enough
    })
}

pub extern "system" fn calibrate(
    _: vk::Device,
    count: u32,
    _domains: usize,
    out: Out<u64>,
    deviation_ns: &mut u64,
) -> vk::Result {
    let error_ns = CONFIG.calibration_error_ns.unwrap_or_else(|| {
        complain("a calibration, which the device does not offer");
        0
    });
    out.take(count as usize).fill(counter_at((now() + error_ns) as i64));
    *deviation_ns = 100;
    vk::Result::SUCCESS
}
