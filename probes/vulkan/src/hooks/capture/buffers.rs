//! Gives every buffer an address, through which it can be copied whatever its usage.

use std::ffi::c_void;

use ash::vk::{self, Handle};

use super::{Allocator, note_after, note_before, release_hooks};
use crate::capture::{Capturer, View};
use crate::chain::ChainCopy;
use crate::device::Device;
use crate::raw;

/// A buffer's create info, with our addition.
struct Addressed<'a> {
    info: vk::BufferCreateInfo<'a>,
    _chain: ChainCopy,
    /// The program asked for an address too.
    was_asked: bool,
}

impl<'a> Addressed<'a> {
    /// # Safety
    ///
    /// `info` is valid, and what it points to outlives the result.
    unsafe fn new(capturer: &Capturer, mut info: vk::BufferCreateInfo<'a>) -> Option<Self> {
        if capturer.addresses.is_none() || info.flags.contains(vk::BufferCreateFlags::PROTECTED) {
            return None;
        }
        // SAFETY: the caller promises this.
        let mut chain = unsafe { ChainCopy::new(info.p_next) };
        let was_asked = match chain.edit::<vk::BufferUsageFlags2CreateInfoKHR<'_>>().ok()? {
            Some(vk::BufferUsageFlags2CreateInfoKHR { usage, .. }) => {
                let address = vk::BufferUsageFlags2KHR::SHADER_DEVICE_ADDRESS;
                std::mem::replace(usage, *usage | address).contains(address)
            }
            None => {
                let usage = info.usage;
                let address = vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
                info.usage |= address;
                usage.contains(address)
            }
        };
        info.p_next = chain.head();
        Some(Self { info, _chain: chain, was_asked })
    }
}

pub unsafe extern "system" fn create_buffer(
    handle: vk::Device,
    info: *const vk::BufferCreateInfo<'_>,
    allocator: Allocator<'_>,
    out: *mut vk::Buffer,
) -> vk::Result {
    // SAFETY: the arguments are the program's, and `out` is read only after success.
    unsafe {
        let device = Device::of(handle);
        let capturer = device.capturer();
        let ours = Addressed::new(capturer, *info);
        let info = ours.as_ref().map_or(&*info, |ours| &ours.info);
        let result = (capturer.next.create_buffer)(handle, info, allocator, out);
        if let Some(ours) = ours.as_ref().filter(|_| result == vk::Result::SUCCESS) {
            capturer.resources.lock().add_buffer(*out, info, ours.was_asked);
        }
        result
    }
}

/// The answer must hold for the buffer that will really be made.
pub unsafe extern "system" fn get_requirements(
    handle: vk::Device,
    info: *const vk::DeviceBufferMemoryRequirements<'_>,
    out: *mut vk::MemoryRequirements2<'_>,
) {
    // SAFETY: the arguments are the program's.
    unsafe {
        let device = Device::of(handle);
        let info = *info;
        let ours = Addressed::new(device.capturer(), *info.p_create_info);
        let info = ours.as_ref().map_or(info, |ours| info.create_info(&ours.info));
        (device.capturer().next.get_requirements)(handle, &info, out);
    }
}

pub unsafe extern "system" fn allocate_memory(
    handle: vk::Device,
    info: *const vk::MemoryAllocateInfo<'_>,
    allocator: Allocator<'_>,
    out: *mut vk::DeviceMemory,
) -> vk::Result {
    // SAFETY: the arguments are the program's, with a flag that the device has enabled.
    unsafe {
        let device = Device::of(handle);
        let mut info = *info;
        let mut chain = ChainCopy::new(info.p_next);
        if device.capturer().addresses.is_some() {
            let Ok(flags) = chain.edit_or_add::<vk::MemoryAllocateFlagsInfo<'_>>() else {
                return vk::Result::ERROR_OUT_OF_HOST_MEMORY;
            };
            flags.flags |= vk::MemoryAllocateFlags::DEVICE_ADDRESS;
            info.p_next = chain.head();
        }
        (device.capturer().next.allocate_memory)(handle, &info, allocator, out)
    }
}

release_hooks! {
    destroy_buffer(buffer: vk::Buffer) => |capturer| capturer.resources.lock().remove_buffer(buffer);

    free_memory(memory: vk::DeviceMemory) => |capturer| {
        capturer.resources.lock().remove_memory(memory);
        capturer.descriptor_buffers.lock().unmap(memory);
        // The program may unmap imported pages as soon as this returns.
        if capturer.extensions.iter().any(|name| name == "VK_EXT_external_memory_host") {
            capturer.snapshots.await_reads(memory.as_raw());
        }
    };
}

/// # Safety
///
/// The buffer has just been bound there.
unsafe fn note_binding(
    capturer: &Capturer,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    offset: u64,
) {
    if let Some(device) = &capturer.addresses {
        let info = vk::BufferDeviceAddressInfo::default().buffer(buffer);
        // SAFETY: it is bound, and was made for an address if it is known.
        let address = || unsafe { device.get_buffer_device_address(&info) };
        let mut resources = capturer.resources.lock();
        if let Some(addresses) = resources.bind(buffer, memory, offset, address) {
            capturer.snapshots.note_late_buffer(&addresses);
        }
    }
}

note_after! {
    bind_buffer_memory(handle: vk::Device, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64)
        => |capturer| note_binding(capturer, buffer, memory, offset);

    bind_buffer_memory2(handle: vk::Device, count: u32, infos: *const vk::BindBufferMemoryInfo<'_>)
        => |capturer| for info in raw::array(infos, count) {
            note_binding(capturer, info.buffer, info.memory, info.memory_offset);
        };

    map_memory(
        handle: vk::Device, memory: vk::DeviceMemory, offset: u64, bytes: u64,
        flags: vk::MemoryMapFlags, out: *mut *mut c_void,
    ) => |capturer| capturer.descriptor_buffers.lock().map(memory, offset, bytes, *out);

    map_memory2(handle: vk::Device, info: *const vk::MemoryMapInfoKHR<'_>, out: *mut *mut c_void)
        => |capturer| {
            let vk::MemoryMapInfoKHR { memory, offset, size, .. } = *info;
            capturer.descriptor_buffers.lock().map(memory, offset, size, *out);
        };

    create_view(
        handle: vk::Device, info: *const vk::BufferViewCreateInfo<'_>, allocator: Allocator<'_>,
        out: *mut vk::BufferView,
    ) => |capturer| {
        let vk::BufferViewCreateInfo { buffer, offset, range, format, .. } = *info;
        let range = vk::DescriptorBufferInfo { buffer, offset, range };
        capturer.resources.lock().views.insert(*out, View { range, format })
    };
}

note_before! {
    unmap_memory(handle: vk::Device, memory: vk::DeviceMemory)
        => |capturer| capturer.descriptor_buffers.lock().unmap(memory);

    unmap_memory2(handle: vk::Device, info: *const vk::MemoryUnmapInfoKHR<'_>) -> vk::Result
        => |capturer| capturer.descriptor_buffers.lock().unmap((*info).memory);

    destroy_view(handle: vk::Device, view: vk::BufferView, allocator: Allocator<'_>)
        => |capturer| capturer.resources.lock().views.remove(&view);
}
