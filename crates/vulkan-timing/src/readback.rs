//! Mapped memory, into which the device writes one submission's times.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use ash::prelude::VkResult;
use gpulap_spirv::clock::{Reading, Slot};
use smallvec::SmallVec;

use crate::commands::{Commands, Scope};
use crate::gpu::Gpu;
use crate::kernels::OwnKernel;
use crate::memory::{HOST_PAGE_BYTES, Page, Pages, Region, word};
use crate::pool::Pooled;
use crate::queries::{Queries, QueryRange};

const READING_BYTES: u64 = size_of::<Reading>() as u64;
const RESULT_BYTES: u64 = size_of::<u64>() as u64;

/// Marks the second word of a table entry that has not been resolved. No reading has this value.
const UNWRITTEN: u64 = u64::MAX;

/// A run of words within one page of a [`Readback`].
#[derive(Clone, Copy)]
pub(crate) struct PageRange {
    page: usize,
    offset: u64,
    bytes: u64,
}

/// Where a sequence of words has been put, in order.
pub(crate) type PageRanges = SmallVec<[PageRange; 2]>;

#[derive(Default)]
pub(crate) struct Readback {
    pages: SmallVec<[Pooled<Page>; 1]>,
    /// How much of the last page is used.
    used_bytes: u64,
}

impl Readback {
    /// Reserves at least `least` bytes and at most `most`.
    fn reserve(&mut self, gpu: &Gpu, source: &Pages, least: u64, most: u64) -> VkResult<PageRange> {
        let mut offset = self.used_bytes.next_multiple_of(READING_BYTES);
        if self.pages.is_empty() || offset + least > HOST_PAGE_BYTES {
            self.pages.push(source.take(gpu)?);
            offset = 0;
        }
        let bytes = most.min(HOST_PAGE_BYTES - offset);
        self.used_bytes = offset + bytes;
        Ok(PageRange { page: self.pages.len() - 1, offset, bytes })
    }

    fn region(&self, range: PageRange) -> Region {
        self.pages[range.page].region(range.offset, range.bytes)
    }

    fn words(&self, range: PageRange) -> &[AtomicU64] {
        &self.pages[range.page].words[word(range.offset)..word(range.offset + range.bytes)]
    }

    /// Builds the table of slot handles, which the resolve kernel replaces with their readings.
    pub fn table(&mut self, gpu: &Gpu, source: &Pages, mut slots: &[Slot]) -> VkResult<PageRanges> {
        let mut ranges = PageRanges::new();
        while !slots.is_empty() {
            let wanted = slots.len() as u64 * READING_BYTES;
            let range = self.reserve(gpu, source, READING_BYTES, wanted)?;
            let (now, later) = slots.split_at((range.bytes / READING_BYTES) as usize);
            for ([first, second], slot) in self.words(range).as_chunks().0.iter().zip(now) {
                first.store(slot.handle(), Relaxed);
                second.store(UNWRITTEN, Relaxed);
            }
            ranges.push(range);
            slots = later;
        }
        Ok(ranges)
    }

    /// Whether the resolve pass has replaced every word of the table that was made for `slots`.
    pub fn has_arrived(&self, table: &[PageRange], slots: &[Slot]) -> bool {
        let entries = table.iter().flat_map(|&range| self.words(range).as_chunks().0);
        entries.zip(slots).all(|([first, second], slot)| {
            first.load(Acquire) != slot.handle() && second.load(Acquire) != UNWRITTEN
        })
    }

    /// Records the reduction of a [table](Self::table), after all kernels so far.
    ///
    /// The caller places the barrier that follows.
    pub fn resolve(&self, commands: Commands<'_>, kernel: OwnKernel, table: &[PageRange]) {
        commands.resolve(kernel, self.parts(table));
    }

    /// The address and the number of entries of each part of a [table](Self::table).
    pub fn parts(&self, table: &[PageRange]) -> impl Iterator<Item = (u64, u32)> {
        table.iter().map(|&range| (self.address(range), (range.bytes / READING_BYTES) as u32))
    }

    fn address(&self, range: PageRange) -> u64 {
        self.pages[range.page].address + range.offset
    }

    /// Makes sure that the next [`Self::store`] succeeds.
    pub fn make_room(&mut self, gpu: &Gpu, source: &Pages) -> VkResult<()> {
        self.reserve(gpu, source, size_of::<[u64; 2]>() as u64, 0).map(drop)
    }

    /// Stores words for a kernel to read, and returns their address.
    pub fn store(&mut self, gpu: &Gpu, source: &Pages, values: [u64; 2]) -> VkResult<u64> {
        let bytes = size_of_val(&values) as u64;
        let range = self.reserve(gpu, source, bytes, bytes)?;
        self.words(range).iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
        Ok(self.address(range))
    }

    /// Records the resolve pass and the barrier that let the host read `slots`. On failure it
    /// records nothing.
    pub fn resolve_for_host(
        &mut self,
        commands: Commands<'_>,
        source: &Pages,
        kernel: OwnKernel,
        slots: &[Slot],
    ) -> VkResult<PageRanges> {
        let table = self.table(commands.gpu, source, slots)?;
        self.resolve(commands, kernel, &table);
        commands.barrier(Scope::KERNELS, Scope::HOST);
        Ok(table)
    }

    /// Records a copy of the results of `queries`.
    pub fn copy_queries(
        &mut self,
        commands: Commands<'_>,
        source: &Pages,
        queries: impl IntoIterator<Item = QueryRange>,
    ) -> VkResult<PageRanges> {
        let copy = |used: QueryRange| {
            let bytes = u64::from(used.count) * RESULT_BYTES;
            let range = self.reserve(commands.gpu, source, bytes, bytes)?;
            commands.copy_queries(used, self.region(range));
            Ok(range)
        };
        queries.into_iter().map(copy).collect()
    }

    /// Records a copy of regions of another readback.
    pub fn copy_regions(
        &mut self,
        commands: Commands<'_>,
        source: &Pages,
        regions: &[Region],
    ) -> VkResult<PageRanges> {
        let copy = |&from: &Region| {
            let range = self.reserve(commands.gpu, source, from.bytes, from.bytes)?;
            commands.copy(from, self.region(range));
            Ok(range)
        };
        regions.iter().map(copy).collect()
    }

    pub fn regions(&self, ranges: &[PageRange]) -> Vec<Region> {
        ranges.iter().map(|&range| self.region(range)).collect()
    }

    /// The words that the device has written. Its submission must have finished.
    pub fn read(&self, ranges: &[PageRange]) -> Vec<u64> {
        let mut words = Vec::with_capacity(ranges.iter().map(|range| word(range.bytes)).sum());
        for &range in ranges {
            words.extend(self.words(range).iter().map(|word| word.load(Relaxed)));
        }
        words
    }

    /// The results of finished queries: from their copy if there is one, and else from the driver.
    pub fn results(&self, gpu: &Gpu, copy: &[PageRange], queries: &Queries) -> Vec<u64> {
        if copy.is_empty() { queries.read(gpu) } else { self.read(copy) }
    }
}

/// The reading of the slot with this number, in the words that [`Readback::read`] returned.
pub(crate) fn reading(words: &[u64], slot: u32) -> Option<Reading> {
    words.as_chunks().0.get(slot as usize).copied().map(Reading)
}
