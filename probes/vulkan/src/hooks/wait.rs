//! The calls in which the program waits for the device.
//!
//! A program often aborts as soon as one of them reports a lost device, before our signals are polled.

use ash::vk;
use gpulap_producer::guard;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::WaitReason;

use crate::device::Device;

fn note_result(device: &Device, result: vk::Result) -> vk::Result {
    if result == vk::Result::SUCCESS {
        guard(|| device.timer.note_progress());
    }
    device.watch_for_loss(result)
}

/// Each says whether its arguments let it block. With a timeout of 0 it only polls.
macro_rules! wait_hooks {
    ($($name:literal $hook:ident($handle:ident: $kind:ty $(, $argument:ident: $type:ty)*)
        if $may_block:expr;)*) => {$(
        pub unsafe extern "system" fn $hook($handle: $kind $(, $argument: $type)*) -> vk::Result {
            // SAFETY: the arguments are the program's.
            unsafe {
                let device = Device::of($handle);
                let began_ns = $may_block.then(now_ns);
                let result = (device.next.$hook)($handle $(, $argument)*);
                if let Some(began_ns) = began_ns {
                    let has_ended = result == vk::Result::SUCCESS;
                    guard(|| device.stacks.note_wait(WaitReason::Synchronize, $name, began_ns, has_ended));
                }
                note_result(&device, result)
            }
        }
    )*};
}

wait_hooks! {
    "vkQueueWaitIdle" queue_wait_idle(queue: vk::Queue) if true;
    "vkDeviceWaitIdle" device_wait_idle(handle: vk::Device) if true;
    "vkWaitForFences" wait_for_fences(
        handle: vk::Device, count: u32, fences: *const vk::Fence, all: vk::Bool32, timeout: u64
    ) if timeout > 0;
    "vkWaitSemaphores" wait_semaphores(
        handle: vk::Device, info: *const vk::SemaphoreWaitInfo<'_>, timeout: u64
    ) if timeout > 0;
    "vkGetFenceStatus" get_fence_status(handle: vk::Device, fence: vk::Fence) if false;
}
