//! The page of a recording. Its tables are `report`'s own, so the two cannot disagree.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io::{self, Write};
use std::{mem, panic, thread};

use foldhash::HashMap;
use gpulap_trace::read::{Action, Call, Recording, Window};
use serde::Serialize;
use serde_json::{Map, Value};

use super::counts::Counts;
use super::details::{Detail, Sampler};
use super::flame::Flame;
use super::heaps::{Heap, MAX_HEAPS};
use super::names::Name;
use super::tracks::{Timeline, Tracks};
use super::{MAX_CHARTS, MAX_ROWS, MAX_TEXT_WIDTH, html};
use crate::output::text::shorten;
use crate::view::kernels::excess_in_words;
use crate::view::{self, Job};
use crate::{Error, Format, Request, Screen, Summary, Typical, View};

const MAX_KERNELS: usize = 2000;

/// The fields of a row of `report --format json`.
type Row = Map<String, Value>;

#[derive(Serialize)]
#[serde(tag = "kind", rename = "recording")]
struct Page<'a> {
    title: &'a str,
    summary: &'a Summary,
    what_ran: Option<String>,
    verdict: Option<String>,
    notes: Vec<String>,
    kernels: Vec<Kernel>,
    kernel_limits: Vec<String>,
    flame: Option<Flame>,
    timeline: Timeline,
    heaps: Vec<Heap>,
    views: BTreeMap<&'static str, Table>,
}

#[derive(Serialize)]
struct Kernel {
    #[serde(flatten)]
    row: Row,
    name: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<Detail>,
}

#[derive(Serialize)]
struct Table {
    rows: Vec<Row>,
    notes: Vec<String>,
}

/// Writes the page of `recording`.
pub fn write(recording: Recording, title: &str, out: &mut dyn Write) -> Result<Summary, Error> {
    let (ranking, mut counts) = both(
        || report(&recording, View::Kernels, "kernels", MAX_KERNELS),
        || Counts::of(&recording),
    )?;
    let (mut ranking, summary) = ranking?;
    let by_name: HashMap<_, _> = ranking.rows.iter().map(name).zip(0..).collect();
    // For each of the recording's kernels, the row that has its name.
    let row_of = Vec::from_iter(recording.kernels.iter().map(|it| by_name.get(&*it.name).copied()));

    let timed = |row: &Row| number(row, "count") - number(row, "untimed");
    let costliest = ranking.rows.iter().take(MAX_CHARTS);
    let mut samplers: Vec<_> = costliest.map(|row| Sampler::new(timed(row))).collect();
    for group in mem::take(&mut counts.shapes) {
        if let Some(sampler) = row_of[group.kernel].and_then(|row| samplers.get_mut(row)) {
            sampler.add_shape(&recording, group);
        }
    }
    let tracks = Tracks::new(&recording, &counts, &row_of, ranking.rows.len());
    let (views, (timeline, flame)) = both(
        || other_views(&recording, &counts),
        || (trace(&recording, &row_of, tracks, &mut samplers), Flame::of(&recording, &by_name)),
    )?;

    let mut details: Vec<_> = samplers.into_iter().map(|it| it.finish(counts.extent().0)).collect();
    if !recording.is_delayed() {
        add_capture_commands(recording, &row_of, &mut details);
    }
    if ranking.rows.len() > MAX_CHARTS {
        ranking.notes.push(format!("Only the costliest {MAX_CHARTS} kernels have charts."));
    }
    let totals = ranking.rows.iter().map(|row| number(row, "total_ns"));
    let excess = excess_in_words(totals.fold(0, u64::saturating_add), &summary);
    let names = Name::of_each(&Vec::from_iter(ranking.rows.iter().map(name)));
    let mut details = details.into_iter();
    let kernels = ranking.rows.into_iter().zip(names).map(|(mut row, name)| {
        row.remove("name");
        row.remove("counters");
        row.remove("statistics");
        Kernel { row: with_short_texts(row), name, detail: details.next() }
    });
    counts.heaps.truncate(MAX_HEAPS);
    let page = Page {
        title,
        summary: &summary,
        what_ran: (summary.dispatches > 0).then(|| summary.what_ran()),
        verdict: summary.verdict(),
        notes: excess.into_iter().chain(summary.notes()).collect(),
        kernels: kernels.collect(),
        kernel_limits: ranking.notes,
        flame: flame?,
        timeline,
        heaps: counts.heaps,
        views: views?,
    };
    html::write(&page, out)?;
    Ok(summary)
}

