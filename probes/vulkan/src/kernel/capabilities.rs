//! Which SPIR-V capabilities the program has enabled on its device.

use ash::vk;
use gpulap_spirv::Capability::{self, *};

use crate::chain;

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

/// The capabilities that need no feature, and the common ones whose feature is enabled.
///
/// # Safety
///
/// `info` is valid.
pub unsafe fn enabled_capabilities(info: &vk::DeviceCreateInfo<'_>) -> Vec<Capability> {
    let mut enabled = Vec::from(WITHOUT_FEATURE);
    // A feature may be in the structure of its extension, or in that of a version.
    macro_rules! features {
        ($($($structure:ident)|+ => $table:tt)*) => {$($(
            // SAFETY: the caller promises a valid chain.
            let found = unsafe { chain::find::<vk::$structure<'_>>(info.p_next) };
            features!(@in found, $table);
        )+)*};
        (@in $found:ident, { $($feature:ident: $($capability:ident)+),+ }) => {$(
            if $found.is_some_and(|it| it.$feature == vk::TRUE) {
                enabled.extend([$($capability),+]);
            }
        )+};
    }
    // SAFETY: the caller promises a valid chain, and a valid pointer or null.
    let core = unsafe {
        let chained = chain::find::<vk::PhysicalDeviceFeatures2<'_>>(info.p_next);
        chained.map(|it| &it.features).or(info.p_enabled_features.as_ref())
    };
    features!(@in core, { shader_float64: Float64, shader_int64: Int64, shader_int16: Int16 });
    features! {
        PhysicalDeviceVulkan11Features | PhysicalDevice16BitStorageFeatures => {
            storage_buffer16_bit_access: StorageBuffer16BitAccess,
            uniform_and_storage_buffer16_bit_access: UniformAndStorageBuffer16BitAccess,
            storage_push_constant16: StoragePushConstant16
        }
        PhysicalDeviceVulkan11Features | PhysicalDeviceVariablePointersFeatures => {
            variable_pointers_storage_buffer: VariablePointersStorageBuffer,
            variable_pointers: VariablePointers
        }
        PhysicalDeviceVulkan12Features | PhysicalDevice8BitStorageFeatures => {
            storage_buffer8_bit_access: StorageBuffer8BitAccess,
            uniform_and_storage_buffer8_bit_access: UniformAndStorageBuffer8BitAccess,
            storage_push_constant8: StoragePushConstant8
        }
        PhysicalDeviceVulkan12Features | PhysicalDeviceShaderFloat16Int8Features => {
            shader_float16: Float16,
            shader_int8: Int8
        }
        PhysicalDeviceVulkan12Features | PhysicalDeviceShaderAtomicInt64Features => {
            shader_buffer_int64_atomics: Int64Atomics
        }
        PhysicalDeviceVulkan12Features | PhysicalDeviceBufferDeviceAddressFeatures => {
            buffer_device_address: PhysicalStorageBufferAddresses
        }
        PhysicalDeviceVulkan12Features | PhysicalDeviceVulkanMemoryModelFeatures => {
            vulkan_memory_model: VulkanMemoryModel,
            vulkan_memory_model_device_scope: VulkanMemoryModelDeviceScope
        }
        PhysicalDeviceVulkan13Features | PhysicalDeviceShaderIntegerDotProductFeatures => {
            shader_integer_dot_product:
                DotProduct DotProductInputAll DotProductInput4x8Bit DotProductInput4x8BitPacked
        }
        PhysicalDeviceShaderAtomicFloatFeaturesEXT => {
            shader_buffer_float32_atomic_add: AtomicFloat32AddEXT,
            shader_buffer_float64_atomic_add: AtomicFloat64AddEXT
        }
        PhysicalDeviceCooperativeMatrixFeaturesKHR => { cooperative_matrix: CooperativeMatrixKHR }
        PhysicalDeviceShaderClockFeaturesKHR => { shader_subgroup_clock: ShaderClockKHR }
    }
    enabled
}
