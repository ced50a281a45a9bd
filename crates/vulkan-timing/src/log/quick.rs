//! Logs the usual dispatch, which needs at most a slot and no command after it.
//!
//! This runs between calls to the driver, which evict all of it from the first-level caches. Its
//! cost is the number of cache lines that it touches, of code and of data. So it is one straight
//! function, takes no lock, and uses only the first fields of the structures that are `repr(C)`.

use std::mem;

use gpulap_spirv::clock::SlotShape;
use gpulap_trace::record::{Clock, Flags};
use gpulap_trace::sampler::Chosen;

use super::{Gap, Grid, LogBuilder, LoggedCommand, Step, TimedKernel, Work};

impl LogBuilder {
    /// Whether the next dispatch of this kernel is likely to get a slot.
    #[inline]
    pub fn expects_to_clock(&self, kernel: &TimedKernel) -> bool {
        self.is_quick && self.times_all && kernel.entry.selected
    }

    /// Does all that [`Self::begin_dispatch`] and [`Self::end_command`] would, except pushing the
    /// handle that it returns. That is 0 if the dispatch is not timed.
    ///
    /// If the dispatch needs more than that, it returns `None` and logs nothing.
    #[inline(always)]
    pub fn quick_dispatch(
        &mut self,
        kernel: &TimedKernel,
        groups: [u32; 3],
        constants: &[u8],
        stack: impl FnOnce() -> u32,
    ) -> Option<u64> {
        kernel.handle.filter(|target| self.is_quick && !target.is_borrowed)?;
        let grid = Grid::Direct { groups, based: false };
        let is_plainly_timed = self.expects_to_clock(kernel) && !grid.is_empty();
        let choice = if is_plainly_timed { Ok(Chosen::Always) } else { self.choose(kernel, grid) };
        let (mut number, mut handle) = (0, 0);
        if choice.is_ok() {
            let shape = SlotShape::direct(groups, kernel.subgroups, !self.launches_in_order);
            let added =
                self.log.cells.add(&self.timer.gpu, &self.timer.device_pages, shape).ok()?;
            (number, handle) = (added.0, added.1.handle());
        }
        let stack = if self.log.paused { 0 } else { stack() };
        let list = &mut self.log.list;
        let constants = list.keep(constants);
        // With room made first, the step is built in place.
        list.steps.reserve(1);
        let Gap { barrier, other_work } = mem::take(&mut self.gap);
        list.steps.push(Step::Command(LoggedCommand {
            work: Work::Dispatch { kernel: kernel.entry.index, grid, constants },
            flags: Flags {
                after_barrier: barrier,
                after_other_work: other_work,
                sampled: choice == Ok(Chosen::AtRandom),
                ..Flags::new(choice.map(|_| Clock::Shader))
            },
            locations: [number; 2],
            repeats: 1,
            invocations: None,
            stack,
        }));
        list.prefetch();
        self.log.dispatches += 1;
        self.last_timestamp = None;
        Some(handle)
    }
}
