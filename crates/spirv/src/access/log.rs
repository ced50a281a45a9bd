//! The layout of the log, and what the host writes there.
//!
//! In order, it holds a header, a view of each descriptor and of each memory, the records, zeros
//! for loads from bad addresses, the shadows of shared memory and of buffers, and the footprint.

use std::ops::Range;

use super::Site;
use super::races::{BUFFER_SHADOW_WORDS, Plan};
use super::record::{Check, MAX_VIEWS, RECORD_WORDS};
use crate::{Error, Result};

/// The words of the header: the logarithm of a cell's size, the first word of the shadows of
/// shared memory, the two halves of the address of the zeros, and the page of groups that is marked.
pub(super) const CELL_SHIFT: u32 = 0;
pub(super) const SHARED_SHADOW: u32 = 1;
pub(super) const ZEROS_ADDRESS: u32 = 2;
pub(super) const GROUP_PAGE: u32 = 4;
const HEADER_WORDS: u32 = 5;

const MAX_SHADOW_BYTES: u64 = 32 << 20;

/// This exceeds the alignment that any pointer promises.
const ZEROS_ALIGNMENT: u64 = 256;

/// The words of a view.
#[derive(Clone, Copy)]
pub(crate) enum ViewField {
    Bytes,
    BytesHigh,
    Address,
    AddressHigh,
    /// The byte of the log that has the flags of the view's first byte.
    FirstCell,
    /// How far into that cell the view begins.
    OffsetInCell,
    /// The word of the log that shadows the view's first byte.
    FirstShadow,
    /// How many of the view's bytes have a shadow.
    ShadowedBytes,
}

pub(super) const VIEW_WORDS: u32 = ViewField::ShadowedBytes as u32 + 1;

/// How many views the log has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tables {
    descriptors: u32,
    /// A power of two, or 0 if the kernel follows no address.
    pub memories: u32,
}

impl Tables {
    pub fn new(descriptors: usize, memories: Option<usize>) -> Result<Self> {
        if memories.is_some_and(|count| count > MAX_VIEWS) {
            return Err(Error::Unsupported(format!("may reach more than {MAX_VIEWS} memories")));
        }
        let memories = memories.map_or(0, usize::next_power_of_two);
        Ok(Self { descriptors: descriptors as u32, memories: memories as u32 })
    }

    /// The first word of a descriptor's view.
    pub fn descriptor(self, number: usize) -> u32 {
        HEADER_WORDS + number as u32 * VIEW_WORDS
    }

    /// The first word of a memory's view. Memories are ranked by their addresses.
    pub fn memory(self, rank: usize) -> u32 {
        self.descriptor(self.descriptors as usize + rank)
    }

    pub fn end(self) -> u32 {
        self.memory(self.memories as usize)
    }
}

/// An instrumented module, with what is needed to read its log.
#[derive(Clone, Debug)]
pub struct Program {
    /// The new module. Its entry point has the same name.
    pub code: Vec<u32>,
    /// The accesses of the original.
    pub sites: Vec<Site>,
    pub(super) checks: Vec<Check>,
    pub(super) record_count: usize,
    pub(super) tables: Tables,
    pub(super) zero_bytes: u64,
    pub(super) has_footprint: bool,
    /// The most bytes that the footprint may take in the log. Its cells grow to keep within that.
    pub max_footprint_bytes: u64,
    /// Which [groups](super::Options::groups) a footprint marks: 0 for the first eight, and so on.
    pub group_page: u32,
    pub(super) races: Plan,
}

impl Program {
    /// Whether it checks device addresses. If so, the memories and the log must have addresses.
    pub fn follows_addresses(&self) -> bool {
        self.tables.memories > 0
    }
}

/// A buffer that a kernel may reach.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// Its size.
    pub bytes: u64,
    /// Its device address, if it has one.
    pub address: Option<u64>,
}

/// The part of a memory that a descriptor binds.
#[derive(Clone, Debug)]
pub struct BoundRange {
    /// Its position among the memories.
    pub memory: usize,
    /// The bytes there.
    pub range: Range<u64>,
}

/// A part of a memory in which races are searched.
struct Shadow {
    covered: BoundRange,
    first_word: u64,
}

/// Where everything is in the log of one dispatch.
#[derive(Clone, Debug)]
pub struct LogLayout {
    /// The size of the log, which must be all zeros but for its [header](Self::header).
    pub bytes: u64,
    /// The bytes of a memory for each byte of its footprint.
    pub cell_bytes: u64,
    /// The bytes of the log that are each memory's footprint. Empty unless that is recorded.
    pub footprints: Vec<Range<u64>>,
    /// The bytes of the log that [`Program::findings`] reads.
    pub records: Range<u64>,
    /// The size of each descriptor's range.
    pub(super) descriptor_bytes: Vec<u64>,
    /// The memories that have addresses, sorted by address.
    pub(super) by_address: Vec<usize>,
    header: Vec<u32>,
    zeros: u64,
}

