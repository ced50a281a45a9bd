//! The features that a test program requests of its device, and the structures that carry the
//! request.

use std::ffi::{CStr, c_void};

use ash::{ext, khr, vk};

use crate::Chained;

/// This machine cannot do what the program needs. Tests skip on this error and fail on others.
#[derive(Debug, thiserror::Error)]
pub enum Unsupported {
    /// There is no loader, driver or device.
    #[error("no Vulkan device ({0}); install a driver, such as lavapipe from mesa-vulkan-drivers")]
    Device(String),
    /// The validation layer is missing or does not load.
    #[error("the Vulkan validation layer does not load; install vulkan-validationlayers")]
    Validation,
    /// The device lacks an optional ability.
    #[error("the device lacks {0}")]
    Ability(String),
}

/// An optional feature, with the extensions that bring it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Commands that take addresses in place of buffers.
    AddressCommands,
    /// Buffer device addresses.
    Addresses,
    /// `vkCmdBindDescriptorSets2` and its like.
    BindingByStructure,
    /// Picking from an array of storage buffers by a variable index.
    BufferArrayIndexing,
    /// Descriptor buffers.
    DescriptorBuffers,
    /// Descriptor heaps.
    DescriptorHeaps,
    /// This extension, with none of its features.
    Extension(&'static CStr),
    /// Resetting queries from the host.
    HostQueryReset,
    /// Timeline semaphores that the host signals.
    HostSignals,
    /// Picking from an array of sampled images by a variable index.
    ImageArrayIndexing,
    /// Inline uniform blocks.
    InlineBlocks,
    /// Code chained to a pipeline's stage, with no module.
    InlineCode,
    /// The Vulkan memory model, without device scope.
    MemoryModel,
    /// Descriptors of no buffer.
    NullDescriptors,
    /// Arrays of descriptors that are not full.
    PartlyBound,
    /// What the compiler says of a pipeline.
    CompilerStatistics,
    /// Pipeline statistics queries.
    PipelineStatistics,
    /// Push descriptors.
    PushDescriptors,
    /// The device-wide clock in shaders.
    ShaderClock,
    /// Shader objects.
    ShaderObject,
    /// Pipelines and shader objects whose subgroup size may vary.
    SubgroupSizeControl,
    /// Those that require full subgroups.
    FullSubgroups,
    /// `vkQueueSubmit2` and `vkCmdPipelineBarrier2`.
    Synchronization2,
    /// Timeline semaphores.
    Timeline,
    /// Arrays of descriptors without a size.
    UnsizedDescriptorArrays,
    /// Changing storage buffers in a set that is bound.
    UpdateAfterBind,
    /// Stores from vertex shaders.
    VertexStores,
    /// Workgroup sizes given by `LocalSizeId`.
    WorkgroupSizeId,
}

impl Need {
    pub(crate) fn extension(self) -> Option<&'static CStr> {
        match self {
            Self::BindingByStructure => Some(khr::maintenance6::NAME),
            Self::DescriptorBuffers => Some(ext::descriptor_buffer::NAME),
            Self::AddressCommands => Some(c"VK_KHR_device_address_commands"),
            Self::DescriptorHeaps => Some(c"VK_EXT_descriptor_heap"),
            Self::Extension(name) => Some(name),
            Self::CompilerStatistics => Some(khr::pipeline_executable_properties::NAME),
            Self::InlineCode => Some(khr::maintenance5::NAME),
            Self::NullDescriptors => Some(ext::robustness2::NAME),
            Self::PushDescriptors => Some(khr::push_descriptor::NAME),
            Self::ShaderClock => Some(khr::shader_clock::NAME),
            Self::ShaderObject => Some(ext::shader_object::NAME),
            _ => None,
        }
    }
}

/// Where the request for features goes. A layer that adds features must cope with each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FeatureStyle {
    /// `VkPhysicalDeviceFeatures2`, then one structure for each Vulkan version.
    #[default]
    ByVersion,
    /// `VkPhysicalDeviceFeatures2`, then one structure for each feature.
    ByFeature,
    /// `pEnabledFeatures` alone, as in Vulkan 1.0.
    Plain,
}

