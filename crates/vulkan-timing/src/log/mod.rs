//! What a command buffer holds, and where each command leaves its times.

mod batch;
mod bracket;
mod builder;
mod notes;
mod secondary;

use std::ops::Range;
use std::sync::Arc;

pub use batch::BATCH_LABEL;
pub use builder::LogBuilder;
use gpulap_producer::KernelEntry;
use gpulap_spirv::clock::Slot;
use gpulap_trace::record::{Flags, Operation};
pub(crate) use notes::{Notes, SpareNotes};

use crate::HandleTarget;
use crate::cells::Cells;
use crate::memory::Region;
use crate::queries::Queries;
use crate::readback::{Pieces, Readback};
use crate::ticket::Uses;

/// What timing needs to know of the kernel that a dispatch runs.
#[derive(Clone, Copy, Debug)]
pub struct TimedKernel {
    /// The kernel in the recording.
    pub entry: KernelEntry,
    /// Subgroups in a workgroup, roughly.
    pub subgroups: u32,
    /// Where it takes a slot's handle, if it is instrumented.
    pub handle: Option<HandleTarget>,
}

impl TimedKernel {
    /// Stands for one whose binding was not seen. No kernel's record has its number.
    pub const UNKNOWN: Self =
        Self { entry: KernelEntry { index: u32::MAX, selected: true }, subgroups: 1, handle: None };
}

/// How many workgroups a dispatch runs.
#[derive(Clone, Copy, Debug)]
pub enum Grid {
    /// The command says.
    Direct {
        /// Workgroups on each axis.
        groups: [u32; 3],
        /// The first is not (0, 0, 0).
        based: bool,
    },
    /// Device memory says.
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

/// A range of [`Notes::bytes`].
pub(crate) type Bytes = Range<u32>;

pub(crate) enum Work {
    Dispatch { kernel: u32, grid: Grid, constants: Bytes },
    Transfer { operation: Operation, bytes: u64 },
}

/// One recorded command.
pub(crate) struct Site {
    pub work: Work,
    pub flags: Flags,
    /// With timestamps, the numbers of its two queries. With the shader clock, its slot's, twice.
    pub places: [u32; 2],
    /// How many times it runs in a row.
    pub repeats: u32,
    /// The number of its statistics query.
    pub invocations: Option<u32>,
}

/// What has been recorded since the last command that is logged.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Passed {
    pub barrier: bool,
    pub other_work: bool,
}

pub(crate) enum Step {
    Command(Site),
    /// It precedes the next command, which is in another command buffer.
    Passed(Passed),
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
    /// Still in the secondary's own places.
    InPlace,
    /// In the caller's, because the secondary ran again.
    Moved(Arc<MovedTimes>),
    /// Mixed up with another execution's.
    Lost,
}

pub(crate) struct MovedTimes {
    pub slots: Vec<Slot>,
    pub timestamps: Vec<Region>,
    pub statistics: Vec<Region>,
}

/// The record of one command buffer. It keeps the places for its times for as long as it lives,
/// so the program may reset or free the command buffer before they are read.
#[derive(Default)]
pub struct CommandLog {
    /// It will be submitted at most once.
    pub(crate) once: bool,
    /// It may be pending more than once.
    pub(crate) simultaneous: bool,
    /// It continues a suspended render pass, so no command may be put directly before it.
    pub(crate) resumes_rendering: bool,
    /// It holds work that its harvest need not wait for: copies, draws or secondaries.
    pub(crate) has_other_work: bool,
    pub(crate) notes: Notes,
    /// Every execution of a secondary, those in secondaries too, in order.
    pub(crate) calls: Vec<Call>,
    /// Its secondaries' are included.
    pub(crate) dispatches: u64,
    /// The kernels of those dispatches.
    pub(crate) kernels: Vec<u32>,
    pub(crate) cells: Cells,
    pub(crate) timestamps: Queries,
    pub(crate) statistics: Queries,
    /// Holds the query results of [`CallTimes::Moved`], and [`Self::harvested`].
    pub(crate) staging: Readback,
    /// Where its readings go, if it ends with its own harvest.
    pub(crate) harvested: Option<Pieces>,
    pub(crate) uses: Uses,
}

impl CommandLog {
    /// Whether its command buffer cannot be submitted a second time.
    pub fn runs_once(&self) -> bool {
        self.once
    }

    /// Whether its own commands leave anything that a second execution would overwrite.
    pub(crate) fn has_times(&self) -> bool {
        !(self.cells.slots().is_empty() && self.timestamps.is_empty() && self.statistics.is_empty())
    }

    /// Whether work that is not timed may follow its last command. `None` if it holds neither.
    pub(crate) fn ends_with_other_work(&self) -> Option<bool> {
        self.notes.steps.iter().rev().find_map(|step| match step {
            Step::Command(_) => Some(false),
            Step::Passed(Passed { other_work: true, .. }) | Step::Call => Some(true),
            Step::Passed(_) | Step::OpenLabel(_) | Step::CloseLabel => None,
        })
    }

    /// Whether its readings, by arriving, tell that all of it has run.
    pub(crate) fn tells_its_end(&self) -> bool {
        let has_queries = !(self.timestamps.is_empty() && self.statistics.is_empty());
        self.harvested.is_some() && !self.has_other_work && !has_queries
    }

    /// Whether it ends with its own harvest, and not all of that has arrived.
    pub(crate) fn awaits_readings(&self) -> bool {
        let arrived = |table: &Pieces| self.staging.has_arrived(table, self.cells.slots());
        self.harvested.as_ref().is_some_and(|table| !arrived(table))
    }

    /// Itself, then the log of each of its calls.
    pub(crate) fn with_calls(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        [self].into_iter().chain(self.calls.iter().map(|call| &call.log))
    }

    /// Tells live logs apart.
    pub(crate) fn key(self: &Arc<Self>) -> usize {
        Arc::as_ptr(self).addr()
    }
}
