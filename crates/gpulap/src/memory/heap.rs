//! Blocks of memory as the driver gives them, and the count that is kept of them.

use std::fmt;
use std::sync::{Arc, Weak};

use gpulap_producer::Producer;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{self, MemoryAction};
use parking_lot::Mutex;

use crate::drivers::{NativeBuffer, NativeDevice};
use crate::sync::DeviceProgress;
use crate::{Features, Memory, Result};

/// The blocks of one kind of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// How many there are, in buffers, pools or the allocator.
    pub blocks: u64,
    /// Their size in all.
    pub bytes: u64,
    /// The most that `bytes` has been.
    pub peak_bytes: u64,
    /// How many have ever been allocated.
    pub allocations: u64,
}

/// How much memory a device holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStatistics {
    /// Of [`Memory::Device`].
    pub device: MemoryUsage,
    /// Of [`Memory::Upload`].
    pub upload: MemoryUsage,
    /// Of [`Memory::Readback`].
    pub readback: MemoryUsage,
    /// What the driver has taken from the system to carve those out of.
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
pub struct Heap(Arc<Ledger>);

struct Ledger {
    device_id: u64,
    native: Arc<dyn NativeDevice>,
    progress: Weak<dyn DeviceProgress>,
    statistics: Mutex<MemoryStatistics>,
    /// The profile that records memory, with the device's number in it.
    witness: Mutex<Option<(Weak<Producer>, u32)>>,
}

impl Heap {
    pub(crate) fn new(
        device_id: u64,
        native: Arc<dyn NativeDevice>,
        progress: Weak<dyn DeviceProgress>,
    ) -> Self {
        let (statistics, witness) = Default::default();
        Self(Arc::new(Ledger { device_id, native, progress, statistics, witness }))
    }

    /// A new block of this size.
    pub fn allocate(&self, memory: Memory, bytes: u64) -> Result<Block> {
        self.allocate_as(memory, bytes, false)
    }

    /// How much is allocated.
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
        let (limits, name) = (&capabilities.limits, &capabilities.name);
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
        let native = self.native().allocate(memory, bytes.max(1), exportable)?;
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
        block.witnesses = [self.0.witness.lock().clone(), own];
        block.record(MemoryAction::Allocate);
        block.record(MemoryAction::BindBuffer);
        Ok(block)
    }

    /// A block that is not counted, since its memory is someone else's.
    pub(crate) fn adopt(&self, native: Box<dyn NativeBuffer>, memory: Memory, bytes: u64) -> Block {
        let (id, heap) = (crate::unique_id(), self.clone());
        Block { id, native, memory, bytes, heap, counted: false, witnesses: [None, None] }
    }

    pub(crate) fn set_witness(&self, witness: Option<(&Arc<Producer>, u32)>) {
        *self.0.witness.lock() =
            witness.map(|(producer, device)| (Arc::downgrade(producer), device));
    }

    pub(crate) fn device_id(&self) -> u64 {
        self.0.device_id
    }

    pub(crate) fn native(&self) -> &dyn NativeDevice {
        &*self.0.native
    }

    /// Lets go of the buffers of work that has ended.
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
    /// The recordings that saw it allocated. No other is told when it is freed.
    witnesses: [Option<(Weak<Producer>, u32)>; 2],
}

impl Block {
    /// Where it is.
    pub fn memory(&self) -> Memory {
        self.memory
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    fn record(&self, action: MemoryAction) {
        for (producer, device) in self.witnesses.iter().flatten() {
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
