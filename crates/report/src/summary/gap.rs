//! One of the largest gaps, with the commands around it and what the host did meanwhile.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use gpulap_trace::clock::Interval;
use gpulap_trace::read::{Action, Recording, StackId};
use gpulap_trace::record::WaitReason;

use super::host_activity::HostActivity;
use super::{Cause, action_name, timeline};
use crate::output::name::shorten_name;
use crate::output::units::time;
use crate::output::{Cell, Column};
use crate::stacks::{CallTree, Stack};

/// A gap's neighbours are shortened to this.
const NEIGHBOUR_WIDTH: usize = 48;

/// A command or a call, with the stack that made it.
#[derive(Clone, Debug)]
struct Named {
    name: Arc<str>,
    stack: Stack,
}

#[derive(Clone, Debug)]
pub(crate) struct Gap {
    pub(super) interval: Interval,
    pub(super) cause: Cause,
    after: Named,
    before: Named,
    /// Of the process whose command ends the gap; `None` if that has recorded no waits.
    host: Option<HostActivity>,
}

impl Gap {
    /// Describes each of `gaps`. Only these `streams` have waits.
    pub(super) fn of_each(
        recording: &Recording,
        tree: &CallTree,
        gaps: &[timeline::Gap],
        streams: &BTreeSet<usize>,
    ) -> Vec<Self> {
        let mut activities = HashMap::default();
        for &stream in streams {
            let own = gaps.iter().filter(|gap| recording.queues[gap.queue].stream == stream);
            let mut intervals = Vec::from_iter(own.map(|gap| gap.interval));
            if !intervals.is_empty() {
                intervals.sort_unstable_by_key(|interval| interval.start_ns);
                let found = HostActivity::during(&recording.streams[stream], &intervals, tree);
                activities.extend(intervals.iter().map(|it| it.start_ns).zip(found));
            }
        }
        let mut names: HashMap<Action, Arc<str>> = HashMap::default();
        let mut named = |(action, stack): (Action, Option<StackId>)| {
            let name = names.entry(action).or_insert_with(|| action_name(recording, action).into());
            Named { name: Arc::clone(name), stack: tree.stack(tree.node(stack)) }
        };
        let gap = |gap: &timeline::Gap| Self {
            interval: gap.interval,
            cause: gap.cause,
            after: named(gap.after),
            before: named(gap.before),
            host: activities.remove(&gap.interval.start_ns),
        };
        gaps.iter().map(gap).collect()
    }

    pub(crate) fn headline(&self) -> String {
        format!(
            "{:>7}  at {} ({}): {} → {}",
            time(self.interval.duration_ns()),
            time(self.interval.start_ns.max(0).unsigned_abs()),
            self.cause.in_words(),
            shorten_name(&self.after.name, NEIGHBOUR_WIDTH),
            shorten_name(&self.before.name, NEIGHBOUR_WIDTH),
        )
    }

    /// Lines on where the host was. `describe` gives those of one stack.
    pub(crate) fn details(&self, describe: impl Fn(&Stack) -> Vec<String>) -> Vec<String> {
        let mut host = Vec::from_iter(self.host.iter().map(HostActivity::in_words));
        let mut call = Vec::new();
        if let Some((function, stack)) = self.call() {
            call = describe(stack);
            host[0] += &format!("; longest call: {function}");
        }
        let parts = [
            ("after", describe(&self.after.stack)),
            ("host", host),
            ("call", call),
            ("before", describe(&self.before.stack)),
        ];
        let headed = |(heading, lines): (&'static str, Vec<String>)| {
            let headings = [heading].into_iter().chain(std::iter::repeat(""));
            headings.zip(lines).map(|(heading, line)| format!("{heading:>7}  {line}"))
        };
        parts.into_iter().flat_map(headed).collect()
    }

    fn call(&self) -> Option<&(String, Stack)> {
        self.host.as_ref()?.call.as_ref()
    }

    fn host_time(&self, reason: Option<WaitReason>) -> Cell<'static> {
        self.host.as_ref().map(|host| Cell::Time(host.ns(reason))).into()
    }

    pub(crate) fn columns() -> Vec<Column<Self>> {
        type Of = Column<Gap>;
        static NO_CALL: Stack = Stack { frames: Vec::new(), site: None };
        vec![
            Of::field("start_ns", |gap| Cell::Moment(gap.interval.start_ns)).shown("Start"),
            Of::field("duration_ns", |gap| Cell::Time(gap.interval.duration_ns()))
                .shown("Duration"),
            Of::field("cause", |gap| Cell::text(gap.cause.name())).shown("Cause"),
            Of::field("after", |gap| Cell::text(&*gap.after.name)).shown("After").names(),
            Of::field("before", |gap| Cell::text(&*gap.before.name)).shown("Before").names(),
            Of::field("host_activity", |gap| {
                gap.host.as_ref().map(|it| Cell::text(it.name())).into()
            })
            .shown("Host")
            .optional(),
            Of::field("synchronize_ns", |gap| gap.host_time(Some(WaitReason::Synchronize))),
            Of::field("copy_ns", |gap| gap.host_time(Some(WaitReason::Copy))),
            Of::field("compile_ns", |gap| gap.host_time(Some(WaitReason::Compile))),
            Of::field("allocate_ns", |gap| gap.host_time(Some(WaitReason::Allocate))),
            Of::field("other_call_ns", |gap| gap.host_time(Some(WaitReason::Unknown))),
            Of::field("own_code_ns", |gap| gap.host_time(None)),
            Of::field("call", |gap| gap.call().map(|(function, _)| Cell::text(function)).into()),
            Of::field("after_frames", |gap| Cell::Stack(&gap.after.stack)),
            Of::field("before_frames", |gap| Cell::Stack(&gap.before.stack)),
            Of::field("call_frames", |gap| Cell::Stack(gap.call().map_or(&NO_CALL, |it| &it.1))),
        ]
    }
}
