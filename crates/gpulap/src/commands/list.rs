//! Validated commands, in a form that is independent of the driver.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::{fmt, ops};

use foldhash::HashMap;

use crate::drivers::{Descriptor, Work};
use crate::memory::Allocation;
use crate::{Access, Kernel, Result};

/// Up to this many buffers or kernels are searched linearly, and the rest are hashed.
const LINEAR_SEARCH_LIMIT: usize = 8;

/// The memory that a [`Range`] lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Resource {
    /// An index into [`List::buffers`].
    Buffer(u32),
    Slot(u32),
    /// Device memory that each translation allocates for itself.
    Scratch,
    /// A sampler or an empty binding, which has no memory.
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Range {
    pub resource: Resource,
    pub access: Access,
    /// For anything but a buffer, its position in [`List::descriptors`], counted from 1.
    pub descriptor: Option<NonZeroU32>,
    pub offset: u64,
    pub bytes: u64,
}

/// What a command does with its ranges. `at` is a position in [`List::bytes`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Fill([u8; 4]),
    Update {
        at: usize,
    },
    /// Copies the first range to the second.
    Copy,
    /// Copies a buffer's range to an image's, or the reverse. With one range, it prepares that image.
    TransferImage,
    /// The ranges are the kernel's parameters, followed by the grid if `groups` is `None`.
    Dispatch {
        kernel: u32,
        groups: Option<[u32; 3]>,
        at: usize,
        repeats: NonZeroU32,
        built_in: bool,
    },
    Timestamp,
    Barrier,
    /// An index into [`List::labels`].
    BeginLabel(usize),
    EndLabel,
}

/// The requirements on the buffer that is bound to a slot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SlotRequirements {
    pub bytes: u64,
    pub alignment: u64,
    /// Whether a kernel takes the buffer's address.
    pub by_address: bool,
    /// Whether a command refers to the buffer by its handle.
    pub by_handle: bool,
}

/// A list of shared objects without duplicates, in the order of first use.
pub(crate) struct UniqueList<T> {
    pub items: Vec<T>,
    first_keys: [usize; LINEAR_SEARCH_LIMIT],
    later: HashMap<usize, u32>,
}

impl<T> Default for UniqueList<T> {
    fn default() -> Self {
        Self { items: Vec::new(), first_keys: [0; LINEAR_SEARCH_LIMIT], later: HashMap::default() }
    }
}

impl<T> UniqueList<T> {
    /// `key` is the object's address.
    #[inline]
    pub fn find(&self, key: usize) -> Option<u32> {
        let first = self.first_keys.iter().position(|&known| known == key);
        first.map(|position| position as u32).or_else(|| self.later.get(&key).copied())
    }

    #[inline]
    pub fn add(&mut self, key: usize, item: impl FnOnce() -> T) -> u32 {
        self.find(key).unwrap_or_else(|| {
            let position = self.items.len();
            self.items.push(item());
            match self.first_keys.get_mut(position) {
                Some(known) => *known = key,
                None => drop(self.later.insert(key, position as u32)),
            }
            position as u32
        })
    }
}

#[derive(Default)]
pub(crate) struct List {
    pub id: u64,
    pub device_id: u64,
    pub name: Option<String>,
    pub work: Work,
    /// The number of dispatches that the caller recorded. Built-in kernels do not count.
    pub own_dispatches: u64,
    pub buffers: UniqueList<Arc<Allocation>>,
    pub kernels: UniqueList<Kernel>,
    pub slots: Vec<SlotRequirements>,
    pub scratch_bytes: u64,
    pub labels: Vec<String>,
    pub descriptors: Vec<Descriptor>,
    /// Constants, and the data of updates.
    pub bytes: Vec<u8>,
    /// Each action with its number of ranges, which are stored consecutively in `ranges`.
    actions: Vec<(Action, u32)>,
    ranges: Vec<Range>,
}

impl List {
    pub fn new(device_id: u64) -> Self {
        Self { id: crate::unique_id(), device_id, ..Self::default() }
    }

    #[inline]
    pub fn push(&mut self, action: Action, ranges: &[Range]) {
        self.actions.push((action, ranges.len() as u32));
        self.ranges.extend_from_slice(ranges);
    }

    #[inline]
    pub fn resource(&mut self, allocation: &Arc<Allocation>) -> Resource {
        Resource::Buffer(
            self.buffers.add(Arc::as_ptr(allocation).addr(), || Arc::clone(allocation)),
        )
    }

    /// What a range is instead of a buffer.
    pub fn descriptor(&self, range: &Range) -> Option<&Descriptor> {
        range.descriptor.map(|number| &self.descriptors[number.get() as usize - 1])
    }

    /// Adds to the requirements of a resource, if it is a slot.
    #[inline]
    pub fn require(&mut self, resource: Resource, alignment: u64, by_address: bool) {
        if let Resource::Slot(index) = resource {
            let needs = &mut self.slots[index as usize];
            needs.alignment = needs.alignment.max(alignment);
            needs.by_address |= by_address;
            needs.by_handle |= !by_address;
        }
    }

    /// Appends to [`Self::bytes`], and returns the position of the first new byte.
    #[inline]
    pub fn store(&mut self, bytes: &[u8]) -> Result<usize> {
        let room = self.bytes.try_reserve(bytes.len());
        ensure!(room.is_ok(), OutOfMemory, "the host has no room for {} more bytes", bytes.len());
        self.bytes.extend_from_slice(bytes);
        Ok(self.bytes.len() - bytes.len())
    }

    pub fn stored(&self, at: usize, bytes: usize) -> &[u8] {
        &self.bytes[at..at + bytes]
    }

    /// Reserves scratch memory that is aligned for a binding.
    pub fn scratch(&mut self, bytes: u64, alignment: u64) -> ops::Range<u64> {
        let start = self.scratch_bytes.next_multiple_of(alignment.max(4));
        self.scratch_bytes = start + bytes.next_multiple_of(4);
        start..start + bytes
    }

    pub fn commands(&self) -> impl Iterator<Item = (Action, &[Range])> {
        let mut rest = &self.ranges[..];
        self.actions.iter().map(move |&(action, count)| {
            let ranges;
            (ranges, rest) = rest.split_at(count as usize);
            (action, ranges)
        })
    }

    /// The position in [`Self::kernels`] of each dispatch's kernel.
    pub fn dispatched(&self) -> impl Iterator<Item = usize> {
        self.actions.iter().filter_map(|(action, _)| match action {
            Action::Dispatch { kernel, .. } => Some(*kernel as usize),
            _ => None,
        })
    }

    pub fn len(&self) -> usize {
        self.actions.len()
    }
}

impl fmt::Debug for List {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(formatter, "{name:?}, ")?;
        }
        write!(formatter, "{} commands, {} slots", self.len(), self.slots.len())
    }
}
