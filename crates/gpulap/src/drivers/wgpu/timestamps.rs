//! Timestamp queries, suballocated from a few large sets, as Metal allows a process only 32.

use std::ops::Range;
use std::sync::Arc;

use gpulap_trace::record::Untimed;
use parking_lot::Mutex;

use super::buffer::WgpuBuffer;
use super::commands::StepEncoder;
use super::gpu::Gpu;
use super::native;
use crate::drivers::NativeBuffer;
use crate::drivers::journal::Reading;
use crate::{ErrorKind, Memory};

const BLOCK_PAIRS: u32 = wgpu::QUERY_SET_MAX_QUERIES / 2;
const PAIR_BYTES: u64 = 16;

/// A block's results have two halves: those of wgpu's queries, and those of native lists.
const HALF_BYTES: u64 = BLOCK_PAIRS as u64 * PAIR_BYTES;

/// Queries are resolved to offsets that are multiples of 256 bytes.
const ALIGNMENT_PAIRS: u32 = (wgpu::QUERY_RESOLVE_BUFFER_ALIGNMENT / PAIR_BYTES) as u32;

/// A set of queries, and the host memory that their results go to.
struct QueryBlock {
    set: wgpu::QuerySet,
    results: WgpuBuffer,
}

/// Two queries in a row: a start and an end.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub set: &'a wgpu::QuerySet,
    pub first: u32,
    /// Where a native list writes its two timestamps instead.
    pub native_results: (&'a wgpu::Buffer, u64),
}

impl Pair<'_> {
    /// Writes both queries, since a query must be written before it is resolved.
    pub fn write_both(&self, encoder: &mut wgpu::CommandEncoder) {
        [0, 1].into_iter().for_each(|end| encoder.write_timestamp(self.set, self.first + end));
    }
}

/// Each block, with the number of its pairs that have been allocated since it was last idle.
#[derive(Default)]
pub(super) struct Timestamps(Mutex<Vec<(Arc<QueryBlock>, u32)>>);

/// The pairs of one submission, numbered from 0.
#[derive(Clone, Default)]
pub(super) struct Queries(Vec<(Arc<QueryBlock>, Range<u32>)>);

impl Timestamps {
    /// Allocates pairs of queries. The result has fewer than `pairs` if there is no room.
    pub fn allocate(&self, gpu: &Arc<Gpu>, pairs: usize) -> Queries {
        let mut blocks = self.0.lock();
        let mut queries = Queries::default();
        for (_, used) in blocks.iter_mut().filter(|(block, _)| Arc::strong_count(block) == 1) {
            *used = 0;
        }
        while queries.len() < pairs {
            let free = blocks.iter().position(|&(_, used)| used < BLOCK_PAIRS).or_else(|| {
                let block =
                    (blocks.len() < native::MAX_QUERY_SETS).then(|| QueryBlock::new(gpu))??;
                blocks.push((Arc::new(block), 0));
                Some(blocks.len() - 1)
            });
            let Some((block, used)) = free.map(|at| &mut blocks[at]) else { break };
            let end = (*used as usize + pairs - queries.len()).min(BLOCK_PAIRS as usize) as u32;
            queries.0.push((Arc::clone(block), *used..end));
            *used = end.next_multiple_of(ALIGNMENT_PAIRS);
        }
        queries
    }

    pub fn trim(&self) {
        self.0.lock().retain(|(block, _)| Arc::strong_count(block) > 1);
    }
}

impl QueryBlock {
    fn new(gpu: &Arc<Gpu>) -> Option<Self> {
        let ty = wgpu::QueryType::Timestamp;
        let count = 2 * BLOCK_PAIRS;
        let descriptor = wgpu::QuerySetDescriptor { label: Some("gpulap: times"), ty, count };
        let set = gpu
            .try_call("create queries", ErrorKind::Driver, |it| it.create_query_set(&descriptor));
        let results = WgpuBuffer::new(gpu, Memory::Readback, 2 * HALF_BYTES);
        Some(Self { set: set.ok()?, results: results.ok()? })
    }
}

impl Queries {
    pub fn len(&self) -> usize {
        self.0.iter().map(|(_, pairs)| pairs.len()).sum()
    }

    fn find(&self, mut number: usize) -> Option<(&QueryBlock, u32)> {
        self.0.iter().find_map(|(block, pairs)| {
            let found = pairs.clone().nth(number).map(|pair| (&**block, pair));
            number = number.saturating_sub(pairs.len());
            found
        })
    }

    pub fn pair(&self, number: usize) -> Option<Pair<'_>> {
        self.find(number).map(|(block, pair)| Pair {
            set: &block.set,
            first: 2 * pair,
            native_results: (&block.results.raw, HALF_BYTES + u64::from(pair) * PAIR_BYTES),
        })
    }

    /// Resolves the queries, all of which must have been written.
    pub fn resolve(&self, encoder: &mut StepEncoder) {
        for (block, pairs) in &self.0 {
            let queries = 2 * pairs.start..2 * pairs.end;
            let offset = u64::from(pairs.start) * PAIR_BYTES;
            encoder.raw().resolve_query_set(&block.set, queries, &block.results.raw, offset);
        }
    }

    /// Copies a pair's second timestamp to a buffer. The pair must have been resolved.
    pub fn copy_end(
        &self,
        number: usize,
        encoder: &mut StepEncoder,
        (target, at): &(wgpu::Buffer, u64),
    ) {
        if let Some((block, pair)) = self.find(number) {
            let offset = u64::from(pair) * PAIR_BYTES + 8;
            encoder.raw().copy_buffer_to_buffer(&block.results.raw, offset, target, *at, 8);
        }
    }

    pub fn results(&self) -> impl Iterator<Item = &wgpu::Buffer> {
        self.0.iter().map(|(block, _)| &block.results.raw)
    }

    /// # Safety
    ///
    /// The submission that resolved the queries has ended.
    pub unsafe fn read(&self, number: usize, is_native: bool) -> Reading {
        let (block, pair) = self.find(number).ok_or(Untimed::NoRoom)?;
        let results = block.results.mapping().ok_or(Untimed::NoRoom)?.cast::<[u64; 2]>();
        let pair = if is_native { BLOCK_PAIRS + pair } else { pair };
        // SAFETY: the pair is within the mapping, and the device is done with it.
        Ok(unsafe { results.add(pair as usize).read() })
    }
}
