//! Compares a variant's outputs with those that a trial expects.

use gpulap::Result;

use super::floats::{Float, bits_at};
use super::fractions::{Fractions, Steps};
use super::noise::Noise;
use super::parts::Part;
use super::scale::Scale;
use super::tolerance::Allowance;
use super::trial::{Conditions, Trial};
use crate::blob::Blob;
use crate::mismatch::position;
use crate::pictures::ComparedImage;
use crate::value::number::float_distance;
use crate::{Difference, Mismatch, Number, Tolerance, Workload};

/// Further rounds of measuring the noise have never been seen to widen a tolerance by this factor.
const MAX_NOISE_GROWTH: f64 = 16.0;

/// In an image of fewer texels, chance may make most of them round the other way.
const MIN_BIASED: u64 = 256;

/// An element's error, and the error that was allowed for it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Margin {
    pub error: f64,
    pub allowed: f64,
}

impl Margin {
    fn is_closer_than(self, other: Self) -> bool {
        self.error * other.allowed > other.error * self.allowed
            || other.error == 0.0 && self.error > 0.0
    }
}

#[derive(Default)]
pub(super) struct Comparison {
    pub mismatches: Vec<Mismatch>,
    /// The element that comes closest to its limit.
    pub margin: Margin,
    /// The baseline's noise, if it were better known, could explain each mismatch.
    pub may_be_noise: bool,
    /// Some mismatch is far beyond any noise that has been measured.
    pub is_far_off: bool,
    /// Many elements agree only because the baseline is as noisy as its outputs are large.
    pub is_too_noisy: bool,
}

#[derive(Clone, Copy)]
struct BadElement {
    element: usize,
    bits: [u64; 2],
    error: f64,
    tolerance: Option<Tolerance>,
}

/// The elements of one part that differ.
#[derive(Default)]
struct BadElements {
    count: u64,
    first: Option<BadElement>,
    worst: Option<BadElement>,
}

impl BadElements {
    fn add(&mut self, bad_element: BadElement) {
        self.count += 1;
        self.first.get_or_insert(bad_element);
        if self.worst.is_none_or(|worst| bad_element.error > worst.error) {
            self.worst = Some(bad_element);
        }
    }

    fn mismatch(&self, part: &Part, workload: &Workload, states: [&[Blob]; 2]) -> Option<Mismatch> {
        let input = &workload.inputs[part.index];
        let size = part.size() as u64;
        let elements = input.bytes() / size;
        let shape =
            if input.element().bytes() == part.size() { input.shape() } else { &[elements] };
        let skipped = (part.range.start - workload.locate(part.index).1.start) / size;
        let difference = |bad_element: BadElement| {
            let [expected, found] =
                bad_element.bits.map(|bits| Number::from_bits(part.element, bits));
            Difference {
                position: position(skipped + bad_element.element as u64, shape),
                expected,
                found,
            }
        };
        Some(Mismatch {
            index: part.index,
            element: part.element,
            elements,
            differing: self.count,
            first: difference(self.first?),
            worst: difference(self.worst?),
            tolerance: self.worst?.tolerance,
            steps: part.fractions().and(Some(self.worst?.error)),
            image: part.view.zip(self.worst).map(|(view, worst)| ComparedImage {
                view,
                states: states.map(|state| state[part.memory].clone()).into(),
                worst_byte: part.range.start + worst.element as u64 * size,
            }),
        })
    }
}

pub(super) struct Comparer<'a> {
    pub workload: &'a Workload,
    pub parts: &'a [Part],
    pub trial: &'a Trial,
    pub noise: &'a Noise,
    /// The scale of each part on the given inputs.
    pub given_scales: &'a [Scale],
}

