//! Our own calibration submissions. They run when a timer starts and when it stops, while the
//! program cannot use its queues.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use ash::prelude::VkResult;
use ash::vk;
use gpulap_spirv::clock::SlotShape;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::Overhead;

use super::sampler::ClockReadings;
use super::verify::Timestamps;
use super::{ClockSampler, TruncatedClock, elapsed};
use crate::cells::Cells;
use crate::commands::{Commands, Scope};
use crate::kernels::OwnKernel;
use crate::queries::Queries;
use crate::readback::Readback;
use crate::{TimedQueue, Timer};

/// A trial takes microseconds on an idle GPU, but another process may be using it.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Samples in a burst. The first are slow, and any may be disturbed.
const BURST_SAMPLES: usize = 4;

/// The time between the first two bursts, so that even a short run shows the shader clock's rate.
const BURST_DISTANCE: Duration = Duration::from_millis(3);

/// Enough workgroups to reach every compute unit, each of which may have a clock of its own.
const WIDE_GROUPS: u32 = 1024;

/// The wide trial is repeated, because a truncated clock may wrap during it.
const WIDE_TRIES: usize = 2;

/// Each cost is averaged over this many dispatches, and the fastest of several tries counts.
const COST_DISPATCHES: u32 = 16;
const COST_TRIES: usize = 3;

/// A queue that nothing else is using.
pub(crate) struct Trials<'a> {
    timer: &'a Timer,
    queue: &'a TimedQueue,
}

impl<'a> Trials<'a> {
    /// # Safety
    ///
    /// No other thread uses the queue while the result lives. It runs kernels and has timestamps.
    pub unsafe fn new(timer: &'a Timer, queue: &'a TimedQueue) -> Self {
        Self { timer, queue }
    }

    /// Reads the clocks once, to learn whether the shader clock is truncated.
    pub fn recognize_clock(&self) -> VkResult<Option<TruncatedClock>> {
        let Self { timer, queue } = *self;
        let (sampler, [_, after_ns]) =
            self.run(|c| ClockSampler::record(timer, c, queue.family))?;
        let is_software = timer.gpu.capabilities.device_type == vk::PhysicalDeviceType::CPU;
        Ok(sampler.readings(timer).and_then(|[readings, _]| {
            TruncatedClock::recognize(readings, after_ns, timer.tick_ns(), is_software)
        }))
    }

