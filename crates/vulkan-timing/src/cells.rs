//! The clock cells of one command buffer.

use std::sync::atomic::Ordering::Relaxed;

use ash::prelude::VkResult;
use gpulap_spirv::clock::{Slot, SlotShape};

use crate::commands::{Commands, Scope};
use crate::gpu::Gpu;
use crate::lease::Lease;
use crate::memory::{PAGE_BYTES, Page, Pages, Region};

/// Past this many pages a command buffer gets narrow slots, so that a very long one still fits.
const WIDE_PAGES: usize = (16 << 20) / PAGE_BYTES as usize;

/// Slots, numbered from 0. The harvest leaves their memory zero, as the next user needs it.
#[derive(Default)]
pub(crate) struct Cells {
    pages: Vec<UsedPage>,
    slots: Vec<Slot>,
}

struct UsedPage {
    page: Lease<Page>,
    bytes: u64,
    slots: usize,
}

impl Cells {
    /// A new slot and its number. If the slot has one for the grid, that has the next number.
    pub fn add(&mut self, gpu: &Gpu, source: &Pages, shape: SlotShape) -> VkResult<(u32, Slot)> {
        let shape = if self.pages.len() > WIDE_PAGES { shape.narrowed() } else { shape };
        let (used, offset) = reserve(&mut self.pages, gpu, source, shape.bytes())?;
        let (number, slot) = (self.slots.len(), shape.at(used.page.address + offset));
        self.slots.push(slot);
        self.slots.extend(slot.grid());
        used.slots += self.slots.len() - number;
        Ok((number as u32, slot))
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// Records moving what `other` holds into new cells of these, and returns its slots there.
    ///
    /// The caller places the barriers before and after.
    pub fn take_over(
        &mut self,
        commands: Commands<'_>,
        source: &Pages,
        other: &Self,
    ) -> VkResult<Vec<Slot>> {
        let (mut moved, mut copies) = (Vec::with_capacity(other.slots.len()), Vec::new());
        for from in &other.pages {
            let (to, offset) = reserve(&mut self.pages, commands.gpu, source, from.bytes)?;
            let (old, new) = (from.page.address, to.page.address + offset);
            let slots = &other.slots[moved.len()..][..from.slots];
            moved.extend(slots.iter().map(|slot| slot.moved(old, new)));
            copies.push((from.region(), to.page.region(offset, from.bytes)));
        }
        // Only now that all of it fits: half a copy would never be harvested.
        copies.iter().for_each(|&(from, to)| commands.copy(from, to));
        commands.barrier(Scope::TRANSFERS, Scope::TRANSFERS);
        copies.iter().for_each(|&(from, _)| commands.zero(from));
        Ok(moved)
    }

    /// The pages that may not be zero. They count as zero from now on: the caller makes them so.
    pub fn take_dirty(&self) -> impl Iterator<Item = Region> {
        let pages = self.pages.iter().map(|used| &used.page);
        let dirty =
            pages.filter(|page| page.dirty.load(Relaxed) && page.dirty.swap(false, Relaxed));
        dirty.map(|page| page.region(0, PAGE_BYTES))
    }

    /// Notes that the cells were not cleared, or will not be harvested.
    pub fn mark_dirty(&self) {
        self.pages.iter().for_each(|used| used.page.dirty.store(true, Relaxed));
    }
}

impl UsedPage {
    fn region(&self) -> Region {
        self.page.region(0, self.bytes)
    }
}

/// Room for `bytes` in the last page or a new one, and its offset there.
fn reserve<'a>(
    pages: &'a mut Vec<UsedPage>,
    gpu: &Gpu,
    source: &Pages,
    bytes: u64,
) -> VkResult<(&'a mut UsedPage, u64)> {
    if pages.last().is_none_or(|last| last.bytes + bytes > PAGE_BYTES) {
        pages.push(UsedPage { page: source.take(gpu)?, bytes: 0, slots: 0 });
    }
    let index = pages.len() - 1;
    let last = &mut pages[index];
    let offset = last.bytes;
    last.bytes += bytes;
    Ok((last, offset))
}
