//! The timeline: every command and submit call or, for a long recording, how busy each interval
//! was.

use std::cmp::Reverse;

use foldhash::HashMap;
use gpulap_trace::read::{Action, Execution, Recording, Work};
use gpulap_trace::record::{Direction, Operation, Submit};
use serde::Serialize;

use super::counts::{Counts, Load};
use super::packed::{Packed, steps_from};
use crate::output::units::{size, time};
use crate::summary::operation_name;
use crate::view::kernel_facts::{extent, triple};
use crate::view::transfers::direction_in_words;

/// With more commands and submit calls than this, the timeline is summarised.
const MAX_SLICES: u64 = 500_000;
/// A summary has this many buckets, in all its tracks together.
const MAX_BUCKETS: usize = 200_000;
const MAX_BUCKETS_IN_TRACK: usize = 50_000;
/// Only the busiest have tracks.
const MAX_QUEUES: usize = 128;
/// Commands with yet another grid or size go without that detail.
const MAX_DETAILS: usize = 10_000;

/// The costliest kernels have a colour each; then come the other kernels, then transfers.
const NAMED_COLOURS: usize = 8;
const COLOURS: usize = NAMED_COLOURS + 2;
/// A bucket's shares are in these parts of its width.
const SHARE_PARTS: u128 = 10_000;

#[derive(Serialize)]
pub(super) struct Timeline {
    start_ns: i64,
    end_ns: i64,
    bucket_ns: Option<u64>,
    others: Vec<&'static str>,
    details: Vec<String>,
    tracks: Vec<Track>,
    /// What it leaves out.
    limits: Vec<String>,
}

#[derive(Serialize)]
struct Track {
    name: String,
    place: String,
    queue: usize,
    is_host: bool,
    data: Packed,
}

#[derive(Clone, Copy)]
struct Slice {
    start_ns: i64,
    end_ns: i64,
    /// A row of the table of kernels, or else one of [`Timeline::others`], counted on from those.
    what: usize,
    detail: usize,
    submission: u64,
}

#[derive(Clone, Default)]
struct Bucket {
    slices: u64,
    busy_ns: [u64; COLOURS],
}

enum Content {
    Slices(Vec<Slice>),
    Buckets {
        buckets: Vec<Bucket>,
        /// Time that slices share goes to the first, so that a bucket is at most full.
        covered_ns: u64,
    },
}

/// Where things are on the timeline, and what colour they have.
struct Layout {
    start_ns: i64,
    end_ns: i64,
    bucket_ns: Option<u64>,
    rows: usize,
}

impl Layout {
    fn content(&self) -> Content {
        let Some(bucket_ns) = self.bucket_ns else { return Content::Slices(Vec::new()) };
        let length = self.end_ns.abs_diff(self.start_ns) / bucket_ns + 1;
        Content::Buckets { buckets: vec![Bucket::default(); length as usize], covered_ns: 0 }
    }

    fn colour(&self, what: usize) -> usize {
        match what.cmp(&self.rows) {
            std::cmp::Ordering::Less => what.min(NAMED_COLOURS),
            std::cmp::Ordering::Equal => NAMED_COLOURS,
            std::cmp::Ordering::Greater => NAMED_COLOURS + 1,
        }
    }

    #[inline]
    fn add(&self, slice: Slice, content: &mut Content) {
        let (buckets, covered_ns) = match content {
            Content::Slices(slices) => return slices.push(slice),
            Content::Buckets { buckets, covered_ns } => (buckets, covered_ns),
        };
        let width = self.bucket_ns.unwrap_or(1);
        let offset = |ns: i64| ns.clamp(self.start_ns, self.end_ns).abs_diff(self.start_ns);
        let start = offset(slice.start_ns);
        let end = offset(slice.end_ns);
        buckets[(start / width) as usize].slices += 1;
        *covered_ns = start.max(*covered_ns);
        while *covered_ns < end {
            let ns = (end - *covered_ns).min(width - *covered_ns % width);
            buckets[(*covered_ns / width) as usize].busy_ns[self.colour(slice.what)] += ns;
            *covered_ns += ns;
        }
    }

