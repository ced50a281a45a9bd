//! A device's enabled features, extensions and queues: our choice, or a wrapped device's.

use std::ffi::CStr;

use ash::{khr, vk};

use super::conv::{c_string, version_text};
use super::features::{DEVICE_SCOPE, Extensions, FeatureBits, PREREQUISITES, TIMELINES};
use super::physical::Physical;
use super::queue_plan::QueuePlan;
use crate::{DeviceOptions, Features, LaneKind, Result, Timing};

/// Features that need only an extension, and no feature bit.
const BY_EXTENSION: [(Features, &CStr); 2] = [
    (Features::EXTERNAL_MEMORY, khr::external_memory_fd::NAME),
    (Features::EXTERNAL_SEMAPHORES, khr::external_semaphore_fd::NAME),
];

/// The features that kernels need in order to time themselves with the shader clock.
const SELF_TIMING: Features = Features::SHADER_CLOCK
    .union(Features::INT64)
    .union(Features::INT64_ATOMICS)
    .union(Features::DEVICE_ADDRESSES);

pub(super) struct Setup {
    pub features: Features,
    pub bits: FeatureBits,
    pub extensions: Extensions,
    pub plan: QueuePlan,
}

impl Setup {
    /// Chooses everything that the device supports and `options` do not disable.
    pub fn choose(physical: &Physical, options: &DeviceOptions) -> Self {
        let wanted = physical.features - options.unwanted;
        let version = physical.basics.api_version;
        let named: Extensions = options.extensions.iter().map(|name| c_string(name)).collect();
        let implied = PREREQUISITES.iter().filter(|(name, _)| named.has(name)).map(|pair| pair.1);
        let named: Extensions = named.iter().chain(implied).collect();
        let bits = physical.bits.choose(wanted, &named);

        let for_features =
            BY_EXTENSION.map(|(feature, name)| wanted.contains(feature).then_some(name));
        let helpful = [
            (!options.without_push_descriptors).then_some(khr::push_descriptor::NAME),
            (version < vk::API_VERSION_1_3).then_some(khr::shader_non_semantic_info::NAME),
            physical.basics.calibration,
            // This extension must be enabled on a device that has it.
            Some(khr::portability_subset::NAME),
        ];
        let ours = for_features.into_iter().chain(helpful).flatten();
        let ours =
            ours.filter(|name| physical.extensions.has(name)).chain(bits.extensions(version));
        let extensions = ours.map(ToOwned::to_owned).chain(named.iter().map(Into::into)).collect();
        Self::new(physical, bits, extensions, &physical.basics.families, options)
    }

    /// Each family's `queue_count` is the number that may be used.
    pub fn new(
        physical: &Physical,
        bits: FeatureBits,
        extensions: Extensions,
        families: &[vk::QueueFamilyProperties],
        options: &DeviceOptions,
    ) -> Self {
        let by_extension = BY_EXTENSION.iter().filter(|(_, name)| extensions.has(name));
        let mut features = by_extension.map(|&(feature, _)| feature).collect::<Features>();
        features |= bits.features() | super::ALWAYS;
        features &= physical.features - options.unwanted;

        let plan = QueuePlan::plan(families, features.contains(Features::SPARSE_BINDING));
        features.set(Features::SPARSE_BINDING, plan.first(LaneKind::Sparse).is_some());
        let compute = plan.first(LaneKind::Compute).map(|queue| plan.queues[queue].family);
        if compute.is_none_or(|family| families[family as usize].timestamp_valid_bits == 0) {
            features -= Features::TIMESTAMPS;
        }
        Self { features, bits, extensions, plan }
    }

    /// Fails unless the setup meets the driver's minimum requirements.
    pub fn check(&self, physical: &Physical) -> Result<()> {
        let name = &physical.basics.name;
        let version = physical.basics.api_version;
        ensure!(
            version >= vk::API_VERSION_1_2,
            Unsupported,
            "{name} is at Vulkan {}, and 1.2 is needed",
            version_text(version)
        );
        ensure!(
            self.bits.has(TIMELINES),
            Unsupported,
            "{name} is without the timelineSemaphore feature, which is needed"
        );
        ensure!(!self.plan.lanes.is_empty(), Unsupported, "{name} has no queue that runs kernels");
        Ok(())
    }

    /// Returns the supported timing methods, the default first.
    pub fn timing(&self) -> Vec<Timing> {
        if !self.features.contains(Features::TIMESTAMPS) {
            return Vec::new();
        }
        // With the Vulkan memory model enabled, even older kernels need this for device scope.
        let has_scope =
            self.bits.has(DEVICE_SCOPE) || !self.bits.features().contains(Features::MEMORY_MODEL);
        let has_clock = self.features.contains(SELF_TIMING) && has_scope;
        if has_clock {
            vec![Timing::Shader, Timing::Timestamp, Timing::Isolated]
        } else {
            vec![Timing::Timestamp, Timing::Isolated]
        }
    }
}
