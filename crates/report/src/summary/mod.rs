//! What every report says of the whole run, whatever its rows are.

mod counts;
mod gap;
mod host_activity;
mod method;
mod other_work;
mod pauses;
mod prose;
mod reorder;
mod sources;
mod survey;
mod timeline;
mod unfinished;
mod waits;

use std::collections::{BTreeMap, BTreeSet};

use gpulap_trace::read::{Action, Recording};
use gpulap_trace::record::{Operation, Untimed, short_id};
use serde::{Serialize, Serializer};

pub(crate) use gap::Gap;
pub(crate) use method::{Methods, reason_name};
pub(crate) use survey::{Survey, survey};
pub(crate) use timeline::{Cause, Occupancy, Timeline};
pub(crate) use waits::{Waits, wait_reason_name};

use counts::Counts;
use pauses::Pauses;
use sources::{Device, Process};
use survey::Gathered;
use timeline::LARGEST_GAPS;
use unfinished::Unfinished;

use crate::output::serialize_rows;
use crate::stacks::CallTree;

/// How many of the lines that wait for the device most often a summary has.
const FREQUENT_WAITS: usize = 5;

/// The whole run in figures. Its fields are those of the JSON report.
#[derive(Debug, Serialize)]
pub struct Summary {
    /// Every producer closed its stream, and no block is damaged.
    pub complete: bool,
    from_ns: Option<i64>,
    until_ns: Option<i64>,
    delayed: bool,
    #[serde(rename = "paused_ns", serialize_with = "total_of_pauses")]
    pauses: Pauses,
    #[serde(serialize_with = "method_name")]
    timing: Methods,
    /// Timed and untimed ones.
    pub dispatches: u64,
    untimed: u64,
    #[serde(serialize_with = "by_reason_name")]
    untimed_reasons: BTreeMap<Untimed, u64>,
    dropped: u64,
    pub(crate) estimated: bool,
    pub(crate) busy_ns: u64,
    pub(crate) span_ns: u64,
    bound: Bound,
    idle: Idle,
    overhead: Overhead,
    unfinished: Vec<Unfinished>,
    processes: Vec<Process>,
    devices: Vec<Device>,
    /// Warnings about what is missing or unreliable. They may quote untrusted text.
    pub warnings: Vec<String>,
    /// In the view of kernels, the costliest row's position in [`Recording::kernels`].
    #[serde(skip)]
    pub top_kernel: Option<usize>,
    /// All the gaps that the survey kept, largest first.
    #[serde(skip)]
    pub(crate) gaps: Vec<Gap>,
    /// All the calls that held the host up, most frequent first.
    #[serde(skip)]
    pub(crate) waits: Vec<Waits>,
}

/// What took the largest part of the span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Bound {
    Kernels,
    Transfers,
    Barriers,
    Stalls,
    Host,
    Gaps,
    Unknown,
}

#[derive(Debug, Serialize)]
struct Idle {
    #[serde(flatten, serialize_with = "by_cause_name")]
    by_cause_ns: [u64; Cause::ALL.len()],
    barriers_in_kernels_ns: u64,
    #[serde(serialize_with = "as_gaps")]
    largest_gaps: Vec<Gap>,
    #[serde(serialize_with = "as_waits")]
    frequent_waits: Vec<Waits>,
}

/// What measuring added, as far as that is known.
#[derive(Debug, Serialize)]
struct Overhead {
    device_ns: Option<u64>,
    host_ns: Option<u64>,
}

impl Summary {
    pub(crate) fn is_whole(&self) -> bool {
        self.complete && self.dropped == 0
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.from_ns.or(self.until_ns).is_some()
    }

