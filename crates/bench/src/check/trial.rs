//! A trial: one set of inputs, with the baseline's outputs on them.

use std::cell::{Cell, RefCell};

use gpulap::Result;

use super::noise::Noise;
use super::parts::Part;
use super::scale::Scale;
use crate::blob::Blob;
use crate::inputs::Inputs;
use crate::instrumented::Findings;

/// How strictly outputs are compared in a trial.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Conditions {
    /// The values are the user's, so infinities and NaN in the outputs must match too.
    pub has_given_values: bool,
    /// The values are far larger or smaller than usual.
    pub is_extreme: bool,
    /// The outputs may all be near zero because the function is flat there, which is no reason to
    /// ask for more digits than on the given inputs.
    pub may_saturate: bool,
    /// Some outputs are so small that a good approximation may give zero.
    pub has_small_outputs: bool,
    /// All inputs are equal, so any index is a valid answer for the position of the largest.
    pub has_ties: bool,
}

impl Conditions {
    pub const USUAL: Self = Self {
        has_given_values: false,
        is_extreme: false,
        may_saturate: false,
        has_small_outputs: false,
        has_ties: false,
    };
    pub const GIVEN: Self = Self { has_given_values: true, ..Self::USUAL };
    pub const EXTREME: Self = Self { is_extreme: true, has_small_outputs: true, ..Self::USUAL };
    pub const SATURATING: Self = Self { may_saturate: true, ..Self::EXTREME };
}

pub(super) struct Trial {
    /// Words that follow "wrong" to describe the trial. They also name the step for a worker.
    pub description: String,
    pub conditions: Conditions,
    pub inputs: Inputs,
    /// Each memory after the baseline has run.
    pub outputs: Vec<Blob>,
    /// Like `outputs`, but with the outputs that the user or the program expects in their place.
    pub expected: Vec<Blob>,
    /// The baseline's own stray accesses, which excuse a variant's.
    pub findings: Findings,
    /// The typical size of each part's expected values.
    pub scales: Vec<Scale>,
    /// The baseline changes some element, and mostly gives finite numbers.
    pub is_informative: bool,
    /// The baseline gives infinities or NaN for most of what it writes.
    pub is_mostly_nan: bool,
    /// The baseline's rounding noise, which is measured only once a variant needs it.
    pub noise: RefCell<Noise>,
    /// The baseline has been run again, to see whether it agrees with itself.
    pub is_repeated: Cell<bool>,
}

/// The baseline's outputs, and what its instrumented code found.
pub(super) struct BaselineRun {
    pub outputs: Vec<Blob>,
    pub findings: Findings,
}

impl Trial {
    pub fn new(
        description: String,
        conditions: Conditions,
        inputs: Inputs,
        run: BaselineRun,
        expected: Vec<Blob>,
        parts: &[Part],
    ) -> Result<Self> {
        let BaselineRun { outputs, findings } = run;
        let (mut finite, mut others) = (0_u64, 0_u64);
        let mut scales = Vec::new();
        for part in parts {
            let mut written = part.changed([&inputs.memories, &expected])?;
            let Some(float) = part.float() else {
                finite += if part.is_unstable.get() { 0 } else { written.count_ones(..) as u64 };
                scales.push(Scale::uniform(0.0));
                continue;
            };
            part.visit_differences([&inputs.memories, &expected], |_, _, bits| {
                let value = float.value(bits);
                // Kernels that apply a mask write negative infinity on purpose.
                finite += u64::from(value.is_finite());
                others += u64::from(value.is_nan() || value == f64::INFINITY);
            })?;
            written.union_with(&part.written);
            scales.push(Scale::of(part, float, &expected, &written)?);
        }
        let is_mostly_nan = others > finite;
        Ok(Self {
            description,
            conditions,
            inputs,
            outputs,
            expected,
            findings,
            scales,
            is_informative: finite > 0 && !is_mostly_nan,
            is_mostly_nan,
            noise: RefCell::default(),
            is_repeated: Cell::new(false),
        })
    }
}
