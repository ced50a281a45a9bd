//! Numbers and records allocations, which a probe knows by their address or their handle.

use foldhash::HashMap;
use gpulap_trace::record::{Memory, MemoryAction};
use gpulap_trace::write::Sink;
use parking_lot::Mutex;

/// Where an allocation is, as a [`Memory`] record has it.
#[derive(Clone, Copy)]
pub struct Location {
    /// The device's number.
    pub device: u32,
    /// The heap's number.
    pub heap: u32,
    /// It is the device's own memory.
    pub device_local: bool,
    /// The host can reach it.
    pub host_visible: bool,
}

#[derive(Default)]
struct Table {
    live: HashMap<u64, Memory>,
    /// The last allocation number on each device.
    last_numbers: HashMap<u32, u64>,
}

/// The live allocations of one probe, or of one device where handles are its own.
pub struct Allocations {
    sink: &'static Sink,
    table: Mutex<Table>,
}

impl Allocations {
    /// Creates an empty table.
    pub fn new(sink: &'static Sink) -> Self {
        Self { sink, table: Mutex::default() }
    }

    /// Records an allocation. An earlier one at the same address must have been freed without our
    /// knowledge.
    pub fn allocate(&self, address: u64, bytes: u64, location: Location, at_ns: u64) {
        self.free(address, at_ns);
        let Location { device, heap, device_local, host_visible } = location;
        let Table { live, last_numbers } = &mut *self.table.lock();
        let number = last_numbers.entry(device).or_default();
        *number += 1;
        let action = MemoryAction::Allocate.into();
        let allocation = *number;
        let record = Memory {
            device,
            at_ns,
            action,
            allocation,
            bytes,
            offset: 0,
            heap,
            device_local,
            host_visible,
        };
        self.sink.host(&record);
        live.insert(address, record);
    }

    /// Records that a part of an allocation was bound, if the allocation was recorded.
    pub fn bind(&self, address: u64, action: MemoryAction, offset: u64, bytes: u64, at_ns: u64) {
        if let Some(record) = self.table.lock().live.get(&address) {
            self.sink.host(&Memory { at_ns, action: action.into(), offset, bytes, ..*record });
        }
    }

    /// Records a free, if the allocation was recorded.
    pub fn free(&self, address: u64, at_ns: u64) {
        if let Some(record) = self.table.lock().live.remove(&address) {
            self.sink.host(&Memory { at_ns, action: MemoryAction::Free.into(), ..record });
        }
    }
}
