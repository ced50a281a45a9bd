//! Sorts dispatches into groups: by name, or by name, id, grid and push constants.

use foldhash::HashMap;
use gpulap_trace::read::{Action, Execution, Recording, Work};
use gpulap_trace::record::Shape;

use super::balance::RankTotals;
use super::kernel_facts::triple;
use super::times::Tally;
use super::total::Total;

/// Push constants can hold a counter, so there may be as many shapes as dispatches.
pub(crate) const MAX_SHAPES: usize = 10_000;

/// What the dispatches of a split group share.
pub(crate) struct Variant {
    pub(crate) groups: Option<[u32; 3]>,
    pub(crate) constants: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Group {
    /// What [`Grouper::add_and_tell`] calls it.
    pub(super) number: usize,
    /// The kernel that represents the group, which is its costliest.
    pub(crate) kernel: usize,
    /// `None` for a whole name, or for what is left of one beyond [`MAX_SHAPES`].
    pub(crate) variant: Option<Variant>,
    pub(crate) tally: Tally,
    /// Empty unless the recording has several ranks.
    pub(super) ranks: RankTotals,
    pub(super) invocations: Option<u64>,
    /// A kernel of the group that could not use the shader clock.
    pub(super) fell_back: Option<usize>,
    /// The id of the program's kernel, if an edit ran in its place.
    pub(super) replaced_id: Option<u64>,
    used: bool,
}

pub(crate) struct Grouper<'a> {
    recording: &'a Recording,
    picked: &'a [bool],
    /// For each kernel, the position in `groups` of its name's group.
    name_of: Vec<usize>,
    /// For each kernel, what it added to its name's group.
    costs: Vec<Total>,
    groups: Vec<Group>,
    /// `None` unless groups are split.
    shapes: Option<HashMap<Vec<u8>, usize>>,
    key: Vec<u8>,
    has_several_ranks: bool,
}

impl<'a> Grouper<'a> {
    /// Kernels that are not `picked` get groups too, for the shares, but apart and never split.
    pub(crate) fn new(recording: &'a Recording, split: bool, picked: &'a [bool]) -> Self {
        let mut names: HashMap<(&str, bool), usize> = HashMap::default();
        let mut number = |name| {
            let next = names.len();
            *names.entry(name).or_insert(next)
        };
        let kernels = recording.kernels.iter().zip(picked);
        let name_of: Vec<_> =
            kernels.map(|(kernel, &picked)| number((&kernel.name, picked))).collect();
        Self {
            recording,
            picked,
            costs: vec![Total::default(); name_of.len()],
            name_of,
            groups: (0..names.len()).map(|_| Group::default()).collect(),
            shapes: split.then(HashMap::default),
            key: Vec::new(),
            has_several_ranks: recording.ranks().len() > 1,
        }
    }

    pub(crate) fn add(&mut self, work: &Work) {
        self.add_and_tell(work, |_, _| {});
    }

    /// Also calls `tell` with each dispatch and the number of its group.
    pub(super) fn add_and_tell(&mut self, work: &Work, mut tell: impl FnMut(usize, &Execution)) {
        let stream = &self.recording.streams[self.recording.queues[work.queue].stream];
        let rank = stream.process.rank.filter(|_| self.has_several_ranks);
        for (position, execution) in work.executions.iter().enumerate() {
            let Action::Dispatch(kernel) = execution.action else { continue };
            let split = self.shapes.is_some() && self.picked[kernel];
            let own = if split { self.shape_group(kernel, work.shape(execution)) } else { None };
            let group = own.unwrap_or_else(|| {
                self.costs[kernel].add(execution);
                self.name_of[kernel]
            });
            tell(group, execution);
            let group = &mut self.groups[group];
            group.tally.add(execution);
            if let Some(rank) = rank {
                group.ranks.add(rank, execution);
            }
            if let Some(invocations) = work.invocations(position) {
                group.invocations =
                    Some(group.invocations.unwrap_or(0).saturating_add(invocations));
            }
        }
    }

    /// The groups that have dispatches.
    pub(crate) fn finish(mut self) -> Vec<Group> {
        // Several pipelines, in several processes, can be the same variant.
        let variant =
            |kernel: usize| (self.name_of[kernel], self.recording.kernels[kernel].record.id);
        let ran = || (0..self.costs.len()).filter(|&kernel| self.costs[kernel].count > 0);
        let mut costs: HashMap<(usize, u64), Total> = HashMap::default();
        for kernel in ran() {
            costs.entry(variant(kernel)).or_default().absorb(&self.costs[kernel]);
        }
        let cost = |kernel| costs.get(&variant(kernel)).map(|total| (total.ns(), total.count));
        for kernel in ran() {
            let group = &mut self.groups[self.name_of[kernel]];
            if !group.used || cost(kernel) > cost(group.kernel) {
                (group.kernel, group.used) = (kernel, true);
            }
            group.fell_back = group.fell_back.or(fell_back(self.recording, kernel));
            group.replaced_id =
                group.replaced_id.or(self.recording.kernels[kernel].record.replaces());
        }
        self.groups.iter_mut().enumerate().for_each(|(number, group)| group.number = number);
        self.groups.retain(|group| group.used);
        self.groups
    }

    fn shape_group(&mut self, kernel: usize, shape: &Shape) -> Option<usize> {
        let shapes = self.shapes.as_mut()?;
        let groups = triple(&shape.groups);
        self.key.clear();
        self.key.extend(self.name_of[kernel].to_le_bytes());
        self.key.extend(self.recording.kernels[kernel].record.id.to_le_bytes());
        self.key.push(groups.is_some().into());
        self.key.extend_from_slice(groups.unwrap_or_default().map(u32::to_le_bytes).as_flattened());
        self.key.extend_from_slice(&shape.constants);
        if let Some(&group) = shapes.get(&self.key) {
            return Some(group);
        }
        (shapes.len() < MAX_SHAPES).then(|| {
            shapes.insert(self.key.clone(), self.groups.len());
            let variant = Some(Variant { groups, constants: shape.constants.clone() });
            let fell_back = fell_back(self.recording, kernel);
            let replaced_id = self.recording.kernels[kernel].record.replaces();
            self.groups.push(Group {
                kernel,
                variant,
                fell_back,
                replaced_id,
                used: true,
                ..Group::default()
            });
            self.groups.len() - 1
        })
    }
}

fn fell_back(recording: &Recording, kernel: usize) -> Option<usize> {
    (!recording.kernels[kernel].record.fallback.is_empty()).then_some(kernel)
}
