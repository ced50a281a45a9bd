//! Arms the wanted executions as they are submitted, and saves them when the program waits.

use ash::vk;
use gpulap_producer::guard;

use super::note_after;
use crate::batch::Batch;
use crate::capture::External;
use crate::device::Device;
use crate::raw;

macro_rules! submit_hooks {
    ($($hook:ident($batch:ident);)*) => {$(
        pub unsafe extern "system" fn $hook(
            queue: vk::Queue,
            count: u32,
            batches: *const vk::$batch<'_>,
            fence: vk::Fence,
        ) -> vk::Result {
            // SAFETY: the arguments are the program's.
            unsafe {
                let device = Device::of(queue);
                let capturer = device.capturer();
                let items = raw::array(batches, count).iter().flat_map(|batch| batch.items());
                let buffers = items.map(vk::$batch::buffer);
                let armed = guard(|| capturer.arm(buffers.clone())).unwrap_or_default();
                let result = (capturer.next.$hook)(queue, count, batches, fence);
                if result != vk::Result::SUCCESS {
                    guard(|| capturer.disarm(buffers, &armed));
                }
                guard(|| capturer.external.as_ref().map(External::after_submit));
                result
            }
        }
    )*};
}

submit_hooks! {
    queue_submit(SubmitInfo);
    queue_submit2(SubmitInfo2);
}

note_after! {
    queue_wait_idle(queue: vk::Queue) => |capturer| capturer.snapshots.wait_until_written();
    device_wait_idle(handle: vk::Device) => |capturer| capturer.snapshots.wait_until_written();
    get_fence_status(handle: vk::Device, fence: vk::Fence) => |capturer| capturer.snapshots.wait_until_written();
    wait_for_fences(
        handle: vk::Device, count: u32, fences: *const vk::Fence, all: vk::Bool32, timeout: u64,
    ) => |capturer| capturer.snapshots.wait_until_written();
    wait_semaphores(handle: vk::Device, info: *const vk::SemaphoreWaitInfo<'_>, timeout: u64)
        => |capturer| capturer.snapshots.wait_until_written();
}
