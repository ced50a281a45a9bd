//! Finds how much of each allocation a captured CUDA kernel needs.
//!
//! A framework keeps many tensors in one allocation, and a cubin cannot be instrumented. So each
//! allocation is cut where pointers point, and the end of each piece is found by bisection: memory
//! is needed if the kernel writes to it, or if overwriting it changes the outputs.

mod disturbing;

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use gpulap::{Result, Scalar};

use self::disturbing::{Disturber, Then};
use super::bounds::{GUARDED_STEP, MAPPING_END_STEP};
use super::parts::TypeSource;
use super::reference::Reference;
use super::values::InputKind;
use crate::buffers::Placement;
use crate::capture::Captured;
use crate::runner::Runner;

/// A list or a tree has a pointer for each node, and is better left whole.
const MAX_POINTERS: usize = 256;

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// The end of an allocation is kept if it is this near. It is then probably that of the array.
const NEAR_END_BYTES: u64 = 512;

/// Gaps are looked for in a segment of at least this size. It is first tried in this many cells.
const MIN_SPARSE_BYTES: u64 = 1 << 20;
const FIRST_CELLS: u64 = 32;
const MAX_CELLS: usize = 256;

/// The old contents of a smaller output are kept.
const MIN_OVERWRITTEN_BYTES: u64 = 64 << 10;

const POINTER_BYTES: u64 = 8;

/// The part of a memory from where one pointer points up to the next, or before the first.
#[derive(Clone)]
pub(crate) struct Segment {
    pub memory: usize,
    pub range: Range<u64>,
    pub is_pointed_to: bool,
    /// Nothing is needed from here on.
    pub end: u64,
    /// Ranges before `end` that are not needed either, in order.
    pub gaps: Vec<Range<u64>>,
    /// A range that the kernel writes without reading, so that its old contents are not needed.
    pub overwritten: Range<u64>,
    pub element: Option<(Scalar, TypeSource)>,
}

impl Segment {
    /// The size of its elements.
    fn unit(&self) -> u64 {
        self.element.map_or(8, |(element, _)| element.bytes() as u64)
    }
}

pub(crate) struct Needs {
    pub segments: Vec<Segment>,
    /// Whether the kernel needs pointers that are stored in memory. A pool is full of stale ones.
    pub follows_stored_pointers: bool,
}

struct Search<'r, 'a> {
    disturber: Disturber<'r, 'a>,
    /// The stored pointers, which are never overwritten, in order.
    kept: Vec<(usize, Range<u64>)>,
    began: Instant,
}

impl<'a> Reference<'a> {
    /// Returns `None` if the kernel follows too many pointers. The runner must hold the outputs of
    /// the given inputs, as it does after [`Self::new`].
    pub fn needs(&self, runner: &mut Runner<'a>, captured: &Captured) -> Result<Option<Needs>> {
        let stored = captured.pointers.iter().filter_map(|it| Some((it.memory?, it.offset)));
        let stored = BTreeSet::from_iter(stored).into_iter();
        let mut kept = Vec::from_iter(stored.map(|(memory, at)| (memory, at..at + POINTER_BYTES)));
        if kept.len() > MAX_POINTERS {
            return Ok(None);
        }
        let mut disturber = Disturber::new(self, runner)?;
        if !kept.is_empty() && disturber.is_harmless(&kept, 0, Then::Untouched)? == Some(true) {
            kept.clear();
        }
        let follows_stored_pointers = !kept.is_empty();
        let pointers =
            captured.pointers.iter().filter(|it| follows_stored_pointers || it.memory.is_none());
        let targets = BTreeSet::from_iter(pointers.map(|pointer| pointer.target));

        let mut search = Search { disturber, kept, began: Instant::now() };
        let mut segments = Vec::new();
        for (memory, whole) in captured.manifest.memory.iter().enumerate() {
            let inside = targets.range((memory, 1)..(memory, whole.bytes.max(1))).map(|it| it.1);
            let cuts = Vec::from_iter([0].into_iter().chain(inside).chain([whole.bytes]));
            for range in cuts.windows(2).map(|pair| pair[0]..pair[1]) {
                let part = self
                    .parts
                    .iter()
                    .find(|it| (it.memory, it.range.start) == (memory, range.start));
                let part = part.filter(|part| part.source != TypeSource::Unknown);
                let mut segment = Segment {
                    memory,
                    is_pointed_to: targets.contains(&(memory, range.start)),
                    end: range.end,
                    gaps: Vec::new(),
                    overwritten: 0..0,
                    element: part.map(|part| (part.element, part.source)),
                    range,
                };
                // A pointer to the end of an allocation is a loop's bound.
                let is_bounded =
                    segment.end == whole.bytes && targets.contains(&(memory, whole.bytes));
                if whole.global.is_none() && !is_bounded {
                    search.narrow(&mut segment, captured)?;
                }
                if whole.global.is_none() {
                    search.find_overwritten(&mut segment, captured)?;
                }
                if whole.bytes - segment.end < NEAR_END_BYTES && segment.end > segment.range.start {
                    segment.end = segment.range.end;
                }
                segments.push(segment);
            }
        }
        Ok(Some(Needs { segments, follows_stored_pointers }))
    }

    /// Whether the baseline keeps to its memories. It may read what its outputs do not depend on,
    /// or write more on other values, and then needs room for that.
    pub fn stays_within(&self, runner: &mut Runner<'a>) -> Result<bool> {
        const STEP: &str = "on other values, with guard regions around its buffers";
        if self.placed(runner, Placement::AtMappingEnd, MAPPING_END_STEP)?.is_none()
            || runner.has_faulted(self.baseline, STEP)
        {
            return Ok(false);
        }
        let Some(mut guarded) = self.placed(runner, Placement::Guarded, GUARDED_STEP)? else {
            return Ok(false);
        };
        let generator = self.generator();
        let kind = InputKind::Signed;
        if let Some(choice) = generator.choices(kind).first().filter(|_| generator.applies(kind)) {
            let inputs = generator.make(&self.given.inputs, kind, 1, choice)?;
            guarded.with_timeout(self.timeout, |it| it.run(self.baseline, &inputs, STEP))?;
        }
        Ok(guarded.buffers.overruns()?.is_empty())
    }
}

