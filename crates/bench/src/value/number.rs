//! Single numbers of any type.

use std::fmt;

use gpulap::{Result, Scalar};
use half::{bf16, f16};

/// One element of a [`Value`](crate::Value). It prints as its own type would.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    scalar: Scalar,
    bits: u64,
}

pub(crate) fn is_float(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::F16 | Scalar::Bf16 | Scalar::F32 | Scalar::F64)
}

pub(crate) fn is_signed(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64)
}

/// As [`Number::distance`].
#[inline]
pub(crate) fn float_distance(a: f64, b: f64) -> f64 {
    if a == b || a.is_nan() && b.is_nan() {
        0.0
    } else if a.is_finite() && b.is_finite() {
        (a - b).abs()
    } else {
        f64::INFINITY
    }
}

fn width(scalar: Scalar) -> u32 {
    8 * scalar.bytes() as u32
}

/// Takes text in lower case.
fn parse_integer(text: &str) -> Option<i128> {
    let digits = text.trim_end_matches(['u', 'l']);
    match (text, digits.split_once("0x")) {
        ("true", _) => Some(1),
        ("false", _) => Some(0),
        (_, Some((sign @ ("" | "+" | "-"), digits))) => {
            i128::from_str_radix(&format!("{sign}{digits}"), 16).ok()
        }
        _ => digits.parse().ok(),
    }
}

impl Number {
    /// `bytes` is one element, little-endian.
    #[inline]
    pub(crate) fn read(scalar: Scalar, bytes: &[u8]) -> Self {
        Self { scalar, bits: bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)) }
    }

    pub(crate) fn write(self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(&self.bits.to_le_bytes()[..self.scalar.bytes()]);
    }

    /// Takes a number as C, Python or a spreadsheet writes it.
    pub(crate) fn parse(scalar: Scalar, text: &str) -> Result<Self> {
        let plain = text.to_ascii_lowercase().replace('_', "").replace('−', "-");
        if let Some(integer) = parse_integer(&plain).filter(|_| !is_float(scalar)) {
            return Self::of_integer(scalar, integer);
        }
        let without_suffix = plain.trim_end_matches(['f', 'h', 'l']);
        let value = plain.parse().or_else(|_| without_suffix.parse()).ok();
        let value: f64 = value
            .or_else(|| parse_integer(&plain).filter(|_| !plain.contains('x')).map(|it| it as f64))
            .ok_or_else(|| error!(InvalidArgument, "{text:?} is not a number"))?;
        let has_overflowed = value.is_infinite() && text.contains(|c: char| c.is_ascii_digit());
        ensure!(!has_overflowed, InvalidArgument, "{text} is too large for {scalar}");
        Self::of_float(scalar, value, &text)
    }

    /// The same number in another type. Only a float is rounded.
    pub(crate) fn convert(self, scalar: Scalar) -> Result<Self> {
        match self.to_integer() {
            Some(integer) if !is_float(scalar) => Self::of_integer(scalar, integer),
            _ => Self::of_float(scalar, self.to_f64(), &self),
        }
    }

    fn of_integer(scalar: Scalar, value: i128) -> Result<Self> {
        let least = if is_signed(scalar) { -(1 << (width(scalar) - 1)) } else { 0 };
        let most = least + (1 << width(scalar)) - 1;
        let fits = (least..=most).contains(&value);
        ensure!(fits, InvalidArgument, "{value} is outside {scalar}'s range, {least} to {most}");
        Ok(Self::from_bits(scalar, value as u64))
    }

    /// `shown` is the value as an error quotes it.
    fn of_float(scalar: Scalar, value: f64, shown: &dyn fmt::Display) -> Result<Self> {
        if is_float(scalar) {
            let number = Self::nearest(scalar, value);
            let fits = number.to_f64().is_finite() || !value.is_finite();
            ensure!(fits, InvalidArgument, "{shown} is too large for {scalar}");
            return Ok(number);
        }
        ensure!(value.fract() == 0.0, InvalidArgument, "\"{shown}\" is not a whole number");
        let is_exact = value.abs() < (1_u64 << f64::MANTISSA_DIGITS) as f64;
        ensure!(is_exact, InvalidArgument, "{shown} may have lost digits; give it as an integer");
        Self::of_integer(scalar, value as i128)
    }

    /// A float from -1 to 1, or any integer.
    pub(crate) fn random(scalar: Scalar, random: &mut fastrand::Rng) -> Self {
        if is_float(scalar) {
            return Self::nearest(scalar, 2.0 * random.f64() - 1.0);
        }
        Self::from_bits(scalar, random.u64(..))
    }

    /// Bits beyond the type's are dropped.
    pub(crate) fn from_bits(scalar: Scalar, bits: u64) -> Self {
        Self { scalar, bits: bits & (u64::MAX >> (64 - width(scalar))) }
    }

    fn nearest(scalar: Scalar, value: f64) -> Self {
        let bits = match scalar {
            Scalar::F16 => f16::from_f64(value).to_bits().into(),
            Scalar::Bf16 => bf16::from_f64(value).to_bits().into(),
            Scalar::F32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        };
        Self { scalar, bits }
    }

    /// How far it is from a number of the same type. NaN equals NaN, and is infinitely far from
    /// anything else.
    pub(crate) fn distance(self, other: Self) -> f64 {
        match self.to_integer().zip(other.to_integer()) {
            Some((ours, theirs)) => ours.abs_diff(theirs) as f64,
            None => float_distance(self.to_f64(), other.to_f64()),
        }
    }

    /// Its value, unless it is a float.
    pub fn to_integer(self) -> Option<i128> {
        let unused = 64 - width(self.scalar);
        match self.scalar {
            scalar if is_float(scalar) => None,
            scalar if is_signed(scalar) => {
                Some(((self.bits << unused).cast_signed() >> unused).into())
            }
            _ => Some(self.bits.into()),
        }
    }

    /// Its value, which is rounded if it is an integer beyond 2⁵³.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self.scalar {
            Scalar::F16 => f16::from_bits(self.bits as u16).into(),
            Scalar::Bf16 => bf16::from_bits(self.bits as u16).into(),
            Scalar::F32 => f32::from_bits(self.bits as u32).into(),
            Scalar::F64 => f64::from_bits(self.bits),
            _ => self.to_integer().unwrap_or_default() as f64,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match (self.to_integer(), self.scalar) {
            (Some(integer), _) => integer.to_string(),
            // This form turns to an exponent where the plain one would be long.
            (None, Scalar::F64) => format!("{:?}", self.to_f64()),
            (None, _) => format!("{:?}", self.to_f64() as f32),
        };
        formatter.pad(text.strip_suffix(".0").unwrap_or(&text))
    }
}
