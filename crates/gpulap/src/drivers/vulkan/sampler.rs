//! The device's samplers. A device allows few, so equal ones are shared.

use std::sync::Arc;

use ash::vk;
use parking_lot::Mutex;

use super::conv::OrCannot;
use super::features::ANISOTROPY;
use super::gpu::{Gpu, Owned};
use crate::{AddressMode, BorderColor, Filter, Result, Sampler};

/// Beyond this many, the samplers that no commands use are destroyed.
const MAX_KEPT: usize = 256;

pub(super) type SharedSampler = Arc<Owned<vk::Sampler>>;

#[derive(Default)]
pub(super) struct Samplers(Mutex<Vec<(Sampler, SharedSampler)>>);

impl Samplers {
    /// # Safety
    ///
    /// The sampler has passed the checks of a dispatch.
    pub unsafe fn get(&self, gpu: &Arc<Gpu>, sampler: &Sampler) -> Result<SharedSampler> {
        let mut known = self.0.lock();
        if let Some((_, handle)) = known.iter().find(|(own, _)| own == sampler) {
            return Ok(Arc::clone(handle));
        }
        if known.len() >= MAX_KEPT {
            known.retain(|(_, handle)| Arc::strong_count(handle) > 1);
        }
        let limits = &gpu.physical.limits;
        let anisotropy =
            if gpu.setup.bits.has(ANISOTROPY) { limits.max_sampler_anisotropy } else { 1.0 };
        let bias = limits.max_sampler_lod_bias;
        ensure!(
            sampler.anisotropy <= anisotropy && sampler.lod_bias.abs() <= bias,
            Unsupported,
            "{} allows a sampler an anisotropy of {anisotropy} and a bias of {bias}, unlike {sampler}",
            gpu.capabilities.name
        );
        // SAFETY: the caller promises a valid sampler, and it is within the limits.
        let handle = gpu.make(|device| unsafe { device.create_sampler(&describe(sampler), None) });
        let handle = Arc::new(handle.or_cannot("create a sampler")?);
        known.push((*sampler, Arc::clone(&handle)));
        Ok(handle)
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

fn describe(sampler: &Sampler) -> vk::SamplerCreateInfo<'static> {
    // Both of Vulkan's enumerations have 0 for nearest and 1 for linear.
    let [mag, min, mip] = [sampler.mag_filter, sampler.min_filter, sampler.mip_filter]
        .map(|filter| i32::from(filter == Filter::Linear));
    let [u, v, w] = sampler.address_modes.map(|mode| match mode {
        AddressMode::Repeat => vk::SamplerAddressMode::REPEAT,
        AddressMode::Mirror => vk::SamplerAddressMode::MIRRORED_REPEAT,
        AddressMode::Border => vk::SamplerAddressMode::CLAMP_TO_BORDER,
        _ => vk::SamplerAddressMode::CLAMP_TO_EDGE,
    });
    let border = match sampler.border {
        BorderColor::Black => {
            [vk::BorderColor::FLOAT_OPAQUE_BLACK, vk::BorderColor::INT_OPAQUE_BLACK]
        }
        BorderColor::White => {
            [vk::BorderColor::FLOAT_OPAQUE_WHITE, vk::BorderColor::INT_OPAQUE_WHITE]
        }
        _ => [vk::BorderColor::FLOAT_TRANSPARENT_BLACK, vk::BorderColor::INT_TRANSPARENT_BLACK],
    };
    vk::SamplerCreateInfo::default()
        .mag_filter(vk::Filter::from_raw(mag))
        .min_filter(vk::Filter::from_raw(min))
        .mipmap_mode(vk::SamplerMipmapMode::from_raw(mip))
        .address_mode_u(u)
        .address_mode_v(v)
        .address_mode_w(w)
        .border_color(border[usize::from(sampler.integer_border)])
        .min_lod(sampler.lod_range[0])
        .max_lod(sampler.lod_range[1])
        .mip_lod_bias(sampler.lod_bias)
        .anisotropy_enable(sampler.anisotropy > 1.0)
        .max_anisotropy(sampler.anisotropy)
        .unnormalized_coordinates(sampler.unnormalized)
}
