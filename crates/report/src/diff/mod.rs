//! Compares the kernels of old and new recordings. `docs/commands.md` specifies the output.

mod cost;
mod gate;
mod kernel;
mod lines;
mod page;
mod side;
mod warnings;
mod workers;
mod workload;
mod write;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io;

use gpulap_stats::Estimate;
use gpulap_trace::options::KernelFilter;
use gpulap_trace::read::Recording;
use serde::{Serialize, Serializer};

use self::cost::{Noise, total_ratio};
pub use self::gate::{Gate, Outcome};
pub use self::kernel::{KernelDiff, Verdict};
use self::lines::LineDiff;
use self::side::Gathered;
pub use self::side::Side;
use self::workers::Worker;
use self::workload::Workloads;
pub use self::write::{Format, columns};
use crate::Summary;
use crate::output::units::{change, counted, time};

/// What the rows of a diff are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    /// One for each kernel name.
    #[default]
    Kernel,
    /// One for each line of the program that launched kernels.
    Line,
}

/// What to compare.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// What the rows are. The totals and the gate are those of the kernels in any case.
    pub by: By,
    /// Only these kernels, if any are given.
    pub kernel: Option<KernelFilter>,
    /// Check that nothing got slower by more than this many percent.
    pub fail_above_percent: Option<f64>,
}

/// Old and new recordings, kernel by kernel.
#[derive(Debug, Serialize)]
pub struct Diff {
    /// By verdict, and then by how far their totals moved.
    #[serde(skip)]
    pub kernels: Vec<KernelDiff>,
    /// The rows, if they are lines.
    #[serde(skip)]
    lines: Option<Vec<LineDiff>>,
    /// The recordings to compare with.
    pub old: Runs,
    /// The recordings that are judged.
    pub new: Runs,
    /// How many times as long all kernels together take.
    #[serde(serialize_with = "as_change")]
    total: Option<Estimate>,
    /// The same ratio for the slowest rank of each side, which the other ranks of a job wait for.
    #[serde(serialize_with = "as_change")]
    slowest_rank: Option<Estimate>,
    /// The same ratio for each rank or device that does a significant part of the work.
    #[serde(skip)]
    workers: Vec<(Worker, Estimate)>,
    #[serde(rename = "workloads_differ", serialize_with = "whether_they_differ")]
    workloads: Workloads,
    /// The check, if one was asked for.
    pub gate: Option<Gate>,
    /// What makes the comparison doubtful. They may quote untrusted text.
    pub warnings: Vec<String>,
    #[serde(skip)]
    noise: Noise,
    /// Why the totals cannot be compared.
    #[serde(skip)]
    incomparable: Option<String>,
}

/// The recordings of one side as a whole.
#[derive(Debug, Serialize)]
pub struct Runs {
    /// How many there are.
    pub recordings: usize,
    /// The sum of the totals of the kernels that are compared.
    pub total_ns: u64,
    /// The summary of the first recording.
    #[serde(flatten)]
    pub summary: Summary,
}

