//! Reads the device's clock as each subgroup starts and ends.
//!
//! Each subgroup has two words of the log to itself, so there are no atomics, and the log holds the
//! last of any number of dispatches.

use std::ops::Range;

use spirv::{BuiltIn, Scope};

use super::rewrite::Pass;
use super::{Analysis, Launch};
use crate::Result;
use crate::access::emitter::Emitter;

/// In a larger grid, only every so many workgroups are clocked.
const MAX_WORKGROUPS: u64 = 1 << 16;

/// A kernel that logs when its workgroups run.
#[derive(Clone, Debug)]
pub struct TimelineClock {
    /// The new module.
    pub code: Vec<u32>,
    /// One workgroup in this many is clocked.
    pub period: u32,
    subgroups: u32,
    launch: Launch,
}

impl TimelineClock {
    /// Rewrites a kernel whose workgroups have this many subgroups. The device must have the clock.
    pub fn new(analysis: &Analysis<'_>, subgroups: u32) -> Result<Self> {
        let launch = analysis.launch.clone();
        let period = launch.workgroups().div_ceil(MAX_WORKGROUPS) as u32 | 1;
        let mut clock = Self { code: Vec::new(), period, subgroups: subgroups.max(1), launch };
        clock.code = analysis.rewrite(analysis.emitter()?, &clock)?;
        Ok(clock)
    }

    /// The size of the log.
    pub fn log_words(&self) -> usize {
        (self.launch.workgroups().div_ceil(self.period.into()) * u64::from(2 * self.subgroups))
            as usize
    }

    /// When each clocked workgroup ran, in ticks from the first start. The dispatch must take less
    /// than 2³¹ ticks.
    pub fn workgroups(&self, log: &[u32]) -> Vec<Range<u32>> {
        let since_origin = |tick: &u32| i64::from(tick.wrapping_sub(log[0]).cast_signed());
        let span = |words: &[u32]| {
            // A subgroup that the workgroup turns out not to have leaves zeros.
            let subgroups = || words.chunks(2).filter(|pair| *pair != [0, 0]);
            let start = subgroups().map(|pair| since_origin(&pair[0])).min()?;
            Some(start..subgroups().map(|pair| since_origin(&pair[1])).max()?.max(start))
        };
        let spans: Vec<_> = log.chunks(2 * self.subgroups as usize).filter_map(span).collect();
        let first = spans.iter().map(|span| span.start).min().unwrap_or(0);
        spans.iter().map(|span| (span.start - first) as u32..(span.end - first) as u32).collect()
    }

    /// Loads everything again, so that nothing of ours holds a register while the kernel runs.
    fn stamp(&self, emitter: &mut Emitter<'_>, word_of_pair: u32) {
        let now = emitter.clock(Scope::Device);
        let workgroup = emitter.workgroup_number(&self.launch);
        let subgroup = emitter.scalar_built_in(BuiltIn::SubgroupId);
        let phase = emitter.remainder(workgroup, self.period);
        let is_clocked = emitter.equal(phase, 0);
        let has_room = emitter.less(subgroup, self.subgroups);
        let is_first = emitter.elect();
        let stamps = emitter.both(is_clocked, has_room);
        let stamps = emitter.both(stamps, is_first);
        emitter.when(stamps, |emitter| {
            let slot = emitter.divide(workgroup, self.period);
            let slot = emitter.multiply(slot, self.subgroups);
            let slot = emitter.add(slot, subgroup);
            let word = emitter.multiply(slot, 2);
            let word = emitter.add(word, word_of_pair);
            emitter.store(word, now);
        });
    }
}

impl<'a> Pass<'a> for TimelineClock {
    fn prologue(&self, emitter: &mut Emitter<'a>) {
        self.stamp(emitter, 0);
    }

    fn epilogue(&self, emitter: &mut Emitter<'a>) {
        self.stamp(emitter, 1);
    }
}
