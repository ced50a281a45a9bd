//! Plans the command buffers that go between the program's in one submit call.

use std::mem;
use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk;
use foldhash::HashSet;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{Families, Submit, Untimed};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::calibrate::ClockSampler;
use crate::commands::Commands;
use crate::gpu::Gpu;
use crate::log::CallTimes;
use crate::memory::Region;
use crate::overlap::{Progress, SubmissionState};
use crate::pool::Pooled;
use crate::queries::Queries;
use crate::queue::Entry;
use crate::readback::Readback;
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

/// A submission that has not been collected. It keeps its resources alive.
pub(crate) struct InFlight {
    pub number: u64,
    pub submitted_ns: u64,
    /// Each primary is followed by its calls.
    pub runs: SmallVec<[Run; 1]>,
    pub readback: Readback,
    pub span: Queries,
    pub clock: Option<ClockSampler>,
    /// Whether the device signals its end. Otherwise only the arrival of its readings shows that.
    pub signalled: bool,
    /// When that signal was first seen, once it is collected.
    pub seen_ns: Option<u64>,
    /// Held if its signal is a fence.
    pub fence: Option<Pooled<vk::Fence>>,
    pub state: Arc<SubmissionState>,
    command_buffers: SmallVec<[Pooled<vk::CommandBuffer>; 2]>,
}

