//! Whether a variant computes what the baseline does.
//!
//! Matching one output once proves little. So the baseline is analyzed first ([`mod@reference`]):
//! which type each of its bytes has ([`parts`]), and which bytes it overwrites ([`poison`]). Every
//! variant is then compared with it in a series of [trials](trial), most of them on
//! [other values](values). [`checker`] runs the trials in order.

mod bounds;
mod checker;
mod compare;
mod filler;
mod floats;
mod fractions;
pub(crate) mod functions;
mod infer;
mod instrumenting;
mod needed;
mod noise;
mod padding;
mod parts;
mod perturbing;
mod poison;
mod reference;
mod results;
mod scale;
mod settle;
pub(crate) mod signature;
mod stability;
mod tolerance;
mod trial;
mod typing;
mod values;

use std::fmt;
use std::str::FromStr;

pub(crate) use checker::{Checker, changed_ranges};
use gpulap::{Error, Result};
pub(crate) use instrumenting::footprints;
pub(crate) use needed::{Needs, Segment};
pub use parts::{BufferPart, TypeSource};
pub(crate) use reference::{GIVEN, Reference};
pub(crate) use signature::TypeHints;
pub(crate) use tolerance::GivenTolerance;

/// One way in which a variant is tested, and so one reason for which it can be wrong.
///
/// As text it is its name in snake case, such as `other_inputs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Check {
    /// Its outputs are compared on the given inputs.
    Differs,
    /// What the baseline overwrites is filled with garbage first.
    Unwritten,
    /// It is compared with the baseline on other floating-point values.
    OtherInputs,
    /// It runs several times, is watched for races, and is compared again after it has been timed.
    Repeat,
    /// None of its accesses may leave its buffer or array.
    OutOfBounds,
    /// It runs where a crash or a hang costs only itself. That needs a [`Worker`](crate::Worker).
    Fault,
}

impl Check {
    /// Every check, which is the default.
    pub const ALL: &[Self] = &[
        Self::Differs,
        Self::Unwritten,
        Self::OtherInputs,
        Self::Repeat,
        Self::OutOfBounds,
        Self::Fault,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Differs => "differs",
            Self::Unwritten => "unwritten",
            Self::OtherInputs => "other_inputs",
            Self::Repeat => "repeat",
            Self::OutOfBounds => "out_of_bounds",
            Self::Fault => "fault",
        }
    }

    /// What it usually means when a variant fails this check, as a sentence.
    pub fn usual_cause(self) -> &'static str {
        match self {
            Self::Differs => {
                "That usually means a wrong index or operator, a dropped term, or lower precision."
            }
            Self::Unwritten => {
                "That usually means that it skips stores, or relies on what its output held before."
            }
            Self::OtherInputs => {
                "That usually means a shortcut that holds only for the given data, or an overflow."
            }
            Self::Repeat => {
                "That usually means a missing barrier or atomic, or state that is kept between runs."
            }
            Self::OutOfBounds => "That usually means a missing guard, or a grid that is too large.",
            Self::Fault => "That usually means a wild index or pointer, or a loop that never ends.",
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Check {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_ascii_lowercase().replace('-', "_");
        Self::ALL.iter().copied().find(|check| check.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|check| check.name()).collect();
            error!(InvalidArgument, "{text:?} is no check; the checks are {}", names.join(", "))
        })
    }
}
