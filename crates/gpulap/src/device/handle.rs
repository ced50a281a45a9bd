//! An open device.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, thread};

use super::list;
use crate::debugger::ActiveCapture;
use crate::device_core::Core;
use crate::drivers::{NativeBuffer, NativeDevice};
use crate::memory::Backing;
use crate::profile::Observers;
use crate::schedule::Scheduler;
use crate::sync::DeviceProgress;
use crate::{
    Affinity, Allocator, Buffer, CacheStatistics, Capabilities, CaptureTo, Code, Commands,
    DebuggerCapture, DeviceOptions, Error, ExternalMemory, Features, Hook, HookGuard,
    KernelBuilder, LaneKind, Memory, MemoryStatistics, Pool, Profile, ProfileOptions, Queue,
    Result,
};

/// An open device, which creates buffers, kernels and queues.
///
/// Clones refer to the same device, and a [`Queue`] holds one. Dropping the last clone waits for
/// the submitted work, and cancels operations that still wait for a signal that was never
/// submitted.
///
/// ```
/// let device = gpulap::Device::open("default?name=trainer")?;
/// let _weights = device.buffer(1 << 20)?;
/// assert_eq!(device.name(), "trainer");
/// assert!(device.statistics().memory.device.bytes >= 1 << 20);
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Open>);

struct Open {
    observers: Arc<Observers>,
    core: Arc<Core>,
    /// A debugger's capture of the device's whole lifetime.
    capture: Option<ActiveCapture>,
}

impl Drop for Open {
    fn drop(&mut self) {
        let scheduler = Arc::clone(&self.core.scheduler);
        let capture = self.capture.take();
        let close = move || {
            scheduler.close();
            drop(capture);
        };
        if Scheduler::is_busy_on_this_thread() {
            // If no thread can be started, the device stays open until the process exits.
            let _ = thread::Builder::new().name("gpulap-close".into()).spawn(close);
        } else {
            close();
        }
    }
}

/// Identifies an open device. An id is never reused within a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DeviceId(pub(crate) u64);

/// A device's resource usage and activity.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceStatistics {
    /// The device's memory usage.
    pub memory: MemoryStatistics,
    /// The hits and misses of the kernel caches.
    pub kernels: CacheStatistics,
    /// The number of operations that have been submitted to each lane.
    pub submissions: Vec<u64>,
    /// The number of live driver objects, including those that are kept for reuse.
    pub driver_objects: u64,
}

impl Device {
    /// Opens the device that a [URI](DeviceOptions) names, such as `default` or `vulkan://1`.
    pub fn open(uri: &str) -> Result<Self> {
        Self::open_with(&uri.parse()?)
    }

    /// Opens the device that `options` name.
    pub fn open_with(options: &DeviceOptions) -> Result<Self> {
        let _span = tracing::debug_span!("open", ?options).entered();
        Self::from_native(list::open(options)?, options)
    }

    pub(crate) fn from_native(
        native: Arc<dyn NativeDevice>,
        options: &DeviceOptions,
    ) -> Result<Self> {
        let mut open =
            Open { observers: Arc::default(), core: Core::new(native, options), capture: None };
        let start = |to| ActiveCapture::start(&open.core, to);
        open.capture = options.debugger_capture.as_ref().map(start).transpose()?;
        Ok(Self(Arc::new(open)))
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.0.core
    }

    pub(crate) fn observers(&self) -> &Arc<Observers> {
        &self.0.observers
    }

    /// Returns an id that differs from every other device's, even on the same hardware.
    pub fn id(&self) -> DeviceId {
        DeviceId(self.core().id)
    }

    /// Returns the device's [given name](DeviceOptions::name), or else the hardware's.
    pub fn name(&self) -> &str {
        &self.core().name
    }

    /// Returns the device's identity, enabled features and limits.
    pub fn capabilities(&self) -> &Capabilities {
        &self.core().capabilities
    }

    /// Creates a queue for any kind of work. Queues are cheap, and get compute lanes round-robin.
    pub fn queue(&self) -> Queue {
        Queue::new(self, self.affinity(LaneKind::Compute))
    }

    /// Creates a queue on one of these lanes, preferring a compute lane.
    pub fn queue_on(&self, affinity: Affinity) -> Result<Queue> {
        let lanes = self.capabilities().lanes.len();
        ensure!(
            (0..lanes).any(|lane| affinity.contains(lane)),
            InvalidArgument,
            "{affinity:?} has none of the {lanes} lanes of {}",
            self.name()
        );
        Ok(Queue::new(self, affinity))
    }

    /// Returns the set of the device's lanes of one kind.
    pub fn affinity(&self, kind: LaneKind) -> Affinity {
        let lanes = self.capabilities().lanes.iter().enumerate();
        lanes
            .filter(|(_, lane)| lane.kind == kind)
            .map(|(number, _)| Affinity::lane(number))
            .collect()
    }

    /// Allocates a buffer in device memory.
    pub fn buffer(&self, bytes: u64) -> Result<Buffer> {
        self.buffer_in(Memory::Device, bytes)
    }

    /// Allocates a buffer in the given kind of memory.
    pub fn buffer_in(&self, memory: Memory, bytes: u64) -> Result<Buffer> {
        Ok(Buffer::over(self.core().source.allocate(memory, bytes)?, bytes))
    }

