//! Finds a kernel's most typical execution, and the flags of `gpulap capture` that select it.

use std::collections::BTreeMap;
use std::convert::Infallible;

use foldhash::HashMap;
use gpulap_trace::options::KernelFilter;
use gpulap_trace::read::{Action, Execution, KernelEntry, Recording, Window, Work};
use gpulap_trace::record::short_id;

use super::kernel_facts::triple;
use super::kernel_groups::{MAX_SHAPES, Variant};
use super::total::Total;
use crate::output::text::printable;

/// A longer name makes a command that nobody can read.
const MAX_NAME_BYTES: usize = 100;

/// No dispatch of these APIs can be captured, so none is suggested.
const UNCAPTURABLE: [&str; 4] = ["hsa", "d3d12", "metal", "wgpu"];

/// A band of durations is between 1.6% and 3.1% wide.
const BAND_BITS: u32 = 5;

/// A shape is an id, a grid and push constants. If none has this many executions, the constants
/// probably hold a step number, and all shapes are taken as one.
const MIN_EXECUTIONS: u64 = 3;

/// Kernels share [`MAX_SHAPES`], but each may have this many.
const MIN_SHAPES: usize = 100;

/// One execution, as the flags of `gpulap capture` name it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Typical {
    /// The kernel's name, or its id where the name cannot be typed.
    pub pattern: String,
    /// The grid to which the count is confined, if it is.
    pub groups: Option<[u32; 3]>,
    /// Its place among the executions that the pattern matches, from 1, as they were submitted.
    pub nth: u64,
    /// Which of the processes that opened a device, from 1, if another also gets to `nth`.
    pub process: Option<usize>,
    stream: usize,
}

impl Typical {
    /// The first execution with about the median time of the costliest shape that has `kernel`'s
    /// name, unless none that can be captured was timed.
    pub fn of(recording: &Recording, kernel: usize) -> Option<Self> {
        Self::of_each(recording, &[(kernel, None)], Window::default()).pop()?
    }

    /// Like [`Self::of`] for several kernels at once, among the executions that start in `window`.
    /// Where a variant is given, only the kernel's own executions with that shape are candidates.
    pub(crate) fn of_each(
        recording: &Recording,
        kernels: &[(usize, Option<&Variant>)],
        window: Window,
    ) -> Vec<Option<Self>> {
        let max_shapes = (MAX_SHAPES / kernels.len().max(1)).max(MIN_SHAPES);
        let searches =
            kernels.iter().map(|&(it, only)| Search::new(recording, it, only, max_shapes));
        let mut searches = Vec::from_iter(searches);
        let named = searches_of_kernels(recording, &searches, |it, kernel| it.name == kernel.name);
        for_each_match(recording, &named, |search, position, work, execution| {
            if execution.time.ok().is_none_or(|time| window.contains(time.start_ns)) {
                searches[search].add(position, work, execution);
            }
        });
        searches.iter_mut().for_each(Search::choose);
        let matched = searches_of_kernels(recording, &searches, Search::matches);
        for_each_match(recording, &matched, |search, position, _, _| {
            searches[search].count(position)
        });
        searches.into_iter().map(Search::finish).collect()
    }

    /// The flags of `gpulap capture` that select it.
    pub(crate) fn arguments(&self) -> Vec<String> {
        let flags = [
            ("--kernel", Some(self.pattern.clone())),
            ("--groups", self.groups.map(|[x, y, z]| format!("{x}x{y}x{z}"))),
            ("--nth", Some(self.nth.to_string())),
            ("--process", self.process.map(|number| number.to_string())),
        ];
        flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.into(), value?]))
            .flatten()
            .collect()
    }

    /// The command that captures it from `program`, which is what was recorded, with arguments.
    pub fn command(&self, program: &[impl AsRef<str>]) -> String {
        let flags = Vec::from_iter(self.arguments().iter().map(|word| quote(word))).join(" ");
        let words = Vec::from_iter(program.iter().map(|word| quote(word.as_ref()))).join(" ");
        format!("gpulap capture {flags} -- {words}")
    }

    /// A recording knows each process's command, but not what launched them.
    pub(crate) fn command_for_its_process(self, recording: &Recording) -> Option<String> {
        let words = &recording.streams[self.stream].process.command;
        let program: Vec<_> = words.iter().map(|word| String::from_utf8_lossy(word)).collect();
        (!program.is_empty()).then(|| Self { process: None, ..self }.command(&program))
    }
}

