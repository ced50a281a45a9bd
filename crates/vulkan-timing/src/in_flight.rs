//! A submission from its call until it is collected.

use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::Submit;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::TimedQueue;
use crate::calibrate::ClockSampler;
use crate::gpu::Gpu;
use crate::overlap::{Progress, SubmissionState};
use crate::pool::Pooled;
use crate::queries::Query;
use crate::readback::{PageRanges, Readback};
use crate::run::Run;
use crate::stamp::{self, Stamp};

/// What shows that a submission has ended, besides the arrival of any readings that it resolves.
#[derive(Clone, Copy, Default)]
pub(crate) enum Proof {
    #[default]
    Readings,
    /// The arrival of [`InFlight::last_query`].
    Stamp,
    Signal,
}

/// The program's submit call.
pub(crate) struct Call {
    pub command_buffers: u32,
    pub total_ns: u64,
    /// The part of that time which the driver took.
    pub driver_ns: u64,
}

/// A submission that has not been collected. It keeps its resources alive.
#[derive(Default)]
pub(crate) struct InFlight {
    pub number: u64,
    pub submitted_ns: u64,
    /// Present until it is written to the recording.
    pub call: Option<Call>,
    /// Each primary is followed by its calls.
    pub runs: SmallVec<[Run; 1]>,
    pub readback: Readback,
    /// Present if it is timed as a whole.
    pub first_stamp: Option<Pooled<Stamp>>,
    pub last_stamp: Option<Pooled<Stamp>>,
    /// The query of that stamp, or of the one with which its last command buffer ends.
    pub last_query: Option<Query>,
    /// Where the device has copied the first and last timestamps, if the host must not read them.
    pub copied_span: PageRanges,
    pub clock: Option<Box<ClockSampler>>,
    pub proof: Proof,
    /// When its proof was first seen, if that is known.
    pub seen_ns: Option<u64>,
    /// Held if its signal is a fence.
    pub fence: Option<Pooled<vk::Fence>>,
    pub state: Option<Arc<SubmissionState>>,
    /// Those that were recorded for it. They can be reused only after a signal.
    pub command_buffers: SmallVec<[Pooled<vk::CommandBuffer>; 2]>,
}

impl InFlight {
    /// Its state, which only a signal and a simultaneous-use command buffer need.
    pub fn state(&mut self, queue: &TimedQueue) -> &Arc<SubmissionState> {
        self.state.get_or_insert_with(|| {
            Arc::new(SubmissionState {
                queue: queue.index,
                signals: Arc::clone(&queue.signals),
                progress: Mutex::new(Progress::Planned),
            })
        })
    }

    /// False for a call that only waits or signals.
    pub fn has_work(&self) -> bool {
        !self.runs.is_empty()
    }

    /// Whether all of it has run, and the readings that it resolves have arrived.
    pub fn has_finished(&mut self, gpu: &Gpu) -> VkResult<bool> {
        let is_proven = match (self.proof, &self.state) {
            (Proof::Readings, _) => true,
            (Proof::Stamp, _) => self.poll_stamp(gpu)?,
            (Proof::Signal, Some(state)) => state.has_finished(gpu)?,
            (Proof::Signal, None) => false,
        };
        let awaited = |run: &Run| run.lost.is_none() && run.log.awaits_readings();
        Ok(is_proven && !self.runs.iter().any(awaited))
    }

    /// Whether it has a stamp as its proof, and that has arrived.
    pub fn poll_stamp(&mut self, gpu: &Gpu) -> VkResult<bool> {
        let (Proof::Stamp, Some(query)) = (self.proof, self.last_query) else { return Ok(false) };
        if self.seen_ns.is_none() {
            self.seen_ns = stamp::read(gpu, query)?.map(|_| now_ns());
        }
        Ok(self.seen_ns.is_some())
    }

    /// The queries of the timestamps around it, if it is timed as a whole.
    pub fn span_queries(&self) -> Option<[Query; 2]> {
        Some([*self.first_stamp.as_ref()?.query, self.last_query?])
    }

    /// The timestamps around it, once it has finished. One that is missing reads 0.
    pub fn span(&self, gpu: &Gpu) -> Option<[u64; 2]> {
        if !self.copied_span.is_empty() {
            return self.readback.read(&self.copied_span).try_into().ok();
        }
        Some(self.span_queries()?.map(|query| stamp::read(gpu, query).ok().flatten().unwrap_or(0)))
    }

    /// The record of its call, unless that has been taken already.
    pub fn take_submit_record(&mut self, queue: &TimedQueue) -> Option<Submit> {
        let call = self.call.take()?;
        let mut record = Submit::new(self.number, queue.index, self.submitted_ns);
        record.command_buffers = call.command_buffers;
        record.call_ns = call.total_ns;
        record.probe_ns = call.total_ns.saturating_sub(call.driver_ns);
        record.kernels.extend(self.runs.iter().flat_map(|run| run.log.kernels()));
        let mut runs = &self.runs[..];
        while let Some(Run { log, .. }) = runs.first() {
            record.dispatches += log.dispatches;
            runs = &runs[1 + log.calls.len()..];
        }
        Some(record)
    }

    /// Ends its state, and returns how far that had got.
    pub fn retire(&self) -> Option<Progress> {
        Some(std::mem::replace(&mut self.state.as_ref()?.progress.lock(), Progress::Retired))
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.retire();
    }
}
