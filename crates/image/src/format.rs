//! The formats of texels.

use std::fmt;
use std::str::FromStr;

use crate::ParseImageError;

/// How the bits of a channel stand for its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// An unsigned integer that is read as a fraction from 0 to 1.
    Unorm,
    /// A signed integer that is read as a fraction from -1 to 1.
    Snorm,
    /// Like `Unorm`, with sRGB's transfer function on all channels but alpha.
    Srgb,
    /// An unsigned integer.
    Uint,
    /// A signed integer.
    Sint,
    /// A float. One of fewer than 16 bits has no sign.
    Float,
}

/// The type of number that a kernel gets for each channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReadAs {
    /// A float.
    Float,
    /// A signed integer.
    Sint,
    /// An unsigned integer.
    Uint,
}

/// The facts about one [`ImageFormat`].
#[derive(Clone, Copy, Debug)]
pub struct FormatInfo {
    /// The format.
    pub format: ImageFormat,
    /// How each channel is stored.
    pub encoding: Encoding,
    /// The width of each channel, from the texel's lowest bits on.
    pub bits: &'static [u32],
    /// Its `VkFormat`.
    pub vulkan: i32,
    /// Its number in SPIR-V, or 0 if a kernel cannot declare it.
    pub spirv: u32,
    name: &'static str,
}

macro_rules! formats {
    ($($format:ident: $name:literal, $encoding:ident, $bits:expr, $vulkan:literal, $spirv:literal;)+) => {
        /// How an image stores its texels. As text, it is its name in lower case.
        ///
        /// The channels lie in memory in the order of the name. A kernel reads `Unorm` and `Srgb`
        /// as floats from 0 to 1, and `Snorm` as floats from -1 to 1.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ImageFormat {
            $(#[doc = concat!("`", $name, "`")] $format,)+
        }

        impl ImageFormat {
            /// Every format.
            pub const ALL: &[Self] = &[$(Self::$format),+];
        }

        impl FormatInfo {
            /// The facts about every format, in the order of [`ImageFormat::ALL`].
            pub const ALL: &[Self] = &[$(Self {
                format: ImageFormat::$format,
                encoding: Encoding::$encoding,
                bits: &$bits,
                vulkan: $vulkan,
                spirv: $spirv,
                name: $name,
            }),+];
        }
    };
}