fn quote(word: &str) -> String {
    // Only a NUL cannot be quoted, and no argument holds one.
    shlex::try_quote(word).unwrap_or_default().into()
}

/// For each of the recording's kernels, the searches that it `concerns`.
fn searches_of_kernels<'a>(
    recording: &Recording,
    searches: &[Search<'a>],
    concerns: fn(&Search<'a>, &KernelEntry) -> bool,
) -> Vec<Vec<usize>> {
    let of_kernel =
        |kernel| (0..searches.len()).filter(|&at| concerns(&searches[at], kernel)).collect();
    recording.kernels.iter().map(of_kernel).collect()
}

/// Visits each execution once for each search that counts it.
fn for_each_match(
    recording: &Recording,
    matching: &[Vec<usize>],
    mut visit: impl FnMut(usize, Position, &Work, &Execution),
) {
    let mut sequence = 0;
    let Ok(_) = recording.for_each_work(|work| {
        let queue = &recording.queues[work.queue];
        if UNCAPTURABLE.contains(&&*recording.devices[queue.device].record.api) {
            return Ok(());
        }
        let stream = queue.stream;
        for execution in &work.executions {
            let Action::Dispatch(kernel) = execution.action else { continue };
            sequence += 1;
            let submission = execution.submission;
            for &search in &matching[kernel] {
                let groups = triple(&work.shape(execution).groups);
                let in_graph = execution.flags.in_graph;
                let position = Position { sequence, stream, submission, kernel, groups, in_graph };
                visit(search, position, work, execution);
            }
        }
        Ok::<_, Infallible>(())
    });
}

/// A filter that is the name itself, unless that cannot be typed or looks like a flag.
fn typeable(name: &str) -> Option<KernelFilter> {
    let fits = (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.starts_with('-');
    let is_intact = printable(name) == name && !name.contains(char::REPLACEMENT_CHARACTER);
    (fits && is_intact).then(|| name.parse().ok())?
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    /// Its position among all dispatches, in the order of reading.
    sequence: u64,
    stream: usize,
    submission: u64,
    kernel: usize,
    groups: Option<[u32; 3]>,
    in_graph: bool,
}

/// Executions that took about as long as each other.
struct Band {
    count: u64,
    first: Position,
}

#[derive(Default)]
struct ShapeTimes {
    total: Total,
    /// By their shortest duration.
    bands: BTreeMap<u64, Band>,
}

impl ShapeTimes {
    fn add(&mut self, execution: &Execution, position: Position) {
        self.total.add(execution);
        if let Ok(duration_ns) = execution.duration_ns() {
            let coarseness = duration_ns.max(1).ilog2().saturating_sub(BAND_BITS);
            let shortest = duration_ns >> coarseness << coarseness;
            self.bands.entry(shortest).or_insert(Band { count: 0, first: position }).count += 1;
        }
    }

    fn typical(&self) -> Option<Position> {
        let half = self.bands.values().map(|band| band.count).sum::<u64>().div_ceil(2);
        let mut so_far = 0;
        let (&median, _) = self.bands.iter().find(|(_, band)| {
            so_far += band.count;
            so_far >= half
        })?;
        // Within a band's width of the median, the earlier is the better.
        let distance = |duration: u64| duration.abs_diff(median).max(median >> BAND_BITS);
        let places = self.bands.iter().map(|(&ns, band)| (distance(ns), band.first));
        places.min().map(|(_, position)| position)
    }
}

/// A kernel's id, and its grid if that is known.
type Launch = (u64, Option<[u32; 3]>);

struct Search<'a> {
    recording: &'a Recording,
    name: &'a str,
    /// The id and the shape that candidates must have, if any.
    only: Option<(u64, &'a Variant)>,
    /// What picks the chosen execution's kernel, and its grid if that is needed.
    filter: Option<KernelFilter>,
    groups: Option<[u32; 3]>,
    max_shapes: usize,
    shapes: Vec<ShapeTimes>,
    all: ShapeTimes,
    /// Positions in `shapes`, by launch and then by push constants.
    positions: HashMap<Launch, HashMap<Vec<u8>, usize>>,
    chosen: Option<Position>,
    /// The executions of the chosen one's process that were submitted no later than it.
    nth: u64,
    /// For each stream, how many executions the pattern matches.
    executions: Vec<u64>,
}

impl<'a> Search<'a> {
    fn new(
        recording: &'a Recording,
        kernel: usize,
        only: Option<&'a Variant>,
        max_shapes: usize,
    ) -> Self {
        Self {
            recording,
            name: &recording.kernels[kernel].name,
            only: only.map(|variant| (recording.kernels[kernel].record.id, variant)),
            filter: None,
            groups: None,
            max_shapes,
            shapes: Vec::new(),
            all: ShapeTimes::default(),
            positions: HashMap::default(),
            chosen: None,
            nth: 0,
            executions: vec![0; recording.streams.len()],
        }
    }

    /// Skips shapes beyond the limit.
    fn add(&mut self, position: Position, work: &Work, execution: &Execution) {
        let kernel = &self.recording.kernels[position.kernel];
        let shape = work.shape(execution);
        let launch = (kernel.record.id, position.groups);
        let is_other = |(id, variant): (u64, &Variant)| {
            launch != (id, variant.groups) || shape.constants != variant.constants
        };
        if self.only.is_some_and(is_other) {
            return;
        }
        self.all.add(execution, position);
        let known = self.positions.get(&launch).and_then(|it| it.get(&shape.constants));
        let index = known.copied().unwrap_or(self.shapes.len());
        if index == self.shapes.len() && index < self.max_shapes {
            self.positions.entry(launch).or_default().insert(shape.constants.clone(), index);
            self.shapes.push(ShapeTimes::default());
        }
        if let Some(times) = self.shapes.get_mut(index) {
            times.add(execution, position);
        }
    }

    fn choose(&mut self) {
        let costliest = self.shapes.iter().rev().max_by_key(|shape| shape.total.ns());
        let are_repeated = self.shapes.iter().any(|shape| shape.total.count >= MIN_EXECUTIONS);
        let are_few = self.shapes.len() < MIN_EXECUTIONS as usize;
        self.chosen = costliest.filter(|_| are_repeated || are_few).unwrap_or(&self.all).typical();
        // A name may have several ids, so the id is known only now.
        let id =
            self.chosen.map(|position| short_id(self.recording.kernels[position.kernel].record.id));
        self.filter = typeable(self.name).or_else(|| id?.parse().ok());
        // The branches of a graph run in no fixed order, so a number alone may pick another shape.
        self.groups = self.chosen.filter(|it| it.in_graph).and_then(|it| it.groups);
    }

    fn matches(&self, kernel: &KernelEntry) -> bool {
        self.filter.as_ref().is_some_and(|filter| kernel.matches(filter))
    }

    /// Work is read in the order in which it ran, and queues overtake each other.
    fn count(&mut self, position: Position) {
        if self.groups.is_some() && self.groups != position.groups {
            return;
        }
        self.executions[position.stream] += 1;
        self.nth += u64::from(self.chosen.is_some_and(|chosen| {
            position.stream == chosen.stream
                && (position.submission, position.sequence) <= (chosen.submission, chosen.sequence)
        }));
    }

    fn finish(self) -> Option<Typical> {
        let Position { stream, kernel, .. } = self.chosen?;
        if !self.recording.kernels[kernel].record.capture_obstacle.is_empty() {
            return None;
        }
        let nth = self.nth;
        let candidates = self.executions.iter().filter(|&&count| count >= nth).count();
        let opened_device =
            |&stream: &usize| self.recording.devices.iter().any(|it| it.stream == stream);
        let process = (candidates > 1).then(|| (0..=stream).filter(opened_device).count());
        let pattern = self.filter?.pattern().into();
        Some(Typical { pattern, groups: self.groups, nth, process, stream })
    }
}
