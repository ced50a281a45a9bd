//! Finds the execution that best stands for a kernel, in the terms of `gpulap capture`.

use std::collections::BTreeMap;
use std::convert::Infallible;

use foldhash::HashMap;
use gpulap_trace::options::KernelFilter;
use gpulap_trace::read::{Action, Execution, KernelEntry, Recording, Work};
use gpulap_trace::record::short_id;

use super::kernel_facts::triple;
use super::kernel_groups::MAX_SHAPES;
use super::times::Total;
use crate::output::text::printable;

/// A longer name makes a command that nobody can read.
const MAX_NAME_BYTES: usize = 100;

/// A band of durations is between 1.6% and 3.1% wide.
const BAND_BITS: u32 = 5;

/// Only executions in this many stretches of work can be chosen, which bounds the memory.
const MAX_STRETCHES: usize = 1 << 20;

/// One execution, as the flags of `gpulap capture` name it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Typical {
    /// The kernel's name, or its id where the name cannot be typed.
    pub pattern: String,
    /// Its place among the executions that the pattern matches, from 1, as they were submitted.
    pub nth: u64,
    /// Which of the processes that opened a device, from 1, if another also gets to `nth`.
    pub process: Option<usize>,
}

impl Typical {
    /// The first execution with about the median time of the costliest shape that has `kernel`'s
    /// name, unless none was timed. It takes one pass over the recording.
    pub fn of(recording: &Recording, kernel: usize) -> Option<Self> {
        let kernel = recording.kernels.get(kernel)?;
        let by_name = typeable(&kernel.name);
        let filter = by_name.or_else(|| short_id(kernel.record.id).parse().ok())?;
        let mut search = Search::new(recording, &kernel.name, &filter);
        let Ok(_) = recording.for_each_work(|work| {
            search.add(work);
            Ok::<_, Infallible>(())
        });

        let costliest = search.shapes.iter().rev().max_by_key(|shape| shape.total.ns())?;
        let chosen = costliest.typical()?;
        let nth = search.nth(chosen);
        let stream = search.stretches[chosen.stretch].stream;
        let rivals = search.executions.iter().filter(|&&count| count >= nth).count();
        let opened_device =
            |&stream: &usize| recording.devices.iter().any(|it| it.stream == stream);
        let process = (rivals > 1).then(|| (0..=stream).filter(opened_device).count());
        Some(Self { pattern: filter.pattern().into(), nth, process })
    }
}

/// A filter that picks a name by being it, if that survives a terminal and is no flag.
fn typeable(name: &str) -> Option<KernelFilter> {
    let fits = (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.starts_with('-');
    let is_intact = printable(name) == name && !name.contains(char::REPLACEMENT_CHARACTER);
    (fits && is_intact).then(|| name.parse().ok())?
}

/// The matching executions of one [`Work`].
struct Stretch {
    stream: usize,
    submission: u64,
    executions: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    stretch: usize,
    offset: u64,
}

/// Executions that took about as long as each other.
struct Band {
    count: u64,
    first: Option<Place>,
}

#[derive(Default)]
struct ShapeTimes {
    total: Total,
    /// By their shortest duration.
    bands: BTreeMap<u64, Band>,
}

impl ShapeTimes {
    fn add(&mut self, execution: &Execution, place: Option<Place>) {
        self.total.add(execution);
        if let Ok(duration_ns) = execution.duration_ns() {
            let coarseness = duration_ns.max(1).ilog2().saturating_sub(BAND_BITS);
            let shortest = duration_ns >> coarseness << coarseness;
            self.bands.entry(shortest).or_insert(Band { count: 0, first: place }).count += 1;
        }
    }

    fn typical(&self) -> Option<Place> {
        let half = self.bands.values().map(|band| band.count).sum::<u64>().div_ceil(2);
        let mut so_far = 0;
        let (&median, _) = self.bands.iter().find(|(_, band)| {
            so_far += band.count;
            so_far >= half
        })?;
        // Within a band's width of the median, the earlier is the better.
        let distance = |duration: u64| duration.abs_diff(median).max(median >> BAND_BITS);
        let places = self.bands.iter().filter_map(|(&ns, band)| Some((distance(ns), band.first?)));
        places.min().map(|(_, place)| place)
    }
}

/// A kernel's id, and its grid if that is known.
type Launch = (u64, Option<[u32; 3]>);

struct Search<'a> {
    recording: &'a Recording,
    name: &'a str,
    /// For each kernel, whether its executions count.
    matching: Vec<bool>,
    /// For each stream, how many have counted.
    executions: Vec<u64>,
    stretches: Vec<Stretch>,
    shapes: Vec<ShapeTimes>,
    /// Positions in `shapes`, by launch and then by push constants.
    positions: HashMap<Launch, HashMap<Vec<u8>, usize>>,
}

impl<'a> Search<'a> {
    fn new(recording: &'a Recording, name: &'a str, filter: &KernelFilter) -> Self {
        let matches = |kernel: &KernelEntry| filter.matches(&kernel.name, kernel.record.id);
        Self {
            recording,
            name,
            matching: recording.kernels.iter().map(matches).collect(),
            executions: vec![0; recording.streams.len()],
            stretches: Vec::new(),
            shapes: Vec::new(),
            positions: HashMap::default(),
        }
    }

    fn add(&mut self, work: &Work) {
        let stretch = Some(self.stretches.len()).filter(|&next| next < MAX_STRETCHES);
        let mut offset = 0;
        for execution in &work.executions {
            let Action::Dispatch(kernel) = execution.action else { continue };
            if self.matching[kernel] {
                if let Some(shape) = self.shape_of(kernel, work, execution) {
                    shape.add(execution, stretch.map(|stretch| Place { stretch, offset }));
                }
                offset += 1;
            }
        }
        let stream = self.recording.queues[work.queue].stream;
        self.executions[stream] += offset;
        if offset > 0 && stretch.is_some() {
            self.stretches.push(Stretch {
                stream,
                submission: work.submission,
                executions: offset,
            });
        }
    }

    /// `None` for another name that the pattern matches, and beyond [`MAX_SHAPES`].
    fn shape_of(
        &mut self,
        kernel: usize,
        work: &Work,
        execution: &Execution,
    ) -> Option<&mut ShapeTimes> {
        let kernel = Some(&self.recording.kernels[kernel]).filter(|it| it.name == self.name)?;
        let shape = work.shape(execution);
        let launch = (kernel.record.id, triple(&shape.groups));
        let known = self.positions.get(&launch).and_then(|it| it.get(&shape.constants));
        let position = known.copied().unwrap_or(self.shapes.len());
        if position == self.shapes.len() && position < MAX_SHAPES {
            self.positions.entry(launch).or_default().insert(shape.constants.clone(), position);
            self.shapes.push(ShapeTimes::default());
        }
        self.shapes.get_mut(position)
    }

    /// Work is read in the order in which it ran, and queues overtake each other.
    fn nth(&self, place: Place) -> u64 {
        let own = &self.stretches[place.stretch];
        let earlier = self.stretches.iter().enumerate().filter(|&(position, it)| {
            it.stream == own.stream && (it.submission, position) < (own.submission, place.stretch)
        });
        earlier.map(|(_, it)| it.executions).sum::<u64>() + place.offset + 1
    }
}
