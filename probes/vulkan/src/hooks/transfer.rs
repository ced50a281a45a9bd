//! Copies, fills and updates.

use std::ffi::c_void;

use gpulap_trace::record::Operation;
use gpulap_vulkan_timing::LogBuilder;

use crate::command_buffer::CommandBuffer;
use crate::{newer as vk, raw};

/// Hooks that log and time a transfer. Each says how many bytes it moves, given the device.
macro_rules! transfer_hooks {
    ($(
        $hook:ident($($argument:ident: $type:ty),*)
            => $operation:ident, |$device:pat_param| $bytes:expr;
    )*) => {$(
        pub unsafe extern "system" fn $hook(handle: vk::CommandBuffer, $($argument: $type),*) {
            // SAFETY: the arguments are the program's.
            unsafe {
                let buffer = CommandBuffer::of(handle);
                let $device = &buffer.device;
                let stack = || buffer.device.stacks.current();
                buffer.log(|log| log.begin_transfer(Operation::$operation, $bytes, stack));
                (buffer.next().$hook)(handle, $($argument),*);
                buffer.log(LogBuilder::end_command);
            }
        }
    )*};
}

transfer_hooks! {
    cmd_copy_buffer(from: vk::Buffer, to: vk::Buffer, count: u32, regions: *const vk::BufferCopy)
        => Copy, |_| raw::array(regions, count).iter().map(|region| region.size).sum();
    cmd_copy_buffer2(info: *const vk::CopyBufferInfo2<'_>) => Copy, |_| {
        raw::array((*info).p_regions, (*info).region_count).iter().map(|region| region.size).sum()
    };
    cmd_fill_buffer(to: vk::Buffer, offset: u64, size: u64, pattern: u32)
        => Fill, |device| filled_bytes(offset, size, || device.objects.buffer_sizes.get(to));
    cmd_update_buffer(to: vk::Buffer, offset: u64, size: u64, data: *const c_void)
        => Update, |_| size;
    cmd_copy_memory(info: *const vk::CopyDeviceMemoryInfoKHR) => Copy, |_| {
        raw::array((*info).p_regions, (*info).region_count).iter().map(|it| it.src_range.size).sum()
    };
    cmd_fill_memory(to: *const vk::DeviceAddressRangeKHR, flags: vk::Flags, pattern: u32)
        => Fill, |_| (*to).size;
    cmd_update_memory(
        to: *const vk::DeviceAddressRangeKHR, flags: vk::Flags, size: u64, data: *const c_void
    ) => Update, |_| size;

    // How many bytes a region of an image holds depends on its format, which is not tracked.
    cmd_copy_image(
        from: vk::Image, from_layout: vk::ImageLayout, to: vk::Image, to_layout: vk::ImageLayout,
        count: u32, regions: *const vk::ImageCopy
    ) => CopyImage, |_| 0;
    cmd_copy_buffer_to_image(
        from: vk::Buffer, to: vk::Image, layout: vk::ImageLayout,
        count: u32, regions: *const vk::BufferImageCopy
    ) => CopyImage, |_| 0;
    cmd_copy_image_to_buffer(
        from: vk::Image, layout: vk::ImageLayout, to: vk::Buffer,
        count: u32, regions: *const vk::BufferImageCopy
    ) => CopyImage, |_| 0;
    cmd_copy_image2(info: *const vk::CopyImageInfo2<'_>) => CopyImage, |_| 0;
    cmd_copy_buffer_to_image2(info: *const vk::CopyBufferToImageInfo2<'_>) => CopyImage, |_| 0;
    cmd_copy_image_to_buffer2(info: *const vk::CopyImageToBufferInfo2<'_>) => CopyImage, |_| 0;
    cmd_copy_memory_to_image(info: *const c_void) => CopyImage, |_| 0;
    cmd_copy_image_to_memory(info: *const c_void) => CopyImage, |_| 0;
}

/// A fill to the end of its buffer writes whole words only.
fn filled_bytes(offset: u64, size: u64, buffer_size: impl FnOnce() -> Option<u64>) -> u64 {
    match size {
        vk::WHOLE_SIZE => buffer_size().map_or(0, |all| all.saturating_sub(offset) / 4 * 4),
        size => size,
    }
}
