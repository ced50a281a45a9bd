//! Changes a kernel to take one cost away, so that timing it shows what a fix could gain.
//!
//! Most changed kernels compute wrong values. A change is refused if those could reach an address or
//! a loop's condition. The driver's compiler deletes whatever no store needs, so each change keeps
//! the rest of the kernel's work alive.

mod built_ins;
mod control;
mod division;
mod grid;
mod memory;
mod padding;
mod values;

use std::ops::Range;

pub(super) use values::Numeric;

use super::dependence::Node;
use super::{Analysis, FixedDivisor};
use crate::access::Target;
use crate::{Error, Result};

/// A change to a kernel. Sites, loops and branches are numbered as in its [outline](super::Outline).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WhatIf {
    /// Neighbouring invocations access neighbouring elements at these sites.
    Coalesced(Vec<CoalescedSite>),
    /// These loads stay within a few kilobytes, and so always hit the cache.
    CachedLoads(Vec<usize>),
    /// These loads do not happen.
    NoLoads(Vec<usize>),
    /// These atomics do not happen.
    NoAtomics(Vec<usize>),
    /// The shared array of this site is padded, so that its rows begin in different banks.
    PaddedShared(usize),
    /// These sites index their local array by constants, so that it can live in registers.
    ConstantIndices(Vec<usize>),
    /// The arithmetic at these positions does not happen. All loads still do.
    NoArithmetic(Vec<usize>),
    /// The barriers at these positions wait only for their own subgroup.
    NoBarriers(Vec<usize>),
    /// Each subgroup takes only one side of this branch, as if like work were grouped together.
    UniformBranch(usize),
    /// Each subgroup leaves this loop together, after as many iterations as a random lane needs.
    UniformLoop(usize),
    /// Every invocation returns at once, which leaves only the starting of workgroups.
    NoWork,
    /// The grid is this many times as deep, and its workgroups repeat the original's.
    Replicated(u32),
    /// This many workgroups that are neighbours along x run as one.
    Merged(u32),
    /// These divisors are constants.
    ConstantDivisors(Vec<FixedDivisor>),
}

/// A load or store of a storage buffer, with the bytes of its binding that it is to go through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoalescedSite {
    /// The site's number.
    pub site: usize,
    /// The bytes, which must be within the bound range.
    pub bytes: Range<u32>,
}

impl WhatIf {
    /// The size of the log, which a what-if writes only to keep its work alive.
    pub const LOG_WORDS: usize = 1;

    /// Rewrites a kernel. It fails if the change could be unsafe, or does not suit the code.
    pub fn apply(&self, analysis: &Analysis<'_>) -> Result<Vec<u32>> {
        match self {
            Self::Coalesced(sites) => memory::coalesce(analysis, sites),
            Self::CachedLoads(sites) => memory::cache_loads(analysis, sites),
            Self::NoLoads(sites) => memory::drop_loads(analysis, sites),
            Self::NoAtomics(sites) => memory::drop_atomics(analysis, sites),
            Self::PaddedShared(site) => padding::pad_shared(analysis, *site),
            Self::ConstantIndices(sites) => memory::fix_indices(analysis, sites),
            Self::NoArithmetic(positions) => values::drop_arithmetic(analysis, positions),
            Self::NoBarriers(positions) => control::drop_barriers(analysis, positions),
            Self::UniformBranch(branch) => control::unify_branch(analysis, *branch),
            Self::UniformLoop(number) => control::unify_loop(analysis, *number),
            Self::NoWork => control::drop_everything(analysis),
            Self::Replicated(copies) => grid::replicate(analysis, *copies),
            Self::Merged(factor) => grid::merge(analysis, *factor),
            Self::ConstantDivisors(divisors) => division::fix_divisors(analysis, divisors),
        }
    }

    /// The grid of the changed kernel, given the original's.
    pub fn grid(&self, [x, y, z]: [u32; 3]) -> [u32; 3] {
        match *self {
            Self::Replicated(copies) => [x, y, z * copies],
            Self::Merged(factor) => [x / factor, y, z],
            _ => [x, y, z],
        }
    }
}

fn unsuitable() -> Error {
    Error::Unsupported("has that code in a form which cannot be changed".into())
}

fn harmful() -> Error {
    Error::Unsupported("computes addresses or loop bounds from the values that would change".into())
}

impl Analysis<'_> {
    /// Fails unless the instructions at these positions may produce any values.
    fn ensure_harmless(&self, positions: impl IntoIterator<Item = usize>) -> Result<()> {
        let mut changed = Vec::new();
        for position in positions {
            if self.outline.blocks[self.outline.statements[position].block].is_callback {
                return Err(unsuitable());
            }
            changed.extend(self.dependences.effects(position));
        }
        self.ensure_may_change(changed)
    }

    fn ensure_may_change(&self, changed: Vec<Node>) -> Result<()> {
        // The analysis does not follow values through the driver into callbacks.
        let has_callbacks = self.outline.blocks.iter().any(|block| block.is_callback);
        if has_callbacks && !changed.is_empty() || !self.dependences.is_harmless(changed) {
            return Err(harmful());
        }
        Ok(())
    }

    /// The memories that the kernel writes, of those targets that `is_wanted` accepts.
    fn written_memories(&self, is_wanted: impl Fn(&Target) -> bool) -> Vec<Node> {
        let writes =
            self.accesses.sites().iter().filter(|site| site.writes && is_wanted(&site.target));
        let effects = writes.flat_map(|site| self.dependences.effects(site.position));
        effects.copied().filter(|node| !matches!(node, Node::Value(_))).collect()
    }
}
