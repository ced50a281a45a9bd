//! The traits that a driver implements. A driver only translates.
//!
//! Validation, barrier placement, semaphores, pending work, hooks and profiling sessions are all
//! above the drivers. So a new driver gets them for free, receives only valid calls, and waits only
//! for work that has been submitted.
//!
//! Every driver has the files `physical`, `device`, `gpu`, `buffer`, `kernel`, `encoder`,
//! `commands`, `queue` and `profile`, and each of those has the same job in all drivers.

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

pub(crate) use encoder::{
    CommandsInfo, Descriptor, Encoder, ImageTransfer, Launch, NativeGrid, Span, Work,
};
use gpulap_debugger::Target;
use gpulap_image::View;
use gpulap_producer::Producer;
pub(crate) use source::{
    CudaLaunch, CudaSource, Interface, KernelSource, NativeBinding, Original, SubgroupFlags,
};

use crate::{
    Capabilities, DeviceOptions, ExternalHandle, ExternalMemory, Features, KernelResources, Memory,
    Result,
};

/// Every driver in this build, the preferred first.
pub(crate) const DRIVERS: &[&dyn NativeDriver] = &[
    // On Apple's systems Vulkan is MoltenVK, which reads the clock only when an encoder ends. The
    // first of several dispatches would get the time of all of them.
    #[cfg(target_vendor = "apple")]
    &wgpu::WgpuDriver,
    &vulkan::VulkanDriver,
    #[cfg(all(has_wgpu, not(target_vendor = "apple")))]
    &wgpu::WgpuDriver,
    &cuda::CudaDriver,
];

/// Downcasts an object that this driver created to its concrete type.
pub(crate) fn downcast<T: Any>(object: &dyn Any) -> &T {
    object.downcast_ref().expect("a driver is given only its own device's objects")
}

/// Applies the caller's options to a device's capabilities, for a driver without sparse buffers.
fn apply_options(mut offer: Capabilities, options: &DeviceOptions) -> Result<Capabilities> {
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
    /// The driver's scheme in a URI.
    fn name(&self) -> &'static str;

    /// Whether the URI `default` may select one of this driver's devices.
    fn is_default(&self) -> bool {
        true
    }

    /// Returns at least one device, or else an error that has a remedy.
    fn devices(&self) -> Result<Vec<Capabilities>>;

    /// Opens the device that [`DeviceOptions::choose`] picks.
    fn open(&self, options: &DeviceOptions) -> Result<Arc<dyn NativeDevice>>;
}

/// An open device. Each object that it creates keeps its dependencies alive until it is dropped.
///
/// Each hardware queue has a *timeline* of the same number, which counts its submissions.
pub(crate) trait NativeDevice: Any + Send + Sync {
    fn capabilities(&self) -> &Capabilities;

    /// Allocates 1 to [`Limits::buffer_bytes`](crate::Limits::buffer_bytes) bytes, for any usage,
    /// padded to whole words. Only [`Memory::Device`] is ever `exportable`.
    fn allocate(
        &self,
        memory: Memory,
        bytes: u64,
        exportable: bool,
    ) -> Result<Box<dyn NativeBuffer>>;

    /// Allocates a whole image of a valid shape, on a device with [`Features::IMAGES`]. Only the
    /// commands for images are given the result, and the first is [`ImageTransfer::Initialize`].
    fn allocate_image(&self, _image: &View) -> Result<(Box<dyn NativeBuffer>, ImageSupport)> {
        Err(error!(Unsupported, "{} has no images", self.capabilities().name))
    }

    /// # Safety
    ///
    /// `memory` is what [`NativeBuffer::export`] returned, on this hardware and driver.
    unsafe fn import_buffer(&self, _memory: ExternalMemory) -> Result<Box<dyn NativeBuffer>> {
        Err(error!(Unsupported, "{} cannot import memory", self.capabilities().name))
    }

    /// Frees everything that the driver keeps for reuse.
    fn trim(&self);

    fn usage(&self) -> Usage;

    /// Compiles a kernel. `cached` is what an earlier call returned for the same source, hardware
    /// and driver. If it is `None` and `keep` is set, the result includes bytes to pass next time.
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
    /// Everything in `info` belongs to this device. Each command that follows is valid, and is of a
    /// kind that `info` lists and that the hardware queue can run.
    unsafe fn encode<'a>(&'a self, info: &CommandsInfo<'a>) -> Result<Box<dyn Encoder + 'a>>;

