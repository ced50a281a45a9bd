//! Values that are fixed when a kernel is built.

use std::fmt;

use gpulap_spirv::reflect::{Number, NumberKind};

/// The value of a specialization constant, or of a WGSL override: any `bool`, integer or float.
///
/// The value is converted to the type that the code declares. Floats are rounded to the nearest;
/// any other loss is an error.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Constant(Value);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Value {
    Bool(bool),
    Integer(i128),
    /// The bits of an `f64`.
    Float(u64),
}

macro_rules! from_integers {
    ($($integer:ty),+) => {$(
        impl From<$integer> for Constant {
            fn from(value: $integer) -> Self {
                Self(Value::Integer(value as i128))
            }
        }
    )+};
}

from_integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

impl From<bool> for Constant {
    fn from(value: bool) -> Self {
        Self(Value::Bool(value))
    }
}

impl From<f32> for Constant {
    fn from(value: f32) -> Self {
        f64::from(value).into()
    }
}

impl From<f64> for Constant {
    fn from(value: f64) -> Self {
        Self(Value::Float(value.to_bits()))
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::Bool(value) => value.fmt(formatter),
            Value::Integer(value) => value.fmt(formatter),
            Value::Float(bits) => f64::from_bits(bits).fmt(formatter),
        }
    }
}

impl Constant {
    /// Interprets the low bits of `bits` as a value of the type `number`.
    pub(super) fn from_bits(bits: u64, number: Number) -> Self {
        let unused = 64 - number.bits;
        match (number.kind, number.bits) {
            (NumberKind::Bool, _) => (bits != 0).into(),
            (NumberKind::Signed, _) => ((bits << unused) as i64 >> unused).into(),
            (NumberKind::Float, 64) => f64::from_bits(bits).into(),
            (NumberKind::Float, 32) => f32::from_bits(bits as u32).into(),
            (NumberKind::Float, 16) => half::f16::from_bits(bits as u16).to_f64().into(),
            (NumberKind::BFloat, 16) => half::bf16::from_bits(bits as u16).to_f64().into(),
            _ => (bits << unused >> unused).into(),
        }
    }

    /// Returns the value's bits in the type `number`, or `None` if that cannot hold it.
    pub(super) fn bits_as(self, number: Number) -> Option<u64> {
        let within = |least: i128, bits: u32| {
            let integer = self.integer().filter(|it| (least..least + (1 << bits)).contains(it));
            integer.map(|integer| integer as u64)
        };
        match (number.kind, number.bits, self.0) {
            (NumberKind::Bool, ..) => within(0, 1),
            (_, _, Value::Bool(_)) => None,
            (NumberKind::Unsigned, bits, _) => within(0, bits),
            (NumberKind::Signed, bits, _) => within(-(1 << (bits - 1)), bits),
            (NumberKind::Float, 64, _) => Some(self.float().to_bits()),
            (NumberKind::Float, 32, _) => narrow(self.float(), 8, 23),
            (NumberKind::Float, 16, _) => narrow(self.float(), 5, 10),
            (NumberKind::BFloat, 16, _) => narrow(self.float(), 8, 7),
            _ => None,
        }
    }

    pub(super) fn integer(self) -> Option<i128> {
        match self.0 {
            Value::Bool(value) => Some(value.into()),
            Value::Integer(value) => Some(value),
            Value::Float(_) => (self.float().fract() == 0.0).then(|| self.float() as i128),
        }
    }

    pub(super) fn float(self) -> f64 {
        match self.0 {
            Value::Bool(value) => value.into(),
            Value::Integer(value) => value as f64,
            Value::Float(bits) => f64::from_bits(bits),
        }
    }
}

/// Rounds to a narrower float format, and returns the bits. Returns `None` on overflow.
fn narrow(value: f64, exponent_bits: i32, fraction_bits: i32) -> Option<u64> {
    let infinity = ((1 << exponent_bits) - 1) << fraction_bits;
    let magnitude = if value.is_finite() {
        let least_exponent = 2 - (1 << (exponent_bits - 1));
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).max(least_exponent);
        let significand = (value.abs() * 2_f64.powi(fraction_bits - exponent)).round_ties_even();
        // The significand's leading one carries into the exponent, as does rounding up.
        let bits = (((exponent - least_exponent) as u64) << fraction_bits) + significand as u64;
        (bits < infinity).then_some(bits)?
    } else {
        infinity | u64::from(value.is_nan()) << (fraction_bits - 1)
    };
    Some(u64::from(value.is_sign_negative()) << (exponent_bits + fraction_bits) | magnitude)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bits(value: impl Into<Constant>, kind: NumberKind, bits: u32) -> Option<u64> {
        value.into().bits_as(Number { kind, bits })
    }

    #[test]
    fn bits_survive_a_round_trip() {
        use NumberKind::*;
        let cases = [(Signed, 32, 0xffff_fffe), (Unsigned, 64, u64::MAX), (Float, 16, 0xc248)];
        for (kind, width, given) in cases.into_iter().chain([(Float, 32, 1), (BFloat, 16, 0x3f81)])
        {
            let back = bits(Constant::from_bits(given, Number { kind, bits: width }), kind, width);
            assert_eq!(back.map(|it| it << (64 - width) >> (64 - width)), Some(given));
        }
    }

    #[test]
    fn integers_must_fit() {
        assert_eq!(bits(-128, NumberKind::Signed, 8), Some(-128_i64 as u64));
        assert_eq!(bits(128, NumberKind::Signed, 8), None);
        assert_eq!(bits(-1, NumberKind::Unsigned, 64), None);
        assert_eq!(bits(u64::MAX, NumberKind::Unsigned, 64), Some(u64::MAX));
        assert_eq!(
            [2.0, 2.5, f64::NAN].map(|it| bits(it, NumberKind::Unsigned, 32)),
            [Some(2), None, None]
        );
        assert_eq!([1, 2].map(|it| bits(it, NumberKind::Bool, 32)), [Some(1), None]);
    }

    #[test]
    fn floats_round_to_the_nearest_and_never_overflow() {
        for value in [0.0, -0.0, 0.1, -3.5e38 / 2.0, 1e-40, 1e-50, 16_777_217.0, f64::INFINITY] {
            assert_eq!(bits(value, NumberKind::Float, 32), Some((value as f32).to_bits().into()));
        }
        let halves = [1.0, -2.0, 65519.0, 6e-8, 65520.0].map(|it| bits(it, NumberKind::Float, 16));
        assert_eq!(halves, [Some(0x3c00), Some(0xc000), Some(0x7bff), Some(1), None]);
        assert_eq!(bits(1, NumberKind::BFloat, 16), Some(0x3f80));
        assert_eq!(bits(1e300, NumberKind::Float, 32), None);
    }
}