/// How to open a [`Gpu`](crate::Gpu).
#[derive(Clone, Copy, Debug)]
pub struct Setup<'a> {
    /// The Vulkan version that the program declares.
    pub version: u32,
    /// The features to turn on.
    pub needs: &'a [Need],
    /// How to ask for them.
    pub style: FeatureStyle,
    /// Put an [`UnknownStructure`] at the head of the device's chain.
    pub unknown_structure: bool,
    /// Open up to two queues of every family, rather than one queue that computes.
    pub all_queues: bool,
    /// Turn on the validation layer, with synchronization checks, below every injected layer.
    pub validate: bool,
    /// Turn on another layer, between the injected ones and validation.
    pub layer: Option<&'a CStr>,
}

impl Default for Setup<'_> {
    fn default() -> Self {
        Self {
            version: vk::API_VERSION_1_3,
            needs: &[],
            style: FeatureStyle::default(),
            unknown_structure: false,
            all_queues: false,
            validate: false,
            layer: None,
        }
    }
}

/// A structure from a future Vulkan, whose size no layer can know.
#[repr(C)]
pub struct UnknownStructure {
    kind: vk::StructureType,
    next: *mut c_void,
    payload: [u64; 64],
}

// SAFETY: it starts with a type and a next pointer, as every member of a chain does.
unsafe impl vk::ExtendsDeviceCreateInfo for UnknownStructure {}

impl UnknownStructure {
    /// Its type, in the range of an extension that does not exist.
    pub const KIND: vk::StructureType = vk::StructureType::from_raw(1_009_999_000);
    const PAYLOAD: [u64; 64] = [0x5eed_5eed_5eed_5eed; 64];

    /// Whether all of it arrived.
    pub fn is_intact(&self) -> bool {
        self.payload == Self::PAYLOAD
    }
}

impl Default for UnknownStructure {
    fn default() -> Self {
        Self { kind: Self::KIND, next: std::ptr::null_mut(), payload: Self::PAYLOAD }
    }
}

/// The storage behind a device's chain of features.
#[derive(Default)]
pub(crate) struct Features {
    core: vk::PhysicalDeviceFeatures2<'static>,
    version_1_2: vk::PhysicalDeviceVulkan12Features<'static>,
    version_1_3: vk::PhysicalDeviceVulkan13Features<'static>,
    timeline: vk::PhysicalDeviceTimelineSemaphoreFeatures<'static>,
    // These three stay false. A layer that wants them must set them, not chain a second copy.
    address: vk::PhysicalDeviceBufferDeviceAddressFeatures<'static>,
    atomics: vk::PhysicalDeviceShaderAtomicInt64Features<'static>,
    query_reset: vk::PhysicalDeviceHostQueryResetFeatures<'static>,
    clock: vk::PhysicalDeviceShaderClockFeaturesKHR<'static>,
    shader_object: vk::PhysicalDeviceShaderObjectFeaturesEXT<'static>,
    maintenance5: vk::PhysicalDeviceMaintenance5FeaturesKHR<'static>,
    maintenance6: vk::PhysicalDeviceMaintenance6FeaturesKHR<'static>,
    descriptor_buffer: vk::PhysicalDeviceDescriptorBufferFeaturesEXT<'static>,
    robustness: vk::PhysicalDeviceRobustness2FeaturesEXT<'static>,
    compiler: vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR<'static>,
    /// Of extensions that are newer than ash, whose first feature is the one to turn on.
    newer: Vec<Chained<[vk::Bool32; 2]>>,
    unknown: UnknownStructure,
}

