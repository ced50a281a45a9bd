//! Counts what a kernel does: each block's executions, times what the block holds.

use std::collections::BTreeMap;
use std::ops::Range;

use gpulap::{Parameter, Result};
use gpulap_bench::unstable::{Replay, Touched};
use gpulap_spirv::access::Target;
use gpulap_spirv::analysis::{
    Analysis, BlockCount, BlockCounts, Launch, MemorySite, Operation, Outline, Sharing, Unrolling,
    Work,
};

use super::Possible;
use super::counting::Counting;
use super::patterns::Patterns;
use crate::floor::Demand;

/// A workgroup with this many times the mean work is counted again by itself.
const UNEVEN: f64 = 2.0;

/// A sum to which something unknown may have been added.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub known: u64,
    is_incomplete: bool,
}

impl Tally {
    pub fn add(&mut self, amount: Option<u64>) {
        self.known = self.known.saturating_add(amount.unwrap_or(0));
        self.is_incomplete |= amount.is_none();
    }

    pub fn exact(self) -> Option<u64> {
        (!self.is_incomplete).then_some(self.known)
    }
}

/// The traffic to one kind of memory.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Traffic {
    pub loaded_bytes: Tally,
    pub stored_bytes: Tally,
    pub atomics: Tally,
}

/// What some of a kernel's instructions have done.
#[derive(Clone, Debug, Default)]
pub(super) struct Totals {
    pub buffers: Traffic,
    pub shared: Traffic,
    pub flops: Tally,
    pub barriers: Tally,
    pub operations: BTreeMap<Operation, u64>,
    pub has_unknown_operations: bool,
    /// The weight of the instructions that subgroups have issued, and the same for each active lane.
    pub issued: f64,
    pub active: f64,
}

/// What an access to a buffer goes through.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Buffer {
    /// The binding with these parameters.
    Binding(Range<usize>),
    /// A device address, or a pointer that cannot be traced.
    Addresses,
}

impl Buffer {
    pub fn of(site: &MemorySite) -> Option<Self> {
        match &site.site.target {
            Target::Descriptors(range) => Some(Self::Binding(range.clone())),
            Target::Address | Target::Unknown => Some(Self::Addresses),
            Target::Shared | Target::Local => None,
        }
    }
}

/// All that the instrumented runs have found.
pub(super) struct Profile<'a> {
    pub outline: &'a Outline,
    pub launch: &'a Launch,
    pub counts: BlockCounts,
    /// The number of the busiest workgroup and its own counts, if it does far more than the others.
    pub busiest: Option<(usize, BlockCounts)>,
    /// The driver lets the kernel's loops finish even if none is unrolled.
    pub may_roll_loops: bool,
    pub touched: Option<Touched>,
    pub patterns: Patterns,
    /// Each of the kernel's parameters, with the index of its input and the size of its range.
    pub parameters: Vec<(Parameter, usize, u64)>,
}

impl<'a> Profile<'a> {
    /// Counts blocks and finds the footprint.
    pub fn counted(replay: &mut Replay<'_>, analysis: &'a Analysis<'_>) -> Result<Possible<Self>> {
        Self::new(replay, analysis, false)
    }

    /// Also traces requests, and looks at the busiest workgroup.
    pub fn with_patterns(
        replay: &mut Replay<'_>,
        analysis: &'a Analysis<'_>,
    ) -> Result<Possible<Self>> {
        Self::new(replay, analysis, true)
    }

