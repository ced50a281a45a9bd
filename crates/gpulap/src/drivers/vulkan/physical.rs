//! A physical device's capabilities.

use ash::{ext, khr, vk};
use gpulap_vulkan_timing as timing;

use super::conv::{device_kind, scalar, version_text};
use super::features::{Extensions, FeatureBits};
use super::instance::{API_VERSION, Instance};
use super::setup::Setup;
use super::{NAME, external};
use crate::{
    BindingLimits, Capabilities, DeviceClock, DeviceOptions, Features, KernelFormat, LaneKind,
    Limits, MatrixShape, Scalar, Subgroups, Uuid,
};

pub(super) struct Physical {
    pub handle: vk::PhysicalDevice,
    /// The device's name, queue families, memory and usable version.
    pub basics: timing::Capabilities,
    pub extensions: Extensions,
    pub bits: FeatureBits,
    /// Every supported feature. Some also need a particular kind of queue.
    pub features: Features,
    pub driver_uuid: [u8; vk::UUID_SIZE],
    /// The most descriptors that a pushed set may have.
    pub push_descriptors: u32,
    ordinal: usize,
    /// The device's own version, unless the instance limits it.
    shown_version: u32,
    pub limits: vk::PhysicalDeviceLimits,
    allocation_bytes: u64,
    buffer_bytes: u64,
    subgroups: Subgroups,
    matrix_shapes: Vec<MatrixShape>,
}

impl Physical {
    /// # Safety
    ///
    /// `handle` belongs to `instance`.
    pub unsafe fn query(instance: &Instance, handle: vk::PhysicalDevice, ordinal: usize) -> Self {
        let raw = &instance.raw;
        // SAFETY: these are queries on the caller's valid handles.
        let (basics, properties, offered) = unsafe {
            (
                timing::Capabilities::query(raw, handle, instance.api_version),
                raw.get_physical_device_properties(handle),
                raw.enumerate_device_extension_properties(handle).unwrap_or_default(),
            )
        };
        let extensions: Extensions =
            offered.iter().filter_map(|it| it.extension_name_as_c_str().ok()).collect();
        let version = basics.api_version;
        // SAFETY: the version and the extensions are the device's.
        let bits = unsafe { FeatureBits::offered(raw, handle, version, &extensions) };
        let size = basics.subgroup_size;
        let mut physical = Self {
            handle,
            features: bits.features() | super::ALWAYS,
            basics,
            extensions,
            bits,
            driver_uuid: [0; vk::UUID_SIZE],
            push_descriptors: 0,
            ordinal,
            shown_version: if version < API_VERSION { version } else { properties.api_version },
            limits: properties.limits,
            // The minimum that Vulkan guarantees.
            allocation_bytes: 1 << 30,
            buffer_bytes: u64::MAX,
            subgroups: Subgroups { size, sizes: size..=size, per_workgroup: 0 },
            matrix_shapes: Vec::new(),
        };
        if version >= vk::API_VERSION_1_1 {
            // SAFETY: as for this function, and the version is high enough.
            unsafe {
                physical.query_properties(raw);
                physical.query_matrix_shapes(instance);
                physical.features |= external::offered(raw, &physical);
            }
        }
        physical
    }

