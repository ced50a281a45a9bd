//! Busy time as the union of intervals, and a cause for every gap in it.

use gpulap_trace::clock::Interval;
use gpulap_trace::read::{Action, Execution, Recording, StackId, Work};
use gpulap_trace::record::Untimed;

use super::other_work::OtherWork;
use super::pauses::is_paused_between;
use super::reorder::Reorder;
use crate::output::Cell;

/// How many of the largest gaps a summary has.
pub(super) const LARGEST_GAPS: usize = 5;

/// A barrier costs more after a real kernel than in the trial that measures it, since caches are
/// flushed and threads have gone to sleep. It costs no more than the larger of these.
const STALL_BARRIERS: f64 = 100.0;
const STALL_NS: u64 = 1_000_000;

/// Why no timed command was running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// A barrier stood between two commands of one submission.
    Barrier,
    /// Nothing that was recorded stood between two commands of one submission.
    WithinSubmission,
    /// Two commands of one submission were too far apart for a barrier to explain it.
    Stall,
    /// The host had not yet submitted the next command.
    Host,
    /// The host had submitted the next command, but the device had not started it.
    Queued,
    /// Dispatches that have no times ran, or may have.
    Untimed,
    /// The recording does not tell when the next command was submitted.
    Unexplained,
    /// Draws, copies or other work that has no times ran, or may have.
    OtherWork,
}

impl Cause {
    pub(crate) const ALL: [Self; 8] = [
        Self::Barrier,
        Self::WithinSubmission,
        Self::Stall,
        Self::Host,
        Self::Queued,
        Self::Untimed,
        Self::Unexplained,
        Self::OtherWork,
    ];

