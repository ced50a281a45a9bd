//! CUDA interop: wrapping the caller's objects, and getting the runtime's.
//!
//! Handles are those of CUDA's driver API: a `CUcontext` or a `CUstream` is a pointer, and a
//! `CUdeviceptr` is a `u64`. [`Buffer::address`] returns the latter.
//!
//! ```no_run
//! use gpulap::{Code, Device, cuda};
//!
//! const COUNT: &str = "__device__ int calls; __global__ void count() { atomicAdd(&calls, 1); }";
//!
//! let device = Device::open("cuda")?;
//! // SAFETY: it writes only its own variable.
//! let builder = device.kernel(unsafe { Code::cuda(COUNT) });
//! let (kernel, queue) = (builder.workgroup_size([1; 3]).takes(&[]).build()?, device.queue());
//! queue.dispatch(&kernel, 3, &[], &()).submit()?;
//! assert_eq!(queue.read::<i32>(&cuda::global(&device, &kernel, "calls")?)?, [3]);
//! # Ok::<(), gpulap::Error>(())
//! ```

use std::any::Any;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use gpulap_cuda::driver::Handle;

use crate::drivers::cuda::{CudaBuffer, CudaDevice, CudaKernel};
use crate::{Buffer, Device, DeviceOptions, Kernel, Result};

/// A device's CUDA objects.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Handles {
    /// The `CUdevice`.
    pub device: i32,
    /// The `CUcontext`: the device's primary context, unless one was [wrapped](wrap_context).
    pub context: *mut c_void,
    /// The `CUstream` of each [hardware queue](crate::Lane::hardware_queue).
    pub streams: Vec<*mut c_void>,
}

/// Opens a device in a context that the caller owns. The runtime never destroys the context.
///
/// If `stream` is given, all work goes to it. To order your own work after a
/// [`Queue`](crate::Queue)'s, [flush](crate::Queue::flush) the queue first. `CU_STREAM_PER_THREAD`
/// is rejected.
///
/// # Safety
///
/// `context` is a `CUcontext`, and `stream` one of its streams that is never captured while the
/// runtime submits. They outlive the result and all that is made from it.
pub unsafe fn wrap_context(
    context: *mut c_void,
    stream: Option<*mut c_void>,
    options: &DeviceOptions,
) -> Result<Device> {
    let handle = |pointer: *mut c_void| Handle(pointer.expose_provenance());
    // SAFETY: the caller upholds this function's contract.
    let native = unsafe { CudaDevice::wrap(handle(context), stream.map(handle), options) };
    let native = native.map_err(|error| error.about("cannot wrap the context"))?;
    Device::from_native(Arc::new(native), options)
}

/// Returns a device's CUDA objects. Do not destroy them.
pub fn handles(device: &Device) -> Result<Handles> {
    let (device, context, streams) = native(device)?.handles();
    let pointer = |handle: Handle| std::ptr::with_exposed_provenance_mut(handle.0);
    Ok(Handles { device, context: pointer(context), streams: streams.map(pointer).collect() })
}

/// Wraps memory that the caller owns. `address` and `bytes` must be multiples of 4.
///
/// The buffer counts as device memory, and is never freed. [`detach_buffer`] releases it.
///
/// # Safety
///
/// The device can read and write those bytes, and no other [`Buffer`] of it has them. They live
/// until they are detached, or until the result has been dropped and its work has ended.
pub unsafe fn wrap_buffer(device: &Device, address: u64, bytes: u64) -> Result<Buffer> {
    ensure!(
        address != 0 && (address | bytes).is_multiple_of(4),
        InvalidArgument,
        "cannot wrap {bytes} bytes at {address:#x}: both must be multiples of 4, and it not null"
    );
    Ok(device.adopt(Box::new(native(device)?.wrap_buffer(address)), bytes))
}

/// Releases a [wrapped](wrap_buffer) buffer, and returns its address. Any later use of the buffer,
/// its clones or its slices is an error. This fails while work is pending.
pub fn detach_buffer(buffer: &Buffer) -> Result<u64> {
    let (address, is_wrapped) =
        buffer.with_native("CUDA", |it: &CudaBuffer| (it.pointer, it.is_callers()))?;
    buffer.detach_if(is_wrapped).map(|()| address)
}

/// Allocates device memory at a fixed address. Returns `None` if the driver will not grant it.
///
/// `address` and `bytes` must be multiples of 2 MiB. This bypasses the allocator.
pub fn buffer_at(device: &Device, address: u64, bytes: u64) -> Result<Option<Buffer>> {
    Ok(native(device)?
        .buffer_at(address, bytes)?
        .map(|buffer| device.adopt(Box::new(buffer), bytes)))
}

/// Returns a `__device__` or `__constant__` variable of a kernel's module, by its symbol.
///
/// Kernels that were built identically share their variables. No dispatch declares its use of a
/// variable, so put a [barrier](crate::Commands::barrier) between a command that accesses one and a
/// dispatch in the same list.
pub fn global(device: &Device, kernel: &Kernel, name: &str) -> Result<Buffer> {
    let is_ours = kernel.device_id() == device.core().id;
    ensure!(is_ours, InvalidArgument, "{kernel:?} was built for another device");
    let (buffer, bytes) = native_kernel(kernel)?.global(name)?;
    Ok(device.adopt(Box::new(buffer), bytes))
}

/// The symbols of the `__device__` and `__managed__` variables of a kernel's module, in which it
/// can keep state between dispatches. None are listed for a fatbin.
pub fn variables(kernel: &Kernel) -> Result<&[String]> {
    native_kernel(kernel).map(CudaKernel::variables)
}

/// Returns the PTX that a kernel was built from. CUDA C++ is compiled again for this, and a cubin
/// has none. [`KernelBuilder::like`](crate::KernelBuilder::like) builds a rewritten copy.
pub fn ptx(kernel: &Kernel) -> Result<String> {
    native_kernel(kernel)?.ptx()
}

/// Returns a kernel's machine code. CUDA C++ is compiled again for this, and PTX has none.
pub fn cubin(kernel: &Kernel) -> Result<Vec<u8>> {
    native_kernel(kernel)?.cubin()
}

/// Returns the byte range of each kernel parameter in the driver's parameter block.
pub fn parameters(kernel: &Kernel) -> Result<&[Range<u32>]> {
    native_kernel(kernel).map(CudaKernel::parameters)
}

fn native(device: &Device) -> Result<&CudaDevice> {
    let native = (&*device.core().native as &dyn Any).downcast_ref();
    native.ok_or_else(|| error!(InvalidArgument, "{device:?} is not a CUDA device"))
}

fn native_kernel(kernel: &Kernel) -> Result<&CudaKernel> {
    let native = (kernel.native() as &dyn Any).downcast_ref();
    native.ok_or_else(|| error!(InvalidArgument, "{kernel:?} is not a CUDA kernel"))
}
