//! How far a float may be from the value that it should have.
//!
//! The default is the sum of three things, none of which is a fixed absolute number:
//!
//! - a few roundings of the value itself;
//! - a few roundings of the output's typical value, which is what cancellation leaves;
//! - a multiple of the baseline's own [rounding noise](super::noise) at that element.

use gpulap::Scalar;

use super::trial::Conditions;

/// A variant may always be this many times as noisy as the baseline.
const NOISE_FACTOR: f64 = 4.0;

/// A serial sum is far noisier than a tree. So this many times is allowed too, as long as that
/// stays well below what the next narrower type would do.
const GENEROUS_NOISE_FACTOR: f64 = 24.0;

/// On extreme values, a tolerance that was given is widened by this.
const EXTREME_FACTOR: f64 = 32.0;

/// The tolerance that was asked for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct GivenTolerance {
    pub atol: Option<f64>,
    pub rtol: Option<f64>,
}

impl GivenTolerance {
    pub(super) fn is_set(self) -> bool {
        self.atol.is_some() || self.rtol.is_some()
    }
}

/// The default tolerances for one type. All but the last are fractions.
struct Precision {
    of_value: f64,
    of_scale: f64,
    /// The cap on what [`GENEROUS_NOISE_FACTOR`] allows.
    generous: f64,
    /// Replaces the first two on extreme values. Those trials look for overflow and for terms that
    /// matter only there, and good approximations lose digits on them.
    extreme: f64,
    /// Devices flush smaller results to zero, or round them to multiples of this.
    underflow: f64,
}

fn precision(element: Scalar) -> Precision {
    let power = |exponent| 2_f64.powi(exponent);
    let (of_value, of_scale, generous, extreme, underflow) = match element {
        Scalar::F16 => (2e-3, power(-11), 0.0, power(-7), power(-24)),
        Scalar::Bf16 => (1.6e-2, power(-8), 0.0, power(-5), power(-100)),
        Scalar::F32 => (1e-5, power(-17), power(-13), power(-10), power(-100)),
        _ => (1e-10, power(-36), power(-30), power(-26), power(-960)),
    };
    Precision { of_value, of_scale, generous, extreme, underflow }
}

/// The tolerance for one part in one trial.
pub(super) struct Allowance {
    pub relative: f64,
    /// What the output's scale allows.
    of_scale: f64,
    underflow: f64,
    generous: f64,
    scale: f64,
    /// No more than this is allowed beside the relative part.
    max_absolute: f64,
    /// A value that is far below the scale must still be roughly right.
    pub protects_small_values: bool,
}

impl Allowance {
    /// `scale` is the size of the part's outputs in this trial, and `given_scale` that on the given
    /// inputs.
    pub fn new(
        element: Scalar,
        given: GivenTolerance,
        conditions: Conditions,
        scale: f64,
        given_scale: f64,
    ) -> Self {
        let Precision { of_value, of_scale, generous, extreme, underflow } = precision(element);
        let scale = if conditions.may_saturate { scale.max(given_scale) } else { scale };
        let least = if conditions.is_extreme { extreme } else { 0.0 };
        let default = Self {
            relative: of_value.max(least),
            of_scale: of_scale.max(least) * scale,
            underflow,
            generous,
            scale,
            max_absolute: f64::INFINITY,
            protects_small_values: !conditions.has_small_outputs,
        };
        if !given.is_set() {
            return default;
        }
        let relative = given.rtol.unwrap_or(of_value);
        let fixed = |relative, absolute| Self {
            relative,
            of_scale: absolute,
            max_absolute: absolute,
            protects_small_values: false,
            ..default
        };
        match (conditions.has_given_values, given.atol) {
            (true, Some(atol)) => fixed(relative, atol),
            (true, None) => {
                Self { of_scale: default.of_scale, ..fixed(relative, relative * scale) }
            }
            // The user chose the tolerance for the given outputs. These may be larger or cancel.
            (false, atol) => {
                let growth = if given_scale > 0.0 { (scale / given_scale).max(1.0) } else { 1.0 };
                let absolute = atol.unwrap_or(0.0) * growth + relative * scale;
                let factor = if conditions.is_extreme { EXTREME_FACTOR } else { 1.0 };
                fixed(relative * factor, absolute * factor)
            }
        }
    }

    /// Whether measuring the noise could widen the tolerance.
    pub fn uses_noise(&self) -> bool {
        self.max_absolute > self.of_scale
    }

    /// What an element's own rounding explains, beside the relative part.
    #[inline]
    pub fn of_rounding(&self, expected: f64, noise: f64) -> f64 {
        let generous =
            (GENEROUS_NOISE_FACTOR * noise).min(self.generous * (expected.abs() + self.scale));
        self.underflow + generous.max(NOISE_FACTOR * noise)
    }

    /// All that is allowed beside the relative part.
    #[inline]
    pub fn absolute(&self, expected: f64, noise: f64) -> f64 {
        (self.of_scale + self.of_rounding(expected, noise)).min(self.max_absolute)
    }

    /// What is allowed for a value of the usual size.
    pub fn typical(&self) -> f64 {
        self.relative * self.scale + self.absolute(self.scale, 0.0)
    }

    /// Whether an error so large is of the size of the output itself.
    pub fn is_gross(&self, expected: f64, error: f64) -> bool {
        error > (expected.abs() + self.scale) / 8.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIVEN: Conditions = Conditions::GIVEN;

    fn allowed(given: GivenTolerance, conditions: Conditions, scale: f64, noise: f64) -> f64 {
        let allowance = Allowance::new(Scalar::F32, given, conditions, scale, 1.0);
        allowance.relative * scale + allowance.absolute(scale, noise)
    }

    #[test]
    fn the_default_follows_the_scale_and_stays_below_half_precision() {
        for scale in [1e-20, 1.0, 1e20] {
            let quiet = allowed(GivenTolerance::default(), GIVEN, scale, 0.0) / scale;
            let noisy = allowed(GivenTolerance::default(), GIVEN, scale, 2e-5 * scale) / scale;
            assert!((1e-5..2e-5).contains(&quiet) && (1e-4..2_f64.powi(-11)).contains(&noisy));
        }
    }

    #[test]
    fn a_given_tolerance_applies_whatever_the_noise() {
        let given = |atol, rtol| GivenTolerance { atol, rtol };
        assert_eq!(allowed(given(Some(0.5), Some(0.25)), GIVEN, 2.0, 9.0), 1.0);
        assert_eq!(allowed(given(None, Some(1e-9)), GIVEN, 1.0, 9.0), 2e-9);
        assert_eq!(allowed(given(Some(0.0), Some(0.0)), Conditions::EXTREME, 50.0, 9.0), 0.0);
        assert_eq!(allowed(given(Some(0.5), Some(0.0)), Conditions::USUAL, 8.0, 9.0), 4.0);
    }
}
