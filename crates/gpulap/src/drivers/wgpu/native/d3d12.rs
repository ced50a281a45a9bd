//! The Direct3D 12 calls that wgpu does not offer.

use gpulap_debugger::Target;
use wgpu::{Adapter, Backend, Buffer, Device, InstanceFlags, hal};
use windows::Win32::Graphics::Direct3D12::ID3D12Device;
use windows::core::{HSTRING, Interface};

use super::gpu::Gpu;
use super::host_memory::HalBuffer;
use crate::{DeviceOptions, KernelFormat, Result};

pub type Api = wgpu::hal::api::Dx12;

pub const NAME: &str = "d3d12";
pub const BACKEND: Backend = Backend::Dx12;
/// Without this flag, a kernel that is dispatched indirectly reads its grid's size as 0.
pub const FLAGS: InstanceFlags = InstanceFlags::VALIDATION_INDIRECT_CALL;
pub const FORMAT: Option<KernelFormat> = Some(KernelFormat::Hlsl);
pub const MAX_QUERY_SETS: usize = 512;
pub const RESOLVES_LATE: bool = false;
pub const NO_DEVICE: &str = "no adapter supports Direct3D 12";
pub const REMEDY: &str = "Install your GPU's driver, on Windows 10 or later";

/// PIX sees only devices that are created after it has been loaded.
pub fn prepare(options: &DeviceOptions) {
    if options.debugger_capture.is_some() {
        gpulap_debugger::prepare_d3d12();
    }
}

pub(super) fn raw_device(gpu: &Gpu) -> Result<ID3D12Device> {
    // SAFETY: no wgpu object is destroyed through this handle.
    let device = unsafe { gpu.raw.as_hal::<Api>() }.map(|device| device.raw_device().clone());
    device.ok_or_else(|| gpu.lost())
}

pub fn memory_bytes(adapter: &Adapter) -> Option<u64> {
    // SAFETY: the adapter is live, and is only queried.
    let description = unsafe { adapter.as_hal::<Api>()?.raw_adapter().GetDesc1() }.ok()?;
    let is_discrete = adapter.get_info().device_type == wgpu::DeviceType::DiscreteGpu;
    let shared = if is_discrete { 0 } else { description.SharedSystemMemory };
    Some((description.DedicatedVideoMemory + shared) as u64)
}

/// Reads the queue's clock. Under Wine the call succeeds with zeros, which gives `None`.
pub fn calibrate(device: &Device) -> Option<u64> {
    let mut on_device = 0;
    let mut on_host = 0;
    // SAFETY: the queue is live, and is only queried.
    unsafe {
        device.as_hal::<Api>()?.raw_queue().GetClockCalibration(&mut on_device, &mut on_host)
    }
    .ok()?;
    (on_device != 0 && on_host != 0).then_some(on_device)
}

pub fn removal_reason(device: &Device) -> Option<String> {
    // SAFETY: a removed device may still be asked this.
    let reason = unsafe { device.as_hal::<Api>()?.raw_device().GetDeviceRemovedReason() }.err()?;
    Some(reason.to_string())
}

/// Returns another handle to `buffer`, which has `bytes` allocated. Destroying the handle frees
/// nothing, and calls `on_drop`.
///
/// # Safety
///
/// `buffer` lives until `on_drop` is called.
pub unsafe fn alias(buffer: &HalBuffer, bytes: u64, on_drop: hal::DropCallback) -> HalBuffer {
    // SAFETY: the alias counts as a reference to the resource, and the caller keeps the part of a
    // heap in which that is placed. The callback may run on any thread.
    unsafe {
        hal::dx12::Device::buffer_from_raw(buffer.raw_resource().clone(), bytes, Some(on_drop))
    }
}

pub fn name_buffer(_: &Device, buffer: &Buffer, name: &str) {
    // SAFETY: the buffer is live, and is only named.
    unsafe {
        buffer.as_hal::<Api>().map(|buffer| buffer.raw_resource().SetName(&HSTRING::from(name)))
    };
}

pub fn debugger_target(device: &Device) -> Option<Target> {
    // SAFETY: the pointer is a live `ID3D12Device`.
    unsafe { Some(Target::d3d12(device.as_hal::<Api>()?.raw_device().as_raw())) }
}
