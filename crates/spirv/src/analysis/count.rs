//! Counts how often each block runs. All other counts follow from those and the code.
//!
//! A block has a counter for each number of active lanes, and one lane raises the right one as its
//! subgroup enters. That takes one ballot and one atomic, which matters because a driver's time to
//! compile grows with the square of their number. Counters in registers would be slower still to
//! compile. A block that is not expected to run can be left with one store, which marks that it did.

use std::ops::Range;

use spirv::{BuiltIn, GroupOperation, Op};

use super::Analysis;
use super::rewrite::{Pass, Unrolling};
use super::subgroup::{MAX_LANES, wide};
use crate::Result;
use crate::access::emitter::{Emitter, Helper, Operand};
use crate::access::wide::Wide;
use crate::builder::Value;
use crate::module::{Id, Instruction};

/// The words of the header. The first is one more than the only workgroup to count, or 0 for all.
const ONLY_WORKGROUP: u32 = 0;
const PROBE_ITERATIONS: u32 = 1;
const SUBGROUP_SIZE: u32 = 2;
const SUBGROUPS: u32 = 3;
const HAS_WRAPPED: u32 = 4;
const WAS_CUT: u32 = 5;
const HEADER_WORDS: u32 = 6;

/// Workgroups take turns among this many copies of the counters, so that atomics contend less.
const COPIES: u32 = 32;

/// In a larger grid, the work of each workgroup is not recorded.
const MAX_WORKGROUPS: u64 = 1 << 20;

/// A kernel that counts its blocks.
#[derive(Clone, Debug)]
pub struct BlockCounter {
    /// The new module.
    pub code: Vec<u32>,
    /// The counter of each block. A block that always follows another shares its counter.
    counter_of_block: Vec<Option<usize>>,
    counters: Vec<Counter>,
    /// How many workgroups have their work recorded.
    workgroups: u32,
}

#[derive(Clone, Debug)]
struct Counter {
    /// The block in which it is raised.
    first_block: usize,
    /// The weight of all its blocks.
    weight: u32,
    /// Its words within each copy: the first for one active lane, the next for two, and so on.
    words: Range<u32>,
}

/// Why a dispatch has no counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miscount {
    /// A counter has passed 32 bits.
    Wrapped,
    /// The driver ended loops early, as lavapipe does after 65,535 iterations of them all.
    LoopsCut,
}

/// How often a block has run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlockCount {
    /// How often a subgroup entered it, with any number of active lanes.
    pub subgroups: u64,
    /// How often an invocation entered it.
    pub invocations: u64,
}

/// What one dispatch of a [`BlockCounter`] has counted.
#[derive(Clone, Debug)]
pub struct BlockCounts {
    /// By block; `None` in a callback.
    pub blocks: Vec<Option<BlockCount>>,
    /// The lanes of a subgroup.
    pub subgroup_size: u32,
    /// The subgroups of a workgroup.
    pub subgroups_per_workgroup: u32,
    /// For each workgroup, the weight of all that its subgroups ran. Empty for a huge grid.
    pub workgroup_weights: Vec<u64>,
}

impl BlockCounter {
    /// Rewrites a kernel. The device must have subgroup ballots.
    ///
    /// `counted` has a flag for each block. A block without it counts as one subgroup if it runs.
    pub fn new(analysis: &Analysis<'_>, counted: &[bool], unrolling: Unrolling) -> Result<Self> {
        let outline = &analysis.outline;
        let lanes = analysis.launch.workgroup_invocations().clamp(1, MAX_LANES);
        let mut counter_of_block: Vec<Option<usize>> = Vec::new();
        let mut counters: Vec<Counter> = Vec::new();
        for (number, block) in outline.blocks.iter().enumerate() {
            let counter = match block.predecessors[..] {
                _ if block.is_callback => None,
                [only] if only < number && outline.blocks[only].successors.len() == 1 => {
                    counter_of_block[only]
                }
                _ => {
                    let start = counters.last().map_or(0, |last| last.words.end);
                    let words = start..start + if counted[number] { lanes } else { 1 };
                    counters.push(Counter { first_block: number, weight: 0, words });
                    Some(counters.len() - 1)
                }
            };
            if let Some(Counter { weight, .. }) = counter.map(|counter| &mut counters[counter]) {
                *weight = weight.saturating_add(outline.block_weight(number));
            }
            counter_of_block.push(counter);
        }
        let workgroups =
            Some(analysis.launch.workgroups()).filter(|&count| count <= MAX_WORKGROUPS);
        let mut counter = Self {
            code: Vec::new(),
            counter_of_block,
            counters,
            workgroups: workgroups.unwrap_or(0) as u32,
        };
        let mut emitter = analysis.emitter()?;
        let pass = Counting {
            analysis,
            counter: &counter,
            counted,
            unrolling,
            first_word: emitter.private(0),
            is_counted: emitter.private(0),
            highest: emitter.private(0),
            weight: [emitter.private(0), emitter.private(0)],
        };
        counter.code = analysis.rewrite(emitter, &pass)?;
        Ok(counter)
    }

