//! Every Vulkan feature bit that the driver knows.

use std::ffi::CStr;
use std::mem::offset_of;

use ash::vk::{self, TaggedStructure};
use ash::{ext, khr};

use super::BitLocation;
use crate::Features as F;

/// One of Vulkan's feature structures.
pub(super) struct Structure {
    pub kind: vk::StructureType,
    /// The version of Vulkan that has the structure without an extension.
    pub core: Option<u32>,
    pub extension: Option<&'static CStr>,
    pub bits: &'static [FeatureBit],
}

pub(super) struct FeatureBit {
    pub field: BitLocation,
    /// The same bit in the structure for a whole version, where a caller may have set it instead.
    pub aggregate: Option<BitLocation>,
    pub role: Role,
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    /// The bit provides this feature of the runtime.
    Provides(F),
    /// The bit only lets more kernels run, and is enabled along with these features.
    With(F),
}

use Role::{Provides, With};

const ALWAYS: Role = With(F::empty());

macro_rules! field {
    ($structure:ident, $($path:ident).+) => {
        BitLocation::at(vk::$structure::STRUCTURE_TYPE, offset_of!(vk::$structure<'_>, $($path).+))
    };
}

/// A structure from an extension that has been promoted to core Vulkan.
macro_rules! promoted {
    ($structure:ident, $extension:path, $version:ident in $aggregate:ident,
     { $($field:ident: $role:expr),+ $(,)? }) => {
        Structure {
            kind: vk::$structure::STRUCTURE_TYPE,
            core: Some(vk::$version),
            extension: Some($extension),
            bits: &[$(FeatureBit {
                field: field!($structure, $field),
                aggregate: Some(field!($aggregate, $field)),
                role: $role,
            }),+],
        }
    };
}

/// A structure that only an extension has.
macro_rules! extension {
    ($structure:ident, $extension:path, { $($field:ident: $role:expr),+ $(,)? }) => {
        Structure {
            kind: vk::$structure::STRUCTURE_TYPE,
            core: None,
            extension: Some($extension),
            bits: &[$(FeatureBit::alone(field!($structure, $field), $role)),+],
        }
    };
}

/// The structure of Vulkan 1.0.
macro_rules! original {
    ($($field:ident: $role:expr),+ $(,)?) => {
        Structure {
            kind: ORIGINAL,
            core: Some(vk::API_VERSION_1_0),
            extension: None,
            bits: &[$(
                FeatureBit::alone(field!(PhysicalDeviceFeatures2, features.$field), $role)
            ),+],
        }
    };
}

impl FeatureBit {
    const fn alone(field: BitLocation, role: Role) -> Self {
        Self { field, aggregate: None, role }
    }
}

pub(super) const ORIGINAL: vk::StructureType = vk::StructureType::PHYSICAL_DEVICE_FEATURES_2;

// These two are newer than ash's headers.
const BFLOAT16: vk::StructureType = vk::StructureType::from_raw(1_000_141_000);
const COOPERATIVE_MATRIX_2: vk::StructureType = vk::StructureType::from_raw(1_000_593_000);

pub(in super::super) const TIMELINES: BitLocation =
    field!(PhysicalDeviceTimelineSemaphoreFeatures, timeline_semaphore);
pub(in super::super) const ANISOTROPY: BitLocation =
    field!(PhysicalDeviceFeatures2, features.sampler_anisotropy);
pub(in super::super) const FULL_SUBGROUPS: BitLocation =
    field!(PhysicalDeviceSubgroupSizeControlFeatures, compute_full_subgroups);
pub(in super::super) const HOST_QUERY_RESET: BitLocation =
    field!(PhysicalDeviceHostQueryResetFeatures, host_query_reset);
pub(in super::super) const DEVICE_SCOPE: BitLocation =
    field!(PhysicalDeviceVulkanMemoryModelFeatures, vulkan_memory_model_device_scope);

/// Robust buffer access is left out: it slows every kernel, and WGSL checks its own bounds.
pub(super) const STRUCTURES: &[Structure] = &[
    original! {
        shader_float64: Provides(F::F64),
        shader_int16: Provides(F::INT16),
        shader_int64: Provides(F::INT64),
        sparse_binding: Provides(F::SPARSE_BINDING),
        pipeline_statistics_query: Provides(F::INVOCATION_COUNTS),
        shader_storage_image_extended_formats: ALWAYS,
        shader_storage_image_read_without_format: ALWAYS,
        shader_storage_image_write_without_format: ALWAYS,
        shader_image_gather_extended: With(F::IMAGES),
        sampler_anisotropy: With(F::IMAGES),
        shader_sampled_image_array_dynamic_indexing: With(F::IMAGES),
        shader_storage_image_array_dynamic_indexing: With(F::IMAGES),
        shader_storage_buffer_array_dynamic_indexing: ALWAYS,
        shader_uniform_buffer_array_dynamic_indexing: ALWAYS,
    },
    promoted!(PhysicalDeviceDescriptorIndexingFeatures, ext::descriptor_indexing::NAME,
        API_VERSION_1_2 in PhysicalDeviceVulkan12Features, {
        shader_uniform_texel_buffer_array_dynamic_indexing: ALWAYS,
        shader_storage_texel_buffer_array_dynamic_indexing: ALWAYS,
        shader_uniform_buffer_array_non_uniform_indexing: ALWAYS,
        shader_storage_buffer_array_non_uniform_indexing: ALWAYS,
        shader_uniform_texel_buffer_array_non_uniform_indexing: ALWAYS,
        shader_storage_texel_buffer_array_non_uniform_indexing: ALWAYS,
        shader_sampled_image_array_non_uniform_indexing: ALWAYS,
        shader_storage_image_array_non_uniform_indexing: ALWAYS,
        runtime_descriptor_array: ALWAYS,
    }),
    extension!(PhysicalDeviceRobustness2FeaturesEXT, ext::robustness2::NAME, {
        null_descriptor: Provides(F::NULL_DESCRIPTORS),
    }),
    promoted!(PhysicalDevice16BitStorageFeatures, khr::_16bit_storage::NAME,
        API_VERSION_1_1 in PhysicalDeviceVulkan11Features, {
        storage_buffer16_bit_access: Provides(F::STORAGE_16BIT),
        uniform_and_storage_buffer16_bit_access: With(F::STORAGE_16BIT),
        storage_push_constant16: With(F::STORAGE_16BIT),
    }),
    promoted!(PhysicalDeviceVariablePointersFeatures, khr::variable_pointers::NAME,
        API_VERSION_1_1 in PhysicalDeviceVulkan11Features, {
        variable_pointers_storage_buffer: ALWAYS,
        variable_pointers: ALWAYS,
    }),
    promoted!(PhysicalDevice8BitStorageFeatures, khr::_8bit_storage::NAME,
        API_VERSION_1_2 in PhysicalDeviceVulkan12Features, {
        storage_buffer8_bit_access: Provides(F::STORAGE_8BIT),
        uniform_and_storage_buffer8_bit_access: With(F::STORAGE_8BIT),
        storage_push_constant8: With(F::STORAGE_8BIT),
    }),
    promoted!(PhysicalDeviceShaderFloat16Int8Features, khr::shader_float16_int8::NAME,
        API_VERSION_1_2 in PhysicalDeviceVulkan12Features, {
        shader_float16: Provides(F::F16),
        shader_int8: Provides(F::INT8),
    }),
    promoted!(PhysicalDeviceShaderAtomicInt64Features, khr::shader_atomic_int64::NAME,
        API_VERSION_1_2 in PhysicalDeviceVulkan12Features, {
        shader_buffer_int64_atomics: Provides(F::INT64_ATOMICS),
        shader_shared_int64_atomics: With(F::INT64_ATOMICS),
    }),
    promoted!(PhysicalDeviceVulkanMemoryModelFeatures, khr::vulkan_memory_model::NAME,
        API_VERSION_1_2 in PhysicalDeviceVulkan12Features, {
        vulkan_memory_model: Provides(F::MEMORY_MODEL),
        vulkan_memory_model_device_scope: With(F::MEMORY_MODEL),
    }),
    promoted!(PhysicalDeviceBufferDeviceAddressFeatures, khr::buffer_device_address::NAME,
        API_VERSION_1_2 in PhysicalDeviceVulkan12Features, {
        buffer_device_address: Provides(F::DEVICE_ADDRESSES),
    }),
    promoted!(PhysicalDeviceDescriptorIndexingFeatures, ext::descriptor_indexing::NAME,
        API_VERSION_1_2 in PhysicalDeviceVulkan12Features, {
        shader_storage_buffer_array_non_uniform_indexing: ALWAYS,
        shader_uniform_buffer_array_non_uniform_indexing: ALWAYS,
        shader_storage_texel_buffer_array_dynamic_indexing: With(F::TEXEL_BUFFERS),
        shader_uniform_texel_buffer_array_dynamic_indexing: With(F::TEXEL_BUFFERS),
    }),
    promoted!(PhysicalDeviceScalarBlockLayoutFeatures, ext::scalar_block_layout::NAME,
        API_VERSION_1_2 in PhysicalDeviceVulkan12Features, { scalar_block_layout: ALWAYS }),
    promoted!(PhysicalDeviceUniformBufferStandardLayoutFeatures,
        khr::uniform_buffer_standard_layout::NAME,
        API_VERSION_1_2 in PhysicalDeviceVulkan12Features, {
        uniform_buffer_standard_layout: ALWAYS,
    }),
    promoted!(PhysicalDeviceShaderSubgroupExtendedTypesFeatures,
        khr::shader_subgroup_extended_types::NAME,
        API_VERSION_1_2 in PhysicalDeviceVulkan12Features, {
        shader_subgroup_extended_types: ALWAYS,
    }),
    promoted!(PhysicalDeviceTimelineSemaphoreFeatures, khr::timeline_semaphore::NAME,
        API_VERSION_1_2 in PhysicalDeviceVulkan12Features, { timeline_semaphore: ALWAYS }),
    promoted!(PhysicalDeviceHostQueryResetFeatures, ext::host_query_reset::NAME,
        API_VERSION_1_2 in PhysicalDeviceVulkan12Features, { host_query_reset: ALWAYS }),
    promoted!(PhysicalDeviceSubgroupSizeControlFeatures, ext::subgroup_size_control::NAME,
        API_VERSION_1_3 in PhysicalDeviceVulkan13Features, {
        subgroup_size_control: Provides(F::SUBGROUP_SIZE_CONTROL),
        compute_full_subgroups: With(F::SUBGROUP_SIZE_CONTROL),
    }),
    promoted!(PhysicalDeviceShaderIntegerDotProductFeatures, khr::shader_integer_dot_product::NAME,
        API_VERSION_1_3 in PhysicalDeviceVulkan13Features, {
        shader_integer_dot_product: Provides(F::INTEGER_DOT_PRODUCT),
    }),
    promoted!(PhysicalDeviceZeroInitializeWorkgroupMemoryFeatures,
        khr::zero_initialize_workgroup_memory::NAME,
        API_VERSION_1_3 in PhysicalDeviceVulkan13Features, {
        shader_zero_initialize_workgroup_memory: ALWAYS,
    }),
    promoted!(PhysicalDeviceMaintenance4Features, khr::maintenance4::NAME,
        API_VERSION_1_3 in PhysicalDeviceVulkan13Features, { maintenance4: ALWAYS }),
    extension!(PhysicalDeviceShaderClockFeaturesKHR, khr::shader_clock::NAME, {
        shader_device_clock: Provides(F::SHADER_CLOCK),
        shader_subgroup_clock: With(F::SHADER_CLOCK),
    }),
    extension!(PhysicalDeviceCooperativeMatrixFeaturesKHR, khr::cooperative_matrix::NAME, {
        cooperative_matrix: Provides(F::COOPERATIVE_MATRIX),
    }),
    extension!(PhysicalDevicePipelineExecutablePropertiesFeaturesKHR,
        khr::pipeline_executable_properties::NAME, {
        pipeline_executable_info: Provides(F::KERNEL_STATISTICS),
    }),
    Structure {
        kind: BFLOAT16,
        core: None,
        extension: Some(c"VK_KHR_shader_bfloat16"),
        // The type, its dot products and its cooperative matrices.
        bits: &[
            FeatureBit::alone(BitLocation { structure: BFLOAT16, position: 0 }, Provides(F::BF16)),
            FeatureBit::alone(BitLocation { structure: BFLOAT16, position: 1 }, With(F::BF16)),
            FeatureBit::alone(
                BitLocation { structure: BFLOAT16, position: 2 },
                With(F::BF16.union(F::COOPERATIVE_MATRIX)),
            ),
        ],
    },
];

/// Extensions for which every supported feature is enabled, if the caller names them.
pub(super) const ON_REQUEST: [(&CStr, vk::StructureType); 8] = {
    use vk::StructureType as S;
    [
        (ext::shader_atomic_float::NAME, S::PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT),
        (ext::shader_atomic_float2::NAME, S::PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_2_FEATURES_EXT),
        (khr::shader_expect_assume::NAME, S::PHYSICAL_DEVICE_SHADER_EXPECT_ASSUME_FEATURES_KHR),
        (
            khr::shader_float_controls2::NAME,
            S::PHYSICAL_DEVICE_SHADER_FLOAT_CONTROLS_2_FEATURES_KHR,
        ),
        (
            khr::shader_maximal_reconvergence::NAME,
            S::PHYSICAL_DEVICE_SHADER_MAXIMAL_RECONVERGENCE_FEATURES_KHR,
        ),
        (khr::shader_subgroup_rotate::NAME, S::PHYSICAL_DEVICE_SHADER_SUBGROUP_ROTATE_FEATURES_KHR),
        (
            khr::workgroup_memory_explicit_layout::NAME,
            S::PHYSICAL_DEVICE_WORKGROUP_MEMORY_EXPLICIT_LAYOUT_FEATURES_KHR,
        ),
        (c"VK_NV_cooperative_matrix2", COOPERATIVE_MATRIX_2),
    ]
};

/// The extensions in [`ON_REQUEST`] that need another extension.
pub(in super::super) const PREREQUISITES: [(&CStr, &CStr); 2] = [
    (ext::shader_atomic_float2::NAME, ext::shader_atomic_float::NAME),
    (c"VK_NV_cooperative_matrix2", khr::cooperative_matrix::NAME),
];
