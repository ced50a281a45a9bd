//! Blocks of memory from the driver, and their statistics.

use std::fmt;
use std::sync::{Arc, Weak};

use gpulap_image::View;
use gpulap_producer::Producer;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{self, MemoryAction};
use parking_lot::Mutex;

use crate::drivers::{ImageSupport, NativeBuffer, NativeDevice};
use crate::sync::DeviceProgress;
use crate::{Features, Memory, Result};

/// The usage of one kind of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// The number of blocks, whether they are in buffers, pools or the allocator.
    pub blocks: u64,
    /// The total size of the blocks.
    pub bytes: u64,
    /// The highest value that `bytes` has had.
    pub peak_bytes: u64,
    /// The number of blocks that have ever been allocated.
    pub allocations: u64,
}

/// How much memory a device holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStatistics {
    /// The usage of [`Memory::Device`].
    pub device: MemoryUsage,
    /// The usage of [`Memory::Upload`].
    pub upload: MemoryUsage,
    /// The usage of [`Memory::Readback`].
    pub readback: MemoryUsage,
    /// The memory that the driver has reserved, from which the blocks are suballocated.
    pub reserved_bytes: u64,
}

impl MemoryStatistics {
    fn of(&mut self, memory: Memory) -> &mut MemoryUsage {
        match memory {
            Memory::Device => &mut self.device,
            Memory::Upload => &mut self.upload,
            Memory::Readback => &mut self.readback,
        }
    }
}

/// A device's memory, from which an [`Allocator`](crate::Allocator) takes blocks.
#[derive(Clone)]
pub struct Heap(Arc<HeapState>);

struct HeapState {
    device_id: u64,
    native: Arc<dyn NativeDevice>,
    progress: Weak<dyn DeviceProgress>,
    statistics: Mutex<MemoryStatistics>,
    /// The profile that records memory, with the device's number in it.
    recording: Mutex<Option<(Weak<Producer>, u32)>>,
}

impl Heap {
    pub(crate) fn new(
        device_id: u64,
        native: Arc<dyn NativeDevice>,
        progress: Weak<dyn DeviceProgress>,
    ) -> Self {
        let (statistics, recording) = Default::default();
        Self(Arc::new(HeapState { device_id, native, progress, statistics, recording }))
    }

    /// Allocates a block of this size.
    pub fn allocate(&self, memory: Memory, bytes: u64) -> Result<Block> {
        self.allocate_as(memory, bytes, false)
    }

    /// Returns the device's memory usage.
    pub fn statistics(&self) -> MemoryStatistics {
        let reserved_bytes = self.native().usage().reserved_bytes;
        MemoryStatistics { reserved_bytes, ..*self.0.statistics.lock() }
    }

    pub(crate) fn allocate_as(
        &self,
        memory: Memory,
        bytes: u64,
        exportable: bool,
    ) -> Result<Block> {
        let _span = tracing::trace_span!("allocate", %memory, bytes).entered();
        let capabilities = self.native().capabilities();
        let limits = &capabilities.limits;
        let name = &capabilities.name;
        let is_own = memory == Memory::Device;
        ensure!(
            !is_own || bytes <= limits.memory_bytes,
            OutOfMemory,
            "cannot allocate {bytes} bytes: {name} has only {}",
            limits.memory_bytes
        );
        let may_be_sparse =
            is_own && !exportable && capabilities.features.contains(Features::SPARSE_BINDING);
        let largest = if may_be_sparse { limits.buffer_bytes } else { limits.allocation_bytes };
        ensure!(
            bytes <= largest,
            OutOfMemory,
            "cannot allocate {bytes} bytes: the largest such buffer on {name} has {largest}; use \
             several"
        );
        Ok(self.count(self.native().allocate(memory, bytes.max(1), exportable)?, memory, bytes))
    }

    /// Allocates a whole image, which counts as its tightly packed size.
    pub(crate) fn allocate_image(&self, image: &View) -> Result<(Block, ImageSupport)> {
        let (native, support) = self.native().allocate_image(image)?;
        Ok((self.count(native, Memory::Device, image.bytes()), support))
    }

    /// Wraps new memory in a block that the statistics and recordings have.
    fn count(&self, native: Box<dyn NativeBuffer>, memory: Memory, bytes: u64) -> Block {
        let mut block = self.adopt(native, memory, bytes);
        block.counted = true;
        let mut statistics = self.0.statistics.lock();
        let usage = statistics.of(memory);
        usage.allocations += 1;
        usage.blocks += 1;
        usage.bytes += bytes;
        usage.peak_bytes = usage.peak_bytes.max(usage.bytes);
        drop(statistics);

        let own = self
            .0
            .native
            .own_recording()
            .map(|(producer, device)| (Arc::downgrade(producer), device));
        block.recordings = [self.0.recording.lock().clone(), own];
        block.record(MemoryAction::Allocate);
        block.record(MemoryAction::BindBuffer);
        block
    }

    /// Wraps memory that someone else owns in a block, which the statistics leave out.
    pub(crate) fn adopt(&self, native: Box<dyn NativeBuffer>, memory: Memory, bytes: u64) -> Block {
        let id = crate::unique_id();
        let heap = self.clone();
        Block { id, native, memory, bytes, heap, counted: false, recordings: [None, None] }
    }

    pub(crate) fn set_recording(&self, recording: Option<(&Arc<Producer>, u32)>) {
        *self.0.recording.lock() =
            recording.map(|(producer, device)| (Arc::downgrade(producer), device));
    }

    pub(crate) fn device_id(&self) -> u64 {
        self.0.device_id
    }

    pub(crate) fn native(&self) -> &dyn NativeDevice {
        &*self.0.native
    }

    /// Retires completed work, which releases its buffers.
    pub(crate) fn poll(&self) {
        if let Some(progress) = self.0.progress.upgrade() {
            progress.poll();
        }
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Heap").field(&self.statistics()).finish()
    }
}

/// The memory for one buffer. Dropping it frees that memory.
pub struct Block {
    pub(crate) id: u64,
    pub(crate) native: Box<dyn NativeBuffer>,
    pub(crate) heap: Heap,
    memory: Memory,
    bytes: u64,
    counted: bool,
    /// The recordings that have the allocation. Only those record the free.
    recordings: [Option<(Weak<Producer>, u32)>; 2],
}

impl Block {
    /// Returns the kind of memory that the block is in.
    pub fn memory(&self) -> Memory {
        self.memory
    }

    /// Returns the block's size in bytes.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    fn record(&self, action: MemoryAction) {
        for (producer, device) in self.recordings.iter().flatten() {
            producer.upgrade().inspect(|producer| self.record_in(producer, *device, action));
        }
    }

    fn record_in(&self, producer: &Producer, device: u32, action: MemoryAction) {
        producer.sink.host(&record::Memory {
            device,
            at_ns: now_ns(),
            action: action.into(),
            allocation: self.id,
            bytes: self.bytes,
            offset: 0,
            heap: self.native.heap(),
            device_local: self.memory == Memory::Device,
            host_visible: self.memory != Memory::Device,
        });
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.record(MemoryAction::Free);
        if self.counted {
            let mut statistics = self.heap.0.statistics.lock();
            let usage = statistics.of(self.memory);
            usage.blocks -= 1;
            usage.bytes -= self.bytes;
        }
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Block({} bytes of {} memory)", self.bytes, self.memory)
    }
}
