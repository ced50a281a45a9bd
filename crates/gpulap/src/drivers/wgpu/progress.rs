//! Tracks which batches have ended.
//!
//! Where queries are [resolved late](native::RESOLVES_LATE), a timed batch first *runs*, and ends
//! only after a second submission that resolves them. The thread that asks about the batch submits
//! that.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wgpu::SubmissionIndex;

use super::commands::{NativeList, StepEncoder};
use super::gpu::Gpu;
use super::native;
use super::timestamps::Queries;
use crate::{ErrorKind, Result};

pub(super) struct Progress {
    gpu: Arc<Gpu>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    reached: u64,
    /// The batches after `reached`, sorted by tick.
    pending: VecDeque<Submitted>,
    /// The queries whose resolve has not been submitted yet, sorted by the tick of their batch.
    unresolved: VecDeque<(u64, Queries)>,
    /// The submissions that resolve queries, each with the first tick that waits for it.
    resolving: VecDeque<(u64, SubmissionIndex)>,
}

pub(super) struct Submitted {
    pub tick: u64,
    pub index: SubmissionIndex,
    pub _lists: Vec<Box<dyn NativeList>>,
}

impl Progress {
    pub fn new(gpu: Arc<Gpu>) -> Self {
        Self { gpu, state: Mutex::default() }
    }

    pub fn push(&self, batch: Submitted, unresolved: Option<Queries>) {
        let mut state = self.state.lock();
        state.unresolved.extend(unresolved.map(|queries| (batch.tick, queries)));
        state.pending.push_back(batch);
    }

    pub fn reached(&self) -> Result<u64> {
        let last = self.state.lock().pending.back().map(|batch| batch.tick);
        if let Some(last) = last
            && !self.wait(last, Duration::ZERO)?
        {
            if native::RESOLVES_LATE {
                self.resolve_all_that_have_run(last)?;
            }
            let next = || self.state.lock().reached + 1;
            while next() < last && self.wait(next(), Duration::ZERO)? {}
        }
        Ok(self.state.lock().reached)
    }

    pub fn wait(&self, tick: u64, timeout: Duration) -> Result<bool> {
        let start = Instant::now();
        if !self.wait_until_run(tick, timeout)? {
            return Ok(false);
        }
        if let Some(index) = self.resolve_through(tick)?
            && !self.gpu.wait(index, timeout.saturating_sub(start.elapsed()))?
        {
            return Ok(false);
        }
        let State { reached, pending, resolving, .. } = &mut *self.state.lock();
        while let Some(batch) = pending.pop_front_if(|batch| batch.tick <= tick) {
            *reached = batch.tick;
        }
        while resolving.pop_front_if(|(first, _)| *first <= tick).is_some() {}
        Ok(true)
    }

    fn wait_until_run(&self, tick: u64, timeout: Duration) -> Result<bool> {
        let state = self.state.lock();
        let position = state.pending.partition_point(|batch| batch.tick < tick);
        let found = state.pending.get(position).filter(|_| state.reached < tick);
        let index = found.map(|batch| batch.index.clone());
        drop(state);
        index.map_or(Ok(true), |index| self.gpu.wait(index, timeout))
    }

    /// A resolve is queued behind all other work, so one for each batch would lag more and more.
    fn resolve_all_that_have_run(&self, last: u64) -> Result<()> {
        let first = self.state.lock().unresolved.front().map(|&(tick, _)| tick);
        let Some(mut running) = first else { return Ok(()) };
        while running < last && self.wait_until_run(running, Duration::ZERO)? {
            running += 1;
        }
        self.resolve_through(running - 1).map(drop)
    }

    /// Resolves the queries of the batches up to `tick`, all of which have run. Returns the last
    /// submission that does so, unless that is known to have completed.
    fn resolve_through(&self, tick: u64) -> Result<Option<SubmissionIndex>> {
        let State { unresolved, resolving, .. } = &mut *self.state.lock();
        let count = unresolved.partition_point(|&(batch, _)| batch <= tick);
        if count > 0 {
            let encoded = self.gpu.try_call("resolve timestamps", ErrorKind::Driver, |_| {
                let mut encoder = StepEncoder::new(&self.gpu, Some("gpulap: times"));
                for (_, queries) in unresolved.range(..count) {
                    queries.resolve(&mut encoder);
                    encoder.make_host_visible(queries.results());
                }
                encoder.finish().rest
            })?;
            resolving.push_back((unresolved[0].0, self.gpu.submit(encoded)?));
            unresolved.drain(..count);
        }
        Ok(resolving.iter().rfind(|&&(first, _)| first <= tick).map(|(_, index)| index.clone()))
    }
}
