//! Images, their views and samplers. None of them is changed.

use ash::vk;

use super::{Allocator, note_after, note_before, release_hooks};
use crate::device::Device;
use crate::raw;

note_after! {
    create_image(
        handle: vk::Device, info: *const vk::ImageCreateInfo<'_>, allocator: Allocator<'_>,
        out: *mut vk::Image,
    ) => |capturer| capturer.resources.lock().images.add_image(*out, &*info);

    bind_image_memory(handle: vk::Device, image: vk::Image, memory: vk::DeviceMemory, offset: u64)
        => |capturer| capturer.resources.lock().images.bind(image, memory);

    bind_image_memory2(handle: vk::Device, count: u32, infos: *const vk::BindImageMemoryInfo<'_>)
        => |capturer| for info in raw::array(infos, count) {
            capturer.resources.lock().images.bind(info.image, info.memory);
        };

    create_image_view(
        handle: vk::Device, info: *const vk::ImageViewCreateInfo<'_>, allocator: Allocator<'_>,
        out: *mut vk::ImageView,
    ) => |capturer| capturer.resources.lock().images.add_view(*out, &*info);

    create_sampler(
        handle: vk::Device, info: *const vk::SamplerCreateInfo<'_>, allocator: Allocator<'_>,
        out: *mut vk::Sampler,
    ) => |capturer| capturer.resources.lock().images.add_sampler(*out, &*info);

    create_swapchain(
        handle: vk::Device, info: *const vk::SwapchainCreateInfoKHR<'_>, allocator: Allocator<'_>,
        out: *mut vk::SwapchainKHR,
    ) => |capturer| capturer.resources.lock().images.add_swapchain(*out, &*info);
}

pub unsafe extern "system" fn get_swapchain_images(
    handle: vk::Device,
    swapchain: vk::SwapchainKHR,
    count: *mut u32,
    out: *mut vk::Image,
) -> vk::Result {
    // SAFETY: the arguments are the program's. After either result, so many images are written.
    unsafe {
        let device = Device::of(handle);
        let capturer = device.capturer();
        let result = (capturer.next.get_swapchain_images)(handle, swapchain, count, out);
        if [vk::Result::SUCCESS, vk::Result::INCOMPLETE].contains(&result) {
            capturer
                .resources
                .lock()
                .images
                .add_swapchain_images(swapchain, raw::array(out, *count));
        }
        result
    }
}

release_hooks! {
    destroy_image(image: vk::Image) => |capturer| capturer.resources.lock().images.remove_image(image);

    destroy_image_view(view: vk::ImageView)
        => |capturer| capturer.resources.lock().images.remove_view(view);
}

note_before! {
    destroy_sampler(handle: vk::Device, sampler: vk::Sampler, allocator: Allocator<'_>)
        => |capturer| capturer.resources.lock().images.remove_sampler(sampler);

    destroy_swapchain(handle: vk::Device, swapchain: vk::SwapchainKHR, allocator: Allocator<'_>)
        => |capturer| capturer.resources.lock().images.remove_swapchain(swapchain);
}
