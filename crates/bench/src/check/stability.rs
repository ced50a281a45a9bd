//! Finds the outputs that the baseline itself does not repeat, as when it fills a list by atomics.

use std::time::{Duration, Instant};

use gpulap::Result;

use super::parts::Part;
use super::reference::Reference;
use super::trial::Trial;
use crate::blob::Blob;
use crate::runner::Runner;

/// After two runs, there are no more once they have taken this long.
const TIME_LIMIT: Duration = Duration::from_millis(200);

/// How often the baseline is run at most.
pub(super) struct Repeats(usize);

impl Repeats {
    pub const FEW: Self = Self(2);
    /// This many are tried before a variant is called wrong.
    pub const MANY: Self = Self(32);
}

impl Reference<'_> {
    /// Marks the parts that come out differently in a trial, and says whether there are new ones.
    pub(super) fn find_unstable_parts(
        &self,
        runner: &mut Runner<'_>,
        trial: &Trial,
        repeats: Repeats,
    ) -> Result<bool> {
        let began = Instant::now();
        let mut has_found = false;
        for _ in
            (0..repeats.0).take_while(|&run| run < Repeats::FEW.0 || began.elapsed() < TIME_LIMIT)
        {
            let again = runner.run(self.baseline, &trial.inputs, &trial.description)?;
            has_found |= mark_unstable_parts(&self.parts, trial, &again)?;
        }
        Ok(has_found)
    }
}

/// Marks the parts in which the baseline's outputs have differed `again`, and says whether there
/// are new ones.
pub(super) fn mark_unstable_parts(parts: &[Part], trial: &Trial, again: &[Blob]) -> Result<bool> {
    let mut has_found = false;
    for (part, scale) in parts.iter().zip(&trial.scales) {
        let mut differs = false;
        part.visit_differences([&trial.outputs, again], |_, old, new| {
            // Sums by atomics differ in their rounding, which the tolerance covers.
            differs |= part.float().is_none_or(|float| {
                let [old, new] = [old, new].map(|bits| float.value(bits));
                (old - new).abs() > (old.abs() + scale.whole) / 8.0
            });
        })?;
        has_found |= differs && !part.is_unstable.replace(true);
    }
    Ok(has_found)
}
