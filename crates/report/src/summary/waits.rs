//! The calls that held the host up, by the line that made them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;
use gpulap_trace::record::{Wait, WaitReason};

use crate::output::text::shorten;
use crate::output::{Cell, Column};
use crate::stacks::{CallTree, NO_STACK, Site, SiteId, caller_columns, via_columns};

/// No API has more functions that wait, or longer names for them.
const MAX_FUNCTIONS: usize = 1000;
const MAX_FUNCTION_WIDTH: usize = 200;
const OTHER_FUNCTIONS: &str = "(other calls)";

/// Beyond this many rows, calls from further lines count as having no stack.
const MAX_ROWS: usize = 100_000;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Durations {
    pub(crate) count: u64,
    pub(crate) total_ns: u64,
    max_ns: u64,
}

#[derive(Default)]
pub(super) struct WaitTally {
    functions: HashMap<String, usize>,
    durations: HashMap<(Option<SiteId>, WaitReason, usize), Durations>,
    /// The streams that have any wait. In the others, waits may not have been recorded.
    pub(super) streams: BTreeSet<usize>,
}

impl WaitTally {
    pub(super) fn add(&mut self, stream: usize, site: Option<SiteId>, wait: &Wait) {
        self.streams.insert(stream);
        let next = self.functions.len();
        let function = self.functions.get(&wait.function).copied().unwrap_or_else(|| {
            let name = if next < MAX_FUNCTIONS { &wait.function } else { OTHER_FUNCTIONS };
            *self.functions.entry(name.into()).or_insert(next)
        });
        let mut key = (site, wait.reason(), function);
        if self.durations.len() >= MAX_ROWS && !self.durations.contains_key(&key) {
            key.0 = None;
        }
        let durations = self.durations.entry(key).or_default();
        durations.count += 1;
        durations.total_ns = durations.total_ns.saturating_add(wait.duration_ns);
        durations.max_ns = durations.max_ns.max(wait.duration_ns);
    }

    /// The most frequent first.
    pub(super) fn finish(self, tree: &CallTree) -> Vec<Waits> {
        let names: HashMap<_, _> = self.functions.iter().map(|(name, &at)| (at, name)).collect();
        let mut rows = Vec::from_iter(self.durations);
        rows.sort_unstable_by_key(|&(key, it)| (Reverse((it.count, it.total_ns)), key));
        let row = |((site, reason, function), durations)| Waits {
            site: tree.site(site),
            reason,
            function: function_name(names[&function]),
            durations,
        };
        rows.into_iter().map(row).collect()
    }
}

/// The calls of one function from one line.
#[derive(Clone, Debug)]
pub(crate) struct Waits {
    pub(crate) site: Option<Site>,
    reason: WaitReason,
    pub(crate) function: String,
    pub(crate) durations: Durations,
}

impl AsRef<Option<Site>> for Waits {
    fn as_ref(&self) -> &Option<Site> {
        &self.site
    }
}

impl Waits {
    /// Whether the calls waited for the device, and not for the driver's own work.
    pub(super) fn are_for_the_device(&self) -> bool {
        matches!(self.reason, WaitReason::Synchronize | WaitReason::Copy)
    }

    pub(crate) fn columns() -> Vec<Column<Self>> {
        type Of = Column<Waits>;
        let mut columns = vec![
            Of::table("Called from", |row| match &row.site {
                Some(site) => Cell::text(site.label()),
                None => Cell::text(NO_STACK),
            })
            .places(),
            Of::field("function", |row| Cell::text(&row.function)).shown("Call").elastic(),
            Of::field("count", |row| Cell::Count(row.durations.count)).shown("Count"),
            Of::field("total_ns", |row| Cell::Time(row.durations.total_ns)).shown("Total"),
            Of::field("max_ns", |row| Cell::Time(row.durations.max_ns)).shown("Max").spare(),
            Of::field("reason", |row| Cell::text(wait_reason_name(row.reason)))
                .shown("Reason")
                .spare(),
        ];
        columns.extend(caller_columns());
        columns.extend(via_columns());
        columns
    }
}

pub(super) fn function_name(recorded: &str) -> String {
    shorten(recorded, MAX_FUNCTION_WIDTH).into()
}

/// A reason's name in JSON, CSV and Perfetto.
pub(crate) fn wait_reason_name(reason: WaitReason) -> &'static str {
    match reason {
        WaitReason::Unknown => "other_call",
        WaitReason::Synchronize => "synchronize",
        WaitReason::Copy => "copy",
        WaitReason::Compile => "compile",
        WaitReason::Allocate => "allocate",
    }
}
