//! Infers from bytes alone whether they are floats, and of which type.
//!
//! Real data spans a few powers of two. So its exponents are similar when it is read as its own
//! type, and scattered when it is read as another. A type's score is the number of bits that a
//! compressor would save by assuming that type.

use gpulap::Scalar;

use super::TypeHints;
use super::floats::{FLOATS, Float, bits_at};

/// The best type must save this many bits more than the runner-up, and more than assuming no type.
const MIN_LEAD_BITS: f64 = 4.0;

/// A hint is worth this much for the whole sample, and this much for each two bytes of it.
const HINT_BITS: [f64; 2] = [4.0, 0.75];

/// Data whose typical size is further from 1 than this power of two is not taken for floats.
const PLAUSIBLE_EXPONENT: u64 = 40;

/// Fewer numbers than this that read as denormals or NaN are no sign of integers.
const MIN_INTEGERS: usize = 4;

/// Returns the type of the floats in a sample, or `None` if that is in doubt. Zeros are ignored.
pub(super) fn float_type(sample: &[u8], hints: &TypeHints) -> Option<Scalar> {
    let halves = sample.as_chunks::<2>().0.iter().filter(|half| **half != [0; 2]).count() as f64;
    let score = |scalar: Scalar| {
        // Nearly constant values are as likely in one 16-bit type as in the other.
        let is_narrow = |it: &Scalar| it.bytes() == 2;
        let is_ruled_out =
            is_narrow(&scalar) && !hints.0.contains(&scalar) && hints.0.iter().any(is_narrow);
        let float = Float::of(scalar).filter(|_| !is_ruled_out);
        let saved = float.map_or(0.0, |float| saved_bits(sample, float));
        let is_hinted = saved > 0.0 && hints.0.contains(&scalar);
        (scalar, saved + if is_hinted { HINT_BITS[0] + HINT_BITS[1] * halves } else { 0.0 })
    };
    let mut scores = FLOATS.map(score);
    scores.sort_by(|a, b| b.1.total_cmp(&a.1));
    let [(best, first), (_, second), ..] = scores;
    (first >= second.max(0.0) + MIN_LEAD_BITS).then_some(best)
}

fn saved_bits(sample: &[u8], float: Float) -> f64 {
    let size = float.scalar.bytes();
    let numbers = || (0..sample.len() / size).map(|position| bits_at(sample, size, position));
    let is_informative = |&bits: &u64| bits != 0 && !float.is_mask(bits);
    let mut exponents =
        Vec::from_iter(numbers().filter(is_informative).map(|it| float.exponent(it)));
    exponents.sort_unstable();
    let Some(&median) = exponents.get(exponents.len() / 2) else { return 0.0 };
    let is_special = median == 0 || median == float.top_exponent();
    if is_special || median.abs_diff(float.bias()) > PLAUSIBLE_EXPONENT {
        return 0.0;
    }
    let saved = |bits: u64| {
        let all = f64::from(float.exponent_bits);
        let distance = float.exponent(bits).abs_diff(median) as f64;
        // Wide types also hold data of a wide range, such as probabilities.
        let wide = if size > 2 { 6.5 + 0.05 * distance } else { f64::INFINITY };
        let is_nan = float.exponent(bits) == float.top_exponent();
        all - if is_nan { all + 6.0 } else { (2.2 + 0.9 * distance).min(wide).min(all + 3.0) }
    };
    let at =
        |parity| numbers().skip(parity).step_by(2).filter(is_informative).map(saved).sum::<f64>();
    let (even, odd) = (at(0), at(1));
    // The upper half of a wider float looks like a narrower one, but its lower half does not.
    let is_single = size == 8 || size == 4 && numbers().skip(1).step_by(2).all(|bits| bits == 0);
    if is_single { even + odd } else { 2.0 * even.min(odd) }
}

