//! A baseline and its variants: first checked, then timed.

mod batches;
pub(crate) mod replay;
mod rotation;
mod run;
mod schedule;
mod time;
pub(crate) mod touched;
mod trim;
mod variables;
mod verdicts;

use std::fmt;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use gpulap::{Device, Place, Result};
pub use run::Run;

use self::variables::Variables;
use crate::buffers::DeviceBuffers;
use crate::check::Checker;
use crate::descriptors::Descriptors;
use crate::runner::{Runner, Watchdog};
use crate::variant::{Fitted, Role};
use crate::{Check, Report, Variant, Worker, Workload};

/// Where the inputs are when a timed kernel begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// In the cache, as far as they fit. The dispatches of a batch share their buffers, except
    /// those that a kernel both reads and changes.
    #[default]
    Batch,
    /// In memory: a batch cycles through copies of the inputs, as a program streams its weights. If
    /// there is room for too few copies, the batch is shortened, or the report warns if the batch
    /// was set.
    Rotate,
    /// In memory, and the device is idle: each dispatch is timed alone, after the cache is emptied.
    Cold,
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A part of a measurement. It prints as a few words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// Each variant goes through the [checks](Check).
    Checking,
    /// The batch is chosen, and the device raises its clocks.
    WarmingUp,
    /// The variants are timed in interleaved rounds.
    Timing,
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Checking => "checking",
            Self::WarmingUp => "warming up",
            Self::Timing => "timing",
        })
    }
}

/// How far a measurement has got.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The current stage.
    pub stage: Stage,
    /// How much of that is done, from 0 to 1. Timing ends early when the result is clear.
    pub fraction: f64,
}

/// Checks variants of a kernel against a baseline, and times them in interleaved rounds.
///
/// Unless it is [isolated](Self::isolated), a kernel that [times out](Self::timeout) or loses the
/// device ends the measurement with an error. After a timeout the device is never closed, as that
/// would wait for the kernel.
///
/// ```
/// use std::num::NonZeroU32;
/// use std::time::Duration;
///
/// use gpulap_bench::{Benchmark, Variant, Workload};
///
/// # let device = gpulap::Device::open("default")?;
/// # let code = gpulap::Code::wgsl(
/// #     "@group(0) @binding(0) var<storage, read_write> v: array<u32>;
/// #      @compute @workgroup_size(1)
/// #      fn main(@builtin(global_invocation_id) i: vec3<u32>) { v[i.x] *= 2; }",
/// # );
/// # let double = device.kernel(code).build()?;
/// let workload = Workload::new().input("64xu32=random".parse()?);
/// let mut benchmark = Benchmark::new(&device, &workload, Variant::new("all", double, [64, 1, 1]))?;
/// benchmark.batch(NonZeroU32::new(8).unwrap()).max_time(Duration::from_millis(50));
/// let report = benchmark.measure()?;
/// let times = report.variants[0].times.as_ref().unwrap();
/// assert_eq!(report.batch, 8);
/// assert!((times.min_ns..=times.max_ns).contains(&times.median_ns.value));
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone)]
pub struct Benchmark<'a> {
    device: &'a Device,
    workload: &'a Workload,
    /// The binding of each input in the baseline.
    places: Vec<Place>,
    descriptors: Descriptors,
    variants: Vec<(Fitted, Role)>,
    checks: Vec<Check>,
    worker: Option<&'a Worker>,
    mode: Mode,
    batch: Option<NonZeroU32>,
    min_time: Duration,
    max_time: Option<Duration>,
    timeout: Duration,
    cache_bytes: u64,
    measures_bandwidth: bool,
    created: Instant,
}

impl<'a> Benchmark<'a> {
    /// The most dispatches in a batch.
    pub const MAX_BATCH: u32 = 1 << 16;

    /// Refuses a workload that does not fit the baseline or the device. Nothing runs yet.
    pub fn new(device: &'a Device, workload: &'a Workload, baseline: Variant) -> Result<Self> {
        let capabilities = device.capabilities();
        let places = baseline.places(workload)?;
        workload.check(capabilities)?;
        let descriptors = Descriptors::new(workload, &baseline.kernel, &places)?;
        Ok(Self {
            variants: vec![(
                baseline.fit(workload, (&places, &descriptors), capabilities)?,
                Role::Baseline,
            )],
            device,
            workload,
            places,
            descriptors,
            checks: Check::ALL.into(),
            worker: None,
            mode: Mode::default(),
            batch: None,
            min_time: Duration::from_millis(300),
            max_time: None,
            timeout: Duration::from_secs(30),
            cache_bytes: crate::bandwidth::assumed_cache_bytes(capabilities.kind),
            measures_bandwidth: false,
            created: Instant::now(),
        })
    }

    /// Adds a variant, which must compute what the baseline does. It takes each input at the same
    /// binding, and may leave some unused.
    pub fn against(&mut self, candidate: Variant) -> Result<&mut Self> {
        let fitted = candidate.fit(
            self.workload,
            (&self.places, &self.descriptors),
            self.device.capabilities(),
        )?;
        self.variants.push((fitted, Role::Candidate));
        Ok(self)
    }

