//! Logs the repeats of a dispatch in batch mode as one dispatch.
//!
//! The runtime marks the repeats with a debug label, so that the layer sees them too.

use std::mem;

use super::builder::AfterCommand;
use super::{LogBuilder, Step, TimedKernel};

/// The label around the repeats of one dispatch, which have nothing between them but barriers.
pub const BATCH_LABEL: &str = "gpulap::batch";

/// A batch that is being recorded.
pub(super) struct Batch {
    /// The builder's saved flag. It is cleared during a batch, so that repeats are
    /// recognized.
    is_quick: bool,
    first: Option<First>,
}

struct First {
    kernel: u32,
    handle: u64,
    /// What must follow the last repeat.
    after_command: AfterCommand,
    repeats: u32,
}

impl LogBuilder {
    pub(super) fn begin_batch(&mut self) {
        let is_quick = mem::take(&mut self.is_quick);
        self.batch = Some(Batch { is_quick, first: None });
    }

    /// If a dispatch repeats the batch's first, counts it as a repeat and returns the first one's
    /// handle.
    pub(super) fn repeat(&mut self, kernel: &TimedKernel) -> Option<u64> {
        let first = self.batch.as_mut()?.first.as_mut()?;
        if first.kernel != kernel.entry.index {
            self.end_repeats();
            return None;
        }
        first.repeats = first.repeats.saturating_add(1);
        self.log.dispatches -= 1;
        self.after_command = AfterCommand::Repeated;
        Some(first.handle)
    }

    /// In a batch, keeps the dispatch that has just begun open for its repeats.
    pub(super) fn await_repeats(&mut self, kernel: &TimedKernel, handle: u64) {
        if let Some(batch) = &mut self.batch {
            let after_command = mem::replace(&mut self.after_command, AfterCommand::Repeated);
            batch.first =
                Some(First { kernel: kernel.entry.index, handle, after_command, repeats: 1 });
        }
    }

    /// Ends the dispatch that is being repeated, if there is one.
    pub(super) fn end_repeats(&mut self) {
        let Some(first) = self.batch.as_mut().and_then(|batch| batch.first.take()) else { return };
        if let (AfterCommand::Bracketed(_), Some(Step::Command(logged))) =
            (first.after_command, self.log.list.steps.last_mut())
        {
            logged.repeats = first.repeats;
        }
        (self.after_command, self.gap) = (first.after_command, Default::default());
        self.end_command();
    }

    /// Returns whether there was a batch.
    pub(super) fn end_batch(&mut self) -> bool {
        self.end_repeats();
        self.batch.take().map(|batch| self.is_quick = batch.is_quick).is_some()
    }
}