    /// Allocates device memory that can be [exported](Buffer::export), bypassing the allocator.
    pub fn exportable_buffer(&self, bytes: u64) -> Result<Buffer> {
        self.require(Features::EXTERNAL_MEMORY, "export memory")?;
        let block = self.core().source.heap.allocate_as(Memory::Device, bytes, true)?;
        Ok(Buffer::over(Backing::unmanaged(block), bytes))
    }

    /// Imports memory that another device or process has exported.
    ///
    /// Work on the two sides is ordered only by the semaphores that you give it.
    ///
    /// # Safety
    ///
    /// `memory` is unchanged from what [`Buffer::export`] returned, under the same driver.
    pub unsafe fn import_buffer(&self, memory: ExternalMemory) -> Result<Buffer> {
        self.require(Features::EXTERNAL_MEMORY, "import memory")?;
        let core = self.core();
        let bytes = memory.bytes;
        let uuid = self.capabilities().uuid;
        ensure!(
            memory.device == uuid,
            InvalidArgument,
            "the memory is on the device {}, and this is {uuid}; copy it through the host",
            memory.device
        );
        // SAFETY: the caller promises the memory, and the hardware is the same.
        let native = unsafe { core.native.import_buffer(memory) }?;
        Ok(self.adopt(native, bytes))
    }

    /// Wraps device memory that someone else owns in a buffer.
    pub(crate) fn adopt(&self, native: Box<dyn NativeBuffer>, bytes: u64) -> Buffer {
        let block = self.core().source.heap.adopt(native, Memory::Device, bytes);
        Buffer::over(Backing::unmanaged(block), bytes)
    }

    /// Creates a pool of the given kind of memory.
    pub fn pool(&self, memory: Memory) -> Pool {
        Pool::new(&self.core().source, memory)
    }

    /// Replaces the allocator. Existing memory is still freed by the allocator that provided it.
    pub fn set_allocator(&self, allocator: impl Allocator) {
        self.core().source.set_allocator(Arc::new(allocator));
    }

    /// Begins to build a kernel.
    pub fn kernel<'a>(&'a self, code: Code<'a>) -> KernelBuilder<'a> {
        KernelBuilder::new(&self.core().compiler, code)
    }

    /// Begins to record commands.
    pub fn commands(&self) -> Commands {
        Commands::new(self.core())
    }

    /// Starts profiling the work that is submitted from now on. This waits for earlier work.
    pub fn profile(&self, options: ProfileOptions) -> Result<Profile> {
        Profile::begin(self, options)
    }

    /// Starts a capture in the attached debugger, which for Vulkan is RenderDoc. The capture covers
    /// the work that is submitted while the result lives. This waits for earlier work.
    pub fn debugger_capture(&self, to: CaptureTo) -> Result<DebuggerCapture> {
        DebuggerCapture::begin(self, &to)
    }

    /// Whether a debugger is capturing, no matter who started the capture.
    pub fn is_debugger_capturing(&self) -> bool {
        self.core().native.debugger_target().connect().is_ok_and(|it| it.is_capturing())
    }

    /// Installs a hook, which sees each dispatch that is submitted while the result lives.
    pub fn add_hook(&self, hook: impl Hook) -> Result<HookGuard> {
        let id = self.observers().add_hook(self.core(), Arc::new(hook))?;
        Ok(HookGuard { observers: Arc::downgrade(self.observers()), id })
    }

    /// Blocks until the work on all queues has completed or failed.
    ///
    /// This does not wait for operations whose signal has not been submitted.
    pub fn wait_idle(&self) -> Result<()> {
        // A queue's failure is reported only to those who wait on that queue.
        self.core().scheduler.tails().iter().for_each(|tail| drop(tail.wait()));
        self.lost().map_or(Ok(()), Err)
    }

    /// Returns the cause if the device is lost. All pending and new work then fails with it.
    pub fn lost(&self) -> Option<Error> {
        self.core().scheduler.lost().cloned()
    }

    /// Frees everything that the pools, the allocator and the kernel cache keep only for reuse.
    pub fn trim(&self) {
        self.core().source.trim();
        self.core().compiler.trim();
    }

    /// Returns the device's resource usage and activity.
    pub fn statistics(&self) -> DeviceStatistics {
        let core = self.core();
        core.scheduler.poll();
        DeviceStatistics {
            memory: core.source.heap.statistics(),
            kernels: core.compiler.statistics(),
            submissions: core.submissions.iter().map(|count| count.load(Relaxed)).collect(),
            driver_objects: core.native.usage().objects,
        }
    }

    /// Takes the errors that [validation](DeviceOptions::validate) has found since the last call.
    ///
    /// The drivers over wgpu get them only if `wgpu-hal` is built with debug assertions. Otherwise
    /// they go to the `log` crate alone.
    pub fn validation_errors(&self) -> Vec<String> {
        self.core().native.validation_errors()
    }

    /// Fails with "cannot `doing`" unless the device has these features.
    pub(crate) fn require(&self, features: Features, doing: &str) -> Result<()> {
        let lacking = features - self.capabilities().features;
        ensure!(lacking.is_empty(), Unsupported, "cannot {doing}: {} lacks {lacking}", self.name());
        Ok(())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Device").field(&self.capabilities().uri).field(&self.name()).finish()
    }
}