    /// Adds a kernel that takes the same inputs but computes something else. It is only timed.
    pub fn beside(&mut self, other: Variant) -> Result<&mut Self> {
        let places = other.places(self.workload)?;
        let fitted =
            other.fit(self.workload, (&places, &self.descriptors), self.device.capabilities())?;
        self.variants.push((fitted, Role::Unrelated));
        Ok(self)
    }

    /// Runs only these checks. That is for an edit which relies on its data's structure on purpose.
    pub fn checks(&mut self, checks: &[Check]) -> &mut Self {
        self.checks = checks.into();
        self
    }

    /// Treats a variant that crashes, hangs or loses the device as wrong, and still judges the
    /// others. This process then exits at such a fault, and its [supervisor](crate::supervise)
    /// restarts it.
    pub fn isolated(&mut self, worker: &'a Worker) -> &mut Self {
        self.worker = Some(worker);
        self
    }

    /// Says where the inputs are when a kernel begins.
    pub fn mode(&mut self, mode: Mode) -> &mut Self {
        self.mode = mode;
        self
    }

    /// Sets the dispatches in a batch. The default makes a batch last about 2 ms.
    pub fn batch(&mut self, dispatches: NonZeroU32) -> &mut Self {
        self.batch = Some(dispatches);
        self
    }

    /// Samples for this long at least. The default is 0.3 s.
    pub fn min_time(&mut self, time: Duration) -> &mut Self {
        self.min_time = time;
        self
    }

    /// Stops sampling after this long, however wide the intervals. The default is 1.5 s a variant.
    pub fn max_time(&mut self, time: Duration) -> &mut Self {
        self.max_time = Some(time);
        self
    }

    /// Gives up on a run or batch that takes longer. The default is 30 s.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.timeout = timeout;
        self
    }

    /// Sets the size of the device's cache, which no driver reports. The default is 128 MiB, or 32
    /// MiB for an integrated GPU and 4 MiB for a software device.
    pub fn cache_bytes(&mut self, bytes: u64) -> &mut Self {
        self.cache_bytes = bytes;
        self
    }

    /// Also measures how fast the device copies.
    pub fn copy_bandwidth(&mut self, measure: bool) -> &mut Self {
        self.measures_bandwidth = measure;
        self
    }

    /// Checks each variant, and times none.
    pub fn check(&self) -> Result<Report> {
        let mut report = self.empty_report();
        self.run_checks(&mut |_| ())?.write_report(&mut report);
        Ok(report)
    }

    /// Checks each variant, and times those that are right.
    pub fn measure(&self) -> Result<Report> {
        self.measure_with_progress(|_| ())
    }

    /// Like [`Self::measure`], and reports its progress to a callback.
    pub fn measure_with_progress(&self, mut progress: impl FnMut(Progress)) -> Result<Report> {
        let batch = self.batch.map_or(1, NonZeroU32::get);
        let most = if self.mode == Mode::Cold { 1 } else { Self::MAX_BATCH };
        let mode = self.mode;
        ensure!(
            batch <= most,
            InvalidArgument,
            "in mode {mode} a batch is {most} at most, not {batch}"
        );

        let mut progress =
            |stage, fraction: f64| progress(Progress { stage, fraction: fraction.min(1.0) });
        let queue = self.device.queue();
        let variables =
            self.variants.iter().map(|(it, _)| Variables::of(&queue, self.workload, it));
        let variables = variables.collect::<Result<_>>()?;
        queue.tail().wait()?;

        let mut report = self.empty_report();
        let mut checker = self.run_checks(&mut |fraction| progress(Stage::Checking, fraction))?;
        let times = self.time(&mut checker, variables, &mut report, &mut progress)?;
        checker.write_report(&mut report);
        for (outcome, times) in report.variants.iter_mut().zip(times) {
            outcome.times = times.filter(|_| outcome.reason.is_none());
        }
        self.compare_times(&mut report);
        Ok(report)
    }

    pub(crate) fn has_variant(&self, name: &str) -> bool {
        self.variants.iter().any(|(fitted, _)| fitted.variant.name == name)
    }

    fn runner(&self) -> Result<Runner<'a>> {
        let buffers = DeviceBuffers::usual(self.device.queue(), self.workload, &self.descriptors)?;
        Ok(Runner::new(buffers, Watchdog::new(self.worker, self.timeout)))
    }

    fn run_checks(&self, progress: &mut dyn FnMut(f64)) -> Result<Checker<'_>> {
        progress(0.0);
        Checker::run(self.runner()?, self.workload, &self.variants, &self.checks, progress)
    }

    fn empty_report(&self) -> Report {
        Report {
            device: self.device.capabilities().name.clone(),
            mode: self.mode,
            batch: self.batch.map_or(1, NonZeroU32::get),
            copies: 1,
            empty_ns: None,
            copy_bytes_per_second: None,
            variants: Vec::new(),
            warnings: Vec::new(),
            parts: Vec::new(),
            other_inputs: 0,
            notes: Vec::new(),
        }
    }
}

impl fmt::Debug for Benchmark<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.variants.iter().map(|(fitted, _)| &fitted.variant.name);
        formatter.debug_tuple("Benchmark").field(&names.collect::<Vec<_>>()).finish()
    }
}
