//! Describes the program's samplers.

use ash::vk;
use gpulap_image::{AddressMode, BorderColor, Filter, Sampler};

use crate::chain;

/// An error says what kind of sampler it is instead of one that a capture can hold.
///
/// # Safety
///
/// `info` is valid.
pub unsafe fn describe(info: &vk::SamplerCreateInfo<'_>) -> Result<Sampler, &'static str> {
    // SAFETY: the caller promises a valid chain.
    let (conversion, reduction) = unsafe {
        (
            chain::find::<vk::SamplerYcbcrConversionInfo<'_>>(info.p_next),
            chain::find::<vk::SamplerReductionModeCreateInfo<'_>>(info.p_next),
        )
    };
    if conversion.is_some() {
        return Err("a sampler that converts YCbCr");
    }
    if reduction.is_some_and(|it| it.reduction_mode != vk::SamplerReductionMode::WEIGHTED_AVERAGE) {
        return Err("a sampler that takes a minimum or a maximum");
    }
    let filter = |filter| match filter {
        vk::Filter::NEAREST => Ok(Filter::Nearest),
        vk::Filter::LINEAR => Ok(Filter::Linear),
        _ => Err("a cubic sampler"),
    };
    let mode = |mode| match mode {
        vk::SamplerAddressMode::REPEAT => Ok(AddressMode::Repeat),
        vk::SamplerAddressMode::MIRRORED_REPEAT => Ok(AddressMode::Mirror),
        vk::SamplerAddressMode::CLAMP_TO_EDGE => Ok(AddressMode::Clamp),
        vk::SamplerAddressMode::CLAMP_TO_BORDER => Ok(AddressMode::Border),
        _ => Err("a sampler that mirrors only once"),
    };
    let mut sampler = Sampler::NEAREST;
    sampler.mag_filter = filter(info.mag_filter)?;
    sampler.min_filter = filter(info.min_filter)?;
    if info.mipmap_mode == vk::SamplerMipmapMode::LINEAR {
        sampler.mip_filter = Filter::Linear;
    }
    sampler.address_modes =
        [mode(info.address_mode_u)?, mode(info.address_mode_v)?, mode(info.address_mode_w)?];
    if sampler.address_modes.contains(&AddressMode::Border) {
        (sampler.border, sampler.integer_border) = match info.border_color {
            vk::BorderColor::FLOAT_TRANSPARENT_BLACK => (BorderColor::Transparent, false),
            vk::BorderColor::INT_TRANSPARENT_BLACK => (BorderColor::Transparent, true),
            vk::BorderColor::FLOAT_OPAQUE_BLACK => (BorderColor::Black, false),
            vk::BorderColor::INT_OPAQUE_BLACK => (BorderColor::Black, true),
            vk::BorderColor::FLOAT_OPAQUE_WHITE => (BorderColor::White, false),
            vk::BorderColor::INT_OPAQUE_WHITE => (BorderColor::White, true),
            _ => return Err("a sampler with a custom border colour"),
        };
    }
    sampler.lod_range =
        [info.min_lod, info.max_lod].map(|lod| lod.clamp(-vk::LOD_CLAMP_NONE, vk::LOD_CLAMP_NONE));
    sampler.lod_bias = info.mip_lod_bias;
    if info.anisotropy_enable == vk::TRUE {
        sampler.anisotropy = info.max_anisotropy;
    }
    sampler.unnormalized = info.unnormalized_coordinates == vk::TRUE;
    Ok(sampler)
}
