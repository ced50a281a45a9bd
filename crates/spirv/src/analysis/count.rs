//! Counts how often each block runs. All other counts follow from those and the code.
//!
//! One lane of each subgroup adds to the log as it enters a block. Counters in registers would be
//! faster, but a large kernel has thousands of blocks, and drivers then take minutes to compile.
//! Even so, counting hundreds of blocks takes a driver most of a minute to compile. So a block that
//! is not expected to run can be left with one store, which only marks that it did.

use spirv::{BuiltIn, GroupOperation, Op};

use super::Analysis;
use super::rewrite::Pass;
use super::subgroup::wide;
use crate::Result;
use crate::access::emitter::{Emitter, Helper, Operand};
use crate::access::wide::Wide;
use crate::builder::Value;
use crate::module::{Id, Instruction};

/// The words of the header. The first is one more than the only workgroup to count, or 0 for all.
const ONLY_WORKGROUP: u32 = 0;
const SUBGROUP_SIZE: u32 = 1;
const SUBGROUPS: u32 = 2;
const HEADER_WORDS: u32 = 4;

/// A counter is two 64-bit numbers: subgroups, then invocations.
const COUNTER_WORDS: u32 = 4;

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
    counters: Vec<Option<u32>>,
    counter_count: u32,
    /// How many workgroups have their work recorded.
    workgroups: u32,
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
    pub fn new(analysis: &Analysis<'_>, counted: &[bool]) -> Result<Self> {
        let outline = &analysis.outline;
        let mut counters: Vec<Option<u32>> = Vec::new();
        let mut weights = Vec::new();
        let mut first_blocks = Vec::new();
        for (number, block) in outline.blocks.iter().enumerate() {
            let counter = match block.predecessors[..] {
                _ if block.is_callback => None,
                [only] if only < number && outline.blocks[only].successors.len() == 1 => {
                    counters[only]
                }
                _ => {
                    first_blocks.push(number);
                    weights.push(0_u32);
                    Some(weights.len() as u32 - 1)
                }
            };
            if let Some(weight) = counter.map(|counter| &mut weights[counter as usize]) {
                *weight = weight.saturating_add(outline.block_weight(number));
            }
            counters.push(counter);
        }
        let workgroups =
            Some(analysis.launch.workgroups()).filter(|&count| count <= MAX_WORKGROUPS);
        let mut counter = Self {
            code: Vec::new(),
            counters,
            counter_count: weights.len() as u32,
            workgroups: workgroups.unwrap_or(0) as u32,
        };
        let mut emitter = analysis.emitter()?;
        let [first_word, is_counted, weight_low, weight_high] =
            [0; 4].map(|zero| emitter.private(zero));
        let pass = Counting {
            analysis,
            counter: &counter,
            counted,
            first_blocks,
            weights,
            first_word,
            is_counted,
            weight: [weight_low, weight_high],
        };
        counter.code = analysis.rewrite(emitter, &pass)?;
        Ok(counter)
    }

    /// The size of the log.
    pub fn log_words(&self) -> usize {
        (self.first_weight_word() + 2 * self.workgroups) as usize
    }

    /// The first words of the log, for counting one workgroup or all.
    pub fn header(only_workgroup: Option<u32>) -> [u32; 1] {
        [only_workgroup.map_or(0, |number| number + 1)]
    }

    /// Reads the whole log.
    pub fn read(&self, log: &[u32]) -> BlockCounts {
        let total = |counter: u32| {
            let mut total = BlockCount::default();
            for copy in 0..COPIES {
                let word = HEADER_WORDS + (copy * self.counter_count + counter) * COUNTER_WORDS;
                total.subgroups += wide(&log[word as usize..]);
                total.invocations += wide(&log[word as usize + 2..]);
            }
            total
        };
        BlockCounts {
            blocks: self.counters.iter().map(|counter| counter.map(total)).collect(),
            subgroup_size: log[SUBGROUP_SIZE as usize],
            subgroups_per_workgroup: log[SUBGROUPS as usize],
            workgroup_weights: log[self.first_weight_word() as usize..]
                .chunks(2)
                .map(wide)
                .collect(),
        }
    }

    fn first_weight_word(&self) -> u32 {
        HEADER_WORDS + COPIES * self.counter_count * COUNTER_WORDS
    }
}

struct Counting<'a> {
    analysis: &'a Analysis<'a>,
    counter: &'a BlockCounter,
    counted: &'a [bool],
    /// By counter: the block in which it is raised, and the weight of all its blocks.
    first_blocks: Vec<usize>,
    weights: Vec<u32>,
    /// Private variables: where this workgroup's counters begin, whether it counts, and the two
    /// halves of the weight that this lane has counted.
    first_word: Id,
    is_counted: Id,
    weight: [Id; 2],
}

impl Counting<'_> {
    fn count(&self, emitter: &mut Emitter<'_>, [offset, weight]: [Value; 2]) {
        let active = emitter.active_lanes();
        let lanes = emitter.count_lanes(active, GroupOperation::Reduce);
        let is_first = emitter.elect();
        let is_counted = emitter.get(self.is_counted);
        let is_counted = emitter.differ(is_counted, 0);
        let counts = emitter.both(is_first, is_counted);
        emitter.when(counts, |emitter| {
            let first_word = emitter.get(self.first_word);
            let word = emitter.add(first_word, offset);
            emitter.add_wide(word, 1);
            let word = emitter.add(word, 2);
            emitter.add_wide(word, lanes);

            let [low, high] = self.weight.map(|half| emitter.get(half));
            let weight = emitter.widen(weight);
            let sum = emitter.wide_add(Wide { low, high }, weight);
            emitter.set(self.weight[0], sum.low);
            emitter.set(self.weight[1], sum.high);
        });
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
            && let Some(counter) = self.counter.counters[block]
            && self.first_blocks[counter as usize] == block
        {
            if self.counted[block] {
                let arguments = [counter * COUNTER_WORDS, self.weights[counter as usize]]
                    .map(|it| it.value(emitter));
                emitter.call(Helper::CountBlock, arguments, |emitter, arguments| {
                    self.count(emitter, arguments)
                });
            } else {
                let one = emitter.builder.u32(1);
                emitter.store(HEADER_WORDS + counter * COUNTER_WORDS, one);
            }
        }
        emitter.copy_rolled(&self.analysis.launch, instruction);
    }

    fn prologue(&self, emitter: &mut Emitter<'a>) {
        let workgroup = emitter.workgroup_number(&self.analysis.launch);
        let copy = emitter.remainder(workgroup, COPIES);
        let words = emitter.multiply(copy, self.counter.counter_count * COUNTER_WORDS);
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
