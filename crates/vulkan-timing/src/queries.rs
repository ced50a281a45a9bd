//! Timestamp and statistics queries, handed out in blocks.

use ash::prelude::VkResult;
use ash::vk;
use smallvec::SmallVec;

use crate::commands::Commands;
use crate::gpu::{Gpu, Owned};
use crate::pool::{Pool, Pooled};

const BLOCK_QUERIES: u32 = 64;
const POOL_QUERIES: u32 = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Query {
    pub pool: vk::QueryPool,
    pub index: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct QueryRange {
    pub pool: vk::QueryPool,
    pub first: u32,
    pub count: u32,
}

impl Query {
    /// The range that holds this query and the `count - 1` after it.
    pub fn range(self, count: u32) -> QueryRange {
        QueryRange { pool: self.pool, first: self.index, count }
    }
}

pub(crate) struct QueryBlocks {
    query_type: vk::QueryType,
    block_queries: u32,
    /// Each block's first query.
    pool: Pool<Query>,
}

impl QueryBlocks {
    /// The source of [`Queries`].
    pub fn new(query_type: vk::QueryType) -> Self {
        Self { query_type, block_queries: BLOCK_QUERIES, pool: Pool::default() }
    }

    /// A source whose blocks have one timestamp each.
    pub fn of_single_timestamps() -> Self {
        Self { block_queries: 1, ..Self::new(vk::QueryType::TIMESTAMP) }
    }

    pub fn take(&self, gpu: &Gpu) -> VkResult<Pooled<Query>> {
        self.pool.take(|| {
            let mut info = vk::QueryPoolCreateInfo::default()
                .query_type(self.query_type)
                .query_count(POOL_QUERIES);
            if self.query_type == vk::QueryType::PIPELINE_STATISTICS {
                info.pipeline_statistics =
                    vk::QueryPipelineStatisticFlags::COMPUTE_SHADER_INVOCATIONS;
            }
            // SAFETY: the device is live. Statistics are asked for only where they are enabled.
            let pool =
                gpu.own(unsafe { gpu.device.create_query_pool(&info, None) }, Owned::QueryPool)?;
            let firsts = (0..POOL_QUERIES).step_by(self.block_queries as usize);
            Ok(firsts.map(move |index| Query { pool, index }))
        })
    }
}

/// The queries of one command buffer, numbered from 0 in the order of their use.
#[derive(Default)]
pub(crate) struct Queries {
    blocks: SmallVec<[Pooled<Query>; 2]>,
    used: u32,
}

impl Queries {
    /// Makes sure that `count` more can be used. Returns whether that recorded a command.
    ///
    /// The host resets the queries of a command buffer that runs `once`, which costs the device
    /// nothing. Any other command buffer resets its own, and always before their use. If a reset
    /// could come last, a copy on another queue might wait for ever.
    pub fn reserve(
        &mut self,
        commands: Commands<'_>,
        source: &QueryBlocks,
        count: u32,
        once: bool,
    ) -> VkResult<bool> {
        debug_assert!(count <= BLOCK_QUERIES);
        if self.used + count <= self.blocks.len() as u32 * BLOCK_QUERIES {
            return Ok(false);
        }
        let gpu = commands.gpu;
        let block = source.take(gpu)?;
        let range = block.range(BLOCK_QUERIES);
        self.blocks.push(block);
        let by_host = once && gpu.enabled.host_query_reset;
        if by_host {
            // SAFETY: the feature is enabled, and a free block is in no pending command.
            unsafe { gpu.device.reset_query_pool(range.pool, range.first, range.count) };
        } else {
            commands.reset_queries(range);
        }
        Ok(!by_host)
    }

    /// The next [reserved](Self::reserve) query, and its number.
    pub fn next(&mut self) -> (u32, Query) {
        let number = self.used;
        let block = &self.blocks[(number / BLOCK_QUERIES) as usize];
        self.used += 1;
        (number, Query { pool: block.pool, index: block.index + number % BLOCK_QUERIES })
    }

    /// Writes a timestamp to the next reserved query, and returns its number.
    pub fn write_timestamp(&mut self, commands: Commands<'_>) -> u32 {
        let (number, query) = self.next();
        commands.timestamp(query);
        number
    }

    pub fn is_empty(&self) -> bool {
        self.used == 0
    }

    /// The used queries, in order.
    pub fn ranges(&self) -> impl Iterator<Item = QueryRange> {
        let starts = (0..self.used).step_by(BLOCK_QUERIES as usize);
        let used = |start: u32| (self.used - start).min(BLOCK_QUERIES);
        self.blocks.iter().zip(starts).map(move |(block, start)| block.range(used(start)))
    }

    /// Reads the results of a command buffer that has finished. One that is missing reads 0.
    pub fn read(&self, gpu: &Gpu) -> Vec<u64> {
        let mut results = vec![0; self.used as usize];
        for (range, part) in self.ranges().zip(results.chunks_mut(BLOCK_QUERIES as usize)) {
            let flags = vk::QueryResultFlags::TYPE_64;
            // SAFETY: the range is inside its pool and has been reset, and `part` is as long.
            // The driver leaves alone what it does not have, so its status adds nothing.
            let _ =
                unsafe { gpu.device.get_query_pool_results(range.pool, range.first, part, flags) };
        }
        results
    }
}