impl LogLayout {
    /// # Panics
    ///
    /// Unless `descriptors` has a range within a memory for each descriptor, and there are no more
    /// memories than the program was [made for](super::Options::memories).
    pub fn new(program: &Program, memories: &[Memory], descriptors: &[BoundRange]) -> Self {
        let tables = program.tables;
        assert_eq!(descriptors.len(), tables.descriptors as usize);
        let first_record = u64::from(tables.end()) * 4;
        let record_bytes = program.record_count as u64 * u64::from(RECORD_WORDS) * 4;
        let records = first_record..first_record + record_bytes;
        let zeros = records.end.next_multiple_of(ZEROS_ALIGNMENT);
        let shared_shadow = zeros / 4 + program.zero_bytes.div_ceil(4);
        let mut next_word = shared_shadow + u64::from(program.races.shared_words());
        let shadows = place_shadows(&program.races, memories, descriptors, &mut next_word);

        let total_bytes: u64 = memories.iter().map(|memory| memory.bytes).sum();
        let cell_bytes =
            total_bytes.div_ceil(program.max_footprint_bytes.max(1)).next_power_of_two();
        let mut footprints = Vec::new();
        for memory in memories.iter().filter(|_| program.has_footprint) {
            let cells = memory.bytes.div_ceil(cell_bytes);
            footprints.push(next_word * 4..next_word * 4 + cells);
            next_word += cells.div_ceil(4);
        }

        let has_address =
            |&it: &usize| program.follows_addresses() && memories[it].address.is_some();
        let mut by_address: Vec<_> = (0..memories.len()).filter(has_address).collect();
        by_address.sort_by_key(|&memory| memories[memory].address);
        assert!(by_address.len() <= tables.memories as usize);

        let granule = u64::from(program.races.granule);
        let view = |bound: &BoundRange, address: u64, bytes: u64| {
            let start = bound.range.start;
            let first_cell =
                footprints.get(bound.memory).map_or(0, |it| it.start + start / cell_bytes);
            let (first_shadow, shadowed_bytes) = find_shadow(&shadows, bound, granule);
            let offset_in_cell = start % cell_bytes;
            [
                bytes,
                bytes >> 32,
                address,
                address >> 32,
                first_cell,
                offset_in_cell,
                first_shadow,
                shadowed_bytes,
            ]
            .map(|field| field as u32)
        };
        let mut header = vec![cell_bytes.ilog2(), shared_shadow as u32, 0, 0, program.group_page];
        // An offset that has overflowed is `u32::MAX`, which must not fit.
        let bound_bytes =
            |it: &BoundRange| (it.range.end - it.range.start).min(u64::from(u32::MAX - 1));
        header.extend(descriptors.iter().flat_map(|bound| view(bound, 0, bound_bytes(bound))));
        for &memory in &by_address {
            let Memory { bytes, address } = memories[memory];
            header.extend(view(
                &BoundRange { memory, range: 0..bytes },
                address.unwrap_or(0),
                bytes,
            ));
        }
        // The spare views are empty, and above every address.
        for _ in by_address.len()..tables.memories as usize {
            header.extend([0, 0, u32::MAX, u32::MAX, 0, 0, 0, 0]);
        }

        let descriptor_bytes = descriptors.iter().map(bound_bytes).collect();
        Self {
            bytes: next_word * 4,
            cell_bytes,
            footprints,
            records,
            descriptor_bytes,
            by_address,
            header,
            zeros,
        }
    }

    /// The first words of the log. Its address matters only if the program
    /// [follows addresses](Program::follows_addresses).
    pub fn header(&self, log_address: u64) -> Vec<u32> {
        let zeros = log_address + self.zeros;
        let mut header = self.header.clone();
        header[ZEROS_ADDRESS as usize..][..2]
            .copy_from_slice(&[zeros as u32, (zeros >> 32) as u32]);
        header
    }
}

/// Gives a shadow to each range that is followed. Ranges that overlap share one.
fn place_shadows(
    plan: &Plan,
    memories: &[Memory],
    descriptors: &[BoundRange],
    next_word: &mut u64,
) -> Vec<Shadow> {
    let mut ranges =
        Vec::from_iter(plan.descriptors.iter().filter_map(|&it| descriptors.get(it).cloned()));
    if plan.addresses {
        let whole = |(memory, it): (usize, &Memory)| BoundRange { memory, range: 0..it.bytes };
        ranges.extend(memories.iter().enumerate().map(whole));
    }
    ranges.sort_by_key(|it| (it.memory, it.range.start));
    ranges.dedup_by(|next, kept| {
        let overlaps = next.memory == kept.memory && next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
        }
        overlaps
    });

    let granule = u64::from(plan.granule);
    let words = u64::from(BUFFER_SHADOW_WORDS);
    let most_granules = MAX_SHADOW_BYTES / 4 / words / ranges.len().max(1) as u64;
    let place = |mut covered: BoundRange| {
        covered.range.end = covered.range.end.min(covered.range.start + most_granules * granule);
        let first_word = *next_word;
        *next_word += (covered.range.end - covered.range.start).div_ceil(granule) * words;
        Shadow { covered, first_word }
    };
    ranges.into_iter().map(place).collect()
}

/// The word that shadows the start of a range, and how many bytes from there have a shadow.
fn find_shadow(shadows: &[Shadow], bound: &BoundRange, granule: u64) -> (u64, u64) {
    let start = bound.range.start;
    for Shadow { covered, first_word } in shadows {
        if covered.memory == bound.memory && covered.range.contains(&start) {
            let skipped = start - covered.range.start;
            if skipped.is_multiple_of(granule) {
                let word = first_word + skipped / granule * u64::from(BUFFER_SHADOW_WORDS);
                return (word, covered.range.end - start);
            }
        }
    }
    (0, 0)
}
