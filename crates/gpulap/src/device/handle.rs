//! An open device.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, thread};

use super::list;
use crate::debugger::Range;
use crate::device_core::Core;
use crate::drivers::NativeDevice;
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

/// An open device, from which all else is made.
///
/// Clones are the same device, and so a [`Queue`] keeps it open. Dropping the last waits for the
/// work that has been submitted, and cancels what still waits for a signal that has not been.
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
    /// A debugger's capture of its whole life.
    capture: Option<Range>,
}

impl Drop for Open {
    fn drop(&mut self) {
        let (scheduler, capture) = (Arc::clone(&self.core.scheduler), self.capture.take());
        let close = move || {
            scheduler.close();
            drop(capture);
        };
        if Scheduler::is_busy_on_this_thread() {
            // Without a thread, the device is left to the end of the process.
            let _ = thread::Builder::new().name("gpulap-close".into()).spawn(close);
        } else {
            close();
        }
    }
}

/// Tells devices apart. No two in a process ever have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DeviceId(pub(crate) u64);

/// What a device holds, and has done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceStatistics {
    /// Its memory.
    pub memory: MemoryStatistics,
    /// Where its kernels have come from.
    pub kernels: CacheStatistics,
    /// For each lane, the operations that have been submitted to run on it.
    pub submissions: Vec<u64>,
    /// The driver's live objects, those that are kept for reuse included.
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
        let start = |to| Range::start(&open.core, to);
        open.capture = options.debugger_capture.as_ref().map(start).transpose()?;
        Ok(Self(Arc::new(open)))
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.0.core
    }

    pub(crate) fn observers(&self) -> &Arc<Observers> {
        &self.0.observers
    }

    /// Tells it from other devices, on the same hardware too.
    pub fn id(&self) -> DeviceId {
        DeviceId(self.core().id)
    }

    /// The name that it was [given](DeviceOptions::name), or else the hardware's.
    pub fn name(&self) -> &str {
        &self.core().name
    }

    /// What it is, and what has been switched on in it.
    pub fn capabilities(&self) -> &Capabilities {
        &self.core().capabilities
    }

    /// A new queue that can do anything. Queues are cheap, and take the compute lanes in turn.
    pub fn queue(&self) -> Queue {
        Queue::new(self, self.affinity(LaneKind::Compute))
    }

    /// A new queue on one of these lanes: one for compute, if there is one among them.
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

    /// All of its lanes of one kind.
    pub fn affinity(&self, kind: LaneKind) -> Affinity {
        let lanes = self.capabilities().lanes.iter().enumerate();
        lanes
            .filter(|(_, lane)| lane.kind == kind)
            .map(|(number, _)| Affinity::lane(number))
            .collect()
    }

    /// A buffer in device memory.
    pub fn buffer(&self, bytes: u64) -> Result<Buffer> {
        self.buffer_in(Memory::Device, bytes)
    }

    /// A buffer in this memory.
    pub fn buffer_in(&self, memory: Memory, bytes: u64) -> Result<Buffer> {
        Ok(Buffer::over(self.core().source.allocate(memory, bytes)?, bytes))
    }

    /// A buffer in device memory that can be [exported](Buffer::export). It bypasses the allocator.
    pub fn exportable_buffer(&self, bytes: u64) -> Result<Buffer> {
        self.require(Features::EXTERNAL_MEMORY, "export memory")?;
        let block = self.core().source.heap.allocate_as(Memory::Device, bytes, true)?;
        Ok(Buffer::over(Backing::unmanaged(block), bytes))
    }

    /// A buffer over memory that another device or process has exported.
    ///
    /// Nothing orders the two sides' work but the semaphores that they are given.
    ///
    /// # Safety
    ///
    /// `memory` is as [`Buffer::export`] gave it, under the same driver.
    pub unsafe fn import_buffer(&self, memory: ExternalMemory) -> Result<Buffer> {
        self.require(Features::EXTERNAL_MEMORY, "import memory")?;
        let (core, bytes, uuid) = (self.core(), memory.bytes, self.capabilities().uuid);
        ensure!(
            memory.device == uuid,
            InvalidArgument,
            "the memory is on the device {}, and this is {uuid}; copy it through the host",
            memory.device
        );
        // SAFETY: the caller promises the memory, and the hardware is the same.
        let native = unsafe { core.native.import_buffer(memory) }?;
        Ok(Buffer::over(
            Backing::unmanaged(core.source.heap.adopt(native, Memory::Device, bytes)),
            bytes,
        ))
    }

    /// A new pool of this memory.
    pub fn pool(&self, memory: Memory) -> Pool {
        Pool::new(&self.core().source, memory)
    }

    /// Replaces the allocator. Memory that is allocated already returns to the one that gave it.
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

    /// Begins a profile of the work that is submitted from now on. It waits for earlier work.
    pub fn profile(&self, options: ProfileOptions) -> Result<Profile> {
        Profile::begin(self, options)
    }

    /// Has the debugger that the program runs under capture the work that is submitted while the
    /// result lives. It waits for earlier work. For Vulkan that debugger is RenderDoc.
    pub fn debugger_capture(&self, to: CaptureTo) -> Result<DebuggerCapture> {
        DebuggerCapture::begin(self, &to)
    }

    /// Whether a debugger is capturing, whoever asked it to.
    pub fn is_debugger_capturing(&self) -> bool {
        self.core().native.debugger_target().connect().is_ok_and(|it| it.is_capturing())
    }

    /// Shows `hook` each dispatch that is submitted while the result lives.
    pub fn add_hook(&self, hook: impl Hook) -> Result<HookGuard> {
        let id = self.observers().add_hook(self.core(), Arc::new(hook))?;
        Ok(HookGuard { observers: Arc::downgrade(self.observers()), id })
    }

    /// Blocks until the work on all queues has ended, however it ends.
    ///
    /// Work that waits for a signal which has not been submitted is left out.
    pub fn wait_idle(&self) -> Result<()> {
        // A queue's failure is for those who wait on that queue.
        self.core().scheduler.tails().iter().for_each(|tail| drop(tail.wait()));
        self.lost().map_or(Ok(()), Err)
    }

    /// Why it has stopped working, if it has. All its work, pending or new, then fails with that.
    pub fn lost(&self) -> Option<Error> {
        self.core().scheduler.lost().cloned()
    }

    /// Gives back what is only kept for reuse: in its pools, its allocator and its kernel cache.
    pub fn trim(&self) {
        self.core().source.trim();
        self.core().compiler.trim();
    }

    /// What it holds, and has done.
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
    pub fn validation_errors(&self) -> Vec<String> {
        self.core().native.validation_errors()
    }

    /// `doing` completes "cannot".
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
