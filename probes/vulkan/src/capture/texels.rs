//! The formats of texel buffers that a capture can describe.

use ash::vk::Format;
use gpulap_capture::Texels;

/// For each type of channel and whether it is normalized, its bytes and the formats with 1 to 4.
#[rustfmt::skip]
const FORMATS: [(&str, bool, u64, [Format; 4]); 12] = {
    use Format as F;
    [
        ("u8", true, 1, [F::R8_UNORM, F::R8G8_UNORM, F::R8G8B8_UNORM, F::R8G8B8A8_UNORM]),
        ("i8", true, 1, [F::R8_SNORM, F::R8G8_SNORM, F::R8G8B8_SNORM, F::R8G8B8A8_SNORM]),
        ("u8", false, 1, [F::R8_UINT, F::R8G8_UINT, F::R8G8B8_UINT, F::R8G8B8A8_UINT]),
        ("i8", false, 1, [F::R8_SINT, F::R8G8_SINT, F::R8G8B8_SINT, F::R8G8B8A8_SINT]),
        ("u16", true, 2, [F::R16_UNORM, F::R16G16_UNORM, F::R16G16B16_UNORM, F::R16G16B16A16_UNORM]),
        ("i16", true, 2, [F::R16_SNORM, F::R16G16_SNORM, F::R16G16B16_SNORM, F::R16G16B16A16_SNORM]),
        ("u16", false, 2, [F::R16_UINT, F::R16G16_UINT, F::R16G16B16_UINT, F::R16G16B16A16_UINT]),
        ("i16", false, 2, [F::R16_SINT, F::R16G16_SINT, F::R16G16B16_SINT, F::R16G16B16A16_SINT]),
        ("f16", false, 2, [F::R16_SFLOAT, F::R16G16_SFLOAT, F::R16G16B16_SFLOAT, F::R16G16B16A16_SFLOAT]),
        ("u32", false, 4, [F::R32_UINT, F::R32G32_UINT, F::R32G32B32_UINT, F::R32G32B32A32_UINT]),
        ("i32", false, 4, [F::R32_SINT, F::R32G32_SINT, F::R32G32B32_SINT, F::R32G32B32A32_SINT]),
        ("f32", false, 4, [F::R32_SFLOAT, F::R32G32_SFLOAT, F::R32G32B32_SFLOAT, F::R32G32B32A32_SFLOAT]),
    ]
};

/// A format's description, and the size of one texel.
pub fn describe(format: Format) -> Option<(Texels, u64)> {
    FORMATS.iter().find_map(|&(scalar, normalized, bytes, formats)| {
        let channels = formats.iter().position(|&it| it == format)? as u32 + 1;
        Some((Texels { scalar: scalar.into(), channels, normalized }, bytes * u64::from(channels)))
    })
}
