//! The part of an image that a kernel is given, and where that lies in memory.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use crate::{ImageFormat, ImageShape, ParseImageError};

/// No device has a larger axis or more layers, and sizes within this cannot overflow.
const MAX_AXIS: u32 = 1 << 18;

/// What a kernel reads for red, green, blue and alpha. As text it is four of the characters
/// `rgba01`, such as `bgra` or `rrr1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Swizzle([u8; 4]);

/// Some levels and layers of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// The format of the image.
    pub format: ImageFormat,
    /// The shape of the whole image.
    pub whole: ImageShape,
    /// The first level, and the one after the last.
    pub levels: [u32; 2],
    /// The first layer, and the one after the last.
    pub layers: [u32; 2],
    /// How its channels are read.
    pub swizzle: Swizzle,
}

/// One level of a view, with all of the view's layers.
#[derive(Clone, Debug)]
pub struct Level {
    /// Its number in the whole image.
    pub number: u32,
    /// Its width, height and depth.
    pub extent: [u32; 3],
    /// Its bytes among those of the view.
    pub in_view: Range<u64>,
    /// Its bytes among those of the whole image.
    pub in_whole: Range<u64>,
}

impl Swizzle {
    /// Each channel is read as itself.
    pub const IDENTITY: Self = Self(*b"rgba");
}

impl fmt::Display for Swizzle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&String::from_utf8_lossy(&self.0))
    }
}

impl FromStr for Swizzle {
    type Err = ParseImageError;

    fn from_str(text: &str) -> Result<Self, ParseImageError> {
        let letters = <[u8; 4]>::try_from(text.trim().to_ascii_lowercase().as_bytes()).ok();
        let letters = letters.filter(|all| all.iter().all(|letter| b"rgba01".contains(letter)));
        letters.map(Self).ok_or_else(|| {
            ParseImageError(format!("the swizzle {text:?} is not four of r, g, b, a, 0 and 1"))
        })
    }
}

impl View {
    /// All of an image.
    pub fn of(format: ImageFormat, whole: ImageShape) -> Self {
        let swizzle = Swizzle::IDENTITY;
        Self { format, whole, levels: [0, whole.levels], layers: [0, whole.layers], swizzle }
    }

    /// Says why no device could have it. The other methods need it to pass this.
    pub fn check(&self) -> Result<(), String> {
        let ImageShape { dimensions, extent, layers, levels } = self.whole;
        let is_sized = extent.iter().chain([&layers]).all(|axis| (1..=MAX_AXIS).contains(axis));
        let lacks_axes = extent.iter().skip(dimensions as usize).all(|&axis| axis == 1);
        if !(is_sized && lacks_axes && (1..=3).contains(&dimensions)) {
            return Err(format!("each axis and the layers must be from 1 to {MAX_AXIS}"));
        }
        if dimensions == 3 && layers > 1 {
            return Err("a 3D image has no layers".into());
        }
        let most = extent.into_iter().max().unwrap_or(1).ilog2() + 1;
        if !(1..=most).contains(&levels) {
            return Err(format!("an image of that size has from 1 to {most} levels"));
        }
        for ([first, end], count, noun) in
            [(self.levels, levels, "levels"), (self.layers, layers, "layers")]
        {
            if first >= end || end > count {
                return Err(format!("the {noun} {first}..{end} are not some of its {count}"));
            }
        }
        Ok(())
    }

    /// Its shape as a kernel sees it.
    pub fn shape(&self) -> ImageShape {
        ImageShape {
            extent: self.whole.extent_at(self.levels[0]),
            layers: self.layers[1] - self.layers[0],
            levels: self.levels[1] - self.levels[0],
            ..self.whole
        }
    }

    /// Its levels, in order.
    pub fn each_level(&self) -> impl Iterator<Item = Level> + use<> {
        let Self { format, whole, levels, layers, .. } = *self;
        let [first, end] = layers.map(u64::from);
        let mut whole_start = 0;
        let mut view_start = 0;
        (0..levels[1]).filter_map(move |number| {
            let extent = whole.extent_at(number);
            let layer_bytes = extent.map(u64::from).iter().product::<u64>() * format.bytes();
            let in_whole = whole_start + first * layer_bytes..whole_start + end * layer_bytes;
            whole_start += u64::from(whole.layers) * layer_bytes;
            (number >= levels[0]).then(|| {
                let in_view = view_start..view_start + (end - first) * layer_bytes;
                view_start = in_view.end;
                Level { number, extent, in_view, in_whole }
            })
        })
    }

    /// The size of its texels when they are tightly packed.
    pub fn bytes(&self) -> u64 {
        self.each_level().last().map_or(0, |level| level.in_view.end)
    }

    /// From its first byte to its last, among those of the whole image.
    pub fn extent_in_whole(&self) -> Range<u64> {
        let ranges = self.each_level().map(|level| level.in_whole);
        ranges.reduce(|first, last| first.start..last.end).unwrap_or_default()
    }

    /// For each channel that a kernel reads, one of the characters `rgba01`.
    pub fn sources(&self) -> [u8; 4] {
        self.swizzle.0
    }
}

/// Such as `rgba8unorm 640x480`, followed by what it leaves out or rearranges.
impl fmt::Display for View {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.format, self.shape())?;
        for (first, noun) in [(self.levels[0], "level"), (self.layers[0], "layer")] {
            if first > 0 {
                write!(formatter, ", from {noun} {first}")?;
            }
        }
        if self.swizzle != Swizzle::IDENTITY {
            write!(formatter, ", read as {}", self.swizzle)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_of_some_layers_lies_in_pieces() {
        let whole =
            View::of(ImageFormat::Rg8Unorm, ImageShape::d2(5, 2).with_layers(3).with_levels(3));
        assert_eq!(whole.bytes(), 3 * (20 + 4 + 2));
        let view = View { levels: [1, 3], layers: [1, 2], ..whole };
        let pieces = Vec::from_iter(view.each_level().map(|it| (it.in_view, it.in_whole)));
        assert_eq!(pieces, [(0..4, 64..68), (4..6, 74..76)]);
        assert_eq!(view.to_string(), "rg8unorm 2x1, 2 levels, from level 1, from layer 1");
    }

    #[test]
    fn impossible_shapes_are_refused() {
        let square = ImageShape::d2(4, 4);
        let volume = ImageShape::d3(4, 4, 4);
        let shapes = [
            ImageShape::d1(0),
            square.with_levels(4),
            square.with_layers(0),
            volume.with_layers(2),
        ];
        assert!(shapes.iter().all(|&shape| View::of(ImageFormat::R8Uint, shape).check().is_err()));
        assert_eq!(View::of(ImageFormat::R8Uint, square.with_levels(3)).check(), Ok(()));
    }
}
