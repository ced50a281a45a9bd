//! Hangs or loses the device, as the file that `GPULAP_FAULT_CUE` names says.
//!
//! | The file holds | Submissions | Timelines |
//! |---|---|---|
//! | `hung` | succeed, and never run | stay as they are |
//! | `lost` | fail | cannot be read or waited for |
//! | `released` | succeed, and never run | show the largest value, as some drivers' do after a loss |
//!
//! Work that was passed on before does run, so it must have ended by then.

use std::{env, fs};

use ash::vk;
use gpulap_tiny_layer::below;

const CUE: &str = "GPULAP_FAULT_CUE";

pub fn hook(name: &[u8]) -> Option<*const ()> {
    env::var_os(CUE)?;
    match name {
        b"vkQueueSubmit" => Some(submit as _),
        b"vkWaitSemaphores" => Some(wait as _),
        b"vkGetSemaphoreCounterValue" => Some(value as _),
        _ => None,
    }
}

fn cue() -> String {
    env::var_os(CUE).and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default()
}

unsafe extern "system" fn submit(
    queue: vk::Queue,
    count: u32,
    batches: *const vk::SubmitInfo,
    fence: vk::Fence,
) -> vk::Result {
    match &*cue() {
        "hung" | "released" => vk::Result::SUCCESS,
        "lost" => vk::Result::ERROR_DEVICE_LOST,
        // SAFETY: the arguments are the caller's.
        _ => unsafe { (below().fp_v1_0().queue_submit)(queue, count, batches, fence) },
    }
}

unsafe extern "system" fn wait(
    device: vk::Device,
    info: *const vk::SemaphoreWaitInfo,
    timeout_ns: u64,
) -> vk::Result {
    match &*cue() {
        "released" => vk::Result::SUCCESS,
        "lost" => vk::Result::ERROR_DEVICE_LOST,
        // SAFETY: the arguments are the caller's.
        _ => unsafe { (below().fp_v1_2().wait_semaphores)(device, info, timeout_ns) },
    }
}

unsafe extern "system" fn value(
    device: vk::Device,
    timeline: vk::Semaphore,
    value: &mut u64,
) -> vk::Result {
    match &*cue() {
        "released" => {
            *value = u64::MAX;
            vk::Result::SUCCESS
        }
        "lost" => vk::Result::ERROR_DEVICE_LOST,
        // SAFETY: the arguments are the caller's.
        _ => unsafe { (below().fp_v1_2().get_semaphore_counter_value)(device, timeline, value) },
    }
}