    /// # Safety
    ///
    /// The device belongs to `instance`, and has Vulkan 1.1.
    unsafe fn query_properties(&mut self, instance: &ash::Instance) {
        let has = |name| self.extensions.has(name);
        let since_1_3 = |name| self.basics.api_version >= vk::API_VERSION_1_3 || has(name);
        let mut ids = vk::PhysicalDeviceIDProperties::default();
        let mut allocations = vk::PhysicalDeviceMaintenance3Properties::default();
        let mut buffers = vk::PhysicalDeviceMaintenance4Properties::default();
        let mut sizes = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
        let mut pushes = vk::PhysicalDevicePushDescriptorPropertiesKHR::default();
        let links: [(bool, &mut dyn vk::ExtendsPhysicalDeviceProperties2); 5] = [
            (true, &mut ids),
            (true, &mut allocations),
            (since_1_3(khr::maintenance4::NAME), &mut buffers),
            (since_1_3(ext::subgroup_size_control::NAME), &mut sizes),
            (has(khr::push_descriptor::NAME), &mut pushes),
        ];
        let known = links.into_iter().filter(|(known, _)| *known);
        let mut properties = known
            .fold(vk::PhysicalDeviceProperties2::default(), |all, (_, one)| all.push_next(one));
        // SAFETY: the chain holds only structures that the device knows.
        unsafe { instance.get_physical_device_properties2(self.handle, &mut properties) };

        self.driver_uuid = ids.driver_uuid;
        self.push_descriptors = pushes.max_push_descriptors;
        if buffers.max_buffer_size > 0 {
            self.buffer_bytes = buffers.max_buffer_size;
        }
        self.allocation_bytes = allocations.max_memory_allocation_size.min(self.buffer_bytes);
        if sizes.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE) {
            self.subgroups.sizes = sizes.min_subgroup_size..=sizes.max_subgroup_size;
            self.subgroups.per_workgroup = sizes.max_compute_workgroup_subgroups;
        } else {
            self.features -= Features::SUBGROUP_SIZE_CONTROL;
        }
    }

    /// # Safety
    ///
    /// The device belongs to `instance`.
    unsafe fn query_matrix_shapes(&mut self, instance: &Instance) {
        if !self.features.contains(Features::COOPERATIVE_MATRIX) {
            return;
        }
        let functions = khr::cooperative_matrix::Instance::new(&instance.entry, &instance.raw);
        // SAFETY: the device has the extension.
        let all =
            unsafe { functions.get_physical_device_cooperative_matrix_properties(self.handle) };
        let shape = |it: &vk::CooperativeMatrixPropertiesKHR<'_>| {
            let [a, b, c, result] = [it.a_type, it.b_type, it.c_type, it.result_type].map(scalar);
            let m = it.m_size;
            let n = it.n_size;
            let k = it.k_size;
            Some(MatrixShape { m, n, k, a: a?, b: b?, c: c?, result: result? })
        };
        let is_plain = |it: &&vk::CooperativeMatrixPropertiesKHR<'_>| {
            it.scope == vk::ScopeKHR::SUBGROUP && it.saturating_accumulation == vk::FALSE
        };
        self.matrix_shapes = all.iter().flatten().filter(is_plain).filter_map(shape).collect();
    }

    /// Returns every capability that the device could be opened with.
    pub fn offers(&self) -> Capabilities {
        let options = DeviceOptions::default();
        let opened = self.describe(&Setup::choose(self, &options), &options);
        Capabilities { extensions: self.extensions.names(), ..opened }
    }

    /// Returns the capabilities of the device when it is opened with `setup`.
    pub fn describe(&self, setup: &Setup, options: &DeviceOptions) -> Capabilities {
        let features = setup.features;
        let size = self.subgroups.size;
        let is_usable = |shape: &&MatrixShape| {
            let has_bf16 = [shape.a, shape.b, shape.c, shape.result].contains(&Scalar::Bf16);
            features.contains(Features::COOPERATIVE_MATRIX)
                && (features.contains(Features::BF16) || !has_bf16)
        };
        Capabilities {
            uri: format!("{NAME}://{}", self.ordinal),
            name: self.basics.name.clone(),
            kind: device_kind(self.basics.device_type),
            uuid: Uuid(self.basics.uuid.unwrap_or_default()),
            driver: self.basics.driver.clone(),
            api_version: version_text(self.shown_version),
            features,
            extensions: setup.extensions.names(),
            limits: self.limits(features, options),
            subgroups: if features.contains(Features::SUBGROUP_SIZE_CONTROL) {
                self.subgroups.clone()
            } else {
                Subgroups { size, sizes: size..=size, per_workgroup: 0 }
            },
            matrix_shapes: self.matrix_shapes.iter().filter(is_usable).copied().collect(),
            kernel_formats: vec![KernelFormat::Wgsl, KernelFormat::Spirv],
            lanes: setup.plan.lanes.clone(),
            clock: setup
                .plan
                .first(LaneKind::Compute)
                .filter(|_| features.contains(Features::TIMESTAMPS))
                .map(|queue| {
                    let family = self.basics.families[setup.plan.queues[queue].family as usize];
                    let tick_ns = self.limits.timestamp_period.into();
                    DeviceClock { tick_ns, bits: family.timestamp_valid_bits.min(64) }
                }),
            timing: setup.timing(),
        }
    }

    fn limits(&self, features: Features, options: &DeviceOptions) -> Limits {
        let limits = &self.limits;
        let heaps = self.basics.memory.memory_heaps_as_slice().iter();
        let local = heaps.filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        let allocation_bytes =
            self.allocation_bytes.min(options.allocation_bytes.unwrap_or(u64::MAX));
        let sparse_bytes = if features.contains(Features::SPARSE_BINDING) {
            self.buffer_bytes.min(limits.sparse_address_space_size)
        } else {
            0
        };
        let binding = |count: u32, size: u32, alignment: u64| BindingLimits {
            count: count.min(limits.max_per_stage_resources),
            size: size.into(),
            alignment: alignment.max(1),
        };
        Limits {
            grid: limits.max_compute_work_group_count,
            workgroup_size: limits.max_compute_work_group_size,
            workgroup_invocations: limits.max_compute_work_group_invocations,
            shared_bytes: limits.max_compute_shared_memory_size,
            constant_bytes: limits.max_push_constants_size,
            memory_bytes: local.map(|heap| heap.size).max().unwrap_or(0),
            allocation_bytes,
            buffer_bytes: allocation_bytes.max(sparse_bytes),
            storage: binding(
                limits.max_per_stage_descriptor_storage_buffers,
                limits.max_storage_buffer_range,
                limits.min_storage_buffer_offset_alignment,
            ),
            uniform: binding(
                limits.max_per_stage_descriptor_uniform_buffers,
                limits.max_uniform_buffer_range,
                limits.min_uniform_buffer_offset_alignment,
            ),
            // Texel buffers count as images.
            texel: binding(
                (limits.max_per_stage_descriptor_storage_images)
                    .min(limits.max_per_stage_descriptor_sampled_images),
                limits.max_texel_buffer_elements,
                limits.min_texel_buffer_offset_alignment,
            ),
            sampled_images: limits.max_per_stage_descriptor_sampled_images,
            storage_images: limits.max_per_stage_descriptor_storage_images,
            samplers: limits.max_per_stage_descriptor_samplers,
        }
    }
}
