//! What the host was doing during the largest gaps.
//!
//! The gaps are known only after the survey, so this takes a second pass over the waits.

use std::cmp::Reverse;

use gpulap_trace::clock::Interval;
use gpulap_trace::read::{StackId, Stream};
use gpulap_trace::record::{Wait, WaitReason};

use super::waits::{function_name, wait_reason_name};
use crate::output::units::{fraction, percent};
use crate::stacks::{CallTree, Stack};

/// While threads are in several calls at once, the time goes to the first of these. A thread that
/// synchronizes may be one that only ever waits, and then it is not why the GPU has no work.
const PRECEDENCE: [WaitReason; 5] = [
    WaitReason::Compile,
    WaitReason::Allocate,
    WaitReason::Copy,
    WaitReason::Unknown,
    WaitReason::Synchronize,
];

/// A sentence leaves out the parts of a gap that are smaller than this.
const NOTABLE_SHARE: f64 = 0.001;

/// A gap's time, divided by what the host was in.
#[derive(Clone, Debug)]
pub(super) struct HostActivity {
    /// Largest first. `None` stands for the program's own code.
    parts: Vec<(Option<WaitReason>, u64)>,
    /// The longest call of the kind that took most of the gap.
    pub(super) call: Option<(String, Stack)>,
}

/// The parts of one gap that lie in the calls of one kind.
#[derive(Default)]
struct Overlaps {
    intervals: Vec<Interval>,
    longest: Option<(u64, String, Option<StackId>)>,
}

impl Overlaps {
    fn add(&mut self, overlap: Interval, wait: &Wait, stack: Option<StackId>) {
        match self.intervals.last_mut() {
            Some(last) if overlap.start_ns <= last.end_ns && last.start_ns <= overlap.end_ns => {
                *last = last.hull(overlap);
            }
            _ => self.intervals.push(overlap),
        }
        if self.longest.as_ref().is_none_or(|&(ns, ..)| ns < overlap.duration_ns()) {
            self.longest = Some((overlap.duration_ns(), function_name(&wait.function), stack));
        }
    }
}

impl HostActivity {
    /// What a stream's process did during each of `gaps`, which are in order and do not overlap.
    pub(super) fn during(stream: &Stream, gaps: &[Interval], tree: &CallTree) -> Vec<Self> {
        let mut overlaps = Vec::from_iter(gaps.iter().map(|_| <[Overlaps; 5]>::default()));
        stream.for_each_wait(|wait, stack| {
            let start_ns = stream.epoch.rebase(wait.at_ns);
            let end_ns = start_ns.saturating_add_unsigned(wait.duration_ns);
            let first = gaps.partition_point(|gap| gap.end_ns <= start_ns);
            let reached = gaps[first..].iter().take_while(|gap| gap.start_ns < end_ns);
            for (gap, overlaps) in reached.zip(&mut overlaps[first..]) {
                let overlap = Interval {
                    start_ns: start_ns.max(gap.start_ns),
                    end_ns: end_ns.min(gap.end_ns),
                };
                overlaps[wait.reason() as usize].add(overlap, wait, stack);
            }
        });
        gaps.iter().zip(overlaps).map(|(&gap, overlaps)| Self::of(gap, overlaps, tree)).collect()
    }

    fn of(gap: Interval, mut overlaps: [Overlaps; 5], tree: &CallTree) -> Self {
        let mut parts = Vec::new();
        let mut intervals = Vec::new();
        let mut covered_ns = 0;
        for reason in PRECEDENCE {
            intervals.append(&mut overlaps[reason as usize].intervals);
            let union_ns = union_ns(&mut intervals);
            parts.push((Some(reason), union_ns - covered_ns));
            covered_ns = union_ns;
        }
        parts.push((None, gap.duration_ns() - covered_ns));
        parts.retain(|&(_, ns)| ns > 0);
        parts.sort_by_key(|&(_, ns)| Reverse(ns));
        let longest = parts.iter().find_map(|&(it, _)| overlaps[it? as usize].longest.take());
        let call = longest.map(|(_, function, stack)| (function, tree.stack(tree.node(stack))));
        Self { parts, call }
    }

    /// The time in calls of this kind or, for `None`, in the program's own code.
    pub(super) fn ns(&self, reason: Option<WaitReason>) -> u64 {
        self.parts.iter().find(|part| part.0 == reason).map_or(0, |&(_, ns)| ns)
    }

    /// The name in JSON and CSV of what took most of the gap.
    pub(super) fn name(&self) -> &'static str {
        self.parts.first().and_then(|&(reason, _)| reason).map_or("own_code", wait_reason_name)
    }

    /// Such as `97.0% in its own code, 3.0% synchronizing`.
    pub(super) fn in_words(&self) -> String {
        let gap_ns = self.parts.iter().map(|&(_, ns)| ns).sum();
        let part = |&(reason, ns): &(Option<WaitReason>, u64)| {
            let activity = match reason {
                None => "in its own code",
                Some(WaitReason::Synchronize) => "synchronizing",
                Some(WaitReason::Copy) => "copying",
                Some(WaitReason::Compile) => "compiling or loading",
                Some(WaitReason::Allocate) => "allocating or freeing",
                Some(WaitReason::Unknown) => "in other calls",
            };
            format!("{} {activity}", percent(fraction(ns, gap_ns)))
        };
        let notable = self.parts.iter().filter(|&&(_, ns)| fraction(ns, gap_ns) >= NOTABLE_SHARE);
        Vec::from_iter(notable.map(part)).join(", ")
    }
}

fn union_ns(intervals: &mut [Interval]) -> u64 {
    intervals.sort_unstable_by_key(|interval| interval.start_ns);
    let mut reached_ns = i64::MIN;
    let mut union_ns = 0;
    for interval in intervals.iter() {
        if interval.end_ns > reached_ns {
            union_ns += interval.end_ns.abs_diff(interval.start_ns.max(reached_ns));
            reached_ns = interval.end_ns;
        }
    }
    union_ns
}
