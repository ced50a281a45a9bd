//! Draws how an image differs from what it should be.

use std::sync::Arc;

use gpulap::Result;
use gpulap_image::{Encoding, FormatInfo, View, texel};
use png::BitDepth;

use crate::blob::Blob;
use crate::value::number::float_distance;
use crate::value::png::encode;

/// A larger picture is scaled down.
const MAX_SIDE: usize = 768;

/// The smallest difference is this bright, so that none is missed.
const LEAST_BRIGHTNESS: f64 = 0.35;

/// A texel as it should be, and as it is.
type Colors = [[f64; 4]; 2];

/// One layer of an image that is wrong, as three PNG files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pictures {
    /// What it should hold. Alpha is left out.
    pub expected: Vec<u8>,
    /// What it holds.
    pub found: Vec<u8>,
    /// Black where the two are equal, and otherwise from dark red up to white for the largest error.
    pub difference: Vec<u8>,
    /// Which texels they show, such as `rgba8unorm 640x480` or `r32float 64x64, slice 3`.
    pub caption: String,
}

/// The expected and the found texels of the whole image that a view is of.
#[derive(Clone, Debug)]
pub(crate) struct ComparedImage {
    pub view: View,
    pub states: Arc<[Blob; 2]>,
    /// Where the largest error is.
    pub worst_byte: u64,
}

/// The rest of a mismatch says how the texels differ.
impl PartialEq for ComparedImage {
    fn eq(&self, other: &Self) -> bool {
        (self.view, self.worst_byte) == (other.view, other.worst_byte)
    }
}

impl ComparedImage {
    /// Draws the layer or slice that has the largest error.
    pub fn draw(&self) -> Result<Option<Pictures>> {
        let format = self.view.format;
        let whole = View::of(format, self.view.whole);
        let Some(level) = whole.each_level().find(|it| it.in_whole.contains(&self.worst_byte))
        else {
            return Ok(None);
        };
        let [width, height, _] = level.extent.map(|axis| axis as usize);
        let slice_bytes = (width * height) as u64 * format.bytes();
        let slice = (self.worst_byte - level.in_whole.start) / slice_bytes;
        let start = level.in_whole.start + slice * slice_bytes;
        let texels = [
            self.states[0].read(start..start + slice_bytes)?,
            self.states[1].read(start..start + slice_bytes)?,
        ];

        let info = FormatInfo::of(format);
        let step = width.max(height).div_ceil(MAX_SIDE);
        let size = [width, height].map(|axis| axis.div_ceil(step));
        // Each pixel shows the texel with the largest error among those that it covers.
        let mut pixels = vec![(-1.0, [[0.0; 4]; 2]); size[0] * size[1]];
        let [expected, found] =
            texels.each_ref().map(|it| it.chunks_exact(format.bytes() as usize));
        for (at, pair) in expected.zip(found).enumerate() {
            let colors = [color(info, pair.0), color(info, pair.1)];
            let error = colors[0]
                .iter()
                .zip(colors[1])
                .map(|(&old, new)| float_distance(old, new))
                .fold(0.0, f64::max);
            let pixel = &mut pixels[at / width / step * size[0] + at % width / step];
            if error > pixel.0 {
                *pixel = (error, colors);
            }
        }

        let finite = |value: &f64| value.is_finite();
        let shown =
            pixels.iter().flat_map(|(_, [expected, _])| &expected[..3]).copied().filter(finite);
        let top = if matches!(info.encoding, Encoding::Uint | Encoding::Sint) {
            f64::MIN_POSITIVE
        } else {
            1.0
        };
        let [low, high] =
            shown.fold([0.0, top], |[low, high], value| [value.min(low), value.max(high)]);
        let largest =
            pixels.iter().map(|pixel| pixel.0).filter(finite).fold(f64::MIN_POSITIVE, f64::max);
        let picture = |rgb: &dyn Fn(f64, &Colors) -> [f64; 3]| {
            let bytes = pixels
                .iter()
                .flat_map(|(error, colors)| rgb(*error, colors))
                .map(|it| (it * 255.0).round() as u8);
            let mut file = Vec::new();
            let encoded = encode(
                &mut file,
                [size[0] as u32, size[1] as u32, 3],
                BitDepth::Eight,
                &Vec::from_iter(bytes),
            );
            encoded.map(|()| file).map_err(|cause| error!(Other, "cannot draw an image: {cause}"))
        };
        let side = |which: usize| {
            picture(&|_, colors| [0, 1, 2].map(|it| (colors[which][it] - low) / (high - low)))
        };
        let difference = picture(&|error, _| {
            let heat = if error > 0.0 {
                LEAST_BRIGHTNESS + (3.0 - LEAST_BRIGHTNESS) * error / largest
            } else {
                0.0
            };
            [heat, heat - 1.0, heat - 2.0]
        })?;

        let slices = (level.in_whole.end - level.in_whole.start) / slice_bytes;
        let parts =
            [(whole.whole.levels > 1, "level", level.number.into()), (slices > 1, "slice", slice)];
        let parts = parts
            .into_iter()
            .filter(|it| it.0)
            .map(|(_, noun, number)| format!(", {noun} {number}"));
        let caption = format!("{format} {width}x{height}{}", String::from_iter(parts));
        Ok(Some(Pictures { expected: side(0)?, found: side(1)?, difference, caption }))
    }
}

/// A texel's red, green, blue and alpha. A single channel is grey.
fn color(info: &FormatInfo, bytes: &[u8]) -> [f64; 4] {
    let mut color = [0.0; 4];
    for (channel, (width, field)) in color.iter_mut().zip(texel::fields(info, bytes)) {
        *channel = texel::value(info.encoding, width, field);
    }
    if info.bits.len() == 1 { [color[0]; 4] } else { color }
}
