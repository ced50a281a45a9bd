//! The bit fields of each floating-point type.

use gpulap::Scalar;
use half::{bf16, f16};

pub(super) const FLOATS: [Scalar; 4] = [Scalar::F16, Scalar::Bf16, Scalar::F32, Scalar::F64];

#[derive(Clone, Copy)]
pub(super) struct Float {
    pub scalar: Scalar,
    pub exponent_bits: u32,
    pub mantissa_bits: u32,
}

impl Float {
    /// `None` for an integer.
    pub fn of(scalar: Scalar) -> Option<Self> {
        let (exponent_bits, mantissa_bits) = match scalar {
            Scalar::F16 => (5, 10),
            Scalar::Bf16 => (8, 7),
            Scalar::F32 => (8, 23),
            Scalar::F64 => (11, 52),
            _ => return None,
        };
        Some(Self { scalar, exponent_bits, mantissa_bits })
    }

    /// The exponent field of infinities and NaN. That of zeros and denormals is 0.
    pub fn top_exponent(self) -> u64 {
        (1 << self.exponent_bits) - 1
    }

    /// The exponent field of 1.
    pub fn bias(self) -> u64 {
        self.top_exponent() / 2
    }

    #[inline]
    pub fn exponent(self, bits: u64) -> u64 {
        bits >> self.mantissa_bits & self.top_exponent()
    }

    #[inline]
    pub fn mantissa(self, bits: u64) -> u64 {
        bits & ((1 << self.mantissa_bits) - 1)
    }

    /// Whether it is neither zero, denormal, infinite nor NaN.
    #[inline]
    pub fn is_normal(self, bits: u64) -> bool {
        (1..self.top_exponent()).contains(&self.exponent(bits))
    }

    /// Whether it is an infinity or the largest finite number, with which programs mask values out.
    #[inline]
    pub fn is_mask(self, bits: u64) -> bool {
        let infinity = self.top_exponent() << self.mantissa_bits;
        let magnitude = bits & ((1 << (self.exponent_bits + self.mantissa_bits)) - 1);
        magnitude == infinity || magnitude == infinity - 1
    }

    /// The largest finite number.
    pub fn max(self) -> f64 {
        self.value((self.top_exponent() << self.mantissa_bits) - 1)
    }

    #[inline]
    pub fn value(self, bits: u64) -> f64 {
        match self.scalar {
            Scalar::F16 => f16::from_bits(bits as u16).into(),
            Scalar::Bf16 => f32::from_bits((bits as u32) << 16).into(),
            Scalar::F32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// The bits of the nearest finite number.
    pub fn bits(self, value: f64) -> u64 {
        let value = value.clamp(-self.max(), self.max());
        match self.scalar {
            Scalar::F16 => f16::from_f64(value).to_bits().into(),
            Scalar::Bf16 => bf16::from_f64(value).to_bits().into(),
            Scalar::F32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }
}

/// The element at a position among little-endian numbers of `size` bytes.
#[inline]
pub(super) fn bits_at(bytes: &[u8], size: usize, position: usize) -> u64 {
    match size {
        1 => bytes[position].into(),
        2 => u16::from_le_bytes(bytes.as_chunks().0[position]).into(),
        4 => u32::from_le_bytes(bytes.as_chunks().0[position]).into(),
        _ => u64::from_le_bytes(bytes.as_chunks().0[position]),
    }
}

#[inline]
pub(super) fn set_bits_at(bytes: &mut [u8], size: usize, position: usize, bits: u64) {
    match size {
        1 => bytes[position] = bits as u8,
        2 => bytes.as_chunks_mut().0[position] = (bits as u16).to_le_bytes(),
        4 => bytes.as_chunks_mut().0[position] = (bits as u32).to_le_bytes(),
        _ => bytes.as_chunks_mut().0[position] = bits.to_le_bytes(),
    }
}
