//! Gathers an invocation's failed checks in private variables, and writes them to the log once.
//!
//! A record in the log holds the lowest and the highest amount by which its checks failed. A 32-bit
//! atomic cannot also store which invocation had the lowest. So each invocation that lowers the
//! amount writes its details to a small ring buffer, which the host searches.

use foldhash::HashMap;
use spirv::{BuiltIn, Op};

use super::emitter::{Emitter, Helper};
use super::locate::Location;
use super::{Site, Target};
use crate::builder::Value;
use crate::module::Id;

/// With more sites than this, those with the same target share a record, to save registers.
const MAX_SEPARATE_SITES: usize = 32;

/// A tag has a check in its low bits, and a descriptor or a memory in the rest.
pub(super) const CHECK_BITS: u32 = 18;
pub(super) const MAX_VIEWS: usize = 1 << (32 - CHECK_BITS);

/// The words of a record. The lowest amount is negated, so that a cleared log needs no setting up.
pub(super) const HIGHEST: u32 = 0;
pub(super) const NEGATED_LOWEST: u32 = 1;
pub(super) const DETAIL_COUNT: u32 = 2;
pub(super) const DETAILS: u32 = 3;
/// The negated amount, the tag, the index and the invocation.
pub(super) const DETAIL_WORDS: u32 = 6;
const RING_LENGTH: u32 = 64;
pub(super) const RECORD_WORDS: u32 = DETAILS + RING_LENGTH * DETAIL_WORDS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CheckKind {
    /// Its amount is the bytes past the end. `array` has the offset and stride of the outermost.
    Bytes { array: Option<(u64, u32)> },
    /// Its amount is the elements past the end. The stride is 0 if they have no size.
    Index { length: u32, stride: u32 },
    /// Its amount is one more than the byte offset.
    Race { is_between_workgroups: bool, has_index: bool },
}

/// One thing that can fail at a site.
#[derive(Clone, Debug)]
pub(super) struct Check {
    pub site: usize,
    pub kind: CheckKind,
    pub name: String,
}

/// What checks must have in common to share a record.
#[derive(PartialEq, Eq, Hash)]
struct Group {
    site: Option<usize>,
    target: Target,
    writes: bool,
    kind: CheckKind,
}

/// The private variables behind one record.
#[derive(Clone, Copy)]
pub(super) struct Record {
    pub number: usize,
    highest: Id,
    negated_lowest: Id,
    tag: Id,
    index: Id,
}

pub(super) struct Recorder {
    pub checks: Vec<Check>,
    pub records: Vec<Record>,
    groups: HashMap<Group, Record>,
    separates_sites: bool,
}

impl Recorder {
    pub fn new(site_count: usize) -> Self {
        Self {
            checks: Vec::new(),
            records: Vec::new(),
            groups: HashMap::default(),
            separates_sites: site_count <= MAX_SEPARATE_SITES,
        }
    }

    /// Notes each bound that an access exceeds.
    pub fn bounds(
        &mut self,
        emitter: &mut Emitter<'_>,
        number: usize,
        site: &Site,
        location: &Location,
    ) {
        for comparison in &location.comparisons {
            let check =
                Check { site: number, kind: comparison.kind, name: comparison.name.clone() };
            let (record, tag) = self.add(emitter, site, check, location);
            record.note(emitter, comparison.excess, tag, comparison.index);
        }
    }

    /// Returns the record for a new check, and the tag to note there.
    pub fn add(
        &mut self,
        emitter: &mut Emitter<'_>,
        site: &Site,
        check: Check,
        location: &Location,
    ) -> (Record, Value) {
        // A record keeps only what gives its amounts their meaning.
        let (kind, is_race) = match check.kind {
            CheckKind::Bytes { .. } => (CheckKind::Bytes { array: None }, false),
            CheckKind::Index { stride, .. } => (CheckKind::Index { length: 0, stride }, false),
            CheckKind::Race { is_between_workgroups, .. } => {
                (CheckKind::Race { is_between_workgroups, has_index: false }, true)
            }
        };
        // Which side of a race notices it depends on the schedule, so both share a record.
        let group = Group {
            site: (self.separates_sites && !is_race).then_some(check.site),
            target: site.target.clone(),
            writes: site.writes && !is_race,
            kind,
        };
        let record = *self.groups.entry(group).or_insert_with(|| {
            let [highest, negated_lowest, tag, index] = [0; 4].map(|zero| emitter.private(zero));
            let record = Record { number: self.records.len(), highest, negated_lowest, tag, index };
            self.records.push(record);
            record
        });
        let which = emitter.shift_left(location.which, CHECK_BITS);
        let tag = emitter.or(which, self.checks.len() as u32);
        self.checks.push(check);
        (record, tag)
    }

    /// Writes what this invocation has noted to the records, which begin at `first_word`.
    pub fn flush(&self, emitter: &mut Emitter<'_>, first_word: u32) {
        let invocation = emitter.vector_built_in(BuiltIn::GlobalInvocationId);
        for record in &self.records {
            let word = first_word + record.number as u32 * RECORD_WORDS;
            let highest = emitter.get(record.highest);
            let has_failed = emitter.differ(highest, 0);
            emitter.when(has_failed, |emitter| {
                emitter.atomic(Op::AtomicUMax, word + HIGHEST, highest);
                let own = emitter.get(record.negated_lowest);
                let known = emitter.atomic(Op::AtomicUMax, word + NEGATED_LOWEST, own);
                let is_lowest = emitter.less(known, own);
                emitter.when(is_lowest, |emitter| {
                    let count = emitter.atomic(Op::AtomicIAdd, word + DETAIL_COUNT, 1);
                    let slot = emitter.remainder(count, RING_LENGTH);
                    let slot = emitter.multiply(slot, DETAIL_WORDS);
                    let details = [own, emitter.get(record.tag), emitter.get(record.index)];
                    for (at, value) in (word + DETAILS..).zip(details.into_iter().chain(invocation))
                    {
                        let at = emitter.add(slot, at);
                        emitter.store(at, value);
                    }
                });
            });
        }
    }
}

impl Record {
    /// Notes a failure by `amount`, unless that is 0.
    pub fn note(self, emitter: &mut Emitter<'_>, amount: Value, tag: Value, index: Value) {
        let helper = Helper::Note { record: self.number };
        emitter.call(helper, [amount, tag, index], |emitter, [amount, tag, index]| {
            let highest = emitter.get(self.highest);
            let highest = emitter.max(highest, amount);
            emitter.set(self.highest, highest);

            let negated = emitter.subtract(0, amount);
            let known = emitter.get(self.negated_lowest);
            let is_lowest = emitter.less(known, negated);
            for (variable, new) in
                [(self.negated_lowest, negated), (self.tag, tag), (self.index, index)]
            {
                let old = emitter.get(variable);
                let kept = emitter.select(is_lowest, new, old);
                emitter.set(variable, kept);
            }
        });
    }
}
