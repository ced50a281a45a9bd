//! Picks the batch, warms up, and times the variants that are right in turns.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use gpulap::{DeviceKind, Error, Result};
use gpulap_stats::race::{Budget, Track, race};

use super::batches::Batches;
use super::schedule::{Changes, Schedule};
use super::variables::Variables;
use super::{Benchmark, Stage};
use crate::api::Api;
use crate::bandwidth::Evictor;
use crate::check::Judge;
use crate::inputs::Inputs;
use crate::runner::Runner;
use crate::stopwatch::{Lap, Stopwatch};
use crate::variant::{Fitted, Role};
use crate::{Mode, Report, Times, Variant, bandwidth, built_in};

const STEP: &str = "while it was timed";

/// A sample of the quickest variant should last this long.
const SAMPLE_NS: f64 = 2e6;

/// One of the slowest should last no longer than this.
const LONGEST_SAMPLE_NS: f64 = 50e6;

/// On NVIDIA's Vulkan driver, equal recordings differ by up to 0.12 µs a dispatch, by where in
/// memory they lie. So variants are recorded anew for each batch, which turns that from one
/// variant's luck into noise, and a sample is the mean of this many shorter batches on average. A
/// fixed number would keep step with the driver's reuse of that memory.
const RECORDINGS_PER_SAMPLE: u32 = 4;

const LARGEST_CHOSEN_BATCH: u32 = 4096;

/// Lets an idle device raise its clocks.
const WARM_UP: Duration = Duration::from_millis(100);

/// A GPU that has been idle for seconds, as it is while kernels compile, takes this long to do so.
const LONG_WARM_UP: Duration = Duration::from_millis(600);
const LONG_IDLE: Duration = Duration::from_secs(1);

/// If its times still fall while they are measured, they are measured anew, this often at most.
const MAX_RESTARTS: usize = 2;

const MAX_TIME_PER_VARIANT: Duration = Duration::from_millis(1500);

/// The device, as a race sees it.
struct Circuit<'a> {
    sample: &'a dyn Fn(usize) -> Result<Lap>,
    laps: Vec<Vec<Lap>>,
    began: Instant,
    on_lap: &'a mut dyn FnMut(Duration),
}

impl Track for Circuit<'_> {
    type Error = Error;

    fn lap(&mut self, variant: usize) -> Result<f64> {
        let lap = (self.sample)(variant)?;
        self.laps[variant].push(lap);
        (self.on_lap)(self.began.elapsed());
        Ok(lap.device_ns)
    }

    fn now(&self) -> Duration {
        self.began.elapsed()
    }
}

/// A variant that is timed.
struct Entrant<'a> {
    position: usize,
    fitted: &'a Fitted,
    variables: Variables,
}