    /// For [patchable](NativeKernel::is_patched) kernels, returns what must precede `commands` in a
    /// batch to set their addresses. They were encoded with `table + 8 * n` for entry *n*.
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
    /// The batch's commands were encoded for that queue and, unless reusable, are submitted once.
    /// They live until the batch has ended, as do their buffers and kernels. Its tick is the
    /// queue's next, and no other thread is submitting to that queue.
    unsafe fn submit(&self, batch: &Batch<'_>) -> Result<Option<Box<dyn Measurement>>>;

    /// The tick of the queue's last batch that has ended, with its writes visible to the host.
    fn reached(&self, hardware_queue: usize) -> Result<u64>;

    /// Blocks until a submitted tick is reached. Returns false if the time ran out.
    fn wait(&self, point: Point, timeout: Duration) -> Result<bool>;

    /// Lets this device wait for another device's hardware queue. Returns the number of the
    /// imported timeline, or `None` if the two devices cannot share one.
    fn import_timeline(&self, _other: &dyn NativeDevice, _hardware_queue: usize) -> Option<usize> {
        None
    }

    /// Whether this device can import the memory that another exports.
    fn shares_memory_with(&self, _other: &dyn NativeDevice) -> bool {
        false
    }

    /// Creates a profiler that times the commands encoded with it and writes them to `producer`.
    /// This may wait for submitted work. The options ask only for what the capabilities list.
    fn profile(&self, producer: Arc<Producer>) -> Result<Arc<dyn NativeProfiler>>;

    /// The recording and device number for memory events under `gpulap record`, if no probe runs.
    fn own_recording(&self) -> Option<(&Arc<Producer>, u32)> {
        None
    }

    /// The handle by which an external debugger knows this device.
    fn debugger_target(&self) -> Target;

    /// Takes the errors that the driver's validation has reported.
    fn validation_errors(&self) -> Vec<String>;
}

/// What a device can do with one image.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ImageSupport {
    pub sampling: bool,
    pub interpolation: bool,
    pub storage: bool,
}

/// A device's resource usage.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    /// The memory allocated from the vendor's driver, whether or not a buffer occupies it.
    pub reserved_bytes: u64,
    /// The number of live objects of the vendor's driver, including those that await reuse.
    pub objects: u64,
}

/// The memory of a buffer or an image.
pub(crate) trait NativeBuffer: Any + Send + Sync {
    /// The buffer's device address, or 0 if it has none.
    fn address(&self) -> u64;

    /// The coherent mapping, aligned to 16 bytes at least. [`Memory::Device`] has none.
    fn mapping(&self) -> Option<NonNull<u8>>;

    /// The index of the buffer's memory heap, for recordings.
    fn heap(&self) -> u32;

    fn set_name(&self, _name: &str) {}

    /// Fails unless the buffer was allocated as exportable.
    fn export(&self) -> Result<ExternalHandle> {
        Err(error!(InvalidArgument, "the buffer was not allocated as exportable"))
    }
}

pub(crate) trait NativeKernel: Any + Send + Sync {
    /// The parameters that the driver found by loading the kernel. Only CUDA kernels have this.
    fn interface(&self) -> Option<&Interface> {
        None
    }

    /// Asks the driver's compiler. This may compile the kernel again.
    fn resources(&self) -> KernelResources {
        KernelResources::default()
    }

    /// Whether [`NativeDevice::patch`] can change the kernel's addresses after encoding.
    fn is_patched(&self) -> bool {
        false
    }
}

/// A kernel, and optionally the bytes that make it compile faster next time.
pub(crate) type Compiled = (Box<dyn NativeKernel>, Option<Vec<u8>>);

/// Translated commands.
pub(crate) trait NativeCommands: Any + Send + Sync {
    /// Whether they keep their kernels alive, and use nothing else of their list but its buffers.
    fn are_self_contained(&self) -> bool {
        false
    }
}

/// A value on one of a device's timelines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Point {
    pub timeline: usize,
    pub tick: u64,
}

/// One submission to a hardware queue.
pub(crate) struct Batch<'a> {
    /// The hardware queue, and the tick that it reaches when the batch has ended.
    pub point: Point,
    /// Points on other timelines to wait for. The work that reaches each has been submitted.
    pub waits: &'a [Point],
    /// The commands, which may be empty. Either all have the same profiler, or none has one.
    pub commands: &'a [Arc<dyn NativeCommands>],
    /// The debug labels that enclose the batch, outermost first.
    pub labels: &'a [String],
}

/// Times one device's work for one profile.
pub(crate) trait NativeProfiler: Any + Send + Sync {
    /// The device's number in the stream.
    fn device_number(&self) -> u32;

    /// Takes the last samples of the clocks. Measurements may still be finished afterwards.
    fn end(&self) {}
}

/// The pending times of a batch that is in flight.
pub(crate) trait Measurement: Send {
    /// Writes the batch to the stream, once it has ended or, if not `ended`, the device is lost.
    /// A queue's batches are finished in order, and by one thread at a time.
    ///
    /// Returns the nanoseconds that each dispatch took, where that is known.
    fn finish(self: Box<Self>, ended: bool) -> Vec<Option<u64>>;
}
