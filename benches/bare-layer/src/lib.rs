//! The minimum cost of any profiler that uses timestamps: a Vulkan layer that writes one after each
//! dispatch and never reads it.
//!
//! It serves the benchmarks' programs only. They enable `hostQueryReset`, and submit each command
//! buffer once.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ash::prelude::VkResult;
use ash::vk::{self, Handle};
use gpulap_tiny_layer::{Interface, Layer, below};

/// Far more than the programs have in flight, so a query has completed before it is reused.
const QUERIES: u32 = 1 << 16;
const RESET_AT_ONCE: u32 = 1 << 10;

static POOL: AtomicU64 = AtomicU64::new(0);
static WRITTEN: AtomicU32 = AtomicU32::new(0);

struct BareTimestamps;

// SAFETY: each function has the type that goes with its name.
unsafe impl Layer for BareTimestamps {
    fn hook(name: &[u8]) -> Option<*const ()> {
        match name {
            b"vkCmdDispatch" => Some(dispatch as _),
            b"vkDestroyDevice" => Some(destroy_device as _),
            _ => None,
        }
    }

    fn open(device: &ash::Device) -> VkResult<()> {
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP);
        // SAFETY: the device is live.
        let pool = unsafe { device.create_query_pool(&info.query_count(QUERIES), None) }?;
        POOL.store(pool.as_raw(), Relaxed);
        Ok(())
    }
}

#[unsafe(export_name = "vkNegotiateLoaderLayerInterfaceVersion")]
extern "system" fn negotiate(interface: &mut Interface) -> vk::Result {
    interface.offer::<BareTimestamps>()
}

unsafe extern "system" fn dispatch(commands: vk::CommandBuffer, x: u32, y: u32, z: u32) {
    let count = WRITTEN.fetch_add(1, Relaxed);
    if count == 0 {
        // The loader skips a layer that fails to load, so the benchmark looks for this line.
        eprintln!("bare layer: writing timestamps");
    }
    let device = below();
    let pool = vk::QueryPool::from_raw(POOL.load(Relaxed));
    let query = count % QUERIES;
    // SAFETY: the command buffer is recording, and the queries' last use ended long ago.
    unsafe {
        if query.is_multiple_of(RESET_AT_ONCE) {
            device.reset_query_pool(pool, query, RESET_AT_ONCE);
        }
        device.cmd_dispatch(commands, x, y, z);
        device.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, pool, query);
    }
}

unsafe extern "system" fn destroy_device(
    _: vk::Device,
    allocator: Option<&vk::AllocationCallbacks>,
) {
    // SAFETY: a device is idle when it is destroyed.
    unsafe {
        below().destroy_query_pool(vk::QueryPool::from_raw(POOL.load(Relaxed)), None);
        below().destroy_device(allocator);
    }
}
