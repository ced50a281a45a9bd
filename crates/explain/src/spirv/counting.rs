//! Builds and runs the copy that counts blocks.
//!
//! Most of a large kernel is variants that one dispatch never takes. A first run marks the blocks
//! that it reaches, so that the driver need compile counters and tracing for those alone.

use gpulap::{ErrorKind, Result};
use gpulap_bench::unstable::{Replay, Rewritten};
use gpulap_spirv::analysis::{Analysis, BlockCounter, BlockCounts, Miscount, Unrolling};

use super::Possible;
use super::copies::{Built, Copies, Plan};
use super::patterns::Tracer;

/// Up to this many blocks are quicker to count than to mark first.
const FEW_BLOCKS: usize = 128;

/// Compiling counters for more blocks than this takes many seconds, which a mere rate is not worth.
const MAX_QUICK_BLOCKS: usize = 256;

/// With more instructions than this, unrolled counters would take minutes to compile.
const MAX_UNROLLED_INSTRUCTIONS: usize = 2048;

pub(super) struct Counting {
    counter: BlockCounter,
    plan: Plan,
    /// For each block, whether it is counted. The others are only marked.
    counted: Vec<bool>,
    pub unrolling: Unrolling,
    /// It is built beside the counter, on another core.
    pub tracer: Option<Tracer>,
    pub built: Built,
}

impl Counting {
    /// Counts every block that runs. A thorough count takes any time, and builds the tracer too.
    pub fn run(
        replay: &mut Replay<'_>,
        analysis: &Analysis<'_>,
        is_thorough: bool,
    ) -> Result<Possible<(Self, BlockCounts)>> {
        let blocks = analysis.outline().blocks.len();
        let mut counted = vec![blocks <= FEW_BLOCKS; blocks];
        let mut unrolling = Unrolling::Forbidden;
        loop {
            let counted_blocks = counted.iter().filter(|&&is_counted| is_counted).count();
            if !is_thorough && counted_blocks > MAX_QUICK_BLOCKS {
                return Ok(Err(format!("it runs {counted_blocks} basic blocks")));
            }
            let only_marks = counted_blocks == 0;
            let with_tracer = is_thorough && !only_marks;
            let counting = match Self::build(replay, analysis, &counted, unrolling, with_tracer) {
                Ok(counting) => counting,
                Err(problem) => return Ok(Err(problem)),
            };
            let log = match counting.log(replay, None)? {
                Ok(log) => log,
                Err(problem) => return Ok(Err(problem)),
            };
            let is_small = analysis.outline().statements.len() <= MAX_UNROLLED_INSTRUCTIONS;
            let counts = match counting.counter.read(&log) {
                Ok(counts) => counts,
                // Iterations that are unrolled do not count towards lavapipe's limit.
                Err(Miscount::LoopsCut) if unrolling == Unrolling::Forbidden && is_small => {
                    unrolling = Unrolling::Allowed;
                    continue;
                }
                Err(Miscount::LoopsCut) => {
                    return Ok(Err("its loops run longer than this driver lets them".into()));
                }
                Err(Miscount::Wrapped) => {
                    return Ok(Err("a part of it runs over 4 billion times".into()));
                }
            };
            if counting.is_exact(&counts) {
                return Ok(Ok((counting, counts)));
            }
            // A kernel that takes another path each time, by a race say, has all its blocks counted.
            counted = reached(&counts).map(|is_reached| is_reached || !only_marks).collect();
        }
    }

    fn build(
        replay: &Replay<'_>,
        analysis: &Analysis<'_>,
        counted: &[bool],
        unrolling: Unrolling,
        with_tracer: bool,
    ) -> Possible<Self> {
        let counter = BlockCounter::new(analysis, counted, unrolling)
            .map_err(|problem| problem.to_string())?;
        let mut copies = Copies::default();
        let plan = copies.add(&counter.code, counter.log_words());
        let tracer =
            with_tracer.then(|| Tracer::plan(&mut copies, analysis, counted, unrolling)).flatten();
        Ok(Self {
            counter,
            plan,
            counted: counted.into(),
            unrolling,
            tracer,
            built: copies.build(replay),
        })
    }

    /// Counts one workgroup alone, if that can be done exactly.
    pub fn workgroup(&self, replay: &mut Replay<'_>, number: u32) -> Result<Option<BlockCounts>> {
        let log = self.log(replay, Some(number))?.ok();
        Ok(log.and_then(|log| self.counter.read(&log).ok()).filter(|counts| self.is_exact(counts)))
    }

    /// Runs the counter, and returns its log.
    fn log(
        &self,
        replay: &mut Replay<'_>,
        only_workgroup: Option<u32>,
    ) -> Result<Possible<Vec<u32>>> {
        let copy = match self.built.get(self.plan) {
            Ok(copy) => copy,
            Err(problem) => return Ok(Err(problem)),
        };
        if let Err(problem) = run(replay, copy, &BlockCounter::header(only_workgroup), true)? {
            return Ok(Err(problem));
        }
        replay.log(copy, self.counter.log_words()).map(Ok)
    }

    fn is_exact(&self, counts: &BlockCounts) -> bool {
        reached(counts)
            .zip(&self.counted)
            .all(|(is_reached, &is_counted)| is_counted || !is_reached)
    }
}

/// For each block, whether it has run.
fn reached(counts: &BlockCounts) -> impl Iterator<Item = bool> {
    counts.blocks.iter().map(|count| count.is_some_and(|count| count.subgroups > 0))
}

/// Runs a copy. One that has ended an earlier worker is not the kernel's fault.
pub(super) fn run(
    replay: &mut Replay<'_>,
    copy: &Rewritten,
    header: &[u32],
    clears_log: bool,
) -> Result<Possible<()>> {
    match replay.run(copy, header, clears_log) {
        Err(error) if error.kind() == ErrorKind::Driver => Ok(Err(error.to_string())),
        outcome => outcome.map(Ok),
    }
}
