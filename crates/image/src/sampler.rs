//! How a kernel samples an image.

use std::fmt;
use std::str::FromStr;

use crate::ParseImageError;

/// A sampler with this as its last level of detail may use every level.
const UNLIMITED_LOD: f32 = 1000.0;

/// How values between texels, or between mip levels, are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// The nearest one is taken.
    Nearest,
    /// The neighbours are interpolated.
    Linear,
}

/// What lies outside an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AddressMode {
    /// The image repeats.
    Repeat,
    /// The image repeats, and every other copy is mirrored.
    Mirror,
    /// The texel at the edge continues.
    Clamp,
    /// Everything has the [border's colour](Sampler::border).
    Border,
}

/// The colour outside an image, for [`AddressMode::Border`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BorderColor {
    /// Zero in every channel.
    Transparent,
    /// Opaque black.
    Black,
    /// Opaque white.
    White,
}

/// How a kernel samples an image. It is a plain value, and belongs to no device.
///
/// As text it is a list of settings, of which later ones win:
///
/// | Setting | Meaning |
/// |---|---|
/// | `nearest`, `linear` | Every filter. `mag=`, `min=` and `mip=` set one. |
/// | `clamp`, `repeat`, `mirror`, `border` | Every axis. `u=`, `v=` and `w=` set one. |
/// | `color=transparent`, `black` or `white` | The border's colour. With `integer`, it is for an image of integers. |
/// | `lod=0..4`, `bias=0.5`, `anisotropy=8` | The levels of detail, what is added to the level, and the most anisotropy. |
/// | `unnormalized` | Coordinates count texels. |
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sampler {
    /// The filter where the image is magnified.
    pub mag_filter: Filter,
    /// The filter where it is minified.
    pub min_filter: Filter,
    /// The filter between mip levels.
    pub mip_filter: Filter,
    /// What lies outside the image on each axis.
    pub address_modes: [AddressMode; 3],
    /// The colour of the border.
    pub border: BorderColor,
    /// Whether that colour is for an image of integers.
    pub integer_border: bool,
    /// The first and last level of detail.
    pub lod_range: [f32; 2],
    /// What is added to the level of detail.
    pub lod_bias: f32,
    /// The most anisotropy. At 1 the filter is isotropic.
    pub anisotropy: f32,
    /// Whether coordinates count texels, and not fractions of the image.
    pub unnormalized: bool,
}

const FILTERS: [(&str, Filter); 2] = [("nearest", Filter::Nearest), ("linear", Filter::Linear)];
const MODES: [(&str, AddressMode); 4] = [
    ("repeat", AddressMode::Repeat),
    ("mirror", AddressMode::Mirror),
    ("clamp", AddressMode::Clamp),
    ("border", AddressMode::Border),
];
const COLORS: [(&str, BorderColor); 3] = [
    ("transparent", BorderColor::Transparent),
    ("black", BorderColor::Black),
    ("white", BorderColor::White),
];

fn named<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
}

