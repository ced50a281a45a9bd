//! The views: each gathers its rows during the survey and declares their columns.

mod balance;
mod callers;
pub(crate) mod constants;
mod counters;
mod dispatches;
mod gaps;
pub(crate) mod kernel_facts;
pub(crate) mod kernel_groups;
pub(crate) mod kernels;
pub(crate) mod label_tree;
mod labels;
mod live;
pub(crate) mod live_memory;
mod memory;
mod queues;
mod ranks;
mod stack_tree;
mod stacks;
pub(crate) mod times;
pub(crate) mod total;
pub(crate) mod transfers;
mod typical;
mod waits;

use std::io::Write;

use gpulap_trace::options::KernelFilter;
use gpulap_trace::read::{KernelEntry, Recording};
use gpulap_trace::record::Families;
pub use live::Leaderboard;
pub use typical::Typical;

use crate::output::{Column, Listing, Order};
use crate::{Error, Request, Screen, Summary};

/// What a report's rows are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum View {
    /// One for each kernel name.
    #[default]
    Kernels,
    /// One for each execution of a kernel.
    Dispatches,
    /// One for each queue.
    Queues,
    /// One for each kind of transfer.
    Transfers,
    /// One for each heap.
    Memory,
    /// One for each path of debug labels.
    Labels,
    /// One for each rank of a parallel job, and for each other process.
    Ranks,
    /// One for each call stack and the kernel or transfer that it launched.
    Stacks,
    /// One for each of the largest gaps in the GPU's work, with where the host was.
    Gaps,
    /// One for each line and the call in which it held the host up.
    Waits,
}

impl View {
    /// What its JSON calls the array of rows.
    pub(crate) fn rows_field(self) -> &'static str {
        match self {
            Self::Kernels => "kernels",
            Self::Dispatches => "executions",
            Self::Queues => "queues",
            Self::Transfers => "transfers",
            Self::Memory => "memory",
            Self::Labels => "labels",
            Self::Ranks => "ranks",
            Self::Stacks => "stacks",
            Self::Gaps => "gaps",
            Self::Waits => "waits",
        }
    }
}

/// A report to be written.
pub(crate) struct Job<'a> {
    pub(crate) recording: &'a Recording,
    pub(crate) request: &'a Request,
    /// The caller holds all rows at once, so they leave out what each could repeat at any length.
    pub(crate) is_brief: bool,
    pub(crate) screen: Screen,
    pub(crate) out: &'a mut dyn Write,
}

pub(crate) fn write(job: Job<'_>) -> Result<Summary, Error> {
    match job.request.view {
        View::Kernels => kernels::write(job),
        View::Dispatches => dispatches::write(job),
        View::Queues => queues::write(job),
        View::Transfers => transfers::write(job),
        View::Memory => memory::write(job),
        View::Labels => labels::write(job),
        View::Ranks => ranks::write(job),
        View::Stacks => stacks::write(job),
        View::Gaps => gaps::write(job),
        View::Waits => waits::write(job),
    }
}

impl<'a> Job<'a> {
    /// Begins the output. Unless the request says otherwise, rows are sorted by `default_sort`.
    fn list<R>(
        self,
        columns: Vec<Column<R>>,
        default_sort: Option<&str>,
    ) -> Result<Listing<'a, R>, Error> {
        let Request { view, sort, top, format, .. } = self.request;
        let order = Order { sort: sort.as_deref().or(default_sort), top: *top };
        Listing::begin(view.rows_field(), columns, order, *format, self.screen, self.out)
    }

    fn picked_kernels(&self) -> Vec<bool> {
        picked_kernels(self.recording, self.request.kernel.as_ref())
    }
}

/// For each of the recording's kernels, whether it counts towards the rows.
pub(crate) fn picked_kernels(recording: &Recording, filter: Option<&KernelFilter>) -> Vec<bool> {
    let picked = |kernel: &KernelEntry| filter.is_none_or(|filter| kernel.matches(filter));
    recording.kernels.iter().map(picked).collect()
}

/// Says what to pass if no producer was asked for `family`, which holds `what`.
pub(crate) fn missing_family(
    recording: &Recording,
    family: Families,
    what: &str,
) -> Option<String> {
    let recorded = recording.families();
    (!recorded.is_empty() && !recorded.contains(family)).then(|| {
        format!("This recording holds no {what}. Record with --data {}.", recorded | family)
    })
}

/// Explains a view that has no rows; nothing if it has some.
fn if_empty(is_empty: bool, explanation: &str) -> Vec<String> {
    Vec::from_iter(is_empty.then(|| explanation.to_owned()))
}

/// Explains why no dispatch is listed.
fn no_dispatch(request: &Request, summary: &Summary) -> String {
    match &request.kernel {
        Some(filter) if summary.dispatches > 0 => {
            format!("No kernel that ran matches {:?}.", filter.pattern())
        }
        _ if summary.is_cut() => "No dispatch started between --from and --until.".into(),
        _ => "No dispatch was recorded.".into(),
    }
}
