//! What the device says of itself.

use std::ffi::CStr;
use std::sync::LazyLock;

use ash::{ext, khr, vk};
use gpulap_support::UnknownStructure;

use crate::ffi::{Array, Chain, Out, new_dispatchable};
use crate::simulation::now;
use crate::{CONFIG, Driver, ShaderClock};

/// No vendor has this number.
const VENDOR: u32 = 0x1_0fff;

pub fn queue_families() -> [vk::QueueFamilyProperties; 3] {
    use vk::QueueFlags as Can;
    let family = |queue_flags, queue_count, timestamp_valid_bits| vk::QueueFamilyProperties {
        queue_flags,
        queue_count,
        timestamp_valid_bits,
        ..Default::default()
    };
    [
        family(Can::GRAPHICS | Can::COMPUTE | Can::TRANSFER, 2, CONFIG.timestamp_bits),
        family(Can::COMPUTE | Can::TRANSFER, 1, 0),
        family(Can::TRANSFER, 1, CONFIG.timestamp_bits),
    ]
}

fn has_shader_clock() -> bool {
    CONFIG.shader_clock != ShaderClock::Absent
}

fn offered_extensions() -> Vec<&'static CStr> {
    let mut names = vec![khr::pipeline_executable_properties::NAME];
    names.extend(CONFIG.calibration_error_ns.map(|_| ext::calibrated_timestamps::NAME));
    names.extend(has_shader_clock().then_some(khr::shader_clock::NAME));
    names.extend(CONFIG.extensions.iter().map(|name| name.as_c_str()));
    names
}

pub extern "system" fn create_instance(_: usize, _: usize, new: &mut vk::Instance) -> vk::Result {
    *new = new_dispatchable();
    vk::Result::SUCCESS
}

pub extern "system" fn version(version: &mut u32) -> vk::Result {
    *version = vk::API_VERSION_1_3;
    vk::Result::SUCCESS
}

pub extern "system" fn instance_extensions(_: usize, count: &mut u32, _: usize) -> vk::Result {
    *count = 0;
    vk::Result::SUCCESS
}

pub extern "system" fn devices(
    _: usize,
    count: &mut u32,
    out: Out<vk::PhysicalDevice>,
) -> vk::Result {
    static DEVICE: LazyLock<vk::PhysicalDevice> = LazyLock::new(new_dispatchable);
    out.list(count, &[*DEVICE], Clone::clone_from)
}

pub extern "system" fn extensions(
    _: vk::PhysicalDevice,
    _layer: usize,
    count: &mut u32,
    out: Out<vk::ExtensionProperties>,
) -> vk::Result {
    out.list(count, &offered_extensions(), |to, name| {
        *to = vk::ExtensionProperties::default().extension_name(name).unwrap_or_default();
    })
}

pub extern "system" fn properties(_: usize, out: &mut vk::PhysicalDeviceProperties) {
    let limits = vk::PhysicalDeviceLimits::default()
        .max_push_constants_size(128)
        .non_coherent_atom_size(64)
        .timestamp_period(CONFIG.tick_ns);
    *out = vk::PhysicalDeviceProperties::default()
        .api_version(vk::API_VERSION_1_3)
        .vendor_id(VENDOR)
        .device_type(vk::PhysicalDeviceType::DISCRETE_GPU)
        .limits(limits)
        .device_name(c"Mock GPU")
        .unwrap_or_default();
}

pub extern "system" fn properties2(device: usize, out: &mut vk::PhysicalDeviceProperties2) {
    properties(device, &mut out.properties);
    Chain(out.p_next).fill(|it: &mut vk::PhysicalDeviceDriverProperties| {
        it.driver_id = match CONFIG.driver {
            Driver::Nvidia => vk::DriverId::NVIDIA_PROPRIETARY,
            Driver::Anv => vk::DriverId::INTEL_OPEN_SOURCE_MESA,
            Driver::Radv => vk::DriverId::MESA_RADV,
        };
    });
    Chain(out.p_next).fill(|subgroups: &mut vk::PhysicalDeviceSubgroupProperties| {
        subgroups.subgroup_size = 32;
        subgroups.supported_stages = vk::ShaderStageFlags::COMPUTE;
        subgroups.supported_operations = vk::SubgroupFeatureFlags::from_raw(0xff);
    });
}

