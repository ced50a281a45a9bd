//! Host memory into which the device puts one submission's times.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use ash::prelude::VkResult;
use gpulap_spirv::clock::{Reading, Slot};
use smallvec::SmallVec;

use crate::commands::{Commands, Scope};
use crate::gpu::Gpu;
use crate::kernels::OwnKernel;
use crate::lease::Lease;
use crate::memory::{HOST_PAGE_BYTES, Page, Pages, Region, word};
use crate::queries::{Queries, QueryRange};

const READING_BYTES: u64 = size_of::<Reading>() as u64;
const RESULT_BYTES: u64 = size_of::<u64>() as u64;

/// In a table, the second word of an entry that the harvest has not written. No reading is this.
const UNWRITTEN: u64 = u64::MAX;

/// A run of words within one page of a [`Readback`].
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    page: usize,
    offset: u64,
    bytes: u64,
}

/// Where a sequence of words has been put, in order.
pub(crate) type Pieces = SmallVec<[Piece; 2]>;

#[derive(Default)]
pub(crate) struct Readback {
    pages: SmallVec<[Lease<Page>; 1]>,
    /// In the last page.
    used_bytes: u64,
}

impl Readback {
    /// Room for at least `least` bytes and at most `most`.
    fn reserve(&mut self, gpu: &Gpu, source: &Pages, least: u64, most: u64) -> VkResult<Piece> {
        let mut offset = self.used_bytes.next_multiple_of(READING_BYTES);
        if self.pages.is_empty() || offset + least > HOST_PAGE_BYTES {
            self.pages.push(source.take(gpu)?);
            offset = 0;
        }
        let bytes = most.min(HOST_PAGE_BYTES - offset);
        self.used_bytes = offset + bytes;
        Ok(Piece { page: self.pages.len() - 1, offset, bytes })
    }

    fn region(&self, piece: Piece) -> Region {
        self.pages[piece.page].region(piece.offset, piece.bytes)
    }

    fn words(&self, piece: Piece) -> &[AtomicU64] {
        &self.pages[piece.page].words[word(piece.offset)..word(piece.offset + piece.bytes)]
    }

    /// Makes the table with which the harvest kernel reduces `slots` to readings.
    pub fn table(&mut self, gpu: &Gpu, source: &Pages, mut slots: &[Slot]) -> VkResult<Pieces> {
        let mut pieces = Pieces::new();
        while !slots.is_empty() {
            let wanted = slots.len() as u64 * READING_BYTES;
            let piece = self.reserve(gpu, source, READING_BYTES, wanted)?;
            let (now, later) = slots.split_at((piece.bytes / READING_BYTES) as usize);
            for ([first, second], slot) in self.words(piece).as_chunks().0.iter().zip(now) {
                first.store(slot.handle(), Relaxed);
                second.store(UNWRITTEN, Relaxed);
            }
            pieces.push(piece);
            slots = later;
        }
        Ok(pieces)
    }

    /// Whether the harvest has replaced every word of the table that was made for `slots`.
    pub fn has_arrived(&self, table: &[Piece], slots: &[Slot]) -> bool {
        let entries = table.iter().flat_map(|&piece| self.words(piece).as_chunks().0);
        entries.zip(slots).all(|([first, second], slot)| {
            first.load(Acquire) != slot.handle() && second.load(Acquire) != UNWRITTEN
        })
    }

    /// Records the reduction of a [table](Self::table), after all kernels so far.
    ///
    /// The caller places the barrier that follows.
    pub fn harvest(&self, commands: Commands<'_>, kernel: OwnKernel, table: &[Piece]) {
        commands.barrier(Scope::KERNELS, Scope::KERNELS);
        commands.bind(kernel);
        for piece in table {
            commands.push_handle(kernel.input, self.pages[piece.page].address + piece.offset);
            commands.dispatch((piece.bytes / READING_BYTES) as u32);
        }
    }

    /// Records all that it takes for the host to read `slots`, or else nothing.
    pub fn harvest_alone(
        &mut self,
        commands: Commands<'_>,
        source: &Pages,
        kernel: OwnKernel,
        slots: &[Slot],
    ) -> VkResult<Pieces> {
        let table = self.table(commands.gpu, source, slots)?;
        self.harvest(commands, kernel, &table);
        commands.barrier(Scope::KERNELS, Scope::HOST);
        Ok(table)
    }

    /// Records a copy of the results of `queries`.
    pub fn copy_queries(
        &mut self,
        commands: Commands<'_>,
        source: &Pages,
        queries: &Queries,
    ) -> VkResult<Pieces> {
        let copy = |range: QueryRange| {
            let bytes = u64::from(range.count) * RESULT_BYTES;
            let piece = self.reserve(commands.gpu, source, bytes, bytes)?;
            commands.copy_queries(range, self.region(piece));
            Ok(piece)
        };
        queries.ranges().map(copy).collect()
    }

    /// Records a copy of regions of another readback.
    pub fn copy_regions(
        &mut self,
        commands: Commands<'_>,
        source: &Pages,
        regions: &[Region],
    ) -> VkResult<Pieces> {
        let copy = |&from: &Region| {
            let piece = self.reserve(commands.gpu, source, from.bytes, from.bytes)?;
            commands.copy(from, self.region(piece));
            Ok(piece)
        };
        regions.iter().map(copy).collect()
    }

    pub fn regions(&self, pieces: &[Piece]) -> Vec<Region> {
        pieces.iter().map(|&piece| self.region(piece)).collect()
    }

    /// The words that the device has written. Its submission must have finished.
    pub fn read(&self, pieces: &[Piece]) -> Vec<u64> {
        let mut words = Vec::with_capacity(pieces.iter().map(|piece| word(piece.bytes)).sum());
        for &piece in pieces {
            words.extend(self.words(piece).iter().map(|word| word.load(Relaxed)));
        }
        words
    }
}

/// The reading of the slot with this number, in what [`Readback::read`] gave for a harvest.
pub(crate) fn reading(words: &[u64], slot: u32) -> Option<Reading> {
    words.as_chunks().0.get(slot as usize).copied().map(Reading)
}
