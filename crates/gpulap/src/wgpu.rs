//! wgpu interop: wrapping the caller's objects, and getting the runtime's.
//!
//! This is for the drivers `d3d12` and `metal`. Elsewhere it needs the feature `wgpu`, and is for
//! the driver of that name. The types are those of [`wgpu`] 31, whose `as_hal` methods lead on to
//! the `ID3D12Device`, `MTLBuffer` and so on beneath them. This module keeps that version.
//!
//! ```
//! # if cfg!(not(target_os = "linux")) { return Ok(()); }
//! use gpulap::wgpu::{native_device, wgpu};
//!
//! let device = gpulap::Device::open("wgpu")?;
//! assert!(native_device(&device)?.features().contains(wgpu::Features::IMMEDIATES));
//! # Ok::<(), gpulap::Error>(())
//! ```

use std::any::Any;
use std::sync::Arc;

pub use ::wgpu;

use crate::drivers::wgpu::{WgpuBuffer, WgpuDevice};
use crate::{Buffer, Device, DeviceOptions, Result};

/// Opens a device on the caller's wgpu device, which was requested from `adapter` with `queue`.
///
/// The runtime reads the features and limits from the device, which needs `IMMEDIATES` and
/// `MAPPABLE_PRIMARY_BUFFERS`. On Direct3D 12, indirect dispatches need the instance's flag
/// `VALIDATION_INDIRECT_CALL`.
///
/// Both sides submit to one queue. To order your work after a [`Queue`](crate::Queue)'s operations,
/// [flush](crate::Queue::flush) the queue first.
pub fn wrap_device(
    adapter: &wgpu::Adapter,
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    options: &DeviceOptions,
) -> Result<Device> {
    let native = WgpuDevice::new(adapter, 0, (device.clone(), queue.clone()), options, false);
    let native = native.map_err(|error| error.about("cannot wrap the device"))?;
    Device::from_native(Arc::new(native), options)
}

/// Returns the underlying wgpu device. Its `queue` is the one that the runtime submits to.
pub fn native_device(device: &Device) -> Result<&wgpu::Device> {
    let native = (&*device.core().native as &dyn Any).downcast_ref().map(WgpuDevice::raw);
    native.ok_or_else(|| error!(InvalidArgument, "{device:?} is not on wgpu"))
}

/// Wraps one of the caller's buffers, whose usage has `STORAGE`, `COPY_SRC` and `COPY_DST`.
///
/// It counts as device memory. [`detach_buffer`] ends the runtime's use of it.
///
/// # Safety
///
/// `buffer` is this device's, and no other [`Buffer`] of this device has the same memory.
pub unsafe fn wrap_buffer(device: &Device, buffer: &wgpu::Buffer) -> Result<Buffer> {
    native_device(device)?;
    let wrapped =
        WgpuBuffer::wrap(buffer.clone()).map_err(|error| error.about("cannot wrap a buffer"))?;
    Ok(device.adopt(Box::new(wrapped), buffer.size()))
}

/// Wraps a whole `ID3D12Resource`, and holds a reference to it.
///
/// The resource is a buffer of whole words that allows unordered access, and was made on this
/// device. It counts as device memory. [`detach_buffer`] ends the runtime's use of it.
///
/// # Safety
///
/// `resource` is a live `ID3D12Resource`. If that is placed in a heap, the heap outlives the
/// runtime's use of it. No other [`Buffer`] of this device has the same memory, and no other queue
/// uses it while work on it is pending.
#[cfg(windows)]
pub unsafe fn wrap_d3d12_resource(
    device: &Device,
    resource: *mut std::ffi::c_void,
) -> Result<Buffer> {
    native_device(device)?;
    let native = crate::drivers::downcast::<WgpuDevice>(&*device.core().native);
    // SAFETY: the caller promises a live resource.
    let adopted = unsafe { native.adopt_resource(resource) };
    let adopted = adopted.map_err(|error| error.about("cannot wrap a resource"))?;
    // SAFETY: it is this device's, and the caller promises the rest.
    unsafe { wrap_buffer(device, &adopted) }
}

/// Releases a [wrapped](wrap_buffer) buffer, and returns wgpu's. Any later use of the buffer, its
/// clones or its slices is an error. This fails while work is pending.
pub fn detach_buffer(buffer: &Buffer) -> Result<wgpu::Buffer> {
    let (raw, is_wrapped) =
        buffer.with_native("wgpu", |it: &WgpuBuffer| (it.raw.clone(), it.is_callers()))?;
    buffer.detach_if(is_wrapped).map(|()| raw)
}

/// Returns the underlying wgpu buffer, and the offset of `buffer` in it.
///
/// # Safety
///
/// The result is neither mapped nor destroyed through wgpu, and is not used there while the runtime
/// has it mapped, or after the buffer has been dropped or freed.
pub unsafe fn native_buffer(buffer: &Buffer) -> Result<(wgpu::Buffer, u64)> {
    buffer.with_native("wgpu", |it: &WgpuBuffer| (it.raw.clone(), buffer.offset))
}
