//! Runs and times rewritten copies of one kernel on its workload, for `gpulap explain`.

use std::ops::Range;
use std::time::Duration;

use gpulap::{Buffer, Code, Device, Kernel, Result};
use gpulap_image::View;

use super::Benchmark;
use crate::bandwidth::Evictor;
use crate::blob::windows;
use crate::buffers::commands;
use crate::check::{Reference, changed_ranges};
use crate::inputs::Inputs;
use crate::instrumented::binding_count;
use crate::runner::Runner;
use crate::variant::{Fitted, Role};
use crate::{Mode, Report, Variant};

const STEP: &str = "while it was explained";

/// A GPU reads and writes memory in sectors of this size.
const SECTOR_BYTES: usize = 32;

const MIN_TIME: Duration = Duration::from_millis(100);
const MAX_TIME_PER_KERNEL: Duration = Duration::from_millis(60);

/// One variant of a benchmark, with its inputs on the device.
pub struct Replay<'a> {
    /// It has that variant as its baseline, and no other.
    pub(super) benchmark: Benchmark<'a>,
    pub(super) runner: Runner<'a>,
    pub(super) inputs: Inputs,
    kernel_wait: Duration,
}

/// A rewritten copy of a kernel, which takes a log after its last binding.
#[derive(Clone, Debug)]
pub struct Rewritten {
    fitted: Fitted,
    log: Buffer,
}

/// The times of a kernel and its rewritten copies, which were taken in turns.
#[derive(Debug)]
pub struct Timings {
    /// The kernel's median.
    pub original_ns: f64,
    /// The median of each copy, unless it has crashed.
    pub rewritten_ns: Vec<Option<f64>>,
    /// The time of an empty kernel.
    pub launch_ns: f64,
}

impl Rewritten {
    /// The compiled kernel.
    pub fn kernel(&self) -> &Kernel {
        &self.fitted.variant.kernel
    }
}

impl<'a> Replay<'a> {
    /// Prepares the variant at `position`. Like [`Benchmark::run`], this refuses inputs that are too
    /// small for the grid, unless `is_checked` says that a measurement has done so.
    pub fn new(benchmark: &Benchmark<'a>, position: usize, is_checked: bool) -> Result<Self> {
        let fitted = benchmark.variants[position].0.clone();
        let inputs = Inputs::given(benchmark.workload)?;
        if !is_checked {
            let original = &benchmark.variants[position].0;
            Reference::new(
                &mut benchmark.runner()?,
                (benchmark.workload, original),
                &inputs,
                &benchmark.checks,
                false,
            )?;
        }
        let mut runner = benchmark.runner()?;
        // This is its second run, so the driver has finished compiling it.
        runner.run(&fitted, &inputs, STEP)?;
        let benchmark =
            Benchmark { variants: vec![(fitted, Role::Unchecked)], ..benchmark.clone() };
        Ok(Self { benchmark, kernel_wait: runner.last_wait, runner, inputs })
    }

    fn fitted(&self) -> &Fitted {
        &self.benchmark.variants[0].0
    }

