//! When draws, copies and other work that has no times may have been running.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use gpulap_trace::read::{Action, Work};

/// The intervals in which there may have been such work. They are queried in rising order.
#[derive(Default)]
pub(super) struct OtherWork {
    /// By queue, the latest end of a timed command. Untimed work that follows is counted from
    /// there.
    queue_ends_ns: HashMap<usize, i64>,
    /// The start and end of each interval that no query has reached yet.
    intervals: BinaryHeap<Reverse<(i64, i64)>>,
    /// The latest end of the intervals that have been reached.
    until_ns: Option<i64>,
}

impl OtherWork {
    pub(super) fn add(&mut self, work: &Work) {
        let earliest_ns = work.span.map_or(work.submitted_ns, |span| span.start_ns);
        let queue_end_ns = self.queue_ends_ns.entry(work.queue).or_insert(i64::MIN);
        let mut add = |after_ns: i64, end_ns: i64| {
            let start_ns = after_ns.max(earliest_ns);
            self.intervals.extend((start_ns < end_ns).then_some(Reverse((start_ns, end_ns))));
        };
        let mut is_pending = false;
        for execution in &work.executions {
            is_pending |= execution.flags.after_other_work;
            match execution.time {
                Ok(interval) => {
                    if std::mem::take(&mut is_pending) {
                        add(*queue_end_ns, interval.start_ns);
                    }
                    *queue_end_ns = interval.end_ns.max(*queue_end_ns);
                }
                Err(_) => is_pending |= !matches!(execution.action, Action::Dispatch(_)),
            }
        }
        let collected_ns = is_pending.then(|| work.collected_ns());
        if let Some(latest_ns) = work.other_work_until_ns().or(collected_ns) {
            add(*queue_end_ns, work.span.map_or(latest_ns, |span| span.end_ns));
        }
    }

    /// How much of this time may hold other work. It must not lie before that of an earlier call.
    #[inline]
    pub(super) fn within(&mut self, start_ns: i64, end_ns: i64) -> u64 {
        let mut counted_to_ns = self.until_ns.unwrap_or(start_ns).clamp(start_ns, end_ns);
        let mut covered_ns = counted_to_ns.abs_diff(start_ns);
        while let Some(&Reverse((from_ns, to_ns))) = self.intervals.peek()
            && from_ns < end_ns
        {
            self.intervals.pop();
            self.until_ns = self.until_ns.max(Some(to_ns));
            let to_ns = to_ns.clamp(counted_to_ns, end_ns);
            covered_ns += to_ns.abs_diff(from_ns.clamp(counted_to_ns, to_ns));
            counted_to_ns = to_ns;
        }
        covered_ns
    }
}
