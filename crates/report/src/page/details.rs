//! What the page shows of one of the costliest kernels.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use gpulap_trace::read::{Execution, Recording};
use gpulap_trace::record::short_id;
use serde::Serialize;

use super::packed::{Packed, steps_from};
use super::samples::Samples;
use crate::view::constants::{all_words, differing_words, push_constants};
use crate::view::kernel_groups::Group;

/// The chart over time divides the executions into this many equal parts, and shows a random one of
/// each.
const STRATA: u64 = 600;
/// It also shows this many of the slowest, which a random choice would miss.
const SLOWEST: usize = 20;
const MAX_SHAPES: usize = 40;

#[derive(Serialize)]
pub(super) struct Detail {
    samples: Samples,
    executions: Packed,
    shapes: Vec<Shape>,
    more_shapes: usize,
    pub(super) capture: Option<String>,
}

#[derive(Serialize)]
struct Shape {
    id: String,
    groups: Option<[u32; 3]>,
    /// `None` for those that `report --split` has no room to tell apart.
    #[serde(skip)]
    push_constants: Option<Vec<(String, serde_json::Value)>>,
    /// The words of those that differ from another shape's, or all if there is no other.
    constants: Option<String>,
    count: u64,
    total_ns: u64,
    median_ns: Option<u64>,
}

/// Gathers a [`Detail`].
pub(super) struct Sampler {
    samples: Samples,
    shapes: Vec<Shape>,
    /// Starts and durations.
    chosen: BTreeSet<(i64, u64)>,
    slowest: BinaryHeap<Reverse<(u64, i64)>>,
    stratum_length: u64,
    seen: u64,
    next_choice: u64,
    random: fastrand::Rng,
}

impl Sampler {
    /// For a kernel that has this many timed executions.
    pub(super) fn new(timed: u64) -> Self {
        Self {
            samples: Samples::default(),
            shapes: Vec::new(),
            chosen: BTreeSet::new(),
            slowest: BinaryHeap::new(),
            stratum_length: timed.div_ceil(STRATA).max(1),
            seen: 0,
            next_choice: 0,
            // A fixed stride would see only one of the shapes that a model's layers repeat.
            random: fastrand::Rng::with_seed(timed),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, execution: &Execution) {
        let (Ok(time), Ok(duration_ns)) = (execution.time, execution.duration_ns()) else { return };
        self.samples.add(duration_ns, 1);
        if self.seen == self.next_choice {
            self.chosen.insert((time.start_ns, duration_ns));
            let next_stratum = (self.seen / self.stratum_length + 1) * self.stratum_length;
            self.next_choice = next_stratum + self.random.u64(..self.stratum_length);
        }
        self.seen += 1;
        let entry = Reverse((duration_ns, time.start_ns));
        if self.slowest.len() < SLOWEST {
            self.slowest.push(entry);
        } else if let Some(mut least) = self.slowest.peek_mut().filter(|least| entry < **least) {
            *least = entry;
        }
    }

    pub(super) fn add_shape(&mut self, recording: &Recording, group: Group) {
        let times = group.tally.finish();
        let kernel = &recording.kernels[group.kernel].record;
        self.shapes.push(Shape {
            id: short_id(kernel.id),
            groups: group.variant.as_ref().and_then(|variant| variant.groups),
            push_constants: group
                .variant
                .map(|it| push_constants(&it.constants, &kernel.declared_constants)),
            constants: None,
            count: times.total.count,
            total_ns: times.total.ns(),
            median_ns: times.median_ns(),
        });
    }

    /// Starts count from `origin_ns`.
    pub(super) fn finish(mut self, origin_ns: i64) -> Detail {
        self.chosen.extend(self.slowest.iter().map(|&Reverse((ns, start_ns))| (start_ns, ns)));
        let mut step = steps_from(origin_ns);
        let executions = self.chosen.iter().flat_map(|&(start_ns, ns)| [step(start_ns), ns]);
        self.shapes.sort_by_key(|shape| Reverse(shape.total_ns));
        let more_shapes = self.shapes.len().saturating_sub(MAX_SHAPES);
        self.shapes.truncate(MAX_SHAPES);
        let constants =
            Vec::from_iter(self.shapes.iter().filter_map(|it| it.push_constants.clone()));
        let texts = match self.shapes.len() {
            1 => constants.iter().map(|it| all_words(it)).collect(),
            _ => differing_words(&constants),
        };
        let split = self.shapes.iter_mut().filter(|shape| shape.push_constants.is_some());
        split.zip(texts).for_each(|(shape, text)| shape.constants = Some(text));
        Detail {
            executions: executions.collect(),
            samples: self.samples,
            shapes: self.shapes,
            more_shapes,
            capture: None,
        }
    }
}
