//! Other values for the inputs.
//!
//! Only what is known to be floating point or a normalized image is varied, and integers that were random to begin with.
//! Indices, sizes, pointers and masks of infinities stay.

use fastrand::Rng;
use gpulap::{Result, Scalar};

use super::floats::{Float, bits_at, set_bits_at};
use super::fractions::Fractions;
use super::parts::Part;
use super::scale::Sample;
use super::trial::Conditions;
use crate::Workload;
use crate::inputs::Inputs;

/// This many values are drawn for a part, and then repeated. It is prime, so that no two rows of a
/// matrix are equal.
const POOL_SIZE: usize = 65_521;

/// The scale of a part's values is taken from this many of its windows.
const SAMPLED_WINDOWS: usize = 16;

/// How many elements of a part change in [`InputKind::FewChanged`].
const FEW: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum InputKind {
    FewChanged,
    Alike,
    Signed,
    Outliers,
    Positive,
    Negative,
    Large,
    Huge,
    Small,
    Zeros,
    Constants,
    RaisedConstants,
    SmallState,
}

impl InputKind {
    pub const ALL: [Self; 13] = [
        Self::Alike,
        Self::FewChanged,
        Self::Signed,
        Self::Positive,
        Self::Negative,
        Self::Large,
        Self::Small,
        Self::Zeros,
        Self::Constants,
        Self::Outliers,
        Self::Huge,
        Self::RaisedConstants,
        Self::SmallState,
    ];

    /// Words that follow "wrong" to describe these values.
    pub fn description(self) -> &'static str {
        match self {
            Self::FewChanged => "when a few input elements change",
            Self::Alike => "on random values of the given size",
            Self::Signed => "on random values of both signs",
            Self::Outliers => "on random values with a few large ones",
            Self::Positive => "on random values from 0 to 1",
            Self::Negative => "on large negative values",
            Self::Large => "on large values",
            Self::Huge => "on values of about a million",
            Self::Small => "on small values",
            Self::Zeros => "on zeros",
            Self::Constants => "on other values of its float constants",
            Self::RaisedConstants => "when its tiny float constants are larger",
            Self::SmallState => "when what it updates in place is small",
        }
    }

    pub fn conditions(self) -> Conditions {
        match self {
            Self::FewChanged | Self::Alike | Self::Signed | Self::Positive => Conditions::USUAL,
            Self::Outliers => Conditions { has_small_outputs: true, ..Conditions::USUAL },
            Self::Small | Self::SmallState => Conditions::EXTREME,
            Self::Negative | Self::Large | Self::Huge | Self::Constants | Self::RaisedConstants => {
                Conditions::SATURATING
            }
            Self::Zeros => Conditions { has_ties: true, ..Conditions::SATURATING },
        }
    }

    fn draw(self, part: &Part, given: &Statistics, float: Float, random: &mut Rng) -> f64 {
        // The sum of four uniform draws is close to a normal distribution.
        let normal = ((0..4).map(|_| random.f64()).sum::<f64>() - 2.0) * 3_f64.sqrt();
        let alike = if given.is_positive { normal.abs() } else { normal } * given.scale;
        match self {
            Self::FewChanged | Self::Alike | Self::Constants | Self::RaisedConstants => alike,
            Self::SmallState if part.written.is_clear() => alike,
            Self::SmallState if float.scalar == Scalar::F16 => alike / 512.0,
            Self::SmallState => alike * 1e-9,
            Self::Signed => normal,
            // Where a few terms make up a sum, their rounding does not average out.
            Self::Outliers if random.u8(..) == 0 => normal * 32.0,
            Self::Outliers => normal,
            Self::Positive => 0.02 + 0.96 * random.f64(),
            // Here `exp` gives 0 in single precision, and with the other sign infinity.
            Self::Negative => -110.0 - 100.0 * random.f64(),
            Self::Large => normal * 64.0 * given.scale.clamp(1.0, 64.0),
            Self::Huge => normal * 1e6,
            // The squares are then below the epsilon that a normalization adds.
            Self::Small if float.scalar == Scalar::F16 => normal / 512.0,
            Self::Small => normal / 2048.0,
            Self::Zeros => 0.0,
        }
    }
}

/// What the given values of a part are like.
#[derive(Clone, Copy)]
pub(super) struct Statistics {
    scale: f64,
    /// None is negative, and not all are zero.
    is_positive: bool,
    /// All are whole numbers and not all are zero, so they may be indices or counts.
    pub is_whole: bool,
}