    /// Its name in JSON and CSV.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Barrier => "barrier",
            Self::WithinSubmission => "within_submission",
            Self::Stall => "stall",
            Self::Host => "host",
            Self::Queued => "queued",
            Self::Untimed => "untimed",
            Self::Unexplained => "unexplained",
            Self::OtherWork => "other_work",
        }
    }

    pub(crate) fn in_words(self) -> &'static str {
        match self {
            Self::WithinSubmission => "no barrier",
            Self::OtherWork => "other work",
            _ => self.name(),
        }
    }

    /// Whether the host may be to blame. A driver can load a kernel within its launch call, which
    /// makes the gap [`Self::Queued`].
    pub(super) fn may_be_the_hosts(self) -> bool {
        matches!(self, Self::Host | Self::Queued | Self::Unexplained)
    }

    /// Whether the device was certainly idle. With the other causes it may have been busy.
    pub(crate) fn is_idle(self) -> bool {
        !matches!(self, Self::Untimed | Self::OtherWork)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Gap {
    pub(crate) interval: Interval,
    /// The cause of its greater part.
    pub(crate) cause: Cause,
    pub(crate) after: (Action, Option<StackId>),
    pub(crate) before: (Action, Option<StackId>),
    /// The queue of the command that ends it.
    pub(crate) queue: usize,
}

/// Where the time between the first start and the last end went, apart from the gaps that hold a
/// pause. The parts add up to the span.
#[derive(Debug, Default)]
pub(crate) struct Occupancy {
    pub(crate) span_ns: u64,
    pub(crate) busy_ns: u64,
    /// Indexed by [`Cause`].
    pub(crate) idle_ns: [u64; Cause::ALL.len()],
    /// Largest first.
    pub(crate) largest_gaps: Vec<Gap>,
}

/// Running counts of what can stand between two commands.
///
/// Commands that overlap start in any order, so a gap's neighbours need not be neighbours in their
/// submission. Something stood between them exactly if their counts differ.
#[derive(Clone, Copy, Default)]
struct GapCounts {
    barriers: u32,
    untimed: u32,
}

#[derive(Clone, Copy)]
struct Run {
    interval: Interval,
    action: Action,
    stack: Option<StackId>,
    submitted_ns: Option<i64>,
    submission: u64,
    queue: u32,
    /// It is a submission by itself, as every command of a CUDA stream or an HSA queue is.
    is_streamed: bool,
    gap_counts: GapCounts,
}

impl Run {
    /// Whether the command was already queued behind `last` when that ended.
    fn was_behind(&self, last: &Self) -> bool {
        let was_waiting =
            self.is_streamed && self.submitted_ns.is_some_and(|ns| ns <= last.interval.end_ns);
        self.queue == last.queue && (self.submission == last.submission || was_waiting)
    }

    /// Its stream, and when it was submitted or, if that is not known, started.
    fn submit(&self, recording: &Recording) -> (usize, i64) {
        let stream = recording.queues[self.queue as usize].stream;
        (stream, self.submitted_ns.unwrap_or(self.interval.start_ns))
    }
}

/// Sweeps over commands in the order in which they start.
#[derive(Default)]
pub(crate) struct Timeline {
    gap_counts: GapCounts,
    other_work: OtherWork,
    waiting: Reorder<Run>,
    /// Of the commands swept so far, the one that ends last.
    frontier: Option<Run>,
    occupancy: Occupancy,
    /// How many of the largest gaps are kept.
    max_gaps: usize,
}

impl Timeline {
    pub(super) fn with_gaps(max_gaps: usize) -> Self {
        Self { max_gaps, ..Self::default() }
    }

    pub(crate) fn add(&mut self, recording: &Recording, work: &Work) {
        let count = |counter: &mut u32, seen: bool| *counter = counter.wrapping_add(seen.into());
        let gap_counts = &mut self.gap_counts;
        self.other_work.add(work);
        for execution in &work.executions {
            let action = execution.action;
            let flags = execution.flags;
            count(&mut gap_counts.barriers, flags.after_barrier || flags.isolated);
            match (execution.time, action) {
                (Ok(interval), _) => {
                    let Execution { submitted_ns, submission, stack, .. } = *execution;
                    let queue = work.queue as u32;
                    let gap_counts = *gap_counts;
                    let is_streamed = work.is_streamed;
                    let run = Run {
                        interval,
                        action,
                        stack,
                        submitted_ns,
                        submission,
                        queue,
                        is_streamed,
                        gap_counts,
                    };
                    self.waiting.push(interval.start_ns, run);
                }
                (Err(Untimed::Empty), _) => {}
                (Err(_), Action::Dispatch(_)) => count(&mut gap_counts.untimed, true),
                (Err(_), _) => {}
            }
        }
        // Work comes by rising start, give or take a queue that starts later work first.
        if let Some(limit_ns) = self.waiting.settle() {
            self.sweep_up_to(recording, limit_ns);
        }
    }

    pub(crate) fn finish(mut self, recording: &Recording) -> Occupancy {
        self.sweep_up_to(recording, i64::MAX);
        let span_ns = self.occupancy.busy_ns + self.occupancy.idle_ns.iter().sum::<u64>();
        Occupancy { span_ns, ..self.occupancy }
    }

    fn sweep_up_to(&mut self, recording: &Recording, limit_ns: i64) {
        while let Some(run) = self.waiting.pop_up_to(limit_ns) {
            self.sweep(recording, run);
        }
    }

    #[inline]
    fn sweep(&mut self, recording: &Recording, run: Run) {
        let Interval { start_ns, end_ns } = run.interval;
        let covered_ns = self.frontier.as_ref().map_or(start_ns, |last| last.interval.end_ns);
        if end_ns < covered_ns {
            return;
        }
        if let Some(last) = &self.frontier
            && start_ns > covered_ns
            && !is_paused_between(recording, last.submit(recording), run.submit(recording))
        {
            let cause = self.occupancy.add_gap(recording, &mut self.other_work, last, &run);
            let gap = Gap {
                interval: Interval { start_ns: covered_ns, end_ns: start_ns },
                cause,
                after: (last.action, last.stack),
                before: (run.action, run.stack),
                queue: run.queue as usize,
            };
            self.occupancy.keep_if_large(gap, self.max_gaps);
        }
        self.occupancy.busy_ns += end_ns.abs_diff(start_ns.max(covered_ns));
        self.frontier = Some(run);
    }
}

impl Occupancy {
    /// Missing if nothing was timed: the device is then not known to have been idle.
    pub(crate) fn cell(&self, value: impl FnOnce(&Self) -> Cell<'static>) -> Cell<'static> {
        (self.span_ns > 0).then(|| value(self)).into()
    }

    /// Returns the cause of the gap's greater part.
    #[inline]
    fn add_gap(
        &mut self,
        recording: &Recording,
        other_work: &mut OtherWork,
        last: &Run,
        next: &Run,
    ) -> Cause {
        let interval = Interval { start_ns: last.interval.end_ns, end_ns: next.interval.start_ns };
        let gap_ns = interval.duration_ns();
        let mut greatest = (0, Cause::Unexplained);
        let mut charge = |cause: Cause, start_ns: i64, end_ns: i64| {
            let other_ns = if cause.is_idle() { other_work.within(start_ns, end_ns) } else { 0 };
            let own_ns = end_ns.abs_diff(start_ns) - other_ns;
            for (ns, cause) in [(own_ns, cause), (other_ns, Cause::OtherWork)] {
                self.idle_ns[cause as usize] += ns;
                if ns > greatest.0 {
                    greatest = (ns, cause);
                }
            }
        };
        let Interval { start_ns, end_ns } = interval;
        if last.gap_counts.untimed != next.gap_counts.untimed {
            charge(Cause::Untimed, start_ns, end_ns);
        } else if next.submitted_ns.is_none() && !next.was_behind(last) {
            charge(Cause::Unexplained, start_ns, end_ns);
        } else if let Some(submitted_ns) = next.submitted_ns.filter(|_| !next.was_behind(last)) {
            let submitted_ns = submitted_ns.clamp(start_ns, end_ns);
            charge(Cause::Host, start_ns, submitted_ns);
            charge(Cause::Queued, submitted_ns, end_ns);
        } else if is_stall(recording, next.queue, gap_ns) {
            charge(Cause::Stall, start_ns, end_ns);
        } else if last.gap_counts.barriers != next.gap_counts.barriers {
            charge(Cause::Barrier, start_ns, end_ns);
        } else {
            charge(Cause::WithinSubmission, start_ns, end_ns);
        }
        greatest.1
    }

    #[inline]
    fn keep_if_large(&mut self, gap: Gap, max_gaps: usize) {
        let gaps = &mut self.largest_gaps;
        let is_no_smaller =
            |other: &Gap| other.interval.duration_ns() >= gap.interval.duration_ns();
        if gaps.len() < max_gaps || !gaps.last().is_none_or(is_no_smaller) {
            gaps.insert(gaps.partition_point(is_no_smaller), gap);
            gaps.truncate(max_gaps);
        }
    }
}

#[inline]
fn is_stall(recording: &Recording, queue: u32, gap_ns: u64) -> bool {
    let overhead = || recording.devices[recording.queues[queue as usize].device].overhead.as_ref();
    gap_ns > STALL_NS
        && overhead().is_none_or(|overhead| gap_ns as f64 > STALL_BARRIERS * overhead.barrier_ns)
}
