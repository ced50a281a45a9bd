//! Which SPIR-V capabilities a device has enabled, and how to enable those that edits need.

use std::ffi::CStr;
use std::io;

use ash::{ext, khr, nv, vk};
use gpulap_probe_common::replace::wanted;
use gpulap_spirv::Capability::{self, *};
use gpulap_spirv::Module;

use super::replace::words_of;
use crate::features::Request;
use crate::{capture, chain};

/// These need no feature, on any device that has the stage or the subgroup operations.
const WITHOUT_FEATURE: [Capability; 19] = [
    Shader,
    Matrix,
    DeviceGroup,
    ImageQuery,
    Image1D,
    Sampled1D,
    ImageBuffer,
    SampledBuffer,
    StorageImageExtendedFormats,
    DerivativeControl,
    GroupNonUniform,
    GroupNonUniformVote,
    GroupNonUniformArithmetic,
    GroupNonUniformBallot,
    GroupNonUniformShuffle,
    GroupNonUniformShuffleRelative,
    GroupNonUniformClustered,
    GroupNonUniformQuad,
    SignedZeroInfNanPreserve,
];

/// One of a device's features.
struct Feature {
    capabilities: &'static [Capability],
    /// The extension that has it, and the version from which that is not needed.
    extension: Option<(&'static CStr, u32)>,
    is_supported: unsafe fn(&ash::Instance, vk::PhysicalDevice) -> bool,
    is_enabled: unsafe fn(&vk::DeviceCreateInfo<'_>) -> bool,
    enable: fn(&mut Request<'_>) -> io::Result<()>,
}

macro_rules! core_feature {
    ($field:ident: $($capability:ident)+) => {
        Feature {
            capabilities: &[$($capability),+],
            extension: None,
            // SAFETY: the caller promises valid handles.
            is_supported: |instance, device| unsafe {
                instance.get_physical_device_features(device).$field == vk::TRUE
            },
            // SAFETY: the caller promises a valid chain, and a valid pointer or null.
            is_enabled: |info| unsafe {
                let chained = chain::find::<vk::PhysicalDeviceFeatures2<'_>>(info.p_next);
                let core = chained.map(|it| &it.features).or(info.p_enabled_features.as_ref());
                core.is_some_and(|it| it.$field == vk::TRUE)
            },
            enable: |request| request.core().map(|core| core.$field = vk::TRUE),
        }
    };
}

/// A feature may be in the structure of a version, or else in its own: a chain may not have both.
macro_rules! feature {
    ($own:ident $(or $version:ident)?, $extension:expr, $field:ident: $($capability:ident)+) => {
        Feature {
            capabilities: &[$($capability),+],
            extension: Some($extension),
            is_supported: |instance, device| {
                let mut own = vk::$own::default();
                let mut all = vk::PhysicalDeviceFeatures2::default().push_next(&mut own);
                // SAFETY: the caller promises valid handles, and a device that knows the structure.
                unsafe { instance.get_physical_device_features2(device, &mut all) };
                own.$field == vk::TRUE
            },
            // SAFETY: the caller promises a valid chain.
            is_enabled: |info| unsafe {
                chain::find::<vk::$own<'_>>(info.p_next).is_some_and(|it| it.$field == vk::TRUE)
                    $(|| chain::find::<vk::$version<'_>>(info.p_next)
                        .is_some_and(|it| it.$field == vk::TRUE))?
            },
            enable: |request| {
                $(if let Some(all) = request.chain.edit::<vk::$version<'_>>()? {
                    all.$field = vk::TRUE;
                    return Ok(());
                })?
                request.chain.edit_or_add::<vk::$own<'_>>().map(|own| own.$field = vk::TRUE)
            },
        }
    };
}

const NEVER: u32 = u32::MAX;
const STORAGE_16: (&CStr, u32) = (khr::_16bit_storage::NAME, vk::API_VERSION_1_1);
const POINTERS: (&CStr, u32) = (khr::variable_pointers::NAME, vk::API_VERSION_1_1);
const STORAGE_8: (&CStr, u32) = (khr::_8bit_storage::NAME, vk::API_VERSION_1_2);
const SMALL_TYPES: (&CStr, u32) = (khr::shader_float16_int8::NAME, vk::API_VERSION_1_2);
const ATOMICS_64: (&CStr, u32) = (khr::shader_atomic_int64::NAME, vk::API_VERSION_1_2);
const ADDRESSES: (&CStr, u32) = (khr::buffer_device_address::NAME, vk::API_VERSION_1_2);
const MEMORY_MODEL: (&CStr, u32) = (khr::vulkan_memory_model::NAME, vk::API_VERSION_1_2);
const SUBGROUP_TYPES: (&CStr, u32) =
    (khr::shader_subgroup_extended_types::NAME, vk::API_VERSION_1_2);
const SCALAR_LAYOUT: (&CStr, u32) = (ext::scalar_block_layout::NAME, vk::API_VERSION_1_2);
const DOT_PRODUCT: (&CStr, u32) = (khr::shader_integer_dot_product::NAME, vk::API_VERSION_1_3);
const FLOAT_ATOMICS: (&CStr, u32) = (ext::shader_atomic_float::NAME, NEVER);

#[rustfmt::skip]
const FEATURES: &[Feature] = &[
    core_feature!(shader_float64: Float64),
    core_feature!(shader_int64: Int64),
    core_feature!(shader_int16: Int16),
    core_feature!(shader_image_gather_extended: ImageGatherExtended),
    core_feature!(shader_storage_image_read_without_format: StorageImageReadWithoutFormat),
    core_feature!(shader_storage_image_write_without_format: StorageImageWriteWithoutFormat),
    core_feature!(shader_sampled_image_array_dynamic_indexing: SampledImageArrayDynamicIndexing),
    core_feature!(shader_storage_image_array_dynamic_indexing: StorageImageArrayDynamicIndexing),
    feature!(PhysicalDevice16BitStorageFeatures or PhysicalDeviceVulkan11Features, STORAGE_16,
        storage_buffer16_bit_access: StorageBuffer16BitAccess),
    feature!(PhysicalDevice16BitStorageFeatures or PhysicalDeviceVulkan11Features, STORAGE_16,
        uniform_and_storage_buffer16_bit_access: UniformAndStorageBuffer16BitAccess),
    feature!(PhysicalDevice16BitStorageFeatures or PhysicalDeviceVulkan11Features, STORAGE_16,
        storage_push_constant16: StoragePushConstant16),
    feature!(PhysicalDeviceVariablePointersFeatures or PhysicalDeviceVulkan11Features, POINTERS,
        variable_pointers_storage_buffer: VariablePointersStorageBuffer VariablePointers),
    feature!(PhysicalDeviceVariablePointersFeatures or PhysicalDeviceVulkan11Features, POINTERS,
        variable_pointers: VariablePointers),
    feature!(PhysicalDevice8BitStorageFeatures or PhysicalDeviceVulkan12Features, STORAGE_8,
        storage_buffer8_bit_access: StorageBuffer8BitAccess),
    feature!(PhysicalDevice8BitStorageFeatures or PhysicalDeviceVulkan12Features, STORAGE_8,
        uniform_and_storage_buffer8_bit_access: UniformAndStorageBuffer8BitAccess),
    feature!(PhysicalDevice8BitStorageFeatures or PhysicalDeviceVulkan12Features, STORAGE_8,
        storage_push_constant8: StoragePushConstant8),
    feature!(PhysicalDeviceShaderFloat16Int8Features or PhysicalDeviceVulkan12Features, SMALL_TYPES,
        shader_float16: Float16),
    feature!(PhysicalDeviceShaderFloat16Int8Features or PhysicalDeviceVulkan12Features, SMALL_TYPES,
        shader_int8: Int8),
    feature!(PhysicalDeviceShaderAtomicInt64Features or PhysicalDeviceVulkan12Features, ATOMICS_64,
        shader_buffer_int64_atomics: Int64Atomics),
    feature!(PhysicalDeviceBufferDeviceAddressFeatures or PhysicalDeviceVulkan12Features, ADDRESSES,
        buffer_device_address: PhysicalStorageBufferAddresses),
    feature!(PhysicalDeviceVulkanMemoryModelFeatures or PhysicalDeviceVulkan12Features,
        MEMORY_MODEL, vulkan_memory_model: VulkanMemoryModel),
    feature!(PhysicalDeviceVulkanMemoryModelFeatures or PhysicalDeviceVulkan12Features,
        MEMORY_MODEL, vulkan_memory_model_device_scope: VulkanMemoryModelDeviceScope),
    feature!(PhysicalDeviceShaderIntegerDotProductFeatures or PhysicalDeviceVulkan13Features,
        DOT_PRODUCT, shader_integer_dot_product:
            DotProduct DotProductInputAll DotProductInput4x8Bit DotProductInput4x8BitPacked),
    feature!(PhysicalDeviceShaderAtomicFloatFeaturesEXT, FLOAT_ATOMICS,
        shader_buffer_float32_atomic_add: AtomicFloat32AddEXT),
    feature!(PhysicalDeviceShaderAtomicFloatFeaturesEXT, FLOAT_ATOMICS,
        shader_buffer_float64_atomic_add: AtomicFloat64AddEXT),
    feature!(PhysicalDeviceCooperativeMatrixFeaturesKHR, (khr::cooperative_matrix::NAME, NEVER),
        cooperative_matrix: CooperativeMatrixKHR),
    feature!(PhysicalDeviceCooperativeMatrixFeaturesNV, (nv::cooperative_matrix::NAME, NEVER),
        cooperative_matrix: CooperativeMatrixNV),
    feature!(PhysicalDeviceShaderClockFeaturesKHR, (khr::shader_clock::NAME, NEVER),
        shader_subgroup_clock: ShaderClockKHR),
];

/// No capability of their own announces these, so any edit gets them.
#[rustfmt::skip]
const UNANNOUNCED: &[Feature] = &[
    feature!(PhysicalDeviceShaderSubgroupExtendedTypesFeatures or PhysicalDeviceVulkan12Features,
        SUBGROUP_TYPES, shader_subgroup_extended_types: Shader),
    feature!(PhysicalDeviceScalarBlockLayoutFeatures or PhysicalDeviceVulkan12Features,
        SCALAR_LAYOUT, scalar_block_layout: Shader),
];

/// The capabilities that need no feature, and the common ones whose feature is enabled.
///
/// # Safety
///
/// `info` is valid.
pub unsafe fn enabled_capabilities(info: &vk::DeviceCreateInfo<'_>) -> Vec<Capability> {
    // SAFETY: the caller promises this.
    let enabled = FEATURES.iter().filter(|feature| unsafe { (feature.is_enabled)(info) });
    enabled.flat_map(|feature| feature.capabilities).copied().chain(WITHOUT_FEATURE).collect()
}

/// Enables the features that the edits of `--replace` need, or that a capture reads images with, as far as the device has them.
///
/// # Safety
///
/// `device` belongs to `instance`, and `api_version` is the version that both have.
pub unsafe fn enable_for_kernels(
    request: &mut Request<'_>,
    instance: &ash::Instance,
    device: vk::PhysicalDevice,
    api_version: u32,
) -> io::Result<()> {
    let declared = |words: Vec<u32>| {
        Vec::from_iter(Module::parse(&words).iter().flat_map(Module::capabilities))
    };
    let edits = wanted().into_iter().flat_map(|it| it.all_spirv());
    let mut needed = Vec::from_iter(edits.map(words_of).flat_map(declared));
    if capture::request().is_some_and(|request| !request.external) {
        needed.extend([
            StorageImageReadWithoutFormat,
            SampledImageArrayDynamicIndexing,
            StorageImageArrayDynamicIndexing,
        ]);
    }
    if needed.is_empty() || api_version < vk::API_VERSION_1_1 {
        return Ok(());
    }
    // SAFETY: the caller promises valid handles.
    let offered = unsafe { instance.enumerate_device_extension_properties(device) };
    let offered = offered.unwrap_or_default();
    let is_offered = |name| offered.iter().any(|it| it.extension_name_as_c_str() == Ok(name));
    for feature in FEATURES.iter().chain(UNANNOUNCED) {
        let extension = feature.extension.filter(|&(_, core)| api_version < core).map(|it| it.0);
        if feature.capabilities.iter().any(|it| needed.contains(it))
            && extension.is_none_or(is_offered)
            // SAFETY: the device has the feature's version or its extension.
            && unsafe { (feature.is_supported)(instance, device) }
        {
            (feature.enable)(request)?;
            extension.into_iter().for_each(|name| request.add_extension(name));
        }
    }
    Ok(())
}
