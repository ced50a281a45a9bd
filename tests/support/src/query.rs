//! A program's own queries.

use anyhow::Result;
use ash::vk;

use crate::commands::command;
use crate::owned::Owned;
use crate::{Commands, Gpu};

/// A query pool with one number for each query.
pub struct Queries<'g> {
    pool: Owned<'g, vk::QueryPool>,
    count: u32,
}

impl Gpu {
    /// A pool of timestamps.
    pub fn timestamps(&self, count: u32) -> Result<Queries<'_>> {
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP);
        self.queries(info.query_count(count))
    }

    /// One count of invocations. Needs [`PipelineStatistics`](crate::Need::PipelineStatistics).
    pub fn invocation_counter(&self) -> Result<Queries<'_>> {
        let info = vk::QueryPoolCreateInfo::default()
            .query_type(vk::QueryType::PIPELINE_STATISTICS)
            .pipeline_statistics(vk::QueryPipelineStatisticFlags::COMPUTE_SHADER_INVOCATIONS);
        self.queries(info.query_count(1))
    }

    fn queries(&self, info: vk::QueryPoolCreateInfo) -> Result<Queries<'_>> {
        // SAFETY: the device is live.
        let pool = unsafe { self.device.create_query_pool(&info, None) }?;
        let pool = self.own(pool, ash::Device::destroy_query_pool);
        Ok(Queries { pool, count: info.query_count })
    }
}

impl Queries<'_> {
    /// Waits for every result.
    pub fn read(&self) -> Result<Vec<u64>> {
        let mut results = vec![0; self.count as usize];
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        // SAFETY: the pool is live, and has one result for each element.
        unsafe { self.pool.gpu.device.get_query_pool_results(*self.pool, 0, &mut results, flags) }?;
        Ok(results)
    }
}

impl Commands<'_> {
    /// Makes a pool's queries usable.
    pub fn reset_queries(&self, queries: &Queries) -> &Self {
        command!(self.cmd_reset_query_pool(*queries.pool, 0, queries.count))
    }

    /// Notes when everything before it has ended.
    pub fn timestamp(&self, queries: &Queries, index: u32) -> &Self {
        let stage = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
        command!(self.cmd_write_timestamp(stage, *queries.pool, index))
    }

    /// Starts counting invocations.
    pub fn begin_counting(&self, counter: &Queries) -> &Self {
        command!(self.cmd_begin_query(*counter.pool, 0, vk::QueryControlFlags::empty()))
    }

    /// Stops counting them.
    pub fn end_counting(&self, counter: &Queries) -> &Self {
        command!(self.cmd_end_query(*counter.pool, 0))
    }
}
