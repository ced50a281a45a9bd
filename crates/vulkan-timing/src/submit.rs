//! Plans the command buffers that go between the program's in one submit call.

use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk;
use foldhash::HashSet;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{Families, Untimed};
use smallvec::SmallVec;

use crate::calibrate::ClockSampler;
use crate::commands::{Commands, Scope};
use crate::in_flight::{Call, InFlight, Proof};
use crate::log::CallTimes;
use crate::memory::Region;
use crate::overlap::Progress;
use crate::queue::Entry;
use crate::run::{Run, move_times};
use crate::{CommandLog, Detached, Signal, TimedQueue, Timer};

/// A command buffer of ours, and how many of the batch's own go before it.
#[derive(Clone, Copy, Debug)]
pub struct Insertion {
    /// The number of the program's command buffers that precede it.
    pub position: usize,
    /// The command buffer.
    pub buffer: vk::CommandBuffer,
}

/// One call that submits batches to a queue.
///
/// [Plan](Self::plan_batch) each batch, make the call so that any [`Self::signal`] is signalled
/// after it, and report how it [went](Self::finish).
pub struct Submission<'a> {
    timer: &'a Timer,
    queue: &'a TimedQueue,
    pending: Box<InFlight>,
    signal: Option<Signal>,
    /// The runs before this one have a resolve pass.
    resolved: usize,
    /// How many command buffers the program submits in all batches, and how many have been planned.
    command_buffers: usize,
    planned: usize,
}

impl<'a> Submission<'a> {
    /// Begins a call that submits this many command buffers.
    pub fn new(timer: &'a Timer, queue: &'a TimedQueue, command_buffers: usize) -> Self {
        let mut pending = Box::<InFlight>::default();
        pending.number = timer.producer.sink.numbers.submission();
        pending.submitted_ns = now_ns();
        Self { timer, queue, pending, signal: None, resolved: 0, command_buffers, planned: 0 }
    }

    /// Returns what to signal at the end of the submission. Call it once every batch is planned.
    ///
    /// One-time command buffers usually need no signal, because their readings or a stamp prove
    /// their end. A signal on every submit costs llama.cpp 1% to 4%.
    pub fn signal(&mut self) -> Option<Signal> {
        if matches!(self.pending.proof, Proof::Readings) && !self.readings_prove_end() {
            self.pending.proof = Proof::Signal;
            match self.queue.signals.next(&self.timer.gpu) {
                Ok((signal, fence)) => (self.signal, self.pending.fence) = (Some(signal), fence),
                Err(error) => {
                    self.timer.producer.sink.stop(format!("a fence could not be created: {error}"));
                }
            }
        }
        self.signal
    }

    fn readings_prove_end(&self) -> bool {
        let InFlight { command_buffers, first_stamp, runs, .. } = &*self.pending;
        command_buffers.is_empty()
            && first_stamp.is_none()
            && runs.iter().all(|run| run.log.readings_prove_end())
    }

    /// Returns the command buffers to insert between one batch's own, in order.
    ///
    /// They must go in that batch, because its semaphores may let another queue run its buffers
    /// again.
    pub fn plan_batch(
        &mut self,
        logs: &[Arc<CommandLog>],
        protected: bool,
    ) -> SmallVec<[Insertion; 2]> {
        let mut insertions = SmallVec::new();
        if logs.is_empty() {
            return insertions;
        }
        let first = self.planned == 0;
        let last = self.planned + logs.len() == self.command_buffers;
        self.planned += logs.len();
        let mut insert = |position, buffer: Option<vk::CommandBuffer>| {
            insertions.extend(buffer.map(|buffer| Insertion { position, buffer }));
        };

        let prepared = self.zero_new_cells(logs);
        insert(0, prepared.unwrap_or_default());
        // How a later batch ends is not known yet, so the first stands for all.
        let ends_with_other_work = logs.iter().rev().find_map(|log| log.ends_with_other_work());
        let spans = self.timer.spans(self.queue.family, ends_with_other_work.unwrap_or(true));
        if first && spans && !protected {
            self.pending.first_stamp = self.timer.take_stamp(self.queue).ok();
            insert(0, self.pending.first_stamp.as_ref().map(|stamp| stamp.buffer));
        }
        // Runs that begin on cells which are not zero are lost, and so are all that follow them.
        let mut lost = prepared.is_err().then_some(Untimed::NoRoom);
        let mut unresolved = HashSet::default();
        for (position, log) in logs.iter().enumerate() {
            if logs.len() > 1 && repeats(log, &mut unresolved) && lost.is_none() {
                let resolve =
                    if log.resumes_rendering { Err(Untimed::Unsupported) } else { self.resolve() };
                insert(position, resolve.unwrap_or_default());
                lost = resolve.err();
            }
            self.add_runs(log);
        }
        if let Some(reason) = lost {
            self.pending.runs[self.resolved..].iter_mut().for_each(|run| run.lose(reason));
        }
        let resolve = self.resolve().unwrap_or_default();
        if last && !protected {
            insert(logs.len(), self.stamp_end(&logs[logs.len() - 1]));
            insert(logs.len(), self.copy_span());
        }
        insert(logs.len(), resolve);
        insertions
    }

