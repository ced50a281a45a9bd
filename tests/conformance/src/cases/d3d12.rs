//! Wrapping a caller's Direct3D 12 objects.

use std::ptr;

use gpulap::wgpu::wgpu::hal::api::Dx12;
use gpulap::wgpu::{detach_buffer, native_device, wrap_d3d12_resource};
use windows::Win32::Graphics::Direct3D12::*;
use windows::Win32::Graphics::Dxgi::Common::DXGI_SAMPLE_DESC;
use windows::core::Interface;

use super::prelude::*;

cases![a_callers_resource_is_wrapped_and_detached];

fn resource(test: &Test, bytes: u64, flags: D3D12_RESOURCE_FLAGS) -> Result<ID3D12Resource> {
    let heap = D3D12_HEAP_PROPERTIES { Type: D3D12_HEAP_TYPE_DEFAULT, ..Default::default() };
    let description = D3D12_RESOURCE_DESC {
        Dimension: D3D12_RESOURCE_DIMENSION_BUFFER,
        Width: bytes,
        Height: 1,
        DepthOrArraySize: 1,
        MipLevels: 1,
        SampleDesc: DXGI_SAMPLE_DESC { Count: 1, Quality: 0 },
        Layout: D3D12_TEXTURE_LAYOUT_ROW_MAJOR,
        Flags: flags,
        ..Default::default()
    };
    let mut made = None;
    // SAFETY: the device is live, and the description is that of a buffer.
    unsafe {
        let device = native_device(&test.device)?.as_hal::<Dx12>().context("no device")?;
        device.raw_device().CreateCommittedResource(
            &heap,
            D3D12_HEAP_FLAG_NONE,
            &description,
            D3D12_RESOURCE_STATE_COMMON,
            None,
            &mut made,
        )?;
    }
    made.context("no resource")
}

fn a_callers_resource_is_wrapped_and_detached(test: &Test) -> Result<()> {
    test.needs_that(test.driver() == "d3d12", &"Direct3D 12")?;
    let writable = D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS;
    // SAFETY: each resource is null, or is live, committed and wrapped by one buffer at a time.
    let wrap = |resource| unsafe { wrap_d3d12_resource(&test.device, resource) };
    let own = resource(test, 8, writable)?;
    let wrapped = wrap(own.as_raw())?;
    test.queue.write(&wrapped, &[1_u32, 7])?;
    test.queue.dispatch(&test.wgsl(APPEND)?, 1, &[&wrapped], &2_u32).submit()?.wait()?;
    detach_buffer(&wrapped)?;
    assert_fails(test.queue.fill(&wrapped, 0_u8).submit(), Freed, &["detached"]);

    let again = wrap(own.as_raw())?;
    drop((own, wrapped));
    assert_eq!(test.queue.read::<u32>(&again)?, [12, 72]);

    let read_only = resource(test, 8, D3D12_RESOURCE_FLAG_NONE)?;
    assert_fails(wrap(read_only.as_raw()), InvalidArgument, &["ALLOW_UNORDERED_ACCESS"]);
    assert_fails(wrap(resource(test, 6, writable)?.as_raw()), InvalidArgument, &["6 bytes"]);
    assert_fails(wrap(ptr::null_mut()), InvalidArgument, &["null"]);
    Ok(())
}