/// Whether a block among floats of this type holds integers instead. Small ones read as denormals
/// or NaN.
pub(super) fn holds_integers(block: &[u8], float: Float) -> bool {
    // Denormals are ordinary values of this narrow type, so it is judged by pairs.
    let float =
        if float.scalar == Scalar::F16 { Float::of(Scalar::F32).unwrap_or(float) } else { float };
    let size = float.scalar.bytes();
    let numbers = (0..block.len() / size).map(|position| bits_at(block, size, position));
    // This settles most blocks, and has no branches.
    if numbers.clone().filter(|&bits| (bits != 0) & !float.is_normal(bits)).count() < MIN_INTEGERS {
        return false;
    }
    let (mut informative, mut odd) = (0, 0);
    for bits in numbers.filter(|&bits| float.value(bits) != 0.0 && !float.is_mask(bits)) {
        informative += 1;
        odd += usize::from(!float.is_normal(bits));
    }
    odd >= MIN_INTEGERS && 4 * odd > informative
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(scalar: Scalar, count: usize, mut next: impl FnMut() -> f64) -> Vec<u8> {
        let float = Float::of(scalar).unwrap();
        let bytes = |_| float.bits(next()).to_le_bytes().into_iter().take(scalar.bytes());
        (0..count).flat_map(bytes).collect()
    }

    fn infer(sample: &[u8]) -> Option<Scalar> {
        float_type(sample, &TypeHints::default())
    }

    #[test]
    fn each_type_is_found_in_usual_data() {
        let mut random = fastrand::Rng::with_seed(1);
        let shapes: [fn(f64) -> f64; 4] =
            [|u| 2.0 * u - 1.0, |u| 0.02 * (u - 0.5), |u| (u - 0.5).max(0.0) * 9.0, |u| 300.0 * u];
        for scalar in FLOATS {
            for (number, shape) in shapes.into_iter().enumerate() {
                let bytes = sample(scalar, 512 / scalar.bytes(), || shape(random.f64()));
                assert_eq!(infer(&bytes), Some(scalar), "shape {number}");
            }
        }
    }

    #[test]
    fn round_numbers_and_a_wide_range_are_f32() {
        let mut random = fastrand::Rng::with_seed(2);
        assert_eq!(infer(&sample(Scalar::F32, 128, || 1.0)), Some(Scalar::F32));
        assert_eq!(
            infer(&sample(Scalar::F32, 128, || (-30.0 * random.f64()).exp())),
            Some(Scalar::F32)
        );
    }

    #[test]
    fn integers_and_zeros_are_no_floats() {
        let mut random = fastrand::Rng::with_seed(3);
        let counts: Vec<_> = (0..128_u32).flat_map(|it| (it * 37).to_le_bytes()).collect();
        let signed: Vec<_> = (0..512).map(|_| random.i8(-40..40) as u8).collect();
        let hashes: Vec<_> = (0..512).map(|_| random.u8(..)).collect();
        let hints = TypeHints(FLOATS.into());
        for bytes in [&counts, &signed, &hashes, &vec![0; 512]] {
            assert_eq!([infer(bytes), float_type(bytes, &hints)], [None; 2], "{bytes:?}");
        }
        let float = Float::of(Scalar::F32).unwrap();
        assert!(holds_integers(&counts, float));
        assert!(!holds_integers(&sample(Scalar::F32, 128, || random.f64()), float));
    }

    #[test]
    fn a_hint_decides_what_the_values_leave_open() {
        let mut random = fastrand::Rng::with_seed(4);
        let hints = TypeHints(vec![Scalar::F32]);
        for _ in 0..100 {
            let single = sample(Scalar::F32, 1, || 1000.0 * random.f64());
            assert_ne!(float_type(&single, &hints), Some(Scalar::F16));
        }
        let weights = sample(Scalar::F16, 256, || 0.9 + 0.2 * random.f64());
        assert_eq!(float_type(&weights, &TypeHints(vec![Scalar::F16])), Some(Scalar::F16));
    }
}