    fn pack(&self, content: Content) -> Packed {
        match content {
            Content::Slices(mut slices) => {
                slices.sort_by_key(|slice| slice.start_ns);
                let mut step = steps_from(self.start_ns);
                let numbers = |Slice { start_ns, end_ns, what, detail, submission }| {
                    let duration_ns = end_ns.abs_diff(start_ns);
                    [step(start_ns), duration_ns, what as u64, detail as u64, submission]
                };
                slices.into_iter().flat_map(numbers).collect()
            }
            Content::Buckets { buckets, .. } => {
                let width = u128::from(self.bucket_ns.unwrap_or(1));
                // Rounded up, so that a lone short command does not vanish.
                let share = |ns: u64| (u128::from(ns) * SHARE_PARTS).div_ceil(width) as u64;
                let numbers = |it: Bucket| [it.slices].into_iter().chain(it.busy_ns.map(share));
                buckets.into_iter().flat_map(numbers).collect()
            }
        }
    }
}

/// What tells a command from others of its kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Detail {
    Groups([u32; 3]),
    Bytes(u64, Direction),
    Dispatches(u64),
}

/// Gathers a [`Timeline`].
pub(super) struct Tracks<'a> {
    recording: &'a Recording,
    /// For each of the recording's kernels, its row.
    row_of: &'a [Option<usize>],
    layout: Layout,
    /// For each queue that has tracks: the host's, and its own.
    contents: Vec<Option<[Content; 2]>>,
    loads: &'a [Load],
    others: Vec<&'static str>,
    /// From 1.
    details: HashMap<Detail, usize>,
    limits: Vec<String>,
    /// The slices of one batch of work, to be sorted.
    batch: Vec<Slice>,
}

impl<'a> Tracks<'a> {
    pub(super) fn new(
        recording: &'a Recording,
        counts: &'a Counts,
        row_of: &'a [Option<usize>],
        rows: usize,
    ) -> Self {
        let slices_of = |queue: usize| counts.loads[queue].commands + counts.loads[queue].submits;
        let mut queues: Vec<_> = (0..counts.loads.len()).filter(|&it| slices_of(it) > 0).collect();
        queues.sort_by_key(|&queue| Reverse(slices_of(queue)));
        let mut limits = Vec::new();
        if queues.len() > MAX_QUEUES {
            limits.push(format!(
                "Only the busiest {MAX_QUEUES} of {} queues are shown.",
                queues.len()
            ));
            queues.truncate(MAX_QUEUES);
        }

        let (start_ns, end_ns) = counts.extent();
        let slices: u64 = queues.iter().map(|&queue| slices_of(queue)).sum();
        let bucket_ns = (slices > MAX_SLICES).then(|| {
            let buckets = (MAX_BUCKETS / (2 * queues.len())).min(MAX_BUCKETS_IN_TRACK);
            end_ns.abs_diff(start_ns).div_ceil(buckets as u64).max(1)
        });
        limits.extend(bucket_ns.map(|ns| {
            format!(
                "This timeline is summarised in steps of {}: it has {slices} commands and submit \
                 calls, and a page shows up to {MAX_SLICES} one by one. For each of them, export \
                 a part with --from and --until, or all with --to perfetto.",
                time(ns)
            )
        }));

        let layout = Layout { start_ns, end_ns, bucket_ns, rows };
        let mut contents: Vec<_> = counts.loads.iter().map(|_| None).collect();
        for queue in queues {
            contents[queue] = Some([layout.content(), layout.content()]);
        }
        Self {
            recording,
            row_of,
            layout,
            contents,
            loads: &counts.loads,
            others: vec!["a cheaper kernel"],
            details: HashMap::default(),
            limits,
            batch: Vec::new(),
        }
    }

    pub(super) fn add_work(&mut self, work: &Work) {
        self.batch.clear();
        for execution in &work.executions {
            if let Some(slice) = self.slice(work, execution) {
                self.batch.push(slice);
            }
        }
        self.batch.sort_by_key(|slice| slice.start_ns);
        if let Some([_, own]) = &mut self.contents[work.queue] {
            self.batch.iter().for_each(|&slice| self.layout.add(slice, own));
        }
    }