/// Runs the two at once.
fn both<A: Send, B>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> io::Result<(A, B)> {
    thread::scope(|scope| {
        let first = thread::Builder::new().spawn_scoped(scope, first)?;
        let second = second();
        Ok((first.join().unwrap_or_else(|payload| panic::resume_unwind(payload)), second))
    })
}

/// The first `limit` rows of a view, which its JSON calls `field`.
fn report(
    recording: &Recording,
    view: View,
    field: &str,
    limit: usize,
) -> Result<(Table, Summary), Error> {
    let format = Format::Json;
    let top = Some(limit + 1);
    let split = view == View::Transfers;
    let request = Request { view, format, top, split, ..Request::default() };
    let mut json = Vec::new();
    let request = &request;
    let screen = Screen::default();
    let summary = view::write(Job { recording, request, is_brief: true, screen, out: &mut json })?;
    let mut document: Value = serde_json::from_slice(&json).map_err(io::Error::from)?;
    let mut rows: Vec<Row> =
        serde_json::from_value(document[field].take()).map_err(io::Error::from)?;
    let notes = Vec::from_iter((rows.len() > limit).then(|| {
        format!("Only the first {limit} rows are here. `gpulap report --view {field}` has all.")
    }));
    rows.truncate(limit);
    Ok((Table { rows, notes }, summary))
}

/// Each takes a pass, so those that would be empty are not made.
fn other_views(
    recording: &Recording,
    counts: &Counts,
) -> Result<BTreeMap<&'static str, Table>, Error> {
    let has_ranks = recording.streams.iter().any(|stream| stream.process.rank.is_some());
    let views = [
        (View::Ranks, "ranks", has_ranks),
        (View::Transfers, "transfers", counts.has_transfers),
        (View::Memory, "memory", !counts.heaps.is_empty()),
        (View::Queues, "queues", counts.loads.iter().any(|it| it.commands + it.submits > 0)),
        (View::Labels, "labels", counts.has_labels),
        (View::Waits, "waits", counts.has_waits),
    ];
    let table = |(view, field, _)| {
        let (Table { rows, mut notes }, _) = report(recording, view, field, MAX_ROWS)?;
        if view == View::Memory && counts.heaps.len() > MAX_HEAPS {
            notes.push(format!("The chart has the {MAX_HEAPS} heaps with the highest peaks."));
        }
        Ok((field, Table { rows: rows.into_iter().map(with_short_texts).collect(), notes }))
    };
    views.into_iter().filter(|&(.., has_rows)| has_rows).map(table).collect()
}

/// The second pass, which knows each kernel's rank.
fn trace(
    recording: &Recording,
    row_of: &[Option<usize>],
    mut tracks: Tracks<'_>,
    samplers: &mut [Sampler],
) -> Timeline {
    let Ok(_) = recording.for_each_work(|work| {
        tracks.add_work(work);
        for execution in &work.executions {
            if let Action::Dispatch(kernel) = execution.action
                && let Some(sampler) = row_of[kernel].and_then(|row| samplers.get_mut(row))
            {
                sampler.add(execution);
            }
        }
        Ok::<_, Infallible>(())
    });
    recording.for_each_call(|call| {
        if let Call::Submit { queue, record } = call {
            tracks.add_submit(queue, record);
        }
    });
    tracks.finish()
}

fn add_capture_commands(recording: Recording, row_of: &[Option<usize>], details: &mut [Detail]) {
    // A capture counts executions from the program's start.
    let window = recording.window();
    let recording = &recording.cut(Window::default());
    let kernel_in = |row| row_of.iter().position(|&it| it == Some(row));
    let kernels: Vec<_> =
        (0..details.len()).map_while(|row| Some((kernel_in(row)?, None))).collect();
    for (detail, typical) in details.iter_mut().zip(Typical::of_each(recording, &kernels, window)) {
        detail.capture = typical.and_then(|typical| typical.command_for_its_process(recording));
    }
}

fn name(row: &Row) -> &str {
    row.get("name").and_then(Value::as_str).unwrap_or_default()
}

fn number(row: &Row, field: &str) -> u64 {
    row.get(field).and_then(Value::as_u64).unwrap_or(0)
}

fn with_short_texts(mut row: Row) -> Row {
    for value in row.values_mut() {
        if let Value::String(text) = value
            && text.len() > MAX_TEXT_WIDTH
        {
            *text = shorten(text, MAX_TEXT_WIDTH).into_owned();
        }
    }
    row
}
