//! One reading of the shader clock, between two timestamps.

use ash::prelude::VkResult;
use gpulap_spirv::clock::SlotShape;
use gpulap_trace::record::{ClockSource, ShaderClockSample};

use super::{TruncatedClock, write_sample};
use crate::Timer;
use crate::cells::Cells;
use crate::commands::{Commands, Scope};
use crate::queries::Queries;
use crate::readback::{PageRanges, Readback, reading};

/// A reading of the shader clock, and the timestamps around it.
#[derive(Clone, Copy)]
pub(crate) struct ClockReadings {
    pub before: u64,
    pub shader: u64,
    pub after: u64,
}

/// Commands that read the clocks, and the memory that receives their readings.
///
/// On a device without the shader clock, only the timestamps are read.
#[derive(Default)]
pub(crate) struct ClockSampler {
    bits: u32,
    timestamps: Queries,
    copied_timestamps: PageRanges,
    cells: Cells,
    readback: Readback,
    readings: PageRanges,
}

impl ClockSampler {
    /// Records the commands, for a family with kernels and timestamps.
    ///
    /// After an error the command buffer must not be submitted.
    pub fn record(timer: &Timer, commands: Commands<'_>, family: u32) -> VkResult<Self> {
        Self::record_with_grid(timer, commands, family, 1)
    }

    /// Like [`Self::record`], with this many workgroups reading the shader clock.
    pub fn record_with_grid(
        timer: &Timer,
        commands: Commands<'_>,
        family: u32,
        groups: u32,
    ) -> VkResult<Self> {
        let mut sampler = Self { bits: timer.timestamp_bits(family), ..Self::default() };
        sampler.record_commands(timer, commands, groups).inspect_err(|_| sampler.abandon())?;
        Ok(sampler)
    }

    fn record_commands(
        &mut self,
        timer: &Timer,
        commands: Commands<'_>,
        groups: u32,
    ) -> VkResult<()> {
        self.timestamps.reserve(commands, &timer.timestamps, 2, true)?;
        let Some(kernels) = timer.clock_kernels else {
            self.timestamps.write_timestamp(commands);
            return Ok(());
        };
        let shape = SlotShape::direct([groups, 1, 1], 1, false).unordered();
        let (_, slot) = self.cells.add(commands.gpu, &timer.device_pages, shape)?;
        commands.zero_all(&self.cells.take_dirty().collect::<Vec<_>>());
        commands.bind(kernels.read_clock);
        commands.push_handle(kernels.read_clock.input, slot.handle());
        self.timestamps.write_timestamp(commands);
        // Without a barrier, the kernel could start before the timestamp is written.
        commands.barrier(Scope::ALL, Scope::ALL);
        commands.dispatch(groups);
        self.timestamps.write_timestamp(commands);
        if timer.gpu.capabilities.reads_queries_when_idle() {
            self.copied_timestamps = self.readback.copy_queries(
                commands,
                &timer.host_pages,
                self.timestamps.ranges(),
            )?;
            commands.barrier(Scope::TRANSFERS, Scope::HOST);
        }
        self.readings = self.readback.resolve_for_host(
            commands,
            &timer.host_pages,
            kernels.resolve,
            &[slot],
        )?;
        Ok(())
    }

    /// Notes that the commands will not run.
    pub fn abandon(&self) {
        self.cells.mark_dirty();
    }

    /// Returns the timestamps with the shader clock's earliest reading, and with its latest.
    /// Returns `None` if any of the three is missing.
    pub fn readings(&self, timer: &Timer) -> Option<[ClockReadings; 2]> {
        self.with_timestamps(&self.read_timestamps(timer), timer)
    }

    fn read_timestamps(&self, timer: &Timer) -> Vec<u64> {
        self.readback.results(&timer.gpu, &self.copied_timestamps, &self.timestamps)
    }

    fn with_timestamps(&self, timestamps: &[u64], timer: &Timer) -> Option<[ClockReadings; 2]> {
        let [before, after] = timestamps.try_into().ok()?;
        let with = |shader| {
            let widened = timer.truncated_clock.map(|_| TruncatedClock::widen(shader, before));
            ClockReadings { before, shader: widened.unwrap_or(shader), after }
        };
        let ticks = reading(&self.readback.read(&self.readings), 0)?.ticks()?;
        (before != 0 && after != 0).then(|| ticks.map(with))
    }

    /// Writes the samples once the commands have run, at some time within the host's `bracket`.
    pub fn write(&self, timer: &Timer, bracket: [u64; 2]) -> Option<ClockReadings> {
        let timestamps = self.read_timestamps(timer);
        write_sample(timer, ClockSource::Command, self.bits, *timestamps.first()?, bracket);
        let [readings @ ClockReadings { before, shader, after }, _] =
            self.with_timestamps(&timestamps, timer)?;
        timer.calibration.shader_rate.lock().add(readings, bracket[1], self.bits, timer.tick_ns());
        timer.producer.sink.catalog(&ShaderClockSample {
            device: timer.index,
            shader_ticks: shader,
            before_ticks: before,
            after_ticks: after,
            bits: self.bits,
            collected_ns: bracket[1],
        });
        Some(readings)
    }
}