    pub(super) fn add_submit(&mut self, queue: usize, record: &Submit) {
        let epoch = &self.recording.streams[self.recording.queues[queue].stream].epoch;
        let start_ns = epoch.rebase(record.at_ns);
        let slice = Slice {
            start_ns,
            end_ns: start_ns.saturating_add_unsigned(record.call_ns),
            what: 0,
            detail: self.number(Some(Detail::Dispatches(record.dispatches))),
            submission: record.submission,
        };
        if let Some([host, _]) = &mut self.contents[queue] {
            self.layout.add(slice, host);
        }
    }

    pub(super) fn finish(self) -> Timeline {
        let Self { recording, layout, contents, loads, others, limits, .. } = self;
        let mut tracks = Vec::new();
        for (queue, contents) in contents.into_iter().enumerate() {
            let Some([host, own]) = contents else { continue };
            let entry = &recording.queues[queue];
            let track = |name: &str, is_host, content| Track {
                name: name.into(),
                place: place(recording, entry.device),
                queue,
                is_host,
                data: layout.pack(content),
            };
            tracks.extend((loads[queue].submits > 0).then(|| track("Host submits", true, host)));
            tracks
                .extend((loads[queue].commands > 0).then(|| track(&entry.record.name, false, own)));
        }
        tracks.sort_by_key(|track| {
            recording.streams[recording.queues[track.queue].stream].process.rank
        });
        let mut details = vec![String::new(); self.details.len() + 1];
        for (detail, number) in self.details {
            details[number] = match detail {
                Detail::Groups(groups) => format!("groups {}", extent(Some(groups)).readable()),
                Detail::Bytes(bytes, direction) => match direction_in_words(direction) {
                    Some(direction) => format!("{}, {direction}", size(bytes)),
                    None => size(bytes),
                },
                Detail::Dispatches(count) => format!("dispatches: {count}"),
            };
        }
        let Layout { start_ns, end_ns, bucket_ns, .. } = layout;
        Timeline { start_ns, end_ns, bucket_ns, others, details, tracks, limits }
    }

    #[inline]
    fn slice(&mut self, work: &Work, execution: &Execution) -> Option<Slice> {
        let time = execution.time.ok()?;
        let shape = work.shape(execution);
        let (what, detail) = match execution.action {
            Action::Dispatch(kernel) => (
                self.row_of[kernel].unwrap_or(self.layout.rows),
                triple(&shape.groups).map(Detail::Groups),
            ),
            Action::Transfer(operation) => (
                self.other(Some(operation)),
                (shape.bytes > 0).then_some(Detail::Bytes(shape.bytes, shape.direction())),
            ),
            Action::Unknown => (self.other(None), None),
        };
        let start_ns = time.start_ns;
        let end_ns = time.end_ns;
        let detail = self.number(detail);
        Some(Slice { start_ns, end_ns, what, detail, submission: execution.submission })
    }

    fn other(&mut self, operation: Option<Operation>) -> usize {
        let name = operation.map_or("unknown", operation_name);
        if !self.others.contains(&name) {
            self.others.push(name);
        }
        self.layout.rows + self.others.iter().position(|&known| known == name).unwrap_or(0)
    }

    /// 0 stands for none, and a summary has no use for any.
    #[inline]
    fn number(&mut self, detail: Option<Detail>) -> usize {
        let Some(detail) = detail.filter(|_| self.layout.bucket_ns.is_none()) else { return 0 };
        let next = self.details.len() + 1;
        if next <= MAX_DETAILS {
            *self.details.entry(detail).or_insert(next)
        } else {
            self.details.get(&detail).copied().unwrap_or(0)
        }
    }
}

/// A device, with as much of its process as tells it from the others.
pub(super) fn place(recording: &Recording, device: usize) -> String {
    let device = &recording.devices[device];
    let name = &device.record.name;
    let process = &recording.streams[device.stream].process;
    match process.rank {
        Some(rank) => format!("rank {rank}, {name}"),
        None if recording.devices.iter().all(|it| it.stream == device.stream) => name.clone(),
        None => format!("process {}, {name}", process.pid),
    }
}