impl Statistics {
    pub fn of(part: &Part, inputs: &Inputs) -> Result<Self> {
        // Some windows of a large part give its scale. Only all can show that no value is negative.
        let step = part.windows().count().div_ceil(SAMPLED_WINDOWS).max(1);
        match Self::of_every(step, part, inputs)? {
            Some(some) if step == 1 || !some.is_positive && !some.is_whole => Ok(some),
            _ => Ok(Self::of_every(1, part, inputs)?.unwrap_or(Self::OF_ZEROS)),
        }
    }

    const OF_ZEROS: Self = Self { scale: 1.0, is_positive: false, is_whole: false };

    /// Looks at one window in `step`. Returns `None` if it finds only zeros.
    fn of_every(step: usize, part: &Part, inputs: &Inputs) -> Result<Option<Self>> {
        let mut sample = Sample::default();
        let mut has_negative = false;
        let mut has_fraction = false;
        if let Some(float) = part.float() {
            part.visit(
                &inputs.memories,
                |window| part.may_read(window) && window.number.is_multiple_of(step),
                |element, bits| {
                    let is_read = part.read.as_ref().is_none_or(|read| read.contains(element));
                    if is_read
                        && float.exponent(bits) != float.top_exponent()
                        && !float.is_mask(bits)
                    {
                        let value = float.value(bits);
                        sample.add(value);
                        has_negative |= value < 0.0;
                        has_fraction = has_fraction || value.fract() != 0.0;
                    }
                },
            )?;
        }
        let of_scale = |scale| Self { scale, is_positive: !has_negative, is_whole: !has_fraction };
        Ok(sample.magnitude(0.7).map(of_scale))
    }
}

/// What to vary in one attempt at a trial.
#[derive(Clone, PartialEq)]
pub(super) struct Choice {
    parts: Vec<usize>,
    /// The parts that get no negative values.
    positive: Vec<usize>,
}

pub(super) struct Generator<'a> {
    pub workload: &'a Workload,
    pub parts: &'a [Part],
    pub statistics: &'a [Statistics],
    /// The offset and type of each float among the constants.
    pub float_constants: &'a [(usize, Scalar)],
}

