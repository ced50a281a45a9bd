//! Decides how each command is timed as it is recorded.

use std::mem;
use std::sync::Arc;

use ash::vk;
use foldhash::HashMap;
use gpulap_spirv::clock::SlotShape;
use gpulap_trace::options::Timing;
use gpulap_trace::record::{Clock, Families, Flags, Operation, Untimed};
use gpulap_trace::write::cut;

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
    measurable: bool,
    has_timestamps: bool,
    /// It may end inside a render pass, where no command of ours can follow.
    pub(super) suspends_rendering: bool,
    /// The timestamp after the previous command, while nothing has run since.
    last_stamp: Option<u32>,
    passed: Passed,
    /// The program's own statistics queries that are active. Two at once are not allowed.
    program_statistics: u32,
    open: Option<(Site, Option<Query>)>,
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
        Self {
            measurable: timer.measurable && !protected,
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
            open: None,
        }
    }

    /// Ends the log, just before the command buffer ends.
    pub fn finish(mut self, primary: bool) -> Arc<CommandLog> {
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
    pub fn begin_dispatch(&mut self, kernel: &TimedKernel, grid: Grid, constants: &[u8]) {
        self.log.dispatches += 1;
        if self.log.kernels.last() != Some(&kernel.index) {
            self.log.kernels.push(kernel.index);
        }
        let mut handle = 0;
        if self.timer.records(Families::DISPATCH) {
            let work = Work::Dispatch {
                kernel: kernel.index,
                grid,
                constants: self.log.notes.keep(constants),
            };
            let mut site = self.site(work);
            let mut statistics = None;
            match self.choose(kernel, grid) {
                Ok(sampled) => {
                    site.flags.sampled = sampled;
                    site.flags.isolated = self.timer.options.timing == Timing::Isolated;
                    if site.flags.isolated {
                        self.commands().barrier(Scope::ALL, Scope::ALL);
                    }
                    statistics = self.begin_statistics(&mut site);
                    handle = self.begin_clock(&mut site, kernel, grid);
                }
                Err(reason) => site.flags.clock = Err(reason),
            }
            self.open = Some((site, statistics));
        }
        if let Some(target) = kernel.handle {
            self.commands().push_handle(target, handle);
        }
    }

    /// Precedes a copy, fill or update.
    pub fn begin_transfer(&mut self, operation: Operation, bytes: u64) {
        if self.timer.records(Families::DEVICE) {
            let mut site = self.site(Work::Transfer { operation, bytes });
            self.begin_timestamps(&mut site);
            self.open = Some((site, None));
        }
    }

    /// Follows the command that a `begin_` method preceded.
    pub fn end_command(&mut self) {
        let Some((mut site, statistics)) = self.open.take() else {
            return self.other_work();
        };
        // SAFETY: see `new`.
        let commands = unsafe { Commands::new(&self.timer.gpu, self.buffer) };
        self.last_stamp = None;
        if site.flags.clock == Ok(Clock::Timestamp) {
            site.places[1] = self.log.timestamps.stamp(commands);
            self.last_stamp = Some(site.places[1]);
        }
        if let Some(query) = statistics {
            commands.end_query(query);
            self.last_stamp = None;
        }
        if site.flags.isolated {
            commands.barrier(Scope::ALL, Scope::ALL);
            self.last_stamp = None;
        }
        self.log.notes.steps.push(Step::Command(site));
    }

    /// Notes a barrier that does no work of its own.
    pub fn barrier(&mut self) {
        self.passed.barrier = true;
    }

    /// Notes a command that takes time and is not logged, so that no kernel is billed for it.
    pub fn other_work(&mut self) {
        self.passed.other_work = true;
        self.last_stamp = None;
    }

    /// Makes the next timed command take its own first timestamp, in case of work unknown.
    pub fn forget_timestamp(&mut self) {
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

    /// Opens a debug label.
    pub fn open_label(&mut self, text: &[u8]) {
        let text = self.log.notes.keep(cut(text));
        self.log.notes.steps.push(Step::OpenLabel(text));
    }

    /// Closes the innermost debug label, which another command buffer may have opened.
    pub fn close_label(&mut self) {
        self.log.notes.steps.push(Step::CloseLabel);
    }

    fn commands(&self) -> Commands<'_> {
        // SAFETY: see `new`.
        unsafe { Commands::new(&self.timer.gpu, self.buffer) }
    }

    /// A command buffer that runs once can end with its harvest, which saves submitting another.
    fn harvest(&mut self) {
        let (timer, CommandLog { cells, staging, harvested, .. }) = (&self.timer, &mut self.log);
        if let Some(kernels) = timer.clock_kernels {
            // SAFETY: see `new`. It has slots, so it has held dispatches.
            let commands = unsafe { Commands::new(&timer.gpu, self.buffer) };
            *harvested = staging
                .harvest_alone(commands, &timer.host_pages, kernels.harvest, cells.slots())
                .ok();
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
        let flags = Flags {
            clock: Err(Untimed::Unsupported),
            after_barrier: passed.barrier,
            after_other_work: passed.other_work,
            isolated: false,
            sampled: false,
        };
        Site { work, flags, places: [0; 2], invocations: None }
    }

    /// Whether to time a dispatch, and if so whether by lot.
    fn choose(&self, kernel: &TimedKernel, grid: Grid) -> Result<bool, Untimed> {
        // In a command buffer that runs again, a dispatch passed over would be missed for good.
        let sample = if self.log.once { self.timer.options.sample.get() } else { 1 };
        match grid {
            _ if !kernel.selected => Err(Untimed::Filtered),
            Grid::Direct { groups, .. } if groups.contains(&0) => Err(Untimed::Empty),
            _ if !self.measurable => Err(Untimed::Unsupported),
            _ if sample > 1 && fastrand::u32(..sample) != 0 => Err(Untimed::NotSampled),
            _ => Ok(sample > 1),
        }
    }

    /// Gives a dispatch a slot and returns its handle or, failing that, timestamps and 0.
    fn begin_clock(&mut self, site: &mut Site, kernel: &TimedKernel, grid: Grid) -> u64 {
        let shape = match grid {
            Grid::Direct { groups, based } => SlotShape::direct(groups, kernel.subgroups, based),
            Grid::Indirect => SlotShape::indirect(),
        };
        let Timer { gpu, device_pages, .. } = &*self.timer;
        match kernel.handle.and_then(|_| self.log.cells.add(gpu, device_pages, shape).ok()) {
            Some((number, slot)) => {
                site.flags.clock = Ok(Clock::Shader);
                site.places = [number; 2];
                slot.handle()
            }
            None => {
                self.begin_timestamps(site);
                0
            }
        }
    }

    fn begin_timestamps(&mut self, site: &mut Site) {
        if !(self.measurable && self.has_timestamps) {
            return;
        }
        // SAFETY: see `new`.
        let commands = unsafe { Commands::new(&self.timer.gpu, self.buffer) };
        let (queries, once) = (&mut self.log.timestamps, self.log.once);
        site.flags.clock = match queries.reserve(commands, &self.timer.timestamps, 2, once) {
            Ok(recorded_reset) => {
                let shared = self.last_stamp.filter(|_| !recorded_reset && !site.flags.isolated);
                site.places[0] = shared.unwrap_or_else(|| queries.stamp(commands));
                Ok(Clock::Timestamp)
            }
            Err(_) => Err(Untimed::NoRoom),
        };
    }

    fn begin_statistics(&mut self, site: &mut Site) -> Option<Query> {
        if !self.timer.gpu.enabled.pipeline_statistics || self.program_statistics > 0 {
            return None;
        }
        // SAFETY: see `new`.
        let commands = unsafe { Commands::new(&self.timer.gpu, self.buffer) };
        self.log.statistics.reserve(commands, &self.timer.statistics, 1, self.log.once).ok()?;
        let (number, query) = self.log.statistics.next();
        commands.begin_query(query);
        site.invocations = Some(number);
        self.last_stamp = None;
        Some(query)
    }
}