fn name_of<T: PartialEq>(table: &[(&'static str, T)], value: T) -> &'static str {
    table.iter().find(|entry| entry.1 == value).map_or("", |entry| entry.0)
}

impl Sampler {
    /// Takes the nearest texel, and clamps coordinates to the edge.
    pub const NEAREST: Self = Self {
        mag_filter: Filter::Nearest,
        min_filter: Filter::Nearest,
        mip_filter: Filter::Nearest,
        address_modes: [AddressMode::Clamp; 3],
        border: BorderColor::Transparent,
        integer_border: false,
        lod_range: [0.0, UNLIMITED_LOD],
        lod_bias: 0.0,
        anisotropy: 1.0,
        unnormalized: false,
    };

    /// Interpolates between texels and between levels, and clamps coordinates to the edge.
    pub const LINEAR: Self = Self::NEAREST.with_filter(Filter::Linear);

    /// Sets every filter.
    #[must_use]
    pub const fn with_filter(self, filter: Filter) -> Self {
        Self { mag_filter: filter, min_filter: filter, mip_filter: filter, ..self }
    }

    /// Sets what lies outside the image on every axis.
    #[must_use]
    pub const fn with_address_mode(self, mode: AddressMode) -> Self {
        Self { address_modes: [mode; 3], ..self }
    }

    /// Whether any of its filters is linear.
    pub fn interpolates(&self) -> bool {
        [self.mag_filter, self.min_filter, self.mip_filter].contains(&Filter::Linear)
    }

    /// Changes what a text such as `repeat,mip=nearest` names, and keeps the rest.
    pub fn with_settings(mut self, text: &str) -> Result<Self, ParseImageError> {
        for setting in
            text.to_ascii_lowercase().split(',').map(str::trim).filter(|it| !it.is_empty())
        {
            self.set(setting).ok_or_else(|| {
                ParseImageError(format!(
                    "{setting:?} is no setting of a sampler; use nearest or linear, with clamp, \
                     repeat, mirror or border"
                ))
            })?;
        }
        Ok(self)
    }

    fn set(&mut self, setting: &str) -> Option<()> {
        let number = |text: &str| text.trim().parse().ok().filter(|it: &f32| it.is_finite());
        match setting.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
            Some(("mag", value)) => self.mag_filter = named(&FILTERS, value)?,
            Some(("min", value)) => self.min_filter = named(&FILTERS, value)?,
            Some(("mip", value)) => self.mip_filter = named(&FILTERS, value)?,
            Some((axis @ ("u" | "v" | "w"), value)) => {
                self.address_modes["uvw".find(axis)?] = named(&MODES, value)?;
            }
            Some(("color" | "colour", value)) => self.border = named(&COLORS, value)?,
            Some(("lod", value)) => {
                let (first, last) = value.split_once("..")?;
                self.lod_range = [number(first)?, number(last)?];
            }
            Some(("bias", value)) => self.lod_bias = number(value)?,
            Some(("anisotropy", value)) => self.anisotropy = number(value)?,
            Some(_) => return None,
            None if setting == "integer" => self.integer_border = true,
            None if setting == "unnormalized" => {
                self.unnormalized = true;
                self.mip_filter = Filter::Nearest;
                self.lod_range = [0.0; 2];
            }
            None => {
                let filtered = named(&FILTERS, setting).map(|filter| self.with_filter(filter));
                *self =
                    filtered.or_else(|| Some(self.with_address_mode(named(&MODES, setting)?)))?;
            }
        }
        Some(())
    }
}

impl FromStr for Sampler {
    type Err = ParseImageError;

    fn from_str(text: &str) -> Result<Self, ParseImageError> {
        Self::NEAREST.with_settings(text)
    }
}

impl fmt::Display for Sampler {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [u, v, w] = self.address_modes.map(|mode| name_of(&MODES, mode));
        let [mag, min, mip] =
            [self.mag_filter, self.min_filter, self.mip_filter].map(|it| name_of(&FILTERS, it));
        let mut text = format!("{mag},{u}{}", if self.unnormalized { ",unnormalized" } else { "" });
        let usual = text.parse().unwrap_or(Self::NEAREST);
        let [first, last] = self.lod_range;
        let others = [
            (min != mag, format!("min={min}")),
            (self.mip_filter != usual.mip_filter, format!("mip={mip}")),
            (v != u, format!("v={v}")),
            (w != u, format!("w={w}")),
            (self.border != usual.border, format!("color={}", name_of(&COLORS, self.border))),
            (self.integer_border, "integer".into()),
            (self.lod_range != usual.lod_range, format!("lod={first}..{last}")),
            (self.lod_bias != 0.0, format!("bias={}", self.lod_bias)),
            (self.anisotropy != 1.0, format!("anisotropy={}", self.anisotropy)),
        ];
        text.extend(others.iter().filter(|it| it.0).flat_map(|it| [",", &it.1]));
        formatter.pad(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sampler_reads_back_from_its_text() {
        for text in [
            "nearest,clamp",
            "linear,border,unnormalized,color=white",
            "linear,repeat,min=nearest,mip=nearest,w=mirror,integer,lod=0.5..3,bias=-1,anisotropy=8",
        ] {
            assert_eq!(text.parse::<Sampler>().unwrap().to_string(), text);
        }
        assert_eq!(" Linear, ".parse(), Ok(Sampler::LINEAR));
        assert!(["cubic", "lod=1", "bias=nan"].iter().all(|it| it.parse::<Sampler>().is_err()));
    }
}
