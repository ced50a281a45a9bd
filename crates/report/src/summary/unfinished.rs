//! Submissions that were never seen to finish: after a hang, a lost device or a kill.

use std::collections::{BTreeMap, BTreeSet};

use gpulap_trace::read::{Action, Ending, Recording, Work};
use gpulap_trace::record::{Families, Submit};
use serde::Serialize;

use crate::output::text::shorten;
use crate::output::units::counted;

/// A warning names this many kernels; JSON has them all.
const NAMED_KERNELS: usize = 8;

/// In a program that is still running, a younger submission is merely on its way to the disk.
const IN_FLIGHT_NS: u64 = 1_000_000_000;

/// How sure it is that a submission never finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    DeviceLost,
    /// The producer gave up waiting for it.
    Abandoned,
    /// The stream ends without any record of its end.
    Uncollected,
}

/// The first unfinished submission of a queue, and those stuck behind it.
#[derive(Debug, Serialize)]
pub(super) struct Unfinished {
    pid: u32,
    device: u32,
    queue: u32,
    submission: u64,
    submitted_ns: i64,
    state: State,
    kernels: Vec<String>,
    later_submissions: u64,
    later_kernels: Vec<String>,
}

/// What one queue has left unfinished.
struct Backlog {
    first: u64,
    last: u64,
    submitted_ns: i64,
    state: State,
    later_submissions: u64,
    kernels: BTreeSet<usize>,
    later_kernels: BTreeSet<usize>,
}

#[derive(Default)]
pub(super) struct Backlogs(BTreeMap<usize, Backlog>);

impl Backlogs {
    /// Notes work that its producer gave up on.
    pub(super) fn add_work(&mut self, work: &Work) {
        self.kernels_of(work.queue, work.submission, work.submitted_ns, State::Abandoned);
        for execution in &work.executions {
            let submitted_ns = execution.submitted_ns.unwrap_or(work.submitted_ns);
            let kernels =
                self.kernels_of(work.queue, execution.submission, submitted_ns, State::Abandoned);
            if let Action::Dispatch(kernel) = execution.action {
                kernels.insert(kernel);
            }
        }
    }

    /// Notes a submit that is later than all the work in its queue's channel.
    pub(super) fn add_submit(&mut self, recording: &Recording, queue: usize, submit: &Submit) {
        let stream = &recording.streams[recording.queues[queue].stream];
        let work_is_recorded = stream.families().intersects(Families::DISPATCH | Families::DEVICE);
        let is_in_flight = matches!(stream.ending, Ending::Growing { read_ns }
            if read_ns.saturating_sub(submit.at_ns) < IN_FLIGHT_NS);
        if work_is_recorded && submit.command_buffers > 0 && !is_in_flight {
            let submitted_ns = stream.epoch.rebase(submit.at_ns);
            self.kernels_of(queue, submit.submission, submitted_ns, State::Uncollected).extend(
                submit.kernels.iter().map(|&kernel| stream.kernel_at(kernel, submit.at_ns)),
            );
        }
    }

    /// Adds backlogs that come after these on their queues.
    pub(super) fn append(&mut self, later: Self) {
        for (queue, behind) in later.0 {
            if let Some(ahead) = self.0.get_mut(&queue) {
                ahead.later_submissions += 1 + behind.later_submissions;
                ahead.later_kernels.extend(behind.kernels.iter().chain(&behind.later_kernels));
            } else {
                self.0.insert(queue, behind);
            }
        }
    }

    pub(super) fn finish(self, recording: &Recording) -> Vec<Unfinished> {
        let names = |kernels: &BTreeSet<usize>| {
            let names = kernels.iter().map(|&kernel| &recording.kernels[kernel].name);
            names.collect::<BTreeSet<_>>().into_iter().cloned().collect()
        };
        let describe = |(queue, backlog): (usize, Backlog)| {
            let queue = &recording.queues[queue];
            let device = &recording.devices[queue.device];
            Unfinished {
                pid: recording.streams[queue.stream].process.pid,
                device: device.record.index,
                queue: queue.record.index,
                submission: backlog.first,
                submitted_ns: backlog.submitted_ns,
                state: if device.lost { State::DeviceLost } else { backlog.state },
                kernels: names(&backlog.kernels),
                later_submissions: backlog.later_submissions,
                later_kernels: names(&backlog.later_kernels),
            }
        };
        self.0.into_iter().map(describe).collect()
    }

    fn kernels_of(
        &mut self,
        queue: usize,
        submission: u64,
        submitted_ns: i64,
        state: State,
    ) -> &mut BTreeSet<usize> {
        let backlog = self.0.entry(queue).or_insert_with(|| Backlog {
            first: submission,
            last: submission,
            submitted_ns,
            state,
            later_submissions: 0,
            kernels: BTreeSet::new(),
            later_kernels: BTreeSet::new(),
        });
        backlog.later_submissions += u64::from(submission > backlog.last);
        backlog.last = submission.max(backlog.last);
        if submission == backlog.first { &mut backlog.kernels } else { &mut backlog.later_kernels }
    }
}

impl Unfinished {
    pub(super) fn warning(&self) -> String {
        let Self { submission, queue, pid, .. } = self;
        let fate = match self.state {
            State::DeviceLost => "never finished: the device was lost",
            State::Abandoned => "never finished: it hung, or the program did not wait for it",
            State::Uncollected => {
                "was never seen to finish: it hung, or the recording ended before it was collected"
            }
        };
        let mut warning = format!(
            "Submission {submission} on queue {queue} of process {pid} {fate}. Its kernels: {}.",
            list(&self.kernels)
        );
        if self.later_submissions > 0 {
            let later = counted(self.later_submissions, "more submission", "more submissions");
            warning +=
                &format!(" Behind it: {later}, with kernels: {}.", list(&self.later_kernels));
        }
        warning
    }
}

fn list(names: &[String]) -> String {
    let named: Vec<_> = names.iter().take(NAMED_KERNELS).map(|name| shorten(name, 120)).collect();
    match names.len() - named.len() {
        _ if named.is_empty() => "none".into(),
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
