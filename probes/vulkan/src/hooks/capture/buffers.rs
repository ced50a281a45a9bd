//! Gives every buffer an address, through which it can be copied whatever its usage.

use std::ptr;

use ash::vk::{self, Handle};
use gpulap_producer::guard;

use super::{Allocator, note_after, note_before};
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

/// A copy of the program's allocator, for a destruction that may be postponed.
struct KeptAllocator(Option<vk::AllocationCallbacks<'static>>);

impl KeptAllocator {
    fn pointer(&self) -> Allocator<'static> {
        self.0.as_ref().map_or(ptr::null(), ptr::from_ref)
    }
}

pub unsafe extern "system" fn destroy_buffer(
    handle: vk::Device,
    buffer: vk::Buffer,
    allocator: Allocator<'_>,
) {
    // SAFETY: the arguments are the program's. The call is made once, before the device goes.
    unsafe {
        let device = Device::of(handle);
        let capturer = device.capturer();
        capturer.resources.lock().remove_buffer(buffer);
        let allocator =
            KeptAllocator(allocator.cast::<vk::AllocationCallbacks<'_>>().as_ref().copied());
        let next = capturer.next.destroy_buffer;
        capturer.release(buffer, move || next(handle, buffer, allocator.pointer()));
    }
}

pub unsafe extern "system" fn free_memory(
    handle: vk::Device,
    memory: vk::DeviceMemory,
    allocator: Allocator<'_>,
) {
    // SAFETY: the arguments are the program's. The call is made once, before the device goes.
    unsafe {
        let device = Device::of(handle);
        let capturer = device.capturer();
        capturer.resources.lock().remove_memory(memory);
        // The program may unmap imported pages as soon as this returns.
        if capturer.extensions.iter().any(|name| name == "VK_EXT_external_memory_host") {
            guard(|| capturer.snapshots.await_reads(memory.as_raw()));
        }
        let allocator =
            KeptAllocator(allocator.cast::<vk::AllocationCallbacks<'_>>().as_ref().copied());
        let next = capturer.next.free_memory;
        capturer.release(memory, move || next(handle, memory, allocator.pointer()));
    }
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
        capturer.resources.lock().bind(buffer, memory, offset, address);
    }
}

note_after! {
    bind_buffer_memory(handle: vk::Device, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64)
        => |capturer| note_binding(capturer, buffer, memory, offset);

    bind_buffer_memory2(handle: vk::Device, count: u32, infos: *const vk::BindBufferMemoryInfo<'_>)
        => |capturer| for info in raw::array(infos, count) {
            note_binding(capturer, info.buffer, info.memory, info.memory_offset);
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
    destroy_view(handle: vk::Device, view: vk::BufferView, allocator: Allocator<'_>)
        => |capturer| capturer.resources.lock().views.remove(&view);
}
