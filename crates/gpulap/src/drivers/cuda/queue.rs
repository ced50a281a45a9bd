//! A hardware queue: submits batches to its stream, and reports when they have ended.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use gpulap_cuda::driver::Driver;
use gpulap_cuda::nvtx;
use parking_lot::Mutex;

use super::commands::{CudaCommands, label};
use super::events::{Event, Events, poll};
use super::gpu::Gpu;
use super::graph::Patch;
use super::profile::BatchTimes;
use super::stream::Stream;
use crate::Result;
use crate::drivers::{Batch, downcast};

#[derive(Default)]
struct Progress {
    reached: u64,
    /// The end event of each later batch. They are shared so that no lock is held in the driver.
    pending: VecDeque<Arc<Event>>,
}

pub(super) struct HardwareQueue {
    pub stream: Stream,
    pub events: Arc<Events>,
    progress: Mutex<Progress>,
}

impl HardwareQueue {
    pub fn new(gpu: &Arc<Gpu>, stream: Stream) -> Self {
        Self { stream, events: Events::new(gpu, false), progress: Mutex::default() }
    }

    /// Returns a tick's event, or `None` if the tick is known to have been reached.
    fn event(&self, tick: u64) -> Option<Arc<Event>> {
        let Progress { reached, pending } = &*self.progress.lock();
        pending.get(tick.checked_sub(reached + 1)? as usize).cloned()
    }

    /// # Safety
    ///
    /// As for [`NativeDevice::submit`](crate::drivers::NativeDevice::submit).
    pub unsafe fn submit(
        &self,
        gpu: &Gpu,
        queues: &[Self],
        batch: &Batch<'_>,
    ) -> Result<Option<BatchTimes>> {
        let end = self.events.take()?;
        let stream = self.stream.raw;
        let times = BatchTimes::plan(batch)?;
        let tool = nvtx::tool();
        tool.inspect(|tool| batch.labels.iter().for_each(|text| tool.push(&label(text))));
        // SAFETY: the caller promises the batch, and the events are alive.
        let submitted = gpu.call("submit commands", |driver| unsafe {
            let mut waits = batch.waits.iter().filter_map(|it| queues[it.timeline].event(it.tick));
            let outcome = waits
                .try_for_each(|event| driver.cuStreamWaitEvent(stream, event.raw, 0))
                .and_then(|()| self.issue(driver, batch, times.as_ref()))
                .and_then(|()| driver.cuEventRecord(end.raw, stream));
            // The runtime releases a rejected batch's buffers, and part of it may have started.
            outcome.inspect_err(|_| _ = driver.cuStreamSynchronize(stream))
        });
        tool.inspect(|tool| batch.labels.iter().for_each(|_| tool.pop()));
        submitted?;
        self.progress.lock().pending.push_back(Arc::new(end));
        Ok(times.inspect(BatchTimes::submitted))
    }

    /// # Safety
    ///
    /// As for [`Self::submit`], and the context is current.
    unsafe fn issue(
        &self,
        driver: &Driver,
        batch: &Batch<'_>,
        times: Option<&BatchTimes>,
    ) -> gpulap_cuda::Result<()> {
        let stream = self.stream.raw;
        // SAFETY: the caller upholds the contract. A graph is launched only on this queue.
        unsafe {
            if let Some(times) = times {
                return times.issue(driver, stream);
            }
            batch.commands.iter().try_for_each(|commands| {
                if let Some(patch) = (&**commands as &dyn Any).downcast_ref::<Patch>() {
                    return patch.apply(driver);
                }
                let commands = downcast::<CudaCommands>(&**commands);
                let range = commands.name.as_ref().zip(nvtx::tool());
                range.inspect(|(name, tool)| tool.push(name));
                let outcome = match &commands.graph {
                    Some(graph) => driver.cuGraphLaunch(graph.executable, stream),
                    None => commands.issue(driver, stream, &commands.calls),
                };
                range.inspect(|(_, tool)| tool.pop());
                outcome
            })
        }
    }

    pub fn reached(&self) -> Result<u64> {
        let progress = self.progress.lock();
        let mut reached = progress.reached;
        let mut most = progress.reached + progress.pending.len() as u64;
        drop(progress);
        // Batches end in order, so bisect. Try the last first, since all have usually ended.
        let mut tick = most;
        while reached < most {
            if self.has_reached(tick)? {
                reached = tick
            } else {
                most = tick - 1
            }
            tick = (reached + most).div_ceil(2);
        }
        Ok(reached)
    }

    pub fn wait(&self, tick: u64, timeout: Duration) -> Result<bool> {
        poll(timeout, || self.has_reached(tick))
    }

    fn has_reached(&self, tick: u64) -> Result<bool> {
        if !self.event(tick).map_or(Ok(true), |event| event.has_happened())? {
            return Ok(false);
        }
        let Progress { reached, pending } = &mut *self.progress.lock();
        while *reached < tick && pending.pop_front().is_some() {
            *reached += 1;
        }
        Ok(true)
    }
}
