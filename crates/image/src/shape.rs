//! The size of an image.

use std::fmt;

/// The size of an image, with its layers and mip levels.
///
/// In memory the texels are tightly packed: by level, then layer, then depth, row and column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ImageShape {
    /// 1, 2 or 3.
    pub dimensions: u32,
    /// The width, height and depth of the first level. An axis that the image lacks is 1.
    pub extent: [u32; 3],
    /// How many layers it has. A 3D image has one.
    pub layers: u32,
    /// How many mip levels it has. Each is half as large as the last, rounded down.
    pub levels: u32,
}

impl ImageShape {
    /// One row of texels.
    pub const fn d1(width: u32) -> Self {
        Self { dimensions: 1, extent: [width, 1, 1], layers: 1, levels: 1 }
    }

    /// A rectangle of texels.
    pub const fn d2(width: u32, height: u32) -> Self {
        Self { dimensions: 2, extent: [width, height, 1], layers: 1, levels: 1 }
    }

    /// A volume of texels.
    pub const fn d3(width: u32, height: u32, depth: u32) -> Self {
        Self { dimensions: 3, extent: [width, height, depth], layers: 1, levels: 1 }
    }

    /// A shape with the one, two or three axes of `size`, width first.
    pub fn of(size: &[u32]) -> Option<Self> {
        match *size {
            [width] => Some(Self::d1(width)),
            [width, height] => Some(Self::d2(width, height)),
            [width, height, depth] => Some(Self::d3(width, height, depth)),
            _ => None,
        }
    }

    /// Makes it an array of this many layers.
    #[must_use]
    pub const fn with_layers(self, layers: u32) -> Self {
        Self { layers, ..self }
    }

    /// Gives it this many mip levels.
    #[must_use]
    pub const fn with_levels(self, levels: u32) -> Self {
        Self { levels, ..self }
    }

    /// The width, height and depth of a mip level.
    pub fn extent_at(&self, level: u32) -> [u32; 3] {
        self.extent.map(|axis| axis.checked_shr(level).unwrap_or(0).max(1))
    }

    /// The axes that it has, width first.
    pub fn size(&self) -> &[u32] {
        &self.extent[..self.dimensions.min(3) as usize]
    }
}

/// Such as `640x480`, or `64x64, 6 layers, 7 levels`.
impl fmt::Display for ImageShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&Vec::from_iter(self.size().iter().map(u32::to_string)).join("x"))?;
        let counts = [(self.layers, "layers"), (self.levels, "levels")].into_iter();
        counts
            .filter(|it| it.0 != 1)
            .try_for_each(|(count, noun)| write!(formatter, ", {count} {noun}"))
    }
}
