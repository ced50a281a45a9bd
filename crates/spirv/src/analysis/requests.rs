//! Logs the addresses that the lanes of a subgroup access together, which is one *request*.
//!
//! The host then works out sectors, bank conflicts and reuse. A log cannot hold all the accesses of
//! a large dispatch, so each run traces only every so many workgroups.

use spirv::{BuiltIn, GroupOperation, Op};

use super::rewrite::{Pass, Unrolling};
use super::subgroup::MAX_LANES;
use super::{Analysis, MemorySite, Sharing};
use crate::access::Target;
use crate::access::emitter::{Emitter, Helper};
use crate::access::locate::Locator;
use crate::builder::Value;
use crate::module::{Id, Instruction};
use crate::{Error, Result};

/// The words of the header. A workgroup is traced if its number modulo the period is the phase.
const PERIOD: u32 = 0;
const PHASE: u32 = 1;
const CAPACITY: u32 = 2;
const CURSOR: u32 = 3;

/// A record's first word holds the site, then the invocation, and in its top bit whether it begins
/// a request. The others hold the two halves of the position, and the workgroup.
const RECORD_WORDS: u32 = 4;
const SITE_BITS: u32 = 20;
const BEGINS_REQUEST: u32 = 1 << 31;

/// A kernel that logs its requests.
#[derive(Clone, Debug)]
pub struct RequestTracer {
    /// The new module.
    pub code: Vec<u32>,
}

/// One execution of a site by a subgroup.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a>(&'a [[u32; RECORD_WORDS as usize]]);

/// One invocation's part in a [`Request`].
#[derive(Clone, Copy, Debug)]
pub struct Lane {
    /// The invocation's index in its workgroup.
    pub invocation: u32,
    /// A device address, or a byte offset with the element of an array of descriptors above it.
    pub position: u64,
}

impl Request<'_> {
    /// The site's number.
    pub fn site(self) -> usize {
        (self.0[0][0] % (1 << SITE_BITS)) as usize
    }

    /// The workgroup's number.
    pub fn workgroup(self) -> u32 {
        self.0[0][3]
    }

    /// Its active lanes.
    pub fn lanes(self) -> impl ExactSizeIterator<Item = Lane> {
        self.0.iter().map(|&[tag, low, high, _]| Lane {
            invocation: (tag & !BEGINS_REQUEST) >> SITE_BITS,
            position: u64::from(high) << 32 | u64::from(low),
        })
    }
}

impl RequestTracer {
    /// The words of the log before its records.
    pub const HEADER_WORDS: usize = 4;

    /// Rewrites a kernel. The device must have subgroup ballots.
    ///
    /// `blocks` has a flag for each block, which says whether to trace it.
    pub fn new(analysis: &Analysis<'_>, blocks: &[bool], unrolling: Unrolling) -> Result<Self> {
        if analysis.outline.sites.len() >= 1 << SITE_BITS {
            return Err(Error::Unsupported("has too many memory accesses to trace".into()));
        }
        let mut emitter = analysis.emitter()?;
        let is_traced = emitter.private(0);
        Ok(Self {
            code: analysis.rewrite(emitter, &Tracing { analysis, blocks, unrolling, is_traced })?,
        })
    }

    /// Whether a site's requests are logged. The driver decides how a matrix is loaded, and where an image's texels lie.
    pub fn traces(site: &MemorySite) -> bool {
        site.site.target != Target::Local
            && site.bytes.is_some()
            && !site.site.is_image
            && site.sharing == Sharing::Invocation
    }

    /// The size of a log for this many accesses.
    pub fn log_words(accesses: u32) -> usize {
        // A request may begin just before the capacity is reached.
        Self::HEADER_WORDS + (accesses + MAX_LANES) as usize * RECORD_WORDS as usize
    }

    /// The header for tracing the workgroups whose number modulo `period` is `phase`.
    pub fn header(period: u32, phase: u32, accesses: u32) -> [u32; Self::HEADER_WORDS] {
        [period, phase, accesses, 0]
    }

    /// Given the header after a run, returns how much of the log to read.
    pub fn used_words(header: &[u32]) -> usize {
        let capacity = header[CAPACITY as usize];
        let cursor = header[CURSOR as usize];
        Self::log_words(cursor.min(capacity))
    }

