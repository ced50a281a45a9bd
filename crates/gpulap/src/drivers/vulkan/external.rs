//! Memory and timelines that devices share, through opaque file descriptors.

use std::sync::Arc;

use ash::prelude::VkResult;
use ash::{khr, vk};

use super::buffer::{self, Backing, Unbound, VulkanBuffer};
use super::conv::OrCannot;
use super::gpu::{Gpu, Owned};
use super::heaps::{Dedicated, Heaps};
use super::physical::Physical;
use super::queue::new_timeline;
use crate::{ExternalHandle, Features, Memory, Result};

const MEMORY_HANDLE: vk::ExternalMemoryHandleTypeFlags =
    vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD;
pub(super) const TIMELINE_HANDLE: vk::ExternalSemaphoreHandleTypeFlags =
    vk::ExternalSemaphoreHandleTypeFlags::OPAQUE_FD;

/// Returns which of external memory and semaphores a device can both export and import.
///
/// # Safety
///
/// The device belongs to `instance`, and has Vulkan 1.1.
pub(super) unsafe fn offered(instance: &ash::Instance, physical: &Physical) -> Features {
    let has = |name| cfg!(unix) && physical.extensions.has(name);
    let mut features = Features::empty();
    if has(khr::external_memory_fd::NAME) {
        use vk::ExternalMemoryFeatureFlags as Can;
        let info = vk::PhysicalDeviceExternalBufferInfo::default()
            .usage(buffer::usage(physical.features))
            .handle_type(MEMORY_HANDLE);
        let mut answer = vk::ExternalBufferProperties::default();
        // SAFETY: the caller promises the handles and the version.
        unsafe {
            instance.get_physical_device_external_buffer_properties(
                physical.handle,
                &info,
                &mut answer,
            )
        };
        let can = answer.external_memory_properties.external_memory_features;
        features.set(Features::EXTERNAL_MEMORY, can.contains(Can::EXPORTABLE | Can::IMPORTABLE));
    }
    if has(khr::external_semaphore_fd::NAME) && physical.basics.api_version >= vk::API_VERSION_1_2 {
        use vk::ExternalSemaphoreFeatureFlags as Can;
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::PhysicalDeviceExternalSemaphoreInfo::default()
            .handle_type(TIMELINE_HANDLE)
            .push_next(&mut kind);
        let mut answer = vk::ExternalSemaphoreProperties::default();
        // SAFETY: the caller promises the handles, and the version has timelines.
        unsafe {
            instance.get_physical_device_external_semaphore_properties(
                physical.handle,
                &info,
                &mut answer,
            )
        };
        let can = answer.external_semaphore_features;
        features
            .set(Features::EXTERNAL_SEMAPHORES, can.contains(Can::EXPORTABLE | Can::IMPORTABLE));
    }
    features
}

/// Whether both devices have a feature, and can import each other's handles.
pub(super) fn can_share(one: &Gpu, other: &Gpu, feature: Features) -> bool {
    let identity = |gpu: &Gpu| (gpu.capabilities.uuid, gpu.physical.driver_uuid);
    one.has(feature) && other.has(feature) && identity(one) == identity(other)
}

/// Creates a buffer with dedicated memory: either `imported`, or new exportable memory.
///
/// # Safety
///
/// The device has [`Features::EXTERNAL_MEMORY`]. Any handle was exported for a buffer of this
/// size, on this hardware and driver.
pub(super) unsafe fn buffer(
    heaps: &Arc<Heaps>,
    bytes: u64,
    imported: Option<ExternalHandle>,
) -> VkResult<VulkanBuffer> {
    let gpu = &heaps.gpu;
    let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(MEMORY_HANDLE);
    let unbound =
        Unbound::new(gpu, bytes, vk::BufferCreateInfo::default().push_next(&mut external))?;
    let kind = heaps.choose(Memory::Device, unbound.needs)?;

    let mut dedicated = vk::MemoryDedicatedAllocateInfo::default().buffer(*unbound.buffer);
    let mut addresses =
        vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
    let mut export = vk::ExportMemoryAllocateInfo::default().handle_types(MEMORY_HANDLE);
    let import = vk::ImportMemoryFdInfoKHR::default().handle_type(MEMORY_HANDLE);
    let mut info = vk::MemoryAllocateInfo::default()
        .allocation_size(unbound.needs.size)
        .memory_type_index(kind.index)
        .push_next(&mut dedicated);
    if gpu.has(Features::DEVICE_ADDRESSES) {
        info = info.push_next(&mut addresses);
    }
    let is_imported = imported.is_some();
    // SAFETY: the info suits the buffer, and the caller vouches for the handle.
    unsafe {
        let allocate = |info: &vk::MemoryAllocateInfo<'_>| {
            gpu.make(|device| device.allocate_memory(info, None))
        };
        let memory = match imported {
            Some(handle) => {
                descriptor::hand_over(handle, |fd| allocate(&info.push_next(&mut import.fd(fd))))?
            }
            None => allocate(&info.push_next(&mut export))?,
        };
        gpu.raw.bind_buffer_memory(*unbound.buffer, *memory, 0)?;
        let memory = heaps.adopt(memory, unbound.needs.size);
        let backing = if is_imported {
            Backing::Imported { _memory: memory }
        } else {
            Backing::Exportable(memory)
        };
        Ok(unbound.bound(backing, kind.heap))
    }
}

