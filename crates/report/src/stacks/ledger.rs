//! Divides each row of a table among the stacks or lines that launched its commands.

use std::hash::Hash;

use foldhash::HashMap;
use gpulap_trace::read::Execution;

use crate::output::Cell;
use crate::view::total::Total;

/// Any stack may launch any kernel, so there could be as many pairs as dispatches.
const MAX_ENTRIES: usize = 500_000;

/// The count and time of some commands.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Amount {
    pub(crate) count: u64,
    pub(crate) untimed: u64,
    pub(crate) ns: u64,
    pub(crate) is_estimate: bool,
}

impl Amount {
    pub(crate) fn absorb(&mut self, other: Self) {
        self.count += other.count;
        self.untimed += other.untimed;
        self.ns = self.ns.saturating_add(other.ns);
        self.is_estimate |= other.is_estimate;
    }

    /// Whether the time is known. If it is not, it is 0.
    pub(crate) fn has_time(self) -> bool {
        self.untimed < self.count || self.ns > 0
    }

    pub(crate) fn time(self) -> Cell<'static> {
        if self.is_estimate { Cell::EstimatedTime(self.ns) } else { Cell::Time(self.ns) }
    }
}

/// The part of a row that came from one source.
pub(crate) struct Entry<K> {
    pub(crate) row: usize,
    /// `None` if it is not known.
    pub(crate) source: Option<K>,
    pub(crate) amount: Amount,
}

pub(crate) struct Ledger<K> {
    totals: HashMap<(usize, Option<K>), Total>,
    overflowed: bool,
}

impl<K: Copy + Ord + Hash> Ledger<K> {
    pub(crate) fn new() -> Self {
        Self { totals: HashMap::default(), overflowed: false }
    }

    /// Returns the source that the command is counted under.
    #[inline]
    pub(crate) fn add(
        &mut self,
        row: usize,
        mut source: Option<K>,
        execution: &Execution,
    ) -> Option<K> {
        if self.totals.len() >= MAX_ENTRIES
            && source.is_some()
            && !self.totals.contains_key(&(row, source))
        {
            self.overflowed = true;
            source = None;
        }
        self.totals.entry((row, source)).or_default().add(execution);
        source
    }

    /// A warning, if any command has lost its source.
    pub(crate) fn overflow(&self) -> Option<String> {
        self.overflowed.then(|| {
            format!(
                "There are more than {MAX_ENTRIES} pairs of a stack and a kernel, so the later ones \
                 count as having no stack. Pass --kernel, or --from and --until."
            )
        })
    }

    /// By row and source. The entries of a row add up to exactly its total, even if that is an
    /// estimate.
    pub(crate) fn finish(self) -> Vec<Entry<K>> {
        let mut totals = Vec::from_iter(self.totals);
        totals.sort_unstable_by_key(|&(key, _)| key);
        let mut entries = Vec::with_capacity(totals.len());
        for parts in totals.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
            let times_ns = Total::divide(&Vec::from_iter(parts.iter().map(|(_, total)| total)));
            for (((row, source), total), ns) in parts.iter().zip(times_ns) {
                let count = total.count;
                let untimed = count - total.timed().count;
                let amount = Amount { count, untimed, ns, is_estimate: total.is_estimate() };
                entries.push(Entry { row: *row, source: *source, amount });
            }
        }
        entries
    }
}
