//! What each rank of a parallel job ran.

use std::collections::BTreeMap;

use gpulap_trace::read::{Action, Recording, Work};
use gpulap_trace::record::{Families, Process};

use super::total::Total;
use super::{Job, if_empty, missing_family, no_dispatch};
use crate::output::units::fraction;
use crate::output::{Cell, Column};
use crate::summary::{Cause, Occupancy, Timeline, survey};
use crate::{Error, Summary};

/// Whose row a stream counts towards.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Rank(u32),
    /// A process that has no rank, by its stream's position.
    Stream(usize),
}

#[derive(Default)]
struct Account {
    streams: Vec<usize>,
    timeline: Timeline,
}

struct Row<'a> {
    /// Of the rank's processes, the one with the most dispatches.
    process: &'a Process,
    processes: u64,
    total: Total,
    occupancy: Occupancy,
}

pub(super) fn write(job: Job<'_>) -> Result<Summary, Error> {
    let recording = job.recording;
    let request = job.request;
    let picked = job.picked_kernels();
    let listing = job.list(columns(), None)?;
    let mut accounts: BTreeMap<Owner, Account> = BTreeMap::new();
    for stream in 0..recording.streams.len() {
        accounts.entry(owner(recording, stream)).or_default().streams.push(stream);
    }
    let mut totals = vec![Total::default(); recording.streams.len()];
    let on_work = |work: &Work| {
        let stream = recording.queues[work.queue].stream;
        accounts.entry(owner(recording, stream)).or_default().timeline.add(recording, work);
        for execution in &work.executions {
            if matches!(execution.action, Action::Dispatch(kernel) if picked[kernel]) {
                totals[stream].add(execution);
            }
        }
        Ok(())
    };
    let mut summary = survey(recording, on_work, |_| {})?;
    summary.warnings.extend(missing_family(recording, Families::DISPATCH, "dispatches"));

    let row = |Account { streams, timeline }| {
        let busiest = streams.iter().rev().max_by_key(|&&stream| totals[stream].count)?;
        let mut total = Total::default();
        streams.iter().for_each(|&stream| total.absorb(&totals[stream]));
        Some(Row {
            process: &recording.streams[*busiest].process,
            processes: streams.len() as u64,
            total,
            occupancy: timeline.finish(recording),
        })
    };
    // A rank that ran nothing is worth a row. A launcher that merely listed the devices is not.
    let is_worth_a_row = |row: &Row<'_>| row.process.rank.is_some() || row.total.count > 0;
    let rows: Vec<_> = accounts.into_values().filter_map(row).filter(is_worth_a_row).collect();
    let footnotes = if_empty(rows.is_empty(), &no_dispatch(request, &summary));
    listing.finish(rows, &footnotes, summary)
}

fn owner(recording: &Recording, stream: usize) -> Owner {
    recording.streams[stream].process.rank.map_or(Owner::Stream(stream), Owner::Rank)
}

fn columns<'a>() -> Vec<Column<Row<'a>>> {
    type Of<'a> = Column<Row<'a>>;
    vec![
        Of::field("rank", |row| cell(row.process)).shown("Rank"),
        Of::field("host", |row| Cell::text(&row.process.host)).shown("Host").elastic(),
        Of::field("pid", |row| Cell::Id(row.process.pid.into())).shown("Process"),
        Of::field("dispatches", |row| Cell::Count(row.total.count)).shown("Dispatches"),
        Of::field("total_ns", |row| row.total.cell()).shown("Total"),
        Of::field("busy_ns", |row| row.occupancy.cell(|it| Cell::Time(it.busy_ns))).shown("Busy"),
        Of::field("span_ns", |row| row.occupancy.cell(|it| Cell::Time(it.span_ns)))
            .shown("Elapsed"),
        Of::table("Use", |row| {
            row.occupancy.cell(|it| Cell::Share(fraction(it.busy_ns, it.span_ns)))
        })
        .spare(),
        Of::field("host_ns", |row| {
            row.occupancy.cell(|it| Cell::Time(it.idle_ns[Cause::Host as usize]))
        })
        .shown("Starved")
        .spare(),
        Of::field("estimated", |row| Cell::Flag(row.total.is_estimate())),
        Of::field("processes", |row| Cell::Count(row.processes)),
    ]
}

/// The value of the field `rank`, in any view.
pub(super) fn cell(process: &Process) -> Cell<'static> {
    process.rank.map(|rank| Cell::Id(rank.into())).into()
}
