//! Finds where a captured input's data ends within its allocation, and puts NaN behind it.
//!
//! A framework keeps many tensors in one allocation, so no guard region lies behind each. Without
//! instrumented code, the end shows only in which elements the baseline's outputs depend on.

use gpulap::Result;

use super::parts::Part;
use super::reference::Reference;
use super::trial::{Conditions, Trial};
use crate::blob::Blob;
use crate::inputs::Inputs;
use crate::runner::Runner;

const DESCRIPTION: &str = "when NaN follows the data that the baseline reads";

const PADDING_ELEMENTS: usize = 16 << 10;

/// Each part takes some twenty runs, so larger captures and further parts are left out.
const MAX_CAPTURE_BYTES: u64 = 64 << 20;
const MAX_PARTS: usize = 8;

impl Reference<'_> {
    /// Returns a trial on the given inputs with NaN padding, or `None` if no input has room for it.
    pub(super) fn padded_trial(&self, runner: &mut Runner<'_>) -> Result<Option<Trial>> {
        let bytes: u64 = self.given.inputs.memories.iter().map(Blob::bytes).sum();
        if self.workload.captured.is_none() || self.has_footprint || bytes > MAX_CAPTURE_BYTES {
            return Ok(None);
        }
        let mut inputs = self.given.inputs.clone();
        let mut is_padded = false;
        let is_input =
            |part: &&Part| part.float().is_some() && part.written.is_clear() && part.view.is_none();
        for part in self.parts.iter().filter(is_input).take(MAX_PARTS) {
            if let Some(end) = self.end_of_data(runner, part)? {
                self.pad(&mut inputs, part, end, f64::NAN)?;
                is_padded = true;
            }
        }
        if !is_padded {
            return Ok(None);
        }
        let Some(run) = self.try_baseline(runner, &inputs, DESCRIPTION)? else { return Ok(None) };
        if !self.is_unaffected_by(runner, &inputs, &run.outputs)? {
            return Ok(None);
        }
        let expected = run.outputs.clone();
        Trial::new(DESCRIPTION.into(), Conditions::GIVEN, inputs, run, expected, &self.parts)
            .map(Some)
    }

    /// Bisects for the first element on which the outputs do not depend.
    fn end_of_data(&self, runner: &mut Runner<'_>, part: &Part) -> Result<Option<usize>> {
        let mut is_harmless = |start: usize, value: f64| {
            let mut inputs = self.given.inputs.clone();
            self.pad(&mut inputs, part, start, value)?;
            let step = format!(
                "with {value:e} from element {start} at {:?} of input {}",
                part.range, part.index
            );
            match self.try_baseline(runner, &inputs, &step)? {
                Some(run) => self.is_unaffected_by(runner, &inputs, &run.outputs),
                None => Ok(false),
            }
        };
        let mut used = 0;
        let mut unused = part.length().saturating_sub(1);
        if !is_harmless(unused, f64::NAN)? || is_harmless(used, f64::NAN)? {
            return Ok(None);
        }
        while unused - used > 1 {
            let middle = used.midpoint(unused);
            if is_harmless(middle, f64::NAN)? {
                unused = middle;
            } else {
                used = middle;
            }
        }
        // A maximum or a comparison ignores NaN, so extreme values are tried too.
        let is_unused = is_harmless(unused, f64::MAX)? && is_harmless(unused, f64::MIN)?;
        Ok(is_unused.then_some(unused))
    }

    fn pad(&self, inputs: &mut Inputs, part: &Part, start: usize, value: f64) -> Result<()> {
        let Some(float) = part.float() else { return Ok(()) };
        let padding = start..start + PADDING_ELEMENTS;
        let filler = float.bits(value);
        part.edit(
            &mut inputs.memories,
            |window| window.elements.start < padding.end && padding.start < window.elements.end,
            |element, bits| if padding.contains(&element) { filler } else { bits },
        )?;
        inputs.keep_pointers(&self.given.inputs, self.workload)
    }
}
