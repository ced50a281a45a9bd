//! Valid commands, in a form that no driver knows.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::{fmt, ops};

use foldhash::HashMap;

use crate::drivers::Work;
use crate::memory::Allocation;
use crate::{Access, Kernel, Result};

/// Up to this many buffers or kernels are searched one by one.
const FEW: usize = 8;

/// What a [`Range`] is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Resource {
    /// One of [`List::buffers`].
    Buffer(u32),
    Slot(u32),
    /// Device memory that each translation has for itself.
    Scratch,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Range {
    pub resource: Resource,
    pub access: Access,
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
    /// From the first range to the second.
    Copy,
    /// Its ranges are the kernel's parameters and then, without `groups`, its grid.
    Dispatch {
        kernel: u32,
        groups: Option<[u32; 3]>,
        at: usize,
        repeats: NonZeroU32,
        built_in: bool,
    },
    Timestamp,
    Barrier,
    /// One of [`List::labels`].
    BeginLabel(usize),
    EndLabel,
}

/// What a buffer must be to stand in a slot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SlotNeeds {
    pub bytes: u64,
    pub alignment: u64,
    /// A kernel takes its address.
    pub by_address: bool,
    /// A command refers to it in another way.
    pub by_handle: bool,
}

/// Each of some shared objects once, in the order of first use.
pub(crate) struct Distinct<T> {
    pub items: Vec<T>,
    first_keys: [usize; FEW],
    later: HashMap<usize, u32>,
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self { items: Vec::new(), first_keys: [0; FEW], later: HashMap::default() }
    }
}

impl<T> Distinct<T> {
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

pub(crate) struct List {
    pub id: u64,
    pub device_id: u64,
    pub name: Option<String>,
    pub work: Work,
    /// The dispatches that the caller has recorded, and not the runtime.
    pub own_dispatches: u64,
    pub buffers: Distinct<Arc<Allocation>>,
    pub kernels: Distinct<Kernel>,
    pub slots: Vec<SlotNeeds>,
    pub scratch_bytes: u64,
    pub labels: Vec<String>,
    /// Constants, and the data of updates.
    pub bytes: Vec<u8>,
    /// Each with the number of its ranges, which follow those of the one before.
    actions: Vec<(Action, u32)>,
    ranges: Vec<Range>,
}

impl List {
    pub fn new(device_id: u64) -> Self {
        Self {
            id: crate::unique_id(),
            device_id,
            name: None,
            work: Work::empty(),
            own_dispatches: 0,
            buffers: Distinct::default(),
            kernels: Distinct::default(),
            slots: Vec::new(),
            scratch_bytes: 0,
            labels: Vec::new(),
            bytes: Vec::new(),
            actions: Vec::new(),
            ranges: Vec::new(),
        }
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

    /// Notes how a resource is used, in case it is a slot.
    #[inline]
    pub fn require(&mut self, resource: Resource, alignment: u64, by_address: bool) {
        if let Resource::Slot(index) = resource {
            let needs = &mut self.slots[index as usize];
            needs.alignment = needs.alignment.max(alignment);
            needs.by_address |= by_address;
            needs.by_handle |= !by_address;
        }
    }

    /// Returns where the bytes are kept.
    #[inline]
    pub fn keep(&mut self, bytes: &[u8]) -> Result<usize> {
        let room = self.bytes.try_reserve(bytes.len());
        ensure!(room.is_ok(), OutOfMemory, "the host has no room for {} more bytes", bytes.len());
        self.bytes.extend_from_slice(bytes);
        Ok(self.bytes.len() - bytes.len())
    }

    pub fn kept(&self, at: usize, bytes: usize) -> &[u8] {
        &self.bytes[at..at + bytes]
    }

    /// New scratch memory, which is aligned for a binding.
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