    /// Takes the first samples. The inner error says what is wrong with the shader clock.
    pub fn begin(&self) -> VkResult<Result<(), &'static str>> {
        const STOPPED: &str = "it does not advance";
        let Self { timer, queue } = *self;
        let Some(first) = self.sample_clocks()? else { return Ok(Err(STOPPED)) };
        thread::sleep(BURST_DISTANCE / 2);
        let mut wide = Vec::new();
        for _ in 0..WIDE_TRIES {
            let (sampler, _) = self.run(|commands| {
                ClockSampler::record_with_grid(timer, commands, queue.family, WIDE_GROUPS)
            })?;
            wide.extend(sampler.readings(timer));
        }
        thread::sleep(BURST_DISTANCE / 2);
        let Some(last) = self.sample_clocks()?.filter(|last| last.shader > first.shader) else {
            return Ok(Err(STOPPED));
        };
        let timestamps =
            Timestamps { bits: timer.timestamp_bits(queue.family), tick_ns: timer.tick_ns() };
        let agrees = |&middle: &ClockReadings| timestamps.agree_with([first, middle, last]);
        let is_verified = wide.iter().any(|extremes| extremes.iter().all(agrees));
        Ok(if is_verified { Ok(()) } else { Err("it disagreed with timestamps in a trial") })
    }

    /// Takes a burst of samples, and returns the complete one whose timestamps are closest
    /// together.
    pub fn sample_clocks(&self) -> VkResult<Option<ClockReadings>> {
        let Self { timer, queue } = *self;
        let mut samples = Vec::new();
        for _ in 0..BURST_SAMPLES {
            let (sampler, bracket) = self.run(|c| ClockSampler::record(timer, c, queue.family))?;
            samples.extend(sampler.write(timer, bracket));
        }
        timer.calibration.sample_driver(timer);
        let bits = timer.timestamp_bits(queue.family);
        let width = |it: &ClockReadings| elapsed([it.before, it.after], bits).unwrap_or(u64::MAX);
        Ok(samples.into_iter().min_by_key(width))
    }

    /// Measures what timing adds to a chain of empty dispatches, for the report's estimate.
    pub fn measure_overhead(&self) -> VkResult<()> {
        let timer = self.timer;
        let empty = OwnKernel::empty(&timer.gpu, &timer.push_layouts)?;
        let mask = u64::MAX >> (64 - timer.timestamp_bits(self.queue.family).min(64));
        let tick_ns = timer.tick_ns();
        let mut fastest = [f64::INFINITY; 4];
        for _ in 0..COST_TRIES {
            let (trial, _) = self.run(|commands| CostTrial::record(timer, commands, empty))?;
            let stamps = trial.marks.read(&timer.gpu);
            for (fastest, pair) in fastest.iter_mut().zip(stamps.windows(2)) {
                *fastest = fastest.min((pair[1].wrapping_sub(pair[0]) & mask) as f64 * tick_ns);
            }
        }
        let [plain, stamped, clocked, resolve] = fastest;
        let known = |ns: f64| if ns.is_finite() { ns.max(0.0) } else { 0.0 };
        let timestamp_ns = known(stamped - plain) / f64::from(COST_DISPATCHES);
        timer.producer.sink.catalog(&Overhead {
            device: timer.index,
            barrier_ns: known(plain - timestamp_ns) / f64::from(COST_DISPATCHES),
            timestamp_ns,
            shader_ns: known(clocked - plain) / f64::from(COST_DISPATCHES),
            harvest_ns: known(resolve - timestamp_ns),
        });
        Ok(())
    }

    /// Runs commands and waits for them. Returns the host times between which they ran.
    fn run<T>(&self, record: impl FnOnce(Commands<'_>) -> VkResult<T>) -> VkResult<(T, [u64; 2])> {
        let Self { timer, queue } = *self;
        let device = &timer.gpu.device;
        let fence = queue.signals.fence(&timer.gpu)?;
        let (buffer, recorded) = queue.record(&timer.gpu, record)?;
        let buffers = [*buffer];
        let before = now_ns();
        let batch = vk::SubmitInfo::default().command_buffers(&buffers);
        // SAFETY: the queue is ours for now (see `new`), and the fence is not in use.
        let ran = unsafe {
            device
                .queue_submit(queue.handle, &[batch], *fence)
                .and_then(|()| device.wait_for_fences(&[*fence], true, TIMEOUT.as_nanos() as u64))
                .map(|()| now_ns())
                .and_then(|after| device.reset_fences(&[*fence]).map(|()| after))
        };
        match ran {
            Ok(after) => Ok((recorded, [before, after])),
            Err(error) => {
                // The device may still use these, so they must not return to their pools.
                timer.trial_unfinished.store(true, Relaxed);
                std::mem::forget((fence, buffer, recorded));
                Err(error)
            }
        }
    }
}

/// Timestamps around four phases: plain dispatches, dispatches with a timestamp each and, with the
/// shader clock, instrumented dispatches and their resolve pass.
#[derive(Default)]
struct CostTrial {
    marks: Queries,
    extra_timestamps: Queries,
    cells: Cells,
    readback: Readback,
}

impl CostTrial {
    fn record(timer: &Timer, commands: Commands<'_>, empty: OwnKernel) -> VkResult<Self> {
        let mut trial = Self::default();
        let Self { marks, extra_timestamps, cells, readback } = &mut trial;
        marks.reserve(commands, &timer.timestamps, 5, true)?;
        extra_timestamps.reserve(commands, &timer.timestamps, COST_DISPATCHES, true)?;
        for _ in (0..COST_DISPATCHES).filter(|_| timer.clock_kernels.is_some()) {
            cells.add(commands.gpu, &timer.device_pages, SlotShape::direct([1; 3], 1, false))?;
        }
        commands.zero_all(&cells.take_dirty().collect::<Vec<_>>());
        let barrier = || commands.barrier(Scope::KERNELS, Scope::KERNELS);

        commands.bind(empty);
        for stamped in [false, true] {
            marks.write_timestamp(commands);
            for _ in 0..COST_DISPATCHES {
                commands.dispatch(1);
                if stamped {
                    extra_timestamps.write_timestamp(commands);
                }
                barrier();
            }
        }
        marks.write_timestamp(commands);
        if let Some(kernels) = timer.clock_kernels {
            commands.bind(kernels.read_clock);
            for slot in cells.slots() {
                commands.push_handle(kernels.read_clock.input, slot.handle());
                commands.dispatch(1);
                barrier();
            }
            marks.write_timestamp(commands);
            let resolve = readback.resolve_for_host(
                commands,
                &timer.host_pages,
                kernels.resolve,
                cells.slots(),
            );
            resolve.inspect_err(|_| cells.mark_dirty())?;
            marks.write_timestamp(commands);
        }
        Ok(trial)
    }
}
