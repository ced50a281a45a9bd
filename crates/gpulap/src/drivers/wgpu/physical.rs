//! An adapter's capabilities, in the runtime's terms.

use wgpu::{Adapter, DeviceType, Features as WgpuFeatures};
use xxhash_rust::xxh3::xxh3_128;

use super::native;
use crate::{
    BindingLimits, Capabilities, DeviceClock, DeviceKind, DeviceOptions, Features, KernelFormat,
    Lane, LaneKind, Limits, Subgroups, Timing, Uuid,
};

/// The features that the driver needs, for constants and for host memory that kernels use.
pub(super) const ESSENTIAL: WgpuFeatures =
    WgpuFeatures::IMMEDIATES.union(WgpuFeatures::MAPPABLE_PRIMARY_BUFFERS);

/// The features that are enabled if the adapter has them.
const OPTIONAL: WgpuFeatures = WgpuFeatures::SUBGROUP
    .union(WgpuFeatures::SUBGROUP_BARRIER)
    .union(WgpuFeatures::MEMORY_DECORATION_COHERENT)
    .union(WgpuFeatures::MEMORY_DECORATION_VOLATILE)
    .union(WgpuFeatures::PASSTHROUGH_SHADERS)
    .union(WgpuFeatures::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES)
    .union(WgpuFeatures::TEXTURE_FORMAT_16BIT_NORM)
    .union(WgpuFeatures::FLOAT32_FILTERABLE)
    .union(WgpuFeatures::ADDRESS_MODE_CLAMP_TO_BORDER)
    .union(WgpuFeatures::TIMESTAMP_QUERY_INSIDE_ENCODERS);

const FEATURES: [(Features, WgpuFeatures); 7] = [
    (Features::F16.union(Features::STORAGE_16BIT), WgpuFeatures::SHADER_F16),
    (Features::INT16, WgpuFeatures::SHADER_I16),
    (Features::F64, WgpuFeatures::SHADER_F64),
    (Features::INT64, WgpuFeatures::SHADER_INT64),
    (
        Features::INT64_ATOMICS,
        WgpuFeatures::SHADER_INT64_ATOMIC_ALL_OPS.union(WgpuFeatures::SHADER_INT64_ATOMIC_MIN_MAX),
    ),
    (Features::TIMESTAMPS, WgpuFeatures::TIMESTAMP_QUERY),
    (Features::KERNEL_BINARIES, WgpuFeatures::PIPELINE_CACHE),
];

/// The most elements in one of Direct3D 12's typed or structured buffers.
const MAX_VIEW_ELEMENTS: u64 = 1 << 27;

pub(super) fn wanted(adapter: &Adapter, options: &DeviceOptions) -> WgpuFeatures {
    let wanted = FEATURES.iter().filter(|(ours, _)| !options.unwanted.intersects(*ours));
    wanted.fold(ESSENTIAL | OPTIONAL, |all, (_, needed)| all | *needed) & adapter.features()
}

pub(super) fn capabilities(
    adapter: &Adapter,
    ordinal: usize,
    enabled: WgpuFeatures,
    limits: &wgpu::Limits,
    tick_ns: Option<f64>,
) -> Capabilities {
    let info = adapter.get_info();
    let features = FEATURES.iter().filter(|(_, needed)| enabled.contains(*needed));
    let features =
        features.fold(Features::INDIRECT_DISPATCH | Features::IMAGES, |all, (ours, _)| all | *ours);
    let has_clock = features.contains(Features::TIMESTAMPS);
    let native_format =
        native::FORMAT.filter(|_| enabled.contains(WgpuFeatures::PASSTHROUGH_SHADERS));
    // These APIs give a device no UUID.
    let identity = (info.vendor, info.device, &info.name, &info.device_pci_bus_id, ordinal);
    Capabilities {
        uri: format!("{}://{ordinal}", native::NAME),
        uuid: Uuid(xxh3_128(format!("{identity:?}").as_bytes()).to_be_bytes()),
        kind: match info.device_type {
            DeviceType::DiscreteGpu => DeviceKind::Discrete,
            DeviceType::IntegratedGpu => DeviceKind::Integrated,
            DeviceType::VirtualGpu => DeviceKind::Virtual,
            DeviceType::Cpu => DeviceKind::Software,
            DeviceType::Other => DeviceKind::Other,
        },
        driver: format!("{} {}", info.driver, info.driver_info).trim().into(),
        api_version: "wgpu 31".into(),
        features,
        extensions: Vec::new(),
        limits: translate(limits, native::memory_bytes(adapter)),
        subgroups: Subgroups {
            // wgpu does not report the default size, and 32 is the most common.
            size: 32.min(info.subgroup_max_size).max(info.subgroup_min_size),
            sizes: info.subgroup_min_size..=info.subgroup_max_size,
            per_workgroup: 0,
        },
        matrix_shapes: Vec::new(),
        kernel_formats: [KernelFormat::Wgsl, KernelFormat::Spirv]
            .into_iter()
            .chain(native_format)
            .collect(),
        lanes: [LaneKind::Compute, LaneKind::Compute, LaneKind::Transfer]
            .map(|kind| Lane { kind, hardware_queue: 0 })
            .into(),
        clock: tick_ns.filter(|_| has_clock).map(|tick_ns| DeviceClock { tick_ns, bits: 64 }),
        timing: if has_clock { vec![Timing::Timestamp] } else { Vec::new() },
        name: info.name,
    }
}

fn translate(limits: &wgpu::Limits, memory_bytes: Option<u64>) -> Limits {
    let memory_bytes = memory_bytes.filter(|&bytes| bytes > 0).unwrap_or(limits.max_buffer_size);
    let padding = super::buffer::PADDING;
    let allocation_bytes = limits.max_buffer_size.min(memory_bytes) / padding * padding;
    let bindings = |count, size: u64, alignment: u32| BindingLimits {
        count,
        size: size / 4 * 4,
        alignment: alignment.into(),
    };
    Limits {
        grid: [limits.max_compute_workgroups_per_dimension; 3],
        workgroup_size: [
            limits.max_compute_workgroup_size_x,
            limits.max_compute_workgroup_size_y,
            limits.max_compute_workgroup_size_z,
        ],
        workgroup_invocations: limits.max_compute_invocations_per_workgroup,
        shared_bytes: limits.max_compute_workgroup_storage_size,
        constant_bytes: limits.max_immediate_size,
        memory_bytes,
        allocation_bytes,
        buffer_bytes: allocation_bytes,
        storage: bindings(
            limits.max_storage_buffers_per_shader_stage,
            limits.max_storage_buffer_binding_size,
            limits.min_storage_buffer_offset_alignment,
        ),
        uniform: bindings(
            limits.max_uniform_buffers_per_shader_stage,
            limits.max_uniform_buffer_binding_size,
            limits.min_uniform_buffer_offset_alignment,
        ),
        // Only HLSL can have texel buffers, and they count against the limit on storage buffers.
        texel: bindings(0, if cfg!(windows) { MAX_VIEW_ELEMENTS } else { 0 }, 1),
        sampled_images: limits.max_sampled_textures_per_shader_stage,
        storage_images: limits.max_storage_textures_per_shader_stage,
        samplers: limits.max_samplers_per_shader_stage,
    }
}
