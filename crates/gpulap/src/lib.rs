//! A compute runtime for GPUs: as explicit as a hardware abstraction layer, and safe.
//!
//! ```
//! use gpulap::{Code, Device};
//!
//! const SCALE: &str = "
//!     var<immediate> factor: f32;
//!     @group(0) @binding(0) var<storage, read_write> values: array<f32>;
//!     @compute @workgroup_size(1)
//!     fn scale(@builtin(global_invocation_id) id: vec3<u32>) { values[id.x] *= factor; }";
//!
//! let device = Device::open("default")?;
//! let (kernel, queue) = (device.kernel(Code::wgsl(SCALE)).build()?, device.queue());
//! let values = queue.upload(&[1.0_f32, 2.0, 3.0])?;
//! queue.dispatch(&kernel, 3, &[&values], &10.0_f32).submit()?;
//! assert_eq!(queue.read::<f32>(&values)?, [10.0, 20.0, 30.0]);
//! # Ok::<(), gpulap::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | find and open devices | [`drivers()`], [`Device`], [`DeviceOptions`], [`DeviceGroup`] |
//! | run work in order | [`Queue`], [`Operation`] |
//! | order it across queues, devices and threads | [`Timepoint`], [`Semaphore`] |
//! | hold data | [`Buffer`], [`Pool`], [`View`], [`Mirrored`], [`File`] |
//! | hold and sample pictures | [`Image`], [`Sampler`] |
//! | build kernels | [`Code`], [`KernelBuilder`] |
//! | submit many commands at once, or many times | [`Commands`], [`CommandBuffer`] |
//! | measure | [`Profile`], [`Hook`], [`recording`] |
//! | mix with native code | [`vulkan`], [`cuda`]; on Windows and macOS, `wgpu` |
//!
//! # Safety
//!
//! Every handle owns what it refers to, and is `Send` and `Sync`. Safe code cannot free or map what
//! the device still uses, and WGSL kernels stay inside their buffers. Loading other code, and
//! importing native handles, is `unsafe`.
//!
//! Work on two queues that no wait orders may race. The data is then unspecified, but nothing else
//! is harmed.
//!
//! # Errors
//!
//! Bad input is rejected before anything is submitted, and leaves the device as it was. A failure
//! after that reaches every [`Timepoint`] and operation that depends on it.
//!
//! # Compatibility
//!
//! Later releases only add to this API, and what they add to [`Hook`] and [`Allocator`] has a
//! default. Data is described by the traits of [`bytemuck`] 1. Types of `ash` and `wgpu` appear
//! only in the modules `vulkan` and `wgpu`, which keep their versions of those crates.

#![warn(missing_debug_implementations)]

#[macro_use]
mod error;

mod commands;
pub mod cuda;
mod debugger;
mod device;
mod device_core;
mod drivers;
mod hook;
mod image;
mod image_transfers;
mod kernel;
mod memory;
mod profile;
mod queue;
pub mod recording;
mod schedule;
mod sync;
mod types;
mod view;
pub mod vulkan;
#[cfg(has_wgpu)]
pub mod wgpu;

use std::sync::atomic::{AtomicU64, Ordering};

pub use bytemuck;
pub use commands::{Argument, AsBytes, CommandBuffer, Commands, Grid, Null, Pattern, Slot};
pub use debugger::DebuggerCapture;
pub use device::{Device, DeviceGroup, DeviceId, DeviceStatistics, Driver, Link, Route, drivers};
pub use error::{Error, ErrorKind, Result};
pub use gpulap_image::{
    AddressMode, BorderColor, Filter, ImageFormat, ImageShape, ParseImageError, Sampler, Swizzle,
};
pub use hook::{Dispatch, Hook, HookGuard};
pub use image::{Image, SampledImage};
pub use kernel::{CacheStatistics, Code, Constant, Kernel, KernelBuilder};
pub use memory::{
    Allocator, Block, Buffer, Heap, Host, Mapped, MappedMut, MemoryStatistics, MemoryUsage, Pool,
    PoolStatistics,
};
pub use profile::{Profile, ProfileOptions, Profiled};
pub use queue::{Affinity, File, Mirrored, Operation, Queue, QueueId};
pub use sync::{Reached, Semaphore, Timepoint, wait_all, wait_any};
pub use types::{
    Access, BindingLimits, Capabilities, CaptureTo, DeviceClock, DeviceKind, DeviceOptions,
    ExternalHandle, ExternalMemory, Families, Features, ImageParameter, ImageUse, KernelFormat,
    KernelResources, Lane, LaneKind, Limits, MatrixShape, Memory, Parameter, ParameterKind, Place,
    Scalar, Subgroups, Takes, TexelFormat, Timing, Uuid,
};
pub use view::{Layout, View};

/// Returns a number that is unique within this process, and never 0.
fn unique_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed) + 1
}
