//! Decides how each command is timed as it is recorded.

use std::mem;
use std::sync::Arc;

use ash::vk;
use foldhash::HashMap;
use gpulap_spirv::clock::SlotShape;
use gpulap_trace::options::Timing;
use gpulap_trace::record::{Clock, Families, Flags, Operation, Untimed};
use gpulap_trace::write::cut;

use super::batch::{BATCH_LABEL, Batch};
use super::{CommandLog, Grid, Notes, Passed, Site, Step, TimedKernel, Work};
use crate::Timer;
use crate::commands::{Commands, Scope};
use crate::queries::Query;

/// A shorter command buffer shares its batch's harvest, and so may overlap the next in the batch.
const OWN_HARVEST_SLOTS: usize = 8;

/// Builds the [`CommandLog`] of a command buffer that is being recorded.
///
/// Tell it of every command that does work. Those that it can time are bracketed: call a `begin_`
/// method, record the command, and call [`Self::end_command`].
pub struct LogBuilder {
    pub(super) timer: Arc<Timer>,
    pub(super) buffer: vk::CommandBuffer,
    pub(super) log: CommandLog,
    /// For each secondary whose times are in place, its call.
    pub(super) in_place: HashMap<usize, usize>,
    /// Nothing can be measured in a protected command buffer, or in one for several GPUs.
    pub(super) measurable: bool,
    pub(super) has_timestamps: bool,
    /// A dispatch that has a slot needs nothing else.
    pub(super) slots_suffice: bool,
    /// It may end inside a render pass, where no command of ours can follow.
    pub(super) suspends_rendering: bool,
    /// The timestamp after the previous command, while nothing has run since.
    pub(super) last_stamp: Option<u32>,
    pub(super) passed: Passed,
    /// The program's own statistics queries that are active. Two at once are not allowed.
    pub(super) program_statistics: u32,
    pub(super) open: Open,
    pub(super) batch: Option<Batch>,
}

/// What must follow the command that is being recorded.
#[derive(Clone, Copy, Default)]
pub(super) enum Open {
    /// It is not logged.
    #[default]
    Unlogged,
    /// Nothing.
    Logged,
    /// Whatever its site, the last step, calls for, and the end of this query.
    Bracketed(Option<Query>),
    /// Nothing yet: it is one of a batch.
    Repeated,
}

