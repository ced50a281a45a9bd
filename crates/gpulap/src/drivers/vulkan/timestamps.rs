//! The queries behind one command buffer's timestamps.

use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk;

use super::gpu::{Gpu, Owned};

const POOL_QUERIES: usize = 64;

#[derive(Default)]
pub(super) struct Timestamps {
    pools: Vec<Owned<vk::QueryPool>>,
    /// The buffer and offset that each query goes to.
    targets: Vec<(vk::Buffer, u64)>,
}

impl Timestamps {
    pub fn is_empty(&self) -> bool {
        self.targets.is_empty()
    }

    /// # Safety
    ///
    /// `commands` is being recorded for a compute queue that has timestamps.
    pub unsafe fn write(
        &mut self,
        gpu: &Arc<Gpu>,
        commands: vk::CommandBuffer,
        target: (vk::Buffer, u64),
    ) -> VkResult<()> {
        let number = self.targets.len();
        // SAFETY: the caller promises the commands. Each query is reset before its one use.
        unsafe {
            if number == self.pools.len() * POOL_QUERIES {
                let info = vk::QueryPoolCreateInfo::default()
                    .query_type(vk::QueryType::TIMESTAMP)
                    .query_count(POOL_QUERIES as u32);
                self.pools.push(gpu.make(|device| device.create_query_pool(&info, None))?);
            }
            let (pool, query) = self.query(number);
            if query == 0 {
                gpu.raw.cmd_reset_query_pool(commands, pool, 0, POOL_QUERIES as u32);
            }
            gpu.raw.cmd_write_timestamp(
                commands,
                vk::PipelineStageFlags::BOTTOM_OF_PIPE,
                pool,
                query,
            );
        }
        self.targets.push(target);
        Ok(())
    }

    /// Records a transfer that copies each timestamp to its target.
    ///
    /// # Safety
    ///
    /// `commands` is the command buffer that wrote the timestamps. Each target is 8 aligned bytes.
    pub unsafe fn copy(&self, device: &ash::Device, commands: vk::CommandBuffer) {
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        for (number, &(buffer, offset)) in self.targets.iter().enumerate() {
            let (pool, query) = self.query(number);
            // SAFETY: the caller upholds this function's contract.
            unsafe {
                device
                    .cmd_copy_query_pool_results(commands, pool, query, 1, buffer, offset, 8, flags)
            };
        }
    }

    /// Keeps one pool for the next commands.
    pub fn reset(&mut self) {
        self.pools.truncate(1);
        self.targets.clear();
    }

    fn query(&self, number: usize) -> (vk::QueryPool, u32) {
        (*self.pools[number / POOL_QUERIES], (number % POOL_QUERIES) as u32)
    }
}
