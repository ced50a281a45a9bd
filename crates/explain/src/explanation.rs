//! What is known about one kernel. This is also the command's JSON, where `None` means unknown.

use std::collections::BTreeMap;
use std::fmt;

use gpulap::{DeviceKind, KernelResources};
use gpulap_bench::unstable::{Replay, Timings};
use serde::{Serialize, Serializer};

/// Writes a time as a whole number, as every other command does.
fn whole<S: Serializer>(ns: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(ns.round() as u64)
}

fn whole_if_known<S: Serializer>(ns: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    ns.map(|ns| ns.round() as u64).serialize(serializer)
}

/// Why a kernel takes the time that it does.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Explanation {
    /// The kernel's name.
    pub kernel: String,
    /// The hardware's name.
    pub device: String,
    /// Where the inputs were when the kernel began, as `bench` names it.
    pub mode: String,
    /// The median time of one dispatch and its barrier.
    #[serde(serialize_with = "whole")]
    pub time_ns: f64,
    /// The time of an empty kernel, which is part of that.
    #[serde(serialize_with = "whole")]
    pub launch_ns: f64,
    /// The longest of the times that its bytes and its arithmetic need at the device's peaks.
    #[serde(serialize_with = "whole_if_known")]
    pub floor_ns: Option<f64>,
    /// What limits it.
    pub bound: Option<Bound>,
    /// It takes little more than its floor and its launch, so there is nothing to gain.
    pub at_floor: bool,
    /// Totals over all invocations.
    pub counts: Counts,
    /// The peaks for a roofline.
    pub peak: Peak,
    /// Each resource that has a peak, the most used first.
    pub limits: Vec<Limit>,
    /// The registers of one invocation.
    pub registers: Option<u32>,
    /// The memory that holds what did not fit in registers.
    pub scratch_bytes: Option<u32>,
    /// The lanes of a subgroup.
    pub subgroup_size: Option<u32>,
    /// The share of all accesses from which coalescing and bank conflicts were worked out.
    pub traced_share: Option<f64>,
    /// What to change, the largest gain first.
    pub findings: Vec<Finding>,
    /// The traffic of each buffer.
    pub bindings: Vec<Binding>,
    /// Each line that did any work, in the order of the source.
    pub lines: Vec<Line>,
    /// Each loop that ran.
    pub loops: Vec<Loop>,
    /// Where the lines' shares of the time come from.
    pub line_times: Option<TimeSource>,
    /// The clocked copies of the kernel, and how much they differ from it.
    pub clocks: Vec<ClockedPass>,
    /// The changed copies of the kernel that were timed.
    pub what_ifs: Vec<WhatIf>,
    /// How its workgroups run.
    pub workgroups: Workgroups,
    /// The text of each file that a line refers to, if it could be had. Only the page holds this.
    #[serde(skip)]
    pub sources: BTreeMap<String, String>,
    /// What could not be found out and why, in sentences.
    pub notes: Vec<String>,
    /// Problems that the user should act on, in sentences.
    pub warnings: Vec<String>,
}

impl Explanation {
    /// Times a kernel by itself.
    pub(crate) fn alone(replay: &Replay<'_>) -> gpulap::Result<Self> {
        Ok(Self::timed(replay, &replay.time(&[])?, replay.variant().kernel().resources()))
    }

    /// What is known of any kernel that has been timed.
    pub(crate) fn timed(
        replay: &Replay<'_>,
        timings: &Timings,
        resources: KernelResources,
    ) -> Self {
        let capabilities = replay.device().capabilities();
        let variant = replay.variant();
        let product = |axes: [u32; 3]| {
            axes.into_iter().fold(1_u64, |all, axis| all.saturating_mul(axis.into()))
        };
        let workgroups = product(variant.grid());
        let mut explanation = Self {
            device: capabilities.name.clone(),
            mode: replay.mode().to_string(),
            time_ns: timings.original_ns,
            launch_ns: timings.launch_ns.min(timings.original_ns),
            registers: resources.registers,
            scratch_bytes: resources.scratch_bytes,
            ..Self::default()
        };
        explanation.counts.invocations =
            workgroups.saturating_mul(product(variant.kernel().workgroup_size()));
        explanation.workgroups.count = workgroups;
        if let Some(resident) = resources.resident_workgroups.filter(|&resident| resident > 0) {
            explanation.workgroups.concurrent = Some(workgroups.min(resident.into()));
            explanation.workgroups.waves = Some(workgroups as f64 / f64::from(resident));
        }
        if capabilities.kind == DeviceKind::Software {
            explanation.warnings.push(format!(
                "{} runs on the CPU, so its times, peaks and gains are not a GPU's. Explain the kernel on a GPU.",
                capabilities.name
            ));
        }
        explanation
    }

