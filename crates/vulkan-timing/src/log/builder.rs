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
use super::{CommandLog, Gap, Grid, LoggedCommand, Step, StepList, TimedKernel, Work};
use crate::commands::{Commands, Scope};
use crate::queries::Query;
use crate::{HandleTarget, Timer};

/// A command buffer with fewer dispatches shares its batch's resolve pass or stamp, and so may
/// overlap the next one.
const MIN_DISPATCHES_FOR_OWN_ENDING: u64 = 8;

/// Builds the [`CommandLog`] of a command buffer that is being recorded.
///
/// Tell it about every command that does work. For a command that it can time, call a `begin_`
/// method, record the command, and then call [`Self::end_command`].
#[repr(C)]
pub struct LogBuilder {
    /// Whether a dispatch needs no command but the push of its handle, if it gets a slot or goes
    /// untimed.
    pub(super) is_quick: bool,
    /// Whether it is neither paused nor sampled.
    pub(super) times_all: bool,
    pub(super) launches_in_order: bool,
    pub(super) gap: Gap,
    /// The timestamp after the previous command, while nothing has run since.
    pub(super) last_timestamp: Option<u32>,
    pub(super) timer: Arc<Timer>,
    pub(super) log: CommandLog,
    pub(super) buffer: vk::CommandBuffer,
    family: u32,
    /// For each secondary whose times have not been moved, its position in [`CommandLog::calls`].
    pub(super) in_place: HashMap<usize, usize>,
    /// Nothing can be measured in a protected command buffer, or in one for several GPUs.
    pub(super) measurable: bool,
    pub(super) has_timestamps: bool,
    /// Whether the command buffer may end inside a render pass, where we cannot add commands.
    pub(super) suspends_rendering: bool,
    /// The program's own statistics queries that are active. Two at once are not allowed.
    pub(super) program_statistics: u32,
    pub(super) after_command: AfterCommand,
    pub(super) batch: Option<Batch>,
}