impl Diff {
    /// Reads all the recordings. Those of one side are runs of the same program.
    ///
    /// # Panics
    ///
    /// If a side has none.
    pub fn of(old: &[Recording], new: &[Recording], request: &Request) -> io::Result<Self> {
        let before = Gathered::of(old, request.kernel.as_ref())?;
        let after = Gathered::of(new, request.kernel.as_ref())?;
        let is_software =
            warnings::devices(old).chain(warnings::devices(new)).any(|it| it.software);
        let noise = Noise::of(old.len() + new.len(), is_software);
        let mut kernels = kernel::pair(before.kernels, after.kernels, noise);
        kernels.sort_by_key(|kernel| {
            let [old_ns, new_ns] = kernel.totals_ns();
            (kernel.verdict(), Reverse((old_ns.abs_diff(new_ns), new_ns)))
        });

        let summaries = [&before.summaries[..], &after.summaries[..]];
        let mut own_warnings = warnings_of_recordings(summaries);
        let lines = (request.by == By::Line).then(|| {
            LineDiff::all_of([old, new], request.kernel.as_ref(), noise, &mut own_warnings)
        });
        let incomparable = warnings::incomparable([old, new], summaries, &kernels);
        let runs = |mut summaries: Vec<Summary>, side: usize| {
            let totals = kernels.iter().map(|kernel| kernel.totals_ns()[side]);
            let total_ns = totals.fold(0, u64::saturating_add);
            Runs { recordings: summaries.len(), total_ns, summary: summaries.swap_remove(0) }
        };
        let old_runs = runs(before.summaries, 0);
        let workers = [&before.workers[..], &after.workers[..]];
        let mut diff = Self {
            total: total_ratio(&Vec::from_iter(kernels.iter().map(KernelDiff::costs)), noise),
            slowest_rank: workers::slowest_rank_ratio(workers, noise),
            workers: workers::ratios(workers, noise),
            workloads: Workloads::of(&kernels, old_runs.total_ns),
            old: old_runs,
            new: runs(after.summaries, 1),
            kernels,
            lines,
            gate: None,
            warnings: Vec::new(),
            noise,
            incomparable,
        };
        diff.gate = request.fail_above_percent.map(|percent| Gate::of(&diff, percent));
        let workloads = diff.workloads.differ().then(|| diff.workloads.in_words());
        let doubts = [
            // A gate gives a mismatch as its reason.
            diff.mismatch().map_or(workloads, |it| diff.gate.is_none().then_some(it)),
            warnings::other_devices(old, new),
            diff.other_timing(),
            diff.half_timed(),
            is_software.then(|| {
                "A software device's times are not a GPU's, and move with the machine's load."
                    .into()
            }),
        ];
        diff.warnings = doubts.into_iter().flatten().chain(own_warnings).collect();
        Ok(diff)
    }

    /// The answer in two sentences.
    pub fn headline(&self) -> String {
        let count = |verdict: Verdict| {
            let count = self.kernels.iter().filter(|kernel| kernel.verdict() == verdict).count();
            (count > 0).then(|| format!("{count} {}", verdict.name()))
        };
        let counts: Vec<_> = Verdict::ALL.into_iter().filter_map(count).collect();
        if counts.is_empty() {
            return "There is no kernel to compare.".into();
        }
        let old_ns = self.old.total_ns;
        let new_ns = self.new.total_ns;
        let moved = kernel::ratio(old_ns, new_ns).map(|it| format!(" ({})", change(it - 1.0)));
        format!(
            "{}: {}. Their time went from {} to {}{}.",
            counted(self.kernels.len() as u64, "kernel", "kernels"),
            counts.join(", "),
            time(old_ns),
            time(new_ns),
            moved.unwrap_or_default()
        )
    }
}

/// Each warning once for a side, however many of its recordings have it.
fn warnings_of_recordings(summaries: [&[Summary]; 2]) -> Vec<String> {
    let mut all = Vec::new();
    for (which, summaries) in ["old", "new"].into_iter().zip(summaries) {
        let place = if summaries.len() > 1 { "recordings" } else { "recording" };
        let mut seen = HashSet::new();
        let warnings = summaries.iter().flat_map(|summary| &summary.warnings);
        let distinct = warnings.filter(|&warning| seen.insert(warning));
        all.extend(distinct.map(|warning| format!("In the {which} {place}: {warning}")));
    }
    all
}

fn as_change<S: Serializer>(ratio: &Option<Estimate>, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Change {
        change: f64,
        change_low: f64,
        change_high: f64,
    }
    let change = |it: Estimate| Change {
        change: it.value - 1.0,
        change_low: it.low - 1.0,
        change_high: it.high - 1.0,
    };
    ratio.map(change).serialize(serializer)
}

fn whether_they_differ<S: Serializer>(it: &Workloads, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(it.differ())
}
