//! The baseline's own rounding noise, element by element.
//!
//! Two things are measured, by running it on inputs that are moved a little.
//!
//! - **How much the last places of the inputs matter.** No variant that rounds differently on the
//!   way can be closer than that. It also shows the outputs that sit on a threshold, integers among
//!   them.
//! - **How much it rounds by itself.** Moving inputs by one ULP hardly changes the roundings
//!   of a long sum, or of a kernel that converts to half precision. So they are moved further, in
//!   equal steps along a line. The fourth differences of the outputs cancel the function's smooth
//!   change, and leave its rounding. That is Moré and Wild's way to estimate computational noise.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use gpulap::Result;

use super::floats::{Float, bits_at, set_bits_at};
use super::parts::{Part, Window};
use crate::blob::Blob;
use crate::inputs::Inputs;

/// The number of points on a line, not counting its start.
const LINE_STEPS: u64 = 8;

const FOURTH_DIFFERENCE: [f64; 5] = [1.0, -4.0, 6.0, -4.0, 1.0];

/// A step moves a float by about 2^-STEP_EXPONENT of its value, and by at least one ULP.
const STEP_EXPONENT: u32 = 14;

/// The most last places by which an input is moved to see whether they matter.
const LAST_PLACES: u64 = 4;

/// No more values of integers are remembered than this.
const MAX_ALTERNATIVES: usize = 1 << 20;

const NOISE_BYTES: u64 = size_of::<f64>() as u64;

/// The noise that has been measured in one trial. More measuring only ever raises it.
#[derive(Default)]
pub(super) struct Noise {
    /// Each even round is followed by one that moves every input the other way.
    pub rounds: u64,
    /// For each part, by its position: the noise of each element, as an `f64`.
    floats: HashMap<usize, Blob>,
    /// The part, the offset and the value of each byte of an integer that the last places changed.
    alternatives: HashSet<(usize, usize, u8)>,
}

/// How to move the inputs for one run.
#[derive(Clone, Copy)]
enum Move {
    LastPlaces { seed: u64 },
    Along { steps: u64 },
}

impl Noise {
    /// The noise of the elements in a window, for [`bits_at`]. `None` if there is none.
    pub fn of_window(&self, part: usize, window: &Window) -> Result<Option<Cow<'_, [u8]>>> {
        self.floats.get(&part).map(|blob| blob.read(noise_range(window))).transpose()
    }

    /// Whether the baseline can give each byte of `found` in which it differs from `expected`.
    pub fn explains_integer(&self, part: usize, offset: usize, expected: u64, found: u64) -> bool {
        let bytes = expected.to_le_bytes().into_iter().zip(found.to_le_bytes()).enumerate();
        let mut differing = bytes.filter(|(_, (expected, found))| expected != found);
        differing
            .all(|(byte, (_, found))| self.alternatives.contains(&(part, offset + byte, found)))
    }

    /// How many bytes of integers are on a threshold.
    pub fn threshold_bytes(&self) -> u64 {
        self.alternatives.len() as u64
    }

    /// Measures one more round. `outputs` are the baseline's outputs on `inputs`, and `run` runs
    /// the baseline. Only the `movable` parts are moved.
    pub fn add_round(
        &mut self,
        parts: &[Part],
        movable: &[&Part],
        (inputs, outputs): (&Inputs, &[Blob]),
        run: &mut dyn FnMut(Inputs) -> Result<Vec<Blob>>,
    ) -> Result<()> {
        let round = self.rounds;
        self.rounds += 1;
        let mut run_moved = |how| run(moved(inputs, movable, how, round)?);
        let nudged =
            [run_moved(Move::LastPlaces { seed: 1 })?, run_moved(Move::LastPlaces { seed: 2 })?];
        let mut line = vec![outputs.to_vec()];
        for steps in 1..=LINE_STEPS {
            line.push(run_moved(Move::Along { steps })?);
        }
        self.add(parts, (inputs, &line), &nudged)
    }

    /// Adds the baseline's outputs from a run on the same inputs that rounds differently.
    pub fn add_run(
        &mut self,
        parts: &[Part],
        (inputs, outputs): (&Inputs, &[Blob]),
        other: Vec<Blob>,
    ) -> Result<()> {
        self.add(parts, (inputs, &[outputs.to_vec()]), &[other])
    }

    /// Adds the outputs of several runs. `line` starts with the baseline's outputs on `inputs`.
    fn add(
        &mut self,
        parts: &[Part],
        (inputs, line): (&Inputs, &[Vec<Blob>]),
        nudged: &[Vec<Blob>],
    ) -> Result<()> {
        for (position, part) in parts.iter().enumerate() {
            match part.float() {
                Some(_)
                    if part.written.is_clear()
                        && part.changed([&inputs.memories, &line[0]])?.is_clear() => {}
                Some(float) => self.add_floats(position, part, float, line, nudged)?,
                None => self.add_integers(position, part, &line[0], nudged)?,
            }
        }
        Ok(())
    }

    fn add_floats(
        &mut self,
        position: usize,
        part: &Part,
        float: Float,
        line: &[Vec<Blob>],
        nudged: &[Vec<Blob>],
    ) -> Result<()> {
        let mut blob = match self.floats.remove(&position) {
            Some(blob) => blob,
            None => Blob::zeros(part.length() as u64 * NOISE_BYTES)?,
        };
        let weight = FOURTH_DIFFERENCE.iter().map(|it| it * it).sum::<f64>().sqrt();
        for window in part.windows() {
            let runs = line.iter().chain(nudged).map(|memories| &memories[part.memory]);
            if runs.clone().all(|run| run.shares(&line[0][part.memory], window.bytes.clone())) {
                continue;
            }
            let runs =
                runs.map(|run| run.read(window.bytes.clone())).collect::<Result<Vec<_>>>()?;
            let mut noises = blob.read(noise_range(&window))?.into_owned();
            let mut values = vec![0.0; runs.len()];
            for at in 0..window.elements.len() {
                for (value, run) in values.iter_mut().zip(&runs) {
                    *value = float.value(bits_at(run, part.size(), at));
                }
                let (on_line, beside) = values.split_at(line.len());
                let roundings = on_line.windows(FOURTH_DIFFERENCE.len()).map(|points| {
                    // Subtracting the first point is exact, and keeps this sum from rounding.
                    let terms = points
                        .iter()
                        .zip(FOURTH_DIFFERENCE)
                        .map(|(it, factor)| (it - points[0]) * factor);
                    terms.sum::<f64>() / weight
                });
                let changes = beside.iter().map(|value| (value - on_line[0]) / 2.0);
                let samples = roundings.chain(changes).map(f64::abs).filter(|it| it.is_finite());
                let noise = samples.fold(f64::from_bits(bits_at(&noises, 8, at)), f64::max);
                set_bits_at(&mut noises, 8, at, noise.to_bits());
            }
            blob.write(noise_range(&window).start, &noises)?;
        }
        self.floats.insert(position, blob);
        Ok(())
    }

    fn add_integers(
        &mut self,
        position: usize,
        part: &Part,
        outputs: &[Blob],
        nudged: &[Vec<Blob>],
    ) -> Result<()> {
        for run in nudged {
            part.visit_differences([outputs, run], |element, old, new| {
                let bytes = old.to_le_bytes().into_iter().zip(new.to_le_bytes()).enumerate();
                for (byte, (old, new)) in bytes {
                    if old != new && self.alternatives.len() < MAX_ALTERNATIVES {
                        self.alternatives.insert((position, element * part.size() + byte, new));
                    }
                }
            })?;
        }
        Ok(())
    }
}

