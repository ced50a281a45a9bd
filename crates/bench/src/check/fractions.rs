//! Texels that stand for real numbers, and are stored in a few bits: normalized and packed formats.

use fastrand::Rng;
use gpulap_image::{Encoding, FormatInfo, ImageFormat, ReadAs, texel};

use super::tolerance::GivenTolerance;
use super::values::InputKind;
use crate::descriptors::elements_of;
use crate::value::number::is_float;

/// An element of such an image is one channel, or all those of a packed texel.
#[derive(Clone, Copy)]
pub(super) struct Fractions(&'static FormatInfo);

/// How far the worst channel of an element is off, in steps of its format.
pub(super) struct Steps {
    /// Negative if it is too small.
    pub error: f64,
    pub allowed: f64,
}

impl Fractions {
    pub fn of(format: ImageFormat) -> Option<Self> {
        let info = FormatInfo::of(format);
        (info.read_as() == ReadAs::Float && !is_float(elements_of(format).0)).then_some(Self(info))
    }

    /// By default a channel may be one step off, since either neighbour is a valid rounding.
    pub fn compare(self, [expected, found]: [u64; 2], given: GivenTolerance) -> Steps {
        let encoding = self.0.encoding;
        let channels = if self.0.is_packed() { self.0.bits.len() } else { 1 };
        let fields = |bits: u64| texel::fields(self.0, &bits.to_le_bytes()).take(channels);
        let steps = fields(expected).zip(fields(found)).map(|((width, expected), (_, found))| {
            let value = |field| texel::value(encoding, width, field);
            // A float's steps grow with its value.
            let at = if encoding == Encoding::Float { expected } else { 0 };
            let step = (value(at ^ 1) - value(at)).abs();
            let error = Some((value(found) - value(expected)) / step).filter(|it| !it.is_nan());
            let is_same = expected == found || value(expected).is_nan() && value(found).is_nan();
            let tolerance =
                given.atol.unwrap_or(0.0) + given.rtol.unwrap_or(0.0) * value(expected).abs();
            Steps {
                error: if is_same { 0.0 } else { error.map_or(f64::INFINITY, f64::round) },
                allowed: if given.is_set() { tolerance / step } else { 1.0 },
            }
        });
        let excess = |steps: &Steps| {
            if steps.error == 0.0 { f64::MIN } else { steps.error.abs() - steps.allowed }
        };
        steps
            .max_by(|a, b| excess(a).total_cmp(&excess(b)))
            .unwrap_or(Steps { error: 0.0, allowed: 0.0 })
    }

    /// Whether this kind of values is unlike the others, for a picture.
    pub fn has_values(kind: InputKind) -> bool {
        matches!(kind, InputKind::Large | InputKind::Small | InputKind::Zeros)
    }

    /// The bits of a random element.
    pub fn draw(self, kind: InputKind, random: &mut Rng) -> u64 {
        let channels = [(); 4].map(|()| {
            let magnitude = match kind {
                InputKind::Zeros => 0.0,
                InputKind::Small => random.f32() / 32.0,
                // Sums of bright texels overflow, and their neighbours make steep edges.
                InputKind::Large => f32::from(random.u8(..8) > 0),
                _ => random.f32(),
            };
            let is_negative = self.0.encoding == Encoding::Snorm && random.bool();
            if is_negative { -magnitude } else { magnitude }.to_bits()
        });
        let mut bytes = [0; 8];
        texel::encode(self.0, channels, &mut bytes[..self.0.format.bytes() as usize]);
        u64::from_le_bytes(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps(format: ImageFormat, bits: [u64; 2], atol: Option<f64>) -> [f64; 2] {
        let steps =
            Fractions::of(format).unwrap().compare(bits, GivenTolerance { atol, rtol: None });
        [steps.error, steps.allowed.round()]
    }

    #[test]
    fn errors_are_counted_in_steps_of_the_worst_channel() {
        assert_eq!(steps(ImageFormat::Rgba8Unorm, [200, 197], None), [-3.0, 1.0]);
        assert_eq!(steps(ImageFormat::R8Unorm, [0, 1], Some(0.2)), [1.0, 51.0]);
        assert_eq!(steps(ImageFormat::R8Snorm, [0xff, 0], None), [1.0, 1.0]);
        assert_eq!(steps(ImageFormat::R8Snorm, [0x80, 0x81], None), [0.0, 1.0]);
        assert_eq!(steps(ImageFormat::Rgb10a2Unorm, [5 << 10, 7 << 10 | 1], None), [2.0, 1.0]);
        assert_eq!(steps(ImageFormat::Rg11b10Float, [0x3c0 << 11, 0x3c1 << 11], None), [1.0, 1.0]);
        assert!(
            [ImageFormat::R8Uint, ImageFormat::R16Float]
                .into_iter()
                .all(|it| Fractions::of(it).is_none())
        );
    }
}
