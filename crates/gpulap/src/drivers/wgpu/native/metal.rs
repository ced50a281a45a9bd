//! The Metal calls that wgpu does not offer.

use std::ptr::{self, NonNull};

use gpulap_debugger::Target;
use objc2::Message;
use objc2_foundation::NSString;
use objc2_metal::{MTLDevice, MTLResource};
use wgpu::{Adapter, Backend, Buffer, Device, InstanceFlags, hal};

use super::host_memory::HalBuffer;
use crate::{DeviceOptions, KernelFormat};

pub type Api = wgpu::hal::api::Metal;

pub const NAME: &str = "metal";
pub const BACKEND: Backend = Backend::Metal;
pub const FLAGS: InstanceFlags = InstanceFlags::empty();
pub const FORMAT: Option<KernelFormat> = Some(KernelFormat::Msl);
/// A process can have 32 query sets, and the rest are left to the program.
pub const MAX_QUERY_SETS: usize = 24;
/// On Apple's GPUs, most queries are stale if resolved before their command buffer has completed.
pub const RESOLVES_LATE: bool = true;
pub const NO_DEVICE: &str = "no GPU supports Metal";
pub const REMEDY: &str = "In a virtual machine, give it a paravirtual GPU";

pub fn prepare(_: &DeviceOptions) {}

pub fn memory_bytes(adapter: &Adapter) -> Option<u64> {
    // SAFETY: the adapter is live, and is only queried.
    Some(unsafe { adapter.as_hal::<Api>() }?.raw_device().recommendedMaxWorkingSetSize())
}

/// Reads the device's clock. Metal returns zeros if it cannot, which gives `None`.
pub fn calibrate(device: &Device) -> Option<u64> {
    let mut on_host = 0;
    let mut on_device = 0;
    let to_host = NonNull::from(&mut on_host);
    let to_device = NonNull::from(&mut on_device);
    // SAFETY: the device is live, and both pointers are to timestamps.
    unsafe {
        device.as_hal::<Api>()?.raw_device().sampleTimestamps_gpuTimestamp(to_host, to_device)
    };
    (on_device != 0 && on_host != 0).then_some(on_device)
}

/// Metal reports a reason only on the command buffer that failed, which wgpu does not expose.
pub fn removal_reason(_: &Device) -> Option<String> {
    None
}

/// Returns another reference to `buffer`. Metal counts references and frees the memory with the
/// last, so the alias needs nothing else to be kept alive.
///
/// # Safety
///
/// There are no conditions on Metal. The function is `unsafe` to match the other APIs.
pub unsafe fn alias(buffer: &HalBuffer, _: u64, _: hal::DropCallback) -> HalBuffer {
    // SAFETY: the handle is a live `MTLBuffer`.
    unsafe { hal::metal::Device::buffer_from_raw(buffer.raw_handle().retain()) }
}

pub fn name_buffer(_: &Device, buffer: &Buffer, name: &str) {
    // SAFETY: the buffer is live, and is only named.
    if let Some(buffer) = unsafe { buffer.as_hal::<Api>() } {
        buffer.raw_handle().setLabel(Some(&NSString::from_str(name)));
    }
}

pub fn debugger_target(device: &Device) -> Option<Target> {
    // SAFETY: the pointer is a live `id<MTLDevice>`.
    unsafe { Some(Target::metal(ptr::from_ref(&**device.as_hal::<Api>()?.raw_device()).cast())) }
}
