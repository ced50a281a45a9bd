//! Times the commands that need more than a slot: timestamps, barriers or a query around them.

use gpulap_trace::options::Timing;
use gpulap_trace::record::{Clock, Families, Untimed};
use gpulap_trace::sampler::Chosen;

use super::builder::AfterCommand;
use super::{Grid, LogBuilder, LoggedCommand, Step, TimedKernel, Work};
use crate::commands::{Commands, Scope};
use crate::queries::Query;

impl LogBuilder {
    /// Returns the dispatch's handle.
    #[inline(never)]
    pub(super) fn begin_slow_dispatch(
        &mut self,
        logged: LoggedCommand,
        kernel: &TimedKernel,
        grid: Grid,
    ) -> u64 {
        self.repeat(kernel).unwrap_or_else(|| {
            let handle = self.begin_bracket(logged, kernel, grid);
            self.await_repeats(kernel, handle);
            handle
        })
    }

    fn begin_bracket(
        &mut self,
        mut logged: LoggedCommand,
        kernel: &TimedKernel,
        grid: Grid,
    ) -> u64 {
        if !self.timer.records(Families::DISPATCH) {
            self.gap.barrier = logged.flags.after_barrier;
            if self.log.unlogged_kernels.last() != Some(&kernel.entry.index) {
                self.log.unlogged_kernels.push(kernel.entry.index);
            }
            return 0;
        }
        let (mut statistics, mut handle) = (None, None);
        match self.choose(kernel, grid) {
            Ok(chosen) => {
                logged.flags.sampled = chosen == Chosen::AtRandom;
                handle = self.take_slot(&mut logged, kernel, grid);
                logged.flags.isolated = self.isolates(handle.is_some());
                if logged.flags.isolated {
                    self.commands().barrier(Scope::ALL, Scope::ALL);
                }
                statistics = self.begin_statistics(&mut logged);
                if handle.is_none() {
                    self.begin_timestamps(&mut logged);
                }
            }
            Err(reason) => logged.flags.clock = Err(reason),
        }
        self.push(logged, AfterCommand::Bracketed(statistics));
        handle.unwrap_or(0)
    }

    #[inline(never)]
    pub(super) fn close_bracket(&mut self, statistics: Option<Query>) {
        let drains_transfers = self.drains_transfers();
        let Some(Step::Command(logged)) = self.log.list.steps.last_mut() else { return };
        // SAFETY: see `new`.
        let commands = unsafe { Commands::new(&self.timer.gpu, self.buffer) };
        self.last_timestamp = None;
        if drains_transfers && matches!(logged.work, Work::Transfer { .. }) {
            commands.barrier(Scope::ALL, Scope::ALL);
        }
        if logged.flags.clock == Ok(Clock::Timestamp) {
            logged.locations[1] = self.log.timestamps.write_timestamp(commands);
            self.last_timestamp = Some(logged.locations[1]);
        }
        if let Some(query) = statistics {
            commands.end_query(query);
            self.last_timestamp = None;
        }
        if logged.flags.isolated {
            commands.barrier(Scope::ALL, Scope::ALL);
            self.last_timestamp = None;
        }
    }

    /// Whether a transfer that is timed needs barriers. RADV's timestamps do not wait for one.
    pub(super) fn drains_transfers(&self) -> bool {
        self.measurable
            && self.has_timestamps
            && !self.timer.gpu.capabilities.timestamps_separate_commands()
    }

    #[inline(never)]
    pub(super) fn choose(&self, kernel: &TimedKernel, grid: Grid) -> Result<Chosen, Untimed> {
        if self.log.paused {
            return Err(Untimed::Paused);
        }
        if !self.measurable {
            // A filter or an empty grid is the better reason, where there is one.
            let choice = self.timer.producer.choose(kernel.entry, grid.groups(), true);
            return choice.and(Err(Untimed::Unsupported));
        }
        self.timer.producer.choose(kernel.entry, grid.groups(), !self.log.once)
    }

    /// Whether a dispatch that is timed gets a barrier on each side.
    fn isolates(&self, has_slot: bool) -> bool {
        match self.timer.producer.options.timing {
            Timing::Isolated => true,
            Timing::Timestamp => false,
            _ if has_slot || !self.has_timestamps => false,
            _ => !self.timer.gpu.capabilities.timestamps_separate_commands(),
        }
    }

    pub(super) fn begin_timestamps(&mut self, logged: &mut LoggedCommand) {
        if !(self.measurable && self.has_timestamps) {
            return;
        }
        // SAFETY: see `new`.
        let commands = unsafe { Commands::new(&self.timer.gpu, self.buffer) };
        let queries = &mut self.log.timestamps;
        let once = self.log.once;
        logged.flags.clock = match queries.reserve(commands, &self.timer.timestamps, 2, once) {
            Ok(recorded_reset) => {
                let shared =
                    self.last_timestamp.filter(|_| !recorded_reset && !logged.flags.isolated);
                logged.locations[0] = shared.unwrap_or_else(|| queries.write_timestamp(commands));
                Ok(Clock::Timestamp)
            }
            Err(_) => Err(Untimed::NoRoom),
        };
    }

    fn begin_statistics(&mut self, logged: &mut LoggedCommand) -> Option<Query> {
        if !self.timer.gpu.enabled.pipeline_statistics || self.program_statistics > 0 {
            return None;
        }
        // SAFETY: see `new`.
        let commands = unsafe { Commands::new(&self.timer.gpu, self.buffer) };
        self.log.statistics.reserve(commands, &self.timer.statistics, 1, self.log.once).ok()?;
        let (number, query) = self.log.statistics.next();
        commands.begin_query(query);
        logged.invocations = Some(number);
        self.last_timestamp = None;
        Some(query)
    }
}
