//! The bytes that are live in each heap.

use foldhash::HashMap;
use gpulap_trace::record::{Memory, MemoryAction};

#[derive(Default)]
pub(crate) struct LiveMemory {
    /// The heap and size of each live allocation, by device and number.
    allocations: HashMap<(usize, u64), (u32, u64)>,
    /// By device and heap.
    live_bytes: HashMap<(usize, u32), u64>,
}

impl LiveMemory {
    /// Only an allocation's own record is sure to name its heap.
    pub(crate) fn heap_of(&self, device: usize, record: &Memory) -> u32 {
        self.allocations.get(&(device, record.allocation)).map_or(record.heap, |&(heap, _)| heap)
    }

    /// The heap that `record` changes, if any, and what is live in it from then on.
    pub(crate) fn add(&mut self, device: usize, record: &Memory) -> Option<(u32, u64)> {
        let key = (device, record.allocation);
        let (heap, added, removed) = match MemoryAction::try_from(record.action).ok()? {
            MemoryAction::Allocate => {
                self.allocations.insert(key, (record.heap, record.bytes));
                (record.heap, record.bytes, 0)
            }
            MemoryAction::Free => {
                self.allocations.remove(&key).map(|(heap, bytes)| (heap, 0, bytes))?
            }
            MemoryAction::BindBuffer | MemoryAction::BindImage => return None,
        };
        let live_bytes = self.live_bytes.entry((device, heap)).or_default();
        *live_bytes = live_bytes.saturating_add(added).saturating_sub(removed);
        Some((heap, *live_bytes))
    }
}
