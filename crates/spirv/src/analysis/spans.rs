//! Reads the subgroup's clock around loops or source lines.
//!
//! A region's total loses the clock's value as the region is entered, and gains it as it is left.
//! That takes one register for each region, and no memory access until the kernel ends.

use std::collections::BTreeMap;

use spirv::{Op, Scope};

use super::Analysis;
use super::rewrite::Pass;
use super::subgroup::wide;
use crate::Result;
use crate::access::emitter::Emitter;
use crate::module::{Id, Instruction};

/// About this many workgroups write their totals, so that the atomics do not slow the kernel.
const REPORTING_WORKGROUPS: u64 = 128;

/// A part of a kernel to clock.
#[derive(Clone, Debug)]
pub enum Region {
    /// A loop, with all that it encloses.
    Loop(usize),
    /// The instructions at these ascending positions.
    Statements(Vec<usize>),
}

/// A kernel that clocks some of its parts.
#[derive(Clone, Debug)]
pub struct SpanClock {
    /// The new module.
    pub code: Vec<u32>,
    regions: usize,
}

impl SpanClock {
    /// Rewrites a kernel. The device must have the shader clock and subgroup arithmetic.
    pub fn new(analysis: &Analysis<'_>, regions: &[Region]) -> Result<Self> {
        let mut emitter = analysis.emitter()?;
        let mut pass = Clocking { analysis, totals: Vec::new(), probes: BTreeMap::new() };
        for region in regions {
            let total = emitter.private(0);
            pass.totals.push(total);
            match region {
                Region::Loop(number) => pass.add_loop(total, *number),
                Region::Statements(positions) => pass.add_statements(total, positions),
            }
        }
        // The last total is of the whole kernel.
        pass.totals.push(emitter.private(0));
        Ok(Self { code: analysis.rewrite(emitter, &pass)?, regions: regions.len() })
    }

    /// The size of the log, which may gather any number of dispatches.
    pub fn log_words(&self) -> usize {
        2 * (self.regions + 1)
    }

    /// Each region's share of the subgroups' time. `None` if the clock stood still or wrapped.
    pub fn shares(&self, log: &[u32]) -> Option<Vec<f64>> {
        let mut cycles: Vec<u64> = log.chunks(2).map(wide).collect();
        let all = cycles.pop().filter(|&all| all > 0 && cycles.iter().all(|&part| part <= all))?;
        Some(cycles.iter().map(|&part| part as f64 / all as f64).collect())
    }
}

struct Clocking<'a> {
    analysis: &'a Analysis<'a>,
    /// The private variable of each region.
    totals: Vec<Id>,
    /// By position, the totals to update before it, each with the instruction that does so.
    probes: BTreeMap<usize, Vec<(Id, Op)>>,
}

impl Clocking<'_> {
    fn add_span(&mut self, total: Id, start: usize, ends: impl IntoIterator<Item = usize>) {
        self.probes.entry(start).or_default().push((total, Op::ISub));
        for end in ends {
            self.probes.entry(end).or_default().push((total, Op::IAdd));
        }
    }

    fn add_loop(&mut self, total: Id, number: usize) {
        let outline = &self.analysis.outline;
        let own = &outline.loops[number];
        let Some(entry) = own.entry else { return };
        let blocks = own.blocks.iter().map(|&block| &outline.blocks[block]);
        let returns = blocks.filter(|block| block.successors.is_empty()).map(|block| block.tail);
        let ends = returns.chain([outline.blocks[own.merge].body]);
        self.add_span(total, outline.blocks[entry].tail, ends);
    }

    /// A call is left out, so that its time goes to the lines of the function.
    fn add_statements(&mut self, total: Id, positions: &[usize]) {
        let Analysis { outline, code, .. } = self.analysis;
        let is_inside = |&position: &usize| {
            let block = &outline.blocks[outline.statements[position].block];
            (block.body..block.tail).contains(&position) && !code[position].is(Op::FunctionCall)
        };
        let positions: Vec<_> = positions.iter().copied().filter(is_inside).collect();
        for run in positions.chunk_by(|position, next| position + 1 == *next) {
            if run.iter().any(|&position| outline.statements[position].weight > 0) {
                self.add_span(total, run[0], [run[run.len() - 1] + 1]);
            }
        }
    }
}

fn probe(emitter: &mut Emitter<'_>, updates: &[(Id, Op)]) {
    let now = emitter.clock(Scope::Subgroup);
    for &(total, op) in updates {
        let old = emitter.get(total);
        let new = emitter.builder.binary(op, old, now);
        emitter.set(total, new);
    }
}

impl<'a> Pass<'a> for Clocking<'_> {
    fn instruction(
        &self,
        emitter: &mut Emitter<'a>,
        position: usize,
        instruction: Instruction<'_>,
    ) {
        if let Some(updates) = self.probes.get(&position) {
            probe(emitter, updates);
        }
        emitter.copy(instruction);
    }

    fn prologue(&self, emitter: &mut Emitter<'a>) {
        probe(emitter, &[(self.totals[self.totals.len() - 1], Op::ISub)]);
    }

    fn epilogue(&self, emitter: &mut Emitter<'a>) {
        probe(emitter, &[(self.totals[self.totals.len() - 1], Op::IAdd)]);
        let launch = &self.analysis.launch;
        // An odd period does not keep step with the rows of a grid.
        let period = (launch.workgroups() / REPORTING_WORKGROUPS) as u32 | 1;
        let workgroup = emitter.workgroup_number(launch);
        let phase = emitter.remainder(workgroup, period);
        let reports = emitter.equal(phase, 0);
        emitter.when(reports, |emitter| {
            let longest = |&total: &Id| {
                let own = emitter.get(total);
                emitter.subgroup_max(own)
            };
            let cycles: Vec<_> = self.totals.iter().map(longest).collect();
            let is_first = emitter.elect();
            emitter.when(is_first, |emitter| {
                for (word, cycles) in (0_u32..).step_by(2).zip(cycles) {
                    emitter.add_wide(word, cycles);
                }
            });
        });
    }
}
