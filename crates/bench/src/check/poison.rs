//! Finds the elements on which the baseline's outputs do not depend, and fills them with garbage.
//!
//! A program in a steady loop leaves the right answer in its output, where a kernel that does
//! nothing would find it. Instrumented code shows what is written and never read. Without it, the
//! elements are disturbed, and count as overwritten if the baseline then gives the same outputs.

use fastrand::Rng;
use fixedbitset::FixedBitSet;
use gpulap::Result;

use super::parts::Part;
use super::reference::Reference;
use super::trial::{Conditions, Trial};
use super::values::InputKind;
use crate::blob::Blob;
use crate::inputs::Inputs;
use crate::runner::Runner;

const DESCRIPTION: &str = "when its outputs are prefilled with garbage";

/// No more parts than this are tried by running the baseline.
const MAX_PROBED_PARTS: usize = 32;

#[derive(Clone, Copy, Debug)]
enum Disturbance {
    /// The lowest bit of each word is flipped, which keeps an index or a count nearly what it was.
    Slight,
    Garbage,
}

impl Reference<'_> {
    /// The trial with garbage in all that the baseline overwrites, unless it overwrites nothing.
    pub(super) fn poisoned_trial(&mut self, runner: &mut Runner<'_>) -> Result<Option<Trial>> {
        if !self.has_footprint {
            self.find_writes(runner)?;
        }
        let mut probed = 0;
        for position in 0..self.parts.len() {
            let part = &self.parts[position];
            let mut poisoned = FixedBitSet::new();
            let mut doubtful = part.written.clone();
            if let Some(read) = part.read.as_ref().filter(|_| !part.written.is_clear()) {
                // Untouched elements get garbage too, to reveal a variant's store of the same value.
                poisoned = part.all();
                poisoned.difference_with(read);
                doubtful.intersect_with(read);
            }
            let may_hide_stores = self.may_hide_stores(part, runner)?;
            if probed < MAX_PROBED_PARTS && (may_hide_stores || !doubtful.is_clear()) {
                probed += 1;
                let overwritten = self.probe(runner, position, doubtful, may_hide_stores)?;
                self.parts[position].written.union_with(&overwritten);
                poisoned.union_with(&overwritten);
            }
            self.parts[position].poisoned = poisoned;
        }
        if self.parts.iter().all(|part| part.poisoned.is_clear()) {
            return Ok(None);
        }
        let mut inputs = self.given.inputs.clone();
        for (position, part) in self.parts.iter().enumerate() {
            self.disturb(&mut inputs, position, &part.poisoned, Disturbance::Garbage)?;
        }
        let run = self.try_baseline(runner, &inputs, DESCRIPTION)?;
        let is_harmless = match &run {
            Some(run) => self.is_unaffected_by(runner, &inputs, &run.outputs)?,
            None => false,
        };
        let Some(run) = run.filter(|_| is_harmless) else {
            self.parts.iter_mut().for_each(|part| part.poisoned = FixedBitSet::new());
            return Ok(None);
        };
        let expected = run.outputs.clone();
        Trial::new(DESCRIPTION.into(), Conditions::GIVEN, inputs, run, expected, &self.parts)
            .map(Some)
    }

    /// Finds the baseline's writes on other inputs, where a store of an unchanged value shows.
    fn find_writes(&mut self, runner: &mut Runner<'_>) -> Result<()> {
        let generator = self.generator();
        let mut run = None;
        for (number, choice) in generator.choices(InputKind::Signed).iter().enumerate() {
            let inputs = generator.make(&self.given.inputs, InputKind::Signed, 0, choice)?;
            let step = format!("finding what it writes (set {number})");
            run = self.try_baseline(runner, &inputs, &step)?.map(|run| (inputs, run.outputs));
            if run.is_some() {
                break;
            }
        }
        let Some((inputs, outputs)) = run else { return Ok(()) };
        for part in &mut self.parts {
            let changed = part.changed([&inputs.memories, &outputs])?;
            part.written.union_with(&changed);
        }
        // The outputs' scale is that of the elements which are written.
        self.remake_given_trial()
    }

    /// Whether the baseline may write integers without changing them, and it is safe to test that.
    /// Integers that stay zero are left alone: they may be locks, and disturbing those would hang
    /// it.
    fn may_hide_stores(&self, part: &Part, runner: &Runner<'_>) -> Result<bool> {
        let is_safe = runner.watchdog.worker.is_some() || self.instrumented.is_some();
        if self.has_footprint || part.float().is_some() || !part.may_be_output || !is_safe {
            return Ok(false);
        }
        let mut is_zero = part.written.is_clear();
        part.visit(&self.given.outputs, |_| true, |_, bits| is_zero &= bits == 0)?;
        Ok(!is_zero)
    }

    /// Finds which `doubtful` elements the baseline overwrites. With `tries_all`, all elements are
    /// tested.
    fn probe(
        &self,
        runner: &mut Runner<'_>,
        position: usize,
        mut doubtful: FixedBitSet,
        tries_all: bool,
    ) -> Result<FixedBitSet> {
        if self.parts[position].float().is_none() {
            let mut overwritten = None;
            if tries_all {
                let all = self.parts[position].all();
                overwritten = self.try_disturbed(runner, position, &all, Disturbance::Slight)?;
            }
            if overwritten.is_none() {
                overwritten =
                    self.try_disturbed(runner, position, &doubtful, Disturbance::Slight)?;
            }
            doubtful = whole_words(&self.parts[position], &overwritten.unwrap_or_default());
        }
        Ok(self
            .try_disturbed(runner, position, &doubtful, Disturbance::Garbage)?
            .unwrap_or_default())
    }

    /// Which of some elements the baseline overwrites, if disturbing them changes no output.
    fn try_disturbed(
        &self,
        runner: &mut Runner<'_>,
        position: usize,
        elements: &FixedBitSet,
        how: Disturbance,
    ) -> Result<Option<FixedBitSet>> {
        if elements.is_clear() {
            return Ok(None);
        }
        let mut inputs = self.given.inputs.clone();
        self.disturb(&mut inputs, position, elements, how)?;
        let step = format!("{how:?} in {} elements of part {position}", elements.count_ones(..));
        let Some(run) = self.try_baseline(runner, &inputs, &step)? else { return Ok(None) };
        let part = &self.parts[position];
        let mut overwritten = part.changed([&inputs.memories, &run.outputs])?;
        overwritten.intersect_with(&part.changed([&self.given.inputs.memories, &inputs.memories])?);
        Ok(self.is_unaffected_by(runner, &inputs, &run.outputs)?.then_some(overwritten))
    }

    /// Whether the baseline's `outputs` on `disturbed` inputs are the expected ones, but for the
    /// disturbances that it has not touched.
    pub(super) fn is_unaffected_by(
        &self,
        runner: &mut Runner<'_>,
        disturbed: &Inputs,
        outputs: &[Blob],
    ) -> Result<bool> {
        let mut cleaned = outputs.to_vec();
        for part in &self.parts {
            let mut untouched = part.changed([&self.given.inputs.memories, &disturbed.memories])?;
            untouched.difference_with(&part.changed([&disturbed.memories, outputs])?);
            copy_elements(part, &untouched, &self.given.expected, &mut cleaned)?;
        }
        Ok(self.compare(runner, &self.given, &cleaned)?.mismatches.is_empty())
    }

    fn disturb(
        &self,
        inputs: &mut Inputs,
        position: usize,
        elements: &FixedBitSet,
        how: Disturbance,
    ) -> Result<()> {
        let part = &self.parts[position];
        let mut random = Rng::with_seed(position as u64);
        // Garbage that is added to an output must not be lost in rounding.
        let scale =
            Some(self.given.scales[position].whole).filter(|&scale| scale > 0.0).unwrap_or(1.0);
        let garbage = Vec::from_iter((0..1021).map(|_| match part.float() {
            Some(float) => {
                let magnitude = scale.min(float.max() / 32.0) * (2.0 + 2.0 * random.f64());
                float.bits(if random.bool() { magnitude } else { -magnitude })
            }
            None => random.u64(..),
        }));
        part.edit(
            &mut inputs.memories,
            |window| window.intersects(elements),
            |element, bits| match how {
                _ if !elements.contains(element) => bits,
                Disturbance::Slight => bits ^ u64::from((element * part.size()).is_multiple_of(4)),
                Disturbance::Garbage => garbage[element % garbage.len()],
            },
        )?;
        inputs.keep_pointers(&self.given.inputs, self.workload)
    }
}

/// The elements that share a word with one in the set.
fn whole_words(part: &Part, elements: &FixedBitSet) -> FixedBitSet {
    let per_word = (4 / part.size()).max(1);
    let mut words = FixedBitSet::with_capacity(part.length());
    for element in elements.ones() {
        words.insert_range(element..part.length().min(element + per_word));
    }
    words
}

fn copy_elements(
    part: &Part,
    elements: &FixedBitSet,
    source: &[Blob],
    target: &mut [Blob],
) -> Result<()> {
    let size = part.size();
    for window in part.windows().filter(|window| window.intersects(elements)) {
        let from = source[part.memory].read(window.bytes.clone())?;
        let mut bytes = target[part.memory].read(window.bytes.clone())?.into_owned();
        for (at, _) in window.elements.enumerate().filter(|it| elements.contains(it.1)) {
            bytes[at * size..][..size].copy_from_slice(&from[at * size..][..size]);
        }
        target[part.memory].write(window.bytes.start, &bytes)?;
    }
    Ok(())
}
