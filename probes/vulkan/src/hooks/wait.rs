//! The calls in which the program waits for the device.
//!
//! A program often aborts as soon as one of them reports a lost device, before our signals are polled.

use ash::vk;
use gpulap_producer::guard;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::WaitReason;

use crate::device::Device;

/// Makes a call of the program's that waits. `may_block` is false if it only polls.
fn wait(
    device: &Device,
    name: &str,
    may_block: bool,
    call: impl FnOnce() -> vk::Result,
) -> vk::Result {
    let began_ns = may_block.then(now_ns);
    let result = call();
    let has_ended = result == vk::Result::SUCCESS;
    if let Some(began_ns) = began_ns {
        guard(|| device.stacks.note_wait(WaitReason::Synchronize, name, began_ns, has_ended));
    }
    if has_ended {
        guard(|| device.timer.note_progress());
    }
    device.watch_for_loss(result)
}

/// This call would use the spare queue too, while the collector may be submitting to it. Waiting for
/// each of the program's queues means the same to the program.
pub unsafe extern "system" fn device_wait_idle(handle: vk::Device) -> vk::Result {
    // SAFETY: the argument is the program's, which has all of its queues to itself.
    unsafe {
        let device = Device::of(handle);
        wait(&device, "vkDeviceWaitIdle", true, || {
            if !device.timer.has_spare_queue() {
                return (device.next.device_wait_idle)(handle);
            }
            let queues = device.timer.queue_handles().into_iter();
            let mut results = queues.map(|queue| (device.next.queue_wait_idle)(queue));
            results.find(|&result| result != vk::Result::SUCCESS).unwrap_or(vk::Result::SUCCESS)
        })
    }
}

/// Each says whether its arguments let it block. With a timeout of 0 it only polls.
macro_rules! wait_hooks {
    ($($name:literal $hook:ident($handle:ident: $kind:ty $(, $argument:ident: $type:ty)*)
        if $may_block:expr;)*) => {$(
        pub unsafe extern "system" fn $hook($handle: $kind $(, $argument: $type)*) -> vk::Result {
            // SAFETY: the arguments are the program's.
            unsafe {
                let device = Device::of($handle);
                wait(&device, $name, $may_block, || (device.next.$hook)($handle $(, $argument)*))
            }
        }
    )*};
}

wait_hooks! {
    "vkQueueWaitIdle" queue_wait_idle(queue: vk::Queue) if true;
    "vkWaitForFences" wait_for_fences(
        handle: vk::Device, count: u32, fences: *const vk::Fence, all: vk::Bool32, timeout: u64
    ) if timeout > 0;
    "vkWaitSemaphores" wait_semaphores(
        handle: vk::Device, info: *const vk::SemaphoreWaitInfo<'_>, timeout: u64
    ) if timeout > 0;
    "vkGetFenceStatus" get_fence_status(handle: vk::Device, fence: vk::Fence) if false;
}
