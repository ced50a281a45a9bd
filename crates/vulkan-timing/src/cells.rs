//! The device memory in which one command buffer's kernels store their clock readings.
//!
//! Each dispatch has a *slot*, which is a few *cells* that its workgroups update atomically. The
//! cells lie 256 bytes apart, because atomics on neighbouring addresses queue up in a few slices of
//! the GPU's cache. That more than doubled the time of a large grid of short workgroups.

use std::sync::atomic::Ordering::Relaxed;

use ash::prelude::VkResult;
use gpulap_spirv::clock::{SHEET_BYTES, Sheet, Slot, SlotShape};
use smallvec::SmallVec;

use crate::commands::{Commands, Scope};
use crate::gpu::Gpu;
use crate::memory::{Page, Pages, Region};
use crate::pool::Pooled;

/// Past this many pages a command buffer gets narrow slots, so that a very long one still fits.
const WIDE_PAGES: usize = (16 << 20) / SHEET_BYTES as usize;

/// Room for this many is made at once, so that most command buffers allocate only once.
const USUAL_SLOTS: usize = 120;

/// Slots, numbered from 0. The resolve pass leaves their memory zeroed for the next use.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Cells {
    slots: Vec<Slot>,
    /// What is left of the last page.
    sheet: Option<Sheet>,
    /// Whether it has more than [`WIDE_PAGES`].
    is_crowded: bool,
    /// Each with the number of the first slot that was added after it.
    pages: SmallVec<[(Pooled<Page>, usize); 2]>,
}

impl Cells {
    /// Adds a slot, and returns it with its number. An indirect dispatch's grid takes the next
    /// number.
    #[inline(always)]
    pub fn add(&mut self, gpu: &Gpu, source: &Pages, shape: SlotShape) -> VkResult<(u32, Slot)> {
        let shape = if self.is_crowded { shape.narrowed() } else { shape };
        loop {
            if let Some(slot) = self.sheet.as_mut().and_then(|sheet| sheet.add(shape)) {
                let number = self.slots.len();
                self.slots.push(slot);
                if let Some(grid) = slot.grid() {
                    self.slots.push(grid);
                }
                return Ok((number as u32, slot));
            }
            self.add_sheet(gpu, source)?;
        }
    }

    #[cold]
    fn add_sheet(&mut self, gpu: &Gpu, source: &Pages) -> VkResult<()> {
        let page = source.take(gpu)?;
        self.sheet = Some(Sheet::at(page.address));
        self.pages.push((page, self.slots.len()));
        self.is_crowded = self.pages.len() > WIDE_PAGES;
        self.slots.reserve(USUAL_SLOTS.saturating_sub(self.slots.len()));
        Ok(())
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// Records commands that move `other`'s readings into new pages, and returns its slots there.
    ///
    /// The caller places the barriers before and after.
    pub fn move_from(
        &mut self,
        commands: Commands<'_>,
        source: &Pages,
        other: &Self,
    ) -> VkResult<Vec<Slot>> {
        // Take all pages first, because a partial copy would never be resolved.
        let copies = other.pages.iter().map(|_| source.take(commands.gpu));
        let copies: Vec<Pooled<Page>> = copies.collect::<VkResult<_>>()?;
        let mut moved = Vec::with_capacity(other.slots.len());
        let ends = other.pages.iter().skip(1).map(|(_, first)| *first).chain([other.slots.len()]);
        for (((from, first), end), to) in other.pages.iter().zip(ends).zip(copies) {
            commands.copy(whole(from), whole(&to));
            let slots = &other.slots[*first..end];
            moved.extend(slots.iter().map(|slot| slot.moved(from.address, to.address)));
            self.pages.push((to, self.slots.len()));
            self.sheet = None;
        }
        commands.barrier(Scope::TRANSFERS, Scope::TRANSFERS);
        other.pages.iter().for_each(|(from, _)| commands.zero(whole(from)));
        Ok(moved)
    }

    /// Returns the pages that may not be zero, and marks them clean. The caller must zero them.
    pub fn take_dirty(&self) -> impl Iterator<Item = Region> {
        let is_dirty = |page: &Page| page.dirty.load(Relaxed) && page.dirty.swap(false, Relaxed);
        self.pages.iter().filter(move |(page, _)| is_dirty(page)).map(|(page, _)| whole(page))
    }

    /// Notes that the cells were not cleared, or will not be resolved.
    pub fn mark_dirty(&self) {
        self.pages.iter().for_each(|(page, _)| page.dirty.store(true, Relaxed));
    }
}

fn whole(page: &Page) -> Region {
    page.region(0, SHEET_BYTES)
}