impl LogBuilder {
    /// Begins a log.
    ///
    /// # Safety
    ///
    /// `buffer` belongs to the timer's device and to `family`, and has just been begun with
    /// `usage`. Until the builder is finished or dropped, it stays in the recording state, the
    /// device lives, and each method is called where the command that it stands for is valid.
    pub unsafe fn new(
        timer: Arc<Timer>,
        buffer: vk::CommandBuffer,
        family: u32,
        protected: bool,
        usage: vk::CommandBufferUsageFlags,
    ) -> Self {
        let once = usage.contains(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        let simultaneous = usage.contains(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
        // A simultaneous secondary runs several times in one submit, whatever else it says.
        let once = once && !simultaneous;
        let (options, measurable) = (&timer.producer.options, timer.measurable && !protected);
        Self {
            measurable,
            slots_suffice: measurable
                && timer.records(Families::DISPATCH)
                && !(once && options.samples())
                && options.timing != Timing::Isolated
                && !timer.gpu.enabled.pipeline_statistics,
            has_timestamps: timer.has_timestamps(family, once),
            log: CommandLog {
                once,
                simultaneous,
                notes: Notes::new(&timer.spare_notes),
                ..CommandLog::default()
            },
            timer,
            buffer,
            suspends_rendering: false,
            in_place: HashMap::default(),
            last_stamp: None,
            passed: Passed::default(),
            program_statistics: 0,
            open: Open::Unlogged,
            batch: None,
        }
    }

    /// Ends the log, just before the command buffer ends.
    pub fn finish(mut self, primary: bool) -> Arc<CommandLog> {
        self.end_batch();
        self.hand_on_passed();
        let is_long = self.log.cells.slots().len() >= OWN_HARVEST_SLOTS;
        if primary && self.log.once && is_long && !self.suspends_rendering {
            self.harvest();
        }
        self.log.kernels.sort_unstable();
        self.log.kernels.dedup();
        Arc::new(self.log)
    }

    /// Precedes a dispatch. An instrumented kernel always gets a handle, if only a null one.
    ///
    /// A program's caches are cold when it gets here, so the usual case touches little code.
    #[inline]
    pub fn begin_dispatch(&mut self, kernel: &TimedKernel, grid: Grid, constants: &[u8]) {
        self.log.dispatches += 1;
        if self.log.kernels.last() != Some(&kernel.entry.index) {
            self.log.kernels.push(kernel.entry.index);
        }
        let constants = self.log.notes.keep(constants);
        let mut site = self.site(Work::Dispatch { kernel: kernel.entry.index, grid, constants });
        let usual = self.slots_suffice && kernel.entry.selected && !grid.is_empty();
        let handle = match usual.then(|| self.take_slot(&mut site, kernel, grid)).flatten() {
            Some(handle) => {
                self.push(site, Open::Logged);
                handle
            }
            None => self.begin_unusual_dispatch(site, kernel, grid),
        };
        if let Some(target) = kernel.handle {
            self.commands().push_handle(target, handle);
        }
    }

    /// Precedes a copy, fill or update.
    pub fn begin_transfer(&mut self, operation: Operation, bytes: u64) {
        self.end_repeats();
        self.log.has_other_work = true;
        if self.timer.records(Families::DEVICE) {
            let mut site = self.site(Work::Transfer { operation, bytes });
            if self.drains_transfers() {
                self.commands().barrier(Scope::ALL, Scope::ALL);
                self.last_stamp = None;
            }
            self.begin_timestamps(&mut site);
            self.push(site, Open::Bracketed(None));
        }
    }

    /// Follows the command that a `begin_` method preceded.
    #[inline]
    pub fn end_command(&mut self) {
        match mem::take(&mut self.open) {
            Open::Unlogged => self.other_work(),
            Open::Logged => self.last_stamp = None,
            Open::Repeated => {}
            Open::Bracketed(statistics) => self.close_bracket(statistics),
        }
    }

    /// Notes a barrier that does no work of its own.
    pub fn barrier(&mut self) {
        self.passed.barrier = true;
    }

    /// Notes a command that takes time and is not logged, so that no kernel is billed for it.
    pub fn other_work(&mut self) {
        self.passed.other_work = true;
        self.log.has_other_work = true;
        self.last_stamp = None;
    }

    /// Makes the next timed command take its own first timestamp.
    pub(super) fn forget_timestamp(&mut self) {
        self.last_stamp = None;
    }

    /// Notes a dynamic render pass, which may be shared with the command buffers before and after.
    pub fn begin_rendering(&mut self, flags: vk::RenderingFlags) {
        self.other_work();
        self.log.resumes_rendering |= flags.contains(vk::RenderingFlags::RESUMING);
        self.suspends_rendering |= flags.contains(vk::RenderingFlags::SUSPENDING);
    }

    /// Notes that the program has begun, or inherits, a pipeline statistics query.
    pub fn begin_program_statistics(&mut self) {
        self.program_statistics += 1;
    }

    /// Notes that it has ended one.
    pub fn end_program_statistics(&mut self) {
        self.program_statistics = self.program_statistics.saturating_sub(1);
    }

    /// Whether the program counts the invocations of a dispatch that is recorded now.
    pub fn is_in_program_statistics(&self) -> bool {
        self.program_statistics > 0
    }

    /// Opens a debug label.
    pub fn open_label(&mut self, text: &[u8]) {
        if self.end_batch() {
            // So it was the program's own label after all, and will be closed as one.
            self.push_label(BATCH_LABEL.as_bytes());
        }
        match text == BATCH_LABEL.as_bytes() {
            true => self.begin_batch(),
            false => self.push_label(text),
        }
    }

    fn push_label(&mut self, text: &[u8]) {
        let text = self.log.notes.keep(cut(text));
        self.log.notes.steps.push(Step::OpenLabel(text));
    }

    /// Closes the innermost debug label, which another command buffer may have opened.
    pub fn close_label(&mut self) {
        if !self.end_batch() {
            self.log.notes.steps.push(Step::CloseLabel);
        }
    }

    pub(super) fn commands(&self) -> Commands<'_> {
        // SAFETY: see `new`.
        unsafe { Commands::new(&self.timer.gpu, self.buffer) }
    }

    /// A command buffer that runs once can end with its harvest, which saves submitting another.
    fn harvest(&mut self) {
        let (timer, CommandLog { cells, staging, harvested, .. }) = (&self.timer, &mut self.log);
        if let Some(kernels) = timer.clock_kernels {
            // SAFETY: see `new`. It has slots, so it has held dispatches.
            let commands = unsafe { Commands::new(&timer.gpu, self.buffer) };
            let Ok(table) = staging.table(&timer.gpu, &timer.host_pages, cells.slots()) else {
                return;
            };
            staging.harvest(commands, kernels.harvest, &table);
            // The host watches for the words themselves. Where they are known to arrive without a
            // barrier, the next command buffer is spared waiting for them.
            if !timer.gpu.capabilities.writes_through_to_host() {
                commands.barrier(Scope::KERNELS, Scope::HOST);
            }
            *harvested = Some(table);
        }
    }

    /// Leaves what has passed for the next command, wherever that is.
    pub(super) fn hand_on_passed(&mut self) {
        if self.passed != Passed::default() {
            self.log.notes.steps.push(Step::Passed(mem::take(&mut self.passed)));
        }
    }

    fn site(&mut self, work: Work) -> Site {
        let passed = mem::take(&mut self.passed);
        let mut flags = Flags::new(Err(Untimed::Unsupported));
        flags.after_barrier = passed.barrier;
        flags.after_other_work = passed.other_work;
        Site { work, flags, places: [0; 2], repeats: 1, invocations: None }
    }

    #[inline]
    pub(super) fn push(&mut self, site: Site, open: Open) {
        self.log.notes.steps.push(Step::Command(site));
        self.log.notes.prefetch();
        self.open = open;
    }

    /// Gives the dispatch of an instrumented kernel a slot, and returns its handle.
    #[inline]
    pub(super) fn take_slot(
        &mut self,
        site: &mut Site,
        kernel: &TimedKernel,
        grid: Grid,
    ) -> Option<u64> {
        kernel.handle?;
        let shape = match grid {
            Grid::Direct { groups, based } => SlotShape::direct(groups, kernel.subgroups, based),
            Grid::Indirect => SlotShape::indirect(),
        };
        let Timer { gpu, device_pages, .. } = &*self.timer;
        let shape = if gpu.capabilities.launches_in_order() { shape } else { shape.unordered() };
        let (number, slot) = self.log.cells.add(gpu, device_pages, shape).ok()?;
        site.flags.clock = Ok(Clock::Shader);
        site.places = [number; 2];
        Some(slot.handle())
    }
}