impl Search<'_, '_> {
    /// Sets a segment's end and gaps. If the baseline crashes, the rest is left as needed.
    fn narrow(&mut self, segment: &mut Segment, captured: &Captured) -> Result<()> {
        let Segment { memory, range: Range { start, end: limit }, .. } = *segment;
        let unit = segment.unit();
        let rounded = |at: u64| limit.min(start + (at - start).next_multiple_of(unit));
        // Changed bytes are always kept, or a replay that misses a store would look right.
        let changed =
            |range| captured.before[memory].changed_extent(&captured.after[memory], range);
        let pointers =
            self.kept.iter().filter(|it| it.0 == memory && segment.range.contains(&it.1.start));
        let known = changed(start..limit)?.into_iter().chain(pointers.map(|it| it.1.clone()));
        let mut end = rounded(known.map(|range| range.end).max().unwrap_or(start));
        for pattern in patterns(unit) {
            let mut harmless = limit;
            let mut tried = end;
            while tried < harmless {
                match self.is_harmless(memory, tried..limit, pattern)? {
                    Some(true) => harmless = tried,
                    Some(false) => end = rounded(tried + 1),
                    None => return Ok(()),
                }
                tried = end + (harmless - end) / unit / 2 * unit;
            }
            end = harmless;
        }
        segment.end = end;

        if end - start < MIN_SPARSE_BYTES {
            return Ok(());
        }
        // Cells are divided again for as long as most of them turn out not to be needed.
        let mut cell_bytes = (end - start).div_ceil(FIRST_CELLS).next_power_of_two();
        let mut cells = divided(std::slice::from_ref(&(start..end)), cell_bytes);
        'levels: while cell_bytes >= NEAR_END_BYTES && cells.len() <= MAX_CELLS {
            let mut needed = Vec::new();
            'cells: for cell in &cells {
                let holds_pointer =
                    self.kept.iter().any(|it| it.0 == memory && cell.contains(&it.1.start));
                for pattern in patterns(unit) {
                    let is_known =
                        holds_pointer || pattern == 0 && changed(cell.clone())?.is_some();
                    match if is_known {
                        Some(false)
                    } else {
                        self.is_harmless(memory, cell.clone(), pattern)?
                    } {
                        Some(true) => {}
                        Some(false) => {
                            needed.push(cell.clone());
                            continue 'cells;
                        }
                        None => break 'levels,
                    }
                }
                segment.gaps.push(cell.clone());
            }
            if 2 * needed.len() > cells.len() {
                break;
            }
            cell_bytes /= 8;
            cells = divided(&needed, cell_bytes);
        }
        segment.gaps.sort_by_key(|gap| gap.start);
        Ok(())
    }

    /// Finds whether what changed in a segment is a pure output. Its ends are left out, so that
    /// the capture still shows how far the change reached, even if the kernel writes zeros.
    fn find_overwritten(&mut self, segment: &mut Segment, captured: &Captured) -> Result<()> {
        let memory = segment.memory;
        let changed = captured.before[memory]
            .changed_extent(&captured.after[memory], segment.range.clone())?;
        let Some(Range { start, end }) = changed else { return Ok(()) };
        let inner = (start + 1).next_multiple_of(8)..(end - 1) / 8 * 8;
        let holds_pointer =
            self.kept.iter().any(|it| it.0 == memory && (start..end).contains(&it.1.start));
        if holds_pointer || end - start < MIN_OVERWRITTEN_BYTES {
            return Ok(());
        }
        for pattern in patterns(segment.unit()) {
            let places = [(memory, inner.clone())];
            if self.disturber.is_harmless(&places, pattern, Then::Overwritten)? != Some(true) {
                return Ok(());
            }
        }
        segment.overwritten = inner;
        Ok(())
    }

    fn is_harmless(
        &mut self,
        memory: usize,
        range: Range<u64>,
        pattern: u64,
    ) -> Result<Option<bool>> {
        ensure!(
            self.began.elapsed() < TIME_LIMIT,
            Other,
            "finding what it needs took over {TIME_LIMIT:?}"
        );
        let pointers = self.kept.iter().filter(|it| it.0 == memory).map(|it| it.1.clone());
        let between = super::typing::without(range, &Vec::from_iter(pointers));
        self.disturber.is_harmless(
            &Vec::from_iter(between.into_iter().map(|it| (memory, it))),
            pattern,
            Then::Untouched,
        )
    }
}

/// What memory is overwritten with, in turn. Zeros and ones come first, because they are harmless
/// as indices. What they leave is probably no index, and gets NaN and large numbers of each sign.
fn patterns(element_bytes: u64) -> [u64; 5] {
    let ones = (0..8).step_by(element_bytes as usize).map(|byte| 1 << (8 * byte)).sum();
    let repeated = |byte| u64::from_ne_bytes([byte; 8]);
    [0, ones, repeated(0xff), repeated(0x5b), repeated(0xdb)]
}

fn divided(ranges: &[Range<u64>], cell_bytes: u64) -> Vec<Range<u64>> {
    let cells = |range: &Range<u64>| {
        let end = range.end;
        range
            .clone()
            .step_by(cell_bytes as usize)
            .map(move |start| start..end.min(start + cell_bytes))
    };
    ranges.iter().flat_map(cells).collect()
}