impl Comparer<'_> {
    pub fn compare(&self, found: &[Blob]) -> Result<Comparison> {
        let mut comparison = Comparison { may_be_noise: true, ..Comparison::default() };
        for (position, part) in self.parts.iter().enumerate() {
            let bad_elements = match part.float() {
                _ if part.is_unstable.get() => continue,
                Some(float) => self.floats(position, float, found, &mut comparison)?,
                None if let Some(fractions) = part.fractions() => {
                    self.fractions(part, fractions, found, &mut comparison)?
                }
                None if self.trial.conditions.has_ties => continue,
                None => self.integers(position, found, &mut comparison)?,
            };
            comparison.mismatches.extend(bad_elements.mismatch(
                part,
                self.workload,
                [&self.trial.expected, found],
            ));
        }
        Ok(comparison)
    }

    fn integers(
        &self,
        position: usize,
        found: &[Blob],
        comparison: &mut Comparison,
    ) -> Result<BadElements> {
        let part = &self.parts[position];
        let noise = self.noise;
        let mut bad_elements = BadElements::default();
        part.visit_differences([&self.trial.expected, found], |element, expected, found| {
            if !noise.explains_integer(position, element * part.size(), expected, found) {
                let [old, new] =
                    [expected, found].map(|bits| Number::from_bits(part.element, bits));
                let error = old.distance(new);
                bad_elements.add(BadElement {
                    element,
                    bits: [expected, found],
                    error,
                    tolerance: None,
                });
            }
        })?;
        if bad_elements.count > 0 {
            comparison.may_be_noise &= !self.workload.tolerance.is_set();
            comparison.is_far_off |= bad_elements.count > 16 + 4 * noise.threshold_bytes();
        }
        Ok(bad_elements)
    }

    fn fractions(
        &self,
        part: &Part,
        fractions: Fractions,
        found: &[Blob],
        comparison: &mut Comparison,
    ) -> Result<BadElements> {
        let given = self.workload.tolerance;
        let mut bad_elements = BadElements::default();
        // For each channel, the elements that are off and within the tolerance.
        let mut near = Vec::from_iter((0..fractions.channels()).map(|_| BadElements::default()));
        part.visit_differences([&self.trial.expected, found], |element, expected, found| {
            let mut worst: Option<BadElement> = None;
            let fields = fractions.fields(element, expected).zip(fractions.fields(element, found));
            for ((channel, width, old), (.., new)) in fields {
                let Steps { error, allowed } = fractions.compare(width, [old, new], given);
                let margin = Margin { error: error.abs(), allowed };
                let with = |atol| BadElement {
                    element,
                    bits: [expected, found],
                    error: margin.error,
                    tolerance: Some(Tolerance { atol, rtol: 0.0 }),
                };
                if margin.error > allowed {
                    worst = worst.filter(|it| it.error > margin.error).or(Some(with(allowed)));
                } else if error != 0.0 {
                    near[channel].add(with(0.0));
                    if margin.is_closer_than(comparison.margin) {
                        comparison.margin = margin;
                    }
                }
            }
            worst.into_iter().for_each(|it| bad_elements.add(it));
        })?;
        // The given picture may be flat, and extreme values may all lie on a tie.
        let is_usual = !given.is_set() && self.trial.conditions == Conditions::USUAL;
        if is_usual && bad_elements.count == 0 && near.iter().any(|it| it.count > 0) {
            let limits = self.most_rounded_otherwise(part, fractions)?;
            let beyond = near.into_iter().zip(limits).find(|(near, limit)| near.count > *limit);
            bad_elements = beyond.map(|(near, _)| near).unwrap_or_default();
        }
        comparison.may_be_noise &= bad_elements.count == 0;
        Ok(bad_elements)
    }

    /// For each channel, how many of its values rounding can explain being one step off.
    fn most_rounded_otherwise(&self, part: &Part, fractions: Fractions) -> Result<Vec<u64>> {
        let mut channels = vec![(0_u64, u32::MAX, 0); fractions.channels()];
        part.visit(
            &self.trial.expected,
            |window| window.intersects(&part.written),
            |element, bits| {
                for (channel, _, field) in
                    fractions.fields(element, bits).filter(|_| part.written.contains(element))
                {
                    let (count, least, most) = channels[channel];
                    channels[channel] = (count + 1, least.min(field), most.max(field));
                }
            },
        )?;
        let limit = |(count, least, most): (u64, u32, u32)| match count {
            ..MIN_BIASED => count,
            // Where one step is all that tells the texels apart, as in a mask, it is no rounding.
            _ if most - least == 1 => count / 8,
            // Ties and truncation move about half of the values.
            _ => count * 5 / 8,
        };
        Ok(channels.into_iter().map(limit).collect())
    }

    fn floats(
        &self,
        position: usize,
        float: Float,
        found: &[Blob],
        comparison: &mut Comparison,
    ) -> Result<BadElements> {
        let part = &self.parts[position];
        let trial = self.trial;
        let scale = &trial.scales[position];
        let given_scale = self.given_scales[position].whole;
        let allow = |&own: &f64| {
            let share = if scale.whole > 0.0 { own / scale.whole } else { 1.0 };
            Allowance::new(
                part.element,
                self.workload.tolerance,
                trial.conditions,
                own,
                given_scale * share,
            )
        };
        let allowance = allow(&scale.whole);
        let of_fields: Vec<_> = scale.fields.iter().map(allow).collect();
        if comparison.margin.error == 0.0 && scale.whole > 0.0 {
            comparison.margin.allowed = comparison.margin.allowed.max(allowance.typical());
        }
        // An expected value comes from another program, whose rounding cannot be measured here.
        let protects_small_values = allowance.protects_small_values
            && !(trial.conditions.has_given_values
                && self.workload.expected.contains_key(&part.index));
        let mut tally = FloatTally::default();
        for window in part.windows() {
            let pair =
                trial.expected[part.memory].differing(&found[part.memory], window.bytes.clone())?;
            let Some(pair) = pair else { continue };
            let noises = self.noise.of_window(position, &window)?;
            for (at, element) in window.elements.enumerate() {
                let bits = [&pair[0], &pair[1]].map(|bytes| bits_at(bytes, part.size(), at));
                if bits[0] == bits[1] || !part.has(element) {
                    continue;
                }
                // Where the baseline overflows on made-up values, a variant may do better.
                let is_in_range = float.value(bits[0]).abs() < float.max() / 4.0;
                if is_in_range || trial.conditions.has_given_values {
                    let noise =
                        noises.as_ref().map_or(0.0, |it| f64::from_bits(bits_at(it, 8, at)));
                    tally.add(&of_fields[element % of_fields.len()], element, float, bits, noise);
                }
            }
        }
        let FloatTally {
            mut bad_elements,
            lost,
            cancellation,
            hidden_by_noise,
            max_allowed,
            margin,
        } = tally;
        let is_lost = lost.worst.is_some_and(|worst| worst.error > 8.0 * cancellation);
        if bad_elements.count == 0 && protects_small_values && is_lost {
            bad_elements = lost;
        }
        if let Some(worst) = bad_elements.worst {
            comparison.may_be_noise &= allowance.uses_noise() && worst.error.is_finite();
            comparison.is_far_off |= worst.error > MAX_NOISE_GROWTH * max_allowed;
        }
        if margin.is_closer_than(comparison.margin) {
            comparison.margin = margin;
        }
        comparison.is_too_noisy |=
            hidden_by_noise > 8 && 4 * hidden_by_noise > part.written.count_ones(..);
        Ok(bad_elements)
    }
}

