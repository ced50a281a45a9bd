//! Times commands on the device.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use gpulap::{
    Argument, Buffer, CommandBuffer, Commands, DeviceClock, Kernel, Memory, Queue, Result,
};
use gpulap_os::cpu_time;

use crate::buffers::commands;
use crate::built_in;
use crate::runner::Watchdog;

const TIMESTAMP_BYTES: u64 = size_of::<u64>() as u64;

/// Reads the device's clock before and after some commands.
pub(crate) struct Stopwatch<'a> {
    queue: Queue,
    watchdog: Watchdog<'a>,
    clock: DeviceClock,
    ticks: Buffer,
}

/// Commands that are being recorded, of which some are timed.
pub(crate) struct Recorder<'a> {
    pub commands: Commands,
    ticks: &'a Buffer,
    spans: u64,
}

/// A finished command buffer with timed spans.
pub(crate) struct TimedCommands {
    name: String,
    commands: CommandBuffer,
    spans: usize,
    /// The number of operations in all the spans, by which their total time is divided.
    count: u32,
}

/// The time of one operation.
#[derive(Clone, Copy, Default)]
pub(crate) struct Timing {
    pub device_ns: f64,
    /// The CPU time of all the process's threads, including the driver's.
    pub cpu_ns: f64,
}

impl Recorder<'_> {
    /// Records commands between two timestamps.
    pub fn span(&mut self, record: impl FnOnce(&mut Commands) -> Result<()>) -> Result<()> {
        let tick = |number: u64| {
            self.ticks.slice(number * TIMESTAMP_BYTES..(number + 1) * TIMESTAMP_BYTES)
        };
        self.commands.barrier();
        self.commands.timestamp(&tick(2 * self.spans)?)?;
        record(&mut self.commands)?;
        self.commands.timestamp(&tick(2 * self.spans + 1)?)?;
        self.spans += 1;
        Ok(())
    }
}

impl<'a> Stopwatch<'a> {
    /// Creates a stopwatch that can time `max_spans` spans in one command buffer.
    pub fn new(queue: &Queue, watchdog: Watchdog<'a>, max_spans: u32) -> Result<Self> {
        let device = queue.device();
        let lacking = || error!(Unsupported, "{} has no timestamps to measure with", device.name());
        let clock = device.capabilities().clock.ok_or_else(lacking)?;
        let ticks =
            device.buffer_in(Memory::Readback, 2 * TIMESTAMP_BYTES * u64::from(max_spans))?;
        Ok(Self { queue: queue.clone(), watchdog, clock, ticks })
    }

    /// Records a command buffer. `name` is for errors, and `count` is its number of operations.
    pub fn record(
        &self,
        name: &str,
        count: u32,
        record: impl FnOnce(&mut Recorder<'_>) -> Result<()>,
    ) -> Result<TimedCommands> {
        let mut recorder =
            Recorder { commands: commands(&self.queue), ticks: &self.ticks, spans: 0 };
        record(&mut recorder)?;
        let Recorder { commands, spans, .. } = recorder;
        Ok(TimedCommands {
            name: name.into(),
            commands: commands.finish(),
            spans: spans as usize,
            count,
        })
    }

    pub fn run(&self, timed: &TimedCommands) -> Result<Timing> {
        let began = cpu_time();
        self.watchdog.wait(
            &self.queue,
            &self.queue.execute(&timed.commands, &[]).submit()?,
            &timed.name,
        )?;
        let cpu_ns = cpu_time().saturating_sub(began).as_nanos() as f64;
        let ticks = self.ticks.map::<u64>()?;
        let spans =
            ticks.chunks(2).take(timed.spans).map(|pair| self.clock.elapsed_ns(pair[0], pair[1]));
        let device_ns: f64 = spans.sum();
        Ok(Timing {
            device_ns: device_ns / f64::from(timed.count),
            cpu_ns: cpu_ns / f64::from(timed.count),
        })
    }

    /// Measures what two timestamps add to a span, by comparing one empty dispatch with many.
    pub fn overhead_ns(&self) -> Result<f64> {
        const MANY: NonZeroU32 = NonZeroU32::new(16).unwrap();
        let kernel = built_in::empty(self.queue.device())?;
        let each_ns = |count: NonZeroU32| {
            self.fastest_ns(&self.record(kernel.name(), count.get(), |recorder| {
                recorder.commands.set_batch(count);
                recorder.span(|commands| commands.dispatch(&kernel, 1, &[], &()))
            })?)
        };
        let many = f64::from(MANY.get());
        Ok(((each_ns(NonZeroU32::MIN)? - each_ns(MANY)?) * many / (many - 1.0)).max(0.0))
    }

    /// Keeps the device busy for this long, which raises its clocks.
    pub fn keep_busy(&self, duration: Duration) -> Result<()> {
        const GRID: [u32; 3] = [1 << 15, 32, 1];
        let kernel = built_in::empty(self.queue.device())?;
        let timed = self.record(kernel.name(), 1, |recorder| {
            recorder.span(|commands| commands.dispatch(&kernel, GRID, &[], &()))
        })?;
        let began = Instant::now();
        while began.elapsed() < duration {
            self.run(&timed)?;
        }
        Ok(())
    }

    /// Returns the fastest of a few runs.
    pub fn fastest_ns(&self, timed: &TimedCommands) -> Result<f64> {
        fastest_of_few(|| Ok(self.run(timed)?.device_ns))
    }
}

/// Takes fewer runs if they are slow, but never the first alone: a driver may compile during it.
fn fastest_of_few(mut run_ns: impl FnMut() -> Result<f64>) -> Result<f64> {
    const LATER_RUNS: usize = 4;
    const TIME_LIMIT: Duration = Duration::from_millis(50);
    let mut fastest = run_ns()?;
    let began = Instant::now();
    for _ in (0..LATER_RUNS).take_while(|&run| run == 0 || began.elapsed() < TIME_LIMIT) {
        fastest = fastest.min(run_ns()?);
    }
    Ok(fastest)
}

/// Returns the shortest of a few times of one dispatch, which must be known to end.
pub fn fastest_dispatch_ns(
    queue: &Queue,
    kernel: &Kernel,
    workgroups: u32,
    arguments: &[&dyn Argument],
    constants: &[u8],
) -> Result<f64> {
    let stopwatch = Stopwatch::new(queue, Watchdog::for_built_ins(), 1)?;
    stopwatch.fastest_ns(&stopwatch.record(kernel.name(), 1, |recorder| {
        recorder.span(|commands| commands.dispatch(kernel, workgroups, arguments, constants))
    })?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_first_run_is_not_the_result() {
        let mut is_compiled = false;
        let fastest = fastest_of_few(|| {
            if std::mem::replace(&mut is_compiled, true) {
                return Ok(1e3);
            }
            std::thread::sleep(Duration::from_millis(60));
            Ok(60e6)
        });
        assert_eq!(fastest.unwrap(), 1e3);
    }
}