    /// The size of the log.
    pub fn log_words(&self) -> usize {
        (self.first_weight_word() + 2 * self.workgroups) as usize
    }

    /// The first words of the log, for counting one workgroup or all.
    pub fn header(only_workgroup: Option<u32>) -> [u32; 2] {
        let probe_iterations = 2;
        [only_workgroup.map_or(0, |number| number + 1), probe_iterations]
    }

    /// Reads the whole log.
    pub fn read(&self, log: &[u32]) -> std::result::Result<BlockCounts, Miscount> {
        if log[WAS_CUT as usize] != 0 {
            return Err(Miscount::LoopsCut);
        }
        if log[HAS_WRAPPED as usize] != 0 {
            return Err(Miscount::Wrapped);
        }
        let total = |counter: &Counter| {
            let mut total = BlockCount::default();
            for copy in 0..COPIES {
                for (word, lanes) in counter.words.clone().zip(1..) {
                    let word = HEADER_WORDS + copy * self.copy_words() + word;
                    let subgroups = u64::from(log[word as usize]);
                    total.subgroups += subgroups;
                    total.invocations += subgroups * lanes;
                }
            }
            total
        };
        let totals: Vec<BlockCount> = self.counters.iter().map(total).collect();
        Ok(BlockCounts {
            blocks: self.counter_of_block.iter().map(|it| it.map(|it| totals[it])).collect(),
            subgroup_size: log[SUBGROUP_SIZE as usize],
            subgroups_per_workgroup: log[SUBGROUPS as usize],
            workgroup_weights: log[self.first_weight_word() as usize..]
                .chunks(2)
                .map(wide)
                .collect(),
        })
    }

    fn copy_words(&self) -> u32 {
        self.counters.last().map_or(0, |last| last.words.end)
    }

    fn first_weight_word(&self) -> u32 {
        HEADER_WORDS + COPIES * self.copy_words()
    }
}

struct Counting<'a> {
    analysis: &'a Analysis<'a>,
    counter: &'a BlockCounter,
    counted: &'a [bool],
    unrolling: Unrolling,
    /// Private variables: where this workgroup's counters begin, whether it counts, the highest value
    /// that this lane has found in a counter, and the two halves of the weight that it has counted.
    first_word: Id,
    is_counted: Id,
    highest: Id,
    weight: [Id; 2],
}

