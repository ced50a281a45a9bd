//! Binds a command list to the buffers of one execution.

use std::sync::Arc;

use smallvec::SmallVec;

use super::list::{SlotRequirements, UniqueList};
use super::{Action, List, Range, Resource};
use crate::drivers::Span;
use crate::memory::Allocation;
use crate::{Buffer, Result};

/// A list with its slots resolved. Buffers are numbered: the list's, the table's, then scratch.
pub(super) struct BoundList<'a> {
    pub list: &'a Arc<List>,
    /// The binding table's allocations that the list does not already refer to.
    others: UniqueList<&'a Arc<Allocation>>,
    /// For each slot, the number of its buffer and the offset in that buffer.
    pub slots: SmallVec<[(usize, u64); 8]>,
    /// Whether a slot overlaps another slot, or may overlap one of the list's own buffers.
    pub aliased: bool,
}

impl<'a> BoundList<'a> {
    pub fn new(list: &'a Arc<List>, table: &[&'a Buffer]) -> Result<Self> {
        ensure!(
            table.len() == list.slots.len(),
            InvalidArgument,
            "the commands have {} slots, and the binding table has {} buffers",
            list.slots.len(),
            table.len()
        );
        let mut bound =
            Self { list, others: UniqueList::default(), slots: SmallVec::new(), aliased: false };
        for (index, (buffer, needs)) in table.iter().zip(&list.slots).enumerate() {
            check_fit(buffer, needs, list.device_id)
                .map_err(|it| it.about(format_args!("slot {index}")))?;
            let key = Arc::as_ptr(&buffer.allocation).addr();
            let own = list.buffers.find(key);
            bound.aliased |= own.is_some();
            let other =
                || list.buffers.items.len() as u32 + bound.others.add(key, || &buffer.allocation);
            bound.slots.push((own.unwrap_or_else(other) as usize, buffer.offset));
        }
        bound.aliased |= bound.others.items.len() < table.len() && bound.slots_overlap();
        if bound.aliased {
            bound.check_copies()?;
        }
        Ok(bound)
    }

    /// Returns the allocations in the order of their numbers, without scratch memory.
    pub fn allocations(&self) -> impl Iterator<Item = &'a Arc<Allocation>> {
        self.list.buffers.items.iter().chain(self.others.items.iter().copied())
    }

    #[inline]
    pub fn span(&self, range: &Range) -> Span {
        let (buffer, base) = match range.resource {
            Resource::Buffer(number) => (number as usize, 0),
            Resource::Slot(index) => self.slots[index as usize],
            Resource::Scratch => (self.list.buffers.items.len() + self.others.items.len(), 0),
            Resource::Nothing => return Span::NOTHING,
        };
        Span { buffer, offset: base + range.offset, bytes: range.bytes }
    }

    fn slots_overlap(&self) -> bool {
        let extent = |(&(buffer, start), needs): (_, &SlotRequirements)| {
            (buffer, start, start + needs.bytes)
        };
        let mut extents: Vec<_> = self.slots.iter().zip(&self.list.slots).map(extent).collect();
        extents.retain(|(_, start, end)| start < end);
        extents.sort_unstable();
        extents.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[1].1 < pair[0].2)
    }

    fn check_copies(&self) -> Result<()> {
        for (position, command) in self.list.commands().enumerate() {
            if let (Action::Copy, [source, target]) = command {
                let source = self.span(source);
                let target = self.span(target);
                ensure!(
                    source.buffer != target.buffer
                        || source.offset.abs_diff(target.offset) >= source.bytes,
                    InvalidArgument,
                    "with this binding table, command {position} copies {} bytes from {} to {} \
                     within one buffer, and they overlap",
                    source.bytes,
                    source.offset,
                    target.offset
                );
            }
        }
        Ok(())
    }
}

fn check_fit(buffer: &Buffer, needs: &SlotRequirements, device_id: u64) -> Result<()> {
    let SlotRequirements { bytes, alignment, by_address, .. } = *needs;
    buffer.ensure_on(device_id)?;
    ensure!(
        buffer.bytes() >= bytes,
        InvalidArgument,
        "{buffer:?} is too small; it needs {bytes} bytes"
    );
    let is_aligned = buffer.offset.is_multiple_of(alignment);
    ensure!(is_aligned, InvalidArgument, "{buffer:?} must begin at a multiple of {alignment}");
    ensure!(
        !by_address || buffer.allocation.address != 0,
        Unsupported,
        "{buffer:?} has no address"
    );
    Ok(())
}
