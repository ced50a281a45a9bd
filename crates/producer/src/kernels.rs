//! Adds kernels to the recording, and decides which of their dispatches are timed.

use std::hash::Hash;

use foldhash::HashMap;
use gpulap_trace::record::{Kernel, Untimed};
use gpulap_trace::sampler::{Chosen, GridSize};
use parking_lot::Mutex;

use crate::Producer;

/// A table this large is emptied. A kernel that is then added again still makes one row in a report.
const MAX_KERNELS: usize = 1 << 16;

/// A kernel that is in the recording.
#[derive(Clone, Copy, Debug)]
pub struct KernelEntry {
    /// The kernel's number in the stream.
    pub index: u32,
    /// Whether the kernel matches `--kernel`.
    pub selected: bool,
}

impl Producer {
    /// Adds a kernel to the recording, and gives it the next number.
    pub fn add_kernel(&self, mut kernel: Kernel) -> KernelEntry {
        kernel.index = self.sink.numbers.kernel();
        self.sink.catalog(&kernel);
        KernelEntry { index: kernel.index, selected: self.selects(&kernel.name, kernel.ids()) }
    }

    /// Whether a kernel with this name and [these ids](Kernel::ids) matches `--kernel`.
    pub fn selects(&self, name: &[u8], ids: [u64; 2]) -> bool {
        ids.into_iter().any(|id| self.options.selects(&String::from_utf8_lossy(name), id))
    }

    /// Decides whether to time a dispatch. `groups` is `None` if the grid is in device memory.
    ///
    /// A dispatch in a reusable command buffer is never left out by sampling, because the decision
    /// would hold for every later execution too.
    #[inline]
    pub fn choose(
        &self,
        kernel: KernelEntry,
        groups: Option<[u32; 3]>,
        is_reusable: bool,
    ) -> Result<Chosen, Untimed> {
        if !kernel.selected {
            Err(Untimed::Filtered)
        } else if groups.is_some_and(|groups| groups.contains(&0)) {
            Err(Untimed::Empty)
        } else if is_reusable {
            Ok(Chosen::Always)
        } else {
            self.sampler.choose(kernel.index, GridSize::of(groups))
        }
    }
}

/// Remembers which kernels are in the recording, for an API that has no object to keep that in.
pub struct KernelTable<K>(Mutex<HashMap<K, KernelEntry>>);

impl<K> Default for KernelTable<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq> KernelTable<K> {
    /// Finds a kernel. If it is new, `describe` is called and its result added to the recording.
    pub fn entry(
        &self,
        producer: &Producer,
        key: K,
        describe: impl FnOnce() -> Kernel,
    ) -> KernelEntry {
        let mut entries = self.0.lock();
        if entries.len() >= MAX_KERNELS {
            entries.clear();
        }
        *entries.entry(key).or_insert_with(|| producer.add_kernel(describe()))
    }
}

#[cfg(test)]
mod tests {
    use gpulap_trace::options::Options;
    use gpulap_trace::write::Sink;

    use super::*;

    #[test]
    fn a_table_adds_each_kernel_once_and_stays_bounded() {
        let producer = Producer::new(Sink::discarding(), Options::default());
        let table = KernelTable::default();
        let index = |key: usize| table.entry(&producer, key, Kernel::default).index;
        assert_eq!([7, 9, 7].map(index), [0, 1, 0]);
        (0..2 * MAX_KERNELS).for_each(|key| _ = index(key));
        assert!(table.0.lock().len() <= MAX_KERNELS);
    }
}
