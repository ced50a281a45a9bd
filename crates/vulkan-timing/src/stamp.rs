//! Timestamps at the ends of a submission.
//!
//! If the host has reset a timestamp's query, its arrival proves that the work before it has ended.
//! That is far cheaper than a semaphore, which adds about 10 µs to a submit call on NVIDIA's driver.

use ash::prelude::VkResult;
use ash::vk;

use crate::commands::Commands;
use crate::gpu::Gpu;
use crate::pool::Pooled;
use crate::queries::Query;
use crate::{TimedQueue, Timer};

/// A command buffer that only writes a timestamp. It is recorded once, and submitted many times.
pub(crate) struct Stamp {
    pub query: Pooled<Query>,
    pub buffer: vk::CommandBuffer,
}

impl Timer {
    /// Whether a timestamp can prove the end of a submission on this family.
    pub(crate) fn stamps_prove_end(&self, family: u32) -> bool {
        let can_poll =
            self.gpu.enabled.host_query_reset && self.gpu.capabilities.can_poll_timestamps();
        can_poll && self.is_collected && self.timestamp_bits(family) > 0
    }

    /// Takes a stamp for one submission to a queue that has timestamps.
    pub(crate) fn take_stamp(&self, queue: &TimedQueue) -> VkResult<Pooled<Stamp>> {
        let gpu = &self.gpu;
        let stamp = queue.stamps.take(|| {
            let query = self.stamp_queries.take(gpu)?;
            let buffer = queue.record_for_reuse(gpu, |commands| {
                if !gpu.enabled.host_query_reset {
                    commands.reset_queries(query.range(1));
                }
                commands.timestamp(*query);
            })?;
            Ok([Stamp { query, buffer }])
        })?;
        reset(gpu, *stamp.query);
        Ok(stamp)
    }

    /// Ends a one-time command buffer with a timestamp that [proves](Self::stamps_prove_end) its end.
    pub(crate) fn write_stamp(&self, commands: Commands<'_>) -> VkResult<Pooled<Query>> {
        let query = self.stamp_queries.take(&self.gpu)?;
        reset(&self.gpu, *query);
        commands.timestamp(*query);
        Ok(query)
    }
}

fn reset(gpu: &Gpu, query: Query) {
    if gpu.enabled.host_query_reset {
        // SAFETY: the feature is enabled, and every command that wrote a free query has ended.
        unsafe { gpu.device.reset_query_pool(query.pool, query.index, 1) };
    }
}

/// The ticks of a timestamp that has been submitted, or `None` if the device has not got that far.
pub(crate) fn read(gpu: &Gpu, query: Query) -> VkResult<Option<u64>> {
    let mut ticks = [0];
    let flags = vk::QueryResultFlags::TYPE_64;
    // SAFETY: the query has been reset, and there is room for its result.
    match unsafe { gpu.device.get_query_pool_results(query.pool, query.index, &mut ticks, flags) } {
        Err(vk::Result::NOT_READY) => Ok(None),
        result => result.map(|()| Some(ticks[0])),
    }
}
