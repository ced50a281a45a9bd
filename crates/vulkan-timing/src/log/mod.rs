//! What a command buffer holds, and where each command leaves its times.

mod batch;
mod bracket;
mod builder;
mod quick;
mod secondary;
mod steps;

use std::ops::Range;
use std::sync::Arc;

pub use batch::BATCH_LABEL;
pub use builder::LogBuilder;
use gpulap_producer::KernelEntry;
use gpulap_spirv::clock::Slot;
use gpulap_trace::record::{Flags, Operation};
pub(crate) use steps::{StepList, StepListPool};

use crate::HandleTarget;
use crate::cells::Cells;
use crate::memory::Region;
use crate::overlap::PendingRuns;
use crate::pool::Pooled;
use crate::queries::{Queries, Query};
use crate::readback::{PageRanges, Readback};

/// What timing needs to know of the kernel that a dispatch runs.
#[derive(Clone, Copy, Debug)]
pub struct TimedKernel {
    /// The kernel in the recording.
    pub entry: KernelEntry,
    /// Subgroups in a workgroup, roughly.
    pub subgroups: u32,
    /// Where it takes a slot's handle, if it is instrumented.
    pub handle: Option<HandleTarget>,
    /// Whether the caller has its code without the clock readings too, for a dispatch with no slot.
    pub has_plain_twin: bool,
}

impl TimedKernel {
    /// Stands for a kernel whose binding was not seen. No kernel record has this number.
    pub const UNKNOWN: Self = Self {
        entry: KernelEntry { index: u32::MAX, selected: true },
        subgroups: 1,
        handle: None,
        has_plain_twin: false,
    };
}

/// How many workgroups a dispatch runs.
#[derive(Clone, Copy, Debug)]
pub enum Grid {
    /// The grid is in the command.
    Direct {
        /// Workgroups on each axis.
        groups: [u32; 3],
        /// Whether the first workgroup is not (0, 0, 0).
        based: bool,
    },
    /// The grid is in device memory.
    Indirect,
}

impl Grid {
    pub(crate) fn groups(self) -> Option<[u32; 3]> {
        match self {
            Self::Direct { groups, .. } => Some(groups),
            Self::Indirect => None,
        }
    }

    fn is_empty(self) -> bool {
        matches!(self, Self::Direct { groups: [0, _, _] | [_, 0, _] | [_, _, 0], .. })
    }
}

/// A range of [`StepList::bytes`].
pub(crate) type Bytes = Range<u32>;

pub(crate) enum Work {
    Dispatch { kernel: u32, grid: Grid, constants: Bytes },
    Transfer { operation: Operation, bytes: u64 },
}

pub(crate) struct LoggedCommand {
    pub work: Work,
    pub flags: Flags,
    /// With timestamps, the numbers of its two queries. With the shader clock, its slot's number,
    /// twice.
    pub locations: [u32; 2],
    /// How many times it runs in a row.
    pub repeats: u32,
    /// The number of its statistics query.
    pub invocations: Option<u32>,
    /// The number of the stack that recorded it.
    pub stack: u32,
}

/// What the program has recorded since the last logged command.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Gap {
    pub barrier: bool,
    pub other_work: bool,
}

pub(crate) enum Step {
    Command(LoggedCommand),
    /// A gap before the next command, which is in another command buffer.
    Gap(Gap),
    OpenLabel(Bytes),
    CloseLabel,
    /// Runs the next of [`CommandLog::calls`].
    Call,
}

/// One execution of a secondary command buffer.
#[derive(Clone)]
pub(crate) struct Call {
    pub log: Arc<CommandLog>,
    pub times: CallTimes,
}

/// Where a call's times are when the command buffer that made it ends.
#[derive(Clone)]
pub(crate) enum CallTimes {
    /// They are still in the secondary's own queries and slots.
    InPlace,
    /// They were moved to the caller's memory, because the secondary ran again.
    Moved(Arc<MovedTimes>),
    /// They are mixed up with another execution's.
    Lost,
}

pub(crate) struct MovedTimes {
    pub slots: Vec<Slot>,
    pub timestamps: Vec<Region>,
    pub statistics: Vec<Region>,
}