    fn add_runs(&mut self, primary: &Arc<CommandLog>) {
        let can_wait = primary.once
            && primary.calls.is_empty()
            && self.timer.has_spare_queue_in(self.queue.family);
        let calls = primary.calls.iter().map(|call| (&call.log, &call.times));
        for (log, times) in [(primary, &CallTimes::InPlace)].into_iter().chain(calls) {
            let shared = (log.simultaneous && log.has_times())
                .then(|| log.pending_runs.add(&self.timer.gpu, self.pending.state(self.queue)));
            let mut run = Run::new(log, times, shared);
            run.is_deferred = can_wait && !run.unresolved_slots().is_empty();
            self.pending.runs.push(run);
        }
    }

    /// Ends the submission with a timestamp, if that ends its span or saves a signal. Returns the
    /// command buffer that writes it, unless the program's last one does.
    fn stamp_end(&mut self, last_log: &CommandLog) -> Option<vk::CommandBuffer> {
        let proves_end = self.timer.stamps_prove_end(self.queue.family)
            && self.pending.command_buffers.is_empty()
            && self.pending.runs.iter().all(|run| run.log.stamp_proves_end());
        let pending = &mut *self.pending;
        let is_proven = || pending.runs.iter().all(|run| run.log.readings_prove_end());
        if pending.first_stamp.is_none() && (!proves_end || is_proven()) {
            return None;
        }
        if last_log.stamp.is_none() {
            pending.last_stamp = Some(self.timer.take_stamp(self.queue).ok()?);
        }
        let stamp = pending.last_stamp.as_deref();
        pending.last_query = stamp.map(|it| &it.query).or(last_log.stamp.as_ref()).map(|it| **it);
        if proves_end {
            pending.proof = Proof::Stamp;
        }
        stamp.map(|stamp| stamp.buffer)
    }