    /// The device.
    pub fn device(&self) -> &'a Device {
        self.benchmark.device
    }

    /// The kernel and its grid.
    pub fn variant(&self) -> &Variant {
        &self.fitted().variant
    }

    /// Where the inputs are when a timed kernel begins.
    pub fn mode(&self) -> Mode {
        self.benchmark.mode
    }

    /// The index of the input that each of the kernel's parameters takes.
    pub fn inputs(&self) -> &[usize] {
        &self.fitted().inputs
    }

    /// For each of the kernel's parameters, its memory and its range there.
    pub fn ranges(&self) -> Vec<(usize, Range<u64>)> {
        self.inputs().iter().map(|&index| self.benchmark.workload.locate(index)).collect()
    }

    /// For each of the kernel's parameters, its view if it is an image.
    pub fn views(&self) -> Vec<Option<View>> {
        self.fitted().views()
    }

    /// How long the host waited for one run of the kernel, which is more than the device took.
    pub fn kernel_wait(&self) -> Duration {
        self.kernel_wait
    }

    /// Does some work that a driver may crash in. If it has done so before, this fails at once.
    pub fn attempt<T>(&self, step: &str, work: impl FnOnce() -> T) -> Result<T> {
        self.runner.watchdog.attempt(self.fitted(), step, || Ok(work()))
    }

    /// Returns a function, for any thread, that builds a rewritten copy from its code, its grid and
    /// the size of its log.
    ///
    /// # Safety
    ///
    /// The code must be as safe as the kernel's own on that grid, and stay within its log.
    pub unsafe fn builder(&self) -> impl Fn(&[u32], [u32; 3], usize) -> Result<Rewritten> + Sync {
        let device = self.device();
        let original = self.fitted();
        move |code, grid, log_words| {
            let like = &original.variant.kernel;
            // SAFETY: the caller promises this.
            let code = unsafe { Code::spirv(code) };
            let name = format!("a rewritten copy of {}", like.name());
            let kernel = device.kernel(code).like(like).name(&name).build()?;
            let log = device.buffer((log_words * size_of::<u32>()) as u64)?;
            device.queue().fill(&log, 0_u32).submit()?.wait()?;
            let mut fitted = Fitted::new(
                Variant::new(name, kernel, grid),
                original.inputs.clone(),
                original.descriptors.clone(),
            );
            fitted.log = Some((binding_count(like), log.clone()));
            Ok(Rewritten { fitted, log })
        }
    }

    /// Runs a copy once on the given inputs, after writing the first words of its log.
    pub fn run(&mut self, rewritten: &Rewritten, header: &[u32], clears_log: bool) -> Result<()> {
        let Rewritten { fitted, log } = rewritten;
        let buffers = &mut self.runner.buffers;
        buffers.load(&self.inputs)?;
        buffers.forget_written(fitted);
        let mut commands = commands(&buffers.queue);
        if clears_log {
            commands.fill(log, 0_u32)?;
        }
        commands.update(&log.slice(..size_of_val(header) as u64)?, header)?;
        commands.barrier();
        buffers.dispatch(&mut commands, fitted, &self.inputs, 0)?;
        commands.barrier();
        self.runner.finish_slow(fitted, commands, STEP)
    }

    /// Reads the first words of a copy's log.
    pub fn log(&self, rewritten: &Rewritten, words: usize) -> Result<Vec<u32>> {
        self.runner.buffers.queue.read(&rewritten.log.slice(..(words * size_of::<u32>()) as u64)?)
    }

    /// Runs the kernel itself once on the given inputs, after evicting the cache if `is_cold`.
    /// `around` gets a function that does nothing but launch it and wait for it.
    pub fn launch<T>(
        &mut self,
        is_cold: bool,
        around: impl FnOnce(&mut dyn FnMut() -> Result<()>) -> Result<T>,
    ) -> Result<T> {
        let fitted = &self.benchmark.variants[0].0;
        let Self { runner, inputs, .. } = self;
        runner.buffers.load(inputs)?;
        runner.buffers.forget_written(fitted);
        let queue = runner.buffers.queue.clone();
        let mut preparation = commands(&queue);
        runner.buffers.set_variables(&mut preparation, fitted)?;
        let evictor =
            is_cold.then(|| Evictor::new(&queue, self.benchmark.cache_bytes)).transpose()?;
        evictor.iter().try_for_each(|evictor| evictor.evict(&mut preparation))?;
        queue.run(preparation).submit()?.wait()?;
        around(&mut || {
            let mut commands = commands(&queue);
            runner.buffers.dispatch(&mut commands, fitted, inputs, 0)?;
            runner.finish(fitted, commands, STEP)
        })
    }

    /// Runs the kernel itself many times, each time on the given inputs.
    pub fn repeat(&mut self, times: u32, is_cold: bool) -> Result<()> {
        let fitted = &self.benchmark.variants[0].0;
        let Self { runner, inputs, .. } = self;
        let outputs = runner.run(fitted, inputs, STEP)?;
        let buffers = &mut runner.buffers;
        buffers.load(inputs)?;
        buffers.forget_written(fitted);
        let originals = buffers.originals(&changed_ranges(&inputs.memories, &outputs)?)?;
        let evictor = is_cold
            .then(|| Evictor::new(&buffers.queue, self.benchmark.cache_bytes))
            .transpose()?;
        let mut commands = commands(&buffers.queue);
        for _ in 0..times {
            buffers.restore(&mut commands, &originals)?;
            buffers.set_variables(&mut commands, fitted)?;
            evictor.iter().try_for_each(|evictor| evictor.evict(&mut commands))?;
            commands.barrier();
            buffers.dispatch(&mut commands, fitted, inputs, 0)?;
            commands.barrier();
        }
        runner.finish(fitted, commands, STEP)
    }

    /// Runs the kernel, and returns the size of the sectors whose contents it changes.
    pub fn changed_bytes(&mut self) -> Result<u64> {
        let outputs = self.runner.run(&self.benchmark.variants[0].0, &self.inputs, STEP)?;
        let mut sectors = 0;
        for (before, after) in self.inputs.memories.iter().zip(&outputs) {
            for window in windows(0..after.bytes()).filter(|it| !after.shares(before, it.clone())) {
                let [before, after] = [before.read(window.clone())?, after.read(window)?];
                let pairs = before.chunks(SECTOR_BYTES).zip(after.chunks(SECTOR_BYTES));
                sectors += pairs.filter(|(before, after)| before != after).count();
            }
        }
        Ok((sectors * SECTOR_BYTES) as u64)
    }

    /// Times the kernel and these copies in turns, as a benchmark does.
    pub fn time(&self, copies: &[Rewritten]) -> Result<Timings> {
        let mut benchmark = self.benchmark.clone();
        benchmark.variants.extend(copies.iter().map(|it| (it.fitted.clone(), Role::Unchecked)));
        let max_time = MIN_TIME + MAX_TIME_PER_KERNEL * benchmark.variants.len() as u32;
        benchmark.max_time = benchmark.max_time.or(Some(max_time));
        let Report { variants, empty_ns, .. } =
            benchmark.checks(&[]).min_time(MIN_TIME).measure()?;
        let mut medians =
            variants.iter().map(|it| it.times.as_ref().map(|times| times.median_ns.value));
        let problem = variants[0].explanation.as_deref().unwrap_or("it has no samples");
        Ok(Timings {
            original_ns: medians
                .next()
                .flatten()
                .ok_or_else(|| error!(Driver, "the kernel could not be timed: {problem}"))?,
            rewritten_ns: medians.collect(),
            launch_ns: empty_ns.unwrap_or(0.0),
        })
    }
}

impl std::fmt::Debug for Replay<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Replay").field(self.variant()).finish()
    }
}
