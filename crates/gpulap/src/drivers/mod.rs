//! What a driver must do. A driver only translates.
//!
//! Validation, barrier placement, semaphores, held-back work, hooks and profiling sessions are all
//! above it. So it is given only valid calls, and only waits that submitted work will satisfy.

pub(crate) mod cuda;
mod encoder;
mod journal;
mod source;
pub(crate) mod vulkan;
#[cfg(has_wgpu)]
pub(crate) mod wgpu;

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use encoder::{CommandsInfo, Encoder, Launch, NativeGrid, Span, Work};
use gpulap_debugger::Target;
use gpulap_producer::Producer;
pub(crate) use source::{
    CudaLaunch, CudaSource, Interface, KernelSource, NativeBinding, Original, SubgroupFlags,
};

use crate::{
    Capabilities, DeviceOptions, ExternalHandle, ExternalMemory, Features, Memory, Result,
};

/// Every driver in this build, the preferred first.
pub(crate) const DRIVERS: &[&dyn NativeDriver] = &[
    // Vulkan is MoltenVK there, which reads the clock only when an encoder ends. So the first of a
    // run of dispatches would get the time of all.
    #[cfg(target_vendor = "apple")]
    &wgpu::WgpuDriver,
    &vulkan::VulkanDriver,
    #[cfg(all(has_wgpu, not(target_vendor = "apple")))]
    &wgpu::WgpuDriver,
    &cuda::CudaDriver,
];

/// Takes back what a driver has handed out.
pub(crate) fn ours<T: Any>(object: &dyn Any) -> &T {
    object.downcast_ref().expect("a driver is given only its own device's objects")
}

/// What is left of an offer under the caller's options, if each buffer is one allocation.
fn narrow(mut offer: Capabilities, options: &DeviceOptions) -> Result<Capabilities> {
    offer.features -= options.unwanted;
    options.ensure_met_by(&offer)?;
    if !offer.features.contains(Features::TIMESTAMPS) {
        (offer.clock, offer.timing) = (None, Vec::new());
    }
    let limits = &mut offer.limits;
    limits.allocation_bytes =
        limits.allocation_bytes.min(options.allocation_bytes.unwrap_or(u64::MAX));
    limits.buffer_bytes = limits.allocation_bytes;
    Ok(offer)
}

pub(crate) trait NativeDriver: Sync {
    /// Its scheme in a URI.
    fn name(&self) -> &'static str;

    /// Whether `default` may mean one of its devices.
    fn is_default(&self) -> bool {
        true
    }

    /// At least one device, or else an error whose second sentence is the remedy.
    fn devices(&self) -> Result<Vec<Capabilities>>;

    /// Opens the device that [`DeviceOptions::choose`] picks.
    fn open(&self, options: &DeviceOptions) -> Result<Arc<dyn NativeDevice>>;
}

/// An open device. Whatever it makes keeps alive all that it needs, and is destroyed when dropped.
///
/// Each hardware queue has a *timeline* of the same number, which counts its submissions.
pub(crate) trait NativeDevice: Any + Send + Sync {
    fn capabilities(&self) -> &Capabilities;

    /// A buffer of 1 to [`Limits::buffer_bytes`](crate::Limits::buffer_bytes) bytes, fit for every
    /// use, and padded to whole words. Only [`Memory::Device`] is ever `exportable`.
    fn allocate(
        &self,
        memory: Memory,
        bytes: u64,
        exportable: bool,
    ) -> Result<Box<dyn NativeBuffer>>;

    /// # Safety
    ///
    /// `memory` is as [`NativeBuffer::export`] gave it, on this hardware and driver.
    unsafe fn import_buffer(&self, memory: ExternalMemory) -> Result<Box<dyn NativeBuffer>>;

    /// Gives back all that it keeps for reuse.
    fn trim(&self);

    fn usage(&self) -> Usage;

    /// Compiles a kernel. `cached` is what an earlier call returned for the same source, hardware
    /// and driver. Without it, and if `keep`, the result has bytes to pass next time.
    ///
    /// # Safety
    ///
    /// The code is valid, matches the rest of `source`, and is within the device's capabilities.
    unsafe fn compile(
        &self,
        source: &Arc<KernelSource>,
        cached: Option<&[u8]>,
        keep: bool,
    ) -> Result<Compiled>;

    /// Begins to translate commands.
    ///
    /// # Safety
    ///
    /// All in `info` is this device's. Each command that follows is valid, and is of a kind that
    /// `info` lists and that its hardware queue can run.
    unsafe fn encode<'a>(&'a self, info: &CommandsInfo<'a>) -> Result<Box<dyn Encoder + 'a>>;

