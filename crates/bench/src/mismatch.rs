//! How an output differs from what it should be.

use std::fmt;

use gpulap::{Result, Scalar};

use crate::pictures::ComparedImage;
use crate::{Number, Pictures};

/// A float agrees if it is within `atol + rtol × |expected|`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tolerance {
    /// The absolute part.
    pub atol: f64,
    /// The relative part.
    pub rtol: f64,
}

/// How one output is wrong.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mismatch {
    /// Its position among the inputs.
    pub index: usize,
    /// The type that it was compared as.
    pub element: Scalar,
    /// How many elements of that type it has room for.
    pub elements: u64,
    /// How many of those differ.
    pub differing: u64,
    /// The first element that differs.
    pub first: Difference,
    /// The element with the largest error.
    pub worst: Difference,
    /// For floats, the tolerance of that element. The default absolute part varies by element.
    /// For a normalized image it counts the format's steps.
    pub tolerance: Option<Tolerance>,
    /// For such an image, how many steps the worst element is off.
    pub(crate) steps: Option<f64>,
    pub(crate) image: Option<ComparedImage>,
}

/// One element that is wrong.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Difference {
    /// Its position in each dimension.
    pub position: Vec<u64>,
    /// What it should be.
    pub expected: Number,
    /// What it is.
    pub found: Number,
}

impl Mismatch {
    /// How far off the worst element is. That is infinite if only one side is a finite number.
    pub fn error(&self) -> f64 {
        self.steps.unwrap_or_else(|| self.worst.expected.distance(self.worst.found))
    }

    /// Draws the expected texels, those that were found and their difference, if it is an image.
    pub fn pictures(&self) -> Result<Option<Pictures>> {
        self.image.as_ref().map_or(Ok(None), ComparedImage::draw)
    }

    pub(crate) fn describe(&self, output: &str) -> String {
        let Self { element, elements, differing, first, worst, .. } = self;
        let (error, allowed) = (self.error(), self.allowed_error());
        let excess = if self.steps.is_some() {
            format!(" (off by {error} of the format's steps, where {} is allowed)", allowed.floor())
        } else if self.tolerance.is_some() && error.is_finite() {
            format!(" (off by {error:.1e}, where {allowed:.1e} is allowed)")
        } else {
            String::new()
        };
        format!(
            "{output}: {differing} of {elements} {element} elements differ; first, {first}; worst, {worst}{excess}"
        )
    }

    /// The largest error that the worst element was allowed.
    pub fn allowed_error(&self) -> f64 {
        let expected = self.worst.expected.to_f64().abs();
        match self.tolerance {
            Some(Tolerance { atol, rtol }) if expected.is_finite() => atol + rtol * expected,
            _ => 0.0,
        }
    }
}

/// Converts a flat index to a position in each dimension of an array with this shape.
pub(crate) fn position(mut flat: u64, shape: &[u64]) -> Vec<u64> {
    let mut position = vec![0; shape.len()];
    for (digit, length) in position.iter_mut().zip(shape).rev() {
        (*digit, flat) = (flat % length, flat / length);
    }
    position
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} is {}, not {}", self.position, self.found, self.expected)
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.describe(&format!("output {}", self.index)))
    }
}