    /// The least time that a dispatch with this kernel's work could take.
    pub(crate) fn best_ns(&self) -> f64 {
        (self.launch_ns + self.floor_ns.unwrap_or(0.0)).min(self.time_ns)
    }

    /// The same, if it did not need one resource.
    pub(crate) fn best_ns_without(&self, resource: &str) -> f64 {
        let longest = self.limits.iter().find(|it| !it.beaten && it.resource != resource);
        (self.launch_ns + longest.map_or(0.0, |limit| limit.floor_ns)).min(self.time_ns)
    }
}

/// What limits a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    /// The traffic to memory.
    Memory,
    /// Its arithmetic.
    Compute,
    /// Neither: the device mostly waits.
    Latency,
    /// The cost of any dispatch.
    Launch,
}

/// Totals over all invocations. Bytes and atomics are of buffers, unless their names say otherwise.
#[derive(Clone, Debug, Default, Serialize)]
#[expect(missing_docs, reason = "docs/explain.md defines each")]
pub struct Counts {
    pub invocations: u64,
    pub loaded_bytes: Option<u64>,
    pub stored_bytes: Option<u64>,
    pub unique_bytes: Option<u64>,
    pub unique_loaded_bytes: Option<u64>,
    pub unique_stored_bytes: Option<u64>,
    pub dram_bytes: Option<u64>,
    pub flops: Option<u64>,
    pub atomics: Option<u64>,
    pub barriers: Option<u64>,
    pub shared_loaded_bytes: Option<u64>,
    pub shared_stored_bytes: Option<u64>,
    pub shared_atomics: Option<u64>,
    /// The mean number of active lanes in an instruction.
    pub active_lanes: Option<f64>,
    /// Arithmetic by type.
    pub operations: Option<BTreeMap<&'static str, u64>>,
}

/// The device's peaks that concern a kernel.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Peak {
    /// For memory, or for the cache if the kernel's data stays there.
    pub bytes_per_second: Option<f64>,
    /// For the kind of floating-point arithmetic that limits the kernel most.
    pub flops_per_second: Option<f64>,
}

/// How much a kernel needs of one resource.
#[derive(Clone, Debug, Serialize)]
pub struct Limit {
    /// `memory`, `cache`, or a type of arithmetic.
    pub resource: &'static str,
    /// The bytes or operations that it cannot do without.
    pub amount: u64,
    /// The device's peak rate.
    pub peak_per_second: f64,
    /// The time that the amount needs at that rate.
    #[serde(serialize_with = "whole")]
    pub floor_ns: f64,
    /// The share of the peak that the kernel reaches.
    pub share: f64,
    /// The kernel is clearly faster than this limit, which is therefore no floor.
    pub beaten: bool,
}

impl Limit {
    /// Whether its amount is of bytes.
    pub fn is_memory(&self) -> bool {
        matches!(self.resource, "memory" | "cache")
    }
}

/// A place in a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Location {
    /// The source file.
    pub file: Option<String>,
    /// The line there, from 1.
    pub line: Option<u32>,
    /// Where there is no line: the function and loop, or the instruction's offset.
    pub function: Option<String>,
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(formatter, "{file}:{line}"),
            _ => formatter.write_str(self.function.as_deref().unwrap_or("the whole kernel")),
        }
    }
}

/// A kind of flaw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "docs/explain.md describes each")]
pub enum Kind {
    Uncoalesced,
    BankConflicts,
    Divergence,
    SmallGrid,
    SmallWorkgroup,
    Tail,
    Atomics,
    Barriers,
    Spills,
    RedundantLoads,
    NarrowLoads,
    IntegerDivision,
    MemoryLatency,
    Arithmetic,
}