/// The log of one command buffer. It owns the queries and slots for its times, so the program may
/// reset or free the command buffer before they are read.
#[derive(Default)]
#[repr(C)]
pub struct CommandLog {
    /// How many dispatches it holds, including those of its secondaries.
    pub(crate) dispatches: u64,
    /// It holds work that its resolve pass need not wait for: copies, draws or secondaries.
    pub(crate) has_other_work: bool,
    /// It will be submitted at most once.
    pub(crate) once: bool,
    /// It was begun during a pause, and runs only once. Any other may run after the pause.
    pub(crate) paused: bool,
    /// It opens or closes a label.
    pub(crate) has_labels: bool,
    /// It may be pending more than once.
    pub(crate) simultaneous: bool,
    /// It continues a suspended render pass, so no command may be put directly before it.
    pub(crate) resumes_rendering: bool,
    pub(crate) list: StepList,
    pub(crate) cells: Cells,
    /// Every execution of a secondary, those in secondaries too, in order.
    pub(crate) calls: Vec<Call>,
    /// The kernels of its dispatches that are not among its steps.
    pub(crate) unlogged_kernels: Vec<u32>,
    pub(crate) timestamps: Queries,
    pub(crate) statistics: Queries,
    /// Holds the query results of [`CallTimes::Moved`], and [`Self::resolved`].
    pub(crate) staging: Readback,
    /// Where its readings go, if it ends with its own resolve pass.
    pub(crate) resolved: Option<PageRanges>,
    /// The query of its last command, if that is a stamp.
    pub(crate) stamp: Option<Pooled<Query>>,
    /// For each dispatch of a kernel that [lends](HandleTarget::is_borrowed) two words, its envelope.
    pub(crate) envelopes: Readback,
    pub(crate) pending_runs: PendingRuns,
}

impl CommandLog {
    /// Whether its command buffer cannot be submitted a second time.
    pub fn runs_once(&self) -> bool {
        self.once
    }

    /// Whether it has nothing that a submission during a pause must collect.
    pub fn is_paused(&self) -> bool {
        // A label may stay open until after the pause, and a secondary may be timed.
        self.paused && !self.has_labels && self.calls.is_empty()
    }

    /// Whether its own commands leave anything that a second execution would overwrite.
    pub(crate) fn has_times(&self) -> bool {
        !(self.cells.slots().is_empty() && self.timestamps.is_empty() && self.statistics.is_empty())
    }

    /// Whether untimed work may follow its last command. Returns `None` if it holds no work at all.
    pub(crate) fn ends_with_other_work(&self) -> Option<bool> {
        self.list.steps.iter().rev().find_map(|step| match step {
            Step::Command(_) => Some(false),
            Step::Gap(Gap { other_work: true, .. }) | Step::Call => Some(true),
            Step::Gap(_) | Step::OpenLabel(_) | Step::CloseLabel => None,
        })
    }

    /// Whether the arrival of its readings proves that all of it has run.
    pub(crate) fn readings_prove_end(&self) -> bool {
        let has_queries = !(self.timestamps.is_empty() && self.statistics.is_empty());
        self.resolved.is_some() && !self.has_other_work && !has_queries
    }

    /// Whether the arrival of a later timestamp proves that all of its times have arrived.
    pub(crate) fn stamp_proves_end(&self) -> bool {
        self.once && self.calls.is_empty() && self.statistics.is_empty()
    }

    /// The kernels of its own dispatches, some of them more than once.
    pub(crate) fn kernels(&self) -> impl Iterator<Item = u32> {
        let logged = self.list.steps.iter().filter_map(|step| match step {
            Step::Command(LoggedCommand { work: Work::Dispatch { kernel, .. }, .. }) => {
                Some(kernel)
            }
            _ => None,
        });
        logged.chain(&self.unlogged_kernels).copied()
    }

    /// Whether it ends with its own resolve pass, and some of the readings have not arrived.
    pub(crate) fn awaits_readings(&self) -> bool {
        let arrived = |table: &PageRanges| self.staging.has_arrived(table, self.cells.slots());
        self.resolved.as_ref().is_some_and(|table| !arrived(table))
    }

    /// This log, followed by the log of each of its calls.
    pub(crate) fn with_calls(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        [self].into_iter().chain(self.calls.iter().map(|call| &call.log))
    }

    /// A number that is unique among live logs.
    pub(crate) fn key(self: &Arc<Self>) -> usize {
        Arc::as_ptr(self).addr()
    }
}