formats! {
    R8Unorm: "r8unorm", Unorm, [8], 9, 15;
    Rg8Unorm: "rg8unorm", Unorm, [8, 8], 16, 13;
    Rgba8Unorm: "rgba8unorm", Unorm, [8, 8, 8, 8], 37, 4;
    R8Snorm: "r8snorm", Snorm, [8], 10, 20;
    Rg8Snorm: "rg8snorm", Snorm, [8, 8], 17, 18;
    Rgba8Snorm: "rgba8snorm", Snorm, [8, 8, 8, 8], 38, 5;
    R8Uint: "r8uint", Uint, [8], 13, 39;
    Rg8Uint: "rg8uint", Uint, [8, 8], 20, 37;
    Rgba8Uint: "rgba8uint", Uint, [8, 8, 8, 8], 41, 32;
    R8Sint: "r8sint", Sint, [8], 14, 29;
    Rg8Sint: "rg8sint", Sint, [8, 8], 21, 27;
    Rgba8Sint: "rgba8sint", Sint, [8, 8, 8, 8], 42, 23;
    R16Unorm: "r16unorm", Unorm, [16], 70, 14;
    Rg16Unorm: "rg16unorm", Unorm, [16, 16], 77, 12;
    Rgba16Unorm: "rgba16unorm", Unorm, [16, 16, 16, 16], 91, 10;
    R16Snorm: "r16snorm", Snorm, [16], 71, 19;
    Rg16Snorm: "rg16snorm", Snorm, [16, 16], 78, 17;
    Rgba16Snorm: "rgba16snorm", Snorm, [16, 16, 16, 16], 92, 16;
    R16Uint: "r16uint", Uint, [16], 74, 38;
    Rg16Uint: "rg16uint", Uint, [16, 16], 81, 36;
    Rgba16Uint: "rgba16uint", Uint, [16, 16, 16, 16], 95, 31;
    R16Sint: "r16sint", Sint, [16], 75, 28;
    Rg16Sint: "rg16sint", Sint, [16, 16], 82, 26;
    Rgba16Sint: "rgba16sint", Sint, [16, 16, 16, 16], 96, 22;
    R16Float: "r16float", Float, [16], 76, 9;
    Rg16Float: "rg16float", Float, [16, 16], 83, 7;
    Rgba16Float: "rgba16float", Float, [16, 16, 16, 16], 97, 2;
    R32Uint: "r32uint", Uint, [32], 98, 33;
    Rg32Uint: "rg32uint", Uint, [32, 32], 101, 35;
    Rgba32Uint: "rgba32uint", Uint, [32, 32, 32, 32], 107, 30;
    R32Sint: "r32sint", Sint, [32], 99, 24;
    Rg32Sint: "rg32sint", Sint, [32, 32], 102, 25;
    Rgba32Sint: "rgba32sint", Sint, [32, 32, 32, 32], 108, 21;
    R32Float: "r32float", Float, [32], 100, 3;
    Rg32Float: "rg32float", Float, [32, 32], 103, 6;
    Rgba32Float: "rgba32float", Float, [32, 32, 32, 32], 109, 1;
    Rgba8Srgb: "rgba8srgb", Srgb, [8, 8, 8, 8], 43, 0;
    Bgra8Unorm: "bgra8unorm", Unorm, [8, 8, 8, 8], 44, 0;
    Bgra8Srgb: "bgra8srgb", Srgb, [8, 8, 8, 8], 50, 0;
    Rgb10a2Unorm: "rgb10a2unorm", Unorm, [10, 10, 10, 2], 64, 11;
    Rg11b10Float: "rg11b10float", Float, [11, 11, 10], 122, 8;
}

impl ImageFormat {
    /// The size of a texel.
    pub fn bytes(self) -> u64 {
        (FormatInfo::of(self).bits.iter().sum::<u32>() / 8).into()
    }

    /// How many channels a texel has.
    pub fn channels(self) -> u32 {
        FormatInfo::of(self).bits.len() as u32
    }
}

impl FormatInfo {
    /// The facts about a format.
    pub fn of(format: ImageFormat) -> &'static Self {
        &Self::ALL[format as usize]
    }

    /// The format with this `VkFormat`.
    pub fn from_vulkan(number: i32) -> Option<&'static Self> {
        Self::ALL.iter().find(|info| info.vulkan == number)
    }

    /// The format that a kernel declares with this number.
    pub fn from_spirv(number: u32) -> Option<&'static Self> {
        Self::ALL.iter().find(|info| info.spirv == number && number != 0)
    }

    /// What a kernel reads it as.
    pub fn read_as(&self) -> ReadAs {
        match self.encoding {
            Encoding::Uint => ReadAs::Uint,
            Encoding::Sint => ReadAs::Sint,
            _ => ReadAs::Float,
        }
    }

    /// Whether its channels share one 32-bit word, and are not whole bytes.
    pub fn is_packed(&self) -> bool {
        !self.bits[0].is_multiple_of(8)
    }

    /// Whether it stores blue first.
    pub fn is_reversed(&self) -> bool {
        self.name.starts_with('b')
    }
}

impl fmt::Display for ImageFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(FormatInfo::of(*self).name)
    }
}

impl FromStr for ImageFormat {
    type Err = ParseImageError;

    fn from_str(text: &str) -> Result<Self, ParseImageError> {
        let found = FormatInfo::ALL.iter().find(|info| info.name.eq_ignore_ascii_case(text.trim()));
        found.map(|info| info.format).ok_or_else(|| {
            let names = Vec::from_iter(FormatInfo::ALL.iter().map(|info| info.name)).join(", ");
            ParseImageError(format!("{text:?} is no image format; the formats are {names}"))
        })
    }
}
