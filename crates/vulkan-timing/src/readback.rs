//! Host memory into which the device puts one submission's times.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ash::prelude::VkResult;
use gpulap_spirv::clock::{Reading, Slot};
use smallvec::SmallVec;

use crate::commands::Commands;
use crate::gpu::Gpu;
use crate::kernels::OwnKernel;
use crate::lease::Lease;
use crate::memory::{PAGE_BYTES, Page, Pages, Region, word};
use crate::queries::Queries;

const READING_BYTES: u64 = size_of::<Reading>() as u64;
const RESULT_BYTES: u64 = size_of::<u64>() as u64;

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
        if self.pages.is_empty() || offset + least > PAGE_BYTES {
            self.pages.push(source.take(gpu)?);
            offset = 0;
        }
        let bytes = most.min(PAGE_BYTES - offset);
        self.used_bytes = offset + bytes;
        Ok(Piece { page: self.pages.len() - 1, offset, bytes })
    }

    fn region(&self, piece: Piece) -> Region {
        self.pages[piece.page].region(piece.offset, piece.bytes)
    }

    fn words(&self, piece: Piece) -> &[AtomicU64] {
        &self.pages[piece.page].words[word(piece.offset)..word(piece.offset + piece.bytes)]
    }

    /// Records the reduction of `slots` to readings. The `harvest` kernel must be bound.
    pub fn harvest(
        &mut self,
        commands: Commands<'_>,
        source: &Pages,
        harvest: OwnKernel,
        mut slots: &[Slot],
    ) -> VkResult<Pieces> {
        let mut pieces = Pieces::new();
        while !slots.is_empty() {
            let wanted = slots.len() as u64 * READING_BYTES;
            let piece = self.reserve(commands.gpu, source, READING_BYTES, wanted)?;
            let (now, later) = slots.split_at((piece.bytes / READING_BYTES) as usize);
            for ([entry, _], slot) in self.words(piece).as_chunks().0.iter().zip(now) {
                entry.store(slot.handle(), Relaxed);
            }
            commands.push_handle(harvest.input, self.pages[piece.page].address + piece.offset);
            commands.dispatch(now.len() as u32);
            pieces.push(piece);
            slots = later;
        }
        Ok(pieces)
    }

    /// Records a copy of the results of `queries`.
    pub fn copy_queries(
        &mut self,
        commands: Commands<'_>,
        source: &Pages,
        queries: &Queries,
    ) -> VkResult<Pieces> {
        let copy = |range: crate::queries::QueryRange| {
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