/// What must follow the command that is being recorded.
#[derive(Clone, Copy, Default)]
pub(super) enum AfterCommand {
    /// The command is not logged, and counts as other work.
    #[default]
    Unlogged,
    /// The command is logged, and needs nothing after it.
    Logged,
    /// The command needs its closing timestamp or barrier, and the end of this statistics query.
    Bracketed(Option<Query>),
    /// The command is a repeat in batch mode, and is closed after the last repeat.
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
        let options = &timer.producer.options;
        let measurable = timer.measurable && !protected;
        let is_paused = once && timer.producer.is_paused();
        Self {
            measurable,
            times_all: !(is_paused || once && options.samples()),
            launches_in_order: timer.gpu.capabilities.launches_in_order(),
            is_quick: measurable
                && timer.records(Families::DISPATCH)
                && options.timing != Timing::Isolated
                && !timer.gpu.enabled.pipeline_statistics,
            has_timestamps: timer.has_timestamps(family, once),
            log: CommandLog {
                once,
                paused: is_paused,
                simultaneous,
                list: StepList::new(&timer.step_lists),
                ..CommandLog::default()
            },
            timer,
            buffer,
            family,
            suspends_rendering: false,
            in_place: HashMap::default(),
            last_timestamp: None,
            gap: Gap::default(),
            program_statistics: 0,
            after_command: AfterCommand::Unlogged,
            batch: None,
        }
    }

    /// Ends the log, just before the command buffer ends.
    pub fn finish(mut self, primary: bool) -> Arc<CommandLog> {
        self.end_batch();
        self.log_gap();
        let is_long = self.log.dispatches >= MIN_DISPATCHES_FOR_OWN_ENDING;
        let may_add = self.measurable && !self.log.paused && !self.suspends_rendering;
        if primary && self.log.once && is_long && may_add {
            if !self.log.cells.slots().is_empty() && !self.timer.has_spare_queue_in(self.family) {
                self.resolve();
            } else if self.timer.stamps_prove_end(self.family) {
                self.log.stamp = self.timer.write_stamp(self.commands()).ok();
            }
        }
        Arc::new(self.log)
    }

    /// Call this before a dispatch. `stack` returns the number of the call stack that records it,
    /// or 0.
    ///
    /// Returns whether the kernel has been given a handle. If not, its plain twin must run. An
    /// instrumented kernel that has no twin always gets a handle, even if that is null.
    pub fn begin_dispatch(
        &mut self,
        kernel: &TimedKernel,
        grid: Grid,
        constants: &[u8],
        stack: impl Fn() -> u32,
    ) -> bool {
        let quick = match grid {
            Grid::Direct { groups, based: false } => {
                self.quick_dispatch(kernel, groups, constants, &stack)
            }
            _ => None,
        };
        let mut handle =
            quick.inspect(|_| self.after_command = AfterCommand::Logged).unwrap_or_else(|| {
                self.log.dispatches += 1;
                let constants = self.log.list.keep(constants);
                let logged = self
                    .logged(Work::Dispatch { kernel: kernel.entry.index, grid, constants }, stack);
                self.begin_slow_dispatch(logged, kernel, grid)
            });
        let Some(target) = kernel.handle else { return false };
        if target.is_borrowed && handle != 0 {
            handle = self.envelope(target, handle, constants).unwrap_or(0);
        }
        let is_pushed = handle != 0 || !kernel.has_plain_twin;
        if is_pushed {
            self.commands().push_handle(target, handle);
        }
        is_pushed
    }

    /// Stores a handle beside the constants whose place it takes, and returns their address.
    #[cold]
    fn envelope(&mut self, target: HandleTarget, handle: u64, constants: &[u8]) -> Option<u64> {
        let Timer { gpu, envelope_pages, .. } = &*self.timer;
        let lent = constants.get(target.offset as usize..).and_then(<[u8]>::first_chunk);
        let words = lent.map(|&lent| [handle, u64::from_ne_bytes(lent)]);
        let stored = words.and_then(|it| self.log.envelopes.store(gpu, envelope_pages, it).ok());
        if let (None, Some(Step::Command(logged))) = (stored, self.log.list.steps.last_mut()) {
            logged.flags.clock = Err(Untimed::NoRoom);
        }
        stored
    }

    /// Call this before a copy, fill or update. `stack` is called only if that is recorded.
    pub fn begin_transfer(
        &mut self,
        operation: Operation,
        bytes: u64,
        stack: impl FnOnce() -> u32,
    ) {
        self.end_repeats();
        self.log.has_other_work = true;
        if self.timer.records(Families::DEVICE) {
            let mut logged = self.logged(Work::Transfer { operation, bytes }, stack);
            if self.log.paused {
                logged.flags.clock = Err(Untimed::Paused);
                return self.push(logged, AfterCommand::Logged);
            }
            if self.drains_transfers() {
                self.commands().barrier(Scope::ALL, Scope::ALL);
                self.last_timestamp = None;
            }
            self.begin_timestamps(&mut logged);
            self.push(logged, AfterCommand::Bracketed(None));
        }
    }

    /// Call this after the command for which a `begin_` method was called.
    #[inline]
    pub fn end_command(&mut self) {
        match mem::take(&mut self.after_command) {
            AfterCommand::Unlogged => self.other_work(),
            AfterCommand::Logged => self.last_timestamp = None,
            AfterCommand::Repeated => {}
            AfterCommand::Bracketed(statistics) => self.close_bracket(statistics),
        }
    }

    /// Notes a barrier that does no work of its own.
    #[inline]
    pub fn barrier(&mut self) {
        self.gap.barrier = true;
    }

    /// Notes a command that takes time and is not logged, so that its time is not given to a
    /// kernel.
    #[inline]
    pub fn other_work(&mut self) {
        self.gap.other_work = true;
        self.log.has_other_work = true;
        self.last_timestamp = None;
    }

    /// Makes the next timed command take its own first timestamp.
    pub(super) fn forget_timestamp(&mut self) {
        self.last_timestamp = None;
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

    /// Notes that the program has ended a pipeline statistics query.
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
            // A label inside a batch shows that the program itself used our label's name.
            self.push_label(BATCH_LABEL.as_bytes());
        }
        if text == BATCH_LABEL.as_bytes() { self.begin_batch() } else { self.push_label(text) }
    }

    fn push_label(&mut self, text: &[u8]) {
        let text = self.log.list.keep(cut(text));
        self.log.has_labels = true;
        self.log.list.steps.push(Step::OpenLabel(text));
    }

    /// Closes the innermost debug label, which another command buffer may have opened.
    pub fn close_label(&mut self) {
        if !self.end_batch() {
            self.log.has_labels = true;
            self.log.list.steps.push(Step::CloseLabel);
        }
    }

    pub(super) fn commands(&self) -> Commands<'_> {
        // SAFETY: see `new`.
        unsafe { Commands::new(&self.timer.gpu, self.buffer) }
    }

    /// Appends the resolve pass to a one-time command buffer, which saves submitting another.
    fn resolve(&mut self) {
        let timer = &self.timer;
        let CommandLog { cells, staging, resolved, .. } = &mut self.log;
        if let Some(kernels) = timer.clock_kernels {
            // SAFETY: see `new`. It has slots, so it has held dispatches.
            let commands = unsafe { Commands::new(&timer.gpu, self.buffer) };
            let Ok(table) = staging.table(&timer.gpu, &timer.host_pages, cells.slots()) else {
                return;
            };
            staging.resolve(commands, kernels.resolve, &table);
            // The host polls the readings themselves. Where they are known to arrive without a
            // barrier, leave it out, so that the next command buffer need not wait for them.
            if !timer.gpu.capabilities.writes_through_to_host() {
                commands.barrier(Scope::KERNELS, Scope::HOST);
            }
            *resolved = Some(table);
        }
    }

    /// Logs the current gap for the next command, which is in another command buffer.
    pub(super) fn log_gap(&mut self) {
        if self.gap != Gap::default() {
            self.log.list.steps.push(Step::Gap(mem::take(&mut self.gap)));
        }
    }

    fn logged(&mut self, work: Work, stack: impl FnOnce() -> u32) -> LoggedCommand {
        let stack = if self.log.paused { 0 } else { stack() };
        let gap = mem::take(&mut self.gap);
        let mut flags = Flags::new(Err(Untimed::Unsupported));
        flags.after_barrier = gap.barrier;
        flags.after_other_work = gap.other_work;
        LoggedCommand { work, flags, locations: [0; 2], repeats: 1, invocations: None, stack }
    }

    #[inline]
    pub(super) fn push(&mut self, logged: LoggedCommand, after_command: AfterCommand) {
        self.log.list.steps.push(Step::Command(logged));
        self.after_command = after_command;
    }

    /// Gives the dispatch of an instrumented kernel a slot, and returns its handle.
    #[inline]
    pub(super) fn take_slot(
        &mut self,
        logged: &mut LoggedCommand,
        kernel: &TimedKernel,
        grid: Grid,
    ) -> Option<u64> {
        if kernel.handle?.is_borrowed {
            self.log.envelopes.make_room(&self.timer.gpu, &self.timer.envelope_pages).ok()?;
        }
        let shape = match grid {
            Grid::Direct { groups, based } => SlotShape::direct(groups, kernel.subgroups, based),
            Grid::Indirect => SlotShape::indirect(),
        };
        let Timer { gpu, device_pages, .. } = &*self.timer;
        let shape = if self.launches_in_order { shape } else { shape.unordered() };
        let (number, slot) = self.log.cells.add(gpu, device_pages, shape).ok()?;
        logged.flags.clock = Ok(Clock::Shader);
        logged.locations = [number; 2];
        Some(slot.handle())
    }
}