    fn new(recording: &Recording, tree: &CallTree, survey: Gathered) -> Self {
        let Gathered { counts, timeline, backlogs, waits, findings, probe_ns } = survey;
        let occupancy = timeline.finish(recording);
        let unfinished = backlogs.finish(recording);
        let positions = 0..recording.devices.len();
        let devices: Vec<_> = positions.map(|at| Device::of(recording, at, &findings)).collect();

        let health = recording.health(&findings);
        let mut warnings = health.warnings;
        let lost = devices.iter().filter(|device| device.lost);
        warnings.extend(lost.map(|device| format!("The device {} was lost.", device.name)));
        warnings.extend((counts.batch > 1).then(|| {
            format!(
                "Batch mode repeated dispatches up to {} times. Kernels' times are for one repeat, \
                 with the barrier between repeats; busy and elapsed times are for all. A kernel \
                 that updates in place has computed other values than it would have.",
                counts.batch
            )
        }));
        warnings.extend(counts.methods.has_counters().then(|| {
            "Hardware counters were read. That repeats kernels and slows the program down, so take \
             the gaps, and the durations marked †, from a run without --counters."
                .into()
        }));
        warnings.extend(replacements(recording));
        warnings.extend(unfinished.iter().map(Unfinished::warning));

        let gaps = Gap::of_each(recording, tree, &occupancy.largest_gaps, &waits.streams);
        let waits = waits.finish(tree);
        let for_the_device = waits.iter().filter(|waits| waits.are_for_the_device());
        Self {
            complete: health.complete,
            from_ns: recording.window().from_ns,
            until_ns: recording.window().until_ns,
            delayed: recording.is_delayed(),
            pauses: Pauses::of(recording),
            timing: counts.methods,
            dispatches: counts.dispatches,
            untimed: counts.untimed.values().sum(),
            dropped: health.dropped,
            estimated: counts.untimed.contains_key(&Untimed::NotSampled),
            busy_ns: occupancy.busy_ns,
            span_ns: occupancy.span_ns,
            bound: Bound::of(&occupancy, &counts),
            idle: Idle {
                by_cause_ns: occupancy.idle_ns,
                barriers_in_kernels_ns: counts.barriers_in_kernels_ns,
                largest_gaps: gaps.iter().take(LARGEST_GAPS).cloned().collect(),
                frequent_waits: for_the_device.take(FREQUENT_WAITS).cloned().collect(),
            },
            overhead: Overhead {
                device_ns: counts.overhead_ns.map(|ns| ns as u64),
                host_ns: probe_ns,
            },
            untimed_reasons: counts.untimed,
            unfinished,
            processes: recording.streams.iter().map(Process::of).collect(),
            devices,
            warnings,
            top_kernel: None,
            gaps,
            waits,
        }
    }
}

impl Bound {
    fn of(occupancy: &Occupancy, counts: &Counts) -> Self {
        let idle = |cause: Cause| occupancy.idle_ns[cause as usize];
        let hidden_barriers_ns = counts.barriers_in_kernels_ns.min(occupancy.busy_ns);
        let work =
            if counts.transfer_ns > counts.kernel_ns { Self::Transfers } else { Self::Kernels };
        let barriers_ns = idle(Cause::Barrier) + idle(Cause::WithinSubmission) + hidden_barriers_ns;
        let host_ns = idle(Cause::Host) + idle(Cause::Queued);
        let known_ns = occupancy.busy_ns - hidden_barriers_ns
            + barriers_ns
            + idle(Cause::Stall)
            + host_ns
            + idle(Cause::Unexplained);
        // On a tie the last wins, so a recording with no times is unknown.
        let parts = [
            (work, occupancy.busy_ns - hidden_barriers_ns),
            (Self::Barriers, barriers_ns),
            (Self::Stalls, idle(Cause::Stall)),
            (Self::Host, host_ns),
            (Self::Gaps, idle(Cause::Unexplained)),
            (Self::Unknown, occupancy.span_ns - known_ns),
        ];
        parts.into_iter().max_by_key(|&(_, ns)| ns).map_or(Self::Unknown, |(bound, _)| bound)
    }
}

/// Says which kernels ran as the user's edits, since their times are not the program's own.
fn replacements(recording: &Recording) -> Option<String> {
    let ids = recording.kernels.iter().map(|kernel| kernel.record.replaced_id);
    let ids = BTreeSet::from_iter(ids.filter(|&id| id != 0).map(short_id));
    (!ids.is_empty()).then(|| {
        let ids = Vec::from_iter(ids).join(", ");
        format!("Edits from --replace ran in place of the program's own code for the ids {ids}.")
    })
}

/// A kernel's name, or an operation's.
pub(crate) fn action_name(recording: &Recording, action: Action) -> &str {
    match action {
        Action::Dispatch(kernel) => &recording.kernels[kernel].name,
        Action::Transfer(operation) => operation_name(operation),
        Action::Unknown => "unknown",
    }
}

pub(crate) fn operation_name(operation: Operation) -> &'static str {
    match operation {
        Operation::Dispatch => "dispatch",
        Operation::Copy => "copy",
        Operation::Fill => "fill",
        Operation::Update => "update",
        Operation::CopyImage => "copy_image",
    }
}

fn method_name<S: Serializer>(methods: &Methods, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(methods.name().unwrap_or("none"))
}

fn by_reason_name<S: Serializer>(
    counts: &BTreeMap<Untimed, u64>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(counts.iter().map(|(&reason, count)| (reason_name(reason), count)))
}

fn by_cause_name<S: Serializer>(
    idle_ns: &[u64; Cause::ALL.len()],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let fields = Cause::ALL.map(|cause| format!("{}_ns", cause.name()));
    serializer.collect_map(fields.into_iter().zip(idle_ns))
}

fn total_of_pauses<S: Serializer>(pauses: &Pauses, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(pauses.total_ns)
}

fn as_gaps<S: Serializer>(gaps: &[Gap], serializer: S) -> Result<S::Ok, S::Error> {
    serialize_rows(&Gap::columns(), gaps, serializer)
}

fn as_waits<S: Serializer>(waits: &[Waits], serializer: S) -> Result<S::Ok, S::Error> {
    serialize_rows(&Waits::columns(), waits, serializer)
}