fn noise_range(window: &Window) -> std::ops::Range<u64> {
    window.elements.start as u64 * NOISE_BYTES..window.elements.end as u64 * NOISE_BYTES
}

fn moved(inputs: &Inputs, parts: &[&Part], how: Move, round: u64) -> Result<Inputs> {
    let mut moved = inputs.clone();
    for (position, part) in (0..).zip(parts) {
        if let (Some(fractions), Move::Along { steps }) = (part.fractions(), how) {
            let mut random = fastrand::Rng::with_seed(round << 32 | position);
            let edit = |_, bits| fractions.moved(bits, steps, LINE_STEPS, random.bool());
            part.edit(&mut moved.memories, |window| part.may_read(window), edit)?;
        }
        let Some(float) = part.float() else { continue };
        // The largest step in last places, how many steps are taken, and how many could be.
        let (largest, steps, reach, seed) = match how {
            // The last place of a 16-bit float is far coarser than the arithmetic behind it.
            Move::LastPlaces { .. } if part.size() == 2 => continue,
            Move::LastPlaces { seed } => (LAST_PLACES, 1, 1, seed),
            Move::Along { steps } => {
                let exponent = if part.size() == 8 { 2 * STEP_EXPONENT } else { STEP_EXPONENT };
                (
                    2 << float.mantissa_bits.saturating_sub(exponent)
                        >> u32::from(part.size() == 2),
                    steps,
                    LINE_STEPS,
                    0,
                )
            }
        };
        let mut random = fastrand::Rng::with_seed((round / 2) << 32 | position << 2 | seed);
        part.edit(
            &mut moved.memories,
            |window| part.may_read(window),
            |element, bits| {
                let drawn = random.u64(..);
                if !float.is_normal(bits) || float.is_mask(bits) || part.poisoned.contains(element)
                {
                    return bits;
                }
                let step = largest - (drawn >> 1) % largest.div_ceil(2);
                // Within one power of two, equal steps in the bits are equal steps in the value.
                let fits_below = float.mantissa(bits) >= step * reach;
                let fits_above = (float.mantissa(bits) + step * reach) >> float.mantissa_bits == 0;
                let is_straight = matches!(how, Move::Along { .. });
                let goes_up = if is_straight && fits_above != fits_below {
                    fits_above
                } else {
                    (drawn ^ round) & 1 == 1
                };
                if goes_up { bits + step * steps } else { bits - step * steps }
            },
        )?;
    }
    Ok(moved)
}
