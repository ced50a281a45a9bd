//! Logs the repeats of a dispatch in batch mode as one dispatch.
//!
//! The runtime marks them with a debug label, so that the layer sees them just as it does itself.

use std::mem;

use super::builder::Open;
use super::{LogBuilder, Step, TimedKernel};

/// The label round the repeats of one dispatch, which have nothing between them but barriers.
pub const BATCH_LABEL: &str = "gpulap::batch";

/// A batch that is being recorded.
pub(super) struct Batch {
    /// The builder's own, which is false meanwhile to keep the repeats off the usual path.
    slots_suffice: bool,
    first: Option<First>,
}

struct First {
    kernel: u32,
    handle: u64,
    /// What must follow the last repeat.
    open: Open,
    repeats: u32,
}

impl LogBuilder {
    pub(super) fn begin_batch(&mut self) {
        let slots_suffice = mem::take(&mut self.slots_suffice);
        self.batch = Some(Batch { slots_suffice, first: None });
    }

    /// If a dispatch repeats the batch's first, counts it there and returns that one's handle.
    pub(super) fn repeat(&mut self, kernel: &TimedKernel) -> Option<u64> {
        let first = self.batch.as_mut()?.first.as_mut()?;
        if first.kernel != kernel.entry.index {
            self.end_repeats();
            return None;
        }
        first.repeats = first.repeats.saturating_add(1);
        self.log.dispatches -= 1;
        self.open = Open::Repeated;
        Some(first.handle)
    }

    /// In a batch, keeps the dispatch that has just begun open for its repeats.
    pub(super) fn await_repeats(&mut self, kernel: &TimedKernel, handle: u64) {
        if let Some(batch) = &mut self.batch {
            let open = mem::replace(&mut self.open, Open::Repeated);
            batch.first = Some(First { kernel: kernel.entry.index, handle, open, repeats: 1 });
        }
    }

    /// Ends the dispatch that is being repeated, if there is one.
    pub(super) fn end_repeats(&mut self) {
        let Some(first) = self.batch.as_mut().and_then(|batch| batch.first.take()) else { return };
        if let (Open::Bracketed(_), Some(Step::Command(site))) =
            (first.open, self.log.notes.steps.last_mut())
        {
            site.repeats = first.repeats;
        }
        (self.open, self.passed) = (first.open, Default::default());
        self.end_command();
    }

    /// Returns whether there was a batch.
    pub(super) fn end_batch(&mut self) -> bool {
        self.end_repeats();
        self.batch.take().map(|batch| self.slots_suffice = batch.slots_suffice).is_some()
    }
}