pub extern "system" fn features(_: usize, out: &mut vk::PhysicalDeviceFeatures) {
    *out = vk::PhysicalDeviceFeatures::default().shader_int64(true);
}

pub extern "system" fn features2(device: usize, out: &mut vk::PhysicalDeviceFeatures2) {
    features(device, &mut out.features);
    let chain = Chain(out.p_next);
    let clock = has_shader_clock().into();
    let reset = CONFIG.host_query_reset.into();
    chain.fill(|it: &mut vk::PhysicalDeviceVulkan12Features| {
        (it.host_query_reset, it.timeline_semaphore) = (reset, vk::TRUE);
        (it.buffer_device_address, it.shader_buffer_int64_atomics) = (clock, clock);
    });
    chain.fill(|it: &mut vk::PhysicalDeviceHostQueryResetFeatures| it.host_query_reset = reset);
    chain.fill(|it: &mut vk::PhysicalDeviceTimelineSemaphoreFeatures| {
        it.timeline_semaphore = CONFIG.timeline_semaphores.into();
    });
    chain.fill(|it: &mut vk::PhysicalDeviceShaderClockFeaturesKHR| it.shader_device_clock = clock);
    chain.fill(|it: &mut vk::PhysicalDeviceBufferDeviceAddressFeatures| {
        it.buffer_device_address = clock;
    });
    chain.fill(|it: &mut vk::PhysicalDeviceShaderAtomicInt64Features| {
        it.shader_buffer_int64_atomics = clock;
    });
    chain.fill(|it: &mut vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR| {
        it.pipeline_executable_info = vk::TRUE;
    });
}

pub extern "system" fn memory(_: usize, out: &mut vk::PhysicalDeviceMemoryProperties) {
    use vk::MemoryPropertyFlags as Is;
    let property_flags = Is::DEVICE_LOCAL | Is::HOST_VISIBLE | Is::HOST_COHERENT | Is::HOST_CACHED;
    *out = vk::PhysicalDeviceMemoryProperties::default()
        .memory_types(&[vk::MemoryType { property_flags, heap_index: 0 }])
        .memory_heaps(&[vk::MemoryHeap {
            size: 1 << 32,
            flags: vk::MemoryHeapFlags::DEVICE_LOCAL,
        }]);
}

pub extern "system" fn families(_: usize, count: &mut u32, out: Out<vk::QueueFamilyProperties>) {
    _ = out.list(count, &queue_families(), Clone::clone_from);
}

pub extern "system" fn time_domains(
    _: usize,
    count: &mut u32,
    out: Out<vk::TimeDomainKHR>,
) -> vk::Result {
    out.list(count, &[vk::TimeDomainKHR::DEVICE], Clone::clone_from)
}

pub extern "system" fn create_device(
    _: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    _allocator: usize,
    new: &mut vk::Device,
) -> vk::Result {
    let wanted = Array(info.pp_enabled_extension_names).take(info.enabled_extension_count);
    // SAFETY: each name is a C string.
    if !wanted.iter().all(|&name| offered_extensions().contains(&unsafe { CStr::from_ptr(name) })) {
        return vk::Result::ERROR_EXTENSION_NOT_PRESENT;
    }
    let unknown = Chain(info.p_next).find(UnknownStructure::KIND);
    // SAFETY: its type says what it is.
    let intact = unknown.is_some_and(|it| unsafe { &*it.cast::<UnknownStructure>() }.is_intact());
    if CONFIG.needs_unknown_structure && !intact {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    }
    // Time starts with its first reading.
    now();
    *new = new_dispatchable();
    vk::Result::SUCCESS
}
