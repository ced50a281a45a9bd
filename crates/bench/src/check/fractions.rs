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

/// A channel of fewer bits is too coarse for a step to pass as rounding.
const MIN_ROUNDED_BITS: u32 = 5;

/// How far a channel is off, in steps of its format.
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

    /// How many channels a texel has.
    pub fn channels(self) -> usize {
        self.0.bits.len()
    }

    /// The number, the width and the bits of each channel in the element at this position.
    pub fn fields(self, element: usize, bits: u64) -> impl Iterator<Item = (usize, u32, u32)> {
        let (first, count) =
            if self.0.is_packed() { (0, self.channels()) } else { (element % self.channels(), 1) };
        let fields = (first..).zip(texel::fields(self.0, &bits.to_le_bytes())).take(count);
        fields.map(|(channel, (width, field))| (channel, width, field))
    }

    /// By default a channel may be one step off, since either neighbour is a valid rounding.
    pub fn compare(self, width: u32, [expected, found]: [u32; 2], given: GivenTolerance) -> Steps {
        let encoding = self.0.encoding;
        let value = |field| texel::value(encoding, width, field);
        // A float's steps grow with its value.
        let at = if encoding == Encoding::Float { expected } else { 0 };
        let step = (value(at ^ 1) - value(at)).abs();
        let error = Some((value(found) - value(expected)) / step).filter(|it| !it.is_nan());
        let is_same = expected == found || value(expected).is_nan() && value(found).is_nan();
        let rounding = f64::from(width >= MIN_ROUNDED_BITS);
        let relative = given.rtol.map_or(0.0, |rtol| rtol * value(expected).abs() / step);
        Steps {
            error: if is_same { 0.0 } else { error.map_or(f64::INFINITY, f64::round) },
            allowed: given.atol.map_or(rounding, |atol| atol / step) + relative,
        }
    }

    /// Moves an element by `steps`, towards the middle if `reach` steps would leave its range.
    pub fn moved(self, bits: u64, steps: u64, reach: u64, goes_up: bool) -> u64 {
        if self.0.is_packed() {
            return bits;
        }
        let count = 1 << self.0.bits[0];
        let sign = if self.0.encoding == Encoding::Snorm { count / 2 } else { 0 };
        let rank = bits ^ sign;
        let goes_up = rank <= reach || goes_up && rank + reach < count;
        (if goes_up { rank + steps } else { rank - steps }) ^ sign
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

    /// The error and the allowance of each channel.
    fn steps(format: ImageFormat, bits: [u64; 2], atol: Option<f64>) -> Vec<[f64; 2]> {
        let fractions = Fractions::of(format).unwrap();
        let pairs = fractions.fields(0, bits[0]).zip(fractions.fields(0, bits[1]));
        let steps = pairs.map(|((_, width, old), (.., new))| {
            fractions.compare(width, [old, new], GivenTolerance { atol, rtol: None })
        });
        steps.map(|steps| [steps.error, steps.allowed.round()]).collect()
    }

    #[test]
    fn errors_are_counted_in_steps_of_each_channel() {
        assert_eq!(steps(ImageFormat::Rgba8Unorm, [200, 197], None), [[-3.0, 1.0]]);
        assert_eq!(steps(ImageFormat::R8Unorm, [0, 1], Some(0.2)), [[1.0, 51.0]]);
        assert_eq!(steps(ImageFormat::R8Snorm, [0xff, 0], None), [[1.0, 1.0]]);
        assert_eq!(steps(ImageFormat::R8Snorm, [0x80, 0x81], None), [[0.0, 1.0]]);
        let packed =
            steps(ImageFormat::Rgb10a2Unorm, [3 << 30 | 5 << 10, 2 << 30 | 7 << 10 | 1], None);
        assert_eq!(packed, [[1.0, 1.0], [2.0, 1.0], [0.0, 1.0], [-1.0, 0.0]]);
        assert_eq!(
            steps(ImageFormat::Rg11b10Float, [0x3c0 << 11, 0x3c1 << 11], None)[1],
            [1.0, 1.0]
        );
        assert!(
            [ImageFormat::R8Uint, ImageFormat::R16Float]
                .into_iter()
                .all(|it| Fractions::of(it).is_none())
        );
    }
}