/// Exports memory that [`buffer()`] allocated as exportable.
pub(super) fn export_memory(dedicated: &Dedicated) -> Result<ExternalHandle> {
    let gpu = dedicated.memory.gpu();
    let functions = khr::external_memory_fd::Device::new(&gpu.instance.raw, &gpu.raw);
    let info =
        vk::MemoryGetFdInfoKHR::default().memory(*dedicated.memory).handle_type(MEMORY_HANDLE);
    // SAFETY: the memory is exportable as a file descriptor, and the call creates a new one.
    unsafe { functions.get_memory_fd(&info).and_then(|fd| descriptor::take(fd)) }
        .or_cannot("export a buffer")
}

/// Imports another device's timeline into `gpu`, if the two devices can share one.
pub(super) fn import_timeline(
    gpu: &Arc<Gpu>,
    original: &Owned<vk::Semaphore>,
) -> Option<Owned<vk::Semaphore>> {
    if !can_share(gpu, original.gpu(), Features::EXTERNAL_SEMAPHORES) {
        return None;
    }
    let functions =
        |gpu: &Gpu| khr::external_semaphore_fd::Device::new(&gpu.instance.raw, &gpu.raw);
    let timeline = new_timeline(gpu).ok()?;
    let export =
        vk::SemaphoreGetFdInfoKHR::default().semaphore(**original).handle_type(TIMELINE_HANDLE);
    let import =
        vk::ImportSemaphoreFdInfoKHR::default().semaphore(*timeline).handle_type(TIMELINE_HANDLE);
    // SAFETY: with the feature every timeline can be exported, and the drivers are the same.
    unsafe {
        let fd = functions(original.gpu()).get_semaphore_fd(&export).ok()?;
        let handle = descriptor::take(fd).ok()?;
        descriptor::hand_over(handle, |fd| functions(gpu).import_semaphore_fd(&import.fd(fd)))
            .ok()?;
    }
    Some(timeline)
}

#[cfg(unix)]
mod descriptor {
    use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};

    use super::{ExternalHandle, VkResult};

    /// # Safety
    ///
    /// `fd` is open, and nothing else owns it.
    pub unsafe fn take(fd: i32) -> VkResult<ExternalHandle> {
        // SAFETY: the caller upholds this function's contract.
        Ok(unsafe { ExternalHandle::from_raw_fd(fd) })
    }

    /// Vulkan owns a descriptor once it has imported it, and only then.
    pub fn hand_over<T>(
        handle: ExternalHandle,
        import: impl FnOnce(i32) -> VkResult<T>,
    ) -> VkResult<T> {
        import(handle.as_raw_fd()).inspect(|_| _ = handle.into_raw_fd())
    }
}

/// Stubs for systems without file descriptors, where no device has these features.
#[cfg(not(unix))]
mod descriptor {
    use super::{ExternalHandle, VkResult, vk};

    pub unsafe fn take(_: i32) -> VkResult<ExternalHandle> {
        Err(vk::Result::ERROR_FEATURE_NOT_PRESENT)
    }

    pub fn hand_over<T>(_: ExternalHandle, _: impl FnOnce(i32) -> VkResult<T>) -> VkResult<T> {
        Err(vk::Result::ERROR_FEATURE_NOT_PRESENT)
    }
}
