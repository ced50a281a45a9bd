//! Memory, pipelines and queries.

use std::ffi::CString;

use ash::vk;
use gpulap_support::Chained;

use crate::clock_kernels::{Code, address_of};
use crate::ffi::{Array, Out, new_handle};
use crate::queue::wait_until;
use crate::simulation::{Buffer, Queries, SIMULATION, Simulation, now};
use crate::{CONFIG, STATISTICS, complain};

pub extern "system" fn create_buffer(
    _: vk::Device,
    info: &vk::BufferCreateInfo,
    _allocator: usize,
    new: &mut vk::Buffer,
) -> vk::Result {
    *new = new_handle();
    SIMULATION.lock().buffers.insert(*new, Buffer { size: info.size, ..Buffer::default() });
    vk::Result::SUCCESS
}

pub extern "system" fn buffer_needs(
    _: usize,
    buffer: vk::Buffer,
    out: &mut vk::MemoryRequirements,
) {
    let size = SIMULATION.lock().buffers[&buffer].size;
    *out = vk::MemoryRequirements { size, alignment: 16, memory_type_bits: 1 };
}

pub extern "system" fn allocate(
    _: vk::Device,
    info: &vk::MemoryAllocateInfo,
    _allocator: usize,
    new: &mut vk::DeviceMemory,
) -> vk::Result {
    *new = new_handle();
    SIMULATION.lock().memory.insert(*new, vec![0; info.allocation_size as usize]);
    vk::Result::SUCCESS
}

pub extern "system" fn bind(
    _: usize,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    offset: u64,
) -> vk::Result {
    let mut device = SIMULATION.lock();
    let buffer = device.buffers.entry(buffer).or_default();
    (buffer.memory, buffer.offset) = (memory, offset);
    vk::Result::SUCCESS
}

pub extern "system" fn map(
    _: vk::Device,
    memory: vk::DeviceMemory,
    offset: u64,
    _size: u64,
    _: vk::MemoryMapFlags,
    out: &mut *mut u8,
) -> vk::Result {
    *out = SIMULATION.lock().memory.entry(memory).or_default()[offset as usize..].as_mut_ptr();
    vk::Result::SUCCESS
}

pub extern "system" fn allocate_sets(
    _: vk::Device,
    info: &vk::DescriptorSetAllocateInfo,
    out: Out<vk::DescriptorSet>,
) -> vk::Result {
    out.take(info.descriptor_set_count as usize).fill_with(new_handle);
    vk::Result::SUCCESS
}

pub extern "system" fn buffer_address(_: vk::Device, info: &vk::BufferDeviceAddressInfo) -> u64 {
    address_of(info.buffer)
}

pub extern "system" fn create_module(
    _: vk::Device,
    info: &vk::ShaderModuleCreateInfo,
    _allocator: usize,
    new: &mut vk::ShaderModule,
) -> vk::Result {
    *new = new_handle();
    let code = Code::of(Array(info.p_code).take(info.code_size as u32 / 4));
    SIMULATION.lock().modules.insert(*new, code);
    vk::Result::SUCCESS
}

/// A binary's key is its handle.
pub extern "system" fn binary_data(
    _: vk::Device,
    info: &Chained<u64>,
    key: &mut Chained<BinaryKey>,
) -> vk::Result {
    key.body.bytes = 8;
    key.body.key[..8].copy_from_slice(&info.body.to_ne_bytes());
    vk::Result::SUCCESS
}

/// The members of `VkPipelineBinaryKeyKHR`.
#[repr(C)]
pub struct BinaryKey {
    bytes: u32,
    key: [u8; 32],
}

pub extern "system" fn create_kernels(
    _: vk::Device,
    _: vk::PipelineCache,
    count: u32,
    infos: Array<vk::ComputePipelineCreateInfo>,
    _allocator: usize,
    out: Out<vk::Pipeline>,
) -> vk::Result {
    for (info, new) in infos.take(count).iter().zip(out.take(count as usize)) {
        *new = new_handle();
        if info.stage.module == vk::ShaderModule::null() && !info.flags.is_empty() {
            complain("a precompiled pipeline has other flags than it was compiled with");
        }
        let mut device = SIMULATION.lock();
        let code = device.modules.get(&info.stage.module).copied().unwrap_or_default();
        device.pipelines.insert(*new, (code, info.flags));
    }
    vk::Result::SUCCESS
}

pub extern "system" fn create_drawings(
    _: vk::Device,
    _: vk::PipelineCache,
    count: u32,
    _infos: usize,
    _allocator: usize,
    out: Out<vk::Pipeline>,
) -> vk::Result {
    out.take(count as usize).fill_with(new_handle);
    vk::Result::SUCCESS
}

pub extern "system" fn executables(
    _: vk::Device,
    _pipeline: usize,
    count: &mut u32,
    out: Out<vk::PipelineExecutablePropertiesKHR>,
) -> vk::Result {
    out.list(count, &[vk::ShaderStageFlags::COMPUTE], |to, &stages| to.stages = stages)
}

pub extern "system" fn statistics(
    _: vk::Device,
    info: &vk::PipelineExecutableInfoKHR,
    count: &mut u32,
    out: Out<vk::PipelineExecutableStatisticKHR>,
) -> vk::Result {
    let (_, flags) = SIMULATION.lock().pipelines[&info.pipeline];
    if !flags.contains(vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR) {
        complain("statistics of a pipeline that was built without capturing them");
    }
    out.list(count, &STATISTICS, |to, &(name, value)| {
        *to = (to.format(vk::PipelineExecutableStatisticFormatKHR::UINT64))
            .value(vk::PipelineExecutableStatisticValueKHR { u64: value })
            .name(&CString::new(name).unwrap_or_default())
            .unwrap_or_default();
    })
}

pub extern "system" fn reset_queries(_: vk::Device, pool: vk::QueryPool, first: u32, count: u32) {
    if !CONFIG.host_query_reset {
        complain("a reset from the host, which the device does not offer");
    }
    SIMULATION.lock().reset(Queries(pool, first..first + count));
}

pub extern "system" fn query_results(
    _: vk::Device,
    pool: vk::QueryPool,
    first: u32,
    count: u32,
    size: usize,
    out: Out<u8>,
    stride: u64,
    flags: vk::QueryResultFlags,
) -> vk::Result {
    let queries = Queries(pool, first..first + count);
    let out = out.take(size);
    let copy_out = |device: &Simulation| {
        let results = device.results(&queries, flags, now());
        for (index, Ok(bytes) | Err(bytes)) in results.iter().enumerate() {
            out[index * stride as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        results.iter().all(Result::is_ok)
    };
    let timeout_ns = if flags.contains(vk::QueryResultFlags::WAIT) { u64::MAX } else { 0 };
    wait_until(timeout_ns, vk::Result::NOT_READY, copy_out)
}
