//! One execution of one command buffer, and how its times reach the host.

use std::sync::Arc;

use ash::prelude::VkResult;
use gpulap_spirv::clock::Slot;
use gpulap_trace::record::Untimed;

use crate::commands::{Commands, Scope};
use crate::gpu::Gpu;
use crate::log::{CallTimes, MovedTimes};
use crate::overlap::PendingRun;
use crate::readback::{PageRanges, Readback};
use crate::{CommandLog, Timer};

pub(crate) struct Run {
    pub log: Arc<CommandLog>,
    moved: Option<Arc<MovedTimes>>,
    /// Why its times are not available.
    pub lost: Option<Untimed>,
    pub shared: Option<Arc<PendingRun>>,
    /// Its slots are resolved on the spare queue, once it has ended.
    pub is_deferred: bool,
    /// Each of these is empty if the host reads from the log itself.
    pub readings: PageRanges,
    pub timestamps: PageRanges,
    pub statistics: PageRanges,
}

impl Run {
    pub fn new(log: &Arc<CommandLog>, times: &CallTimes, shared: Option<Arc<PendingRun>>) -> Self {
        let mut run = Self {
            log: Arc::clone(log),
            moved: None,
            lost: None,
            shared,
            is_deferred: false,
            readings: PageRanges::new(),
            timestamps: PageRanges::new(),
            statistics: PageRanges::new(),
        };
        match times {
            CallTimes::InPlace => {}
            CallTimes::Moved(moved) => run.moved = Some(Arc::clone(moved)),
            CallTimes::Lost => run.lose(Untimed::NoRoom),
        }
        run
    }

    /// The slots that its own batch must resolve.
    pub fn unresolved_slots(&self) -> &[Slot] {
        match (&self.moved, &self.log.resolved) {
            _ if self.is_deferred => &[],
            (Some(moved), _) => &moved.slots,
            (None, Some(_)) => &[],
            (None, None) => self.log.cells.slots(),
        }
    }

    /// Queries that nothing will overwrite are usually left for the host to read, which costs the
    /// device nothing.
    pub fn copies_queries(&self, gpu: &Gpu) -> bool {
        let is_read_by_host = self.log.once && !gpu.capabilities.reads_queries_when_idle();
        !(is_read_by_host || (self.log.timestamps.is_empty() && self.log.statistics.is_empty()))
    }

    pub fn lose(&mut self, reason: Untimed) {
        self.lost = Some(reason);
        self.log.cells.mark_dirty();
    }
}

/// Records commands that move the times of `runs` into `readback`, which frees their queries and
/// slots for another run.
pub(crate) fn move_times(
    timer: &Timer,
    commands: Commands<'_>,
    readback: &mut Readback,
    runs: &mut [Run],
) -> VkResult<()> {
    let pages = &timer.host_pages;
    let mut table = PageRanges::new();
    // Moved times are already behind a barrier, and a copy of queries waits by itself.
    for run in runs.iter_mut().filter(|run| run.lost.is_none()) {
        run.readings = readback.table(commands.gpu, pages, run.unresolved_slots())?;
        table.extend_from_slice(&run.readings);
        if let Some(moved) = &run.moved {
            run.timestamps = readback.copy_regions(commands, pages, &moved.timestamps)?;
            run.statistics = readback.copy_regions(commands, pages, &moved.statistics)?;
        } else if run.copies_queries(commands.gpu) {
            run.timestamps = readback.copy_queries(commands, pages, run.log.timestamps.ranges())?;
            run.statistics = readback.copy_queries(commands, pages, run.log.statistics.ranges())?;
        }
    }
    let mut ours = Scope::TRANSFERS;
    if let Some(kernels) = timer.clock_kernels.filter(|_| !table.is_empty()) {
        readback.resolve(commands, kernels.resolve, &table);
        ours = ours | Scope::KERNELS;
    }
    commands.barrier(ours, ours | Scope::HOST);
    Ok(())
}
