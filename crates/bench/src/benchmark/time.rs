//! Picks the batch size, warms up, and times the correct variants in interleaved rounds.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use gpulap::{DeviceKind, Error, Result};
use gpulap_stats::compare::{Sampler, TimeBudget, sample_interleaved};

use super::batches::Batches;
use super::schedule::{Changes, Schedule};
use super::variables::Variables;
use super::{Benchmark, Stage};
use crate::api::Api;
use crate::bandwidth::Evictor;
use crate::check::Checker;
use crate::inputs::Inputs;
use crate::runner::Runner;
use crate::stopwatch::{Stopwatch, Timing};
use crate::variant::{Fitted, Role};
use crate::{Mode, Report, Times, Variant, bandwidth, built_in};

const STEP: &str = "while it was timed";

/// A sample of the fastest variant should last this long.
const SAMPLE_NS: f64 = 2e6;

/// A sample of the slowest variant should last no longer than this.
const LONGEST_SAMPLE_NS: f64 = 50e6;

/// Where command buffers [have a bias](Api::has_command_buffer_bias), each batch is recorded anew,
/// which turns the bias into noise. A sample is then the mean of this many shorter batches on
/// average. A fixed number would keep step with the driver's reuse of its memory.
const BATCHES_PER_SAMPLE: u32 = 4;

const LARGEST_CHOSEN_BATCH: u32 = 4096;

/// The warm-up lets an idle device raise its clocks.
const WARM_UP: Duration = Duration::from_millis(100);

/// A GPU that has been idle for seconds, as it is while kernels compile, needs a longer warm-up.
const LONG_WARM_UP: Duration = Duration::from_millis(600);
const LONG_IDLE: Duration = Duration::from_secs(1);

/// If all times are still falling, sampling starts over, at most this often.
const MAX_RESTARTS: usize = 2;

const MAX_TIME_PER_VARIANT: Duration = Duration::from_millis(1500);

/// Takes samples on the device, and keeps their CPU times too.
struct DeviceSampler<'a> {
    sample: &'a dyn Fn(usize) -> Result<Timing>,
    timings: Vec<Vec<Timing>>,
    began: Instant,
    on_sample: &'a mut dyn FnMut(Duration),
}

impl Sampler for DeviceSampler<'_> {
    type Error = Error;

    fn sample(&mut self, variant: usize) -> Result<f64> {
        let timing = (self.sample)(variant)?;
        self.timings[variant].push(timing);
        (self.on_sample)(self.began.elapsed());
        Ok(timing.device_ns)
    }

    fn now(&self) -> Duration {
        self.began.elapsed()
    }
}

/// A variant that is timed.
struct TimedVariant<'a> {
    position: usize,
    fitted: &'a Fitted,
    variables: Variables,
}