    fn new(
        replay: &mut Replay<'_>,
        analysis: &'a Analysis<'_>,
        is_thorough: bool,
    ) -> Result<Possible<Self>> {
        let (counting, counts) = match Counting::run(replay, analysis, is_thorough)? {
            Ok(counted) => counted,
            Err(problem) => return Ok(Err(problem)),
        };
        let parameters =
            replay.variant().kernel().parameters().iter().zip(replay.inputs()).zip(replay.ranges());
        let parameters = parameters
            .map(|((it, &input), (_, range))| (it.clone(), input, range.end - range.start))
            .collect();
        let mut profile = Self {
            outline: analysis.outline(),
            launch: analysis.launch(),
            counts,
            busiest: None,
            may_roll_loops: counting.unrolling == Unrolling::Forbidden,
            touched: replay.touched()?,
            patterns: Patterns::default(),
            parameters,
        };
        if is_thorough && profile.touched.is_none() {
            profile.touched = replay.touched_slowly(profile.may_roll_loops)?;
        }
        if let Some(tracer) = &counting.tracer {
            profile.patterns = tracer.run(replay, &counting.built, &profile)?;
        }
        if is_thorough
            && let Some((number, imbalance)) = profile.imbalance()
            && imbalance >= UNEVEN
        {
            profile.busiest = counting.workgroup(replay, number as u32)?.map(|own| (number, own));
        }
        Ok(Ok(profile))
    }

    /// The busiest workgroup, and its work over the mean.
    pub fn imbalance(&self) -> Option<(usize, f64)> {
        let weights = &self.counts.workgroup_weights;
        let (number, &most) = weights.iter().enumerate().max_by_key(|(_, weight)| **weight)?;
        let all: f64 = weights.iter().map(|&weight| weight as f64).sum();
        (all > 0.0).then(|| (number, most as f64 * weights.len() as f64 / all))
    }

    pub fn invocations(&self) -> u64 {
        self.launch.workgroups() * u64::from(self.launch.workgroup_invocations())
    }

    /// How often a block ran. One that cannot be counted has zeros.
    pub fn block(&self, block: usize) -> BlockCount {
        self.counts.blocks[block].unwrap_or_default()
    }

    /// How often an instruction ran, unless it cannot be counted.
    pub fn runs(&self, position: usize) -> Option<BlockCount> {
        self.counts.blocks[self.outline.statements[position].block]
    }

    /// How often invocations ran a site. One that cannot be counted has 0.
    pub fn accesses(&self, site: usize) -> u64 {
        self.runs(self.outline.sites[site].site.position).map_or(0, |runs| runs.invocations)
    }

    /// The weight that subgroups have issued in some blocks.
    pub fn issued(&self, blocks: impl IntoIterator<Item = usize>) -> f64 {
        let weight = |block| {
            self.block(block).subgroups as f64 * f64::from(self.outline.block_weight(block))
        };
        blocks.into_iter().map(weight).sum()
    }

    pub fn all_issued(&self) -> f64 {
        self.issued(0..self.outline.blocks.len())
    }

    /// The blocks of a loop, with those of the loops within it.
    pub fn blocks_of_loop(&self, number: usize) -> impl Iterator<Item = usize> {
        let outline = self.outline;
        (0..outline.blocks.len()).filter(move |&block| {
            outline.enclosing_loops(outline.blocks[block].innermost_loop).any(|it| it == number)
        })
    }

    /// `each` times the executions of an instruction. It is 0 if that never ran, even if unknown.
    fn amount(&self, position: usize, each: Option<u64>, sharing: Sharing) -> Option<u64> {
        let runs = self.runs(position)?;
        let times = match sharing {
            Sharing::Invocation => runs.invocations,
            Sharing::Subgroup => runs.subgroups,
            Sharing::Workgroup => {
                runs.invocations / u64::from(self.launch.workgroup_invocations().max(1))
            }
        };
        if times == 0 { Some(0) } else { each?.checked_mul(times) }
    }

    /// The sites of the instruction at a position.
    pub fn sites_at(&self, position: usize) -> Range<usize> {
        let sites = &self.outline.sites;
        sites.partition_point(|it| it.site.position < position)
            ..sites.partition_point(|it| it.site.position <= position)
    }

    /// Adds the traffic of a site.
    pub fn add_site(&self, traffic: &mut Traffic, site: &MemorySite) {
        let position = site.site.position;
        if site.site.is_atomic {
            return traffic.atomics.add(self.amount(position, Some(1), Sharing::Invocation));
        }
        let bytes = self.amount(position, site.bytes, site.sharing);
        if site.site.reads {
            traffic.loaded_bytes.add(bytes);
        }
        if site.site.writes {
            traffic.stored_bytes.add(bytes);
        }
        // A pointer that escapes may be used for anything.
        if site.site.reads && site.site.writes {
            traffic.atomics.add(bytes);
        }
    }

