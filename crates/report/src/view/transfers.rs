//! Copies, fills and updates.

use std::collections::BTreeMap;

use gpulap_trace::read::{Action, Work};
use gpulap_trace::record::{Direction, Families, Operation};

use super::kernel_groups::MAX_SHAPES;
use super::times::{self, Tally, Times};
use super::{Job, if_empty, missing_family};
use crate::output::{Cell, Column};
use crate::summary::{operation_name, survey};
use crate::{Error, Summary};

#[derive(Clone, Copy, Default)]
struct Volume {
    bytes: u64,
    /// Of the transfers whose size and time are both known.
    rated_bytes: u64,
    rated_ns: u64,
}

impl Volume {
    fn bytes_per_second(self) -> Option<u64> {
        let rate = (u128::from(self.rated_bytes) * 1_000_000_000).checked_div(self.rated_ns.into());
        rate?.try_into().ok()
    }
}

/// What the transfers of a row share. Unless rows are split, that is only the operation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Kind {
    operation: Operation,
    direction: Direction,
    size: Option<u64>,
}

struct Row {
    kind: Kind,
    volume: Volume,
    times: Times,
}

impl AsRef<Times> for Row {
    fn as_ref(&self) -> &Times {
        &self.times
    }
}

pub(super) fn write(job: Job<'_>) -> Result<Summary, Error> {
    let recording = job.recording;
    let split = job.request.split;
    let listing = job.list(columns(split), Some("total"))?;
    let mut groups: BTreeMap<Kind, (Tally, Volume)> = BTreeMap::new();
    let on_work = |work: &Work| {
        for execution in &work.executions {
            let Action::Transfer(operation) = execution.action else { continue };
            let shape = work.shape(execution);
            let bytes = shape.bytes;
            let direction = if split { shape.direction() } else { Direction::Unknown };
            let mut kind =
                Kind { operation, direction, size: (split && bytes > 0).then_some(bytes) };
            if groups.len() >= MAX_SHAPES && !groups.contains_key(&kind) {
                kind.size = None;
            }
            let (tally, volume) = groups.entry(kind).or_default();
            tally.add(execution);
            volume.bytes = volume.bytes.saturating_add(bytes);
            if let (Ok(interval), 1..) = (execution.time, bytes) {
                volume.rated_bytes = volume.rated_bytes.saturating_add(bytes);
                volume.rated_ns = volume.rated_ns.saturating_add(interval.duration_ns());
            }
        }
        Ok(())
    };
    let mut summary = survey(recording, on_work, |_| {})?;
    // Some APIs record their copies without being asked.
    summary.warnings.extend(
        missing_family(recording, Families::DEVICE, "transfers").filter(|_| groups.is_empty()),
    );

    let footnotes = if_empty(groups.is_empty(), "No transfer was recorded.");
    let rows = groups.into_iter().map(|(kind, (tally, volume))| Row {
        kind,
        volume,
        times: tally.finish(),
    });
    listing.finish(rows, &footnotes, summary)
}

fn columns(split: bool) -> Vec<Column<Row>> {
    type Of = Column<Row>;
    let name = Of::field("name", |row| Cell::text(operation_name(row.kind.operation)));
    let size = Of::field("size_bytes", |row| row.kind.size.map(Cell::Size).into());
    let mut columns = vec![name.shown("Operation")];
    let direction =
        Of::table("Direction", |row| direction_in_words(row.kind.direction).map(Cell::text).into());
    columns.extend(split.then(|| direction.optional()));
    columns.extend(split.then(|| size.shown("Size")));
    columns.extend(times::amount_columns());
    columns.extend(times::spread_columns());
    columns.extend([
        Of::field("bytes", |row| Cell::Size(row.volume.bytes)).shown("Bytes"),
        Of::field("bytes_per_second", |row| row.volume.bytes_per_second().map(Cell::Rate).into())
            .shown("Rate")
            .spare(),
    ]);
    columns.extend(split.then(|| {
        Of::field("direction", |row| direction_name(row.kind.direction).map(Cell::text).into())
    }));
    columns
}

fn direction_name(direction: Direction) -> Option<&'static str> {
    match direction {
        Direction::Unknown => None,
        Direction::HostToDevice => Some("host_to_device"),
        Direction::DeviceToHost => Some("device_to_host"),
        Direction::DeviceToDevice => Some("device_to_device"),
        Direction::HostToHost => Some("host_to_host"),
        Direction::PeerToPeer => Some("peer_to_peer"),
    }
}

/// Such as `host to device`.
pub(crate) fn direction_in_words(direction: Direction) -> Option<String> {
    direction_name(direction).map(|name| name.replace('_', " "))
}