    /// For a driver whose kernels are [patched](NativeKernel::is_patched): what precedes `commands`
    /// in a batch to give them addresses. They were encoded with `table + 8 * n` for entry *n*.
    fn patch(
        &self,
        _commands: &Arc<dyn NativeCommands>,
        _table: u64,
        _entries: &[u64],
    ) -> Option<Arc<dyn NativeCommands>> {
        None
    }

    /// Starts a batch after all earlier ones on its hardware queue, with their writes visible.
    ///
    /// # Safety
    ///
    /// Its commands were encoded for that queue and, unless reusable, are submitted once. They
    /// live until the batch has ended, as do their buffers and kernels. Its tick is the queue's
    /// next, and no other thread is submitting to that queue.
    unsafe fn submit(&self, batch: &Batch<'_>) -> Result<Option<Box<dyn Measurement>>>;

    /// The tick of the queue's last batch that has ended, with its writes visible to the host.
    fn reached(&self, hardware_queue: usize) -> Result<u64>;

    /// Blocks until a submitted tick is reached. Returns false if the time ran out.
    fn wait(&self, point: Point, timeout: Duration) -> Result<bool>;

    /// Lets this device wait for a hardware queue of another. Returns the number of the timeline
    /// that stands for it here, or `None` if the two cannot share one.
    fn import_timeline(&self, _other: &dyn NativeDevice, _hardware_queue: usize) -> Option<usize> {
        None
    }

    /// Whether this device can import the memory that another exports.
    fn shares_memory_with(&self, _other: &dyn NativeDevice) -> bool {
        false
    }

    /// Begins to time the commands that are encoded with the result, and to write them to `sink`.
    /// It may wait for submitted work. `options` asks only for what the capabilities list.
    fn profile(&self, producer: Arc<Producer>) -> Result<Arc<dyn NativeProfiler>>;

    /// Where to record memory for `gpulap record`, if no probe does, and its number there.
    fn own_recording(&self) -> Option<(&Arc<Producer>, u32)> {
        None
    }

    /// What an external debugger knows it by.
    fn debugger_target(&self) -> Target;

    /// Takes the errors that the driver's validation has reported.
    fn validation_errors(&self) -> Vec<String>;
}

/// What a device holds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    /// Memory that it has from the vendor's driver, whether or not a buffer is in it.
    pub reserved_bytes: u64,
    /// Live objects of the vendor's driver, those that wait for reuse included.
    pub objects: u64,
}

pub(crate) trait NativeBuffer: Any + Send + Sync {
    /// Its device address, or 0 if it has none.
    fn address(&self) -> u64;

    /// Its coherent mapping, aligned to 16 bytes at least, unless it is [`Memory::Device`].
    fn mapping(&self) -> Option<NonNull<u8>>;

    /// The number of the heap that it is in, for recordings.
    fn heap(&self) -> u32;

    fn set_name(&self, name: &str);

    /// Fails unless it was allocated as exportable.
    fn export(&self) -> Result<ExternalHandle>;
}

pub(crate) trait NativeKernel: Any + Send + Sync {
    /// Only for [`Original::Cuda`].
    fn interface(&self) -> Option<&Interface> {
        None
    }

    /// Whether [`NativeDevice::patch`] can change its addresses once it has been encoded.
    fn is_patched(&self) -> bool {
        false
    }
}

/// A kernel, and perhaps the bytes with which it compiles faster next time.
pub(crate) type Compiled = (Box<dyn NativeKernel>, Option<Vec<u8>>);

/// Translated commands.
pub(crate) trait NativeCommands: Any + Send + Sync {}

/// A moment on one of a device's timelines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Point {
    pub timeline: usize,
    pub tick: u64,
}

/// What goes to a hardware queue at once.
pub(crate) struct Batch<'a> {
    /// The hardware queue, and the tick that it reaches when the batch has ended.
    pub point: Point,
    /// On other timelines. Each has been submitted.
    pub waits: &'a [Point],
    /// Perhaps none. All have the same profiler, or none has one.
    pub commands: &'a [Arc<dyn NativeCommands>],
    /// Debug labels that enclose it, outermost first.
    pub labels: &'a [String],
}

/// Times one device's work for one profile.
pub(crate) trait NativeProfiler: Any + Send + Sync {
    /// The device's number in the stream.
    fn device_number(&self) -> u32;

    /// Takes the last samples of the clocks. Measurements may still be finished afterwards.
    fn end(&self);
}

/// The times of a batch that is on its way.
pub(crate) trait Measurement: Send {
    /// Writes the batch to the stream, once it has ended or, if not `ended`, the device is lost.
    /// A queue's batches are finished in order, and by one thread at a time.
    ///
    /// Returns the nanoseconds that each of its dispatches took, where that is known.
    fn finish(self: Box<Self>, ended: bool) -> Vec<Option<u64>>;
}
