//! What each queue was given, and how busy it was.

use gpulap_trace::read::{Action, Call, QueueEntry, Work};
use gpulap_trace::record::{Device, Families, Process};

use super::{Job, if_empty, missing_family};
use crate::output::units::fraction;
use crate::output::{Cell, Column};
use crate::summary::{Cause, Occupancy, Timeline, survey};
use crate::{Error, Summary};

/// Figures from the work that ran on the queue.
#[derive(Default)]
struct OnDevice {
    submissions: u64,
    dispatches: u64,
    transfers: u64,
    submission_ns: Option<u64>,
}

/// Figures from the host's submit calls.
#[derive(Clone, Copy, Default)]
struct OnHost {
    submissions: u64,
    dispatches: u64,
    call_ns: Option<u64>,
}

struct Row<'a> {
    process: &'a Process,
    device: &'a Device,
    queue: &'a QueueEntry,
    on_device: OnDevice,
    on_host: OnHost,
    occupancy: Occupancy,
}

pub(super) fn write(job: Job<'_>) -> Result<Summary, Error> {
    let recording = job.recording;
    let listing = job.list(columns(), None)?;
    let mut per_queue: Vec<(OnDevice, Timeline)> =
        recording.queues.iter().map(|_| Default::default()).collect();
    let mut calls = vec![OnHost::default(); recording.queues.len()];
    let on_work = |work: &Work| {
        let (on_device, timeline) = &mut per_queue[work.queue];
        let stream = &recording.streams[recording.queues[work.queue].stream];
        on_device.add(work, stream.families().contains(Families::DEVICE));
        timeline.add(recording, work);
        Ok(())
    };
    let on_call = |call: Call<'_>| {
        if let Call::Submit { queue, record } = call {
            let on_host = &mut calls[queue];
            on_host.submissions += 1;
            on_host.dispatches = on_host.dispatches.saturating_add(record.dispatches);
            if record.call_ns > 0 {
                on_host.call_ns = Some(on_host.call_ns.unwrap_or(0).saturating_add(record.call_ns));
            }
        }
    };
    let mut summary = survey(recording, on_work, on_call)?;
    summary.warnings.extend(missing_family(recording, Families::QUEUE, "submit calls"));

    // A submit and its work may lie on either side of a window's edge, and must not count twice.
    if !recording.window().is_whole() {
        for (queue, on_host) in recording.queues.iter().zip(&mut calls) {
            if recording.streams[queue.stream].families().contains(Families::DISPATCH) {
                *on_host = OnHost { call_ns: on_host.call_ns, ..OnHost::default() };
            }
        }
    }
    let parts = recording.queues.iter().zip(per_queue).zip(calls);
    let rows = parts.map(|((queue, (on_device, timeline)), on_host)| Row {
        process: &recording.streams[queue.stream].process,
        device: &recording.devices[queue.device].record,
        queue,
        on_device,
        on_host,
        occupancy: timeline.finish(recording),
    });
    let rows: Vec<_> = rows.filter(Row::was_used).collect();
    let footnotes = if_empty(rows.is_empty(), "No submission was recorded.");
    listing.finish(rows, &footnotes, summary)
}

impl OnDevice {
    fn add(&mut self, work: &Work, has_all_spans: bool) {
        self.submissions += if work.is_streamed {
            work.executions.chunk_by(|a, b| a.submission == b.submission).count() as u64
        } else {
            u64::from(!work.continued)
        };
        for execution in &work.executions {
            self.dispatches += u64::from(matches!(execution.action, Action::Dispatch(_)));
            self.transfers += u64::from(matches!(execution.action, Action::Transfer(_)));
        }
        if let Some(span) = work.span.filter(|_| has_all_spans) {
            self.submission_ns =
                Some(self.submission_ns.unwrap_or(0).saturating_add(span.duration_ns()));
        }
    }
}

impl Row<'_> {
    fn was_used(&self) -> bool {
        let OnDevice { dispatches, transfers, .. } = self.on_device;
        self.submissions() + dispatches + transfers > 0 || self.on_host.call_ns.is_some()
    }

    /// Either channel may be missing, or end sooner than the other.
    fn submissions(&self) -> u64 {
        self.on_host.submissions.max(self.on_device.submissions)
    }

    fn idle(&self, cause: Cause) -> Cell<'static> {
        self.occupancy.cell(|it| Cell::Time(it.idle_ns[cause as usize]))
    }
}

fn columns<'a>() -> Vec<Column<Row<'a>>> {
    type Of<'a> = Column<Row<'a>>;
    vec![
        Of::field("pid", |row| Cell::Id(row.process.pid.into())).shown("Process"),
        Of::field("device", |row| Cell::Id(row.device.index.into())),
        Of::field("queue", |row| Cell::Id(row.queue.record.index.into())).shown("Queue"),
        Of::field("name", |row| Cell::text(&row.queue.record.name)).shown("Name").elastic(),
        Of::field("submissions", |row| Cell::Count(row.submissions())).shown("Submissions"),
        Of::field("dispatches", |row| {
            Cell::Count(row.on_device.dispatches.max(row.on_host.dispatches))
        })
        .shown("Dispatches"),
        Of::field("transfers", |row| Cell::Count(row.on_device.transfers)),
        Of::field("busy_ns", |row| row.occupancy.cell(|it| Cell::Time(it.busy_ns))).shown("Busy"),
        Of::field("span_ns", |row| row.occupancy.cell(|it| Cell::Time(it.span_ns)))
            .shown("Elapsed"),
        Of::field("call_ns", |row| row.on_host.call_ns.map(Cell::Time).into())
            .shown("In calls")
            .spare(),
        Of::field("submission_ns", |row| row.on_device.submission_ns.map(Cell::Time).into())
            .shown("In submissions")
            .spare(),
        Of::table("Use", |row| {
            row.occupancy.cell(|it| Cell::Share(fraction(it.busy_ns, it.span_ns)))
        })
        .spare(),
        Of::field("barrier_ns", |row| row.idle(Cause::Barrier)).shown("At barriers").spare(),
        Of::field("within_submission_ns", |row| row.idle(Cause::WithinSubmission)),
        Of::field("stall_ns", |row| row.idle(Cause::Stall)),
        Of::field("host_ns", |row| row.idle(Cause::Host)).shown("Starved").spare(),
        Of::field("queued_ns", |row| row.idle(Cause::Queued)),
        Of::field("untimed_ns", |row| row.idle(Cause::Untimed)),
        Of::field("unexplained_ns", |row| row.idle(Cause::Unexplained)),
        Of::field("device_name", |row| Cell::text(&row.device.name))
            .shown("Device")
            .elastic()
            .spare(),
        Of::field("host", |row| Cell::text(&row.process.host)),
        Of::field("rank", |row| super::ranks::cell(row.process)).shown("Rank").spare(),
        Of::field("other_work_ns", |row| row.idle(Cause::OtherWork)),
    ]
}