impl Features {
    pub fn new(needs: &[Need]) -> Self {
        let mut all = Self::default();
        all.timeline.timeline_semaphore =
            needs.iter().any(|need| matches!(need, Need::HostSignals | Need::Timeline)).into();
        for need in needs {
            *match need {
                Need::BufferArrayIndexing => {
                    &mut all.core.features.shader_storage_buffer_array_dynamic_indexing
                }
                Need::Addresses => &mut all.version_1_2.buffer_device_address,
                Need::BindingByStructure => &mut all.maintenance6.maintenance6,
                Need::DescriptorBuffers => &mut all.descriptor_buffer.descriptor_buffer,
                Need::NullDescriptors => &mut all.robustness.null_descriptor,
                Need::PartlyBound => &mut all.version_1_2.descriptor_binding_partially_bound,
                Need::ImageArrayIndexing => {
                    &mut all.core.features.shader_sampled_image_array_dynamic_indexing
                }
                Need::InlineBlocks => &mut all.version_1_3.inline_uniform_block,
                Need::PushDescriptors | Need::Extension(_) => continue,
                Need::CompilerStatistics => &mut all.compiler.pipeline_executable_info,
                Need::AddressCommands => {
                    &mut all.newer.push_mut(Chained::new(1_000_318_006, [0; 2])).body[0]
                }
                Need::DescriptorHeaps => {
                    &mut all.newer.push_mut(Chained::new(1_000_135_009, [0; 2])).body[0]
                }
                Need::UpdateAfterBind => {
                    &mut all.version_1_2.descriptor_binding_storage_buffer_update_after_bind
                }
                Need::HostQueryReset => &mut all.version_1_2.host_query_reset,
                Need::InlineCode => &mut all.maintenance5.maintenance5,
                Need::MemoryModel => &mut all.version_1_2.vulkan_memory_model,
                Need::PipelineStatistics => &mut all.core.features.pipeline_statistics_query,
                Need::ShaderClock => &mut all.clock.shader_device_clock,
                Need::ShaderObject => &mut all.shader_object.shader_object,
                Need::SubgroupSizeControl => &mut all.version_1_3.subgroup_size_control,
                Need::FullSubgroups => &mut all.version_1_3.compute_full_subgroups,
                Need::Synchronization2 => &mut all.version_1_3.synchronization2,
                Need::HostSignals | Need::Timeline => &mut all.version_1_2.timeline_semaphore,
                Need::UnsizedDescriptorArrays => &mut all.version_1_2.runtime_descriptor_array,
                Need::VertexStores => &mut all.core.features.vertex_pipeline_stores_and_atomics,
                Need::WorkgroupSizeId => &mut all.version_1_3.maintenance4,
            } = vk::TRUE;
        }
        all
    }

    pub fn request(&mut self, setup: &Setup) -> vk::DeviceCreateInfo<'_> {
        let mut info = vk::DeviceCreateInfo::default();
        if self.clock.shader_device_clock == vk::TRUE {
            info = info.push_next(&mut self.clock);
        }
        if self.shader_object.shader_object == vk::TRUE {
            info = info.push_next(&mut self.shader_object);
        }
        if self.maintenance5.maintenance5 == vk::TRUE {
            info = info.push_next(&mut self.maintenance5);
        }
        if self.maintenance6.maintenance6 == vk::TRUE {
            info = info.push_next(&mut self.maintenance6);
        }
        if self.descriptor_buffer.descriptor_buffer == vk::TRUE {
            info = info.push_next(&mut self.descriptor_buffer);
        }
        if self.robustness.null_descriptor == vk::TRUE {
            info = info.push_next(&mut self.robustness);
        }
        if self.compiler.pipeline_executable_info == vk::TRUE {
            info = info.push_next(&mut self.compiler);
        }
        info = self.newer.iter_mut().fold(info, |info, features| info.push_next(features));
        info = match setup.style {
            FeatureStyle::ByVersion => info
                .push_next(&mut self.version_1_3)
                .push_next(&mut self.version_1_2)
                .push_next(&mut self.core),
            FeatureStyle::ByFeature => info
                .push_next(&mut self.timeline)
                .push_next(&mut self.address)
                .push_next(&mut self.atomics)
                .push_next(&mut self.query_reset)
                .push_next(&mut self.core),
            FeatureStyle::Plain => info.enabled_features(&self.core.features),
        };
        if setup.unknown_structure { info.push_next(&mut self.unknown) } else { info }
    }
}
