//! Times a batch with events between its commands. The caller's timestamps use a kernel instead,
//! since only the host can read an event, but `gpulap record` would count the profiler's kernels.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use gpulap_cuda::ask;
use gpulap_cuda::driver::{Driver, Handle};
use gpulap_trace::record::{Families, Untimed};
use parking_lot::Mutex;

use super::commands::CudaCommands;
use super::events::{Event, Events, poll};
use super::gpu::Gpu;
use super::stream::Stream;
use crate::Result;
use crate::drivers::journal::{Journal, LoggedCommand, PendingBatch, Reading};
use crate::drivers::{Batch, Measurement, NativeCommands, NativeProfiler, downcast};

/// The ticks of the first anchor. It is large because other events may come before the anchor.
const FIRST_TICKS: u64 = 1 << 50;
/// An event on an idle stream completes within microseconds, unless all the GPU's queues are busy.
const ANCHOR_TIMEOUT: Duration = Duration::from_millis(2);

pub(super) struct Profiler {
    journal: Journal,
    gpu: Arc<Gpu>,
    events: Arc<Events>,
    /// An idle stream, on which an event reads the current time.
    clock: Stream,
    /// A reference event and its ticks. CUDA reports only the time between two events, with 24 bits
    /// of precision, so the anchor is replaced as time passes.
    anchor: Mutex<Option<(Arc<Event>, u64)>>,
}

impl NativeProfiler for Profiler {
    fn device_number(&self) -> u32 {
        self.journal.device
    }
}

impl Profiler {
    pub fn new(gpu: &Arc<Gpu>, journal: Journal) -> Result<Self> {
        let events = Events::new(gpu, true);
        let clock = Stream::new(gpu)?;
        Ok(Self { journal, gpu: Arc::clone(gpu), events, clock, anchor: Mutex::default() })
    }

    /// Computes an event's ticks from those of a known event. Both must have completed.
    fn after(&self, (known, ticks): (&Event, u64), event: &Event) -> Option<u64> {
        // SAFETY: both handles are alive.
        let milliseconds = self.gpu.call("read an event", |driver| unsafe {
            ask(|out| driver.cuEventElapsedTime(out, known.raw, event.raw))
        });
        ticks.checked_add_signed((f64::from(milliseconds.ok()?) * 1e6).round() as i64)
    }

    /// Returns the ticks of a completed event, and makes it the anchor.
    fn anchor(&self, event: &Arc<Event>) -> Option<u64> {
        let mut anchor = self.anchor.lock();
        let ticks = match &*anchor {
            Some((known, ticks)) => self.after((known, *ticks), event)?,
            None => FIRST_TICKS,
        };
        *anchor = Some((Arc::clone(event), ticks));
        Some(ticks)
    }

    fn now(&self) -> Option<u64> {
        let event = Arc::new(self.events.take().ok()?);
        // SAFETY: both handles are alive.
        let record = |driver: &Driver| unsafe { driver.cuEventRecord(event.raw, self.clock.raw) };
        self.gpu.call("read the clock", record).ok()?;
        if poll(ANCHOR_TIMEOUT, || event.has_happened()).ok()? { self.anchor(&event) } else { None }
    }
}

pub(super) struct BatchTimes {
    profiler: Arc<dyn NativeProfiler>,
    commands: Vec<Arc<dyn NativeCommands>>,
    labels: Vec<String>,
    pending: PendingBatch,
    /// The start and end events of each command that is timed.
    pairs: Vec<Option<[Arc<Event>; 2]>>,
    /// The start and end events of the whole batch.
    span: Option<[Arc<Event>; 2]>,
}

impl BatchTimes {
    /// Allocates the batch's events. Returns `None` unless the batch is profiled.
    pub fn plan(batch: &Batch<'_>) -> Result<Option<Self>> {
        let first = batch.commands.first().and_then(|it| (&**it as &dyn Any).downcast_ref());
        let Some(CudaCommands { profiler: Some(profiler), is_reusable, .. }) = first else {
            return Ok(None);
        };
        let Profiler { journal, events, .. } = downcast(&**profiler);
        let pending = journal.begin(batch.point.timeline, log(batch.commands), *is_reusable);
        let pair = |is_wanted: bool| {
            is_wanted.then(|| Ok([events.take()?, events.take()?].map(Arc::new))).transpose()
        };
        Ok(Some(Self {
            pairs: pending.choices.iter().map(|it| pair(it.is_ok())).collect::<Result<_>>()?,
            span: pair(journal.records(Families::DEVICE))?,
            profiler: Arc::clone(profiler),
            commands: batch.commands.to_vec(),
            labels: batch.labels.to_vec(),
            pending,
        }))
    }

    /// # Safety
    ///
    /// As for [`CudaCommands::issue`].
    pub unsafe fn issue(&self, driver: &Driver, stream: Handle) -> gpulap_cuda::Result<()> {
        // SAFETY: the events are alive.
        let record = |pair: &Option<[Arc<Event>; 2]>, side: usize| unsafe {
            pair.as_ref().map_or(Ok(()), |pair| driver.cuEventRecord(pair[side].raw, stream))
        };
        let lists = self.commands.iter().map(|it| downcast::<CudaCommands>(&**it));
        let steps = lists.flat_map(|list| list.log.iter().map(move |(_, calls)| (list, calls)));
        record(&self.span, 0)?;
        for ((list, calls), pair) in steps.zip(&self.pairs) {
            record(pair, 0)?;
            // SAFETY: the caller upholds this function's contract.
            unsafe { list.issue(driver, stream, &list.calls[calls.clone()]) }?;
            record(pair, 1)?;
        }
        record(&self.span, 1)
    }

    pub fn submitted(&self) {
        downcast::<Profiler>(&*self.profiler).journal.submitted(&self.pending, log(&self.commands));
    }
}

fn log(commands: &[Arc<dyn NativeCommands>]) -> impl Iterator<Item = &LoggedCommand> {
    commands.iter().flat_map(|it| &downcast::<CudaCommands>(&**it).log).map(|(logged, _)| logged)
}

impl Measurement for BatchTimes {
    fn finish(self: Box<Self>, ended: bool) -> Vec<Option<u64>> {
        let profiler = downcast::<Profiler>(&*self.profiler);
        let read = |pair: &Option<[Arc<Event>; 2]>| -> Reading {
            let [start, end] = pair.as_ref().ok_or(Untimed::Filtered)?;
            let first = if ended { profiler.anchor(start) } else { None };
            let ticks = first.and_then(|first| Some([first, profiler.after((start, first), end)?]));
            ticks.ok_or(Untimed::Unfinished)
        };
        let span = ended.then(|| read(&self.span));
        let readings: Vec<_> = self.pairs.iter().map(read).collect();
        let written = readings.iter().flatten().map(|ticks| ticks[1]).next_back();
        profiler.journal.sample_clock(|| profiler.now(), &self.pending, written);
        let commands = log(&self.commands).zip(readings);
        profiler.journal.finish(&self.pending, commands, span, &self.labels)
    }
}
