//! Converts between the bytes of a texel and the numbers that a kernel sees.

use half::f16;

use crate::{Encoding, FormatInfo};

const ALPHA: usize = 3;

/// The width and the bits of each channel of a texel, in memory's order.
pub fn fields(info: &FormatInfo, texel: &[u8]) -> impl Iterator<Item = (u32, u32)> + use<> {
    let mut rest = texel.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
    info.bits.iter().map(move |&width| {
        let field = rest as u32 & largest(width);
        rest >>= width;
        (width, field)
    })
}

/// Writes a texel from the 32 bits that a kernel has read for red, green, blue and alpha. Every
/// texel that can be read is restored, except that all NaN are alike, as are both forms of -1.
pub fn encode(info: &FormatInfo, mut read: [u32; 4], texel: &mut [u8]) {
    if info.is_reversed() {
        read.swap(0, 2);
    }
    let mut bits = 0_u128;
    for (channel, &width) in info.bits.iter().enumerate().rev() {
        let value = f32::from_bits(read[channel]);
        let scaled =
            |value: f32, most: u32| (f64::from(value) * f64::from(most)).round() as i32 as u32;
        let field = match (info.encoding, width) {
            (Encoding::Uint | Encoding::Sint, _) | (Encoding::Float, 32) => read[channel],
            (Encoding::Float, 16) => f16::from_f32(value).to_bits().into(),
            // These are the upper bits of a half, without its sign.
            (Encoding::Float, _) => u32::from(f16::from_f32(value).to_bits()) >> (15 - width),
            (Encoding::Srgb, _) if channel != ALPHA => scaled(to_srgb(value), largest(width)),
            (Encoding::Unorm | Encoding::Srgb, _) => scaled(value, largest(width)),
            (Encoding::Snorm, _) => scaled(value, largest(width - 1)),
        };
        bits = bits << width | u128::from(field & largest(width));
    }
    texel.copy_from_slice(&bits.to_le_bytes()[..texel.len()]);
}

/// The value of one channel. An sRGB channel is left as it is stored, from 0 to 1.
pub fn value(encoding: Encoding, width: u32, field: u32) -> f64 {
    let signed = f64::from((field << (32 - width)).cast_signed() >> (32 - width));
    match (encoding, width) {
        (Encoding::Uint, _) => field.into(),
        (Encoding::Sint, _) => signed,
        (Encoding::Unorm | Encoding::Srgb, _) => f64::from(field) / f64::from(largest(width)),
        (Encoding::Snorm, _) => (signed / f64::from(largest(width - 1))).max(-1.0),
        (Encoding::Float, 32) => f32::from_bits(field).into(),
        (Encoding::Float, 16) => f16::from_bits(field as u16).into(),
        (Encoding::Float, _) => f16::from_bits((field << (15 - width)) as u16).into(),
    }
}

fn largest(width: u32) -> u32 {
    u32::MAX >> (32 - width)
}

fn to_srgb(linear: f32) -> f32 {
    if linear <= 0.003_130_8 { 12.92 * linear } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ImageFormat;

    fn encoded(format: ImageFormat, read: [f32; 4]) -> Vec<u8> {
        let mut texel = vec![0; format.bytes() as usize];
        encode(FormatInfo::of(format), read.map(f32::to_bits), &mut texel);
        texel
    }

    #[test]
    fn known_texels_are_encoded() {
        let color = [1.0, 0.5, 0.0, 1.0];
        assert_eq!(encoded(ImageFormat::Bgra8Unorm, color), [0, 128, 255, 255]);
        assert_eq!(encoded(ImageFormat::Rgba8Srgb, [0.5; 4]), [188, 188, 188, 128]);
        assert_eq!(encoded(ImageFormat::Rg8Snorm, [-1.0, 0.5, 0.0, 0.0]), [0x81, 64]);
        assert_eq!(encoded(ImageFormat::Rgb10a2Unorm, color), 0xc008_03ff_u32.to_le_bytes());
        assert_eq!(encoded(ImageFormat::Rg11b10Float, color), 0x001c_03c0_u32.to_le_bytes());
    }

    #[test]
    fn every_narrow_channel_is_restored_from_its_value() {
        let is_linear = |it: &&FormatInfo| {
            matches!(it.encoding, Encoding::Unorm | Encoding::Snorm | Encoding::Float)
        };
        for info in FormatInfo::ALL.iter().filter(is_linear).filter(|it| it.bits[0] <= 16) {
            let width = info.bits[0];
            for field in 0..=largest(width) {
                let read = value(info.encoding, width, field);
                let texel = encoded(info.format, [read as f32; 4]);
                let (_, restored) = fields(info, &texel).next().unwrap();
                let is_same = value(info.encoding, width, restored) == read;
                assert!(is_same || read.is_nan(), "{} {field}", info.format);
            }
        }
    }
}