impl Counting<'_> {
    fn count(&self, emitter: &mut Emitter<'_>, [offset, weight]: [Value; 2]) {
        let active = emitter.active_lanes();
        let lanes = emitter.count_lanes(active, GroupOperation::Reduce);
        let rank = emitter.count_lanes(active, GroupOperation::ExclusiveScan);
        // Only the first lane's rank is below 1, and none is below 0.
        let is_counted = emitter.get(self.is_counted);
        let counts = emitter.less(rank, is_counted);
        emitter.when(counts, |emitter| {
            let first_word = emitter.get(self.first_word);
            let own_words = emitter.add(first_word, offset);
            let index = emitter.subtract(lanes, 1);
            let word = emitter.add(own_words, index);
            let old = emitter.atomic(Op::AtomicIAdd, word, 1);
            let highest = emitter.get(self.highest);
            let highest = emitter.max(highest, old);
            emitter.set(self.highest, highest);

            let [low, high] = self.weight.map(|half| emitter.get(half));
            let weight = emitter.widen(weight);
            let sum = emitter.wide_add(Wide { low, high }, weight);
            emitter.set(self.weight[0], sum.low);
            emitter.set(self.weight[1], sum.high);
        });
    }

    /// Notes a [`Miscount`]. A driver that has run out of iterations also cuts one more short loop.
    fn check(&self, emitter: &mut Emitter<'_>) {
        let [zero, one] = [0, 1].map(|number: u32| number.value(emitter));
        let highest = emitter.get(self.highest);
        let has_wrapped = emitter.equal(highest, u32::MAX);
        emitter.when(has_wrapped, |emitter| emitter.store(HAS_WRAPPED, one));

        // The number of iterations comes from the log, so that the loop stays one.
        let wanted = emitter.load(PROBE_ITERATIONS);
        let done = emitter.private(0);
        emitter.repeat([zero, wanted, one], |emitter, iteration| {
            let count = emitter.add(iteration, 1);
            emitter.set(done, count);
        });
        let done = emitter.get(done);
        let was_cut = emitter.differ(done, wanted);
        emitter.when(was_cut, |emitter| emitter.store(WAS_CUT, one));
    }
}

impl<'a> Pass<'a> for Counting<'_> {
    fn instruction(
        &self,
        emitter: &mut Emitter<'a>,
        position: usize,
        instruction: Instruction<'_>,
    ) {
        let outline = &self.analysis.outline;
        let block = outline.statements[position].block;
        if outline.blocks[block].body == position
            && let Some(counter) = self.counter.counter_of_block[block]
            && let Counter { first_block, weight, words } = &self.counter.counters[counter]
            && *first_block == block
        {
            if self.counted[block] {
                let arguments = [words.start, *weight].map(|it| it.value(emitter));
                emitter.call(Helper::CountBlock, arguments, |emitter, arguments| {
                    self.count(emitter, arguments)
                });
            } else {
                let one = emitter.builder.u32(1);
                emitter.store(HEADER_WORDS + words.start, one);
            }
        }
        emitter.copy_with(self.unrolling, instruction);
    }

    fn prologue(&self, emitter: &mut Emitter<'a>) {
        let workgroup = emitter.workgroup_number(&self.analysis.launch);
        let copy = emitter.remainder(workgroup, COPIES);
        let words = emitter.multiply(copy, self.counter.copy_words());
        let first_word = emitter.add(words, HEADER_WORDS);
        emitter.set(self.first_word, first_word);

        let only = emitter.load(ONLY_WORKGROUP);
        let own = emitter.add(workgroup, 1);
        let is_own = emitter.equal(only, own);
        let is_own = emitter.select(is_own, 1, 0);
        let counts_all = emitter.equal(only, 0);
        let is_counted = emitter.select(counts_all, 1, is_own);
        emitter.set(self.is_counted, is_counted);

        let is_first_workgroup = emitter.equal(workgroup, 0);
        emitter.when(is_first_workgroup, |emitter| {
            for (word, built_in) in
                [(SUBGROUP_SIZE, BuiltIn::SubgroupSize), (SUBGROUPS, BuiltIn::NumSubgroups)]
            {
                let value = emitter.scalar_built_in(built_in);
                emitter.atomic(Op::AtomicUMax, word, value);
            }
        });
    }

    fn epilogue(&self, emitter: &mut Emitter<'a>) {
        self.check(emitter);
        if self.counter.workgroups == 0 {
            return;
        }
        let [low, high] = self.weight.map(|half| emitter.get(half));
        let either = emitter.or(low, high);
        let has_counted = emitter.differ(either, 0);
        emitter.when(has_counted, |emitter| {
            let workgroup = emitter.workgroup_number(&self.analysis.launch);
            let words = emitter.multiply(workgroup, 2);
            let word = emitter.add(words, self.counter.first_weight_word());
            emitter.add_wide(word, low);
            let word = emitter.add(word, 1);
            emitter.atomic(Op::AtomicIAdd, word, high);
        });
    }
}
