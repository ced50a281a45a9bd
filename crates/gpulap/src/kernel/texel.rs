//! Chooses and checks the format of a texel buffer.

use gpulap_spirv::ImageFormat;
use gpulap_spirv::reflect::{Binding, BindingKind, NumberKind};

use crate::{Result, Scalar, TexelFormat};

/// The format that is `given`, or else declared, or else one 32-bit channel.
pub(super) fn format_of(binding: &Binding, given: Option<TexelFormat>) -> Result<TexelFormat> {
    let location = format!("binding {} of set {}", binding.binding, binding.set);
    let declared = match binding.kind {
        BindingKind::StorageTexel(format) if format != ImageFormat::Unknown => {
            let unknown = || {
                error!(Unsupported, "{location} has the format {format:?}, which is not supported")
            };
            Some(translate(format).ok_or_else(unknown)?)
        }
        _ => None,
    };
    let read_as = read_as(binding);
    let format = given.or(declared).unwrap_or(TexelFormat::new(read_as, 1));
    if let Some(declared) = declared {
        ensure!(
            format == declared,
            InvalidArgument,
            "{location} is declared as {declared:?}, not {format:?}"
        );
    }
    let gives = read_type(format, &location)?;
    ensure!(
        gives == read_as,
        InvalidArgument,
        "{location} is read as {read_as}, and {format:?} gives {gives}"
    );
    Ok(format)
}

/// The type as which a kernel reads the texels of a buffer or an image.
pub(super) fn read_as(binding: &Binding) -> Scalar {
    match binding.element.map(|number| number.kind) {
        Some(NumberKind::Signed) => Scalar::I32,
        Some(NumberKind::Unsigned) => Scalar::U32,
        _ => Scalar::F32,
    }
}

/// Returns the type as which a kernel reads a format. Fails if the format does not exist.
pub(super) fn read_type(format: TexelFormat, location: &str) -> Result<Scalar> {
    use Scalar::*;
    let read_as = match (format.scalar, format.normalized) {
        _ if !matches!(format.channels, 1 | 2 | 4) => None,
        (I8 | I16 | U8 | U16, true) | (F16 | F32, false) => Some(F32),
        (I8 | I16 | I32, false) => Some(I32),
        (U8 | U16 | U32, false) => Some(U32),
        _ => None,
    };
    read_as.ok_or_else(|| {
        error!(
            Unsupported,
            "{location} cannot be {format:?}; use 1, 2 or 4 channels of f16, f32 or integers of up \
             to 32 bits, and normalize only those of 8 or 16"
        )
    })
}

fn translate(format: ImageFormat) -> Option<TexelFormat> {
    use ImageFormat::*;
    let families = [
        ([R32f, Rg32f, Rgba32f], Scalar::F32, false),
        ([R16f, Rg16f, Rgba16f], Scalar::F16, false),
        ([R32i, Rg32i, Rgba32i], Scalar::I32, false),
        ([R16i, Rg16i, Rgba16i], Scalar::I16, false),
        ([R8i, Rg8i, Rgba8i], Scalar::I8, false),
        ([R32ui, Rg32ui, Rgba32ui], Scalar::U32, false),
        ([R16ui, Rg16ui, Rgba16ui], Scalar::U16, false),
        ([R8ui, Rg8ui, Rgba8ui], Scalar::U8, false),
        ([R16, Rg16, Rgba16], Scalar::U16, true),
        ([R8, Rg8, Rgba8], Scalar::U8, true),
        ([R16Snorm, Rg16Snorm, Rgba16Snorm], Scalar::I16, true),
        ([R8Snorm, Rg8Snorm, Rgba8Snorm], Scalar::I8, true),
    ];
    families.into_iter().find_map(|(formats, scalar, normalized)| {
        let channels = 1 << formats.iter().position(|&known| known == format)?;
        Some(TexelFormat { scalar, channels, normalized })
    })
}
