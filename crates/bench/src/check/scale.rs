//! The typical size of many values.

use fixedbitset::FixedBitSet;
use gpulap::Result;

use super::floats::Float;
use super::parts::{Part, Window};
use crate::blob::Blob;

/// A scale is found from this many values at most.
const MAX_SAMPLES: usize = 1 << 14;

/// Structures of up to `MAX_FIELDS` floats are recognized, if there are `MIN_STRUCTURES` of them.
const MAX_FIELDS: usize = 16;
const MIN_STRUCTURES: usize = 16;

/// Fields get scales of their own if one is smaller than the whole by this factor.
const DISTINCT: f64 = 32.0;

/// A field's scale is at least this share of the whole, since it may be small through cancellation.
const MIN_SHARE: f64 = 1.0 / 1024.0;

/// The magnitude that nine in ten of an output's distinct values stay below.
#[derive(Clone)]
pub(super) struct Scale {
    pub whole: f64,
    /// The scale of each field of an array of structures, or else one scale for the whole array.
    pub fields: Vec<f64>,
}

impl Scale {
    pub fn uniform(whole: f64) -> Self {
        Self { whole, fields: vec![whole] }
    }

    pub fn of(part: &Part, float: Float, memories: &[Blob], written: &FixedBitSet) -> Result<Self> {
        let (mut sample, mut first) = (Sample::default(), Vec::new());
        part.visit(
            memories,
            |window: &Window| window.intersects(written),
            |element, bits| {
                if written.contains(element) {
                    sample.add(float.value(bits));
                    if first.len() < MAX_SAMPLES / MAX_FIELDS {
                        first.push((element, float.value(bits)));
                    }
                }
            },
        )?;
        let whole = sample.magnitude(0.9).unwrap_or(0.0);
        let fields = (2..=MAX_FIELDS).find_map(|count| field_scales(&first, count, whole));
        Ok(fields.map_or(Self::uniform(whole), |fields| Self { whole, fields }))
    }
}

/// The scale of every `count`th element from each start, if some of those stand out as small.
fn field_scales(values: &[(usize, f64)], count: usize, whole: f64) -> Option<Vec<f64>> {
    let mut samples: Vec<_> = (0..count).map(|_| Sample::default()).collect();
    values.iter().for_each(|&(element, value)| samples[element % count].add(value));
    let scales = samples
        .into_iter()
        .map(|it| (it.seen >= MIN_STRUCTURES).then(|| it.magnitude(0.9)).flatten());
    let scales: Vec<_> = scales.map(|scale| scale.unwrap_or(whole)).collect();
    let is_small = |scale: &f64| scale * DISTINCT < whole;
    // If all fields are small, then the output merely starts with small values.
    (scales.iter().any(is_small) && !scales.iter().all(is_small)).then(|| {
        let own = |scale: &f64| if is_small(scale) { scale.max(whole * MIN_SHARE) } else { whole };
        scales.iter().map(own).collect()
    })
}

/// An evenly spread sample of the magnitudes of many values.
#[derive(Default)]
pub(super) struct Sample {
    magnitudes: Vec<f64>,
    seen: usize,
    /// One value is kept in 2 to the power of this.
    halvings: u32,
}

impl Sample {
    #[inline]
    pub fn add(&mut self, value: f64) {
        if value == 0.0 || !value.is_finite() {
            return;
        }
        self.seen += 1;
        if self.seen.trailing_zeros() >= self.halvings {
            self.magnitudes.push(value.abs());
        }
        if self.magnitudes.len() == MAX_SAMPLES {
            self.magnitudes = self.magnitudes.iter().copied().step_by(2).collect();
            self.halvings += 1;
        }
    }

    /// The magnitude below which this fraction of the distinct ones lie. A value that fills half of
    /// a buffer, such as a mask of -1e9, thus counts once.
    pub fn magnitude(mut self, fraction: f64) -> Option<f64> {
        self.magnitudes.sort_unstable_by(f64::total_cmp);
        self.magnitudes.dedup();
        let last = self.magnitudes.len().checked_sub(1)?;
        Some(self.magnitudes[(fraction * last as f64) as usize])
    }
}
