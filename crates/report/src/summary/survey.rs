//! The one pass over a recording that feeds a view and the summary.

use std::{io, panic, thread};

use gpulap_trace::read::{Call, Findings, Recording, Work};

use super::Summary;
use super::counts::Counts;
use super::timeline::{LARGEST_GAPS, Timeline};
use super::unfinished::Backlogs;
use super::waits::WaitTally;
use crate::stacks::CallTree;

/// What the pass gathers for the summary.
#[derive(Default)]
pub(super) struct Gathered {
    pub(super) counts: Counts,
    pub(super) timeline: Timeline,
    pub(super) backlogs: Backlogs,
    pub(super) waits: WaitTally,
    pub(super) findings: Findings,
    /// What the probe added to submit calls, if that was measured.
    pub(super) probe_ns: Option<u64>,
}

/// Runs a [`Survey`] for a caller that has no use for the call tree itself.
pub(crate) fn survey(
    recording: &Recording,
    on_work: impl FnMut(&Work) -> io::Result<()>,
    on_call: impl FnMut(Call<'_>) + Send,
) -> io::Result<Summary> {
    Survey::new(recording, &CallTree::of(recording)).run(on_work, on_call)
}

pub(crate) struct Survey<'a> {
    recording: &'a Recording,
    tree: &'a CallTree,
    gaps: usize,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(recording: &'a Recording, tree: &'a CallTree) -> Self {
        Self { recording, tree, gaps: LARGEST_GAPS }
    }

    /// Keeps this many of the largest gaps, in [`Summary::gaps`].
    pub(crate) fn with_gaps(self, gaps: usize) -> Self {
        Self { gaps, ..self }
    }

    /// Shows all work to `on_work` and, on another thread, all calls to `on_call`.
    pub(crate) fn run(
        self,
        mut on_work: impl FnMut(&Work) -> io::Result<()>,
        on_call: impl FnMut(Call<'_>) + Send,
    ) -> io::Result<Summary> {
        let Self { recording, tree, gaps } = self;
        thread::scope(|scope| {
            let calls = thread::Builder::new()
                .spawn_scoped(scope, || survey_calls(recording, tree, on_call))?;
            let mut survey =
                Gathered { timeline: Timeline::with_gaps(gaps), ..Gathered::default() };
            survey.findings = recording.for_each_work(|work| {
                survey.counts.add(recording, work);
                survey.timeline.add(recording, work);
                if work.unfinished {
                    survey.backlogs.add_work(work);
                }
                on_work(work)
            })?;
            let calls = calls.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
            survey.backlogs.append(calls.backlogs);
            survey.findings.absorb(calls.findings);
            survey.waits = calls.waits;
            survey.probe_ns = calls.probe_ns;
            Ok(Summary::new(recording, tree, survey))
        })
    }
}

fn survey_calls(
    recording: &Recording,
    tree: &CallTree,
    mut on_call: impl FnMut(Call<'_>),
) -> Gathered {
    let queues = 0..recording.queues.len();
    let last_collected: Vec<u64> = queues.map(|queue| recording.last_collected(queue)).collect();
    let mut survey = Gathered::default();
    survey.findings = recording.for_each_call(|call| {
        if let Call::Submit { queue, record } = call {
            if record.probe_ns > 0 {
                survey.probe_ns =
                    Some(survey.probe_ns.unwrap_or(0).saturating_add(record.probe_ns));
            }
            if record.submission > last_collected[queue] {
                survey.backlogs.add_submit(recording, queue, record);
            }
        }
        if let Call::Wait { stream, stack, record } = call {
            survey.waits.add(stream, tree.site_id(tree.node(stack)), record);
        }
        on_call(call);
    });
    survey
}