    /// What the instructions at these positions have done.
    pub fn totals(&self, positions: impl IntoIterator<Item = usize>) -> Totals {
        let mut totals = Totals::default();
        for position in positions {
            let statement = &self.outline.statements[position];
            let runs = self.runs(position).unwrap_or_default();
            totals.issued += runs.subgroups as f64 * f64::from(statement.weight);
            totals.active += runs.invocations as f64 * f64::from(statement.weight);
            match statement.work {
                Work::Arithmetic(operation, each, sharing) => {
                    let amount = self.amount(position, Some(each), sharing);
                    let count = totals.operations.entry(operation).or_default();
                    *count = count.saturating_add(amount.unwrap_or(0));
                    totals.has_unknown_operations |= amount.is_none();
                    totals.flops.add(if operation.is_flop() { amount } else { Some(0) });
                }
                Work::Barrier => {
                    totals.barriers.add(self.amount(position, Some(1), Sharing::Invocation))
                }
                Work::Unknown => {
                    let amount = self.amount(position, None, Sharing::Invocation);
                    totals.has_unknown_operations |= amount.is_none();
                    totals.flops.add(amount);
                }
                _ => {}
            }
            for site in &self.outline.sites[self.sites_at(position)] {
                match site.site.target {
                    Target::Local => {}
                    Target::Shared => self.add_site(&mut totals.shared, site),
                    _ => self.add_site(&mut totals.buffers, site),
                }
            }
        }
        totals.operations.retain(|_, count| *count > 0);
        totals
    }

    pub fn all_totals(&self) -> Totals {
        self.totals(0..self.outline.statements.len())
    }

    /// Whether it read images at texels that are not known.
    pub fn samples(&self) -> bool {
        let mut sites = self.outline.sites.iter().enumerate();
        sites.any(|(number, it)| it.site.may_read_whole_image() && self.accesses(number) > 0)
    }

    /// Whether the footprint's cells are no larger than any access that ran, and none sampled.
    pub fn is_footprint_exact(&self, touched: &Touched) -> bool {
        let cell_bytes = touched.cell_bytes();
        let mut sites =
            self.outline.sites.iter().enumerate().filter(|(_, site)| Buffer::of(site).is_some());
        !self.samples()
            && sites.all(|(number, site)| {
                self.accesses(number) == 0 || u64::from(site.granule) >= cell_bytes
            })
    }

    pub fn demand(&self) -> Demand {
        let totals = self.all_totals();
        let bytes = self.touched.as_ref().map(|touched| {
            let [read, written, _] = touched.total();
            // Coarse cells overstate scattered accesses. No atomic is wider than 8 bytes.
            let Traffic { loaded_bytes, stored_bytes, atomics } = totals.buffers;
            let atomic_bytes = atomics.known.saturating_mul(8);
            read.min(loaded_bytes.known.saturating_add(atomic_bytes))
                + written.min(stored_bytes.known.saturating_add(atomic_bytes))
        });
        Demand { bytes, operations: totals.operations }
    }

    /// What to call a buffer.
    pub fn buffer_name(&self, buffer: &Buffer) -> String {
        let Buffer::Binding(parameters) = buffer else { return "device addresses".into() };
        let (parameter, input, _) = &self.parameters[parameters.start];
        let sites =
            self.outline.sites.iter().filter(|site| Buffer::of(site).as_ref() == Some(buffer));
        let mut variables =
            sites.map(|site| variable_name(site).split('.').next().unwrap_or_default());
        // The members of a block that has no instance name are variables of their own.
        let only = variables.next().filter(|first| variables.all(|other| other == *first));
        let names = [only.unwrap_or_default(), &parameter.name];
        names
            .into_iter()
            .find(|name| !name.is_empty())
            .map_or_else(|| format!("input {input}"), str::to_owned)
    }
}

/// The name of what a site accesses, without its indices and their members.
pub(super) fn variable_name(site: &MemorySite) -> &str {
    site.site.name.split('[').next().unwrap_or_default()
}