/// A flaw, and what fixing it could gain.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// Its kind.
    pub kind: Kind,
    /// Where it is.
    #[serde(flatten)]
    pub location: Location,
    /// How many times faster the kernel could be without it.
    pub gain: Option<f64>,
    /// The gain is an upper bound, because any fix has a cost that was not measured.
    pub gain_is_bound: bool,
    /// The evidence, and the usual remedy.
    pub text: String,
}

/// The traffic of one binding, or of all device addresses.
#[derive(Clone, Debug, Serialize)]
pub struct Binding {
    /// The index of its input; `None` for device addresses.
    pub input: Option<usize>,
    /// Its name in the code, or else `input N`.
    pub name: String,
    /// The bytes that all invocations load.
    pub loaded_bytes: Option<u64>,
    /// The bytes that they store.
    pub stored_bytes: Option<u64>,
    /// The distinct bytes that they touch.
    pub unique_bytes: Option<u64>,
    /// The sectors that its requests touch, over the fewest that could hold their bytes.
    pub sector_ratio: Option<f64>,
}

/// The work of one source line.
#[derive(Clone, Debug, Default, Serialize)]
#[expect(missing_docs, reason = "most fields are those of `Counts` and `Binding`")]
pub struct Line {
    #[serde(flatten)]
    pub location: Location,
    /// How often invocations ran its most frequent instruction.
    pub executions: Option<u64>,
    pub active_lanes: Option<f64>,
    pub loaded_bytes: Option<u64>,
    pub stored_bytes: Option<u64>,
    pub unique_bytes: Option<u64>,
    /// The bytes that it loads and stores, by the name of the binding.
    pub bytes_by_binding: BTreeMap<String, u64>,
    pub flops: Option<u64>,
    pub atomics: Option<u64>,
    pub barriers: Option<u64>,
    pub sector_ratio: Option<f64>,
    /// The passes that its requests to shared memory need, over the fewest possible.
    pub bank_conflict_ratio: Option<f64>,
    /// Its share of the time that subgroups spend in the kernel.
    pub time_share: Option<f64>,
    /// On CUDA, the share of its samples with each stall reason.
    pub stalls: BTreeMap<String, f64>,
}

/// One loop.
#[derive(Clone, Debug, Serialize)]
pub struct Loop {
    /// Where it is.
    #[serde(flatten)]
    pub location: Location,
    /// How often invocations reached its head, which for most loops includes the last test.
    pub executions: Option<u64>,
    /// Its share of the time, with the loops within it.
    pub time_share: f64,
    /// Where that share comes from.
    pub time_source: TimeSource,
}

/// How a share of the time was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeSource {
    /// By reading the subgroup's clock.
    Clock,
    /// From the counts of instructions and sectors.
    Estimate,
    /// By sampling instructions.
    Samples,
}

/// A copy of the kernel that reads a clock.
#[derive(Clone, Debug, Serialize)]
pub struct ClockedPass {
    /// `loops`, `lines` or `workgroups`.
    pub pass: &'static str,
    /// Its time over the kernel's.
    pub slowdown: f64,
    /// The registers of one of its invocations.
    pub registers: Option<u32>,
    /// It is like enough to the kernel for its readings to count.
    pub used: bool,
}

/// A copy of the kernel with one cost taken away.
#[derive(Clone, Debug, Serialize)]
pub struct WhatIf {
    /// What was changed, in words that follow "if".
    pub text: String,
    /// Its time; `None` if it could not be run.
    #[serde(serialize_with = "whole_if_known")]
    pub time_ns: Option<f64>,
    /// Why it could not be run.
    pub problem: Option<String>,
}

/// How a kernel's workgroups run.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Workgroups {
    /// How many there are.
    pub count: u64,
    /// The most that run at once.
    pub concurrent: Option<u64>,
    /// Their number over that. On CUDA it is over the number that would fit.
    pub waves: Option<f64>,
    /// The share of the time at the end in which none starts, and at most half as many run.
    pub tail_share: Option<f64>,
    /// The work of the busiest, over the mean.
    pub imbalance: Option<f64>,
    /// How many run, at evenly spaced moments of the dispatch.
    pub running: Vec<u64>,
    /// Some of them, for the page: number, start and end, the last two as shares of the dispatch.
    #[serde(skip)]
    pub spans: Vec<(u64, f32, f32)>,
}
