//! Checks that no verdict depends on the memory that a trimmed capture leaves out.
//!
//! That memory replays as zeros. An edit that adds them to a sum would look right, and one that
//! needs the program's data would look wrong for no visible reason.

use gpulap::Result;

use super::checker::Checker;
use super::instrumenting::footprints;
use super::trial::{Conditions, Trial};
use crate::Check;
use crate::capture::Filler;

const DESCRIPTION: &str =
    "when the memory that the capture leaves out holds other values than zeros";

/// Repeated, these are large numbers of either sign in every type. They are finite, as a program's
/// data is, so an edit may still load them and mask them out.
const FILLER_BYTES: [u8; 2] = [0x5b, 0xdb];

impl Checker<'_> {
    /// If a candidate failed on the given inputs and has read filler, adds that to its explanation.
    /// A pointer or an index that it read there may have taken it out of bounds.
    pub(super) fn explain_reads_of_filler(&mut self) -> Result<()> {
        let Some(filler) = Filler::of(self.workload) else { return Ok(()) };
        for result in self.results.iter_mut().skip(1) {
            if let Some(failure) = result
                .failure
                .as_mut()
                .filter(|it| matches!(it.check, Check::Differs | Check::OutOfBounds))
                && let Some(footprints) =
                    footprints(&mut self.runner, result.fitted, &self.reference.given.inputs, None)?
                && let Some(read) = filler.describe_read(&footprints)
            {
                failure.explanation += &format!(". It {read}");
            }
        }
        Ok(())
    }

    /// A candidate's outputs may not depend on the filler, unless the baseline's do.
    pub(super) fn check_other_filler(&mut self) -> Result<()> {
        let Some(filler) = Filler::of(self.workload) else { return Ok(()) };
        if self.reference.filler_read.is_some() {
            return Ok(());
        }
        for byte in FILLER_BYTES {
            if self.candidates().is_empty() {
                break;
            }
            let mut inputs = self.reference.given.inputs.clone();
            filler.fill(&mut inputs.memories, byte)?;
            let run = self.reference.try_baseline(&mut self.runner, &inputs, DESCRIPTION)?;
            let Some(run) = run else { continue };
            let expected = run.outputs.clone();
            let parts = &self.reference.parts;
            let trial =
                Trial::new(DESCRIPTION.into(), Conditions::GIVEN, inputs, run, expected, parts)?;
            self.check_all_in(&trial, Check::OtherInputs)?;
        }
        Ok(())
    }
}
