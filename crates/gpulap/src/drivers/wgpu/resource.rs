//! Wraps a caller's `ID3D12Resource` as a wgpu buffer.

use std::ffi::c_void;

use wgpu::hal;
use windows::Win32::Graphics::Direct3D12::{
    D3D12_RESOURCE_DIMENSION_BUFFER, D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS, ID3D12Device,
    ID3D12Resource,
};
use windows::core::{IUnknown, Interface};

use super::buffer::ESSENTIAL;
use super::{WgpuDevice, native};
use crate::{ErrorKind, Result};

impl WgpuDevice {
    /// # Safety
    ///
    /// `resource` is null, or a live `ID3D12Resource`.
    pub(crate) unsafe fn adopt_resource(&self, resource: *mut c_void) -> Result<wgpu::Buffer> {
        // SAFETY: the caller upholds this function's contract.
        let resource = unsafe { ID3D12Resource::from_raw_borrowed(&resource) };
        let resource = resource.ok_or_else(|| error!(InvalidArgument, "it is null"))?;
        let mut owner = None::<ID3D12Device>;
        // SAFETY: the resource is live, and is only queried.
        let (description, _) = unsafe { (resource.GetDesc(), resource.GetDevice(&mut owner)) };
        let identity = |device: ID3D12Device| device.cast::<IUnknown>().ok();
        ensure!(
            owner.and_then(identity) == identity(native::raw_device(&self.gpu)?),
            InvalidArgument,
            "it was made on another device than {}",
            self.gpu.capabilities.name
        );
        ensure!(
            description.Dimension == D3D12_RESOURCE_DIMENSION_BUFFER,
            InvalidArgument,
            "it is a texture; copy it to a buffer"
        );
        ensure!(
            description.Flags.contains(D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS),
            InvalidArgument,
            "kernels cannot use it; make it with D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS"
        );
        let size = description.Width;
        let usage = ESSENTIAL | wgpu::BufferUsages::INDIRECT;
        let descriptor =
            wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        // SAFETY: the resource was created on this device, and is as described.
        self.gpu.try_call("adopt it", ErrorKind::InvalidArgument, |device| unsafe {
            let buffer = hal::dx12::Device::buffer_from_raw(resource.clone(), size, None);
            device.create_buffer_from_hal::<native::Api>(buffer, &descriptor)
        })
    }
}
