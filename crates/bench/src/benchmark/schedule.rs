//! How many dispatches are timed together, and on how many copies of each memory.
//!
//! Every timed dispatch must find the given inputs. Memory can be restored only outside the
//! timestamps, so if a kernel may read what it changes, each dispatch between two timestamps has a
//! copy of that memory to itself.

use std::num::NonZeroU32;
use std::ops::Range;

use super::rotation::Rotation;
use super::{Benchmark, Mode};
use crate::buffers::DeviceBuffers;
use crate::instrumented::CodeFacts;
use crate::variant::Fitted;

/// In mode `batch`, the copies of changed memory take at most this fraction of the cache. The
/// assumed cache is above most real ones, and the copies should stay in it.
const CACHE_DIVISOR: u64 = 8;

/// A batch that the user did not set has at most this many spans.
const MAX_CHOSEN_SPANS: u32 = 16;

#[derive(Clone)]
pub(super) struct Schedule {
    /// The number of dispatches in a batch.
    pub batch: u32,
    /// The number of dispatches in a span, which runs between two timestamps on restored memory.
    pub span: u32,
    /// The number of copies of each memory.
    pub copies: Vec<u64>,
    pub warning: Option<String>,
}

/// What the timed variants do to memory.
pub(super) struct Changes {
    /// For each memory, the range that the variants change.
    pub ranges: Vec<Option<Range<u64>>>,
    /// Whether a variant may read such a range.
    pub are_read: bool,
    /// Whether they change a CUDA global variable, which cannot have copies.
    pub include_variables: bool,
}

impl Schedule {
    /// A schedule with one span, and one copy of each memory.
    pub fn plain(batch: u32, memories: usize) -> Self {
        Self { batch, span: batch, copies: vec![1; memories], warning: None }
    }

    pub fn max_copies(&self) -> u64 {
        self.copies.iter().copied().max().unwrap_or(1)
    }

    /// The length of each span.
    pub fn spans(&self) -> impl Iterator<Item = u32> {
        (0..self.batch).step_by(self.span as usize).map(|first| self.span.min(self.batch - first))
    }
}

impl Benchmark<'_> {
    /// Whether a variant may read any of these ranges. Only SPIR-V can be proven not to.
    pub(super) fn may_read(&self, fitted: &Fitted, ranges: &[Option<Range<u64>>]) -> bool {
        let Some(facts) = CodeFacts::of(fitted) else {
            return ranges.iter().any(Option::is_some);
        };
        let is_changed = |&index: &usize| {
            let (memory, own) = self.workload.locate(index);
            ranges[memory].as_ref().is_some_and(|it| it.start < own.end && own.start < it.end)
        };
        let loaded = fitted.inputs.iter().zip(&facts.loads).filter(|(_, loads)| **loads);
        let is_addressed = facts.loads_by_address && ranges.iter().any(Option::is_some);
        is_addressed || loaded.map(|(index, _)| index).any(is_changed)
    }

    /// Plans a batch of `wanted` dispatches, or fewer if memory does not allow that many.
    pub(super) fn schedule(
        &self,
        buffers: &DeviceBuffers<'_>,
        changes: &Changes,
        wanted: NonZeroU32,
    ) -> Schedule {
        let memories = changes.ranges.len();
        let mut schedule = Schedule::plain(wanted.get(), memories);
        let captured = self.workload.captured.as_deref();
        let pointing_variable = captured.and_then(|it| it.pointing_variable());
        let limits = &self.device.capabilities().limits;
        // The data that restores the copies may be as large again, and evicting the cache needs
        // room too.
        let room_bytes = limits.buffer_bytes.min(limits.memory_bytes / 4);
        if self.mode == Mode::Rotate {
            let rotation = Rotation {
                cache_bytes: self.cache_bytes,
                room_bytes,
                copy_bytes: (0..memories).map(|memory| buffers.stride(memory)).sum(),
                touched_bytes: captured
                    .map_or(self.workload.memories().iter().sum(), |it| it.touched_bytes),
                pointing_variable,
            };
            let plan = rotation.plan(wanted, self.batch.is_some());
            schedule = Schedule::plain(plan.batch.get(), memories);
            schedule.copies.fill(plan.copies);
            schedule.warning = plan.warning;
        }
        if !changes.are_read && !changes.include_variables {
            return schedule;
        }

        // A memory with pointers leads to the changed ones, so it needs as many copies.
        let is_own =
            |memory: &usize| changes.ranges[*memory].is_some() || buffers.holds_pointers(*memory);
        let own: Vec<_> = (0..memories).filter(is_own).collect();
        let own_bytes: u64 = own.iter().map(|&memory| buffers.stride(memory)).sum();
        let budget = if self.mode == Mode::Batch {
            self.cache_bytes / CACHE_DIVISOR
        } else {
            self.cache_bytes
        };
        let fitting = (budget.min(room_bytes) / own_bytes.max(1)).max(schedule.max_copies());
        let is_single = changes.include_variables || pointing_variable.is_some();
        schedule.span = if is_single { 1 } else { fitting.min(schedule.batch.into()) as u32 };
        own.iter().for_each(|&memory| schedule.copies[memory] = schedule.span.into());
        if self.batch.is_none() {
            schedule.batch = schedule.span * (schedule.batch / schedule.span).min(MAX_CHOSEN_SPANS);
        }
        // The cache is emptied before each span, and no copy is used twice within one.
        if schedule.copies.iter().all(|&copies| copies >= schedule.span.into()) {
            schedule.warning = None;
        }
        schedule
    }
}