#[derive(Default)]
struct FloatTally {
    bad_elements: BadElements,
    /// Values far below the output's scale that are zero or otherwise wholly wrong, although the
    /// baseline computes them well.
    lost: BadElements,
    /// The largest error that only the scale allows, among values that are roughly right. A variant
    /// with such errors subtracts large numbers, and so cannot resolve values of that size.
    cancellation: f64,
    /// How many errors are of the size of the output, and yet within the noise.
    hidden_by_noise: usize,
    max_allowed: f64,
    margin: Margin,
}

impl FloatTally {
    #[inline]
    fn add(
        &mut self,
        allowance: &Allowance,
        element: usize,
        float: Float,
        bits: [u64; 2],
        noise: f64,
    ) {
        let [expected, found] = bits.map(|bits| float.value(bits));
        let error = float_distance(expected, found);
        if error == 0.0 {
            return;
        }
        let expected = if expected.is_finite() { expected } else { 0.0 };
        let relative = allowance.relative * expected.abs();
        let bad_element = |atol| {
            let tolerance = Some(Tolerance { atol, rtol: allowance.relative });
            BadElement { element, bits, error, tolerance }
        };
        let absolute = allowance.absolute(expected, noise);
        let of_rounding = allowance.of_rounding(expected, noise);
        let margin = Margin { error, allowed: relative + absolute };
        self.max_allowed = self.max_allowed.max(margin.allowed);
        if error > margin.allowed {
            return self.bad_elements.add(bad_element(absolute));
        }
        if margin.is_closer_than(self.margin) {
            self.margin = margin;
        }
        self.hidden_by_noise += usize::from(
            allowance.uses_noise()
                && error > relative + allowance.absolute(expected, 0.0)
                && allowance.is_gross(expected, error),
        );
        if error > relative + of_rounding && expected != 0.0 {
            if error >= expected.abs() / 2.0 {
                self.lost.add(bad_element(of_rounding));
            } else {
                self.cancellation = self.cancellation.max(error);
            }
        }
    }
}