impl InFlight {
    /// Whether all of it has run, and its readings have arrived.
    pub fn has_finished(&self, gpu: &Gpu) -> VkResult<bool> {
        let awaited = |run: &Run| run.lost.is_none() && run.log.awaits_readings();
        Ok((!self.signalled || self.state.has_finished(gpu)?) && !self.runs.iter().any(awaited))
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        *self.state.progress.lock() = Progress::Retired;
    }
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
        let pending = Box::new(InFlight {
            number: timer.producer.sink.numbers.submission(),
            submitted_ns: now_ns(),
            runs: SmallVec::new(),
            readback: Readback::default(),
            span: Queries::default(),
            clock: None,
            signalled: false,
            seen_ns: None,
            fence: None,
            state: Arc::new(SubmissionState {
                queue: queue.index,
                signals: Arc::clone(&queue.signals),
                progress: Mutex::new(Progress::Planned),
            }),
            command_buffers: SmallVec::new(),
        });
        Self { timer, queue, pending, signal: None, resolved: 0, command_buffers, planned: 0 }
    }

    /// Returns what to signal at the end of the submission. Call it once every batch is planned.
    ///
    /// A submission of nothing but long, one-time runs of kernels gets no signal, and the collector
    /// polls its readings instead. A signal delays the device's next submission: one on every
    /// submit costs llama.cpp 1% to 4%.
    pub fn signal(&mut self) -> Option<Signal> {
        let pending = &mut *self.pending;
        let readings_prove_end = pending.command_buffers.is_empty()
            && pending.runs.iter().all(|run| run.log.readings_prove_end());
        if !readings_prove_end && !mem::replace(&mut pending.signalled, true) {
            match self.queue.signals.next(&self.timer.gpu) {
                Ok((signal, fence)) => (self.signal, pending.fence) = (Some(signal), fence),
                Err(error) => {
                    self.timer.producer.sink.stop(format!("a fence could not be created: {error}"));
                }
            }
        }
        self.signal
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

        // How a later batch ends is not known yet, so the first stands for all.
        let ends_with_other_work = logs.iter().rev().find_map(|log| log.ends_with_other_work());
        let spans = self.timer.spans(self.queue.family, ends_with_other_work.unwrap_or(true));
        let prepared = self.prepare(logs, first && spans && !protected);
        insert(0, prepared.unwrap_or_default());
        // Runs that begin on cells which are not zero are lost, and so are all that follow them.
        let mut lost = prepared.is_err().then_some(Untimed::NoRoom);
        let mut unresolved = HashSet::default();
        for (position, log) in logs.iter().enumerate() {
            if logs.len() > 1 && repeats(log, &mut unresolved) && lost.is_none() {
                let resolve = if log.resumes_rendering {
                    Err(Untimed::Unsupported)
                } else {
                    self.resolve(false)
                };
                insert(position, resolve.unwrap_or_default());
                lost = resolve.err();
            }
            self.add_runs(log);
        }
        if let Some(reason) = lost {
            self.pending.runs[self.resolved..].iter_mut().for_each(|run| run.lose(reason));
        }
        let ends_span = last && !protected && !self.pending.span.is_empty();
        insert(logs.len(), self.resolve(ends_span).unwrap_or_default());
        insertions
    }

    fn add_runs(&mut self, primary: &Arc<CommandLog>) {
        let calls = primary.calls.iter().map(|call| (&call.log, &call.times));
        for (log, times) in [(primary, &CallTimes::InPlace)].into_iter().chain(calls) {
            let shared = (log.simultaneous && log.has_times())
                .then(|| log.pending_runs.add(&self.timer.gpu, &self.pending.state));
            self.pending.runs.push(Run::new(log, times, shared));
        }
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

    /// Records what goes before a batch: zeroing new cells, and the span's first timestamp.
    fn prepare(
        &mut self,
        logs: &[Arc<CommandLog>],
        begins_span: bool,
    ) -> VkResult<Option<vk::CommandBuffer>> {
        let all = logs.iter().flat_map(CommandLog::with_calls);
        let dirty: Vec<Region> = all.flat_map(|log| log.cells.take_dirty()).collect();
        if dirty.is_empty() && !begins_span {
            return Ok(None);
        }
        let timer = self.timer;
        let recorded = self.record(|commands, pending| {
            commands.zero_all(&dirty);
            if begins_span {
                pending.span.reserve(commands, &timer.timestamps, 2, true)?;
                pending.span.write_timestamp(commands);
            }
            Ok(())
        });
        recorded.map(Some).inspect_err(|_| self.pending.span = Queries::default())
    }

    /// Records what goes after runs: the span's last timestamp, the move of their times to fresh
    /// memory, and occasionally a sample of the clocks.
    fn resolve(&mut self, ends_span: bool) -> Result<Option<vk::CommandBuffer>, Untimed> {
        let timer = self.timer;
        let family = self.queue.family;
        let from = self.resolved;
        self.resolved = self.pending.runs.len();
        let live = || self.pending.runs[from..].iter().filter(|run| run.lost.is_none());
        let moves = live().any(|run| run.copies_queries() || !run.unresolved_slots().is_empty());
        let samples = self.pending.clock.is_none()
            && live().any(|run| !run.log.cells.slots().is_empty())
            && timer.calibration.shader_sample_due(timer, family);
        if !(moves || samples || ends_span) {
            return Ok(None);
        }

        let mut clock = None;
        let recorded = self.record(|commands, pending| {
            if ends_span {
                pending.span.write_timestamp(commands);
            }
            if moves {
                move_times(timer, commands, &mut pending.readback, &mut pending.runs[from..])?;
            }
            if samples {
                clock = Some(ClockSampler::record(timer, commands, family)?);
            }
            Ok(())
        });
        let Ok(buffer) = recorded else {
            self.pending.runs[from..].iter_mut().for_each(|run| run.lose(Untimed::NoRoom));
            clock.iter().for_each(ClockSampler::abandon);
            return Err(Untimed::NoRoom);
        };
        self.pending.clock = self.pending.clock.take().or(clock);
        Ok(Some(buffer))
    }

    /// Ends the call.
    ///
    /// `driver_ns` is how long the program's own submit took, and `result` what it returned.
    /// `signalled` is the result of submitting [`Self::signal`], with it or after it.
    pub fn finish(self, result: vk::Result, signalled: vk::Result, driver_ns: u64) {
        let Self { timer, queue, .. } = self;
        if !self.note_call(result, driver_ns) {
            return;
        }
        if signalled == vk::Result::ERROR_DEVICE_LOST {
            timer.note_lost();
        }
        if let Some(signal) = self.signal {
            if signalled == vk::Result::SUCCESS {
                *self.pending.state.progress.lock() = Progress::Submitted(signal);
            } else if !timer.is_lost() {
                timer.producer.sink.stop(format!("a fence could not be submitted: {signalled}"));
            }
        }
        if self.command_buffers > 0 {
            queue.entries.lock().push_back(Entry::Submission(self.pending));
        }
    }

    /// Ends a call that had no [`Self::signal`]. The caller must detect the submission's end.
    ///
    /// The arguments are as for [`Self::finish`]. Returns `None` if the call has failed.
    pub fn detach(self, result: vk::Result, driver_ns: u64) -> Option<Detached> {
        self.note_call(result, driver_ns).then_some(Detached(self.pending))
    }

    /// Returns whether anything may run.
    fn note_call(&self, result: vk::Result, driver_ns: u64) -> bool {
        if ![vk::Result::SUCCESS, vk::Result::ERROR_DEVICE_LOST].contains(&result) {
            // Nothing will run, so nothing will be zeroed.
            self.pending.runs.iter().for_each(|run| run.log.cells.mark_dirty());
            self.pending.clock.iter().for_each(ClockSampler::abandon);
            return false;
        }
        if self.timer.records(Families::QUEUE) {
            self.timer.producer.write_submit(self.submit_record(driver_ns));
        }
        true
    }

    fn submit_record(&self, driver_ns: u64) -> Submit {
        let mut record =
            Submit::new(self.pending.number, self.queue.index, self.pending.submitted_ns);
        record.command_buffers = self.command_buffers as u32;
        let mut runs = &self.pending.runs[..];
        while let Some(Run { log, .. }) = runs.first() {
            record.dispatches += log.dispatches;
            record.kernels.extend(&log.kernels);
            runs = &runs[1 + log.calls.len()..];
        }
        record.call_ns = now_ns() - record.at_ns;
        record.probe_ns = record.call_ns.saturating_sub(driver_ns);
        record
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