    /// The requests in a log, as far as [it is used](Self::used_words).
    pub fn requests(log: &[u32]) -> impl Iterator<Item = Request<'_>> {
        let capacity = log[CAPACITY as usize];
        let cursor = log[CURSOR as usize];
        let records = &log[Self::HEADER_WORDS..].as_chunks().0[..cursor.min(capacity) as usize];
        let mut requests = records.chunk_by(|_, next| next[0] & BEGINS_REQUEST == 0);
        if cursor > capacity {
            // The last one may be cut short.
            requests.next_back();
        }
        requests.map(Request)
    }
}

struct Tracing<'a> {
    analysis: &'a Analysis<'a>,
    blocks: &'a [bool],
    unrolling: Unrolling,
    /// A private variable. It is cleared once the log is full, so that the cursor cannot wrap.
    is_traced: Id,
}

impl Tracing<'_> {
    fn log(&self, emitter: &mut Emitter<'_>, [site, low, high]: [Value; 3]) {
        let is_traced = emitter.get(self.is_traced);
        let is_traced = emitter.differ(is_traced, 0);
        emitter.when(is_traced, |emitter| {
            let active = emitter.active_lanes();
            let lanes = emitter.count_lanes(active, GroupOperation::Reduce);
            let rank = emitter.count_lanes(active, GroupOperation::ExclusiveScan);
            // Every lane does the atomic, since lanes need not reconverge after a branch.
            let is_first = emitter.equal(rank, 0);
            let reserved = emitter.select(is_first, lanes, 0);
            let first = emitter.atomic(Op::AtomicIAdd, CURSOR, reserved);
            let first = emitter.broadcast_first(first);
            let capacity = emitter.load_once(CAPACITY);
            let fits = emitter.less(first, capacity);
            let goes_on = emitter.select(fits, 1, 0);
            emitter.set(self.is_traced, goes_on);
            emitter.when(fits, |emitter| {
                let invocation = emitter.scalar_built_in(BuiltIn::LocalInvocationIndex);
                let invocation = emitter.shift_left(invocation, SITE_BITS);
                let flag = emitter.select(is_first, BEGINS_REQUEST, 0);
                let tag = emitter.or(site, invocation);
                let tag = emitter.or(tag, flag);
                let workgroup = emitter.workgroup_number(&self.analysis.launch);
                let record = emitter.add(first, rank);
                let record = emitter.multiply(record, RECORD_WORDS);
                for (word, value) in
                    (RequestTracer::HEADER_WORDS as u32..).zip([tag, low, high, workgroup])
                {
                    let word = emitter.add(record, word);
                    emitter.store(word, value);
                }
            });
        });
    }
}

impl<'a> Pass<'a> for Tracing<'a> {
    fn instruction(
        &self,
        emitter: &mut Emitter<'a>,
        position: usize,
        instruction: Instruction<'_>,
    ) {
        let Analysis { accesses, outline, .. } = self.analysis;
        let first = accesses.checked.partition_point(|access| access.position < position);
        let own = accesses.checked[first..].iter().take_while(|access| access.position == position);
        let is_wanted = self.blocks[outline.statements[position].block];
        for access in own.filter(|it| is_wanted && RequestTracer::traces(&outline.sites[it.site])) {
            let at = Locator::without_tables(emitter, &accesses.tracer).position(access);
            let arguments = [emitter.builder.u32(access.site as u32), at.low, at.high];
            emitter.call(Helper::LogRequest, arguments, |emitter, arguments| {
                self.log(emitter, arguments)
            });
        }
        emitter.copy_with(self.unrolling, instruction);
    }

    fn prologue(&self, emitter: &mut Emitter<'a>) {
        let workgroup = emitter.workgroup_number(&self.analysis.launch);
        let period = emitter.load(PERIOD);
        let own_phase = emitter.remainder(workgroup, period);
        let phase = emitter.load(PHASE);
        let is_traced = emitter.equal(own_phase, phase);
        let is_traced = emitter.select(is_traced, 1, 0);
        emitter.set(self.is_traced, is_traced);
    }
}