    /// Returns a command buffer that copies the span's timestamps, if the host must not read them.
    fn copy_span(&mut self) -> Option<vk::CommandBuffer> {
        let Timer { gpu, host_pages, .. } = self.timer;
        let queries =
            self.pending.span_queries().filter(|_| gpu.capabilities.reads_queries_when_idle())?;
        let copy = |commands: Commands<'_>, pending: &mut InFlight| {
            let ranges = queries.map(|query| query.range(1));
            pending.copied_span = pending.readback.copy_queries(commands, host_pages, ranges)?;
            commands.barrier(Scope::TRANSFERS, Scope::HOST);
            Ok(())
        };
        self.record(copy).inspect_err(|_| self.pending.copied_span.clear()).ok()
    }

    fn record(
        &mut self,
        record: impl FnOnce(Commands<'_>, &mut InFlight) -> VkResult<()>,
    ) -> VkResult<vk::CommandBuffer> {
        let pending = &mut *self.pending;
        let (pooled, ()) =
            self.queue.record(&self.timer.gpu, |commands| record(commands, pending))?;
        let buffer = *pooled;
        pending.command_buffers.push(pooled);
        Ok(buffer)
    }

    fn zero_new_cells(&mut self, logs: &[Arc<CommandLog>]) -> VkResult<Option<vk::CommandBuffer>> {
        let all = logs.iter().flat_map(CommandLog::with_calls);
        let dirty: Vec<Region> = all.flat_map(|log| log.cells.take_dirty()).collect();
        let zero = |commands: Commands<'_>, _: &mut InFlight| {
            commands.zero_all(&dirty);
            Ok(())
        };
        (!dirty.is_empty()).then(|| self.record(zero)).transpose()
    }

    /// Records what goes after runs: the move of their times to fresh memory, and occasionally a
    /// sample of the clocks.
    fn resolve(&mut self) -> Result<Option<vk::CommandBuffer>, Untimed> {
        let timer = self.timer;
        let family = self.queue.family;
        let from = self.resolved;
        self.resolved = self.pending.runs.len();
        let live = || self.pending.runs[from..].iter().filter(|run| run.lost.is_none());
        let moves =
            live().any(|run| run.copies_queries(&timer.gpu) || !run.unresolved_slots().is_empty());
        let samples = self.pending.clock.is_none()
            && live().any(|run| !run.log.cells.slots().is_empty())
            && timer.calibration.shader_sample_due(timer, family);
        if !(moves || samples) {
            return Ok(None);
        }

        let mut clock = None;
        let recorded = self.record(|commands, pending| {
            if moves {
                move_times(timer, commands, &mut pending.readback, &mut pending.runs[from..])?;
            }
            if samples {
                clock = Some(Box::new(ClockSampler::record(timer, commands, family)?));
            }
            Ok(())
        });
        let Ok(buffer) = recorded else {
            self.pending.runs[from..].iter_mut().for_each(|run| run.lose(Untimed::NoRoom));
            clock.inspect(|clock| clock.abandon());
            return Err(Untimed::NoRoom);
        };
        self.pending.clock = self.pending.clock.take().or(clock);
        Ok(Some(buffer))
    }

    /// Ends the call.
    ///
    /// `driver_ns` is how long the program's own submit took, and `result` what it returned.
    /// `signalled` is the result of submitting [`Self::signal`], with it or after it.
    pub fn finish(mut self, result: vk::Result, signalled: vk::Result, driver_ns: u64) {
        let Self { timer, queue, .. } = self;
        if !self.note_call(result, driver_ns) {
            return;
        }
        if signalled == vk::Result::ERROR_DEVICE_LOST {
            timer.note_lost();
        }
        if let Some(signal) = self.signal {
            if signalled == vk::Result::SUCCESS {
                *self.pending.state(queue).progress.lock() = Progress::Submitted(signal);
            } else if !timer.is_lost() {
                timer.producer.sink.stop(format!("a fence could not be submitted: {signalled}"));
            }
        }
        if self.command_buffers > 0 || self.pending.call.is_some() {
            queue.entries.lock().push_back(Entry::Submission(self.pending));
        }
    }

    /// Ends a call that had no [`Self::signal`]. The caller must detect the submission's end.
    ///
    /// The arguments are as for [`Self::finish`]. Returns `None` if the call has failed.
    pub fn detach(mut self, result: vk::Result, driver_ns: u64) -> Option<Detached> {
        let may_run = self.note_call(result, driver_ns);
        if let Some(record) = self.pending.take_submit_record(self.queue) {
            self.timer.producer.write_submit(record);
        }
        may_run.then_some(Detached(self.pending))
    }

    /// Returns whether anything may run.
    fn note_call(&mut self, result: vk::Result, driver_ns: u64) -> bool {
        if ![vk::Result::SUCCESS, vk::Result::ERROR_DEVICE_LOST].contains(&result) {
            // Nothing will run, so nothing will be zeroed.
            self.pending.runs.iter().for_each(|run| run.log.cells.mark_dirty());
            self.pending.clock.iter().for_each(|clock| clock.abandon());
            return false;
        }
        self.pending.call = self.timer.records(Families::QUEUE).then(|| Call {
            command_buffers: self.command_buffers as u32,
            total_ns: now_ns() - self.pending.submitted_ns,
            driver_ns,
        });
        true
    }
}

/// Whether `log` would overwrite times in `unresolved`, which then starts again from it.
fn repeats(log: &Arc<CommandLog>, unresolved: &mut HashSet<usize>) -> bool {
    let keys = || log.with_calls().filter(|log| log.has_times()).map(CommandLog::key);
    let repeats = keys().any(|key| unresolved.contains(&key));
    if repeats {
        unresolved.clear();
    }
    unresolved.extend(keys());
    repeats
}