impl Generator<'_> {
    /// The positions of the parts that can be varied.
    pub fn variable_parts(&self) -> Vec<usize> {
        let is_variable = |part: &Part| {
            let is_random =
                self.workload.captured.is_none() && self.workload.inputs[part.index].is_random();
            let is_all_garbage = part.poisoned.count_ones(..) == part.length();
            (part.float().is_some() || part.fractions().is_some() || is_random) && !is_all_garbage
        };
        (0..self.parts.len()).filter(|&position| is_variable(&self.parts[position])).collect()
    }

    /// Whether this kind of values would test anything that the other kinds do not.
    pub fn applies(&self, kind: InputKind) -> bool {
        let variable = self.variable_parts();
        let is_half = |part: &Part| part.element == Scalar::F16;
        match kind {
            InputKind::Constants => !self.float_constants.is_empty(),
            InputKind::RaisedConstants => self.float_constants.iter().any(|&(offset, element)| {
                let constant = constant_at(&self.workload.constants, offset, element);
                constant.is_some_and(|(float, bits)| is_tiny(float.value(bits)))
            }),
            InputKind::SmallState => variable
                .iter()
                .map(|&position| &self.parts[position])
                .any(|part| part.float().is_some() && !part.written.is_subset(&part.poisoned)),
            // A kernel that has halves, or that may trade precision away, need not reach so far.
            InputKind::Huge
                if self.workload.tolerance.is_set() || self.parts.iter().any(is_half) =>
            {
                false
            }
            InputKind::Alike | InputKind::FewChanged => !variable.is_empty(),
            _ => variable.iter().map(|&position| &self.parts[position]).any(|part| {
                part.float().is_some() || part.fractions().is_some() && Fractions::has_values(kind)
            }),
        }
    }

    /// The choices to try until the baseline works: vary everything; then keep the signs and the
    /// whole numbers that may matter to it; then use no negative values at all; and then vary
    /// single parts.
    pub fn choices(&self, kind: InputKind) -> Vec<Choice> {
        const MAX_SINGLE_PARTS: usize = 8;
        let all = self.variable_parts();
        let those = |test: fn(&Statistics) -> bool| {
            Vec::from_iter(all.iter().copied().filter(|&part| test(&self.statistics[part])))
        };
        let choice = |parts: &[usize], positive: &[usize]| Choice {
            parts: parts.into(),
            positive: positive.into(),
        };
        let mut choices = vec![choice(&all, &[])];
        choices.push(choice(&those(|it| !it.is_whole), &those(|it| it.is_positive)));
        match kind {
            InputKind::Signed | InputKind::Negative | InputKind::Zeros => {}
            _ => choices.push(choice(&all, &all)),
        }
        if kind == InputKind::Alike {
            choices.extend(all.iter().take(MAX_SINGLE_PARTS).map(|&part| choice(&[part], &[])));
        }
        choices.retain(|choice| !choice.parts.is_empty());
        if matches!(kind, InputKind::Constants | InputKind::RaisedConstants) {
            choices.push(choice(&[], &[]));
        }
        choices.dedup();
        choices
    }

    /// Returns a copy of `base` with other values.
    pub fn make(
        &self,
        base: &Inputs,
        kind: InputKind,
        seed: u64,
        choice: &Choice,
    ) -> Result<Inputs> {
        let mut inputs = base.clone();
        let mut random = Rng::with_seed(seed);
        for &position in &choice.parts {
            let (part, given) = (&self.parts[position], &self.statistics[position]);
            let count = if kind == InputKind::FewChanged { FEW } else { POOL_SIZE };
            let draw = |_| match part.float() {
                Some(float) => {
                    let value = kind.draw(part, given, float, &mut random);
                    float.bits(if choice.positive.contains(&position) {
                        value.abs()
                    } else {
                        value
                    })
                }
                None => match part.fractions() {
                    Some(fractions) => fractions.draw(kind, &mut random),
                    None => random.u64(..),
                },
            };
            let pool: Vec<_> = (0..part.length().min(count)).map(draw).collect();
            let is_kept = |element, bits| {
                part.poisoned.contains(element) || part.float().is_some_and(|it| it.is_mask(bits))
            };
            if kind == InputKind::FewChanged {
                let chosen = few_elements(part, &mut random);
                let is_chosen = |window: &super::parts::Window| {
                    chosen.iter().any(|it| window.elements.contains(it))
                };
                part.edit(&mut inputs.memories, is_chosen, |element, bits| {
                    let new = chosen.iter().zip(&pool).find(|(chosen, _)| **chosen == element);
                    new.filter(|_| !is_kept(element, bits)).map_or(bits, |(_, &new)| new)
                })?;
                continue;
            }
            let mut values = pool.iter().copied().cycle();
            part.edit(
                &mut inputs.memories,
                |window| part.may_read(window),
                |element, bits| {
                    if is_kept(element, bits) { bits } else { values.next().unwrap_or(bits) }
                },
            )?;
        }
        if matches!(kind, InputKind::Constants | InputKind::RaisedConstants) {
            self.vary_constants(kind, &mut inputs.constants, &mut random);
        }
        inputs.keep_pointers(base, self.workload)?;
        Ok(inputs)
    }

    fn vary_constants(&self, kind: InputKind, constants: &mut [u8], random: &mut Rng) {
        for &(offset, element) in self.float_constants {
            let Some((float, bits)) = constant_at(constants, offset, element) else { continue };
            let value = match float.value(bits) {
                _ if float.is_mask(bits) => continue,
                value if kind == InputKind::RaisedConstants && is_tiny(value) => value.signum(),
                _ if kind == InputKind::RaisedConstants => continue,
                value if float.is_normal(bits) => value,
                _ => 1.0,
            };
            // Constants only shrink, so that a probability or a rate of decay stays below 1.
            let bits = float.bits(value * (0.5 + 0.25 * random.f64()));
            set_bits_at(&mut constants[offset..], element.bytes(), 0, bits);
        }
    }
}

fn constant_at(constants: &[u8], offset: usize, element: Scalar) -> Option<(Float, u64)> {
    let place = constants.get(offset..offset + element.bytes())?;
    Some((Float::of(element)?, bits_at(place, place.len(), 0)))
}

/// Whether a constant is so small, like a learning rate, that its term is lost in the tolerance.
fn is_tiny(value: f64) -> bool {
    value != 0.0 && value.abs() < 0.05
}

/// Some of the elements that the baseline may read.
fn few_elements(part: &Part, random: &mut Rng) -> Vec<usize> {
    match &part.read {
        Some(read) => random.choose_multiple(read.ones(), FEW),
        // A pointer shows only where its data begins, so the positions are drawn on a log scale.
        None => (0..FEW).map(|_| (part.length() as f64).powf(random.f64()) as usize - 1).collect(),
    }
}