impl Benchmark<'_> {
    /// The times of each variant that has passed the checks. `variables` has every variant's.
    pub(super) fn time(
        &self,
        judge: &mut Judge<'_>,
        variables: Vec<Variables>,
        report: &mut Report,
        progress: &mut dyn FnMut(Stage, f64),
    ) -> Result<Vec<Option<Times>>> {
        let queue = judge.runner.buffers.queue.clone();
        let mut times = vec![None; self.variants.len()];
        let mut entrants = Vec::new();
        for (position, mut variables) in variables.into_iter().enumerate() {
            if judge.is_standing(position) {
                variables.keep_changed(&queue)?;
                entrants.push(Entrant { position, fitted: &self.variants[position].0, variables });
            }
        }
        if entrants.is_empty() {
            return Ok(times);
        }
        progress(Stage::WarmingUp, 0.0);
        let most_spans = self.batch.map_or(LARGEST_CHOSEN_BATCH, NonZeroU32::get);
        let stopwatch = Stopwatch::new(&queue, judge.runner.watchdog, most_spans)?;
        let inputs = judge.timed_inputs().clone();
        let changes = self.changes(judge, &entrants)?;
        if self.created.elapsed() > LONG_IDLE
            && self.device.capabilities().kind != DeviceKind::Software
        {
            stopwatch.keep_busy(LONG_WARM_UP)?;
        }
        let mut wanted = match (self.batch, self.mode) {
            (Some(batch), _) => batch,
            (None, Mode::Cold) => NonZeroU32::MIN,
            (None, _) => choose_batch(&mut judge.runner, &stopwatch, &inputs, &changes, &entrants)?,
        };
        let mut recordings = Api::of_device(self.device).has_command_buffer_bias().then_some(1);
        if let Some(recordings) = recordings.as_mut().filter(|_| self.batch.is_none())
            && let Some(shorter) = NonZeroU32::new(wanted.get() / RECORDINGS_PER_SAMPLE)
        {
            (wanted, *recordings) = (shorter, RECORDINGS_PER_SAMPLE);
        }

        let buffers = &mut judge.runner.buffers;
        let schedule = self.schedule(buffers, &changes, wanted);
        buffers.multiply(&schedule.copies, &inputs)?;
        let originals = buffers.originals(&changes.ranges)?;
        let evictor = (self.mode != Mode::Batch)
            .then(|| Evictor::new(&queue, self.cache_bytes))
            .transpose()?;
        let batches = Batches {
            stopwatch: &stopwatch,
            schedule: &schedule,
            inputs: &inputs,
            originals: &originals,
            evictor: evictor.as_ref(),
        };

        let laps = self.race(judge, &batches, &entrants, recordings, progress)?;
        // Only now are the device's clocks those of the samples. A cold dispatch pays for its start.
        let overhead_ns = if self.mode == Mode::Cold { 0.0 } else { stopwatch.overhead_ns()? };
        for (entrant, laps) in entrants.iter().zip(laps) {
            let samples = laps.iter().map(|lap| batches.corrected(lap.device_ns, overhead_ns));
            let cpu_ns = Vec::from_iter(laps.iter().map(|lap| lap.cpu_ns));
            times[entrant.position] = Times::new(samples.collect(), &cpu_ns);
        }
        report.batch = schedule.batch;
        report.copies = schedule.most_copies();
        report.warnings.extend(schedule.warning.clone());
        let empty = Variant::new("an empty kernel", built_in::empty(self.device)?, [1; 3]);
        let timed = batches.record(
            &judge.runner.buffers,
            &Fitted::new(empty, Vec::new()),
            &Variables::default(),
        )?;
        report.empty_ns = Some(batches.corrected(stopwatch.quickest_ns(&timed)?, overhead_ns));
        if self.measures_bandwidth {
            report.copy_bytes_per_second =
                Some(bandwidth::measure(&queue, &stopwatch, self.cache_bytes)?);
        }
        if judge.checks_after_timing() {
            self.check_timed_outputs(judge, &batches, &entrants)?;
        }
        Ok(times)
    }

    fn changes(&self, judge: &Judge<'_>, entrants: &[Entrant<'_>]) -> Result<Changes> {
        let ranges = judge.changed_ranges()?;
        let memories = self.workload.captured.iter().flat_map(|captured| &captured.manifest.memory);
        let mut variables = memories.zip(&ranges).filter(|(memory, _)| memory.global.is_some());
        Ok(Changes {
            are_read: entrants.iter().any(|entrant| self.may_read(entrant.fitted, &ranges)),
            include_variables: variables.any(|(_, range)| range.is_some())
                || entrants.iter().any(|entrant| !entrant.variables.is_empty()),
            ranges,
        })
    }

    /// Each entrant's samples. Each is of so many fresh `recordings`, or else of one that is kept.
    fn race(
        &self,
        judge: &Judge<'_>,
        batches: &Batches<'_>,
        entrants: &[Entrant<'_>],
        recordings: Option<u32>,
        progress: &mut dyn FnMut(Stage, f64),
    ) -> Result<Vec<Vec<Lap>>> {
        let record =
            |it: &Entrant<'_>| batches.record(&judge.runner.buffers, it.fitted, &it.variables);
        let kept = entrants
            .iter()
            .filter(|_| recordings.is_none())
            .map(record)
            .collect::<Result<Vec<_>>>()?;
        let sample = |number: usize| {
            let entrant = &entrants[number];
            judge.runner.watchdog.attempt(entrant.fitted, STEP, || {
                let Some(recordings) = recordings else {
                    return batches.stopwatch.lap(&kept[number]);
                };
                let recordings = fastrand::u32(recordings.div_ceil(2)..=recordings * 3 / 2);
                let mut mean = Lap::default();
                for _ in 0..recordings {
                    let lap = batches.stopwatch.lap(&record(entrant)?)?;
                    mean.device_ns += lap.device_ns / f64::from(recordings);
                    mean.cpu_ns += lap.cpu_ns / f64::from(recordings);
                }
                Ok(mean)
            })
        };
        let mut run = |stage, budget: Budget| {
            let mut circuit = Circuit {
                sample: &sample,
                laps: vec![Vec::new(); entrants.len()],
                began: Instant::now(),
                on_lap: &mut |elapsed| {
                    progress(stage, elapsed.div_duration_f64(budget.most.max(budget.least)))
                },
            };
            race(&mut circuit, entrants.len(), budget, &mut fastrand::Rng::new())
                .map(|_| circuit.laps)
        };
        run(Stage::WarmingUp, Budget { least: WARM_UP, most: WARM_UP })?;
        let most = self.max_time.unwrap_or(MAX_TIME_PER_VARIANT * entrants.len() as u32);
        let least = self.max_time.map_or(self.min_time, |most| most.min(self.min_time));
        let has_fallen = |laps: &Vec<Lap>| {
            let samples = Vec::from_iter(laps.iter().map(|lap| lap.device_ns));
            gpulap_stats::drift(&samples).is_some_and(|drift| drift < 0.0)
        };
        let mut laps = run(Stage::Timing, Budget { least, most })?;
        for _ in 0..MAX_RESTARTS {
            if laps.iter().all(has_fallen) {
                laps = run(Stage::Timing, Budget { least, most })?;
            }
        }
        Ok(laps)
    }

    /// Runs one more batch of each variant, and compares what its first and last dispatch leave.
    fn check_timed_outputs(
        &self,
        judge: &mut Judge<'_>,
        batches: &Batches<'_>,
        entrants: &[Entrant<'_>],
    ) -> Result<()> {
        let last = batches.schedule.spans().last().map_or(0, |length| u64::from(length) - 1);
        let related = entrants.iter().filter(|it| self.variants[it.position].1 != Role::Unrelated);
        for &Entrant { position, fitted, ref variables } in related {
            let runner = &mut judge.runner;
            // A comparison may have run the baseline on other inputs.
            entrants.iter().for_each(|entrant| runner.buffers.forget_written(entrant.fitted));
            runner.buffers.load(batches.inputs)?;
            let timed = batches.record(&runner.buffers, fitted, variables)?;
            runner.watchdog.attempt(fitted, STEP, || batches.stopwatch.lap(&timed))?;
            runner.buffers.forget_written(fitted);
            let mut left = vec![runner.buffers.read(fitted, batches.inputs, last)?];
            if batches.schedule.most_copies() > 1 {
                left.push(runner.buffers.read(fitted, batches.inputs, 0)?);
            }
            for outputs in left {
                // A baseline whose result depends on its addresses says nothing about the others.
                if !judge.check_after_timing(position, &outputs)? && position == 0 {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

/// One batch for all, from what one dispatch of each takes.
fn choose_batch(
    runner: &mut Runner<'_>,
    stopwatch: &Stopwatch<'_>,
    inputs: &Inputs,
    changes: &Changes,
    entrants: &[Entrant<'_>],
) -> Result<NonZeroU32> {
    let (buffers, watchdog) = (&mut runner.buffers, runner.watchdog);
    buffers.load(inputs)?;
    let (schedule, originals) =
        (&Schedule::plain(1, inputs.memories.len()), &buffers.originals(&changes.ranges)?);
    let batches = Batches { stopwatch, schedule, inputs, originals, evictor: None };
    let overhead_ns = stopwatch.overhead_ns()?;
    let mut each_ns = Vec::new();
    for Entrant { fitted, variables, .. } in entrants {
        let timed = batches.record(buffers, fitted, variables)?;
        let alone_ns = watchdog.attempt(fitted, STEP, || stopwatch.quickest_ns(&timed))?;
        each_ns.push(batches.corrected(alone_ns, overhead_ns));
        buffers.forget_written(fitted);
    }
    let batch_for = |ns: f64, each_ns: f64| {
        let batch = (ns / each_ns.max(1.0)).clamp(1.0, LARGEST_CHOSEN_BATCH.into());
        NonZeroU32::new(1 << batch.log2().round() as u32).unwrap_or(NonZeroU32::MIN)
    };
    let quickest = each_ns.iter().copied().fold(f64::INFINITY, f64::min);
    let slowest = each_ns.iter().copied().fold(0.0, f64::max);
    Ok(batch_for(SAMPLE_NS, quickest).min(batch_for(LONGEST_SAMPLE_NS, slowest)))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use gpulap::Device;

    use crate::{Benchmark, Variant, Workload, built_in};

    #[test]
    fn no_rival_keeps_a_recording_of_its_own() {
        let objects_after = |rivals| {
            let (device, workload) = (Device::open("vulkan").unwrap(), Workload::new());
            let variant = || Variant::new("empty", built_in::empty(&device).unwrap(), [1; 3]);
            let mut benchmark = Benchmark::new(&device, &workload, variant()).unwrap();
            (0..rivals).for_each(|_| _ = benchmark.against(variant()).unwrap());
            benchmark.batch(1.try_into().unwrap()).max_time(Duration::ZERO).measure().unwrap();
            device.statistics().driver_objects
        };
        assert_eq!(objects_after(1), objects_after(8));
    }
}