impl Benchmark<'_> {
    /// Times each variant that has passed the checks. `variables` has an entry for every variant.
    pub(super) fn time(
        &self,
        checker: &mut Checker<'_>,
        variables: Vec<Variables>,
        report: &mut Report,
        progress: &mut dyn FnMut(Stage, f64),
    ) -> Result<Vec<Option<Times>>> {
        let queue = checker.runner.buffers.queue.clone();
        let mut times = vec![None; self.variants.len()];
        let mut variants = Vec::new();
        for (position, mut variables) in variables.into_iter().enumerate() {
            if checker.has_passed(position) {
                variables.keep_changed(&queue)?;
                variants.push(TimedVariant {
                    position,
                    fitted: &self.variants[position].0,
                    variables,
                });
            }
        }
        if variants.is_empty() {
            return Ok(times);
        }
        progress(Stage::WarmingUp, 0.0);
        let max_spans = self.batch.map_or(LARGEST_CHOSEN_BATCH, NonZeroU32::get);
        let stopwatch = Stopwatch::new(&queue, checker.runner.watchdog, max_spans)?;
        let inputs = checker.timed_inputs().clone();
        let changes = self.changes(checker, &variants)?;
        if self.created.elapsed() > LONG_IDLE
            && self.device.capabilities().kind != DeviceKind::Software
        {
            stopwatch.keep_busy(LONG_WARM_UP)?;
        }
        let mut wanted = match (self.batch, self.mode) {
            (Some(batch), _) => batch,
            (None, Mode::Cold) => NonZeroU32::MIN,
            (None, _) => {
                choose_batch(&mut checker.runner, &stopwatch, &inputs, &changes, &variants)?
            }
        };
        let mut fresh_batches = Api::of_device(self.device).has_command_buffer_bias().then_some(1);
        if fresh_batches.is_some()
            && self.batch.is_none()
            && let Some(shorter) = NonZeroU32::new(wanted.get() / BATCHES_PER_SAMPLE)
        {
            wanted = shorter;
            fresh_batches = Some(BATCHES_PER_SAMPLE);
        }

        let buffers = &mut checker.runner.buffers;
        let schedule = self.schedule(buffers, &changes, wanted);
        buffers.multiply(&schedule.copies, &inputs)?;
        let originals = buffers.originals(&changes.ranges)?;
        let is_cold = self.mode != Mode::Batch;
        let evictor = if is_cold { Some(Evictor::new(&queue, self.cache_bytes)?) } else { None };
        let batches = Batches {
            stopwatch: &stopwatch,
            schedule: &schedule,
            inputs: &inputs,
            originals: &originals,
            evictor: evictor.as_ref(),
        };

        let timings = self.sample(checker, &batches, &variants, fresh_batches, progress)?;
        // The overhead is measured now, at the samples' clock speed. Mode `cold` includes it.
        let overhead_ns = if self.mode == Mode::Cold { 0.0 } else { stopwatch.overhead_ns()? };
        for (variant, timings) in variants.iter().zip(timings) {
            let samples =
                timings.iter().map(|timing| batches.corrected(timing.device_ns, overhead_ns));
            let cpu_ns: Vec<_> = timings.iter().map(|timing| timing.cpu_ns).collect();
            times[variant.position] = Times::new(samples.collect(), &cpu_ns);
        }
        report.batch = schedule.batch;
        report.copies = schedule.max_copies();
        report.warnings.extend(schedule.warning.clone());
        let empty = Variant::new("an empty kernel", built_in::empty(self.device)?, [1; 3]);
        let timed = batches.record(
            &checker.runner.buffers,
            &Fitted::new(empty, Vec::new(), Default::default()),
            &Variables::default(),
        )?;
        report.empty_ns = Some(batches.corrected(stopwatch.fastest_ns(&timed)?, overhead_ns));
        if self.measures_bandwidth {
            report.copy_bytes_per_second =
                Some(bandwidth::measure(&queue, &stopwatch, self.cache_bytes)?);
        }
        if checker.checks_after_timing() {
            self.check_timed_outputs(checker, &batches, &variants)?;
        }
        Ok(times)
    }

    fn changes(&self, checker: &Checker<'_>, variants: &[TimedVariant<'_>]) -> Result<Changes> {
        let ranges = checker.changed_ranges()?;
        let memories = self.workload.captured.iter().flat_map(|captured| &captured.manifest.memory);
        let mut variables = memories.zip(&ranges).filter(|(memory, _)| memory.global.is_some());
        Ok(Changes {
            are_read: variants.iter().any(|variant| self.may_read(variant.fitted, &ranges)),
            include_variables: variables.any(|(_, range)| range.is_some())
                || variants.iter().any(|variant| !variant.variables.is_empty()),
            ranges,
        })
    }

    /// Returns each variant's samples. A sample is the mean of about `fresh_batches` newly recorded
    /// batches, or else one run of a command buffer that is reused.
    fn sample(
        &self,
        checker: &Checker<'_>,
        batches: &Batches<'_>,
        variants: &[TimedVariant<'_>],
        fresh_batches: Option<u32>,
        progress: &mut dyn FnMut(Stage, f64),
    ) -> Result<Vec<Vec<Timing>>> {
        let record = |it: &TimedVariant<'_>| {
            batches.record(&checker.runner.buffers, it.fitted, &it.variables)
        };
        let kept = variants
            .iter()
            .filter(|_| fresh_batches.is_none())
            .map(record)
            .collect::<Result<Vec<_>>>()?;
        let sample = |number: usize| {
            let variant = &variants[number];
            checker.runner.watchdog.attempt(variant.fitted, STEP, || {
                let Some(fresh_batches) = fresh_batches else {
                    return batches.stopwatch.run(&kept[number]);
                };
                let fresh_batches =
                    fastrand::u32(fresh_batches.div_ceil(2)..=fresh_batches * 3 / 2);
                let mut mean = Timing::default();
                for _ in 0..fresh_batches {
                    let timing = batches.stopwatch.run(&record(variant)?)?;
                    mean.device_ns += timing.device_ns / f64::from(fresh_batches);
                    mean.cpu_ns += timing.cpu_ns / f64::from(fresh_batches);
                }
                Ok(mean)
            })
        };
        let mut run = |stage, budget: TimeBudget| {
            let mut sampler = DeviceSampler {
                sample: &sample,
                timings: vec![Vec::new(); variants.len()],
                began: Instant::now(),
                on_sample: &mut |elapsed| {
                    progress(stage, elapsed.div_duration_f64(budget.max.max(budget.min)))
                },
            };
            sample_interleaved(&mut sampler, variants.len(), budget, &mut fastrand::Rng::new())
                .map(|_| sampler.timings)
        };
        run(Stage::WarmingUp, TimeBudget { min: WARM_UP, max: WARM_UP })?;
        let max = self.max_time.unwrap_or(MAX_TIME_PER_VARIANT * variants.len() as u32);
        let min = self.max_time.map_or(self.min_time, |max| max.min(self.min_time));
        let has_fallen = |timings: &Vec<Timing>| {
            let samples: Vec<_> = timings.iter().map(|timing| timing.device_ns).collect();
            gpulap_stats::drift(&samples).is_some_and(|drift| drift < 0.0)
        };
        let mut timings = run(Stage::Timing, TimeBudget { min, max })?;
        for _ in 0..MAX_RESTARTS {
            if timings.iter().all(has_fallen) {
                timings = run(Stage::Timing, TimeBudget { min, max })?;
            }
        }
        Ok(timings)
    }

    /// Runs one more batch of each variant, and compares what its first and last dispatch leave.
    fn check_timed_outputs(
        &self,
        checker: &mut Checker<'_>,
        batches: &Batches<'_>,
        variants: &[TimedVariant<'_>],
    ) -> Result<()> {
        let last = batches.schedule.spans().last().map_or(0, |length| u64::from(length) - 1);
        let related = variants.iter().filter(|it| self.variants[it.position].1 != Role::Unrelated);
        for &TimedVariant { position, fitted, ref variables } in related {
            let runner = &mut checker.runner;
            // A comparison may have run the baseline on other inputs.
            variants.iter().for_each(|variant| runner.buffers.forget_written(variant.fitted));
            runner.buffers.load(batches.inputs)?;
            let timed = batches.record(&runner.buffers, fitted, variables)?;
            runner.watchdog.attempt(fitted, STEP, || batches.stopwatch.run(&timed))?;
            runner.buffers.forget_written(fitted);
            let mut left = vec![runner.buffers.read(fitted, batches.inputs, last)?];
            if batches.schedule.max_copies() > 1 {
                left.push(runner.buffers.read(fitted, batches.inputs, 0)?);
            }
            for outputs in left {
                // A baseline whose result depends on its addresses says nothing about the others.
                if !checker.check_after_timing(position, &outputs)? && position == 0 {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

/// Chooses one batch size for all variants, from the time of a single dispatch of each.
fn choose_batch(
    runner: &mut Runner<'_>,
    stopwatch: &Stopwatch<'_>,
    inputs: &Inputs,
    changes: &Changes,
    variants: &[TimedVariant<'_>],
) -> Result<NonZeroU32> {
    let buffers = &mut runner.buffers;
    let watchdog = runner.watchdog;
    buffers.load(inputs)?;
    let schedule = &Schedule::plain(1, inputs.memories.len());
    let originals = &buffers.originals(&changes.ranges)?;
    let batches = Batches { stopwatch, schedule, inputs, originals, evictor: None };
    let overhead_ns = stopwatch.overhead_ns()?;
    let mut each_ns = Vec::new();
    for TimedVariant { fitted, variables, .. } in variants {
        let timed = batches.record(buffers, fitted, variables)?;
        let alone_ns = watchdog.attempt(fitted, STEP, || stopwatch.fastest_ns(&timed))?;
        each_ns.push(batches.corrected(alone_ns, overhead_ns));
        buffers.forget_written(fitted);
    }
    let batch_for = |ns: f64, each_ns: f64| {
        let batch = (ns / each_ns.max(1.0)).clamp(1.0, LARGEST_CHOSEN_BATCH.into());
        NonZeroU32::new(1 << batch.log2().round() as u32).unwrap_or(NonZeroU32::MIN)
    };
    let fastest = each_ns.iter().copied().fold(f64::INFINITY, f64::min);
    let slowest = each_ns.iter().copied().fold(0.0, f64::max);
    Ok(batch_for(SAMPLE_NS, fastest).min(batch_for(LONGEST_SAMPLE_NS, slowest)))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use gpulap::Device;

    use crate::{Benchmark, Variant, Workload, built_in};

    #[test]
    fn no_variant_keeps_a_command_buffer_of_its_own() {
        let objects_after = |candidates| {
            let device = Device::open("vulkan").unwrap();
            let workload = Workload::new();
            let variant = || Variant::new("empty", built_in::empty(&device).unwrap(), [1; 3]);
            let mut benchmark = Benchmark::new(&device, &workload, variant()).unwrap();
            (0..candidates).for_each(|_| _ = benchmark.against(variant()).unwrap());
            benchmark.batch(1.try_into().unwrap()).max_time(Duration::ZERO).measure().unwrap();
            device.statistics().driver_objects
        };
        assert_eq!(objects_after(1), objects_after(8));
    }
}
