//! Pictures as arrays of rows, columns and channels.

use std::io::{BufRead, Seek, Write};
use std::path::Path;

use gpulap::{Result, Scalar};
use png::{BitDepth, ColorType, Decoder, Encoder, EncodingError, Transformations};

use super::{Sink, Value, room};

const COLOR_TYPES: [ColorType; 4] =
    [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba];

/// Returns a picture's type and shape, and gives its elements to any `sink`.
pub(super) fn visit(
    file: impl BufRead + Seek,
    path: &Path,
    sink: Option<Sink<'_>>,
) -> Result<(Scalar, Vec<u64>)> {
    let invalid = |cause| error!(InvalidArgument, "{path:?} cannot be read as a PNG: {cause}");
    let mut decoder = Decoder::new(file);
    let color_type = decoder.read_header_info().map_err(invalid)?.color_type;
    // No device has images of three channels.
    let is_colored = matches!(color_type, ColorType::Rgb | ColorType::Indexed);
    decoder.set_transformations(if is_colored {
        Transformations::ALPHA
    } else {
        Transformations::EXPAND
    });
    let mut reader = decoder.read_info().map_err(invalid)?;
    // The decoder would panic.
    let palette_bytes = reader.info().palette.as_ref().map_or(0, |palette| palette.len());
    ensure!(
        palette_bytes.is_multiple_of(3),
        InvalidArgument,
        "{path:?} cannot be read as a PNG: its palette of {palette_bytes} bytes is damaged"
    );
    let (color_type, depth) = reader.output_color_type();
    let element = if depth == BitDepth::Sixteen { Scalar::U16 } else { Scalar::U8 };
    let shape =
        vec![reader.info().height.into(), reader.info().width.into(), color_type.samples() as u64];
    if let Some(sink) = sink {
        let bytes = super::size(element, &shape)?;
        let mut texels = room(bytes)?;
        texels.resize(bytes as usize, 0);
        reader.next_frame(&mut texels).map_err(invalid)?;
        swap_ends(&mut texels, element);
        sink(&texels)?;
    }
    Ok((element, shape))
}

/// Layers and slices are written one below the other.
pub(super) fn write(out: &mut dyn Write, value: &Value, path: &Path) -> Result<()> {
    let size = match (value.element(), value.shape()) {
        (Scalar::U8 | Scalar::U16, &[height, width]) => Some([width, height, 1]),
        (Scalar::U8 | Scalar::U16, &[ref rows @ .., width, channels @ 1..=4]) => {
            Some([width, rows.iter().product(), channels])
        }
        _ => None,
    };
    let size =
        size.and_then(|it| Some([it[0].try_into().ok()?, it[1].try_into().ok()?, it[2] as u32]));
    let size = size.ok_or_else(|| {
        error!(
            InvalidArgument,
            "a PNG holds rows of up to 4 channels of u8 or u16, and not {}",
            value.kind()
        )
        .with_remedy("Write it as .npy")
    })?;
    let mut texels = value.contents()?.into_owned();
    swap_ends(&mut texels, value.element());
    let depth = if value.element() == Scalar::U16 { BitDepth::Sixteen } else { BitDepth::Eight };
    encode(out, size, depth, &texels).map_err(|cause| error!(Io, "cannot write {path:?}: {cause}"))
}

pub(crate) fn encode(
    out: &mut dyn Write,
    [width, height, channels]: [u32; 3],
    depth: BitDepth,
    texels: &[u8],
) -> Result<(), EncodingError> {
    let mut encoder = Encoder::new(out, width, height);
    encoder.set_color(COLOR_TYPES[channels as usize - 1]);
    encoder.set_depth(depth);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(texels)?;
    writer.finish()
}

/// PNG is big-endian.
fn swap_ends(texels: &mut [u8], element: Scalar) {
    texels.chunks_exact_mut(element.bytes()).for_each(<[u8]>::reverse);
}
