//! Describes the images that a kernel declares.

use gpulap_image::FormatInfo;
use gpulap_spirv::reflect::{Binding, ImageType, ImageUsage};

use super::texel::read_as;
use crate::{ImageParameter, ImageUse, Result};

pub(super) fn parameter(binding: &Binding, declared: ImageType) -> Result<ImageParameter> {
    let ImageType { usage, dimensions, is_arrayed, format } = declared;
    let known = FormatInfo::from_spirv(format as u32);
    ensure!(
        known.is_some() || format == gpulap_spirv::ImageFormat::Unknown,
        Unsupported,
        "binding {} of set {} has the format {format:?}, which is not supported",
        binding.binding,
        binding.set
    );
    let usage = match usage {
        ImageUsage::Sampled => ImageUse::Sampled,
        ImageUsage::Combined => ImageUse::Combined,
        ImageUsage::Storage => ImageUse::Storage,
    };
    let format = known.map(|info| info.format);
    Ok(ImageParameter { usage, dimensions, is_arrayed, format, read_as: read_as(binding) })
}
