//! The state that a device's handles, command lists and threads share.

mod built_in;

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

pub(crate) use self::built_in::BuiltIn;
use crate::drivers::NativeDevice;
use crate::kernel::Compiler;
use crate::memory::{Heap, MemorySource};
use crate::schedule::Scheduler;
use crate::{Capabilities, DeviceOptions, Kernel, Memory, Pool};

/// Holding a `Core` does not keep the device open. Only a [`Device`](crate::Device) does.
pub(crate) struct Core {
    pub id: u64,
    pub name: String,
    pub capabilities: Capabilities,
    /// How many times new commands repeat each dispatch.
    pub batch: NonZeroU32,
    pub native: Arc<dyn NativeDevice>,
    pub scheduler: Arc<Scheduler>,
    pub compiler: Arc<Compiler>,
    pub built_ins: [OnceLock<Kernel>; BuiltIn::COUNT],
    pub source: Arc<MemorySource>,
    pub scratch: Pool,
    pub upload_staging: Pool,
    pub readback_staging: Pool,
    /// The number of submissions on each lane.
    pub submissions: Box<[AtomicU64]>,
    /// Spreads new queues over the lanes.
    pub queues_made: AtomicUsize,
}

impl Core {
    pub fn new(native: Arc<dyn NativeDevice>, options: &DeviceOptions) -> Arc<Self> {
        let id = crate::unique_id();
        let capabilities = native.capabilities().clone();
        let scheduler = Scheduler::new(id, Arc::clone(&native));
        let source = MemorySource::new(Heap::new(
            id,
            Arc::clone(&native),
            Arc::<Scheduler>::downgrade(&scheduler),
        ));
        Arc::new(Self {
            id,
            name: options.name.clone().unwrap_or_else(|| capabilities.name.clone()),
            batch: options.batch.unwrap_or(NonZeroU32::MIN),
            compiler: Compiler::new(id, Arc::clone(&native), options),
            built_ins: Default::default(),
            scratch: Pool::new(&source, Memory::Device),
            upload_staging: Pool::new(&source, Memory::Upload),
            readback_staging: Pool::new(&source, Memory::Readback),
            submissions: capabilities.lanes.iter().map(|_| AtomicU64::new(0)).collect(),
            queues_made: AtomicUsize::new(0),
            capabilities,
            native,
            scheduler,
            source,
        })
    }
}
